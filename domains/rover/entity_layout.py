"""Builds the entity groups of a `RoverDomain`, and the kernels and arrays of its sensors, from its settings."""

from collections import Counter
from typing import Any

import numpy as np

from domains import lanes
from domains.parts.robots.entity_sensors import VALUE, SensedGroup
from domains.parts.robots.sensors import UNLIMITED
from domains.rover.observers import EntityObserver, SectorObserver

#: `EntityLayout.scale`: the default observation radius of a POI.
ENTITY_SCALE = 4.0


def list_sensed_groups(domain: Any) -> list[SensedGroup]:
    """Return the groups in the order in which `EntityObserver` writes them."""
    agent_types = domain.types_of_agents
    groups = [SensedGroup(name, count, features=(VALUE,)) for name, count in Counter(domain.poi_names).items()]
    groups += [SensedGroup(agent_type.name, agent_type.count, len(agent_types) == 1) for agent_type in agent_types]
    if domain.obstacles:
        groups.append(SensedGroup("obstacle", len(domain.obstacles), features=(VALUE,)))
    if domain.messages:
        components = tuple(range(VALUE + 1, VALUE + 1 + domain.messages))
        groups.append(SensedGroup("speaker", sum(agent_type.count for agent_type in agent_types), True, components))
    names = [group.name for group in groups]
    return [
        group._replace(name=f"{group.name} (group {index})") if group.name in names[:index] else group
        for index, group in enumerate(groups)
    ]


def make_observer(domain: Any, rings: lanes.Integers) -> SectorObserver | EntityObserver:
    """Return the kernels that `domain.sensors` selects. `rings` is `RoverWorld.rings`."""
    squared_range = UNLIMITED if domain.message_range is None else domain.message_range**2
    if domain.sensors == "sectors":
        return SectorObserver(domain._make_sensors(uses_body_frame=False)._replace(squared_range=squared_range))
    sensors = domain._make_entity_sensors(uses_body_frame=False)
    return EntityObserver(
        sensors=sensors,
        message_sensors=sensors._replace(squared_range=squared_range),
        poi_order=np.argsort(rings, kind="stable"),
        ring_offsets=np.cumsum([0, *np.bincount(rings)], dtype=np.int64),
    )
