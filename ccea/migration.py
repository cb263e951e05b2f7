"""Upgrades of stored files from earlier format versions. No other module handles an earlier format.

Each step edits the JSON header and the arrays of one file in place, from one version to the next. To change a format,
raise `ccea.files.FORMAT_VERSION`, add a step for each affected file type, and add samples to `tests/data`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

Header = dict[str, Any]
_Step = Callable[[Header, dict[str, Any]], None]


def _find_descriptions(node: Any) -> Iterator[Header]:
    """Yield every description of a settings object under the JSON value `node`."""
    if isinstance(node, dict) and "type" in node and isinstance(node.get("settings"), dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _find_descriptions(child)


def _upgrade_team_to_2(header: Header, arrays: dict[str, Any]) -> None:
    """Version 1 has no policy forms: all members are lookup tables, or all are dense networks on raw inputs."""
    if (team := header.get("team")) is None:  # the trial of a hand-coded team
        return
    if "choices" in team:
        settings = {"states": arrays["genomes"].shape[-1], "weights": team["weights"]}
        form = {"type": "ccea.Table", "settings": settings}
        sizes = {"inputs": len(team["weights"]), "outputs": team["choices"], "discrete": True}
    else:
        input_count, *hidden_widths, output_count = team["widths"]
        settings = {"hidden": hidden_widths, "activation": team["activation"], "inputs": "raw"}
        form = {"type": "ccea.Dense", "settings": settings}
        sizes = {"inputs": input_count, "outputs": output_count, "discrete": team["discrete"]}
    header["team"] = {"members": [{"form": form, **sizes}], "seed": team["seed"]}


def _upgrade_provenance_to_2(header: Header, arrays: dict[str, Any]) -> None:
    """Version 1 records no settings, code digest or fitness checksums. Empty values mean "unknown"."""
    header.update(settings={}, code="")
    arrays["checksums"] = np.zeros((0, 3))


def _upgrade_front_to_2(header: Header, arrays: dict[str, Any]) -> None:
    """In version 1 every objective is maximised, and the hypervolume is measured from the origin."""
    if objective_count := len(header.get("objectives", ())):
        header.update(reference_point=[0.0] * objective_count, directions=[1.0] * objective_count)


def _upgrade_learner_state_to_2(header: Header, arrays: dict[str, Any]) -> None:
    """Version 1 lacks the winner of the latest generation, and the checksums of a curriculum's current lesson."""
    for prefix in ("", "lesson."):
        if f"{prefix}pool" in arrays:
            # An empty placeholder suffices: a resumed trial runs at least one generation, which overwrites it.
            arrays[f"{prefix}latest_winner"] = arrays[f"{prefix}pool"][:0].copy()
            arrays[f"{prefix}checksums"] = np.zeros((0, 3))


def _upgrade_manifest_to_2(manifest: Header, arrays: dict[str, Any]) -> None:
    """In version 1 a budget belongs to a learner instead of a cell, and a sweep does not record its base."""
    with suppress(KeyError, TypeError, AttributeError):  # the schema check reports what is missing
        for cell in manifest["cells"]:
            cell.update(budget=manifest["learner"][cell["learner"]]["budget"], same_code=[])
        for entry in manifest["learner"].values():
            del entry["budget"]
        for axis in ("domain", "shaping", "learner"):
            for entry in manifest[axis].values():
                entry["base"] = None
    for description in _find_descriptions(manifest):
        if description["type"] == "ccea.CCEA":
            description["settings"]["inputs"] = "raw"  # version 1 has no input scaling


def _upgrade_team_to_3(header: Header, arrays: dict[str, Any]) -> None:
    """Version 2 has no observation encoding, and may omit agent types and sensed names. Empty means "unknown"."""
    if "team" in header:
        header["team"] = {"types": [], "sensed": [], "observation_encoding": "", "entity_counts": []} | header["team"]


def _find_default_anneal_settings(node: Any) -> list[Header]:
    """Return the settings of each `PBRS` under `node`, subclasses included, that has version 2's default `anneal`."""
    all_settings = [description["settings"] for description in _find_descriptions(node)]
    return [item for item in all_settings if item.get("anneal") == 500 and {"potential", "over"} <= item.keys()]


def _upgrade_manifest_to_3(manifest: Header, arrays: dict[str, Any]) -> None:
    """In version 2 the default `anneal=500` means what `"auto"` means now. A swept 500 is explicit, and stays."""
    with suppress(KeyError, TypeError, AttributeError):  # the schema check reports what is missing
        for entry in manifest["shaping"].values():
            if "anneal" not in entry["swept"]:
                for settings in _find_default_anneal_settings(entry["value"]):
                    settings["anneal"] = "auto"


def _upgrade_provenance_to_3(header: Header, arrays: dict[str, Any]) -> None:
    """Remove `anneal=500`: only the manifest shows whether it was swept, and an absent setting is not compared."""
    for settings in _find_default_anneal_settings(header.get("settings")):
        del settings["anneal"]


#: By target version and file type. A file type that is not listed did not change in that version.
_STEPS: dict[int, dict[str, tuple[_Step, ...]]] = {
    2: {
        "team": (_upgrade_team_to_2,),
        "trial": (_upgrade_team_to_2, _upgrade_provenance_to_2, _upgrade_front_to_2),
        "checkpoint": (_upgrade_provenance_to_2, _upgrade_learner_state_to_2),
        "campaign": (_upgrade_manifest_to_2,),
    },
    3: {
        "team": (_upgrade_team_to_3,),
        "trial": (_upgrade_team_to_3, _upgrade_provenance_to_3),
        "checkpoint": (_upgrade_provenance_to_3,),
        "campaign": (_upgrade_manifest_to_3,),
    },
}


def migrate(file_type: str, header: Header, arrays: dict[str, Any], target_version: int) -> None:
    """Upgrade `header` and `arrays` in place, one version at a time, from `header["version"]` to `target_version`."""
    for version in range(header["version"] + 1, target_version + 1):
        for step in _STEPS[version].get(file_type, ()):
            step(header, arrays)
        header["version"] = version
