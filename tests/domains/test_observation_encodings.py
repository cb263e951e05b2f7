"""Two robot domains have equal `observation_encoding` and `sensed` if and only if their inputs and actions agree."""

import pytest

from domains import AgentType, LeaderFollower, PoiType, RoverDomain, Shepherding

OBSTACLES = [(5, 5, 1)]
COMMON_CHANGES = {"size": 80, "steps": 7, "sensor_noise": 0.1, "actuator_noise": 0.1, "sensing_range": 9}


def get_description(domain):
    return domain.spec.observation_encoding, domain.spec.sensed


@pytest.mark.parametrize(
    ("domain_class", "changes"),
    [
        (RoverDomain, {"rovers": 3, "pois": 4, "coupling": 2, "failure_rate": 0.1, "randomize": True}),
        (LeaderFollower, {"leaders": 2, "followers": 9, "layout": "clustered", "follower_speed": 0.5}),
        (Shepherding, {"dogs": 1, "sheep": 5, "neighbours": 2, "goals": [(0, 50), (50, 0)]}),
    ],
)
def test_description_is_independent_of_counts_noise_range_and_size(domain_class, changes):
    assert get_description(domain_class(**changes, **COMMON_CHANGES)) == get_description(domain_class())


def test_descriptions_differ_if_the_meaning_differs():
    shared = [{}, {"motion": "differential"}, {"obstacles": OBSTACLES}, {"obstacles": OBSTACLES, "sectors": 8}]
    domains = [cls(**settings) for cls in (RoverDomain, LeaderFollower, Shepherding) for settings in shared]
    domains += [
        RoverDomain(sectors=8),
        RoverDomain(messages=1),
        RoverDomain(scouts=1),
        RoverDomain(poi_types=[PoiType("a", 1), PoiType("b", 1)], agent_types=[AgentType("c", 1)]),
        RoverDomain(poi_types=[PoiType("b", 1), PoiType("a", 1)], agent_types=[AgentType("c", 1)]),
        RoverDomain(poi_types=[PoiType("a", 1)], agent_types=[AgentType("b", 1), AgentType("c", 1)]),
        LeaderFollower(navigation=True),
    ]
    assert len(set(map(get_description, domains))) == len(domains)


def test_rover_description_is_stable():
    """Saved teams store the description, so a change would make them incompatible with their domain."""
    encoding = (
        "4 sectors of inverse-square density in the world frame; rings: 1 POI, 1 agent; actions: steps along x and y"
    )
    assert get_description(RoverDomain()) == (encoding, ("POI", "rover"))
