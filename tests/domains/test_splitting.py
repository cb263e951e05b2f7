"""`last_steps`, the leaders' navigation inputs, and the hand-coded team `SplittingLeaders`."""

import numpy as np
import pytest

import ccea
from domains import LeaderFollower, RoverDomain, SplittingLeaders
from fitness_shaping import D
from tests.factories import make_random_team

SWARM = LeaderFollower(
    layout="clustered",
    leaders=8,
    followers=16,
    coupling=2,
    poi_values=[1] * 4,
    poi_score="binary",
    radius=5,
    steps=250,
    timing="sum",
    last_steps=20,
    randomize=True,
    spacing=10,
    follower_speed=0.25,
    navigation=True,
)


@pytest.mark.parametrize("timing", ["best", "sum"])
@pytest.mark.parametrize("last_steps", [1, 7, 99])
def test_only_the_last_steps_count(timing, last_steps):
    domain = RoverDomain(rovers=4, coupling=2, size=10, steps=25, timing=timing, last_steps=last_steps)
    episode = ccea.rollout(domain, make_random_team(domain))
    pois = episode.scene.state.pois

    def compute_score(rovers):
        paths = episode.positions[-min(last_steps, 25) :, rovers]
        nearest = np.sort(np.linalg.norm(paths[:, :, None] - pois.positions[:, :2], axis=3), axis=1)[:, :2]
        step_scores = (nearest.max(1) <= 4) * pois.values / np.maximum(nearest, 1).mean(1)
        return (step_scores.sum(0) if timing == "sum" else step_scores.max(0)).sum()

    assert episode.score == pytest.approx(compute_score([0, 1, 2, 3]), rel=1e-5)
    expected = [episode.score - compute_score(np.delete(range(4), rover)) for rover in range(4)]
    np.testing.assert_allclose(ccea.credit(domain, D(), episode), expected, atol=1e-3)


def test_splitting_leaders_serve_the_pois_and_the_metric_matches_the_reference():
    assert ccea.evaluate(SWARM, [SplittingLeaders()], episodes=32).metrics["served"][0] > 3.7
    for steps in (60, 90):
        episode = ccea.rollout(SWARM.replace(steps=steps), SplittingLeaders())
        offsets = episode.positions[-20:, 8:, None] - episode.scene.state.pois.positions[:, :2]
        follower_counts = (np.linalg.norm(offsets, axis=3) <= 5).sum(1)
        assert (
            episode.metrics["served"] == (follower_counts.min(0) >= 2).sum()
            and episode.score == (follower_counts >= 2).sum()
        )


def test_navigation_inputs_match_the_reference():
    team = SplittingLeaders()
    inputs = ccea.demonstrate(SWARM.replace(randomize=False, steps=40), team, 1)[0][-1, :, 8:]
    episode = ccea.rollout(SWARM.replace(randomize=False, steps=40), team)
    leaders, followers = np.split(episode.positions[-2], [8])
    distances = np.linalg.norm(leaders[:, None] - followers, axis=2)
    available_distances = np.where((distances == distances.min(0)) | (distances.min(0) >= 5), distances, np.inf)
    poi_distances = np.linalg.norm(leaders - np.tile(episode.scene.state.pois.positions[:, :2], (2, 1)), axis=1)
    for column, distance in ((0, poi_distances), (4, distances.min(1)), (6, available_distances.min(1))):
        np.testing.assert_allclose(np.hypot(*inputs[:, column : column + 2].T), distance / (distance + 5), atol=1e-4)
