"""`Campaign`: plans the trials of a study, and runs those that a results directory lacks."""

import copy
import errno
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from itertools import islice, product
from typing import Any

from ccea.analysis.results import Results
from ccea.campaign.cost_estimate import Estimate, estimate_cost
from ccea.campaign.driver import TrialJob, open_driver
from ccea.campaign.logs import open_campaign_log
from ccea.campaign.method import Method
from ccea.campaign.monitoring import TrialProgress, mark_as_running, open_monitor
from ccea.campaign.pickling import pickle_by_value
from ccea.campaign.resume_checks import check_stored_trials
from ccea.campaign.warm_up import warm_up_cache
from ccea.files import PathLike
from ccea.learners.contract import Learner
from ccea.learners.evolution.coevolution import CCEA
from ccea.learners.fixed import Fixed
from ccea.learners.interruption import keep_interrupted_result
from ccea.rollouts.threads import count_usable_cores
from ccea.storage.axes import label_variants
from ccea.storage.directory import AXES, BASELINE_SHAPING, ResultsDirectory, TrialKey
from ccea.storage.manifest import (
    CellLabels,
    Variant,
    list_planned_trials,
    make_empty_manifest,
    make_provenance,
    merge_campaign,
)
from ccea.storage.trials import RESERVED_COLUMNS
from domains import Controller, Domain
from domains.checking import ensure_checked
from domains.engine.streams import check_seed
from domains.validation import check_instance, check_integer, check_number, format_mismatch
from fitness_shaping import G, Shaping

MAX_TRIALS = 1_000_000
_MAX_WORKERS = 100_000
#: The assumed size of an executor, if `workers` is not passed.
_DEFAULT_EXECUTOR_WORKERS = 256
#: A checkpoint is encoded, pickled, sent and unpickled in both directions, and a second one is queued per worker.
_CHECKPOINT_COPIES = 8


class CampaignError(RuntimeError):
    """Some trials of a campaign failed.

    Args:
        message: The number of failures, and the first traceback.
        results: All trials of the campaign. Its `failures` has the tracebacks.
    """

    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results


class Campaign:
    """A study with one trial for every combination of domain, shaping method, learner and seed.

    Each of `domains`, `shapings`, `learners` and `baselines` is one value, a list, a `sweep`, or a dict from labels to
    values or sweeps.

    Args:
        domains: The domains.
        shapings: The shaping methods; `G()` by default. A `Method` runs with its own learner only.
        learners: The learners; `CCEA()` by default.
        seeds: The number of seeds, counted from 0, or the seeds themselves. A seed gives all methods the same worlds.
        baselines: Fixed teams, hand-coded or learned, which are scored on the first learner's test episodes.

    Raises:
        TypeError: If an axis contains a value of the wrong type.
        ValueError: If labels collide, a combination cannot run, or a `Method` was tuned on one of `seeds`.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from ccea import CCEA, Campaign
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D, G
        >>> campaign = Campaign(RoverDomain(steps=10), [G(), D()], CCEA(generations=3), seeds=2)
        >>> with TemporaryDirectory() as directory:
        ...     print(campaign.run(directory).progress())
        4 of 4 trials finished
    """

    def __init__(
        self,
        domains: Any,
        shapings: Any = None,
        learners: Any = None,
        seeds: int | Iterable[int] = 10,
        baselines: Any = (),
    ) -> None:
        #: The variants, by axis and label.
        self.axes = {
            "domain": label_variants("domains", domains, Domain),
            "shaping": label_variants("shapings", G() if shapings is None else shapings, Shaping, Method),
            "learner": label_variants("learners", CCEA() if learners is None else learners, Learner),
        }
        if empty_axes := [axis for axis in AXES if not self.axes[axis]]:
            raise ValueError(f"a campaign needs at least one {empty_axes[0]}")
        methods = {
            label: variant.value for label, variant in self.axes["shaping"].items() if isinstance(variant.value, Method)
        }
        #: The domain, shaping and learner labels of each combination.
        self.cells = self._build_cells(methods, has_learners=learners is not None)
        self._add_baselines(label_variants("baselines", baselines, Controller))
        if not isinstance(seeds, Iterable):
            seeds = range(check_integer("seeds", seeds, 1, MAX_TRIALS))
        #: The distinct seeds, in the order passed.
        self.seeds = list(dict.fromkeys(map(check_seed, islice(seeds, MAX_TRIALS + 1))))
        self._check_seeds(methods)
        self._check_cells()

    def _build_cells(self, methods: dict[str, Method], has_learners: bool) -> list[CellLabels]:
        """Return the cells. The shaping method and learner of each `Method` move to their axes, under its label."""
        shapings, learners = self.axes["shaping"], self.axes["learner"]
        shared_learners = list(learners)
        if len(methods) == len(shapings):
            if has_learners:
                raise ValueError("learners has no effect, since every method has its own learner: omit it")
            learners.clear()
        for label, method in methods.items():
            if label in learners:
                raise ValueError(f"the method {label!r} has the label of a learner; give it a distinct label")
            shapings[label], learners[label] = Variant(method.shaping), Variant(method.learner)
        return [
            (domain, shaping, learner)
            for domain, shaping in product(self.axes["domain"], shapings)
            for learner in ([shaping] if shaping in methods else shared_learners)
        ]

    def _add_baselines(self, baselines: dict[str, Variant]) -> None:
        episodes = next(iter(self.axes["learner"].values())).value.test_episodes
        for label, baseline in baselines.items():
            if label in self.axes["learner"] or label in self.axes["shaping"]:
                raise ValueError(f"the baseline {label!r} has the label of a method or learner; give it a distinct one")
            self.axes["learner"][label] = Variant(Fixed(team=baseline.value, test_episodes=episodes), baseline.swept)
            self.axes["shaping"][BASELINE_SHAPING] = Variant(G())
            self.cells += [(domain, BASELINE_SHAPING, label) for domain in self.axes["domain"]]

    def _check_seeds(self, methods: dict[str, Method]) -> None:
        if not 0 < len(self.cells) * len(self.seeds) <= MAX_TRIALS:
            raise ValueError(
                f"a campaign must have 1 to {MAX_TRIALS:,} trials; got {len(self.cells):,} combinations times "
                f"{len(self.seeds):,} seeds"
            )
        for label, method in methods.items():
            if reused_seeds := set(method.tuning_seeds) & set(self.seeds):
                raise ValueError(
                    f"{label!r} was tuned on seed {min(reused_seeds)}, which would bias its results: use other seeds"
                )

    def _check_cells(self) -> None:
        for cell in self.cells:
            learner, domain, shaping = self._get_settings(cell)
            try:
                learner.check(domain, shaping)
                learner.check_memory(self._estimate_memory(cell))
            except ValueError as error:
                raise ValueError(f"{' / '.join(cell)}: {error}") from None
        for label, variant in self.axes["domain"].items():
            if conflicts := set(variant.value.spec.metrics) & set(RESERVED_COLUMNS):
                raise ValueError(
                    f"{label}: the metric {min(conflicts)!r} has the name of a column of the results; rename it"
                )
            ensure_checked(variant.value)

    def _get_settings(self, cell: CellLabels) -> tuple[Learner, Domain, Shaping]:
        domain, shaping, learner = (self.axes[axis][label].value for axis, label in zip(AXES, cell, strict=True))
        return learner, domain, shaping

    def _estimate_memory(self, cell: CellLabels) -> dict[str, int]:
        """Return the bytes that one trial needs in its worker and in the driver, by purpose."""
        learner, domain, shaping = self._get_settings(cell)
        transfer_bytes = _CHECKPOINT_COPIES * learner.checkpoint_bytes(domain, shaping)
        return learner.memory_needs(domain, shaping) | {"checkpoints in transit": transfer_bytes}

    def _estimate_max_trial_bytes(self) -> int:
        return max(sum(self._estimate_memory(cell).values()) for cell in self.cells)

    def _resolve_worker_count(self, workers: int | None, executor: Executor | None = None) -> int:
        """Return `workers` if passed. The local default is one per core, limited by the available memory."""
        import psutil

        if workers is not None:
            return check_integer("workers", workers, 1, _MAX_WORKERS)
        if executor is not None:
            return _DEFAULT_EXECUTOR_WORKERS
        max_concurrent_trials = psutil.virtual_memory().available // max(self._estimate_max_trial_bytes(), 1)
        return max(min(count_usable_cores(), max_concurrent_trials), 1)

    def _resolve_slice_seconds(self, slice_seconds: float | None) -> float:
        if slice_seconds is None:
            settings = map(self._get_settings, self.cells)
            return max(5.0, *(learner.checkpoint_bytes(domain, shaping) / 5e6 for learner, domain, shaping in settings))
        if check_number("slice_seconds", slice_seconds) < 0:
            raise ValueError(format_mismatch("slice_seconds", "at least 0", slice_seconds))
        return slice_seconds

    def estimate(self, workers: int | None = None) -> Estimate:
        """Estimate the cost of a complete run from a short trial of each combination.

        Args:
            workers: The number of worker processes, with the same default as in `run`.

        Returns:
            The time, memory and disk space. Printing it gives a one-line summary.
        """
        cells = [self._get_settings(cell) for cell in self.cells]
        return estimate_cost(cells, self.seeds, self._resolve_worker_count(workers), self._estimate_max_trial_bytes())

    def run(
        self,
        folder: PathLike,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        slice_seconds: float | None = None,
        callback: Callable[[TrialProgress], Any] | None = None,
    ) -> Results:
        """Run the trials that are not yet finished in `folder`.

        After a `KeyboardInterrupt`, `ccea.get_interrupted_result()` returns the trials as stored so far.

        Args:
            folder: The results directory. Running again resumes or extends the trials in it.
            workers: The number of local processes; by default one per usable core, limited by the available memory.
                With an `executor`, the number of its workers.
            executor: Runs the trials instead of local processes, such as Dask's `client.get_executor()`.
            progress: Whether to show a progress bar. By default it shows on a terminal and in a notebook.
            slice_seconds: How long a trial runs between checkpoints. The default is 5, or one second per 5 MB of a
                checkpoint that is larger than 25 MB.
            callback: A function that receives a `TrialProgress` after each time slice of each trial has been stored. It
                runs in the calling thread, and its return value is ignored. If it raises, the campaign stops.

        Returns:
            The trials of this campaign. `Results.load` also gives those of other campaigns in `folder`.

        Raises:
            CampaignError: If any trial failed. The other trials are finished first.
            ValueError: If `folder` has results of other settings, code or data under one of the campaign's labels.
            RuntimeError: If another campaign is running in `folder`.
            OSError: If the disk is full, or the connection to a Dask scheduler is lost.
        """
        if executor is not None:
            check_instance(
                "executor", executor, Executor, "a concurrent.futures.Executor, such as client.get_executor()"
            )
        if callback is not None:
            check_instance("callback", callback, Callable, "a function that takes a TrialProgress")
        slice_seconds = self._resolve_slice_seconds(slice_seconds)
        worker_count = self._resolve_worker_count(workers, executor)
        directory = ResultsDirectory(folder)
        keys = [
            TrialKey(domain, shaping, learner, seed) for domain, shaping, learner in self.cells for seed in self.seeds
        ]
        try:
            with directory.acquire_lock(), mark_as_running(directory):
                all_results = self._run_unfinished(
                    directory, keys, executor, worker_count, progress, slice_seconds, callback
                )
        except KeyboardInterrupt as interrupt:
            has_results = directory.manifest_path.exists()
            keep_interrupted_result(interrupt, partial(self._load_results, directory, keys) if has_results else None)
            raise
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise OSError(
                error.errno,
                f"The disk of {directory.root} is full. Finished trials are kept: free some space, and run again",
            ) from None
        results = self._select_campaign_trials(all_results, keys)
        if results.failures:
            key, traceback = next(iter(results.failures.items()))
            summary = f"{len(results.failures)} of {len(keys)} trials failed, and will be retried by the next run."
            raise CampaignError(f"{summary} The first is {key}:\n{traceback}", results)
        return results

    def _select_campaign_trials(self, all_results: Results, keys: list[TrialKey]) -> Results:
        results = all_results.only(keys)
        results.known_domains = {label: variant.value for label, variant in self.axes["domain"].items()}
        return results

    def _load_results(self, directory: ResultsDirectory, keys: list[TrialKey]) -> Results:
        """Load the trials among `keys` that the manifest has. An early interrupt precedes their addition to it."""
        all_results = Results.load(directory.root)
        planned_keys = set(all_results.keys)
        return self._select_campaign_trials(all_results, [key for key in keys if key in planned_keys])

    def _run_unfinished(
        self,
        directory: ResultsDirectory,
        keys: list[TrialKey],
        executor: Executor | None,
        worker_count: int,
        show_progress: bool | None,
        slice_seconds: float,
        callback: Callable[[TrialProgress], Any] | None,
    ) -> Results:
        """Run the unfinished trials among `keys` in the locked `directory`, and return all trials in it."""
        if not directory.manifest_path.exists() and directory.has_any_trial():
            raise ValueError(
                f"{directory.root} holds trials but no {directory.manifest_path.name}, so their settings are unknown; "
                f"use a new results directory"
            )
        stored_manifest = directory.read_manifest() if directory.manifest_path.exists() else make_empty_manifest()
        manifest = copy.deepcopy(stored_manifest)
        merge_campaign(manifest, self.axes, keys, list(filter(directory.has_trial, list_planned_trials(manifest))))
        results = Results(directory, manifest, list_planned_trials(manifest))
        pickled_settings = {cell: pickle_by_value(self._get_settings(cell)) for cell in self.cells}
        jobs = self._create_jobs(results, keys, pickled_settings)
        with open_driver(executor, worker_count, len(keys)) as driver:
            if executor is None and min(worker_count, len(keys)) > 1:
                warm_up_cache(driver.executor, manifest, pickled_settings, self.seeds[0])
            check_stored_trials(driver, self.axes, stored_manifest, manifest, results.outcomes)
            directory.write_manifest(manifest)
            if jobs:
                with (
                    open_campaign_log(directory.log_path) as log_to_file,
                    open_monitor(directory, jobs, len(keys), show_progress, callback) as monitor,
                ):
                    log_to_file(f"running {len(jobs)} of {len(keys)} trials")
                    for job in driver.run_jobs(jobs, directory, slice_seconds, monitor.report_slice):
                        log_to_file(f"finished {job.key} after {job.generations} generations")
        results.reload(job.key for job in jobs)
        results.write_table()
        return results

    def _create_jobs(
        self, results: Results, keys: list[TrialKey], pickled_settings: dict[CellLabels, bytes]
    ) -> list[TrialJob]:
        """Return a job per unfinished trial, ordered by seed so that methods can be compared during the run."""
        for key, stored_record in results.outcomes.items():
            if key[:3] in pickled_settings and stored_record.compute_progress(results.budget(key), 1) >= 1:
                raise ValueError(
                    f"The trial of {key} has run {stored_record.generations} generations, which is past the new "
                    f"budget. Use a new label or directory, or truncate the curves with Results.until."
                )
        provenance = {cell: make_provenance(results.manifest, cell) for cell in self.cells}
        jobs = []
        for key in sorted(keys, key=lambda key: key.seed):
            record = results.outcomes.get(key)
            if (progress := record.compute_progress(results.budget(key)) if record else 0.0) < 1:
                identity, generations = key._asdict() | provenance[key[:3]], record.generations if record else 0
                jobs.append(TrialJob(key, pickled_settings[key[:3]], identity, record, generations, progress))
        return jobs
