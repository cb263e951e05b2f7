"""A policy that selects its actions in Python. The driver returns to Python in each step, after observing."""

from collections.abc import Callable
from typing import Any, NamedTuple

from domains.contract import Tick
from domains.lanes import Floats, Integers, LaneArray, floats


class _BufferedActions(NamedTuple):
    """The compiled part of `PythonPolicy`: it copies `action_buffer` to the actions."""

    action_buffer: LaneArray  # (agents, action components)

    def begin(self, teams: Integers) -> None:
        pass

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        for agent in range(len(actions)):
            for component in range(actions.shape[1]):
                actions[agent, component] = self.action_buffer[agent, component]


class PythonPolicy(_BufferedActions):
    """A `Policy` that calls the Python function `function` once per rollout and step."""

    #: Maps one rollout's observations, (agents, inputs), to valid actions, (agents, action components).
    function: Callable[[Floats], Floats]

    def compute_actions(self, observations: Floats, lane_indices: Integers) -> None:
        """Call `function` for each of `lane_indices`. `observations` has shape (agents, inputs, WIDTH)."""
        for lane in lane_indices:
            floats(self.action_buffer)[..., lane] = self.function(observations[..., lane].copy())


def find_python_policies(policy: Any) -> list[PythonPolicy]:
    """Return every `PythonPolicy` in `policy`, which may wrap other policies."""
    if isinstance(policy, PythonPolicy):
        return [policy]
    return [nested for field in policy if isinstance(field, tuple) for nested in find_python_policies(field)]
