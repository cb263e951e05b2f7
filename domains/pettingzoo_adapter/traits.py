"""The properties of a parallel environment that determine its `Spec`."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from domains.lanes import Floats
from domains.parts.resolution import LARGE_ERROR, ResolutionMonitor
from domains.pettingzoo_adapter.episode import EnvironmentEpisode, create_environment
from domains.pettingzoo_adapter.spaces import ActionMask, AgentSpaces

#: The number of episodes of random actions from which the traits are inferred.
_SAMPLE_EPISODE_COUNT = 2


class EnvironmentTraits(NamedTuple):
    """The spaces of an environment, and the properties that the parallel API does not declare."""

    #: The spaces of each possible agent, by its ID.
    spaces: dict[Any, AgentSpaces]
    #: Whether all agents have Discrete spaces of one size and no mask. A policy then returns an action index.
    is_discrete: bool
    #: The agents that had an action mask in the sample episodes.
    masked_agents: set[Any]
    #: The length of one reward.
    objective_count: int

    def decode_action(self, spaces: AgentSpaces, outputs: Floats, mask: ActionMask | None) -> Any:
        """Return one agent's action in its own space, from the team's `outputs` of shape (agents, spec.actions)."""
        row = outputs[spaces.index]
        return spaces.decode_index(int(row[0]), mask) if self.is_discrete else spaces.decode_outputs(row, mask)


def _read_spaces(make_env: Callable[[], Any]) -> dict[Any, AgentSpaces]:
    with closing(create_environment(make_env)) as env, closing(create_environment(make_env)) as second_env:
        if second_env.unwrapped is env.unwrapped:
            raise ValueError("make_env must return a new environment in each call; got the same instance twice")
        if not len(getattr(env, "possible_agents", ())):
            raise ValueError("env.possible_agents must list all agents, because a team has a fixed size; got none")
        return {agent: AgentSpaces(env, agent, index) for index, agent in enumerate(env.possible_agents)}


def infer_traits(make_env: Callable[[], Any], max_steps: int) -> EnvironmentTraits:
    """Infer the traits from episodes of at most `max_steps` random actions, and check their float32 resolution."""
    spaces, rng = _read_spaces(make_env), np.random.default_rng(0)
    observation_shape = len(spaces), max(agent.input_count for agent in spaces.values())
    observations = ResolutionMonitor("PettingZooDomain's observations", observation_shape)
    observed_agents: set[Any] = set()
    masked_agents: set[Any] = set()
    # For each sample episode and step, the agents' rewards.
    reward_history: list[list[list[Any]]] = []

    def sample_action(agent: AgentSpaces, mask: ActionMask | None) -> Any:
        observed_agents.add(agent.agent)
        if mask is not None:
            masked_agents.add(agent.agent)
        return agent.decode_outputs(rng.uniform(-1, 1, agent.output_count).astype(np.float32), mask)

    for seed in range(_SAMPLE_EPISODE_COUNT):
        with closing(EnvironmentEpisode(make_env, spaces, seed)) as episode:
            observations.add_sample(episode.observations, starts_episode=True)
            reward_history.append([])
            while not episode.has_ended and episode.step_count < max_steps:
                reward_history[-1].append(list(episode.step(sample_action).values()))
                observations.add_sample(episode.observations)
    observations.check_resolution()
    objective_count = max((len(reward) for steps in reward_history for step in steps for reward in step), default=1)
    _check_return_resolution(reward_history, objective_count)
    output_counts = {agent.output_count for agent in spaces.values()}
    has_one_space = all(agent.is_discrete for agent in spaces.values()) and len(output_counts) == 1
    # An agent that did not join in the sample episodes may have a mask, which needs one output per action.
    is_unmasked = not masked_agents and len(observed_agents) == len(spaces)
    return EnvironmentTraits(spaces, has_one_space and is_unmasked, masked_agents, objective_count)


def _check_return_resolution(reward_history: list[list[list[Any]]], objective_count: int) -> None:
    """Raise `DomainError` if the team's return is so large that float32 cannot resolve its rewards."""
    monitor = ResolutionMonitor("PettingZooDomain's sum of rewards", (1, objective_count), LARGE_ERROR)
    for steps in reward_history:
        team_return = np.zeros((1, objective_count))
        for step, rewards in enumerate(steps):
            team_return += sum(reward.astype(float) for reward in rewards if len(reward) == objective_count)
            monitor.add_sample(team_return, starts_episode=step == 0)
    monitor.check_resolution()
