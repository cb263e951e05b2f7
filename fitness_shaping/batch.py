"""The interface through which a shaping method reads rollouts and queries counterfactuals.

`Batch` is the union of five protocols, one per concern. `Steps` extends it for step-wise learners.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from domains import Controller, Domain, Spec
from domains.engine.driver import Probe
from domains.lanes import Floats, Integers, LaneArray
from fitness_shaping.memory import Memory


class BatchContext(Protocol):
    """The task, the sizes and the generation, which all rows share."""

    #: The task.
    domain: Domain
    #: A cached `domain.spec`.
    spec: Spec
    #: The index of the current generation, from 0.
    generation: int
    #: The number of agents. They are the first bodies.
    agents: int
    #: The number of bodies, agents included.
    bodies: int
    #: The maximum number of steps of a rollout.
    horizon: int

    def random(self) -> np.random.Generator:
        """Create a generator for random values that all rows share, such as an ordering of the agents.

        Returns:
            A new generator, seeded by the trial and the generation. All batches of a generation get the same stream.
        """


class RolloutData(Protocol):
    """What happened in each rollout."""

    @property
    def objective(self) -> Integers:
        """The index of each row's objective: (rows,)."""

    @property
    def score(self) -> Floats:
        """The team score G: (rows,)."""

    @property
    def steps(self) -> Integers:
        """The number of steps taken: (rows,)."""

    @property
    def metrics(self) -> Mapping[str, Floats]:
        """The domain's metrics by name: each (rows,)."""

    @property
    def positions(self) -> Floats:
        """The paths: (rows, 1 + horizon, bodies, 2). Index 0 is the start; after an early end the last step repeats."""

    def get_positions(self, steps: Integers) -> Floats:
        """Return the positions at one step per row, without building the whole of `positions`.

        Args:
            steps: For each row, a step count in [0, `self.steps`]: (rows,).

        Returns:
            An array of (rows, bodies, 2).
        """

    @property
    def state(self) -> Any:
        """The domain's state, each array with a first axis of rows.

        `state.bodies` is the value at the end of the rollout. Other arrays are valid only if they are constant
        during an episode.
        """

    def experience(self) -> tuple[Floats, Floats]:
        """Return what the agents observed and the actions that they took.

        Returns:
            Observations of (rows, steps, agents, inputs) and actions of (rows, steps, agents, action size), zero
            after the end of a rollout. In `Steps` the step axis has length 1, and holds each row's last step.
        """

    def potentials(self, name: str | None, over_path: bool = False) -> tuple[Floats, Floats]:
        """Evaluate one of the domain's named potentials.

        Args:
            name: The potential, or `None` for the domain's default.
            over_path: Whether the second result is the mean over all steps instead of the value at the last step.

        Returns:
            The initial potential, and the final or mean potential: each (rows, agents).
        """


class RecordCounterfactuals(Protocol):
    """Counterfactuals that edit the recorded paths and score them again. They cost no rollouts."""

    def marginals(self, clones: int = 0) -> Floats:
        """Compute the change in G when each agent is removed, and when it is cloned.

        Args:
            clones: The maximum number of clones.

        Returns:
            An array of (1 + clones, rows, agents). Index 0 is G(without the agent) − G, and index n is
            G(with n clones of it) − G.
        """

    def rescore(self, presence: ArrayLike) -> Floats:
        """Compute G with bodies removed from, or cloned in, the record.

        Args:
            presence: A count per body: 0 removes it, 1 keeps it, and 1 + n adds n clones. The shape is
                (counterfactuals, bodies), (rows, counterfactuals, bodies) or
                (rows or 1, counterfactuals, steps, bodies).

        Returns:
            An array of (rows, counterfactuals).

        Raises:
            ValueError: If `presence` has another shape, or a count that is not a non-negative integer.
        """

    def rescore_paths(self, positions: ArrayLike, inserted: Sequence[str] = ()) -> Floats:
        """Compute G for edited paths.

        Args:
            positions: The paths, laid out as `self.positions`, with one more body for each entry of `inserted`.
            inserted: The agent types of the additional bodies.

        Returns:
            An array of (rows,).

        Raises:
            ValueError: If `positions` is invalid, or the domain's score does not follow from positions alone.
        """

    def partner_changes(self, partners: ArrayLike) -> Floats:
        """Compute the change in G when hypothetical partners follow one agent's path.

        Args:
            partners: Integers of (edits, agents, types): the number of partners of each of `spec.type_names`.
                A count of -1 for the agent's own type removes the agent.

        Returns:
            An array of (edits, rows, agents).

        Raises:
            ValueError: If `partners` is invalid, or the domain has no agent types.
        """

    def measure(self, probe: Probe, count: int) -> Floats:
        """Run a custom kernel over the records.

        Args:
            probe: A named tuple whose kernel `measure(world, record, out)` writes `out` of (count, objectives).
            count: The number of values per objective.

        Returns:
            An array of (rows, count).
        """

    def scratch(self, name: str, *shape: int) -> LaneArray:
        """Return a work array for a kernel that is passed to `measure`.

        Args:
            name: Identifies the array, together with `shape`. It is reused across generations, and not cleared.
            *shape: The shape of the array.

        Returns:
            An array of lanes.
        """


class SimulatedCounterfactuals(Protocol):
    """Counterfactuals that simulate the same episodes again. They need the team's policies."""

    @property
    def reference(self) -> Floats:
        """G of the reference team, in which no agent explores, in each row's episode: (rows,)."""

    def resimulate(self, presence: ArrayLike) -> Floats:
        """Simulate the episodes again with bodies removed.

        Args:
            presence: Counts of (counterfactuals, bodies), as for `rescore`.

        Returns:
            G: (rows, counterfactuals).

        Raises:
            ValueError: If `presence` is invalid, or the batch has no policy, as for recorded paths.
        """

    def substitute(self, team: Controller) -> Floats:
        """Simulate the episodes again, with each agent in turn replaced by its counterpart in `team`.

        Args:
            team: A learned or hand-coded team.

        Returns:
            G: (rows, agents).

        Raises:
            ValueError: If `team` does not fit the domain, or the batch has no policy.
        """


class LearningChannel(Protocol):
    """Access to the state of a method that learns across generations."""

    #: What the method has learned in earlier generations. Only `Shaping.learn` may change it.
    memory: Memory

    def note(self, **arrays: NDArray[Any]) -> None:
        """Store copies of arrays for `Shaping.transform_fitness` and `learn`, which receive those of all batches.

        Args:
            **arrays: Arrays with a first axis of rows.

        Raises:
            ValueError: If the first axis of an array has another length.
        """

    def enter_scope(self, name: str) -> AbstractContextManager[None]:
        """Give a nested method its own memory and notes, for the duration of a `with` block. `Combination` does this.

        Args:
            name: In the block, `memory` is the dict `memory[name]`, and the names of notes start with `name` and "/".

        Returns:
            The context manager.
        """


class Batch(BatchContext, RolloutData, RecordCounterfactuals, SimulatedCounterfactuals, LearningChannel, Protocol):
    """Rollouts that have just been simulated, and their counterfactuals: the argument of `Shaping.fitness`.

    Each array has one row per team, episode and objective, and the learner averages the rows afterwards. A batch is
    an arbitrary subset of a generation, so the result for a row must not depend on the other rows. A method that
    violates this is refused; `Shaping.transform_fitness` can compare rows. The arrays are valid until
    `fitness` returns.

    - Context: `domain`, `spec`, `generation`, `agents`, `bodies`, `horizon`, `random`.
    - Rollout data: `objective`, `score`, `steps`, `metrics`, `positions`, `get_positions`, `state`, `experience`,
      `potentials`.
    - Counterfactuals of the record: `marginals`, `rescore`, `rescore_paths`, `partner_changes`, `measure`, `scratch`.
    - Simulated counterfactuals: `reference`, `resimulate`, `substitute`.
    - Learning: `memory`, `note`, `enter_scope`.
    """


class Steps(Batch, Protocol):
    """A `Batch` whose rows are prefixes of episodes: the argument of `Shaping.rewards`.

    Under `DQN` and `QLearning` there is a row for every prefix of each episode. Under `PPO` and in exported
    environments there is one row per running episode, and `rewards` must make the same calls of `before` in every step.
    """

    #: The learner's discount factor γ, per step.
    discount: float
    #: Whether a row is a whole episode: (rows,).
    last: NDArray[np.bool_]
    #: Whether a row ends in a terminal state: it is a whole episode that no time limit truncated. (rows,)
    terminal: NDArray[np.bool_]

    def before(self, values: Floats, start: Floats | float = 0.0) -> Floats:
        """Shift per-row values by one step.

        Args:
            values: An array of (rows, ...).
            start: The result for the first step of an episode.

        Returns:
            For each row, the value of the prefix that is one step shorter.
        """


@dataclass(frozen=True)
class Snapshot:
    """One time step of many rollouts: the argument of a user-defined potential."""

    #: The positions of the bodies: (rows, bodies, 2).
    positions: Floats
    #: The number of steps taken so far: (rows,).
    step: Integers
    #: The domain's state, each array with a first axis of rows. Read only what is constant during an episode.
    state: Any
    #: The task.
    domain: Domain
