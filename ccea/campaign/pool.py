"""A pool of local worker processes.

`ProcessPoolExecutor` and loky fail every task when one worker dies, so a trial that kills its worker would fail all
other trials. Here each worker has its own pipe, and a thread that waits on it.
"""

import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from ccea.campaign import logs

_process_start_lock = threading.Lock()
_PRELOAD_MODULE = "ccea.campaign.preload"


def _preload_in_parent() -> None:
    """Load ccea and the compiler once, in the process from which workers are forked. Spawned ones inherit nothing."""
    start_method = multiprocessing.get_start_method()
    if start_method == "fork":
        importlib.import_module(_PRELOAD_MODULE)
    elif start_method == "forkserver":
        multiprocessing.set_forkserver_preload([_PRELOAD_MODULE])


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_worker_loop(pipe: Connection, log_levels: dict[str, int]) -> None:
    """Call each function received from `pipe`, and send back its result, until `None` arrives."""
    import threadpoolctl

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides how to stop
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logs.configure_worker_logging(log_levels)
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    threadpoolctl.threadpool_limits(1)
    with suppress(EOFError, ConnectionError):
        while task := pipe.recv():
            pipe.send(task())
            del task  # frees its checkpoint while the worker is idle
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    os._exit(0)  # a forked worker must not wait for the driver's threads


class _Worker:
    def __init__(self) -> None:
        with _process_start_lock:
            self.pipe, child_pipe = multiprocessing.Pipe()
            self.process = multiprocessing.Process(target=_run_worker_loop, args=(child_pipe, logs.get_log_levels()))
            # Tasks carry users' code by value. With `__main__` hidden, a spawned worker does not rerun the
            # script, which therefore needs no `if __name__ == "__main__"`.
            main_module = sys.modules["__main__"]
            sys.modules["__main__"] = ModuleType("__main__")
            try:
                self.process.start()
            finally:
                sys.modules["__main__"] = main_module
            child_pipe.close()

    def stop(self, deadline: float) -> None:
        """Wait for the process to exit until `deadline`, a `time.monotonic` value, and then kill it."""
        self.process.join(max(deadline - time.monotonic(), 0))
        self.process.kill()
        self.process.join()


class LocalPool(Executor):
    """An executor of `worker_count` processes. A worker's death fails only its own task, with `BrokenExecutor`."""

    def __init__(self, worker_count: int) -> None:
        self._workers: list[_Worker] = []
        self._idle_indices: SimpleQueue[int] = SimpleQueue()
        self._threads = ThreadPoolExecutor(worker_count)
        self._is_closed = False
        self._restart_lock = threading.Lock()
        _preload_in_parent()
        try:
            for index in range(worker_count):
                self._workers.append(_Worker())
                self._idle_indices.put(index)
        except BaseException:
            self.shutdown(cancel_futures=True)
            raise

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return self._threads.submit(self._run_on_worker, partial(function, *arguments, **keywords))

    def _run_on_worker(self, task: Callable[[], Any]) -> Any:
        worker = self._workers[index := self._idle_indices.get()]
        try:
            worker.pipe.send(task)
            return worker.pipe.recv()
        except (EOFError, OSError):
            with self._restart_lock:
                if not self._is_closed:
                    worker.stop(time.monotonic() + 0.2)
                    self._workers[index] = _Worker()
            raise BrokenExecutor(f"the worker process ended with exit code {worker.process.exitcode}") from None
        finally:
            self._idle_indices.put(index)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers after their tasks complete, or immediately with `cancel_futures`."""
        self._threads.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        with self._restart_lock:
            self._is_closed = True
        for worker in self._workers:
            with suppress(OSError):
                worker.process.kill() if cancel_futures else worker.pipe.send(None)
        deadline = time.monotonic() + (0.3 if cancel_futures else 5)
        for worker in self._workers:
            worker.stop(deadline)
        self._threads.shutdown()
