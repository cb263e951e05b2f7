"""Team formation, selection, crossover and mutation, tested through `ask` and `tell`."""

import numpy as np
import pytest
from scipy import stats

from ccea import CCEA
from ccea.learners.best_team import BestTeamTracker


def start_search(agents=3, **settings):
    learner = CCEA(**{"population": 20, "hidden": (4,), "survival": 0.5} | settings)
    return learner.start(agents, inputs=3, outputs=2, seed=1)


def run_generation(search, compute_fitness, compute_scores=None):
    """Tell functions of the teams' row indices, and return which individuals are unchanged, (populations, size)."""
    previous_genomes, members = search.populations.copy(), search.ask().members
    search.tell(compute_fitness(members), np.zeros(len(members)) if compute_scores is None else compute_scores(members))
    return (previous_genomes == search.populations).all(2)


@pytest.mark.parametrize("sharing", ["none", "population", "policy"])
def test_individuals_are_evaluated_equally_often_and_the_elite_team_stays_together(sharing):
    search, rng = start_search(evaluations=2, sharing=sharing), np.random.default_rng(0)
    for generation in range(5):
        teams = search.ask()
        counts = np.bincount(teams.members.ravel())
        assert len(teams) == 40 and set(counts) == {2 if sharing == "none" else 6}
        assert (np.ptp(teams.members, axis=1) == 0).all() == (sharing == "policy")
        assert generation == 0 or teams[0] == search.team
        search.tell(rng.random((40, 3)), rng.random(40) + generation)


@pytest.mark.parametrize("selection", ["truncation", "tournament", "epsilon_greedy"])
def test_selection_uses_shaped_fitness_instead_of_g(selection):
    settings = {"epsilon": 0.5} if selection == "epsilon_greedy" else {}
    search = start_search(50, selection=selection, elite_team=False, elites=2, mutation_rate=1, **settings)
    is_survivor = run_generation(search, lambda rows: rows % 20 - 10.5, lambda rows: -(rows[:, 0] % 20))
    assert (is_survivor.sum(1) == 10).all() and is_survivor[:, -2:].all()
    assert is_survivor[:, 10:].mean() > 0.62
    assert is_survivor[:, :10].any() == (selection != "truncation")


def test_selection_pressure_follows_its_settings():
    def measure_pressure(**settings):
        """Return the fraction of the fitter half that survives."""
        search = start_search(200, elite_team=False, elites=0, mutation_rate=1, **settings)
        return run_generation(search, lambda rows: rows % 20)[:, 10:].mean()

    assert measure_pressure(selection="tournament", tournament_size=1) == pytest.approx(0.5, abs=0.03)
    assert measure_pressure(selection="epsilon_greedy", epsilon=1) == pytest.approx(0.5, abs=0.03)
    assert measure_pressure(selection="epsilon_greedy", epsilon=0) == 1
    assert (
        0.6 < measure_pressure(selection="tournament") < measure_pressure(selection="tournament", tournament_size=5) < 1
    )


def test_fitness_ties_are_broken_at_random():
    is_survivor = run_generation(start_search(400, elite_team=False, mutation_rate=1), np.zeros_like)
    assert np.ptp(is_survivor.mean(0)) < 0.2


def test_best_team_ties_go_to_the_later_candidate_unless_it_is_the_incumbent():
    tracker = BestTeamTracker()
    assert tracker.select_replacement(np.array([1.0, 3.0, 3.0, 2.0])) == 2
    assert tracker.select_replacement(np.array([2.9])) is None
    assert tracker.select_replacement(np.array([3.0, 1.0])) == 0
    assert tracker.select_replacement(np.array([3.0, 1.0]), incumbent_index=0) is None
    with pytest.raises(ValueError, match="score of team 1 must be finite; got nan"):
        tracker.select_replacement(np.array([9.0, np.nan]))
    assert tracker.score == 3


def test_elites_are_not_duplicated():
    search = start_search(mutation_rate=1, elites=3, selection="tournament")
    for _ in range(10):
        run_generation(search, lambda rows: rows, lambda rows: rows[:, 0])
        assert all(len(np.unique(population, axis=0)) == 20 for population in search.populations)


def test_elite_team_survives_with_the_lowest_fitness():
    search = start_search(mutation_rate=1)
    best_rows = search.ask().members[7]
    is_survivor = run_generation(search, lambda rows: -1.0 * (rows == best_rows), lambda rows: np.arange(20) == 7)
    assert is_survivor.ravel()[best_rows].all()


@pytest.mark.parametrize(("mutation", "distribution"), [("gaussian", "norm"), ("cauchy", "cauchy")])
@pytest.mark.parametrize("rate", [0, 0.02, 0.3, 1])
def test_mutation_has_the_requested_rate_and_distribution(mutation, distribution, rate):
    search = start_search(
        40, population=100, initial_scale=0, mutation=mutation, mutation_rate=rate, mutation_scale=0.25
    )
    run_generation(search, np.zeros_like)
    perturbations = search.populations[search.populations != 0]
    assert len(perturbations) / (search.populations.size / 2) == pytest.approx(rate, rel=0.08)
    if rate:
        assert stats.kstest(perturbations / 0.25, distribution).pvalue > 0.001
        assert stats.chisquare((search.populations != 0).sum((0, 1))).pvalue > 0.001


def test_initial_genomes_are_normal_and_distinct_across_seeds():
    genomes = [CCEA().start(3, 8, 2, seed=seed).store.checkpoint_genomes for seed in range(4)]
    assert stats.kstest(genomes[0].ravel() / 0.5, "norm").pvalue > 0.001
    assert len(np.unique(np.concatenate(genomes), axis=0)) == 4 * len(genomes[0])


@pytest.mark.parametrize("crossover", ["uniform", "one_point"])
def test_crossover_combines_two_survivors_and_preserves_loci(crossover):
    search = start_search(1, crossover=crossover, crossover_rate=1, mutation_rate=0, elite_team=False)
    search.populations[0] = np.arange(20)[:, None] + np.arange(26) / 32  # individual + locus / 32
    run_generation(search, lambda rows: rows)
    parents = search.populations[0, :10] - np.arange(26) / 32
    assert set(parents.ravel()) <= set(range(10, 20))
    assert max(len(set(child)) for child in parents) == 2
    assert ((np.diff(parents) != 0).sum(1).max() == 1) == (crossover == "one_point")


@pytest.mark.parametrize(("leniency", "aggregate"), [(False, np.mean), (True, np.max)])
def test_fitness_is_the_mean_or_maximum_over_evaluations(leniency, aggregate):
    search = start_search(evaluations=3, leniency=leniency)
    members, fitness = search.ask().members, np.random.default_rng(0).normal(size=(60, 3))
    search.tell(fitness, fitness[:, 0])
    expected = [aggregate(fitness[members == row]) for row in range(60)]
    np.testing.assert_allclose(search.fitness.ravel(), expected, atol=1e-6)


def test_hall_of_fame_holds_earlier_best_teams():
    search, best_teams = start_search(teams="hall_of_fame", hall_size=3, evaluations=5), []
    for generation in range(6):
        teams = search.ask()
        assert len(teams) == 60 * min(max(generation, 1), 3)
        partners = {teams[index].genomes[1:].tobytes() for index in range(0, len(teams), 60)}
        assert generation == 0 or partners == {team.genomes[1:].tobytes() for team in best_teams[-3:]}
        search.tell(np.random.default_rng(generation).random(len(teams)) + generation)
        best_teams.append(search.team)


def test_ask_and_tell_minimise_a_squared_error():
    search, observations = start_search(population=32), np.ones((32, 3, 3))
    for _ in range(150):
        teams = search.ask()
        losses = np.square(teams.act(observations) - 0.5).sum(2)
        search.tell(-losses, -losses.sum(1))
    np.testing.assert_allclose(search.team.act(observations[0]), 0.5, atol=0.02)
    with pytest.raises(RuntimeError, match="earlier generation"):
        teams.act(observations)


def test_invalid_tell_raises_and_leaves_the_genomes_unchanged():
    search = start_search()
    with pytest.raises(RuntimeError, match="ask"):
        search.tell(np.zeros(20))
    run_generation(search, np.zeros_like)
    search.ask()
    expected, fitness = search.genomes.copy(), np.zeros((20, 3))
    fitness[4, 2] = np.inf
    for arguments, message in [
        ((fitness, np.zeros(20)), "agent 2 in generation 1 is inf"),
        ((np.zeros(19),), r"shape \(20, 3\)"),
        ((np.zeros((20, 3)),), "pass scores"),
        ((np.zeros(20), np.zeros(19)), r"scores must have shape \(20,\); got \(19,\)"),
        ((np.zeros(20), np.full(20, np.nan)), "score of team 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            search.tell(*arguments)
    np.testing.assert_array_equal(search.genomes, expected)
