"""The tasks that workers execute: training a trial for one time slice, or checking a stored one. None uses files."""

import time
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from logging import LogRecord
from typing import Any
from uuid import uuid4

from ccea import files
from ccea.campaign import logs
from ccea.campaign.pickling import unpickle_settings
from ccea.campaign.replay import find_replay_difference
from ccea.learners.contract import Trial
from ccea.storage.directory import TrialKey, TrialRecord, encode_trial_file
from ccea.storage.retest import find_test_difference
from domains.lanes import get_compile_seconds


@dataclass(frozen=True)
class TaskResult:
    """The result of a `WorkerTask`. If the task failed, it has only `traceback` and `log_records`."""

    trial_file: bytes = b""
    checkpoint: bytes = b""
    generations: int = 0
    #: The fraction of the budget that is spent.
    progress: float = 0.0
    #: G of the best team so far.
    score: float = 0.0
    #: The wall-clock duration of the slice, without compilation.
    worker_seconds: float = 0.0
    #: How a replay differed from the stored trial. Empty if it did not.
    difference: str = ""
    traceback: str = ""
    log_records: list[LogRecord] = field(default_factory=list)


@dataclass(frozen=True)
class WorkerTask(ABC):
    """A picklable unit of work on one trial."""

    key: TrialKey
    #: The learner, domain and shaping method. They are pickled by value, so workers need not import users' classes.
    pickled_settings: bytes
    #: The process that receives the log records.
    driver_id: str = field(default_factory=logs.get_process_id, kw_only=True)
    #: Makes each submission unique. For an identical task, Dask returns its cached result, even a failure.
    attempt_id: str = field(default_factory=lambda: uuid4().hex, kw_only=True)

    def create_trial(self) -> Trial:
        """Return the trial at generation 0."""
        learner, domain, shaping = unpickle_settings(self.pickled_settings)
        trial: Trial = learner.trial(domain, shaping, self.key.seed)
        return trial

    @abstractmethod
    def run(self) -> TaskResult:
        """Execute the task in this process."""


@dataclass(frozen=True)
class TrainingTask(WorkerTask):
    """Trains for about `slice_seconds`, from `checkpoint` or else from generation 0."""

    #: The header entries of the trial's files: labels, seed, settings and code digest.
    identity: dict[str, Any]
    checkpoint: bytes | None
    slice_seconds: float

    def run(self) -> TaskResult:
        start_time = time.perf_counter() - get_compile_seconds()
        trial = self.create_trial()
        deadline = time.monotonic() + self.slice_seconds
        if self.checkpoint is not None:
            try:
                trial.restore(files.decode_archive("checkpoint", self.checkpoint)[1])
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(
                    "the trial's file in checkpoints/ is damaged; delete it to restart the trial"
                ) from error
        while not trial.finished:
            trial.step()
            if time.monotonic() > deadline:
                break
        state = trial.checkpoint()
        trial_file = encode_trial_file(self.identity, trial.result(), state["checksums"])
        checkpoint = files.encode_archive("checkpoint", self.identity, state)
        worker_seconds = max(time.perf_counter() - get_compile_seconds() - start_time, 0.0)
        return TaskResult(trial_file, checkpoint, trial.generation, trial.share_done, trial.score, worker_seconds)


@dataclass(frozen=True)
class WarmUpTask(WorkerTask):
    """Runs one generation and a test, which compiles the trial's kernels, and discards the result."""

    def run(self) -> TaskResult:
        trial = self.create_trial()
        trial.step()
        trial.result()
        return TaskResult()


@dataclass(frozen=True)
class ReplayTask(WorkerTask):
    """Reruns the first `generations` of a stored trial, and compares them with `record`."""

    record: TrialRecord
    generations: int

    def run(self) -> TaskResult:
        return TaskResult(difference=find_replay_difference(self.create_trial(), self.record, self.generations))


@dataclass(frozen=True)
class RetestTask(WorkerTask):
    """Tests the team of a stored trial again, and compares with `record`. The learner is `Fixed` with that team."""

    record: TrialRecord

    def run(self) -> TaskResult:
        return TaskResult(difference=find_test_difference(self.create_trial(), self.record))


def execute_task(task: WorkerTask) -> TaskResult:
    """Run `task`, and capture its log records. An exception is returned as a traceback, and not raised."""
    with logs.capture_records(task.driver_id) as log_records:
        try:
            result = task.run()
        except Exception:
            result = TaskResult(traceback=traceback.format_exc())
    result.log_records.extend(log_records)
    return result
