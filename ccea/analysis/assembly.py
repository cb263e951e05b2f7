"""The performance measures of Huang and Jin (2022), over the seeds of a campaign."""

import pandas as pd

from ccea.analysis.results import Results
from ccea.tables.outliers import tabulate_outliers


def performance(results: Results, metric: str = "distance") -> pd.DataFrame:
    """Summarize a metric over all seeds, and over the majority: the values in [Q1 - 1.5 IQR, Q3 + 1.5 IQR].

    Args:
        results: The results of a campaign.
        metric: A numeric column of `results.final`, where lower is better.

    Returns:
        A row per domain and method, with `seeds`, `missing`, the `success` rate, `best`, `average`, `deviation`,
        `majority`, `majority_deviation` and the number of `outliers`.

    Raises:
        ValueError: If there is no such `metric`.
    """
    return tabulate_outliers(results.final, metric)
