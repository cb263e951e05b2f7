"""Argument validators. Each error message gives the parameter, the expected value and the actual value."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")


def format_mismatch(name: str, expected: str, actual: Any) -> str:
    """Return the message "`name` must be `expected`; got `actual`", with `actual` truncated to 80 characters."""
    return f"{name} must be {expected}; got {actual!r:.80}"


def check_number(name: str, value: Any) -> float:
    """Return `value` as a float. Raise `ValueError` if it is NaN or not a real number."""
    if not isinstance(value, Real) or math.isnan(value):
        raise ValueError(format_mismatch(name, "a number", value))
    return float(value)


def check_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    """Return `value` as an int. Raise `ValueError` unless it is an integer in [`minimum`, `maximum`]."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not minimum <= value <= maximum:
        raise ValueError(format_mismatch(name, f"an integer in [{minimum:,}, {maximum:,}]", value))
    return int(value)


def check_choice(name: str, value: Value, choices: Collection[Any]) -> Value:
    """Return `value`. Raise `ValueError` unless it is one of `choices`."""
    if value not in list(choices):
        raise ValueError(format_mismatch(name, f"one of {', '.join(map(repr, choices))}", value))
    return value


def check_instance(name: str, value: Value, expected_type: Any, description: str) -> Value:
    """Return `value`. Raise `TypeError`, with `description` as the expected value, unless it is an `expected_type`."""
    if not isinstance(value, expected_type):
        raise TypeError(format_mismatch(name, description, value))
    return value


def check_shape(name: str, array: Value, expected_shape: tuple[int, ...]) -> Value:
    """Return `array`. Raise `ValueError` unless its shape is `expected_shape`."""
    if (actual_shape := np.shape(array)) != tuple(expected_shape):  # type: ignore[call-overload]
        raise ValueError(f"{name} must have shape {tuple(expected_shape)}; got {actual_shape}")
    return array


def check_finite(name: str, array: Any) -> None:
    """Raise `ValueError`, with the index of the first NaN or infinity, unless all of `array` is finite."""
    if not (is_finite := np.isfinite(array)).all():
        index = tuple(np.argwhere(~is_finite)[0].tolist())
        raise ValueError(f"{name} must be finite; got {np.asarray(array)[index]} at index {index}")
