"""Several objectives: Pareto ranking, the archive, the front and its hypervolume."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from deap import tools

import ccea
from ccea import CCEA, Campaign
from ccea.learners.evolution.pareto import ParetoArchive, compute_crowding_distances, compute_pareto_fitness
from domains import Beach, RoverDomain, underwater
from fitness_shaping import D, G
from tests.factories import Tug, assert_matches_direct_runs, make_random_team


def is_dominated(points):
    return ((points[:, None] <= points).all(2) & (points[:, None] < points).any(2)).any(1)


def test_crowding_distances_match_a_worked_example():
    points, front_indices = np.array([[0, 8], [1, 6], [3, 2], [4, 0], [0, 0]]), np.array([0, 0, 0, 0, 1])
    assert compute_crowding_distances(points, front_indices).tolist() == [np.inf, 1.5, 1.5, np.inf, np.inf]


def test_pareto_ranking_matches_brute_force():
    points = np.random.default_rng(0).integers(6, size=(60, 3)).astype(float)
    front_indices, remaining = np.zeros(60), np.arange(60)
    while len(remaining := remaining[is_dominated(points[remaining])]):
        front_indices[remaining] += 1
    np.testing.assert_array_equal(np.floor(-compute_pareto_fitness(points)), front_indices)


def test_archive_holds_the_non_dominated_teams_with_their_genomes():
    large_archive, small_archive = ParetoArchive(99, (1, 1), 1, 2), ParetoArchive(2, (1, 1), 1, 2)
    batches = np.random.default_rng(0).integers(30, size=(20, 5, 2)).astype(np.float32)
    for points in batches:
        for archive in (large_archive, small_archive):
            archive.submit(points, get_genomes=points[:, None].__getitem__, get_test_scores=points.__getitem__)
    all_points = np.unique(batches.reshape(-1, 2), axis=0)
    assert sorted(large_archive.scores.tolist()) == all_points[~is_dominated(all_points)].tolist()
    np.testing.assert_array_equal(large_archive.genomes[:, 0], large_archive.scores)
    assert len(small_archive.scores) <= 2 and (small_archive.scores.max(0) == all_points.max(0)).all()


def test_shaping_applies_per_objective():
    domain = underwater(size=12)
    episode = ccea.rollout(domain, make_random_team(domain))
    pois = episode.scene.state.pois
    for index, objective in enumerate(domain.spec.objectives):
        poi_mask = np.array(domain.poi_kinds) == objective
        single_objective_domain = RoverDomain(
            rovers=6,
            scouts=1,
            poi_positions=pois.positions[poi_mask],
            poi_values=pois.values[poi_mask],
            coupling=np.array(domain.coupling)[poi_mask],
        )
        np.testing.assert_allclose(
            ccea.credit(domain.replace(weights=np.eye(3)[index]), D(), episode),
            ccea.credit(single_objective_domain, D(), episode.positions),
            atol=1e-5,
        )
    with pytest.raises(ValueError, match=r"weights.* 2"):
        CCEA().run(domain.replace(weights=(1, 2)))


@pytest.mark.parametrize("selection", ["truncation", "nsga2"])
def test_front_is_reproducible_and_supports_new_weights(selection):
    domain = Beach(agents=30, capacity=3, minority=0.3, weights=(1, 5))
    result = CCEA(generations=30, selection=selection).run(domain, D())
    front = result.front
    assert len(front.teams) > 1 and not is_dominated(front.scores).any()
    assert [list(ccea.rollout(domain, team).objectives.values()) for team in front.teams] == front.scores.tolist()
    assert ccea.rollout(domain, front.pick((1, 5))).score == pytest.approx(result.score)
    assert ccea.rollout(domain, front.pick((0, 1))).objectives["mixture"] == front.scores[:, 1].max()
    x, y = front.scores[np.argsort(front.scores[:, 0])].T
    area = np.sum(np.diff(x, prepend=0) * y)
    assert result.metrics["hypervolume"] == result.traces["hypervolume"][-1] == pytest.approx(area)
    assert (np.diff(result.traces["hypervolume"]) >= 0).all() and front.plot().axes[0].get_ylabel() == "mixture"


def test_curriculum_returns_the_front_of_its_task():
    result = ccea.Curriculum([ccea.Lesson(underwater(size=12), 0)], generations=3).run(underwater())
    assert result.metrics["hypervolume"] == result.front.hypervolume


def test_fronts_are_stored_and_resumed(tmp_path):
    random_maps, learner = underwater(randomize=True), CCEA(generations=5, selection="nsga2", test_episodes=4)
    campaign = Campaign({"fixed": underwater(), "random": random_maps}, G(), learner, 1)
    results = campaign.run(tmp_path, slice_seconds=0)
    assert_matches_direct_runs(campaign, results)
    front = results.result(domain="random").front
    episodes = [ccea.rollout(random_maps, front.teams[0], episode=index) for index in range(4)]
    expected = np.mean([list(episode.objectives.values()) for episode in episodes], 0)
    np.testing.assert_allclose(front.scores[0], expected, rtol=1e-6)
    assert results.plot_curves(trace="hypervolume").axes[0].lines[0].get_ydata()[-1] == results.final["hypervolume"][0]


def test_pick_accepts_weights_by_name():
    front = ccea.Front(("a", "b"), np.eye(2, dtype=np.float32), ["team a", "team b"])
    assert front.pick({"b": 1, "a": 0}) == front.pick(pd.Series({"b": 1, "a": 0})) == front.pick([0, 1]) == "team b"
    with pytest.raises(ValueError, match="weights must name each"):
        front.pick({"b": 1})


def test_cost_is_minimised_and_has_a_hypervolume():
    domain = Beach(agents=30, capacity=3, minority=0.3, weights=(1, -5))
    front = CCEA(generations=30, selection="nsga2").run(domain, D()).front
    reference_point = front.reference_point
    assert not is_dominated(front.scores * [1, -1]).any() and reference_point[0] == 0 < reference_point[1]
    assert reference_point == CCEA(generations=1, hidden=()).run(domain, G()).front.reference_point
    x, y = front.scores[np.argsort(front.scores[:, 0])].T
    area = np.sum(np.diff(x, prepend=0) * np.maximum(reference_point[1] - y, 0))
    assert front.hypervolume == pytest.approx(area) and area > 0


def test_explicit_reference_point_is_used():
    domain = Beach(agents=30, capacity=3, minority=0.3, weights=(1, -5))
    front = CCEA(generations=3, reference_point=(-1, 1)).run(domain).front
    assert front.reference_point == (-1, 1) and front.hypervolume > front.scores[:, 0].max() / 2


def test_negative_objective_gets_a_negative_reference_point():
    assert CCEA(generations=3).run(Tug()).front.reference_point[0] < 0


@pytest.mark.parametrize("selection", [tools.selBest, partial(tools.selTournament, tournsize=3), tools.selRoulette])
def test_deap_selects_by_the_weighted_sum(selection):
    domain = underwater(weights=(0, 1, 0), size=15, coupling=1)
    trial = CCEA(selection=selection).trial(domain, G(), 0)
    trial.step()
    np.testing.assert_array_equal(trial.search.fitness, trial.search.for_update.objectives[..., 1])
    means = CCEA(generations=30, selection=selection, traces=["mean"]).run(domain).traces["mean"]
    assert means[-5:].mean() > 1.1 * means[0]


@pytest.mark.parametrize("weights", [(10, 10, 10), (0, 2, -1)])
def test_max_score_follows_the_weights(weights):
    domain = underwater(weights=weights)
    pois = ccea.rollout(domain, make_random_team(domain)).scene.state.pois
    poi_weights = np.maximum(weights, 0)[[domain.spec.objectives.index(name) for name in domain.poi_kinds]]
    assert domain.max_score == pytest.approx(pois.values @ poi_weights)
    assert Beach(weights=(2,)).max_score == 2 * Beach().max_score
