"""The axes of a campaign: conversion of the values, lists, dicts and sweeps that users pass to labelled variants."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from itertools import product
from typing import Any

from ccea.storage.manifest import Variant, format_swept_values
from domains.lanes import compute_fingerprint
from domains.plain_data import convert_omegaconf, decode_value
from domains.settings import Settings, describe_value
from domains.validation import check_instance, format_mismatch
from fitness_shaping.custom import as_shaping


def sweep(base: Settings, /, **values: Iterable[Any]) -> list[Variant]:
    """Make a copy of a domain, shaping method or learner for every combination of `values`.

    Args:
        base: The object to copy.
        **values: For each setting to vary, its values. Each of these settings becomes a column of the results.

    Returns:
        The variants, to pass as an axis of a `Campaign`.

    Raises:
        TypeError: If `base` has no settings, no setting is named, or a setting's values are not iterable.
        ValueError: If a setting has no values, or a combination is invalid.

    Example:
        >>> from ccea import sweep
        >>> from domains import RoverDomain
        >>> [variant.value.coupling for variant in sweep(RoverDomain(), coupling=[1, 3, 6])]
        [1, 3, 6]
    """
    check_instance("the base of sweep", base, Settings, "a domain, shaping method or learner")
    if not values:
        raise TypeError("sweep needs a setting and its values, as in sweep(RoverDomain(), coupling=[1, 3])")
    for name, choices in values.items():
        if isinstance(choices, str) or not isinstance(choices, Iterable):
            raise TypeError(format_mismatch(f"{name} in sweep", "a list of values", choices))
    copies = [base.replace(**dict(zip(values, combination, strict=True))) for combination in product(*values.values())]
    if not copies:
        raise ValueError(f"sweep needs at least one value for each of {', '.join(values)}")
    description = base.describe()
    description["settings"] = {name: value for name, value in description["settings"].items() if name not in values}
    fixed_settings = ", ".join(f"{name}={value!r}" for name, value in base.__repr_args__() if name not in values)
    base_name = getattr(base, "name", None) if hasattr(base, "label") else type(base).__name__
    identity = {
        "name": f"{base_name}({fixed_settings})".removesuffix("()"),
        "digest": compute_fingerprint(description).digest,
    }
    return [
        Variant(copy, {name: _convert_to_scalar(getattr(copy, name)) for name in values}, identity) for copy in copies
    ]


def _convert_to_scalar(value: Any) -> Any:
    """Return a setting's value as a number or string, for labels and table cells."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, float):
        return float(f"{value:.12g}")
    return value if isinstance(value, int | str) else getattr(value, "__name__", str(value))


def _is_shaping_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type | Settings) and not hasattr(value, "policy")


def _flatten_variants(argument: Any) -> Iterator[Variant]:
    if isinstance(argument, list | tuple):
        for item in argument:
            yield from _flatten_variants(item)
    elif isinstance(argument, Variant):
        yield argument
    else:
        yield Variant(as_shaping(argument) if _is_shaping_function(argument) else argument)


def _generate_labels(variants: list[Variant]) -> Iterator[str]:
    """Yield the shortest labels that distinguish `variants`. Settings that all of them share are omitted."""
    has_one_type = len({type(variant.value) for variant in variants}) == 1
    for variant in variants:
        value, class_name = variant.value, type(variant.value).__name__
        if variant.swept:
            prefix = "" if has_one_type and not hasattr(value, "label") else f"{getattr(value, 'name', class_name)} "
            yield prefix + format_swept_values(variant.swept)
        elif hasattr(value, "label") or not isinstance(value, Settings):
            yield getattr(value, "label", class_name)
        else:
            peers = [other.value for other in variants if type(other.value) is type(value)]
            differences = [
                f"{name}={_convert_to_scalar(setting)}"
                for name, setting in value
                if any(describe_value(getattr(peer, name)) != describe_value(setting) for peer in peers)
            ]
            yield f"{class_name}({', '.join(differences)})" if differences else class_name


def label_variants(name: str, argument: Any, expected_type: type, alternative_type: Any = ()) -> dict[str, Variant]:
    """Return the variants of one axis by label.

    Args:
        name: The name of the parameter, for error messages.
        argument: One value, a list, a sweep, or a dict from labels to values or sweeps.
        expected_type: The type of the values.
        alternative_type: Another accepted type.
    """
    if (data := convert_omegaconf(argument)) is not argument:
        argument = decode_value(data, Settings)
    if isinstance(argument, Mapping):
        items = [
            (f"{label}, {format_swept_values(variant.swept)}" if variant.swept else str(label), variant)
            for label, value in argument.items()
            for variant in _flatten_variants(value)
        ]
    else:
        variants = list(_flatten_variants(argument))
        items = list(zip(_generate_labels(variants), variants, strict=True))
    variants_by_label: dict[str, Variant] = {}
    for label, variant in items:
        if isinstance(variant.value, type) or not isinstance(variant.value, (expected_type, alternative_type)):
            raise TypeError(f"{name} must hold {expected_type.__name__} objects; got {variant.value!r}")
        if label in variants_by_label:
            raise ValueError(f"two of the {name} have the label {label!r}; pass a dict with distinct labels")
        variants_by_label[label] = variant
    return variants_by_label
