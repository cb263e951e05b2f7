"""`Generation`: all rows of a generation at once, as `Shaping.transform_fitness` receives them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domains import Domain
from domains.engine.streams import Purpose, get_stream_root
from domains.lanes import Floats, Integers
from fitness_shaping.memory import Memory, MemoryView, select_scope


@dataclass(frozen=True, eq=False)
class Generation:
    """The data of a whole generation. It has one row per objective, team and episode, nested in that order.

    The order does not depend on the number of threads. The records of the rollouts no longer exist, so `fitness` must
    pass what is needed from them to `Batch.note`.
    """

    #: The task.
    domain: Domain
    #: The seed of the trial.
    seed: int
    #: The index of the generation, from 0.
    index: int
    #: The number of episodes per team.
    episode_count: int
    #: The team score G: (rows,).
    score: Floats
    #: The arrays that were passed to `Batch.note`. One that is noted once per batch has a first axis of rows.
    notes: Memory
    #: What the method has learned in earlier generations. Only `Shaping.learn` may change it.
    memory: Memory

    @property
    def row_indices(self) -> Integers:
        """The index of each row: (objectives, teams, episodes)."""
        return np.arange(len(self.score)).reshape(len(self.domain.spec.objectives), -1, self.episode_count)

    @property
    def groups(self) -> Integers:
        """The indices of comparable rows, which share an objective and an episode index: (groups, teams)."""
        rows = self.row_indices
        return rows.swapaxes(1, 2).reshape(-1, rows.shape[1])

    def random(self) -> np.random.Generator:
        """Create a generator, which may be used for random values per row.

        Returns:
            A new generator, seeded by the trial and the generation. Its stream differs from that of `Batch.random`.
        """
        return np.random.default_rng([int(get_stream_root(self.seed, Purpose.SHAPING)), self.index, 1])

    def enter_scope(self, name: str) -> Self:
        """Select the notes and the memory of a nested method.

        Args:
            name: The name that was passed to `Batch.enter_scope`.

        Returns:
            A copy for the nested method.
        """
        return replace(self, notes=select_scope(self.notes, name), memory=MemoryView(self.memory.get(name, {})))
