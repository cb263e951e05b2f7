"""The layout of a results directory, and access to its files. Only the driver process writes to it."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ccea import files
from ccea.files import Arrays
from ccea.learners.result import Budget, Result
from ccea.policies.team import Team
from ccea.storage.differences import find_header_mismatch
from ccea.storage.schema import find_schema_error

logger = logging.getLogger("ccea.campaign")
AXES = ("domain", "shaping", "learner")
#: The shaping label of baselines, which use no shaping method.
BASELINE_SHAPING = "(baseline)"


class TrialKey(NamedTuple):
    """The identifier of a trial."""

    #: The label of the domain.
    domain: str
    #: The label of the shaping method.
    shaping: str
    #: The label of the learner.
    learner: str
    #: The seed of the trial.
    seed: int

    def __str__(self) -> str:
        return ", ".join(f"{name} {value!r}" for name, value in self._asdict().items())


@dataclass(frozen=True)
class TrialRecord:
    """The content of a trial file: the results of a trial up to its latest stored generation."""

    #: Labels, settings, metrics and the architecture of the team.
    header: dict[str, Any]
    #: Curves, traces and genomes.
    arrays: Arrays

    @property
    def generations(self) -> int:
        """The number of completed generations."""
        return len(self.arrays["curve"])

    @property
    def has_costs(self) -> bool:
        """Whether rollouts and seconds are known. They are not for scores imported with `Results.with_scores`."""
        return bool(np.isfinite(self.arrays["rollouts"][-1]))

    def compute_progress(self, budget: Budget, generations_ago: int = 0) -> float:
        """Return the fraction of `budget` that was spent, excluding the last `generations_ago` generations."""
        if not self.has_costs:
            return 1.0
        generation = self.generations - generations_ago
        return budget.compute_progress(generation, int(self.arrays["rollouts"][generation - 1])) if generation else 0.0


def encode_trial_file(identity: dict[str, Any], result: Result, checksums: Any) -> bytes:
    """Return the trial file of `result`. `identity` has the trial's labels, seed, settings and code digest."""
    header, arrays = result.team.stored() if isinstance(result.team, Team) else ({}, {})
    arrays |= {"curve": result.curve, "rollouts": result.rollouts, "seconds": result.seconds, "checksums": checksums}
    arrays |= {f"trace.{name}": values for name, values in result.traces.items()}
    header |= {"last_score": result.last_score, "last_metrics": result.last_metrics, "chosen": result.chosen}
    header["has_memory"] = bool(result.memory)
    if isinstance(result.last_team, Team) and "team" in header:
        arrays["last.genomes"] = result.last_team.genomes
    if front := result.front:
        header |= {name: getattr(front, name) for name in ("objectives", "reference_point", "directions")}
        arrays |= {"front.scores": front.scores, "front.genomes": np.stack([team.genomes for team in front.teams])}
    return files.encode_archive("trial", identity | header | {"metrics": result.metrics}, arrays)


@cache
def _make_cell_directory_name(*labels: str) -> str:
    """Return a readable name that is valid and unique for any `labels`, also on case-insensitive file systems."""
    slug = re.sub("[^a-z0-9]+", "-", " ".join(labels).lower()).strip("-")[:48]
    return f"{slug}-{hashlib.sha256(json.dumps(labels).encode()).hexdigest()[:12]}".lstrip("-")


def _is_prefix_of_trial(checkpoint: Arrays, trial: Arrays) -> bool:
    """Return whether the curves and checksums in `checkpoint` agree with the first generations of `trial`."""
    curves = [(checkpoint[f"series.{name}"], trial[name]) for name in ("curve", "rollouts")]
    checksums = {row[0]: row for row in trial.get("checksums", ())}  # by generation
    return all(np.array_equal(prefix, curve[: len(prefix)]) for prefix, curve in curves) and all(
        np.array_equal(row, checksums.get(row[0], row)) for row in checkpoint.get("checksums", ())
    )


class ResultsDirectory:
    """Reads and writes the files of the results directory `root`."""

    def __init__(self, root: files.PathLike) -> None:
        self.root = files.expand_path(root).absolute()
        self.manifest_path, self.log_path = self.root / "campaign.json", self.root / "campaign.log"
        self.activity_path, self._lock_path = self.root / "running.json", self.root / ".lock"

    def _get_path(self, file_type: str, key: TrialKey) -> Path:
        extension = "json" if file_type == "failure" else "npz"
        return self.root / f"{file_type}s" / _make_cell_directory_name(*key[:3]) / f"seed-{key.seed}.{extension}"

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the directory's exclusive write lock. The operating system releases it if the process dies."""
        import filelock

        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._lock_path).acquire(timeout=0.5)
        except filelock.Timeout:
            raise RuntimeError(
                f"another campaign is running in {self.root}; wait for it, or use another directory"
            ) from None
        with lock:
            for temporary_path in self.root.rglob(files.TEMPORARY_FILE_PATTERN):
                temporary_path.unlink()
            yield

    def is_locked(self) -> bool:
        """Return whether a driver holds the write lock. Without write permission it cannot be tested, and is `True`."""
        import filelock

        try:
            with filelock.FileLock(self._lock_path).acquire(timeout=0):
                return False
        except OSError:  # `filelock.Timeout` is one
            return True

    def read_manifest(self) -> dict[str, Any]:
        """Return the validated content of `campaign.json`."""
        if not self.manifest_path.is_file():
            raise FileNotFoundError(f"{self.root} is not a results directory: it has no {self.manifest_path.name}")
        manifest = files.read_json("campaign", self.manifest_path)
        if schema_error := find_schema_error(manifest):
            raise ValueError(f"{self.manifest_path} is damaged ({schema_error})")
        return manifest

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        """Replace `campaign.json`."""
        files.write_json("campaign", self.manifest_path, manifest)

    def _read_valid_archive(
        self, file_type: str, key: TrialKey, find_mismatch: Callable[[dict[str, Any], Arrays], str], consequence: str
    ) -> tuple[dict[str, Any], Arrays, bytes] | None:
        """Return the header, arrays and bytes of a trial's file, or `None` if the file is missing or invalid.

        An invalid file is logged together with `consequence`. `find_mismatch` returns why a file is of another study.
        """
        path = self._get_path(file_type, key)
        prefix = "series." if file_type == "checkpoint" else ""
        try:
            content = files.retry_on_permission_error(path.read_bytes)
            header, arrays = files.decode_archive(file_type, content, path)
            if (stored_key := tuple(map(header.get, TrialKey._fields))) != key:
                raise files.DamagedFileError(f"{path} belongs to another trial, {stored_key}")
            shapes = {np.shape(arrays.get(prefix + name, 0)) for name in ("curve", "rollouts", "seconds")}
            if len(shapes) > 1 or shapes & {(), (0,)} or ("team" in header and "genomes" not in arrays):
                raise files.DamagedFileError(f"{path} is damaged: its curves or its team are incomplete")
            if mismatch := find_mismatch(header, arrays):
                raise files.DamagedFileError(f"{path} belongs to another study: {mismatch}")
            return header, arrays, content
        except FileNotFoundError:
            return None
        except files.DamagedFileError as error:
            logger.warning("%s. %s", error, consequence)
            return None

    def read_trial(self, key: TrialKey, expected_settings: dict[str, Any]) -> TrialRecord | None:
        """Return the stored results of a trial, or `None` if it has no valid file with `expected_settings`."""
        archive = self._read_valid_archive(
            "trial",
            key,
            lambda header, _: find_header_mismatch(expected_settings, header),
            "Running the campaign recreates it.",
        )
        return TrialRecord(*archive[:2]) if archive else None

    def read_checkpoint(self, key: TrialKey, expected_settings: dict[str, Any], record: TrialRecord) -> bytes | None:
        """Return the checkpoint file of a trial, or `None` unless it is from the run that produced `record`."""

        def find_mismatch(header: dict[str, Any], arrays: Arrays) -> str:
            return find_header_mismatch(expected_settings, header) or (
                "" if _is_prefix_of_trial(arrays, record.arrays) else "its curves differ from those of the trial file"
            )

        archive = self._read_valid_archive(
            "checkpoint", key, find_mismatch, "That trial restarts, and will reach the same result."
        )
        return archive[2] if archive else None

    def write_slice(self, key: TrialKey, trial_file: bytes | None, checkpoint: bytes) -> None:
        """Store the files that a time slice of a trial produced, and delete any recorded failure."""
        # In this order a checkpoint is never ahead of the trial file, against which it and the budget are checked.
        if trial_file:
            files.write_atomically(self._get_path("trial", key), trial_file)
        files.write_atomically(self._get_path("checkpoint", key), checkpoint)
        files.retry_on_permission_error(lambda: self._get_path("failure", key).unlink(missing_ok=True))

    def has_trial(self, key: TrialKey) -> bool:
        """Return whether the trial `key` has a trial file."""
        return self._get_path("trial", key).exists()

    def has_any_trial(self) -> bool:
        """Return whether the directory has any trial file or checkpoint."""
        return any(next((self.root / name).glob("*/*.npz"), None) for name in ("trials", "checkpoints"))

    def read_failure(self, key: TrialKey) -> str | None:
        """Return the traceback with which the trial `key` failed, or `None`."""
        try:
            return str(files.read_json("failure", self._get_path("failure", key))["traceback"])
        except FileNotFoundError:
            return None

    def write_failure(self, key: TrialKey, traceback: str) -> None:
        """Record that the trial `key` failed with `traceback`."""
        files.write_json("failure", self._get_path("failure", key), key._asdict() | {"traceback": traceback})
