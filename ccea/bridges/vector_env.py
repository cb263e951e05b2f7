"""Copies of a domain as a Gymnasium vector environment, with one team per sub-environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from ccea.bridges.base_env import BaseEnv
from domains import Domain
from domains.engine.streams import check_seed
from domains.lanes import Floats
from domains.settings import deep_equal
from domains.validation import check_choice, check_shape, format_mismatch
from fitness_shaping import Shaping

Seeds = int | Sequence[int | None] | None


def check_reset_mask(reset_mask: Any, env_count: int) -> NDArray[np.bool_]:
    """Return `reset_mask` as an array. Raise `ValueError` unless it has `env_count` booleans, not all false."""
    mask = check_shape("reset_mask", np.asarray(reset_mask), (env_count,))
    if mask.dtype != np.bool_ or not mask.any():
        raise ValueError(format_mismatch("reset_mask", "a boolean array with at least one true entry", reset_mask))
    return mask


def check_seed_list(seeds: Any, env_count: int) -> list[int | None]:
    """Return `seeds` as a list. Raise `ValueError` unless it has a valid seed or `None` for each sub-environment."""
    return [None if seed is None else check_seed(seed) for seed in check_shape("seed", seeds, (env_count,))]


class DomainVectorEnv(BaseEnv, VectorEnv):
    """The environment that `ccea.to_vector_env` returns by default. Each sub-environment is one copy of the domain.

    Observations are (copies, agents, inputs), rewards (copies, agents), and terminations and truncations (copies,).
    The autoreset mode is `SAME_STEP`: a copy that finishes returns the first observation of its next episode.
    """

    def __init__(self, domain: Domain, shaping: Shaping, copy_count: int, discount: float) -> None:
        super().__init__(domain, shaping, copy_count, discount)
        spec, self.num_envs = self._spec, copy_count
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": ["rgb_array"], "render_fps": 12}
        self.single_observation_space = Box(-np.inf, np.inf, (spec.agents, spec.inputs))
        self.single_action_space = (
            MultiDiscrete(self._choice_counts) if len(self._choice_counts) else Box(-1, 1, (spec.agents, spec.outputs))
        )
        self.single_state_space = self._state_space
        self.observation_space = batch_space(self.single_observation_space, copy_count)
        self.action_space = batch_space(self.single_action_space, copy_count)

    def reset(self, *, seed: Seeds = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        """Start new episodes.

        Args:
            seed: An integer restarts at the first training episodes of the trial with that seed. A list has a seed or
                `None` for each copy: a seeded copy then plays the training episodes of its own trial, in order.
            options: `{"reset_mask": mask}` resets only the copies where the boolean array is true. With it, an integer
                seed gives copy i the seed `seed + i`, as in Gymnasium. `{"generation": g}` switches all copies to the
                training episodes of generation g, and passes g to the shaping method.

        Returns:
            The observations of all copies, and an empty info dict.

        Raises:
            RuntimeError: If the first reset has a `reset_mask` that leaves out some copies.
            ValueError: If an argument is invalid, or if copies would need different worlds, such as a map per seed.
        """
        options = options or {}
        for name in options:
            check_choice("each key of options", name, ("reset_mask", "generation"))
        mask = check_reset_mask(options.get("reset_mask", np.ones(self.num_envs, np.bool_)), self.num_envs)
        copy_indices, generation = np.flatnonzero(mask), options.get("generation")
        trial_seed, copy_seeds = self._parse_seed(seed, mask)
        if mask.all():
            self._check_shared_world(trial_seed, copy_seeds)
            episodes = self._select_trial(trial_seed, generation)
            VectorEnv.reset(self, seed=trial_seed)
        elif generation is None:
            episodes = self._get_episodes()
        else:
            raise ValueError("all copies share their generation, so it cannot be combined with a partial reset_mask")
        if trial_seed is None:
            self._check_shared_world(episodes.seed, copy_seeds)
        for copy_index, copy_seed in copy_seeds.items():
            self._schedule.seed_copy(copy_index, copy_seed)
        observations = episodes.reset(copy_indices, self._schedule.take_keys(copy_indices))
        return observations if mask.all() else episodes.simulator.observe_copies(), {}

    def _parse_seed(self, seed: Any, mask: NDArray[np.bool_]) -> tuple[int | None, dict[int, int]]:
        """Return the new seed of the shared world, if any, and the seed of each individually seeded copy."""
        if seed is None:
            return None, {}
        if np.ndim(seed) == 0:
            seed = check_seed(seed)
            if mask.all():
                return seed, {}
            seed = [(seed + index) % 2**63 for index in range(self.num_envs)]
        seeds = check_seed_list(seed, self.num_envs)
        copy_seeds = {index: entry for index, entry in enumerate(seeds) if entry is not None and mask[index]}
        return seeds[0] if len(copy_seeds) == self.num_envs else None, copy_seeds

    def _check_shared_world(self, trial_seed: int | None, copy_seeds: dict[int, int]) -> None:
        """Raise `ValueError` unless the trial of each of `copy_seeds` has the same world as the trial `trial_seed`."""
        if trial_seed is None or not copy_seeds:
            return
        world = self.domain.world(trial_seed)
        for seed in set(copy_seeds.values()) - {trial_seed}:
            if not deep_equal(self.domain.world(seed), world):
                raise ValueError(
                    f"seed: all copies share one world, but this {type(self.domain).__name__} has different worlds for "
                    f"the seeds {trial_seed} and {seed}. Pass one integer seed, or make one environment per seed"
                )

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Advance all copies by one step, and reset those that finish.

        Args:
            actions: An element of `action_space`, or the result of `Team.act`. Continuous actions are clipped to
                [-1, 1].

        Returns:
            The observations, rewards, terminations, truncations and info. If some copies finish, `info["_final_obs"]`
            is their mask. At those indices `info["final_obs"]`, (copies, agents, inputs), has the last observations,
            and both `info["final_info"]["score"]` and `info["score"]` have G.

        Raises:
            RuntimeError: If `reset` has not been called.
            ValueError: If `actions` has another shape, or an action is invalid.
        """
        episodes = self._get_episodes()
        observations, rewards, terminated, truncated, scores = episodes.step(self._parse_actions(np.asarray(actions)))
        info: dict[str, Any] = {}
        if (finished := terminated | truncated).any():
            info = {
                "final_obs": observations.copy(),
                "final_info": {"score": scores.copy(), "_score": finished.copy()},
                "score": scores,
            }
            info |= {f"_{key}": finished.copy() for key in info}
            copy_indices = np.flatnonzero(finished)
            observations[copy_indices] = episodes.reset(copy_indices, self._schedule.take_keys(copy_indices))
        return observations, rewards, terminated, truncated, info

    def _parse_actions(self, actions: NDArray[Any]) -> Floats:
        spec, parsed = self._spec, actions
        if spec.choice_counts and actions.shape == (self.num_envs, spec.agents, spec.outputs):
            parsed = self._decode_choices(actions, self._choice_counts)
        check_shape("actions", parsed, self.action_space.shape or ())
        if len(invalid := self._find_invalid_actions(parsed)):
            copy_index, agent = invalid[0]
            expected = f"an integer in [0, {self._choice_counts[agent]})" if parsed.ndim == 2 else "finite"
            name = f"the action of agent {agent} in copy {copy_index}"
            raise ValueError(format_mismatch(name, expected, actions[copy_index, agent].tolist()))
        return self._encode_actions(parsed)

    def state(self) -> Floats:
        """Return the input of a centralized critic for each copy: (copies, *single_state_space.shape)."""
        return self._get_episodes().simulator.get_global_states()

    def render(self) -> tuple[NDArray[np.uint8], ...]:
        """Return an RGB image of each copy's episode so far."""
        return tuple(map(self._render_copy, range(self.num_envs)))
