"""The results of a generation's chunks, and their reduction to one fitness per team and agent."""

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ccea.rollouts.row_independence import RolloutValues
from domains import Domain
from domains.lanes import Floats
from fitness_shaping import Generation, Shaping
from fitness_shaping.contract import call_transform_fitness
from fitness_shaping.memory import Memory, MemoryView, concatenate_by_name


class PerObjectiveEvaluation(NamedTuple):
    """The results of teams, per objective, as means over each team's episodes."""

    scores: Floats  # (objectives, teams)
    fitness: Floats  # (objectives, teams, agents or 1)
    #: G plus `Shaping.preference`, if the method has one: (objectives, teams).
    preferred: Floats | None
    metrics: dict[str, Floats]  # each (teams,); empty unless requested
    #: The number of rollouts, counterfactual ones included.
    rollouts: int
    #: The argument for `Shaping.learn`.
    notes: Memory

    @property
    def selection_scores(self) -> Floats:
        """The scores by which the best team is selected: (objectives, teams)."""
        return self.scores if self.preferred is None else self.preferred


class ChunkResult(NamedTuple):
    """The results of the rollouts of one batch."""

    values: RolloutValues
    metrics: dict[str, Floats]  # each (rollouts,)
    rollout_count: int  # counterfactual ones included
    notes: list[Memory]  # one entry per call to `Batch.note`


def concatenate_values(chunks: list[ChunkResult]) -> RolloutValues:
    """Return the values of all rollouts of `chunks`, in order."""
    if len(chunks) == 1:
        return chunks[0].values
    scores, fitness, preferred = zip(*(chunk.values for chunk in chunks), strict=True)
    width = max(values.shape[2] for values in fitness)  # a method may return one column for some batches only
    return RolloutValues(
        np.concatenate(scores, 1),
        np.concatenate([np.broadcast_to(values, (*values.shape[:2], width)) for values in fitness], 1),
        None if preferred[0] is None else np.concatenate(preferred, 1),
    )


def _merge_notes(chunks: list[ChunkResult], objective_count: int) -> Memory:
    """Concatenate notes by call, objective and rollout, so that their order does not depend on the chunk size."""
    return concatenate_by_name(
        {name: np.split(array, objective_count)[objective] for name, array in chunk_notes.items()}
        for call_notes in zip_longest(*(chunk.notes for chunk in chunks), fillvalue={})
        for objective in range(objective_count)
        for chunk_notes in call_notes
    )


def _average_episodes(values: Floats, episode_count: int) -> Floats:
    """Reduce (objectives, rollouts, ...) to (objectives, teams, ...)."""
    if episode_count == 1:
        return values
    return values.reshape(len(values), -1, episode_count, *values.shape[2:]).mean(2, np.float64).astype(np.float32)


class ShapingContext(NamedTuple):
    """A method, and what its `transform_fitness` needs besides the results of the rollouts."""

    shaping: Shaping
    domain: Domain
    seed: int
    generation: int
    memory: Memory


def reduce_chunks(
    chunks: list[ChunkResult], episode_count: int, context: ShapingContext | None
) -> PerObjectiveEvaluation:
    """Apply the method's `transform_fitness` to all rollouts, unless `context` is `None`, and average the episodes."""
    scores, fitness, preferred = concatenate_values(chunks)
    notes = _merge_notes(chunks, len(scores)) if any(chunk.notes for chunk in chunks) else {}
    if context and context.shaping.transforms_fitness:
        shaping, domain, seed, index, memory = context
        generation = Generation(domain, seed, index, episode_count, scores.flatten(), notes, MemoryView(memory))
        rows = call_transform_fitness(shaping, fitness.reshape(scores.size, -1), generation)
        fitness = rows.reshape(*scores.shape, -1)
    metrics = concatenate_by_name(chunk.metrics for chunk in chunks)
    return PerObjectiveEvaluation(
        scores=_average_episodes(scores, episode_count),
        fitness=_average_episodes(fitness, episode_count),
        preferred=None if preferred is None else _average_episodes(preferred, episode_count),
        metrics={name: _average_episodes(array[None], episode_count)[0] for name, array in metrics.items()},
        rollouts=sum(chunk.rollout_count for chunk in chunks),
        notes=notes,
    )
