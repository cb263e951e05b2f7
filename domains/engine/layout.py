"""Conversion of a simulator's lane arrays, (blocks, ..., WIDTH), to ordinary arrays, (rollouts, ...)."""

from typing import Any

import numpy as np

from domains.engine.simulation import Simulator
from domains.lanes import DTYPE, WIDTH, Floats, floats
from domains.scene import Scene
from domains.settings import ceil_div


def unpack_blocks(simulator: Simulator, array: Any) -> Any:
    """Return a copy of `array`, or of a named tuple of arrays, with a first axis of rollouts instead of blocks."""
    if isinstance(array, tuple):
        return type(array)(*(unpack_blocks(simulator, field) for field in array))
    if array.dtype != DTYPE:  # all lanes of a block share such an array
        return np.repeat(array, WIDTH, 0)[: simulator.count]
    blocks = np.moveaxis(floats(array[: ceil_div(simulator.count, WIDTH)]), -1, 1)
    return blocks.reshape(len(blocks) * WIDTH, *array.shape[1:])[: simulator.count].copy()


def extract_paths(simulator: Simulator) -> Floats:
    """Return the paths, of shape (rollouts, steps + 1, bodies, channels). Rows after the end repeat the last row."""
    rows = np.minimum(np.arange(simulator.steps + 1), simulator.get_step_counts()[:, None])
    return simulator.get_bodies(np.arange(simulator.count)[:, None], rows)


def extract_final_states(simulator: Simulator) -> Any:
    """Return the state as arrays with a first axis of rollouts.

    `bodies` is taken at the end of each episode. The other fields are taken at the end of its block.
    """
    bodies = simulator.get_bodies(np.arange(simulator.count), simulator.get_step_counts())
    return unpack_blocks(simulator, simulator.states)._replace(bodies=bodies)


def _copy_first_lane(array: Any) -> Any:
    if isinstance(array, tuple):
        return type(array)(*map(_copy_first_lane, array))
    return (floats(array)[0, ..., 0] if array.dtype == DTYPE else array[0]).copy()


def extract_first_scene(simulator: Simulator) -> Scene:
    """Return the path and the final state of rollout 0."""
    step_count = int(floats(simulator.trajectories.steps)[0, 0])
    path = floats(simulator.trajectories.path)[0, : step_count + 1, ..., 0].copy()
    return Scene(path, _copy_first_lane(simulator.states)._replace(bodies=path[-1].copy()))
