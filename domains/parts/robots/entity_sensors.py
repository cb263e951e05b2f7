"""Entity sensors: each agent senses the nearest `max_entities` members of each group that are within its range.

A slot of the observation holds an entity's offset (x, y), a value that is not 0, and any further features. All inputs
of an empty slot are 0. The order of a group's slots carries no meaning.
"""

from typing import NamedTuple

import numpy as np

from domains import lanes
from domains.contract import X, Y
from domains.entities import EntityGroup
from domains.lanes import WIDTH, LaneArray, cos, floats, kernel, length, sin, spread, squared_length, unsigned, where
from domains.parts.nearest import NO_NEIGHBOUR, NearestSearch, allocate_search, rank_nearest
from domains.parts.neighbours import INFINITY, sort_smallest
from domains.parts.robots.motion import HEADING, RADIUS, Terrain, rotate

#: The index, within a slot, of the value that is 0 only if the slot is empty.
VALUE = 2
#: The obstacle radius that has the entity value 1. The value is proportional to the radius.
_OBSTACLE_RADIUS_UNIT = 5.0
#: From these numbers of agents and sources on, `NearestSearch` is faster than comparing all pairs.
_MIN_SEARCH_AGENTS, _MIN_SEARCH_SOURCES = 64, 96


class SensedGroup(NamedTuple):
    """One group of entities, as a domain lists it."""

    name: str
    source_count: int  # the number of entities that an agent could sense, itself included if it is one
    includes_agent: bool = False
    features: tuple[int, ...] = ()  # indices into a slot

    @property
    def stride(self) -> int:
        """The number of inputs per slot."""
        return 1 + max((VALUE, *self.features))


def lay_out_groups(groups: list[SensedGroup], max_entities: int, start: int) -> tuple[list[EntityGroup], int]:
    """Assign consecutive slots to `groups` from the input `start`. Return their layouts and the next input."""
    layouts = []
    for group in groups:
        slot_count = min(max_entities, group.source_count - group.includes_agent)
        layouts.append(
            EntityGroup(
                name=group.name,
                start=start,
                count=slot_count,
                stride=group.stride,
                features=group.features,
                presence=VALUE,
            )
        )
        start += slot_count * group.stride
    return layouts, start


class EntityBuffers(NamedTuple):
    """The scratch arrays of `EntitySensors`, which belong in a domain's state."""

    sources: LaneArray  # (largest group, largest stride) the absolute position and the values of each entity
    sort_buffers: LaneArray  # (3, largest group + 4) the input, scratch and output of `sort_smallest`
    search: NearestSearch  # empty unless some group is large enough for it


def allocate_entity_buffers(agent_count: int, groups: list[SensedGroup], max_entities: int) -> EntityBuffers:
    """Return buffers for reading any of `groups`."""
    source_count, stride = max(group.source_count for group in groups), max(group.stride for group in groups)
    uses_search = agent_count >= _MIN_SEARCH_AGENTS and source_count >= _MIN_SEARCH_SOURCES
    search = allocate_search(*(count * uses_search for count in (agent_count, source_count, max_entities)))
    return EntityBuffers(lanes.zeros(source_count, stride), lanes.zeros(3, source_count + 4), search)


class EntitySensors(NamedTuple):
    """The kernels that read one group each. They write from `out[agent, column]`, and return the next column."""

    max_entities: int
    squared_range: float
    uses_body_frame: bool

    @kernel(inline=True)
    def read_points(
        self,
        buffers: EntityBuffers,
        agents: LaneArray,
        positions: LaneArray,
        values: LaneArray,
        self_offset: int,
        out: LaneArray,
        column: int,
    ) -> int:
        """Read entities with `positions` and one value each. `self_offset` is as in `read_sources`."""
        for index in range(len(positions)):
            source = buffers.sources[index]
            source[X], source[Y], source[VALUE] = positions[index, X], positions[index, Y], values[index]
        return self.read_sources(buffers, agents, len(positions), VALUE + 1, self_offset, out, column)

    @kernel(inline=False)
    def read_obstacles(
        self, buffers: EntityBuffers, agents: LaneArray, terrain: Terrain, out: LaneArray, column: int
    ) -> int:
        """Read each obstacle as an entity at the point of its edge that is nearest to the agent."""
        obstacle_count, next_column = len(terrain.obstacles), column
        for agent in range(len(agents)):
            for index, obstacle in enumerate(terrain.obstacles):
                source, dx, dy = buffers.sources[index], agents[agent, X] - obstacle[X], agents[agent, Y] - obstacle[Y]
                factor = obstacle[RADIUS] / max(length(dx, dy), 1e-20)
                source[X], source[Y] = obstacle[X] + factor * dx, obstacle[Y] + factor * dy
                source[VALUE] = obstacle[RADIUS] / _OBSTACLE_RADIUS_UNIT
            one_agent, observation = agents[agent : agent + 1], out[agent : agent + 1]
            next_column = self.read_sources(
                buffers, one_agent, obstacle_count, VALUE + 1, obstacle_count, observation, column
            )
        return next_column

    @kernel(inline=False)
    def read_sources(
        self,
        buffers: EntityBuffers,
        agents: LaneArray,
        source_count: int,
        stride: int,
        self_offset: int,
        out: LaneArray,
        column: int,
    ) -> int:
        """Read the entities in `buffers.sources[:source_count, :stride]`.

        Agent k does not sense the source `self_offset + k`, which is itself. If the agents are not among the sources,
        `self_offset` must be `source_count`.
        """
        sources, candidate_count = buffers.sources[:source_count], source_count - (self_offset < source_count)
        slot_count = min(self.max_entities, candidate_count)
        uses_search = len(agents) >= _MIN_SEARCH_AGENTS and source_count >= max(_MIN_SEARCH_SOURCES, 4 * slot_count)
        if uses_search:
            present = buffers.sort_buffers[0][:source_count]
            for index in range(source_count):
                present[index] = sources[index, VALUE]
            limit = self.squared_range * 1.001  # `_convert_to_offsets` applies the exact range
            buffers.search.find(agents, sources, present, self_offset, slot_count, limit)
        for agent in range(len(agents)):
            slots, excluded_index = out[agent][column : column + slot_count * stride], self_offset + agent
            if uses_search:
                _copy_neighbours(floats(sources), buffers.search.neighbours[agent], stride, floats(slots))
            else:
                for slot in range(slot_count):
                    source = sources[unsigned(slot + (slot >= excluded_index))]
                    for index in range(stride):
                        slots[unsigned(slot * stride + index)] = source[index]
                if slot_count < candidate_count:
                    _rank_sources(sources, agents[agent], excluded_index, slot_count, buffers.sort_buffers)
                    _replace_distant_sources(sources, excluded_index, buffers.sort_buffers[0], stride, slots)
            self._convert_to_offsets(agents[agent], stride, slots)
        return column + slot_count * stride

    @kernel(inline=True)
    def _convert_to_offsets(self, agent: LaneArray, stride: int, slots: LaneArray) -> None:
        """Make the positions in `slots` relative to `agent`, and clear the slots that are absent or out of range."""
        cosine, sine = spread(1.0), spread(0.0)
        if self.uses_body_frame:
            cosine, sine = cos(agent[HEADING]), -sin(agent[HEADING])
        for start in range(0, len(slots), stride):
            slot = slots[unsigned(start) :]
            dx, dy = slot[X] - agent[X], slot[Y] - agent[Y]
            is_sensed = (slot[VALUE] != 0.0) & (squared_length(dx, dy) <= self.squared_range)
            if self.uses_body_frame:
                dx, dy = rotate(dx, dy, cosine, sine)
            slot[X], slot[Y] = where(is_sensed, dx, 0.0), where(is_sensed, dy, 0.0)
            for index in range(VALUE, stride):
                slot[index] = where(is_sensed, slot[index], 0.0)


@kernel(inline=True)
def _rank_sources(sources: LaneArray, agent: LaneArray, excluded_index: int, k: int, buffers: LaneArray) -> None:
    """Write into `buffers[0]` the result of `rank_nearest` for the sources other than `excluded_index`."""
    x, y, squared_distances, count = agent[X], agent[Y], buffers[0], len(sources) - (excluded_index < len(sources))
    for index in range(count):
        source = sources[unsigned(index + (index >= excluded_index))]
        squared_distances[index] = where(source[VALUE] != 0.0, squared_length(source[X] - x, source[Y] - y), INFINITY)
    sort_smallest(squared_distances, count, k, buffers[1], buffers[2])
    rank_nearest(squared_distances, count, k, buffers[2, unsigned(k - 1)])


@kernel(inline=True)
def _replace_distant_sources(
    sources: LaneArray, excluded_index: int, ranks: LaneArray, stride: int, slots: LaneArray
) -> None:
    """`slots` holds the first sources. Replace each that has no rank by one of the later sources that have a rank."""
    slot_count, count = len(slots) // stride, len(sources) - (excluded_index < len(sources))
    next_rank = spread(slot_count - 1)
    for slot_index in range(slot_count):
        slot, is_vacant = slots[unsigned(slot_index * stride) :], ranks[slot_index] < 0.0
        rank = where(is_vacant, next_rank, -2.0)  # the later sources have the highest ranks
        next_rank -= where(is_vacant, 1.0, 0.0)
        x, y, value = slot[X], slot[Y], slot[VALUE]
        for index in range(slot_count, count):
            source, is_match = sources[unsigned(index + (index >= excluded_index))], ranks[unsigned(index)] == rank
            x, y = where(is_match, source[X], x), where(is_match, source[Y], y)
            value = where(is_match, source[VALUE], value)
        slot[X], slot[Y], slot[VALUE] = x, y, value
        for feature in range(VALUE + 1, stride):
            for index in range(slot_count, count):
                source = sources[unsigned(index + (index >= excluded_index))]
                slot[feature] = where(ranks[unsigned(index)] == rank, source[feature], slot[feature])


@kernel(inline=True)
def _copy_neighbours(sources: lanes.Floats, neighbours: lanes.Integers, stride: int, slots: lanes.Floats) -> None:
    """Copy each lane's `neighbours`, of shape (WIDTH, slots), from `sources` into `slots`, one float at a time."""
    for slot in range(len(slots) // stride):
        out = slots[unsigned(slot * stride) :]
        for lane in range(WIDTH):
            neighbour = neighbours[lane, slot]
            source = sources[unsigned(max(neighbour, 0))]
            out[X, lane], out[Y, lane] = source[X, lane], source[Y, lane]
            out[VALUE, lane] = source[VALUE, lane] if neighbour != NO_NEIGHBOUR else np.float32(0.0)
        for index in range(VALUE + 1, stride):
            for lane in range(WIDTH):
                out[index, lane] = sources[unsigned(max(neighbours[lane, slot], 0)), index, lane]
