"""Detection of shaping methods whose result for one row depends on the other rows of the batch.

A generation is split into batches by memory size and thread count. A method that ranks rows, subtracts a batch mean
or measures novelty within the batch would therefore give results that depend on `threads`. The check evaluates a few
rollouts again in different batches, and compares the results. Those rollouts are not counted as training cost.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from domains import DomainError
from domains.lanes import WIDTH, Floats, Integers
from fitness_shaping import Shaping

#: Relative to the largest fitness or score. It admits BLAS rounding, which can vary with the number of rows.
_TOLERANCE = 2e-5


class RolloutValues(NamedTuple):
    """The team score and a method's outputs, for each rollout."""

    scores: Floats  # (objectives, rollouts)
    fitness: Floats  # (objectives, rollouts, agents or 1)
    #: G plus `Shaping.preference`, if the method has one: (objectives, rollouts).
    preferred: Floats | None = None

    def stack_outputs(self, agent_count: int) -> Floats:
        """Return each agent's fitness, followed by the selection score: (objectives, rollouts, agents + 1)."""
        selection_scores = self.scores if self.preferred is None else self.preferred
        return np.dstack([np.broadcast_to(self.fitness, (*self.scores.shape, agent_count)), selection_scores])


def _select_test_batches(values: RolloutValues) -> list[Integers]:
    """Return the rollout indices of each test batch, with at most WIDTH in each."""
    scores, fitness = values.scores.sum(0, float), np.nan_to_num(values.fitness).sum((0, 2), float)
    extremes = np.unique([scores.argmin(), scores.argmax(), fitness.argmin(), fitness.argmax()])
    evenly_spaced = np.linspace(0, len(scores) - 1, WIDTH - len(extremes)).astype(np.int64)
    # The reversed sample exposes dependence on order and neighbours. A batch that repeats one extreme rollout exposes
    # dependence on a mean, minimum or maximum, even if only one rollout of the generation has a non-zero score.
    return [np.union1d(extremes, evenly_spaced)[::-1], *(np.repeat(index, 2) for index in extremes)]


class RowIndependenceCheck:
    """Checks one method in its evaluations number 1, 2, 4, 8, ..., and in the first whose scores are not all equal."""

    def __init__(self, shaping: Shaping, agent_count: int) -> None:
        self._shaping, self._agent_count = shaping, agent_count
        self._evaluation_count = 0
        self._has_checked_unequal_scores = False

    def run_if_due(self, values: RolloutValues, evaluate_rollouts: Callable[[Integers], RolloutValues]) -> None:
        """Count an evaluation, and run the check if it is due.

        Args:
            values: The results of all rollouts of the evaluation.
            evaluate_rollouts: Simulates the rollouts with the given indices again, as one batch.

        Raises:
            ValueError: If a rollout gets another result in another batch.
        """
        has_first_unequal_scores = not self._has_checked_unequal_scores and bool(np.ptp(values.scores, axis=1).any())
        if has_first_unequal_scores or (self._evaluation_count + 1).bit_count() == 1:
            with np.errstate(all="ignore"):  # a variance of zero must lead to the error below, not to a warning
                self._compare_batches(values, evaluate_rollouts)
        self._has_checked_unequal_scores |= has_first_unequal_scores
        self._evaluation_count += 1

    def _compare_batches(self, values: RolloutValues, evaluate_rollouts: Callable[[Integers], RolloutValues]) -> None:
        outputs = values.stack_outputs(self._agent_count)
        tolerance = _TOLERANCE * np.abs(outputs[np.isfinite(outputs)]).max(initial=0)
        for indices in _select_test_batches(values):
            try:
                repeated = evaluate_rollouts(indices)
            except DomainError:
                raise
            except Exception as error:
                raise self._create_error(f"on a batch of {len(indices)} rollouts it raised {error!r}") from error
            expected, actual = outputs[:, indices], repeated.stack_outputs(self._agent_count)
            # Non-finite fitness and irreproducible episodes are other faults, which have their own checks.
            is_comparable = np.isfinite(expected) & (repeated.scores == values.scores[:, indices]).all(0)[:, None]
            if (is_different := is_comparable & ~(np.abs(actual - expected) <= tolerance)).any():
                index = tuple(np.argwhere(is_different)[0])
                output = "G plus preference" if index[-1] == self._agent_count else "fitness"
                raise self._create_error(
                    f"the same rollout got {output} {expected[index]:.6g} in one batch and {actual[index]:.6g} in "
                    "another"
                )

    def _create_error(self, details: str) -> ValueError:
        return ValueError(
            f"{self._shaping.label} must compute each row from that row alone, but {details}. A batch is only part of "
            "a generation, so ranks, batch statistics, novelty within the batch, random numbers per row and state "
            "outside Shaping.memory would make the result depend on threads and on the chunk size. To compare rows, "
            "define Shaping.transform_fitness(), which receives the fitness and the notes of the whole generation"
        )
