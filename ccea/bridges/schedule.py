"""The assignment of training episodes to the copies of an exported environment."""

import numpy as np

from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import Floats, Integers


class EpisodeSchedule:
    """Hands out the training episodes of one generation, in order.

    The copies share the sequence of the trial `seed`, except those that `seed_copy` has given their own sequence.
    """

    def __init__(self, seed: int, generation: int) -> None:
        self._seed, self._generation, self._next_index = seed, generation, 0
        #: For each individually seeded copy: its seed, and the index of its next episode.
        self._copy_sequences: dict[int, tuple[int, int]] = {}

    def seed_copy(self, copy_index: int, seed: int) -> None:
        """Let one copy play the training episodes of the trial `seed`, starting with the first."""
        self._copy_sequences[copy_index] = seed, 0

    def take_keys(self, copy_indices: Integers) -> Floats:
        """Return the key of the next episode of each given copy, and advance the sequences."""
        keys, is_shared = np.empty(len(copy_indices), np.float32), np.ones(len(copy_indices), np.bool_)
        for position, copy_index in enumerate(copy_indices.tolist() if self._copy_sequences else ()):
            if copy_index in self._copy_sequences:
                seed, episode_index = self._copy_sequences[copy_index]
                keys[position : position + 1] = self._make_keys(seed, episode_index, 1)
                self._copy_sequences[copy_index], is_shared[position] = (seed, episode_index + 1), False
        shared_count = int(is_shared.sum())
        keys[is_shared] = self._make_keys(self._seed, self._next_index, shared_count)
        self._next_index += shared_count
        return keys

    def _make_keys(self, seed: int, first_index: int, count: int) -> Floats:
        return EpisodeKeyStream(seed, Purpose.TRAINING).generate_keys(count, self._generation, first_index)
