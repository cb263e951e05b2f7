"""A domain as a PettingZoo parallel environment."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray
from pettingzoo import ParallelEnv

from ccea.bridges.base_env import BaseEnv
from ccea.rollouts.episode import get_test_episode_keys
from domains import Domain
from domains.lanes import Floats
from domains.validation import format_mismatch
from fitness_shaping import Shaping


class DomainEnv(BaseEnv, ParallelEnv):
    """The environment that `ccea.to_pettingzoo` returns. Its agents are `"agent_0"`, `"agent_1"`, and so on."""

    metadata: ClassVar = {"name": "ccea", "render_modes": ["rgb_array"], "render_fps": 12}

    def __init__(self, domain: Domain, shaping: Shaping, discount: float) -> None:
        super().__init__(domain, shaping, 1, discount)
        spec = self._spec
        self.possible_agents = [f"agent_{index}" for index in range(spec.agents)]
        self.agents: list[str] = []
        self._input_counts = spec.input_counts or (spec.inputs,) * spec.agents
        self.observation_spaces = self._key_by_agent(Box(-np.inf, np.inf, (count,)) for count in self._input_counts)
        self.action_spaces = self._key_by_agent(
            [Discrete(count) for count in self._choice_counts]
            or [Box(-1, 1, (spec.outputs,)) for _ in range(spec.agents)]
        )
        self.state_space = self._state_space

    def _key_by_agent(self, values: Iterable[Any]) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def observation_space(self, agent: str) -> Any:
        """Return the observation space of `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Return the action space of `agent`."""
        return self.action_spaces[agent]

    def _split_observations(self, observations: Floats) -> dict[str, Any]:
        return self._key_by_agent(row[:count] for row, count in zip(observations[0], self._input_counts, strict=True))

    def stack_observations(self, observations: Mapping[str, ArrayLike]) -> Floats:
        """Convert observations to the array that `Team.act` takes.

        Args:
            observations: The observation of each agent, from `reset` or `step`.

        Returns:
            (agents, inputs). Shorter observations are padded with zeros.
        """
        stacked = np.zeros((self._spec.agents, self._spec.inputs), np.float32)
        for row, agent, count in zip(stacked, self.possible_agents, self._input_counts, strict=True):
            row[:count] = observations[agent]
        return stacked

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start the next training episode.

        Args:
            seed: Restart at the first training episode of the trial with this seed.
            options: `{"test_episode": n}` starts the test episode that `ccea.rollout` plays with `episode=n`.
                `{"generation": g}` switches to the training episodes of generation g, and passes g to the shaping
                method. Other keys are ignored, as PettingZoo's API test requires.

        Returns:
            The observation and an empty info dict for each agent.

        Raises:
            ValueError: If the seed, the episode or the generation is not a non-negative integer.
        """
        options = options or {}
        episodes, copy_indices = self._select_trial(seed, options.get("generation")), np.arange(1)
        if "test_episode" in options:
            keys = get_test_episode_keys(episodes.seed, options["test_episode"])
        else:
            keys = self._schedule.take_keys(copy_indices)
        self.agents = self.possible_agents[:]
        return self._split_observations(episodes.reset(copy_indices, keys)), {agent: {} for agent in self.agents}

    def _parse_actions(self, actions: Mapping[str, Any]) -> Floats:
        has_choices = len(self._choice_counts) > 0
        parsed = np.full((1, self._spec.agents, 1 if has_choices else self._spec.outputs), np.nan)
        for index, agent in enumerate(self.agents):
            action = np.ravel(actions.get(agent, ()))
            if len(action) == parsed.shape[2]:
                parsed[0, index] = action
            elif self._spec.choice_counts and len(action) == self._spec.outputs:
                parsed[0, index] = self._decode_choices(action, self._choice_counts[index])
        parsed = parsed[..., 0] if has_choices else parsed
        if len(invalid := self._find_invalid_actions(parsed)):
            agent = self.agents[invalid[0, 1]]
            expected = f"in {self.action_spaces[agent]}"
            raise ValueError(format_mismatch(f"the action of {agent}", expected, actions.get(agent)))
        return self._encode_actions(parsed)

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Advance the episode by one step.

        Args:
            actions: For each agent, an element of its action space, or its row of the result of `Team.act`.
                Continuous actions are clipped to [-1, 1].

        Returns:
            The observations, rewards, terminations, truncations and infos, each as a dict by agent.

        Raises:
            RuntimeError: If no episode is in progress.
            ValueError: If an action is missing or invalid.
        """
        if not (agents := self.agents):
            raise RuntimeError("no episode is in progress: call reset()")
        transition = self._get_episodes().step(self._parse_actions(actions))
        terminated, truncated = bool(transition.terminated[0]), bool(transition.truncated[0])
        self.agents = [] if terminated or truncated else agents
        return (
            self._split_observations(transition.observations),
            self._key_by_agent(transition.rewards[0].tolist()),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {agent: {} for agent in agents},
        )

    def state(self) -> Floats:
        """Return the input of a centralized critic: `Domain.global_state`, then the fraction of the steps taken."""
        return self._get_episodes().simulator.get_global_states()[0]

    def render(self) -> NDArray[np.uint8]:
        """Return an RGB image of the episode so far: (height, width, 3)."""
        return self._render_copy(0)

    def close(self) -> None:
        """Do nothing: the environment holds no external resources."""
