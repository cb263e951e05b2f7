"""Reports a campaign's progress: to the user's callback, to the progress bar, and to `ccea status`."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccea import files
from ccea.campaign.driver import TrialJob
from ccea.campaign.worker import TaskResult
from ccea.learners.progress import show_progress_bar
from ccea.storage.activity import format_time_left, write_activity
from ccea.storage.directory import ResultsDirectory, TrialKey
from ccea.storage.manifest import CellLabels

#: The remaining time is estimated and written at most this often.
_ESTIMATE_INTERVAL_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class TrialProgress:
    """The state of one trial after a time slice, which the callback of `Campaign.run` receives.

    Its scalar attributes have the same names as in `Trial`, so the same callback also works with `Learner.run`.
    """

    #: The labels `domain`, `shaping` and `learner` of the trial, and its `seed`.
    key: TrialKey
    #: The number of completed generations.
    generation: int
    #: The number of rollouts so far, excluding test episodes.
    rollouts: int
    #: The training time so far in seconds.
    seconds: float
    #: G of the best team so far, averaged over the test episodes.
    score: float
    #: The fraction of the trial's budget that has been used, in [0, 1].
    share_done: float
    #: The domain's metrics for the best team so far, by name.
    metrics: dict[str, float]
    #: One entry per generation of this slice: `"generation"`, `"rollouts"`, `"seconds"` and `"score"`.
    history: dict[str, NDArray[Any]] = field(repr=False)
    #: The trial's traces in the same generations, each of shape (generations, ...).
    traces: dict[str, NDArray[np.float64]] = field(repr=False)

    @property
    def seed(self) -> int:
        """The seed of the trial."""
        return self.key.seed

    @property
    def finished(self) -> bool:
        """Whether the budget is exhausted."""
        return self.share_done >= 1


def _make_trial_progress(job: TrialJob, result: TaskResult) -> TrialProgress:
    """Return the progress in `result`, with the generations that `job` does not have yet."""
    header, arrays = files.decode_archive("trial", result.trial_file)
    history = {"generation": np.arange(1, result.generations + 1), "score": arrays["curve"]}
    history |= {name: arrays[name] for name in ("rollouts", "seconds")}
    return TrialProgress(
        key=job.key,
        **{name: values[-1].item() for name, values in history.items()},
        share_done=result.progress,
        metrics=header["metrics"],
        history={name: values[job.generations :] for name, values in history.items()},
        traces={name: values[job.generations :] for name, values in files.select_by_prefix("trace.", arrays).items()},
    )


class TimeEstimator:
    """Estimates the remaining wall-clock time. Each cell has its own cost per trial, since methods differ in cost."""

    def __init__(self, jobs: list[TrialJob]) -> None:
        #: By cell, in trials: the work that remains, and the work that this run has measured.
        self._remaining: dict[CellLabels, float] = defaultdict(float)
        self._measured: dict[CellLabels, float] = defaultdict(float)
        #: By cell: the workers' time for the measured work.
        self._worker_seconds: dict[CellLabels, float] = defaultdict(float)
        #: The remaining fraction of each trial that has reported, and is unfinished.
        self._running: dict[TrialKey, float] = {}
        for job in jobs:
            self._remaining[job.key[:3]] += 1 - job.progress

    def add_slice(self, key: TrialKey, old_progress: float, new_progress: float, worker_seconds: float | None) -> None:
        """Record that a trial advanced. `worker_seconds` is `None` if it failed, which removes its remaining work."""
        self._remaining[key[:3]] -= new_progress - old_progress
        if worker_seconds is not None:
            self._measured[key[:3]] += new_progress - old_progress
            self._worker_seconds[key[:3]] += worker_seconds
        self._running[key] = 1 - new_progress
        if new_progress >= 1:
            del self._running[key]

    def estimate_seconds_left(self, elapsed_seconds: float) -> float | None:
        """Return the estimate after `elapsed_seconds` of wall-clock time, or `None` before any measurement."""
        if not (total_seconds := sum(self._worker_seconds.values())):
            return None
        costs = {cell: self._worker_seconds[cell] / work for cell, work in self._measured.items()}
        mean_cost = sum(costs.values()) / len(costs)
        remaining_seconds = sum(work * costs.get(cell, mean_cost) for cell, work in self._remaining.items())
        # More workers do not shorten a single trial.
        longest_seconds = max((work * costs[key[:3]] for key, work in self._running.items()), default=0.0)
        return max(remaining_seconds * elapsed_seconds / total_seconds, longest_seconds)


class Monitor:
    """Receives each time slice that advances or fails a trial. It only reads, so it cannot change a result."""

    def __init__(
        self,
        directory: ResultsDirectory,
        jobs: list[TrialJob],
        trial_count: int,
        progress_bar: Any,
        callback: Callable[[TrialProgress], Any] | None,
    ) -> None:
        self._directory, self._progress_bar, self._callback = directory, progress_bar, callback
        self._counts = Counter(finished=trial_count - len(jobs))
        self._estimator = TimeEstimator(jobs)
        self._start_time = self._next_estimate_time = time.monotonic()

    def report_slice(self, job: TrialJob, result: TaskResult) -> None:
        """Report `result`. `job` still has the generations and progress from before it."""
        has_failed = bool(result.traceback)
        new_progress = 1.0 if has_failed else result.progress
        self._estimator.add_slice(job.key, job.progress, new_progress, None if has_failed else result.worker_seconds)
        if new_progress >= 1:
            self._counts["failed" if has_failed else "finished"] += 1
        now = time.monotonic()
        seconds_left = None
        if self._progress_bar or now >= self._next_estimate_time:
            seconds_left = self._estimator.estimate_seconds_left(now - self._start_time)
        if now >= self._next_estimate_time:
            write_activity(self._directory, seconds_left)
            self._next_estimate_time = now + _ESTIMATE_INTERVAL_SECONDS
        if self._progress_bar:
            parts = [format_time_left(seconds_left), *(f"{count} {name}" for name, count in self._counts.items())]
            if not has_failed:
                parts += [
                    f"generation {result.generations}",
                    f"G = {result.score:.4g} ({job.key.shaping}, seed {job.key.seed})",
                ]
            self._progress_bar.set_postfix_str(", ".join(parts), refresh=False)
            self._progress_bar.update(new_progress - job.progress)
        if self._callback and not has_failed:
            self._callback(_make_trial_progress(job, result))


@contextmanager
def open_monitor(
    directory: ResultsDirectory,
    jobs: list[TrialJob],
    trial_count: int,
    show_progress: bool | None,
    callback: Callable[[TrialProgress], Any] | None,
) -> Iterator[Monitor]:
    """Yield a monitor of `jobs`, the unfinished ones among `trial_count` trials, and show its progress bar."""
    initial_progress = trial_count - sum(1 - job.progress for job in jobs)
    title = f"{trial_count} trials"
    with show_progress_bar(trial_count, initial_progress, title, show_progress, show_time_left=False) as progress_bar:
        yield Monitor(directory, jobs, trial_count, progress_bar, callback)


@contextmanager
def mark_as_running(directory: ResultsDirectory) -> Iterator[None]:
    """Keep `running.json` in the locked `directory` for the duration of the context."""
    write_activity(directory, None)
    try:
        yield
    finally:
        with suppress(OSError):
            directory.activity_path.unlink()
