"""The plot of a Pareto front."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ccea.figures.canvas import escape_mathtext, get_or_create_axes
from ccea.figures.style import apply_axes_style
from domains.lanes import Floats
from domains.parts.drawing import COLOURS


def plot_front(
    scores: Floats, objectives: tuple[str, ...], directions: ArrayLike, hypervolume: float, axes: Axes | None
) -> Figure:
    """Plot the first two columns of `scores` (teams, objectives). A third objective is shown as colour."""
    figure, axes = get_or_create_axes(axes, (4.4, 3.5))
    x, y, *other_objectives = scores[np.argsort(scores[:, 0])].T
    if other_objectives:
        points = axes.scatter(x, y, c=other_objectives[0], s=26, cmap="cividis", edgecolors="black", linewidths=0.3)
        colorbar = figure.colorbar(points, ax=axes)
        colorbar.set_label(escape_mathtext(objectives[2]), fontsize=9)
        colorbar.ax.tick_params(labelsize=8)
    else:
        is_x_maximized = np.ravel(directions)[0] > 0
        axes.step(
            x, y, where="pre" if is_x_maximized else "post", marker="o", markersize=4, linewidth=1, color=COLOURS[0]
        )
    axes.set(xlabel=escape_mathtext(objectives[0]), ylabel=escape_mathtext(objectives[1]))
    axes.set_title(f"{len(x)} teams, hypervolume {hypervolume:.4g}", fontsize=9.5, loc="left")
    apply_axes_style(axes)
    return figure
