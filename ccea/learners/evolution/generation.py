"""One run of cooperative coevolution on a domain. `EvolutionTrial.learn` contains all steps of a generation."""

import dataclasses
from functools import partial

import numpy as np

from ccea.files import Arrays
from ccea.learners.contract import Learner, Trial
from ccea.learners.evolution.config import EvolutionConfig
from ccea.learners.evolution.front_tracker import FrontTracker
from ccea.learners.evolution.roster import Roster
from ccea.learners.evolution.search import Search
from ccea.learners.result import Result
from ccea.policies.contract import Sizes
from ccea.policies.team import Team
from ccea.policies.team_policy import make_team_policy
from ccea.rollouts.chunk_results import PerObjectiveEvaluation
from ccea.rollouts.evaluator import Evaluator
from domains import Domain, Spec
from domains.engine.fault_checks import has_user_code
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import WIDTH, Floats, Integers
from domains.settings import ceil_div
from fitness_shaping import Requirement, Shaping

#: Training rollouts per rollout that is spent on validating the update's centre.
_TRAINING_TO_VALIDATION_RATIO = 20


def format_clone_fitness_error(sharing: str, shaping: Shaping) -> str:
    """Return the error message for teams of clones under a method whose mean fitness does not follow G."""
    return (
        f"with sharing={sharing!r}, a team is selected by the mean of its members' fitness, and under {shaping.label} "
        f"that mean can rise as G falls. Use G() or sharing='population'. If the mean of a custom method does follow "
        f"G, set its mean_follows_g to True"
    )


def _may_use_reference(shaping: Shaping, spec: Spec) -> bool:
    """Return false only for a built-in method that declares no use of `Batch.reference`."""
    requirements = shaping.get_requirements(spec)
    return requirements is None or Requirement.REFERENCE_TEAM in requirements or has_user_code(shaping)


class EvolutionTrial(Trial):
    """The trial of `CCEA`. It reads only `config`; the base class reads the budget and episode counts of `learner`."""

    def __init__(
        self, learner: Learner, config: EvolutionConfig, domain: Domain, shaping: Shaping, seed: int, threads: int
    ) -> None:
        super().__init__(learner, domain, shaping, seed, threads)
        self.config, spec = config, domain.spec
        agent_count = config.count_evolving_agents(spec)
        evolving_architecture = config.build_architecture(agent_count, Sizes.of(spec), spec)
        self.search = Search(config, agent_count, evolving_architecture, seed, spec)
        self._roster = Roster(evolving_architecture, config.frozen, spec)
        architecture = self._roster.architecture
        self._is_stochastic = spec.stochastic or architecture.draws_choices
        self._needs_fitness_per_objective = config.ranks_by_fronts or config.update.keeps_objectives_apart
        self._needs_equal_fitness = config.uses_clones and agent_count > 1 and not shaping.mean_follows_g
        self._has_preference = False
        self._traced_metrics = [name for name in spec.metrics if name in config.traces]
        self._best_metrics: dict[str, float] = {}
        self._training_episodes = EpisodeKeyStream(seed, Purpose.TRAINING)
        self._latest_best_genomes = self.search.genomes[self.search.best]
        self._front_tracker = None
        if len(spec.objectives) > 1:
            self._front_tracker = FrontTracker(domain, seed, architecture, config.archive_size, config.reference_point)

        make_policy = partial(make_team_policy, architecture, self.search.genomes, domain=domain)
        training_count = config.count_teams(agent_count) * (config.episode_count if self._is_stochastic else 1)
        validation_count = len(self.validation_keys)
        self._evaluator = Evaluator(domain, shaping, seed, make_policy, max(training_count, validation_count), threads)
        self._validation_period = ceil_div(_TRAINING_TO_VALIDATION_RATIO * max(validation_count, WIDTH), training_count)
        self._reference_rows = np.zeros((1, spec.agents), np.int64)
        self._reference_policy = make_policy(self._reference_rows) if _may_use_reference(shaping, spec) else None

    def learn(self) -> bool:
        """Run one generation, and return whether the best team was replaced."""
        search, combine = self.search, self.domain.combine
        previous_replacements = search.best_team.replacements

        # 1. Form teams of individuals.
        teams = search.form_teams()

        # 2. Run their episodes. The shaping method computes a fitness for each member.
        if self._reference_policy is not None:
            self._reference_rows[0] = self._roster.expand_rows(search.reference)
        evaluation = self._evaluator.evaluate(
            self._roster.expand_rows(teams),
            self._make_episode_keys(len(teams)),
            generation=self.generation,
            reference=self._reference_policy,
            memory=self.memory,
            pool=self.pool,
        )
        self.rollouts += evaluation.rollouts
        self.update_shaping(evaluation.notes)
        if self.config.frozen:
            evaluation = evaluation._replace(fitness=self._roster.select_evolving(evaluation.fitness))

        # 3. Aggregate each individual's fitness over its teams.
        fitness = evaluation.fitness if self._needs_fitness_per_objective else combine(evaluation.fitness)[None]
        search.assign_fitness(fitness, self.domain.weights)
        self._record_generation(teams, evaluation)

        # 4. Update the best team. It is selected by G, never by shaped fitness.
        scores = combine(evaluation.selection_scores)
        search.keep_best(scores, self._compute_validation_scores, self._is_stochastic)
        if not search.has_centre:
            self._latest_best_genomes = search.genomes.take(teams[scores.argmax()], axis=0)

        # 5. Produce the next generation. The update's centre, if it has one, is also a candidate for the best team.
        search.for_update.pool, search.for_update.threads = self.pool, self.threads
        search.renew()
        if search.has_centre and self._is_centre_validation_due():
            centre = search.store.centre_rows[None]
            search.best_team.submit(centre, self._compute_validation_scores(centre))
        is_best_replaced = search.best_team.replacements > previous_replacements
        if self._traced_metrics:
            self._record_best_metrics(is_best_replaced)
        return is_best_replaced

    def _make_episode_keys(self, team_count: int) -> Floats:
        """Return this generation's episode keys: (episodes,) for all teams, or (teams, episodes) for paired teams."""
        if not self._is_stochastic:
            return self.validation_keys
        config = self.config
        if not config.update.paired:
            return self._training_episodes.generate_keys(config.episode_count, self.generation)
        # Each pair has separate episodes. With partner teams, the pairs at the same population index share them.
        pair_count = (team_count if config.teams == "shuffled" else config.population_size) // 2
        keys = self._training_episodes.generate_keys(pair_count * config.episode_count, self.generation)
        keys = keys.reshape(pair_count, config.episode_count).repeat(2, 0)
        return keys if len(keys) == team_count else np.tile(keys, (team_count // len(keys), 1))

    def _is_centre_validation_due(self) -> bool:
        """Return true in generations 1, 2, 4, 8, ... below the validation period, and then once per period."""
        generation, period = self.generation + 1, self._validation_period
        return generation % period == 0 or (generation < period and generation.bit_count() == 1)

    def _evaluate_validation_episodes(self, teams: Integers) -> PerObjectiveEvaluation:
        evaluation = self._evaluator.evaluate(teams, self.validation_keys, shaped=False, pool=self.pool)
        self.rollouts += evaluation.rollouts
        return evaluation

    def _evaluate_test_episodes(self, teams: Integers) -> PerObjectiveEvaluation:
        return self._evaluator.evaluate(teams, self._test_keys, shaped=False, pool=self.pool)

    def _compute_validation_scores(self, teams: Integers) -> Floats:
        evaluation = self._evaluate_validation_episodes(self._roster.expand_rows(teams))
        return self.domain.combine(evaluation.selection_scores)

    def _record_generation(self, teams: Integers, evaluation: PerObjectiveEvaluation) -> None:
        """Check the fitness, and record the checksum, the traces and the Pareto front. No genome changes."""
        if self._needs_equal_fitness and np.ptp(evaluation.fitness, axis=2).any():
            raise ValueError(format_clone_fitness_error(self.config.sharing, self.shaping))
        self.note_fitness(evaluation.fitness)
        self._has_preference = evaluation.preferred is not None
        traces, search = self.config.traces, self.search
        if "mean" in traces:
            self.record("mean", self.domain.combine(evaluation.scores).mean(dtype=float))
        if "diversity" in traces:
            self.record("diversity", [population.std(0).mean() for population in search.populations])
        if "credit" in traces:
            is_individual = teams < search.store.individual_count  # the other members are fixed partners
            fitness = np.where(is_individual, self.domain.combine(evaluation.fitness), 0)
            self.record("credit", fitness.sum(0, float) / is_individual.sum(0))
        if self._front_tracker and np.isfinite(evaluation.scores).all():
            self._front_tracker.submit(
                search.genomes,
                self._roster.expand_rows(teams),
                evaluation.scores.T,
                validate=lambda candidates: self._evaluate_validation_episodes(candidates).scores.T,
                test=lambda candidates: self._evaluate_test_episodes(candidates).scores.T,
            )
            self.record("hypervolume", self._front_tracker.hypervolume)

    def _record_best_metrics(self, is_best_replaced: bool) -> None:
        if is_best_replaced or not self._best_metrics:
            self._best_metrics = self.test(metrics=True).metrics
        for name in self._traced_metrics:
            self.record(name, self._best_metrics[name])

    @property
    def team(self) -> Team:
        """The best team so far."""
        return self._roster.build_team(self.search.genomes[self.search.best], self.seed)

    @property
    def last_team(self) -> Team:
        """The update's centre if it has one, and otherwise the team with the highest G in the latest generation."""
        search = self.search
        genomes = search.get_leading_centre() if search.has_centre else self._latest_best_genomes
        return self._roster.build_team(genomes, self.seed)

    def _compute_best_score(self) -> float:
        # Without noise or a preference, the selection score already equals G in the test episodes.
        return self.test().score if self._is_stochastic or self._has_preference else self.search.score

    def result(self) -> Result:
        """Return the result, with the resolved update and policy, and any Pareto front."""
        forms = ", ".join(repr(member.form) for member in self.search.architecture.members)
        result = dataclasses.replace(super().result(), chosen={"update": repr(self.config.update), "policy": forms})
        if not self._front_tracker:
            return result
        front = self._front_tracker.build_front()
        return dataclasses.replace(result, front=front, metrics=result.metrics | {"hypervolume": front.hypervolume})

    def state(self) -> Arrays:
        """Return the arrays of the search, the Pareto archive and the latest generation's best team."""
        archive = self._front_tracker.archive.to_arrays() if self._front_tracker else {}
        return self.search.checkpoint() | archive | {"latest_winner": self._latest_best_genomes}

    def load_state(self, arrays: Arrays) -> None:
        """Restore the trial from `arrays`, a dict returned by `state`."""
        self.search.restore(arrays)
        self._latest_best_genomes = arrays["latest_winner"]
        if self._front_tracker:
            self._front_tracker.archive.load_arrays(arrays)
