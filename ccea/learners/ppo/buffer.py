"""A rollout buffer for episodes that start together and may end at different steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer


class EpisodeBuffer(RolloutBuffer):
    """One episode per column, padded to the length of the longest.

    Padding steps are stored with `episode_start=True`. Advantage estimation therefore stops at the end of each episode,
    and `get` can leave the padding out.
    """

    generator_ready: bool

    def __init__(self, *arguments: Any, minibatch_count: int, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._minibatch_count = minibatch_count

    def get(self, batch_size: int | None = None) -> Iterator[Any]:
        """Yield the steps in `minibatch_count` shuffled minibatches, whose sizes differ by at most 1."""
        if not self.generator_ready:
            for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
                setattr(self, name, self.swap_and_flatten(getattr(self, name)))
            self.generator_ready = True
        indices = np.random.permutation(np.flatnonzero(self.episode_starts.T == 0))
        for batch_indices in np.array_split(indices, min(self._minibatch_count, len(indices))):
            yield self._get_samples(batch_indices)
