"""Team formation, and the aggregation of the teams' fitness per individual. A team is one row index per agent."""

import numpy as np
from numpy.typing import NDArray

from ccea.learners.evolution.store import GenomeStore
from domains.engine.streams import generate_random_bits, sample_integer
from domains.lanes import Floats, Integers, compiled

#: The row indices of an elite team, if there is none.
NO_ELITE = np.zeros(0, np.int64)


@compiled
def _fill_shuffled_teams(
    root: np.uint64, generation: int, population_count: int, clones: bool, elite: Integers, teams: Integers
) -> None:
    """Fill `teams`, (rounds, size, agents), with a Fisher-Yates permutation of each agent's population per round."""
    round_count, size, agents = teams.shape
    for round_index in range(round_count):
        for agent in range(agents):
            source = generate_random_bits(
                generate_random_bits(generate_random_bits(root, generation), round_index), 0 if clones else agent
            )
            order, first_row = teams[round_index, :, agent], agent % population_count * size
            for index in range(size):
                order[index] = first_row + index
            pinned_count = int(round_index == 0 and len(elite) > 0)
            if pinned_count:
                order[0], order[elite[agent] - first_row] = elite[agent], first_row
            for index in range(pinned_count, size - 1):
                swap_index = index + sample_integer(source, index, size - index)
                order[index], order[swap_index] = order[swap_index], order[index]


def form_shuffled_teams(
    store: GenomeStore, root: np.uint64, generation: int, round_count: int, clones: bool, elite: Integers
) -> Integers:
    """Return random teams, (round_count * population size, agents). The first is `elite`, unless that is empty.

    If `clones` is true, all members of a team are the same individual.
    """
    teams = np.empty((round_count, store.population_size, store.agents), np.int64)
    _fill_shuffled_teams(root, generation, len(store.populations), clones, elite, teams)
    return teams.reshape(-1, store.agents)


@compiled
def _expand_pairs(pairs: Integers, teams: Integers) -> None:
    """Write two rows of `teams` for each team of pair indices in `pairs`, (rounds, pairs, agents)."""
    round_count, pair_count, agents = pairs.shape
    for team in range(2 * round_count * pair_count):
        for agent in range(agents):
            teams[team, agent] = 2 * pairs[team // 2 // pair_count, team // 2 % pair_count, agent] + team % 2


def form_paired_teams(store: GenomeStore, root: np.uint64, generation: int, round_count: int, clones: bool) -> Integers:
    """Return random teams in pairs: where team 2k has individual 2i, team 2k + 1 has individual 2i + 1."""
    pairs = np.empty((round_count, store.population_size // 2, store.agents), np.int64)
    teams = np.empty((round_count * store.population_size, store.agents), np.int64)
    _fill_shuffled_teams(root, generation, len(store.populations), clones, NO_ELITE, pairs)
    _expand_pairs(pairs, teams)
    return teams


def form_partner_teams(store: GenomeStore, partners: Integers) -> Integers:
    """Substitute each individual, one at a time, into each team of `partners`, (partner teams, agents).

    Returns:
        The teams, (partner teams * agents * population size, agents).
    """
    teams = np.empty((len(partners), store.agents, store.population_size, store.agents), np.int64)
    teams[...] = partners[:, None, None]
    for agent, first_row in enumerate(store.first_rows):
        teams[:, agent, :, agent] = first_row + np.arange(store.population_size)
    return teams.reshape(-1, store.agents)


@compiled
def aggregate_fitness(
    teams: Integers, fitness: Floats, use_maximum: bool, counts: Integers, out: NDArray[np.float64]
) -> int:
    """Write each individual's mean or maximum fitness over its teams into `out`.

    Args:
        teams: Row indices, (teams, agents). Those from `len(out)` on are partners, and are skipped.
        fitness: An array of shape (teams, agents) or (teams, 1).
        use_maximum: Whether to take the maximum instead of the mean.
        counts: Scratch space, (individuals,).
        out: The output, (individuals,).

    Returns:
        The flat index in `teams` of the first non-finite fitness, or -1 if there is none.
    """
    for individual in range(len(out)):
        counts[individual] = 0
        out[individual] = -np.inf if use_maximum else 0.0
    for team in range(teams.shape[0]):
        for agent in range(teams.shape[1]):
            individual = teams[team, agent]
            value = fitness[team, min(agent, fitness.shape[1] - 1)]
            if not abs(value) < np.inf:
                return team * teams.shape[1] + agent
            if individual < len(out):
                counts[individual] += 1
                out[individual] = max(out[individual], value) if use_maximum else out[individual] + value
    if not use_maximum:
        for individual in range(len(out)):
            out[individual] /= counts[individual]
    return -1
