"""Preallocated arrays that the driver writes to. A block is a group of `WIDTH` rollouts that run together."""

from typing import Any, NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Domain
from domains.lanes import WIDTH, Integers, LaneArray
from domains.spec import Spec

#: Indices into `TrajectoryBuffers.fault_flags`.
OBSERVATION_FAULT, BODY_FAULT = range(2)


class TrajectoryBuffers(NamedTuple):
    """The trajectories of a batch of rollouts, and the inputs and outputs of the current step."""

    path: LaneArray  # (blocks, steps + 1, bodies, channels)
    steps: LaneArray  # (blocks,) number of steps taken
    ended: LaneArray  # (blocks,) 1 where the world has terminated the episode, otherwise 0
    rows: Integers  # (blocks,) number of valid rows in `path`
    keys: LaneArray  # (blocks,) episode keys
    teams: Integers  # (blocks, WIDTH) rollout index of each lane; unused lanes repeat the last rollout
    present: LaneArray  # (bodies,) 1, or 0 for a removed body
    observations: LaneArray  # (agents, inputs)
    actions: LaneArray  # (agents, action components)
    checks_outputs: bool  # whether outputs are cleared before a kernel runs, and tested for NaN afterwards
    fill_value: float  # the value that outputs are cleared to: 0, except in the check for unwritten outputs
    fault_flags: LaneArray  # (2,) NaN once an observation, or a body, was not finite in a running episode


def allocate_trajectory_buffers(
    spec: Spec, bodies_shape: tuple[int, ...], block_count: int, step_count: int, checks_outputs: bool
) -> TrajectoryBuffers:
    """Return zeroed buffers for `block_count` blocks. `bodies_shape` is (bodies, channels)."""
    return TrajectoryBuffers(
        path=lanes.zeros(block_count, step_count + 1, *bodies_shape),
        steps=lanes.zeros(block_count),
        ended=lanes.zeros(block_count),
        rows=np.zeros(block_count, np.int64),
        keys=lanes.zeros(block_count),
        teams=np.zeros((block_count, WIDTH), np.int64),
        present=lanes.zeros(bodies_shape[0]),
        observations=lanes.zeros(spec.agents, spec.inputs),
        actions=lanes.zeros(spec.agents, spec.actions),
        checks_outputs=checks_outputs,
        fill_value=0.0,
        fault_flags=lanes.zeros(2),
    )


def pad_paths(trajectories: TrajectoryBuffers, rollout_count: int) -> None:
    """Extend the path of each block that ended early to the full horizon, by repeating its last row."""
    path, row_counts = trajectories.path, trajectories.rows[: (rollout_count + WIDTH - 1) // WIDTH]
    for block_index in np.flatnonzero(row_counts < path.shape[1]).tolist():
        row_count = row_counts[block_index]
        path[block_index, row_count:] = path[block_index, row_count - 1]
        row_counts[block_index] = path.shape[1]


def copy_state(destination: Any, source: Any) -> None:
    """Copy the state `source` into `destination`, which is one block's state or a stack of them."""
    for destination_field, source_field in zip(destination, source, strict=True):
        if isinstance(source_field, tuple):
            copy_state(destination_field, source_field)
        else:
            destination_field[...] = source_field


def _count_bytes(arrays: Any) -> int:
    return sum(map(_count_bytes, arrays)) if isinstance(arrays, tuple) else int(arrays.nbytes)


def compute_block_bytes(domain: Domain, steps: int | None = None) -> int:
    """Return the size in bytes of one block's state and path. `steps` defaults to `domain.spec.steps`."""
    state = domain.state()
    return _count_bytes(state) + (1 + (domain.spec.steps if steps is None else steps)) * _count_bytes(state.bodies)


class ScratchPool:
    """Lane arrays that are allocated on first use and then reused, keyed by name and shape."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, tuple[int, ...]], tuple[LaneArray, LaneArray]] = {}

    def get_array(self, name: str, *shape: int) -> tuple[LaneArray, LaneArray]:
        """Return the array for `name` and `shape`, and a one-dimensional view of it."""
        if (name, shape) not in self._arrays:
            array = lanes.zeros(*shape)
            self._arrays[name, shape] = array, array.reshape(-1)
        return self._arrays[name, shape]
