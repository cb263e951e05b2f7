"""Estimates, confidence intervals and hypothesis tests over seeds."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from domains.validation import check_choice, check_number, format_mismatch

Values = NDArray[np.float64]
#: (estimate, lower confidence limit, upper confidence limit), each a number or an array.
Interval = tuple[Any, Any, Any]

TESTS = ("t", "wilcoxon")
#: Wilcoxon's p-value is exact for up to this many nonzero differences.
_MAX_EXACT_DIFFERENCES = 400
_MAX_SEED_COUNT = 10**9


def check_probability(name: str, value: float) -> None:
    """Raise `ValueError` unless 0 < `value` < 1."""
    if not 0 < check_number(name, value) < 1:
        raise ValueError(format_mismatch(name, "between 0 and 1, exclusive", value))


def count_trimmed(statistic: str, value_count: int) -> int:
    """Return how many of `value_count` sorted values the `"mean"` or the `"iqm"` drops at each end.

    The IQM is rliable's: `scipy.stats.trim_mean(values, 0.25)`.
    """
    return value_count // 4 if statistic == "iqm" else 0


def _estimate_trimmed_mean(sorted_values: Values, level: float, trim_count: int) -> Interval:
    """Return the interval of Tukey and McLaughlin (1963), which is Student's if `trim_count` is 0."""
    seed_count = sorted_values.shape[-1]
    retained = sorted_values[..., trim_count : seed_count - trim_count]
    retained_count, mean = retained.shape[-1], retained.mean(-1)
    if retained_count < 2:
        return mean, mean * np.nan, mean * np.nan
    winsorized = np.clip(sorted_values, retained[..., :1], retained[..., -1:])
    standard_error = np.sqrt(seed_count * winsorized.var(-1) / (retained_count * (retained_count - 1)))
    half_width = stats.t.ppf((1 + level) / 2, retained_count - 1) * standard_error
    return mean, mean - half_width, mean + half_width


def _estimate_median(sorted_values: Values, level: float) -> Interval:
    """Return the distribution-free interval between two order statistics. A `level` of 0.95 needs six seeds."""
    seed_count, median = sorted_values.shape[-1], np.median(sorted_values, -1)
    rank = int(np.sum(2 * stats.binom.cdf(np.arange(seed_count), seed_count, 0.5) <= 1 - level))
    if not rank:
        undefined = np.full(np.shape(median), np.nan)[()]
        return median, undefined, undefined
    return median, sorted_values[..., rank - 1][()], sorted_values[..., -rank][()]


STATISTICS = ("mean", "median", "iqm")


def estimate_interval(values: Values, statistic: str = "mean", level: float = 0.95) -> Interval:
    """Return `statistic` of `values` (..., seeds) and its confidence limits, which are NaN with too few seeds."""
    check_choice("statistic", statistic, STATISTICS)
    check_probability("level", level)
    if not (seed_count := values.shape[-1]):
        undefined = np.full(values.shape[:-1], np.nan)[()]
        return undefined, undefined, undefined
    sorted_values = np.sort(np.asarray(values, float))
    if statistic == "median":
        return _estimate_median(sorted_values, level)
    return _estimate_trimmed_mean(sorted_values, level, count_trimmed(statistic, seed_count))


def _compute_signed_rank_p(differences: Values) -> float:
    """Return Wilcoxon's p-value over all sign assignments, which is exact even if ranks are tied."""
    if len(differences) > _MAX_EXACT_DIFFERENCES:
        return float(stats.wilcoxon(differences).pvalue)
    ranks = np.rint(2 * stats.rankdata(np.abs(differences))).astype(int)  # doubled, as tied ranks are half-integers
    probabilities = np.zeros(ranks.sum() + 1)  # indexed by the sum of the positive ranks
    probabilities[0] = 1
    for rank in ranks:
        probabilities = (probabilities + np.roll(probabilities, rank)) / 2
    smaller_sum = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(2 * float(probabilities[: smaller_sum + 1].sum()), 1.0)


def _compute_min_sign_p(nonzero_count: int) -> float:
    """Return the two-sided sign test's p-value if all of `nonzero_count` differences have the same sign."""
    return min(2.0 ** (1 - nonzero_count), 1.0)


def is_constant(differences: Values) -> bool:
    """Return whether all `differences` are equal, up to rounding errors."""
    return bool(np.ptp(differences) <= 1e-9 * np.abs(differences).max())


def has_ties(differences: Values) -> bool:
    """Return whether one of `differences` is 0, or two are equal."""
    return not differences.all() or len(np.unique(differences)) < len(differences)


def compute_paired_p(differences: Values, test: str) -> float:
    """Return the two-sided p-value of the per-seed `differences`, under the null hypothesis of no difference."""
    check_choice("test", test, TESTS)
    if len(differences) < 2:
        return np.nan
    nonzero = differences[differences != 0]
    if test == "wilcoxon":
        return _compute_signed_rank_p(nonzero)
    # Tied differences are not normally distributed, so the sign test's smallest p-value is a lower bound.
    min_p = _compute_min_sign_p(len(nonzero))
    if is_constant(differences):
        return min_p
    p_value = float(stats.ttest_1samp(differences, 0).pvalue)
    return max(p_value, min_p) if has_ties(differences) else p_value


def count_wins(scores: Values, opponent_scores: Values) -> Values:
    """Return, for each of `scores`, the number of `opponent_scores` below it. A tie counts as 1/2."""
    ordered = np.sort(opponent_scores)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / 2


def compute_improvement(scores: Values, baseline_scores: Values) -> float:
    """Return P(score > baseline score) + P(score = baseline score) / 2, over all pairs of runs."""
    if not (len(scores) and len(baseline_scores)):
        return np.nan
    return float(count_wins(scores, baseline_scores).mean() / len(baseline_scores))


def apply_holm_correction(p_values: Values) -> Values:
    """Return Holm's adjusted p-values. A NaN does not count as a test, and stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return corrected


def compute_seed_count(effect_size: float, power: float, alpha: float, nonzero_fraction: float | None = None) -> int:
    """Return the smallest number of seeds with which the t-test of `compute_paired_p` reaches `power`.

    Args:
        effect_size: The true mean of the differences, divided by their standard deviation.
        power: The required probability of p < `alpha`.
        alpha: The significance level.
        nonzero_fraction: The probability that a difference is not 0, or `None` if differences cannot tie.
    """
    min_nonzero_count = bisect_left(range(_MAX_SEED_COUNT), True, key=lambda count: _compute_min_sign_p(count) < alpha)

    def has_power(seed_count: int) -> bool:
        critical_value = stats.t.isf(alpha / 2, seed_count - 1)
        probability = stats.nct.sf(critical_value, seed_count - 1, min(effect_size * seed_count**0.5, 1e4))
        if nonzero_fraction is not None:  # union bound: the test also fails with too few nonzero differences
            probability -= stats.binom.cdf(min_nonzero_count - 1, seed_count, nonzero_fraction)
        return bool(probability >= power)

    return 2 + bisect_left(range(2, _MAX_SEED_COUNT), True, key=has_power)
