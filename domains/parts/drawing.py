"""Matplotlib helpers for the `draw` methods of domains."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from numpy.typing import NDArray

from domains.lanes import Floats
from domains.scene import Scene

#: The Okabe-Ito palette, which is safe for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#8A8A8A"
_ZERO_WIDTH_SPACE = "\u200b"


def get_agent_colour(agent: int) -> str:
    """Return the colour for an agent index. The palette repeats cyclically."""
    return COLOURS[agent % len(COLOURS)]


def escape_label(name: str) -> str:
    """Escape a legend label. Matplotlib parses `$...$` as mathtext, and omits labels that start with `_`."""
    return (_ZERO_WIDTH_SPACE if name.startswith("_") else "") + name.replace("$", r"\$")


def add_legend(axes: Axes, **options: Any) -> None:
    """Call `axes.legend(**options)`, and remove the prefix that `escape_label` adds from its entries."""
    for text in axes.legend(**options).get_texts():
        text.set_text(text.get_text().removeprefix(_ZERO_WIDTH_SPACE))


def find_jumps(path: Floats) -> NDArray[np.bool_]:
    """Return which steps of `path` appear to wrap around the map, as an array of shape (steps, bodies).

    Such a step covers more than half of the extent of all paths in x or y, and is at least twice as long as every step
    that does not.
    """
    distances = np.abs(np.diff(path[..., :2], axis=0))
    is_long = distances > np.ptp(path[..., :2], axis=(0, 1)) / 2
    max_short_distance = distances[~is_long].max(initial=0)
    return np.any(is_long & (distances >= 2 * max_short_distance) & (max_short_distance > 0), axis=-1)


def draw_bodies(
    axes: Axes,
    scene: Scene,
    bodies: Iterable[int],
    label: str,
    owners: Iterable[int] | None = None,
    marker: str = "o",
    trail: int | None = None,
    colour: str | None = None,
    jumps: NDArray[np.bool_] | None = None,
) -> None:
    """Draw the paths of `bodies`, with a marker at each one's current position.

    Args:
        axes: The axes to draw on.
        scene: The episode up to the current step.
        bodies: Body indices.
        label: The legend entry.
        owners: For passive bodies, which are drawn smaller: the agent whose colour each takes, or -1 for grey.
        marker: A Matplotlib marker.
        trail: The number of most recent rows of the path to draw. `None` draws all.
        colour: One colour for all bodies, in place of the agents' colours.
        jumps: The steps for which no line is drawn, of shape (steps, all bodies).
    """
    if not (indices := list(bodies)):
        return
    paths = np.swapaxes(scene.path[-(trail or len(scene.path)) :, indices, :2], 0, 1)
    colours = [GREY if agent < 0 else get_agent_colour(agent) for agent in (indices if owners is None else owners)]
    colours = [colour] * len(indices) if colour else colours
    line_width, alpha, area = (1.1, 0.85, 26 if marker == "o" else 44) if owners is None else (0.6, 0.35, 14)
    lines = list(paths)
    if jumps is not None:  # a vertex of NaN interrupts a line
        trail_jumps = jumps[len(scene.path) - paths.shape[1] :, indices].T
        lines = [
            np.insert(line, 1 + np.flatnonzero(row), np.nan, 0) for line, row in zip(lines, trail_jumps, strict=True)
        ]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=line_width, alpha=alpha, zorder=2))
    axes.scatter(
        paths[:, -1, 0],
        paths[:, -1, 1],
        s=area,
        c=colours,
        marker=marker,
        edgecolors="white",
        linewidths=0.4,
        zorder=4,
        label=escape_label(label),
        clip_on=False,
    )
    axes.set_aspect("equal")


def draw_obstacles(axes: Axes, obstacles: Iterable[tuple[float, float, float]]) -> None:
    """Draw a grey disc for each (x, y, radius), with one legend entry for all."""
    style: dict[str, Any] = {"facecolor": "#BBBBBB", "edgecolor": "#666666", "linewidth": 0.6, "zorder": 1}
    for index, (x, y, radius) in enumerate(obstacles):
        axes.add_patch(Circle((x, y), radius, label=None if index else "obstacle", **style))
