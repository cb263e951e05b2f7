"""Rᵢ = G(z) − G(z without the influenced bodies that start nearest to agent i): a difference reward for leaders."""

from typing import ClassVar

import numpy as np

from domains import Domain, Spec
from domains.lanes import Floats
from domains.settings import Count
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.requirements import Requirement


class RegionalD(Shaping):
    """The loss in G when the bodies that an agent could influence are removed from the record.

    `Influence` removes the bodies that the agent did influence, so an agent can raise its credit by joining bodies that
    would score without it. Here the set is fixed by the initial positions, which no policy can change. The credit is
    aligned with G as far as the agent affects only that set, and it omits the noise of distant teammates. It needs no
    additional rollouts.

    Example:
        >>> import ccea
        >>> from domains import LeaderFollower
        >>> from fitness_shaping import RegionalD
        >>> len(ccea.CCEA(generations=2).run(LeaderFollower(steps=10), RegionalD(4), progress=False).curve)
        2
    """

    mean_follows_g: ClassVar = False
    positional: ClassVar = ("bodies",)
    #: The number of influenced bodies in each agent's region. With all of them, the credit is G minus a constant.
    bodies: Count = 8

    def fitness(self, batch: Batch) -> Floats:
        influenced, row_count = batch.spec.influenced, len(batch.score)
        starts = batch.get_positions(np.zeros(row_count, np.int64))
        offsets = starts[:, None, influenced.start : influenced.stop] - starts[:, : batch.agents, None]
        nearest = np.argsort(np.square(offsets).sum(-1), -1, kind="stable")[..., : self.bodies]
        presence = np.ones((row_count, batch.agents, batch.bodies), np.float32)
        np.put_along_axis(presence, influenced.start + nearest, 0, -1)
        presence[:, range(batch.agents), range(batch.agents)] = 0
        return batch.score[:, None] - batch.rescore(presence)

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        return 32 * rows * spec.agents * (spec.agents + len(spec.influenced))

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.NONE

    def check(self, domain: Domain) -> None:
        if not domain.spec.influencers:
            raise ValueError(
                f"RegionalD needs agents that influence other bodies; this {type(domain).__name__} has none. Use D()"
            )
