"""The plot of the building."""

import numpy as np
from matplotlib.axes import Axes

from domains.flags.building import AGENT_COUNT, COLUMNS, EXIT, FLAG_BITS, FREE, ROWS
from domains.flags.kernels import COLLECTED
from domains.parts.drawing import draw_bodies
from domains.scene import Scene


def draw_building(axes: Axes, scene: Scene) -> None:
    """Draw the walls, the exit, the flags and the agents' paths."""
    axes.imshow(FREE.reshape(ROWS, COLUMNS), cmap="gray", vmin=-1.2, vmax=1)
    is_collected = FLAG_BITS.astype(int) & int(scene.path[-1, :, COLLECTED].sum()) > 0
    for cells, marker, colour, label in (
        (np.array([EXIT]), "s", "#009E73", "exit"),
        (np.flatnonzero(is_collected), ">", "white", "flag, taken"),
        (np.flatnonzero(FLAG_BITS * ~is_collected), ">", "#F0E442", "flag"),
    ):
        y, x = np.divmod(cells, COLUMNS)
        axes.scatter(x, y, s=90, marker=marker, c=colour, edgecolors="black", linewidths=0.5, label=label)
    draw_bodies(axes, scene, range(AGENT_COUNT), "agent")
