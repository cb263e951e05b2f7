"""The settings of a domain that is defined by NumPy functions."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from domains.contract import Domain, DomainError, Host
from domains.entities import EntityLayout
from domains.lanes import Floats
from domains.numpy_domain.host import NumpyHost, reset_user_state
from domains.numpy_domain.layout import ArrayLayout, Shape, check_result_shape, convert_to_dict
from domains.parts.hosted import HostedState, HostedWorld, make_hosted_state
from domains.parts.resolution import LARGE_ERROR, ResolutionMonitor
from domains.scene import Scene
from domains.settings import Count
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The number of episodes of random actions in which the float32 resolution is checked.
_SAMPLE_EPISODE_COUNT = 3


class NumpyDomain(Domain):
    """A task that is defined by four Python functions, which are called for one episode or for a batch.

    The functions must take all random numbers from their argument `rng`. When `D` re-simulates an episode without an
    agent, that agent takes the action 0.

    Bodies, observations and scores are stored as float32. A value whose variation that would hide, such as a Unix
    time that advances by seconds, raises `DomainError` before the first episode.

    Example:
        >>> import numpy as np
        >>> import ccea
        >>> from domains import ConstantAction, NumpyDomain
        >>> domain = NumpyDomain(
        ...     reset=lambda rng: np.zeros((2, 2)),
        ...     observe=lambda positions: positions,
        ...     step=lambda positions, actions, rng: positions + actions,
        ...     score=lambda path, presence: path[-1, :, 0] @ presence,
        ...     steps=3,
        ... )
        >>> round(ccea.rollout(domain, ConstantAction((1, 0))).score)
        6
    """

    #: `reset(rng)` returns the initial state: an array of shape (bodies, channels) whose first two channels are x
    #: and y, or any object if `bodies` or `record` is set.
    reset: Callable[..., Any]
    #: `observe(state)` returns an array of shape (agents, inputs). The agents are the first bodies.
    observe: Callable[[Any], ArrayLike]
    #: `step(state, actions, rng)` returns the next state. `actions` has shape (agents, outputs); if `discrete`, it
    #: holds action indices and has shape (agents,).
    step: Callable[[Any, Any, Any], Any]
    #: `score(path, presence)` returns G. `path` has shape (1 + steps taken, bodies, channels). `presence` has shape
    #: (bodies,) and counts each body: 0 if it is removed, and 1 + n if it has n clones.
    score: Callable[[Any, Any], ArrayLike]
    #: The length of an action, whose components are in [-1, 1]; if `discrete`, the number of actions.
    outputs: Count = 2
    #: Whether an action is an index in [0, `outputs` − 1].
    discrete: bool = False
    #: The maximum number of steps in an episode.
    steps: Count = 50
    #: `ended(state)` returns whether the episode terminates before `steps`.
    ended: Callable[[Any], ArrayLike] | None = None
    #: `bodies(state)` returns the array of shape (bodies, channels) to record, if the state is not that array itself.
    bodies: Callable[[Any], ArrayLike] | None = None
    #: `record(state)` returns the values that `score` needs, as an array of any shape or a dict of arrays. `score` then
    #: receives them in place of `path`, each with a new first axis of length 1 + steps taken. Positions are optional:
    #: without `bodies`, the agents are the only bodies, and stay at the origin.
    record: Callable[[Any], Any] | None = None
    #: Whether each function handles a batch of episodes per call. Every array that it receives or returns then has an
    #: additional first axis of episodes, and so does every random sample. `reset(rng, episode_count)` has a second
    #: argument. An episode that has ended is stepped on with its batch, and those steps are discarded.
    batched: bool = False
    #: Whether episodes differ from each other.
    stochastic: bool = True
    #: Whether each episode is a new task, such as a new map, and not the same task with noise.
    varied: bool = False
    #: Whether agents score by their own presence in `path`, and not only through other bodies.
    direct: bool = True
    #: A name for the meaning of the inputs. A team is refused in a domain with a different name; `""` matches any.
    observation_encoding: str = ""
    #: The entities in an observation, for the `Attention` policy: one `EntityLayout`, or one per agent.
    entities: EntityLayout | tuple[EntityLayout, ...] | None = None

    @model_validator(mode="after")
    def _check_entities(self) -> Self:
        if self.entities is not None:
            _ = self.spec  # raises if the layout does not match the sizes
        return self

    def bodies_of(self, state: Any) -> Any:
        """Extract the array to record from a state.

        Args:
            state: A state that `reset` or `step` returned.

        Returns:
            An array of shape (bodies, channels).
        """
        return state if self.bodies is None else self.bodies(state)

    @property
    def hosts_batches(self) -> bool:
        """The setting `batched`."""
        return self.batched

    def _get_episode_shape(self, function_name: str, result: Any) -> Shape:
        """Return the shape of one episode's part of `result`, which is for one episode or for a batch of one."""
        shape = np.shape(result)
        if self.batched and shape[:1] != (1,):
            raise DomainError(
                f"NumpyDomain: with batched=True, {function_name} must return an array with a first axis of episodes; "
                f"got shape {shape} for 1 episode"
            )
        return shape[self.batched :]

    @cached_property
    def _layout(self) -> ArrayLayout:
        _, state = reset_user_state(self, [0] if self.batched else 0)
        observation_shape = self._get_episode_shape("observe", self.observe(state))
        if self.record is not None and self.bodies is None:
            body_shape = (*(observation_shape or (1,))[:1], 2)
        else:
            body_shape = self._get_episode_shape("bodies" if self.bodies else "reset", self.bodies_of(state))
        if len(body_shape) != 2 or body_shape[1] < 2:
            raise DomainError(
                f"NumpyDomain: the state must be an array of shape (bodies, channels) with at least 2 channels, or "
                f"bodies= must convert it to one; got shape {body_shape}. For a task without positions, pass record="
            )
        if len(observation_shape) != 2 or observation_shape[0] > body_shape[0]:
            raise DomainError(
                f"NumpyDomain: observe must return an array of shape (agents, inputs) with at most {body_shape[0]} "
                f"agents, the number of bodies; got shape {observation_shape}"
            )
        arrays = {} if self.record is None else convert_to_dict(record := self.record(state))
        is_numeric = all(np.asarray(array).dtype.kind in "biuf" and np.size(array) for array in arrays.values())
        if self.record is not None and not (arrays and is_numeric):
            raise DomainError(
                f"NumpyDomain: record must return a non-empty array of numbers, or a dict of them; got {record!r:.80}"
            )
        record_shapes = {name: self._get_episode_shape("record", array) for name, array in arrays.items()}
        return ArrayLayout(body_shape, observation_shape, record_shapes)

    @cached_property
    def _is_resolution_checked(self) -> bool:
        """True, after a check in float64 episodes of random actions that raises `DomainError` if it fails."""
        layout, spec, batch_shape = self._layout, self.spec, (1,) * self.batched
        bodies = ResolutionMonitor("NumpyDomain's bodies", layout.body_shape)
        observations = ResolutionMonitor("NumpyDomain's observations", layout.observation_shape)
        records = ResolutionMonitor(
            "NumpyDomain's flattened record", (1, layout.stored_shape[1] - layout.body_shape[1])
        )
        scores = ResolutionMonitor("NumpyDomain's score", (1, 1), LARGE_ERROR)
        rng, present = np.random.default_rng(0), np.ones(layout.stored_shape[0], np.float32)
        for key in range(_SAMPLE_EPISODE_COUNT):
            state = HostedState(np.zeros(layout.stored_shape), np.zeros(layout.observation_shape), *np.zeros((2, 1)))
            host_state = HostedState(*(field.reshape(batch_shape + field.shape) for field in state))
            host, rows = NumpyHost(self, layout, host_state, [key] if self.batched else key), []
            for step in range(self.steps + 1):
                rows.append(host_state.bodies.copy())
                bodies.add_sample(layout.get_bodies(state.bodies), starts_episode=step == 0)
                observations.add_sample(state.observations, starts_episode=step == 0)
                records.add_sample(layout.get_record_values(state.bodies)[None], starts_episode=step == 0)
                if state.ended[0] or step == self.steps:
                    break
                shape = *batch_shape, spec.agents, spec.actions
                actions = rng.integers(self.outputs, size=shape) if self.discrete else rng.uniform(-1, 1, shape)
                host.step(host_state, actions.astype(np.float32), present)
            score = self.host_score(np.stack(rows, axis=-3), np.ones(batch_shape + present.shape))  # type: ignore[arg-type]
            scores.add_sample(np.reshape(score, (1, 1)), starts_episode=True)
        for monitor in (bodies, observations, records, scores):
            monitor.check_resolution()
        return True

    @property
    def spec(self) -> Spec:
        """The sizes and traits of the domain. The sizes are read from one call of `reset` and `observe`."""
        (body_count, channel_count), (agent_count, input_count) = (
            self._layout.stored_shape,
            self._layout.observation_shape,
        )
        return Spec(
            agents=agent_count,
            passive=body_count - agent_count,
            steps=self.steps,
            inputs=input_count,
            outputs=self.outputs,
            discrete=self.discrete,
            stochastic=self.stochastic,
            varied=self.varied,
            direct=self.direct,
            observation_encoding=self.observation_encoding,
            entities=self.entities,
            scores_positions=channel_count == 2,
            hosted=True,
            scored_by_host=True,
        )

    def world(self, seed: int) -> HostedWorld:
        return HostedWorld(self.spec.agents)

    def state(self) -> HostedState:
        return make_hosted_state(self._layout.stored_shape, self._layout.observation_shape)

    def host(self, state: HostedState, key: Any, previous: Any) -> Host:
        _ = self._is_resolution_checked
        return NumpyHost(self, self._layout, state, key)

    def host_score(self, path: Floats, counts: Floats) -> Any:
        layout, batch_shape = self._layout, path.shape[:-3]
        if counts.ndim > 1 + self.batched:
            raise ValueError(
                f"NumpyDomain: presence must have shape {counts.shape[-1:]}, one count per body for the entire "
                f"episode; got one per step, with shape {counts.shape[-2:]}"
            )
        score = self.score(layout.read_history(path), counts[..., : layout.body_shape[0]])
        return check_result_shape("score", score, batch_shape)

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.parts.drawing import escape_label

        if self.record is None or self.bodies is not None:
            super().draw(axes, Scene(self._layout.get_bodies(scene.path), scene.state))
            return
        for index, (name, values) in enumerate(convert_to_dict(self._layout.read_history(scene.path)).items()):
            lines = axes.plot(values.reshape(len(values), -1), color=f"C{index}", linewidth=1)
            lines[0].set_label(escape_label("record" if name is None else str(name)))
        axes.set_ylabel("recorded value")
