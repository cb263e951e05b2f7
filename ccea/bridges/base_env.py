"""The seeding, action conversion and rendering that the exported environments share."""

import secrets
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from ccea.bridges.schedule import EpisodeSchedule
from ccea.rollouts.vector_episodes import VectorEpisodes, check_copy_memory
from domains import Domain
from domains.engine.streams import check_seed
from domains.lanes import Floats
from domains.validation import check_integer
from fitness_shaping import Shaping


class BaseEnv:
    """Copies of a domain that play the training episodes of one trial.

    `reset(seed=k)` selects the trial k. If the first `reset` has no seed, it selects a random trial, so copies of an
    environment that has never been reset are independent.
    """

    render_mode: str | None = "rgb_array"
    _schedule: EpisodeSchedule

    def __init__(self, domain: Domain, shaping: Shaping, copy_count: int, discount: float) -> None:
        check_copy_memory(domain, copy_count)
        self.domain = domain
        self._spec = spec = domain.spec
        self._shaping, self._copy_count, self._discount = shaping, copy_count, discount
        self._episodes: VectorEpisodes | None = None
        #: The number of choices of each agent. It is empty for continuous actions.
        self._choice_counts = np.array([spec.outputs] * spec.agents if spec.discrete else spec.choice_counts)
        state_size = 1 + sum(array.size for array in domain.global_state(domain.state()))
        self._state_space = Box(-np.inf, np.inf, (state_size,))

    def _select_trial(self, seed: int | None, generation: int | None) -> VectorEpisodes:
        """Prepare a reset of all copies. A seed or a generation restarts the sequence of episodes."""
        if generation is not None:
            generation = check_integer("generation", generation, 0, 10**9)
        episodes = self._episodes
        if seed is not None:
            seed = check_seed(seed)
        elif episodes is None:
            seed = secrets.randbits(63)
        elif generation in (None, episodes.generation):
            return episodes
        else:
            seed = episodes.seed
        if episodes is None or seed != episodes.seed:
            episodes = VectorEpisodes(self.domain, self._shaping, seed, self._copy_count, self._discount)
        episodes.generation = generation or 0
        self._episodes, self._schedule = episodes, EpisodeSchedule(seed, episodes.generation)
        return episodes

    def _get_episodes(self) -> VectorEpisodes:
        if self._episodes is None or not self._episodes.simulator.count:
            raise RuntimeError("no episode has started: call reset()")
        return self._episodes

    def _decode_choices(self, outputs: NDArray[Any], choice_counts: ArrayLike) -> NDArray[np.float64]:
        """Return the index of the largest of the first `choice_counts` outputs, or NaN if an output is not finite.

        That is how a domain with `spec.choice_counts` reads the result of `Team.act`, whose last axis is outputs.
        """
        is_choice = np.arange(outputs.shape[-1]) < np.asarray(choice_counts)[..., None]
        return np.where(np.isfinite(outputs).all(-1), np.where(is_choice, outputs, -np.inf).argmax(-1), np.nan)

    def _find_invalid_actions(self, actions: NDArray[Any]) -> NDArray[np.int64]:
        """Return the (copy, agent) pairs whose actions, choices or vectors of outputs, are outside their spaces."""
        if len(self._choice_counts):
            is_valid = (actions >= 0) & (actions < self._choice_counts) & (actions == np.floor(actions))
        else:
            is_valid = np.isfinite(actions)
        return np.empty((0, 2), np.int64) if is_valid.all() else np.argwhere(~is_valid)[:, :2]

    def _encode_actions(self, actions: ArrayLike) -> Floats:
        """Return valid actions in a new array, as the world's `step` takes them: (copies, agents, actions)."""
        if not len(self._choice_counts):
            return np.clip(actions, -1, 1).astype(np.float32, copy=False)
        choices = np.array(actions, np.float32)[..., None]
        return choices if self._spec.discrete else (choices == np.arange(self._spec.outputs)).astype(np.float32)

    def _render_copy(self, copy_index: int) -> NDArray[np.uint8]:
        from ccea.figures.episodes import render_rgb_image

        return render_rgb_image(self.domain, self._get_episodes().simulator.get_scene(copy_index))
