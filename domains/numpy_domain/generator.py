"""Random numbers for a batch of episodes, in which each episode's numbers are independent of the batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from domains.contract import DomainError
from domains.engine.streams import generate_random_bits, sample_uniform
from domains.lanes import compiled

Size = int | Sequence[int] | None
Samples = NDArray[np.float64]


@compiled
def _fill_samples(keys: NDArray[np.uint32], step: int, call_index: int, is_normal: bool, out: Samples) -> None:
    for episode in range(len(out)):
        root = generate_random_bits(generate_random_bits(np.uint64(keys[episode]), step), call_index)
        for index in range(out.shape[1]):
            value = sample_uniform(root, 2 * index)
            if is_normal:  # the Box-Muller transform
                angle = 2 * math.pi * sample_uniform(root, 2 * index + 1)
                value = math.sqrt(-2 * math.log(1 - value)) * math.cos(angle)
            out[episode, index] = value


class BatchGenerator:
    """The `rng` of a batched `NumpyDomain`. Its methods are called like those of `numpy.random.Generator`.

    The first axis of every sample is the episode index. Row k depends only on the key of episode k, the step, and
    the number of earlier calls in that step.

    Args:
        keys: The key of each episode.
    """

    def __init__(self, keys: ArrayLike) -> None:
        self._keys = np.array(keys, np.uint32)
        self._step = self._call_index = 0

    def begin_step(self) -> None:
        """Switch to the streams of the next step."""
        self._step, self._call_index = self._step + 1, 0

    def _sample(self, size: Size, *parameters: ArrayLike, is_normal: bool = False) -> Samples:
        if size is None:
            size = np.broadcast_shapes(*map(np.shape, parameters))
        shape = (size,) if isinstance(size, int | np.integer) else tuple(size)
        if shape[:1] != self._keys.shape:
            raise DomainError(
                f"NumpyDomain: with batched=True, the size of a random sample must start with the number of episodes, "
                f"{len(self._keys)}; got {shape}"
            )
        samples = np.empty((shape[0], math.prod(shape[1:])))
        _fill_samples(self._keys, self._step, self._call_index, is_normal, samples)
        self._call_index += 1
        return samples.reshape(shape)

    def random(self, size: Size = None) -> Samples:
        """Return uniform samples in [0, 1)."""
        return self._sample(size)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Samples:
        """Return uniform samples in [`low`, `high`)."""
        return np.add(low, np.subtract(high, low) * self._sample(size, low, high))

    def integers(self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None) -> NDArray[np.int64]:
        """Return uniform integers in [`low`, `high`), or in [0, `low`) without `high`."""
        low, high = (0, low) if high is None else (low, high)
        if np.any((span := np.subtract(high, low)) <= 0):
            raise ValueError(f"high must be greater than low; got low={low!r:.80} and high={high!r:.80}")
        return np.add(low, (span * self._sample(size, span)).astype(np.int64))

    def standard_normal(self, size: Size = None) -> Samples:
        """Return normal samples with mean 0 and standard deviation 1."""
        return self._sample(size, is_normal=True)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Samples:
        """Return normal samples with mean `loc` and standard deviation `scale`."""
        return np.add(loc, np.multiply(scale, self._sample(size, loc, scale, is_normal=True)))

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Samples:
        """Return exponential samples with mean `scale`."""
        return np.multiply(scale, -np.log1p(-self._sample(size, scale)))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"with batched=True, rng has random, uniform, integers, standard_normal, normal and exponential; got "
            f"{name!r}. Derive other samples from these: rng.random((episodes, n)).argsort(axis=1) is a permutation"
        )
