"""Fills a cold cache of compiled code on one worker, so that the other workers load the code and do not compile it.

An empty marker file in the cache directory records each combination of code that has been compiled. A marker only saves
time: if one is wrongly present or absent, workers compile concurrently, or one generation is run unnecessarily.
"""

import hashlib
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Executor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ccea.campaign.driver import wait_for_result
from ccea.campaign.worker import WarmUpTask, execute_task
from ccea.storage.directory import TrialKey
from ccea.storage.manifest import CellLabels, Manifest, get_library_versions, make_provenance
from domains.lanes import get_cache_directory


def _erase_numbers(description: Any) -> Any:
    """Return `description` without its numbers and list lengths. They are data for kernels, and never recompile."""
    if isinstance(description, dict):
        return {key: _erase_numbers(item) for key, item in description.items() if key not in ("explicit", "digest")}
    if isinstance(description, list):
        return sorted({repr(_erase_numbers(item)) for item in description})
    return 0 if type(description) in (int, float) else description


def _get_marker_path(manifest: Manifest, cell: CellLabels) -> Path:
    identity = _erase_numbers(make_provenance(manifest, cell)), get_library_versions()
    return get_cache_directory() / f"compiled-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]}"


def warm_up_cache(executor: Executor, manifest: Manifest, settings: Mapping[CellLabels, bytes], seed: int) -> None:
    """Run one generation of each cell whose code has no marker, one cell at a time.

    Args:
        executor: A pool whose workers share this process's cache directory.
        manifest: The manifest that describes the cells.
        settings: The pickled learner, domain and shaping method of each cell.
        seed: One of the campaign's seeds.
    """
    cells_by_marker = {_get_marker_path(manifest, cell): cell for cell in reversed(list(settings))}
    for marker_path, cell in cells_by_marker.items():
        if marker_path.exists():
            continue
        task = WarmUpTask(TrialKey._make((*cell, seed)), settings[cell])
        with suppress(BrokenExecutor):  # the trials themselves report errors and crashes
            if not wait_for_result(executor.submit(execute_task, task)).traceback:
                try:
                    marker_path.touch()
                except OSError:  # the cache is not writable, so every worker must compile
                    return
