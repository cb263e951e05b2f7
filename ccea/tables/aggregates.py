"""Summaries over domains, after Agarwal et al. (2021): IQM, probability of improvement and performance profile.

The estimates are those of rliable, with equal weight for each domain. The confidence intervals differ: seed k can be
the same team or map in every domain and under every method, so the independent unit is the seed and not the run. Each
variance is therefore cluster-robust: the contributions of a seed's runs are summed before they are squared.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ccea.tables.samples import group_by_method
from ccea.tables.statistics import Interval, Values, check_probability, count_trimmed, count_wins
from ccea.tables.summary_frame import SummaryFrame
from domains.validation import check_choice, format_mismatch

#: The (worst, best) score of each domain.
Bounds = Mapping[str, tuple[float, float]]
AGGREGATE_STATISTICS = ("iqm", "mean")


def collect_scores(final: pd.DataFrame, metric: str) -> tuple[list[str], dict[str, Values]]:
    """Return the domains' labels, and each method's scores as (domains, seeds), with NaN for a missing run."""
    domains = dict(group_by_method(final, metric))
    seeds = sorted({seed for samples in domains.values() for sample in samples.values() for seed in sample.index})
    scores = {}
    for method in final["method"].unique():
        for domain, samples in domains.items():
            if method not in samples or not samples[method].count():
                raise ValueError(f"{method!r} has no {metric} in {domain!r}: select the domains that all methods have")
        scores[method] = np.array([samples[method].reindex(seeds) for samples in domains.values()])
    return list(domains), scores


def normalize_scores(final: pd.DataFrame, metric: str, bounds: Bounds | None) -> dict[str, Values]:
    """Return the scores of `collect_scores`, with each domain's `bounds` mapped to 0 and 1.

    The default bounds are the domain's lowest and highest score over all methods.
    """
    domains, scores = collect_scores(final, metric)
    if bounds is None:
        pooled = np.concatenate(list(scores.values()), 1)
        worst, best = np.nanmin(pooled, 1), np.nanmax(pooled, 1)
    else:
        if set(bounds) != set(domains):
            raise ValueError(format_mismatch("the keys of bounds", f"the domains {domains}", list(bounds)))
        for domain, limits in bounds.items():
            if np.shape(limits) != (2,) or not np.isfinite(limits).all() or limits[0] == limits[1]:
                raise ValueError(format_mismatch(f"bounds[{domain!r}]", "two different finite numbers", limits))
        worst, best = np.array([bounds[domain] for domain in domains], float).T
    ranges = np.where(best == worst, 1, best - worst)
    return {method: (values - worst[:, None]) / ranges[:, None] for method, values in scores.items()}


def _compute_weights(scores: Values) -> Values:
    """Return each run's weight, (domains, seeds). Each domain sums to 1 / domains, whatever its number of seeds."""
    is_present = ~np.isnan(scores)
    return is_present / is_present.sum(1, keepdims=True) / len(scores)


def _count_min_seeds(*method_scores: Values) -> int:
    """Return the smallest number of runs of any method in any domain."""
    return min(int((~np.isnan(scores)).sum(1).min()) for scores in method_scores)


def _compute_seed_residuals(values: Values, retained_fraction: float = 1.0) -> Values:
    """Return each seed's residual in the mean over domains of `values` (domains, seeds).

    The sum of their squares is the cluster-robust variance of that mean. For a trimmed mean, `values` are winsorized
    and `retained_fraction` is the untrimmed fraction. One domain gives Tukey and McLaughlin's (1963) variance.
    """
    retained_counts = retained_fraction * (~np.isnan(values)).sum(1, keepdims=True)
    bessel_factors = 1 + 1 / np.maximum(retained_counts - 1, 1)
    contributions = (values - np.nanmean(values, 1, keepdims=True)) * np.sqrt(bessel_factors) / retained_counts
    return np.nansum(contributions, 0)[~np.isnan(values).all(0)] / len(values)


def _compute_skew_correction(residuals: Values, critical_value: float) -> float:
    """Return the Cornish-Fisher shift of a mean's confidence limit, in standard errors: g (2 t² + 1) / (6 √n).

    g is the sample skewness of the n `residuals`. The shift is clamped to ± t, the `critical_value`.
    """
    if (count := len(residuals)) < 3 or not (second_moment := np.mean(residuals**2)):
        return 0.0
    skewness = np.sqrt(count * (count - 1)) / (count - 2) * np.mean(residuals**3) / second_moment**1.5
    return float(np.clip(skewness * (2 * critical_value**2 + 1) / (6 * count**0.5), -critical_value, critical_value))


def estimate_aggregate(scores: Values, statistic: str, level: float) -> Interval:
    """Return the `"iqm"` or `"mean"` of `scores` (domains, seeds) and its confidence limits, NaN for one seed."""
    weights = _compute_weights(scores)
    run_count = int(np.count_nonzero(weights))
    trim_fraction = count_trimmed(statistic, run_count) / run_count
    order = np.argsort(scores, axis=None, kind="stable")[:run_count]  # NaN sorts last
    sorted_scores = scores.ravel()[order]
    cumulative_weights = np.cumsum(weights.ravel()[order]).clip(trim_fraction, 1 - trim_fraction)
    retained_weights = np.diff(cumulative_weights, prepend=trim_fraction)
    estimate = retained_weights @ sorted_scores / retained_weights.sum()
    if (seed_count := _count_min_seeds(scores)) < 2:
        return estimate, np.nan, np.nan
    is_retained = retained_weights > 1e-12  # above the rounding error of the cumulative sum
    winsorized = scores.clip(*sorted_scores[is_retained][[0, -1]])
    retained_seed_count = len(np.unique(order[is_retained] % scores.shape[1]))
    degrees_of_freedom = max(min(retained_seed_count, seed_count) - 1, 1)
    residuals = _compute_seed_residuals(winsorized, 1 - 2 * trim_fraction)
    standard_error, critical_value = np.linalg.norm(residuals), stats.t.ppf((1 + level) / 2, degrees_of_freedom)
    # With few seeds, a mean's t-interval is too short on the side of the long tail, so that limit alone is moved.
    shift = _compute_skew_correction(residuals, critical_value) if statistic == "mean" else 0
    low, high = estimate + standard_error * np.array([min(shift, 0) - critical_value, max(shift, 0) + critical_value])
    return estimate, low, high


def _compute_wilson_limits(
    proportion: float, variance: float, seed_count: int, max_sample_size: float, level: float
) -> tuple[float, float]:
    """Return Wilson's interval at the effective sample size p (1 - p) / `variance`.

    Unlike a t-interval, it keeps a positive width if all runs agree. The sample size is reduced by (z / t)², since
    `variance` is an estimate, and clamped to [`seed_count`, `max_sample_size`].
    """
    z, t = stats.norm.ppf((1 + level) / 2), stats.t.ppf((1 + level) / 2, seed_count - 1)
    bernoulli_variance = proportion * (1 - proportion)
    sample_size = bernoulli_variance / max(variance, 1e-12) * (z / t) ** 2 if bernoulli_variance > 1e-12 else 0
    shrinkage = z**2 / np.clip(sample_size, seed_count, max_sample_size)
    half_width = np.sqrt(shrinkage * max(bernoulli_variance, 0) + shrinkage**2 / 4)
    low, high = (proportion + shrinkage / 2 + np.array([-half_width, half_width])) / (1 + shrinkage)
    return float(np.clip(low, 0, proportion)), float(np.clip(high, proportion, 1))


def estimate_improvement(scores: Values, baseline_scores: Values, level: float) -> Interval:
    """Return the probability of improvement, averaged over domains, and its confidence limits, NaN for one seed.

    Both arrays are (domains, seeds). The variance is the jackknife's, with one seed deleted from all domains and both
    methods at a time.
    """
    # (domains, seeds): the wins and the number of the pairs of runs that a seed is part of
    seed_wins, seed_pairs = np.zeros((2, *scores.shape))
    total_wins = np.zeros((len(scores), 1))
    has_run, has_baseline_run = ~np.isnan(scores), ~np.isnan(baseline_scores)
    for index, (is_run, is_baseline_run) in enumerate(zip(has_run, has_baseline_run, strict=True)):
        runs, baseline_runs = scores[index, is_run], baseline_scores[index, is_baseline_run]
        seed_wins[index, is_run] = count_wins(runs, baseline_runs)
        total_wins[index] = seed_wins[index].sum()
        seed_wins[index, is_baseline_run] += len(runs) - count_wins(baseline_runs, runs)
        seed_pairs[index] = is_run * len(baseline_runs) + is_baseline_run * len(runs)
    total_pairs = has_run.sum(1, keepdims=True) * has_baseline_run.sum(1, keepdims=True)
    estimate = float(np.mean(total_wins / total_pairs))
    if (seed_count := _count_min_seeds(scores, baseline_scores)) < 2:
        return estimate, np.nan, np.nan

    # The pair of runs with the same seed was counted twice.
    same_seed_wins = (scores > baseline_scores) + (scores == baseline_scores) / 2
    same_seed_pairs = has_run & has_baseline_run
    jackknife = np.mean((total_wins - seed_wins + same_seed_wins) / (total_pairs - seed_pairs + same_seed_pairs), 0)
    jackknife = jackknife[(has_run | has_baseline_run).any(0)]
    variance = (len(jackknife) - 1) * jackknife.var()
    # Same-seed pairs can share a map, which biases the estimate by O(1 / seeds). The interval covers both centres.
    unbiased_estimate = np.mean(
        (total_wins[:, 0] - same_seed_wins.sum(1)) / (total_pairs[:, 0] - same_seed_pairs.sum(1))
    )
    # For independent runs of equal methods the variance is about 1 / (6 runs), as for 1.5 * runs Bernoulli trials.
    max_sample_size = 1.5 * max(has_run.sum(), has_baseline_run.sum())
    limits = [
        _compute_wilson_limits(center, variance, seed_count, max_sample_size, level)
        for center in (estimate, unbiased_estimate)
    ]
    return estimate, np.min(limits), np.max(limits)


def estimate_profile(scores: Values, thresholds: Values, level: float) -> Interval:
    """Return the fraction of `scores` (domains, seeds) above ascending `thresholds`, with pointwise limits."""
    check_probability("level", level)
    seed_count, run_count = _count_min_seeds(scores), np.count_nonzero(~np.isnan(scores))
    rows: list[Any] = []
    for threshold in thresholds:
        indicators = np.where(np.isnan(scores), np.nan, scores > threshold)
        fraction, limits = np.nanmean(indicators, 1).mean(), (np.nan, np.nan)
        if seed_count > 1:
            variance = np.sum(_compute_seed_residuals(indicators) ** 2)
            limits = _compute_wilson_limits(fraction, variance, seed_count, int(run_count), level)
        rows.append((fraction, *limits))
    fractions, low, high = np.transpose(rows)
    # The profile is non-increasing, so the band is widened to be non-increasing too.
    return fractions, np.minimum.accumulate(low), np.maximum.accumulate(high[::-1])[::-1]


def tabulate_aggregates(
    final: pd.DataFrame, metric: str, statistic: str, level: float, bounds: Bounds | None
) -> pd.DataFrame:
    """Return the table of `Results.aggregate` for the trials in `final`."""
    check_choice("statistic", statistic, AGGREGATE_STATISTICS)
    check_probability("level", level)
    rows = [
        (method, len(scores), np.count_nonzero(~np.isnan(scores)), *estimate_aggregate(scores, statistic, level))
        for method, scores in normalize_scores(final, metric, bounds).items()
    ]
    return SummaryFrame(rows, columns=["method", "tasks", "runs", statistic, "low", "high"])


def tabulate_improvements(final: pd.DataFrame, metric: str, level: float) -> pd.DataFrame:
    """Return the table of `Results.improvement` for the trials in `final`."""
    check_probability("level", level)
    _, scores = collect_scores(final, metric)
    rows = [
        (method, baseline, *estimate_improvement(scores[method], scores[baseline], level))
        for baseline, method in combinations(scores, 2)
    ]
    return SummaryFrame(rows, columns=["method", "baseline", "improvement", "low", "high"])
