"""Scoring only the latest step of each rollout, for worlds whose score is a sum of `Terms`."""

import dataclasses
from collections.abc import Callable

from domains.contract import Terms, World, has_shortcut
from domains.engine.driver import Probe
from domains.engine.simulation import Simulator
from domains.lanes import Floats


def get_terms(world: World) -> Terms | None:
    """Return the decomposition of the world's current `score` into terms, or `None` if it has none."""
    return world.terms() if has_shortcut(world, "terms") else None  # type: ignore[attr-defined]


class LatestStepView(Simulator):
    """A view of the latest step of each rollout of `source`. Its objectives are the terms of the score.

    Args:
        source: The simulator whose states and records the view shares.
        terms: The terms of its world.
        restrict_probe: Wraps a probe so that it receives a record of the latest step only.
    """

    def __init__(self, source: Simulator, terms: Terms, restrict_probe: Callable[[Probe], Probe]) -> None:
        super().__init__(source.domain, terms.world, 1, steps=0)
        self.spec = dataclasses.replace(self.spec, objectives=tuple(map(str, range(len(terms.objectives)))))
        self.states, self.trajectories = source.states, source.trajectories
        self.terms = terms
        self._source, self._restrict_probe = source, restrict_probe

    def measure(self, probe: Probe, *shape: int) -> Floats:
        self.count = self._source.count
        return super().measure(self._restrict_probe(probe), *shape)
