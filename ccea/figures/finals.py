"""Plots of final scores: box plots, and lines over a swept setting."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from pandas import DataFrame

from ccea.figures.canvas import Width, escape_mathtext, get_or_create_axes, resolve_width
from ccea.figures.style import (
    add_legend,
    apply_axes_style,
    format_axis_label,
    format_method_label,
    get_line_style,
    get_or_create_panels,
)
from ccea.tables.export import format_value
from ccea.tables.samples import check_metric, extract_sample, group_by_method
from ccea.tables.statistics import Interval, Values, estimate_interval

#: Method labels are wrapped at this many characters.
_LABEL_WIDTH = 28
#: A numeric setting with up to this many values gets a tick at each.
_MAX_TICKS = 12


def _draw_box(panel: Axes, row: int, values: Values, color: str) -> None:
    panel.boxplot(
        [values],
        positions=[row],
        orientation="horizontal",
        widths=0.6,
        showfliers=False,
        patch_artist=True,
        boxprops={"facecolor": to_rgba(color, 0.2), "edgecolor": color},
        medianprops={"color": "black"},
        manage_ticks=False,
    )
    jitter = np.random.default_rng(0).uniform(-0.17, 0.17, len(values))
    panel.scatter(values, row + jitter, s=7, color=color, linewidths=0, zorder=3)


def plot_final(final: DataFrame, methods: dict[str, int], metric: str, axes: Any, width: Width = None) -> Figure:
    """Plot a box per method and a panel per domain. `methods` has the style index of each method."""
    domains = dict(group_by_method(final, metric))
    label_length, row_count = min(max(map(len, methods)), _LABEL_WIDTH), max(map(len, domains.values()))
    figure, panels = get_or_create_panels(
        list(domains), axes, (2.9 + 0.05 * label_length, 0.7 + 0.34 * row_count), width
    )
    for samples, panel in zip(domains.values(), panels, strict=True):
        labels = []
        for row, (method, sample) in enumerate(samples.items()):
            _draw_box(panel, row, sample.dropna().to_numpy(), get_line_style(methods[method])["color"])
            label = format_method_label(method, sample.count(), len(sample))
            labels.append(escape_mathtext(textwrap.fill(label, _LABEL_WIDTH)))
        panel.set_yticks(range(len(labels)), labels)
        panel.set(xlabel=escape_mathtext(format_axis_label(metric)), ylim=(len(labels) - 0.5, -0.5))
        apply_axes_style(panel)
        panel.grid(False, axis="y")
    return figure


def _set_sweep_ticks(axes: Axes, positions: dict[Any, float], is_numeric: bool, is_logarithmic: bool) -> None:
    """Put a tick at each value's position. Omit a number's label within 7% of the axis from the previous label."""
    ticks = list(positions.values())
    coordinates = np.log(ticks) if is_logarithmic else np.array(ticks)
    labels, previous_coordinate = [], -np.inf
    for value, coordinate in zip(positions, coordinates, strict=True):
        has_label = not is_numeric or coordinate - previous_coordinate >= 0.07 * np.ptp(coordinates)
        labels.append(escape_mathtext(format_value(value)) if has_label else "")
        previous_coordinate = coordinate if has_label else previous_coordinate
    axes.set_xticks(ticks, labels)
    axes.minorticks_off()


def plot_lines(
    final: DataFrame,
    line_names: list[str],
    methods: dict[str, int],
    setting: str,
    metric: str,
    statistic: str,
    level: float,
    axes: Axes | None,
    width: Width = None,
) -> Figure:
    """Plot `metric` against `setting`. `line_names` assigns each row of `final` to a line.

    If every line is one of `methods`, it has that method's style index, as in the other figures.
    """
    figure, panel = get_or_create_axes(axes, (4.8, 3.7) if width is None else (resolve_width(width, axes), 2.7))
    check_metric(final, metric)

    def estimate_point(trials: DataFrame) -> Interval:
        return estimate_interval(extract_sample(trials, metric).to_numpy(), statistic, level)

    values = final[setting].dropna().unique().tolist()
    is_numeric = final[setting].dtype.kind in "if"
    values = sorted(values) if is_numeric else values
    is_logarithmic = is_numeric and values[0] > 0 and values[-1] >= 30 * values[0]
    positions = dict(zip(values, values if is_numeric else range(len(values)), strict=True))
    handles, are_lines_methods = {}, set(line_names) <= methods.keys()
    for index, (name, planned) in enumerate(final.groupby(np.array(line_names, object), sort=False)):
        style: Any = get_line_style(methods[name] if are_lines_methods else index)
        trials = planned[planned["status"] == "finished"]
        label = format_method_label(name, len(trials), len(planned))
        if trials[setting].isna().all():  # the setting does not apply to this method
            estimate, low, high = estimate_point(trials)
            handles[label] = panel.axhline(estimate, **style | {"marker": ""})
            if np.isfinite(high - low):
                panel.axhspan(low, high, color=style["color"], alpha=0.15, linewidth=0)
            continue
        line_values = [value for value in values if (trials[setting] == value).any()]
        estimate, low, high = np.transpose([estimate_point(trials[trials[setting] == value]) for value in line_values])
        errors = np.maximum([estimate - low, high - estimate], 0)
        x = [positions[value] for value in line_values]
        handles[label] = panel.errorbar(x, estimate, errors, capsize=2.5, elinewidth=0.9, **style).lines[0]
    panel.set(
        xlabel=escape_mathtext(setting),
        ylabel=f"{escape_mathtext(format_axis_label(metric))} ({statistic})",
        xscale="log" if is_logarithmic else "linear",
    )
    if len(values) <= _MAX_TICKS or not is_numeric:
        _set_sweep_ticks(panel, positions, is_numeric, is_logarithmic)
    apply_axes_style(panel)
    add_legend(figure, axes, handles)
    return figure
