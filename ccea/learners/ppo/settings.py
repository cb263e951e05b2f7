"""The settings of PPO."""

from importlib.util import find_spec
from typing import ClassVar, Literal

from ccea.learners.contract import Learner, Trial
from ccea.policies.dense import Dense, HiddenWidths
from ccea.rollouts.vector_episodes import check_independent_rewards, check_steppable
from domains import Domain
from domains.settings import Count, Fraction, NonNegative, Positive
from domains.validation import format_mismatch
from fitness_shaping import Shaping


class PPO(Learner):
    """Proximal policy optimization (Schulman et al., 2017), by Stable-Baselines3. It needs the extra `ppo`.

    All agents share one actor and one critic, whose inputs include a one-hot agent index. Rewards come from
    `Shaping.rewards`, as for `DQN`. The result holds the actor as a `Team` of `Dense` networks.

    Example:
        >>> from ccea import PPO
        >>> from domains import SimpleSpread
        >>> result = PPO(generations=2, copies=4).run(SimpleSpread(steps=5), progress=False)  # doctest: +SKIP
    """

    usual_generations: ClassVar = 200
    #: The width of each hidden layer of the actor and of the critic.
    hidden: HiddenWidths = (64, 64)
    #: The number of training episodes per generation. They run simultaneously.
    copies: Count = 32
    #: The number of passes over the steps of a generation.
    epochs: Count = 4
    #: The number of minibatches, and thus of optimizer steps, per pass.
    minibatches: Count = 4
    #: Adam's learning rate.
    learning_rate: Positive = 1e-3
    #: γ, the discount factor per step.
    discount: Fraction = 0.99
    #: λ of generalized advantage estimation.
    trace_decay: Fraction = 0.95
    #: ε of the surrogate objective, which clips the probability ratio to [1 - ε, 1 + ε].
    clip: Positive = 0.2
    #: The coefficient of the entropy bonus.
    entropy_weight: NonNegative = 0.01
    #: The diagnostics of each generation's update to record in `Result.traces`, under Stable-Baselines3's names.
    traces: tuple[Literal["policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction"], ...] = ()

    def form(self, domain: Domain) -> Dense:
        """Create the policy form of the actor.

        Args:
            domain: The task.

        Returns:
            A `Dense` form with the input transform that `domain.spec` selects.
        """
        return Dense(hidden=self.hidden, samples=False).suited(domain.spec)

    def check(self, domain: Domain, shaping: Shaping, threads: int = 1) -> None:
        """Check that the run is possible.

        Args:
            domain: The task.
            shaping: The method of credit assignment.
            threads: The number of threads.

        Raises:
            ImportError: If Stable-Baselines3 is not installed.
            ValueError: If `shaping` needs more than the record of an episode, a minibatch would have fewer than 2
                steps, or the run would exceed `memory_limit`.
        """
        if not find_spec("stable_baselines3"):
            raise ImportError('PPO needs Stable-Baselines3: install the extra, with pip install ".[ppo]"')
        super().check(domain, shaping, threads)
        check_steppable(domain, shaping)
        check_independent_rewards(domain, shaping)
        if (sample_count := self.copies * domain.spec.agents * domain.spec.steps) < 2 * self.minibatches:
            expected = f"at most {sample_count // 2}, which is half of copies * agents * steps"
            raise ValueError(format_mismatch("minibatches", expected, self.minibatches))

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
        sample_count = self.copies * spec.agents * spec.steps
        stored_floats = 2 * (spec.inputs + spec.agents + spec.outputs + 8)
        activation_floats = 8 * sum(self.hidden) // self.minibatches
        return {"the rollout buffer": 4 * sample_count * (stored_floats + activation_floats)}

    def trial(self, domain: Domain, shaping: Shaping, seed: int, threads: int = 1) -> Trial:
        """Start a run.

        Args:
            domain: The task.
            shaping: The method of credit assignment.
            seed: The seed of all random streams.
            threads: The number of threads for validation.

        Returns:
            The trial at generation 0.
        """
        from ccea.learners.ppo.trial import PpoTrial

        return PpoTrial(self, self.form(domain), domain, shaping, seed, threads)
