"""`TensorBoardLogger`: a callback that writes TensorBoard event files with tensorboardX."""

import hashlib
import math
import re
import time
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np

from ccea import files
from ccea.campaign.monitoring import TrialProgress
from ccea.learners.contract import Trial
from domains.validation import check_integer

_COMMON_TAGS = ("score", "rollouts", "seconds")
_FLUSH_INTERVAL_SECONDS = 2
_MAX_RUN_NAME_BYTES = 160


def _make_run_name(*labels: str) -> str:
    """Return a readable directory name that is valid and unique for any `labels`."""
    text = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", ", ".join(labels))
    text = text.encode(errors="replace")[:_MAX_RUN_NAME_BYTES].decode(errors="ignore")
    return f"{text} {hashlib.sha256(ascii(labels).encode()).hexdigest()[:6]}"


class _Run:
    """The event file of one trial."""

    def __init__(self, writer: Any, max_points: int) -> None:
        self.writer, self._max_points = writer, max_points
        #: By tag: the index of the latest interval of the budget that has a point.
        self._latest_intervals: dict[str, int] = {}

    def write_point(self, tag: str, value: float, generation: int, share_done: float) -> None:
        """Write `value` unless it is NaN, or `tag` already has a point in the same interval of the budget."""
        interval = int(share_done * (self._max_points - 1))
        if interval > self._latest_intervals.get(tag, -1) and not math.isnan(value):
            self._latest_intervals[tag] = interval
            self.writer.add_scalar(tag, value, generation)


class TensorBoardLogger:
    """A callback for `Learner.run` and `Campaign.run` that writes one TensorBoard run per trial.

    It logs `score`, `rollouts`, `seconds` and each scalar trace against the generation, and in a campaign also the
    domain's metrics after each time slice. A resumed trial continues its run. It needs the extra `tensorboard`.

    Args:
        log_directory: The directory to pass to `tensorboard --logdir`.
        max_points: The approximate number of generations to log per trial, evenly spaced over its budget. The first
            and the last are always logged.

    Raises:
        ImportError: If tensorboardX is not installed.
        ValueError: If `max_points` is less than 2.

    Example:
        >>> import tempfile, ccea
        >>> from domains import RoverDomain
        >>> with ccea.TensorBoardLogger(tempfile.mkdtemp()) as logger:
        ...     result = ccea.CCEA(generations=3).run(RoverDomain(steps=5), callback=logger, progress=False)
    """

    def __init__(self, log_directory: files.PathLike, max_points: int = 1000) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise ImportError('TensorBoardLogger needs tensorboardX: pip install "ccea[tensorboard]"') from error
        self._writer_class = SummaryWriter
        self.log_directory = files.expand_path(log_directory).absolute()
        self._max_points = check_integer("max_points", max_points, 2, 10**9)
        #: The open runs, by `TrialKey` or `Trial`.
        self._runs: dict[Any, _Run] = {}

    def __call__(self, trial: Trial | TrialProgress) -> None:
        """Log the latest generation of a `Trial`, or the latest time slice of a campaign's trial."""
        run_key = trial.key if isinstance(trial, TrialProgress) else trial
        if run_key not in self._runs:
            # Without the suffix, a trial that resumes within the same second would overwrite its previous event file.
            options = {"flush_secs": _FLUSH_INTERVAL_SECONDS, "filename_suffix": f".{time.time_ns()}"}
            writer = self._writer_class(str(self._choose_directory(trial)), **options)
            self._runs[run_key] = _Run(writer, self._max_points)
        run = self._runs[run_key]
        if isinstance(trial, TrialProgress):
            self._log_slice(run, trial)
        else:
            self._log_generation(run, trial)
        if trial.finished:
            self._runs.pop(run_key).writer.close()

    def _choose_directory(self, trial: Trial | TrialProgress) -> Path:
        if isinstance(trial, TrialProgress):
            return self.log_directory / _make_run_name(*trial.key[:3]) / f"seed-{trial.seed}"
        # `Learner.run` never resumes, so a repeated run gets a new directory.
        name = _make_run_name(type(trial.domain).__name__, trial.shaping.label, type(trial.learner).__name__)
        paths = (self.log_directory / name / f"seed-{trial.seed}-run-{index}" for index in count(1))
        return next(path for path in paths if not path.exists())

    def _log_generation(self, run: _Run, trial: Trial) -> None:
        values: dict[str, Any] = {name: getattr(trial, name) for name in _COMMON_TAGS}
        values |= {f"traces/{name}": value for name, value in trial.latest_traces.items() if np.ndim(value) == 0}
        share_done = trial.share_done
        for tag, value in values.items():
            run.write_point(tag, float(value), trial.generation, share_done)

    def _log_slice(self, run: _Run, progress: TrialProgress) -> None:
        generations = progress.history["generation"]
        shares_done = (progress.share_done * (generations / progress.generation)).tolist()
        series = {name: progress.history[name] for name in _COMMON_TAGS}
        series |= {f"traces/{name}": values for name, values in progress.traces.items() if values.ndim == 1}
        for tag, values in series.items():
            for point in zip(values.tolist(), generations.tolist(), shares_done, strict=True):
                run.write_point(tag, *point)
        for name, value in progress.metrics.items():
            run.write_point(f"metrics/{name}", value, progress.generation, progress.share_done)

    def close(self) -> None:
        """Flush and close the runs of trials that stopped early. A finished trial's run is already closed."""
        while self._runs:
            self._runs.popitem()[1].writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
