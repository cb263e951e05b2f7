"""The shepherding domain's kernels: reset, observation, termination and score."""

from typing import Any, NamedTuple

from domains.contract import Presence, Record, Tick, X, Y
from domains.lanes import Floats, LaneArray, Lanes, Mask, any_lane, fill, kernel, length, spread, squared_length, where
from domains.parts.neighbours import INFINITY
from domains.parts.robots.motion import Drive, Terrain
from domains.parts.robots.sensors import Sensors
from domains.shepherding.percepts import PERCEPT_COUNT, compute_percepts
from domains.shepherding.sheep import Flock, FlockState

OBJECTIVES = ("time", "distance", "in_goal")
TIME, DISTANCE, IN_GOAL = range(3)
GOAL_RADIUS = 10.0
_OBSTACLE_DISTANCE_UNIT = 5.0


class HerdState(NamedTuple):
    """The mutable arrays of a block of shepherding episodes."""

    bodies: LaneArray  # (dogs and then sheep, channels)
    flock: FlockState
    percepts: LaneArray  # (dogs, PERCEPT_COUNT)
    obstacle_readings: LaneArray  # (dogs, sectors), or (dogs, 0) without obstacles
    sheep_scratch: LaneArray  # (sheep,)
    entity_buffers: Any  # EntityBuffers, or an empty array with the standard sensors


@kernel(inline=True)
def find_nearest_goal(goals: Floats, body: LaneArray) -> Lanes:
    """Return the index of the goal nearest to `body`."""
    nearest_goal, min_squared_distance = spread(0.0), spread(INFINITY)
    for goal in range(len(goals)):
        squared_distance = squared_length(goals[goal, X] - body[X], goals[goal, Y] - body[Y])
        nearest_goal, min_squared_distance = (
            where(squared_distance < min_squared_distance, goal, nearest_goal),
            min(min_squared_distance, squared_distance),
        )
    return nearest_goal


class HerdWorld(NamedTuple):
    """The kernels of `Shepherding`."""

    dogs: int
    size: float
    steps: int
    objective: int  # an index into OBJECTIVES
    gathered_radius: float  # a flock is gathered if all its sheep are within this distance of its centre
    goals: Floats  # (goals, 2)
    starts: Floats  # (bodies, 3, 2) the low and high limit of the initial x, y and heading
    flock: Flock
    sensors: Sensors
    drive: Drive
    terrain: Terrain
    observer: Any  # a PerceptObserver or an EntityObserver

    def reset(self, state: HerdState, tick: Tick) -> None:
        self.terrain.sample_starts(state.bodies, self.starts, tick.key)
        fill(state.flock.headings, 0.0)

    def observe(self, state: HerdState, tick: Tick, out: LaneArray) -> None:
        self.observer.observe(self, state, tick, out)

    def update_obstacle_readings(self, state: HerdState, tick: Tick) -> None:
        """Write `state.obstacle_readings`, with sensor noise."""
        if len(self.terrain.obstacles):
            dogs = state.bodies[: self.dogs]
            self.sensors.read_obstacles(dogs, self.terrain, state.obstacle_readings, 0, _OBSTACLE_DISTANCE_UNIT)
            self.sensors.apply_noise(state.obstacle_readings, tick, PERCEPT_COUNT)

    def update_percepts(self, state: HerdState, tick: Tick, faces_flock: bool) -> None:
        """Write `state.percepts`, with sensor noise. If `faces_flock`, first turn each dog towards its sheep."""
        squared_range = self.sensors.squared_range
        for dog, percepts in enumerate(state.percepts):
            compute_percepts(
                state.bodies, dog, self.goals, squared_range, faces_flock, tick, state.sheep_scratch, percepts
            )
        self.sensors.apply_noise(state.percepts, tick, 0)

    def step(self, state: HerdState, tick: Tick, actions: LaneArray) -> Mask:
        self.flock.move_sheep(self.terrain, state.bodies, state.flock, tick)
        self.drive.move_agents(0, len(actions), self.terrain, state.bodies, tick, actions)
        return self.is_herded(state.bodies[self.dogs :], state.sheep_scratch)

    def is_herded(self, sheep: LaneArray, nearest_goals: LaneArray) -> Mask:
        """Return whether each goal contains the centre of a gathered flock of at least sheep / (2 · goals) members.

        A goal's flock consists of the sheep that are nearest to it. `nearest_goals`, (sheep,), is scratch.
        """
        for index in range(len(sheep)):
            nearest_goals[index] = find_nearest_goal(self.goals, sheep[index])
        is_success = spread(1.0) > 0.0
        for goal in range(len(self.goals)):
            count, x, y = spread(0.0), spread(0.0), spread(0.0)
            for index in range(len(sheep)):
                weight = where(nearest_goals[index] == goal, 1.0, 0.0)
                count += weight
                x += weight * sheep[index, X]
                y += weight * sheep[index, Y]
            x, y = x / max(count, 1.0), y / max(count, 1.0)
            is_in_goal = length(x - self.goals[goal, X], y - self.goals[goal, Y]) <= GOAL_RADIUS
            is_success &= (count * (2 * len(self.goals)) >= len(sheep)) & is_in_goal
            if not any_lane(is_success):
                break
            for index in range(len(sheep)):
                is_gathered = length(sheep[index, X] - x, sheep[index, Y] - y) <= self.gathered_radius
                is_success &= (nearest_goals[index] != goal) | is_gathered
        return is_success

    def measure_progress(self, sheep: LaneArray) -> tuple[Lanes, Lanes]:
        """Return the sheep's mean distance to their nearest goal, and the fraction of them that is at a goal.

        Each goal has a quota of 1 / goals of the sheep. Those above it do not add to the fraction, and a shortfall
        adds to the distance.
        """
        mean_distance, total_fraction, quota = spread(0.0), spread(0.0), 1 / len(self.goals)
        for goal in range(len(self.goals)):
            assigned_fraction, arrived_fraction, min_distance = spread(0.0), spread(0.0), spread(INFINITY)
            for index in range(len(sheep)):
                distance = length(self.goals[goal, X] - sheep[index, X], self.goals[goal, Y] - sheep[index, Y])
                weight = where(find_nearest_goal(self.goals, sheep[index]) == goal, 1 / len(sheep), 0.0)
                assigned_fraction += weight
                mean_distance += weight * distance
                min_distance = min(min_distance, distance)
                arrived_fraction += where(distance <= self.gathered_radius, weight, 0.0)
            total_fraction += min(arrived_fraction, quota)
            if len(self.goals) > 1:
                mean_distance += max(quota - assigned_fraction, 0.0) * max(min_distance, self.size / 2)
        return mean_distance, total_fraction

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        sheep = record.path[-1, self.dogs :]
        mean_distance, arrived_fraction = self.measure_progress(sheep)
        distance_score = self.size / (self.size + mean_distance)
        if self.objective == TIME:
            is_success = self.is_herded(sheep, record.state.sheep_scratch)
            out[0] = where(is_success, 2.0 - record.steps / self.steps, distance_score)
        else:
            out[0] = distance_score if self.objective == DISTANCE else arrived_fraction

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        out[0] = where(self.is_herded(record.path[-1, self.dogs :], record.state.sheep_scratch), 1.0, 0.0)
        out[1] = record.steps
