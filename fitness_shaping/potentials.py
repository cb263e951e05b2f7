"""The base class of methods that take a potential Φ."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from domains import Domain
from domains.lanes import Floats, Integers
from domains.settings import NonNegative, suggest_choice
from fitness_shaping.batch import Batch, Snapshot
from fitness_shaping.contract import Shaping


def _evaluate_potential(potential: Callable[[Snapshot], ArrayLike], batch: Batch, steps: Integers) -> Floats:
    """Return a user-defined potential after `steps[row]` steps of each row: (rows, agents or 1)."""
    row_count = len(steps)
    values = np.asarray(potential(Snapshot(batch.get_positions(steps), steps, batch.state, batch.domain)))
    if values.shape not in ((row_count,), (row_count, batch.agents)):
        raise ValueError(
            f"a potential must return an array of shape (rows,) or (rows, agents) = {(row_count, batch.agents)}; "
            f"got {values.shape}"
        )
    return values.astype(np.float32).reshape(row_count, -1)


class PotentialShaping(Shaping):
    """The settings and the evaluation of a potential, shared by `PBRS`, `DRiP` and `Advice`."""

    positional: ClassVar = ("potential",)
    #: The name of one of the domain's potentials, `None` for its default, or a function that maps a `Snapshot` to an
    #: array of (rows,) or (rows, agents).
    potential: str | Callable[[Snapshot], ArrayLike] | None = None
    #: The weight w of the potential term.
    weight: NonNegative = 1.0

    def _compute_potentials(self, batch: Batch, over_path: bool) -> tuple[Floats, Floats]:
        """Return Φ(s₀), and Φ(s_T) or, with `over_path`, the mean of Φ(s₁) … Φ(s_T): each (rows, agents or 1)."""
        if not callable(self.potential):
            return batch.potentials(self.potential, over_path)
        evaluate_at, lengths = partial(_evaluate_potential, self.potential, batch), batch.steps
        initial = evaluate_at(np.zeros_like(lengths))
        if not over_path:
            return initial, evaluate_at(lengths)
        total: Any = sum(
            evaluate_at(np.minimum(step, lengths)) * (step <= lengths)[:, None] for step in range(1, lengths.max() + 1)
        )
        return initial, total / lengths[:, None].astype(np.float32)

    def check(self, domain: Domain) -> None:
        names = list(domain.potentials(0))
        if self.potential is None and not names:
            raise ValueError(f"{type(domain).__name__} has no named potentials; pass a function as potential")
        if isinstance(self.potential, str) and self.potential not in names:
            raise ValueError(
                f"{type(domain).__name__} has no potential {self.potential!r}; {suggest_choice(self.potential, names)}"
            )
