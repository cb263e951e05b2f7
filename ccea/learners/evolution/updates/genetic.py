"""The genetic update: selected individuals survive, and their mutated copies replace the others."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ccea.learners.evolution.updates.breeding import (
    ALL_STAGES,
    CROSSOVERS,
    NO_CROSSOVER,
    SELECTIONS,
    TRUNCATION,
    BreedingParameters,
    BreedingScratch,
    allocate_breeding_scratch,
    breed_populations,
    compute_sort_keys,
)
from ccea.learners.evolution.updates.contract import Populations, Update
from ccea.learners.evolution.updates.parallel import PopulationSplitter
from domains.lanes import Integers, specialise
from domains.settings import Count, Fraction, NonNegative, NonNegativeInteger, Settings

#: A DEAP function, with its parameters bound by `functools.partial`.
Operator = Callable[..., Any]


def get_operator_name(operator: Any) -> str:
    """Return the name of a function, or of the function inside a `functools.partial`."""
    return getattr(getattr(operator, "func", operator), "__name__", repr(operator))


class BreedingSettings(Settings):
    """The selection, mutation and crossover settings of `Genetic` and `Deap`. `CCEA` accepts them directly too."""

    #: The selection operator, by name or as a DEAP function. `"nsga2"` truncates by Pareto rank and crowding distance
    #: over several objectives. The other names select by the domain's weighted sum of the objectives.
    selection: Literal["truncation", "tournament", "epsilon_greedy", "nsga2"] | Operator = "truncation"
    #: The fraction of each population that survives. Children of the survivors replace the others.
    survival: Annotated[float, Field(gt=0, lt=1)] = 0.35
    #: The number of fittest individuals per population that always survive.
    elites: NonNegativeInteger = 1
    #: Whether the members of the best team always survive, and are evaluated together in each generation.
    elite_team: bool = True
    #: The number of entrants per tournament, with `selection="tournament"`.
    tournament_size: Annotated[Count, Field(le=1000)] = 2
    #: The probability that `selection="epsilon_greedy"` picks a random individual instead of the fittest remaining one.
    epsilon: Fraction = 0.1

    #: The distribution of the perturbation of a mutated gene, or a DEAP function.
    mutation: Literal["gaussian", "cauchy"] | Operator = "cauchy"
    #: The probability that a gene of a child is mutated.
    mutation_rate: Fraction = 0.1
    #: The standard deviation of a Gaussian perturbation, or the half width at half maximum of a Cauchy one.
    mutation_scale: NonNegative = 0.3
    #: The operator by which a child takes genes from a second survivor: a name, a DEAP function, or `None`.
    crossover: Literal["uniform", "one_point"] | Operator | None = None
    #: The probability that a child undergoes crossover.
    crossover_rate: Fraction = 0.5

    @property
    def uses_deap(self) -> bool:
        """Whether `selection`, `crossover` or `mutation` is a function."""
        return any(map(callable, (self.selection, self.crossover, self.mutation)))

    def unused(self) -> dict[str, str]:
        """Return the settings that the selected operators ignore, each with the reason. See `Settings.unused`."""
        reasons = super().unused()
        if self.selection != "tournament":
            reasons["tournament_size"] = "without selection='tournament'"
        if self.selection != "epsilon_greedy":
            reasons["epsilon"] = "without selection='epsilon_greedy'"
        if self.crossover is None:
            reasons["crossover_rate"] = "without a crossover"
        if callable(self.mutation):
            reasons["mutation_rate"] = "with a mutation function, which takes the rate as a parameter"
            if "ES" not in get_operator_name(self.mutation):
                reasons["mutation_scale"] = "with a mutation function that adapts no step sizes"
        return reasons


class Breeder:
    """The compiled breeding kernel of one run, with one scratch space per thread."""

    def __init__(self, parameters: BreedingParameters, populations: Populations) -> None:
        self._parameters = parameters
        self._ranking: NDArray[np.uint64] = np.zeros(populations.fitness.shape, np.uint64)
        self._scratch = defaultdict[int, BreedingScratch](
            partial(allocate_breeding_scratch, populations.genomes.shape[1])
        )
        self._splitter = PopulationSplitter()
        self._kernel = specialise(breed_populations, *self._make_arguments(populations, 0, 0, 0, ALL_STAGES))

    def _make_arguments(
        self, populations: Populations, start: int, stop: int, thread: int, stage: int
    ) -> tuple[Any, ...]:
        data = populations.stream, populations.generation, populations.genomes, self._ranking, populations.elite
        return self._parameters, *data, start, stop, stage, self._scratch[thread]

    def rank_individuals(self, populations: Populations, start: int = 0, stop: int | None = None) -> None:
        """Sort the indices of the populations [`start`, `stop`) by fitness. Call it before `run_stage`."""
        stop = len(self._ranking) if stop is None else stop
        compute_sort_keys(populations.stream, populations.generation, populations.fitness, start, stop, self._ranking)
        self._ranking[start:stop].sort()

    def _breed_range(self, populations: Populations, thread: int, start: int, stop: int) -> None:
        self.rank_individuals(populations, start, stop)
        self._kernel(*self._make_arguments(populations, start, stop, thread, ALL_STAGES))

    def run_all_stages(self, populations: Populations) -> None:
        """Apply ranking, selection, crossover and mutation to all populations, in parallel if they are large."""
        self._splitter.run(populations, self._breed_range)

    def run_stage(self, populations: Populations, population: int, stage: int) -> list[Integers]:
        """Apply one stage to one population. Return the indices of its survivors, and those of its children."""
        survivor_count = self._kernel(*self._make_arguments(populations, population, population + 1, 0, stage))
        return np.split(self._scratch[0].order.copy(), [survivor_count])


class Genetic(Update, BreedingSettings):
    """A compiled genetic algorithm: selection picks distinct survivors, and their mutated copies replace the others.

    Ties in fitness are broken at random. For DEAP's functions as operators, use `Deap`.

    Example:
        >>> import ccea
        >>> learner = ccea.CCEA(update=ccea.Genetic(selection="tournament", crossover="uniform"))
    """

    selects_survivors: ClassVar = True

    @model_validator(mode="after")
    def _check_operators(self) -> Self:
        if self.uses_deap and type(self) is Genetic:
            raise ValueError("selection, crossover and mutation must be names; got a function. For those, use Deap")
        return self

    @property
    def keeps_elite(self) -> bool:
        """The value of `elite_team`."""
        return self.elite_team

    @property
    def guaranteed_survivors(self) -> int:
        """The value of `elites`."""
        return self.elites

    @property
    def ranks_by_fronts(self) -> bool:
        """Whether `selection` is `"nsga2"`."""
        return self.selection == "nsga2"

    def survivors(self, size: int) -> int:
        """Count the survivors of a population.

        Args:
            size: The number of individuals.

        Returns:
            `survival * size`, rounded and clamped to [1, size - 1].
        """
        return min(max(round(self.survival * size), 1), size - 1)

    def check(self, size: int) -> None:
        """Check that `elites` does not exceed the number of survivors. See `Update.check`."""
        if self.elites > self.survivors(size):
            raise ValueError(
                f"elites must be at most {self.survivors(size)}, the number of survivors in a population of {size}; "
                f"got {self.elites}"
            )

    def start(self, populations: Populations) -> None:
        """Compile the breeding kernel, and allocate its scratch space. See `Update.start`."""
        if self.mutation_rate == 0:
            gap_scale = math.nan
        else:
            gap_scale = 0.0 if self.mutation_rate == 1 else 1 / math.log1p(-self.mutation_rate)
        parameters = BreedingParameters(
            survivor_count=self.survivors(populations.genomes.shape[1]),
            elite_count=self.elites,
            selection=SELECTIONS.index(self.selection) if self.selection in SELECTIONS else TRUNCATION,
            tournament_size=self.tournament_size,
            epsilon=self.epsilon,
            crossover=CROSSOVERS.index(self.crossover) if self.crossover in CROSSOVERS else NO_CROSSOVER,
            crossover_rate=self.crossover_rate,
            is_cauchy=self.mutation == "cauchy",
            mutation_scale=self.mutation_scale,
            gap_scale=gap_scale,
        )
        populations.scratch = Breeder(parameters, populations)

    def renew(self, populations: Populations) -> None:
        """Apply selection, crossover and mutation to each population. See `Update.renew`."""
        populations.scratch.run_all_stages(populations)
