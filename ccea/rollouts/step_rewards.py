"""The step rewards of `DQN`, `QLearning`, `PPO` and the exported environments.

All of them call `Shaping.rewards` through `StepBatch.compute_rewards`. They differ only in the rows of the batch: every
step of finished episodes (`ccea.learners.stepwise.steps`), or the latest step of episodes in progress
(`ccea.rollouts.vector_episodes`).
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccea.rollouts.batch import RolloutBatch
from ccea.rollouts.buffers import RolloutBuffers
from ccea.rollouts.running_totals import TermTotals
from domains import Spec
from domains.contract import Policy
from domains.lanes import Floats, Integers
from fitness_shaping import Shaping

Flags = NDArray[np.bool_]


def detect_truncations(spec: Spec, ended: Flags, time_limit_flags: Flags) -> Flags:
    """Return which finished episodes were interrupted by a time limit, so that a learner must bootstrap.

    Args:
        spec: The domain's traits.
        ended: Whether the world's `step` ended each episode. The others reached `spec.steps`.
        time_limit_flags: The world's `is_truncated` after the last step of each episode.
    """
    return time_limit_flags | (~ended & spec.open_ended)


class StepFlags(NamedTuple):
    """The position of each rollout's latest step in its episode. Each array is (rollouts,)."""

    first: Flags
    last: Flags
    #: Whether the step is the last and the episode was not truncated.
    terminal: Flags


class StepBatch(RolloutBatch, ABC):
    """Episode prefixes as a `fitness_shaping.Steps`. Scores come from `totals` if possible, else from the records."""

    def __init__(
        self,
        buffers: RolloutBuffers,
        policy: Policy | None,
        keys: Floats,
        generation: int,
        discount: float,
        flags: StepFlags,
        totals: TermTotals | None,
    ) -> None:
        super().__init__(buffers, policy, keys, generation)
        self.discount = discount
        self._first, self.last, self.terminal = map(self._tile_objectives, flags)
        self._totals = totals

    @abstractmethod
    def _get_previous_values(self, values: Floats) -> Floats:
        """Return each row's value one step earlier. The result is arbitrary for first steps."""

    def before(self, values: Floats, start: Floats | float = 0.0) -> Floats:
        values = np.asarray(values)
        if values.shape[:1] != self._first.shape:
            raise ValueError(f"before: values must have {len(self._first)} rows; got shape {values.shape}")
        return np.where(self._first.reshape(-1, *[1] * (values.ndim - 1)), start, self._get_previous_values(values))

    def compute_rewards(self, shaping: Shaping, rollout_indices: Integers | slice = slice(None)) -> Floats:
        """Return the rewards of the given rollouts, combined over the objectives: (rollouts, agents or 1).

        Raises:
            ValueError: If one of those rewards is not finite.
        """
        rewards = self.domain.combine(self.apply_shaping(shaping.rewards))[rollout_indices]
        if not (is_finite := np.isfinite(rewards)).all():
            row, agent = np.argwhere(~is_finite)[0]
            raise ValueError(
                f"{shaping!r}: a reward of agent {agent} in generation {self.generation} is not finite; "
                f"got {rewards[row, agent]}"
            )
        return rewards

    @cached_property
    def _accumulated_scores(self) -> Floats | None:
        return self._totals.compute_scores() if self._totals else None

    @property
    def scores(self) -> Floats:
        return super().scores if self._accumulated_scores is None else self._accumulated_scores

    def marginals(self, clones: int = 0) -> Floats:
        if self._totals:
            self._check_counterfactuals(of_agents=self.spec.direct)
            if (changes := self._totals.compute_marginals(clones)) is not None:
                return changes
        return super().marginals(clones)

    def rescore(self, presence: ArrayLike) -> Floats:
        # A presence with more axes varies by row or by step, so its totals cannot be shared between prefixes.
        if self._totals and np.ndim(presence) == 2:
            counts = self._validate_presence(presence, (2,))
            self._check_counterfactuals(of_agents=self.spec.direct)
            if (scores := self._totals.compute_counterfactual_scores(counts)) is not None:
                return scores.reshape(len(counts), -1).T
        return super().rescore(presence)
