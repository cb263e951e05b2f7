"""Intervals, hypothesis tests and power analysis within one domain."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ccea.tables import comparison
from ccea.tables.paper_table import make_paper_table
from ccea.tables.statistics import (
    STATISTICS,
    apply_holm_correction,
    compute_improvement,
    compute_paired_p,
    compute_seed_count,
    estimate_interval,
)


def make_final(scores):
    """Return a table like `Results.final` for `scores` of shape (methods, seeds)."""
    rows = [("d", f"m{method}", seed, "finished", score) for (method, seed), score in np.ndenumerate(scores)]
    return pd.DataFrame(rows, columns=["domain", "method", "seed", "status", "score"])


def test_statistics_match_values_computed_by_hand():
    corrected = apply_holm_correction(np.array([0.01, np.nan, 0.04, 0.03, 0.005]))
    np.testing.assert_allclose(corrected, [0.03, np.nan, 0.06, 0.06, 0.02])
    assert compute_improvement(np.array([1, 3, 5]), np.array([3, 4])) == pytest.approx(2.5 / 6)
    values = np.array([0, 1, 2, 3, 4, 8, 9, 100.0])
    assert [estimate_interval(values, name)[0] for name in ("mean", "median", "iqm")] == [15.875, 3.5, 4.25]
    assert compute_paired_p(np.zeros(5), "t") == 1 and compute_paired_p(np.ones(3), "wilcoxon") == 0.25


def test_tests_are_paired_by_seed_and_not_by_row():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 10, 12) + rng.normal(0, 0.2, (2, 12)) + [[0], [1]]
    shuffled = make_final(scores).sample(frac=1, random_state=0)
    row = comparison.compare_methods(shuffled, "score", "m0", "mean", 0.95, "t").set_index("method").loc["m1"]
    assert row["p"] == pytest.approx(stats.ttest_rel(*scores).pvalue) and row["significant"]
    assert row["difference_low"] < 1 < row["difference_high"] < 1.4


@pytest.mark.parametrize("seed_count", [5, 20])
@pytest.mark.parametrize("distribution", ["normal", "exponential"])
@pytest.mark.slow
def test_family_wise_error_rate_matches_the_level(seed_count, distribution):
    rng = np.random.default_rng(seed_count)
    studies = (rng.normal(size=seed_count) + getattr(rng, distribution)(size=(3, seed_count)) for _ in range(400))
    false_positives = [
        comparison.compare_pairs(make_final(scores), "score", 0.9, "t")["significant"].any() for scores in studies
    ]
    assert 0.04 < np.mean(false_positives) < 0.13  # Holm's correction is conservative, especially for skewed scores


def measure_coverage(statistic, seed_count, distribution="normal"):
    """Return the fraction of 4,000 intervals that contain the true value."""
    rng = np.random.default_rng(seed_count)
    true_value = estimate_interval(getattr(rng, distribution)(size=2_000_000), statistic)[0]
    _, low, high = estimate_interval(getattr(rng, distribution)(size=(4000, seed_count)), statistic)
    return np.mean((low < true_value) & (true_value < high))


@pytest.mark.parametrize("seed_count", range(2, 21))
@pytest.mark.slow
def test_interval_coverage_in_one_domain(seed_count):
    coverage = {
        (statistic, distribution): measure_coverage(statistic, seed_count, distribution)
        for distribution, statistic in product(("normal", "exponential"), STATISTICS)
    }
    print(seed_count, coverage)
    assert 0.935 < coverage["mean", "normal"] < 0.965 and coverage["iqm", "normal"] > 0.91
    assert coverage["mean", "exponential"] > 0.86
    if seed_count >= 6:
        assert min(coverage["median", "normal"], coverage["median", "exponential"]) > 0.94
    else:
        assert np.isnan(estimate_interval(np.arange(seed_count), "median")[1:]).all()


def test_ties_do_not_make_a_few_wins_significant():
    four_wins = np.array([1.0] * 4 + [0] * 16)
    assert compute_paired_p(four_wins, "wilcoxon") == compute_paired_p(four_wins, "t") == 0.125


def test_wilcoxon_p_is_exact_with_ties():
    for differences in np.random.default_rng(0).integers(-2, 4, (20, 9)):
        nonzero = differences[differences != 0]
        ranks, signs = stats.rankdata(abs(nonzero)), np.array(list(product((-1, 1), repeat=len(nonzero))))
        expected = np.mean(abs(signs @ ranks) >= abs(np.sign(nonzero) @ ranks))
        assert compute_paired_p(differences.astype(float), "wilcoxon") == pytest.approx(expected)


def test_one_seed_gives_no_interval_and_no_test():
    table = comparison.compare_methods(make_final(np.array([[1.0], [5.0]])), "score", None, "mean", 0.95, "t")
    assert table[["low", "high", "difference_low", "p", "p_holm"]].isna().all(axis=None)
    assert table["mean"].tolist() == [1, 5] and not table["significant"].any()


@pytest.mark.parametrize("effect_size", [0.4, 1.5])
def test_seed_count_is_the_smallest_with_the_required_power(effect_size):
    seed_count = compute_seed_count(effect_size, 0.8, 0.05)
    differences = np.random.default_rng(0).normal(effect_size, 1, (20_000, seed_count))
    power_with_fewer, power = (
        np.mean(stats.ttest_1samp(differences[:, :count], 0, axis=1).pvalue < 0.05)
        for count in (seed_count - 1, seed_count)
    )
    assert power_with_fewer < 0.805 and power > 0.795


def test_seeds_needed_uses_the_deviation_of_the_differences():
    scores = np.random.default_rng(0).normal(size=(2, 6))
    row = comparison.estimate_seed_counts(make_final(scores), 2, "score", 0.8, 0.95).iloc[0]
    assert row["deviation"] == pytest.approx(np.std(scores[1] - scores[0], ddof=1))
    assert row["seeds"] == compute_seed_count(2 / row["deviation"], 0.8, 0.05)


@pytest.mark.parametrize("differences", [[4, 5, 5, 6], [4, 5, 6], [0, 1, 1, 1], [0, 0, 0, 1, 1], [2, 2, 2]], ids=str)
def test_seeds_needed_has_the_required_power_with_tied_differences(differences):
    pilot = make_final(np.array([np.zeros(len(differences)), differences]))
    seed_count = comparison.estimate_seed_counts(pilot, np.mean(differences), "score", 0.8, 0.95)["seeds"][0]
    studies = np.random.default_rng(0).choice(np.array(differences, float), (200, seed_count))
    assert np.mean([compute_paired_p(study, "t") < 0.05 for study in studies]) >= 0.78
    assert seed_count <= 25


def test_seeds_needed_is_missing_for_identical_scores():
    assert comparison.estimate_seed_counts(make_final(np.ones((2, 3))), 1, "score", 0.8, 0.95)["seeds"].isna().all()


def test_paper_table_corrects_only_over_the_comparisons_with_the_best():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(6, 5))
    scores = 30 - np.arange(6)[:, None] * 0.01 - 4.9 - stats.zscore(noise, 1, ddof=1) * 5**0.5
    scores[0] = 30
    p_values = stats.ttest_1samp(scores[1:], 30, axis=1).pvalue
    assert (p_values > 0.05 / 15).all() and (p_values < 0.05 / 5).all()  # 15 pairs, of which 5 include the best
    table = make_paper_table(make_final(scores), "score", 0.95, False)
    assert [cell.bold for cell in table["d"]] == [True] + [False] * 5


def test_printed_tables_show_every_column(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    final = make_final(np.random.default_rng(0).normal(size=(2, 4))).assign(domain="12 rovers, a new map per episode")
    table = comparison.compare_methods(final, "score", None, "mean", 0.95, "t")
    for summary in (table, table.round(2), comparison.compare_pairs(final, "score", 0.95, "t")):
        assert set(summary.columns) <= set(str(summary).split())
    assert f"{table['difference'][1]:.4g}" in str(table).split()
