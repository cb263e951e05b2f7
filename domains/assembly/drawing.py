"""The plot of the assembly field."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from domains.assembly.geometry import FIELD_SIZE, HALF_LENGTH, HALF_WIDTH, TARGET
from domains.assembly.kernels import ANGLE, compute_angles
from domains.parts.drawing import COLOURS, GREY, draw_bodies, draw_obstacles
from domains.scene import Scene


def _draw_box(axes: Axes, x: float, y: float, angle: float, **style: Any) -> None:
    corner = x - HALF_WIDTH, y - HALF_LENGTH
    axes.add_patch(
        Rectangle(corner, 2 * HALF_WIDTH, 2 * HALF_LENGTH, angle=np.degrees(angle), rotation_point="center", **style)
    )


def draw_assembly(axes: Axes, scene: Scene, obstacles: Iterable[tuple[float, float, float]]) -> None:
    """Draw the obstacles, the target, the box with its outline at every 20th step, and the latest pushes."""
    poses = scene.path[:, -1, : ANGLE + 1]
    draw_obstacles(axes, obstacles)
    _draw_box(axes, *TARGET, 0, facecolor="#F0E442", edgecolor="black", linewidth=0.7, label="target")
    for pose in poses[::20]:
        _draw_box(axes, *pose, fill=False, edgecolor=GREY, linewidth=0.5)
    _draw_box(axes, *poses[-1], facecolor=COLOURS[5], edgecolor="black", linewidth=0.7, label="box")
    axes.plot(poses[:, 0], poses[:, 1], color=GREY, linewidth=1, linestyle="--")
    draw_bodies(axes, scene, range(scene.path.shape[1] - 1), "push", trail=1)
    alpha, beta = compute_angles(poses[-1])
    axes.text(0.03, 0.03, f"α = {alpha:.1f}°, β = {beta:.1f}°", transform=axes.transAxes, fontsize=9)
    axes.set(xlim=(0, FIELD_SIZE), ylim=(FIELD_SIZE, 0))
