"""Plan-based potentials over rooms and flags, from STRIPS plans and from an abstract MDP."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from domains.contract import Record
from domains.flags.building import (
    AGENT_COUNT,
    CELL_ROOMS,
    DOORS,
    EXIT_ROOM,
    FLAG_COUNT,
    FLAG_ROOMS,
    ROOM_COUNT,
    START_ROOMS,
)
from domains.flags.kernels import COLLECTED, REWARD_PER_FLAG, get_cell_index, get_team_flags
from domains.lanes import LaneArray, lookup
from domains.parts.plans import TablePotential, run_value_iteration

FLAG_SET_COUNT = 2**FLAG_COUNT
MAX_REWARD = REWARD_PER_FLAG * FLAG_COUNT
#: The discount of the abstract MDP, in which a step enters a room or collects a flag.
DISCOUNT = 0.9


class RoomAbstraction(NamedTuple):
    """Writes each agent's abstract state, as a flat index into a table of shape (agents, rooms, flag sets)."""

    #: Whether the flag set is the agent's. Otherwise it is the team's.
    uses_agent_flags: bool

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        bodies = record.path[row]
        for agent in range(AGENT_COUNT):
            flags = bodies[agent, COLLECTED] if self.uses_agent_flags else get_team_flags(bodies)
            room = lookup(CELL_ROOMS, get_cell_index(bodies[agent]))
            out[agent] = (agent * ROOM_COUNT + room) * FLAG_SET_COUNT + flags


@cache
def find_strips_plan(agents: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
    """Find a shortest plan in which `agents` collect all flags and reach the exit.

    Returns:
        For each agent, its (room, flag bitmask) at the start and after each of its actions.

    Raises:
        ImportError: If pyperplan is not installed.
    """
    try:
        from pyperplan.search import breadth_first_search
        from pyperplan.task import Operator, Task
    except ImportError:
        raise ImportError('STRIPS plans need the extra "planning": pip install ".[planning]"') from None

    # An operator has a name, preconditions, added facts and deleted facts. The name is (agent, room, flag bit).
    operators = []
    for agent in agents:
        for source, destination in DOORS:
            before, after = [f"{agent} in {source}"], [f"{agent} in {destination}"]
            operators.append(Operator((agent, destination, 0), before, after, before))
        for flag, room in enumerate(FLAG_ROOMS):
            operators.append(Operator((agent, room, 2**flag), [f"{agent} in {room}"], [f"{flag} taken"], []))
    start = frozenset(f"{agent} in {START_ROOMS[agent]}" for agent in agents)
    goal = frozenset([f"{flag} taken" for flag in range(FLAG_COUNT)] + [f"{agent} in {EXIT_ROOM}" for agent in agents])
    states = {agent: [(START_ROOMS[agent], 0)] for agent in agents}
    for action in breadth_first_search(Task("flags", set(), start, goal, operators)):
        agent, room, bit = action.name
        states[agent].append((room, states[agent][-1][1] + bit))
    return states


def make_strips_potential(joint: bool) -> TablePotential:
    """Return Φ = MAX_REWARD · maxₖ (k − dₖ) / K, the progress of each agent along its plan of K steps.

    k ranges over the plan's states whose flags the agent has, and dₖ is the number of doors to the room of state k.
    Unless the plan is `joint`, each agent plans to collect all flags alone, so the plans conflict.
    """
    from scipy.sparse.csgraph import shortest_path

    adjacency = np.zeros((ROOM_COUNT, ROOM_COUNT))
    adjacency[tuple(np.transpose(DOORS))] = 1
    door_counts, table = shortest_path(adjacency), np.full((AGENT_COUNT, ROOM_COUNT, FLAG_SET_COUNT), -np.inf)
    for agent in range(AGENT_COUNT):
        states = find_strips_plan(range(AGENT_COUNT) if joint else range(agent, agent + 1))[agent]
        for step, (room, flags) in enumerate(states):
            is_superset = np.arange(FLAG_SET_COUNT) & flags == flags
            progress = (step - door_counts[room])[:, None] / (len(states) - 1)
            table[agent][:, is_superset] = np.maximum(table[agent][:, is_superset], progress)
    return TablePotential(RoomAbstraction(uses_agent_flags=True), (MAX_REWARD * table).astype(np.float32).ravel())


def make_abstract_mdp_potential() -> TablePotential:
    """Return Φ = V(room, team's flags) of a single-agent MDP whose only reward is for exiting with all flags."""
    room, flags = np.indices((ROOM_COUNT, FLAG_SET_COUNT))
    # The successor of each state under each action: passing a door, or collecting a flag.
    successors = [np.where(room == source, destination, room) * FLAG_SET_COUNT + flags for source, destination in DOORS]
    for flag, flag_room in enumerate(FLAG_ROOMS):
        successors.append(room * FLAG_SET_COUNT + np.where(room == flag_room, flags | 2**flag, flags))
    exit_rewards = np.where((room == EXIT_ROOM) & (flags == FLAG_SET_COUNT - 1), MAX_REWARD, 0.0)
    values = run_value_iteration(np.reshape(successors, (-1, room.size)).T, exit_rewards.ravel(), DISCOUNT)
    return TablePotential(RoomAbstraction(uses_agent_flags=False), np.tile(values, AGENT_COUNT).astype(np.float32))
