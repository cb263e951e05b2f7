"""The rover potentials assign agents to squads that can score."""

import numpy as np
import pytest

import ccea
from domains import AgentType, PoiType, RoverDomain
from domains.rover.squads import form_squads
from fitness_shaping import PBRS, G

WEST, EAST, NORTH = (3, 15), (27, 15), (15, 27)
AGENT_TYPES = [AgentType("digger", 2), AgentType("drone", 2)]
MIXED_CREWS = RoverDomain(
    agent_types=AGENT_TYPES,
    poi_types=[PoiType("ore", 2, needs=["digger", "drone"])],
    poi_positions=[WEST, EAST],
    poi_values=[5, 4],
    steps=20,
)
SEPARATE_CREWS = MIXED_CREWS.replace(
    poi_types=[PoiType("vein", 1, needs=["drone"]), PoiType("ore", 1, needs=["digger", "digger"])]
)
#: The two most valuable POIs count only after the least valuable one.
WITH_PREREQUISITE = RoverDomain(
    rovers=2,
    poi_types=[PoiType("key", 1), PoiType("door", 2, after="key")],
    poi_positions=[WEST, EAST, NORTH],
    poi_values=[1, 8, 7],
    steps=20,
)
WITH_SCOUTS = RoverDomain(rovers=4, scouts=4, coupling=2, poi_positions=[WEST, EAST], poi_values=[5, 4], steps=20)


def score_best_positions(domain, potential):
    """Return G if each agent stays at the POI that maximises its potential."""
    terms = []
    for position in domain.poi_positions:
        path = [[position] * domain.spec.agents] * domain.steps
        terms.append(ccea.credit(domain, PBRS(potential), path) - ccea.credit(domain, G(), path))
    positions = np.array(domain.poi_positions)[np.argmax(terms, 0)]
    return ccea.credit(domain, G(), [positions] * domain.steps)[0]


@pytest.mark.parametrize("potential", ["rally", "waypoints"])
@pytest.mark.parametrize("domain", [MIXED_CREWS, SEPARATE_CREWS, WITH_PREREQUISITE, WITH_SCOUTS])
def test_maximising_the_potential_forms_crews_that_score(domain, potential):
    assert score_best_positions(domain, potential) == 9


def test_approach_ignores_pois_that_do_not_need_the_agent_type():
    assert score_best_positions(SEPARATE_CREWS, "approach") == 9


def test_patrol_keeps_each_crew_together():
    domain = MIXED_CREWS.replace(rover_positions=[WEST] * 4)
    terms = ccea.credit(domain, PBRS("patrol"), [[WEST] * 4] * domain.steps)
    assert terms[0] == terms[2] != terms[1] == terms[3]


def test_remaining_agents_join_the_squads():
    squads = form_squads(MIXED_CREWS.replace(agent_types=[AgentType("digger", 5), AgentType("drone", 2)]))
    assert [members.tolist() for members in np.split(squads.members, squads.offsets[1:-1])] == [[0, 2, 4, 5], [1, 3, 6]]


def test_single_rover_visits_the_prerequisite_first():
    poi_types = [PoiType("key", 1, during=(1, 20)), PoiType("door", 2, after="key")]
    domain = WITH_PREREQUISITE.replace(rovers=1, poi_types=poi_types, poi_values=[0, 8, 1], steps=40, timing="final")
    np.testing.assert_array_equal(domain.potentials(0)["waypoints"]().routes[0, 1:3], [WEST, EAST])
    with pytest.raises(ValueError, match=r"'rally' .* prerequisites \['key'\]"):
        domain.potentials(0)["rally"]()


def test_waypoints_exclude_pois_that_a_slow_squad_cannot_reach():
    domain = SEPARATE_CREWS.replace(agent_types=[AgentType("digger", 2, speed=0.1), AgentType("drone", 2)])
    assert not (domain.potentials(0)["waypoints"]().routes == EAST).all(2).any()
