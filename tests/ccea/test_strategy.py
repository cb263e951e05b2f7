"""The evolution strategy, the input transform, and the resolution of `CCEA`'s `"auto"` settings."""

import dataclasses

import numpy as np
import pytest

import ccea
from ccea import CCEA, Campaign, Dense, EvolutionStrategy, Team
from ccea.learners.evolution.config import resolve_config
from domains import Beach, Foraging, RoverDomain, Shepherding, SimpleSpread
from fitness_shaping import CLEAN, D, Dpp, G, Standardised, WeightedSum

FIXED_MAP = RoverDomain(rovers=3, size=12, steps=9)
RANDOM_MAPS = FIXED_MAP.replace(randomize=True)
LONG_EPISODES = Shepherding(sheep=3, steps=260)


@pytest.mark.parametrize("sharing", ["none", "policy"])
def test_means_match_reference_adam_on_per_agent_gradients(sharing):
    update = EvolutionStrategy(sigma=0.2, rate=0.03, extra_rate=0.05, halving=2, decay=0.1)
    search = CCEA(population=12, hidden=(2,), update=update, sharing=sharing).start(3, 4, 2)
    rng = np.random.default_rng(0)
    mean = search.for_update.state["mean"].astype(float)
    momentum = variance = 0.0
    for step in range(1, 6):
        teams, samples = search.ask(), search.populations.astype(float)
        np.testing.assert_allclose((samples[:, ::2] + samples[:, 1::2]) / 2 - mean[:, None], 0, atol=1e-5)
        search.tell(rng.normal(size=(len(teams), 3)) * [1, 10, 100], np.zeros(len(teams)))

        noise = (samples[:, ::2] - samples[:, 1::2]) / 0.4
        differences = search.fitness[:, ::2] - search.fitness[:, 1::2]
        gradient = np.einsum("ap,apg->ag", differences / np.sqrt((differences**2).mean(1, keepdims=True)), noise) / 6
        gradient = gradient if sharing == "none" else gradient.sum(0, keepdims=True)
        momentum, variance = 0.9 * momentum + 0.1 * gradient, 0.999 * variance + 0.001 * gradient**2
        direction = momentum / (1 - 0.9**step) / np.sqrt(variance / (1 - 0.999**step))
        mean = mean + (0.03 + 0.05 * 0.5 ** ((step - 1) / 2)) * (direction - 0.1 * mean)
        np.testing.assert_allclose(search.for_update.state["mean"], mean, atol=1e-5)


def test_sigma_grows_on_flat_fitness_until_samples_leave_the_plateau():
    search = CCEA(update=EvolutionStrategy(sigma=0.1, first_scale=0), hidden=()).start(1, 1, 1)
    for _ in range(300):
        teams = search.ask()
        search.tell((teams.act(np.zeros((len(teams), 1, 1)))[:, 0, 0] > 0.8).astype(float))
    assert search.for_update.state["mean"][0, 0] > 1


def test_log_input_transform_is_saved_with_the_team(tmp_path):
    rng = np.random.default_rng(0)
    genomes = rng.normal(0, 0.3, (3, 68))
    observations = rng.normal(size=(50, 3, 8)) * 10.0 ** rng.integers(-4, 3, (50, 3, 8))
    Team.of(Dense(inputs="log"), genomes, FIXED_MAP).save(tmp_path / "team")
    team = Team.load(tmp_path / "team")
    expected = Team(genomes, (8, 6, 2)).act(np.sign(observations) * np.log1p(30 * abs(observations)) / 2)
    np.testing.assert_allclose(team.act(observations), expected, atol=1e-4)
    assert ccea.evaluate(FIXED_MAP, genomes[None]).scores == ccea.evaluate(FIXED_MAP, [team]).scores


@pytest.mark.parametrize(
    ("settings", "domain", "update", "policy"),
    [
        ({}, FIXED_MAP, "Genetic()", "Dense(inputs='log')"),
        ({}, FIXED_MAP.replace(sensor_noise=0.1), "Genetic()", "Dense(inputs='log')"),
        ({}, RANDOM_MAPS, "EvolutionStrategy()", "Dense(inputs='log')"),
        ({"survival": 0.5, "inputs": "raw"}, RANDOM_MAPS, "Genetic(survival=0.5)", "Dense(inputs='raw')"),
        ({}, Beach(agents=4), "Genetic()", "Dense(inputs='raw')"),
        ({}, LONG_EPISODES, "Genetic()", "Dense(inputs='raw')"),
    ],
)
def test_result_reports_the_resolved_update_and_policy(settings, domain, update, policy):
    result = CCEA(generations=1, **settings).run(domain, G())
    assert update in result.chosen["update"] and result.chosen["policy"] == policy


@pytest.mark.parametrize("domain", [FIXED_MAP, RANDOM_MAPS, LONG_EPISODES, SimpleSpread(), Foraging()], ids=repr)
@pytest.mark.parametrize("settings", [{}, {"survival": 0.5}, {"population": 10}, {"policy": Dense((3,))}], ids=str)
@pytest.mark.parametrize("method", [G(), CLEAN()], ids=str)
def test_suited_learner_has_the_resolved_config_without_a_domain(domain, settings, method):
    learner = CCEA(**settings)
    config = resolve_config(learner, domain.spec, method)
    assert "auto" not in [getattr(config, field.name) for field in dataclasses.fields(config)]
    assert config.teams == ("best" if method == CLEAN() else "shuffled")
    assert resolve_config(learner.suited(domain, method)) == config


@pytest.mark.parametrize(
    ("settings", "method", "message"),
    [
        ({"sharing": "policy"}, CLEAN(), "teams must be 'shuffled'; got 'best'"),
        ({"evaluations": 2}, CLEAN(), "evaluations must be 1 .* got 2"),
        ({"sharing": "type", "update": "cma"}, G(), r"needs the evolution strategy; got CMA\(\)"),
        ({"update": "es", "population": 5}, G(), "population must be even.* got 5"),
        ({"elites": 3, "population": 4}, G(), "elites must be at most 1.* got 3"),
        ({"sharing": "population", "population": 4}, G(), "population must exceed .* 4 individuals; got 4"),
    ],
)
def test_contradictory_settings_raise(settings, method, message):
    with pytest.raises(ValueError, match=message):
        CCEA(**settings).check(FIXED_MAP, method)


def test_defaults_generalise_to_new_maps_better_than_the_genetic_update():
    domain, learner = RoverDomain(rovers=12, coupling=3, steps=30, randomize=True), CCEA(rollouts=64_000)
    baseline = learner.replace(update="genetic", inputs="raw", episodes=1)
    assert learner.run(domain, Dpp()).score > 1.5 * baseline.run(domain, Dpp()).score


@pytest.mark.parametrize("update", ["es", "genetic"])
def test_last_team_is_scored_and_stored(update, tmp_path):
    learner = CCEA(generations=11, update=update)
    result = learner.run(RANDOM_MAPS, D())
    assert result.last_score == pytest.approx(ccea.evaluate(RANDOM_MAPS, [result.last_team]).scores[0])
    results = Campaign(RANDOM_MAPS, D(), learner, seeds=1).run(tmp_path, workers=1)
    assert results.result().last_team == result.last_team and results.result().chosen == result.chosen
    assert results.final.last_score[0] == result.last_score


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (G(), "genome"),
        (Standardised(G()), "genome"),
        (WeightedSum([(1, G()), (1, Standardised(G()))]), "genome"),
        (D(), "population"),
        (WeightedSum([(1, G()), (1, D())]), "population"),
        (CLEAN(), "population"),
    ],
    ids=str,
)
def test_default_sharing_forms_clones_only_under_a_team_reward(method, expected):
    assert CCEA().suited(SimpleSpread(), method).sharing == expected


def test_subclass_that_overrides_fitness_is_not_a_team_reward():
    class FirstAgentOnly(G):
        def fitness(self, batch):
            return batch.score[:, None] * np.eye(batch.spec.agents)[0]

    assert CCEA().suited(SimpleSpread(), FirstAgentOnly()).sharing == "population"


@pytest.mark.parametrize("update", ["es", "genetic", "cma"])
def test_genome_sharing_forms_teams_of_clones(update):
    teams = CCEA(population=12, update=update, sharing="genome").start(3, 4, 2).ask()
    genomes = np.array([teams[index].genomes for index in range(len(teams))])
    assert not np.ptp(genomes, axis=1).any()
    assert len(np.unique(genomes[:, 0], axis=0)) == 12


def test_genome_sharing_refuses_a_method_that_assigns_credit():
    with pytest.raises(ValueError, match="with sharing='genome'"):
        CCEA(update="es", sharing="genome").check(RANDOM_MAPS, D())


def test_clones_learn_faster_than_separate_samples_under_g():
    domain, learner = SimpleSpread(agents=6), CCEA(rollouts=3200, test_episodes=256)
    clones, separate = (
        np.mean([learner.replace(sharing=sharing).run(domain, G(), seed=seed).score for seed in range(4)])
        for sharing in ("auto", "population")
    )
    assert clones > separate + 5
