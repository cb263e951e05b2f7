"""The nearest-neighbour search against sorting all distances."""

import numpy as np
import pytest

import ccea
from domains import ConstantAction, Shepherding, lanes
from domains.parts.nearest import NO_NEIGHBOUR, allocate_search
from domains.shepherding import sheep


@lanes.compiled
def find_neighbours(search, queries, sources, present, self_offset, k, limit):
    search.find(queries, sources, present, self_offset, k, limit)


def to_lanes(values):
    array = lanes.zeros(*values.shape[:-1])
    lanes.floats(array)[...] = values
    return array


@pytest.mark.parametrize("distribution", ["uniform", "clustered", "grid"])
@pytest.mark.parametrize("are_sources_queries", [False, True])
@pytest.mark.parametrize(
    ("count", "k", "limit"), [(20, 8, 1e30), (20, 3, 90.0), (130, 1, 1e30), (301, 8, 20.0), (530, 21, 1e30)]
)
def test_search_finds_the_nearest_present_sources(count, k, limit, are_sources_queries, distribution):
    rng = np.random.default_rng(count)
    sources, queries = rng.uniform(0, 40, (2, count, 2, lanes.WIDTH)).astype(np.float32)
    if distribution == "clustered":
        sources[5:] /= 100
    if distribution == "grid":
        sources, queries = sources // 8, queries // 8
    queries = sources if are_sources_queries else queries
    present = rng.random((count, lanes.WIDTH)) < np.linspace(1, 0, lanes.WIDTH)
    search, self_offset = allocate_search(count, count, k), 0 if are_sources_queries else count
    find_neighbours(search, to_lanes(queries), to_lanes(sources), to_lanes(present), self_offset, k, limit)
    for lane in range(lanes.WIDTH):
        squared_distances = np.square(queries[:, None, :, lane].astype(float) - sources[None, :, :, lane]).sum(2)
        squared_distances[
            (squared_distances >= limit) | ~present[:, lane] | (np.eye(count, dtype=bool) & are_sources_queries)
        ] = np.inf
        neighbours = search.neighbours[:, lane]
        actual = np.where(neighbours == NO_NEIGHBOUR, np.inf, np.take_along_axis(squared_distances, neighbours, 1))
        np.testing.assert_allclose(np.sort(actual, 1), np.sort(squared_distances, 1)[:, :k], rtol=1e-6)
        ordered = np.sort(neighbours, 1)
        assert ((np.diff(ordered) > 0) | (ordered[:, 1:] == NO_NEIGHBOUR)).all()


@pytest.mark.parametrize(("count", "size", "neighbours"), [(300, 150, 20), (1000, 470, 3), (256, 30, 64)])
def test_large_flock_has_the_neighbours_of_all_pairs(count, size, neighbours, monkeypatch):
    domain = Shepherding(sheep=count, size=size, neighbours=neighbours, dogs=40, steps=1)
    actual = ccea.rollout(domain, ConstantAction()).positions
    monkeypatch.setattr(sheep, "_MIN_SEARCH_FLOCK", 10**9)
    np.testing.assert_allclose(
        actual, ccea.rollout(domain.replace(objective="distance"), ConstantAction()).positions, atol=1e-3
    )
    assert not np.allclose(
        actual, ccea.rollout(domain.replace(neighbours=neighbours + 1), ConstantAction()).positions, atol=1e-2
    )
