"""Potentials for rovers. Each is at most the total value of the POIs, which is the scale of G."""

from typing import Any, NamedTuple

import numpy as np

from domains.contract import Record, X, Y
from domains.lanes import PI, Integers, LaneArray, Lanes, cos, kernel, length, sin, spread, where
from domains.parts.pois.scoring import sum_poi_values
from domains.rover.kernels import POI_EXCLUSION_RADIUS
from domains.rover.squads import Squads, form_squads
from domains.rover.type_checks import get_scored_poi_mask


@kernel
def _write_squad_potential(
    world: Any, record: Record, row: int, squads: Squads, squad: int, x: Lanes, y: Lanes, out: LaneArray
) -> None:
    """Write Φ = total POI value · (1 − 2 d / size) for each member of `squad`, at distance d from (x, y)."""
    total_value = sum_poi_values(record.state.pois)
    for index in range(squads.offsets[squad], squads.offsets[squad + 1]):
        agent = squads.members[index]
        distance = length(record.path[row, agent, X] - x, record.path[row, agent, Y] - y)
        out[agent] = total_value * (1.0 - 2.0 * distance / world.size)


class RallyPotential(NamedTuple):
    """Attracts each squad to one of the most valuable POIs that it can observe."""

    squads: Squads

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        # Each squad selects the successor of the previous squad's POI, in the order (value descending, index).
        pois, previous_value, previous_poi = record.state.pois, spread(1e30), spread(-1.0)
        for squad, rank in enumerate(self.squads.ranks):
            if rank == 0:
                previous_value = spread(1e30)
            best_value, x, y, best_poi = spread(-1.0), spread(0.0), spread(0.0), previous_poi
            for poi in range(self.squads.poi_ranges[squad, 0], self.squads.poi_ranges[squad, 1]):
                value = pois.values[poi]
                is_unassigned = (value < previous_value) | ((value == previous_value) & (previous_poi < poi))
                is_best = is_unassigned & (value > best_value)
                best_value, best_poi = where(is_best, value, best_value), where(is_best, poi, best_poi)
                x, y = where(is_best, pois.positions[poi, X], x), where(is_best, pois.positions[poi, Y], y)
            previous_value, previous_poi = best_value, best_poi
            _write_squad_potential(world, record, row, self.squads, squad, x, y, out)


def make_rally_potential(domain: Any) -> RallyPotential:
    """Form the squads. Raise `ValueError` if all of them are assigned to POIs that are only prerequisites."""
    squads = form_squads(domain)
    first_pois = squads.poi_ranges[:, 0]
    if domain.poi_types and not np.take(get_scored_poi_mask(domain), first_pois).any():
        names = sorted({domain.poi_names[poi] for poi in first_pois})
        raise ValueError(
            f"the potential 'rally' requires a squad for a POI type that counts in a scored step; got only enough "
            f"agents for the prerequisites {names}. Select another potential, such as 'waypoints'"
        )
    return RallyPotential(squads)


class PatrolPotential(NamedTuple):
    """Attracts each squad to a point that moves along its own arc of a circle through the default POI region."""

    squads: Squads
    steps: int

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        radius, centre = world.size * (POI_EXCLUSION_RADIUS + 0.5) / 2, world.size / 2
        squad_count = len(self.squads.ranks)
        arc = min(2 * PI / squad_count, self.steps / radius)  # the point moves at most 1 per step
        for squad in range(squad_count):
            angle = 2 * PI * squad / squad_count + arc * row / self.steps
            x, y = centre + radius * cos(angle), centre + radius * sin(angle)
            _write_squad_potential(world, record, row, self.squads, squad, x, y, out)


class ApproachPotential(NamedTuple):
    """Φ = max of value / max(distance, 1) over the POIs eligible for the agent's type; ignores coupling and radius."""

    is_eligible: Integers  # (agent types, pois) 1 or 0

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        pois, offsets = record.state.pois, world.types.offsets
        for agent_type in range(len(self.is_eligible)):
            for agent in range(offsets[agent_type], offsets[agent_type + 1]):
                x, y = record.path[row, agent, X], record.path[row, agent, Y]
                out[agent] = 0.0
                for poi in range(len(pois.values)):
                    if self.is_eligible[agent_type, poi]:
                        distance = length(pois.positions[poi, X] - x, pois.positions[poi, Y] - y)
                        out[agent] = max(out[agent], pois.values[poi] / max(distance, 1.0))


def make_approach_potential(domain: Any) -> ApproachPotential:
    """Make the POIs eligible for the agent types in their `needs`. All are eligible for a type that none needs."""
    needs = {poi_type.name: poi_type.needs for poi_type in domain.poi_types if poi_type.needs}
    is_eligible = np.array(
        [[poi not in needs or name in needs[poi] for poi in domain.poi_names] for name in domain.spec.type_names]
    )
    is_scout = np.array([not agent_type.scores for agent_type in domain.types_of_agents])
    is_eligible[is_scout | ~is_eligible.any(1)] = True
    return ApproachPotential(is_eligible.astype(np.int64))
