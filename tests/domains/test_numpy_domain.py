"""The float32 resolution check of `NumpyDomain`, and its observation encoding."""

import numpy as np
import pytest

import ccea
from domains import ConstantAction, DomainError, NumpyDomain


def make_counter_domain(start, increment, **settings):
    """Return a domain of two agents whose third channel begins at `start` and grows by `increment` per step."""
    defaults = {
        "reset": lambda rng: np.column_stack([np.zeros((2, 2)), np.broadcast_to(start, 2)]),
        "observe": lambda state: state[:, :2],
        "step": lambda state, actions, rng: state + np.column_stack([actions, np.broadcast_to(increment, 2)]),
        "score": lambda path, presence: (path[-1, :, 2] - path[0, :, 2]) @ presence,
    }
    return NumpyDomain(steps=6, **defaults | settings)


UNRESOLVED_DOMAINS = {
    "unix time": make_counter_domain(1.7e9, 1.0),
    "small increment": make_counter_domain(1000.0, 1e-5),
    "one body": make_counter_domain((1.7e9, 0), (1, 1e5)),
    "identifiers": make_counter_domain((1e9 + 1, 1e9 + 2), 0.0),
    "overflow": make_counter_domain(1e40, 0.0),
    "per episode": make_counter_domain(0, 0, reset=lambda rng: np.tile([0, 0, 1.7e9 + rng.random()], (2, 1))),
    "observation": make_counter_domain(0, 1, observe=lambda state: 1.7e9 + state),
    "score": make_counter_domain(0, 1, score=lambda path, presence: 1.7e9 + path[-1, :, 0] @ presence),
}


@pytest.mark.parametrize("name", UNRESOLVED_DOMAINS)
def test_variation_that_float32_hides_is_refused(name):
    with pytest.raises(DomainError, match="float32 is too coarse"):
        ccea.rollout(UNRESOLVED_DOMAINS[name], ConstantAction((1, 0)))


@pytest.mark.parametrize(
    ("start", "increment"), [(1.7e9, 1e7), (1e7 + 0.3, 0), (0, 1e-9), (1e7, 1), (100.1, (1e-9, 0.1))]
)
def test_variation_that_float32_resolves_is_accepted(start, increment):
    episode = ccea.rollout(make_counter_domain(start, increment), ConstantAction((1, 0)))
    assert episode.score == pytest.approx(6 * np.broadcast_to(increment, 2).sum(), rel=1e-4)


def test_observation_encoding_is_a_setting():
    assert make_counter_domain(0, 1).spec.observation_encoding == ""
    assert make_counter_domain(0, 1, observation_encoding="position").spec.observation_encoding == "position"
