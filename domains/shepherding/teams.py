"""Five hand-coded teams for any number of dogs. They differ in each dog's target position relative to the flock."""

from typing import ClassVar, NamedTuple

from domains.contract import Domain, Policy, Tick
from domains.lanes import (
    PI,
    Integers,
    LaneArray,
    Lanes,
    atan2,
    clip,
    cos,
    length,
    sin,
    spread,
    squared_length,
    unit,
    where,
    wrap_angle,
)
from domains.parts.robots.motion import rotate
from domains.settings import NonNegative, Number, Positive, Settings
from domains.shepherding.kernels import HerdState, HerdWorld
from domains.shepherding.percepts import CENTRE, FARTHEST_SHEEP, GOAL, NEAREST_SHEEP
from domains.shepherding.sheep import SEPARATION_RADIUS

DRIVE_STRAIGHT, COLLECT_AND_DRIVE, ZIGZAG, V_FORMATION, CIRCLE = range(5)


class _HerdingPolicy(NamedTuple):
    """The kernels of all five teams. The fields are the settings of `_HandCodedTeam` and `ZigZag`."""

    style: int
    standoff: float
    stop_distance: float
    spacing: float
    clearance: float
    lead: float
    noise: float
    avoidance: float
    swerve: float
    approach: float
    swing: float
    period: float

    def begin(self, teams: Integers) -> None:
        pass

    def _compute_target(
        self, world: HerdWorld, sheep_count: int, percepts: LaneArray, slot: float, step: int
    ) -> tuple[Lanes, Lanes]:
        """Return a dog's target relative to the flock's centre. `slot` is its index from the formation's middle."""
        back_x, back_y = unit(-percepts[GOAL], -percepts[GOAL + 1])
        farthest_x, farthest_y = percepts[FARTHEST_SHEEP], percepts[FARTHEST_SHEEP + 1]
        flock_radius = length(farthest_x, farthest_y)
        distance = spread(self.standoff * SEPARATION_RADIUS * sheep_count**0.5)
        angle = slot * self.spacing + self.swing * sin(2 * PI * step / self.period)
        angle += self.approach * min(length(percepts[GOAL], percepts[GOAL + 1]) / world.size, 1.0)
        if self.style == CIRCLE:
            distance = flock_radius + self.standoff * SEPARATION_RADIUS * 3
        elif self.style == V_FORMATION:  # two straight lines at 45° to the direction of the goal
            distance /= cos(angle) + abs(sin(angle))
        x, y = rotate(back_x * distance, back_y * distance, cos(angle), sin(angle))
        if self.style == COLLECT_AND_DRIVE and 0 <= slot < 1:  # the middle dog moves behind the farthest sheep
            is_scattered = flock_radius > world.gathered_radius
            scale = 1.0 + SEPARATION_RADIUS / max(flock_radius, 1e-6)
            x, y = where(is_scattered, farthest_x * scale, x), where(is_scattered, farthest_y * scale, y)
        return x, y

    def act(self, world: HerdWorld, state: HerdState, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        goal_count = len(world.goals)
        for dog in range(world.dogs):
            percepts = state.percepts[dog]
            last_index = (world.dogs - 1 - dog % goal_count) // goal_count  # among the dogs that share its goal
            slot = dog // goal_count - last_index / 2
            x, y = self._compute_target(world, len(state.sheep_scratch) // goal_count, percepts, slot, tick.step)
            if self.clearance:  # move around the flock, not through it
                current_angle = atan2(-percepts[CENTRE + 1], -percepts[CENTRE])
                remaining_angle = wrap_angle(atan2(y, x) - current_angle)
                next_angle = current_angle + clip(remaining_angle, -self.lead, self.lead)
                radius = where(abs(remaining_angle) > self.lead, self.clearance, length(x, y))
                x, y = radius * cos(next_angle), radius * sin(next_angle)
            senses_no_sheep = squared_length(percepts[NEAREST_SHEEP], percepts[NEAREST_SHEEP + 1]) == 0.0
            x, y = unit(
                where(senses_no_sheep, -percepts[GOAL], percepts[CENTRE] + x),
                where(senses_no_sheep, -percepts[GOAL + 1], percepts[CENTRE + 1] + y),
            )
            for sector, reading in enumerate(state.obstacle_readings[dog]):
                angle = 2 * PI * (sector + 0.5) / world.sensors.sectors
                avoid_x, avoid_y = rotate(-self.avoidance * reading, self.swerve * reading, cos(angle), sin(angle))
                x, y = x + avoid_x, y + avoid_y
            noise_angle = 2 * PI * tick.uniform(dog, 0)
            x, y = unit(x + self.noise * cos(noise_angle), y + self.noise * sin(noise_angle))
            sheep_distance = length(percepts[NEAREST_SHEEP], percepts[NEAREST_SHEEP + 1])
            speed = where(senses_no_sheep | (sheep_distance >= self.stop_distance), world.drive.max_speed, 0.0)
            actions[dog, 0], actions[dog, 1] = world.drive.compute_actions(x * speed, y * speed)


class _HandCodedTeam(Settings):
    """The shared settings of the hand-coded teams. A dog that senses no sheep moves away from its goal."""

    #: The index of the rule that computes the dogs' targets.
    style: ClassVar[int]
    #: The distance of a dog's target behind the flock's centre, in units of 2√sheep.
    standoff: NonNegative = 1.0
    #: A dog stops while a sheep is nearer than this distance.
    stop_distance: NonNegative = 6.0
    #: The angle between the targets of adjacent dogs about the flock's centre, in radians.
    spacing: Number = 0.4
    #: The radius of the circle on which a dog moves around the flock to its target. With 0, it moves straight.
    clearance: NonNegative = 0.0
    #: The look-ahead angle on that circle, in radians.
    lead: Positive = 0.8
    #: The weight of a random unit vector that is added to the dog's direction.
    noise: NonNegative = 0.3
    #: The weight of the direction away from a sensed obstacle.
    avoidance: NonNegative = 0.0
    #: The weight of the clockwise direction around a sensed obstacle.
    swerve: Number = 0.0
    #: An angle in radians, times min(goal distance / size, 1), added to all targets to curve the flock's path.
    approach: Number = 0.0

    def policy(self, domain: Domain) -> Policy:
        """Build the team's kernels.

        Args:
            domain: The domain in which the team acts.

        Returns:
            The policy of all dogs.

        Raises:
            ValueError: If `domain` is not a `Shepherding`.
        """
        if not isinstance(domain.world(0), HerdWorld):
            raise ValueError(f"{type(self).__name__}: domain must be a Shepherding; got {type(domain).__name__}")
        return _HerdingPolicy(self.style, **{"swing": 0.0, "period": 1.0} | dict(self))


class DriveStraight(_HandCodedTeam):
    """A hand-coded `Shepherding` team that stays behind the flock, on the line from the goal through its centre."""

    style: ClassVar = DRIVE_STRAIGHT


class CollectAndDrive(_HandCodedTeam):
    """The hand-coded `Shepherding` team of Strömbom et al. (2014).

    While the flock is scattered, one dog collects the farthest sheep. Otherwise all drive the flock towards the goal.
    """

    style: ClassVar = COLLECT_AND_DRIVE


class ZigZag(_HandCodedTeam):
    """A hand-coded `Shepherding` team that drives the flock while oscillating from side to side behind it."""

    style: ClassVar = ZIGZAG
    #: The amplitude of the oscillation, in radians about the flock's centre.
    swing: Number = 0.5
    #: The period of the oscillation, in steps.
    period: Positive = 40.0


class VFormation(ZigZag):
    """A hand-coded `Shepherding` team that oscillates along a V that opens towards the goal."""

    style: ClassVar = V_FORMATION
    #: The distance of the V's tip behind the flock's centre, in units of 2√sheep.
    standoff: NonNegative = 1.5
    #: The angle between the targets of adjacent dogs about the flock's centre, in radians.
    spacing: Number = 0.6


class Circle(_HandCodedTeam):
    """A hand-coded `Shepherding` team that lines up behind the flock, 6 · `standoff` outside its farthest sheep."""

    style: ClassVar = CIRCLE
    #: The radius of the circle on which a dog moves around the flock to its target. With 0, it moves straight.
    clearance: NonNegative = 30.0
