"""Detection of float64 values from a Python simulator whose variation is lost when they are stored as float32."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from domains.contract import DomainError

#: A value's largest change must be at least this multiple of its rounding error.
_MIN_CHANGE_TO_ERROR_RATIO = 64
#: Rounding errors up to this are always accepted. float32 meets it for magnitudes below 32.
NEGLIGIBLE_ERROR = 1e-6
#: float32 exceeds this rounding error only for magnitudes above 2**19.
LARGE_ERROR = 1 / 64
#: Relative changes below this are float64 rounding noise.
_NOISE_LEVEL = 1e-14


def _compute_change(previous: NDArray[np.float64], current: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `|current − previous|`, or 0 where that is noise or a jump to another order of magnitude."""
    change, magnitude = np.abs(current - previous), np.maximum(np.abs(current), np.abs(previous))
    return np.where((change > _NOISE_LEVEL * magnitude) & (change < magnitude / 2), change, 0.0)


class ResolutionMonitor:
    """Compares the float32 rounding error of an array with its variation over sample episodes.

    Args:
        name: The name of the array in the error message.
        shape: Its shape: (bodies or agents, columns).
        tolerance: Rounding errors up to this are accepted whatever the variation is.
    """

    def __init__(self, name: str, shape: tuple[int, ...], tolerance: float = NEGLIGIBLE_ERROR) -> None:
        self._name, self._tolerance = name, tolerance
        self._previous = np.zeros(shape)
        # Elementwise maxima over all samples.
        self._magnitude, self._error, self._step_change, self._episode_change = np.zeros((4, *shape))

    def add_sample(self, array: ArrayLike, starts_episode: bool = False) -> None:
        """Record the array's value in the next step. NaN and infinity are left to the driver's own check."""
        values = np.nan_to_num(np.array(array, float), posinf=0.0, neginf=0.0)
        with np.errstate(over="ignore"):
            np.maximum(self._error, np.abs(values - values.astype(np.float32)), out=self._error)
        np.maximum(self._magnitude, np.abs(values), out=self._magnitude)
        largest_change = self._episode_change if starts_episode else self._step_change
        np.maximum(largest_change, _compute_change(self._previous, values), out=largest_change)
        self._previous = values

    def check_resolution(self) -> None:
        """Raise `DomainError` if rounding to float32 hides the variation of an element."""
        # A value that is constant in an episode may still distinguish episodes, or else rows.
        row_change = _compute_change(np.roll(self._previous, 1, axis=0), self._previous)
        change = np.where(self._episode_change > 0, self._episode_change, row_change)
        change = np.where(self._step_change > 0, self._step_change, change)
        # One body may barely move in the samples, so its column sets the scale unless the error is large.
        change = np.where((change > 0) & (self._error <= LARGE_ERROR), change.max(axis=0), change)
        is_lost = (self._error > self._tolerance) & (change > 0) & (change < _MIN_CHANGE_TO_ERROR_RATIO * self._error)
        if (is_lost := is_lost | np.isinf(self._error)).any():
            index = tuple(np.argwhere(is_lost)[0].tolist())
            raise DomainError(
                f"float32 is too coarse for {self._name} at index {index}: the value reaches "
                f"{self._magnitude[index]:g} and varies by {change[index]:g}, but its rounding error is "
                f"{self._error[index]:g}. Subtract a constant offset, or rescale it"
            )
