"""The common style of the comparison figures. Methods differ in colour, dashes and marker, to be legible in grey."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ccea.figures.canvas import StandaloneFigure, Width, escape_mathtext, resolve_width
from domains.parts.drawing import COLOURS
from domains.settings import ceil_div

_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (8, 1.5)))
_MARKERS = "os^Dv<>PXph"
MAX_PANELS = 60


def format_axis_label(metric: str) -> str:
    """Return the axis label for a column of `Results.final`."""
    return {"score": "G of the best team", "generation": "generations"}.get(metric, metric)


def format_method_label(name: str, finished_count: int, planned_count: int) -> str:
    """Return a method's `name`, followed by its trial counts if some trials are missing."""
    return name if finished_count == planned_count else f"{name} ({finished_count} of {planned_count} trials)"


def get_line_style(method_index: int) -> dict[str, Any]:
    """Return the `Line2D` properties of a method."""
    cycles = {"color": COLOURS, "linestyle": _DASHES, "marker": _MARKERS}
    style = {name: values[method_index % len(values)] for name, values in cycles.items()}
    return style | {"linewidth": 1.5, "markersize": 4}


def apply_axes_style(axes: Axes) -> None:
    """Set the spines, grid and font sizes of `axes`."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#E6E6E6", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=8)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set_fontsize(9)
    axes.xaxis.get_offset_text().set_fontsize(8)


def get_or_create_panels(
    titles: Sequence[str], axes: Any, panel_size: tuple[float, float], width: Width = None
) -> tuple[Figure, list[Axes]]:
    """Return a figure and one titled `Axes` per title: those in `axes`, or new ones if it is `None`.

    New panels measure `panel_size` inches, with up to three per row. With `width`, a row has as many as fit.
    """
    width_inches = None if width is None else resolve_width(width, axes)
    if axes is None:
        if len(titles) > MAX_PANELS:
            raise ValueError(
                f"a figure has at most {MAX_PANELS} panels; got {len(titles)} domains: select some, or use plot_sweep"
            )
        panel_width, panel_height = panel_size
        max_columns = 3 if width_inches is None else max(int(width_inches / (0.65 * panel_width)), 1)
        row_count = ceil_div(len(titles), max_columns)
        column_count = ceil_div(len(titles), row_count)
        row_height = panel_height if width_inches is None else 0.75 * panel_height
        figure_size = width_inches or max(panel_width * column_count, 4.6), row_height * row_count + 0.4
        figure = StandaloneFigure(figure_size, dpi=150, layout="constrained")
        axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(len(titles))]
    panels = list(np.ravel(axes))
    if len(panels) != len(titles):
        raise ValueError(f"axes must have one entry for each of the {len(titles)} panels; got {len(panels)}")
    title_width = 46 if width_inches is None else 28  # characters
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(escape_mathtext(textwrap.fill(title, title_width)), fontsize=9.5, loc="left")
    return panels[0].get_figure(root=True), panels


def add_legend(figure: Figure, axes: Axes | None, handles: dict[str, Any]) -> None:
    """Add a legend of `handles`, by label: inside `axes` if the caller supplied them, or else below the panels."""
    if not handles:
        return
    labels = [escape_mathtext(textwrap.fill(name, 60)) for name in handles]
    style: dict[str, Any] = {"frameon": False, "fontsize": 8, "handlelength": 3, "columnspacing": 1.2}
    if axes is not None:
        axes.legend(list(handles.values()), labels, **style)
        return
    entry_width = 0.55 + 0.062 * min(max(map(len, labels)), 60)  # inches: the handle, and 0.062 per character
    column_count = max(int(figure.get_figwidth() / entry_width), 1)
    figure.set_figheight(figure.get_figheight() + 0.18 * (ceil_div(len(labels), column_count) - 1))
    figure.legend(list(handles.values()), labels, loc="outside lower center", ncols=column_count, **style)
