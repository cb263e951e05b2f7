"""Fitness from potentials, and the domains' named potentials."""

from itertools import pairwise

import numpy as np
import pytest

import ccea
import domains
from ccea import CCEA
from domains import RoverDomain
from domains.flags import building, plans
from domains.parts.plans import run_value_iteration
from fitness_shaping import PBRS, Advice, D, DRiP, G
from tests.factories import make_random_team
from tests.fitness_shaping.cases import PATH_INDEX, ROVERS, make_random_case


def test_pbrs_telescopes_and_path_averages():
    episode = ccea.rollout(ROVERS, make_random_team(ROVERS))
    potentials = episode.scene.path[:, :, 0] * np.arange(1, 14)[:, None]

    def compute_potential(snapshot):
        return snapshot.positions[..., 0] * (1 + snapshot.step[:, None])

    np.testing.assert_allclose(
        ccea.credit(ROVERS, PBRS(compute_potential, weight=0.5), episode),
        episode.score + 0.5 * np.diff(potentials, axis=0).sum(0),
        rtol=1e-5,
    )
    np.testing.assert_allclose(
        ccea.credit(ROVERS, PBRS(compute_potential, over="path"), episode),
        episode.score + potentials[1:].mean(0) - potentials[0],
        rtol=1e-5,
    )


def test_drip_and_advice_match_their_formulas():
    domain, paths, _ = make_random_case(3)
    x, start = paths[PATH_INDEX][..., 0], ccea.rollout(domain, domains.ConstantAction()).start[:, 0]
    score, difference = (ccea.credit(domain, method, paths[PATH_INDEX]) for method in (G(), D()))
    for method, expected in ((DRiP, difference + 2 * (x[-1] - start)), (Advice, score + 2 * x.sum(0))):
        np.testing.assert_allclose(
            ccea.credit(domain, method(lambda snapshot: snapshot.positions[..., 0], weight=2), paths[PATH_INDEX]),
            expected,
            atol=1e-3,
        )


def test_pbrs_changes_selection_only_through_the_terminal_potential():
    domain = ROVERS.replace(poi_score="binary", poi_values=range(10))  # integer scores, so that a shift is exact
    learner = CCEA(generations=15, population=16)

    def compute_zero_terminal_potential(snapshot):
        return 8.0 * (snapshot.step < 12)

    unshaped = learner.run(domain, G()).team
    assert learner.run(domain, PBRS(compute_zero_terminal_potential, anneal=None)).team == unshaped
    for name in domain.potentials(0):
        assert learner.run(domain, PBRS(name)).team != unshaped


def test_pbrs_anneals_to_g():
    traces = (
        CCEA(generations=6, population=8, traces=("mean", "credit"))
        .run(ROVERS, PBRS(lambda snapshot: snapshot.step, anneal=4))
        .traces
    )
    np.testing.assert_allclose(traces["credit"][:, 0] - traces["mean"], [12, 9, 6, 3, 0, 0], atol=1e-4)


def test_named_potentials_peak_at_their_goal():
    domain = RoverDomain(
        rovers=4,
        coupling=2,
        poi_positions=[(3, 3), (9, 9), (20, 5)],
        poi_values=[5, 1, 5],
        rover_positions=[(3, 18)] * 4,
    )

    def compute_gain(name, positions, steps=1):
        return ccea.credit(domain, PBRS(name), [positions] * steps) - ccea.credit(domain, G(), [positions] * steps)

    at_goal = compute_gain("rally", [(3, 3), (3, 3), (20, 5), (20, 5)])
    assert at_goal == pytest.approx(11 / 15 * np.array([15, 15, np.hypot(17, 13), np.hypot(17, 13)]))
    assert compute_gain("approach", [(3, 3), (3, 5), (3, 18), (20, 5)]) == pytest.approx(
        np.array([5, 2.5, 1 / 3, 5]) - 1 / 3, abs=1e-5
    )
    assert compute_gain("patrol", [(26.55, 15)] * 4, 1)[0] > compute_gain("patrol", [(26.55, 15)] * 4, 30)[0]


def test_waypoint_and_spacing_potentials():
    domain = RoverDomain(
        rovers=2,
        rover_positions=[(10, 10), (20, 10)],
        poi_positions=[(25, 10), (5, 10), (5, 16)],
        poi_values=[4, 4, 2],
        steps=20,
        radius=0.1,
    )
    assert ccea.credit(domain, PBRS("waypoints"), [[(5, 14), (23, 10.5)]]) == pytest.approx(
        np.array([5 + 4, 3 - 1]) * 10 / 20
    )
    separated = [[(0, 0), (12, 5)]]
    assert ccea.credit(domain, PBRS("spread"), separated) == pytest.approx(
        -ccea.credit(domain, PBRS("together"), separated)
    )
    assert ccea.credit(domain, PBRS("spread"), separated) == pytest.approx(3 * 5.5 * (13 - 10) / 15)


def test_flag_plans_and_their_potentials():
    joint, individual = plans.find_strips_plan(range(2)), plans.find_strips_plan(range(1))
    assert joint[0][-1][1] + joint[1][-1][1] == individual[0][-1][1] == 63
    for agent, states in joint.items():
        assert states[-1][0] == building.EXIT_ROOM and all(
            a[0] == b[0] or (a[0], b[0]) in building.DOORS for a, b in pairwise(states)
        )
        plan_potentials = plans.make_strips_potential(True).table.reshape(2, 6, 64)[agent][tuple(np.transpose(states))]
        assert plan_potentials[-1] == 600 and (np.diff(plan_potentials) >= 0).all()
    assert run_value_iteration(np.array([[1], [2], [2]]), np.array([3.0, 0, 8]), 0.5).tolist() == [3, 4, 8]
    values = plans.make_abstract_mdp_potential().table.reshape(2, 6, 64)
    assert values[0, building.START_ROOMS[0], 0] == pytest.approx(600 * 0.9 ** (len(individual[0]) - 1))
