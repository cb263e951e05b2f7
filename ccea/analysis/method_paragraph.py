"""A draft of a paper's methods paragraph. It states only what the results record."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ccea.storage.directory import BASELINE_SHAPING
from ccea.storage.trials import StoredTrials
from ccea.tables.samples import SEED_GROUP
from domains.settings import rebuild_value

CROSS_PLAY_DESCRIPTION = (
    "Scores are those of cross-play: the seeds were paired, and each team was mixed from the members of the two "
    "different seeds of a pair. Each pair counts as one observation in intervals and tests."
)


def _join_with_and(items: Iterable[Any]) -> str:
    """Return the distinct `items` as "a, b and c"."""
    *others, last = dict.fromkeys(map(str, items))
    return f"{', '.join(others)} and {last}" if others else last


def _format_range(values: Any) -> str:
    low, high = f"{values.min():,.0f}", f"{values.max():,.0f}"
    return low if low == high else f"{low} to {high}"


def _format_settings(description: dict[str, Any]) -> str:
    """Return the class name with its non-default settings, or only the name for a user-defined class."""
    with suppress(LookupError, ValueError):
        return repr(rebuild_value(description))
    return str(description["type"])


def compose_method_paragraph(trials: StoredTrials) -> str:
    """Return a description of the domains, methods, budgets and statistics of the finished `trials`."""
    final, manifest = trials.final, trials.manifest
    trained = final[(final["status"] == "finished") & (final["shaping"] != BASELINE_SHAPING)]
    if trained.empty:
        return "No trial has finished."

    def format_axis(axis: str) -> str:
        return _join_with_and(_format_settings(manifest[axis][label]["value"]) for label in trained[axis].unique())

    versions = _join_with_and(libraries["ccea"] for libraries in manifest["versions"])
    sentences = [f"We used ccea {versions} to compare {_join_with_and(trained['method'])} on {format_axis('domain')}."]
    if "trained_on" in trained:
        sentences.append(f"The teams had been trained on {_join_with_and(trained['trained_on'])}.")
    if SEED_GROUP in trained:
        sentences.append(CROSS_PLAY_DESCRIPTION)
    sentences.append(
        f"Credit was assigned by {format_axis('shaping')}, and the learners were {format_axis('learner')}."
    )
    if "chosen_update" in trained and len(evolved := trained.dropna(subset="chosen_update")):
        updates, policies = _join_with_and(evolved["chosen_update"]), _join_with_and(evolved["chosen_policy"])
        sentences.append(f"The update was {updates}, on {policies}.")
    if len(baselines := final[final["shaping"] == BASELINE_SHAPING]):
        sentences.append(f"As baselines we report {_join_with_and(baselines['method'])}.")
    seed_counts = trained.groupby(["domain", "method"]).size()
    subject = "teams mixed from the runs' best teams" if SEED_GROUP in trained else "each run's best team"
    sentences += [
        f"Each method ran on {_format_range(seed_counts)} seeds, and a seed gave every method the same worlds.",
        f"A run took {_format_range(trained['generation'])} generations and {_format_range(trained['rollouts'])} "
        f"rollouts, counterfactual and validation rollouts included.",
        f"We report the team score G of {subject}. Where episodes differ, a run's best team was selected on "
        "validation episodes, and scores are from held-out test episodes.",
        "Intervals are Student's 95% intervals over the seeds. Methods are compared by t-tests paired by seed, at 5% "
        "after Holm's correction.",
    ]
    return " ".join(sentences)
