"""The genetic update with DEAP's selection, crossover and mutation functions."""

import math
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccea.learners.evolution.updates.breeding import CROSSOVER_STAGE, MUTATION_STAGE, SELECTION_STAGE
from ccea.learners.evolution.updates.contract import Populations
from ccea.learners.evolution.updates.genetic import Genetic, Operator, get_operator_name
from domains.engine.streams import seed_global_generators
from domains.lanes import Floats, Integers

#: DEAP's fitness-proportionate selections. They read only the first objective, as an unnormalised probability.
_PROPORTIONATE_SELECTIONS = ("selRoulette", "selStochasticUniversalSampling")


def seed_deap(rng: np.random.Generator) -> AbstractContextManager[None]:
    """Return a context in which the global generators, which DEAP uses, are seeded from `rng`."""
    return seed_global_generators(int(rng.integers(2**62)), rng.integers(2**32, size=4))


@cache
def _make_fitness_class(objective_count: int) -> Any:
    from deap import base

    class Fitness(base.Fitness):
        """Dominance uses the objectives. Ordering uses their weighted sum, instead of DEAP's lexicographic order."""

        weights = (1.0,) * objective_count
        total: float

        def __lt__(self, other: Any) -> bool:
            return bool(self.total < other.total)

        def __le__(self, other: Any) -> bool:
            return bool(self.total <= other.total)

    return Fitness


class Individual(list[float]):
    """A genome for DEAP. It is a list, because DEAP's crossovers swap slices, which loses genes in a NumPy array.

    Args:
        genome: The genes.
        objectives: The fitness per objective.
        total: Their weighted sum.
        strategy: The mutation step size per gene, for DEAP's evolution strategy operators.
        population_index: The individual's index within its population.
    """

    def __init__(
        self, genome: Any, objectives: Any = (), total: float = 0.0, strategy: Any = None, population_index: int = 0
    ) -> None:
        super().__init__(genome.tolist())
        self.fitness = _make_fitness_class(len(objectives))(tuple(objectives))
        self.fitness.total = total
        self.population_index = population_index
        self.strategy = None if strategy is None else strategy.tolist()


class Deap(Genetic):
    """The genetic update, with a DEAP function for any of `selection`, `crossover` and `mutation`.

    A selection function picks the parents of the children from the whole population; the survivors are then the
    fittest individuals. The operators are reproducible, but much slower than the compiled ones.

    Example:
        >>> from deap import tools
        >>> import ccea
        >>> learner = ccea.CCEA(update=ccea.Deap(crossover=tools.cxTwoPoint))
    """

    @property
    def keeps_objectives_apart(self) -> bool:
        """Whether `selection` is a DEAP function, which may compare individuals by dominance."""
        return callable(self.selection)

    def memory_bytes(self, populations: int, size: int, genes: int) -> int:
        """Return the bytes of the step sizes, and of one population as lists. See `Update.memory_bytes`."""
        return 4 * (populations + 12) * size * genes

    def start(self, populations: Populations) -> None:
        """Initialise also the per-gene step sizes that DEAP's evolution strategies adapt. See `Update.start`."""
        super().start(populations)
        populations.state["strategies"] = np.full(populations.genomes.shape, self.mutation_scale, np.float32)

    def renew(self, populations: Populations) -> None:
        """Apply selection, crossover and mutation to each population. See `Update.renew`."""
        populations.scratch.rank_individuals(populations)
        with seed_deap(rng := populations.random()):
            for population in range(len(populations.genomes)):
                self._renew_population(populations, population, rng)

    def _renew_population(self, populations: Populations, population: int, rng: np.random.Generator) -> None:
        genomes, strategies = populations.genomes[population], populations.state["strategies"][population]
        breeder, fitness = populations.scratch, populations.fitness[population]
        survivors, children = breeder.run_stage(populations, population, SELECTION_STAGE)
        if callable(self.selection):
            objectives = fitness[:, None] if populations.objectives is None else populations.objectives[population]
            parents = _select_parents(self.selection, genomes, objectives, fitness, len(children))
        else:
            parents = np.resize(survivors, len(children))
        genomes[children], strategies[children] = genomes[parents], strategies[parents]
        if callable(self.crossover):
            for child in children[rng.random(len(children)) < self.crossover_rate]:
                _apply_variation(self.crossover, genomes, strategies, child, rng.choice(survivors))
        else:
            breeder.run_stage(populations, population, CROSSOVER_STAGE)
        if callable(self.mutation):
            for child in children:
                _apply_variation(self.mutation, genomes, strategies, child)
        else:
            breeder.run_stage(populations, population, MUTATION_STAGE)


def _select_parents(
    operator: Operator, genomes: Floats, objectives: NDArray[Any], totals: NDArray[Any], parent_count: int
) -> Integers:
    """Return the indices of `parent_count` parents, as selected by a DEAP function."""
    from deap.tools.emo import assignCrowdingDist

    name = get_operator_name(operator)
    if name in _PROPORTIONATE_SELECTIONS:
        weights = totals - min(totals.min(), 0)  # shifted, so that none is negative
        objectives = (weights if weights.any() else weights + 1)[:, None]
    individuals = [
        Individual(genomes[index], objectives[index].tolist(), totals[index], population_index=index)
        for index in range(len(genomes))
    ]
    assignCrowdingDist(individuals)
    requested_count = parent_count
    if name == "selTournamentDCD":  # it requires a multiple of 4 that does not exceed the number of individuals
        requested_count = 4 * math.ceil(parent_count / 4)
        individuals *= 1 if requested_count <= len(individuals) else 4
    if len(parents := operator(individuals, requested_count)) < parent_count:
        raise ValueError(f"selection={name} must return {parent_count} parents; got {len(parents)}")
    return np.array([parent.population_index for parent in parents[:parent_count]], int)


def _apply_variation(operator: Operator, genomes: Floats, strategies: Floats, child: int, *mates: int) -> None:
    """Overwrite row `child` with the first offspring of a DEAP crossover or mutation."""
    try:
        offspring = operator(*(Individual(genomes[index], strategy=strategies[index]) for index in (child, *mates)))[0]
    except TypeError as error:
        raise ValueError(
            f"{get_operator_name(operator)} fails on real-valued genes ({error}); bind its parameters with "
            f"functools.partial"
        ) from error
    genes = np.asarray(offspring)
    if genes.shape != genomes[child].shape or genes.dtype.kind not in "iuf" or not (abs(genes) < 1e30).all():
        raise ValueError(
            f"{get_operator_name(operator)} must return {genomes.shape[1]} finite real genes; got shape {genes.shape} "
            f"with values {offspring!r:.80}"
        )
    genomes[child] = genes
    strategies[child] = getattr(offspring, "strategy", strategies[child])
