"""Plots of the particles' paths and the landmarks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from domains.parts.drawing import GREY, draw_bodies, get_agent_colour
from domains.scene import Scene


def _set_axis_limits(axes: Axes, scene: Scene) -> None:
    limit = max(1.0, float(np.abs(scene.path[..., :2]).max())) + 0.2
    axes.set(xlim=(-limit, limit), ylim=(-limit, limit))


def _draw_agents_and_landmarks(axes: Axes, scene: Scene, agent_count: int) -> None:
    x, y = scene.path[-1, agent_count:, :2].T
    axes.scatter(x, y, marker="X", s=70, color=GREY, linewidths=0, label="landmark")
    draw_bodies(axes, scene, range(agent_count), "agent")
    _set_axis_limits(axes, scene)


def draw_spread(axes: Axes, scene: Scene, agent_count: int, radius: float) -> None:
    """Draw a scene of `SimpleSpread`, with each agent as a disc of `radius`."""
    positions = scene.path[-1, :, :2]
    for agent in range(agent_count):
        axes.add_patch(Circle(tuple(positions[agent]), radius, color=get_agent_colour(agent), alpha=0.2, linewidth=0))
    _draw_agents_and_landmarks(axes, scene, agent_count)


def draw_circle_formation(axes: Axes, scene: Scene, agent_count: int, radius: float) -> None:
    """Draw a scene of `SimpleFormation`, with the circle of `radius` on which its targets lie."""
    axes.add_patch(Circle(tuple(scene.path[-1, agent_count, :2]), radius, color=GREY, fill=False, linestyle=":"))
    _draw_agents_and_landmarks(axes, scene, agent_count)


def draw_line_formation(axes: Axes, scene: Scene, agent_count: int) -> None:
    """Draw a scene of `SimpleLine`, with a dot at each target."""
    start, end = scene.path[-1, agent_count:, :2]
    axes.plot(*np.linspace(start, end, agent_count).T, color=GREY, linestyle=":", marker=".")
    _draw_agents_and_landmarks(axes, scene, agent_count)


def draw_listener(axes: Axes, scene: Scene, listener: int, first_landmark: int) -> None:
    """Draw a scene of `SpeakerListener`. `listener` and `first_landmark` are body indices."""
    x, y = scene.path[-1, first_landmark:, :2].T
    is_goal = np.arange(len(x)) == scene.state.goal[0]
    axes.scatter(x[~is_goal], y[~is_goal], marker="X", s=70, color=GREY, linewidths=0, label="landmark")
    axes.scatter(x[is_goal], y[is_goal], marker="*", s=200, color="black", linewidths=0, label="goal")
    draw_bodies(axes, scene, [listener], "listener")
    _set_axis_limits(axes, scene)
