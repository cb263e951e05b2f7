"""The state and kernels of a hosted domain, which is one that is simulated in Python."""

from typing import NamedTuple

from domains import lanes
from domains.contract import Presence, Record, Tick
from domains.lanes import LaneArray, Mask


class HostedState(NamedTuple):
    """The arrays that the host writes and `HostedWorld` reads."""

    bodies: LaneArray  # (bodies, channels)
    observations: LaneArray  # (agents, inputs)
    ended: LaneArray  # (1,) 1 if the episode has ended, for any reason
    truncated: LaneArray  # (1,) 1 if the simulator's own time limit ended it


def make_hosted_state(body_shape: tuple[int, ...], observation_shape: tuple[int, ...]) -> HostedState:
    """Return a state of zeros, with the shapes (bodies, channels) and (agents, inputs)."""
    return HostedState(lanes.zeros(*body_shape), lanes.zeros(*observation_shape), lanes.zeros(1), lanes.zeros(1))


class HostedWorld(NamedTuple):
    """Kernels that forward to the driver what the host has written into the state."""

    agent_count: int

    def reset(self, state: HostedState, tick: Tick) -> None:
        lanes.fill(state.observations, 0.0)
        lanes.fill(state.ended, 0.0)
        lanes.fill(state.truncated, 0.0)

    def observe(self, state: HostedState, tick: Tick, out: LaneArray) -> None:
        for agent in range(self.agent_count):
            for index in range(out.shape[1]):
                out[agent, index] = state.observations[agent, index]

    def step(self, state: HostedState, tick: Tick, actions: LaneArray) -> Mask:
        return state.ended[0] > 0.0

    def is_truncated(self, state: HostedState) -> Mask:
        """Return whether a time limit, and not the task, ended the episode."""
        return state.truncated[0] > 0.0

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        """Write nothing: `Domain.host_score` computes the score."""
