"""Loading of existing paths into a simulator, so that probes can score them without a simulation."""

import numpy as np

from domains.engine.buffers import pad_paths
from domains.engine.layout import unpack_blocks
from domains.engine.simulation import Simulator
from domains.lanes import WIDTH, Floats, floats
from domains.settings import ceil_div


def load_edited_paths(simulator: Simulator, source: Simulator, paths: Floats) -> None:
    """Load `paths`, of shape (rollouts, steps + 1, bodies, channels), with the keys and step counts of `source`."""
    simulator.reset(unpack_blocks(source, source.trajectories.keys), len(paths))
    trajectories, block_count = simulator.trajectories, ceil_div(len(paths), WIDTH)
    rollout_indices = trajectories.teams[:block_count]
    floats(trajectories.path)[:block_count] = np.moveaxis(paths[rollout_indices], 1, -1)
    floats(trajectories.steps)[:block_count] = step_counts = source.get_step_counts()[rollout_indices]
    trajectories.rows[:block_count] = 1 + step_counts.max(1)
    if simulator.checks_outputs:
        pad_paths(trajectories, len(paths))


def load_positions(simulator: Simulator, positions: Floats, keys: Floats) -> None:
    """Reset the episodes `keys`, and load `positions`, of shape (rollouts, steps, bodies, 2), as their steps.

    Channels other than x and y keep their initial values.
    """
    simulator.reset(keys, len(positions))
    trajectories, block_count = simulator.trajectories, ceil_div(len(positions), WIDTH)
    path = floats(trajectories.path)
    path[:, 1:] = path[:, :1]
    path[:block_count, 1:, :, :2] = np.moveaxis(positions[trajectories.teams[:block_count]], 1, -1)
    floats(trajectories.steps)[...], trajectories.rows[...] = simulator.steps, simulator.steps + 1
