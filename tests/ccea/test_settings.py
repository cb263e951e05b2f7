"""Every setting and seed has its documented effect, or is rejected."""

import copy
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from deap import tools

import ccea
from ccea import CCEA, Curriculum, Fixed, Lesson, QLearning
from domains import GaussianSqueeze, LAssembly, LeaderFollower, RandomActions, RoverDomain, Shepherding
from domains.settings import rebuild_value
from fitness_shaping import PBRS, Advice, ApproxD, D, Dpp, DRiP, Field, G, Influence, Local, Shapley
from tests.factories import make_random_team

ROVERS = RoverDomain(rovers=3, size=12, steps=8, layout_seed="trial")


@pytest.mark.parametrize(
    ("construct", "name"),
    [
        (lambda: CCEA(update="cma", mutation_scale=1), "mutation_scale"),
        (lambda: CCEA(update="swarm", selection="tournament"), "selection"),
        (lambda: CCEA(hall_size=3), "hall_size"),
        (lambda: CCEA(leniency=True), "leniency"),
        (lambda: CCEA(tournament_size=3), "tournament_size"),
        (lambda: CCEA(crossover_rate=1), "crossover_rate"),
        (lambda: CCEA(mutation=tools.mutGaussian, mutation_rate=1), "mutation_rate"),
        (lambda: CCEA(initial_noise=1), "initial_noise"),
        (lambda: CCEA(initial=make_random_team(ROVERS), hidden=(9,)), "hidden"),
        (lambda: Fixed(RandomActions(), generations=9), "generations"),
        (lambda: QLearning(epsilon=(0.1, 0.1), exploration=9), "exploration"),
        (lambda: CCEA().run(ROVERS, Influence("dynamic")), "mode"),
        (lambda: CCEA().run(LAssembly(), Field("P1", gradient=2)), "gradient"),
        (lambda: RoverDomain(wheel_base=2), "wheel_base"),
        (lambda: RoverDomain(layout_seed=2, randomize=True), "layout_seed"),
        (lambda: RoverDomain(influence_radius=2), "influence_radius"),
        (lambda: LeaderFollower(layout="lanes", randomize=True), "randomize"),
        (lambda: Shepherding(sectors=8), "sectors"),
    ],
)
def test_setting_without_effect_is_rejected(construct, name):
    with pytest.raises(ValueError, match=f"{name} does nothing"):
        construct()


def test_stored_setting_without_effect_is_dropped_on_load():
    stored = RoverDomain().describe()
    stored["settings"]["wheel_base"] = 2.0
    assert rebuild_value(stored) == RoverDomain()


@pytest.mark.parametrize("method", [D(), Dpp(), DRiP(), Local(), Influence(), ApproxD(), lambda b: D().fitness(b)])
def test_shared_policy_rejects_shaping_whose_mean_is_misaligned_with_g(method):
    with pytest.raises(ValueError, match="can rise as G falls"):
        CCEA(sharing="policy").run(ROVERS, method)


def test_shapings_accepted_for_a_shared_policy_correlate_with_g():
    paths = np.random.default_rng(0).uniform(0, 12, (30, 4, 3, 2))
    scores = ccea.credit(ROVERS, G(), paths, seed=0)[:, 0]
    for method in (Shapley(), PBRS(weight=0), Advice(weight=0)):
        assert np.corrcoef(ccea.credit(ROVERS, method, paths, seed=0).mean(1), scores)[0, 1] > 0.9999
        CCEA(generations=2, sharing="policy").run(ROVERS, method)


def test_cma_starts_from_a_team_with_the_spread_of_its_copies():
    team = make_random_team(ROVERS)
    diversity = CCEA(generations=9, update="cma", initial=team, traces=["diversity"]).run(ROVERS).traces["diversity"]
    assert diversity.max() < 0.2
    with pytest.raises(ValueError, match="different members"):
        CCEA(update="cma", initial=team, sharing="population").run(ROVERS)


@pytest.mark.parametrize("roulette", [tools.selRoulette, tools.selStochasticUniversalSampling])
def test_roulette_selection_handles_negative_fitness(roulette):
    search = CCEA(population=400, selection=roulette, mutation_rate=0, elite_team=False).start(1, 2, 1)
    search.populations[0] = np.arange(400)[:, None]
    search.tell(search.ask().members[:, 0] - 1000.0)
    assert search.populations[0, :260, 0].mean() == pytest.approx(400 * 2 / 3, rel=0.08)


@pytest.mark.parametrize("population", [2, 3, 5, 7, 9])
def test_dominance_tournament_accepts_any_population_size(population):
    assert CCEA(generations=3, population=population, selection=tools.selTournamentDCD).run(ROVERS).score > 0


def test_team_is_evaluated_with_its_training_seed_by_default():
    result = CCEA(generations=9).run(ROVERS, seed=3)
    episode = ccea.rollout(ROVERS, result.team)
    assert Fixed(result.team).run(ROVERS).score == result.score != Fixed(result.team).run(ROVERS, seed=0).score
    np.testing.assert_equal(ccea.demonstrate(ROVERS, result.team, 1), ccea.demonstrate(ROVERS, result.team, 1, seed=3))
    audits = [ccea.audit(ROVERS, D(), 32, result.team, seed)["learnability"].item() for seed in (None, 3)]
    assert audits[0] == audits[1]
    assert ccea.credit(ROVERS, G(), episode.positions, seed=3)[0] == result.score
    for domain in (ROVERS, RoverDomain(rovers=3, randomize=True)):
        with pytest.raises(ValueError, match="seed="):
            ccea.credit(domain, G(), episode.positions)
    with pytest.raises(ValueError, match="episode 0 of seed 3"):
        ccea.credit(ROVERS, G(), episode, seed=0)


def test_stochastic_team_is_scored_on_all_test_episodes():
    scores = [ccea.rollout(ROVERS, RandomActions(), episode=index).score for index in range(9)]
    assert Fixed(RandomActions(), test_episodes=9).run(ROVERS).score == pytest.approx(np.mean(scores))


def test_curriculum_settings_override_those_of_its_learner():
    stochastic_domain, learner = (
        ROVERS.replace(randomize=True),
        CCEA(generations=2, population=4, validation_episodes=5),
    )
    lessons = [Lesson(stochastic_domain, 1e6)]
    assert Curriculum(lessons, learner).run(stochastic_domain).rollouts.tolist() == [9, 18]
    assert Curriculum(lessons, learner, generations=1, validation_episodes=3).run(
        stochastic_domain
    ).rollouts.tolist() == [7]
    with pytest.raises(ValueError, match="memory_limit"):
        Curriculum(lessons, learner, memory_limit=1e-6).run(stochastic_domain)


def test_a_trace_keeps_its_shape_and_its_generations():
    run_learner = partial(CCEA(generations=3).run, ROVERS)
    assert (
        run_learner(callback=lambda trial: trial.record("custom", np.eye(2))).traces["custom"].tolist()
        == [np.eye(2).tolist()] * 3
    )
    result = run_learner(callback=lambda trial: trial.record("custom", [1, 2]) if trial.generation == 2 else None)
    np.testing.assert_array_equal(result.traces["custom"], [[np.nan] * 2, [1, 2], [np.nan] * 2])
    with pytest.raises(ValueError, match="6 entries for 3 generations"):
        run_learner(callback=lambda trial: trial.record("custom", 1) or trial.record("custom", 2))


def test_asked_teams_act_on_edited_genomes_and_a_search_can_be_copied():
    search, observations = CCEA(population=4).start(2, 3, 1), np.ones((4, 2, 3))
    search.tell(np.arange(len(search.ask())))
    teams = search.ask()
    copies = [copy.deepcopy(search), pickle.loads(pickle.dumps(search))]
    assert teams.act(observations).all()
    original_genomes, search.populations[...] = search.populations.copy(), 0
    assert not teams.act(observations).any()
    search.populations[...] = original_genomes
    for instance in (search, *copies):
        instance.tell([3, 9, 1, 0])
    assert all(
        np.array_equal(search_copy.populations, search.populations) and search_copy.team == search.team
        for search_copy in copies
    )


def test_replaced_genomes_of_any_dtype_and_layout_are_used():
    team, other_team = make_random_team(ROVERS), make_random_team(ROVERS, seed=1)
    team.act(observations := np.ones((3, 8)))
    team.genomes = np.asfortranarray(other_team.genomes, float)
    np.testing.assert_array_equal(team.act(observations), other_team.act(observations))
    assert ccea.rollout(ROVERS, team).score == ccea.rollout(ROVERS, other_team).score


def test_positions_may_be_a_table_and_give_the_number_of_rovers():
    table = pd.DataFrame({"Y": [1, 2, 3], "X": [4.0, 5, 6]})
    domain = RoverDomain(rover_positions=table, scouts=1, poi_positions=pd.DataFrame([[7, 8]]))
    assert (domain.rovers, domain.rover_positions[0], domain.poi_positions) == (2, (4, 1), ((7, 8),))


def test_survey_coordinates_are_refused():
    with pytest.raises(ValueError, match="float32 would move"):
        ccea.credit(RoverDomain(rovers=2), D(), [[(500_000.1, 4_000_000.1), (500_003.3, 4_000_001.3)]])


def test_gaussian_squeeze_far_from_its_optimum_scores_zero():
    assert ccea.rollout(GaussianSqueeze(agents=1000), RandomActions()).score == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"initial": make_random_team(ROVERS, hidden=(200,))},
        {"update": "swarm"},
        {"traces": ["diversity"]},
        {"selection": tools.selBest},
    ],
    ids=lambda options: next(iter(options), "default"),
)
def test_memory_estimate_bounds_the_measured_peak(options):
    learner = CCEA(generations=2, population=400, hidden=(200,), **options)
    learner.replace(population=4).run(ROVERS)
    tracemalloc.start()
    learner.run(ROVERS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.4 < peak / sum(learner.memory_needs(ROVERS, G()).values()) < 1.1
