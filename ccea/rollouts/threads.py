"""`ThreadScheduler`: runs a recurring job on the number of threads with which it is measured to be fastest.

Each additional thread costs a wake-up and transfers of the GIL. Whether that pays depends on the job's length, on its
share of Python code, and on other processes, so it is measured. Results never depend on the number of threads.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import Executor

from domains.lanes import get_compile_seconds

#: The number of calls that are timed on each side of a comparison. The fastest one counts.
_SAMPLE_COUNT = 2
#: The larger of two thread counts is chosen only if it is faster by this factor.
_MIN_SPEEDUP = 1.05
#: The number of calls between two comparisons doubles from the first value to the second, while the count stays.
_MIN_INTERVAL, _MAX_INTERVAL = 16, 512


def count_usable_cores() -> int:
    """Return the number of cores on which this process may run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_threads(threads: int) -> int:
    """Return `threads`, clamped to the number of usable cores."""
    return min(threads, count_usable_cores()) if threads > 1 else 1


class ThreadScheduler:
    """Starts with `max_threads`, and at growing intervals tries half or twice the current count. Not thread-safe."""

    def __init__(self, max_threads: int) -> None:
        self.max_threads = max_threads
        #: The number of threads of the next call of `run`.
        self.thread_count = max_threads
        self._best_count, self._best_seconds = max_threads, 0.0
        self._samples: list[float] = []
        self._remaining_calls, self._interval = 1, _MIN_INTERVAL  # the first call starts the threads
        self._tries_fewer = True

    def run(self, pool: Executor, work: Callable[[int], object], size: int = 1) -> None:
        """Call `work(thread)` for each thread in [0, `thread_count`), and wait for all calls, also after an error.

        Args:
            pool: The executor of all threads but the calling one, which is thread 0.
            work: The function that does one thread's part of the job.
            size: The amount of work in any unit, if it differs between calls.
        """
        if self.thread_count == 1 and self._remaining_calls:  # short jobs would notice the cost of timing
            self._remaining_calls -= 1
            work(0)
            return
        start_time, compile_seconds = time.perf_counter(), get_compile_seconds()
        futures = [pool.submit(work, thread) for thread in range(1, self.thread_count)]
        try:
            work(0)
        finally:
            errors = [future.exception() for future in futures]
        for error in filter(None, errors):
            raise error
        if get_compile_seconds() == compile_seconds:
            self.record_seconds((time.perf_counter() - start_time) / size)

    def record_seconds(self, seconds: float) -> None:
        """Record the duration of a call with `thread_count` threads, and select the count of the next call."""
        if self._remaining_calls:
            self._remaining_calls -= 1
            return
        self._samples.append(seconds)
        if len(self._samples) < _SAMPLE_COUNT:
            return
        seconds, self._samples = min(self._samples), []
        if self.thread_count == self._best_count:
            self._best_seconds, self.thread_count = seconds, self._select_candidate()
            return
        handicap = 1 / _MIN_SPEEDUP if self.thread_count < self._best_count else _MIN_SPEEDUP
        if seconds * handicap < self._best_seconds:  # continue in the same direction
            self._best_count, self._interval = self.thread_count, _MIN_INTERVAL
            if self._best_count not in (1, self.max_threads):
                return
        self.thread_count, self._tries_fewer = self._best_count, not self._tries_fewer
        self._remaining_calls, self._interval = self._interval, min(2 * self._interval, _MAX_INTERVAL)

    def _select_candidate(self) -> int:
        count = self._best_count
        self._tries_fewer = count == self.max_threads or (self._tries_fewer and count > 1)
        return (count + 1) // 2 if self._tries_fewer else min(2 * count, self.max_threads)
