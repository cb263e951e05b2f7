"""Hyperparameter tuning: every method tries the same candidates on the same seeds and budget, as one campaign."""

from collections.abc import Iterable, Mapping
from typing import Any

from ccea.campaign.candidates import SHAPING_PREFIX, generate_candidates, is_applicable
from ccea.campaign.method import Method
from ccea.campaign.plan import Campaign
from ccea.files import PathLike
from ccea.learners.contract import Learner
from ccea.storage.axes import label_variants
from domains import Domain
from domains.plain_data import convert_omegaconf
from domains.settings import suggest_choice
from domains.validation import check_instance, check_integer, format_mismatch
from fitness_shaping import Shaping

#: Tuning seeds start here, far from the seeds of studies.
FIRST_TUNING_SEED = 1_000_000
#: Settings that multiply the rollouts of a generation.
_ROLLOUT_MULTIPLIERS = ("population", "episodes", "evaluations", "teams", "copies")
#: The largest accepted ratio between the rollouts of two candidates of one method.
_MAX_ROLLOUT_RATIO = 1.1


def _check_space(space: Mapping[str, Any], learner: Learner, shapings: list[Shaping]) -> None:
    if not isinstance(space, Mapping) or not space:
        raise ValueError(format_mismatch("space", 'a dict of the settings to try, such as {"elites": [1, 2]}', space))
    for name in space:
        setting = name.rpartition(".")[2]
        if setting in Learner.limits or (setting in _ROLLOUT_MULTIPLIERS and learner.budget.generations):
            raise ValueError(f"tuning {name} would give candidates unequal costs: set the learner's budget in rollouts")
        if setting == "test_episodes":
            raise ValueError(f"{name} cannot be tuned: candidates must be compared on the same test episodes")
        if not any(is_applicable(name, shaping) for shaping in shapings):
            raise ValueError(f"none of the methods has the setting {name.removeprefix(SHAPING_PREFIX)!r}")


def _check_equal_rollouts(rollouts: Mapping[str, float], period: str) -> None:
    """Raise `ValueError` unless all candidates use about the same `rollouts` in `period`."""
    cheapest, costliest = (extreme(rollouts, key=rollouts.__getitem__) for extreme in (min, max))
    if rollouts[costliest] > _MAX_ROLLOUT_RATIO * rollouts[cheapest]:
        raise ValueError(
            f"candidates must have equal costs, but {costliest!r} uses {rollouts[costliest]:,.0f} rollouts {period} "
            f"and {cheapest!r} uses {rollouts[cheapest]:,.0f}. Set the learner's budget in rollouts only, large "
            f"enough for at least 10 generations of every candidate"
        )


def _count_first_generation_rollouts(method: Method, domain: Domain, seed: int) -> int:
    trial = method.learner.trial(domain, method.shaping, seed)
    trial.step()
    return trial.rollouts


def _select_best_candidate(final: Any, labels: list[str], metric: str, lower_is_better: bool) -> str:
    """Return the one of `labels` with the best mean rank over the domains. `final` is `Results.final`."""
    rows = final[final["shaping"].isin(labels)]
    for domain_label, domain_rows in rows.groupby("domain"):
        _check_equal_rollouts(domain_rows.groupby("shaping")["rollouts"].mean().to_dict(), f"on {domain_label!r}")
    if len(missing := rows[rows[metric].isna()]):
        row = missing.iloc[0]
        raise ValueError(f"metric {metric!r} has no value for {row['shaping']!r} on {row['domain']!r}")
    means = rows.pivot_table(metric, "shaping", "domain").loc[labels]
    return str(means.rank(ascending=lower_is_better).mean(axis=1).idxmin())


def tune(
    domains: Any,
    shapings: Any,
    learner: Learner,
    space: Mapping[str, Any],
    folder: PathLike,
    candidates: int = 16,
    seeds: int | Iterable[int] = 3,
    metric: str = "score",
    lower_is_better: bool = False,
    **options: Any,
) -> dict[str, Method]:
    """Find the best settings for each shaping method, at an equal number of rollouts per candidate.

    If `space` has at most `candidates` combinations, all are tried. Otherwise the candidates are the settings as
    passed, followed by distinct draws from a Halton sequence. A setting that has no effect in a combination stays at
    its default there, and a combination whose settings conflict is skipped and logged.

    Args:
        domains: The domains, as for a `Campaign`. With several, the candidate with the best mean rank wins.
        shapings: The shaping methods, as for a `Campaign`.
        learner: Provides the budget of one trial, and all settings that are not tuned.
        space: For each setting, a list of values or a distribution of `scipy.stats`. `"update.sigma"` names a setting
            of a component of the learner, and `"shaping.weight"` a setting of the shaping methods that have it.
        folder: The results directory. Calling `tune` again with it resumes.
        candidates: The maximum number of candidates per method.
        seeds: The number of seeds per candidate, counted from 1,000,000, or the seeds themselves.
        metric: The column of `Results.final` to optimise.
        lower_is_better: Whether to minimise `metric`.
        **options: Arguments of `Campaign.run`, such as `workers`.

    Returns:
        The best `Method` for each label of `shapings`. Pass the dict as the `shapings` of a `Campaign`.

    Raises:
        TypeError: If `learner` is not a single learner.
        ValueError: If `space` or `metric` is invalid, or the rollouts of a method's candidates differ by over 10%.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from ccea import CCEA, tune
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D
        >>> with TemporaryDirectory() as directory:
        ...     tuned = tune(RoverDomain(steps=5), D(), CCEA(rollouts=320), {"population": [8, 16]}, directory)
        >>> tuned["D"].learner.population in (8, 16)
        True
    """
    check_instance("learner", learner, Learner, "one learner, such as CCEA(rollouts=10_000)")
    domain_variants = label_variants("domains", domains, Domain)
    methods = {
        label: Method(shaping=variant.value, learner=learner)
        for label, variant in label_variants("shapings", shapings, Shaping).items()
    }
    space = convert_omegaconf(space)
    _check_space(space, learner, [method.shaping for method in methods.values()])

    def check_method(method: Method) -> None:
        for variant in domain_variants.values():
            method.learner.check(variant.value, method.shaping)

    candidate_count = check_integer("candidates", candidates, 1, 100_000)
    candidate_groups = generate_candidates(methods, space, candidate_count, check_method)
    if not isinstance(seeds, Iterable):
        seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + check_integer("seeds", seeds, 1, 1000))
    all_candidates = {label: method for group in candidate_groups.values() for label, method in group.items()}
    campaign = Campaign(domains, all_candidates, seeds=seeds)
    if learner.budget.rollouts is None:  # one generation predicts the cost, so the error can precede the search
        for group in candidate_groups.values():
            for variant in domain_variants.values():
                rollouts = {
                    label: _count_first_generation_rollouts(method, variant.value, campaign.seeds[0])
                    for label, method in group.items()
                }
                _check_equal_rollouts(rollouts, "per generation")
    final = campaign.run(folder, **options).final
    if metric not in (metrics := final.select_dtypes("number").columns):
        raise ValueError(f"there is no metric {metric!r}; {suggest_choice(metric, metrics)}")
    return {
        label: group[_select_best_candidate(final, list(group), metric, lower_is_better)].replace(
            tuning_seeds=campaign.seeds
        )
        for label, group in candidate_groups.items()
    }
