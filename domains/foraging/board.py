"""The board of level-based foraging, and the random initial positions and levels of its agents and foods."""

from typing import NamedTuple

from domains.contract import Tick
from domains.lanes import LaneArray, Lanes, Mask, any_lane, floor, kernel, ordered, spread, where

#: The channels of an agent or a food. A collected food has level 0. `LOADING` is 1 after the action `LOAD`.
ROW, COLUMN, LEVEL, LOADING = range(4)
#: A food is omitted if this many sampled cells are all rejected.
_MAX_SPAWN_ATTEMPTS = 1000


@kernel(inline=True)
def compute_manhattan_distance(body: LaneArray, row: Lanes, column: Lanes) -> Lanes:
    """Return the Manhattan distance from `body` to the cell (`row`, `column`)."""
    return abs(body[ROW] - row) + abs(body[COLUMN] - column)


class Board(NamedTuple):
    """The settings of a square board, and the kernels that populate it."""

    size: int
    agent_count: int
    max_level: int
    cooperative: bool

    def spawn_bodies(self, bodies: LaneArray, tick: Tick) -> None:
        """Sample the positions and levels of the agents and the foods, and sort the foods in row-major order."""
        for agent in range(self.agent_count):
            self._spawn_agent(bodies, agent, tick)
        max_food_level = self._sum_lowest_levels(bodies)
        for food in range(self.agent_count, len(bodies)):
            sampled_level = 1.0 + floor(max_food_level * tick.uniform(food, 0))
            self._spawn_food(bodies, food, max_food_level if self.cooperative else sampled_level, tick)
        self._sort_foods(bodies)

    def _spawn_agent(self, bodies: LaneArray, agent: int, tick: Tick) -> None:
        bodies[agent, LEVEL] = 1.0 + floor(self.max_level * tick.uniform(agent, 0))
        is_pending, attempt = spread(1.0) > 0.0, 1
        while any_lane(is_pending):
            row = where(is_pending, floor(self.size * tick.uniform(agent, 2 * attempt)), bodies[agent, ROW])
            column = where(is_pending, floor(self.size * tick.uniform(agent, 2 * attempt + 1)), bodies[agent, COLUMN])
            bodies[agent, ROW], bodies[agent, COLUMN] = row, column
            is_pending, attempt = _is_occupied(bodies[:agent], row, column), attempt + 1

    def _sum_lowest_levels(self, bodies: LaneArray) -> Lanes:
        """Return the sum of the three lowest levels of the agents, or of all levels if there are fewer agents."""
        lowest = second_lowest = third_lowest = spread(self.max_level)
        for agent in range(self.agent_count):
            lowest, higher = ordered(lowest, bodies[agent, LEVEL])
            second_lowest, higher = ordered(second_lowest, higher)
            third_lowest = min(third_lowest, higher)
        return lowest + where(self.agent_count > 1, second_lowest, 0.0) + where(self.agent_count > 2, third_lowest, 0.0)

    def _spawn_food(self, bodies: LaneArray, food: int, level: Lanes, tick: Tick) -> None:
        """Sample an interior cell at a distance above 2 from all foods, so that no cell is adjacent to two foods."""
        is_pending = spread(1.0) > 0.0
        for attempt in range(1, _MAX_SPAWN_ATTEMPTS + 1):
            row = 1.0 + floor((self.size - 2) * tick.uniform(food, 2 * attempt))
            column = 1.0 + floor((self.size - 2) * tick.uniform(food, 2 * attempt + 1))
            is_rejected = _is_occupied(bodies[: self.agent_count], row, column)
            for other in bodies[self.agent_count : food]:
                is_rejected |= (other[LEVEL] > 0.0) & (compute_manhattan_distance(other, row, column) <= 2.0)
            for channel, value in ((ROW, row), (COLUMN, column), (LEVEL, level)):
                bodies[food, channel] = where(is_pending & ~is_rejected, value, bodies[food, channel])
            is_pending &= is_rejected
            if not any_lane(is_pending):
                break

    def _sort_foods(self, bodies: LaneArray) -> None:
        """Sort the foods in row-major order, by an insertion sort without branches."""
        for last in range(self.agent_count + 1, len(bodies)):
            for food in range(last, self.agent_count, -1):
                earlier, later = bodies[food - 1], bodies[food]
                is_inverted = later[ROW] * self.size + later[COLUMN] < earlier[ROW] * self.size + earlier[COLUMN]
                for channel in range(LEVEL + 1):
                    a, b = earlier[channel], later[channel]
                    earlier[channel], later[channel] = where(is_inverted, b, a), where(is_inverted, a, b)


@kernel
def _is_occupied(bodies: LaneArray, row: Lanes, column: Lanes) -> Mask:
    is_occupied = spread(0.0) > 0.0
    for body in bodies:
        is_occupied |= compute_manhattan_distance(body, row, column) == 0.0
    return is_occupied
