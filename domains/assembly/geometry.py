"""The dimensions of the task, collision detection and ray casting. Lengths are in pixels, and y points down."""

import numpy as np

from domains.contract import X, Y
from domains.lanes import Floats, Lanes, Mask, clip, kernel, spread, sqrt, squared_length, where
from domains.parts.robots.motion import RADIUS, rotate

FIELD_SIZE = 1000.0
#: Half of the side lengths of both boxes. At the angle 0, the long side is vertical.
HALF_WIDTH, HALF_LENGTH = 30.0, 90.0
#: The initial centre of the box, and the centre of the target.
START, TARGET = (150.0, 180.0), (950.0, 500.0)
MASS = 1.0
MOMENT_OF_INERTIA = MASS * (HALF_WIDTH**2 + HALF_LENGTH**2) / 3
#: The factor by which the box's velocity is multiplied in each step.
DAMPING = 0.7
#: For each action, the point of application (x, y) and the impulse (x, y), in the box's frame.
PUSHES = np.array(
    [
        (-HALF_WIDTH, -45, 1, 0),
        (-HALF_WIDTH, 45, 1, 0),
        (HALF_WIDTH, -45, -1, 0),
        (HALF_WIDTH, 45, -1, 0),
        (0, -HALF_LENGTH, 0, 1),
        (0, HALF_LENGTH, 0, -1),
    ],
    np.float32,
)
RAY_COUNT, RAY_LENGTH = 20, 200.0


@kernel
def detect_contacts(obstacles: Floats, x: Lanes, y: Lanes, cosine: Lanes, sine: Lanes) -> tuple[Mask, Mask, Mask]:
    """Return whether the box at (`x`, `y`) touches the target, a wall and an obstacle.

    `cosine` and `sine` are those of the box's angle. The target is tested by the separating axis theorem.
    """
    # Half of the side lengths of the box's axis-aligned bounding box.
    extent_x = HALF_WIDTH * abs(cosine) + HALF_LENGTH * abs(sine)
    extent_y = HALF_WIDTH * abs(sine) + HALF_LENGTH * abs(cosine)
    dx, dy = TARGET[X] - x, TARGET[Y] - y
    local_x, local_y = rotate(dx, dy, cosine, -sine)
    overlaps_in_x = max(abs(dx), abs(local_x)) <= HALF_WIDTH + extent_x
    overlaps_in_y = max(abs(dy), abs(local_y)) <= HALF_LENGTH + extent_y
    touches_wall = (min(x, FIELD_SIZE - x) <= extent_x) | (min(y, FIELD_SIZE - y) <= extent_y)
    touches_obstacle = spread(0.0) > 0.0
    for obstacle in obstacles:
        local_x, local_y = rotate(obstacle[X] - x, obstacle[Y] - y, cosine, -sine)
        squared_distance = squared_length(
            local_x - clip(local_x, -HALF_WIDTH, HALF_WIDTH), local_y - clip(local_y, -HALF_LENGTH, HALF_LENGTH)
        )
        touches_obstacle |= squared_distance <= obstacle[RADIUS] ** 2
    return overlaps_in_x & overlaps_in_y, touches_wall, touches_obstacle


@kernel(inline=True)
def _intersect_slab(low: Lanes, high: Lanes, inverse_direction: Lanes) -> tuple[Lanes, Lanes]:
    """Return the distances at which a ray from 0 enters and exits [`low`, `high`] on one axis."""
    to_low, to_high = low * inverse_direction, high * inverse_direction
    return min(to_low, to_high), max(to_low, to_high)


@kernel(inline=True)
def cast_ray(obstacles: Floats, x: Lanes, y: Lanes, dx: Lanes, dy: Lanes) -> tuple[Lanes, Lanes]:
    """Return the distances from (`x`, `y`) along the unit vector (`dx`, `dy`) to the target and to a barrier.

    A barrier is a wall or an obstacle. The distance to the target is 2 · `RAY_LENGTH` if the ray misses it.
    """
    inverse_x, inverse_y = 1.0 / where(abs(dx) < 1e-9, 1e-9, dx), 1.0 / where(abs(dy) < 1e-9, 1e-9, dy)
    entry_x, exit_x = _intersect_slab(TARGET[X] - HALF_WIDTH - x, TARGET[X] + HALF_WIDTH - x, inverse_x)
    entry_y, exit_y = _intersect_slab(TARGET[Y] - HALF_LENGTH - y, TARGET[Y] + HALF_LENGTH - y, inverse_y)
    entry = max(max(entry_x, entry_y), 0.0)
    to_barrier = min(
        max(-x * inverse_x, (FIELD_SIZE - x) * inverse_x), max(-y * inverse_y, (FIELD_SIZE - y) * inverse_y)
    )
    for obstacle in obstacles:
        parallel, perpendicular = rotate(obstacle[X] - x, obstacle[Y] - y, dx, -dy)
        discriminant = obstacle[RADIUS] ** 2 - perpendicular * perpendicular
        is_hit = (discriminant >= 0.0) & (parallel > 0.0)
        to_barrier = where(is_hit, min(to_barrier, parallel - sqrt(max(discriminant, 0.0))), to_barrier)
    return where(entry <= min(exit_x, exit_y), entry, 2 * RAY_LENGTH), to_barrier
