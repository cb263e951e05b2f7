"""The result and the budget of a training run."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccea.learners.front import Front
from ccea.policies.team import Team
from domains.validation import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of one trial, as returned by `Learner.run`. Every score is G, never shaped fitness."""

    #: The best team found.
    team: Team
    #: G of `team`; in a stochastic domain, the mean over the test episodes.
    score: float
    #: The domain's metrics for `team`, by name.
    metrics: dict[str, float]
    #: G of the best team so far, (generations,).
    curve: NDArray[np.float64] = field(repr=False)
    #: The cumulative rollout count, (generations,). It includes counterfactual and validation rollouts, but not tests.
    rollouts: NDArray[np.int64] = field(repr=False)
    #: The cumulative time in seconds, excluding compilation, (generations,).
    seconds: NDArray[np.float64] = field(repr=False)
    #: The series that the learner and the shaping method recorded, each of shape (generations, ...).
    traces: dict[str, NDArray[np.float64]] = field(repr=False)
    #: The team of the last generation, which has no best-of-run selection bias. It is `None` if it was not stored.
    last_team: Team | None = field(default=None, repr=False)
    #: G of `last_team` in the test episodes.
    last_score: float = math.nan
    #: The domain's metrics for `last_team` in the test episodes.
    last_metrics: dict[str, float] = field(default_factory=dict, repr=False)
    #: The settings that the learner selected for this domain, by name.
    chosen: dict[str, str] = field(default_factory=dict)
    #: The Pareto front, if `CCEA` ran on a domain with several objectives.
    front: Front | None = field(default=None, repr=False)
    #: The shaping method's learned state as arrays, with nested names joined by "/". `Shaping.load_memory` rebuilds it.
    memory: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    def plot(self, against: str = "generation", trace: str = "score", axes: "Axes | None" = None) -> "Figure":
        """Plot the learning curve, or a trace.

        Args:
            against: The x axis: `"generation"`, `"rollouts"` or `"seconds"`.
            trace: `"score"` for G of the best team so far, or a key of `traces`, with one line per component.
            axes: The matplotlib `Axes` to draw on; a new one by default.

        Returns:
            The figure.

        Raises:
            ValueError: If `against` or `trace` is unknown.
        """
        from ccea.figures.curves import plot_trace

        costs = {"generation": np.arange(1, len(self.curve) + 1), "rollouts": self.rollouts, "seconds": self.seconds}
        series = self.traces | {"score": self.curve}
        x, values = costs[check_choice("against", against, costs)], series[check_choice("trace", trace, series)]
        return plot_trace(x, values, against, trace, axes)


class Budget(NamedTuple):
    """The limits of a run. It ends with the generation that reaches either."""

    #: The maximum number of generations, or `None` for no limit.
    generations: int | None
    #: The maximum number of rollouts, or `None` for no limit.
    rollouts: int | None

    def compute_progress(self, generation: int, rollouts: int) -> float:
        """Return the fraction of the budget, in [0, 1], that `generation` generations and `rollouts` rollouts use."""
        return min(max(generation / (self.generations or math.inf), rollouts / (self.rollouts or math.inf)), 1)
