"""Markdown tables of values over seeds, for `manual_tables.write_table`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ccea import Results


def format_mean(values: ArrayLike, digits: int) -> str:
    """Return the mean of `values`, with its 95% Student's interval if they vary."""
    values = np.asarray(values, float)
    if not np.ptp(values):
        return f"{values.mean():.{digits}f}"
    low, high = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
    return f"{values.mean():.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a Markdown table whose columns, except the first, are right-aligned."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def format_method_columns(results: Results, metric: str, digits: int) -> str:
    """Return a table of `metric`, with a row per task. A cell is bold if it differs significantly from the first."""
    tests, rows = results.compare(metric).set_index(["domain", "method"]), []
    for task, trials in results.final.groupby("domain", sort=False):
        cells = {method: format_mean(values, digits) for method, values in trials.groupby("method", sort=False)[metric]}
        is_bold = tests.loc[task, "significant"].eq(True)
        rows.append([task, *(f"**{text}**" if is_bold[method] else text for method, text in cells.items())])
    return format_table(["Task", *cells], rows)
