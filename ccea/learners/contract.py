"""The learner contract: a `Learner` holds settings and creates a `Trial`, which advances one generation at a time."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from ccea.files import Arrays, select_by_prefix
from ccea.learners.interruption import guard_interrupts, keep_interrupted_result
from ccea.learners.progress import show_progress_bar
from ccea.learners.result import Budget, Result
from ccea.learners.series import Series
from ccea.policies.team import Team
from ccea.rollouts.arguments import MAX_THREADS, check_domain_and_shaping
from ccea.rollouts.evaluation import Evaluation, EvaluationContext, Forms, TeamsOrGenomes, evaluate_teams
from ccea.rollouts.evaluator import count_chunk_blocks, run_episodes
from ccea.rollouts.threads import limit_threads
from domains import Controller, Domain
from domains.checking import check_trained_policy, ensure_checked
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose, check_seed, get_stream_root
from domains.lanes import WIDTH, Floats, get_compile_seconds
from domains.settings import Count, Integer, Positive, Settings
from domains.validation import check_integer
from fitness_shaping import G, Shaping
from fitness_shaping.contract import create_memory, update_memory
from fitness_shaping.custom import as_shaping
from fitness_shaping.memory import Memory, flatten_memory, restore_memory


class HeldOutResult(NamedTuple):
    """One team's means over the test episodes."""

    #: The mean G.
    score: float
    #: The mean of each of the domain's metrics. It is empty unless metrics were requested.
    metrics: dict[str, float]


class Trial(ABC):
    """One training run in progress. It must be a pure function of its settings and seed.

    A subclass implements `learn`, `team`, `state` and `load_state`. This base class records the learning curve and the
    costs, tests the best team, and creates checkpoints. The callback of `Learner.run` receives the trial.

    Args:
        learner: The settings of the run.
        domain: The task.
        shaping: The credit assignment method.
        seed: The seed of all random streams.
        threads: The number of threads that the run may use.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import G
        >>> trial = ccea.CCEA(generations=3).trial(RoverDomain(rovers=2, steps=5), G(), seed=0)
        >>> while not trial.finished:
        ...     trial.step()
        >>> trial.generation
        3
    """

    def __init__(self, learner: "Learner", domain: Domain, shaping: Shaping, seed: int, threads: int = 1) -> None:
        ensure_checked(domain)
        self.learner, self.domain, self.shaping, self.seed = learner, domain, shaping, seed
        self.threads = threads
        #: The worker threads besides the calling thread, or `None` in a single-threaded run.
        self.pool: ThreadPoolExecutor | None = None
        #: The learned state of the shaping method. See `Shaping.memory`.
        self.memory = create_memory(shaping, domain, seed)
        #: The number of completed generations.
        self.generation = 0
        #: The number of rollouts so far, excluding test episodes.
        self.rollouts = 0
        #: The training time so far in seconds, excluding compilation.
        self.seconds = 0.0
        #: G of the best team so far, averaged over the test episodes.
        self.score = -math.inf
        #: Rows of (generation, weighted sum of fitness, sum of `|fitness|`), to compare with a replay.
        self.checksums: list[tuple[float, ...]] = []
        #: Whether two episodes of one team can differ. A subclass sets it if its policies sample.
        self._is_stochastic = domain.spec.stochastic
        self._shaping_learns = shaping.learns
        self._budget, self._series = learner.budget, Series()
        #: The latest generation's entries of the shaping method's traces.
        self.method_traces: dict[str, ArrayLike] = {}
        #: The latest generation's entries of all traces.
        self.latest_traces: dict[str, ArrayLike] = {}
        #: The index of the generation that is running, or else of the latest one.
        self._trace_index = 0

    @abstractmethod
    def learn(self) -> bool | None:
        """Run one generation of training.

        Returns:
            `False` if the best team is unchanged, so that it is not tested again; otherwise `True` or `None`.
        """

    @property
    @abstractmethod
    def team(self) -> Any:
        """The best team so far."""

    @property
    def last_team(self) -> Any:
        """The team that represents the latest generation. By default it is the best team."""
        return self.team

    @abstractmethod
    def state(self) -> Arrays:
        """Collect everything that `learn` modifies.

        Returns:
            A dict of numeric arrays, from which `load_state` restores the trial.
        """

    @abstractmethod
    def load_state(self, arrays: Arrays) -> None:
        """Restore everything that `learn` modifies.

        Args:
            arrays: A dict returned by `state`.
        """

    def random(self) -> np.random.Generator:
        """Create the random generator of the current generation.

        Returns:
            A new generator that depends only on the seed and the generation, so it needs no checkpoint.
        """
        return np.random.default_rng([int(get_stream_root(self.seed, Purpose.BREEDING)), self.generation])

    def evaluate(
        self, teams: TeamsOrGenomes, policy: Forms | None = None, episodes: int = 1, reference: Controller | None = None
    ) -> Evaluation:
        """Evaluate teams in the training episodes of this generation, and add the cost to `rollouts`.

        Args:
            teams: A list of teams, or genomes of shape (teams, agents, genes).
            policy: The policy form of the genomes, as in `ccea.evaluate`.
            episodes: The number of episodes per team.
            reference: The team in which no agent explores, for methods such as `CLEAN`.

        Returns:
            The teams' G, their fitness under the trial's shaping method, and their metrics.

        Raises:
            ValueError: If `episodes` is not a positive integer, or the teams do not fit the domain.
        """
        episode_count = check_integer("episodes", episodes, 1, 10**9)
        context = EvaluationContext(
            self.domain, self.seed, Purpose.TRAINING, self.generation, episode_count, self.threads
        )
        evaluation = evaluate_teams(context, self.shaping, teams, policy, reference, self.pool, self.memory)
        self.rollouts += evaluation.rollouts
        self.note_fitness(evaluation.fitness)
        self.method_traces |= evaluation.traces
        return evaluation

    def update_shaping(self, notes: Memory) -> None:
        """Let the shaping method learn from a generation, and keep its traces. `evaluate` does this itself.

        Args:
            notes: The arrays that the method passed to `Batch.note`.
        """
        if notes or self._shaping_learns:
            self.method_traces |= update_memory(self.shaping, self.memory, notes, self.seed, self.generation)

    def validate(self, teams: TeamsOrGenomes, policy: Forms | None = None) -> Floats:
        """Evaluate teams in the validation episodes, and add the cost to `rollouts`.

        These episodes are the same in every generation, so use their scores to select the best team.

        Args:
            teams: A list of teams, or genomes of shape (teams, agents, genes).
            policy: The policy form of the genomes, as in `ccea.evaluate`.

        Returns:
            Each team's mean G, (teams,).
        """
        episode_count = self.learner.validation_episodes
        context = EvaluationContext(self.domain, self.seed, Purpose.VALIDATION, 0, episode_count, self.threads)
        evaluation = evaluate_teams(context, G(), teams, policy, None, self.pool, {})
        self.rollouts += evaluation.rollouts
        return evaluation.scores

    @cached_property
    def validation_keys(self) -> Floats:
        """The random keys of the validation episodes. A deterministic run has one."""
        episode_count = self.learner.validation_episodes if self._is_stochastic else 1
        return EpisodeKeyStream(self.seed, Purpose.VALIDATION).generate_keys(episode_count)

    def record(self, name: str, values: ArrayLike) -> None:
        """Append this generation's entry to a trace. In generations without an entry, the trace is NaN.

        Args:
            name: The trace's key in `Result.traces`.
            values: A number or an array, with the same shape in every generation.

        Raises:
            ValueError: If `name` is reserved, or the shape differs from that of earlier entries.
        """
        self._series.add_to_trace(name, values, self._trace_index)
        self.latest_traces[name] = values

    def note_fitness(self, fitness: NDArray[np.floating]) -> None:
        """Store a checksum of `fitness` in generations 1, 2, 4, 8, ..., so that a campaign detects edited code.

        Args:
            fitness: Fitness values or rewards of any shape. Only the first call in a generation counts.
        """
        generation = self.generation + 1
        has_checksum = self.checksums and self.checksums[-1][0] == generation
        if generation.bit_count() == 1 and not has_checksum:
            values = fitness.ravel().astype(float)
            weights = 1 + np.arange(len(values)) * 0.618 % 1  # unequal, so that a permutation changes the sum
            self.checksums.append((generation, float((weights * values).sum()), float(np.abs(values).sum())))

    @property
    def finished(self) -> bool:
        """Whether the budget is exhausted."""
        return self.share_done >= 1

    @property
    def share_done(self) -> float:
        """The fraction of the budget that has been used, in [0, 1]."""
        return self._budget.compute_progress(self.generation, self.rollouts)

    def step(self) -> None:
        """Call `learn`, test the best team if it may have changed, and extend the learning curve.

        Raises:
            ValueError: If the budget is in rollouts only, and `learn` counted none.
        """
        start_time = time.perf_counter() - get_compile_seconds()
        self._trace_index, self.method_traces, self.latest_traces = self.generation, {}, {}
        is_unchanged = self.learn() is False
        for name, values in self.method_traces.items():
            self.record(name, values)
        if not is_unchanged or not self.generation:
            self.score = self._compute_best_score()
        self.generation += 1
        self.seconds += time.perf_counter() - get_compile_seconds() - start_time
        self._series.add_generation(self.score, self.rollouts, self.seconds)
        if self._budget.generations is None and not self.rollouts:
            raise ValueError("the budget is in rollouts, but a generation counted none: add them to trial.rollouts")

    def _compute_best_score(self) -> float:
        """Return the best team's mean G in the test episodes."""
        return self.test().score

    @cached_property
    def _test_keys(self) -> Floats:
        return EpisodeKeyStream(self.seed, Purpose.TEST).generate_keys(self.learner.test_episodes)

    @cached_property
    def _test_simulator(self) -> Simulator:
        episode_count = len(self._test_keys) if self._is_stochastic else 1
        return Simulator(
            self.domain, self.domain.world(self.seed), WIDTH * count_chunk_blocks(self.domain, episode_count)
        )

    def test(self, metrics: bool = False, team: Controller | None = None) -> HeldOutResult:
        """Evaluate one team in the test episodes, which are never used for selection and are not counted as cost.

        Args:
            metrics: Whether to compute the domain's metrics too.
            team: The team to test; by default the best team.

        Returns:
            A named tuple of `score` and `metrics`, both averaged over the episodes.
        """
        simulator, controller = self._test_simulator, self.team if team is None else team
        is_stochastic = simulator.spec.stochastic or not getattr(controller, "noiseless", False)
        keys = self._test_keys if is_stochastic else self._test_keys[:1]
        scores, episode_metrics = run_episodes(simulator, controller.policy(self.domain), keys, metrics)
        mean_metrics = {name: float(values.mean(dtype=float)) for name, values in episode_metrics.items()}
        return HeldOutResult(float(self.domain.combine(scores).mean(dtype=float)), mean_metrics)

    def result(self) -> Result:
        """Test the best and the last team, and summarise the run so far.

        Returns:
            The teams, their scores and metrics, the learning curve and the traces.

        Raises:
            ValueError: If the best team no longer has the recorded `score`, or a trace has surplus entries.
        """
        team, traces = self._attach_seed(self.team), self._series.to_arrays()
        check_trained_policy(self.domain, team.policy(self.domain), self.seed, getattr(team, "noiseless", False))
        best_test = self.test(metrics=True)
        if not math.isclose(best_test.score, self.score, rel_tol=1e-5, abs_tol=1e-9):
            raise ValueError(
                f"the best team scores {best_test.score:.6g}; expected its recorded score, {self.score:.6g}. Either "
                f"its genomes changed although learn() returned False, or its episodes are not reproducible"
            )
        curve, rollouts, seconds = traces.pop("curve"), traces.pop("rollouts"), traces.pop("seconds")
        last_team = self._attach_seed(self.last_team)
        last_test = best_test if last_team == team else self.test(metrics=True, team=last_team)
        return Result(
            team=team,
            score=self.score,
            metrics=best_test.metrics,
            curve=curve,
            rollouts=rollouts.astype(np.int64),
            seconds=seconds,
            traces=traces,
            memory=flatten_memory(self.memory),
            last_team=last_team,
            last_score=last_test.score,
            last_metrics=last_test.metrics,
        )

    def _attach_seed(self, team: Any) -> Any:
        """Return `team` with the trial's seed, so that `rollout` runs it in the world in which it was scored."""
        if isinstance(team, Team) and team.seed != self.seed:
            return Team.build(team.architecture, team.genomes, self.seed)
        return team

    def checkpoint(self) -> Arrays:
        """Collect the complete state of the trial.

        Returns:
            Named arrays, from which `restore` makes a new trial with the same settings continue identically.

        Raises:
            ValueError: If `state` returns a reserved name, or a value that is not a numeric array.
        """
        base_arrays = {f"memory.{name}": values for name, values in flatten_memory(self.memory).items()}
        base_arrays |= {f"series.{name}": values for name, values in self._series.to_arrays().items()}
        base_arrays["checksums"] = np.reshape(self.checksums, (-1, 3))
        state = {name: np.asarray(values) for name, values in self.state().items()}
        for name, values in state.items():
            if name in (*base_arrays, "header", "file"):
                raise ValueError(f"state() cannot hold {name!r}: checkpoints reserve that name")
            if values.dtype.hasobject:
                raise ValueError(f"state() cannot hold {name!r}: expected a numeric array; got dtype {values.dtype}")
        return state | base_arrays

    def restore(self, arrays: Arrays) -> None:
        """Resume from a checkpoint.

        Args:
            arrays: A dict returned by `checkpoint` of a trial with the same settings and seed.
        """
        series = select_by_prefix("series.", arrays)
        restore_memory(self.memory, select_by_prefix("memory.", arrays))
        self.checksums = [tuple(row) for row in arrays["checksums"]]
        self._series, self.generation = Series(series), len(series["curve"])
        self._trace_index = self.generation - 1
        self.score = float(series["curve"][-1])
        self.rollouts, self.seconds = int(series["rollouts"][-1]), float(series["seconds"][-1])
        prefixes = ("series.", "memory.")
        self.load_state(
            {name: values for name, values in arrays.items() if name != "checksums" and not name.startswith(prefixes)}
        )


class Learner(Settings):
    """The settings of a training algorithm: the base class of `CCEA`, `DQN`, `QLearning` and `PPO`.

    A subclass declares its settings as fields, and implements `trial`.
    """

    #: The settings that do not affect any generation's outcome, so a stored run can resume with other values.
    limits: ClassVar = ("generations", "rollouts", "memory_limit")
    #: The budget in generations if neither `generations` nor `rollouts` is set.
    usual_generations: ClassVar[int] = 1000
    #: The budget in generations. If neither budget is set, it is 1,000; 16,000 for `DQN`, and 200 for `PPO`.
    generations: Count | None = None
    #: The budget in rollouts. The run ends with the generation that reaches it.
    rollouts: Annotated[Integer, Field(ge=1, le=2**53)] | None = None
    #: The number of fixed episodes on which the best team is selected, in a stochastic domain.
    validation_episodes: Count = 32
    #: The number of held-out episodes on which the best team's score is reported, in a stochastic domain.
    test_episodes: Count = 64
    #: The memory limit in gigabytes. A run that is estimated to need more raises `ValueError` before it starts.
    memory_limit: Positive = 8.0

    @abstractmethod
    def trial(self, domain: Domain, shaping: Shaping, seed: int, threads: int = 1) -> Trial:
        """Create a trial.

        Args:
            domain: The task.
            shaping: The credit assignment method.
            seed: The seed of all random streams.
            threads: The number of threads that the trial may use.

        Returns:
            A new trial at generation 0.
        """

    @property
    def budget(self) -> Budget:
        """The limits on generations and rollouts, with the default applied if neither is set."""
        return Budget(self.generations or (None if self.rollouts else self.usual_generations), self.rollouts)

    def check(self, domain: Domain, shaping: Shaping, threads: int = 1) -> None:
        """Check that a run is possible, without starting it.

        Args:
            domain: The task.
            shaping: The credit assignment method.
            threads: The number of threads of the run.

        Raises:
            TypeError: If `domain` is not a `Domain`, or `shaping` is not a `Shaping`.
            ValueError: If the learner, the domain and the method are incompatible, or `memory_limit` is too low.
        """
        check_domain_and_shaping(domain, shaping)
        check_integer("threads", threads, 1, MAX_THREADS)
        self.check_memory(self.memory_needs(domain, shaping, threads))

    def memory_needs(self, domain: Domain, shaping: Shaping, threads: int = 1) -> dict[str, int]:
        """Estimate the memory of a run.

        Args:
            domain: The task.
            shaping: The credit assignment method.
            threads: The number of threads of the run.

        Returns:
            The bytes of each large allocation, keyed by a description for error messages.
        """
        return {}

    def checkpoint_bytes(self, domain: Domain, shaping: Shaping) -> int:
        """Estimate the size of a trial's checkpoint.

        Args:
            domain: The task.
            shaping: The credit assignment method.

        Returns:
            The approximate size in bytes.
        """
        return 0

    @property
    def usual_seed(self) -> int:
        """The seed that `run` uses by default."""
        return 0

    def check_memory(self, needs: Mapping[str, int]) -> None:
        """Compare a memory estimate with `memory_limit`.

        Args:
            needs: The bytes of each allocation, as returned by `memory_needs`.

        Raises:
            ValueError: If their sum exceeds `memory_limit`.
        """
        if sum(needs.values()) > self.memory_limit * 1e9:
            sizes = " and ".join(f"{size / 1e9:.3g} GB for {name}" for name, size in needs.items() if size)
            raise ValueError(
                f"the run needs {sizes}, above memory_limit={self.memory_limit:g} GB: reduce its size, or increase "
                f"memory_limit"
            )

    def run(
        self,
        domain: Domain,
        shaping: Shaping | Callable[..., Any] | None = None,
        *,
        seed: int | None = None,
        threads: int = 1,
        progress: bool | None = None,
        callback: Callable[[Trial], bool | None] | None = None,
    ) -> Result:
        """Train a team on `domain`.

        Ctrl-C or a notebook's stop button raises `KeyboardInterrupt` at the end of the current generation, and
        `ccea.get_interrupted_result()` then returns the result so far. A second interrupt takes effect immediately.

        Args:
            domain: The task.
            shaping: The credit assignment method, or a function from a `Batch` to fitness; `G()` by default.
            seed: The seed of all random streams; 0 by default.
            threads: The maximum number of threads. The run uses fewer if that is faster, or if there are fewer cores.
                It does not affect the result. For many runs, a `Campaign` is faster.
            progress: Whether to show a progress bar. By default it shows in terminals and notebooks.
            callback: A function that receives the `Trial` after each generation. The run stops if it returns true.

        Returns:
            The best team, its score and metrics, and the learning curve.

        Raises:
            TypeError: If `domain` or `shaping` has the wrong type.
            ValueError: If an argument is out of range, or `check` fails.

        Example:
            >>> import ccea
            >>> from domains import RoverDomain
            >>> from fitness_shaping import D
            >>> result = ccea.CCEA(generations=5).run(RoverDomain(rovers=2, steps=5), D(), progress=False)
            >>> len(result.curve)
            5
        """
        method: Shaping = as_shaping(shaping)
        self.check(domain, method, threads)
        trial = self.trial(domain, method, check_seed(self.usual_seed if seed is None else seed), int(threads))
        with (
            ThreadPoolExecutor(max(trial.threads - 1, 1)) as pool,
            show_progress_bar(1, 0, method.label, progress) as progress_bar,
            guard_interrupts() as guard,
        ):
            trial.pool = pool if limit_threads(trial.threads) > 1 else None
            is_consistent = False
            try:
                while not trial.finished:
                    is_consistent, guard.is_deferring = False, trial.generation > 0
                    trial.step()
                    is_consistent, guard.is_deferring = True, False
                    if progress_bar:
                        status = f"generation {trial.generation}, G = {trial.score:.4g}"
                        progress_bar.set_postfix_str(status, refresh=False)
                        progress_bar.update(trial.share_done - progress_bar.n)
                    should_stop = callback and callback(trial)
                    if guard.is_pending:
                        raise KeyboardInterrupt
                    if should_stop:
                        break
            except KeyboardInterrupt as interrupt:
                trial.pool = None
                keep_interrupted_result(interrupt, cache(trial.result) if is_consistent else None)
                raise
        return trial.result()
