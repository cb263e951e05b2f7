"""The settings that `DQN` and `QLearning` share."""

from abc import abstractmethod
from typing import Any, ClassVar

from ccea.learners.contract import Learner, Trial
from ccea.learners.stepwise.trial import StepwiseTrial
from domains import Domain, Spec
from domains.engine.buffers import compute_block_bytes
from domains.lanes import WIDTH
from domains.settings import Count, Fraction, Positive, suggest_choice
from fitness_shaping import Shaping


class StepwiseLearner(Learner):
    """Independent Q-learning: each agent learns action values, and treats its teammates as part of the environment."""

    #: The number of episodes per generation. Agents learn from the transitions in order, after all have ended.
    episodes: Count = 1
    #: The step size of an update.
    learning_rate: Positive
    #: γ, the discount factor per step.
    discount: Fraction = 0.99
    #: The initial and the final probability of a random action. It decreases linearly over `exploration` generations.
    epsilon: tuple[Fraction, Fraction] = (1.0, 0.01)
    #: The number of generations over which `epsilon` decreases.
    exploration: Count
    #: `"score"` or names of the domain's metrics. `Result.traces` records them for the greedy team of each generation,
    #: whereas `Result.curve` follows the best team so far.
    #: `DQN` also has `"loss"`, the mean squared TD error.
    traces: tuple[str, ...] = ()
    _built_in_traces: ClassVar[tuple[str, ...]] = ("score",)

    def unused(self) -> dict[str, str]:
        """Find the settings that have no effect.

        Returns:
            The reason for each such setting, by name.
        """
        return {"exploration": "with a constant epsilon"} if self.epsilon[0] == self.epsilon[1] else {}

    @abstractmethod
    def values(self, spec: Spec, seed: int) -> Any:
        """Create the initial action values.

        Args:
            spec: The domain's sizes.
            seed: The seed of the trial.

        Returns:
            An `ActionValues` that also has the methods `get_arrays()` and `make_team(spec, seed)`.
        """

    @abstractmethod
    def value_bytes(self, spec: Spec) -> int:
        """Estimate the size of the action values.

        Args:
            spec: The domain's sizes.

        Returns:
            The size in bytes.
        """

    def check(self, domain: Domain, shaping: Shaping, threads: int = 1) -> None:
        """Check that the run is possible.

        Args:
            domain: The task.
            shaping: The method of credit assignment.
            threads: The number of threads.

        Raises:
            ValueError: If actions are continuous, `traces` names an unknown metric, `shaping` has settings that step
                rewards ignore, `threads` is above 1, or the run would exceed `memory_limit`.
        """
        super().check(domain, shaping, threads)
        learner_name, domain_name = type(self).__name__, type(domain).__name__
        if not (spec := domain.spec).discrete:
            raise ValueError(f"{learner_name} needs discrete actions, and {domain_name} has continuous ones; use CCEA")
        trace_names = (*self._built_in_traces, *spec.metrics)
        for name in set(self.traces) - set(trace_names):
            raise ValueError(f"traces: {domain_name} has no metric {name!r}; {suggest_choice(name, trace_names)}")
        shaping.check_stepwise()
        if threads > 1:
            raise ValueError(
                f"{learner_name} runs on one thread; got threads={threads}. A Campaign runs its seeds on all cores"
            )

    def checkpoint_bytes(self, domain: Domain, shaping: Shaping) -> int:
        """Estimate the size of a checkpoint.

        Args:
            domain: The task.
            shaping: The method of credit assignment.

        Returns:
            The size in bytes.
        """
        return self.value_bytes(domain.spec) + shaping.working_bytes(domain.spec, 0, 0)

    def memory_needs(self, domain: Domain, shaping: Shaping, threads: int = 1) -> dict[str, int]:
        """Estimate the memory of a run.

        Args:
            domain: The task.
            shaping: The method of credit assignment.
            threads: The number of threads.

        Returns:
            The bytes of each large allocation, by description.
        """
        spec = domain.spec
        episode_count = self.episodes * len(shaping.explorers(spec.agents))
        step_count = episode_count * spec.steps
        block_count = (2 * episode_count + self.validation_episodes) // WIDTH + 5
        step_bytes = spec.agents * (8 * spec.inputs + 48) + 2 * compute_block_bytes(domain, steps=0) // WIDTH
        return {
            "the action values": self.value_bytes(spec),
            "the rollouts": block_count * compute_block_bytes(domain)
            + step_count * step_bytes
            + 8 * self.test_episodes,
            shaping.label: shaping.working_bytes(spec, max(step_count, WIDTH) * len(spec.objectives), 1),
        }

    def trial(self, domain: Domain, shaping: Shaping, seed: int, threads: int = 1) -> Trial:
        """Start a run.

        Args:
            domain: The task.
            shaping: The method of credit assignment.
            seed: The seed of all random streams.
            threads: The number of threads.

        Returns:
            The trial at generation 0.
        """
        return StepwiseTrial(self, domain, shaping, seed, threads)
