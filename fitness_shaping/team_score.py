"""Fᵢ = G(z): every agent gets the team score."""

from typing import ClassVar

from domains import Spec
from domains.lanes import Floats
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.requirements import Requirement


class G(Shaping):
    """No shaping: every agent's fitness is the team score G(z).

    It is always aligned with the team's objective, but the teammates' variation masks an agent's own contribution.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import G
        >>> domain = RoverDomain(rovers=2, poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, G(), [[(5, 5), (20, 20)]]).tolist()
        [4.0, 4.0]
    """

    mean_follows_g: ClassVar = True
    is_team_reward: ClassVar = True

    def fitness(self, batch: Batch) -> Floats:
        return batch.score[:, None]

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.NONE
