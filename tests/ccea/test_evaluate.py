"""`ccea.evaluate`, and a user-defined learner that is built on it."""

import re
from dataclasses import replace

import numpy as np
import pytest

import ccea
from ccea import CCEA, Campaign, Dense, evaluate
from ccea.policies.architecture import Architecture
from ccea.rollouts.buffer_cache import BufferCache
from domains import AgentType, ConstantAction, GaussianSqueeze, RandomActions, RoverDomain, underwater
from fitness_shaping import CLEAN, PBRS, ApproxD, D, Dpp, G
from tests.factories import ROOT, assert_matches_direct_runs, make_random_team, run_notebook_cell

UNDERWATER = underwater(size=12, randomize=True, weights=(1, 2, 3))


@pytest.mark.parametrize("method", [G(), D(resimulate=True), Dpp(), PBRS()], ids=str)
@pytest.mark.parametrize("threads", [1, 2])
def test_results_equal_the_means_of_single_episodes(method, threads):
    teams = [
        make_random_team(UNDERWATER),
        RandomActions(),
        make_random_team(UNDERWATER, 1, (2, 2)),
        ConstantAction((1, 0)),
        make_random_team(UNDERWATER, 2),
    ]
    evaluation = evaluate(UNDERWATER, teams, method, episodes=9, seed=4, threads=threads)
    for index, team in enumerate(teams):
        episodes = [ccea.rollout(UNDERWATER, team, 4, episode_index) for episode_index in range(9)]
        assert evaluation.scores[index] == pytest.approx(np.mean([episode.score for episode in episodes]))
        assert evaluation.metrics["share"][index] == pytest.approx(
            np.mean([episode.metrics["share"] for episode in episodes])
        )
        assert evaluation.objectives["coral"][index] == pytest.approx(
            np.mean([episode.objectives["coral"] for episode in episodes])
        )
        np.testing.assert_allclose(
            evaluation.fitness[index],
            np.mean([ccea.credit(UNDERWATER, method, episode) for episode in episodes], 0),
            atol=1e-4,
        )
    assert evaluation.rollouts == 45 * (8 if method == D(resimulate=True) else 1)


def test_genomes_and_training_episodes_reproduce_the_training_traces():
    trial = CCEA(population=20, policy=Dense((3,)), update="genetic", episodes=2, traces=["mean", "credit"]).trial(
        UNDERWATER, D(), 1
    )
    trial.step()
    genomes = np.array([team.genomes for team in trial.search.ask()], float)
    trial.step()
    evaluation, traces = (
        evaluate(UNDERWATER, genomes, D(), 2, seed=1, policy=Dense((3,)), generation=1),
        trial.result().traces,
    )
    assert evaluation.scores.mean() == pytest.approx(traces["mean"][1])
    np.testing.assert_allclose(evaluation.fitness.mean(0), traces["credit"][1], rtol=1e-5)


def test_methods_with_a_reference_or_a_memory():
    teams = [make_random_team(UNDERWATER, seed) for seed in range(3)]
    evaluation = evaluate(UNDERWATER, teams, CLEAN(), reference=teams[0])
    np.testing.assert_allclose(evaluation.fitness[:, 0], evaluation.scores - evaluation.scores[0], atol=1e-4)
    squeeze = GaussianSqueeze(agents=4, mu=40, sigma=60)
    genomes = np.random.default_rng(0).normal(size=(2000, 4, 20))
    estimated, exact = (evaluate(squeeze, genomes, method, policy=Dense(())).fitness for method in (ApproxD(), D()))
    assert np.corrcoef(estimated.ravel(), exact.ravel())[0, 1] > 0.95


def test_default_seed_is_the_training_seed_and_invalid_teams_are_rejected():
    domain = RoverDomain(rovers=3, steps=9, size=12, layout_seed="trial")
    results = [CCEA(generations=2).run(domain, seed=seed) for seed in (1, 2)]
    assert evaluate(domain, [results[1].team]).scores[0] == results[1].score
    for genomes, message in [
        (np.zeros((2, 3, 5)), r"\(teams, 3, 68\)"),
        (np.full((2, 3, 68), np.nan), "team 0 are not finite"),
        ([], "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(domain, genomes, policy=results[0].team.forms)
    for teams, method, message in [
        ([result.team for result in results], G(), "different worlds"),
        (results[0].team, G(), "a list of teams"),
        ([make_random_team(UNDERWATER)], G(), "does not fit"),
        ([results[0].team], CLEAN(), "no reference team"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            evaluate(domain, teams, method)


def test_tutorial_learner_resumes_exactly_and_reports_the_test_score(tmp_path):
    page = (ROOT / "docs/tutorials/own_learner.md").read_text()
    namespace = run_notebook_cell(
        "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)).partition("learners = [")[0]
    )
    domain, learner = (
        namespace["rovers"].replace(randomize=True),
        namespace["MapElites"](generations=6, validation_episodes=4),
    )
    Campaign(domain, learners=learner.replace(generations=3), seeds=2).run(tmp_path)
    campaign = Campaign(domain, learners=learner, seeds=2)
    assert_matches_direct_runs(campaign, results := campaign.run(tmp_path, slice_seconds=0))
    result = results.result(seed=1)
    assert result.score == ccea.Fixed(result.team).run(domain).score and result.rollouts[-1] == 6 * 68


def test_calls_that_reuse_buffers_are_independent():
    domain = RoverDomain(rovers=3, size=10, steps=8, randomize=True)
    team = make_random_team(domain)
    first, second = ccea.rollout(domain, team), ccea.rollout(domain, team, episode=1)
    np.testing.assert_array_equal(
        first.scene.state.pois.values, ccea.rollout(domain.replace(), team).scene.state.pois.values
    )
    team.genomes[0] *= -1
    assert first.score != ccea.rollout(domain, team).score == ccea.rollout(domain.replace(), team).score

    def compute_nested_credit(batch):
        ccea.credit(domain, G(), second)
        return batch.score

    np.testing.assert_array_equal(ccea.credit(domain, compute_nested_credit, first), ccea.credit(domain, G(), first))


TYPED = RoverDomain(agent_types=[AgentType("digger", 2), AgentType("drone", 2)], steps=5)


def make_typed_team():
    return CCEA(generations=1, population=4).run(TYPED).team


@pytest.mark.parametrize("index", [0, 1, 3])
def test_every_team_is_checked_against_the_domain(index):
    team = make_typed_team()
    teams = [team] * 3
    teams.insert(index, team.of_members([2, 3, 0, 1]))
    with pytest.raises(ValueError, match=rf"teams\[{index}\].*types"):
        evaluate(TYPED, teams)


def test_teams_with_identical_architectures_are_checked_once(monkeypatch):
    team, checked = make_typed_team(), []
    copies = [ccea.Team.build(replace(team.architecture), team.genomes) for _ in range(100)]
    monkeypatch.setattr(Architecture, "check", lambda *arguments: checked.append(arguments))
    evaluate(TYPED, [team, *copies, team])
    assert len(checked) == 1


def test_buffer_cache_evicts_the_least_recently_used_entry_and_take_removes_one():
    cache = BufferCache(capacity=2)
    for key in "abac":
        cache.get_or_create(key, key.upper)
    assert [cache.take(key) for key in "abca"] == ["A", None, "C", None]
