"""Compares a new test of a stored team with its stored score and metrics."""

from typing import Any

import numpy as np

from ccea.learners.contract import Trial
from ccea.policies.team import Team
from ccea.storage.directory import TrialRecord

#: NumPy and LAPACK may round differently on another processor.
_RELATIVE_TOLERANCE = 1e-6


def is_close(actual: Any, expected: Any, scale: Any = 0.0) -> bool:
    """Return whether two numbers differ by rounding only, relative to the larger of `|expected|` and `scale`."""
    return bool(abs(actual - expected) <= _RELATIVE_TOLERANCE * max(abs(expected), scale))


def find_test_difference(trial: Trial, record: TrialRecord, team: Team | None = None) -> str:
    """Test `team`, by default the best of `trial`. Return how its score or metrics differ from `record`, or ""."""
    test_result = trial.test(metrics=True, team=team)
    expected_values = record.header["metrics"] | {"score": record.arrays["curve"][-1]}
    for name, actual in ({"score": test_result.score} | test_result.metrics).items():
        if not is_close(actual, expected := expected_values.get(name, np.nan)):
            return f"its team's {name} was {expected:.8g}, and is now {actual:.8g}"
    return ""
