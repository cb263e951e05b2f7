"""The compiled rollout loop, which runs any world with any policy.

An entry point takes `(world, actor, states, trajectories, ...)`. The actor is a policy, a probe or an array.
"""

from typing import Any, Protocol

from domains import lanes
from domains.contract import Policy, Record, Tick, World
from domains.engine.buffers import BODY_FAULT, OBSERVATION_FAULT, TrajectoryBuffers
from domains.lanes import WIDTH, Floats, LaneArray, Mask, all_lanes, any_lane, floats, get_block, kernel, spread, where

#: The phases of a step, as bit flags for `run_step_phases`.
OBSERVE, ACT, ADVANCE = 1, 2, 4


class Probe(Protocol):
    """A named tuple with one kernel, which computes values from a `Record`."""

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        """Write every element of `out`."""


@kernel
def _accumulate_non_finite(trajectories: TrajectoryBuffers, fault_index: int, values: LaneArray, ended: Mask) -> None:
    total, flat_values = spread(0.0), values.flat
    for index in range(values.size):
        total += 0.0 * flat_values[index]  # NaN for an infinity or a NaN, otherwise 0
    trajectories.fault_flags[fault_index] += where(ended, 0.0, total)


@kernel(inline=True)
def is_fault_free(trajectories: TrajectoryBuffers) -> bool:
    """Return whether no observation or body has been flagged as non-finite."""
    return all_lanes(trajectories.fault_flags[OBSERVATION_FAULT] + trajectories.fault_flags[BODY_FAULT] == 0.0)


@kernel
def write_row(path: LaneArray, row: int, bodies: LaneArray, ended: Mask) -> None:
    """Set `path[row]` to `bodies`, or to the previous row in lanes that have ended."""
    current = bodies.flat
    previous = path[max(row - 1, 0)].flat
    out = path[row].flat
    if any_lane(ended):
        for index in range(bodies.size):
            out[index] = where(ended, previous[index], current[index])
    else:
        for index in range(bodies.size):
            out[index] = current[index]


@kernel(inline=False)
def begin_block(
    world: World, state: Any, trajectories: TrajectoryBuffers, keys: Floats, rollout_count: int, block_index: int
) -> None:
    """Reset one block. Rollout r gets the episode key `keys[r % len(keys)]`."""
    for lane in range(WIDTH):
        trajectories.teams[block_index, lane] = min(block_index * WIDTH + lane, rollout_count - 1)
        floats(trajectories.keys)[block_index, lane] = keys[trajectories.teams[block_index, lane] % len(keys)]
    if not trajectories.checks_outputs:  # otherwise the caller has restored the entire initial state
        lanes.fill(state.bodies, 0.0)
    world.reset(state, Tick(-1, trajectories.present, trajectories.keys[block_index]))
    trajectories.steps[block_index], trajectories.ended[block_index], trajectories.rows[block_index] = 0.0, 0.0, 1
    write_row(trajectories.path[block_index], 0, state.bodies, trajectories.ended[block_index] > 0.0)


@kernel(inline=True)
def make_tick(trajectories: TrajectoryBuffers, block_index: int) -> Tick:
    """Return the `Tick` of the block's next step."""
    return Tick(trajectories.rows[block_index] - 1, trajectories.present, trajectories.keys[block_index])


@kernel(inline=False)
def observe_block(world: World, state: Any, trajectories: TrajectoryBuffers, block_index: int) -> None:
    """Write one block's observations to `trajectories.observations`."""
    if trajectories.checks_outputs:
        lanes.fill(trajectories.observations, trajectories.fill_value)
    world.observe(state, make_tick(trajectories, block_index), trajectories.observations)
    if trajectories.checks_outputs:
        _accumulate_non_finite(
            trajectories, OBSERVATION_FAULT, trajectories.observations, trajectories.ended[block_index] > 0.0
        )


@kernel(inline=True)
def _apply_policy(world: World, policy: Policy, state: Any, trajectories: TrajectoryBuffers, block_index: int) -> None:
    if trajectories.rows[block_index] == 1:
        policy.begin(trajectories.teams[block_index])
    policy.act(world, state, make_tick(trajectories, block_index), trajectories.observations, trajectories.actions)


@kernel(inline=False)
def advance_block(world: World, state: Any, trajectories: TrajectoryBuffers, block_index: int) -> bool:
    """Apply `trajectories.actions` to one block, and return whether any of its episodes is still running."""
    row, ended = trajectories.rows[block_index], trajectories.ended[block_index] > 0.0
    terminated = world.step(state, make_tick(trajectories, block_index), trajectories.actions)
    write_row(trajectories.path[block_index], row, state.bodies, ended)
    if trajectories.checks_outputs:
        _accumulate_non_finite(trajectories, BODY_FAULT, state.bodies, ended)
    trajectories.steps[block_index] += where(ended, 0.0, 1.0)
    trajectories.ended[block_index] = where(ended | terminated, 1.0, 0.0)
    trajectories.rows[block_index] = row + 1
    return row + 1 < trajectories.path.shape[1] and not all_lanes(ended | terminated)


def simulate_blocks(
    world: World, policy: Policy, states: Any, trajectories: TrajectoryBuffers, keys: Floats, rollout_count: int
) -> None:
    """Entry point: run `rollout_count` complete episodes."""
    for block_index in range((rollout_count + WIDTH - 1) // WIDTH):
        state, is_running = get_block(states, block_index), True
        begin_block(world, state, trajectories, keys, rollout_count, block_index)
        while is_running:
            observe_block(world, state, trajectories, block_index)
            _apply_policy(world, policy, state, trajectories, block_index)
            is_running = advance_block(world, state, trajectories, block_index)


def reset_blocks(world: World, keys: Floats, states: Any, trajectories: TrajectoryBuffers, rollout_count: int) -> None:
    """Entry point: reset `rollout_count` episodes."""
    for block_index in range((rollout_count + WIDTH - 1) // WIDTH):
        begin_block(world, get_block(states, block_index), trajectories, keys, rollout_count, block_index)


def run_step_phases(
    world: World, policy: Policy, states: Any, trajectories: TrajectoryBuffers, block_index: int, phases: int
) -> bool:
    """Entry point: run `phases` in the order `ADVANCE`, `OBSERVE`, `ACT`, so that Python code can run between calls.

    Return whether the block is still running, and no fault has been flagged.
    """
    state = get_block(states, block_index)
    if phases & ADVANCE and not advance_block(world, state, trajectories, block_index):
        return False
    if phases & OBSERVE:
        observe_block(world, state, trajectories, block_index)
    if phases & ACT:
        _apply_policy(world, policy, state, trajectories, block_index)
    return is_fault_free(trajectories)


def measure_blocks(
    world: World,
    probe: Probe,
    states: Any,
    trajectories: TrajectoryBuffers,
    values: LaneArray,
    flat_values: LaneArray,
    out: Floats,
) -> None:
    """Entry point: let `probe` write `values` for each block, and copy them to `out`, of shape (values.size, rollouts).

    `flat_values` is a one-dimensional view of `values`.
    """
    scalars, rollout_count = floats(flat_values), out.shape[1]
    for block_index in range((rollout_count + WIDTH - 1) // WIDTH):
        path = trajectories.path[block_index, : trajectories.rows[block_index]]
        record = Record(
            path, trajectories.steps[block_index], get_block(states, block_index), trajectories.teams[block_index]
        )
        lanes.fill(flat_values, trajectories.fill_value)
        probe.measure(world, record, values)
        for index in range(len(out)):
            for lane in range(min(WIDTH, rollout_count - block_index * WIDTH)):
                out[index, block_index * WIDTH + lane] = scalars[index, lane]
