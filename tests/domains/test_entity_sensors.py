"""Entity sensors against a float64 listing of what each agent can sense."""

import numpy as np
import pytest

import ccea
from domains import (
    AgentType,
    Circle,
    ConstantAction,
    LeaderFollower,
    PoiType,
    RandomActions,
    RoverDomain,
    Shepherding,
    SplittingLeaders,
    check_domain,
)
from domains.engine.layout import extract_first_scene
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import floats

OBSTACLES = [(4, 22, 2), (24, 6, 3), (25, 25, 1)]


def simulate(domain, steps, team=None, absent_body=None):
    """Return the observations before step `steps`, the bodies at that time, and the scene."""
    simulator = Simulator(domain, domain.world(0), 1, steps)
    present = (np.arange(simulator.bodies) != absent_body).astype(np.float32)
    simulator.run(
        (team or RandomActions()).policy(domain), 1, EpisodeKeyStream(0, Purpose.TEST).generate_keys(1), present
    )
    scene = extract_first_scene(simulator)
    return floats(simulator.trajectories.observations)[..., 0], scene.path[-2].astype(float), scene


def assert_group_lists_nearest(domain, name, observation, body, sources, max_distance=None, is_oriented=False):
    """`sources` has a row (x, y, value, ...) for each entity that exists for this agent."""
    group = next(group for group in domain.spec.entities.groups if group.name == name)
    slots = observation[group.start :][: group.count * group.stride].reshape(group.count, group.stride)
    expected = np.array(sources, float).reshape(-1, group.stride)
    offsets = (expected[:, 0] - body[0] + 1j * (expected[:, 1] - body[1])) * np.exp(-1j * body[2] if is_oriented else 0)
    expected[:, 0], expected[:, 1] = offsets.real, offsets.imag
    order = np.argsort(abs(offsets))
    expected = expected[order][abs(offsets[order]) <= (max_distance or np.inf)][: domain.max_entities]
    actual = slots[slots.any(1)]
    np.testing.assert_allclose(actual[np.argsort(np.hypot(*actual[:, :2].T))], expected, atol=1e-4)


def with_values(positions, values=1.0):
    return np.column_stack(
        [np.reshape(positions, (len(positions), -1))[:, :2], np.broadcast_to(values, len(positions))]
    )


def list_obstacle_edges(body):
    centres, radii = np.array(OBSTACLES, float)[:, :2], np.array(OBSTACLES, float)[:, 2]
    directions = (body[:2] - centres) / np.linalg.norm(body[:2] - centres, axis=1, keepdims=True)
    return with_values(centres + radii[:, None] * directions, radii / 5)


@pytest.mark.parametrize(("rovers", "pois", "sensing_range"), [(5, 4, None), (12, 20, 11), (150, 140, None)])
def test_rovers_sense_the_nearest_pois_and_present_rovers(rovers, pois, sensing_range):
    domain = RoverDomain(rovers=rovers, pois=pois, sensing_range=sensing_range, sensors="entities", randomize=True)
    observations, bodies, scene = simulate(domain, 6, absent_body=1)
    poi_rows = with_values(scene.state.pois.positions, scene.state.pois.values / 5)
    np.testing.assert_allclose(observations[:, :2], bodies - scene.path[-3], atol=1e-6)
    for agent, (observation, body) in enumerate(zip(observations, bodies, strict=True)):
        assert_group_lists_nearest(domain, "POI", observation, body, poi_rows, sensing_range)
        others = with_values(np.delete(bodies, [agent, 1], 0))
        assert_group_lists_nearest(domain, "rover", observation, body, others, sensing_range)


def test_typed_differential_rovers_sense_types_obstacles_and_messages_but_no_failed_agent():
    domain = RoverDomain(
        agent_types=[AgentType("digger", 4), AgentType("drone", 2, sensing_range=13, senses_hidden=True)],
        poi_types=[PoiType("ore", 4), PoiType("gold", 2)],
        hidden_pois=1,
        obstacles=OBSTACLES,
        messages=2,
        message_range=2.5,
        failures=[(2, 2)],
        motion="differential",
        sensors="entities",
        max_entities=2,
    )
    observations, bodies, scene = simulate(domain, 5)
    pois = with_values(scene.state.pois.positions, scene.state.pois.values / 5)
    for agent, (observation, body) in enumerate(zip(observations, bodies, strict=True)):
        is_sensed, max_distance = ~np.isin(range(6), [agent, 2]), 13 if agent >= 4 else None
        np.testing.assert_allclose(observation[:3], [1, 0, body[3]])
        for name, sources in {
            "ore": pois[:4],
            "gold": pois[4 : 5 + (agent >= 4)],
            "digger": with_values(bodies[:4][is_sensed[:4]]),
            "drone": with_values(bodies[4:][is_sensed[4:]]),
            "obstacle": list_obstacle_edges(body),
        }.items():
            assert_group_lists_nearest(domain, name, observation, body, sources, max_distance, True)
        speakers = np.column_stack([with_values(bodies), bodies[:, 5:]])[is_sensed]
        assert_group_lists_nearest(domain, "speaker", observation, body, speakers, 2.5, True)


@pytest.mark.parametrize("sensors", ["entities", "sectors"])
def test_rovers_sense_only_the_unobserved_part_of_a_value(sensors):
    """Two rovers pass the first POI at distance 0 and the second at distance 2. One alone passes the third."""
    starts, pois = [(1, 10), (1, 10), (1, 25)], [(3, 10), (4, 12), (3, 25)]
    domain = RoverDomain(rover_positions=starts, poi_positions=pois, poi_values=[8, 6, 5], coupling=2, sensors=sensors)
    actual = simulate(domain.replace(sense_observed=True), 12, ConstantAction((1, 0)))[0]
    remaining = domain.replace(poi_values=[0, 3, 5])
    np.testing.assert_allclose(actual, simulate(remaining, 12, ConstantAction((1, 0)))[0], atol=1e-6)


def test_leaders_sense_pois_leaders_and_followers_in_their_own_frame():
    domain = LeaderFollower(sensors="entities", sensing_range=40, obstacles=OBSTACLES, max_entities=4)
    observations, bodies, scene = simulate(domain, 20)
    for agent, (observation, body) in enumerate(zip(observations, bodies, strict=False)):
        for name, sources in {
            "POI": with_values(scene.state.pois.positions),
            "leader": with_values(np.delete(bodies[:5], agent, 0)),
            "follower": with_values(bodies[5:]),
            "obstacle": list_obstacle_edges(body),
        }.items():
            assert_group_lists_nearest(domain, name, observation, body, sources, 40, True)


@pytest.mark.parametrize(("leaders", "followers"), [(5, 15), (70, 100)], ids=["all pairs", "tree search"])
def test_leaders_sense_the_forward_and_radial_velocity_of_followers(leaders, followers):
    domain = LeaderFollower(layout="clustered", leaders=leaders, followers=followers, follower_speed=0.5)
    domain = domain.replace(sensors="entities", sense_velocity=True)
    observations, bodies, scene = simulate(domain, 8)
    positions = bodies[:, :2] @ [1, 1j]
    velocities = (positions - scene.path[-3, :, :2] @ [1, 1j])[leaders:]  # the maximum speed is 1
    assert np.abs(velocities).max() > 0.5
    for agent, observation in enumerate(observations):
        forward = (velocities * np.exp(-1j * bodies[agent, 2])).real
        radial = (velocities * np.exp(-1j * np.angle(positions[leaders:] - positions[agent]))).real
        sources = np.column_stack([with_values(bodies[leaders:]), 4 * forward, 4 * radial])
        assert_group_lists_nearest(domain, "follower", observation, bodies[agent], sources, None, True)


def test_dogs_sense_all_goals_and_the_sheep_within_range():
    goals = [(0, 0), (-200, 0)]
    domain = Shepherding(sensors="entities", sheep=20, goals=goals, sensing_range=110)
    observations, bodies, _ = simulate(domain, 3)
    for observation, body in zip(observations, bodies, strict=False):
        assert_group_lists_nearest(domain, "goal", observation, body, with_values(goals), None, True)
        assert_group_lists_nearest(domain, "sheep", observation, body, with_values(bodies[3:]), 110, True)
        offsets = (bodies[3:, :2] - body[:2]) @ [1, 1j] * np.exp(-1j * body[2])
        in_range = offsets[abs(offsets) <= 110]
        assert observation[:2] @ [20, 20j] == pytest.approx(in_range.mean() if len(in_range) else 0, abs=1e-3)


def test_sensor_noise_leaves_empty_slots_empty():
    domain = RoverDomain(sensors="entities", sensing_range=10)
    exact, noisy = (simulate(domain.replace(sensor_noise=noise), 1)[0] for noise in (0, 0.1))
    assert not noisy[exact == 0].any()
    assert np.std(noisy[exact != 0] / exact[exact != 0]) == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize(
    ("domain", "team"),
    [
        (Shepherding(sheep=8, steps=60, obstacles=[(60, 90, 5)], motion="differential"), Circle(avoidance=2)),
        (LeaderFollower(steps=40), SplittingLeaders()),
    ],
    ids=["dogs", "leaders"],
)
def test_hand_coded_teams_act_alike_under_both_sensors(domain, team):
    expected, actual = (ccea.rollout(domain.replace(sensors=name), team).positions for name in ("sectors", "entities"))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "domain",
    [
        RoverDomain(sensors="entities", sense_observed=True, steps=10, size=10, randomize=True),
        LeaderFollower(sensors="entities", steps=20, randomize=True),
        Shepherding(sensors="entities", sheep=12, steps=30),
    ],
    ids=lambda domain: type(domain).__name__,
)
def test_domains_keep_the_contract_with_entity_sensors(domain):
    check_domain(domain)
