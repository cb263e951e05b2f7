"""The POI score for typed agents that may fail, and for POIs that have prerequisites, move or disappear.

A POI requires a *crew*: a number of bodies from each of several *groups*. A group is one agent type, or all scoring
agents. The crew consists of the nearest bodies of each group, and the POI counts if all are within its radius.
`scoring.py` defines the weight that their distances earn.

The same pass computes the score after each *edit* of each agent: its removal, or counterfactual partners on its path.
An edit only shifts the sorted distances of a group, so nothing is sorted again.
"""

from typing import Any, NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Presence, Record, Terms, X, Y
from domains.lanes import (
    Integers,
    LaneArray,
    Lanes,
    any_lane,
    clip,
    fill,
    floor,
    kernel,
    ordered_distances,
    spread,
    sqrt,
    squared_length,
    where,
)
from domains.parts.neighbours import INFINITY
from domains.parts.pois.scoring import PRODUCT, PoiRules

_EDITS_PER_PASS = 8
#: The index of the unedited record on the edit axis of the scratch arrays.
_UNEDITED = _EDITS_PER_PASS


class CrewScratch(NamedTuple):
    """The scratch arrays of `CrewRules`."""

    distances: LaneArray  # (bodies,) to one POI, clamped to at least 1; INFINITY beyond its radius
    nearest_distances: LaneArray  # (groups, largest required count + 1) the smallest in each group, ascending
    added_counts: Integers  # (edits + 1, agents, groups) the bodies that an edit adds; -1 removes the agent
    weights: LaneArray  # (edits + 1, agents) one POI's weight, accumulated over the rows so far
    first_counted_row: LaneArray  # (POI types, edits + 1, agents) the first row in which a POI of the type counted
    full_presence: LaneArray  # (1, bodies) all ones
    score: LaneArray  # (objectives,)


@kernel(inline=True)
def _reflect_at_walls(coordinate: Lanes, map_size: float) -> Lanes:
    """Fold an unbounded coordinate into [0, `map_size`], as elastic reflections at both walls do."""
    return map_size - abs(coordinate - 2 * map_size * floor(coordinate / (2 * map_size)) - map_size)


class CrewRules(NamedTuple):
    """The parameters and kernels of the crew score. They read `record.state.pois` and `record.state.events`."""

    base: PoiRules  # its coupling is the size of each POI's crew
    required_counts: Integers  # (pois, groups)
    body_types: Integers  # (bodies,) indices of agent types
    group_membership: Integers  # (agent types, groups) 1 or 0
    poi_types: Integers  # (pois,) indices of POI types
    prerequisites: Integers  # (pois,) the POI type that must have counted in an earlier row, or -1
    active_rows: Integers  # (pois, 2) the first and last row in which each POI exists
    map_size: float

    @property
    def objective(self) -> Integers:
        return self.base.objective

    @property
    def coupling(self) -> Integers:
        return self.base.coupling

    def allocate_scratch(self, agent_count: int) -> CrewScratch:
        body_count, group_count = len(self.body_types), self.required_counts.shape[1]
        return CrewScratch(
            distances=lanes.zeros(body_count),
            nearest_distances=lanes.zeros(group_count, int(self.required_counts.max()) + 1),
            added_counts=np.zeros((_EDITS_PER_PASS + 1, agent_count, group_count), np.int64),
            weights=lanes.zeros(_EDITS_PER_PASS + 1, agent_count),
            first_counted_row=lanes.zeros(int(self.poi_types.max()) + 1, _EDITS_PER_PASS + 1, agent_count),
            full_presence=lanes.zeros(1, body_count),
            score=lanes.zeros(int(self.objective.max()) + 1),
        )

    def make_terms(self, world: Any) -> Terms | None:
        """Return `None`: a step's weight depends on its index and on earlier steps, so the score has no terms."""
        return None

    @kernel(inline=True)
    def compute_poi_position(self, state: Any, poi: int, row: int) -> tuple[Lanes, Lanes]:
        """Return the position of `poi` after `row` steps."""
        start, velocity = state.pois.positions[poi], state.events.velocities[poi]
        x, y = start[X] + row * velocity[X], start[Y] + row * velocity[Y]
        is_moving = (velocity[X] != 0.0) | (velocity[Y] != 0.0)
        reflected_x, reflected_y = _reflect_at_walls(x, self.map_size), _reflect_at_walls(y, self.map_size)
        return where(is_moving, reflected_x, x), where(is_moving, reflected_y, y)

    def compute_score(self, record: Record, pois: Any, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        """Write the score into `out`, and the marginals into `changes[edit, objective, agent]`, which may be empty."""
        added_counts = record.state.events.crews.added_counts
        for first_edit in range(0, max(len(changes), 1), _EDITS_PER_PASS):
            pass_changes = changes[first_edit : first_edit + _EDITS_PER_PASS]
            for edit in range(len(pass_changes)):
                for agent in range(added_counts.shape[1]):
                    for group in range(added_counts.shape[2]):
                        is_member = self.group_membership[self.body_types[agent], group]
                        # Edit 0 removes the agent, and edit n adds n clones.
                        added_counts[edit, agent, group] = (first_edit + edit or -1) * is_member
            self._score_edits(record, presence, out, pass_changes)

    def compute_partner_changes(self, record: Record, partners: Integers, changes: LaneArray) -> None:
        """Write the change in score when `partners[edit, agent, type]` bodies follow each agent's path."""
        scratch = record.state.events.crews
        fill(scratch.full_presence, 1.0)
        for first_edit in range(0, len(changes), _EDITS_PER_PASS):
            pass_changes = changes[first_edit : first_edit + _EDITS_PER_PASS]
            for edit in range(len(pass_changes)):
                for agent in range(partners.shape[1]):
                    for group in range(scratch.added_counts.shape[2]):
                        scratch.added_counts[edit, agent, group] = 0
                        for agent_type, count in enumerate(partners[first_edit + edit, agent]):
                            scratch.added_counts[edit, agent, group] += count * self.group_membership[agent_type, group]
            self._score_edits(record, Presence(scratch.full_presence, 1), scratch.score, pass_changes)

    @kernel(inline=False)
    def compute_observed_fraction(self, state: Any, present: LaneArray, poi: int, row: int) -> Lanes:
        """Return the weight of `poi` for the current `state.bodies`, as a fraction of the largest possible weight."""
        scratch = state.events.crews
        if not self._compute_distances(state, state.bodies, poi, row):
            return spread(0.0)
        for body in range(len(present)):
            scratch.distances[body] = where(present[body] > 0.0, scratch.distances[body], INFINITY)
        fill(scratch.full_presence, 1.0)
        self._sort_distances(scratch, Presence(scratch.full_presence, 1), poi, row)
        weight = self._compute_weight(
            scratch.nearest_distances, poi, scratch.added_counts[_UNEDITED, 0], spread(INFINITY)
        )
        return weight / (self.base.coupling[poi] if self.base.rule == PRODUCT else 1)

    @kernel(inline=False)
    def _score_edits(self, record: Record, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        """Score the edits in `added_counts`. POIs are sorted by type, so prerequisites are scored first."""
        scratch, edit_count = record.state.events.crews, len(changes)
        fill(out, 0.0)
        fill(changes, 0.0)
        fill(scratch.first_counted_row, INFINITY)
        for poi, objective in enumerate(self.base.objective):
            fill(scratch.weights[:edit_count], 0.0)
            scratch.weights[_UNEDITED, 0] = 0.0
            for row in range(self.active_rows[poi, 0], min(self.active_rows[poi, 1] + 1, len(record.path))):
                if self._compute_distances(record.state, record.path[row], poi, row):
                    self._sort_distances(scratch, presence, poi, row)
                    self._score_step(record, poi, row, edit_count)
            value, weight = record.state.pois.values[poi], scratch.weights[_UNEDITED, 0]
            out[objective] += value * weight
            for edit in range(edit_count):
                for agent in range(changes.shape[2]):
                    changes[edit, objective, agent] += value * (scratch.weights[edit, agent] - weight)

    @kernel(inline=True)
    def _compute_distances(self, state: Any, bodies: LaneArray, poi: int, row: int) -> bool:
        """Fill `distances`, and return whether any body is within the POI's radius in any lane."""
        events, min_distance = state.events, spread(INFINITY)
        x, y = self.compute_poi_position(state, poi, row)
        distances = events.crews.distances
        for body in range(len(bodies)):
            squared_distance = squared_length(bodies[body, X] - x, bodies[body, Y] - y)
            is_eligible = (squared_distance <= self.base.squared_radius[poi]) & (events.last_step[body] >= row)
            distances[body] = where(is_eligible, squared_distance, INFINITY)
            min_distance = min(min_distance, distances[body])
        if not any_lane(min_distance < INFINITY):
            return False
        for body in range(len(bodies)):
            distances[body] = sqrt(max(distances[body], 1.0))
        return True

    @kernel(inline=True)
    def _sort_distances(self, scratch: CrewScratch, presence: Presence, poi: int, row: int) -> None:
        """Fill `nearest_distances` by insertion sort, with one entry for each copy of a body."""
        for group, required_count in enumerate(self.required_counts[poi]):
            nearest = scratch.nearest_distances[group, : required_count + 1]
            fill(nearest, INFINITY)
            for body in range(len(self.body_types) if required_count else 0):
                is_member = self.group_membership[self.body_types[body], group]
                for copy in range(min(presence.most, required_count) * is_member):
                    distance = where(presence.at(row, body) > copy, scratch.distances[body], INFINITY)
                    for rank in range(required_count + 1):
                        nearest[rank], distance = ordered_distances(nearest[rank], distance)

    @kernel(inline=True)
    def _compute_weight(self, nearest: LaneArray, poi: int, added_counts: Integers, distance: Lanes) -> Lanes:
        """Return one step's weight when `added_counts[group]` bodies at `distance` join each group."""
        min_distance, total = spread(INFINITY), spread(1.0 if self.base.rule == PRODUCT else 0.0)
        for group, required_count in enumerate(self.required_counts[poi]):
            added_count = added_counts[group]
            for rank in range(required_count):
                member_distance = nearest[group, rank]
                if added_count < 0:
                    member_distance = where(distance <= member_distance, nearest[group, rank + 1], member_distance)
                elif added_count > rank:
                    member_distance = min(member_distance, distance)
                elif added_count > 0:
                    member_distance = clip(distance, nearest[group, rank - added_count], member_distance)
                min_distance = min(min_distance, member_distance)
                total = self.base.accumulate_distance(total, member_distance)
        return self.base.compute_weight(self.base.coupling[poi], self.base.select_denominator(min_distance, total))

    @kernel(inline=True)
    def _score_step(self, record: Record, poi: int, row: int, edit_count: int) -> None:
        scratch = record.state.events.crews
        nearest, added_counts = scratch.nearest_distances, scratch.added_counts
        unedited_weight = self._compute_weight(nearest, poi, added_counts[_UNEDITED, 0], spread(INFINITY))
        self._accumulate_weight(record, poi, row, _UNEDITED, 0, unedited_weight)
        for agent in range(scratch.weights.shape[1] if edit_count else 0):
            distance = scratch.distances[agent]
            is_in_range = any_lane(distance < INFINITY)
            for edit in range(edit_count):
                weight = unedited_weight
                if is_in_range:
                    weight = self._compute_weight(nearest, poi, added_counts[edit, agent], distance)
                self._accumulate_weight(record, poi, row, edit, agent, weight)

    @kernel(inline=True)
    def _accumulate_weight(self, record: Record, poi: int, row: int, edit: int, agent: int, weight: Lanes) -> None:
        """Add a step's `weight` to `weights[edit, agent]` if the POI's prerequisite is met."""
        scratch = record.state.events.crews
        if self.prerequisites[poi] >= 0:
            weight = where(scratch.first_counted_row[self.prerequisites[poi], edit, agent] < row, weight, 0.0)
        first_rows = scratch.first_counted_row[self.poi_types[poi], edit]
        first_rows[agent] = min(first_rows[agent], where(weight > 0.0, row, INFINITY))
        scratch.weights[edit, agent] = self.base.accumulate_weight(scratch.weights[edit, agent], weight, record, row)
