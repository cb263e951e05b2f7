"""Final scores from other software, added to the results as baseline trials without curves or costs."""

import math
import unicodedata
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ccea.storage.directory import BASELINE_SHAPING, TrialKey, TrialRecord
from ccea.storage.trials import StoredTrials
from domains.settings import suggest_choice
from domains.validation import format_mismatch

_Trials = TypeVar("_Trials", bound=StoredTrials)
_COLUMNS = ("label", "task", "seed", "score")
_MANIFEST_ENTRY = {"value": {"type": "external scores", "settings": {}}, "swept": {}, "base": None}


def _normalize_text(value: Any) -> str:
    """Return a cell as text in Unicode NFC, without surrounding whitespace or a byte order mark. NaN gives ""."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return unicodedata.normalize("NFC", str(value)).replace("\ufeff", "").replace("\xa0", " ").strip()


def _parse_number(value: Any) -> float:
    """Return a cell as a number, or NaN if it is none."""
    try:
        return float(value if isinstance(value, Real) else _normalize_text(value).replace("−", "-"))
    except ValueError:
        return math.nan


def _extract_rows(table: Any) -> list[tuple[int, list[Any]]]:
    """Return the position in `table` and the cells in `_COLUMNS` of each row, except for titles and empty rows."""
    try:
        frame = pd.DataFrame(table)
    except ValueError:
        raise TypeError(format_mismatch("table", "a DataFrame, such as pandas.read_csv(path)", table)) from None
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    rows, column_indices = [], None
    # The header is row -1, or a later row if the file had a title. Concatenated files repeat it.
    for row_index, cells in enumerate([frame.columns, *frame.itertuples(index=False, name=None)], -1):
        names = [_normalize_text(cell).lower() for cell in cells]
        if set(_COLUMNS) <= set(names):
            for name in _COLUMNS:
                if names.count(name) > 1 or f"{name}.1" in names:  # read_csv renames a duplicate to "score.1"
                    raise ValueError(f"table must have one column {name!r}; got {list(cells)}")
            column_indices = [names.index(name) for name in _COLUMNS]
        elif column_indices and any(names[index] for index in column_indices):
            rows.append((row_index, [cells[index] for index in column_indices]))
    if column_indices is None:
        hint = "; pass the file's delimiter to read_csv as sep=" if len(frame.columns) == 1 else ""
        raise ValueError(f"table must have the columns {', '.join(_COLUMNS)}; got {list(frame.columns)}{hint}")
    if not rows:
        raise ValueError("table must have at least one row of scores; got none")
    return rows


def _format_labels(cells: list[Any]) -> list[str]:
    """Return a column as text. An empty row makes pandas read integers as floats, so that is reversed."""
    are_integers = all(isinstance(cell, float) and cell.is_integer() for cell in cells)
    return [_normalize_text(int(cell) if are_integers else cell) for cell in cells]


def _find_domain(task: Any, domains: list[str]) -> str:
    """Return the domain label that the cell `task` names. A numeric cell is compared by value: 0.5 names "0.50"."""
    if task in domains:
        return str(task)
    if isinstance(task, Real) and not isinstance(task, bool):
        matches = [domain for domain in domains if _parse_number(domain) == task]
    else:
        matches = [domain for domain in domains if _normalize_text(domain) == _normalize_text(task)]
    if not matches:
        raise ValueError(f"there is no task {task!r}; {suggest_choice(task, domains)}")
    if len(matches) > 1:
        raise ValueError(f"task {task!r} matches the domains {matches}; give it exactly, as with read_csv(dtype=str)")
    return matches[0]


def _parse_scores(table: Any, domains: list[str]) -> dict[TrialKey, float]:
    rows, scores = _extract_rows(table), {}
    labels = _format_labels([cells[0] for _, cells in rows])
    for label, (row_index, (_, task, seed_cell, score_cell)) in zip(labels, rows, strict=True):
        if not label or not _normalize_text(task):
            raise ValueError(
                f"row {row_index} of table must have a label and a task; got {label!r} and {task!r}. read_csv reads "
                f"'None' and 'NA' as missing unless keep_default_na=False"
            )
        seed, score = _parse_number(seed_cell), _parse_number(score_cell)
        if not (seed >= 0 and seed.is_integer()):
            raise ValueError(format_mismatch(f"seed in row {row_index} of table", "an integer >= 0", seed_cell))
        exact_seed = _normalize_text(seed_cell)  # a float has only 53 bits
        key = TrialKey(
            _find_domain(task, domains), BASELINE_SHAPING, label, int(exact_seed if exact_seed.isdecimal() else seed)
        )
        if key in scores:
            raise ValueError(f"{label!r} has seed {key.seed} of {key.domain!r} twice")
        if not math.isfinite(score):
            hint = "; pass decimal= or thousands= to read_csv" if "," in str(score_cell) else ""
            name = f"the score of {label!r} for seed {key.seed} of {key.domain!r}"
            raise ValueError(format_mismatch(name, "a finite number", score_cell) + hint)
        scores[key] = score
    return scores


def add_external_scores(trials: _Trials, table: pd.DataFrame) -> _Trials:
    """Return the results of `Results.with_scores`."""
    scores = _parse_scores(table, list(dict.fromkeys(key.domain for key in trials.keys)))
    existing_labels = {*trials.methods().values(), *trials.manifest["learner"]}
    for domain, label in dict.fromkeys((key.domain, key.learner) for key in scores):
        if label in existing_labels:
            raise ValueError(f"the results already have a method or learner {label!r}; use another label")
        expected_seeds = {key.seed for key in trials.keys if key.domain == domain}
        actual_seeds = {key.seed for key in scores if key[:3] == (domain, BASELINE_SHAPING, label)}
        if missing := expected_seeds - actual_seeds:
            raise ValueError(f"{label!r} lacks seed {min(missing)} of {domain!r}; select the seeds that both have")
        if unexpected := actual_seeds - expected_seeds:
            raise ValueError(f"{label!r} has seed {min(unexpected)} of {domain!r}, which the results lack")
    no_cost = np.array([np.nan])
    outcomes: dict[TrialKey, TrialRecord | None] = {
        key: TrialRecord({"metrics": {}}, {"curve": np.array([score]), "rollouts": no_cost, "seconds": no_cost})
        for key, score in scores.items()
    }
    entries = {
        "learner": {key.learner: _MANIFEST_ENTRY for key in scores},
        "shaping": {BASELINE_SHAPING: _MANIFEST_ENTRY},
    }
    return trials.with_trials(entries, outcomes)
