"""The figures of Huang and Jin (2022). For their box plots and team sizes, use `plot_final` and `plot_sweep`."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from ccea.figures.canvas import escape_mathtext, get_or_create_axes
from ccea.figures.style import add_legend, apply_axes_style, format_method_label, get_line_style, get_or_create_panels
from ccea.tables.export import format_value
from ccea.tables.outliers import tabulate_outliers
from domains import LAssembly
from domains.parts.drawing import COLOURS
from fitness_shaping import Field

_GOAL_STYLE: dict[str, Any] = {
    "marker": "+",
    "color": COLOURS[1],
    "markersize": 11,
    "markeredgewidth": 1.4,
    "linestyle": "",
}
_PANEL_SIZE_INCHES = 2.7, 2.3


class ResultsLike(Protocol):
    """The attributes of `Results` that these figures read."""

    manifest: dict[str, Any]

    @property
    def final(self) -> DataFrame:
        """A row per trial."""


def _format_angle_axes(panel: Axes) -> None:
    panel.set(xlabel="α (degrees)", ylabel="β (degrees)", xlim=(-5, 185), xticks=range(0, 181, 45))
    apply_axes_style(panel)


def plot_angles(results: ResultsLike, axes: Any = None) -> Figure:
    """Plot each seed's final α and β, and the goal, in one panel per domain and method.

    Args:
        results: The results of a campaign on `LAssembly`.
        axes: One matplotlib `Axes` per panel; new ones by default.

    Returns:
        The figure.
    """
    final = results.final
    cells = list(final.groupby(["domain", "method"], sort=False))
    has_several_domains = final["domain"].nunique() > 1
    titles = [
        format_method_label(
            f"{domain}: {method}" if has_several_domains else method, trials["distance"].count(), len(trials)
        )
        for (domain, method), trials in cells
    ]
    figure, panels = get_or_create_panels(titles, axes, _PANEL_SIZE_INCHES)
    handles: dict[str, Any] = {}
    for ((domain, _), trials), panel in zip(cells, panels, strict=True):
        for label, success, marker in (("reached the target", 1, "o"), ("did not", 0, "x")):
            if len(subset := trials[trials["success"] == success]):
                handles[label] = panel.scatter(
                    subset["alpha"], subset["beta"], s=14, marker=marker, color=COLOURS[0], alpha=0.6
                )
        goal = results.manifest["domain"][domain]["value"]["settings"]["goal"]
        handles["goal"] = panel.plot(*goal, **_GOAL_STYLE)[0]
        summary = f"{trials['distance'].mean():.3g}° ± {trials['distance'].std():.2g}°"
        panel.set_title(summary, fontsize=8, loc="right")
        panel.set_ylim(min(final["beta"].min(), 100) - 10, max(final["beta"].max(), 170) + 10)
        _format_angle_axes(panel)
    add_legend(figure, None if axes is None else panels[0], handles)
    return figure


def plot_fields(fields: Mapping[str, Field], goal: tuple[float, float] = (90, 135), axes: Any = None) -> Figure:
    """Plot each shaping field over α and β, divided by its `scale`.

    Args:
        fields: The fields, by panel title.
        goal: The target (α, β) in degrees.
        axes: One matplotlib `Axes` per field; new ones by default.

    Returns:
        The figure.
    """
    figure, panels = get_or_create_panels(list(fields), axes, _PANEL_SIZE_INCHES)
    alpha, beta = np.meshgrid(np.linspace(0, 180, 91, dtype=np.float32), np.linspace(45, 270, 91, dtype=np.float32))
    signals = {"alpha": alpha, "beta": beta, "alpha_error": alpha - goal[0], "beta_error": beta - goal[1]}
    signals["distance"] = np.hypot(signals["alpha_error"], signals["beta_error"])
    for field, panel in zip(fields.values(), panels, strict=True):
        values = np.broadcast_to(field.value(signals, LAssembly()) / (field.scale or 1), alpha.shape)
        contours = panel.contourf(alpha, beta, values, np.linspace(0, 1, 21), cmap="cividis", extend="max")
        panel.plot(*goal, **_GOAL_STYLE)
        _format_angle_axes(panel)
    figure.colorbar(contours, ax=panels, ticks=[0, 0.5, 1], shrink=0.7).ax.tick_params(labelsize=8)
    return figure


def plot_performance(results: ResultsLike, setting: str, axes: Axes | None = None) -> Figure:
    """Plot the mean and standard deviation of the final distance, for all seeds and for the majority.

    Args:
        results: The results of a campaign on one `LAssembly` domain.
        setting: A swept setting of the method, for the x axis.
        axes: The matplotlib `Axes` to draw on; a new one by default.

    Returns:
        The figure.

    Raises:
        ValueError: If `results` has several domains.
    """
    table = tabulate_outliers(results.final, "distance")
    if (domain_count := table["domain"].nunique()) > 1:
        raise ValueError(f"results must have one domain; got {domain_count}: select one domain first")
    figure, panel = get_or_create_axes(axes, (4.8, 3.4))
    values = results.final.groupby("method", sort=False)[setting].first()
    columns = {"all seeds": ("average", "deviation"), "the majority": ("majority", "majority_deviation")}
    handles = {}
    for index, (label, (mean_column, deviation_column)) in enumerate(columns.items()):
        style: dict[str, Any] = get_line_style(index) | {"linestyle": "", "capsize": 2.5}
        x = np.arange(len(table)) + 0.24 * index - 0.12
        handles[label] = panel.errorbar(x, table[mean_column], table[deviation_column], **style)
    panel.set_xticks(range(len(table)), [escape_mathtext(format_value(value)) for value in values])
    panel.set(xlabel=escape_mathtext(setting), ylabel="distance (degrees)")
    apply_axes_style(panel)
    add_legend(figure, axes, handles)
    return figure
