"""The host that connects an episode of a parallel environment to the driver."""

import numpy as np

from domains.lanes import Floats
from domains.parts.hosted import HostedState
from domains.pettingzoo_adapter.episode import EnvironmentEpisode
from domains.pettingzoo_adapter.kernels import FIRST_RETURN
from domains.pettingzoo_adapter.traits import EnvironmentTraits


class EnvironmentHost:
    """Steps one episode, and writes its observations, returns and flags into a `HostedState`.

    Args:
        episode: An episode that has just been reset.
        traits: The traits of its environment.
        state: Receives the initial observations.
        step_limit: An episode that continues after this many steps is an error. `None` disables the check.
    """

    def __init__(
        self, episode: EnvironmentEpisode, traits: EnvironmentTraits, state: HostedState, step_limit: int | None
    ) -> None:
        self.episode, self._traits, self._step_limit = episode, traits, step_limit
        # In float64, because a float32 sum would drop small rewards after large ones.
        self._returns = np.zeros((len(traits.spaces), traits.objective_count))
        self._write_state(state)

    def _write_state(self, state: HostedState) -> None:
        first_team_return = FIRST_RETURN + self._traits.objective_count
        state.bodies[:, FIRST_RETURN:first_team_return] = self._returns
        state.bodies[:, first_team_return:] = self._returns.sum(axis=0)
        state.observations[...] = self.episode.observations
        state.ended[0], state.truncated[0] = self.episode.has_ended, self.episode.is_truncated

    def step(self, state: HostedState, actions: Floats, present: Floats) -> None:
        episode, traits = self.episode, self._traits
        outputs = actions * present[:, None]  # an agent cannot be removed, so its outputs are 0
        for agent, reward in episode.step(lambda spaces, mask: traits.decode_action(spaces, outputs, mask)).items():
            if not reward.any():
                continue
            if len(reward) != traits.objective_count:
                raise ValueError(
                    f"the reward of agent {agent!r} must have length {traits.objective_count}, as in the sample "
                    f"episodes; got {len(reward)}"
                )
            self._returns[traits.spaces[agent].index] += reward
        self._write_state(state)
        if episode.step_count == self._step_limit and not episode.has_ended:
            raise ValueError(
                f"the environment has not ended its episode after {episode.step_count} steps. Pass steps= to "
                f"PettingZooDomain: the environment's own limit, or the step at which to truncate episodes"
            )
