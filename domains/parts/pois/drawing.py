"""Drawing POIs, and the influence of agents on other bodies."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from domains.contract import Record
from domains.parts.drawing import escape_label, get_agent_colour
from domains.parts.pois.scoring import PoiState
from domains.parts.pois.settings import PoiDomain
from domains.scene import Scene

_MAX_LABELLED_POIS = 30
#: In typographic points: the approximate side of a map, the size of a value label, and its candidate offsets.
_MAP_POINTS, _LABEL_SIZE = 250, (16, 9)
_LABEL_OFFSETS = ((12, 10), (-12, 10), (12, -10), (-12, -10), (17, 0), (-17, 0), (0, 12), (0, -12))
#: The marker and colour of each POI type.
_STYLES = (("*", "#F0E442"), ("P", "#009E73"), ("D", "#CC79A7"), ("s", "#56B4E9"))


def draw_pois(
    axes: Axes, domain: PoiDomain, pois: PoiState, names: tuple[str, ...], hidden_count: int = 0, is_active: Any = None
) -> None:
    """Draw a marker for each POI, with its value and observation radius.

    `names` holds each POI's type. The last `hidden_count` POIs are hollow, and inactive ones are translucent.
    """
    opacity = np.where(np.ones(domain.pois, bool) if is_active is None else is_active, 1, 0.25)
    if domain.radius is not None:
        for centre, radius in zip(pois.positions, np.broadcast_to(domain.radius, domain.pois), strict=True):
            axes.add_patch(
                Circle(centre, radius, facecolor="#0000000A", edgecolor="#00000030", linewidth=0.6, zorder=0)
            )
    areas = 40 + 120 * pois.values / max(pois.values.max(), 1e-9)
    is_hidden = np.arange(domain.pois) >= domain.pois - hidden_count
    for index, name in enumerate(dict.fromkeys(names)):
        marker, colour = _STYLES[index % len(_STYLES)]
        for mask, face_colour, label in ((~is_hidden, colour, name), (is_hidden, "white", f"{name} (hidden)")):
            if (mask := mask & (np.array(names) == name)).any():
                x, y = pois.positions[mask].T
                axes.scatter(
                    x,
                    y,
                    s=areas[mask] * (1 if marker == "*" else 0.45),
                    marker=marker,
                    c=face_colour,
                    alpha=opacity[mask],
                    edgecolors="black",
                    linewidths=0.5,
                    zorder=3,
                    label=escape_label(label),
                    clip_on=False,
                )
    if domain.pois <= _MAX_LABELLED_POIS and np.ptp(pois.values):
        _annotate_values(axes, pois, float(np.max(getattr(domain, "size", np.ptp(pois.positions)))))


def _annotate_values(axes: Axes, pois: PoiState, map_size: float) -> None:
    """Write each value at the first offset where it overlaps no marker or other label; omit it if there is none."""
    markers = pois.positions * _MAP_POINTS / (map_size or 1)
    occupied = list(markers)
    style: dict[str, Any] = {"fontsize": 7, "color": "#444444", "ha": "center", "va": "center", "zorder": 5}
    for poi in np.argsort(-pois.values):
        for offset in _LABEL_OFFSETS:
            if not (np.abs(markers[poi] + offset - occupied) < _LABEL_SIZE).all(1).any():
                occupied.append(markers[poi] + offset)
                text = f"{pois.values[poi]:.3g}"
                axes.annotate(text, pois.positions[poi], offset, textcoords="offset points", **style)
                break


def draw_influence(axes: Axes, domain: PoiDomain, scene: Scene) -> list[int]:
    """Draw a dotted line for each current influence.

    Returns:
        For each body in `Spec.influenced`, the agent that has influenced it in the most steps so far, or -1.
    """
    spec, path = domain.spec, scene.path
    world: Any = domain.world(0)
    # The `influences` kernel also runs on NumPy arrays: here over all rows and bodies at once.
    record = Record(path, None, scene.state, np.empty(0, int))
    rows = np.arange(len(path))[:, None]
    bodies = np.array(spec.influenced)
    step_counts = [np.full(len(bodies), 0.5)]  # the argmax for bodies that were never influenced
    for agent in spec.influencers:
        is_influenced = world.influences(record, rows, agent, bodies[None])
        step_counts.append(is_influenced[1:].sum(0))
        lines = [path[-1, [agent, body], :2] for body in bodies[is_influenced[-1]]]
        axes.add_collection(
            LineCollection(lines, colors=get_agent_colour(agent), linewidths=0.9, linestyles=":", zorder=3)
        )
    return [[-1, *spec.influencers][index] for index in np.argmax(step_counts, 0)]
