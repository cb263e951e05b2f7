"""Several starts, and restarts on stagnation: two ways in which a search alternates with new ones from random genomes.

With several starts, each runs for the same few generations, and the one with the highest mean G continues.

For restarts, the mean G of the training teams is averaged over windows of generations. A run has stagnated if its last
two windows gained less than 2% of its total gain. It is then suspended as the incumbent, and a challenger runs until it
stagnates too. The challenger replaces the incumbent if its last window is better by two standard errors. The winner
continues for as many generations as the challenger took, and while it still improves; then the next challenger starts.

No decision depends on the budget, so an extended run equals a longer one.
"""

import math
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from ccea.files import Arrays, select_by_prefix

#: A window has this many generations, or a quarter of the run's age if that is more.
_MIN_WINDOW_LENGTH = 100
_STAGNATION_FRACTION = 0.02
_STANDARD_ERRORS_TO_WIN = 2.0


@dataclass
class RunProgress:
    """The learning curve of one run, reduced to what the decisions need."""

    index: int = 0  # 0 for the first run, and k for challenger k
    age: int = 0  # the number of completed generations
    initial_score: float = math.nan
    window_start: int = 0
    window_end: int = _MIN_WINDOW_LENGTH
    window_sum: float = 0.0
    window_square_sum: float = 0.0
    # The means of the last three windows, newest first, and the variance of the first of those.
    mean: float = -math.inf
    previous_mean: float = -math.inf
    earlier_mean: float = -math.inf
    mean_variance: float = 0.0

    def add_score(self, score: float) -> bool:
        """Count one generation with the mean G `score`, and return whether it completes a window."""
        if not self.age:
            self.initial_score = score
        self.age += 1
        self.window_sum += score
        self.window_square_sum += score * score
        if self.age < self.window_end:
            return False
        length = self.age - self.window_start
        self.mean, self.previous_mean, self.earlier_mean = self.window_sum / length, self.mean, self.previous_mean
        self.mean_variance = max(self.window_square_sum / length - self.mean**2, 0.0) / length
        self.window_start, self.window_end = self.age, self.age + max(_MIN_WINDOW_LENGTH, self.age // 4)
        self.window_sum = self.window_square_sum = 0.0
        return True

    @property
    def has_stagnated(self) -> bool:
        """Whether the last two windows gained less than a small fraction of the total gain."""
        return self.mean - self.earlier_mean <= _STAGNATION_FRACTION * max(self.mean - self.initial_score, 0.0)

    def is_better_than(self, other: "RunProgress") -> bool:
        """Return whether the last window's mean is significantly higher than that of `other`."""
        return self.mean - other.mean > _STANDARD_ERRORS_TO_WIN * math.sqrt(self.mean_variance + other.mean_variance)

    def to_array(self) -> np.ndarray:
        """Return the fields as float64 values."""
        return np.array(astuple(self), float)

    @classmethod
    def from_array(cls, values: np.ndarray) -> "RunProgress":
        """Invert `to_array`."""
        return cls(*(type(default)(value) for default, value in zip(astuple(cls()), values.tolist(), strict=True)))


class SuspendedRun(NamedTuple):
    """The incumbent, while a challenger runs."""

    progress: RunProgress
    arrays: Arrays  # its populations, its centre and the state of its update


class RestartSchedule:
    """Decides which run is active. `Search` holds the genomes, and switches them."""

    def __init__(self, start_count: int, start_generations: int, restarts_on_stagnation: bool) -> None:
        self._start_count, self._start_generations = start_count, start_generations
        self._restarts_on_stagnation = restarts_on_stagnation
        self.active = self._make_progress(0)
        self.suspended: SuspendedRun | None = None
        self._challenger_count = 0

    def _make_progress(self, index: int) -> RunProgress:
        """Return the progress of the new run `index`. Competing starts are compared by their first window."""
        is_competing_start = self._start_count > max(index, 1)
        return RunProgress(index, window_end=self._start_generations if is_competing_start else _MIN_WINDOW_LENGTH)

    def is_challenger_due(self, score: float) -> bool:
        """Count one generation of the active run, and return whether to call `suspend_incumbent`."""
        completes_window = self.active.add_score(score)
        if self.suspended is not None:
            return False
        if self._challenger_count + 1 < self._start_count:
            return self.active.age >= self._start_generations
        return completes_window and self._restarts_on_stagnation and self.active.has_stagnated

    def suspend_incumbent(self, arrays: Arrays) -> None:
        """Keep the active run with its `arrays`, and make a new run active."""
        self._challenger_count += 1
        self.suspended, self.active = SuspendedRun(self.active, arrays), self._make_progress(self._challenger_count)

    def resolve_challenge(self) -> Arrays | None:
        """End the challenge if it is decided. Return the incumbent's arrays if it becomes active again."""
        challenger, suspended = self.active, self.suspended
        if suspended is None or challenger.age != challenger.window_start:
            return None
        incumbent, is_start = suspended.progress, challenger.index < self._start_count
        if challenger.mean > incumbent.mean if is_start else challenger.is_better_than(incumbent):
            self.suspended = None
        elif is_start or challenger.has_stagnated:
            self.active, self.suspended = incumbent, None
            if not is_start:
                incumbent.window_end = incumbent.age + challenger.age
            return suspended.arrays
        return None

    def to_arrays(self) -> Arrays:
        """Return the state for a checkpoint."""
        arrays = {"active": self.active.to_array(), "challenger_count": np.array(self._challenger_count)}
        if self.suspended is None:
            return arrays
        suspended_arrays = {f"parked.{name}": values for name, values in self.suspended.arrays.items()}
        return arrays | {"incumbent": self.suspended.progress.to_array()} | suspended_arrays

    def load_arrays(self, arrays: Arrays) -> None:
        """Restore the state from `arrays`, a dict returned by `to_arrays`."""
        self.active, self._challenger_count = RunProgress.from_array(arrays["active"]), int(arrays["challenger_count"])
        self.suspended = None
        if "incumbent" in arrays:
            suspended_arrays = {name: values.copy() for name, values in select_by_prefix("parked.", arrays).items()}
            self.suspended = SuspendedRun(RunProgress.from_array(arrays["incumbent"]), suspended_arrays)
