"""Policies for any domain: constant actions, random actions, and the substitution of one agent's policy."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from domains.contract import Domain, Policy, Tick
from domains.lanes import Floats, Integers, LaneArray, Lanes, floor, kernel
from domains.settings import Number, Settings
from domains.validation import format_mismatch


class _BaselinePolicy(NamedTuple):
    """Constant or random actions. They share a class so that the checks of a domain compile the driver once."""

    constant_action: Floats  # (spec.actions,), or empty for random actions
    action_count: int  # of a discrete domain, for random actions; 0 if they are continuous

    def begin(self, teams: Integers) -> None:
        pass

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        self._write_actions(tick, actions)

    @kernel(inline=False)
    def _write_actions(self, tick: Tick, actions: LaneArray) -> None:
        constant = self.constant_action
        for agent in range(len(actions)):
            for index in range(actions.shape[1]):
                actions[agent, index] = constant[index] if len(constant) else self._sample_action(tick, agent, index)

    def _sample_action(self, tick: Tick, agent: int, index: int) -> Lanes:
        sample = tick.uniform(agent, -1 - index)  # domains use the non-negative counters
        count = self.action_count
        return min(floor(sample * count), count - 1) if count else 2.0 * sample - 1.0


class ConstantAction(Settings):
    """A team whose agents all repeat one action.

    Example:
        >>> import ccea
        >>> from domains import ConstantAction, GaussianSqueeze
        >>> round(ccea.rollout(GaussianSqueeze(agents=5, mu=10), ConstantAction(2)).score)
        10
    """

    positional: ClassVar = ("action",)
    noiseless: ClassVar = True
    #: The action's components in [-1, 1], or one value for all of them; in a discrete domain, an action index. With
    #: the default of 0, a robot does not move.
    action: tuple[Number, ...] | Number = 0.0

    def policy(self, domain: Domain) -> Policy:
        """Create the policy that repeats `action`.

        Args:
            domain: The domain in which the team acts.

        Returns:
            A new policy.

        Raises:
            ValueError: If `action` is not in the action space of `domain`.
        """
        spec, action = domain.spec, np.array(self.action, np.float32)
        name = f"an action of {type(domain).__name__}"
        if action.shape not in ((), (spec.actions,)):
            raise ValueError(format_mismatch(name, f"a number or a sequence of length {spec.actions}", self.action))
        if spec.discrete and action.item() not in range(spec.outputs):
            raise ValueError(format_mismatch(name, f"an integer in [0, {spec.outputs - 1}]", self.action))
        if not spec.discrete and np.abs(action).max() > 1:
            raise ValueError(format_mismatch(name, "between -1 and 1", self.action))
        return _BaselinePolicy(np.full(spec.actions, action), 0)


class RandomActions(Settings):
    """A team that samples each action uniformly. The seed and the episode determine the samples."""

    def policy(self, domain: Domain) -> Policy:
        """Create the policy that samples actions.

        Args:
            domain: The domain in which the team acts.

        Returns:
            A new policy.
        """
        return _BaselinePolicy(np.zeros(0, np.float32), domain.spec.outputs * domain.spec.discrete)


class SubstitutedPolicy(NamedTuple):
    """The policy `team`, except that `agent` takes its action from `substitute`."""

    team: Policy
    substitute: Policy
    agent: int
    substitute_actions: LaneArray  # (agents, spec.actions) scratch

    def begin(self, teams: Integers) -> None:
        self.team.begin(teams)
        self.substitute.begin(teams)

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        self.team.act(world, state, tick, observations, actions)
        self.substitute.act(world, state, tick, observations, self.substitute_actions)
        for index in range(actions.shape[1]):
            actions[self.agent, index] = self.substitute_actions[self.agent, index]
