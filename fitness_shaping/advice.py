"""Aᵢ = G + w · Σₜ Φᵢ(sₜ): a potential used directly as a bonus."""

from typing import ClassVar

import numpy as np

from domains import Spec
from domains.lanes import Floats
from fitness_shaping.batch import Batch, Steps
from fitness_shaping.potentials import PotentialShaping
from fitness_shaping.requirements import Requirement
from fitness_shaping.team_score import G


class Advice(PotentialShaping):
    """G plus the sum of the potential over all steps: the experimental control for `PBRS`.

    Unlike `PBRS` it changes the optimal policy, so agents may learn to collect the bonus and neglect the task.
    """

    mean_follows_g: ClassVar = True
    is_team_reward: ClassVar = True

    def fitness(self, batch: Batch) -> Floats:
        _, mean_potential = self._compute_potentials(batch, over_path=True)
        potential_sum = mean_potential * batch.steps[:, None].astype(np.float32)
        return batch.score[:, None] + self.weight * potential_sum

    def rewards(self, steps: Steps) -> Floats:
        _, next_potential = self._compute_potentials(steps, over_path=False)
        return G().rewards(steps) + self.weight * next_potential

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.NONE
