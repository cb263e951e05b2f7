"""`CCEA.run`: reproducibility, resuming, budgets, callbacks and traces."""

import tracemalloc

import numpy as np
import pytest

import ccea
from ccea import CCEA
from ccea.rollouts import evaluator
from domains import RoverDomain
from fitness_shaping import CLEAN, PBRS, D, Dpp, G, Local

ROVERS = RoverDomain(rovers=4, pois=5, coupling=2, size=16, steps=12, layout_seed="trial")
METHODS = [G(), Local(), D(), D(resimulate=True), Dpp(), CLEAN(), PBRS()]
OPTIONS = [
    {"teams": "best"},
    {"teams": "hall_of_fame", "hall_size": 3, "leniency": True},
    {"sharing": "population", "selection": "tournament", "crossover": "uniform"},
    {"sharing": "population", "teams": "best"},
    {"sharing": "policy", "selection": "epsilon_greedy", "mutation": "gaussian", "hidden": ()},
    {"evaluations": 2, "elite_team": False, "hidden": (5, 3, 1), "traces": ("mean", "credit", "diversity")},
]


def assert_equal_results(actual, expected):
    assert actual.team == expected.team and actual.metrics == expected.metrics
    np.testing.assert_array_equal(actual.curve, expected.curve)
    np.testing.assert_array_equal(actual.rollouts, expected.rollouts)
    np.testing.assert_equal(actual.traces, expected.traces)


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("population", [2, 17, 50])
def test_rollout_reproduces_the_score_exactly(method, population):
    result = CCEA(generations=15, population=population).run(ROVERS, method, seed=5)
    episode = ccea.rollout(ROVERS, result.team)
    assert episode.score == result.score == result.curve[-1] <= ROVERS.max_score
    assert episode.metrics == result.metrics
    assert len(result.curve) == 15 and (np.diff(result.curve) >= 0).all()


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("randomize", [False, True])
def test_result_is_independent_of_threads_and_chunk_size(method, randomize, monkeypatch):
    domain, learner = ROVERS.replace(randomize=randomize), CCEA(generations=6, population=37, episodes=3)
    expected = learner.run(domain, method)
    assert_equal_results(learner.run(domain, method, threads=2), expected)
    monkeypatch.setattr(evaluator, "CHUNK_BYTES", 1)
    assert_equal_results(learner.run(domain, method, threads=3), expected)


def test_parallel_breeding_matches_serial_breeding():
    learner = CCEA(generations=3, population=200, hidden=(40,))
    assert_equal_results(learner.run(ROVERS, D(), threads=3), learner.run(ROVERS, D()))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("randomize", [False, True])
def test_every_option_resumes_exactly(options, randomize):
    domain, learner = ROVERS.replace(randomize=randomize), CCEA(generations=40, population=16, episodes=2, **options)
    method = G() if learner.sharing == "policy" else D()
    interrupted = learner.replace(generations=9).trial(domain, method, 0)
    resumed = learner.trial(domain, method, 0)
    while not interrupted.finished:
        interrupted.step()
    resumed.restore(interrupted.checkpoint())
    while not resumed.finished:
        resumed.step()
    assert_equal_results(resumed.result(), learner.run(domain, method))


@pytest.mark.parametrize("options", [*OPTIONS, {"update": "cma"}, {"update": "swarm"}], ids=str)
@pytest.mark.parametrize("randomize", [False, True])
def test_every_option_maximises_fitness(options, randomize):
    """Random search also improves the best team, so this compares the mean G with that under the negated fitness."""
    domain = ROVERS.replace(randomize=randomize, coupling=1)
    learner = CCEA(generations=60, population=32, episodes=2, **options | {"traces": ["mean"]})
    method = G() if learner.sharing == "policy" else D()
    mean_score, negated_mean_score = (
        np.mean([learner.run(domain, shaping, seed=seed).traces["mean"][-15:] for seed in range(3)])
        for shaping in (method, lambda batch: -method.fitness(batch))
    )
    assert mean_score > 1.15 * negated_mean_score


def test_stochastic_score_comes_from_held_out_episodes():
    domain = ROVERS.replace(randomize=True)
    learner = CCEA(generations=30, validation_episodes=2, test_episodes=20)
    result = learner.run(domain, D(), seed=1)
    scores = [ccea.rollout(domain, result.team, episode=episode).score for episode in range(20)]
    assert result.score == pytest.approx(np.mean(scores))
    assert learner.replace(test_episodes=3).run(domain, D(), seed=1).team == result.team


def test_budgets_count_every_rollout():
    learner = CCEA(population=10, rollouts=95)
    assert learner.run(ROVERS, D()).rollouts.tolist() == list(range(10, 101, 10))
    assert learner.run(ROVERS, D(resimulate=True)).rollouts.tolist() == [50, 100]
    assert len(learner.replace(generations=3).run(ROVERS).curve) == 3
    assert len(CCEA(population=2).run(ROVERS).curve) == 1000


def test_callback_runs_after_each_generation_and_can_stop_the_run():
    scores = []
    result = CCEA().run(ROVERS, callback=lambda trial: scores.append(trial.score) or trial.generation == 4)
    assert result.curve.tolist() == scores and len(scores) == 4


def test_mean_credit_and_diversity_traces_have_expected_values():
    traces = CCEA(generations=30, traces=("mean", "diversity", "credit")).run(ROVERS, G()).traces
    np.testing.assert_allclose(traces["credit"], np.repeat(traces["mean"][:, None], 4, 1))
    assert traces["diversity"].shape == (30, 4) and traces["diversity"][0] == pytest.approx(0.5, abs=0.02)


def test_progress_bar_is_hidden_outside_a_terminal_unless_requested(capsys):
    CCEA(generations=3).run(ROVERS, Dpp())
    assert capsys.readouterr() == ("", "")
    CCEA(generations=3).run(ROVERS, Dpp(), progress=True)
    assert "D++ 100%" in capsys.readouterr().err


def test_non_finite_fitness_error_names_the_agent_and_generation():
    class NanFitness(G):
        def fitness(self, batch):
            return batch.score[:, None] + [0, 0, np.nan if batch.generation == 3 else 0, 0]

    with pytest.raises(ValueError, match="agent 2 in generation 3 is nan"):
        CCEA().run(ROVERS, NanFitness(), threads=2)


def test_memory_does_not_grow_with_population_times_steps():
    CCEA(generations=1).run(ROVERS)
    tracemalloc.start()
    CCEA(generations=1, population=2000).run(ROVERS.replace(steps=2000))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 16e6  # all trajectories at once would take 128 MB


@pytest.mark.parametrize("arguments", [{"seed": -1}, {"seed": 1.5}, {"threads": 0}])
def test_invalid_argument_error_names_the_parameter(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        CCEA().run(ROVERS, **arguments)


def test_d_plus_plus_outperforms_g_on_a_tightly_coupled_task():
    domain, learner = RoverDomain(rovers=12, coupling=6, steps=30, layout_seed="trial"), CCEA(generations=150)
    g_score, dpp_score = (
        np.mean([learner.run(domain, method, seed=seed).score for seed in range(4)]) for method in (G(), Dpp())
    )
    assert dpp_score > 1.3 * g_score


def test_fitness_and_notes_survive_the_reuse_of_chunk_buffers(monkeypatch):
    recorded_actions = []

    class FirstAction(G):
        def fitness(self, batch):
            actions = batch.experience()[1][:, 0, :, 0]
            if len(actions) % 16 == 0:  # a shorter last chunk records nothing
                batch.note(actions=actions)
            return actions

        def learn(self, memory, notes):
            recorded_actions.append(notes["actions"])

    def compute_credit_trace(population):
        return CCEA(generations=1, population=population, traces=["credit"]).run(ROVERS, FirstAction()).traces["credit"]

    expected = compute_credit_trace(48)
    monkeypatch.setattr(evaluator, "CHUNK_BYTES", 1)
    np.testing.assert_array_equal(compute_credit_trace(48), expected)
    np.testing.assert_array_equal(*recorded_actions)
    compute_credit_trace(40)
    assert len(recorded_actions[-1]) == 32
