"""`Search`: the state of an evolution run, the steps of a generation, and the ask-and-tell interface to them."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccea.files import Arrays, select_by_prefix
from ccea.learners.best_team import find_best_index
from ccea.learners.evolution.config import EvolutionConfig
from ccea.learners.evolution.hall_of_fame import HallOfFame, ValidationFunction
from ccea.learners.evolution.pareto import compute_directions, compute_pareto_fitness
from ccea.learners.evolution.restarts import RestartSchedule
from ccea.learners.evolution.store import GenomeStore
from ccea.learners.evolution.team_batch import Teams
from ccea.learners.evolution.team_formation import (
    NO_ELITE,
    aggregate_fitness,
    form_paired_teams,
    form_partner_teams,
    form_shuffled_teams,
)
from ccea.learners.evolution.updates.contract import Populations
from ccea.policies.architecture import Architecture
from ccea.policies.team import Team
from domains import Spec
from domains.engine.streams import Purpose, get_stream_root
from domains.lanes import Floats, Integers, is_built_in
from domains.validation import check_shape

#: The generation in which a user-defined update is tested for state that a checkpoint would lose.
_RESUME_CHECK_GENERATION = 2


class Search:
    """Populations that evolve through alternating calls of `ask` and `tell`. Create one with `CCEA.start`.

    A search can be copied and pickled.

    Args:
        settings: The resolved configuration.
        agents: The team size.
        architecture: The policy form of each agent.
        seed: The seed of all random streams.
        spec: The domain's spec, or `None` if there is no domain.

    Example:
        >>> import numpy as np
        >>> import ccea
        >>> search = ccea.CCEA(population=16).start(agents=3, inputs=4, outputs=2)
        >>> for _ in range(20):
        ...     teams = search.ask()
        ...     actions = teams.act(np.ones((len(teams), 3, 4)))
        ...     fitness = -np.square(actions - 0.5).sum(axis=2)
        ...     search.tell(fitness, scores=fitness.sum(axis=1))
        >>> search.generation
        20
    """

    def __init__(
        self, settings: EvolutionConfig, agents: int, architecture: Architecture, seed: int, spec: Spec | None = None
    ) -> None:
        self._constructor_arguments = settings, agents, architecture, seed, spec
        self.settings, self.agents, self.architecture, self.seed = settings, agents, architecture, seed
        self.update = settings.update
        self._is_custom_update = not is_built_in(type(self.update))
        population_count = settings.count_populations(agents)
        self.store = GenomeStore(
            population_count, settings.population_size, agents, settings.hall_size, architecture.genes
        )
        self.best_team = HallOfFame(self.store)
        #: The genomes of the populations, followed by those of the best teams and the centre, (rows, genes).
        self.genomes: Floats = self.store.genomes
        #: A view of the populations in `genomes`, (populations, size, genes).
        self.populations: Floats = self.store.populations
        #: Each individual's fitness in the latest evaluated generation, (populations, size).
        self.fitness = np.zeros((population_count, settings.population_size))

        self._team_stream = get_stream_root(seed, Purpose.TEAMS)
        self._evaluation_counts = np.zeros(self.store.individual_count, np.int64)
        self._current_teams: Integers | None = None
        #: The row indices of the individuals that form the first team, or an empty array.
        self._elite_rows = NO_ELITE
        self._spec, self._generation, self._mean_score = spec, 0, 0.0
        schedule = RestartSchedule(settings.start_count, settings.start_generations, settings.restarts)
        self._restarts = schedule if settings.suspends_runs else None
        origin, spread = self._initialise_genomes(get_stream_root(seed, Purpose.GENOMES))
        is_shared = population_count > 1 and settings.shares_parameters
        #: The `Populations` object that the update receives.
        self.for_update = Populations(
            self.populations, self.fitness, origin, spread, get_stream_root(seed, Purpose.BREEDING), is_shared
        )
        group_leaders = settings.find_group_leaders(agents, spec)[:population_count]
        self.for_update.groups = np.unique(group_leaders, return_inverse=True)[1]
        self.update.start(self.for_update)
        #: Whether the update has a centre, such as the mean of a distribution.
        self.has_centre = self.update.centre(self.for_update) is not None
        if settings.suspends_runs and not self.has_centre:
            setting = "restarts=True" if settings.restarts else f"starts={settings.start_count}"
            raise ValueError(f"{setting} needs an update with a centre, such as 'es'; got {self.update!r}")
        self._store_update_output()

    def _initialise_genomes(self, root: np.uint64) -> tuple[Floats, float]:
        """Fill the store. Return each population's mean, (populations, genes), and the standard deviation."""
        config, store = self.settings, self.store
        origin, spread = store.fill_randomly(root, config.initial_scale, self.architecture)
        if config.initial is None:
            return origin, spread
        team = config.resize_initial_team(self.agents, self._spec).genomes
        store.fill_from_team(root, config.initial_noise, team)
        # The populations also contain the initial team without noise.
        members = np.zeros(self.agents, np.int64) if config.uses_clones else np.arange(self.agents)
        rows = members % store.population_size if len(store.populations) == 1 else store.first_rows
        store.genomes[rows] = store.genomes[self.best] = team[members]
        if config.teams == "shuffled" and not self.update.paired:
            self._elite_rows = rows
        return store.populations[:, 0].copy(), config.initial_noise

    @property
    def generation(self) -> int:
        """The number of completed generations."""
        return self._generation

    @property
    def best(self) -> Integers:
        """The best team so far, as row indices of `genomes`, (agents,)."""
        return self.best_team.rows

    @property
    def score(self) -> float:
        """The score with which the best team was selected."""
        return self.best_team.score

    @property
    def team(self) -> Team:
        """The best team so far."""
        return self.team_of(self.best)

    @property
    def reference(self) -> Integers:
        """The row indices of the team in which no agent explores: the update's centre, or else the best team."""
        return self.store.centre_rows if self.has_centre else self.best_team.rows

    def get_leading_centre(self) -> Floats:
        """Get the update's centre, or that of the suspended run while no challenger has outperformed it.

        Returns:
            Genomes of shape (agents, genes). They are meaningful only if `has_centre`.
        """
        suspended_run = self._restarts and self._restarts.suspended
        return suspended_run.arrays["centre"] if suspended_run else self.genomes[self.store.centre_rows]

    def team_of(self, rows: Integers) -> Team:
        """Build a team from rows of `genomes`.

        Args:
            rows: One row index per agent.

        Returns:
            A team with a copy of those genomes.
        """
        return Team.build(self.architecture, self.genomes[rows], self.seed)

    def ask(self) -> Teams:
        """Get the teams to evaluate in this generation.

        Returns:
            The teams. Repeated calls return the same teams until the next `tell`.
        """
        generation = self.generation
        return Teams(
            self.architecture, self.genomes, self.form_teams(), self.seed, lambda: self.generation == generation
        )

    def tell(self, fitness: ArrayLike, scores: ArrayLike | None = None) -> None:
        """Report the results of the teams from `ask`, and advance to the next generation.

        Args:
            fitness: An array of shape (teams, agents) or (teams,), or (teams, agents, objectives) with
                `selection="nsga2"`. Higher is better.
            scores: Each team's G, (teams,), by which the best team is selected. It may be omitted if `fitness` has
                shape (teams,).

        Raises:
            RuntimeError: If `ask` has not been called in this generation.
            ValueError: If an argument has the wrong shape or a non-finite value. The genomes are then unchanged.
        """
        if self._current_teams is None:
            raise RuntimeError("call ask() before each tell()")
        team_count = len(self._current_teams)
        with np.errstate(over="ignore"):
            member_fitness = np.asarray(fitness, np.float32)
            team_scores = np.asarray(fitness if scores is None else scores, np.float32)
        fitness_by_objective = self._reshape_fitness(member_fitness, team_count)
        if scores is None and team_scores.shape != (team_count,):
            raise ValueError(
                f"pass scores, each team's G with shape {(team_count,)}, since fitness has shape {team_scores.shape}"
            )
        check_shape("scores", team_scores, (team_count,))
        self.assign_fitness(fitness_by_objective)
        self.keep_best(team_scores)
        self.renew()

    def _reshape_fitness(self, fitness: Floats, team_count: int) -> Floats:
        """Check the `fitness` argument of `tell`, and return it with shape (objectives, teams, agents or 1)."""
        if self.settings.ranks_by_fronts:
            if fitness.shape[:-1] != (team_count, self.agents) or fitness.shape[-1] < 2:
                raise ValueError(
                    f"fitness must have shape ({team_count}, {self.agents}, objectives >= 2); got {fitness.shape}"
                )
            return np.moveaxis(fitness, 2, 0)
        if fitness.shape not in ((team_count,), (team_count, 1), (team_count, self.agents)):
            raise ValueError(
                f"fitness must have shape {(team_count, self.agents)} or {(team_count,)}; got {fitness.shape}"
            )
        return fitness.reshape(1, team_count, -1)

    def form_teams(self) -> Integers:
        """Form this generation's teams. `ask` calls this step.

        Returns:
            Row indices of `genomes`, (teams, agents). Repeated calls return the same array until `renew`.
        """
        if self._current_teams is None:
            config = self.settings
            arguments = self.store, self._team_stream, self.generation, config.evaluations, config.uses_clones
            if config.teams != "shuffled":
                self._current_teams = form_partner_teams(self.store, self._sample_partner_teams())
            elif self.update.paired:
                self._current_teams = form_paired_teams(*arguments)
            else:
                self._current_teams = form_shuffled_teams(*arguments, self._elite_rows)
        return self._current_teams

    def _sample_partner_teams(self) -> Integers:
        """Return the reference team, followed by up to `evaluations` random teams from the hall of fame."""
        ages = np.arange(1, min(self.best_team.replacements, self.store.hall_size))
        if len(ages):
            ages = np.random.default_rng([int(self._team_stream), self.generation]).permutation(ages)
        return np.array([self.reference, *map(self.best_team.get_rows, ages[: self.settings.evaluations])])

    def assign_fitness(self, fitness: Floats, weights: tuple[float, ...] | None = None) -> None:
        """Aggregate the teams' fitness per individual, into `self.fitness`. This is the first step of `tell`.

        Args:
            fitness: An array of shape (objectives, teams, agents or 1).
            weights: The weight of each objective; 1 by default. A negative weight marks a cost.

        Raises:
            ValueError: If a fitness is not finite.
        """
        if len(fitness) == 1:
            self.for_update.objectives = self._aggregate_objective(fitness[0])[..., None]
            return
        points = np.stack([self._aggregate_objective(values).copy() for values in fitness], 2)
        weight_vector = np.ones(len(fitness)) if weights is None else np.array(weights)
        self.for_update.objectives = gains = points * compute_directions(weight_vector)
        self.fitness[...] = compute_pareto_fitness(gains) if self.settings.ranks_by_fronts else points @ weight_vector

    def _aggregate_objective(self, fitness: Floats) -> NDArray[np.float64]:
        """Aggregate one objective's `fitness`, (teams, agents or 1), into `self.fitness`, and return that."""
        non_finite_index = aggregate_fitness(
            self.form_teams(),
            np.ascontiguousarray(fitness),
            self.settings.leniency,
            self._evaluation_counts,
            self.fitness.reshape(-1),
        )
        if non_finite_index >= 0:
            team, agent = divmod(non_finite_index, self.agents)
            value = fitness[team, min(agent, fitness.shape[1] - 1)]
            raise ValueError(
                f"the fitness of agent {agent} in generation {self.generation} is {value} (team {team}); expected a "
                f"finite number"
            )
        return self.fitness

    def keep_best(self, scores: Floats, validate: ValidationFunction | None = None, noisy: bool = False) -> None:
        """Replace the best team if a team of this generation is at least as good. This is the second step of `tell`.

        Args:
            scores: Each team's G, (teams,).
            validate: A function from row indices, (teams, agents), to scores in fixed episodes. If it is `None`,
                `scores` are compared directly.
            noisy: Whether `scores` vary between episodes, so that a candidate must be validated first.

        Raises:
            ValueError: If a score is not finite.
        """
        teams, best_team = self.form_teams(), self.best_team
        if self._restarts:
            self._mean_score = float(scores.sum(dtype=float)) / len(scores)
        previous_replacements, first_is_best = best_team.replacements, len(self._elite_rows) > 0
        if validate is None or (not noisy and self.settings.teams == "shuffled"):
            best_team.submit(teams, scores, first_is_best)
        elif self.has_centre:
            find_best_index(scores)  # only checks that the scores are finite; the caller validates the centre
        elif self.settings.teams == "shuffled":
            best_team.submit_validated(teams, scores, validate, first_is_best)
        else:
            best_team.submit_swaps(scores, validate)
        if not self.settings.keeps_elite:
            self._elite_rows = NO_ELITE
        elif best_team.replacements > previous_replacements:
            self._elite_rows = best_team.source_rows

    def renew(self) -> None:
        """Run the update to produce the next generation. This is the last step of `tell`.

        Raises:
            ValueError: If a user-defined update violates the contract of `Update`.
        """
        self.for_update.elite, self.for_update.fitness = self._elite_rows, self.fitness
        is_check_due = self._is_custom_update and self.generation == _RESUME_CHECK_GENERATION
        resumed_genomes = self._renew_restored_copy() if is_check_due else None
        if (returned := self.update.renew(self.for_update)) is not None:
            raise ValueError(
                f"{type(self.update).__name__}.renew must write populations.genomes and return nothing; got a value "
                f"of type {type(returned).__name__}"
            )
        if resumed_genomes is not None and not np.array_equal(resumed_genomes, self.for_update.genomes, equal_nan=True):
            raise ValueError(
                f"{type(self.update).__name__} produces different genomes when resumed from a checkpoint. Store all "
                f"mutable state in populations.state, and take random numbers from populations.random()"
            )
        self._store_update_output()
        self.for_update.generation += 1
        self._generation += 1
        self._current_teams = None
        if self._restarts:
            self._switch_runs(self._restarts)

    def _switch_runs(self, restarts: RestartSchedule) -> None:
        """Start a challenger, or resume the incumbent, if the schedule requires it."""
        populations = self.for_update
        if restarts.is_challenger_due(self._mean_score):
            arrays = {f"state.{name}": np.array(values) for name, values in populations.state.items()}
            centre = self.genomes[self.store.centre_rows]
            restarts.suspend_incumbent(arrays | {"populations": self.populations.copy(), "centre": centre})
            self._select_active_run(restarts)
            best_genomes = self.genomes[self.store.hall_rows]
            populations.origin, populations.spread = self._initialise_genomes(self._get_run_root(Purpose.GENOMES))
            self.genomes[self.store.hall_rows] = best_genomes
            self.update.start(populations)
        elif incumbent_arrays := restarts.resolve_challenge():
            self._select_active_run(restarts)
            self.populations[...] = incumbent_arrays["populations"]
            populations.state = select_by_prefix("state.", incumbent_arrays)
        else:
            return
        self._store_update_output()

    def _select_active_run(self, restarts: RestartSchedule) -> None:
        """Give the update the generation count and the random stream of the active run."""
        self.for_update.generation, self.for_update.stream = restarts.active.age, self._get_run_root(Purpose.BREEDING)

    def _get_run_root(self, purpose: Purpose) -> np.uint64:
        root, index = get_stream_root(self.seed, purpose), self._restarts.active.index if self._restarts else 0
        return np.random.SeedSequence([int(root), index]).generate_state(1, np.uint64)[0] if index else root

    def _renew_restored_copy(self) -> Floats:
        """Return the genomes that the update would produce next if the run were resumed from a checkpoint."""
        populations = _restore_search(self._constructor_arguments, self.checkpoint(), False).for_update
        populations.fitness[...], populations.elite = self.fitness, self._elite_rows
        populations.objectives = copy(self.for_update.objectives)
        self.update.renew(populations)
        return populations.genomes

    def _store_update_output(self) -> None:
        """Copy the update's genomes and centre into the store, and check those of a user-defined update."""
        populations, name = self.for_update, type(self.update).__name__
        if populations.genomes is not self.populations:  # the update rebound the attribute
            check_shape(f"populations.genomes, as assigned by {name},", populations.genomes, self.populations.shape)
            self.populations[...], populations.genomes = populations.genomes, self.populations
        if self.has_centre:
            self.genomes[-self.agents :] = self.update.centre(populations)
        elif self._is_custom_update and self.update.centre(populations) is not None:
            raise ValueError(
                f"{name}.centre must return an array from the first generation on; got None after start. Initialise "
                f"the centre in start"
            )
        if self._is_custom_update and not np.isfinite(self.genomes).all():
            raise ValueError(f"{name} produced genes that are not finite in generation {self.generation}")

    def checkpoint(self) -> Arrays:
        """Collect the mutable state of the search.

        Returns:
            Named arrays for `restore`. They may be views, so copy or save them before the next `tell`.
        """
        restart_arrays = self._restarts.to_arrays() if self._restarts else {}
        return {
            **{f"restarts.{name}": values for name, values in restart_arrays.items()},
            **{f"renewal.{name}": np.asarray(values) for name, values in self.for_update.state.items()},
            "pool": self.store.checkpoint_genomes,
            "elite": self._elite_rows,
            "counters": np.array([self.generation, self.best_team.replacements]),
            "picked_by": np.array(self.score),
        }

    def restore(self, arrays: Arrays) -> None:
        """Resume from a checkpoint.

        Args:
            arrays: A dict returned by `checkpoint` of a search with the same settings and seed.

        Raises:
            ValueError: If an array has the wrong shape, or the elite team's indices are out of range.
        """
        if self.settings.sharing == "genome" and len(arrays["pool"]) > len(self.store.checkpoint_genomes):
            raise ValueError("the checkpoint has a population per agent; pass sharing='population' to continue it")
        self.store.checkpoint_genomes[...] = arrays["pool"]
        self._elite_rows = arrays["elite"].copy()
        # The built-in kernels use the elite rows and the update's state without bounds checks.
        indices = self._elite_rows - self.store.first_rows[: len(self._elite_rows)]
        if self._elite_rows.dtype != np.int64 or not np.isin(indices, range(self.store.population_size)).all():
            raise ValueError(
                f"checkpoint array 'elite' must hold an int64 row of each agent's population; got {self._elite_rows}"
            )
        self._generation, self.best_team.replacements = arrays["counters"].tolist()
        self.for_update.generation = self._generation
        if self._restarts:
            if not (restart_arrays := select_by_prefix("restarts.", arrays)):
                raise ValueError("the checkpoint is of a run without restarts; pass restarts=False to continue it")
            self._restarts.load_arrays(restart_arrays)
            self._select_active_run(self._restarts)
        self.best_team.score = float(arrays["picked_by"])
        state = select_by_prefix("renewal.", arrays)
        if not self._is_custom_update:
            for name, values in self.for_update.state.items():
                check_shape(f"checkpoint array 'renewal.{name}'", state[name], values.shape)
        self.for_update.state = {name: values.copy() for name, values in state.items()}
        self._store_update_output()

    def __reduce__(self) -> Any:
        return _restore_search, (self._constructor_arguments, self.checkpoint(), self._current_teams is not None)


def _restore_search(constructor_arguments: tuple[Any, ...], checkpoint: Arrays, has_teams: bool) -> Search:
    """Rebuild a pickled or copied search, since compiled code and aligned arrays cannot be copied."""
    search = Search(*constructor_arguments)
    search.restore(checkpoint)
    if has_teams:
        search.form_teams()
    return search
