"""A dog's percepts: five vectors in its body frame (forward, left). A vector is zero if its source is out of range.

Learned and hand-coded dogs receive the same percepts, with the same range and noise.
"""

from domains.contract import Tick, X, Y
from domains.lanes import Floats, LaneArray, Lanes, atan2, cos, kernel, length, sin, spread, squared_length, where
from domains.parts.neighbours import INFINITY
from domains.parts.robots.motion import HEADING, rotate

#: The first column of each vector: from the dog to the centre of the sheep that it senses; from that centre to the
#: dog's goal, and to the farthest of those sheep; from the dog to the nearest sheep, and to the nearest other dog.
CENTRE, GOAL, FARTHEST_SHEEP, NEAREST_SHEEP, NEAREST_DOG = range(0, 10, 2)
PERCEPT_NAMES = ("flock centre", "goal", "farthest sheep", "nearest sheep", "nearest dog")
PERCEPT_COUNT = 10


@kernel
def _select_sheep_for_goal(sheep: LaneArray, goals: Floats, goal: int, out: LaneArray) -> None:
    """Write 1 for each sheep whose margin is at least the flock's mean, and 0 for the others.

    A sheep's margin is its distance to the nearest other goal minus its distance to `goal`.
    """
    mean_margin = spread(0.0)
    for index in range(len(sheep)):
        x, y, other_distance = sheep[index, X], sheep[index, Y], spread(INFINITY)
        for other in range(len(goals)):
            if other != goal:
                other_distance = min(other_distance, length(goals[other, X] - x, goals[other, Y] - y))
        out[index] = other_distance - length(goals[goal, X] - x, goals[goal, Y] - y)
        mean_margin += out[index] / len(sheep)
    for index in range(len(sheep)):
        out[index] = where(out[index] >= mean_margin, 1.0, 0.0)


@kernel
def _find_nearest_offset(
    bodies: LaneArray, present: LaneArray, excluded_body: int, x: Lanes, y: Lanes, squared_range: float
) -> tuple[Lanes, Lanes]:
    """Return the offset from (x, y) to the nearest present body in range, or (0, 0) if there is none."""
    min_squared_distance, offset_x, offset_y = spread(squared_range), spread(0.0), spread(0.0)
    for body in range(len(bodies)):
        if body != excluded_body:
            dx, dy = bodies[body, X] - x, bodies[body, Y] - y
            is_nearest = (squared_length(dx, dy) <= min_squared_distance) & (present[body] > 0.0)
            min_squared_distance = where(is_nearest, squared_length(dx, dy), min_squared_distance)
            offset_x, offset_y = where(is_nearest, dx, offset_x), where(is_nearest, dy, offset_y)
    return offset_x, offset_y


@kernel(inline=False)
def compute_percepts(
    bodies: LaneArray,
    dog: int,
    goals: Floats,
    squared_range: float,
    faces_flock: bool,
    tick: Tick,
    weights: LaneArray,
    out: LaneArray,
) -> None:
    """Write one dog's percepts into `out`. If `faces_flock`, first turn the dog towards the sheep that it senses.

    With several goals, the centre and the farthest sheep are computed over the sheep selected for the dog's goal.
    `weights`, (sheep,), is scratch.
    """
    dog_count, goal = len(bodies) - len(weights), dog % len(goals)
    sheep, x, y = bodies[dog_count:], bodies[dog, X], bodies[dog, Y]
    if len(goals) > 1:
        _select_sheep_for_goal(sheep, goals, goal, weights)
    sensed_count, sum_x, sum_y = spread(0.0), spread(0.0), spread(0.0)
    for index in range(len(sheep)):
        dx, dy = sheep[index, X] - x, sheep[index, Y] - y
        is_selected = weights[index] if len(goals) > 1 else spread(1.0)
        weights[index] = weight = where(squared_length(dx, dy) <= squared_range, is_selected, 0.0)
        sensed_count, sum_x, sum_y = sensed_count + weight, sum_x + weight * dx, sum_y + weight * dy
    centre_x, centre_y = x + sum_x / max(sensed_count, 1.0), y + sum_y / max(sensed_count, 1.0)
    max_squared_distance, farthest_x, farthest_y = spread(0.0), spread(0.0), spread(0.0)
    for index in range(len(sheep)):
        dx, dy = sheep[index, X] - centre_x, sheep[index, Y] - centre_y
        squared_distance = weights[index] * squared_length(dx, dy)
        farthest_x, farthest_y = (
            where(squared_distance > max_squared_distance, dx, farthest_x),
            where(squared_distance > max_squared_distance, dy, farthest_y),
        )
        max_squared_distance = max(max_squared_distance, squared_distance)
    out[CENTRE], out[CENTRE + 1] = centre_x - x, centre_y - y
    out[GOAL], out[GOAL + 1] = goals[goal, X] - centre_x, goals[goal, Y] - centre_y
    out[FARTHEST_SHEEP], out[FARTHEST_SHEEP + 1] = farthest_x, farthest_y
    dogs, sheep_present = bodies[:dog_count], tick.present[dog_count:]
    out[NEAREST_SHEEP], out[NEAREST_SHEEP + 1] = _find_nearest_offset(sheep, sheep_present, -1, x, y, squared_range)
    out[NEAREST_DOG], out[NEAREST_DOG + 1] = _find_nearest_offset(dogs, tick.present, dog, x, y, squared_range)
    if faces_flock:
        bodies[dog, HEADING] = where(sensed_count > 0.0, atan2(sum_y, sum_x), bodies[dog, HEADING])
    cosine, sine = cos(bodies[dog, HEADING]), sin(bodies[dog, HEADING])
    for column in range(0, PERCEPT_COUNT, 2):
        out[column], out[column + 1] = rotate(out[column], out[column + 1], cosine, -sine)
