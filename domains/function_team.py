"""A hand-coded team that is defined by one Python function."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from domains import lanes
from domains.contract import Domain, Policy
from domains.engine.python_policy import PythonPolicy
from domains.lanes import Floats
from domains.settings import Settings
from domains.spec import Spec

#: To verify that the function is deterministic, this many initial calls are repeated, and then one per interval.
_VERIFIED_CALL_COUNT, _VERIFICATION_INTERVAL = 256, 8


class _ValidatedFunction:
    """Wraps the function of a `FunctionTeam`: validates its actions, and converts them to (agents, spec.actions)."""

    def __init__(self, function: Callable[[Floats], ArrayLike], spec: Spec) -> None:
        self._function, self._spec, self._call_count = function, spec, 0
        self._shape = (spec.agents,) if spec.discrete else (spec.agents, spec.outputs)
        self._name = f"the function {getattr(function, '__name__', function)!r:.80} of FunctionTeam"

    def __call__(self, observations: Floats) -> Floats:
        self._call_count += 1
        actions = self._compute_actions(observations)
        if self._call_count <= _VERIFIED_CALL_COUNT or self._call_count % _VERIFICATION_INTERVAL == 0:
            self._check_deterministic(observations, actions)
        return actions[:, None] if self._spec.discrete else actions.clip(-1, 1)

    def _compute_actions(self, observations: Floats) -> Floats:
        spec = self._spec
        # Both arrays are copied, because the function may modify its argument or reuse its result.
        actions = np.array(self._function(observations.copy()), np.float32)
        is_valid = np.isin(actions, range(spec.outputs)) if spec.discrete else np.isfinite(actions)
        if actions.shape != self._shape or not is_valid.all():
            expected = f"integers in [0, {spec.outputs - 1}]" if spec.discrete else "finite numbers"
            raise ValueError(f"{self._name} must return {expected} in the shape {self._shape}; got {actions!r:.120}")
        return actions

    def _check_deterministic(self, observations: Floats, actions: Floats) -> None:
        if not np.array_equal(actions, self._compute_actions(observations)):
            raise ValueError(
                f"{self._name} must be deterministic; got different actions for the same observations. It must not "
                f"sample random numbers or keep state between calls. For a random team, use RandomActions()"
            )


class FunctionTeam(Settings):
    """A hand-coded team for any domain, defined by a function from observations to actions.

    The function must be deterministic and stateless, because episodes are interleaved and replayed. Some calls are
    repeated to verify this, and a different result raises `ValueError`.

    Example:
        >>> import numpy as np
        >>> import ccea
        >>> from domains import FunctionTeam, GaussianSqueeze
        >>> team = FunctionTeam(lambda observations: np.full(len(observations), 2))
        >>> round(ccea.rollout(GaussianSqueeze(agents=5, mu=10), team).score)
        10
    """

    positional: ClassVar = ("function",)
    #: Maps observations of shape (agents, inputs) to actions of shape (agents, outputs), which are clipped to
    #: [-1, 1]. In a discrete domain it returns action indices of shape (agents,).
    function: Callable[[Floats], ArrayLike]

    def policy(self, domain: Domain) -> Policy:
        """Create the policy that calls `function` in each step.

        Args:
            domain: The domain in which the team acts.

        Returns:
            A new policy with its own buffers.
        """
        spec = domain.spec
        policy = PythonPolicy(lanes.zeros(spec.agents, spec.actions))
        policy.function = _ValidatedFunction(self.function, spec)
        return policy
