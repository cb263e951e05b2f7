"""`Shaping`, the base class of credit assignment methods, and the functions through which learners drive it."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from domains import Domain, Spec
from domains.contract import find_defining_class, is_overridden_after
from domains.engine.fault_checks import has_user_code
from domains.engine.streams import Purpose, get_stream_root, seed_global_generators
from domains.lanes import Floats, Integers
from domains.settings import Settings
from fitness_shaping.batch import Batch, Steps
from fitness_shaping.generation import Generation
from fitness_shaping.memory import Memory, flatten_memory, list_memory_keys, restore_memory, validate_memory
from fitness_shaping.requirements import Requirement

#: In the result of `Shaping.explorers`: all agents explore at once.
ALL_AGENTS = -1
#: One generation's entry of each trace of a method, by name.
Traces = Mapping[str, ArrayLike]


class Shaping(Settings):
    """The base class of credit assignment methods. A subclass defines `fitness`; all other methods are optional.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import Shaping
        >>> class ScaledScore(Shaping):
        ...     scale: float = 2.0
        ...
        ...     def fitness(self, batch):
        ...         return self.scale * batch.score[:, None]
        >>> domain = RoverDomain(rovers=2, poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, ScaledScore(), [[(5, 5), (20, 20)]]).tolist()
        [8.0, 8.0]
    """

    #: Whether each candidate is evaluated in the best team so far, in place of one of its members.
    uses_reference: ClassVar[bool] = False
    #: For a method that does not suit evolution: the reason and an alternative, for the error message.
    only_stepwise: ClassVar[str] = ""
    #: Whether the mean of a team's fitness values is monotonic in G, apart from any potential. Selecting one policy
    #: for the whole team requires this. With `None` it is assumed only while all agents get equal fitness.
    mean_follows_g: ClassVar[bool | None] = None
    #: Whether every agent's fitness is G, apart from any potential. Such a method assigns no credit, so agents that
    #: share a policy gain nothing from separate samples, and `CCEA` defaults to `sharing="genome"`.
    is_team_reward: ClassVar[bool] = False

    @abstractmethod
    def fitness(self, batch: Batch) -> Floats:
        """Compute each agent's fitness. The result for a row must not depend on the other rows.

        Args:
            batch: The rollouts.

        Returns:
            An array of (rows, agents), or (rows, 1) if all agents get the same value.
        """

    def transform_fitness(self, fitness: Floats, generation: Generation) -> Floats:
        """Transform the fitness of a whole generation, for example to ranks. Unlike `fitness`, it may compare rows.

        It is called once per generation, after all batches and before `learn`. It has no step-wise form.

        Args:
            fitness: The results of `fitness`: (rows, agents). It may be modified.
            generation: The scores and notes of the same rows, and the learned state.

        Returns:
            An array of (rows, agents), or (rows, 1) if all agents get the same value.
        """
        return fitness

    def rewards(self, steps: Steps) -> Floats:
        """Compute step rewards. By default, the reward is the increase in `fitness` during the step.

        Args:
            steps: The prefixes of episodes.

        Returns:
            The reward for each row's last step: (rows, agents) or (rows, 1).
        """
        fitness = self.fitness(steps)
        return fitness - steps.before(fitness)

    def preference(self, batch: Batch) -> Floats | None:
        """Compute a term that is added to G when the best team is selected.

        Args:
            batch: The rollouts.

        Returns:
            An array of (rows,), or `None` to select by G alone.
        """
        return None

    def explorers(self, agents: int) -> Integers:
        """Return which agent explores in each round of a generation.

        Args:
            agents: The number of agents.

        Returns:
            One entry per round: -1 if all agents explore, or the index of the one agent that deviates from the
            reference team.
        """
        return np.arange(agents) if self.uses_reference else np.array([ALL_AGENTS])

    def memory(self, domain: Domain) -> Memory:
        """Create the initial state of a method that learns. It is stored in checkpoints, and in `Result.memory`.

        Here and in `learn`, the global generators of `random`, NumPy and PyTorch are seeded by the trial.

        Args:
            domain: The task.

        Returns:
            By name: numeric arrays, numbers, objects with `state_dict` and `load_state_dict`, such as a PyTorch model
            and its optimiser, or dicts of these. Empty for a method that does not learn.
        """
        return {}

    def load_memory(self, domain: Domain, arrays: Mapping[str, Any]) -> Memory:
        """Rebuild the learned state of a run, with its objects.

        Args:
            domain: The task of the run.
            arrays: Its `Result.memory`.

        Returns:
            The state as `learn` left it. `ccea.evaluate` accepts it as `memory`.

        Raises:
            ValueError: If `arrays` lacks a part of this method's state.
        """
        memory = create_memory(self, domain)
        try:
            restore_memory(memory, arrays)
        except KeyError:
            expected = list_memory_keys(memory)
            raise ValueError(
                f"arrays must hold {expected!r:.200} for {self.label}; got {list(arrays)!r:.200}"
            ) from None
        return memory

    def learn(self, memory: Memory, notes: Memory) -> Traces | None:
        """Update the learned state after a generation.

        Args:
            memory: The state, to be modified in place. Its keys must stay the same.
            notes: The arrays passed to `Batch.note`, concatenated over all batches of the generation.

        Returns:
            `None`, or this generation's entries of the method's traces, such as `{"loss": 0.3}`.
        """
        return None

    def get_requirements(self, spec: Spec) -> Requirement | None:
        """Declare which optional batch features `fitness` and `rewards` use.

        A subclass that overrides `fitness` or `rewards` does not inherit the declaration.

        Args:
            spec: The domain's sizes and traits.

        Returns:
            The features, or `None` if they are undeclared. An undeclared method is refused only when it uses a
            feature that is unavailable.
        """
        return None

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        """Estimate the method's temporary memory, if it can exceed the size of the records.

        Args:
            spec: The domain's sizes and traits.
            rows: The number of rows in a batch.
            steps: The number of steps of experience per row.

        Returns:
            The size in bytes. It counts towards the chunk size and `memory_limit`.
        """
        return 0

    def estimate_generation_bytes(self, spec: Spec, rows: int) -> int:
        """Estimate the memory of a whole generation's notes and of `transform_fitness`, if it is large.

        Args:
            spec: The domain's sizes and traits.
            rows: The number of rows in a generation.

        Returns:
            The size in bytes. It counts towards `memory_limit`.
        """
        return 0

    def check(self, domain: Domain) -> None:
        """Check that the method applies to a domain.

        Args:
            domain: The task.

        Raises:
            ValueError: If it does not. The message gives the reason and an alternative.
        """

    def check_stepwise(self) -> None:
        """Check that the method can give step rewards.

        Raises:
            ValueError: If `rewards` would ignore a setting, an overridden `fitness`, or `transform_fitness`.
        """
        if self.transforms_fitness:
            raise ValueError(
                f"{self.label} computes fitness from a whole generation in transform_fitness, which step rewards "
                "cannot do. Use CCEA"
            )
        method_class = type(self)
        rewards_class = find_defining_class(method_class, "rewards")
        if rewards_class is not Shaping and is_overridden_after(method_class, "fitness", "rewards"):
            raise ValueError(
                f"{method_class.__name__} changes fitness, but step-wise learners would use the rewards of "
                f"{rewards_class.__name__}. Define rewards too, or use CCEA"
            )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        # Inherited declarations describe the parent's formulas, so overriding a formula resets them.
        defined = vars(cls).keys()
        if defined & {"fitness", "transform_fitness"} and "mean_follows_g" not in defined:
            cls.mean_follows_g = None
        if defined & {"fitness", "transform_fitness"} and "is_team_reward" not in defined:
            cls.is_team_reward = False
        if defined & {"fitness", "rewards"} and "get_requirements" not in defined:
            cls.get_requirements = Shaping.get_requirements  # type: ignore[method-assign]

    @property
    def learns(self) -> bool:
        """Whether the method defines `learn`."""
        return type(self).learn is not Shaping.learn

    @property
    def transforms_fitness(self) -> bool:
        """Whether the method defines `transform_fitness`."""
        return type(self).transform_fitness is not Shaping.transform_fitness

    @property
    def label(self) -> str:
        """The name followed by the non-default settings, for tables and figures."""
        return self.name + repr(self).removeprefix(type(self).__name__).removesuffix("()")

    @property
    def name(self) -> str:
        """The display name, without settings."""
        return type(self).__name__


def validate_fitness(values: ArrayLike, row_count: int, agent_count: int) -> Floats:
    """Return a float32 copy of a method's result, as (rows, agents or 1). Raise `ValueError` for another shape."""
    fitness = np.array(values, np.float32, order="C")  # copied, since it may be a view of a reused buffer
    if fitness.shape not in ((row_count, agent_count), (row_count, 1), (row_count,)):
        raise ValueError(
            f"a shaping method must return (rows, agents) = {(row_count, agent_count)}; got {fitness.shape}"
        )
    return fitness.reshape(row_count, -1)


@contextmanager
def _seed_generators(seed: int, *counters: int) -> Iterator[None]:
    """Seed the global generators of `random`, NumPy and, if it is imported, PyTorch; and restore them afterwards."""
    word = hash((int(get_stream_root(seed, Purpose.SHAPING)), *counters)) % 2**63
    torch = sys.modules.get("torch")
    with seed_global_generators(word), torch.random.fork_rng(devices=[]) if torch else nullcontext():
        if torch:
            torch.default_generator.manual_seed(word)
        yield


def create_memory(shaping: Shaping, domain: Domain, seed: int = 0) -> Memory:
    """Return `shaping.memory(domain)` for the trial `seed`. Raise `ValueError` if a checkpoint could not store it."""
    if type(shaping).memory is Shaping.memory:
        return {}
    had_torch = "torch" in sys.modules
    with _seed_generators(seed):
        memory = validate_memory(shaping.name, shaping.memory(domain))
    if not had_torch and "torch" in sys.modules:  # `memory` imported it, so its generator was not seeded
        return create_memory(shaping, domain, seed)
    flatten_memory(memory)  # validates the state dicts
    return memory


def call_transform_fitness(shaping: Shaping, fitness: Floats, generation: Generation) -> Floats:
    """Return `shaping.transform_fitness` of `fitness`, (rows, agents or 1), with its shape validated."""
    shape = len(fitness), generation.domain.spec.agents
    if not (is_finite := np.isfinite(fitness)).all():  # a rank would hide it
        row, agent = np.argwhere(~is_finite)[0]
        raise ValueError(
            f"the fitness of agent {agent} in generation {generation.index} must be finite before the transform of "
            f"{shaping.label}; got {fitness[row, agent]} in row {row}"
        )
    with _seed_generators(generation.seed, generation.index, 0) if has_user_code(shaping) else nullcontext():
        transformed = shaping.transform_fitness(np.broadcast_to(fitness, shape).copy(), generation)
    return validate_fitness(transformed, *shape)


def call_learn(shaping: Shaping, memory: Memory, notes: Memory) -> Traces:
    """Call `shaping.learn`, and return its traces. Raise `ValueError` if `notes` would be discarded."""
    if notes and not shaping.learns and not shaping.transforms_fitness:
        raise ValueError(
            f"{shaping.name} passes {list(notes)} to batch.note(), but does not define learn(). If it calls a method "
            "that learns, such as ApproxD, it must subclass Combination, or forward both memory() and learn() to it"
        )
    traces = shaping.learn(memory, notes)
    return traces if isinstance(traces, Mapping) else {}


def update_memory(shaping: Shaping, memory: Memory, notes: Memory, seed: int = 0, generation: int = 0) -> Traces:
    """Let `shaping` learn from a generation, and return its traces. Raise `ValueError` if `memory` became invalid."""
    if not shaping.learns:
        return call_learn(shaping, memory, notes)
    expected_keys = list_memory_keys(memory)
    with _seed_generators(seed, generation, 1) if has_user_code(shaping) else nullcontext():
        traces = call_learn(shaping, memory, notes)
    if (keys := list_memory_keys(validate_memory(shaping.name, memory))) != expected_keys:
        raise ValueError(
            f"the memory of {shaping.name} must have the keys that memory() returns, {expected_keys}; got {keys}"
        )
    return traces


def describe_unmet_requirements(shaping: Shaping, spec: Spec, available: Requirement) -> str:
    """Return the declared requirements of `shaping` that are not `available`, as text; empty if there are none."""
    unmet = (shaping.get_requirements(spec) or Requirement.NONE) & ~available
    return " and ".join(str(requirement.name).lower().replace("_", " ") for requirement in unmet)


def check_direct_scoring(shaping: Shaping, domain: Domain) -> None:
    """Raise `ValueError` if removing an agent from the record cannot change the score of `domain`."""
    if not domain.spec.direct:
        raise ValueError(
            f"{shaping!r} would give every agent zero in {type(domain).__name__}, whose agents score only through "
            "other bodies. Use D(), which re-simulates there, or Influence()."
        )
