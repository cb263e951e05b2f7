"""The rover domain's sensors, motion, layout, score and settings."""

from itertools import pairwise

import numpy as np
import pytest

import ccea
from domains import ConstantAction, RoverDomain
from fitness_shaping import D, Dpp, G
from tests import reference
from tests.factories import get_layer_widths, make_random_team


@pytest.mark.parametrize(
    "options", [{}, {"sectors": 7}, {"sensing_range": 9}, {"sectors": 1, "sensing_range": 2}, {"randomize": True}]
)
def test_each_step_matches_the_reference(options):
    domain = RoverDomain(rovers=5, pois=6, size=20, steps=7, **options)
    team = make_random_team(domain, hidden=(7, 3))
    episode = ccea.rollout(domain, team, seed=3)
    path, pois = episode.scene.path.astype(float), episode.scene.state.pois
    for previous_positions, next_positions in pairwise(path):
        for rover, position in enumerate(previous_positions):
            readings = [
                reference.compute_sector_readings(position, sources, values, domain.sectors, domain.sensing_range)
                for sources, values in (
                    (pois.positions, pois.values),
                    (np.delete(previous_positions, rover, 0), np.ones(4)),
                )
            ]
            action = reference.compute_network_action(
                team.genomes[rover], get_layer_widths(team), np.concatenate(readings)
            )
            np.testing.assert_allclose(next_positions[rover], np.clip(position + action, 0, 20), atol=5e-4)
    assert episode.score == pytest.approx(
        reference.compute_poi_score(domain, path[1:], pois.positions, pois.values), rel=1e-5
    )


def test_sectors_are_measured_from_the_rover_and_not_from_the_centre():
    # The POI is north-east of the centre, but south-west of the rover, which steps along x only for that sector.
    domain = RoverDomain(rovers=1, steps=1, rover_positions=[(25, 25)], poi_positions=[(24, 24)], poi_values=[2])
    genome = np.zeros((1, 18))
    genome[0, 1 + 2] = 1
    assert ccea.rollout(domain, ccea.Team(genome, (8, 2))).positions[0, 0] == pytest.approx(
        (25 + np.tanh(1), 25), abs=1e-4
    )


def test_rovers_stay_on_the_map_and_may_share_a_point():
    domain = RoverDomain(rovers=3, size=10, rover_positions=[(5, 5)] * 3, poi_positions=[(5, 5)], coupling=3)
    assert ccea.rollout(domain, ConstantAction((1, -1))).positions[-1].tolist() == [[10, 0]] * 3
    assert np.isfinite(ccea.rollout(domain, make_random_team(domain)).positions).all()


def sample_layout(domain, seed=0, episode=0):
    scene = ccea.rollout(domain, ConstantAction(), seed, episode).scene
    return scene.path[0], scene.state.pois.positions, scene.state.pois.values


@pytest.mark.parametrize("randomize", [False, True])
def test_sampled_layouts_are_within_their_ranges(randomize):
    starts, pois, values = sample_layout(RoverDomain(rovers=200, pois=500, size=40, steps=1, randomize=randomize))
    assert 1.4 < abs(starts - 20).max() <= 1.5
    assert 0.27 * 40 <= np.linalg.norm(pois - 20, axis=1).min() < 0.28 * 40
    assert 19 < abs(pois - 20).max() <= 20
    assert 1 <= values.min() < 1.2 and 9.8 < values.max() <= 10


def test_layout_depends_on_layout_seed_and_randomize():
    def has_same_layout(domain, **arguments):
        return np.array_equal(sample_layout(domain)[1], sample_layout(domain, **arguments)[1])

    assert has_same_layout(RoverDomain(), seed=1) and has_same_layout(RoverDomain(layout_seed="trial"), episode=1)
    assert not has_same_layout(RoverDomain(layout_seed="trial"), seed=1) and not has_same_layout(
        RoverDomain(randomize=True), episode=1
    )
    assert np.array_equal(
        sample_layout(RoverDomain(layout_seed=4))[1], sample_layout(RoverDomain(layout_seed="trial"), seed=4)[1]
    )
    assert sample_layout(RoverDomain(poi_positions=np.array([[1, 2]]), randomize=True))[1].tolist() == [[1, 2]]


@pytest.mark.parametrize("rule", ["mean_distance", "nearest_squared", "product", "binary"])
@pytest.mark.parametrize("timing", ["best", "final", "sum"])
def test_max_score_is_reached_at_distance_zero(rule, timing):
    domain = RoverDomain(
        rovers=2,
        coupling=2,
        steps=3,
        rover_positions=[(5, 5)] * 2,
        poi_positions=[(5, 5)] * 2,
        poi_score=rule,
        timing=timing,
    )
    assert ccea.rollout(domain, ConstantAction()).score == pytest.approx(domain.max_score)


def test_difference_reward_is_zero_for_an_agent_out_of_range():
    domain = RoverDomain(rovers=2, poi_positions=[(5, 5)], poi_values=[4])
    path = [[(20, 20), (25, 25)], [(5, 5), (25, 25)], [(20, 20), (25, 25)]]
    assert ccea.credit(domain, D(), path).tolist() == [4, 0]


def test_coupling_requires_simultaneous_observers():
    domain = RoverDomain(rovers=3, coupling=3, poi_positions=[(5, 5)], poi_values=[4])
    path = [[(5, 5), (25, 25), (25, 25)], [(25, 25), (5, 5), (25, 25)]]
    assert ccea.credit(domain, G(), path).tolist() == [0, 0, 0]
    assert ccea.credit(domain, Dpp(), path).tolist() == [2, 2, 0]  # the gain of 4 is divided by the 2 clones


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rover": 3}, "no setting 'rover'; did you mean 'rovers'"),
        ({"rovers": 2, "coupling": 3}, "coupling must be at most rovers=2.*; got 3"),
        ({"rovers": 0}, "rovers: .* greater than or equal to 1"),
        ({"rovers": 2.5}, "rovers: .*integer"),
        ({"rovers": True}, "rovers: "),
        ({"size": float("nan")}, "size: .*finite"),
        ({"radius": -1}, "radius: .*greater than 0"),
        ({"poi_positions": [(1, 2, 3)]}, "poi_positions: "),
        ({"poi_positions": [(1, np.nan)]}, "poi_positions: .*finite"),
        ({"poi_positions": [(1, 99)]}, r"poi_positions must be inside the 30 x 30 map; got \(1"),
        ({"poi_positions": []}, "pois: "),
        ({"pois": 3, "coupling": [1, 2]}, "coupling must have 3 entries, one per POI; got 2"),
        ({"rovers": 2, "rover_positions": [(1, 1)]}, "rover_positions must have 2 entries, one per agent; got 1"),
        ({"size": 5e6, "poi_positions": [(500_000, 4_000_000)]}, "float32 is too coarse"),
        ({"poi_score": "mean"}, "poi_score: .*'mean_distance'"),
    ],
)
def test_invalid_settings_raise_errors_that_name_them(settings, message):
    with pytest.raises(ValueError, match=message):
        RoverDomain(**settings)


def test_settings_accept_numpy_values_and_round_trip_through_json():
    domain = RoverDomain(
        rovers=np.int64(4), steps=1e2, size=np.float32(20), coupling=np.array([1, 2]), poi_values=range(2)
    )
    assert (
        RoverDomain.model_validate_json(domain.model_dump_json())
        == RoverDomain(**domain.describe()["settings"])
        == domain
    )
    with pytest.raises(ValueError, match="frozen"):
        domain.rovers = 5
