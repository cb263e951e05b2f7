"""Rebuilds stored domains and baselines. Users' code is found by name, and must still give the stored results."""

from collections.abc import Callable
from typing import Any

from ccea.learners.fixed import Fixed
from ccea.storage.directory import TrialKey, logger
from ccea.storage.manifest import find_code_digests
from ccea.storage.retest import find_test_difference
from ccea.storage.trials import StoredTrials
from domains import Domain
from domains.settings import describe_value, rebuild_value
from fitness_shaping import G


def _rebuild(description: Any, arrays: Any = None) -> tuple[Any, bool]:
    """Return the value of `description`, and whether the digests of its user code differ from the stored ones."""
    try:
        value = rebuild_value(description, find_user_code=True, arrays=arrays)
    except ValueError as error:
        if not find_code_digests(description):
            raise
        raise LookupError(f"the imported code rejects the stored settings: {error}") from None
    return value, sorted(find_code_digests(describe_value(value))) != sorted(find_code_digests(description))


def rebuild_baseline(description: Any) -> Any:
    """Return a hand-coded team. Raise `LookupError` if its code is not imported, or was edited."""
    team, is_edited = _rebuild(description)
    if is_edited:
        raise LookupError(f"the code of {description['type']} was edited")
    return team


def rebuild_domain(trials: StoredTrials, label: str, load_team: Callable[[TrialKey], Any]) -> Domain:
    """Return the domain `label`, as `Results.domain` describes. `load_team` returns a trial's team, or `None`."""
    entry = trials.manifest["domain"][label]
    domain: Domain
    domain, is_edited = _rebuild(entry["value"], entry.get("arrays"))
    if not find_code_digests(entry["value"]):
        return domain
    # A digest misses changes of data files, so the test runs in any case. A high score exercises the most code.
    records = {key: record for key, record in trials.outcomes.items() if key.domain == label and record.has_costs}
    for key in sorted(records, key=lambda key: -records[key].arrays["curve"][-1]):
        if "settings" not in records[key].header and "team" not in records[key].header:  # truncated by `until`
            continue
        if (team := load_team(key)) is None:
            continue
        episodes = trials.manifest["learner"][key.learner]["value"]["settings"]["test_episodes"]
        try:
            trial = Fixed(team=team, test_episodes=episodes).trial(domain, G(), key.seed)
            difference = find_test_difference(trial, records[key])
        except ValueError as error:  # the team does not fit the edited domain
            difference = str(error)
        if difference:
            raise LookupError(
                f"the code or data of the domain {label!r} changed after the campaign ran. In the trial of {key}, "
                f"{difference}. Undo the change, or pass the new domain to Results.evaluate"
            )
        if is_edited:
            logger.warning(
                "The code of the domain %r was edited after the campaign ran. The trial of %s still gets its stored "
                "score and metrics, but other episodes may differ.",
                label,
                key,
            )
        return domain
    if is_edited:
        raise LookupError(f"the code of the domain {label!r} was edited, and no stored team is available to test it")
    return domain
