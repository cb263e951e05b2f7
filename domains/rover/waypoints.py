"""A plan-based potential: each squad is assigned a route through POIs, and Φ measures progress along it."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.contract import Record, X, Y
from domains.lanes import Floats, LaneArray, clip, length, spread
from domains.rover.squads import Squads
from domains.rover.tables import get_poi_slices, repeat_per_member
from domains.rover.types import PoiType


class WaypointPotential(NamedTuple):
    """Φ = scale · max over the route's segments of (s − 2 d).

    d is the distance to the segment's nearest point, and s the length of the route up to that point.
    """

    routes: Floats  # (agents, points, 2); a short route repeats its last point
    scale: float

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        for agent in range(len(out)):
            route, progress, route_length = self.routes[agent], spread(-1e30), 0.0
            for segment in range(len(route) - 1):
                dx, dy = route[segment + 1, X] - route[segment, X], route[segment + 1, Y] - route[segment, Y]
                x = record.path[row, agent, X] - route[segment, X]
                y = record.path[row, agent, Y] - route[segment, Y]
                segment_length = np.sqrt(dx * dx + dy * dy)
                fraction = clip((x * dx + y * dy) / (segment_length * segment_length + 1e-30), 0.0, 1.0)
                distance = length(x - fraction * dx, y - fraction * dy)
                progress = max(progress, route_length + fraction * segment_length - 2.0 * distance)
                route_length += segment_length
            out[agent] = self.scale * progress


def plan_waypoints(domain: Any, squads: Squads, starts: Floats, positions: Floats, values: Floats) -> WaypointPotential:
    """Plan the routes in rounds. Each round matches squads to unvisited POIs for the most value per step of travel.

    A squad is matched only to a POI whose `needs` it meets, whose prerequisite is on a route already, and which it
    reaches in time. If it would arrive before the POI can count, its route ends there, since Φ never rewards waiting.

    Args:
        domain: The `RoverDomain`.
        squads: Its squads.
        starts: (agents, 2) the initial positions.
        positions: (pois, 2) the POI positions.
        values: (pois,) the POI values.
    """
    from scipy.optimize import linear_sum_assignment

    poi_types = domain.poi_types or (PoiType(name="POI", count=domain.pois),)
    members = np.split(squads.members, squads.offsets[1:-1])
    rovers = [agents[agents < domain.rovers] for agents in members]
    agent_speeds = np.array(repeat_per_member(domain.types_of_agents, "speed"), np.float32)
    speeds = np.array([agent_speeds[agents].min() for agents in rovers])
    has_crew = _compute_crew_mask(domain, poi_types, rovers)
    type_names, prerequisites = repeat_per_member(poi_types, "name"), repeat_per_member(poi_types, "after")
    first_steps, last_steps = np.transpose([pair or (0, np.inf) for pair in repeat_per_member(poi_types, "during")])
    # A prerequisite of value 0 must still be visited, so it gets a small positive priority.
    is_prerequisite = np.isin(type_names, [poi_type.after or "" for poi_type in poi_types])
    priorities = np.where(is_prerequisite, np.maximum(values, 1e-6), values)

    points = [np.array([starts[agents].mean(0) for agents in members])]
    elapsed_steps, is_unvisited = np.zeros(len(members)), np.ones(domain.pois, bool)
    unlock_steps: dict[str | None, float] = {None: 0.0}  # by prerequisite: the first step in which dependents count
    while True:
        # A rover moves along both axes at once, so travel time is proportional to the Chebyshev distance.
        travel_steps = np.abs(points[-1][:, None] - positions).max(2) / speeds[:, None]
        arrival_steps = elapsed_steps[:, None] + travel_steps
        earliest_steps = np.maximum(first_steps, [unlock_steps.get(name, np.inf) for name in prerequisites])
        is_in_time = np.maximum(arrival_steps, earliest_steps) <= np.minimum(last_steps, domain.steps)
        gains = priorities / np.maximum(travel_steps, 1) * (is_unvisited & has_crew & is_in_time)
        points.append(points[-1].copy())
        if not gains.any():
            break
        for squad, poi in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
            if gains[squad, poi]:
                points[-1][squad], is_unvisited[poi] = positions[poi], False
                arrival, earliest, name = arrival_steps[squad, poi], earliest_steps[poi], type_names[poi]
                elapsed_steps[squad] = arrival if max(arrival, 1) >= earliest else np.inf
                unlock_steps[name] = min(unlock_steps.get(name, np.inf), max(arrival, earliest, 1) + 1)

    routes = np.empty((len(starts), len(points), 2), np.float32)
    routes[squads.members] = np.repeat(np.stack(points, 1), np.diff(squads.offsets), axis=0)
    return WaypointPotential(routes, float(values.sum()) / domain.steps)


def _compute_crew_mask(domain: Any, poi_types: tuple[PoiType, ...], squad_rovers: list[Any]) -> NDArray[np.bool_]:
    """Return (squads, pois): whether each squad's rovers meet each POI's `needs` or coupling."""
    has_crew = np.array([len(rovers) for rovers in squad_rovers])[:, None] >= np.full(domain.pois, domain.coupling)
    member_types = [Counter(domain.spec.types[rover] for rover in rovers) for rovers in squad_rovers]
    for poi_type, pois in zip(poi_types, get_poi_slices(poi_types), strict=True):
        if poi_type.needs:
            has_crew[:, pois] = [[Counter(poi_type.needs) <= types] for types in member_types]
    return has_crew
