"""`Method`: a shaping method paired with its own learner."""

from typing import ClassVar

from pydantic import InstanceOf

from ccea.learners.contract import Learner
from domains.settings import Integer, Settings
from fitness_shaping import Shaping


class Method(Settings):
    """A shaping method paired with its own learner.

    In the `shapings` of a `Campaign`, it runs with this learner only, and not with the campaign's `learners`.

    Example:
        >>> from ccea import CCEA, Method
        >>> from fitness_shaping import D
        >>> Method(D(), CCEA(population=32)).label
        'D'
    """

    positional: ClassVar = ("shaping", "learner")
    #: The shaping method.
    shaping: InstanceOf[Shaping]
    #: The learner that trains with it.
    learner: InstanceOf[Learner]
    #: The seeds on which the pair was tuned. A campaign refuses these seeds, since their results would be biased.
    tuning_seeds: tuple[Integer, ...] = ()

    @property
    def label(self) -> str:
        """The default label in a campaign, which is the shaping method's label."""
        return self.shaping.label
