"""Tables that compare methods within each domain. Each counts the missing seeds."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ccea.tables.samples import SEED_GROUP, group_by_method
from ccea.tables.statistics import (
    apply_holm_correction,
    check_probability,
    compute_improvement,
    compute_paired_p,
    compute_seed_count,
    estimate_interval,
    has_ties,
    is_constant,
)
from ccea.tables.summary_frame import SummaryFrame
from domains.settings import suggest_choice
from domains.validation import check_number, format_mismatch

_TEST_COLUMNS = ["difference", "difference_low", "difference_high", "improvement", "p"]


def _summarize_sample(sample: pd.Series, statistic: str, level: float) -> dict[str, Any]:
    values = sample.dropna().to_numpy()
    counts = {"seeds": len(values), "missing": len(sample) - len(values)}
    return counts | dict(zip((statistic, "low", "high"), estimate_interval(values, statistic, level), strict=True))


def _compare_samples(sample: pd.Series, baseline_sample: pd.Series, level: float, test: str) -> dict[str, float]:
    differences = (sample - baseline_sample).dropna().to_numpy()
    improvement = compute_improvement(sample.dropna().to_numpy(), baseline_sample.dropna().to_numpy())
    values = *estimate_interval(differences, "mean", level), improvement, compute_paired_p(differences, test)
    return dict(zip(_TEST_COLUMNS, values, strict=True))


def _add_significance(table: pd.DataFrame, level: float) -> pd.DataFrame:
    corrected = apply_holm_correction(table["p"].to_numpy(float))
    return table.assign(p_holm=corrected, significant=corrected < 1 - level)


def compare_methods(
    final: pd.DataFrame, metric: str, baseline: str | None, statistic: str, level: float, test: str
) -> pd.DataFrame:
    """Return the table of `Results.compare` for the trials in `final`."""
    methods, rows = list(final["method"].unique()), []
    baseline = methods[0] if baseline is None else baseline
    if baseline not in methods:
        raise ValueError(f"there is no method {baseline!r}; {suggest_choice(baseline, methods)}")
    for domain, samples in group_by_method(final, metric):
        for method, sample in samples.items():
            row = {"domain": domain, "method": method, **_summarize_sample(sample, statistic, level)}
            row |= {"baseline": baseline} | dict.fromkeys(_TEST_COLUMNS, np.nan)
            if method != baseline and baseline in samples:
                row |= _compare_samples(sample, samples[baseline], level, test)
            rows.append(row)
    return _add_significance(SummaryFrame(rows), level)


def compare_pairs(final: pd.DataFrame, metric: str, level: float, test: str) -> pd.DataFrame:
    """Return the table of `Results.pairs` for the trials in `final`."""
    rows = []
    for domain, samples in group_by_method(final, metric):
        for (baseline, baseline_sample), (method, sample) in combinations(samples.items(), 2):
            differences = sample - baseline_sample
            row = {"domain": domain, "method": method, "baseline": baseline}
            counts = {"seeds": int(differences.count()), "missing": int(differences.isna().sum())}
            rows.append({**row, **counts, **_compare_samples(sample, baseline_sample, level, test)})
    columns = ["domain", "method", "baseline", "seeds", "missing", *_TEST_COLUMNS]
    return _add_significance(SummaryFrame(rows, columns=columns), level)


def summarize_costs(final: pd.DataFrame, level: float) -> pd.DataFrame:
    """Return the median of the column `cost` per domain and method. An infinite cost means "not reached"."""
    return SummaryFrame(
        {
            "domain": domain,
            "method": method,
            "reached": int(np.isfinite(costs).sum()),
            **_summarize_sample(costs, "median", level),
        }
        for domain, samples in group_by_method(final, "cost")
        for method, costs in samples.items()
    )


def _estimate_seed_count(
    sample: pd.Series, baseline_sample: pd.Series, difference: float, power: float, alpha: float
) -> float:
    """Return the number of seeds for one pair of methods, or NaN if their pilot scores are identical."""
    differences = (sample - baseline_sample).dropna().to_numpy()
    if not differences.any():
        return np.nan
    if is_constant(differences):
        return compute_seed_count(np.inf, power, alpha, nonzero_fraction=1)
    effect_size = abs(difference) / differences.std(ddof=1)
    # Discrete scores can give tied differences in the study even if the pilot has none.
    is_discrete = (differences == differences.round()).all() or all(
        scores.dropna().duplicated().any() for scores in (sample, baseline_sample)
    )
    if not (is_discrete or has_ties(differences)):
        return compute_seed_count(effect_size, power, alpha)
    # By the Cauchy-Schwarz inequality, P(difference != 0) >= mean² / (mean² + variance).
    min_fraction = np.sin(np.arctan(effect_size)) ** 2
    return compute_seed_count(effect_size, power, alpha, max(np.mean(differences != 0), min_fraction))


def estimate_seed_counts(
    final: pd.DataFrame, difference: float, metric: str, power: float, level: float
) -> pd.DataFrame:
    """Return the table of `Results.seeds_needed` for the pilot trials in `final`."""
    if not check_number("difference", difference):
        raise ValueError(format_mismatch("difference", "nonzero", difference))
    check_probability("power", power)
    check_probability("level", level)
    pairs = [
        (domain, *pair)
        for domain, samples in group_by_method(final, metric)
        for pair in combinations(samples.items(), 2)
    ]
    alpha = (1 - level) / max(len(pairs), 1)  # the strictest step of Holm's correction
    rows = []
    for domain, (baseline, baseline_sample), (method, sample) in pairs:
        differences = sample - baseline_sample
        if differences.count() < 2:
            raise ValueError(
                f"{method!r} and {baseline!r} need two finished seeds in common in {domain!r}; "
                f"got {differences.count()}"
            )
        seed_count = _estimate_seed_count(sample, baseline_sample, difference, power, alpha)
        rows.append((domain, method, baseline, differences.std(), seed_count))
    table = SummaryFrame(rows, columns=["domain", "method", "baseline", "deviation", "seeds"]).astype(
        {"seeds": "Int64"}
    )
    if SEED_GROUP in final:
        table["seeds"] *= 2  # cross-play gives one observation per two seeds
    return table
