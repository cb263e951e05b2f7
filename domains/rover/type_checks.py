"""Validates the agent types and POI types of a `RoverDomain` against each other and its other settings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from domains.rover.tables import get_poi_slices, get_scheduled_last_steps, repeat_per_member
from domains.settings import suggest_choice
from domains.validation import format_mismatch


def check_types(domain: Any) -> None:
    """Raise `ValueError` if the names, counts or regions of the types conflict with other settings."""
    agent_types, poi_types = domain.types_of_agents, domain.poi_types
    agent_names = [agent_type.name for agent_type in agent_types]
    poi_names = [poi_type.name for poi_type in poi_types]
    for setting, names in {"agent_types": agent_names, "poi_types": poi_names}.items():
        if len(set(names)) < len(names):
            raise ValueError(f"{setting} must have distinct names; got {names}")
    scoring_counts = {agent_type.name: agent_type.count for agent_type in agent_types if agent_type.scores}
    if not scoring_counts or list(scoring_counts) != agent_names[: len(scoring_counts)]:
        flags = [agent_type.scores for agent_type in agent_types]
        raise ValueError(f"agent_types must have at least one scoring type, and those first; got scores={flags}")
    if (rover_count := sum(scoring_counts.values())) != domain.rovers:
        raise ValueError(format_mismatch("rovers", f"omitted or {rover_count}, as in agent_types", domain.rovers))
    if poi_types and (poi_count := sum(poi_type.count for poi_type in poi_types)) != domain.pois:
        raise ValueError(format_mismatch("pois", f"omitted or {poi_count}, as in poi_types", domain.pois))
    _check_names("extra_bodies", domain.extra_bodies, agent_names, "agent types")
    for index, poi_type in enumerate(poi_types):
        label = f"PoiType {poi_type.name!r}"
        _check_names(f"{label}: needs", poi_type.needs, list(scoring_counts), "scoring agent types")
        if poi_type.after:
            _check_names(f"{label}: after", [poi_type.after], poi_names[:index], "a preceding POI type")
        for name, count in Counter(poi_type.needs).items():
            if count > scoring_counts[name]:
                raise ValueError(f"{label}: needs must list {name!r} at most {scoring_counts[name]} times; got {count}")
    _check_regions(domain)


def _check_names(setting: str, names: Iterable[str], valid_names: Sequence[str], description: str) -> None:
    for name in names:
        if name not in valid_names:
            raise ValueError(f"{setting} must name {description}; got {name!r}; {suggest_choice(name, valid_names)}")


def _check_regions(domain: Any) -> None:
    """Raise `ValueError` if a type's sampling range is overridden by explicit values, or is outside the map."""
    for types, setting, overriding_setting in (
        (domain.types_of_agents, "start", "rover_positions"),
        (domain.poi_types, "region", "poi_positions"),
        (domain.poi_types, "values", "poi_values"),
    ):
        for member_type in types:
            label, value = (
                f"{type(member_type).__name__} {member_type.name!r}: {setting}",
                getattr(member_type, setting),
            )
            if setting in member_type.changed() and getattr(domain, overriding_setting) is not None:
                raise ValueError(format_mismatch(label, f"omitted, since {overriding_setting} overrides it", value))
            if setting != "values" and value and not 0 <= np.min(value) <= np.max(value) <= domain.size:
                raise ValueError(format_mismatch(label, f"inside the {domain.size:g} x {domain.size:g} map", value))


def _compute_step_ranges(domain: Any) -> dict[str, range]:
    """Return, for each POI type, the steps in which `during`, `after` and `failures` allow it to count."""
    last_steps = get_scheduled_last_steps(domain)[: domain.rovers]
    rover_types = np.array(repeat_per_member(domain.types_of_agents, "name")[: domain.rovers])
    couplings = np.full(domain.pois, domain.coupling)
    step_ranges: dict[str, range] = {}
    for poi_type, pois in zip(domain.poi_types, get_poi_slices(domain.poi_types), strict=True):
        first, last = poi_type.during or (1, domain.steps)
        if poi_type.after:
            first = max(first, step_ranges[poi_type.after].start + 1)
        # k agents of a group are available up to the k-th largest of their last steps.
        crew_last_steps = [
            np.sort(last_steps[rover_types == name])[-count] for name, count in Counter(poi_type.needs).items()
        ] or [np.sort(last_steps)[-couplings[pois].min()]]
        step_ranges[poi_type.name] = range(first, int(min(last, domain.steps, *crew_last_steps)) + 1)
    return step_ranges


def _get_first_scored_step(domain: Any) -> int:
    """Return the first step, counted from 1, that `timing` and `last_steps` include in the score."""
    scored_step_count = 1 if domain.timing == "final" else domain.last_steps or domain.steps
    return int(max(domain.steps - scored_step_count + 1, 1))


def get_scored_poi_mask(domain: Any) -> list[bool]:
    """Return whether each POI of `domain.poi_types` can count in a scored step, and not only as a prerequisite."""
    step_ranges, first_scored_step = _compute_step_ranges(domain), _get_first_scored_step(domain)
    return [step_ranges[name].stop > first_scored_step for name in domain.poi_names]


def check_poi_types_can_count(domain: Any) -> None:
    """Raise `ValueError` if a POI type can neither count in a scored step nor be another type's prerequisite."""
    step_ranges, first_scored_step = _compute_step_ranges(domain), _get_first_scored_step(domain)
    prerequisites = {poi_type.after for poi_type in domain.poi_types}
    for poi_type in domain.poi_types:
        steps = step_ranges[poi_type.name]
        first = steps.start if poi_type.name in prerequisites else max(steps.start, first_scored_step)
        if first >= steps.stop:
            settings = {"during": poi_type.during, "after": poi_type.after, "failures": domain.failures}
            settings |= {"steps": domain.steps, "timing": domain.timing, "last_steps": domain.last_steps}
            causes = ", ".join(f"{name}={value!r:.80}" for name, value in settings.items() if value)
            raise ValueError(
                f"PoiType {poi_type.name!r} can never count: that requires a step >= {first} and <= {steps.stop - 1}; "
                f"got {causes}"
            )
