"""The observations, dynamics and score of flag collection."""

from typing import NamedTuple

from domains.contract import Presence, Record, Tick, X, Y
from domains.flags.building import COLUMNS, EXIT, FLAG_BITS, FLAG_COUNT, FREE, MOVE_X, MOVE_Y, ROWS, START_POSITIONS
from domains.lanes import LaneArray, Lanes, Mask, floor, formula, kernel, lookup, spread, where

#: The channel with the bitmask of the flags that an agent has collected.
COLLECTED = 2
REWARD_PER_FLAG = 100.0


class FlagState(NamedTuple):
    """The state of `FlagCollection`."""

    bodies: LaneArray  # (2, 3) x, y and collected flags


@formula
def has_flag(flags: Lanes, bit: Lanes) -> Lanes:
    """Return 1 if the bitmask `flags` contains `bit`, a power of 2, and else 0."""
    return floor(flags / bit) - 2.0 * floor(flags / (2.0 * bit))


@kernel(inline=True)
def get_cell_index(body: LaneArray) -> Lanes:
    """Return the index of the cell that `body` occupies."""
    return body[X] + COLUMNS * body[Y]


@kernel(inline=True)
def get_team_flags(bodies: LaneArray) -> Lanes:
    """Return the union of both agents' bitmasks, which are disjoint."""
    return bodies[0, COLLECTED] + bodies[1, COLLECTED]


@kernel
def count_flags(flags: Lanes) -> Lanes:
    """Return the number of bits that are set in `flags`."""
    count = spread(0.0)
    for flag in range(FLAG_COUNT):
        count += has_flag(flags, 1 << flag)
    return count


class FlagWorld(NamedTuple):
    """The kernels of `FlagCollection`."""

    reward_per_flag: float

    def reset(self, state: FlagState, tick: Tick) -> None:
        for agent in range(len(START_POSITIONS)):
            state.bodies[agent, X] = START_POSITIONS[agent, X]
            state.bodies[agent, Y] = START_POSITIONS[agent, Y]
            state.bodies[agent, COLLECTED] = 0.0

    def observe(self, state: FlagState, tick: Tick, out: LaneArray) -> None:
        """Write the agent's position, scaled to [0, 1), and for each flag whether the team has collected it."""
        for agent in range(len(out)):
            out[agent, 0], out[agent, 1] = state.bodies[agent, X] / COLUMNS, state.bodies[agent, Y] / ROWS
            for flag in range(FLAG_COUNT):
                out[agent, 2 + flag] = has_flag(get_team_flags(state.bodies), 1 << flag)

    def step(self, state: FlagState, tick: Tick, actions: LaneArray) -> Mask:
        is_terminal = spread(1.0) > 0.0
        for agent in range(len(actions)):
            body = state.bodies[agent]
            dx, dy = lookup(MOVE_X, actions[agent, 0]), lookup(MOVE_Y, actions[agent, 0])
            is_active = (get_cell_index(body) != EXIT) & (tick.present[agent] > 0.0)
            can_move = is_active & (lookup(FREE, get_cell_index(body) + dx + COLUMNS * dy) > 0.0)
            body[X], body[Y] = body[X] + where(can_move, dx, 0.0), body[Y] + where(can_move, dy, 0.0)
            bit = lookup(FLAG_BITS, get_cell_index(body))
            body[COLLECTED] += bit * (1.0 - has_flag(get_team_flags(state.bodies), max(bit, 1.0)))
            is_terminal &= (get_cell_index(body) == EXIT) | ~is_active
        return is_terminal

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        row, flags, all_at_exit = len(record.path) - 1, spread(0.0), spread(1.0) > 0.0
        for agent in range(len(START_POSITIONS)):
            is_present = presence.at(row, agent) > 0.0
            flags += where(is_present, record.path[row, agent, COLLECTED], 0.0)
            all_at_exit = all_at_exit & ((get_cell_index(record.path[row, agent]) == EXIT) | ~is_present)
        out[0] = where(all_at_exit, self.reward_per_flag * count_flags(flags), 0.0)

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        out[0] = count_flags(get_team_flags(record.path[-1]))
        out[1] = record.steps
