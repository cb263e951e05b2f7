"""The plot of a road network and its loads."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from domains.lanes import Integers
from domains.parts.drawing import COLOURS, GREY, escape_label
from domains.road_network.graph import Doubles, Graph

#: Larger networks are drawn without the names of nodes, the loads as text, and arrows.
_MAX_ANNOTATED_EDGES = 30
#: The sideways displacement of an edge's middle, per earlier parallel edge, as a fraction of its length.
_BEND = 0.12


def compute_layered_positions(hops: Doubles) -> Doubles:
    """Return positions, (nodes, 2), with one column of nodes for each number of `hops` to a destination."""
    layers, layer_indices = np.unique(-hops, return_inverse=True)
    positions = np.zeros((len(hops), 2))
    for layer in range(len(layers)):
        (nodes,) = np.nonzero(layer_indices == layer)
        positions[nodes, 0], positions[nodes, 1] = layer, (len(nodes) - 1) / 2 - np.arange(len(nodes))
    positions[:, 1] *= max(len(layers) - 1, 1) / 2 / max(np.ptp(positions[:, 1]), 1) * 1.4
    return positions


def _compute_curves(graph: Graph, positions: Doubles) -> Doubles:
    """Return 9 points of each edge, (edges, 9, 2). Parallel and opposite edges bend right, to avoid overlap."""
    pairs = list(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    totals, earlier_counts, bends = Counter(pairs), Counter[tuple[int, int]](), []
    for pair in pairs:
        bends.append(earlier_counts[pair] + (0.5 if totals[pair[::-1]] else (1 - totals[pair]) / 2))
        earlier_counts[pair] += 1
    starts, fractions = positions[graph.sources, None], np.linspace(0, 1, 9)[:, None]
    offsets = positions[graph.targets, None] - starts
    sideways = _BEND * np.array(bends)[:, None, None] * offsets[..., ::-1] * (1, -1)
    return starts + fractions * offsets + 4 * fractions * (1 - fractions) * sideways


def draw_network(
    axes: Axes,
    graph: Graph,
    positions: Doubles,
    loads: Doubles,
    vehicle_count: float,
    origins: Integers,
    destinations: Integers,
) -> None:
    """Draw all edges, each used one with a width that grows with its load, and mark the ends of the trips."""
    curves, is_used = _compute_curves(graph, positions), loads > 0
    widths = 0.8 + 7 * np.minimum(loads[is_used] / vehicle_count, 1)
    axes.add_collection(LineCollection(list(curves), colors=GREY, linewidths=0.6, zorder=1))
    axes.add_collection(
        LineCollection(list(curves[is_used]), colors=COLOURS[5], linewidths=widths, zorder=2, label="load (width)")
    )
    x, y = positions.T
    axes.scatter(x, y, s=10, color=GREY, zorder=3)
    axes.scatter(x[origins], y[origins], s=70, color=COLOURS[2], marker="s", zorder=4, label="origin")
    axes.scatter(x[destinations], y[destinations], s=110, color=COLOURS[1], marker="*", zorder=5, label="destination")
    if len(curves) <= _MAX_ANNOTATED_EDGES:
        background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        for name, position in zip(graph.nodes, positions, strict=True):
            axes.annotate(
                escape_label(name), position, (0, 9), textcoords="offset points", ha="center", fontsize=9, zorder=6
            )
        for curve, load in zip(curves, loads, strict=True):
            axes.annotate(
                "", curve[7], curve[6], arrowprops={"arrowstyle": "-|>", "color": "#444444", "linewidth": 0.6}
            )
            axes.annotate(f"{load:.5g}", curve[4], ha="center", va="center", fontsize=8, bbox=background, zorder=6)
    axes.margins(0.15)
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", adjustable="datalim" if np.ptp(positions, axis=0).min() == 0 else "box")
