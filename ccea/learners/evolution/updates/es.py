"""An evolution strategy (Salimans et al., 2017) in which each agent ascends the gradient of its shaped fitness.

Each agent has a mean genome μ. Its population is n mirrored pairs μ ± σ εₖ with εₖ ~ N(0, I), and both members of a
pair are evaluated in the same episode. With the fitness differences dₖ = f(μ + σ εₖ) - f(μ - σ εₖ), Adam ascends

    g = Σₖ dₖ εₖ / (n · rms(d))
"""

import math
from collections import defaultdict
from functools import partial
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ccea.learners.evolution.updates.contract import Populations, Update
from ccea.learners.evolution.updates.parallel import PopulationSplitter
from domains import lanes
from domains.engine.streams import generate_lane_keys, generate_random_bits
from domains.lanes import WIDTH, Floats, Integers, LaneArray, compiled, floats, kernel, normal
from domains.networks.adam import BETA_1, BETA_2, apply_adam_step, compute_step_size
from domains.settings import Count, NonNegative, Positive, ceil_div

#: An agent's σ is multiplied by this factor in each generation with flat fitness, and otherwise divided by it.
_SIGMA_GROWTH_FACTOR = 1.05


@compiled
def _sample_mirrored_pairs(
    source: np.uint64,
    means: Floats,
    groups: Integers,
    sigmas: Floats,
    genomes: Floats,
    start: int,
    stop: int,
    noise: LaneArray,
    flat_noise: Floats,
) -> None:
    """Fill `genomes[start:stop]` with mirrored pairs. `flat_noise` is a view of `noise`, whose last entry is a key."""
    _, size, genes = genomes.shape
    for population in range(start, stop):
        mean, sigma = means[groups[population]], sigmas[population]
        generate_lane_keys(generate_random_bits(source, population), noise, len(noise) - 1)
        key = noise[-1]
        for vector in range(len(noise) - 1):
            noise[vector] = sigma * normal(key, vector, 0, 0)
        for pair in range(size // 2):
            plus, minus = genomes[population, 2 * pair], genomes[population, 2 * pair + 1]
            perturbation = flat_noise[pair * genes :]
            for gene in range(genes):
                plus[gene] = mean[gene] + perturbation[gene]
            for gene in range(genes):
                minus[gene] = mean[gene] - perturbation[gene]


@kernel
def _adapt_sigma(sigma: np.float32, is_flat: bool, min_sigma: float, max_sigma: float) -> np.float32:
    factor = np.float32(_SIGMA_GROWTH_FACTOR if is_flat else 1 / _SIGMA_GROWTH_FACTOR)
    return min(max(sigma * factor, np.float32(min_sigma)), np.float32(max_sigma))


@compiled
def _estimate_gradients(
    genomes: Floats,
    fitness: NDArray[np.float64],
    groups: Integers,
    sigmas: Floats,
    min_sigma: float,
    max_sigma: float,
    gradients: Floats,
) -> None:
    """Write each group's gradient, summed over its populations, and adapt `sigmas` for the next generation."""
    population_count, size, genes = genomes.shape
    pair_count = size // 2
    for group in range(len(gradients)):
        for gene in range(genes):
            gradients[group, gene] = 0
    for population in range(population_count):
        population_fitness, gradient = fitness[population], gradients[groups[population]]
        sum_of_squares = 0.0
        for pair in range(pair_count):
            sum_of_squares += (population_fitness[2 * pair] - population_fitness[2 * pair + 1]) ** 2
        sigma = sigmas[population]
        sigmas[population] = _adapt_sigma(sigma, sum_of_squares == 0, min_sigma, max_sigma)
        if sum_of_squares == 0:
            continue
        # Dividing by the root mean square of the differences makes the gradient invariant to the scale of the fitness.
        scale = 1 / (math.sqrt(sum_of_squares / pair_count) * pair_count * 2 * sigma)
        for pair in range(pair_count):
            weight = np.float32((population_fitness[2 * pair] - population_fitness[2 * pair + 1]) * scale)
            plus, minus = genomes[population, 2 * pair], genomes[population, 2 * pair + 1]
            for gene in range(genes):
                gradient[gene] += weight * (plus[gene] - minus[gene])


def _allocate_noise(size: int, genes: int) -> tuple[LaneArray, Floats]:
    """Return a buffer for the perturbations of one population followed by a random key, and a flat view of it."""
    noise = lanes.zeros(ceil_div(size // 2 * genes, WIDTH) + 1)
    return noise, floats(noise).reshape(-1)


class _StrategyScratch(NamedTuple):
    noise: dict[int, tuple[LaneArray, Floats]]  # by thread, allocated on first use
    gradients: Floats  # (groups, genes)
    splitter: PopulationSplitter


class EvolutionStrategy(Update):
    """A compiled evolution strategy: Adam moves each agent's mean genome along a gradient from mirrored samples.

    Under `sharing`, all agents, or all agents of a type, have one mean. Each agent still gets separate samples,
    whose gradients are summed, unless `sharing` is `"genome"`. The learning rate in generation t is
    rate + extra_rate · 0.5^(t / halving).

    Example:
        >>> import ccea
        >>> learner = ccea.CCEA(population=32, update=ccea.EvolutionStrategy(sigma=0.1, rate=0.02))
    """

    paired: ClassVar = True
    samples_each_agent: ClassVar = True
    supports_type_sharing: ClassVar = True
    #: σ, the standard deviation of the samples around the mean.
    sigma: Positive = 0.15
    #: Adam's asymptotic learning rate.
    rate: Positive = 0.01
    #: An addition to the initial learning rate, which decays exponentially. It speeds up short runs.
    extra_rate: NonNegative = 0.01
    #: The half-life of `extra_rate`, in generations.
    halving: Count = 100
    #: The decoupled weight decay: each generation subtracts learning rate · decay · mean from the mean.
    decay: NonNegative = 0.002
    #: The maximum factor by which an agent's σ grows while all its pairs tie, so that it can leave a plateau.
    widening: Annotated[float, Field(ge=1, le=1000)] = 8.0
    #: The initial mean is one initial genome multiplied by this factor. An `initial` team is not scaled.
    first_scale: NonNegative = 0.6

    def unused(self) -> dict[str, str]:
        """Return `halving` if `extra_rate` is 0. See `Settings.unused`."""
        return super().unused() | ({} if self.extra_rate else {"halving": "without an extra_rate"})

    def memory_bytes(self, populations: int, size: int, genes: int) -> int:
        """Return the bytes of the means, gradients, Adam moments and noise. See `Update.memory_bytes`."""
        return 4 * (4 * populations + size // 2) * genes

    def start(self, populations: Populations) -> None:
        """Initialise the means and the Adam moments, and sample the first generation. See `Update.start`."""
        population_count, size, genes = populations.genomes.shape
        origin, group_leaders = populations.origin, np.unique(populations.groups, return_index=True)[1]
        means = (origin + self.first_scale * (populations.genomes[:, 0] - origin))[group_leaders]
        populations.state = {
            "mean": means.astype(np.float32),
            "momentum": np.zeros(means.shape, np.float32),
            "variance": np.zeros(means.shape, np.float32),
            "sigma": np.full(population_count, self.sigma, np.float32),
        }
        populations.scratch = _StrategyScratch(
            noise=defaultdict(partial(_allocate_noise, size, genes)),
            gradients=np.zeros(means.shape, np.float32),
            splitter=PopulationSplitter(),
        )
        self._sample_populations(populations, 0)

    def _sample_populations(self, populations: Populations, generation: int) -> None:
        state, scratch = populations.state, populations.scratch
        source = np.uint64((int(populations.stream) + generation * 2**32) % 2**64)

        def sample_range(populations: Populations, thread: int, start: int, stop: int) -> None:
            distribution = state["mean"], populations.groups, state["sigma"]
            _sample_mirrored_pairs(source, *distribution, populations.genomes, start, stop, *scratch.noise[thread])

        scratch.splitter.run(populations, sample_range)

    def renew(self, populations: Populations) -> None:
        """Take one Adam step, adapt σ, and sample the next generation. See `Update.renew`."""
        state, gradients, step_count = populations.state, populations.scratch.gradients, populations.generation + 1
        sigma_arguments = state["sigma"], self.sigma, self.sigma * self.widening
        _estimate_gradients(populations.genomes, populations.fitness, populations.groups, *sigma_arguments, gradients)
        learning_rate = self.rate + self.extra_rate * 0.5 ** (populations.generation / self.halving)
        step_size = compute_step_size(learning_rate, BETA_1**step_count, BETA_2**step_count)
        moments = state["momentum"].reshape(-1), state["variance"].reshape(-1)
        apply_adam_step(
            state["mean"].reshape(-1), gradients.reshape(-1), *moments, step_size, learning_rate * self.decay
        )
        self._sample_populations(populations, step_count)

    def centre(self, populations: Populations) -> Floats:
        """Return each population's mean, (populations, genes). See `Update.centre`."""
        return populations.state["mean"].take(populations.groups, 0)
