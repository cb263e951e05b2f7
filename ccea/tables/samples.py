"""Extraction of independent samples from a table of final scores, such as `Results.final`."""

from collections.abc import Iterator

import pandas as pd

from domains.settings import suggest_choice

#: The optional column that names the first seed of each group of dependent seeds, as in cross-play.
SEED_GROUP = "seed_group"


def check_metric(final: pd.DataFrame, metric: str) -> None:
    """Raise `ValueError` unless `metric` is a numeric column of `final`."""
    metrics = [name for name, dtype in final.dtypes.items() if dtype.kind in "if" and name not in ("seed", SEED_GROUP)]
    if metric not in metrics:
        raise ValueError(f"there is no metric {metric!r}; {suggest_choice(metric, metrics)}")


def extract_sample(trials: pd.DataFrame, metric: str) -> pd.Series:
    """Return `metric` of one method's `trials`, indexed by seed, with NaN for unfinished trials.

    The seeds of a `SEED_GROUP` are averaged into one value, so that the values are independent.
    """
    values = trials[metric].where(trials["status"] == "finished").astype(float)
    if SEED_GROUP in trials:
        return values.groupby(trials[SEED_GROUP], sort=False).mean()
    return values.set_axis(pd.Index(trials["seed"]))


def group_by_method(final: pd.DataFrame, metric: str) -> Iterator[tuple[str, dict[str, pd.Series]]]:
    """Yield each domain's label, and a dict from each method to its `extract_sample`."""
    check_metric(final, metric)
    for domain, domain_trials in final.groupby("domain", sort=False):
        methods = domain_trials.groupby("method", sort=False)
        yield domain, {method: extract_sample(trials, metric) for method, trials in methods}
