"""Multi-objective selection: the NSGA-II ranking (Deb et al., 2002), and an archive of non-dominated teams."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccea.files import Arrays
from domains.lanes import Floats, Integers

Points = NDArray[np.floating]


def compute_directions(weights: ArrayLike) -> Floats:
    """Return -1 for each objective with a negative weight, which is minimised, and 1 for the others."""
    return np.where(np.less(weights, 0), -1, 1).astype(np.float32)


def compute_crowding_distances(points: Points, front_indices: Integers) -> NDArray[np.float64]:
    """Return the crowding distance of each of `points`, (points, objectives), within its front.

    It is the sum over the objectives of (next value - previous value) / (range of the front), and infinite for a
    point at either end of its front.
    """
    distances = np.zeros(len(points))
    for values in points.T.astype(float):
        order = np.lexsort((values, front_indices))
        sorted_values = values[order]
        is_first = np.diff(front_indices[order], prepend=-1) != 0
        is_last = np.roll(is_first, -1)
        ranges = (sorted_values[is_last] - sorted_values[is_first])[np.cumsum(is_first) - 1]
        gaps = (np.roll(sorted_values, -1) - np.roll(sorted_values, 1)) / np.where(ranges, ranges, 1)
        distances[order] += np.where(is_first | is_last, np.inf, gaps)
    return distances


def compute_pareto_fitness(points: Points) -> NDArray[np.float64]:
    """Return -(front index) - 0.5 / (1 + crowding distance) for `points` of shape (..., points, objectives).

    Sorting by this value, from the highest, gives the order of NSGA-II. All objectives are maximised.
    """
    import moocore

    groups = points.reshape(-1, *points.shape[-2:])
    front_indices = np.array([moocore.pareto_rank(group, maximise=True) for group in groups], np.int64)
    # The offsets make the front indices unique across groups, so one call computes all crowding distances.
    offsets = np.arange(len(groups))[:, None] * (groups.shape[1] + 1)
    distances = compute_crowding_distances(groups.reshape(front_indices.size, -1), (front_indices + offsets).ravel())
    return (-front_indices.ravel() - 0.5 / (1 + distances)).reshape(points.shape[:-1])


class ParetoArchive:
    """Up to `capacity` non-dominated teams. Beyond that, those with the smallest crowding distance are removed."""

    def __init__(self, capacity: int, weights: ArrayLike, agents: int, genes: int) -> None:
        self.capacity, self.directions = capacity, compute_directions(weights)
        self.genomes = np.zeros((0, agents, genes), np.float32)
        #: The scores by which the teams were admitted, (teams, objectives).
        self.selection_scores = np.zeros((0, len(self.directions)), np.float32)
        #: The reported scores. They differ from `selection_scores` only in a stochastic domain.
        self.scores = self.selection_scores.copy()

    def submit(
        self, scores: Floats, get_genomes: Callable[[Integers], Floats], get_test_scores: Callable[[Integers], Floats]
    ) -> None:
        """Merge in candidates with `scores`, (teams, objectives). The functions receive only the admitted indices."""
        import moocore

        stored_count, merged = len(self.selection_scores), np.concatenate([self.selection_scores, scores])
        indices = np.flatnonzero(moocore.is_nondominated(merged * self.directions, maximise=True))
        # Among teams with equal scores, the oldest stays.
        indices = np.sort(
            [index if index < stored_count else (merged == merged[index]).all(1).argmax() for index in indices]
        )
        while len(indices) > self.capacity:
            distances = compute_crowding_distances(merged[indices], np.zeros(len(indices), np.int64))
            indices = np.delete(indices, distances.argmin())
        retained, admitted = indices[indices < stored_count], indices[indices >= stored_count] - stored_count
        if len(admitted):
            self.genomes = np.concatenate([self.genomes[retained], get_genomes(admitted)])
            self.selection_scores = merged[indices]
            self.scores = np.concatenate([self.scores[retained], get_test_scores(admitted)])

    def to_arrays(self) -> Arrays:
        """Return the contents, under their names in a checkpoint."""
        return {
            "archive.genomes": self.genomes,
            "archive.picked_by": self.selection_scores,
            "archive.scores": self.scores,
        }

    def load_arrays(self, arrays: Arrays) -> None:
        """Restore the contents from a checkpoint."""
        self.genomes, self.selection_scores, self.scores = (arrays[name] for name in self.to_arrays())
