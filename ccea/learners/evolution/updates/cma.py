"""CMA-ES (Hansen and Ostermeier, 2001) for each population, using DEAP's implementation."""

from functools import cache
from typing import Any

import numpy as np

from ccea.learners.evolution.updates.contract import Populations, Update
from ccea.learners.evolution.updates.deap import Individual, seed_deap

#: The mutable attributes of DEAP's `cma.Strategy`.
_STATE_NAMES = ("centroid", "sigma", "pc", "ps", "C", "B", "diagD", "BD", "update_count")


@cache
def _get_blas_controller() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


class CMA(Update):
    """CMA-ES: each population is a sample of a normal distribution whose mean and covariance adapt to the fittest.

    Its memory grows with the square of the genome length. For large networks, use `SeparableCMA`.
    """

    def memory_bytes(self, populations: int, size: int, genes: int) -> int:
        """Return the bytes of the covariance matrices and of DEAP's individuals. See `Update.memory_bytes`."""
        return 32 * (populations + 3) * genes**2 + 80 * size * genes

    def start(self, populations: Populations) -> None:
        """Initialise one distribution per population at `populations.origin`. See `Update.start`."""
        from deap import cma

        population_count, size, genes = populations.genomes.shape
        sigma = populations.spread_around_origin(self)
        populations.scratch = strategy = cma.Strategy(np.zeros(genes), sigma, lambda_=size)
        populations.state = {
            name: np.array([getattr(strategy, name)] * population_count, float) for name in _STATE_NAMES
        }
        populations.state["centroid"][...] = populations.origin

    def renew(self, populations: Populations) -> None:
        """Adapt each distribution, and sample its next population. See `Update.renew`."""
        strategy, rng = populations.scratch, populations.random()
        # The rounding of a BLAS sum depends on the number of threads.
        with seed_deap(rng), _get_blas_controller().limit(limits=1):
            for population, (genomes, fitness) in enumerate(zip(populations.genomes, populations.fitness, strict=True)):
                vars(strategy).update({name: values[population].copy() for name, values in populations.state.items()})
                order = rng.permutation(len(genomes))  # DEAP breaks ties by order
                strategy.update([Individual(genomes[index], [fitness[index]], fitness[index]) for index in order])
                _clamp_distribution(strategy)
                genomes[...] = strategy.generate(np.array)
                for name, values in populations.state.items():
                    values[population] = getattr(strategy, name)


def _clamp_distribution(strategy: Any) -> None:
    """Clamp σ and reset a degenerate covariance. On a plateau or at an optimum, they would overflow or underflow."""
    strategy.sigma = np.clip(strategy.sigma, 1e-4, 1e3)
    if not 1e-4 < strategy.diagD.min() <= strategy.diagD.max() < 1e4:
        genes = len(strategy.centroid)
        strategy.C, strategy.B, strategy.BD = np.eye(genes), np.eye(genes), np.eye(genes)
        strategy.diagD, strategy.pc, strategy.ps = np.ones(genes), np.zeros(genes), np.zeros(genes)
