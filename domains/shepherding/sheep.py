"""The sheep model of Strömbom et al. (2014).

A sheep within 65 of a dog moves a distance of 1 in the direction of

    0.5 · previous heading + 1.05 · cohesion + 2 · separation + 1 · escape + 0.3 · noise,

where each term is a unit vector or zero: towards the centre of its nearest neighbours, away from the sheep within 2,
away from the dogs within 65, and in a random direction. Any other sheep moves along its separation vector or, if that
is zero, takes a random unit step with probability 0.05.
"""

from typing import NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Tick, X, Y
from domains.lanes import (
    PI,
    Floats,
    Integers,
    LaneArray,
    Lanes,
    cos,
    floor,
    fma,
    kernel,
    sin,
    spread,
    sqrt,
    squared_length,
    unit,
    unsigned,
    where,
)
from domains.parts.grid import Grid, allocate_grid
from domains.parts.nearest import NearestSearch, allocate_search
from domains.parts.neighbours import find_neighbours, sort_smallest
from domains.parts.robots.motion import Terrain

DOG_DETECTION_RADIUS, SEPARATION_RADIUS = 65.0, 2.0
INERTIA_WEIGHT, COHESION_WEIGHT, SEPARATION_WEIGHT, ESCAPE_WEIGHT, NOISE_WEIGHT = 0.5, 1.05, 2.0, 1.0, 0.3
GRAZING_PROBABILITY = 0.05
#: From this size on, a tree finds the nearest sheep faster than all pairs do.
_MIN_SEARCH_FLOCK = 256


class FlockState(NamedTuple):
    """The arrays of the sheep model."""

    positions: LaneArray  # (sheep, 2) before the current step
    headings: LaneArray  # (sheep, 2) unit vectors, or zero before the first move
    separations: LaneArray  # (sheep, 2) the sum of the unit vectors away from the sheep within SEPARATION_RADIUS
    neighbour_indices: Integers  # (sheep,) scratch
    sort_buffers: LaneArray  # (3, sheep + 4) the input, scratch and output of `sort_smallest`
    grid: Grid
    search: NearestSearch  # empty unless it is faster than all pairs
    neighbour_sums: LaneArray  # (sheep or 0, 2) the result of that search


def allocate_flock_state(sheep_count: int, neighbour_count: int) -> FlockState:
    """Allocate the arrays for `sheep_count` sheep, each of which is attracted to its `neighbour_count` nearest."""
    uses_search = sheep_count >= _MIN_SEARCH_FLOCK and 0 < neighbour_count <= sheep_count // 4
    return FlockState(
        positions=lanes.zeros(sheep_count, 2),
        headings=lanes.zeros(sheep_count, 2),
        separations=lanes.zeros(sheep_count, 2),
        neighbour_indices=np.zeros(sheep_count, np.int64),
        sort_buffers=lanes.zeros(3, sheep_count + 4),
        grid=allocate_grid(sheep_count, 2),
        search=allocate_search(0, sheep_count * uses_search, neighbour_count * uses_search),
        neighbour_sums=lanes.zeros(sheep_count * uses_search, 2),
    )


class _SeparationInteraction(NamedTuple):
    radius: float

    @kernel(inline=True)
    def compute_scale(self, dx: Lanes, dy: Lanes) -> Lanes:
        """Return `1 / |(dx, dy)|` within `radius`, and 0 beyond."""
        squared_distance = squared_length(dx, dy)
        return where(squared_distance < self.radius**2, 1.0 / sqrt(squared_distance + 1e-30), 0.0)

    @kernel(inline=True)
    def compute_effect(self, dx: Lanes, dy: Lanes, other: Floats) -> tuple[Lanes, Lanes]:
        scale = self.compute_scale(dx, dy)
        return -dx * scale, -dy * scale


@kernel(inline=True)
def _sum_weighted_terms(heading: Lanes, cohesion: Lanes, separation: Lanes, escape: Lanes, noise: Lanes) -> Lanes:
    """Return one component of a fleeing sheep's direction, before normalisation."""
    return (
        INERTIA_WEIGHT * heading
        + COHESION_WEIGHT * cohesion
        + SEPARATION_WEIGHT * separation
        + ESCAPE_WEIGHT * escape
        + NOISE_WEIGHT * noise
    )


class Flock(NamedTuple):
    """The kernels of the sheep model."""

    neighbour_count: int

    def _compute_separations(self, flock: FlockState, present: LaneArray) -> None:
        sheep, separations, interaction = flock.positions, flock.separations, _SeparationInteraction(SEPARATION_RADIUS)
        if len(flock.grid.order):
            flock.grid.sum_effects(interaction, SEPARATION_RADIUS, sheep, present, separations)
            return
        for index in range(len(sheep)):
            x, y = sheep[index, X], sheep[index, Y]
            sum_x = sum_y = spread(0.0)
            for neighbour in range(find_neighbours(sheep, index, 0, SEPARATION_RADIUS**2, flock.neighbour_indices)):
                other = unsigned(flock.neighbour_indices[neighbour])
                dx, dy = x - sheep[other, X], y - sheep[other, Y]
                scale = interaction.compute_scale(dx, dy)
                sum_x, sum_y = fma(dx, scale, sum_x), fma(dy, scale, sum_y)
                separations[other, X] = fma(-dx, scale, separations[other, X])
                separations[other, Y] = fma(-dy, scale, separations[other, Y])
            separations[index, X], separations[index, Y] = sum_x, sum_y

    def _sum_neighbour_offsets(self, flock: FlockState, index: int) -> tuple[Lanes, Lanes]:
        """Return the sum of the offsets from sheep `index` to its `neighbour_count` nearest sheep."""
        sheep, buffers = flock.positions, flock.sort_buffers
        if len(flock.neighbour_sums):
            return flock.neighbour_sums[index, X], flock.neighbour_sums[index, Y]
        squared_distances = buffers[0]
        x = y = spread(0.0)
        for other in range(len(sheep)):
            squared_distances[other] = squared_length(
                sheep[other, X] - sheep[index, X], sheep[other, Y] - sheep[index, Y]
            )
        sort_smallest(
            squared_distances, len(sheep), self.neighbour_count + 1, buffers[1], buffers[2]
        )  # rank 0 is itself
        for other in range(len(sheep)):
            is_neighbour = squared_distances[other] <= buffers[2, self.neighbour_count]
            x += where(is_neighbour, sheep[other, X] - sheep[index, X], 0.0)
            y += where(is_neighbour, sheep[other, Y] - sheep[index, Y], 0.0)
        return x, y

    @kernel(inline=False)
    def move_sheep(self, terrain: Terrain, bodies: LaneArray, flock: FlockState, tick: Tick) -> None:
        """Move all sheep synchronously. They are the last of `bodies`."""
        positions, headings, sheep_count = flock.positions, flock.headings, len(flock.positions)
        dog_count = len(bodies) - sheep_count
        total_x = total_y = spread(0.0)
        for index in range(sheep_count):
            positions[index, X], positions[index, Y] = bodies[dog_count + index, X], bodies[dog_count + index, Y]
            total_x, total_y = total_x + positions[index, X], total_y + positions[index, Y]
        self._compute_separations(flock, tick.present[dog_count:])
        if len(flock.neighbour_sums):
            flock.search.sum_offsets(positions, self.neighbour_count, flock.neighbour_sums)
        for index in range(sheep_count):
            x, y = positions[index, X], positions[index, Y]
            escape_x = escape_y = spread(0.0)
            is_fleeing = spread(0.0) > 0.0
            for dog in range(dog_count):
                dx, dy = x - bodies[dog, X], y - bodies[dog, Y]
                is_detected = (squared_length(dx, dy) < DOG_DETECTION_RADIUS**2) & (tick.present[dog] > 0.0)
                dx, dy = unit(dx, dy)
                escape_x += where(is_detected, dx, 0.0)
                escape_y += where(is_detected, dy, 0.0)
                is_fleeing = is_fleeing | is_detected
            cohesion_x, cohesion_y = total_x - sheep_count * x, total_y - sheep_count * y
            if self.neighbour_count < sheep_count - 1:
                cohesion_x, cohesion_y = self._sum_neighbour_offsets(flock, index)
            (escape_x, escape_y), (cohesion_x, cohesion_y) = unit(escape_x, escape_y), unit(cohesion_x, cohesion_y)
            separation_x, separation_y = unit(flock.separations[index, X], flock.separations[index, Y])
            sample = tick.uniform(dog_count + index, 0)
            noise_x, noise_y = cos(2 * PI * sample), sin(2 * PI * sample)
            flee_x, flee_y = unit(
                _sum_weighted_terms(headings[index, X], cohesion_x, separation_x, escape_x, noise_x),
                _sum_weighted_terms(headings[index, Y], cohesion_y, separation_y, escape_y, noise_y),
            )
            second_sample = sample * 1024 - floor(sample * 1024)  # the low bits are a second uniform sample
            is_grazing = (second_sample < GRAZING_PROBABILITY) & (squared_length(separation_x, separation_y) == 0.0)
            dx = where(is_fleeing, flee_x, where(is_grazing, noise_x, separation_x))
            dy = where(is_fleeing, flee_y, where(is_grazing, noise_y, separation_y))
            is_moving = squared_length(dx, dy) > 0.0
            headings[index, X] = where(is_moving, dx, headings[index, X])
            headings[index, Y] = where(is_moving, dy, headings[index, Y])
            terrain.move_body(bodies, dog_count + index, dx, dy)
