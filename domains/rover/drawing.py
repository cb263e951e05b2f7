"""Drawing a rover episode."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from domains.parts.drawing import draw_bodies, draw_obstacles, get_agent_colour
from domains.parts.pois.drawing import draw_influence, draw_pois
from domains.rover.events import Events
from domains.rover.observers import MESSAGE
from domains.scene import Scene

_MARKERS = "o^sDvP"


def draw_rovers(domain: Any, axes: Axes, scene: Scene) -> None:
    """Draw a scene of a `RoverDomain`. Agents are coloured by type if it has `agent_types`, and otherwise by index."""
    _draw_current_pois(domain, axes, scene)
    draw_obstacles(axes, domain.obstacles)
    owners = draw_influence(axes, domain, scene) if domain.scouts else None
    agent_count = 0
    for index, agent_type in enumerate(domain.types_of_agents):
        members = range(agent_count, agent_count + agent_type.count)
        agent_count += agent_type.count
        style: dict[str, Any] = {"colour": get_agent_colour(index)} if domain.agent_types else {}
        style |= {"owners": owners} if agent_type.scores else {}
        draw_bodies(axes, scene, members, agent_type.name, marker=_MARKERS[index % len(_MARKERS)], **style)
    agents = scene.path[-1, :agent_count]
    if domain.messages:
        amplitudes = np.abs(agents[:, MESSAGE:]).max(1)
        style = {"facecolors": "none", "edgecolors": "#444444", "linestyles": ":", "linewidths": 0.9, "zorder": 3}
        axes.scatter(agents[:, 0], agents[:, 1], s=400 * amplitudes, label="message (area: amplitude)", **style)
    if domain.failures or domain.failure_rate:
        failed = agents[scene.state.events.last_step[:agent_count] < len(scene.path) - 1]
        axes.scatter(failed[:, 0], failed[:, 1], s=50, marker="x", c="black", zorder=5, label="failed")
    axes.set(xlim=(0, domain.size), ylim=(0, domain.size))


def _draw_current_pois(domain: Any, axes: Axes, scene: Scene) -> None:
    """Draw the POIs at their current positions, with the paths of those that move."""
    pois, row, is_active = scene.state.pois, len(scene.path) - 1, None
    if isinstance(events := domain.world(0).events, Events):
        rules: Any = events.rules
        is_active = (rules.active_rows[:, 0] <= max(row, 1)) & (max(row, 1) <= rules.active_rows[:, 1])
        positions = pois.positions.copy()
        for poi in np.flatnonzero(events.poi_speeds):
            # The kernel also runs on NumPy arrays: here over all rows at once.
            path = np.column_stack(rules.compute_poi_position(scene.state, poi, np.arange(row + 1)))
            axes.plot(path[:, 0], path[:, 1], color="#999999", linewidth=0.6, linestyle="--", zorder=1)
            positions[poi] = path[-1]
        pois = pois._replace(positions=positions)
    draw_pois(axes, domain, pois, domain.poi_names, domain.hidden_pois, is_active)
