"""Dᵢ = G(z) − G(z without agent i): the difference evaluation of Wolpert and Tumer."""

from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from domains import Controller, Domain, Spec
from domains.lanes import Floats
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.requirements import Requirement


class D(Shaping):
    """The difference evaluation: the loss in G when the agent is removed, Dᵢ = G(z) − G(z without agent i).

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D
        >>> domain = RoverDomain(rovers=3, coupling=2, poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, D(), [[(5, 5), (6, 5), (20, 20)]]).tolist()
        [4.0, 4.0, 0.0]
    """

    mean_follows_g: ClassVar = False
    #: `False` removes the agent from the record. `True` simulates the episode again without it, which costs one
    #: rollout per agent. `None` re-simulates only where agents act through other bodies or send messages.
    resimulate: bool | None = None
    #: A fixed team whose member replaces the agent, such as `ConstantAction()`. It implies re-simulation.
    default: Controller | None = None

    @model_validator(mode="after")
    def _check_default(self) -> Self:
        if self.default is not None and self.resimulate is False:
            raise ValueError("a default policy has to be simulated, so resimulate cannot be False")
        return self

    def _is_resimulated(self, spec: Spec) -> bool:
        return self.default is not None or (spec.needs_resimulation if self.resimulate is None else self.resimulate)

    def fitness(self, batch: Batch) -> Floats:
        if self.default is not None:
            return batch.score[:, None] - batch.substitute(self.default)
        if self._is_resimulated(batch.spec):
            return batch.score[:, None] - batch.resimulate(1 - np.eye(batch.agents, batch.bodies))
        return 0 - batch.marginals()[0]  # negation would give -0.0

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.RESIMULATION if self._is_resimulated(spec) else Requirement.NONE

    def check(self, domain: Domain) -> None:
        if self.default is not None:
            self.default.policy(domain)
