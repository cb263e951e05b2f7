"""The rule by which every learner selects its best team so far.

The candidate with the highest score replaces the best team if its score is at least as high. Ties go to the later
candidate, so evolution can drift across a plateau of G. The exception is the incumbent, which is the best team itself
or its successor under further training: it must score strictly higher, since each replacement costs a test.
"""

import math

import numpy as np
from numpy.typing import NDArray

from domains.lanes import Floats, compiled


@compiled
def _find_last_maximum(scores: Floats) -> int:
    """Return the index of the first non-finite score or, if all are finite, of the last maximum."""
    best_index = 0
    for index in range(len(scores)):
        if not abs(scores[index]) < np.inf:
            return index
        best_index = index if scores[index] >= scores[best_index] else best_index
    return best_index


def find_best_index(scores: NDArray[np.floating]) -> int:
    """Return the index of the last maximum of `scores`, (teams,). Raise `ValueError` if a score is not finite."""
    index = _find_last_maximum(np.ascontiguousarray(scores, np.float32))
    if not math.isfinite(scores[index]):
        raise ValueError(f"the score of team {index} must be finite; got {scores[index]}")
    return index


class BestTeamTracker:
    """Decides when the best team is replaced. The learner stores the team itself.

    Args:
        score: The score of the current best team, when a trial resumes from a checkpoint.
    """

    def __init__(self, score: float = -math.inf) -> None:
        #: The score with which the best team was selected.
        self.score = score

    def select_replacement(self, scores: NDArray[np.floating], incumbent_index: int | None = None) -> int | None:
        """Compare candidates with the best team, and update `score` if one of them replaces it.

        Args:
            scores: The candidates' scores, (teams,), from the same episodes as `score`.
            incumbent_index: The index of the candidate that is the incumbent, if any.

        Returns:
            The index of the candidate that becomes the best team, or `None` if the best team stays.

        Raises:
            ValueError: If a score is not finite.
        """
        index = find_best_index(scores)
        score = float(scores[index])
        if score < self.score or (score == self.score and index == incumbent_index):
            return None
        self.score = score
        return index
