"""What a shaping method needs from a batch, beyond the recorded rollouts."""

from enum import Flag, auto


class Requirement(Flag):
    """Batch features that some callers cannot provide. Combine them with `|`."""

    #: The method reads only the record and its edited counterfactuals.
    NONE = 0
    #: `Batch.resimulate` or `Batch.substitute`, which need the team's policies.
    RESIMULATION = auto()
    #: `Batch.reference`.
    REFERENCE_TEAM = auto()
    #: `Batch.experience`.
    EXPERIENCE = auto()


class UnmetRequirementError(ValueError):
    """A method used a batch feature that the caller cannot provide."""
