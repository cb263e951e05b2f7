"""`Fixed`: a learner that only evaluates one team, as the baseline of a comparison."""

from typing import ClassVar

from ccea.files import Arrays
from ccea.learners.contract import Learner, Trial
from ccea.learners.result import Budget
from ccea.rollouts.arguments import resolve_seed
from domains import Controller, Domain
from domains.engine.buffers import compute_block_bytes
from fitness_shaping import Shaping


class _FixedTrial(Trial):
    learner: "Fixed"

    @property
    def team(self) -> Controller:
        return self.learner.team

    def learn(self) -> None:
        pass

    def state(self) -> Arrays:
        return {}

    def load_state(self, arrays: Arrays) -> None:
        pass


class Fixed(Learner):
    """Evaluates `team`, without training, in the test episodes of any learner with the same seed.

    The default seed of `run` is the seed with which the team was trained.

    Example:
        >>> import ccea
        >>> from domains import RandomActions, RoverDomain
        >>> ccea.Fixed(RandomActions()).run(RoverDomain(rovers=2, steps=5), progress=False).rollouts.tolist()
        [0]
    """

    positional: ClassVar = ("team",)
    #: A trained or hand-coded team.
    team: Controller

    def unused(self) -> dict[str, str]:
        """Return the training settings, which have no effect here. See `Settings.unused`."""
        return dict.fromkeys(("generations", "rollouts", "validation_episodes"), "for a team that does not learn")

    @property
    def usual_seed(self) -> int:
        """The seed with which `team` was trained, or 0 for a hand-coded team."""
        return resolve_seed(self.team, None)

    @property
    def budget(self) -> Budget:
        """One generation."""
        return Budget(1, None)

    def check(self, domain: Domain, shaping: Shaping, threads: int = 1) -> None:
        """Check also that `team` fits `domain`. See `Learner.check`."""
        super().check(domain, shaping, threads)
        self.team.policy(domain)

    def memory_needs(self, domain: Domain, shaping: Shaping, threads: int = 1) -> dict[str, int]:
        """Return the bytes of the test rollouts. See `Learner.memory_needs`."""
        return {"the rollouts": compute_block_bytes(domain) + 8 * self.test_episodes}

    def trial(self, domain: Domain, shaping: Shaping, seed: int, threads: int = 1) -> Trial:
        """Create a trial whose only generation tests `team`. See `Learner.trial`."""
        return _FixedTrial(self, domain, shaping, seed, threads)
