"""Broad-phase culling: a bounding box around each body's path in a window of steps excludes most bodies for a POI."""

from typing import NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Presence, X, Y
from domains.lanes import Integers, LaneArray, Lanes, all_lanes, any_lane, clip, kernel, spread, squared_length, where
from domains.settings import ceil_div

MIN_WINDOW_STEPS = 12
MAX_WINDOW_COUNT = 128
_LOW, _HIGH = range(2)


class PresenceSummary(NamedTuple):
    """What a `Presence` implies for the scoring bodies."""

    active_count: int  # the number of bodies that are present in any lane or step
    is_uniform: bool  # whether each of those counts exactly once, in all lanes and steps


class BroadPhase(NamedTuple):
    """Scratch arrays for culling. Body indices are relative to the first scoring body."""

    boxes: LaneArray  # (windows, active bodies, X and Y, _LOW and _HIGH)
    active_bodies: Integers  # the bodies that are present in any lane or step
    candidates: Integers  # the bodies whose box is in range of one POI in one window: ascending, then a sentinel
    in_range: LaneArray  # (active bodies,) 1 where the box is in range of that POI, otherwise 0

    @kernel(inline=True)
    def get_window_steps(self, path: LaneArray) -> int:
        """Return the steps per window, which exceeds `MIN_WINDOW_STEPS` only for very long paths."""
        return max(MIN_WINDOW_STEPS, (len(path) - 2) // len(self.boxes) + 1)

    def compute_boxes(self, path: LaneArray, presence: Presence, first_row: int, first_body: int) -> PresenceSummary:
        """Fill `active_bodies` and their bounding `boxes`."""
        window_steps, active_count, varies_by_step = self.get_window_steps(path), 0, len(presence.counts) > 1
        is_uniform = not varies_by_step and presence.most == 1
        for body in range(len(self.active_bodies)):
            is_present = presence.at(0, first_body + body) > 0.0
            self.active_bodies[active_count] = body
            active_count += varies_by_step or any_lane(is_present)
            is_uniform &= any_lane(is_present) == all_lanes(is_present)
        for window, start in enumerate(range(first_row, len(path), window_steps)):
            for index in range(active_count):
                positions = path[start : start + window_steps, first_body + self.active_bodies[index]]
                box = self.boxes[window, index]
                left, bottom = right, top = positions[0, X], positions[0, Y]
                for row in range(1, len(positions)):
                    x, y = positions[row, X], positions[row, Y]
                    left, right, bottom, top = min(left, x), max(right, x), min(bottom, y), max(top, y)
                box[X, _LOW], box[X, _HIGH], box[Y, _LOW], box[Y, _HIGH] = left, right, bottom, top
        return PresenceSummary(active_count, is_uniform)

    @kernel(inline=True)
    def find_candidates(
        self, window: int, active_count: int, x: Lanes, y: Lanes, squared_radius: float, min_count: int
    ) -> int:
        """Fill `candidates` for the POI at (x, y), and return their count.

        A lane with fewer than `min_count` boxes in range cannot score, so it contributes no candidate.
        """
        boxes, candidate_count, count_per_lane = self.boxes[window], 0, spread(0.0)
        for index in range(active_count):
            dx = clip(x, boxes[index, X, _LOW], boxes[index, X, _HIGH]) - x
            dy = clip(y, boxes[index, Y, _LOW], boxes[index, Y, _HIGH]) - y
            self.in_range[index] = in_range = where(squared_length(dx, dy) <= squared_radius, 1.0, 0.0)
            count_per_lane += in_range
        can_score = count_per_lane >= min_count
        threshold = where(can_score, 0.0, 1.0)
        for index in range(active_count if any_lane(can_score) else 0):
            self.candidates[lanes.unsigned(candidate_count)] = self.active_bodies[index]
            candidate_count += any_lane(self.in_range[index] > threshold)
        self.candidates[candidate_count] = len(self.active_bodies)
        return candidate_count


def allocate_broad_phase(body_count: int, step_count: int) -> BroadPhase:
    """Allocate the scratch arrays for `body_count` scoring bodies and episodes of `step_count` steps."""
    boxes = lanes.zeros(min(ceil_div(step_count, MIN_WINDOW_STEPS), MAX_WINDOW_COUNT), body_count, 2, 2)
    return BroadPhase(
        boxes, np.zeros(body_count, np.int64), np.zeros(body_count + 1, np.int64), lanes.zeros(body_count)
    )
