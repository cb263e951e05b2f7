"""Learning curves and performance profiles of stored trials, as confidence bands."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ccea.figures.canvas import Width
from ccea.figures.curves import Band, BandPanel, plot_bands
from ccea.figures.style import format_axis_label, format_method_label
from ccea.storage.directory import BASELINE_SHAPING, TrialKey
from ccea.storage.trials import StoredTrials
from ccea.tables.aggregates import Bounds, estimate_profile, normalize_scores
from ccea.tables.statistics import estimate_interval

_POINT_COUNT = 160
#: The x axis is logarithmic if the methods' total costs differ by more than this factor.
_MAX_LINEAR_COST_RATIO = 5


def _is_share_proportional_to_score(trials: StoredTrials, domain: str) -> bool:
    """On a fixed map, the metric `share` is G divided by the total value of the POIs."""
    entry = trials.manifest["domain"][domain]
    settings = entry["value"]["settings"]
    return "share" in entry["metrics"] and settings.get("randomize") is False and settings.get("weights") is None


def _get_trace(trials: StoredTrials, key: TrialKey, name: str) -> Any:
    """Return a trial's values of `name`, (generations,), or `None`. A baseline has only its final value."""
    header, arrays = trials.outcomes[key].header, trials.outcomes[key].arrays
    curve, metrics = arrays["curve"], header["metrics"]
    if name == "score":
        return curve
    if np.ndim(arrays.get(f"trace.{name}", 0)) == 1:
        values = arrays[f"trace.{name}"]  # a generation without an entry is NaN, and takes the previous entry
        return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]
    if name not in metrics:
        return None
    if key.shaping == BASELINE_SHAPING:
        return np.array([metrics[name]])
    if name == "share" and _is_share_proportional_to_score(trials, key.domain) and (curve[-1] or not curve.any()):
        return curve * metrics[name] / (curve[-1] or 1)
    return None


def _choose_default_trace(trials: StoredTrials, domain: str) -> str:
    """Return `"share"` if each seed has a different map, as a band of G would mostly show the maps' total values."""
    keys = [key for key in trials.keys if key.domain == domain and trials.status(key) == "finished"]
    keys = keys or [key for key in trials.outcomes if key.domain == domain]
    has_map_per_seed = trials.manifest["domain"][domain]["value"]["settings"].get("layout_seed") == "trial"
    has_share = all(_get_trace(trials, key, "share") is not None for key in keys)
    return "share" if has_map_per_seed and has_share else "score"


def _resample_traces(
    trials: StoredTrials, keys: list[TrialKey], against: str, is_logarithmic: bool, trace: str
) -> tuple[Any, Any]:
    """Return a grid of costs that all trials cover, (points,), and their values on it, (points, trials).

    For a baseline the grid is `None`, and there is one point.
    """
    costs = [trials.costs(key, against) for key in keys]
    if keys[0].shaping == BASELINE_SHAPING:
        return None, np.array([[_get_trace(trials, key, trace)[-1] for key in keys]])
    stop = min(trial_costs[-1] for trial_costs in costs)
    start = min(max(trial_costs[0] for trial_costs in costs), stop)
    grid = (np.geomspace if is_logarithmic and start else np.linspace)(start, stop, _POINT_COUNT)
    columns = [
        _get_trace(trials, key, trace)[np.maximum(np.searchsorted(trial_costs, grid, "right") - 1, 0)]
        for key, trial_costs in zip(keys, costs, strict=True)
    ]
    return grid, np.column_stack(columns)


def _subsample_trace(trials: StoredTrials, key: TrialKey, against: str, trace: str) -> tuple[Any, Any]:
    """Return the costs and values of one trial at up to `_POINT_COUNT` generations, including the last."""
    costs = trials.costs(key, against)
    indices = np.unique(np.linspace(0, len(costs) - 1, _POINT_COUNT).round().astype(int))
    return costs[indices], _get_trace(trials, key, trace)[indices]


def plot_curves(
    trials: StoredTrials, against: str, statistic: str, level: float, axes: Any, trace: str | None, width: Width
) -> Figure:
    """Return the figure of `Results.plot_curves`."""
    methods, style_indices = trials.methods(), trials.get_style_indices()
    domains = dict.fromkeys(key.domain for key in trials.keys)
    traces = {domain: trace or _choose_default_trace(trials, domain) for domain in domains}
    keys_by_cell: dict[tuple[str, ...], list[TrialKey]] = defaultdict(list)
    partial_keys: list[TrialKey] = []
    for key in trials.keys:
        status = trials.status(key)
        if status in ("finished", "partial") and _get_trace(trials, key, traces[key.domain]) is not None:
            (keys_by_cell[key[:3]] if status == "finished" else partial_keys).append(key)
    if trace and not partial_keys and all(cell[1] == BASELINE_SHAPING for cell in keys_by_cell):
        raise ValueError(
            f"no trial has a trace {trace!r} with one number per generation; to record a metric, add it to "
            f"the learner's traces"
        )
    panels = {}
    for domain, name in traces.items():
        cells = {
            style_indices[method]: keys
            for pair, method in methods.items()
            if (keys := keys_by_cell.get((domain, *pair)))
        }
        total_costs = [
            trials.costs(keys[0], against)[-1] for keys in cells.values() if keys[0].shaping != BASELINE_SHAPING
        ]
        is_logarithmic = bool(total_costs) and max(total_costs) > _MAX_LINEAR_COST_RATIO * min(total_costs)
        bands = {}
        for index, keys in cells.items():
            grid, values = _resample_traces(trials, keys, against, is_logarithmic, name)
            bands[index] = Band(grid, *estimate_interval(values, statistic, level))
        unfinished = [
            (style_indices[methods[key[1:3]]], *_subsample_trace(trials, key, against, name))
            for key in partial_keys
            if key.domain == domain
        ]
        y_label = f"{format_axis_label(name)} ({statistic})" if bands else format_axis_label(name)
        panels[domain] = BandPanel(bands, is_logarithmic, y_label, unfinished)
    planned_counts = Counter(key[1:3] for key in trials.keys)
    finished_counts = Counter(key[1:3] for keys in keys_by_cell.values() for key in keys)
    labels = {
        format_method_label(name, finished_counts[pair], planned_counts[pair]): style_indices[name]
        for pair, name in methods.items()
    }
    unfinished_label = "running trial" if partial_keys and trials.get_activity() else "unfinished trial"
    return plot_bands(panels, labels, format_axis_label(against), axes, width, unfinished_label)


def plot_profiles(
    trials: StoredTrials, metric: str, level: float, bounds: Bounds | None, axes: Any, width: Width
) -> Figure:
    """Return the figure of `Results.plot_profiles`."""
    scores, methods = normalize_scores(trials.final, metric, bounds), trials.get_style_indices()
    pooled = list(scores.values())
    thresholds = np.linspace(min(np.nanmin(pooled), 0), max(np.nanmax(pooled), 1), _POINT_COUNT)
    bands = {
        index: Band(thresholds, *estimate_profile(scores[method], thresholds, level))
        for method, index in methods.items()
    }
    panel = BandPanel(bands, False, "share of runs above")
    return plot_bands({"": panel}, methods, f"normalised {metric}", axes, width)
