"""Fᵢ = w · std(D++ᵢ) + (1 − w) · std(G), with w = max(1 − generation / fade, 0), where std is `Standardised`."""

from domains.settings import Count
from fitness_shaping.combination import Combination, Schedule
from fitness_shaping.contract import Shaping
from fitness_shaping.dpp import Dpp
from fitness_shaping.normalisation import Standardised
from fitness_shaping.team_score import G


class FadingDpp(Combination):
    """Starts with D++, which makes progress where G is still flat, and fades to G, which has no bias.

    Both are standardised within each generation, so the weights do not depend on the task's scale or the team size.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import FadingDpp
        >>> domain = RoverDomain(rovers=4, coupling=2, steps=5)
        >>> len(ccea.CCEA(generations=3).run(domain, FadingDpp(), progress=False).curve)
        3
    """

    #: The generation from which the fitness is G alone.
    fade: Count = 200

    def get_parts(self) -> list[Shaping]:
        return [Schedule(stages=((0, Standardised(method=Dpp())), (self.fade, Standardised(method=G()))))]

    @property
    def name(self) -> str:
        return "Fading D++"
