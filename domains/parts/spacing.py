"""Potentials that depend only on the distances between agents."""

from collections.abc import Callable
from typing import Any, NamedTuple

from domains.contract import Potential, Record, X, Y
from domains.lanes import LaneArray, length, spread


class SpacingPotential(NamedTuple):
    """Φ = scale · s, or scale · (1 − s) if `rewards_proximity`; s = mean over teammates of min(d / max_distance, 1)."""

    rewards_proximity: bool
    scale: float
    max_distance: float

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        bodies = record.path[row]
        for agent in range(len(out)):
            separation = spread(0.0)
            for other in range(len(out)):
                distance = length(bodies[other, X] - bodies[agent, X], bodies[other, Y] - bodies[agent, Y])
                separation += min(distance, self.max_distance)
            separation /= self.max_distance * max(len(out) - 1, 1)
            out[agent] = self.scale * (1.0 - separation if self.rewards_proximity else separation)


def make_spacing_potentials(scale: float, max_distance: float) -> dict[str, Callable[[], Potential]]:
    """Return factories for the potentials "together" and "spread", which range from 0 to `scale`."""
    return {
        "together": lambda: SpacingPotential(True, float(scale), float(max_distance)),
        "spread": lambda: SpacingPotential(False, float(scale), float(max_distance)),
    }
