"""CLEANᵢ = G(reference team with agent i's policy replaced by the candidate) − G(reference team).

Coordinated learning without exploratory action noise: HolmesParker, Taylor, Agogino and Tumer (2014).
"""

from typing import ClassVar

from domains import Spec
from domains.lanes import Floats
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.requirements import Requirement


class CLEAN(Shaping):
    """The gain in G from replacing one member of the best team so far by the candidate.

    No teammate explores during an evaluation. With N agents, a generation takes N times as many rollouts.
    """

    uses_reference: ClassVar = True

    def fitness(self, batch: Batch) -> Floats:
        return (batch.score - batch.reference)[:, None]

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.REFERENCE_TEAM
