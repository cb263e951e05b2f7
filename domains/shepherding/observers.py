"""The two sensor models of dogs. `HerdWorld.observer` is one of them."""

from typing import Any, NamedTuple

from domains.contract import Tick, X, Y
from domains.lanes import LaneArray, length
from domains.parts.robots.entity_sensors import VALUE, EntitySensors, SensedGroup
from domains.parts.robots.motion import BODY_STEP, SPEED
from domains.parts.robots.sensors import UNLIMITED
from domains.shepherding.percepts import CENTRE, FARTHEST_SHEEP, GOAL, PERCEPT_COUNT, compute_percepts

#: A percept vector v becomes the input `v / (|v| + DISTANCE_UNIT)`, whose length is below 1 and increases with `|v|`.
#: The constant is also `EntityLayout.scale`.
DISTANCE_UNIT = 20.0
#: The inputs before the obstacle ring: the percepts, and the distance from the flock to the goal.
BASE_INPUT_COUNT = PERCEPT_COUNT + 1
#: The number of vectors that `EntityObserver` writes after the dog's proprioceptive inputs.
FLOCK_VECTOR_COUNT = 2


def list_sensed_groups(domain: Any) -> list[SensedGroup]:
    """Return the groups of a `Shepherding`, in the order in which `EntityObserver` writes them."""
    return [
        SensedGroup("goal", len(domain.goals)),
        SensedGroup("dog", domain.dogs, includes_agent=True),
        SensedGroup("sheep", domain.sheep),
        *([SensedGroup("obstacle", len(domain.obstacles), features=(VALUE,))] if domain.obstacles else []),
    ]


class PerceptObserver(NamedTuple):
    """Writes the normalised percepts, the goal distance in map sizes (at most 2), and any obstacle ring."""

    distance_unit: float = DISTANCE_UNIT

    def observe(self, world: Any, state: Any, tick: Tick, out: LaneArray) -> None:
        percepts = state.percepts
        world.update_percepts(state, tick, world.drive.mode == BODY_STEP)
        world.update_obstacle_readings(state, tick)
        for dog in range(world.dogs):
            for sector, reading in enumerate(state.obstacle_readings[dog]):
                out[dog, BASE_INPUT_COUNT + sector] = reading
            for column in range(0, PERCEPT_COUNT, 2):
                x, y = percepts[dog, column], percepts[dog, column + 1]
                scale = 1.0 / (length(x, y) + self.distance_unit)
                out[dog, column], out[dog, column + 1] = x * scale, y * scale
            out[dog, PERCEPT_COUNT] = min(length(percepts[dog, GOAL], percepts[dog, GOAL + 1]) / world.size, 2.0)


class EntityObserver(NamedTuple):
    """Writes a dog's proprioception, two vectors that summarise the sheep within its range, and the groups of entities.

    With a differential drive, proprioception is the forward axis (1, 0) and the speed; otherwise it is empty. The
    vectors lead from the dog to the centre of those sheep, and from there to the farthest of them, in `DISTANCE_UNIT`s.
    Goals are sensed at any distance, and none is assigned to the dog.
    """

    sensors: EntitySensors

    def observe(self, world: Any, state: Any, tick: Tick, out: LaneArray) -> None:
        sensors, buffers, count = self.sensors, state.entity_buffers, world.dogs
        dogs, sheep, goal_count = state.bodies[:count], state.bodies[count:], len(world.goals)
        column = 0 if world.drive.mode == BODY_STEP else 3
        for dog in range(count):
            if column:
                out[dog, 0], out[dog, 1], out[dog, 2] = 1.0, 0.0, dogs[dog, SPEED] / world.drive.max_speed
            percepts = state.percepts[dog]  # with one goal, no sheep is reserved for another dog
            compute_percepts(
                state.bodies, dog, world.goals[:1], sensors.squared_range, False, tick, state.sheep_scratch, percepts
            )
            for axis in range(2):
                out[dog, column + axis] = percepts[CENTRE + axis] * (1 / DISTANCE_UNIT)
                out[dog, column + 2 + axis] = percepts[FARTHEST_SHEEP + axis] * (1 / DISTANCE_UNIT)
        for goal in range(goal_count):
            source = buffers.sources[goal]
            source[X], source[Y], source[VALUE] = world.goals[goal, X], world.goals[goal, Y], 1.0
        goal_sensors, column = EntitySensors(sensors.max_entities, UNLIMITED, True), column + 2 * FLOCK_VECTOR_COUNT
        column = goal_sensors.read_sources(buffers, dogs, goal_count, VALUE + 1, goal_count, out, column)
        column = sensors.read_points(buffers, dogs, dogs, tick.present[:count], 0, out, column)
        column = sensors.read_points(buffers, dogs, sheep, tick.present[count:], len(sheep), out, column)
        if len(world.terrain.obstacles):
            sensors.read_obstacles(buffers, dogs, world.terrain, out, column)
        world.sensors.apply_noise(out, tick, PERCEPT_COUNT + state.obstacle_readings.shape[1])
        world.update_obstacle_readings(state, tick)  # hand-coded dogs read these and the percepts
        if goal_count > 1:
            world.update_percepts(state, tick, False)
        else:
            world.sensors.apply_noise(state.percepts, tick, 0)
