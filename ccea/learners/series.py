"""Time series with one entry per generation: the learning curve, the costs and the traces."""

import math
from array import array

import numpy as np
from numpy.typing import ArrayLike

from ccea.files import Arrays

#: The series that every trial has. All others are traces.
_RESERVED_NAMES = ("curve", "rollouts", "seconds")


class Series:
    """Named, growable series that take 8 bytes per number.

    Args:
        initial_arrays: A dict returned by `to_arrays`, when a trial resumes from a checkpoint.
    """

    def __init__(self, initial_arrays: Arrays | None = None) -> None:
        arrays = initial_arrays or dict.fromkeys(_RESERVED_NAMES, np.zeros(0))
        self._values = {name: array("d", values.astype(float).tobytes()) for name, values in arrays.items()}
        self._shapes = {name: values.shape[1:] for name, values in arrays.items()}

    def add_generation(self, score: float, rollouts: int, seconds: float) -> None:
        """Append the best score and the cumulative costs of one generation."""
        self._values["curve"].append(score)
        self._values["rollouts"].append(rollouts)
        self._values["seconds"].append(seconds)

    def add_to_trace(self, name: str, values: ArrayLike, generation: int) -> None:
        """Append the entry of `generation` to the trace `name`. Its first entry fixes the shape."""
        if name in _RESERVED_NAMES:
            raise ValueError(f"a trace's name must not be one of {_RESERVED_NAMES}; got {name!r}")
        shape = self._shapes.setdefault(name, np.shape(values))
        if shape != np.shape(values):
            raise ValueError(f"entries of the trace {name!r} must have shape {shape}; got {np.shape(values)}")
        self._pad_trace(name, generation).extend(np.ravel(values))

    def _pad_trace(self, name: str, entry_count: int) -> "array[float]":
        """Extend the trace `name` with NaN to at least `entry_count` entries, and return it."""
        values = self._values.setdefault(name, array("d"))
        values.extend([math.nan] * (entry_count * math.prod(self._shapes[name]) - len(values)))
        return values

    def to_arrays(self) -> Arrays:
        """Return each series as an array of shape (generations, ...). A trace is NaN where it has no entry."""
        generation_count = len(self._values["curve"])
        for name in self._values:
            self._pad_trace(name, generation_count)
        arrays = {name: np.array(values).reshape(-1, *self._shapes[name]) for name, values in self._values.items()}
        for name, entries in arrays.items():
            if len(entries) != generation_count:
                raise ValueError(
                    f"the trace {name!r} must have at most one entry per generation; got {len(entries)} entries "
                    f"for {generation_count} generations"
                )
        return arrays
