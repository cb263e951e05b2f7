"""Summaries over domains: their estimates, and the coverage of their confidence intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ccea import CCEA, Campaign
from ccea.tables import aggregates
from ccea.tables.statistics import estimate_interval
from domains import RoverDomain
from fitness_shaping import D, G


def make_final(scores):
    """Return a table like `Results.final` for `scores` of shape (methods, domains, seeds)."""
    rows = [(f"m{m}", f"d{d}", seed, "finished", score) for (m, d, seed), score in np.ndenumerate(scores)]
    return pd.DataFrame(rows, columns=["method", "domain", "seed", "status", "score"])


def compute_reference_improvement(scores, baseline_scores):
    return np.mean([np.mean((np.sign(a[:, None] - b) + 1) / 2) for a, b in zip(scores, baseline_scores, strict=True)])


@pytest.mark.parametrize(("domain_count", "seed_count"), [(1, 3), (1, 5), (3, 5), (3, 8), (2, 7)])
def test_estimates_equal_those_of_rliable(domain_count, seed_count):
    scores = np.random.default_rng(0).normal(size=(2, domain_count, seed_count)).round(1)
    scores *= np.arange(1, domain_count + 1)[:, None] ** 3
    low, high = scores.min((0, 2), keepdims=True), scores.max((0, 2), keepdims=True)
    normalized, final = (scores - low) / (high - low), make_final(scores)
    expected = {"iqm": stats.trim_mean(normalized.reshape(2, -1), 0.25, 1), "mean": normalized.mean((1, 2))}
    for statistic, values in expected.items():
        actual = aggregates.tabulate_aggregates(final, "score", statistic, 0.95, None)[statistic]
        np.testing.assert_allclose(actual, values)
    improvement = aggregates.tabulate_improvements(final, "score", 0.95)["improvement"][0]
    assert improvement == pytest.approx(compute_reference_improvement(scores[1], scores[0]))
    profile, _, _ = aggregates.estimate_profile(normalized[0], [0.2, 0.6], 0.95)
    np.testing.assert_allclose(profile, [(normalized[0] > threshold).mean() for threshold in (0.2, 0.6)])


@pytest.mark.parametrize("seed_count", [2, 3, 5, 10])
def test_iqm_of_one_domain_has_the_interval_of_compare(seed_count):
    scores = np.random.default_rng(0).exponential(size=seed_count)
    actual = aggregates.estimate_aggregate(scores[None], "iqm", 0.95)
    np.testing.assert_allclose(actual, estimate_interval(scores, "iqm"))


def test_interval_of_the_mean_is_extended_towards_the_long_tail():
    scores, t = np.array([0, 0.1, 0.2, 0.3, 1]), stats.t.ppf(0.975, 4)
    shift = stats.skew(scores, bias=False) * (2 * t**2 + 1) / (6 * 5**0.5)
    expected = scores.mean() + stats.sem(scores) * np.array([0, -t, t + shift])
    np.testing.assert_allclose(aggregates.estimate_aggregate(scores[None], "mean", 0.95), expected)


def test_copies_of_a_domain_do_not_narrow_the_intervals():
    def compute_widths(scores):
        intervals = [
            aggregates.estimate_aggregate(scores[0], "iqm", 0.95),
            aggregates.estimate_aggregate(scores[0], "mean", 0.95),
            aggregates.estimate_improvement(*scores, 0.95),
            np.ravel(aggregates.estimate_profile(scores[0], [0], 0.95)),
        ]
        return np.array([high - low for _, low, high in intervals])

    scores = np.random.default_rng(2).normal(size=(2, 1, 8))
    assert (compute_widths(scores.repeat(6, 1)) > 0.9 * compute_widths(scores)).all()


def test_domains_with_different_seeds_have_equal_weight():
    final = make_final(np.array([[[0, 0.2, 0, 0, 0, 0], [0, 0, 0.5, 0.7, 0.9, 0.7]]]))
    final = final[(final["seed"] < 2) == (final["domain"] == "d0")]
    row = aggregates.tabulate_aggregates(final, "score", "mean", 0.95, {"d0": (0, 1), "d1": (0, 1)}).iloc[0]
    standard_error = np.hypot(stats.sem([0, 0.2]), stats.sem([0.5, 0.7, 0.9, 0.7])) / 2
    assert (row["runs"], row["mean"]) == (6, pytest.approx(0.4))
    assert row["high"] - row["mean"] == pytest.approx(stats.t.ppf(0.975, 1) * standard_error)


def test_improvement_is_uncertain_even_if_every_run_wins():
    scores = np.random.default_rng(0).random((3, 5))
    estimate, low, high = aggregates.estimate_improvement(scores + 1, scores, 0.95)
    assert (estimate, high) == (1, 1) and low == pytest.approx(stats.binomtest(5, 5).proportion_ci(0.95, "wilson").low)


def test_one_seed_gives_no_interval():
    final = make_final(np.arange(6.0).reshape(2, 3, 1))
    assert aggregates.tabulate_aggregates(final, "score", "iqm", 0.95, None)["low"].isna().all()
    assert aggregates.tabulate_improvements(final, "score", 0.95)["low"].isna().all()


@pytest.mark.parametrize("bounds", [{"other": (0, 1)}, {"d0": (1, 1)}, {"d0": (0, np.inf)}, {"d0": 1}], ids=str)
def test_invalid_bounds_are_refused(bounds):
    with pytest.raises(ValueError, match="bounds"):
        aggregates.normalize_scores(make_final(np.ones((1, 1, 2))), "score", bounds)


def run_population(design, output_directory):
    """Return the `final` table of G and D on three small rover domains, with 100 seeds."""
    rovers = RoverDomain(rovers=4, pois=4, size=14, steps=8)
    learner = CCEA(generations=5, population=8, validation_episodes=4, test_episodes=8)

    def run(domains):
        return Campaign(domains, [G(), D()], learner, 100).run(output_directory, workers=1, progress=False)

    if design == "shared teams":
        rovers = rovers.replace(coupling=2, randomize=True)
        return run(rovers).evaluate([rovers, rovers.replace(rovers=6), rovers.replace(failure_rate=0.02)]).final
    if design == "shared maps":
        rovers = rovers.replace(layout_seed="trial")
        return run([rovers, rovers.replace(steps=6), rovers.replace(coupling=2)]).final
    return run([rovers, rovers.replace(layout_seed=1, coupling=2), rovers.replace(layout_seed=2, rovers=3)]).final


def measure_coverage(population, seed_count, has_independent_domains, study_count=1000):
    """Return the fraction of 95% intervals that contain the value of `population`, (2 methods, domains, seeds)."""
    rng, domain_count = np.random.default_rng(seed_count), population.shape[1]
    true_improvement = compute_reference_improvement(*population)
    is_covered = {"iqm": [], "mean": [], "improvement": []}
    for _ in range(study_count):
        seeds = rng.integers(population.shape[2], size=(1, domain_count if has_independent_domains else 1, seed_count))
        study = np.take_along_axis(population, seeds, 2)
        _, low, high = aggregates.estimate_improvement(*study, 0.95)
        is_covered["improvement"].append(low <= true_improvement <= high)
        worst, extent = study.min((0, 2))[:, None], np.ptp(study, (0, 2))[:, None]  # the default bounds
        extent[extent == 0] = 1
        for scores, all_scores in zip((study - worst) / extent, (population - worst) / extent, strict=True):
            for statistic, trim_fraction in (("iqm", 0.25), ("mean", 0)):
                _, low, high = aggregates.estimate_aggregate(scores, statistic, 0.95)
                trim_count = int(trim_fraction * all_scores.size)
                true_value = np.sort(all_scores, None)[trim_count : all_scores.size - trim_count].mean()
                is_covered[statistic].append(low <= true_value <= high)
    return {name: float(np.mean(values)) for name, values in is_covered.items()}


@pytest.mark.slow
@pytest.mark.parametrize("design", ["shared teams", "shared maps", "independent domains"])
def test_interval_coverage_on_real_campaigns(design, tmp_path):
    _, scores = aggregates.collect_scores(run_population(design, tmp_path), "score")
    for seed_count in (5, 10):
        coverage = measure_coverage(np.array(list(scores.values())), seed_count, design == "independent domains")
        print(f"{design}, {seed_count} seeds:", {name: f"{value:.1%}" for name, value in coverage.items()})
        assert min(coverage.values()) >= 0.92
