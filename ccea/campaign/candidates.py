"""The candidates of `tune`: distinct, valid settings drawn from a search space.

Candidates come from a Halton sequence instead of an adaptive search. They are therefore known in advance, the result
depends on neither the number of workers nor interruptions, and a larger count only appends candidates.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

from ccea.campaign.method import Method
from ccea.storage.directory import logger
from domains.settings import InvalidSettingError, Settings, build_without_unused, suggest_choice
from domains.validation import format_mismatch

#: In a search space, this prefix marks the settings of shaping methods. All other names are the learner's.
SHAPING_PREFIX = "shaping."
#: Rounding a drawn value may move its quantile by at most this much.
_QUANTILE_TOLERANCE = 0.005
#: Bounds the search for distinct, valid candidates in a space that has few.
_MAX_DRAWS_PER_CANDIDATE = 50


class _Choice(NamedTuple):
    """One value of a setting, and its text in labels."""

    value: Any
    text: str


def _make_choices(values: list[Any]) -> list[_Choice]:
    """Give each value a text that is the same in every process. Equal texts are extended by the list index."""
    texts = [re.sub(" at 0x[0-9a-fA-F]+", "", str(getattr(value, "__name__", value))) for value in values]
    return [
        _Choice(value, text if texts.count(text) == 1 else f"{text} [{index}]")
        for index, (value, text) in enumerate(zip(values, texts, strict=True))
    ]


def _draw_choice(source: Any, quantile: float) -> _Choice:
    """Return the value at `quantile` of a list of choices or of a SciPy distribution."""
    if isinstance(source, list):
        choice: _Choice = source[int(quantile * len(source))]
        return choice
    value = float(source.ppf(quantile))
    if hasattr(source, "pmf"):
        value = int(value) if value.is_integer() else value
    else:
        # Short labels: use the fewest digits, from 3, that keep the value inside the support and near its quantile.
        for digit_count in range(3, 17):
            rounded_quantile = source.cdf(rounded := float(f"{value:.{digit_count}g}"))
            if 0 < rounded_quantile < 1 and abs(rounded_quantile - quantile) <= _QUANTILE_TOLERANCE:
                return _Choice(rounded, str(rounded))
    return _Choice(value, str(value))


def _generate_combinations(space: Mapping[str, Any], names: list[str], count: int) -> Iterator[dict[str, _Choice]]:
    """Yield values for `names`: every combination if there are at most `count`, or else no change and then draws."""
    from scipy.stats import qmc

    sources = {name: _make_choices(source) if isinstance(source, list) else source for name, source in space.items()}
    lists = [sources[name] for name in names if isinstance(sources[name], list)]
    is_grid, max_draws = len(lists) == len(names), _MAX_DRAWS_PER_CANDIDATE * count
    if not is_grid or math.prod(map(len, lists)) > count:
        yield {}
        # One dimension per name of the whole space, so that all methods draw the same values for the shared names.
        sequence = qmc.Halton(len(space), seed=0)
        for _ in range(_MAX_DRAWS_PER_CANDIDATE):
            for point in sequence.random(count):
                quantiles = dict(zip(space, point, strict=True))
                yield {name: _draw_choice(sources[name], quantiles[name]) for name in names}
    if is_grid:
        yield from (dict(zip(names, choices, strict=True)) for choices in islice(product(*lists), max_draws))


def _apply_changes(settings: Any, changes: dict[str, Any]) -> tuple[Any, dict[str, str]]:
    """Return a copy of `settings` with `changes`, and for each change that has no effect, the reason.

    A dotted name such as "update.sigma" addresses a setting of a component. Settings without effect stay at their
    defaults.
    """
    fields, class_name = type(settings).model_fields, type(settings).__name__
    values = {name: getattr(settings, name) for name in settings.model_fields_set}
    values |= {name: value for name, value in changes.items() if "." not in name}
    reasons: dict[str, str] = {}
    for component_name in dict.fromkeys(name.partition(".")[0] for name in changes if "." in name):
        if component_name not in fields:
            raise InvalidSettingError(
                f"{class_name} has no setting {component_name!r}; {suggest_choice(component_name, fields)}"
            )
        prefix, component = f"{component_name}.", values.get(component_name, getattr(settings, component_name))
        nested_changes = {
            name.removeprefix(prefix): value for name, value in changes.items() if name.startswith(prefix)
        }
        if not isinstance(component, Settings):
            reason = f"to tune the settings of {component_name}, pass it as an object; got {component!r}"
            reasons |= {prefix + name: reason for name in nested_changes}
            continue
        component_fields = type(component).model_fields
        for name in list(nested_changes):
            if (field_name := name.partition(".")[0]) not in component_fields:
                del nested_changes[name]
                suggestion = suggest_choice(field_name, component_fields)
                reasons[prefix + name] = f"{type(component).__name__} has no setting {field_name!r}; {suggestion}"
        values[component_name], nested_reasons = _apply_changes(component, nested_changes)
        reasons |= {prefix + name: reason for name, reason in nested_reasons.items()}
    changed_settings = build_without_unused(type(settings), values)
    conditions = changed_settings.unused()
    for name in changes:
        if condition := conditions.get(name.partition(".")[0]):
            reasons[name] = f"{class_name}: {name} does nothing {condition}"
    return changed_settings, reasons


def is_applicable(name: str, shaping: Settings) -> bool:
    """Return whether `name` is a setting of the learner or of `shaping`, and not only of other shaping methods."""
    return not name.startswith(SHAPING_PREFIX) or name.split(".")[1] in type(shaping).model_fields


def generate_candidates(
    methods: dict[str, Method], space: Mapping[str, Any], count: int, check_method: Callable[[Method], None]
) -> dict[str, dict[str, Method]]:
    """Return up to `count` distinct candidates for each of `methods`, by method label and candidate label.

    A combination is skipped if its settings conflict, or if `check_method` raises `ValueError` for it.

    Raises:
        ValueError: If a value in `space` is invalid by itself, a setting has no effect in any candidate, or a method
            has no valid combination.
    """
    for name, source in space.items():
        if not (hasattr(source, "ppf") or (isinstance(source, list) and source)):
            raise ValueError(format_mismatch(name, "a list of values, or a distribution of scipy.stats", source))
    candidates: dict[str, dict[str, Method]] = {label: {} for label in methods}
    effective_names: set[str] = set()
    ineffective_reasons: dict[str, str] = {}
    for label, method in methods.items():
        paths = {
            name: name if name.startswith(SHAPING_PREFIX) else f"learner.{name}"
            for name in space
            if is_applicable(name, method.shaping)
        }
        visited_texts, visited_settings, errors, has_valid_change = set(), set(), [], False
        for combination in _generate_combinations(space, list(paths), count):
            if (texts := tuple(choice.text for choice in combination.values())) in visited_texts:
                continue
            visited_texts.add(texts)
            try:
                changes = {paths[name]: choice.value for name, choice in combination.items()}
                candidate, reasons = _apply_changes(method, changes)
                check_method(candidate)
            except InvalidSettingError:
                raise
            except ValueError as error:
                errors.append(error)
                continue
            has_valid_change |= bool(combination)
            effective_texts = {name: choice.text for name, choice in combination.items() if paths[name] not in reasons}
            effective_names |= effective_texts.keys()
            ineffective_reasons |= {name: reasons[paths[name]] for name in combination.keys() - effective_texts.keys()}
            if (candidate.shaping, candidate.learner) not in visited_settings:
                visited_settings.add((candidate.shaping, candidate.learner))
                title = ", ".join(f"{name}={text}" for name, text in effective_texts.items()) or "as given"
                candidates[label][f"{label}: {title}"] = candidate
            if len(candidates[label]) == count:
                break
        if errors and not has_valid_change:
            raise ValueError(f"space has no valid combination for {label!r}: {errors[0]}")
        if errors:
            logger.warning("tune skips %d invalid combinations for %r. The first: %s", len(errors), label, errors[0])
    for name, reason in ineffective_reasons.items():
        if name not in effective_names:
            raise ValueError(f"{name} in space has no effect in any candidate. {reason}")
    return candidates
