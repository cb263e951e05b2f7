"""`FunctionTeam` accepts only deterministic functions."""

import itertools

import numpy as np
import pytest

import ccea
from domains import FunctionTeam, RoverDomain

DOMAIN = RoverDomain(rovers=4, steps=20)
RNG, CALL_COUNTER = np.random.default_rng(0), itertools.count()


def sample_actions(observations):
    return RNG.uniform(-1, 1, (4, 2))


def explore_rarely(observations):
    return np.full((4, 2), RNG.random() < 0.02)


def count_calls(observations):
    return np.full((4, 2), 1e-3 * next(CALL_COUNTER))


@pytest.mark.parametrize("function", [sample_actions, explore_rarely, count_calls])
def test_nondeterministic_function_is_refused_by_name(function):
    with pytest.raises(ValueError, match=f"'{function.__name__}' of FunctionTeam must be deterministic"):
        ccea.Fixed(FunctionTeam(function)).run(DOMAIN)


def test_function_may_modify_its_argument():
    def halve_in_place(observations):
        observations *= 0.5
        return observations[:, :2]

    expected = ccea.rollout(DOMAIN, FunctionTeam(lambda observations: 0.5 * observations[:, :2]))
    np.testing.assert_array_equal(ccea.rollout(DOMAIN, FunctionTeam(halve_in_place)).positions, expected.positions)
