"""The check before a campaign adds to a results directory: stored trials must replay with the same results."""

from typing import Any

from ccea.campaign.driver import Driver
from ccea.campaign.pickling import pickle_by_value
from ccea.campaign.replay import plan_replay_lengths
from ccea.campaign.worker import ReplayTask, RetestTask, WorkerTask
from ccea.learners.fixed import Fixed
from ccea.policies.team import Team
from ccea.storage.directory import AXES, TrialKey, TrialRecord
from ccea.storage.manifest import CellLabels, Manifest, VariantsByAxis, find_code_digests, index_cells, make_provenance
from domains.settings import rebuild_value
from fitness_shaping import G

_MISMATCH_MESSAGE = (
    "The directory holds results of other code or data. Use a new label or directory, or undo the change."
)


def _resolve_settings(cell: CellLabels, axes: VariantsByAxis, manifest: Manifest) -> tuple[Any, Any, Any]:
    """Return the learner, domain and shaping method of `cell`: from `axes`, or else rebuilt from `manifest`."""
    domain, shaping, learner = (
        axes[axis][label].value if label in axes[axis] else rebuild_value(manifest[axis][label]["value"])
        for axis, label in zip(AXES, cell, strict=True)
    )
    return learner, domain, shaping


def _make_retest_tasks(
    records: dict[TrialKey, TrialRecord], axes: VariantsByAxis, manifest: Manifest
) -> list[WorkerTask]:
    """For a cell that cannot be retrained, return a task that checks the domain with a stored team, if possible."""
    key, record = next(iter(records.items()))
    if key.domain not in axes["domain"] or "team" not in record.header:
        return []
    try:
        team = Team.from_stored(record.header, record.arrays)
    except LookupError:  # a policy form that only another study defines
        return []
    episodes = manifest["learner"][key.learner]["value"]["settings"]["test_episodes"]
    settings = Fixed(team=team, test_episodes=episodes), axes["domain"][key.domain].value, G()
    return [RetestTask(key, pickle_by_value(settings), record)]


def check_stored_trials(
    driver: Driver,
    axes: VariantsByAxis,
    stored_manifest: Manifest,
    manifest: Manifest,
    records: dict[TrialKey, TrialRecord],
) -> None:
    """Replay the stored trials that share a label with a campaign.

    Args:
        driver: Runs the replays.
        axes: The variants of the campaign.
        stored_manifest: The manifest of the results directory.
        manifest: The same with the campaign merged in. The replayed code digests are added to its `same_code` lists.
        records: All stored trials.

    Raises:
        ValueError: If a replay differs or fails, or the code of a trial that cannot be replayed was edited.
    """
    records_by_cell: dict[CellLabels, dict[TrialKey, TrialRecord]] = {}
    for key, record in records.items():
        if any(getattr(key, axis) in axes[axis] for axis in AXES):
            records_by_cell.setdefault(key[:3], {})[key] = record
    cell_entries = index_cells(manifest)
    tasks: list[WorkerTask] = []
    replayed_labels, skipped_labels = set(), set()
    for cell, cell_records in records_by_cell.items():
        labels = set(zip(AXES, cell, strict=True))
        try:
            pickled_settings = pickle_by_value(_resolve_settings(cell, axes, manifest))
        except (LookupError, ValueError):  # a class that only another study defines
            skipped_labels |= labels
            tasks += _make_retest_tasks(cell_records, axes, manifest)
            continue
        replayed_labels |= labels
        current_digest, equivalent_digests = make_provenance(manifest, cell)["code"], cell_entries[cell]["same_code"]
        trusted_digests = equivalent_digests if current_digest in equivalent_digests else [current_digest]
        lengths = plan_replay_lengths(cell_records, trusted_digests)
        if not all(label in axes[axis] for axis, label in labels):
            lengths = dict([max(lengths.items(), key=lambda item: item[1])])  # one trial of another study suffices
        tasks += [ReplayTask(key, pickled_settings, cell_records[key], length) for key, length in lengths.items()]
        stored_digests = [record.header["code"] for record in cell_records.values()]
        cell_entries[cell]["same_code"] = list(dict.fromkeys([*trusted_digests, *stored_digests]))
    for axis, label in sorted(skipped_labels - replayed_labels):
        stored_entry = stored_manifest[axis].get(label)
        if stored_entry and find_code_digests(stored_entry) != find_code_digests(manifest[axis][label]):
            raise ValueError(
                f"{_MISMATCH_MESSAGE}\n  {axis} {label!r}: its code was edited, and its trials cannot be replayed"
            )
    for key, result in driver.run_replays(tasks):
        if result.difference or result.traceback:
            cause = result.difference or f"its replay fails:\n{result.traceback}"
            raise ValueError(f"{_MISMATCH_MESSAGE}\n  The trial of {key}: {cause}")
