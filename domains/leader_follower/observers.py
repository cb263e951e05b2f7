"""The two sensor models of leaders. `SwarmWorld.observer` is one of them."""

from typing import Any, NamedTuple

from domains.contract import X, Y
from domains.lanes import LaneArray, cos, kernel, length, sin, unsigned
from domains.parts.robots.entity_sensors import VALUE, EntitySensors, SensedGroup
from domains.parts.robots.motion import HEADING, SPEED, rotate

#: `EntityLayout.scale`: the radius within which boids attract each other.
ENTITY_SCALE = 5.0
#: With `sense_velocity`, the indices in a follower's slot of its velocity along the leader's heading, and away from it.
_FORWARD_VELOCITY, _RADIAL_VELOCITY = VALUE + 1, VALUE + 2
#: The velocity input of a follower at its maximum speed.
_MAX_VELOCITY_INPUT = 4.0


def list_sensed_groups(domain: Any) -> list[SensedGroup]:
    """Return the groups of a `LeaderFollower`, in the order in which `EntityObserver` writes them."""
    velocity_features = (_FORWARD_VELOCITY, _RADIAL_VELOCITY) if domain.sense_velocity else ()
    return [
        SensedGroup("POI", domain.pois, features=(VALUE,)),
        SensedGroup("leader", domain.leaders, includes_agent=True),
        SensedGroup("follower", domain.followers, features=velocity_features),
        *([SensedGroup("obstacle", len(domain.obstacles), features=(VALUE,))] if domain.obstacles else []),
    ]


class SectorObserver(NamedTuple):
    """Writes one ring each for POIs, boids (including leaders) and obstacles."""

    # Distances are divided by these units, which keeps readings near 1 on a large map.
    poi_distance_unit: float = 10.0
    boid_distance_unit: float = 3.0

    def read_bodies(self, world: Any, state: Any, present: LaneArray, out: LaneArray) -> None:
        leaders, pois, sensors = state.bodies[: world.leaders], state.pois, world.sensors
        poi_count = len(pois.values)
        sensors.read_scaled_sources(leaders, pois.positions, pois.values, out, 0, poi_count, self.poi_distance_unit)
        sensors.read_scaled_sources(leaders, state.bodies, present, out, sensors.sectors, 0, self.boid_distance_unit)
        if len(world.terrain.obstacles):
            sensors.read_obstacles(leaders, world.terrain, out, 2 * sensors.sectors, self.boid_distance_unit)


class EntityObserver(NamedTuple):
    """Writes the leader's forward axis (1, 0), its speed, and the groups of entities."""

    sensors: EntitySensors
    senses_velocity: bool

    def read_bodies(self, world: Any, state: Any, present: LaneArray, out: LaneArray) -> None:
        sensors, buffers, pois, count = self.sensors, state.entity_buffers, state.pois, world.leaders
        leaders, followers = state.bodies[:count], state.bodies[count:]
        for leader in range(count):
            out[leader, 0], out[leader, 1], out[leader, 2] = 1.0, 0.0, leaders[leader, SPEED] / world.drive.max_speed
        column = sensors.read_points(buffers, leaders, pois.positions, pois.values, len(pois.values), out, 3)
        column = sensors.read_points(buffers, leaders, leaders, present[:count], 0, out, column)
        if self.senses_velocity:
            column = self._read_moving_followers(world, state, present[count:], out, column)
        else:
            column = sensors.read_points(buffers, leaders, followers, present[count:], len(followers), out, column)
        if len(world.terrain.obstacles):
            sensors.read_obstacles(buffers, leaders, world.terrain, out, column)

    @kernel(inline=False)
    def _read_moving_followers(self, world: Any, state: Any, present: LaneArray, out: LaneArray, column: int) -> int:
        """Read the followers with their velocities from `out[leader, column]`, and return the next column."""
        buffers, leaders, followers = state.entity_buffers, state.bodies[: world.leaders], state.bodies[world.leaders :]
        stride, count = _RADIAL_VELOCITY + 1, len(followers)
        for index, follower in enumerate(followers):  # the two features hold the world-frame velocity at first
            source, heading = buffers.sources[index], follower[HEADING]
            speed = follower[SPEED] * (_MAX_VELOCITY_INPUT / world.follower_drive.max_speed)
            source[X], source[Y], source[VALUE] = follower[X], follower[Y], present[index]
            source[_FORWARD_VELOCITY], source[_RADIAL_VELOCITY] = speed * cos(heading), speed * sin(heading)
        next_column = self.sensors.read_sources(buffers, leaders, count, stride, count, out, column)
        for index, leader in enumerate(leaders):
            cosine, sine = cos(leader[HEADING]), -sin(leader[HEADING])
            for start in range(column, next_column, stride):
                slot = out[index][unsigned(start) :]
                forward, left = rotate(slot[_FORWARD_VELOCITY], slot[_RADIAL_VELOCITY], cosine, sine)
                radial = (forward * slot[X] + left * slot[Y]) / max(length(slot[X], slot[Y]), 1e-6)
                slot[_FORWARD_VELOCITY], slot[_RADIAL_VELOCITY] = forward, radial
        return next_column
