"""An overlay that joins each agent to the entities that it attends to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from domains import Domain
from domains.parts.drawing import escape_label
from domains.scene import Scene

_GROUP_COLOURS = ("#CC79A7", "#000000", "#56B4E9", "#E69F00", "#009E73", "#D55E00")
#: Weights below this are not drawn.
_MIN_WEIGHT = 0.03


def draw_attention(domain: Domain, traces: Sequence[Any], axes: Axes, scene: Scene) -> None:
    """Draw `scene`, and a line for each weight of `traces` in its last step, with the width proportional to it."""
    # No decision follows the last row of an episode, so that row shows the step before it.
    step = min([len(scene.path), *(len(trace.weights) for trace in traces)]) - 1
    domain.draw(axes, Scene(scene.path[: step + 1], scene.state))
    names = list(dict.fromkeys(trace.name for trace in traces))
    for trace in traces:
        segments = domain.compute_sight_lines(scene.path[step, trace.agents], trace.offsets[step])
        weights, colour = trace.weights[step].mean(1), _GROUP_COLOURS[names.index(trace.name) % len(_GROUP_COLOURS)]
        is_drawn = weights >= _MIN_WEIGHT
        colours = np.tile(to_rgba(colour), (is_drawn.sum(), 1))
        colours[:, 3] = 0.25 + 0.55 * weights[is_drawn]
        lines = LineCollection(list(segments[is_drawn]), colors=colours, linewidths=0.4 + 2 * weights[is_drawn])
        axes.add_collection(lines, autolim=False)
        axes.plot([], [], color=colour, linewidth=2, label=escape_label(f"attention: {trace.name}"))
