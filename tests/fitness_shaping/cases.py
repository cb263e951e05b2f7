"""Domains and reference scores that the tests of shaping methods share."""

from functools import partial

import numpy as np

from domains import RoverDomain
from tests import reference

ROVERS = RoverDomain(rovers=4, coupling=2, steps=12, size=16)
#: The path that is compared with the reference. It lies in the second block of lanes.
PATH_INDEX = 17


def make_random_case(seed):
    """Return a dense map, 19 random walks, and the reference G of one. Odd seeds use a grid, so distances tie."""
    rng = np.random.default_rng(seed)
    rovers, pois, steps = int(rng.integers(1, 11)), int(rng.integers(1, 5)), int(rng.integers(1, 20))
    quantize = np.round if seed % 2 else np.float32
    domain = RoverDomain(
        rovers=rovers,
        steps=int(rng.integers(1, 20)),
        poi_positions=quantize(rng.uniform(0, 10, (pois, 2))),
        poi_values=rng.uniform(1, 10, pois),
        coupling=rng.integers(1, rovers + 1, pois),
        radius=None if seed % 7 == 0 else rng.uniform(1, 8, pois),
        poi_score=["mean_distance", "nearest_squared", "product", "binary"][seed // 2 % 4],
        timing=["best", "final", "sum"][seed % 3],
    )
    paths = quantize(rng.uniform(0, 10, (19, 1, rovers, 2)) + rng.normal(0, 0.7, (19, steps, rovers, 2)).cumsum(1))
    return (
        domain,
        paths,
        partial(
            reference.compute_poi_score,
            domain,
            paths[PATH_INDEX].astype(float),
            domain.poi_positions,
            domain.poi_values,
        ),
    )


def compute_beach_score(sections, capacity=2):
    occupancy = np.bincount(np.asarray(sections, int))
    return np.sum(occupancy * np.exp(-occupancy / capacity))
