"""Tracking the Pareto front during a run on a domain with several objectives."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ccea.learners.evolution.pareto import ParetoArchive, compute_pareto_fitness
from ccea.learners.front import Front, compute_hypervolume
from ccea.policies.architecture import Architecture
from ccea.policies.contract import Sizes
from ccea.policies.dense import Dense
from ccea.policies.team import Team
from ccea.policies.team_policy import make_team_policy
from ccea.rollouts.evaluator import Evaluator
from domains import Domain
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import Floats, Integers
from fitness_shaping import G

#: The number of teams per generation that are validated for the front, in a stochastic domain.
_VALIDATED_TEAM_COUNT = 3
#: The number of random teams from which the default reference point is estimated.
_RANDOM_TEAM_COUNT = 64
#: Maps teams, as (teams, agents) row indices, to G per objective, (teams, objectives).
ScoreFunction = Callable[[Integers], Floats]


def _estimate_reference_point(domain: Domain, seed: int, directions: Floats) -> tuple[float, ...]:
    """Return, per objective, the worse of 0 and 1.1 times the worst score of random linear teams.

    The point depends only on the domain and the seed, so hypervolumes are comparable between methods.
    """
    spec = domain.spec
    architecture = Architecture.from_forms(Dense(hidden=()), Sizes.of(spec), spec.agents)
    shape = _RANDOM_TEAM_COUNT * spec.agents, architecture.genes
    genomes = np.random.default_rng(0).normal(0, 2, shape).astype(np.float32)
    evaluator = Evaluator(domain, G(), seed, partial(make_team_policy, architecture, genomes), _RANDOM_TEAM_COUNT)
    teams = np.arange(len(genomes)).reshape(_RANDOM_TEAM_COUNT, -1)
    scores = evaluator.evaluate(teams, EpisodeKeyStream(seed, Purpose.VALIDATION).generate_keys(1)).scores
    worst_gains = np.minimum((scores.T * directions).min(0), 0)
    for name in np.array(spec.objectives)[(worst_gains == 0) & (directions < 0)].tolist():
        raise ValueError(f"reference_point must be set for the hypervolume, since no random team has a cost {name!r}")
    return tuple((1.1 * worst_gains * directions + 0.0).tolist())  # adding 0.0 turns -0.0 into 0.0


class FrontTracker:
    """Submits each generation's teams to an archive of non-dominated teams."""

    def __init__(
        self,
        domain: Domain,
        seed: int,
        architecture: Architecture,
        archive_size: int,
        reference_point: tuple[float, ...] | None,
    ) -> None:
        spec = domain.spec
        self._objectives, self._architecture, self._seed = spec.objectives, architecture, seed
        self._is_stochastic = spec.stochastic or architecture.draws_choices
        weights = domain.weights or (1,) * len(spec.objectives)
        self.archive = ParetoArchive(archive_size, weights, spec.agents, architecture.genes)
        self._reference_point = reference_point or _estimate_reference_point(domain, seed, self.archive.directions)

    def submit(
        self, genomes: Floats, teams: Integers, scores: Floats, validate: ScoreFunction, test: ScoreFunction
    ) -> None:
        """Update the archive with one generation.

        Args:
            genomes: All genomes, (rows, genes).
            teams: Row indices, (teams, agents).
            scores: The teams' G in the training episodes, (teams, objectives).
            validate: Scores the highest-ranked teams for admission, in a stochastic domain.
            test: Scores the admitted teams for reporting, in a stochastic domain.
        """
        if self._is_stochastic:
            ranking = np.argsort(-compute_pareto_fitness(scores * self.archive.directions), kind="stable")
            teams = teams[ranking[:_VALIDATED_TEAM_COUNT]]
            scores = validate(teams)
        self.archive.submit(
            scores,
            get_genomes=lambda indices: genomes[teams[indices]],
            get_test_scores=lambda indices: test(teams[indices]) if self._is_stochastic else scores[indices],
        )

    @property
    def hypervolume(self) -> float:
        """The hypervolume of the archive's test scores."""
        return compute_hypervolume(self.archive.scores, self._reference_point, self.archive.directions)

    def build_front(self) -> Front:
        """Return the archive as a `Front`."""
        teams = [Team.build(self._architecture, genomes, self._seed) for genomes in self.archive.genomes]
        directions = tuple(self.archive.directions.tolist())
        return Front(self._objectives, self.archive.scores, teams, self._reference_point, directions)
