"""Logging across processes. Workers return their log records with each task result, and the driver handles them."""

import logging
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue

_INTERPRETER_ID = uuid.uuid4().hex
_LOG_FORMAT = "%(asctime)s %(levelname)s %(processName)s %(name)s: %(message)s"


def get_process_id() -> str:
    """Return an identifier of this process that is unique across machines."""
    return f"{_INTERPRETER_ID} {os.getpid()}"


@contextmanager
def capture_records(driver_id: str) -> Iterator[list[logging.LogRecord]]:
    """Yield a list that is filled on exit with this thread's log records.

    In the process `driver_id` the list stays empty, since records reach the driver's handlers directly.
    """
    queue: SimpleQueue[logging.LogRecord] = SimpleQueue()
    handler, thread_id, records = QueueHandler(queue), threading.get_ident(), list[logging.LogRecord]()
    handler.addFilter(lambda record: record.thread == thread_id)
    if driver_id != get_process_id():
        logging.root.addHandler(handler)
    try:
        yield records
    finally:
        logging.root.removeHandler(handler)
        records += [queue.get() for _ in range(queue.qsize())]


def forward_records(records: list[logging.LogRecord]) -> None:
    """Pass a worker's records to the driver's loggers, as if they had been logged in the driver."""
    for record in records:
        logging.getLogger(record.name).handle(record)


class _ConsoleHandler(logging.Handler):
    """Writes to stderr without corrupting a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm.auto import tqdm

        tqdm.write(self.format(record), sys.stderr)


def _list_loggers() -> list[logging.Logger]:
    return [
        logging.root,
        *(item for item in list(logging.root.manager.loggerDict.values()) if isinstance(item, logging.Logger)),
    ]


def get_log_levels() -> dict[str, int]:
    """Return the level of each logger that has one, by name."""
    return {logger.name: logger.level for logger in _list_loggers() if logger.level}


def configure_worker_logging(log_levels: dict[str, int]) -> None:
    """In a local worker, apply the driver's `log_levels`, and remove all handlers so that only the driver prints."""
    for logger in _list_loggers():
        logger.handlers, logger.propagate = [], True
    for name, level in log_levels.items():
        logging.getLogger(name).setLevel(level)


@contextmanager
def open_campaign_log(path: Path) -> Iterator[Callable[[str], None]]:
    """Copy all log records to `path`, and yield a function that logs a message to that file only."""
    file_handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    file_handler.setFormatter(logging.Formatter(_LOG_FORMAT))
    # Errors are ignored here, since the next write of a trial file reports a full disk.
    file_handler.handleError = lambda record: None  # type: ignore[method-assign]
    # Adding any handler disables `logging.lastResort`, so the console then needs its own.
    handlers = [file_handler] if logging.root.handlers else [file_handler, _ConsoleHandler(logging.WARNING)]
    for handler in handlers:
        logging.root.addHandler(handler)

    def log_to_file(message: str) -> None:
        file_handler.handle(logging.LogRecord("ccea.campaign", logging.INFO, "", 0, message, None, None))

    try:
        yield log_to_file
    finally:
        for handler in handlers:
            logging.root.removeHandler(handler)
        with suppress(OSError):
            file_handler.close()
