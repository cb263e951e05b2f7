"""The POI score. A POI of coupling c counts in a step if its c nearest bodies are all within its radius.

With their distances d₁ ≤ ... ≤ d_c clamped to at least 1, the step earns the POI's value times a *weight*:

    mean_distance: c / Σ dᵢ      nearest_squared: 1 / d₁²      product: c / Π dᵢ      binary: 1

Only the denominator varies, so the best step is the one with the smallest denominator.

The same pass computes the score after each *edit* of each body: edit 0 removes it, and edit n adds n clones of it.
An edit's effect depends only on the body's rank among the c + 1 smallest distances, so a step costs little more than
sorting those.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Presence, Record, Terms, X, Y
from domains.lanes import (
    Floats,
    Integers,
    LaneArray,
    Lanes,
    any_lane,
    fill,
    kernel,
    spread,
    sqrt,
    squared_length,
    unsigned,
    where,
)
from domains.parts.neighbours import INFINITY, sort_smallest
from domains.parts.pois.broad_phase import BroadPhase, PresenceSummary, allocate_broad_phase

RULES = ("mean_distance", "nearest_squared", "product", "binary")
MEAN_DISTANCE, NEAREST_SQUARED, PRODUCT, BINARY = range(4)
TIMINGS = ("best", "final", "sum")
BEST, FINAL, SUM = range(3)
ALL_STEPS = sys.maxsize


class PoiState(NamedTuple):
    """The POIs of one episode, and the scratch arrays for scoring them."""

    positions: LaneArray  # (pois, 2)
    values: LaneArray  # (pois,)
    broad_phase: BroadPhase
    squared_distances: LaneArray  # from one POI to the candidate bodies and their clones
    carry: LaneArray  # intermediate values between two passes over `squared_distances`
    sorted_squared_distances: LaneArray  # the smallest of `squared_distances`, ascending
    nearest_distances: LaneArray  # their square roots, clamped to at least 1; INFINITY beyond the radius
    rank_results: LaneArray  # one step's result after an edit of the body at each rank
    edit_results: LaneArray  # (edits, bodies) the minimum denominator or, for SUM, the total change in weight
    no_changes: LaneArray  # (0, 0, 0) the `changes` argument that requests only the score


def allocate_poi_state(poi_count: int, body_count: int, max_coupling: int, step_count: int) -> PoiState:
    """Allocate the state of `poi_count` POIs that are observed by `body_count` scoring bodies."""
    return PoiState(
        positions=lanes.zeros(poi_count, 2),
        values=lanes.zeros(poi_count),
        broad_phase=allocate_broad_phase(body_count, step_count),
        squared_distances=lanes.zeros(body_count * max_coupling),
        carry=lanes.zeros(body_count * max_coupling),
        sorted_squared_distances=lanes.zeros(max_coupling + 4),
        nearest_distances=lanes.zeros(max_coupling + 1),
        rank_results=lanes.zeros(max_coupling),
        edit_results=lanes.zeros(max_coupling, body_count),
        no_changes=lanes.zeros(0, 0, 0),
    )


class PoiRules(NamedTuple):
    """The parameters and kernels of the score for static POIs and bodies of one type."""

    coupling: Integers  # (pois,)
    squared_radius: Floats  # (pois,)
    objective: Integers  # (pois,) the index of the objective to which each POI adds
    rule: int  # an index into RULES
    timing: int  # an index into TIMINGS
    last_steps: int  # the number of final steps that count, or ALL_STEPS
    first_body: int  # the index of the first scoring body

    @kernel(inline=True)
    def _compute_denominator(self, distances: LaneArray, coupling: int, rank: int, added_copies: int) -> Lanes:
        """Return one step's denominator with `added_copies` of the body at `rank`; -1 removes that body."""
        nearest = total = distances[unsigned(0 if rank > 0 else max(0, -added_copies))]
        for index in range(1, coupling):
            distance = distances[unsigned(index if index < rank else max(rank, index - added_copies))]
            total = self.accumulate_distance(total, distance)
        return self.select_denominator(nearest, total)

    @kernel(inline=True)
    def accumulate_distance(self, total: Lanes, distance: Lanes) -> Lanes:
        """Multiply `total` by `distance` under the product rule; otherwise add them."""
        return total * distance if self.rule == PRODUCT else total + distance

    @kernel(inline=True)
    def select_denominator(self, nearest: Lanes, total: Lanes) -> Lanes:
        """Return the rule's denominator, from the smallest distance and the accumulated `total` of all."""
        if self.rule in (MEAN_DISTANCE, PRODUCT):
            return total
        return where(total < INFINITY, nearest * nearest if self.rule == NEAREST_SQUARED else spread(1.0), INFINITY)

    @kernel(inline=True)
    def compute_weight(self, coupling: int, denominator: Lanes) -> Lanes:
        """Return the multiple of a POI's value that one step earns."""
        return (coupling if self.rule in (MEAN_DISTANCE, PRODUCT) else 1) / denominator

    @kernel(inline=True)
    def accumulate_weight(self, total: Lanes, weight: Lanes, record: Record, row: int) -> Lanes:
        """Return a POI's episode weight `total`, updated with the `weight` of `row` according to `timing`."""
        scored_steps = 1 if self.timing == FINAL else min(self.last_steps, len(record.path))
        weight = where((record.steps >= row) & (record.steps < row + scored_steps), weight, 0.0)
        return total + weight if self.timing == SUM else max(total, weight)

    def make_terms(self, world: Any) -> Terms | None:
        """Return one term per POI for a `world` with these `rules`, or `None` if only the final steps count."""
        if self.timing == FINAL or self.last_steps < ALL_STEPS:
            return None
        per_poi_world = world._replace(rules=self._replace(objective=np.arange(len(self.objective))))
        return Terms(per_poi_world, self.objective, best=self.timing == BEST)

    @kernel(inline=False)
    def compute_score(self, record: Record, pois: PoiState, presence: Presence, out: LaneArray, changes: Any) -> None:
        """Write the score into `out`, and the marginals into `changes[edit, objective, agent]`, which may be empty."""
        fill(out, 0.0)
        fill(changes, 0.0)
        summary = pois.broad_phase.compute_boxes(record.path, presence, self._get_first_row(record), self.first_body)
        for poi, coupling in enumerate(self.coupling):
            edit_count = min(len(changes), coupling)  # more than c - 1 clones have no further effect
            fill(pois.edit_results[:edit_count], 0.0 if self.timing == SUM else INFINITY)
            weight = self._score_poi(record, pois, presence, summary, poi, edit_count)
            objective, value = self.objective[poi], pois.values[poi]
            out[objective] += value * weight
            for edit in range(len(changes) if edit_count > 1 else edit_count):
                for body in range(min(changes.shape[2], pois.edit_results.shape[1])):
                    change = pois.edit_results[min(edit, edit_count - 1), body]
                    if self.timing != SUM:
                        change = max(self.compute_weight(coupling, change), weight if edit else spread(0.0)) - weight
                    changes[edit, objective, body] += value * change

    @kernel(inline=True)
    def _get_first_row(self, record: Record) -> int:
        return max(len(record.path) - (1 if self.timing == FINAL else self.last_steps), 1)

    def _score_poi(
        self, record: Record, pois: PoiState, presence: Presence, summary: PresenceSummary, poi: int, edit_count: int
    ) -> Lanes:
        """Return one POI's weight over the episode, and fill `pois.edit_results[:edit_count]`."""
        x, y = pois.positions[poi, X], pois.positions[poi, Y]
        coupling = self.coupling[poi]
        squared_radius = self.squared_radius[poi]
        window_steps = pois.broad_phase.get_window_steps(record.path)
        copy_count = min(presence.most, coupling)
        required_count = coupling - max(edit_count - 1, 0)  # with fewer bodies in range, no edit makes the POI count
        min_box_count = (required_count - 1) // max(copy_count, 1) + 1
        rank_count = coupling + min(edit_count, 1)
        smallest = pois.sorted_squared_distances
        min_denominator, weight_sum = spread(INFINITY), spread(0.0)
        for window, start in enumerate(range(self._get_first_row(record), len(record.path), window_steps)):
            candidate_count = pois.broad_phase.find_candidates(
                window, summary.active_count, x, y, squared_radius, min_box_count
            )
            if not candidate_count:
                continue
            window_minimum = spread(INFINITY)
            for row in range(start, min(start + window_steps, len(record.path))):
                _compute_squared_distances(record.path[row, self.first_body :], x, y, candidate_count, pois)
                if not summary.is_uniform or self.timing == SUM:
                    self._apply_presence(record, pois, presence, row, candidate_count, copy_count)
                sort_smallest(pois.squared_distances, copy_count * candidate_count, rank_count, pois.carry, smallest)
                if not any_lane(smallest[required_count - 1] <= squared_radius):
                    continue
                for rank in range(rank_count):
                    is_in_range = smallest[rank] <= squared_radius
                    pois.nearest_distances[rank] = where(is_in_range, sqrt(max(smallest[rank], 1.0)), INFINITY)
                denominator = self._compute_denominator(pois.nearest_distances, coupling, 0, 0)
                min_denominator, window_minimum = min(min_denominator, denominator), min(window_minimum, denominator)
                if self.timing == SUM:
                    weight_sum += self.compute_weight(coupling, denominator)
                for edit in range(edit_count):
                    self._accumulate_edit(pois, coupling, candidate_count, edit, denominator, min_denominator)
            if edit_count and self.timing != SUM:
                _accumulate_culled_removals(pois, window_minimum)
        return weight_sum if self.timing == SUM else self.compute_weight(coupling, min_denominator)

    @kernel(inline=True)
    def _apply_presence(
        self, record: Record, pois: PoiState, presence: Presence, row: int, candidate_count: int, copy_count: int
    ) -> None:
        """Append clones to `pois.squared_distances`, and set the entries of absent bodies to INFINITY."""
        counts = presence.counts[presence.step_of(row), self.first_body :]
        # Rows after the end of an episode must add nothing to a sum, so all bodies are absent in them.
        threshold = where(record.steps < row, 1e9 if self.timing == SUM else 0.0, 0.0)
        distances = pois.squared_distances
        for copy in range(copy_count - 1, -1, -1):
            for index in range(candidate_count):
                is_present = counts[unsigned(pois.broad_phase.candidates[index])] > threshold + copy
                distances[unsigned(copy * candidate_count + index)] = where(is_present, distances[index], INFINITY)

    @kernel(inline=True)
    def _accumulate_edit(
        self, pois: PoiState, coupling: int, candidate_count: int, edit: int, denominator: Lanes, min_denominator: Lanes
    ) -> None:
        """Update `pois.edit_results[edit]` with one step, for each candidate body."""
        smallest, rank_results, is_sum = pois.sorted_squared_distances, pois.rank_results, self.timing == SUM
        rank_results[0] = self._compute_denominator(pois.nearest_distances, coupling, 0, edit or -1)
        bound = min_denominator if edit and not is_sum else spread(INFINITY)
        if not any_lane(min(rank_results[0], denominator) < bound):
            return
        rank_count = coupling - min(edit, 1)  # clones of the c-th nearest body change nothing
        for rank in range(1, rank_count):
            rank_results[rank] = self._compute_denominator(pois.nearest_distances, coupling, rank, edit or -1)
        if is_sum:
            for rank in range(rank_count):
                edited_weight = self.compute_weight(coupling, rank_results[rank])
                rank_results[rank] = edited_weight - self.compute_weight(coupling, denominator)
        unedited_result, edit_results = spread(0.0) if is_sum else denominator, pois.edit_results[edit]
        for last_rank in range(rank_count - 1, -1, -3):  # three ranks at a time fit in registers
            a = unsigned(last_rank)
            b = unsigned(max(last_rank - 1, 0))
            c = unsigned(max(last_rank - 2, 0))
            thresholds = smallest[a], smallest[b], smallest[c]
            results = rank_results[a], rank_results[b], rank_results[c]
            for index in range(candidate_count):
                body = unsigned(pois.broad_phase.candidates[index])
                result = unedited_result if last_rank == rank_count - 1 else pois.carry[index]
                for k in range(3):
                    result = where(pois.squared_distances[index] <= thresholds[k], results[k], result)
                if last_rank > 2:
                    pois.carry[index] = result
                else:
                    edit_results[body] = edit_results[body] + result if is_sum else min(edit_results[body], result)


@kernel(inline=True)
def _compute_squared_distances(bodies: LaneArray, x: Lanes, y: Lanes, candidate_count: int, pois: PoiState) -> None:
    for index in range(candidate_count):
        body = unsigned(pois.broad_phase.candidates[index])
        pois.squared_distances[index] = squared_length(bodies[body, X] - x, bodies[body, Y] - y)


@kernel(inline=True)
def _accumulate_culled_removals(pois: PoiState, window_minimum: Lanes) -> None:
    """Update the removal results of the culled bodies. Removing one leaves the window's minimum unchanged."""
    index = 0
    for body in range(pois.edit_results.shape[1]):
        if body == pois.broad_phase.candidates[index]:
            index += 1
        else:
            pois.edit_results[0, body] = min(pois.edit_results[0, body], window_minimum)


@kernel
def sum_poi_values(pois: PoiState) -> Lanes:
    """Return the total value of all POIs."""
    total = spread(0.0)
    for poi in range(len(pois.values)):
        total += pois.values[poi]
    return total


@kernel
def compute_value_fraction(pois: PoiState, score: LaneArray) -> Lanes:
    """Return the metric "share": the sum of all objectives divided by the total value of the POIs."""
    score_sum, total_value = spread(0.0), sum_poi_values(pois)
    for objective in range(len(score)):
        score_sum += score[objective]
    return where(total_value > 0.0, score_sum / total_value, 0.0)
