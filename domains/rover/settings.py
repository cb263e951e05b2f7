"""The settings of the rover domain."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeGuard

import numpy as np
from pydantic import Field, model_validator

from domains import lanes
from domains.contract import DomainError, Potential
from domains.engine.layout import extract_final_states, extract_paths
from domains.engine.simulation import Simulator
from domains.parts.pois.layout import PoiLayout
from domains.parts.pois.scoring import PoiRules, allocate_poi_state
from domains.parts.pois.settings import PoiDomain
from domains.parts.robots.motion import WORLD_STEP, Drive
from domains.parts.robots.settings import make_start_ranges
from domains.parts.spacing import make_spacing_potentials
from domains.rover.entity_layout import ENTITY_SCALE, list_sensed_groups, make_observer
from domains.rover.events import Events, NoEvents
from domains.rover.kernels import POI_EXCLUSION_RADIUS, RoverState, RoverWorld
from domains.rover.observers import MESSAGE, EntityState
from domains.rover.potentials import PatrolPotential, make_approach_potential, make_rally_potential
from domains.rover.squads import form_squads
from domains.rover.tables import (
    get_scheduled_last_steps,
    list_crews,
    make_agent_type_table,
    make_crew_rules,
    repeat_per_member,
)
from domains.rover.type_checks import check_poi_types_can_count, check_types
from domains.rover.types import AgentType, PoiType
from domains.rover.variants import PoiRuleWorld, StepRewardWorld
from domains.rover.waypoints import plan_waypoints
from domains.scene import Scene
from domains.settings import Count, NonNegativeInteger, Point, Positive
from domains.spec import Spec
from domains.validation import format_mismatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The side of the default start region, a square at the map's centre.
START_REGION_SIDE = 3.0
_DEFAULT_VALUE_RANGE = (1.0, 10.0)
_IDEAL_DRIVE = Drive(WORLD_STEP, max_speed=1.0, max_acceleration=0.0, max_turn_rate=0.0, noise=0.0)


class RoverDomain(PoiDomain):
    """Rovers on a square map observe points of interest (POIs).

    A rover's observation has one ring of `sectors` readings for each POI type, for each agent type, for obstacles and
    for each message. A reading is Σ value / max(d², 1) over the sources in its sector. The action is a displacement of
    up to 1 along each axis, followed by the messages. With `sensors="entities"`, each ring is a group of entities.

    Raises:
        ValueError: If a setting is invalid, conflicts with another or has no effect, or if a POI can never count.

    Example:
        >>> from domains import RoverDomain
        >>> domain = RoverDomain(rovers=4, poi_positions=[(5, 5), (25, 20)], poi_values=[3, 8], coupling=[1, 3])
        >>> domain.pois, domain.spec.inputs, domain.max_score
        (2, 8, 11.0)
    """

    #: The number of scoring agents. If omitted, it is inferred from `rover_positions` or `agent_types`.
    rovers: Annotated[Count, Field(le=10_000)] = 10
    #: The number of additional agents that do not score, but also sense hidden POIs.
    scouts: Annotated[NonNegativeInteger, Field(le=10_000)] = 0
    #: The number of POIs, taken from the end, that rovers cannot sense.
    hidden_pois: NonNegativeInteger = 0
    #: A name for each POI. Each distinct name has its own sensor ring and its own objective.
    poi_kinds: tuple[str, ...] | None = None
    #: The side of the square map.
    size: Positive = 30.0
    #: The number of steps per episode.
    steps: Count = 50
    #: The initial (x, y) of the rovers, then of the scouts. `None` samples them in a 3 x 3 square at the map's centre.
    rover_positions: tuple[Point, ...] | None = None
    #: Agents of several types, as an alternative to `rovers` and `scouts`. The scoring types must come first.
    agent_types: tuple[AgentType, ...] = ()
    #: POIs of several types, as an alternative to `pois` and `poi_kinds`. All add to one objective.
    poi_types: tuple[PoiType, ...] = ()
    #: Whether agents sense only the part of a POI's value that no step so far has earned under `poi_score`. A POI
    #: whose whole value has been earned is then no longer sensed.
    sense_observed: bool = False
    #: The number of additional outputs that each agent broadcasts. In the next step, the other agents sense each of
    #: them in a separate ring.
    messages: Annotated[NonNegativeInteger, Field(le=100)] = 0
    #: The maximum distance at which a message is received. `None` is unlimited.
    message_range: Positive | None = None
    #: Scheduled failures, each (agent index, step counted from 1). From that step on, the agent neither moves nor
    #: scores. After that step, the others no longer sense it or receive its messages.
    failures: tuple[tuple[NonNegativeInteger, Count], ...] = ()
    #: The probability of failure per agent and step.
    failure_rate: Annotated[float, Field(ge=0, lt=1)] = 0.0
    #: The agent types of additional bodies that count at POIs, but do not act and are not sensed.
    #: `Batch.rescore_paths` sets this.
    extra_bodies: tuple[str, ...] = ()

    @classmethod
    def _get_per_poi_settings(cls) -> tuple[str, ...]:
        return *super()._get_per_poi_settings(), "poi_kinds"

    @model_validator(mode="before")
    @classmethod
    def _infer_counts(cls, settings: dict[str, Any]) -> dict[str, Any]:
        positions, scouts = settings.get("rover_positions"), settings.get("scouts", 0)
        counts = {}
        if isinstance(positions, tuple) and isinstance(scouts, int | float):
            counts["rovers"] = max(len(positions) - scouts, 1)
        if _is_tuple_of(agent_types := settings.get("agent_types"), AgentType):
            counts["rovers"] = max(sum(agent_type.count for agent_type in agent_types if agent_type.scores), 1)
        if _is_tuple_of(poi_types := settings.get("poi_types"), PoiType):
            counts["pois"] = sum(poi_type.count for poi_type in poi_types)
        return counts | settings

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect, each mapped to the condition that disables it."""
        unused = super().unused()
        if self._agent_count == self.rovers:
            unused["influence_radius"] = "without scouts"
        if not self.messages:
            unused["message_range"] = "without messages"
        if self.agent_types:
            unused["scouts"] = "with agent_types; add an AgentType with scores=False"
        if self.poi_types:
            unused["poi_kinds"] = "with poi_types"
        if self.poi_types and all(poi_type.needs for poi_type in self.poi_types):
            unused["coupling"] = "when every PoiType sets needs"
        if self.agent_types and all(agent_type.sensing_range for agent_type in self.agent_types):
            unused["sensing_range"] = "when every AgentType sets sensing_range"
        return unused

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        check_types(self)
        self._check_coupling(self.rovers, "rovers")
        agent_count = self._agent_count
        if self.hidden_pois > self.pois:
            raise ValueError(format_mismatch("hidden_pois", f"at most pois={self.pois}", self.hidden_pois))
        if self.rover_positions is not None and (entry_count := len(self.rover_positions)) != agent_count:
            raise ValueError(f"rover_positions must have {agent_count} entries, one per agent; got {entry_count}")
        for agent, step in self.failures:
            if agent >= agent_count or step > self.steps:
                expected = f"pairs of an agent < {agent_count} and a step <= {self.steps}"
                raise ValueError(format_mismatch("failures", expected, (agent, step)))
        check_poi_types_can_count(self)
        self._check_positions((self.size, self.size), "poi_positions", "rover_positions")
        self._check_start_ranges(self._make_start_ranges())
        return self

    @cached_property
    def types_of_agents(self) -> tuple[AgentType, ...]:
        """`agent_types`, or the equivalent of `rovers` and `scouts` if that is empty."""
        scouts = [AgentType(name="scout", count=self.scouts, scores=False, senses_hidden=True)] if self.scouts else []
        return self.agent_types or (AgentType(name="rover", count=self.rovers), *scouts)

    @property
    def _agent_count(self) -> int:
        return sum(agent_type.count for agent_type in self.types_of_agents)

    @property
    def _objective_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.poi_kinds or ("score",)))

    @property
    def poi_names(self) -> tuple[str, ...]:
        """The name of each POI, from `poi_types` or `poi_kinds`. Each distinct name has its own sensor ring."""
        return repeat_per_member(self.poi_types, "name") or self.poi_kinds or ("POI",) * self.pois

    @property
    def _uses_crew_rules(self) -> bool:
        return bool(self.poi_types or self.failures or self.failure_rate or self.extra_bodies)

    @property
    def largest_coupling(self) -> int:
        """The largest number of simultaneous observers that any POI requires, by `coupling` or by `needs`."""
        return max([super().largest_coupling, *(len(poi_type.needs) for poi_type in self.poi_types)])

    def _make_start_ranges(self) -> lanes.Floats:
        side = min(START_REGION_SIDE, self.size)
        default_region = [[(self.size - side) / 2] * 2, [(self.size + side) / 2] * 2]
        regions = [region or default_region for region in repeat_per_member(self.types_of_agents, "start")]
        ranges = make_start_ranges(self._agent_count, np.swapaxes(regions, 1, 2), positions=self.rover_positions)
        return np.concatenate([ranges, ranges[[0] * len(self.extra_bodies)]])

    @cached_property
    def spec(self) -> Spec:
        """The domain's sizes and traits."""
        poi_rings = tuple(dict.fromkeys(self.poi_names))
        agent_rings = tuple(agent_type.name for agent_type in self.types_of_agents)
        ring_counts = {
            "POI": len(poi_rings),
            "agent": len(agent_rings),
            "obstacle": int(bool(self.obstacles)),
            "message": self.messages,
        }
        rings = ", ".join(f"{count} {name}" for name, count in ring_counts.items() if count)
        frame = "body" if self.motion == "differential" else "world"
        inputs = f"{self.sectors} sectors of inverse-square density in the {frame} frame; rings: {rings}"
        spec = Spec(
            agents=self._agent_count,
            passive=len(self.extra_bodies),
            steps=self.steps,
            inputs=self.sectors * sum(ring_counts.values()),
            outputs=2 + self.messages,
            stochastic=self.randomize or self._has_noise or self.failure_rate > 0,
            varied=self.randomize,
            wide_inputs=True,
            agents_fail=bool(self.failures or self.failure_rate),
            talks=self.messages > 0,
            types=repeat_per_member(self.types_of_agents, "name"),
            sensed=poi_rings + agent_rings,
            observation_encoding=self._describe_encoding(inputs, _IDEAL_DRIVE),
            crews=list_crews(self),
            useful_clones=self.largest_coupling - 1,
            influencers=range(self.rovers, self._agent_count),
            influenced=range(self.rovers),
            objectives=self._objective_names,
            metrics=("share",),
        )
        if self.sensors == "sectors":
            return spec
        groups, vector_count = list_sensed_groups(self), int(self.motion == "ideal")
        fields = self._describe_entities(groups, _IDEAL_DRIVE, ENTITY_SCALE, vector_count, self.messages)
        return dataclasses.replace(spec, **fields)

    def _make_poi_layout(self, seed: int) -> PoiLayout:
        map_region = [(0, 0), (self.size, self.size)]
        regions = repeat_per_member(self.poi_types, "region") or (None,)
        return self._make_layout(
            seed,
            np.swapaxes([region or map_region for region in regions], 1, 2),
            [0.0 if region else POI_EXCLUSION_RADIUS for region in regions],
            repeat_per_member(self.poi_types, "values") or _DEFAULT_VALUE_RANGE,
        )

    def _make_base_rules(self) -> PoiRules:
        names = self._objective_names
        return self._make_poi_rules(0, np.array([names.index(name) for name in self.poi_kinds or names]))

    def _make_events(self) -> Events | NoEvents:
        if not (self._uses_crew_rules or self.messages or self.sense_observed):
            return NoEvents(np.zeros(0, np.float32))
        return Events(
            rules=make_crew_rules(self, self._make_base_rules()),
            poi_speeds=np.full(self.pois, repeat_per_member(self.poi_types, "speed") or 0, np.float32),
            scheduled_last_steps=get_scheduled_last_steps(self),
            log_survival_probability=math.log1p(-self.failure_rate),
            message_count=self.messages,
            senses_observed=self.sense_observed,
        )

    def world(self, seed: int) -> RoverWorld:
        """Build the domain's kernels.

        Args:
            seed: The trial's seed, which determines the layout if `layout_seed` is `"trial"`.

        Returns:
            The world. A subclass converts it to its own class with `MyWorld(*super().world(seed))`.
        """
        sensors, events, poi_names = self._make_sensors(uses_body_frame=False), self._make_events(), self.poi_names
        ring_indices = {name: index for index, name in enumerate(dict.fromkeys(poi_names))}
        rings = np.array([ring_indices[name] for name in poi_names], np.int64)
        return RoverWorld(
            size=self.size,
            rovers=self.rovers,
            visible=self.pois - self.hidden_pois,
            influence_radius=self.influence_radius,
            starts=self._make_start_ranges(),
            types=make_agent_type_table(self.types_of_agents, sensors.squared_range),
            rings=rings,
            layout=self._make_poi_layout(seed),
            rules=events.rules if isinstance(events, Events) and self._uses_crew_rules else self._make_base_rules(),
            sensors=sensors,
            drive=self._make_drive(_IDEAL_DRIVE),
            terrain=self._make_terrain([(0, self.size)] * 2),
            events=events,
            observer=make_observer(self, rings),
        )

    def state(self) -> RoverState:
        """Return new zero-filled state arrays. The field `extra` is reserved for subclasses."""
        events, body_count = self._make_events(), self._agent_count + len(self.extra_bodies)
        channel_count = MESSAGE + self.messages if self.messages or self.motion == "differential" else 2
        return RoverState(
            bodies=lanes.zeros(body_count, channel_count),
            pois=allocate_poi_state(self.pois, self.rovers, self.largest_coupling, self.steps),
            sensed_values=lanes.zeros(2, len(set(self.poi_names)), self.pois),
            events=events.allocate_state(self._agent_count) if isinstance(events, Events) else events,
            body_rewards=lanes.zeros(body_count),
            extra=lanes.zeros(0),
            observer=self._allocate_entity_state() if self.sensors == "entities" else lanes.zeros(0),
        )

    def _allocate_entity_state(self) -> EntityState:
        buffers = self._allocate_entity_buffers(self._agent_count, list_sensed_groups(self))
        return EntityState(buffers, lanes.zeros(self._agent_count, 2))

    def global_state(self, state: RoverState) -> tuple[lanes.LaneArray, ...]:
        """Return the inputs of a centralised critic.

        Args:
            state: The domain's current state.

        Returns:
            The bodies and the POIs' initial positions and values. With POI types or failures, also the POIs' current
            positions and each agent's active flag.
        """
        arrays = super().global_state(state)
        return (*arrays, state.events.poi_positions, state.events.is_active) if self._uses_crew_rules else arrays

    def with_bodies(self, types: tuple[str, ...]) -> Self:
        """Append passive bodies, whose paths a shaping method supplies.

        Args:
            types: The agent type of each new body.

        Returns:
            A copy of the domain with `types` appended to `extra_bodies`.

        Raises:
            ValueError: If a name is not one of the domain's agent types.
        """
        return self.replace(extra_bodies=self.extra_bodies + types)

    @property
    def max_score(self) -> float:
        """An upper bound on G: the score if every POI is observed from distance 1 in every scored step.

        Raises:
            DomainError: If the world changes the built-in score.
        """
        if isinstance(world := self.world(0), StepRewardWorld | PoiRuleWorld):
            raise DomainError(f"max_score bounds the built-in score, which {type(world).__name__} changes")
        return super().max_score

    def potentials(self, seed: int) -> dict[str, Callable[[], Potential]]:
        """List the named potentials for `PBRS`.

        Args:
            seed: The trial's seed, which determines the layout for which "waypoints" is planned.

        Returns:
            A factory for each of "rally" (the default), "patrol", "approach", "waypoints" (not with `randomize`),
            "together" and "spread". It is empty if POIs move, since potentials use their initial positions.
        """
        if any(poi_type.speed for poi_type in self.poi_types):
            return {}
        factories: dict[str, Callable[[], Potential]] = {
            "rally": partial(make_rally_potential, self),
            "patrol": lambda: PatrolPotential(form_squads(self), self.steps),
            "approach": partial(make_approach_potential, self),
        }
        if not self.randomize:
            factories["waypoints"] = partial(self._plan_waypoints, seed)
        return factories | make_spacing_potentials(self.pois * np.mean(_DEFAULT_VALUE_RANGE), self.size / 2)

    def _plan_waypoints(self, seed: int) -> Potential:
        simulator = Simulator(self, self.world(seed), 1, steps=1)
        simulator.reset(np.zeros(1, np.float32), 1)
        pois, starts = extract_final_states(simulator).pois, extract_paths(simulator)[0, 0, : self._agent_count, :2]
        return plan_waypoints(self, form_squads(self), starts, pois.positions[0], pois.values[0])

    def draw(self, axes: "Axes", scene: Scene) -> None:
        """Draw the POIs, the obstacles and the agents' paths.

        Args:
            axes: The Matplotlib axes to draw on.
            scene: The episode up to the current step.
        """
        from domains.rover.drawing import draw_rovers

        draw_rovers(self, axes, scene)


def _is_tuple_of(value: Any, item_type: type) -> TypeGuard[tuple[Any, ...]]:
    return isinstance(value, tuple) and len(value) > 0 and all(isinstance(item, item_type) for item in value)


def underwater(**settings: Any) -> RoverDomain:
    """Create the underwater task, in which 6 robotic fish and 1 scout have three objectives.

    The objectives are 4 corals of coupling 3, 7 seaweeds, and 1 stingray that only the scout senses.

    Args:
        **settings: `RoverDomain` settings that override those of the task.

    Returns:
        The domain.

    Raises:
        ValueError: If a setting is invalid.

    Example:
        >>> from domains import underwater
        >>> underwater().spec.objectives
        ('coral', 'seaweed', 'stingray')
    """
    names = ("coral",) * 4 + ("seaweed",) * 7 + ("stingray",)
    defaults = {
        "rovers": 6,
        "scouts": 1,
        "steps": 20,
        "poi_kinds": names,
        "coupling": [3 if name == "coral" else 1 for name in names],
        "hidden_pois": 1,
    }
    return RoverDomain(**defaults | settings)  # type: ignore[arg-type]
