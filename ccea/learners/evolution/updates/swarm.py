"""Particle swarm optimisation, with the constriction coefficients of Clerc and Kennedy (2002)."""

import numpy as np

from ccea.learners.evolution.updates.contract import Populations, Update
from domains.settings import Fraction, Positive


class Swarm(Update):
    """Particle swarm optimisation, in which each genome x is a particle with a velocity v.

    Each generation computes, with r₁ and r₂ uniform in [0, 1) per gene::

        v = clip(inertia · v + pull · r₁ · (personal best - x) + pull · r₂ · (population best - x), ±top_speed)
        x = x + v
    """

    #: The fraction of its velocity that a particle retains per generation.
    inertia: Fraction = 0.7298
    #: The acceleration coefficient towards both the personal best and the population's best.
    pull: Positive = 1.49618
    #: The maximum change of a gene in one generation.
    top_speed: Positive = 1.0
    #: The rate per generation at which a stored best fitness decays towards the current one, since teammates change.
    fading: Fraction = 0.1

    def memory_bytes(self, populations: int, size: int, genes: int) -> int:
        """Return the bytes of the velocities, the personal bests and temporary arrays. See `Update.memory_bytes`."""
        return 32 * populations * size * genes

    def start(self, populations: Populations) -> None:
        """Initialise the velocities to 0, and the personal bests to the initial genomes. See `Update.start`."""
        populations.state = {
            "velocity": np.zeros_like(populations.genomes),
            "best": populations.genomes.copy(),
            "best_fitness": np.zeros_like(populations.fitness),
        }

    def renew(self, populations: Populations) -> None:
        """Update the personal bests, the velocities and the positions. See `Update.renew`."""
        positions, fitness, state = populations.genomes, populations.fitness, populations.state
        velocity, personal_best, best_fitness = state["velocity"], state["best"], state["best_fitness"]
        best_fitness += (fitness - best_fitness) * (self.fading if populations.generation else 1)
        is_improved = (fitness >= best_fitness) | (populations.generation == 0)
        personal_best[is_improved], best_fitness[is_improved] = positions[is_improved], fitness[is_improved]
        population_best = personal_best[np.arange(len(positions)), best_fitness.argmax(1), None]
        cognitive, social = self.pull * populations.random().random((2, *positions.shape), np.float32)
        unclipped_velocity = (
            self.inertia * velocity + cognitive * (personal_best - positions) + social * (population_best - positions)
        )
        velocity[...] = np.clip(unclipped_velocity, -self.top_speed, self.top_speed)
        positions += velocity
