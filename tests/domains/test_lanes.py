"""The operators and functions of `domains.lanes`, compared with NumPy."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from domains import lanes
from domains.lanes import WIDTH, floats, where

FLOAT64_TABLE = np.arange(10, 15, 0.5)


def to_lanes(values):
    """Convert n * WIDTH values to a lane array of length n."""
    array = lanes.zeros(len(values) // WIDTH)
    floats(array)[...] = np.reshape(values, (-1, WIDTH))
    return array


def apply_all(a, b, table, out):
    """Apply every operation in one kernel, so that the tests compile once. The tests select rows of `out`."""
    for i in range(len(a)):
        x, y, row = a[i], b[i], out[:, i]
        row[0], row[1], row[2], row[3], row[4] = x + y, x - 2, 3.5 * x, x / y, -x
        row[5], row[6], row[7], row[8] = abs(x), min(x, y), max(x, 0), lanes.floor(x)
        row[9] = where((x < y) & ~(x <= 0) | (x == y) ^ (x >= 1) & (x != 2) & (y > -1), x, 7)
        row[10], row[11], row[12] = lanes.sqrt(abs(x)), lanes.clip(x, -1, 2), lanes.lookup(table, x)
        row[13] = lanes.any_lane(x > 6.0) + 2 * lanes.all_lanes(x > -6.0) + lanes.spread(0)
        row[14] = lanes.lookup(b[:5], x)
        row[15], row[16], row[17], row[18] = lanes.tanh(x), lanes.exp(x), lanes.log(abs(x)), lanes.sin(x)
        row[19], row[20], row[21], row[22] = lanes.cos(x), lanes.atan2(x, y), lanes.wrap_angle(x), lanes.unit(x, y)[0]
        row[23], row[24] = lanes.uniform(x, 1, i, 0), lanes.normal(x, 1, i, 0)
        row[25], row[26] = lanes.uniform(1.5, i, 0, 0), lanes.uniform(1.5, i, 1, 0)
        row[27], row[28] = lanes.ordered_distances(abs(x), abs(y))
        row[29], row[30], row[31] = lanes.log(x), lanes.ordered(x, y)[0], lanes.lookup(FLOAT64_TABLE[::2], x)


def compute_results(x, y):
    """Return the output of `apply_all`, of shape (32 operations, len(x))."""
    out, table = lanes.zeros(32, len(x) // WIDTH), np.arange(10, 15, dtype=np.float32)
    arguments = to_lanes(x), to_lanes(y), table, out
    lanes.specialise(apply_all, *arguments)(*arguments)
    return floats(out).reshape(32, -1)


def sample_inputs(scale, seed=0, count=32_000):
    return np.random.default_rng(seed).normal(0, scale, (2, count)).astype(np.float32)


def test_exact_operations_match_numpy_bit_for_bit():
    x, y = sample_inputs(3)
    x[:50], y[:25] = 2, 2
    mask = (x < y) & ~(x <= 0) | (x == y) ^ (x >= 1) & (x != 2) & (y > -1)
    blocks, index = x.reshape(-1, WIDTH), np.clip(x, 0, 4).astype(int)
    is_in_bounds = (x > -1) & (x < 5)
    expected = [x + y, x - 2, 3.5 * x, x / y, -x, abs(x), np.minimum(x, y), np.maximum(x, 0), np.floor(x)]
    expected += [np.where(mask, x, 7), np.sqrt(abs(x)), np.clip(x, -1, 2), np.where(is_in_bounds, 10 + index, np.nan)]
    expected += [
        np.repeat((blocks > 6).any(1) + 2 * (blocks > -6).all(1), WIDTH),
        np.where(is_in_bounds, y[index * WIDTH + np.arange(len(x)) % WIDTH], np.nan),
    ]
    np.testing.assert_array_equal(compute_results(x, y)[:15], expected)
    np.testing.assert_array_equal(compute_results(x, y)[27:29], np.sort(np.abs([x, y]), 0))
    np.testing.assert_array_equal(compute_results(x, y)[30:], [np.minimum(x, y), expected[12]])


@pytest.mark.parametrize("scale", [0.01, 1, 15, 200, 1e6, 1e15])
def test_approximations_stay_within_their_error_bounds(scale):
    x, y = sample_inputs(scale)
    tanh, exp, log, sin, cos, atan2, wrapped, unit = compute_results(x, y)[15:23]
    x, y = x.astype(float), y.astype(float)
    np.testing.assert_allclose(tanh, np.tanh(x), rtol=0, atol=6e-5)
    assert abs(tanh).max() <= 1
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(exp, np.exp(x).astype(np.float32), rtol=3e-7, atol=3e-45)
    np.testing.assert_allclose(log, np.log(abs(x)), rtol=4e-7)
    np.testing.assert_allclose([sin, cos], [np.sin(x), np.cos(x)], rtol=0, atol=5e-7)
    np.testing.assert_allclose(atan2, np.arctan2(x, y), rtol=0, atol=6e-7)
    np.testing.assert_allclose(np.exp(1j * wrapped), np.exp(1j * x), atol=1e-4)
    assert abs(wrapped).max() < 3.1417
    np.testing.assert_allclose(unit, x / np.hypot(x, y), atol=3e-7)


def test_zero_vectors_give_no_nan_and_nan_is_propagated():
    x = np.resize(np.float32([0, np.nan]), 5 * WIDTH)
    out = compute_results(x, np.zeros_like(x))
    assert out[20, 0] == out[22, 0] == 0
    assert np.isnan(out[[11, 12, 15, 16, 17, 18, 19, 20, 21], 1]).all()


def test_arguments_at_and_beyond_the_float32_limits_behave_as_in_numpy():
    limits = np.float32(
        [0, -1, 1e-45, 1e-40, 88.7, 88.8, -87.5, -103, -104.5, 3e38, -3e38, np.inf, -np.inf, np.nan, 1, 2]
    )
    x, y = np.repeat(limits, WIDTH), np.tile(limits, WIDTH)
    out = compute_results(x, y)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out[[16, 29]], [np.exp(x), np.log(x)], rtol=5e-7, atol=3e-45)
        np.testing.assert_allclose(
            out[[15, 18, 19, 20]], [np.tanh(x), np.sin(x), np.cos(x), np.arctan2(x, y)], atol=6e-5
        )


def test_random_numbers_have_their_distributions_and_are_independent():
    uniform, normal, first, second = compute_results(*sample_inputs(1))[23:27]
    first, second = first[::WIDTH], second[::WIDTH]
    for values, distribution in ((uniform, "uniform"), (normal, "norm"), (first, "uniform")):
        assert stats.kstest(values, distribution).pvalue > 0.001
    for a, b in ((uniform, normal), (uniform, abs(normal)), (first, second), (first[1:], first[:-1])):
        assert stats.pearsonr(a, b).pvalue > 0.001


def test_formulas_give_the_same_values_in_plain_numpy():
    x, y = sample_inputs(3, count=320)
    out = compute_results(x, y)
    np.testing.assert_allclose(out[15], lanes.tanh(x), atol=1e-6)
    np.testing.assert_allclose(out[17], lanes.log(abs(x)), atol=1e-6)
    np.testing.assert_array_equal(out[23], lanes.uniform(x, 1, np.arange(320) // WIDTH, 0))


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray

    def load(self, source, rows):
        lanes.gather_rows(source, rows, self.first)
        lanes.fill(self.second, 2)


def load_second_block(pairs, source, rows):
    lanes.get_block(pairs, 1).load(source, rows)


@pytest.mark.parametrize("columns", [1, 4, 7, 18])
def test_gather_transposes_rows_into_one_block(columns):
    rng = np.random.default_rng(0)
    source, rows = rng.random((40, columns), np.float32), rng.integers(40, size=WIDTH)
    pairs = lanes.allocate_blocks(Pair(lanes.zeros(columns), lanes.zeros(2, 3)), 3)
    lanes.specialise(load_second_block, pairs, source, rows)(pairs, source, rows)
    np.testing.assert_array_equal(floats(pairs.first)[1], source[rows].T)
    assert floats(pairs.second).sum((1, 2, 3)).tolist() == [0, 12 * WIDTH, 0]
    assert not floats(pairs.first)[[0, 2]].any()
