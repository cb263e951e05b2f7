"""Drawing a shepherding episode."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from domains.parts.drawing import GREY, draw_bodies, draw_obstacles
from domains.scene import Scene
from domains.shepherding.kernels import GOAL_RADIUS, HerdWorld
from domains.shepherding.sheep import DOG_DETECTION_RADIUS


def draw_herd(world: HerdWorld, axes: Axes, scene: Scene) -> None:
    """Draw a scene. A sheep that detects a dog has the colour of the nearest one."""
    goal_style: dict[str, Any] = {"facecolor": "#F0E442", "edgecolor": "black", "linewidth": 0.6, "zorder": 1}
    for index, goal in enumerate(world.goals):
        axes.add_patch(Circle(goal, GOAL_RADIUS, label=None if index else "goal", **goal_style))
    draw_obstacles(axes, world.terrain.obstacles)
    dogs, sheep = np.split(scene.path[-1, :, :2], [world.dogs])
    distances = np.linalg.norm(sheep[:, None] - dogs, axis=2)
    owners = np.where(distances.min(1) < DOG_DETECTION_RADIUS, distances.argmin(1), -1)
    draw_bodies(axes, scene, range(world.dogs, scene.path.shape[1]), "sheep", owners, trail=12)
    centre = scene.path[:, world.dogs :, :2].mean(1)
    axes.plot(centre[:, 0], centre[:, 1], color=GREY, linewidth=1, linestyle="--", label="centre of the flock")
    draw_bodies(axes, scene, range(world.dogs), "dog", marker="^")
    positions = np.concatenate([scene.path[..., :2].reshape(-1, 2), world.goals])
    (left, bottom), (right, top) = positions.min(0) - 1.5 * GOAL_RADIUS, positions.max(0) + 1.5 * GOAL_RADIUS
    axes.set(xlim=(left, right), ylim=(bottom, top))
