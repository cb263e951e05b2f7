"""Estimates of a campaign's time, memory and disk space, extrapolated from short trials."""

import time
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from ccea import files
from ccea.learners.contract import Learner
from ccea.storage.directory import encode_trial_file
from domains import Domain
from fitness_shaping import Shaping

#: A larger campaign is sampled at this many evenly spaced cells.
_MAX_SAMPLED_CELLS = 24
_SECONDS_PER_SAMPLE = 0.3
#: The memory of one process with its libraries and compiled code.
_PROCESS_BYTES = 300e6
#: The headers of a trial file and a checkpoint, which contain the settings.
_HEADER_BYTES = 8e3


@dataclass(frozen=True)
class Estimate:
    """The estimated cost of a campaign, without compilation. A run is faster if episodes shorten as teams learn."""

    #: The number of trials.
    trials: int
    #: The number of worker processes.
    workers: int
    #: The wall-clock time.
    seconds: float
    #: The CPU time, summed over the workers.
    core_seconds: float
    #: The peak memory of all processes together.
    memory_bytes: float
    #: The size of the results directory.
    disk_bytes: float

    def __str__(self) -> str:
        return (
            f"{self.trials:,} trials take about {timedelta(seconds=round(self.seconds))} on {self.workers} workers, "
            f"{self.memory_bytes / 1e9:.2g} GB of memory and {self.disk_bytes / 1e6:,.1f} MB of disk"
        )


def _estimate_trial(learner: Learner, domain: Domain, shaping: Shaping, seed: int) -> tuple[float, float]:
    """Return the CPU seconds and the disk bytes of one complete trial."""
    trial = learner.trial(domain, shaping, seed)
    trial.step()  # compiles the kernels before the measurement
    trial.result()
    start_time, initial_progress = time.process_time(), trial.share_done
    while not trial.finished and time.process_time() - start_time < _SECONDS_PER_SAMPLE:
        trial.step()
    measured_progress = trial.share_done - initial_progress
    training_seconds = (time.process_time() - start_time) / measured_progress if measured_progress else trial.seconds
    start_time, state = time.process_time(), trial.checkpoint()
    file_bytes = len(files.encode_archive("checkpoint", {}, state)) + len(
        encode_trial_file({}, trial.result(), state["checksums"])
    )
    # Both files contain the curves, which grow in proportion to the progress.
    curve_bytes = 2 * sum(values.nbytes for name, values in state.items() if name.startswith("series."))
    disk_bytes = _HEADER_BYTES + file_bytes + curve_bytes * (1 / trial.share_done - 1)
    return training_seconds + time.process_time() - start_time, disk_bytes


def estimate_cost(
    cells: list[tuple[Learner, Domain, Shaping]], seeds: list[int], worker_count: int, max_trial_bytes: int
) -> Estimate:
    """Estimate the cost of running all `cells` on all `seeds`. `max_trial_bytes` is the largest trial's memory."""
    indices = np.unique(np.linspace(0, len(cells) - 1, _MAX_SAMPLED_CELLS).round().astype(int))
    trial_seconds, trial_disk_bytes = np.transpose([_estimate_trial(*cells[index], seeds[0]) for index in indices])
    trial_count = len(cells) * len(seeds)
    worker_count, core_seconds = min(worker_count, trial_count), float(trial_count * trial_seconds.mean())
    return Estimate(
        trials=trial_count,
        workers=worker_count,
        seconds=max(core_seconds / worker_count, float(trial_seconds.max())),
        core_seconds=core_seconds,
        memory_bytes=_PROCESS_BYTES + worker_count * (_PROCESS_BYTES + max_trial_bytes),
        disk_bytes=float(trial_count * trial_disk_bytes.mean()),
    )
