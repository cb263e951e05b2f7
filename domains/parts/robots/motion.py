"""Robot kinematics, and collisions with walls and obstacles. Speeds are per step, and angles in radians."""

from typing import NamedTuple

from domains.contract import Tick, X, Y
from domains.lanes import (
    Floats,
    LaneArray,
    Lanes,
    Mask,
    any_lane,
    atan2,
    clip,
    cos,
    formula,
    kernel,
    length,
    sin,
    spread,
    sqrt,
    squared_length,
    uniform,
    where,
    wrap_angle,
)

#: The channels after X and Y of a body that has an orientation.
HEADING, SPEED, TURN_RATE = 2, 3, 4
#: Drive modes. The two actions are: a step along each world axis; a step of limited length, forward and to the left;
#: a turn rate and a speed; the speeds of the left and right wheel.
WORLD_STEP, BODY_STEP, UNICYCLE, DIFFERENTIAL = range(4)
#: The column after X and Y of an obstacle.
RADIUS = 2
#: The first counters of `Tick.normal` for each noise source. Lower counters are reserved for the domains.
ACTUATOR_NOISE_COUNTER, SENSOR_NOISE_COUNTER = 8, 10
_START_STREAM, _HEADING_COUNTER = 0, -1
#: Validation ensures that at least half of each start region is free, so rejection sampling fails with p ≤ 2⁻⁶⁴.
_MAX_START_ATTEMPTS = 64


@formula
def rotate(x: Lanes, y: Lanes, cosine: Lanes, sine: Lanes) -> tuple[Lanes, Lanes]:
    """Rotate (x, y) counter-clockwise. With `sine` negated, this converts from the world frame to the body frame."""
    return x * cosine - y * sine, x * sine + y * cosine


class Terrain(NamedTuple):
    """The map's walls and circular obstacles."""

    bounds: Floats  # (X and Y, minimum and maximum)
    obstacles: Floats  # (obstacles, 3) x, y, radius

    def is_blocked(self, x: Lanes, y: Lanes, dx: Lanes, dy: Lanes) -> Mask:
        """Return whether the segment from (x, y) to (x + dx, y + dy) intersects an obstacle."""
        intersects = spread(0.0) > 0.0
        for obstacle in self.obstacles:
            ox, oy = obstacle[X] - x, obstacle[Y] - y
            fraction = clip((ox * dx + oy * dy) / (squared_length(dx, dy) + 1e-30), 0.0, 1.0)
            intersects |= squared_length(fraction * dx - ox, fraction * dy - oy) < obstacle[RADIUS] * obstacle[RADIUS]
        return intersects

    @kernel(inline=True)
    def move_body(self, bodies: LaneArray, body: int, dx: Lanes, dy: Lanes) -> None:
        """Displace `body` by (dx, dy), as far as walls and obstacles allow."""
        x, y = bodies[body, X], bodies[body, Y]
        if len(self.obstacles):
            bodies[body, X], bodies[body, Y] = self._resolve_collisions(x, y, dx, dy)
        else:
            bodies[body, X], bodies[body, Y] = self._clip_to_bounds(x + dx, y + dy)

    @kernel(inline=True)
    def move_along_axes(self, bodies: LaneArray, actions: LaneArray, max_speed: float) -> None:
        """Move all `bodies` in a branch-free loop: the fast path for `WORLD_STEP` without obstacles or noise."""
        for axis in (X, Y):
            low, high = self.bounds[axis, 0], self.bounds[axis, 1]
            for body in range(len(bodies)):
                bodies[body, axis] = clip(
                    bodies[body, axis] + clip(actions[body, axis], -1.0, 1.0) * max_speed, low, high
                )

    @kernel(inline=True)
    def _clip_to_bounds(self, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
        return clip(x, self.bounds[X, 0], self.bounds[X, 1]), clip(y, self.bounds[Y, 0], self.bounds[Y, 1])

    @kernel(inline=False)
    def _resolve_collisions(self, x: Lanes, y: Lanes, dx: Lanes, dy: Lanes) -> tuple[Lanes, Lanes]:
        """Return the new position. The component of the step beyond an obstacle's tangent is removed, so it slides."""
        step_length, is_near_obstacle = length(dx, dy), False
        for obstacle in self.obstacles:
            ox, oy, radius = obstacle[X] - x, obstacle[Y] - y, obstacle[RADIUS] * 1.001
            if any_lane(squared_length(ox, oy) < (radius + step_length) * (radius + step_length)):
                distance, is_near_obstacle = sqrt(squared_length(ox, oy)), True
                penetration = (ox * dx + oy * dy) / distance - max(distance - radius, 0.0)
                correction = where((penetration > 0.0) & (distance < radius + step_length), penetration / distance, 0.0)
                dx, dy = dx - correction * ox, dy - correction * oy
        new_x, new_y = self._clip_to_bounds(x + dx, y + dy)
        if not is_near_obstacle:
            return new_x, new_y
        is_blocked = self.is_blocked(x, y, new_x - x, new_y - y)  # between two obstacles, or an obstacle and a wall
        return where(is_blocked, x, new_x), where(is_blocked, y, new_y)

    @kernel(inline=False)
    def sample_starts(self, bodies: LaneArray, start_ranges: Floats, key: Lanes) -> None:
        """Initialise each body at rest, uniformly within its (x, y, heading) ranges and outside all obstacles."""
        for body in range(len(bodies)):
            ranges = start_ranges[body]
            x = y = spread(0.0)
            is_rejected = spread(1.0) > 0.0
            for attempt in range(_MAX_START_ATTEMPTS):
                x = where(is_rejected, _sample_start(ranges[X], key, body, 2 * attempt), x)
                y = where(is_rejected, _sample_start(ranges[Y], key, body, 2 * attempt + 1), y)
                is_rejected = self.is_blocked(x, y, spread(0.0), spread(0.0))
                if not any_lane(is_rejected):
                    break
            bodies[body, X], bodies[body, Y] = x, y
            if bodies.shape[1] > HEADING:
                heading = _sample_start(ranges[HEADING], key, body, _HEADING_COUNTER)
                bodies[body, HEADING], bodies[body, SPEED], bodies[body, TURN_RATE] = heading, 0.0, 0.0


@kernel(inline=True)
def _sample_start(limits: Floats, key: Lanes, body: int, counter: int) -> Lanes:
    return limits[0] + (limits[1] - limits[0]) * uniform(key, _START_STREAM, body, counter)


class Drive(NamedTuple):
    """Converts a robot's two actions into motion."""

    mode: int  # WORLD_STEP, BODY_STEP, UNICYCLE or DIFFERENTIAL
    max_speed: float
    max_acceleration: float  # of the body for UNICYCLE, of each wheel for DIFFERENTIAL
    max_turn_rate: float
    noise: float  # the standard deviation of the noise added to each action

    @kernel(inline=True)
    def move_agents(
        self, start: int, end: int, terrain: Terrain, bodies: LaneArray, tick: Tick, actions: LaneArray
    ) -> None:
        """Apply the actions of the agents in [`start`, `end`)."""
        if self.mode == WORLD_STEP and not self.noise and not len(terrain.obstacles):
            terrain.move_along_axes(bodies[start:end], actions[start:end], self.max_speed)
            return
        for agent in range(start, end):
            a, b = actions[agent, 0], actions[agent, 1]
            if self.noise:
                a += self.noise * tick.normal(agent, ACTUATOR_NOISE_COUNTER)
                b += self.noise * tick.normal(agent, ACTUATOR_NOISE_COUNTER + 1)
            a, b = clip(a, -1.0, 1.0), clip(b, -1.0, 1.0)
            if self.mode == WORLD_STEP:
                terrain.move_body(bodies, agent, a * self.max_speed, b * self.max_speed)
            else:
                self._move_oriented_agent(terrain, bodies, agent, a, b)

    @kernel(inline=False)
    def _move_oriented_agent(self, terrain: Terrain, bodies: LaneArray, agent: int, a: Lanes, b: Lanes) -> None:
        if self.mode == BODY_STEP:
            scale = self.max_speed / max(length(a, b), 1.0)
            heading = bodies[agent, HEADING]
            dx, dy = rotate(a * scale, b * scale, cos(heading), sin(heading))
            terrain.move_body(bodies, agent, dx, dy)
        elif self.mode == UNICYCLE:
            self.steer_body(terrain, bodies, agent, a * self.max_turn_rate, b * self.max_speed)
        else:
            half_base = self.max_speed / self.max_turn_rate
            speed, wheel_offset = bodies[agent, SPEED], bodies[agent, TURN_RATE] * half_base
            left = self._limit_acceleration(speed - wheel_offset, a * self.max_speed)
            right = self._limit_acceleration(speed + wheel_offset, b * self.max_speed)
            _integrate_pose(terrain, bodies, agent, (right - left) / (2 * half_base), (left + right) / 2)

    @kernel(inline=True)
    def _limit_acceleration(self, speed: Lanes, target_speed: Lanes) -> Lanes:
        return speed + clip(target_speed - speed, -self.max_acceleration, self.max_acceleration)

    def steer_body(self, terrain: Terrain, bodies: LaneArray, body: int, turn_rate: Lanes, speed: Lanes) -> None:
        """Move `body` forward with `turn_rate` and `speed`, both clamped to the drive's limits."""
        speed = self._limit_acceleration(bodies[body, SPEED], clip(speed, 0.0, self.max_speed))
        _integrate_pose(terrain, bodies, body, clip(turn_rate, -self.max_turn_rate, self.max_turn_rate), speed)

    def compute_actions(self, forward: Lanes, left: Lanes) -> tuple[Lanes, Lanes]:
        """Return the actions that approximate a displacement in the body frame. Hand-coded teams use this."""
        if self.mode in (WORLD_STEP, BODY_STEP):
            scale = 1.0 / max(length(forward, left), self.max_speed)
            return forward * scale, left * scale
        speed_fraction = min(length(forward, left) / self.max_speed, 1.0)
        angle = atan2(left, forward)
        if self.mode == UNICYCLE:
            return clip(angle / self.max_turn_rate, -1.0, 1.0), where(forward > 0.0, speed_fraction, 0.0)
        # A proportional gain of 0.3 does not overshoot.
        rotation = clip(angle * 0.3 / self.max_turn_rate, -1.0, 1.0) * min(4.0 * speed_fraction, 1.0)
        translation = speed_fraction * max(cos(angle), 0.0) * (1.0 - abs(rotation))
        return translation - rotation, translation + rotation


@kernel(inline=True)
def _integrate_pose(terrain: Terrain, bodies: LaneArray, body: int, turn_rate: Lanes, speed: Lanes) -> None:
    heading = wrap_angle(bodies[body, HEADING] + turn_rate)
    bodies[body, HEADING], bodies[body, SPEED], bodies[body, TURN_RATE] = heading, speed, turn_rate
    terrain.move_body(bodies, body, speed * cos(heading), speed * sin(heading))
