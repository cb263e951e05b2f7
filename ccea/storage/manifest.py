"""The manifest `campaign.json`: the settings of each label, the planned trials, and the library versions used.

A cell is one combination of a domain, a shaping method and a learner. It has one trial per seed.
"""

import hashlib
import json
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ccea.files import VERSION
from ccea.storage.differences import find_changed_settings
from ccea.storage.directory import AXES, TrialKey
from domains import Domain
from domains.lanes import PACKAGES
from domains.settings import Settings, describe_value

Manifest = dict[str, Any]
#: The domain, shaping and learner labels of a cell.
CellLabels = tuple[str, ...]
#: A larger array among the settings is stored as a digest only.
_MAX_STORED_ARRAY_SIZE = 100_000


@dataclass(frozen=True)
class Variant:
    """One value on an axis of a campaign."""

    #: The domain, shaping method or learner.
    value: Any
    #: The swept settings, which become columns of the results.
    swept: dict[str, Any] = field(default_factory=dict)
    #: The `"name"` of the sweep's base object, and a `"digest"` that distinguishes it from the bases of other sweeps.
    base: dict[str, str] | None = None


#: The variants of a campaign, by axis and label.
VariantsByAxis = dict[str, dict[str, Variant]]


def format_swept_values(swept_values: Mapping[str, Any]) -> str:
    """Return the text "name=value, ..." that ends the label of a swept variant."""
    return ", ".join(f"{name}={value}" for name, value in swept_values.items())


def make_empty_manifest() -> Manifest:
    """Return the manifest of a new results directory."""
    return {**{axis: {} for axis in AXES}, "cells": [], "versions": []}


def list_planned_trials(manifest: Manifest) -> list[TrialKey]:
    """Return the key of every trial in `manifest`, started or not."""
    return [
        TrialKey(cell["domain"], cell["shaping"], cell["learner"], seed)
        for cell in manifest["cells"]
        for seed in cell["seeds"]
    ]


def index_cells(manifest: Manifest) -> dict[CellLabels, dict[str, Any]]:
    """Return the cells of `manifest` by their labels."""
    return {tuple(cell[axis] for axis in AXES): cell for cell in manifest["cells"]}


def get_cell_descriptions(manifest: Manifest, cell: CellLabels) -> dict[str, Any]:
    """Return the descriptions of the domain, shaping method and learner of `cell`, by axis."""
    return {axis: manifest[axis][label]["value"] for axis, label in zip(AXES, cell, strict=True)}


def find_code_digests(description: Any) -> list[str]:
    """Return the digests of all user code in `description`."""
    if isinstance(description, dict):
        digests = [description["code"]] if "type" in description and description.get("code") else []
        return digests + find_code_digests(list(description.values()))
    if isinstance(description, list):
        return [digest for item in description for digest in find_code_digests(item)]
    return []


@cache
def _hash_project_source() -> str:
    paths = [path for name in PACKAGES for path in sorted(Path(str(sys.modules[name].__file__)).parent.rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def make_provenance(manifest: Manifest, cell: CellLabels) -> dict[str, Any]:
    """Return the header entries of the files of `cell`: its settings, and one digest of ccea's and the user's code."""
    descriptions = get_cell_descriptions(manifest, cell)
    code_digest = hashlib.sha256(repr((_hash_project_source(), find_code_digests(descriptions))).encode()).hexdigest()
    return {"settings": descriptions, "code": code_digest[:16]}


def _collect_arrays(value: Any) -> dict[str, Any]:
    """Return the elements and dtype of each small numeric array in `value`, by digest, for `rebuild_value`."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size <= _MAX_STORED_ARRAY_SIZE:
        return {describe_value(value)["digest"]: [value.tolist(), value.dtype.name]}
    items = dict(value).values() if isinstance(value, Settings | dict) else value if isinstance(value, tuple) else ()
    return {digest: array for item in items for digest, array in _collect_arrays(item).items()}


def make_manifest_entry(variant: Variant) -> dict[str, Any]:
    """Return the manifest entry of `variant`, as JSON values."""
    # With the names of the explicit settings, `replace` behaves on a loaded object as it does on the original.
    description = variant.value.describe() | {"explicit": sorted(variant.value.model_fields_set)}
    entry = {"value": description, "swept": variant.swept, "base": variant.base}
    if isinstance(variant.value, Domain):
        spec = variant.value.spec
        entry["metrics"] = [*spec.metrics, *["hypervolume"] * (len(spec.objectives) > 1)]
        if arrays := _collect_arrays(variant.value):
            entry["arrays"] = arrays
    json_entry: dict[str, Any] = json.loads(json.dumps(entry))
    return json_entry


def merge_campaign(
    manifest: Manifest, axes: VariantsByAxis, keys: list[TrialKey], started_keys: list[TrialKey]
) -> None:
    """Add the labels `axes` and the trials `keys` to `manifest`, in place.

    Raises:
        ValueError: If the settings of a label that one of `started_keys` uses would change.
    """
    started_labels = {(axis, getattr(key, axis)) for key in started_keys for axis in AXES}
    variants = {(axis, label): variant for axis in axes for label, variant in axes[axis].items()}
    differences = [
        difference
        for (axis, label), variant in variants.items()
        if (axis, label) in started_labels
        for difference in find_changed_settings(manifest[axis][label]["value"], variant.value, f"{axis} {label!r}")
    ]
    if differences:
        details = "".join(f"\n  {difference}" for difference in differences)
        raise ValueError(f"The directory holds results for other settings. Use a new label or directory.{details}")
    for (axis, label), variant in variants.items():
        if (axis, label) in started_labels:
            _update_sweep_base(manifest[axis], manifest[axis][label].get("base"), variant.base)
        manifest[axis][label] = make_manifest_entry(variant)
    cells, planned_keys = index_cells(manifest), set(list_planned_trials(manifest))
    for key in keys:
        cell = cells.setdefault(key[:3], dict(zip(AXES, key, strict=False)) | {"seeds": [], "same_code": []})
        cell["budget"] = axes["learner"][key.learner].value.budget._asdict()
        if key not in planned_keys:
            cell["seeds"].append(key.seed)
    manifest["cells"] = list(cells.values())
    if (versions := get_library_versions()) not in manifest["versions"]:
        manifest["versions"].append(versions)


def _update_sweep_base(entries: dict[str, Any], old_base: Any, new_base: Any) -> None:
    """Keep the entries of one sweep together when the digest of its base changes because a class gained a setting."""
    if old_base and new_base and old_base != new_base and old_base["name"] == new_base["name"]:
        for entry in entries.values():
            if entry.get("base") == old_base:
                entry["base"] = new_base


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of ccea, Python and the libraries that determine compiled code."""
    return {"ccea": VERSION, "python": platform.python_version()} | {name: version(name) for name in ("numpy", "numba")}
