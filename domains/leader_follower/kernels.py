"""The leader-follower domain's kernels: reset, observation, motion and score."""

from typing import Any, NamedTuple

from domains.contract import Presence, Record, Terms, Tick, X, Y
from domains.lanes import (
    PI,
    Floats,
    LaneArray,
    Lanes,
    Mask,
    atan2,
    cos,
    kernel,
    length,
    sin,
    spread,
    squared_length,
    where,
)
from domains.leader_follower.boids import COHESION_RADIUS, DT, BoidState, compute_desired_velocities
from domains.leader_follower.follower_search import compute_leader_distances, find_available_follower
from domains.parts.neighbours import within
from domains.parts.pois.layout import PoiLayout
from domains.parts.pois.scoring import PoiRules, PoiState, compute_value_fraction
from domains.parts.robots.motion import HEADING, SPEED, UNICYCLE, Drive, Terrain, rotate
from domains.parts.robots.sensors import Sensors

#: Per unit of time: speed 10, acceleration 5 and turn rate π/2.
BOID_DRIVE = Drive(UNICYCLE, max_speed=10 * DT, max_acceleration=5 * DT * DT, max_turn_rate=PI / 2 * DT, noise=0.0)
NAVIGATION_INPUT_COUNT = 8
#: The metric "served" counts the followers within both this distance and the POI's radius.
SERVED_RADIUS = 5.0


class SwarmState(NamedTuple):
    """The mutable arrays of a block of leader-follower episodes."""

    bodies: LaneArray  # (leaders and then followers, channels)
    pois: PoiState
    boids: BoidState
    leader_distances: LaneArray  # (bodies,) scratch for `compute_leader_distances`
    entity_buffers: Any  # EntityBuffers, or an empty array with sector sensors


class SwarmWorld(NamedTuple):
    """The kernels of `LeaderFollower`."""

    leaders: int
    influence_radius: float
    navigation: bool
    starts: Floats  # (bodies, 3, 2) the low and high limit of the initial x, y and heading
    layout: PoiLayout
    rules: PoiRules
    sensors: Sensors
    drive: Drive
    follower_drive: Drive
    terrain: Terrain
    observer: Any  # a SectorObserver or an EntityObserver

    def reset(self, state: SwarmState, tick: Tick) -> None:
        self.terrain.sample_starts(state.bodies, self.starts, self.layout.get_key(tick))
        self.layout.sample_pois(state.pois, tick)

    def observe(self, state: SwarmState, tick: Tick, out: LaneArray) -> None:
        """Write the inputs of `observer`, and then any navigation inputs."""
        self.observer.read_bodies(self, state, tick.present, out)
        if self.navigation:
            self._write_navigation_inputs(state, tick, out[:, out.shape[1] - NAVIGATION_INPUT_COUNT :])
        self.sensors.apply_noise(out, tick, 0)

    def _write_navigation_inputs(self, state: SwarmState, tick: Tick, out: LaneArray) -> None:
        """Write each leader's navigation inputs. An offset r is encoded in the body frame as `r / (|r| + 5)`.

        Columns 0-1: the offset to its POI. 2: `5 / (|r| + 5)` for that offset. 3: its speed. 4-5: the offset to the
        nearest follower. 6-7: the offset to the nearest follower that no nearer leader influences.
        """
        bodies, leader_distances, squared_range = state.bodies, state.leader_distances, self.sensors.squared_range
        compute_leader_distances(bodies, self.leaders, tick.present, leader_distances)
        for leader in range(self.leaders):
            x, y = bodies[leader, X], bodies[leader, Y]
            cosine, sine = cos(bodies[leader, HEADING]), -sin(bodies[leader, HEADING])
            goal = state.pois.positions[leader % len(state.pois.values)]
            dx, dy = rotate(goal[X] - x, goal[Y] - y, cosine, sine)
            scale = 1.0 / (length(dx, dy) + COHESION_RADIUS)
            out[leader, 0], out[leader, 1] = dx * scale, dy * scale
            out[leader, 2], out[leader, 3] = COHESION_RADIUS * scale, bodies[leader, SPEED]
            for column, radius in ((4, 0.0), (6, self.influence_radius)):
                dx, dy = find_available_follower(bodies, self.leaders, leader, leader_distances, radius, squared_range)
                scale = 1.0 / (length(dx, dy) + COHESION_RADIUS)
                out[leader, column], out[leader, column + 1] = rotate(dx * scale, dy * scale, cosine, sine)

    def update_desired_velocities(self, state: SwarmState, tick: Tick, first_body: int) -> None:
        """Fill `state.boids.desired_velocities[first_body:]`."""
        compute_desired_velocities(state.bodies, tick.present, self.terrain.bounds, first_body, state.boids)

    def step(self, state: SwarmState, tick: Tick, actions: LaneArray) -> Mask:
        """Move all bodies. A follower turns towards its desired velocity, and brakes while that points backwards."""
        self.update_desired_velocities(state, tick, self.leaders)
        velocities = state.boids.desired_velocities
        for body in range(self.leaders, len(state.bodies)):
            heading = state.bodies[body, HEADING]
            forward, left = rotate(velocities[body, X], velocities[body, Y], cos(heading), -sin(heading))
            speed = where(forward >= 0.0, length(forward, left) * DT, 0.0)
            self.follower_drive.steer_body(self.terrain, state.bodies, body, atan2(left, forward), speed)
        self.drive.move_agents(0, len(actions), self.terrain, state.bodies, tick, actions)
        return False

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        self.rules.compute_score(record, record.state.pois, presence, out, record.state.pois.no_changes)

    def terms(self) -> Terms | None:
        return self.rules.make_terms(self)

    @kernel(inline=True)
    def influences(self, record: Record, row: int, agent: int, body: int) -> Mask:
        return within(record, row, agent, body, self.influence_radius)

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        out[0] = compute_value_fraction(record.state.pois, score)
        if len(out) > 1:
            out[1] = self._count_served_pois(record)

    def _count_served_pois(self, record: Record) -> Lanes:
        """Return the number of POIs that have at least `coupling` followers in range in every scored step."""
        path, pois, served_count = record.path, record.state.pois.positions, spread(0.0)
        for poi, coupling in enumerate(self.rules.coupling):
            squared_radius, min_count = min(self.rules.squared_radius[poi], SERVED_RADIUS**2), spread(coupling)
            for row in range(max(len(path) - self.rules.last_steps, 1), len(path)):
                follower_count = spread(0.0)
                for body in range(self.leaders, path.shape[1]):
                    squared_distance = squared_length(
                        path[row, body, X] - pois[poi, X], path[row, body, Y] - pois[poi, Y]
                    )
                    follower_count += where(squared_distance <= squared_radius, 1.0, 0.0)
                min_count = min(min_count, follower_count)
            served_count += where(min_count == coupling, 1.0, 0.0)
        return served_count
