"""Elementary functions, built from exactly rounded operations so that every CPU gives the same bits.

The stated errors are relative to float64 results. `tests/domains/test_lanes.py` checks each bound.
"""

from collections.abc import Sequence

import numpy as np

from domains.lanes._symbols import FLOAT_VECTOR, UINT32_VECTOR, Symbol
from domains.lanes._types import Lanes, formula, where

PI = float(np.float32(np.pi))
#: `tanh(x)` is x P(x²) / Q(x²) for |x| up to the limit. These are the coefficients of P and Q, by increasing degree.
TANH_NUMERATOR, TANH_DENOMINATOR = (80.3650286, 8.12248044, 0.0510953273), (80.3838549, 34.8638108, 1.0)
TANH_LIMIT = 5.2
# Each constant is split into a float32 and a correction, for exact range reduction.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4
_PI_LOW = np.pi - PI
# Polynomials in x² for sin(pi * x) / x on [-1/2, 1/2], and for atan(x) / x on [0, 1].
_SINE_COEFFICIENTS = (3.14159264, -5.16771008, 2.55007739, -0.598290411, 0.0776559122)
_ARCTANGENT_COEFFICIENTS = (0.999999882, -0.333318127, 0.199669618, -0.140032902, 0.0986886546, -0.0588297531,
                            0.0237805186, -0.00455979199)  # fmt: skip


def to_bits(x: Lanes) -> Lanes:
    """Reinterpret float32 as uint32."""
    return x.emit("bitcast", UINT32_VECTOR) if isinstance(x, Symbol) else np.asarray(x, np.float32).view(np.uint32)


def _from_bits(word: Lanes) -> Lanes:
    return word.emit("bitcast", FLOAT_VECTOR) if isinstance(word, Symbol) else np.asarray(word).view(np.float32)[()]


def to_float(word: Lanes) -> Lanes:
    """Convert an integer below 2**31 to float32."""
    return word.emit("sitofp", FLOAT_VECTOR) if isinstance(word, Symbol) else np.float32(word)


@formula
def spread(x: Lanes) -> Lanes:
    """Broadcast the scalar `x` to every lane."""
    return x if isinstance(x, Symbol) else np.float32(x)


@formula
def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return `a * b + c` with a single rounding."""
    return (
        a.intrinsic("fma", b, c)
        if isinstance(a, Symbol)
        else np.float32(np.multiply(a, np.float32(b), dtype=float) + c)
    )


@formula
def sqrt(x: Lanes) -> Lanes:
    """Return the exactly rounded square root of `x`."""
    return x.intrinsic("sqrt") if isinstance(x, Symbol) else np.sqrt(np.float32(x))


@formula
def floor(x: Lanes) -> Lanes:
    """Return the largest integer that is at most `x`, as a float."""
    return x.intrinsic("floor") if isinstance(x, Symbol) else np.floor(np.float32(x))


@formula
def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """Clamp `x` to [`low`, `high`]. NaN is propagated."""
    x = where(low > x, low, x)
    return where(high < x, high, x)


@formula
def ordered(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Return `(min(a, b), max(a, b))`."""
    return where(b < a, b, a), where(b < a, a, b)


@formula
def ordered_distances(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Return `ordered(a, b)` for non-negative numbers. It compares their bits as integers, which is faster."""
    if isinstance(a, Symbol):
        first, second = to_bits(a), to_bits(b)
        return _from_bits(first.intrinsic("smin", second)), _from_bits(first.intrinsic("smax", second))
    return ordered(a, b)


@formula
def squared_length(x: Lanes, y: Lanes) -> Lanes:
    """Return x² + y²."""
    return fma(x, x, y * y)


@formula
def length(x: Lanes, y: Lanes) -> Lanes:
    """Return the Euclidean norm of the vector (x, y)."""
    return sqrt(squared_length(x, y))


@formula
def unit(x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """Return the vector (x, y) scaled to length 1. The zero vector stays zero."""
    scale = 1.0 / sqrt(squared_length(x, y) + 1e-30)
    return x * scale, y * scale


def _evaluate_polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Evaluate by Horner's rule. `coefficients` are in order of increasing degree."""
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = fma(total, x, coefficient)
    return total


@formula
def tanh(x: Lanes) -> Lanes:
    """Return the hyperbolic tangent, in [-1, 1], by a minimax rational approximation with an error below 6e-5."""
    x = clip(x, -TANH_LIMIT, TANH_LIMIT)
    y = x * x
    return x * _evaluate_polynomial(y, TANH_NUMERATOR) / fma(y + TANH_DENOMINATOR[1], y, TANH_DENOMINATOR[0])


def _exp2_integer(exponent: Lanes) -> Lanes:
    """Return 2**exponent for an integer in [-126, 127]. Adding 2**23 moves the integer to the low mantissa bits."""
    return _from_bits(to_bits(exponent + (127.0 + 2.0**23)) << 23)


@formula
def exp(x: Lanes) -> Lanes:
    """Return e**x, with a relative error below 3e-7. It underflows below -87 and overflows above 88.7."""
    x = clip(x, -105.0, 89.0)
    exponent = floor(fma(x, 1.44269504, 0.5))
    remainder = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    mantissa = _evaluate_polynomial(remainder, (1, 1, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040))
    mantissa = where(x < -104.0, 0.0, mantissa)  # a product that underflows is slow on some processors
    half_exponent = floor(exponent * 0.5)  # at the ends of the range, 2**exponent is not a float32
    return mantissa * _exp2_integer(half_exponent) * _exp2_integer(exponent - half_exponent)


def log_unchecked(x: Lanes, bias: Lanes = 127.0) -> Lanes:
    """Return `log(x)` for a positive, finite `x` that is not subnormal. `bias` is the bias of its exponent."""
    shifted = to_bits(x) + (0x3F800000 - 0x3F3504F3)  # centres the mantissa on [sqrt(1/2), sqrt(2))
    exponent = to_float(shifted >> 23) - bias
    mantissa = _from_bits((shifted & 0x007FFFFF) + 0x3F3504F3)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(exponent, 0.693147181, s * _evaluate_polynomial(s * s, (2, 2 / 3, 2 / 5, 2 / 7, 2 / 9)))


@formula
def log(x: Lanes) -> Lanes:
    """Return the natural logarithm, with a relative error below 4e-7. It is -inf for 0, and NaN for negative `x`."""
    is_subnormal, is_positive_finite = x < 2.0**-126, (x > 0.0) & (x < np.inf)
    scaled = where(is_positive_finite, x, 1.0) * where(is_subnormal, 2.0**23, 1.0)
    value = log_unchecked(scaled, where(is_subnormal, 127.0 + 23, 127.0))
    return where(is_positive_finite, value, where(x == 0.0, -np.inf, where(x > 0.0, x, np.nan)))


def _reduce_large_angle(angle: Lanes) -> Lanes:
    """Wrap angles above 1,000 in magnitude in float64, since the float32 range reduction is inexact for them."""
    is_large = abs(angle) > 1000.0
    if isinstance(angle, Symbol):
        return angle.wrap_angles_where(is_large)
    return where(is_large, np.arctan2(np.sin(np.float64(angle)), np.cos(np.float64(angle))), angle)


def _compute_reduced_sine(x: Lanes, half_turns: Lanes, parity: Lanes) -> Lanes:
    """Return (-1)**parity * sin(x - half_turns * pi), for a difference in [-pi/2, pi/2]."""
    remainder = fma(half_turns, -_PI_LOW, fma(half_turns, -PI, x)) * (1 / np.pi)
    sine = remainder * _evaluate_polynomial(remainder * remainder, _SINE_COEFFICIENTS)
    return where(floor(parity * 0.5) * 2.0 == parity, sine, -sine)


@formula
def sin(x: Lanes) -> Lanes:
    """Return the sine of `x` radians, with an absolute error below 5e-7."""
    x = _reduce_large_angle(x)
    half_turns = floor(fma(x, 1 / np.pi, 0.5))
    return _compute_reduced_sine(x, half_turns, half_turns)


@formula
def cos(x: Lanes) -> Lanes:
    """Return the cosine of `x` radians, with an absolute error below 5e-7."""
    x = _reduce_large_angle(x)
    half_turns = floor(x * (1 / np.pi))
    return _compute_reduced_sine(x, half_turns + 0.5, half_turns + 1.0)


@formula
def atan2(y: Lanes, x: Lanes) -> Lanes:
    """Return the angle of (x, y) in [-pi, pi], with an absolute error below 6e-7. The zero vector has angle 0."""
    is_steep = abs(y) > abs(x)
    longer, shorter = where(is_steep, abs(y), abs(x)), where(is_steep, abs(x), abs(y))
    is_diagonal = (shorter == longer) & (longer > 0.0)  # inf / inf would be NaN
    slope = where(is_diagonal, 1.0, shorter) / where(is_diagonal | (longer == 0.0), 1.0, longer)
    angle = slope * _evaluate_polynomial(slope * slope, _ARCTANGENT_COEFFICIENTS)
    angle = where(is_steep, PI / 2 - angle, angle)
    angle = where(x < 0.0, PI - angle, angle)
    return where(y < 0.0, -angle, angle)


@formula
def wrap_angle(x: Lanes) -> Lanes:
    """Return the angle `x`, in radians, wrapped to [-pi, pi]."""
    x = _reduce_large_angle(x)
    return fma(floor(fma(x, 0.5 / np.pi, 0.5)), -2 * PI, x)
