"""`%`, `//`, and reads and writes with an index per lane, compared with NumPy."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from domains import lanes
from domains.lanes import WIDTH, floats


def to_lanes(values):
    """Convert values of shape (n, WIDTH) or (n * WIDTH,) to a lane array of shape (n,)."""
    array = lanes.zeros(np.size(values) // WIDTH)
    floats(array)[...] = np.reshape(values, (-1, WIDTH))
    return array


def run_kernel(function, *arguments):
    lanes.specialise(function, *arguments)(*arguments)


def divide_all(a, b, out):
    for index in range(len(a)):
        out[0, index], out[1, index] = divmod(a[index], b[index])
        out[2, index], out[3, index] = a[index] // 3, 2.5 % b[index]
        out[4, index] = out[5, index] = a[index]
        out[4, index] //= b[index]
        out[5, index] %= b[index]


def test_floor_division_and_remainder_match_numpy_bit_for_bit():
    rng, count = np.random.default_rng(0), 1600
    limits = [0, 1e-45, 1e-38, 0.1, 1, 3, 2**24, np.inf]
    divisors = rng.normal(size=count).astype(np.float32)
    multiples = divisors * rng.integers(-1000, 1000, count).astype(np.float32)
    a, b = np.hstack(
        [
            np.transpose(list(itertools.product([*limits, *np.negative(limits[1:]), -0.0], repeat=2))),
            np.resize([np.nan, 1, 1], (2, 16)),
            rng.integers(-50, 50, (2, count)),
            rng.normal(size=(2, count)) * 10 ** rng.uniform(-6, 6, (2, count)),
            [multiples, divisors],
            [np.nextafter(multiples, np.float32(0)), divisors],
        ]
    ).astype(np.float32)
    out = lanes.zeros(6, len(a) // WIDTH)
    run_kernel(divide_all, to_lanes(a), to_lanes(b), out)
    with np.errstate(all="ignore"):
        expected = np.array([a // b, a % b, a // 3, 2.5 % b, a // b, a % b])
    actual, is_number = floats(out).reshape(6, -1), ~np.isnan(expected)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))


def look_up_all(table, indices, out):
    for row in range(len(indices)):
        out[row] = lanes.lookup(table, indices[row])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8, bool])
def test_lookup_reads_strided_tables_of_each_dtype(dtype):
    rng = np.random.default_rng(1)
    table, indices = rng.integers(-200, 200, 20).astype(dtype)[::-2], rng.integers(-2, 12, (30, WIDTH))
    run_kernel(look_up_all, table, to_lanes(indices), out := lanes.zeros(30))
    expected = np.where((indices >= 0) & (indices < 10), table[indices % 10].astype(np.float32), np.nan)
    np.testing.assert_array_equal(floats(out), expected)


def scatter_all(out, indices, values):
    for row in range(len(indices)):
        lanes.scatter_add(out[:, 0], indices[row], values[row])
        lanes.scatter_set(out[:, 1], indices[row], values[row])
        lanes.scatter_add(out[:, 2], indices[row] - 3, 1, indices[row] >= 3)
        lanes.scatter_set(out[:, 3], 2, values[row], mask=values[row] > 0)


def test_scatter_add_and_scatter_set_match_numpy():
    rng = np.random.default_rng(2)
    indices, values = rng.integers(7, size=(40, WIDTH)), rng.normal(size=(40, WIDTH)).astype(np.float32)
    run_kernel(scatter_all, out := lanes.zeros(7, 4), to_lanes(indices + 0.5), to_lanes(values))
    expected = np.zeros((7, 4, WIDTH), np.float32)
    for (row, lane), index in np.ndenumerate(indices):
        expected[index, 0, lane] += values[row, lane]
        expected[index, 1, lane] = values[row, lane]
        if index >= 3:
            expected[index - 3, 2, lane] += 1
        if values[row, lane] > 0:
            expected[2, 3, lane] = values[row, lane]
    np.testing.assert_array_equal(floats(out), expected)


@lanes.kernel
def add_one(array, index):
    lanes.scatter_add(array, index[0], 1.0)


def call_add_one(array, index):
    add_one(array, index)


@pytest.mark.parametrize("invalid_index", [-1, 7, 1e20, np.nan])
def test_an_invalid_index_in_one_lane_raises_before_any_write(invalid_index):
    array, index = lanes.zeros(7), to_lanes([0] * (WIDTH - 1) + [invalid_index])
    with pytest.raises(IndexError, match="outside its array") as error:
        run_kernel(call_add_one, array, index)
    assert WIDTH == 1 or "lanes.scatter_add(array, index[0], 1.0)" in str(error.value)
    assert not floats(array).any()


@pytest.mark.skipif(WIDTH == 1, reason="this is the subprocess")
def test_all_of_this_file_passes_without_jit():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    process = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
