"""Keeps the partial result of a run that Ctrl-C or a notebook's stop button interrupts."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

#: At most one function, which returns the result of the most recently interrupted run.
_result_loaders: list[Callable[[], Any]] = []


@dataclass
class InterruptGuard:
    """Defers the first interrupt of a generation to its end, where the trial's state is consistent."""

    #: Whether the first interrupt is deferred now.
    is_deferring: bool = False
    #: Whether an interrupt has arrived, which the caller must raise.
    is_pending: bool = False

    def handle_signal(self, signal_number: int, frame: Any) -> None:
        """Record the interrupt, or raise it if it is the second or is not being deferred."""
        if self.is_pending or not self.is_deferring:
            raise KeyboardInterrupt
        self.is_pending = True


@contextmanager
def guard_interrupts() -> Iterator[InterruptGuard]:
    """Yield a guard that handles SIGINT, unless this is not the main thread or the program has its own handler."""
    guard, is_main_thread = InterruptGuard(), threading.current_thread() is threading.main_thread()
    if installs_handler := is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, guard.handle_signal)
    try:
        yield guard
    finally:
        if installs_handler and signal.getsignal(signal.SIGINT) == guard.handle_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def keep_interrupted_result(interrupt: KeyboardInterrupt, load_result: Callable[[], Any] | None) -> None:
    """Make `get_interrupted_result` return `load_result()`. `None` discards the result of an earlier run."""
    _result_loaders[:] = [load_result] if load_result else []
    if load_result:
        interrupt.add_note("ccea.get_interrupted_result() returns the result so far.")


def get_interrupted_result() -> Any:
    """Return the partial result of the most recent run that `KeyboardInterrupt` stopped in this process.

    Returns:
        For `Learner.run`, the `Result` of the completed generations. For `Campaign.run`, its `Results`.

    Raises:
        LookupError: If no run was interrupted, or the run had no consistent state: it was in its first generation, or
            a second interrupt aborted a generation.
    """
    if not _result_loaders:
        raise LookupError("no interrupted run has left a result in this process")
    return _result_loaders[0]()
