"""Episodes of a host that steps many per call (`Domain.hosts_batches`).

A policy has buffers for one block only. To advance all blocks in lockstep, the policy's lane arrays are saved after it
has acted for a block, and restored before its next step there.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains import lanes
from domains.contract import Domain, Policy, World
from domains.engine.buffers import TrajectoryBuffers
from domains.engine.driver import advance_block, is_fault_free, make_tick, observe_block, write_row
from domains.lanes import (
    WIDTH,
    Floats,
    LaneArray,
    compiled,
    floats,
    gather_rows,
    get_block,
    kernel,
    scatter_rows,
    spread,
)
from domains.settings import ceil_div


def _find_lane_arrays(value: Any) -> list[LaneArray]:
    """Return a one-dimensional view of each contiguous, writable lane array in `value`, which may be a nested tuple."""
    if isinstance(value, tuple):
        return [array for field in value for array in _find_lane_arrays(field)]
    is_lane_array = isinstance(value, np.ndarray) and value.dtype == lanes.DTYPE
    return [value.reshape(-1)] if is_lane_array and value.flags.c_contiguous and value.flags.writeable else []


class LockstepPolicy(NamedTuple):
    """A policy, with storage for its state and its actions in each block."""

    policy: Policy
    arrays: tuple[LaneArray, ...]  # the lane arrays of `policy`, flattened
    saved_arrays: LaneArray  # (blocks, total size of `arrays`)
    actions: Floats  # (blocks * WIDTH, agents * action components)
    is_running: NDArray[np.bool_]  # (blocks,)

    def copy_arrays(self, block_index: int, restores: bool) -> None:
        """Copy `arrays` to the block's row of `saved_arrays`, or back if `restores`."""
        saved = self.saved_arrays[block_index]
        for array in self.arrays:
            source, destination = (saved, array) if restores else (array, saved)
            for index in range(len(array)):
                destination[index] = source[index]
            saved = saved[len(array) :]


def make_lockstep_policy(policy: Policy, trajectories: TrajectoryBuffers) -> LockstepPolicy:
    """Allocate the storage that `policy` needs for all blocks of `trajectories`."""
    arrays, block_count = _find_lane_arrays(policy) or [lanes.zeros(0)], len(trajectories.path)
    return LockstepPolicy(
        policy=policy,
        arrays=tuple(arrays),
        saved_arrays=lanes.zeros(block_count, sum(map(len, arrays))),
        actions=np.zeros((block_count * WIDTH, trajectories.actions.size), np.float32),
        is_running=np.zeros(block_count, np.bool_),
    )


class HostArrays(NamedTuple):
    """The fields of the state, as the host writes them and as the kernels read them."""

    sources: tuple[Floats, ...]  # each (blocks * WIDTH, size)
    destinations: tuple[LaneArray, ...]  # each (blocks, size)


@kernel(inline=False)
def _load_block(
    arrays: HostArrays, state: Any, trajectories: TrajectoryBuffers, block_index: int, is_first: bool
) -> None:
    for index in range(len(arrays.sources)):
        gather_rows(arrays.sources[index], trajectories.teams[block_index], arrays.destinations[index][block_index])
    if is_first:
        write_row(trajectories.path[block_index], 0, state.bodies, spread(0.0) > 0.0)


@compiled
def load_block(
    arrays: HostArrays, states: Any, trajectories: TrajectoryBuffers, block_index: int, is_first: bool
) -> None:
    """Copy what the host has written to one block's state, and if `is_first` also to row 0 of its path."""
    _load_block(arrays, get_block(states, block_index), trajectories, block_index, is_first)


def step_blocks(
    world: World,
    actor: LockstepPolicy,
    states: Any,
    trajectories: TrajectoryBuffers,
    arrays: HostArrays,
    rollout_count: int,
    is_first: bool,
) -> bool:
    """Entry point: record the host's step unless `is_first`, and write the next actions of every running block.

    Return whether any block is still running, and no fault has been flagged.
    """
    is_any_running = False
    for block_index in range((rollout_count + WIDTH - 1) // WIDTH):
        state, actions = get_block(states, block_index), actor.actions[block_index * WIDTH :]
        if is_first or actor.is_running[block_index]:
            _load_block(arrays, state, trajectories, block_index, is_first)
            actor.is_running[block_index] = is_first or advance_block(world, state, trajectories, block_index)
        if actor.is_running[block_index]:
            observe_block(world, state, trajectories, block_index)
            actor.policy.begin(trajectories.teams[block_index])
            if not is_first:
                actor.copy_arrays(block_index, True)
            tick = make_tick(trajectories, block_index)
            actor.policy.act(world, state, tick, trajectories.observations, trajectories.actions)
            actor.copy_arrays(block_index, False)
            scatter_rows(trajectories.actions, actions)
            is_any_running = True
    return is_any_running and is_fault_free(trajectories)


class HostBatch:
    """One host for consecutive rollouts of a simulator. It writes to ordinary arrays, which begin as zeros."""

    def __init__(self, domain: Domain, states: Any, trajectories: TrajectoryBuffers) -> None:
        self._domain, self._action_shape = domain, trajectories.actions.shape
        block_count = len(trajectories.path)
        self._states = type(states)(
            *(np.zeros((block_count * WIDTH, *field.shape[1:]), np.float32) for field in states)
        )
        self.arrays = HostArrays(
            sources=tuple(field.reshape(len(field), -1) for field in self._states),
            destinations=tuple(field.reshape(block_count, -1) for field in states),
        )
        self._keys = floats(trajectories.keys).reshape(-1).view(np.uint32)
        self._ended, self._present = floats(trajectories.ended).reshape(-1), floats(trajectories.present)[:, 0]
        self._host: Any = None

    def open(self, first_block: int, rollout_count: int) -> None:
        """Begin `rollout_count` episodes, which the driver has reset, and mark the unused lanes as ended."""
        rollouts = slice(first_block * WIDTH, first_block * WIDTH + rollout_count)
        self._ended[rollouts.stop : ceil_div(rollouts.stop, WIDTH) * WIDTH] = 1.0
        self._state = type(self._states)(*(field[rollouts] for field in self._states))
        for field in self._state:
            field.fill(0.0)
        self._host = self._domain.host(self._state, self._keys[rollouts].copy(), self._host)

    def step(self, actions: Floats) -> None:
        """Advance the episodes by the first rows of `actions`, which has one row per rollout."""
        rollout_count = len(self._state.bodies)
        self._host.step(self._state, actions[:rollout_count].reshape(-1, *self._action_shape), self._present)
