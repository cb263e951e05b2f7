"""The plot of a foraging board."""

import numpy as np
from matplotlib.axes import Axes

from domains.foraging.board import COLUMN, LEVEL, ROW
from domains.parts.drawing import get_agent_colour
from domains.scene import Scene

_FOOD_COLOUR = "#009E73"


def draw_board(axes: Axes, scene: Scene, agent_count: int, size: int) -> None:
    """Draw the grid, the agents' paths, and each agent and food with its level."""
    bodies, marker_area = scene.path[-1], min(300, 20_000 / size**2)
    agents, foods = bodies[:agent_count], bodies[agent_count:]
    is_remaining = foods[:, LEVEL] > 0
    is_collected = (scene.path[0, agent_count:, LEVEL] > 0) & ~is_remaining
    for mask, colour, label in ((is_remaining, _FOOD_COLOUR, "food"), (is_collected, "none", "collected")):
        style = {"marker": "s", "s": marker_area, "facecolors": colour, "edgecolors": _FOOD_COLOUR}
        axes.scatter(foods[mask, COLUMN], foods[mask, ROW], label=label, **style)  # type: ignore[arg-type]
    colours = [get_agent_colour(agent) for agent in range(agent_count)]
    for agent, offset in enumerate(np.linspace(-0.08, 0.08, agent_count)):  # keeps overlapping paths visible
        axes.plot(*(scene.path[:, agent, [COLUMN, ROW]] + offset).T, color=colours[agent], linewidth=1.1)
    axes.scatter(agents[:, COLUMN], agents[:, ROW], s=marker_area, c=colours, zorder=3, label="agent")
    for body in bodies[bodies[:, LEVEL] > 0]:
        axes.text(body[COLUMN], body[ROW], f"{body[LEVEL]:g}", color="white", ha="center", va="center", zorder=4)
    edges = np.arange(size + 1) - 0.5
    axes.hlines(edges, edges[0], edges[-1], color="#DDDDDD", linewidth=0.6, zorder=0)
    axes.vlines(edges, edges[0], edges[-1], color="#DDDDDD", linewidth=0.6, zorder=0)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(edges[-1], edges[0]), aspect="equal")
