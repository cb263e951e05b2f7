"""Potentials for leaders."""

from typing import NamedTuple

from domains.contract import Record, X, Y
from domains.lanes import LaneArray, Lanes, any_lane, kernel, length, spread, squared_length, where
from domains.leader_follower.kernels import SwarmWorld
from domains.parts.neighbours import INFINITY
from domains.parts.robots.sensors import UNLIMITED


@kernel
def _compute_position_value(
    world: SwarmWorld, record: Record, row: int, leader: int, body: int, squared_range: float
) -> Lanes:
    """Return the maximum of value / (coupling · max(d, 1)) over the POIs that `leader` senses; d is from `body`."""
    pois, path, max_potential = record.state.pois, record.path, spread(0.0)
    for poi in range(len(pois.values)):
        x, y = pois.positions[poi, X], pois.positions[poi, Y]
        is_sensed = squared_length(x - path[row, leader, X], y - path[row, leader, Y]) <= squared_range
        distance = max(length(x - path[row, body, X], y - path[row, body, Y]), 1.0)
        max_potential = max(
            max_potential, where(is_sensed, pois.values[poi] / (distance * world.rules.coupling[poi]), 0.0)
        )
    return max_potential


class FollowerPotential(NamedTuple):
    """Φ = the sum of the position values of the followers that the leader senses. It uses only local information.

    A follower within the leader's influence radius counts with the larger of its own position value and the leader's,
    so delivering a follower to a POI never lowers Φ.
    """

    squared_range: float

    def evaluate(self, world: SwarmWorld, record: Record, row: int, out: LaneArray) -> None:
        path, squared_range, leader_values = record.path, self.squared_range, record.state.boids.scratch
        for leader in range(len(out)):
            leader_values[leader, 0] = _compute_position_value(world, record, row, leader, leader, squared_range)
            out[leader] = 0.0
        for body in range(len(out), path.shape[1]):
            follower_value = spread(0.0)
            for leader in range(len(out)):
                dx, dy = path[row, body, X] - path[row, leader, X], path[row, body, Y] - path[row, leader, Y]
                is_sensed = squared_length(dx, dy) <= squared_range
                if any_lane(is_sensed):
                    if leader == 0 or squared_range < UNLIMITED:  # otherwise all leaders sense the same POIs
                        follower_value = _compute_position_value(world, record, row, leader, body, squared_range)
                    is_influenced = world.influences(record, row, leader, body)
                    value = where(is_influenced, max(follower_value, leader_values[leader, 0]), follower_value)
                    out[leader] += where(is_sensed, value, 0.0)


class EscortPotential(NamedTuple):
    """Φ = V · (1 − (max(a − influence_radius, 0) + b) / scale) for leader k, where V is the value of POI k mod pois.

    a is the distance from the leader to its nearest follower, and b the distance from that follower to the POI.
    """

    scale: float

    def evaluate(self, world: SwarmWorld, record: Record, row: int, out: LaneArray) -> None:
        path, pois = record.path, record.state.pois
        for leader in range(len(out)):
            poi, follower_distance, poi_distance = leader % len(pois.values), spread(INFINITY), spread(0.0)
            for body in range(len(out), path.shape[1]):
                x, y = path[row, body, X], path[row, body, Y]
                distance = length(x - path[row, leader, X], y - path[row, leader, Y])
                distance_to_poi = length(pois.positions[poi, X] - x, pois.positions[poi, Y] - y)
                poi_distance = where(distance < follower_distance, distance_to_poi, poi_distance)
                follower_distance = min(follower_distance, distance)
            remaining_distance = max(follower_distance - world.influence_radius, 0.0) + poi_distance
            out[leader] = pois.values[poi] * (1.0 - remaining_distance / self.scale)
