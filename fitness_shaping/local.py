"""Lᵢ = G(z with agent i alone): the selfish baseline."""

from typing import ClassVar

import numpy as np

from domains import Domain, Spec
from domains.lanes import Floats
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping, check_direct_scoring
from fitness_shaping.requirements import Requirement


class Local(Shaping):
    """The score of the agent's path with all teammates removed. Bodies that are not agents remain."""

    mean_follows_g: ClassVar = False

    def fitness(self, batch: Batch) -> Floats:
        presence = np.eye(batch.agents, batch.bodies, dtype=bool)
        presence[:, batch.agents :] = True
        return batch.rescore(presence)

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.NONE

    def check(self, domain: Domain) -> None:
        check_direct_scoring(self, domain)
