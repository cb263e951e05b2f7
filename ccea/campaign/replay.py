"""Replays that detect whether the current code and data still reproduce a stored trial.

A digest of the code misses some changes, such as to a file that it reads, and flags harmless edits. A trial is a pure
function of its settings and seed, so rerunning part of it detects exactly the changes that affect that part.
"""

from collections import defaultdict

import numpy as np

from ccea.learners.contract import Trial
from ccea.policies.team import Team
from ccea.storage.directory import TrialKey, TrialRecord
from ccea.storage.retest import find_test_difference, is_close

#: Every trial is replayed up to both of these limits, but for at least one generation.
_SHORT_REPLAY_GENERATIONS, _SHORT_REPLAY_SECONDS = 4, 0.02
#: One trial of each cell is replayed for this long.
_LONG_REPLAY_SECONDS = 0.25


def _count_generations_within(record: TrialRecord, seconds: float) -> int:
    return max(int(np.searchsorted(record.arrays["seconds"], seconds, "right")), 1)


def plan_replay_lengths(records: dict[TrialKey, TrialRecord], trusted_digests: list[str]) -> dict[TrialKey, int]:
    """Return the number of generations to replay for each trial of one cell.

    For each code digest that is not in `trusted_digests`, the longest trial with that digest is replayed in full.
    """
    keys_by_digest, lengths = defaultdict(list), {}
    for key, record in records.items():
        keys_by_digest[record.header["code"]].append(key)
        lengths[key] = min(_count_generations_within(record, _SHORT_REPLAY_SECONDS), _SHORT_REPLAY_GENERATIONS)
    for digest, keys in keys_by_digest.items():
        longest_key = max(keys, key=lambda key: records[key].generations)
        seconds = _LONG_REPLAY_SECONDS if digest in trusted_digests else np.inf
        lengths[longest_key] = _count_generations_within(records[longest_key], seconds)
    return lengths


def find_replay_difference(trial: Trial, record: TrialRecord, generations: int) -> str:
    """Return how the new `trial` differs from `record` in its team's test and its first `generations`, or ""."""
    if "team" in record.header:
        team = Team.from_stored(record.header, record.arrays)
        return find_test_difference(trial, record, team) or _find_training_difference(trial, record, generations)
    # A hand-coded team is not stored, so it can be tested only after a complete replay.
    difference = _find_training_difference(trial, record, generations)
    return difference or (find_test_difference(trial, record) if generations == record.generations else "")


def _find_training_difference(trial: Trial, record: TrialRecord, generations: int) -> str:
    curve = record.arrays["curve"]
    checksums = {int(generation): sums for generation, *sums in record.arrays["checksums"]}
    while trial.generation < generations:
        trial.step()
        generation = trial.generation
        if generation in checksums and trial.checksums and trial.checksums[-1][0] == generation:
            expected_sum, expected_norm = checksums[generation]  # a weighted sum of the fitness, and its L1 norm
            _, actual_sum, actual_norm = trial.checksums[-1]
            if not (is_close(actual_sum, expected_sum, expected_norm) and is_close(actual_norm, expected_norm)):
                return f"the fitness of generation {generation} differs from its stored checksum"
        if not is_close(trial.score, curve[generation - 1]):
            return f"G in generation {generation} was {curve[generation - 1]:.8g}, and is now {trial.score:.8g}"
    return ""
