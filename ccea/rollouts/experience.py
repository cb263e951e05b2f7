"""Recording the observations and actions of rollouts."""

from typing import Any, NamedTuple

from domains import Tick
from domains.contract import Policy
from domains.lanes import WIDTH, Floats, Integers, LaneArray, floats, kernel, where


@kernel
def _copy_lanes_to_rows(source: LaneArray, out: Floats) -> None:
    """Write lane k of `source`, flattened, to `out[k]`, for as many lanes as `out` has rows."""
    values = floats(source).flat
    for lane in range(min(WIDTH, len(out))):
        row = out[lane]
        for column in range(source.size):
            row[column] = values[column * WIDTH + lane]


class ExperienceRecorder(NamedTuple):
    """A policy that acts as `policy` does, and records its observations and actions."""

    policy: Policy
    observations: Floats  # (rollouts, steps, agents * inputs)
    actions: Floats  # (rollouts, steps, agents * actions)
    first_rollout: Integers  # (1,) the index of the rollout in lane 0

    def begin(self, teams: Integers) -> None:
        self.first_rollout[0] = teams[0]
        self.policy.begin(teams)

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        self.policy.act(world, state, tick, observations, actions)
        _copy_lanes_to_rows(observations, self.observations[self.first_rollout[0] :, tick.step])
        _copy_lanes_to_rows(actions, self.actions[self.first_rollout[0] :, tick.step])


class TimeLimitRecorder(NamedTuple):
    """A policy that acts as `recorder` does, and also records the world's `is_truncated` before each step."""

    recorder: ExperienceRecorder
    flags: Floats  # (rollouts, steps, 1), 1 or 0
    lane_flags: LaneArray  # (1,) scratch

    def begin(self, teams: Integers) -> None:
        self.recorder.begin(teams)

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        self.recorder.act(world, state, tick, observations, actions)
        self.lane_flags[0] = where(world.is_truncated(state), 1.0, 0.0)
        _copy_lanes_to_rows(self.lane_flags, self.flags[self.recorder.first_rollout[0] :, tick.step])
