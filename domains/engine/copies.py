"""Copies of a domain that receive their actions from the caller, and can each start a new episode at any step.

The lanes of a block share their step index. Copies that start together therefore move into unused blocks, and a block
becomes unused again when its last copy has moved out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains import lanes
from domains.contract import Domain, Record, World
from domains.engine.buffers import TrajectoryBuffers, copy_state
from domains.engine.driver import Probe, advance_block, begin_block, observe_block
from domains.engine.latest_step import LatestStepView, get_terms
from domains.engine.layout import unpack_blocks
from domains.engine.simulation import Simulator
from domains.lanes import (
    WIDTH,
    Floats,
    Integers,
    LaneArray,
    floats,
    gather_rows,
    get_block,
    scatter_rows,
    spread,
    where,
)
from domains.scene import Scene
from domains.settings import ceil_div


def _reset_blocks(
    world: World, keys: Floats, states: Any, trajectories: TrajectoryBuffers, block_indices: Integers
) -> None:
    for index in block_indices:
        begin_block(world, get_block(states, index), trajectories, keys, len(keys), index)


def _observe_blocks(
    world: World, out: Floats, states: Any, trajectories: TrajectoryBuffers, block_indices: Integers
) -> None:
    for index in block_indices:
        observe_block(world, get_block(states, index), trajectories, index)
        scatter_rows(trajectories.observations, out[index * WIDTH :])


def _advance_blocks(
    world: World,
    actions: Floats,
    states: Any,
    trajectories: TrajectoryBuffers,
    block_indices: Integers,
    flat_actions: LaneArray,
) -> None:
    """Take one step in each block. `flat_actions` is a one-dimensional view of `trajectories.actions`."""
    for index in block_indices:
        gather_rows(actions, trajectories.teams[index], flat_actions)
        advance_block(world, get_block(states, index), trajectories, index)


class _LatestStepProbe(NamedTuple):
    """Runs `probe` on the last two rows of the path."""

    probe: Probe

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        latest_rows = record.path[max(len(record.path) - 2, 0) :]
        self.probe.measure(world, Record(latest_rows, spread(1.0), record.state, record.teams), out)


class _TimeLimitProbe(NamedTuple):
    """Writes 1 where the world's `is_truncated` is true, and 0 elsewhere."""

    output_index: int

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        out[self.output_index] = where(world.is_truncated(record.state), 1.0, 0.0)


class CopySimulator(Simulator):
    """A simulator whose rollout `slots[k]` is the current episode of copy k. The other rollouts are padding."""

    def __init__(self, domain: Domain, world: World, copy_count: int) -> None:
        # In the worst case each copy occupies one block. The pages of unused blocks are never committed.
        super().__init__(domain, world, copy_count * WIDTH)
        spec, terms = self.spec, get_terms(world)
        self.slots = np.zeros(copy_count, np.int64)
        #: The latest observations and actions by slot: (capacity, agents * inputs) and (capacity, agents * actions).
        self.slot_observations = np.zeros((self.capacity, spec.agents * spec.inputs), np.float32)
        self.slot_actions = np.zeros((self.capacity, spec.agents * spec.actions), np.float32)
        self.latest_step = None if terms is None else LatestStepView(self, terms, _LatestStepProbe)
        self._active_blocks = np.zeros(0, np.int64)
        self._slot_keys = np.zeros(self.capacity, np.float32)
        self._slot_ended = floats(self.trajectories.ended).reshape(-1)
        self._present[...] = 1.0

    def reset_copies(self, copy_indices: Integers, keys: Floats) -> None:
        """Start the episode `keys[i]` in the copy `copy_indices[i]`."""
        self._slot_ended[self.slots[copy_indices]] = 1.0
        occupied_blocks = np.delete(self.slots, copy_indices) // WIDTH
        free_blocks = np.flatnonzero(np.bincount(occupied_blocks, minlength=len(self.slots)) == 0)
        block_indices = free_blocks[: ceil_div(len(copy_indices), WIDTH)]
        slots = (block_indices[:, None] * WIDTH + np.arange(WIDTH)).reshape(-1)
        self.slots[copy_indices], self._slot_keys[slots] = slots[: len(copy_indices)], np.resize(keys, len(slots))
        self._active_blocks = np.flatnonzero(np.bincount(self.slots // WIDTH))
        self.count = (int(self._active_blocks[-1]) + 1) * WIDTH
        if self.checks_outputs:
            for index in block_indices:
                copy_state(get_block(self.states, index), self._initial_state)
        self.call(_reset_blocks, self._slot_keys, block_indices)
        self._slot_ended[slots[len(copy_indices) :]] = 1.0
        if self.spec.hosted:
            for copy_index in copy_indices.tolist():
                self.host_pool.open_host(copy_index, *divmod(int(self.slots[copy_index]), WIDTH))

    def observe_copies(self, copy_indices: Integers | None = None) -> Floats:
        """Return the observations of the given copies, by default all: (copies, agents, inputs)."""
        slots = self.slots if copy_indices is None else self.slots[copy_indices]
        block_indices = self._active_blocks if copy_indices is None else np.unique(slots // WIDTH)
        self.call(_observe_blocks, self.slot_observations, block_indices)
        self.checker.check_fault_flags(self.trajectories)
        return self.slot_observations.take(slots, 0).reshape(len(slots), self.spec.agents, -1)

    def step_copies(self, actions: Floats) -> None:
        """Advance the copies by `actions`, (copies, agents, actions). The record of an ended episode stays as it is."""
        if self.spec.hosted:
            for copy_index in np.flatnonzero(~self.ended).tolist():
                self.host_pool.step_host(copy_index, actions[copy_index], self.present)
        self.slot_actions[self.slots] = actions.reshape(len(actions), -1)
        self.call(_advance_blocks, self.slot_actions, self._active_blocks, self.trajectories.actions.reshape(-1))
        self.checker.check_fault_flags(self.trajectories)

    @property
    def step_counts(self) -> Integers:
        """The number of steps that each copy has taken in its current episode."""
        return self._steps[self.slots].astype(np.int64)

    @property
    def ended(self) -> NDArray[np.bool_]:
        """Whether the world's `step` has ended each copy's episode. Reaching `spec.steps` does not set it."""
        return self._slot_ended[self.slots] > 0

    def read_time_limit_flags(self) -> NDArray[np.bool_]:
        """Return the world's `is_truncated` for the current state of each copy; all false if it has no such kernel."""
        if not hasattr(self.world, "is_truncated"):
            return np.zeros(len(self.slots), np.bool_)
        return self.measure(_TimeLimitProbe(0), 1)[0, self.slots] > 0

    def get_global_states(self) -> Floats:
        """Return one row per copy: the flattened `Domain.global_state`, then `step_counts / spec.steps`."""
        block_indices, lane_indices = np.divmod(self.slots, WIDTH)
        arrays = [floats(array)[block_indices, ..., lane_indices] for array in self.domain.global_state(self.states)]
        columns = [array.reshape(len(self.slots), -1) for array in arrays]
        return np.hstack([*columns, self.step_counts[:, None] / self.steps], dtype=np.float32)

    def get_scene(self, copy_index: int) -> Scene:
        """Return the path so far and the current state of one copy."""
        slot = self.slots[copy_index]
        path = self.get_bodies(slot, np.arange(self.step_counts[copy_index] + 1))
        return Scene(path, lanes.get_block(unpack_blocks(self, self.states), slot))
