"""The spatial grid gives the same motion as testing all pairs of bodies."""

import numpy as np
import pytest

import ccea
import domains
from domains import ConstantAction, LeaderFollower, RandomActions, Shepherding
from domains.parts import grid
from fitness_shaping import D

LARGE_DOMAINS = [
    Shepherding(sheep=300, size=60, steps=2),
    Shepherding(sheep=700, size=900, steps=2),
    Shepherding(sheep=260, size=3, steps=1),
    LeaderFollower(followers=400, steps=2, randomize=True),
    LeaderFollower(followers=1000, layout="clustered", size=300, spacing=5, steps=2, randomize=True),
    LeaderFollower(layout="lanes", leaders=130, steps=2),
]


@pytest.mark.parametrize("domain", LARGE_DOMAINS, ids=str)
def test_grid_finds_all_neighbours(domain, monkeypatch):
    def simulate_paths():
        return [ccea.rollout(domain.replace(), RandomActions(), episode=index).scene.path for index in range(3)]

    grid_paths = simulate_paths()
    monkeypatch.setattr(grid, "MIN_GRID_BODIES", 10**9)
    # A different order of summation rounds differently, which can move a body across an interaction radius.
    assert np.isclose(grid_paths, simulate_paths(), atol=1e-3, rtol=0).mean() > 0.9995


@pytest.mark.parametrize("domain", [LARGE_DOMAINS[0], LARGE_DOMAINS[3]], ids=str)
@pytest.mark.slow
def test_grid_is_independent_of_other_lanes_and_absent_bodies(domain):
    scores = [ccea.rollout(domain, ConstantAction(), episode=index).score for index in range(19)]
    assert ccea.evaluate(domain, [ConstantAction()], D(), episodes=19).scores[0] == pytest.approx(np.mean(scores))
    domains.check_domain(domain)
