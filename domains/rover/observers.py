"""The two sensor models of rovers. `RoverWorld.observer` is one of them."""

from typing import Any, NamedTuple

from domains import lanes
from domains.contract import X, Y
from domains.lanes import LaneArray, kernel
from domains.parts.robots.entity_sensors import VALUE, EntityBuffers, EntitySensors
from domains.parts.robots.motion import SPEED, TURN_RATE
from domains.parts.robots.sensors import Sensors

#: The first of the body channels that hold the message of the agent's latest step.
MESSAGE = TURN_RATE + 1
#: With sectors, a message is received with the factor `1 / max((distance / _MESSAGE_DISTANCE_UNIT)², 1)`.
_MESSAGE_DISTANCE_UNIT = 5.0
#: The factor from a POI's value to its entity's value. It maps the default values of 1 to 10 to about 1.
_POI_VALUE_FACTOR = 0.2


class SectorObserver(NamedTuple):
    """Writes one ring of sectors per POI type, per agent type, for obstacles, and per message component."""

    message_sensors: Sensors

    @kernel(inline=True)
    def save_positions(self, state: Any) -> None:
        pass

    @kernel(inline=True)
    def read_bodies(self, world: Any, state: Any, poi_positions: LaneArray, present: LaneArray, out: LaneArray) -> int:
        """Write the inputs before the messages, and return the next column."""
        offsets, sectors, column = world.types.offsets, world.sensors.sectors, 0
        for agent_type, squared_range in enumerate(world.types.squared_range):
            sensors = Sensors(sectors, squared_range, world.sensors.uses_body_frame, world.sensors.noise)
            agents = state.bodies[offsets[agent_type] : offsets[agent_type + 1]]
            observations, column = out[offsets[agent_type] : offsets[agent_type + 1]], 0
            for values in state.sensed_values[world.types.senses_hidden[agent_type]]:
                sensors.read_sources(agents, poi_positions, values, observations, column)
                column += sectors
            for other_type in range(len(offsets) - 1):
                start, end = offsets[other_type], offsets[other_type + 1]
                if other_type == agent_type:
                    sensors.read_teammates(agents, present[start:end], observations, column)
                else:
                    sensors.read_sources(agents, state.bodies[start:end], present[start:end], observations, column)
                column += sectors
            if len(world.terrain.obstacles):
                sensors.read_obstacles(agents, world.terrain, observations, column, 1.0)
                column += sectors
        return column

    @kernel(inline=True)
    def read_messages(self, state: Any, message_count: int, out: LaneArray, column: int) -> None:
        """Write the messages from `column` on."""
        events, agents = state.events, state.bodies[: len(out)]
        for component in range(message_count):
            for agent in range(len(agents)):
                events.message_values[agent] = events.is_active[agent] * agents[agent, MESSAGE + component]
            self.message_sensors.read_scaled_sources(
                agents, agents, events.message_values, out, column, 0, _MESSAGE_DISTANCE_UNIT
            )
            column += self.message_sensors.sectors


class EntityState(NamedTuple):
    """The arrays of `EntityObserver`."""

    buffers: EntityBuffers
    previous_positions: LaneArray  # (agents, 2) before the latest step


class EntityObserver(NamedTuple):
    """Writes proprioception, and a group of entities per POI type, per agent type, for obstacles and speakers.

    With ideal motion, the first two inputs are the agent's latest displacement. With a differential drive, they are its
    forward axis (1, 0), and the third is its speed.
    """

    sensors: EntitySensors
    message_sensors: EntitySensors
    poi_order: lanes.Integers  # (pois,) the POI indices, sorted by sensor ring
    ring_offsets: lanes.Integers  # (rings + 1,) where each ring begins in `poi_order`

    def save_positions(self, state: Any) -> None:
        """Store the positions from which the next displacement is measured."""
        for agent, position in enumerate(state.observer.previous_positions):
            position[X], position[Y] = state.bodies[agent, X], state.bodies[agent, Y]

    @kernel(inline=False)
    def read_bodies(self, world: Any, state: Any, poi_positions: LaneArray, present: LaneArray, out: LaneArray) -> int:
        """Write the inputs before the messages, and return the next column."""
        offsets, buffers, max_entities = world.types.offsets, state.observer.buffers, self.sensors.max_entities
        first_column = column = self._write_proprioception(state, out)
        for agent_type, squared_range in enumerate(world.types.squared_range):
            sensors, column = EntitySensors(max_entities, squared_range, self.sensors.uses_body_frame), first_column
            agents = state.bodies[offsets[agent_type] : offsets[agent_type + 1]]
            observations = out[offsets[agent_type] : offsets[agent_type + 1]]
            for ring, values in enumerate(state.sensed_values[world.types.senses_hidden[agent_type]]):
                pois = self.poi_order[self.ring_offsets[ring] : self.ring_offsets[ring + 1]]
                for index, poi in enumerate(pois):
                    source = buffers.sources[index]
                    source[X], source[Y] = poi_positions[poi, X], poi_positions[poi, Y]
                    source[VALUE] = _POI_VALUE_FACTOR * values[poi]
                column = sensors.read_sources(buffers, agents, len(pois), VALUE + 1, len(pois), observations, column)
            for other_type in range(len(offsets) - 1):
                start, end = offsets[other_type], offsets[other_type + 1]
                self_offset = 0 if other_type == agent_type else end - start
                next_column = sensors.read_points(
                    buffers, agents, state.bodies[start:end], present[start:end], self_offset, observations, column
                )
                # With several types, all agents have slots for a whole type, so their own type leaves one empty.
                column += (VALUE + 1) * min(max_entities, end - start - (len(offsets) == 2))
                for observation in observations:
                    lanes.fill(observation[next_column:column], 0.0)
            if len(world.terrain.obstacles):
                column = sensors.read_obstacles(buffers, agents, world.terrain, observations, column)
        return column

    @kernel(inline=True)
    def _write_proprioception(self, state: Any, out: LaneArray) -> int:
        for agent, previous in enumerate(state.observer.previous_positions):
            body = state.bodies[agent]
            if self.sensors.uses_body_frame:
                out[agent, 0], out[agent, 1], out[agent, 2] = 1.0, 0.0, body[SPEED]
            else:
                out[agent, 0], out[agent, 1] = body[X] - previous[X], body[Y] - previous[Y]
        return 2 + self.sensors.uses_body_frame

    def read_messages(self, state: Any, message_count: int, out: LaneArray, column: int) -> None:
        """Write the nearest speakers from `column` on. The components of a message are a speaker's features."""
        buffers, agents = state.observer.buffers, state.bodies[: len(out)]
        if message_count:
            for agent, body in enumerate(agents):
                source = buffers.sources[agent]
                source[X], source[Y], source[VALUE] = body[X], body[Y], state.events.is_active[agent]
                for component in range(message_count):
                    source[VALUE + 1 + component] = body[MESSAGE + component]
            self.message_sensors.read_sources(buffers, agents, len(agents), VALUE + 1 + message_count, 0, out, column)
