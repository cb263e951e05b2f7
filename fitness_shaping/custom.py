"""A user-defined method, given as a plain function."""

from collections.abc import Callable
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.team_score import G


class Custom(Shaping):
    """Wraps a function as a method. Learners also accept the bare function, and wrap it themselves.

    Example:
        >>> from fitness_shaping import Custom
        >>> def squared_score(batch):
        ...     return batch.score[:, None] ** 2
        >>> Custom(squared_score).label
        'squared_score'
    """

    positional: ClassVar = ("function",)
    #: Maps a `Batch` to each agent's fitness: (rows, agents), or (rows,) if all agents get the same value.
    function: Callable[[Batch], ArrayLike]

    def fitness(self, batch: Batch) -> Any:
        return self.function(batch)

    @property
    def label(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "Custom")


def as_shaping(method: Any) -> Any:
    """Convert `None` to `G()` and a function to `Custom`. Return any other value unchanged, without validating it."""
    if method is None:
        return G()
    return Custom(function=method) if callable(method) and not isinstance(method, type) else method
