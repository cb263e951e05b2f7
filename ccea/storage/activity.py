"""The file `running.json`, through which other processes see that a campaign is running, and its remaining time."""

import json
import time
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from ccea.storage.directory import ResultsDirectory


class Activity(NamedTuple):
    """The state of a running campaign."""

    #: The estimated wall-clock time until it ends, or `None` before the first time slice has ended.
    seconds_left: float | None


def format_time_left(seconds_left: float | None) -> str:
    """Return text such as "0:03:20 left"."""
    return "time left unknown" if seconds_left is None else f"{timedelta(seconds=round(seconds_left))} left"


def write_activity(directory: ResultsDirectory, seconds_left: float | None) -> None:
    """Record that a campaign is running in `directory`."""
    end_time = None if seconds_left is None else time.time() + seconds_left
    with suppress(OSError):  # the file is advisory, so it is neither synchronised to disk nor allowed to stop a run
        directory.activity_path.write_text(json.dumps({"end_time": end_time}))


def read_activity(directory: ResultsDirectory) -> Activity | None:
    """Return the state of the campaign that is running in `directory`, or `None` if none is."""
    if not (directory.activity_path.exists() and directory.is_locked()):  # a killed driver leaves its file behind
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):  # the file is being rewritten, or has no estimate
        return Activity(max(json.loads(directory.activity_path.read_text())["end_time"] - time.time(), 0.0))
    return Activity(None)
