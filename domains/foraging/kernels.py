"""The observations, dynamics and score of level-based foraging."""

from typing import NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Presence, Record, Terms, Tick
from domains.foraging.board import COLUMN, LEVEL, LOADING, ROW, Board, compute_manhattan_distance
from domains.lanes import Integers, LaneArray, Lanes, Mask, any_lane, kernel, spread, where

STAY, NORTH, SOUTH, WEST, EAST, LOAD = ACTIONS = range(6)


class ForagingState(NamedTuple):
    """The state of `Foraging`."""

    bodies: LaneArray  # (agents + foods, 4)
    total_food_level: LaneArray  # (1,) at the start of the episode
    target_cells: LaneArray  # (agents, 2) scratch: the cell that each agent tries to enter


@kernel(inline=True)
def _append_if_visible(
    slots: LaneArray, filled_count: Lanes, is_visible: Mask, row: Lanes, column: Lanes, level: Lanes
) -> Lanes:
    """Write (row, column, level) into slot `filled_count` where `is_visible`, and return the new count."""
    for slot in range(len(slots) // 3):
        is_written = is_visible & (filled_count == slot)
        for index, value in enumerate((row, column, level)):
            slots[3 * slot + index] = where(is_written, value, slots[3 * slot + index])
    return filled_count + where(is_visible, 1.0, 0.0)


@kernel(inline=True)
def _sum_loading_levels(agents: LaneArray, counts: LaneArray, food: LaneArray) -> Lanes:
    """Return the total level of the loading agents that are adjacent to `food`, each weighted by `counts`."""
    total = spread(0.0)
    for agent, body in enumerate(agents):
        is_adjacent = compute_manhattan_distance(body, food[ROW], food[COLUMN]) == 1.0
        total += where(is_adjacent, counts[agent] * body[LOADING] * body[LEVEL], 0.0)
    return total


class ForagingWorld(NamedTuple):
    """The kernels of `Foraging`."""

    board: Board
    sight: int
    food_objectives: Integers  # (foods,) the index of the score's value to which each food contributes

    def reset(self, state: ForagingState, tick: Tick) -> None:
        self.board.spawn_bodies(state.bodies, tick)
        state.total_food_level[0] = 0.0
        for food in state.bodies[self.board.agent_count :]:
            state.total_food_level[0] += food[LEVEL]

    def observe(self, state: ForagingState, tick: Tick, out: LaneArray) -> None:
        """Write (row, column, level) of the visible foods, of the agent, and of the other visible agents.

        Positions are relative to the top left corner of the agent's window. An empty slot is (-1, -1, 0).
        """
        agents, foods = state.bodies[: self.board.agent_count], state.bodies[self.board.agent_count :]
        for agent, body in enumerate(agents):
            inputs = out[agent]
            for start in range(0, len(inputs), 3):
                inputs[start], inputs[start + 1], inputs[start + 2] = -1.0, -1.0, 0.0
            food_slots, agent_slots = inputs[: 3 * len(foods)], inputs[3 * len(foods) :]
            top, left = max(body[ROW] - self.sight, 0.0), max(body[COLUMN] - self.sight, 0.0)
            agent_slots[0], agent_slots[1], agent_slots[2] = body[ROW] - top, body[COLUMN] - left, body[LEVEL]
            count = spread(0.0)
            for food in foods:
                is_in_window = max(abs(food[ROW] - body[ROW]), abs(food[COLUMN] - body[COLUMN])) <= self.sight
                is_visible = is_in_window & (food[LEVEL] > 0.0)
                row, column = food[ROW] - top, food[COLUMN] - left
                count = _append_if_visible(food_slots, count, is_visible, row, column, food[LEVEL])
            count = spread(0.0)
            for other, teammate in enumerate(agents):
                if other != agent:
                    # For agents, lbforaging's window keeps its full size at the top and left edges of the board.
                    row, column = teammate[ROW] - top, teammate[COLUMN] - left
                    is_in_window = (min(row, column) >= 0.0) & (max(row, column) <= 2 * self.sight)
                    is_visible = is_in_window & (tick.present[other] > 0.0)
                    count = _append_if_visible(agent_slots[3:], count, is_visible, row, column, teammate[LEVEL])

    def step(self, state: ForagingState, tick: Tick, actions: LaneArray) -> Mask:
        agents, foods = state.bodies[: self.board.agent_count], state.bodies[self.board.agent_count :]
        targets = state.target_cells
        for agent, body in enumerate(agents):
            targets[agent, ROW], targets[agent, COLUMN] = self._compute_target_cell(body, foods, actions[agent, 0])
            body[LOADING] = where(actions[agent, 0] == LOAD, 1.0, 0.0)
        for agent, body in enumerate(agents):
            conflict_count = spread(0.0)
            for other, target in enumerate(targets):
                is_same_cell = compute_manhattan_distance(target, targets[agent, ROW], targets[agent, COLUMN]) == 0.0
                conflict_count += where(is_same_cell & (other != agent), tick.present[other], 0.0)
            body[ROW] = where(conflict_count > 0.0, body[ROW], targets[agent, ROW])
            body[COLUMN] = where(conflict_count > 0.0, body[COLUMN], targets[agent, COLUMN])
        remaining_level = spread(0.0)
        for food in foods:
            food[LEVEL] = where(_sum_loading_levels(agents, tick.present, food) >= food[LEVEL], 0.0, food[LEVEL])
            remaining_level += food[LEVEL]
        return remaining_level == 0.0

    @kernel(inline=True)
    def _compute_target_cell(self, body: LaneArray, foods: LaneArray, action: Lanes) -> tuple[Lanes, Lanes]:
        """Return the cell to which `action` leads, or the current cell if that is off the board or holds a food."""
        row = body[ROW] + where(action == SOUTH, 1.0, where(action == NORTH, -1.0, 0.0))
        column = body[COLUMN] + where(action == EAST, 1.0, where(action == WEST, -1.0, 0.0))
        is_blocked = (min(row, column) < 0.0) | (max(row, column) >= self.board.size)
        for food in foods:
            is_blocked |= (food[LEVEL] > 0.0) & (compute_manhattan_distance(food, row, column) == 0.0)
        return where(is_blocked, body[ROW], row), where(is_blocked, body[COLUMN], column)

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        """Count each food once, if the loading agents reached its level in any step while it was on the board."""
        lanes.fill(out, 0.0)
        agent_count = self.board.agent_count
        for food_index, objective in enumerate(self.food_objectives):
            collected_level = spread(0.0)
            for row in range(1, len(record.path)):
                food = record.path[row - 1, agent_count + food_index]
                if not any_lane(food[LEVEL] > 0.0):
                    break
                counts = presence.counts[presence.step_of(row)]
                loading_level = _sum_loading_levels(record.path[row, :agent_count], counts, food)
                collected_level = max(collected_level, where(loading_level >= food[LEVEL], food[LEVEL], 0.0))
            out[objective] += collected_level / max(record.state.total_food_level[0], 1.0)

    def terms(self) -> Terms:
        per_food_world = self._replace(food_objectives=np.arange(len(self.food_objectives)))
        return Terms(per_food_world, self.food_objectives, best=True)

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        remaining_level = spread(0.0)
        for food in record.path[-1, self.board.agent_count :]:
            remaining_level += food[LEVEL]
        out[0], out[1] = where(remaining_level == 0.0, 1.0, 0.0), record.steps
