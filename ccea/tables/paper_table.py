"""The results table of a paper: a row per method, a column per domain, and "mean ± half-width" in each cell."""

import math

import numpy as np
import pandas as pd

from ccea.tables.export import TableCell
from ccea.tables.samples import group_by_method
from ccea.tables.statistics import apply_holm_correction, compute_paired_p, estimate_interval
from ccea.tables.summary_frame import SummaryFrame


def _choose_decimal_count(means: list[float], half_widths: list[float]) -> int:
    """Return the decimals that give the median half-width two significant digits, and the largest mean at most four."""
    largest_mean = max((abs(mean) for mean in means if math.isfinite(mean)), default=0) or 1
    positive_widths = [width for width in half_widths if width > 0]
    max_count = 3 - math.floor(math.log10(largest_mean))
    if not positive_widths:
        return max(max_count - 1, 0)
    return max(min(1 - math.floor(math.log10(np.median(positive_widths))), max_count), 0)


def _find_bold_methods(samples: dict[str, pd.Series], level: float, lower_is_better: bool) -> set[str]:
    """Return the best method, and those whose paired t-test against it is not significant after Holm's correction."""
    means = pd.Series({method: sample.mean() for method, sample in samples.items()}).dropna()
    if len(means) < 2:
        return set()
    best = means.idxmin() if lower_is_better else means.idxmax()
    other_methods = [method for method in means.index if method != best]
    p_values = [
        compute_paired_p((samples[method] - samples[best]).dropna().to_numpy(), "t") for method in other_methods
    ]
    is_significant = apply_holm_correction(np.array(p_values)) < 1 - level
    return {best, *(method for method, is_worse in zip(other_methods, is_significant, strict=True) if not is_worse)}


def make_paper_table(final: pd.DataFrame, metric: str, level: float, lower_is_better: bool) -> pd.DataFrame:
    """Return the table of `Results.table` for the trials in `final`."""
    methods, columns = list(final["method"].unique()), {}
    for domain, samples in group_by_method(final, metric):
        intervals = [estimate_interval(sample.dropna().to_numpy(), "mean", level) for sample in samples.values()]
        means, half_widths = [mean for mean, _, _ in intervals], [high - mean for mean, _, high in intervals]
        decimal_count = _choose_decimal_count(means, half_widths)
        bold_methods = _find_bold_methods(samples, level, lower_is_better)
        cells = dict.fromkeys(methods, TableCell("–"))
        for (method, sample), mean, half_width in zip(samples.items(), means, half_widths, strict=True):
            if seed_count := sample.count():
                text = f"{mean:z.{decimal_count}f}"
                text += f" ± {half_width:.{decimal_count}f}" if seed_count > 1 else ""
                text += f" ({seed_count} seeds)" if seed_count < len(sample) else ""
                cells[method] = TableCell(text, method in bold_methods)
        columns[domain] = list(cells.values())
    return SummaryFrame(columns, pd.Index(methods, name="Method"), dtype=object)
