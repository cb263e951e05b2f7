"""Counterfactual fitness against published implementations and brute force."""

import json
from itertools import permutations

import numpy as np
import pytest

import ccea
from ccea import CCEA
from domains import ConstantAction, RoverDomain
from domains.engine import probes
from domains.engine.loading import load_positions
from domains.engine.simulation import Simulator
from fitness_shaping import CLEAN, PBRS, D, Dpp, G, Influence, Local, Shaping, Shapley
from tests import reference
from tests.factories import ROOT, get_layer_widths, make_random_team
from tests.fitness_shaping.cases import PATH_INDEX, ROVERS, make_random_case

PUBLISHED_CASES = json.loads((ROOT / "tests/data/rover_credit.json").read_text())


@pytest.mark.parametrize("case", PUBLISHED_CASES)
def test_credit_matches_published_implementations(case):
    domain = RoverDomain(**case["settings"])
    methods = {
        "G": G(),
        "D": D(),
        "Dpp": Dpp(),
        "influence_static": Influence(),
        "influence_dynamic": Influence("dynamic"),
    }
    for name, method in ((name, methods[name]) for name in methods if name in case):
        np.testing.assert_allclose(
            ccea.credit(domain, method, case["positions"]), case[name], atol=1e-4 * sum(domain.poi_values)
        )


@pytest.mark.parametrize("seed", range(48))
def test_methods_match_brute_force(seed):
    domain, paths, score = make_random_case(seed)
    agent_count = domain.rovers
    expected = {
        G(): np.full(agent_count, score(None)),
        D(): reference.compute_difference(score, agent_count, agent_count),
        Local(): [score(row) for row in np.eye(agent_count)],
    }
    expected |= {
        Dpp(search=search): reference.compute_dpp(score, agent_count, agent_count, search)
        for search in ("max", "first")
    }
    for method, values in expected.items():
        stacked_fitness = ccea.credit(domain, method, paths)[PATH_INDEX]
        np.testing.assert_allclose(stacked_fitness, values, atol=1e-5 * domain.max_score + 1e-5, err_msg=str(method))
        np.testing.assert_array_equal(stacked_fitness, ccea.credit(domain, method, paths[PATH_INDEX]))


@pytest.mark.parametrize("seed", range(48))
def test_fast_marginals_match_the_general_path(seed):
    domain, paths, _ = make_random_case(seed)
    simulator = Simulator(domain, domain.world(0), len(paths), paths.shape[1])
    load_positions(simulator, np.float32(paths), np.zeros(1, np.float32))
    fast, general = (
        probes.compute_marginals(simulator, domain.rovers, use_fast_path) for use_fast_path in (True, False)
    )
    np.testing.assert_array_equal(fast[0], general[0])
    np.testing.assert_allclose(fast[1], general[1], atol=1e-5 * max(1, np.max(fast[0] + fast[1][-1])))


@pytest.mark.parametrize("seed", range(12))
def test_presence_can_vary_by_row_and_step(seed):
    domain, paths, score = make_random_case(seed)
    presence = np.random.default_rng(seed).integers(0, 3, (len(paths), domain.rovers, *paths.shape[1:3]))

    class RowwisePresence(Shaping):
        def fitness(self, batch):
            return batch.rescore(presence)

    np.testing.assert_allclose(
        ccea.credit(domain, RowwisePresence(), paths)[PATH_INDEX],
        [score(counts) for counts in presence[PATH_INDEX]],
        rtol=1e-5,
    )


def test_shapley_values_of_a_worked_example():
    # Two rovers are needed for the POI worth 6, and the first also has one worth 1 to itself.
    domain = RoverDomain(
        rovers=3, coupling=[2, 1], radius=[4, 1], poi_positions=[(5, 5), (3, 5)], poi_values=[6, 1], poi_score="binary"
    )
    assert ccea.credit(domain, Shapley(), [[(3, 5), (5, 5), (6, 5)]]) == pytest.approx([3, 2, 2])


@pytest.mark.parametrize("seed", [seed for seed in range(30) if make_random_case(seed)[0].rovers <= 4])
def test_shapley_values_match_all_orderings(seed):
    domain, paths, score = make_random_case(seed)
    agent_count, orderings = domain.rovers, np.array(list(permutations(range(domain.rovers))))
    expected = [
        np.mean([score(ranks <= ranks[agent]) - score(ranks < ranks[agent]) for ranks in orderings])
        for agent in range(agent_count)
    ]
    np.testing.assert_allclose(ccea.credit(domain, Shapley(), paths[PATH_INDEX]), expected, atol=1e-3)
    np.testing.assert_allclose(
        ccea.credit(domain, Shapley(exact=0, orderings=200), paths[PATH_INDEX]), expected, atol=0.1 * score(None) + 1e-6
    )
    assert ccea.credit(domain, Shapley(exact=0, orderings=1), paths[PATH_INDEX]).sum() == pytest.approx(
        score(None) - score(np.zeros(agent_count)), abs=1e-3
    )


def test_resimulated_d_is_the_loss_of_a_smaller_team():
    starts = np.random.default_rng(0).uniform(3, 7, (4, 2))
    domain = RoverDomain(rovers=4, size=10, steps=5, coupling=2, rover_positions=starts)
    team = make_random_team(domain)
    episode = ccea.rollout(domain, team)
    smaller_team_scores = [
        ccea.rollout(
            domain.replace(rovers=3, rover_positions=np.delete(starts, i, 0)),
            ccea.Team(np.delete(team.genomes, i, 0), get_layer_widths(team)),
        ).score
        for i in range(4)
    ]
    resimulated = ccea.credit(domain, D(resimulate=True), episode)
    np.testing.assert_allclose(resimulated, episode.score - np.array(smaller_team_scores), atol=1e-4)
    assert not np.allclose(resimulated, ccea.credit(domain, D(), episode), atol=1e-2)


def test_default_policy_replaces_the_agent():
    domain = RoverDomain(rovers=3, size=10, steps=9)
    team = make_random_team(domain)
    episode = ccea.rollout(domain, team)
    zeroed_teams = [ccea.Team(team.genomes * (np.arange(3) != i)[:, None], get_layer_widths(team)) for i in range(3)]
    expected = [episode.score - ccea.rollout(domain, other).score for other in zeroed_teams]
    for default in (ConstantAction(), make_random_team(domain, hidden=(2, 2), scale=0)):
        np.testing.assert_allclose(ccea.credit(domain, D(default=default), episode), expected, atol=1e-5)


def test_clean_is_the_gain_from_swapping_one_member_of_the_best_team():
    domain = RoverDomain(rovers=3, size=12, steps=9)
    trial = CCEA(population=5).trial(domain, CLEAN(), 0)
    trial.step()
    best, genomes, previous_rollouts = trial.team, trial.search.populations.copy(), trial.rollouts
    trial.step()
    for agent, individual in np.ndindex(3, 5):
        swapped = best.genomes.copy()
        swapped[agent] = genomes[agent, individual]
        gain = ccea.rollout(domain, ccea.Team.of(best.forms, swapped, domain)).score - ccea.rollout(domain, best).score
        assert trial.search.fitness[agent, individual] == pytest.approx(gain, abs=1e-5)
    assert trial.rollouts - previous_rollouts == 3 * 5 + 1 + 3  # candidates, the reference, and merged teams


def test_clean_selects_as_g_does_with_best_collaborators():
    domain = RoverDomain(rovers=4, size=12, steps=9, poi_score="binary", poi_values=range(10))
    learner = CCEA(generations=20, population=8)
    assert learner.run(domain, CLEAN()).team == learner.replace(teams="best").run(domain, G()).team


@pytest.mark.parametrize(
    ("method", "positions", "message"),
    [
        (D(), np.zeros((5, 3, 2)), r"shape \(steps, bodies=4, 2\)"),
        (D(), np.zeros((0, 4, 2)), "shape"),
        (D(), np.full((5, 4, 2), np.nan), "body 0 in step 0"),
        (D(resimulate=True), np.zeros((5, 4, 2)), "cannot be re-simulated"),
        (CLEAN(), np.zeros((5, 4, 2)), "no reference team"),
        (PBRS("raly"), np.zeros((5, 4, 2)), "did you mean 'rally'"),
        (PBRS(lambda snapshot: np.zeros(9)), np.zeros((5, 4, 2)), "a potential must return"),
        (D(default=ConstantAction((0, 0, 0))), np.zeros((5, 4, 2)), "a sequence of length 2"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(method, positions, message):
    with pytest.raises(ValueError, match=message):
        ccea.credit(ROVERS, method, positions)


@pytest.mark.parametrize("method", ["D++", D, 3])
def test_value_that_is_not_a_method_is_rejected(method):
    with pytest.raises(TypeError, match=r"a shaping method, such as D\(\)"):
        CCEA().run(ROVERS, method)
