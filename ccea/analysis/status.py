"""The state of a campaign's trials, for `ccea status` and the report."""

from typing import Any

import pandas as pd

from ccea.storage.activity import format_time_left
from ccea.storage.trials import StoredTrials
from ccea.tables.export import format_value

_STATUSES = ("finished", "partial", "pending", "failed")


def list_partial_trials(trials: StoredTrials) -> list[dict[str, Any]]:
    """Return the labels, generation count, fraction of the budget and latest score of each partial trial."""
    method_names = trials.methods()
    return [
        {
            "domain": key.domain,
            "method": method_names[key[1:3]],
            "seed": key.seed,
            "generation": record.generations,
            "progress": record.compute_progress(trials.budget(key)),
            "score": float(record.arrays["curve"][-1]),
        }
        for key in trials.keys
        if trials.status(key) == "partial" and (record := trials.outcomes.get(key))
    ]


def format_table(table: pd.DataFrame) -> str:
    """Return `table` as aligned text."""
    return str(table.map(format_value).to_string(index=False))


def format_status(trials: StoredTrials) -> str:
    """Return the output of `ccea status`. Its column `score` is the mean over the finished trials only."""
    final = trials.final
    cells = final.assign(**{name: final["status"] == name for name in _STATUSES}).groupby(
        ["domain", "method"], sort=False
    )
    lines = [format_table(cells.agg(dict.fromkeys(_STATUSES, "sum") | {"score": "mean"}).reset_index())]
    activity = trials.get_activity()
    if partial_trials := list_partial_trials(trials):
        table = pd.DataFrame(partial_trials).rename(columns={"score": "score so far"})
        table["progress"] = [f"{int(100 * fraction)}%" for fraction in table["progress"]]
        lines += ["", "Running trials:" if activity else "Unfinished trials:", format_table(table), ""]
    lines += [f"Failed: {key}: {traceback.strip().splitlines()[-1]}" for key, traceback in trials.failures.items()]
    if activity:
        lines.append(f"Running, {format_time_left(activity.seconds_left)}")
    return "\n".join([*lines, trials.progress()])
