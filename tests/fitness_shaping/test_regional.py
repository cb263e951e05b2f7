"""`RegionalD` against its formula."""

import numpy as np

import ccea
from domains import LeaderFollower, RandomActions
from fitness_shaping import RegionalD


def test_credit_is_the_loss_without_the_followers_that_start_nearest():
    domain = LeaderFollower(leaders=3, followers=7, pois=2, steps=30)
    episode = ccea.rollout(domain, RandomActions())
    final_distances = np.linalg.norm(episode.positions[-1, 3:, None] - episode.scene.state.pois.positions, axis=2)

    def compute_score(followers):
        return np.sum(1 / np.maximum(final_distances[followers].min(0), 1))

    by_distance = np.argsort(np.linalg.norm(episode.start[:3, None] - episode.start[3:], axis=2))
    expected = [episode.score - compute_score(followers[4:]) for followers in by_distance]
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(ccea.credit(domain, RegionalD(4), episode), expected, atol=1e-6)
