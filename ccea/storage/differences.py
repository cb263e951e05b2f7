"""Comparison of stored settings with current ones, so that a label in a results directory never changes its meaning."""

import json
from collections.abc import Iterator
from typing import Any

from ccea.learners.contract import Learner
from domains.settings import Settings, describe_value

#: Keys of a description that are not compared as values. Only a replay shows whether an edit of code matters.
_UNCOMPARED_KEYS = {"type", "code", "explicit", "settings"}


def find_changed_settings(stored: dict[str, Any], settings: Settings, path: str) -> list[str]:
    """Return one message per difference between the description `stored` and `settings`, each prefixed by `path`."""
    descriptions = json.loads(json.dumps([_align_description(stored, settings), settings.describe()]))
    return list(_find_differences(descriptions[0], descriptions[1], path))


def find_header_mismatch(expected_settings: dict[str, Any], header: dict[str, Any]) -> str:
    """Return how the settings in a file's `header` differ from `expected_settings`, by axis, or "" if they agree."""
    return "; ".join(
        difference
        for axis, description in header.get("settings", {}).items()
        for difference in _find_differences(expected_settings[axis], description, axis)
    )


def _align_description(stored: Any, value: Any) -> Any:
    """Return `stored` without the settings that have no effect in `value`, and with those that it predates.

    A setting that was added to a class after `stored` was written counts as having had its default.
    """
    if isinstance(value, tuple | list) and isinstance(stored, list) and len(stored) == len(value):
        return list(map(_align_description, stored, value))
    if not (isinstance(value, Settings | dict) and isinstance(stored, dict) and "settings" in stored):
        return stored
    current_values = dict(value)
    aligned = {name: _align_description(item, current_values.get(name)) for name, item in stored["settings"].items()}
    if isinstance(value, Settings):
        for name in value.changed().keys() - aligned.keys():
            field = type(value).model_fields[name]
            aligned[name] = None if field.is_required() else describe_value(field.default)
        unused_names = value.unused()
        aligned = {name: item for name, item in aligned.items() if name not in unused_names}
    return stored | {"settings": aligned}


def _find_differences(stored: Any, current: Any, path: str) -> Iterator[str]:
    """Yield the differences between two descriptions.

    Ignored are settings that only one description has, a learner's limits (which affect no generation), and a
    learner's `"auto"` values (for which a replay decides).
    """
    is_learner = path.startswith("learner")
    if isinstance(stored, dict) and isinstance(current, dict) and _are_comparable(stored, current):
        for key in sorted(stored.keys() & current.keys() - _UNCOMPARED_KEYS):
            yield from _find_differences(stored[key], current[key], f"{path}.{key}")
        stored_settings, current_settings = stored.get("settings", {}), current.get("settings", {})
        if stored.get("type") == "dict" and stored_settings.keys() != current_settings.keys():
            yield f"{path}: had the keys {list(stored_settings)}, now has {list(current_settings)}"
        for name, value in stored_settings.items():
            if name in current_settings and not (is_learner and name in Learner.limits):
                yield from _find_differences(value, current_settings[name], f"{path}.{name}")
    elif isinstance(current, list) and _is_description_list(stored) and len(stored) == len(current):
        for index, (stored_item, current_item) in enumerate(zip(stored, current, strict=True)):
            yield from _find_differences(stored_item, current_item, f"{path}[{index}]")
    elif stored != current and not (is_learner and "auto" in (stored, current)):
        yield f"{path}: was {_format_value(stored)}, is now {_format_value(current)}"


def _are_comparable(stored: dict[str, Any], current: dict[str, Any]) -> bool:
    """Return whether two descriptions are of the same type, or are both of user code, which may be renamed."""
    return ("code" in stored and "code" in current) or stored.get("type") == current.get("type")


def _is_description_list(value: Any) -> bool:
    """Return whether `value` is a list that contains a description of an object, at any depth."""
    return isinstance(value, list) and any(isinstance(item, dict) or _is_description_list(item) for item in value)


def _format_value(value: Any) -> str:
    return json.dumps(value.get("type") if isinstance(value, dict) else value)[:200]
