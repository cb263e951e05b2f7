"""The rover domain's kernels: reset, observation, motion and score."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.contract import Presence, Record, Terms, Tick
from domains.lanes import Floats, Integers, LaneArray, Mask, kernel, where
from domains.parts.neighbours import within
from domains.parts.pois.layout import PoiLayout
from domains.parts.pois.scoring import PoiState, compute_value_fraction
from domains.parts.robots.motion import Drive, Terrain
from domains.parts.robots.sensors import Sensors

#: The minimum distance of a sampled POI from the map's centre, as a fraction of the map's side.
POI_EXCLUSION_RADIUS = 0.27
#: The first index of `RoverState.sensed_values`: without the hidden POIs, or with them.
_VISIBLE, _ALL = range(2)


class RoverState(NamedTuple):
    """The mutable arrays of a block of rover episodes."""

    bodies: LaneArray  # (bodies, channels)
    pois: PoiState
    sensed_values: LaneArray  # (_VISIBLE or _ALL, rings, pois) a POI's value in its own ring, and 0 in the others
    events: Any  # EventState or NoEvents
    body_rewards: LaneArray  # (bodies,) scratch for StepRewardWorld
    extra: Any  # reserved for the state of a subclass
    observer: Any  # EntityState, or an empty array with sector sensors


class AgentTypeTable(NamedTuple):
    """The parameters of each agent type. Agents are sorted by type."""

    offsets: Integers  # (types + 1,) the index of each type's first agent, then the agent count
    speed: NDArray[np.float64]
    squared_range: NDArray[np.float64]
    senses_hidden: Integers


class RoverWorld(NamedTuple):
    """The kernels of `RoverDomain`.

    A subclass may override any kernel. Kernels have no `super()`, so call the parent's as `RoverWorld.step(self, ...)`.
    """

    #: The side of the square map.
    size: float
    #: The number of scoring agents, which are the first agents.
    rovers: int
    #: The number of POIs that all agents sense. The POIs from this index on are hidden.
    visible: int
    #: The distance within which a scout influences a rover.
    influence_radius: float
    #: (bodies, 3, 2) the low and high limit of each body's initial x, y and heading.
    starts: Floats
    #: The agent indices, speed and sensing range of each agent type.
    types: AgentTypeTable
    #: (pois,) the index of the sensor ring that reads each POI.
    rings: Integers
    #: The distribution of the POIs' positions and values.
    layout: PoiLayout
    #: The scoring kernels: `PoiRules`, or `CrewRules` with POI types, failures or extra bodies.
    rules: Any
    #: The sector sensors, and the sensor noise.
    sensors: Sensors
    #: The motion model of an agent of speed 1.
    drive: Drive
    #: The walls and obstacles.
    terrain: Terrain
    #: The kernels for messages, failures and moving POIs: `Events`, or `NoEvents` if there are none.
    events: Any
    #: Reserved for the settings of a subclass.
    extra: Any = 0.0
    #: The kernels that write the observations: a `SectorObserver` or an `EntityObserver`.
    observer: Any = None

    def reset(self, state: RoverState, tick: Tick) -> None:
        """Sample the initial positions of the bodies, and the POIs.

        Args:
            state: The state to initialise.
            tick: The episode's random key.
        """
        self.terrain.sample_starts(state.bodies, self.starts, self.layout.get_key(tick))
        self.layout.sample_pois(state.pois, tick)
        for poi in range(len(self.rings)):
            self.show(state, poi, True)
        self.events.reset(self, state, tick)
        self.observer.save_positions(state)

    @kernel(inline=True)
    def show(self, state: RoverState, poi: int, is_there: bool) -> None:
        """Set whether the sensors read a POI. This does not affect the score.

        Args:
            state: The state to update.
            poi: The POI's index.
            is_there: Whether the sensors read the POI's value, or 0.
        """
        value = where(is_there, state.pois.values[poi], 0.0)
        state.sensed_values[_ALL, self.rings[poi], poi] = value
        state.sensed_values[_VISIBLE, self.rings[poi], poi] = where(poi < self.visible, value, 0.0)

    def observe(self, state: RoverState, tick: Tick, out: LaneArray) -> None:
        """Write all agents' observations, including messages and sensor noise.

        Args:
            state: The current state.
            tick: The step index, the presence of each body, and the random key.
            out: (agents, inputs) the output array.
        """
        self.events.observe(self, state, tick, out)
        self.sensors.apply_noise(out, tick, 0)

    @kernel(inline=True)
    def sense(self, state: RoverState, poi_places: LaneArray, present: LaneArray, out: LaneArray) -> int:
        """Write a sensor ring, or a group of entities, for each POI type, each agent type and any obstacles.

        Args:
            state: The current state.
            poi_places: (pois, 2) the current POI positions.
            present: (agents,) 1 for an agent that can be sensed, otherwise 0.
            out: (agents, inputs) the output array.

        Returns:
            The index of the first column of `out` after these inputs.
        """
        return self.observer.read_bodies(self, state, poi_places, present, out)

    def step(self, state: RoverState, tick: Tick, actions: LaneArray) -> Mask:
        """Move the agents, and store their messages.

        Args:
            state: The state to advance.
            tick: The step index, the presence of each body, and the random key.
            actions: (agents, 2 + messages) values in [-1, 1].

        Returns:
            `False`, since rover episodes never terminate early.
        """
        self.observer.save_positions(state)
        base, offsets = self.drive, self.types.offsets
        for agent_type, speed in enumerate(self.types.speed):
            max_speed, max_acceleration = speed * base.max_speed, speed * base.max_acceleration
            drive = Drive(base.mode, max_speed, max_acceleration, base.max_turn_rate, base.noise)
            drive.move_agents(offsets[agent_type], offsets[agent_type + 1], self.terrain, state.bodies, tick, actions)
        self.events.finish_step(state, tick, actions)
        return False

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        """Write the score of a recorded episode.

        Args:
            record: The episode record.
            presence: The number of times that each body counts.
            out: (objectives,) the output array.
        """
        self.rules.compute_score(record, record.state.pois, presence, out, record.state.pois.no_changes)

    def marginals(self, record: Record, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        """Write the score, and its change when each agent is removed or cloned, in one pass.

        Args:
            record: The episode record.
            presence: The number of times that each body counts.
            out: (objectives,) the output array for the score.
            changes: (1 + clones, objectives, agents) the output array: row 0 removes the agent, row n adds n clones.
        """
        self.rules.compute_score(record, record.state.pois, presence, out, changes)

    @property
    def takes_partners(self) -> bool:
        """Whether `partner_changes` is available. It requires `CrewRules`, which distinguish agent types."""
        return hasattr(self.rules, "compute_partner_changes")

    def partner_changes(self, record: Record, partners: Integers, changes: LaneArray) -> None:
        """Write the change in score when counterfactual partners follow each agent's path.

        Args:
            record: The episode record.
            partners: (edits, agents, agent types) the number of partners of each type.
            changes: (edits, objectives, agents) the output array.
        """
        self.rules.compute_partner_changes(record, partners, changes)

    def terms(self) -> Terms | None:
        """Decompose the score for incremental evaluation.

        Returns:
            One term per POI, or `None` if the score is not a sum or maximum over all steps.
        """
        terms: Terms | None = self.rules.make_terms(self)
        return terms

    @kernel(inline=True)
    def influences(self, record: Record, row: int, agent: int, body: int) -> Mask:
        """Test whether an agent influences a body.

        Args:
            record: The episode record.
            row: The row of `record.path`.
            agent: The index of the influencing agent.
            body: The index of the influenced body.

        Returns:
            A mask that is true where they are within `influence_radius` and neither has failed.
        """
        state = record.state
        are_operational = self.events.is_operational(state, row, agent) & self.events.is_operational(state, row, body)
        return within(record, row, agent, body, self.influence_radius) & are_operational

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        """Write the metric "share": the unweighted score divided by the total value of the POIs.

        Args:
            record: The episode record.
            score: (objectives,) the episode's score.
            out: (1,) the output array.
        """
        out[0] = compute_value_fraction(record.state.pois, score)
