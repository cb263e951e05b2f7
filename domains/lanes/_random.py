"""Counter-based random numbers: each value is a pure function of a key and three counters.

A key is 31 random bits stored in a float32, so that each lane can have a different key.
"""

import numpy as np

from domains.lanes._maths import PI, cos, log_unchecked, sqrt, to_bits, to_float
from domains.lanes._symbols import Symbol
from domains.lanes._types import Lanes, formula

#: Clearing the exponent's top bit keeps a key from being a NaN, whose bits a copy might change.
KEY_BITS = 0xBFFFFFFF


def _hash_word(word: Lanes) -> Lanes:
    """Apply Chris Wellons's lowbias32 permutation."""
    word = (word ^ (word >> 16)) * 0x7FEB352D
    word = (word ^ (word >> 15)) * 0x846CA68B
    return word ^ (word >> 16)


def _sample_uniform(key: Lanes, counters: tuple[int, int, int], stream: int) -> Lanes:
    a, b, c = (n if isinstance(n, Symbol) else np.asarray(n).astype(np.uint32) for n in counters)
    with np.errstate(over="ignore"):
        word = _hash_word(to_bits(key) ^ _hash_word(_hash_word(a * 0x9E3779B9 + b + stream) + c))
    return (to_float(word >> 9) + 0.5) * 2.0**-23


@formula
def uniform(key: Lanes, a: int, b: int, c: int) -> Lanes:
    """Sample the uniform distribution.

    Args:
        key: The key of each lane.
        a: The first counter, such as the step.
        b: The second counter, such as the body.
        c: The third counter.

    Returns:
        A number in the open interval (0, 1).
    """
    return _sample_uniform(key, (a, b, c), 0x243F6A88)


@formula
def normal(key: Lanes, a: int, b: int, c: int) -> Lanes:
    """Sample the standard normal distribution, by the Box-Muller transform.

    Args:
        key: The key of each lane.
        a: The first counter, such as the step.
        b: The second counter, such as the body.
        c: The third counter.

    Returns:
        A number that is independent of `uniform` with the same arguments.
    """
    radius = sqrt(-2.0 * log_unchecked(_sample_uniform(key, (a, b, c), 0x85A308D3)))
    return radius * cos(PI * _sample_uniform(key, (a, b, c), 0x13198A2E))
