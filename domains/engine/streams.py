"""Stateless random streams. A value is a pure function of a seed, a purpose and counters."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from domains.lanes import KEY_BITS, WIDTH, Floats, LaneArray, compiled, floats, kernel
from domains.validation import check_integer

# The constants of SplitMix64.
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER_1, _MULTIPLIER_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Purpose(IntEnum):
    """The use of a stream. Values 0 to 3 form the two low bits of a key, so their keys never coincide."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2
    LAYOUT = 3
    GENOMES = 4
    TEAMS = 5
    BREEDING = 6
    SHAPING = 7


def check_seed(seed: int, name: str = "seed") -> int:
    """Return `seed` as an int. Raise `ValueError`, naming the parameter `name`, unless it is in [0, 2**63)."""
    return check_integer(name, seed, 0, 2**63 - 1)


def get_stream_root(seed: int, purpose: Purpose) -> np.uint64:
    """Return the 64-bit root of the stream for `seed` and `purpose`."""
    return _compute_root(check_seed(seed), purpose)


@lru_cache(64)
def _compute_root(seed: int, purpose: Purpose) -> np.uint64:
    return np.random.SeedSequence(seed, spawn_key=(int(purpose),)).generate_state(1, np.uint64)[0]


@kernel(inline=True)
def generate_random_bits(root: np.uint64, index: int) -> np.uint64:
    """Return output `index` of SplitMix64 seeded with `root`. The result can be the root of a substream."""
    word = root + (np.uint64(index) + np.uint64(1)) * _GOLDEN_GAMMA
    word = (word ^ (word >> np.uint64(30))) * _MULTIPLIER_1
    word = (word ^ (word >> np.uint64(27))) * _MULTIPLIER_2
    return word ^ (word >> np.uint64(31))


@kernel(inline=True)
def sample_integer(root: np.uint64, index: int, bound: int) -> int:
    """Return value `index` of the stream `root` as a uniform integer in [0, `bound`)."""
    return np.int64(((generate_random_bits(root, index) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))  # type: ignore[return-value]


@kernel(inline=True)
def sample_uniform(root: np.uint64, index: int) -> float:
    """Return value `index` of the stream `root` as a uniform float in [0, 1)."""
    return np.int64(generate_random_bits(root, index) >> np.uint64(11)) * 2.0**-53


@kernel(inline=True)
def generate_key(root: np.uint64, index: int) -> np.uint32:
    """Return value `index` of the stream `root` as the bits of a key for `lanes.uniform` and `lanes.normal`."""
    return np.uint32(generate_random_bits(root, index) & np.uint64(KEY_BITS))


@kernel(inline=True)
def generate_lane_keys(root: np.uint64, out: LaneArray, row: int) -> None:
    """Write a different key to each lane of `out[row]`."""
    for lane in range(WIDTH):
        floats(out)[row, lane] = np.uint32(generate_key(root, lane)).view(np.float32)


@compiled
def _fill_keys(root: np.uint64, purpose: int, generation: int, first: int, out: NDArray[np.uint32]) -> None:
    for index in range(len(out)):
        out[index] = (generate_key(generate_random_bits(root, generation), first + index) >> 2 << 2) | purpose


class EpisodeKeyStream:
    """The episode keys for one seed and purpose. They are the same for every learner and shaping method."""

    def __init__(self, seed: int, purpose: Purpose) -> None:
        self._root, self._purpose = get_stream_root(seed, purpose), int(purpose)

    def generate_keys(self, count: int, generation: int = 0, first: int = 0) -> Floats:
        """Return the keys of the episodes `first` to `first + count - 1` of `generation`."""
        words = np.empty(count, np.uint32)
        _fill_keys(self._root, self._purpose, generation, first, words)
        return words.view(np.float32)


def get_layout_key(seed: int) -> np.float32:
    """Return the key for random data that is constant over a trial, such as a map."""
    return np.uint32(int(get_stream_root(seed, Purpose.LAYOUT)) & KEY_BITS | Purpose.LAYOUT).view(np.float32)


_global_generators_lock = threading.RLock()


@contextmanager
def seed_global_generators(seed: int, numpy_seed: NDArray[np.int64] | None = None) -> Iterator[None]:
    """Seed `random` and `numpy.random` for the duration of a `with` block, and restore their states afterwards.

    The block holds a lock, since all threads share these generators. `numpy_seed` is derived from `seed` by default.
    """
    with _global_generators_lock:
        states = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(hash((seed, 0)) % 2**32 if numpy_seed is None else numpy_seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
