"""The settings of a PettingZoo environment as a domain."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from pydantic import model_validator

from domains.contract import Domain, Host
from domains.entities import EntityLayout
from domains.lanes import LaneArray
from domains.parts.hosted import HostedState, make_hosted_state
from domains.pettingzoo_adapter.kernels import FIRST_RETURN, PettingZooWorld
from domains.scene import Scene
from domains.settings import Count
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from domains.pettingzoo_adapter.traits import EnvironmentTraits


class PettingZooDomain(Domain):
    """A PettingZoo parallel environment as a domain. G is the sum of all agents' rewards.

    Agents may have different spaces, and may join or finish during an episode. An agent receives no rewards after the
    step in which it finishes. The episode is truncated if one of its last agents is truncated and not terminated, or
    if it reaches `steps`.

    When `D` re-simulates an episode without an agent, that agent takes its first unmasked action, or the centre of its
    Box. Observations and returns whose variation float32 would hide raise `DomainError`.

    Example:
        >>> import ccea
        >>> from domains import Beach, PettingZooDomain
        >>> domain = PettingZooDomain(lambda: ccea.to_pettingzoo(Beach(agents=2)))
        >>> domain.spec.agents, domain.spec.discrete
        (2, True)
    """

    positional: ClassVar = ("make_env",)
    #: Returns a new parallel environment. It is called once per episode.
    make_env: Callable[[], Any]
    #: The step at which episodes are truncated. If it is not passed, a longer episode raises `ValueError`.
    steps: Count = 500
    #: A name for the meaning of the inputs. A team is refused in a domain with a different name; `""` matches any.
    observation_encoding: str = ""
    #: The entities in an observation, for the `Attention` policy: one `EntityLayout`, or one per agent in the order of
    #: `possible_agents`. Indices refer to the flattened observation.
    entities: EntityLayout | tuple[EntityLayout, ...] | None = None

    @model_validator(mode="after")
    def _check_entities(self) -> Self:
        if self.entities is not None:
            for spec, spaces in zip(cycle(self.spec.split_by_layout()), self._traits.spaces.values()):
                # `Spec` checks against the padded observation, which is longer than some agents' observations.
                try:
                    cast(EntityLayout, spec.entities).check_sizes(spaces.input_count, spec.outputs)
                except ValueError as error:
                    raise ValueError(f"entities does not match agent {spaces.agent!r}. {error}") from None
        return self

    @cached_property
    def _traits(self) -> "EnvironmentTraits":
        from domains.pettingzoo_adapter.traits import infer_traits  # PettingZoo is an optional dependency

        return infer_traits(self.make_env, self.steps)

    @property
    def spec(self) -> Spec:
        """The sizes and traits of the domain. Masks and the length of a reward are read from two sample episodes."""
        agents, objective_count = self._traits.spaces.values(), self._traits.objective_count
        reward_names = tuple(f"reward {index}" for index in range(objective_count))
        return Spec(
            agents=len(agents),
            steps=self.steps,
            inputs=max(agent.input_count for agent in agents),
            outputs=max(agent.output_count for agent in agents),
            discrete=self._traits.is_discrete,
            reads_choices=any(agent.has_discrete_component for agent in agents),
            stochastic=True,
            direct=False,
            observation_encoding=self.observation_encoding,
            entities=self.entities,
            scores_positions=False,
            open_ended=True,
            hosted=True,
            objectives=reward_names if objective_count > 1 else ("score",),
        )

    def world(self, seed: int) -> PettingZooWorld:
        return PettingZooWorld(self.spec.agents)

    def state(self) -> HostedState:
        spec = self.spec
        return make_hosted_state((spec.agents, FIRST_RETURN + 2 * len(spec.objectives)), (spec.agents, spec.inputs))

    def global_state(self, state: HostedState) -> tuple[LaneArray, ...]:
        return (state.observations,)

    def host(self, state: HostedState, key: int, previous: Any) -> Host:
        from domains.pettingzoo_adapter.episode import EnvironmentEpisode
        from domains.pettingzoo_adapter.host import EnvironmentHost

        if previous is not None:
            previous.episode.close()
        step_limit = None if "steps" in self.model_fields_set else self.steps
        episode = EnvironmentEpisode(self.make_env, self._traits.spaces, key)
        return EnvironmentHost(episode, self._traits, state, step_limit)

    def act(
        self,
        team: Any,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None = None,
        *,
        agents: Iterable[Any] | None = None,
        **options: Any,
    ) -> dict[Any, Any]:
        """Compute a team's actions in the environment's own spaces.

        Args:
            team: A `Team` that fits this domain.
            observations: The dict that `env.reset` or `env.step` returned. Keys that are not agents are ignored.
            infos: The dict of infos, which is required if it holds the action masks.
            agents: The agents that act: pass `env.agents`. The default is all agents in `observations`, which
                includes any that finished in the last step.
            **options: Arguments of `Team.act`, such as `state`.

        Returns:
            The action of each of `agents`, for `env.step`.

        Raises:
            ValueError: If the team does not fit, an agent is unknown or has no observation, or `infos` is required.
        """
        spec, traits = self.spec, self._traits
        team.architecture.check(self, len(team))
        observed_agents = [agent for agent in observations if agent in traits.spaces]
        if observations and not observed_agents:
            raise ValueError(f"observations must have keys among {list(traits.spaces)}; got {list(observations)}")
        agents = observed_agents if agents is None else list(agents)
        inputs, masks = np.zeros((spec.agents, spec.inputs), np.float32), {}
        for agent in agents:
            if agent not in observed_agents:
                raise ValueError(f"agents must be among the observed agents {observed_agents}; got {agent!r}")
            spaces = traits.spaces[agent]
            inputs[spaces.index, : spaces.input_count] = spaces.flatten_observation(observations[agent])
            masks[agent] = spaces.read_mask(observations[agent], (infos or {}).get(agent))
            if masks[agent] is None and not infos and agent in traits.masked_agents:
                raise ValueError(f"agent {agent!r} has an action_mask in its info, so pass the infos; got {infos!r}")
        outputs = team.act(inputs, **options).reshape(spec.agents, -1)
        return {agent: traits.decode_action(traits.spaces[agent], outputs, mask) for agent, mask in masks.items()}

    def draw(self, axes: "Axes", scene: Scene) -> None:
        channels = slice(FIRST_RETURN, FIRST_RETURN + self._traits.objective_count)
        for agent, spaces in self._traits.spaces.items():
            returns = self.combine(scene.path[:, spaces.index, channels].T)
            axes.plot(returns, color=f"C{spaces.index}", label=str(agent).replace("$", r"\$"))
        axes.set_ylabel("cumulative reward")
