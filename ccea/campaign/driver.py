"""The driver: submits tasks to an executor, retries those of dead workers, and stores the results."""

import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from uuid import uuid4

from ccea.campaign import logs
from ccea.campaign.pool import LocalPool
from ccea.campaign.worker import TaskResult, TrainingTask, WorkerTask, execute_task
from ccea.storage.directory import ResultsDirectory, TrialKey, TrialRecord, logger

#: A trial fails after this many consecutive attempts in which its worker died.
MAX_ATTEMPTS = 3
#: Waits poll at this interval, to detect a lost scheduler, and because Windows defers Ctrl-C during a blocking wait.
_POLL_INTERVAL_SECONDS = 0.2

Item = TypeVar("Item")


@dataclass
class TrialJob:
    """The driver's state for one unfinished trial."""

    key: TrialKey
    #: The learner, domain and shaping method, pickled by value.
    pickled_settings: bytes
    #: The header entries of its files: labels, seed, settings and code digest.
    identity: dict[str, Any]
    #: Its trial file when the campaign started, if it had one.
    initial_record: TrialRecord | None
    #: The generations in its current trial file, and the fraction of the budget that they spent.
    generations: int
    progress: float
    #: Its latest checkpoint, while it is queued for its next time slice.
    checkpoint: bytes | None = None


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Make SIGTERM unwind the stack as Ctrl-C does, unless the program has installed its own handler."""

    def raise_system_exit(signal_number: int, frame: Any) -> None:
        raise SystemExit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if installs_handler := is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, raise_system_exit)
    try:
        yield
    finally:
        if installs_handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def open_driver(executor: Executor | None, worker_count: int, trial_count: int) -> Iterator["Driver"]:
    """Yield a driver for `executor`, or for a new pool of local processes that is shut down on exit."""
    with _exit_on_sigterm():
        if executor is not None:
            yield Driver(executor, worker_count)
            return
        pool, has_succeeded = LocalPool(min(worker_count, trial_count)), False
        try:
            yield Driver(pool, worker_count)
            has_succeeded = True
        finally:
            pool.shutdown(cancel_futures=not has_succeeded)


def wait_for_result(future: Future[TaskResult]) -> TaskResult:
    """Return the result of a local pool's `future`, in a wait that Ctrl-C interrupts on every platform."""
    while not wait([future], _POLL_INTERVAL_SECONDS).done:
        pass
    return future.result()


class Driver:
    """Runs tasks on `executor`, which has `worker_count` workers."""

    def __init__(self, executor: Executor, worker_count: int) -> None:
        self.executor = executor
        #: One running and one queued task per worker, so that no worker waits for the driver.
        self._max_pending_tasks = 2 * worker_count

    def run_replays(self, tasks: list[WorkerTask]) -> Iterator[tuple[TrialKey, TaskResult]]:
        """Yield the results of `tasks` as they complete. Their log records repeat the first run's, and are dropped."""
        for task, result in self._run_tasks(deque(tasks), lambda task: task):
            yield task.key, result

    def run_jobs(
        self,
        jobs: list[TrialJob],
        directory: ResultsDirectory,
        slice_seconds: float,
        report_slice: Callable[[TrialJob, TaskResult], Any],
    ) -> Iterator[TrialJob]:
        """Run and store time slices until every job has finished or failed, and yield each job that finishes.

        `report_slice` is called after a slice that fails or adds generations is stored, and before the job is updated.
        """

        def make_training_task(job: TrialJob) -> TrainingTask:
            checkpoint, job.checkpoint = job.checkpoint, None
            if checkpoint is None and job.initial_record:
                checkpoint = directory.read_checkpoint(job.key, job.identity["settings"], job.initial_record)
            return TrainingTask(job.key, job.pickled_settings, job.identity, checkpoint, slice_seconds)

        queue = deque(jobs)
        with closing(self._run_tasks(queue, make_training_task)) as results:  # cancels tasks if `report_slice` raises
            for job, result in results:
                logs.forward_records(result.log_records)
                if result.traceback:
                    directory.write_failure(job.key, result.traceback)
                    logger.error("The trial of %s failed: %s", job.key, result.traceback.strip().splitlines()[-1])
                    report_slice(job, result)
                    continue
                # A trial that restarted without a checkpoint must not overwrite its longer trial file.
                has_caught_up = result.generations >= job.generations
                directory.write_slice(job.key, result.trial_file if has_caught_up else None, result.checkpoint)
                if result.generations > job.generations:
                    report_slice(job, result)
                    job.generations, job.progress = result.generations, result.progress
                if result.progress < 1:
                    job.checkpoint = result.checkpoint
                    queue.appendleft(job)
                else:
                    yield job

    def _run_tasks(
        self, queue: deque[Item], make_task: Callable[[Item], WorkerTask]
    ) -> Generator[tuple[Item, TaskResult], None, None]:
        """Run a task for each item of `queue`, and yield the results. The caller may add items between results."""
        pending: dict[Future[TaskResult], tuple[Item, WorkerTask]] = {}
        completed: SimpleQueue[Future[TaskResult]] = SimpleQueue()
        failed_attempts: Counter[TrialKey] = Counter()

        def submit_task(item: Item, task: WorkerTask) -> None:
            self._check_connection()
            future = self.executor.submit(execute_task, task)
            pending[future] = item, task
            future.add_done_callback(completed.put)

        try:
            while queue or pending:
                while queue and len(pending) < self._max_pending_tasks:
                    item = queue.popleft()
                    submit_task(item, make_task(item))
                future = self._wait_for_future(completed)
                item, task = pending.pop(future)
                try:
                    result = future.result()
                except Exception as error:  # each executor reports a dead worker with its own exception type
                    self._check_connection()
                    failed_attempts[task.key] += 1
                    if failed_attempts[task.key] < MAX_ATTEMPTS:
                        logger.warning("A slice of %s was lost, and runs again: %r", task.key, error)
                        submit_task(item, replace(task, attempt_id=uuid4().hex))
                        continue
                    result = TaskResult(
                        traceback=f"Its worker was lost {MAX_ATTEMPTS} times in a row (out of memory?): {error!r}"
                    )
                del failed_attempts[task.key]
                yield item, result
        finally:
            for future in pending:
                future.cancel()

    def _wait_for_future(self, completed: SimpleQueue[Future[TaskResult]]) -> Future[TaskResult]:
        while True:
            with suppress(Empty):
                return completed.get(timeout=_POLL_INTERVAL_SECONDS)
            self._check_connection()

    def _check_connection(self) -> None:
        """Raise `ConnectionError` if a Dask client has lost its scheduler, since its futures would never complete."""
        if getattr(getattr(self.executor, "_client", None), "status", "running") != "running":
            raise ConnectionError("The scheduler is lost. Finished slices are kept: run the campaign again to resume")
