"""Partitions the agents of a `RoverDomain` into squads, each of which can observe a POI without other agents."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.lanes import Integers
from domains.rover.tables import get_poi_slices, repeat_per_member
from domains.rover.type_checks import get_scored_poi_mask


class Squads(NamedTuple):
    """The members and the target of each squad. Squads with equal `poi_ranges` are adjacent and sorted by rank."""

    members: Integers  # (agents,) agent indices sorted by squad
    offsets: Integers  # (squads + 1,) where each squad starts in `members`
    poi_ranges: Integers  # (squads, 2) the start and end index of the POIs from which the squad's target is selected
    ranks: Integers  # (squads,) the target's rank by value within that range; 0 is the most valuable


def form_squads(domain: Any) -> Squads:
    """Return the squads of a `RoverDomain`. Scouts, which do not score, are distributed evenly among them."""
    if any(poi_type.needs or poi_type.after or poi_type.during for poi_type in domain.poi_types):
        rover_squads, poi_ranges, ranks = _form_typed_squads(domain)
    else:
        squad_count = domain.rovers // domain.largest_coupling
        rover_squads = _split_evenly(domain.rovers, squad_count)
        poi_ranges, ranks = [(0, domain.pois)] * squad_count, [squad % domain.pois for squad in range(squad_count)]
    agent_squads = np.concatenate([rover_squads, _split_evenly(domain.spec.agents - domain.rovers, len(ranks))])
    return Squads(
        members=np.argsort(agent_squads, kind="stable").astype(np.int64),
        offsets=np.cumsum([0, *np.bincount(agent_squads)], dtype=np.int64),
        poi_ranges=np.array(poi_ranges, np.int64),
        ranks=np.array(ranks, np.int64),
    )


def _split_evenly(agent_count: int, squad_count: int) -> Integers:
    """Return each agent's squad, for contiguous squads whose sizes differ by at most 1."""
    return ((np.arange(agent_count) + 1) * squad_count - 1) // max(agent_count, 1)


def _form_typed_squads(domain: Any) -> tuple[Integers, list[tuple[int, int]], list[int]]:
    """Return each rover's squad, and each squad's POI range and rank.

    Greedily assigns a crew to the most valuable POI for which enough rovers remain and whose prerequisite type already
    has a crew. The remaining rovers then join the squads in turn.
    """
    poi_types, poi_slices = domain.poi_types, get_poi_slices(domain.poi_types)
    type_indices = {poi_type.name: index for index, poi_type in enumerate(poi_types)}
    couplings, values = np.full(domain.pois, domain.coupling), _get_expected_values(domain)
    sorted_values = [np.sort(values[pois])[::-1] for pois in poi_slices]
    required_types = Counter(name for poi_type in poi_types for name in poi_type.needs)
    unassigned: dict[str, list[int]] = {}
    for rover, name in enumerate(domain.spec.types[: domain.rovers]):
        unassigned.setdefault(name, []).append(rover)
    crews: list[list[list[int]]] = [[] for _ in poi_types]

    def select_crew_types(index: int) -> Counter[str] | None:
        """Return the member types of one more crew for POI type `index`, or `None` if none can be formed."""
        poi_type = poi_types[index]
        if len(crews[index]) == poi_type.count or (poi_type.after and not crews[type_indices[poi_type.after]]):
            return None
        available = Counter({name: len(rovers) for name, rovers in unassigned.items()})
        if poi_type.needs:
            return Counter(poi_type.needs) if Counter(poi_type.needs) <= available else None
        # Any types suffice, so use those first that the fewest POI types require.
        names = sorted(available.elements(), key=lambda name: required_types[name])
        coupling = couplings[poi_slices[index]].max()
        return Counter(names[:coupling]) if len(names) >= coupling else None

    while candidates := {index: types for index in range(len(poi_types)) if (types := select_crew_types(index))}:
        best = max(candidates, key=lambda index: (sorted_values[index][len(crews[index])], -len(crews[index])))
        crews[best].append([unassigned[name].pop(0) for name in candidates[best].elements()])

    squads = [
        (pois, rank, crew) for pois, lists in zip(poi_slices, crews, strict=True) for rank, crew in enumerate(lists)
    ]
    rover_squads = np.empty(domain.rovers, np.int64)
    for squad, (_, _, crew) in enumerate(squads):
        rover_squads[crew] = squad
    remaining = [rover for rovers in unassigned.values() for rover in rovers]
    rover_squads[remaining] = np.arange(len(remaining)) % len(squads)
    return rover_squads, [(pois.start, pois.stop) for pois, _, _ in squads], [rank for _, rank, _ in squads]


def _get_expected_values(domain: Any) -> NDArray[np.float64]:
    """Return the expected value of each POI of `domain.poi_types`; 0 if it cannot count in a scored step."""
    values = domain.poi_values or np.mean(repeat_per_member(domain.poi_types, "values"), axis=1)
    return np.where(get_scored_poi_mask(domain), values, 0.0)
