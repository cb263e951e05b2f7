"""Tunes the settings of a hand-coded team on a budget of rollouts, for a fair comparison with a learner."""

from collections.abc import Mapping

import numpy as np
from deap import base, cma

from ccea import evaluate
from domains import Domain

#: No study reports this seed.
TUNING_SEED = 1000
CANDIDATE_COUNT, EPISODE_COUNT = 24, 16
RANDOM_SEARCH_FRACTION = 0.2


class _Fitness(base.Fitness):
    weights = (1.0,)


class _Candidate(list):
    """A point in the unit cube, with the attribute that DEAP sorts by."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(values)
        self.fitness = _Fitness()


def tune_controller(
    team_class: type, ranges: Mapping[str, tuple[float, float]], domain: Domain, rollouts: int
) -> dict[str, float]:
    """Return the settings within `ranges` that maximise G: a random search, and then CMA-ES from its best point.

    The candidates of a generation share their episodes, and each generation of CMA-ES has new ones.
    """
    names = [name for name in ranges if name in team_class.model_fields]
    low, high = np.array([ranges[name] for name in names]).T

    def decode(point: np.ndarray) -> dict[str, float]:
        return dict(zip(names, (low + (high - low) * np.clip(point, 0, 1)).round(2).tolist(), strict=True))

    def compute_scores(points: list, generation: int) -> np.ndarray:
        teams = [team_class(**decode(point)) for point in points]
        return evaluate(domain, teams, episodes=EPISODE_COUNT, seed=TUNING_SEED, generation=generation).scores

    np.random.seed(TUNING_SEED)
    generation_count = rollouts // (CANDIDATE_COUNT * EPISODE_COUNT)
    random_count = round(RANDOM_SEARCH_FRACTION * generation_count)
    points = np.random.default_rng(TUNING_SEED).random((random_count * CANDIDATE_COUNT, len(names)))
    points[0] = ([getattr(team_class(), name) for name in names] - low) / (high - low)
    strategy = cma.Strategy(points[compute_scores(points, 0).argmax()], sigma=0.15, lambda_=CANDIDATE_COUNT)
    for generation in range(random_count, generation_count):
        candidates = strategy.generate(_Candidate)
        for candidate, score in zip(candidates, compute_scores(candidates, generation), strict=True):
            distance_outside = np.linalg.norm(candidate - np.clip(candidate, 0, 1))
            candidate.fitness.values = (score - 0.01 * abs(score) * distance_outside,)
        strategy.update(candidates)
    return decode(strategy.centroid)
