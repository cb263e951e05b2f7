"""Plots of curves with confidence bands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ccea.figures.canvas import Width, escape_mathtext, get_or_create_axes
from ccea.figures.style import add_legend, apply_axes_style, format_axis_label, get_line_style, get_or_create_panels
from domains.parts.drawing import COLOURS, GREY

#: A thin line that ends in a hollow arrowhead.
_UNFINISHED_STYLE: dict[str, Any] = {
    "linewidth": 0.7,
    "alpha": 0.8,
    "marker": ">",
    "markersize": 4.5,
    "markerfacecolor": "white",
}


class Band(NamedTuple):
    """A curve with its confidence limits. Each array is (points,)."""

    #: The x values, or `None` for a horizontal line, such as a baseline's.
    x: Any
    #: The y values.
    estimate: Any
    #: The lower confidence limits.
    low: Any
    #: The upper confidence limits.
    high: Any


class BandPanel(NamedTuple):
    """The contents of one panel."""

    #: The bands, by the index of their method.
    bands: dict[int, Band]
    #: Whether the x axis is logarithmic.
    is_logarithmic: bool
    #: The label of the y axis.
    y_label: str
    #: The method index, x values and y values of each unfinished trial.
    unfinished: Sequence[tuple[int, Any, Any]] = ()


def plot_trace(costs: Any, values: Any, cost_name: str, trace: str, axes: Axes | None) -> Figure:
    """Plot one trial's `values`, (generations, ...), against `costs`, with a line per component. NaN is skipped."""
    figure, panel = get_or_create_axes(axes, (4.6, 3.2))
    if axes is None:
        panel.set_prop_cycle(color=COLOURS)
    for column in np.reshape(values, (len(costs), -1)).T:
        has_value = ~np.isnan(column)
        panel.plot(costs[has_value], column[has_value], linewidth=1.5, marker="o" if has_value.sum() == 1 else "")
    panel.set(xlabel=format_axis_label(cost_name), ylabel=escape_mathtext(format_axis_label(trace)))
    apply_axes_style(panel)
    return figure


def plot_bands(
    contents: dict[str, BandPanel],
    methods: dict[str, int],
    x_label: str,
    axes: Any,
    width: Width,
    unfinished_label: str = "",
) -> Figure:
    """Plot one panel per title in `contents`, with one legend of `methods`, which has each label's method index."""
    figure, panels = get_or_create_panels(list(contents), axes, (3.3, 2.9), width)
    for (bands, is_logarithmic, y_label, unfinished), panel in zip(contents.values(), panels, strict=True):
        for method_index, (x, estimate, low, high) in bands.items():
            line_style = get_line_style(method_index)
            fill_style = {"color": line_style["color"], "alpha": 0.15, "linewidth": 0}
            if x is None:
                panel.axhline(estimate[0], **line_style)
                if np.isfinite(high[0] - low[0]):
                    panel.axhspan(low[0], high[0], **fill_style)
                continue
            marker_spacing = len(x) // 4
            first_marker = marker_spacing - 1 - 5 * method_index % 35  # staggered, so that equal curves stay visible
            panel.plot(x, estimate, markevery=(first_marker, marker_spacing), **line_style)
            panel.fill_between(x, low, high, **fill_style)
        for method_index, x, y in unfinished:
            panel.plot(x, y, color=get_line_style(method_index)["color"], markevery=[-1], **_UNFINISHED_STYLE)
        panel.set(
            xlabel=escape_mathtext(x_label),
            ylabel=escape_mathtext(y_label),
            xscale="log" if is_logarithmic else "linear",
        )
        if not is_logarithmic:
            panel.locator_params(axis="x", nbins=5)
        apply_axes_style(panel)
    handles = {name: Line2D([], [], **get_line_style(index)) for name, index in methods.items()}
    if any(content.unfinished for content in contents.values()):
        handles[unfinished_label] = Line2D([], [], color=GREY, **_UNFINISHED_STYLE)
    add_legend(figure, None if axes is None else panels[0], handles)
    return figure
