"""Optional rover dynamics: messages, agent failures, and POIs that move, disappear or show that they were observed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.contract import Tick, X, Y
from domains.lanes import PI, Floats, LaneArray, Mask, cos, fill, floor, log, sin, uniform, where, zeros
from domains.parts.pois.crews import CrewRules, CrewScratch
from domains.rover.observers import MESSAGE

#: The random stream of the layout key for the POIs' directions of motion.
_POI_DIRECTION_STREAM = 2**20


class NoEvents(NamedTuple):
    """A null object for both `Events` and `EventState`, so that the basic task has no overhead from either."""

    placeholder: Floats

    def reset(self, world: Any, state: Any, tick: Tick) -> None:
        pass

    def observe(self, world: Any, state: Any, tick: Tick, out: LaneArray) -> None:
        world.sense(state, state.pois.positions, tick.present, out)

    def finish_step(self, state: Any, tick: Tick, actions: LaneArray) -> None:
        pass

    def is_operational(self, state: Any, row: int, body: int) -> bool:
        return True


class EventState(NamedTuple):
    """The mutable arrays of `Events`."""

    velocities: LaneArray  # (pois, 2)
    last_step: LaneArray  # (bodies,) the last step, counted from 1, before each body fails
    poi_positions: LaneArray  # (pois, 2) in the current step
    previous_positions: LaneArray  # (agents, 2) after the latest step
    is_active: LaneArray  # (agents,) 1 if the agent is present and has not failed, otherwise 0
    message_values: LaneArray  # (agents,) scratch: one component of each agent's message
    observed_fractions: LaneArray  # (pois,) the largest fraction of each value that a step has earned
    first_observed_steps: LaneArray  # (POI types,)
    crews: CrewScratch


class Events(NamedTuple):
    """The parameters and kernels of messages, failures and POI motion."""

    rules: CrewRules
    poi_speeds: Floats  # (pois,)
    scheduled_last_steps: NDArray[np.float64]  # (bodies,) from the setting `failures`; infinite without one
    log_survival_probability: float  # log(1 - failure_rate)
    message_count: int
    senses_observed: bool

    def allocate_state(self, agent_count: int) -> EventState:
        poi_count = len(self.poi_speeds)
        return EventState(
            velocities=zeros(poi_count, 2),
            last_step=zeros(len(self.scheduled_last_steps)),
            poi_positions=zeros(poi_count, 2),
            previous_positions=zeros(agent_count, 2),
            is_active=zeros(agent_count),
            message_values=zeros(agent_count),
            observed_fractions=zeros(poi_count),
            first_observed_steps=zeros(int(self.rules.poi_types.max()) + 1),
            crews=self.rules.allocate_scratch(agent_count),
        )

    def reset(self, world: Any, state: Any, tick: Tick) -> None:
        """Sample each POI's direction of motion and each agent's failure step."""
        events, key = state.events, world.layout.get_key(tick)
        fill(events.observed_fractions, 0.0)
        fill(events.first_observed_steps, np.inf)
        for poi, speed in enumerate(self.poi_speeds):
            direction = 2 * PI * uniform(key, _POI_DIRECTION_STREAM, poi, 0)
            events.velocities[poi, X], events.velocities[poi, Y] = speed * cos(direction), speed * sin(direction)
        for body, last_step in enumerate(self.scheduled_last_steps):
            events.last_step[body] = last_step
        for agent in range(len(events.previous_positions)):
            for axis in (X, Y):
                events.previous_positions[agent, axis] = state.bodies[agent, axis]
            if self.log_survival_probability:  # the number of steps before a failure is geometrically distributed
                lifetime = floor(log(tick.uniform(agent, 0)) / self.log_survival_probability)
                events.last_step[agent] = min(events.last_step[agent], lifetime)

    def observe(self, world: Any, state: Any, tick: Tick, out: LaneArray) -> None:
        """Write the inputs of `RoverWorld.sense`, followed by the messages."""
        events, agents, active_rows = state.events, state.bodies[: len(out)], self.rules.active_rows
        for poi in range(len(events.poi_positions)):
            x, y = self.rules.compute_poi_position(state, poi, tick.step)
            events.poi_positions[poi, X], events.poi_positions[poi, Y] = x, y
            world.show(state, poi, active_rows[poi, 0] <= tick.step + 1 <= active_rows[poi, 1])
        for agent in range(len(agents)):
            events.is_active[agent] = where(events.last_step[agent] >= tick.step, tick.present[agent], 0.0)
        if self.senses_observed:
            self._subtract_observed_values(state, tick)
        column = world.sense(state, events.poi_positions, events.is_active, out)
        world.observer.read_messages(state, self.message_count, out, column)

    def _subtract_observed_values(self, state: Any, tick: Tick) -> None:
        """Scale each POI's sensed value by the fraction that no step so far has earned."""
        events, rules = state.events, self.rules
        for poi in range(len(events.observed_fractions)):
            if max(rules.active_rows[poi, 0], 1) <= tick.step <= rules.active_rows[poi, 1]:
                fraction = rules.compute_observed_fraction(state, tick.present, poi, tick.step)
                if rules.prerequisites[poi] >= 0:
                    fraction = where(events.first_observed_steps[rules.prerequisites[poi]] < tick.step, fraction, 0.0)
                events.observed_fractions[poi] = max(events.observed_fractions[poi], fraction)
                first_step = events.first_observed_steps[rules.poi_types[poi]]
                events.first_observed_steps[rules.poi_types[poi]] = where(
                    fraction > 0.0, min(first_step, tick.step), first_step
                )
            for values_by_ring in state.sensed_values:
                for values in values_by_ring:
                    values[poi] *= 1.0 - events.observed_fractions[poi]

    def finish_step(self, state: Any, tick: Tick, actions: LaneArray) -> None:
        """Store each agent's message. For a failed agent, undo its move and store zeros."""
        previous_positions = state.events.previous_positions
        for agent in range(len(actions)):
            body, is_operational = state.bodies[agent], state.events.last_step[agent] > tick.step
            for axis in (X, Y):
                position = where(is_operational, body[axis], previous_positions[agent, axis])
                previous_positions[agent, axis] = body[axis] = position
            for component in range(self.message_count):
                body[MESSAGE + component] = where(is_operational, actions[agent, 2 + component], 0.0)

    def is_operational(self, state: Any, row: int, body: int) -> Mask:
        """Return whether `body` has not yet failed in `row` of the record."""
        return state.events.last_step[body] >= row
