"""Converts the agent types and POI types of a `RoverDomain` into the arrays that its kernels read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from domains.parts.pois.crews import CrewRules
from domains.parts.pois.scoring import PoiRules
from domains.rover.kernels import AgentTypeTable
from domains.rover.types import AgentType, PoiType


def repeat_per_member(types: Sequence[AgentType | PoiType], setting: str) -> tuple[Any, ...]:
    """Return the value of `setting` for each agent or POI of `types`."""
    return sum(((getattr(member_type, setting),) * member_type.count for member_type in types), ())


def get_poi_slices(poi_types: Sequence[PoiType]) -> list[slice]:
    """Return the POI indices of each type."""
    ends = np.cumsum([poi_type.count for poi_type in poi_types]).tolist()
    return [slice(end - poi_type.count, end) for poi_type, end in zip(poi_types, ends, strict=True)]


def get_scheduled_last_steps(domain: Any) -> NDArray[np.float64]:
    """Return the last step before each body's entry in `domain.failures`; infinite if it has none."""
    agent_count = sum(agent_type.count for agent_type in domain.types_of_agents)
    last_steps = np.full(agent_count + len(domain.extra_bodies), np.inf)
    for agent, step in domain.failures:
        last_steps[agent] = min(last_steps[agent], step - 1)
    return last_steps


def make_agent_type_table(types: Sequence[AgentType], default_squared_range: float) -> AgentTypeTable:
    """Return the kernel parameters of the agent `types`."""
    ranges = [agent_type.sensing_range for agent_type in types]
    return AgentTypeTable(
        offsets=np.cumsum([0, *(agent_type.count for agent_type in types)], dtype=np.int64),
        speed=np.array([agent_type.speed for agent_type in types], float),
        squared_range=np.array([distance**2 if distance else default_squared_range for distance in ranges]),
        senses_hidden=np.array([agent_type.senses_hidden for agent_type in types], np.int64),
    )


def list_crews(domain: Any) -> tuple[tuple[str, ...], ...]:
    """Return `Spec.crews`: the distinct tuples of agent types that POIs need, or () if no POI has `needs`.

    A POI without `needs` contributes, for each scoring type, a crew of `coupling` agents of that type.
    """
    if not any(poi_type.needs for poi_type in domain.poi_types):
        return ()
    scoring_names = [agent_type.name for agent_type in domain.types_of_agents if agent_type.scores]
    couplings = np.full(domain.pois, domain.coupling)
    crews: dict[tuple[str, ...], None] = {}
    for needs, coupling in zip(repeat_per_member(domain.poi_types, "needs"), couplings, strict=True):
        crews |= dict.fromkeys([needs] if needs else [(name,) * coupling for name in scoring_names])
    return tuple(crews)


def make_crew_rules(domain: Any, base_rules: PoiRules) -> CrewRules:
    """Return the crew rules, with one group per agent type and a final group of all scoring agents."""
    agent_types, poi_types = domain.types_of_agents, domain.poi_types or (PoiType(name="POI", count=domain.pois),)
    agent_names = [agent_type.name for agent_type in agent_types]
    poi_names = [poi_type.name for poi_type in poi_types]
    type_indices = np.repeat(np.arange(len(poi_types)), [poi_type.count for poi_type in poi_types])
    typed_counts = np.array([[poi_type.needs.count(name) for name in agent_names] for poi_type in poi_types])
    typed_counts = typed_counts[type_indices]
    required_counts = np.column_stack([typed_counts, np.where(typed_counts.any(1), 0, base_rules.coupling)])
    body_names = repeat_per_member(agent_types, "name") + domain.extra_bodies
    is_scoring = [agent_type.scores for agent_type in agent_types]
    prerequisites = [poi_names.index(poi_type.after) if poi_type.after else -1 for poi_type in poi_types]
    return CrewRules(
        base=base_rules._replace(coupling=required_counts.sum(1)),
        required_counts=required_counts,
        body_types=np.array([agent_names.index(name) for name in body_names]),
        group_membership=np.column_stack([np.eye(len(agent_names), dtype=np.int64), is_scoring]),
        poi_types=type_indices,
        prerequisites=np.array(prerequisites)[type_indices],
        active_rows=np.array([poi_type.during or (1, 2**62) for poi_type in poi_types])[type_indices],
        map_size=domain.size,
    )
