"""One episode of a parallel environment: its active agents, observations, rewards, termination and truncation."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from domains.engine.streams import seed_global_generators
from domains.pettingzoo_adapter.spaces import ActionMask, AgentSpaces


def create_environment(make_env: Callable[[], Any]) -> Any:
    """Call `make_env` with fixed global random generators, so that all instances are equal."""
    with seed_global_generators(0):
        env = make_env()
    if not isinstance(env, ParallelEnv):
        raise ValueError(
            f"make_env must return a PettingZoo ParallelEnv, as a module's parallel_env does; got {type(env).__name__}"
        )
    return env


class EnvironmentEpisode:
    """One episode, in an environment instance of its own: `reset` need not clear the state of an earlier episode.

    The environment is closed by `close`, or when this object is garbage-collected.

    Args:
        make_env: Returns a new parallel environment.
        spaces: The spaces of each of its possible agents.
        seed: The seed of `reset` and of the global random generators.
    """

    def __init__(self, make_env: Callable[[], Any], spaces: Mapping[Any, AgentSpaces], seed: int) -> None:
        self._env, self._spaces, self._seed = create_environment(make_env), spaces, seed
        self.close = weakref.finalize(self, self._env.close)
        self.step_count = 0
        #: Whether a time limit, and not the task, has ended the episode.
        self.is_truncated = False
        #: (agents, inputs). The row of an agent is 0 before it joins, and after the step in which it finishes.
        self.observations = np.zeros((len(spaces), max(agent.input_count for agent in spaces.values())))
        #: The action mask, or `None`, of each active agent.
        self.masks: dict[Any, ActionMask | None] = {}
        # Some environments keep terminated or truncated agents in `env.agents` or in the dict of rewards.
        self._finished_agents: set[Any] = set()
        with seed_global_generators(seed):
            observations, infos = self._env.reset(seed=seed)
        self._read_observations(observations, infos, set())
        if self.has_ended:
            raise ValueError("env.agents must contain at least one agent after reset; got none")

    @property
    def has_ended(self) -> bool:
        """Whether no agent is active."""
        return not self.masks

    def _check_agent(self, agent: Any, source: str) -> None:
        if agent not in self._spaces:
            raise ValueError(f"{source} must contain only the possible_agents {list(self._spaces)}; got {agent!r}")

    def _read_observations(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], leaving: set[Any]) -> None:
        """Update `masks` and `observations`. The `leaving` agents finished in this step."""
        self.masks = {}
        for agent in self._env.agents:
            self._check_agent(agent, "env.agents")
            if agent not in self._finished_agents:
                if agent not in observations:
                    raise ValueError(f"observations must contain the active agent {agent!r}; got {list(observations)}")
                self.masks[agent] = self._spaces[agent].read_mask(observations[agent], infos.get(agent))
        self.observations[...] = 0
        # After a truncation, a learner bootstraps from the final observation.
        for agent in (*self.masks, *(agent for agent in leaving if observations.get(agent) is not None)):
            spaces = self._spaces[agent]
            self.observations[spaces.index, : spaces.input_count] = spaces.flatten_observation(observations[agent])

    def step(self, select_action: Callable[[AgentSpaces, ActionMask | None], Any]) -> dict[Any, NDArray[Any]]:
        """Advance by `select_action(spaces, mask)` of each agent, and return the agents' rewards as vectors."""
        actions = {agent: select_action(self._spaces[agent], self.masks.get(agent)) for agent in self._env.agents}
        self.step_count += 1
        with seed_global_generators(self._seed + (self.step_count << 32)):
            observations, rewards, terminations, truncations, infos = self._env.step(actions)
        done_agents = {agent for agent in self._spaces if terminations.get(agent) or truncations.get(agent)}
        # A finished agent respawns if it is listed again, or is listed and reported as not done.
        self._finished_agents -= {
            agent
            for agent in self._env.agents
            if agent not in done_agents and (agent not in actions or agent in terminations or agent in truncations)
        }
        rewards = {agent: np.ravel(reward) for agent, reward in rewards.items() if agent not in self._finished_agents}
        for agent, reward in rewards.items():
            if reward.any():
                self._check_agent(agent, "rewards")
        leaving = done_agents - self._finished_agents
        self._finished_agents |= done_agents
        self._read_observations(observations, infos, leaving)
        # All agents share G, so more reward could have followed if any of the last agents was only truncated.
        self.is_truncated = self.has_ended and any(not terminations.get(agent) for agent in leaving)
        return rewards
