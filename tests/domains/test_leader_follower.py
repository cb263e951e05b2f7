"""The leader-follower domain's boid model, layouts, influence credit and potentials."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import ccea
from ccea import CCEA
from domains import ConstantAction, InformedLeaders, LeaderFollower, RoverDomain
from fitness_shaping import PBRS, D, G, Influence
from tests import reference
from tests.factories import get_layer_widths, make_random_team


def make_unit_vector(angle):
    return np.array([np.cos(angle), np.sin(angle)])


def compute_desired_velocity(bodies, body, sides):
    """Return a follower's desired velocity. The channels of a body are x, y, heading and speed per step."""
    position = bodies[body, :2]
    total = 2.0 * (position < 2) - 2.0 * (position > np.array(sides) - 2)
    for other in np.delete(bodies, body, 0):
        offset = other[:2] - position
        distance = np.linalg.norm(offset)
        if 0 < distance < 2:
            total -= 2 * offset / distance
        elif 2 <= distance < 3:
            total += other[3] / 0.2 * make_unit_vector(other[2])
        elif 3 <= distance < 5:
            total += offset
    return total


def compute_next_position(body, turn, speed, sides):
    heading = body[2] + np.clip(turn, -0.2 * np.pi / 2, 0.2 * np.pi / 2)
    speed = body[3] / 0.2 + np.clip(np.clip(speed, 0, 10) - body[3] / 0.2, -5 * 0.2, 5 * 0.2)
    return np.clip(body[:2] + 0.2 * speed * make_unit_vector(heading), 0, sides)


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "lanes"},
        {"layout": "clustered", "steps": 90},
        {"sensing_range": 25, "sectors": 6, "followers": 30, "steps": 30},
    ],
)
def test_each_step_matches_the_reference(options):
    domain = LeaderFollower(leaders=3, **options)
    team = make_random_team(domain, 2)
    episode = ccea.rollout(domain, team)
    path, pois = episode.scene.path.astype(float), episode.scene.state.pois
    # In the lanes layout, sources start exactly on sector boundaries, so the first step is skipped.
    for previous_bodies, next_bodies in pairwise(path[1:] if domain.layout == "lanes" else path):
        for index, body in enumerate(previous_bodies):
            if index < 3:
                rings = (
                    (pois.positions, pois.values, 10),
                    (previous_bodies[:, :2], np.arange(len(previous_bodies)) != index, 3),
                )
                sensing_range = domain.sensing_range or np.inf
                readings = [
                    reference.compute_sector_readings(
                        body[:2] / distance_unit,
                        positions / distance_unit,
                        values,
                        domain.sectors,
                        sensing_range / distance_unit,
                        body[2],
                    )
                    for positions, values, distance_unit in rings
                ]
                turn, speed = reference.compute_network_action(
                    team.genomes[index], get_layer_widths(team), np.ravel(readings)
                ) * (
                    0.2 * np.pi / 2,
                    10,
                )
            else:
                desired_velocity = compute_desired_velocity(previous_bodies, index, domain.sides)
                turn = (
                    np.angle((desired_velocity[0] + 1j * desired_velocity[1]) / np.exp(1j * body[2]))
                    if desired_velocity.any()
                    else 0
                )
                speed = np.linalg.norm(desired_velocity) if abs(turn) <= np.pi / 2 else 0
            np.testing.assert_allclose(
                next_bodies[index, :2], compute_next_position(body, turn, speed, domain.sides), atol=1e-3
            )
    assert episode.score == pytest.approx(
        reference.compute_poi_score(domain, path[1:, 3:, :2], pois.positions, pois.values), rel=1e-5
    )


def test_lanes_and_scattered_layouts_have_the_documented_positions():
    lanes = LeaderFollower(layout="lanes").replace(leaders=2)
    episode = ccea.rollout(lanes, ConstantAction())
    assert episode.start.tolist() == episode.positions[-1].tolist() == [[10, 10], [20, 10], [10, 20], [20, 20]]
    assert episode.scene.state.pois.positions.tolist() == [[10, 30], [20, 30]] and len(episode.positions) == 50
    assert episode.score == pytest.approx(0.2) and lanes.max_score == 2
    y = ccea.rollout(LeaderFollower(pois=200), ConstantAction()).scene.state.pois.positions[:, 1]
    assert 48 <= y.min() < 50 and 86 < y.max() <= 88


def test_informed_leaders_deliver_in_lanes():
    domain = LeaderFollower(layout="lanes")
    episode = ccea.rollout(domain, InformedLeaders())
    assert episode.metrics["share"] > 0.95
    for method in (D(), Influence()):
        assert (ccea.credit(domain, method, episode) > 0.8).all()
    assert not ccea.credit(domain, D(resimulate=False), episode).any()
    assert episode.plot().axes[0].get_legend()
    with pytest.raises(ValueError, match="domain must be a LeaderFollower; got RoverDomain"):
        ccea.rollout(RoverDomain(), InformedLeaders())


@pytest.mark.parametrize("seed", range(9))
def test_influence_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    domain = LeaderFollower(
        leaders=3,
        followers=6,
        coupling=1 + seed % 2,
        poi_positions=rng.uniform(0, 20, (3, 2)),
        timing=["best", "final", "sum"][seed % 3],
    )
    path = rng.uniform(0, 20, (9, 2)) + rng.normal(0, 1.5, (7, 9, 2)).cumsum(0)
    is_influenced = np.linalg.norm(path[:, :3, None] - path[:, None, 3:], axis=-1) <= 5
    owners = np.where(is_influenced.any((0, 1)), is_influenced.sum(0).argmax(0), -1)
    score = partial(reference.compute_poi_score, domain, path[:, 3:], domain.poi_positions, np.ones(3))
    np.testing.assert_allclose(
        ccea.credit(domain, Influence(), path), [score() - score(owners != i) for i in range(3)], atol=1e-5
    )
    np.testing.assert_allclose(
        ccea.credit(domain, Influence("dynamic"), path),
        [score() - score(~is_influenced[:, i]) for i in range(3)],
        atol=1e-5,
    )


TWO_LEADERS = LeaderFollower(leaders=2, followers=2, poi_positions=[(50, 50)], sensing_range=15)


def test_influence_ignores_uninfluenced_bodies_and_breaks_ties_by_index():
    assert ccea.credit(TWO_LEADERS, Influence(), [[(0, 0), (9, 9), (50, 50), (90, 90)]]).tolist() == [0, 0]
    assert ccea.credit(TWO_LEADERS, Influence(), [[(53, 50), (49, 50), (50, 50), (90, 90)]]) == pytest.approx(
        [1 - 1 / np.hypot(40, 40), 0]
    )


def test_the_follower_potential_is_local_and_delivery_never_lowers_it():
    def compute_potential(leader, follower, other=(5, 5)):
        path = [[leader, (95, 5), follower, other]]
        return (ccea.credit(TWO_LEADERS, PBRS("follower"), path) - ccea.credit(TWO_LEADERS, G(), path))[0]

    # The leader moves to the POI with a follower behind it; the follower arrives; the leader leaves.
    configurations = [((50, y), (50, y - 4)) for y in (38, 42, 46, 48)] + [
        ((50, 48), (50, 47)),
        ((50, 48), (50, 50)),
        ((50, 40), (50, 50)),
    ]
    values = [compute_potential(*configuration) for configuration in configurations]
    np.testing.assert_allclose(values, [1 / 12, 1 / 8, 1 / 4, 1 / 2, 1 / 2, 1, 1], atol=1e-6)
    assert compute_potential((50, 38), (50, 34), other=(50, 56)) == pytest.approx(values[0], abs=1e-6)


def test_coincident_boids_have_finite_paths():
    class CoincidentBoids(LeaderFollower):
        def _make_start_ranges(self):
            return super()._make_start_ranges() * 0 + 50

    domain = CoincidentBoids(leaders=2, followers=3)
    assert np.isfinite(ccea.rollout(domain, make_random_team(domain)).scene.path).all()


def test_influence_outperforms_g_with_many_leaders():
    domain, learner = LeaderFollower(layout="lanes", leaders=15), CCEA(generations=60)
    assert learner.run(domain, Influence()).score > 1.2 * learner.run(domain, G()).score
