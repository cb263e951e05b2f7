"""Potentials for dogs, each in [0, 1], and the state abstraction of the plan-based potentials."""

from typing import NamedTuple

from domains.contract import Record, X, Y
from domains.lanes import PI, LaneArray, Lanes, atan2, cos, floor, kernel, length, sin, spread, where, wrap_angle
from domains.shepherding.kernels import HerdWorld

#: The bin counts of an abstract state: the flock's distance to the goal, the dog's angle around the flock, its distance
#: from the flock, and whether the flock is scattered.
STATE_BINS = (24, 6, 5, 2)


@kernel
def _measure_flock(world: HerdWorld, bodies: LaneArray) -> tuple[Lanes, Lanes, Lanes]:
    """Return x and y of the flock's centre, and its radius."""
    sheep = bodies[world.dogs :]
    x = y = radius = spread(0.0)
    for index in range(len(sheep)):
        x, y = x + sheep[index, X] / len(sheep), y + sheep[index, Y] / len(sheep)
    for index in range(len(sheep)):
        radius = max(radius, length(sheep[index, X] - x, sheep[index, Y] - y))
    return x, y, radius


@kernel
def _compute_polar_position(world: HerdWorld, bodies: LaneArray, dog: int, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """Return the dog's `|angle| / π` and distance about the flock's centre (x, y). Angle 0 is opposite its goal."""
    goal = world.goals[dog % len(world.goals)]
    dx, dy = bodies[dog, X] - x, bodies[dog, Y] - y
    return abs(wrap_angle(atan2(dy, dx) - atan2(y - goal[Y], x - goal[X]))) / PI, length(dx, dy)


class BehindPotential(NamedTuple):
    """`Φ = (1 − |angle| / π) · min(radius / distance, 1)`: highest directly behind the flock, within `radius`."""

    radius: float

    def evaluate(self, world: HerdWorld, record: Record, row: int, out: LaneArray) -> None:
        x, y, _ = _measure_flock(world, record.path[row])
        for dog in range(len(out)):
            angle, distance = _compute_polar_position(world, record.path[row], dog, x, y)
            out[dog] = (1.0 - angle) * self.radius / max(distance, self.radius)


class RolePotential(NamedTuple):
    """Φ = radius / (radius + distance to the dog's target). The targets span a 90° arc behind the flock."""

    radius: float

    def evaluate(self, world: HerdWorld, record: Record, row: int, out: LaneArray) -> None:
        x, y, _ = _measure_flock(world, record.path[row])
        for dog in range(len(out)):
            goal = world.goals[dog % len(world.goals)]
            position = record.path[row, dog]
            angle = atan2(y - goal[Y], x - goal[X]) + PI / 2 * ((dog + 0.5) / len(out) - 0.5)
            distance = length(x + self.radius * cos(angle) - position[X], y + self.radius * sin(angle) - position[Y])
            out[dog] = self.radius / (self.radius + distance)


class GatheredPotential(NamedTuple):
    """Φ = min(radius / the flock's radius, 1), for all dogs."""

    radius: float

    def evaluate(self, world: HerdWorld, record: Record, row: int, out: LaneArray) -> None:
        compactness = self.radius / max(_measure_flock(world, record.path[row])[2], self.radius)
        for dog in range(len(out)):
            out[dog] = compactness


class StateAbstraction(NamedTuple):
    """Writes each dog's abstract state, as a flat index into an array of shape `STATE_BINS`."""

    distance_bin_width: float

    def evaluate(self, world: HerdWorld, record: Record, row: int, out: LaneArray) -> None:
        x, y, radius = _measure_flock(world, record.path[row])
        goal_distance = world.measure_progress(record.path[row, world.dogs :])[0]
        goal_bin = min(floor(goal_distance / world.size * 10), STATE_BINS[0] - 1)
        scattered_bin = where(radius > world.gathered_radius, 1.0, 0.0)
        for dog in range(len(out)):
            angle, distance = _compute_polar_position(world, record.path[row], dog, x, y)
            angle_bin = min(floor(angle * STATE_BINS[1]), STATE_BINS[1] - 1)
            distance_bin = min(floor(distance / self.distance_bin_width), STATE_BINS[2] - 1)
            index = (goal_bin * STATE_BINS[1] + angle_bin) * STATE_BINS[2] + distance_bin
            out[dog] = index * STATE_BINS[3] + scattered_bin
