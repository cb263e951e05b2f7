"""The kernels of the genetic update: selection, crossover and mutation.

Selection picks distinct survivors, which stay unchanged. Every other individual is overwritten by a child: a copy of a
survivor, after crossover and mutation. An elite is therefore never lost or duplicated.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains import lanes
from domains.engine.streams import generate_lane_keys, generate_random_bits, sample_integer, sample_uniform
from domains.lanes import (
    PI,
    WIDTH,
    Floats,
    Integers,
    LaneArray,
    compiled,
    cos,
    floats,
    kernel,
    log,
    normal,
    sin,
    uniform,
    unsigned,
)

SELECTIONS = ("truncation", "tournament", "epsilon_greedy")
TRUNCATION, TOURNAMENT, EPSILON_GREEDY = range(3)
CROSSOVERS = (None, "uniform", "one_point")
NO_CROSSOVER, UNIFORM, ONE_POINT = range(3)
#: The stages of `breed_populations`. Their values also index their random streams.
SELECTION_STAGE, CROSSOVER_STAGE, MUTATION_STAGE, ALL_STAGES = range(4)
#: The number of low bits of a sort key that hold the individual's index. It limits the population size.
INDEX_BITS = 20
#: Indices into `BreedingScratch.random_lanes`.
_KEY, _GAP, _PERTURBATION = range(3)


class BreedingParameters(NamedTuple):
    """The settings of `Genetic`, in the form that the kernels read."""

    survivor_count: int
    elite_count: int
    selection: int  # an index into SELECTIONS
    tournament_size: int
    epsilon: float
    crossover: int  # an index into CROSSOVERS
    crossover_rate: float
    is_cauchy: bool
    mutation_scale: float
    gap_scale: float  # 1 / log(1 - mutation rate), or NaN if the rate is 0


class BreedingScratch(NamedTuple):
    """The scratch space of one thread."""

    is_selected: NDArray[np.bool_]  # (size,), indexed by rank
    order: Integers  # (size,): the indices of the survivors from best to worst, then those of the children
    random_lanes: LaneArray  # (3,): random keys, gaps between mutated genes, and perturbations


def allocate_breeding_scratch(population_size: int) -> BreedingScratch:
    """Return the scratch space of one thread."""
    return BreedingScratch(np.zeros(population_size, np.bool_), np.zeros(population_size, np.int64), lanes.zeros(3))


@kernel
def _select_remaining(
    parameters: BreedingParameters, source: np.uint64, selected_count: int, is_selected: NDArray[np.bool_]
) -> None:
    """Mark further ranks in `is_selected`, which has `selected_count` marks, until there are `survivor_count`."""
    best_rank = sample_index = 0
    for _ in range(selected_count, parameters.survivor_count):
        while is_selected[best_rank]:
            best_rank += 1
        entrant_count = parameters.tournament_size if parameters.selection == TOURNAMENT else 0
        if parameters.selection == EPSILON_GREEDY:  # a random choice is a tournament with one entrant
            entrant_count = int(sample_uniform(source, sample_index) < parameters.epsilon)
            sample_index += 1
        winner = len(is_selected) if entrant_count and best_rank >= parameters.elite_count else best_rank
        while entrant_count and winner > best_rank:
            rank = sample_integer(source, sample_index, len(is_selected))
            sample_index += 1
            if not is_selected[rank]:
                winner = min(winner, rank)
                entrant_count -= 1
        is_selected[winner] = True


@kernel
def _select_survivors(
    parameters: BreedingParameters,
    source: np.uint64,
    ranking: NDArray[np.uint64],
    protected_rows: Integers,
    first_row: int,
    scratch: BreedingScratch,
) -> int:
    """Fill `scratch.order` for the population that begins at `first_row`, and return the number of survivors."""
    size = len(ranking)
    index_mask = np.uint64((1 << INDEX_BITS) - 1)
    selected_count = parameters.elite_count
    for rank in range(size):  # `scratch.order` temporarily maps each index to its rank
        scratch.order[ranking[rank] & index_mask] = rank
        scratch.is_selected[rank] = rank < parameters.elite_count
    for row in protected_rows:
        index = row - first_row
        if 0 <= index < size and not scratch.is_selected[scratch.order[index]]:
            scratch.is_selected[scratch.order[index]] = True
            selected_count += 1
    _select_remaining(parameters, source, selected_count, scratch.is_selected)
    next_survivor, next_child = 0, max(selected_count, parameters.survivor_count)
    for rank in range(size):
        scratch.order[next_survivor if scratch.is_selected[rank] else next_child] = ranking[rank] & index_mask
        next_survivor += scratch.is_selected[rank]
        next_child += not scratch.is_selected[rank]
    return next_survivor


@kernel
def _apply_crossover(parameters: BreedingParameters, source: np.uint64, child: Floats, mate: Floats) -> None:
    cut = 1 + sample_integer(source, 0, len(child) - 1)
    for gene in range(len(child)):
        is_from_mate = gene >= cut if parameters.crossover == ONE_POINT else sample_integer(source, 1 + gene, 2) == 1
        if is_from_mate:
            child[gene] = mate[gene]


@kernel
def _mutate_children(
    parameters: BreedingParameters, source: np.uint64, genomes: Floats, children: Integers, random_lanes: LaneArray
) -> None:
    """Perturb each gene of `genomes[children]` with the mutation rate as its probability.

    The gaps between mutated genes are sampled from a geometric distribution, so unchanged genes cost nothing.
    """
    generate_lane_keys(source, random_lanes, _KEY)
    samples, key, genes = floats(random_lanes), random_lanes[_KEY], genomes.shape[1]
    child, gene, batch = 0, -1, 0
    while True:
        random_lanes[_GAP] = min(log(uniform(key, batch, _GAP, 0)) * parameters.gap_scale, 2.0**40)
        if parameters.is_cauchy:
            angle = PI * (uniform(key, batch, _PERTURBATION, 0) - 0.5)
            random_lanes[_PERTURBATION] = parameters.mutation_scale * sin(angle) / max(cos(angle), 1e-7)
        else:
            random_lanes[_PERTURBATION] = parameters.mutation_scale * normal(key, batch, _PERTURBATION, 0)
        for lane in range(WIDTH):
            gene += 1 + int(samples[_GAP, lane])
            while gene >= genes:
                child, gene = child + 1, gene - genes
                if child == len(children):
                    return
            genomes[unsigned(children[unsigned(child)]), unsigned(gene)] += samples[_PERTURBATION, lane]
        batch += 1


def breed_populations(
    parameters: BreedingParameters,
    root: np.uint64,
    generation: int,
    populations: Floats,
    ranking: NDArray[np.uint64],
    protected_rows: Integers,
    start: int,
    stop: int,
    stage: int,
    scratch: BreedingScratch,
) -> int:
    """Replace the non-survivors of `populations[start:stop]` with children, in place.

    Args:
        parameters: The operators and their rates.
        root: The root of the update's random streams.
        generation: The index of the current generation.
        populations: The genomes, (populations, size, genes).
        ranking: The keys from `compute_sort_keys`, sorted along the last axis, (populations, size).
        protected_rows: The individuals that survive at any rank, each as population * size + index.
        start: The index of the first population.
        stop: One more than the index of the last population.
        stage: `ALL_STAGES`, or a single stage, in which case the caller copies the parents.
        scratch: This thread's scratch space. Afterwards it holds the order of the last population.

    Returns:
        The number of survivors in the last population.
    """
    survivor_count = 0
    for population in range(start, stop):
        genomes = populations[population]
        source = generate_random_bits(generate_random_bits(root, generation), population)
        selection_source, first_row = generate_random_bits(source, SELECTION_STAGE), population * len(genomes)
        survivor_count = _select_survivors(
            parameters, selection_source, ranking[population], protected_rows, first_row, scratch
        )
        children = scratch.order[survivor_count:]
        for index in range(len(children)):
            child, parent = genomes[children[index]], genomes[scratch.order[index % survivor_count]]
            if stage == ALL_STAGES:
                for gene in range(len(child)):
                    child[gene] = parent[gene]
            crossover_source = generate_random_bits(generate_random_bits(source, CROSSOVER_STAGE), index)
            if (
                stage in (CROSSOVER_STAGE, ALL_STAGES)
                and parameters.crossover
                and sample_uniform(crossover_source, 0) < parameters.crossover_rate
            ):
                mate = genomes[scratch.order[sample_integer(crossover_source, 2, survivor_count)]]
                _apply_crossover(parameters, generate_random_bits(crossover_source, 1), child, mate)
        if stage in (MUTATION_STAGE, ALL_STAGES) and len(children) and parameters.gap_scale <= 0:
            _mutate_children(
                parameters, generate_random_bits(source, MUTATION_STAGE), genomes, children, scratch.random_lanes
            )
    return survivor_count


@compiled
def compute_sort_keys(
    root: np.uint64, generation: int, fitness: NDArray[np.float64], start: int, stop: int, out: NDArray[np.uint64]
) -> None:
    """Write keys that sort by descending fitness, with random tie breaks, to `out[start:stop]`, (populations, size).

    From the high bits to the low, a key holds the fitness (32 bits), a random tie breaker, and the individual's index.
    """
    source = generate_random_bits(
        generate_random_bits(root, generation), len(out)
    )  # `breed_populations` uses the streams with lower indices
    for population in range(start, stop):
        for index in range(out.shape[1]):
            # Floats sort as integers if the bits of negative values are flipped. Adding 0 turns -0 into 0.
            bits = np.int64(np.float32(fitness[population, index] + 0.0).view(np.int32))
            ascending = bits if bits >= 0 else bits ^ (2**31 - 1)
            descending = np.uint64(2**31 - 1 - ascending)
            tie_breaker = sample_integer(source, population * out.shape[1] + index, 1 << (32 - INDEX_BITS))
            out[population, index] = descending << np.uint64(32) | np.uint64(tie_breaker << INDEX_BITS | index)
