"""The host that calls the functions of a `NumpyDomain`, for one episode or for a batch."""

from typing import Any

import numpy as np

from domains.contract import DomainError
from domains.lanes import Floats
from domains.numpy_domain.generator import BatchGenerator
from domains.numpy_domain.layout import ArrayLayout, check_result_shape
from domains.parts.hosted import HostedState


def reset_user_state(domain: Any, key: Any) -> tuple[Any, Any]:
    """Return the generator for `key`, and the initial state. In a batched domain, `key` has an entry per episode."""
    if domain.batched:
        batch_rng = BatchGenerator(key)
        return batch_rng, domain.reset(batch_rng, len(key))
    rng = np.random.default_rng(key)
    return rng, domain.reset(rng)


class NumpyHost:
    """Holds the user's state, and copies its arrays into a `HostedState`.

    Args:
        domain: A `NumpyDomain`.
        layout: The shapes of its arrays.
        state: Receives the initial arrays. In a batched domain, each field has a first axis of episodes.
        key: The key of the episode, or of each episode.
    """

    def __init__(self, domain: Any, layout: ArrayLayout, state: HostedState, key: Any) -> None:
        self._domain, self._layout = domain, layout
        self._bodies = layout.get_bodies(state.bodies)
        self._rng, self._user_state = reset_user_state(domain, key)
        self._write_state(state)

    def _write_state(self, state: HostedState) -> None:
        domain, user_state = self._domain, self._user_state
        if domain.record is not None:
            self._layout.write_record(domain.record(user_state), state.bodies)
        if domain.record is None or domain.bodies is not None:
            self._bodies[...] = check_result_shape("bodies", domain.bodies_of(user_state), self._bodies.shape)
        state.observations[...] = check_result_shape("observe", domain.observe(user_state), state.observations.shape)

    def step(self, state: HostedState, actions: Floats, present: Floats) -> None:
        domain = self._domain
        # A batch is computed in float64, so that rounding that depends on its size, as in BLAS, does not reach the
        # float32 results.
        actions = actions.astype(np.float64 if domain.batched else np.float32)
        if np.count_nonzero(present) < len(present):  # an agent cannot be removed, so it takes the action 0
            actions *= present[: actions.shape[-2], None]
        if domain.batched:
            self._rng.begin_step()
        user_actions = actions[..., 0].astype(int) if domain.discrete else actions
        self._user_state = domain.step(self._user_state, user_actions, self._rng)
        if self._user_state is None:
            raise DomainError("NumpyDomain: step must return the next state; got None")
        self._write_state(state)
        if domain.ended is not None:
            ended = domain.ended(self._user_state)
            state.ended[..., 0] = check_result_shape("ended", ended, state.ended.shape[:1]) if domain.batched else ended
