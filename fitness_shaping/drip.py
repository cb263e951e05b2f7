"""DRiPᵢ = Dᵢ + w · (Φᵢ(s_T) − Φᵢ(s₀)): difference rewards incorporating potential-based reward shaping."""

from typing import ClassVar

from fitness_shaping.contract import Shaping
from fitness_shaping.difference import D
from fitness_shaping.pbrs import PBRS


class DRiP(PBRS):
    """`PBRS` with D in place of G: D removes the teammates' noise, and the potential adds domain knowledge."""

    mean_follows_g: ClassVar = False
    is_team_reward: ClassVar = False

    @property
    def _base_method(self) -> Shaping:
        return D()
