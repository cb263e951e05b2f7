"""Normalisation of a method's fitness within each generation, separately for each agent.

Ranked:       Fᵢ = (number of teams with a lower value − number with a higher value) / (2 · (teams − 1))
Standardised: Fᵢ = (value − mean) / standard deviation
"""

from typing import ClassVar

import numpy as np

from domains.lanes import Floats
from fitness_shaping.combination import Combination, Part
from fitness_shaping.generation import Generation
from fitness_shaping.team_score import G


def standardise_by_objective(values: Floats, objective_count: int) -> Floats:
    """Centre each column of `values`, (rows, columns), per objective, and divide it by its pooled deviation."""
    by_objective = values.astype(float).reshape(objective_count, -1, values.shape[1])
    deviations = (by_objective - by_objective.mean(1, keepdims=True)).reshape(values.shape)
    scales = np.sqrt(np.square(deviations).mean(0))
    return (deviations / np.where(scales > 0, scales, 1)).astype(np.float32)


class _Normalisation(Combination):
    positional: ClassVar = ("method",)
    #: The method whose fitness is normalised.
    method: Part = G()

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({self.method.name})"

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({self.method.label})"


class Ranked(_Normalisation):
    """Replaces fitness by its centred rank in [-0.5, 0.5], among the rows of the same objective and episode index.

    Equal values get their mean rank. Ranks are insensitive to outliers, and to the scale of each episode.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import G, Ranked
        >>> domain = RoverDomain(rovers=1, poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, Ranked(G()), [[[(5, 5)]], [[(20, 20)]], [[(7, 5)]]]).tolist()
        [[0.5], [-0.5], [0.0]]
    """

    mean_follows_g: ClassVar = Combination.mean_follows_g
    is_team_reward: ClassVar = Combination.is_team_reward

    def transform_fitness(self, fitness: Floats, generation: Generation) -> Floats:
        from scipy.stats import rankdata

        fitness, groups = super().transform_fitness(fitness, generation), generation.groups
        team_count = groups.shape[1]
        fitness[groups] = (rankdata(fitness[groups], axis=1) - (team_count + 1) / 2) / max(team_count - 1, 1)
        return fitness


class Standardised(_Normalisation):
    """Shifts and scales each agent's fitness to mean 0 and variance 1. If all its values are equal, they become 0.

    This keeps the order of an agent's individuals, also over several episodes, so it matters only in combinations.
    Each objective is centred separately, but all share one scale, which preserves their weights.
    """

    mean_follows_g: ClassVar = Combination.mean_follows_g
    is_team_reward: ClassVar = Combination.is_team_reward

    def transform_fitness(self, fitness: Floats, generation: Generation) -> Floats:
        return standardise_by_objective(super().transform_fitness(fitness, generation), len(generation.row_indices))
