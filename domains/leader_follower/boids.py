"""The boid model. A boid's desired velocity is the sum of these terms, over all other boids at offset r.

- Separation: `−2 r / |r|`, if `|r| < 2`.
- Alignment: the other boid's velocity, if `2 ≤ |r| < 3`.
- Cohesion: `r`, if `3 ≤ |r| < 5`.

Each wall within a distance of 2 adds a vector of length 2 away from it.
"""

from typing import NamedTuple

import numpy as np

from domains import lanes
from domains.contract import X, Y
from domains.lanes import Floats, Integers, LaneArray, Lanes, cos, kernel, sin, sqrt, squared_length, unsigned, where
from domains.parts.grid import Grid, allocate_grid
from domains.parts.neighbours import find_neighbours
from domains.parts.robots.motion import HEADING, SPEED

#: The duration of a step, in units of time.
DT = 0.2
SEPARATION_RADIUS, ALIGNMENT_RADIUS, COHESION_RADIUS, WALL_DISTANCE = 2.0, 3.0, 5.0, 2.0
#: The channels after X and Y of `BoidState.kinematics`.
_VX, _VY, _PRESENT = 2, 3, 4
_CHANNEL_COUNT = 5


class BoidState(NamedTuple):
    """The arrays of the boid model."""

    kinematics: LaneArray  # (bodies, 5) position, velocity per unit of time, and presence
    desired_velocities: LaneArray  # (bodies, 2)
    scratch: LaneArray  # (bodies, 2)
    neighbour_indices: Integers  # (bodies,) scratch
    grid: Grid


def allocate_boid_state(body_count: int) -> BoidState:
    """Allocate the arrays for `body_count` leaders and followers."""
    return BoidState(
        kinematics=lanes.zeros(body_count, _CHANNEL_COUNT),
        desired_velocities=lanes.zeros(body_count, 2),
        scratch=lanes.zeros(body_count, 2),
        neighbour_indices=np.zeros(body_count, np.int64),
        grid=allocate_grid(body_count, _CHANNEL_COUNT),
    )


class _BoidInteraction(NamedTuple):
    radius: float

    @kernel(inline=True)
    def compute_weights(self, dx: Lanes, dy: Lanes, present: Lanes) -> tuple[Lanes, Lanes]:
        """Return the weights of another boid's offset (dx, dy) and of its velocity."""
        squared_distance = squared_length(dx, dy)
        cohesion = where((squared_distance >= ALIGNMENT_RADIUS**2) & (squared_distance < self.radius**2), present, 0.0)
        separation = present * -SEPARATION_RADIUS / sqrt(squared_distance + 1e-30)
        alignment = where(
            (squared_distance >= SEPARATION_RADIUS**2) & (squared_distance < ALIGNMENT_RADIUS**2), present, 0.0
        )
        return where(squared_distance < SEPARATION_RADIUS**2, separation, cohesion), alignment

    @kernel(inline=True)
    def compute_effect(self, dx: Lanes, dy: Lanes, other: Floats) -> tuple[Lanes, Lanes]:
        attraction, alignment = self.compute_weights(dx, dy, lanes.spread(other[_PRESENT]))
        return attraction * dx + alignment * other[_VX], attraction * dy + alignment * other[_VY]


@kernel(inline=False)
def compute_desired_velocities(
    bodies: LaneArray, present: LaneArray, bounds: Floats, first_body: int, boids: BoidState
) -> None:
    """Fill `boids.desired_velocities[first_body:]`."""
    kinematics, velocities = boids.kinematics, boids.desired_velocities
    for body in range(len(bodies)):
        speed, heading = bodies[body, SPEED] / DT, bodies[body, HEADING]
        kinematics[body, _VX], kinematics[body, _VY] = speed * cos(heading), speed * sin(heading)
        kinematics[body, _PRESENT] = present[body]
        for axis in range(2):
            position = kinematics[body, axis] = bodies[body, axis]
            is_low, is_high = position < bounds[axis, 0] + WALL_DISTANCE, position > bounds[axis, 1] - WALL_DISTANCE
            velocities[body, axis] = where(is_low, WALL_DISTANCE, 0.0) - where(is_high, WALL_DISTANCE, 0.0)
    if not len(boids.grid.order):
        _add_pairwise_effects(kinematics, first_body, boids.neighbour_indices, velocities)
        return
    boids.grid.sum_effects(_BoidInteraction(COHESION_RADIUS), COHESION_RADIUS, kinematics, present, boids.scratch)
    for body in range(len(bodies)):
        for axis in range(2):
            velocities[body, axis] += present[body] * boids.scratch[body, axis]


@kernel(inline=True)
def _add_pairwise_effects(kinematics: LaneArray, first_body: int, neighbours: Integers, velocities: LaneArray) -> None:
    """Compute each pair's weights once, and add its effect to the `velocities` of both boids."""
    interaction = _BoidInteraction(COHESION_RADIUS)
    for body in range(first_body, len(kinematics)):
        boid = kinematics[body]
        for index in range(find_neighbours(kinematics, body, 0, COHESION_RADIUS**2, neighbours)):
            neighbour = unsigned(neighbours[index])
            other = kinematics[neighbour]
            dx, dy = other[X] - boid[X], other[Y] - boid[Y]
            attraction, alignment = interaction.compute_weights(dx, dy, boid[_PRESENT] * other[_PRESENT])
            velocities[body, X] += attraction * dx + alignment * other[_VX]
            velocities[body, Y] += attraction * dy + alignment * other[_VY]
            velocities[neighbour, X] += alignment * boid[_VX] - attraction * dx
            velocities[neighbour, Y] += alignment * boid[_VY] - attraction * dy
