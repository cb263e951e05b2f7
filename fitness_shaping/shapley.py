"""The Shapley value: φᵢ = the mean over orderings of G(S ∪ {i}) − G(S), where S holds the agents before agent i."""

import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from domains import Spec
from domains.lanes import Floats
from domains.settings import Count, NonNegativeInteger
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.requirements import Requirement


def _score_coalitions(batch: Batch, membership: np.ndarray) -> np.ndarray:
    """Return G, (rows, coalitions), for `membership` of (coalitions, agents). Other bodies are always present."""
    presence = np.ones((len(membership), batch.bodies), bool)
    presence[:, : batch.agents] = membership
    return (batch.resimulate if batch.spec.needs_resimulation else batch.rescore)(presence).astype(float)


def _compute_exact_values(batch: Batch) -> Floats:
    agent_count = batch.agents
    membership = np.arange(2**agent_count)[:, None] >> np.arange(agent_count) & 1  # a coalition's index is its bit mask
    scores = _score_coalitions(batch, membership)
    values = np.zeros((len(scores), agent_count))
    for coalition, size in enumerate(membership.sum(1)):
        if size < agent_count:
            non_members = np.flatnonzero(membership[coalition] == 0)
            contributions = scores[:, coalition + 2**non_members] - scores[:, [coalition]]
            values[:, non_members] += contributions / (agent_count * math.comb(agent_count - 1, size))
    return values.astype(np.float32)


def _estimate_values(batch: Batch, ordering_count: int) -> Floats:
    rng = batch.random()
    values = np.zeros((len(batch.score), batch.agents))
    for _ in range(ordering_count):
        permutation = rng.permutation(batch.agents)
        for ranks in (permutation, batch.agents - 1 - permutation):
            values += np.diff(_score_coalitions(batch, ranks < np.arange(batch.agents + 1)[:, None]))[:, ranks]
    return (values / (2 * ordering_count)).astype(np.float32)


class Shapley(Shaping):
    """The Shapley value, which divides G(all agents) − G(no agents) among the agents.

    Like `D`, it re-simulates where agents act through other bodies or send messages.
    """

    mean_follows_g: ClassVar = True
    #: The largest team size N that gets exact values, from all 2ᴺ coalitions.
    exact: Annotated[NonNegativeInteger, Field(le=14)] = 7
    #: For larger teams, the number of random orderings to average over. Each is also used in reverse.
    orderings: Annotated[Count, Field(le=10_000)] = 4

    def fitness(self, batch: Batch) -> Floats:
        return _compute_exact_values(batch) if batch.agents <= self.exact else _estimate_values(batch, self.orderings)

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.RESIMULATION if spec.needs_resimulation else Requirement.NONE

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        return 16 * rows * (2**spec.agents if spec.agents <= self.exact else 2 * spec.agents)
