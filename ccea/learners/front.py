"""The Pareto front of a trial with several objectives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ccea.policies.team import Team
from domains.lanes import Floats
from domains.validation import format_mismatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def compute_hypervolume(scores: Floats, reference_point: ArrayLike, directions: ArrayLike) -> float:
    """Return the volume that `scores`, (teams, objectives), dominate and that `reference_point` bounds."""
    import moocore

    signs = np.broadcast_to(directions, scores.shape[1])
    return float(
        moocore.hypervolume(scores * signs, ref=np.multiply(reference_point, signs, dtype=float), maximise=True)
    )


@dataclass(frozen=True, eq=False)
class Front:
    """The non-dominated teams of a trial with several objectives, as found in `Result.front`."""

    #: The names of the objectives.
    objectives: tuple[str, ...]
    #: Each team's G per objective, (teams, objectives).
    scores: Floats = field(repr=False)
    #: The teams, in the order of the rows of `scores`.
    teams: list[Team] = field(repr=False)
    #: The point from which the hypervolume is measured.
    reference_point: tuple[float, ...] | float = 0.0
    #: Per objective, 1 if it is maximised, and -1 if it has a negative weight and is minimised.
    directions: tuple[float, ...] | float = 1.0

    @property
    def hypervolume(self) -> float:
        """The volume that the teams dominate, bounded by `reference_point`."""
        return compute_hypervolume(self.scores, self.reference_point, self.directions)

    def pick(self, weights: Any) -> Team:
        """Select the best team for a new weighted sum of the objectives, without training again.

        Args:
            weights: One weight per objective: a sequence in the order of `objectives`, or a mapping by name.

        Returns:
            The team with the highest weighted sum.

        Raises:
            ValueError: If `weights` does not have exactly one finite number per objective.
        """
        if hasattr(weights, "keys") and isinstance(next(iter(weights.keys()), ""), str):
            if set(weights.keys()) != set(self.objectives):
                raise ValueError(f"weights must name each of {self.objectives}; got {list(weights.keys())}")
            weights = [weights[name] for name in self.objectives]
        weight_vector = np.asarray(weights, float)
        if weight_vector.shape != (len(self.objectives),) or not np.isfinite(weight_vector).all():
            raise ValueError(format_mismatch("weights", f"one finite number for each of {self.objectives}", weights))
        return self.teams[int(np.argmax(self.scores @ weight_vector))]

    def plot(self, axes: "Axes | None" = None) -> "Figure":
        """Plot the first two objectives against each other, and any third as colour.

        Args:
            axes: The Matplotlib axes to draw on; by default those of a new figure.

        Returns:
            The figure.
        """
        from ccea.figures.fronts import plot_front

        return plot_front(self.scores, self.objectives, self.directions, self.hypervolume, axes)
