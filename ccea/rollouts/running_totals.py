"""G and its counterfactuals after each step, at a cost per step that is independent of the length of the episode.

If a world gives its score as `Terms`, each step is scored once, and the values are accumulated by sum or by maximum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable

import numpy as np

from domains import DomainError
from domains.engine import probes
from domains.engine.copies import CopySimulator
from domains.engine.latest_step import LatestStepView
from domains.engine.prefixes import PrefixSimulator
from domains.lanes import Floats, Integers


class TermTotals(ABC):
    """Scores from accumulated terms. Each query returns `None` if the totals that it needs were not kept."""

    def __init__(self, latest_step: LatestStepView) -> None:
        self._latest_step = latest_step
        self._operation = np.maximum if latest_step.terms.best else np.add
        objective_count = len(latest_step.domain.spec.objectives)
        self._objective_masks = [latest_step.terms.objectives == index for index in range(objective_count)]

    @abstractmethod
    def _accumulate(self, query: Hashable, score_latest_step: Callable[[], Floats]) -> Floats | None:
        """Return the totals of the values that `score_latest_step` gives. Both are (..., terms, rollouts)."""

    def _compute_objectives(self, query: Hashable, score_latest_step: Callable[[], Floats]) -> Floats | None:
        """Return the totals, summed over the terms of each objective: (..., objectives, rollouts)."""
        if (totals := self._accumulate(query, score_latest_step)) is None:
            return None
        if len(self._objective_masks) == 1:
            return totals.sum(-2, keepdims=True)
        return np.stack([totals[..., mask, :].sum(-2) for mask in self._objective_masks], -2)

    def compute_scores(self) -> Floats | None:
        """Return G: (objectives, rollouts)."""
        return self._compute_objectives("score", lambda: probes.compute_scores(self._latest_step))

    def compute_counterfactual_scores(self, presence: Floats) -> Floats | None:
        """Return G under each row of `presence`, (counterfactuals, bodies): (counterfactuals, objectives, rollouts)."""
        max_count = max(int(presence.max()), 1)
        return self._compute_objectives(
            presence.tobytes(),
            lambda: probes.compute_counterfactual_scores(self._latest_step, presence[None, :, None], max_count),
        )

    def compute_marginals(self, clones: int) -> Floats | None:
        """Return the changes in G as `Batch.marginals` does: (1 + clones, objectives * rollouts, agents)."""
        agent_count = self._latest_step.spec.agents

        def score_latest_step() -> Floats:
            """Return ((1 + clones) * agents + 1, terms, rollouts). The last entry is the unedited step."""
            actual, changes = probes.compute_marginals(self._latest_step, clones)
            values = np.empty((len(changes) * agent_count + 1, *actual.shape), np.float32)
            np.add(changes.swapaxes(1, 2), actual, out=values[:-1].reshape(len(changes), agent_count, *actual.shape))
            values[-1] = actual
            return values

        # A maximum of differences is not the difference of the maxima, so the edited scores are accumulated.
        if (scores := self._compute_objectives(("marginals", clones), score_latest_step)) is None:
            return None
        return (scores[:-1] - scores[-1]).reshape(1 + clones, agent_count, -1).swapaxes(1, 2)

    def check_totals(self, totals: Floats, scores: Floats) -> None:
        """Raise `DomainError` unless `totals` equals `scores`, the result of `score` on the same finished episodes."""
        if not np.allclose(totals, scores, rtol=1e-3, atol=1e-4 * np.abs(scores).max() + 1e-6):
            index = np.abs(totals - scores).argmax()
            raise DomainError(
                f"{type(self._latest_step.domain).__name__}: the world's terms must add up to its score, "
                f"{scores.flat[index]:g}; got {totals.flat[index]:g}"
            )


class PrefixTotals(TermTotals):
    """Totals for all prefixes of finished episodes."""

    def __init__(self, latest_step: LatestStepView, prefixes: PrefixSimulator) -> None:
        super().__init__(latest_step)
        self._prefixes = prefixes

    def _accumulate(self, query: Hashable, score_latest_step: Callable[[], Floats]) -> Floats:
        totals = score_latest_step()
        for episode_values in np.split(totals, self._prefixes.episode_offsets[1:], -1):
            self._operation.accumulate(episode_values, -1, out=episode_values)
        return totals


class RunningTotals(TermTotals):
    """Totals for episodes in progress. They are kept for each query that has been made in every step."""

    def __init__(self, latest_step: LatestStepView, simulator: CopySimulator) -> None:
        super().__init__(latest_step)
        self._simulator = simulator
        #: For each query: the step in which it was last made, and its totals, (..., terms, slots).
        self._totals: dict[Hashable, tuple[int, Floats]] = {}
        self._step_index = 0

    def reset_copies(self, copy_indices: Integers) -> None:
        """Clear the totals of copies that have just started new episodes."""
        if len(copy_indices) == len(self._simulator.slots):
            self._totals, self._step_index = {}, 0
        slots = self._simulator.slots[copy_indices]
        for _, totals in self._totals.values():
            totals[..., slots[slots < totals.shape[-1]]] = 0

    def start_step(self) -> None:
        """Discard the totals of the queries that the previous step did not make."""
        self._totals = {query: entry for query, entry in self._totals.items() if entry[0] == self._step_index}
        self._step_index += 1

    def _accumulate(self, query: Hashable, score_latest_step: Callable[[], Floats]) -> Floats | None:
        if query not in self._totals and self._step_index > 1:
            return None
        step_index, totals = self._totals.get(query, (0, None))
        slot_count = self._simulator.count
        if totals is None or step_index < self._step_index:
            values = score_latest_step()
            if totals is None:
                totals = np.zeros_like(values)
            if totals.shape[-1] < slot_count:
                totals = np.concatenate([totals, np.zeros_like(values[..., totals.shape[-1] :])], -1)
            self._operation(totals[..., :slot_count], values, out=totals[..., :slot_count])
            self._totals[query] = self._step_index, totals
        return totals[..., :slot_count]
