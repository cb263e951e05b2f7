"""Assignment of a sweep's trials to the lines of its figure."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ccea.figures.canvas import Width
from ccea.figures.finals import plot_lines
from ccea.storage.directory import AXES, BASELINE_SHAPING
from ccea.storage.manifest import format_swept_values
from ccea.storage.trials import StoredTrials
from domains.settings import suggest_choice

#: (a label without the swept setting, the digest of the sweep's base or `None`)
_LineId = tuple[str, Any]


def _name_axis_lines(entries: dict[str, Any], setting: str) -> dict[str, str]:
    """Return the line name of each label in `entries`. Labels share a line if they differ only in `setting`."""
    line_ids: dict[str, _LineId] = {}
    long_names: dict[_LineId, str] = {}
    for label, entry in entries.items():
        swept, base = entry["swept"], entry.get("base") or {"name": "", "digest": ""}
        if setting in swept:
            other_settings = format_swept_values({name: value for name, value in swept.items() if name != setting})
            line_ids[label] = (
                (label.removesuffix(format_swept_values(swept)) + other_settings).rstrip(", "),
                base["digest"],
            )
            long_names[line_ids[label]] = f"{base['name']} {other_settings}".strip()
        else:
            line_ids[label] = label, None
            long_names[line_ids[label]] = label
    short_names = [short_name for short_name, _ in long_names]
    names: dict[_LineId, str] = {}
    for (line_id, long_name), short_name in zip(long_names.items(), short_names, strict=True):
        is_ambiguous = short_names.count(short_name) > 1 or (not short_name and len(long_names) > 1)
        name = long_name if is_ambiguous else short_name
        names[line_id] = name if name not in names.values() else f"{name} ({len(names) + 1})"
    return {label: names[line_id] for label, line_id in line_ids.items()}


def _name_trial_lines(trials: StoredTrials, swept_axis: str, setting: str) -> list[str]:
    """Return each trial's line name: the labels that distinguish it, apart from the seed and `setting`."""
    names_by_axis = []
    for axis in AXES:
        entries = {getattr(key, axis): trials.manifest[axis][getattr(key, axis)] for key in trials.keys}
        names = _name_axis_lines(entries, setting) if axis == swept_axis else {label: label for label in entries}
        trained_names = {names[getattr(key, axis)] for key in trials.keys if key.shaping != BASELINE_SHAPING}
        names_by_axis.append(names if len(trained_names) > 1 or axis == "shaping" else {})
    baselines = {
        key.learner: trials.manifest["learner"][key.learner] for key in trials.keys if key.shaping == BASELINE_SHAPING
    }
    baseline_names = _name_axis_lines(baselines, setting if swept_axis == "learner" else "")
    line_names = []
    for key in trials.keys:
        parts = [names.get(label) for names, label in zip(names_by_axis, key[:3], strict=True)]
        if key.shaping == BASELINE_SHAPING:
            parts = [parts[0], baseline_names[key.learner] or "baseline"]
        line_names.append(" / ".join(filter(None, parts)))
    return line_names


def plot_sweep(
    trials: StoredTrials, setting: str, metric: str, statistic: str, level: float, axes: Axes | None, width: Width
) -> Figure:
    """Return the figure of `Results.plot_sweep`."""
    if setting not in (swept := trials.swept()):
        raise ValueError(f"{setting!r} was not swept; {suggest_choice(setting, swept)}")
    line_names = _name_trial_lines(trials, *swept[setting])
    return plot_lines(
        trials.final, line_names, trials.get_style_indices(), setting, metric, statistic, level, axes, width
    )
