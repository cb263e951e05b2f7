"""The level of run-time checking that a simulator applies, and the checks for non-finite values."""

from enum import IntEnum
from typing import Any

import numpy as np

from domains.contract import Domain, DomainError
from domains.engine.buffers import BODY_FAULT, OBSERVATION_FAULT, TrajectoryBuffers
from domains.lanes import Floats, floats, is_built_in
from domains.settings import Settings


class CheckLevel(IntEnum):
    """The run-time checks of a simulator. Each level includes those below it."""

    #: For built-in domains, which the project's tests cover.
    NONE = 0
    #: For users' domains. The state is restored before each episode, outputs are cleared before a kernel runs and
    #: tested for NaN afterwards, and paths are padded to the horizon.
    OUTPUTS = 1
    #: For `check_domain`. Built-in kernels also check their indices, as users' kernels do at every level.
    INDICES = 2


def has_user_code(value: Any) -> bool:
    """Return whether `value`, or a setting nested in it, is a function or an instance of a user's settings class."""
    if isinstance(value, Settings):
        fields = map(vars(value).get, type(value).model_fields)
        return not is_built_in(type(value)) or any(map(has_user_code, fields))
    return any(map(has_user_code, value)) if isinstance(value, tuple) else callable(value)


def select_check_level(domain: Domain) -> CheckLevel:
    """Return the default level for `domain`."""
    return CheckLevel.OUTPUTS if has_user_code(domain) else CheckLevel.NONE


class FaultChecker:
    """Raises `DomainError` for NaN and infinity in a domain's outputs. It does nothing at `CheckLevel.NONE`."""

    def __init__(self, domain_name: str, level: CheckLevel) -> None:
        self._domain_name, self.is_enabled = domain_name, level >= CheckLevel.OUTPUTS

    def require_finite(self, values: Floats, description: str) -> Floats:
        """Return `values`. `description` names them in the error message."""
        if self.is_enabled and not np.isfinite(values).all():
            raise DomainError(
                f"{self._domain_name}: {description} is not finite. Look for a division by zero, the log or sqrt of a "
                f"negative number, or a lookup outside its table"
            )
        return values

    def check_fault_flags(self, trajectories: TrajectoryBuffers) -> None:
        """Raise if the driver has flagged a non-finite body or observation."""
        if self.is_enabled and np.count_nonzero(floats(trajectories.fault_flags)):
            self.require_finite(floats(trajectories.fault_flags)[BODY_FAULT], "a body's state")
            self.require_finite(floats(trajectories.fault_flags)[OBSERVATION_FAULT], "an observation")
