"""Novelty search (Lehman and Stanley, 2011), as a bonus to another method's fitness.

ρᵢ = the mean distance from agent i's behaviour to its k nearest neighbours in the generation and in an archive
Fᵢ = std(the method's fitness) + w · std(ρᵢ), where std standardises within the generation
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from domains import Domain, Spec
from domains.lanes import Floats
from domains.settings import Count, Integer, NonNegative
from domains.validation import check_finite
from fitness_shaping.batch import Batch
from fitness_shaping.combination import Combination, Part
from fitness_shaping.contract import Traces
from fitness_shaping.generation import Generation
from fitness_shaping.memory import Memory
from fitness_shaping.normalisation import standardise_by_objective
from fitness_shaping.requirements import Requirement
from fitness_shaping.team_score import G


def compute_novelty(behaviours: Any, archive: Any, neighbour_count: int) -> Any:
    """Return ρ for each row of `behaviours`, (teams, dimensions), among the other rows and those of `archive`."""
    from scipy.spatial import KDTree

    points = np.concatenate([behaviours, archive])
    if not (neighbour_count := min(neighbour_count, len(points) - 1)):
        return np.zeros(len(behaviours))
    distances = KDTree(points).query(behaviours, 1 + neighbour_count)[0]
    return distances[:, 1:].mean(1)  # the nearest point is the row itself


class Novelty(Combination):
    """Adds a bonus for behaviour that differs from the other teams' and from earlier generations' behaviour.

    It helps where G is flat or deceptive. The best team is still selected by G.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D, Novelty
        >>> def get_halfway_positions(batch):
        ...     return batch.get_positions(batch.steps // 2)
        >>> method = Novelty(D(), behaviour=get_halfway_positions)
        >>> result = ccea.CCEA(generations=3).run(RoverDomain(rovers=2, steps=6), method, progress=False)
        >>> result.memory["archive"].shape  # (entries, agents, dimensions)
        (12, 2, 2)
    """

    positional: ClassVar = ("method",)
    mean_follows_g: ClassVar = Combination.mean_follows_g
    #: The method to which the bonus is added.
    method: Part = G()
    #: The weight w. At 1, novelty and the method's fitness have equal variance.
    weight: NonNegative = 1.0
    #: Maps a `Batch` to (rows, agents, dimensions) for each agent's behaviour, or to (rows, dimensions) for the team's.
    #: Distances are Euclidean. The default is each agent's final position.
    behaviour: Callable[[Batch], ArrayLike] | None = None
    #: The number k of nearest neighbours.
    neighbours: Annotated[Count, Field(le=1000)] = 15
    #: The maximum number of behaviours in the archive, which drops the oldest. 0 compares within a generation only.
    archive_size: Annotated[Integer, Field(ge=0, le=10**6)] = 1000
    #: The number of behaviours that each generation adds to the archive, regardless of their novelty.
    archive_rate: Count = 4

    def unused(self) -> dict[str, str]:
        """Return `archive_rate` if there is no archive. See `Settings.unused`."""
        return {} if self.archive_size else {"archive_rate": "with archive_size=0"}

    def _compute_behaviours(self, batch: Batch) -> Any:
        """Return (rows, agents or 1, dimensions)."""
        if self.behaviour is None:
            return batch.get_positions(batch.steps)[:, : batch.agents]
        behaviours, row_count = np.asarray(self.behaviour(batch), np.float32), len(batch.steps)
        shape = behaviours.shape
        if shape[:1] != (row_count,) or shape[1:-1] not in ((), (batch.agents,)) or not behaviours.size:
            raise ValueError(
                f"behaviour must return (rows={row_count}, agents={batch.agents}, dimensions) or (rows, dimensions); "
                f"got shape {shape}"
            )
        check_finite("the result of behaviour", behaviours)
        return behaviours if behaviours.ndim == 3 else behaviours.reshape(row_count, 1, -1)

    def fitness(self, batch: Batch) -> Floats:
        batch.note(behaviours=self._compute_behaviours(batch))
        return super().fitness(batch)

    def transform_fitness(self, fitness: Floats, generation: Generation) -> Floats:
        behaviours = generation.notes["behaviours"]
        archive = generation.memory.get("archive", np.zeros(0)).reshape(-1, *behaviours.shape[1:])
        novelty = np.zeros(behaviours.shape[:2], np.float32)
        for rows in generation.groups:
            for agent in range(behaviours.shape[1]):
                novelty[rows, agent] = compute_novelty(behaviours[rows, agent], archive[:, agent], self.neighbours)
        objective_count = len(generation.row_indices)
        base_fitness = standardise_by_objective(super().transform_fitness(fitness, generation), objective_count)
        # Objectives are summed with their weights later, and a cost must not turn the bonus into a penalty.
        directions = np.sign(generation.domain.combine(np.eye(objective_count, dtype=np.float32)))
        row_weights = self.weight * np.repeat(directions, generation.row_indices[0].size)
        return base_fitness + row_weights[:, None] * standardise_by_objective(novelty, objective_count)

    def memory(self, domain: Domain) -> Memory:
        return super().memory(domain) | ({"archive": np.zeros(0, np.float32)} if self.archive_size else {})

    def learn(self, memory: Memory, notes: Memory) -> Traces:
        behaviours = notes["behaviours"]
        if self.archive_size:
            # Teams are in random order, so evenly spaced rows are a random sample.
            count = min(self.archive_rate, len(behaviours))
            additions = behaviours[(2 * np.arange(count) + 1) * len(behaviours) // (2 * count)]
            archive = memory["archive"].reshape(-1, *behaviours.shape[1:])
            memory["archive"] = np.concatenate([archive, additions])[-self.archive_size :]
        return {**super().learn(memory, notes), "behaviour_spread": behaviours.std(0, float).mean()}

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return None if self.behaviour else super().get_requirements(spec)

    def estimate_generation_bytes(self, spec: Spec, rows: int) -> int:
        return (
            super().estimate_generation_bytes(spec, rows)
            + 16 * rows * self.neighbours
            + 32 * spec.agents * self.archive_size
        )

    @property
    def label(self) -> str:
        settings = [f"{name}={value!r}" for name, value in self.__repr_args__() if name != "method"]
        return f"{self.name}({', '.join([self.method.label, *settings])})"
