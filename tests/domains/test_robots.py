"""Drives, noise, sensing range and obstacles, in each domain that has them."""

from itertools import pairwise

import numpy as np
import pytest

import ccea
from domains import ConstantAction, LeaderFollower, RoverDomain, Shepherding
from tests import reference
from tests.factories import get_last_observations, make_random_team

DOMAINS = [
    RoverDomain(rovers=4, scouts=1, size=100, steps=150),
    LeaderFollower(leaders=2, followers=8),
    Shepherding(sheep=8, size=100, steps=150),
]
SINGLE_ROVER = RoverDomain(rovers=1, size=400, steps=40, rover_positions=[(200, 200)])


@pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: type(domain).__name__)
def test_differential_drive_matches_the_reference(domain):
    domain = domain.replace(motion="differential", steps=8, wheel_base=3, wheel_acceleration=0.2)
    max_speed = {RoverDomain: 1, LeaderFollower: 2, Shepherding: 1.5}[type(domain)]
    path, wheel_speeds = ccea.rollout(domain, ConstantAction((-0.3, 1))).scene.path[:, 0].astype(float), np.zeros(2)
    for previous_body, next_body in pairwise(path):
        wheel_speeds += np.clip(np.array([-0.3, 1]) * max_speed - wheel_speeds, -0.2 * max_speed, 0.2 * max_speed)
        heading = previous_body[2] + (wheel_speeds[1] - wheel_speeds[0]) / (3 * max_speed)
        np.testing.assert_allclose(
            next_body[:2],
            previous_body[:2] + wheel_speeds.mean() * np.array([np.cos(heading), np.sin(heading)]),
            atol=1e-4,
        )


@pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: type(domain).__name__)
@pytest.mark.parametrize("seed", range(4))
def test_paths_never_intersect_an_obstacle(domain, seed):
    rng = np.random.default_rng(seed)
    obstacles = np.column_stack([rng.uniform(0, 100, (150, 2)), rng.uniform(0.2, 4, 150)])
    obstacles = obstacles[
        (np.linalg.norm(obstacles[:, :2] - 50, axis=1) > 6) & (np.linalg.norm(obstacles[:, :2], axis=1) > 4)
    ]
    domain = domain.replace(obstacles=obstacles, motion=["ideal", "differential"][seed % 2])
    path = ccea.rollout(domain, make_random_team(domain, seed)).scene.path[..., :2].astype(float)
    interpolated_path = path[:-1] + np.linspace(0, 1, 9)[:, None, None, None] * np.diff(path, axis=0)
    clearances = np.linalg.norm(interpolated_path[..., None, :] - obstacles[:, :2], axis=-1) - obstacles[:, 2]
    assert -1e-3 < clearances.min() < 0.1


def test_body_slides_along_an_obstacle():
    path = ccea.rollout(SINGLE_ROVER.replace(obstacles=[(210, 201, 4)]), ConstantAction((1, 0))).positions[:, 0]
    assert path[-1, 0] > 225 and path[-1, 1] == pytest.approx(197, abs=0.2)


def test_obstacles_are_sensed_at_their_edge_and_within_range():
    domain = SINGLE_ROVER.replace(obstacles=[(194, 208, 6), (230, 160, 10)])
    np.testing.assert_allclose(get_last_observations(domain)[0, 8:], [0, 1 / 16, 0, 1 / 1600], rtol=1e-5)
    np.testing.assert_allclose(
        get_last_observations(domain.replace(sensing_range=5))[0, 8:], [0, 1 / 16, 0, 0], rtol=1e-5
    )


@pytest.mark.parametrize("motion", ["ideal", "differential"])
def test_rover_and_scout_readings_match_the_reference(motion):
    domain = RoverDomain(rovers=3, scouts=2, hidden_pois=2, poi_kinds=["a", "b", "a", "b", "a"], motion=motion)
    scene = ccea.rollout(domain, ConstantAction()).scene
    bodies, pois, poi_kinds = scene.path[0].astype(float), scene.state.pois, np.array(domain.poi_kinds)
    for agent, observation in enumerate(get_last_observations(domain)):
        is_visible, is_teammate = (np.arange(5) < 3) | (agent >= 3), np.arange(5) != agent
        rings = [(pois.positions, pois.values * is_visible * (poi_kinds == name)) for name in "ab"]
        rings += [(bodies[:, :2], is_teammate * (np.arange(5) < 3)), (bodies[:, :2], is_teammate * (np.arange(5) >= 3))]
        heading = bodies[agent, 2] if motion == "differential" else 0
        np.testing.assert_allclose(
            observation,
            np.ravel([reference.compute_sector_readings(bodies[agent, :2], *ring, heading=heading) for ring in rings]),
            rtol=1e-4,
        )


def test_noise_has_the_configured_standard_deviation():
    noiseless_domain = RoverDomain(rovers=300, pois=40, size=400, steps=1)
    ratios = (
        get_last_observations(noiseless_domain.replace(sensor_noise=0.1))[:, :4]
        / get_last_observations(noiseless_domain)[:, :4]
    )
    assert ratios.mean() == pytest.approx(1, abs=0.01) and ratios.std() == pytest.approx(0.1, rel=0.1)
    noisy_domain = noiseless_domain.replace(actuator_noise=0.2)
    episode = ccea.rollout(noisy_domain, ConstantAction())
    assert (episode.positions[0] - episode.start).std() == pytest.approx(0.2, rel=0.1)
    assert noisy_domain.spec.stochastic and not noiseless_domain.spec.stochastic


@pytest.mark.parametrize(
    ("domain_class", "settings", "message"),
    [
        (RoverDomain, {"obstacles": [(15, 15, 4)]}, "start inside obstacles"),
        (RoverDomain, {"rovers": 1, "rover_positions": [(2, 3)], "obstacles": [(2, 2, 2)]}, r"cover \(2, 3\)"),
        (RoverDomain, {"obstacles": [(1, 1, 0)]}, "obstacles: .*greater than 0"),
        (RoverDomain, {"hidden_pois": 11}, "hidden_pois must be at most pois=10; got 11"),
        (LeaderFollower, {"layout": "lanes", "obstacles": [(20, 20, 1)]}, r"cover \(20, 20\)"),
        (LeaderFollower, {"followers": 0}, "followers: "),
        (LeaderFollower, {"layout": "lanes", "followers": 7}, "must equal leaders=5 .* got followers=7"),
        (LeaderFollower, {"followers": 2, "coupling": 3}, "coupling must be at most followers=2"),
        (Shepherding, {"sheep": 5, "neighbours": 5}, "neighbours must be less than sheep=5; got 5"),
        (Shepherding, {"goals": []}, "goals: "),
        (Shepherding, {"obstacles": [(1, 1, 5)]}, "goals must be outside all obstacles"),
        (Shepherding, {"obstacles": [(112, 112, 40)]}, "start inside obstacles"),
    ],
)
def test_invalid_settings_raise_errors_that_name_them(domain_class, settings, message):
    with pytest.raises(ValueError, match=message):
        domain_class(**settings)
