"""Copies of a domain as a Gymnasium vector environment, with one agent per sub-environment."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from ccea.bridges.vector_env import DomainVectorEnv, Seeds, check_reset_mask, check_seed_list
from domains.lanes import Floats
from domains.validation import check_shape, format_mismatch


class AgentVectorEnv(VectorEnv):
    """The environment that `ccea.to_vector_env` returns with `per_agent=True`.

    Sub-environment `copy * agents + agent` is one agent of one copy of `team_env`. It has a scalar reward, so
    Gymnasium's reward wrappers and single-agent learners apply. If the agents have different numbers of choices, an
    action is a vector, and the largest of an agent's first `spec.choice_counts[agent]` entries is its choice.
    """

    def __init__(self, team_env: DomainVectorEnv) -> None:
        spec = team_env.domain.spec
        self.team_env, self._agent_count = team_env, spec.agents
        self.num_envs = team_env.num_envs * spec.agents
        self.metadata, self.render_mode = dict(team_env.metadata), team_env.render_mode
        self.single_observation_space = Box(-np.inf, np.inf, (spec.inputs,))
        self.single_action_space = Discrete(spec.outputs) if spec.discrete else Box(-1, 1, (spec.outputs,))
        self.single_state_space = team_env.single_state_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Seeds = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        """Start new episodes, as `DomainVectorEnv.reset` does.

        Args:
            seed: An integer, or a list with a seed or `None` for each sub-environment. The agents of a copy share their
                episode, which the first seed among them determines.
            options: As for `DomainVectorEnv.reset`. A `reset_mask` has an entry for each sub-environment.

        Returns:
            The observations, (copies * agents, inputs), and an empty info dict.

        Raises:
            ValueError: If an argument is invalid, or `reset_mask` selects only some agents of a copy.
        """
        team_seed, team_options = seed, dict(options or {})
        if np.ndim(seed):  # type: ignore[arg-type]
            seeds = np.array(check_seed_list(seed, self.num_envs), object).reshape(-1, self._agent_count)
            team_seed = [next((entry for entry in row if entry is not None), None) for row in seeds]
        if "reset_mask" in team_options:
            mask = check_reset_mask(team_options["reset_mask"], self.num_envs).reshape(-1, self._agent_count)
            if (mask != mask[:, :1]).any():
                raise ValueError(format_mismatch("reset_mask", "equal for all agents of a copy", mask.tolist()))
            team_options["reset_mask"] = mask[:, 0]
        observations, info = self.team_env.reset(seed=team_seed, options=team_options)
        if isinstance(seed, int):
            super().reset(seed=seed)
        return observations.reshape(self.num_envs, -1), info

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Advance all copies by one step, and reset those that finish.

        Args:
            actions: An element of `action_space`.

        Returns:
            The observations, rewards, terminations, truncations and info, each with a first axis of sub-environments.
            The info has the keys of `DomainVectorEnv.step`. As in Gymnasium's own vector environments,
            `info["final_obs"]` is an object array with `None` for unfinished sub-environments.

        Raises:
            RuntimeError: If `reset` has not been called.
            ValueError: If `actions` has another shape, or an action is invalid.
        """
        actions = check_shape("actions", np.asarray(actions), self.action_space.shape or ())
        team_actions = actions.reshape(-1, self._agent_count, *actions.shape[1:])
        observations, rewards, terminated, truncated, team_info = self.team_env.step(team_actions)
        final_observations = team_info.pop("final_obs", None)
        info = self._repeat_per_agent(team_info)
        if final_observations is not None:
            info["final_obs"] = np.full(self.num_envs, None, object)
            for index in np.flatnonzero(info["_final_obs"]):
                info["final_obs"][index] = final_observations[divmod(index, self._agent_count)]
        flags = map(self._repeat_per_agent, (terminated, truncated))
        return observations.reshape(self.num_envs, -1), rewards.reshape(-1), *flags, info

    def _repeat_per_agent(self, values: Any) -> Any:
        if isinstance(values, dict):
            return {key: self._repeat_per_agent(entry) for key, entry in values.items()}
        return values.repeat(self._agent_count, 0)

    def state(self) -> Floats:
        """Return the input of a centralized critic for each sub-environment. The agents of one copy share it."""
        return self.team_env.state().repeat(self._agent_count, 0)

    def render(self) -> tuple[NDArray[np.uint8], ...]:
        """Return an RGB image for each sub-environment. The agents of one copy share it."""
        return tuple(image for image in self.team_env.render() for _ in range(self._agent_count))
