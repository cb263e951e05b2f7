"""Finds a leader's nearest available follower. A follower is assigned to its nearest leader within a radius."""

from domains.contract import X, Y
from domains.lanes import LaneArray, Lanes, kernel, spread, squared_length, where
from domains.parts.neighbours import INFINITY


@kernel
def compute_leader_distances(bodies: LaneArray, leader_count: int, present: LaneArray, out: LaneArray) -> None:
    """Write `out[follower]`: the squared distance to the nearest leader that is present."""
    for follower in range(leader_count, len(bodies)):
        min_squared_distance = spread(INFINITY)
        for leader in range(leader_count):
            squared_distance = squared_length(
                bodies[follower, X] - bodies[leader, X], bodies[follower, Y] - bodies[leader, Y]
            )
            min_squared_distance = min(min_squared_distance, where(present[leader] > 0.0, squared_distance, INFINITY))
        out[follower] = min_squared_distance


@kernel
def find_available_follower(
    bodies: LaneArray, leader_count: int, leader: int, leader_distances: LaneArray, radius: float, squared_range: float
) -> tuple[Lanes, Lanes]:
    """Return the offset from `leader` to the nearest follower in range, or (0, 0) if there is none.

    Followers with a nearer leader within `radius` are skipped. `leader_distances` is from `compute_leader_distances`.
    """
    min_squared_distance, offset_x, offset_y = spread(squared_range), spread(0.0), spread(0.0)
    for follower in range(leader_count, len(bodies)):
        dx, dy = bodies[follower, X] - bodies[leader, X], bodies[follower, Y] - bodies[leader, Y]
        squared_distance = squared_length(dx, dy)
        is_best = (squared_distance < min_squared_distance) & (
            leader_distances[follower] >= min(squared_distance, radius * radius)
        )
        min_squared_distance = where(is_best, squared_distance, min_squared_distance)
        offset_x, offset_y = where(is_best, dx, offset_x), where(is_best, dy, offset_y)
    return offset_x, offset_y
