"""The domain interface: settings (`Domain`) that build kernels (`World`) over arrays of lanes (the state)."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from domains.lanes import Floats, Integers, LaneArray, Lanes, Mask, is_built_in, kernel, normal, uniform, zeros
from domains.settings import Number, Settings
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from domains.scene import Scene

#: The indices of the first two channels of every body.
X, Y = 0, 1
#: The methods of a world that the engine calls.
KERNELS = ("reset", "observe", "step", "score", "marginals", "metrics", "influences")
#: Added to the step index in the counters of per-step noise, so that they differ from those of maps and starts.
NOISE_OFFSET = 2**30


class DomainError(ValueError):
    """A domain violates the contract. The message names the domain and the cause."""


class Bodies(NamedTuple):
    """The state of a domain that needs only positions."""

    bodies: LaneArray


class Tick(NamedTuple):
    """The context of one step: its index, the bodies that take part, and its random numbers.

    Random numbers are keyed by episode, step and body, so removing one body does not change those of the others.
    """

    #: The index of the step, from 0. It is -1 in `reset`.
    step: int
    #: Shape (bodies,): 1, or 0 for a body that a counterfactual removes.
    present: LaneArray
    #: The key of the episode's random stream.
    key: Lanes

    def uniform(self, body: int, draw: int) -> Lanes:
        """Sample a uniform random number.

        Args:
            body: The index of the body that the number is for.
            draw: An index that distinguishes the numbers of one body in one step.

        Returns:
            A number in (0, 1). The same arguments give the same number within a step.
        """
        return uniform(self.key, self.step + (NOISE_OFFSET if self.step >= 0 else 0), body, draw)

    def normal(self, body: int, draw: int) -> Lanes:
        """Sample a normal random number.

        Args:
            body: The index of the body that the number is for.
            draw: An index that distinguishes the numbers of one body in one step.

        Returns:
            A number with mean 0 and standard deviation 1.
        """
        return normal(self.key, self.step, body, draw)


class Record(NamedTuple):
    """The trajectory of an episode, as scoring kernels receive it."""

    #: Shape (rows, bodies, channels). Row 0 is the start, and rows after the episode's end repeat its last row.
    path: LaneArray
    #: The number of steps taken.
    steps: Lanes
    #: The domain's state. Read only the arrays that are constant over an episode, or use it as scratch space.
    state: Any
    #: Shape (WIDTH,): the index of each lane's rollout in its batch.
    teams: Integers


class Presence(NamedTuple):
    """A counterfactual: how many times each body counts. 0 is removed, 1 is as recorded, and 1 + n has n clones."""

    #: Shape (steps, bodies), or (1, bodies) if the counts are constant over the episode.
    counts: LaneArray
    #: The maximum of `counts`.
    most: int

    @kernel(inline=True)
    def step_of(self, row: int) -> int:
        """Convert a row of the path to a row of `counts`.

        Args:
            row: An index into `Record.path`.

        Returns:
            The corresponding index into `counts`.
        """
        return max(min(row, len(self.counts)) - 1, 0)

    @kernel(inline=True)
    def at(self, row: int, body: int) -> Lanes:
        """Look up the count of one body.

        Args:
            row: An index into `Record.path`.
            body: The index of the body.

        Returns:
            How many times the body counts in that row.
        """
        return self.counts[self.step_of(row), body]


class Terms(NamedTuple):
    """A score decomposed into a sum of terms, each of which is a maximum or a sum over the steps."""

    #: A world whose `score` and `marginals` write one value per term, for a record of one step.
    world: Any
    #: Shape (terms,): the index of the objective to which each term adds.
    objectives: Integers
    #: Whether a term is the maximum over the steps, and not the sum. It must then be non-negative.
    best: bool


class World(Protocol):
    """A named tuple of numbers and arrays, whose methods are a domain's kernels.

    These further methods are optional:

    - `influences(record, row, agent, body)` returns whether `agent` acts on `body` in that row.
    - `metrics(record, score, out)` writes one value per name in `Spec.metrics`.
    - `is_truncated(state)` returns whether a time limit, and not the task, ended the episode.
    - `marginals(record, presence, out, changes)` is a fast path. It does what `score` does, and also writes
      `changes[n, objective, agent]`: the change in score without the agent (n = 0), or with n clones of it.
    - `partner_changes(record, partners, changes)` is a fast path. It writes `changes[edit, objective, agent]`: the
      change in score when `partners[edit, agent, type]` bodies of each type follow the agent's path.
    - `terms()` is plain Python, and returns the score's `Terms` or `None`. With `Terms`, step rewards take time linear
      in the number of steps.
    """

    def reset(self, state: Any, tick: Tick) -> None:
        """Set the initial positions of all bodies. `state` has the values that `Domain.state` returned."""

    def observe(self, state: Any, tick: Tick, out: LaneArray) -> None:
        """Write `out[agent, input]`."""

    def step(self, state: Any, tick: Tick, actions: LaneArray) -> Mask:
        """Advance all bodies by `actions[agent, component]`, and return whether the episode has ended."""

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        """Write `out[objective]`. Every `out` is initially zero."""


class Policy(Protocol):
    """A named tuple whose methods are the kernels that compute a team's actions.

    What it carries from step to step must be in lane arrays, or be written by `begin`: if `Domain.hosts_batches`, the
    engine alternates between blocks by calling `begin` again and restoring the lane arrays.
    """

    def begin(self, teams: Integers) -> None:
        """Prepare for an episode in which lane k runs the rollout with index `teams[k]`."""

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        """Write `actions[agent, component]`."""


class Potential(Protocol):
    """A named tuple with one kernel, which computes each agent's potential Φ(state)."""

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        """Write `out[agent]` for the state in `record.path[row]`, on the scale of G."""


class FieldTerm(NamedTuple):
    """One factor of a domain's named field: a function of an angle in degrees, with its maximum at 0."""

    #: The name of the metric that holds the angle.
    metric: str
    #: For a `Cusp`, the index of its gradient among those of the `Field`. `None` selects a `Wave`.
    gradient: int | None


class Host(Protocol):
    """One episode of a simulator that cannot be compiled."""

    def step(self, state: Any, actions: Floats, present: Floats) -> None:
        """Write the outcome of `actions` into `state`, a tuple of NumPy arrays. The world's `step` runs afterwards."""


def find_defining_class(cls: type, attribute: str) -> type:
    """Return the class from which `cls` inherits `attribute`, which may be `cls` itself."""
    return next(base for base in cls.__mro__ if attribute in vars(base))


def is_overridden_after(cls: type, method: str, fast_path: str) -> bool:
    """Return whether `method` is overridden in a subclass of the class that defines `fast_path`."""
    return cls.__mro__.index(find_defining_class(cls, method)) < cls.__mro__.index(find_defining_class(cls, fast_path))


def has_shortcut(world: Any, name: str) -> bool:
    """Return whether `world` has the fast path `name`, and no subclass has overridden `score` since."""
    return hasattr(world, name) and not is_overridden_after(type(world), "score", name)


class Domain(Settings):
    """The base class of tasks. A subclass holds the task's settings, and defines `spec` and `world`.

    Raises:
        DomainError: When a subclass defines a kernel, such as `step`, which belongs in its world.
    """

    #: With several objectives, G is their weighted sum. `None` gives each the weight 1.
    weights: tuple[Number, ...] | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        for name in KERNELS:
            if isinstance(vars(cls).get(name), FunctionType | staticmethod):
                raise DomainError(
                    f"{cls.__name__}.{name} would never be called. Kernels are methods of the named tuple that "
                    f"world() returns: define {name} there, or in a subclass of the parent's world"
                )

    def _check_weight_count(self, objective_count: int) -> None:
        if self.weights is not None and len(self.weights) != objective_count:
            raise ValueError(f"weights has {len(self.weights)} entries, but the objectives are {self.spec.objectives}")

    def combine(self, values: Floats) -> Floats:
        """Compute the weighted sum of the objectives.

        Args:
            values: An array of shape (objectives, ...).

        Returns:
            An array of shape (...).

        Raises:
            ValueError: If `weights` does not have one entry per objective.
        """
        if self.weights is None:
            return values[0] if len(values) == 1 else sum(values[1:], values[0])
        self._check_weight_count(len(values))
        return sum(
            (weight * value for weight, value in zip(self.weights[1:], values[1:], strict=True)),
            self.weights[0] * values[0],
        )

    def _compute_weighted_bound(self, bounds: Sequence[float]) -> float:
        """Return a built-in domain's `max_score`, given an upper bound on each of its non-negative objectives."""
        world = self.world(0)
        if not is_built_in(find_defining_class(type(world), "score")):
            raise DomainError(f"max_score bounds the built-in score, which {type(world).__name__} replaces")
        self._check_weight_count(len(bounds))
        weights = (1.0,) * len(bounds) if self.weights is None else self.weights
        return float(sum(max(weight, 0) * bound for weight, bound in zip(weights, bounds, strict=True)))

    @property
    @abstractmethod
    def spec(self) -> Spec:
        """The sizes and traits of the domain."""

    @abstractmethod
    def world(self, seed: int) -> World:
        """Build the domain's kernels.

        Args:
            seed: The seed of the trial. Anything random that is constant over a trial must derive from it.

        Returns:
            A named tuple with the methods `reset`, `observe`, `step` and `score`.
        """

    def state(self) -> Any:
        """Allocate the state with which each episode begins.

        Returns:
            A new named tuple of arrays. Its field `bodies`, of shape (bodies, channels), is recorded after each step.
        """
        return Bodies(zeros(self.spec.agents + self.spec.passive, 2))

    def global_state(self, state: Any) -> tuple[LaneArray, ...]:
        """Select what the centralised critic of an external learner receives.

        Args:
            state: A named tuple like the one that `state` returns.

        Returns:
            The arrays of `state` that describe the current situation.
        """
        return (state.bodies,)

    @property
    def hosts_batches(self) -> bool:
        """Whether `host` and `host_score` handle several episodes per call.

        The key, the state, the actions, the path, the presence of `host_score` and its result then have an additional
        first axis of episodes. Paths and presences are float64, and the paths of one call have equal lengths. The
        host's state begins as zeros, and it does not see what the kernels write.
        """
        return False

    def host(self, state: Any, key: Any, previous: Any) -> Host:
        """Begin an episode in Python, after the world's `reset`. Required if `Spec.hosted`.

        Args:
            state: The state of one rollout, as NumPy views.
            key: The seed of the episode's random numbers.
            previous: A host whose episode has ended and whose resources may be reused, or `None`.

        Returns:
            An object with the method `step(state, actions, present)`.
        """
        raise NotImplementedError

    def host_score(self, path: Floats, counts: Floats) -> Any:
        """Score one rollout in Python. Required if `Spec.scored_by_host`.

        Args:
            path: The trajectory, of shape (rows, bodies, channels).
            counts: The presence, of shape (bodies,) or (steps, bodies).

        Returns:
            One value per objective.
        """
        raise NotImplementedError

    def with_bodies(self, types: tuple[str, ...]) -> "Domain":
        """Append bodies to the task, so that a shaping method can score inserted paths.

        Args:
            types: The agent type of each additional body.

        Returns:
            A copy of the domain whose last bodies are the additional ones.

        Raises:
            ValueError: If the domain does not support additional bodies.
        """
        raise ValueError(f"no bodies can be inserted into {type(self).__name__}; a presence can clone existing ones")

    def potentials(self, seed: int) -> dict[str, Callable[[], Potential]]:
        """List the potentials that `PBRS` can select by name.

        Args:
            seed: The seed of the trial.

        Returns:
            A factory for each name. The first is the default.
        """
        return {}

    def fields(self) -> dict[str, tuple[FieldTerm, ...]]:
        """List the fields that `Field` can select by name.

        Returns:
            For each name, the terms whose product is the field.
        """
        return {}

    def compute_sight_lines(self, agents: Floats, offsets: Floats) -> Floats:
        """Convert the offsets of sensed entities to line segments in the coordinates of `draw`.

        Override it if observations are not in those coordinates, such as when they turn with the agent.

        Args:
            agents: The agents' bodies, of shape (agents, channels).
            offsets: The offsets to their entities, of shape (agents, slots, 2), in the frame of the observation.

        Returns:
            An array of shape (agents, slots, 2, 2): the (x, y) of the agent, and then that of the entity.
        """
        starts = np.broadcast_to(agents[:, None, :2], offsets.shape)
        return np.stack([starts, starts + offsets], 2)

    def draw(self, axes: "Axes", scene: "Scene") -> None:
        """Plot one frame of an episode. By default agents are coloured discs, and other bodies are grey squares.

        Args:
            axes: The Matplotlib axes to plot on.
            scene: The path so far, and the state.
        """
        from domains.parts.drawing import draw_bodies, find_jumps

        passive_bodies, jumps = range(self.spec.agents, scene.path.shape[1]), find_jumps(scene.path)
        draw_bodies(axes, scene, range(self.spec.agents), "agent", jumps=jumps)
        draw_bodies(axes, scene, passive_bodies, "other body", [-1] * len(passive_bodies), "s", jumps=jumps)


@runtime_checkable
class Controller(Protocol):
    """A fixed team, learned or hand-coded.

    A controller that uses no random numbers may set `noiseless = True`. A deterministic domain then evaluates it on
    one episode only.
    """

    def policy(self, domain: Domain) -> Policy:
        """Build the team's kernels, with new scratch buffers.

        Args:
            domain: The domain in which the team will act.

        Returns:
            A named tuple with the kernels `begin` and `act`.

        Raises:
            ValueError: If the team is incompatible with `domain`.
        """
