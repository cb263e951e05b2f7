"""The performance measures of Huang and Jin (2022) over seeds, with and without outliers."""

import numpy as np
import pandas as pd

from ccea.tables.samples import group_by_method
from ccea.tables.summary_frame import SummaryFrame


def tabulate_outliers(final: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return a row per domain and method, for a `metric` where lower is better.

    The majority consists of the values in [Q1 - 1.5 IQR, Q3 + 1.5 IQR].
    """
    rows = []
    successes = dict(group_by_method(final, "success")) if "success" in final else None
    for domain, samples in group_by_method(final, metric):
        for method, sample in samples.items():
            values = sample.dropna()
            lower_quartile, upper_quartile = values.quantile([0.25, 0.75])
            margin = 1.5 * (upper_quartile - lower_quartile)
            majority = values[values.between(lower_quartile - margin, upper_quartile + margin)]
            rows.append(
                {
                    "domain": domain,
                    "method": method,
                    "seeds": len(values),
                    "missing": len(sample) - len(values),
                    "success": successes[domain][method].mean() if successes else np.nan,
                    "best": values.min(),
                    "average": values.mean(),
                    "deviation": values.std(),
                    "majority": majority.mean(),
                    "majority_deviation": majority.std(),
                    "outliers": len(values) - len(majority),
                }
            )
    return SummaryFrame(rows)
