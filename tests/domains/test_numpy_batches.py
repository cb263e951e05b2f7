"""`NumpyDomain` with `batched=True` or `record=`, and the default drawing."""

import numpy as np
import pytest
from scipy import stats

import ccea
from domains import ConstantAction, DomainError, FunctionTeam, NumpyDomain, RandomActions, check_domain
from domains.numpy_domain import BatchGenerator
from domains.parts.drawing import find_jumps
from fitness_shaping import D, Dpp

START = np.array([(0.5, 0.0), (0.0, -0.5), (-0.25, 0.25)])


def make_walk_domain(batched, noise=0.0, **settings):
    """Return three walkers whose episode ends when the first leaves [-1, 1]. The functions accept any leading axes."""
    defaults = {
        "reset": lambda rng, *count: np.broadcast_to(START, (*count, 3, 2)),
        "observe": lambda state: state,
        "step": lambda state, actions, rng: state + actions / 2 + rng.normal(0, noise, state.shape),
        "score": lambda path, presence: (path[..., 0].mean(-2, float) * presence).sum(-1) ** 2,
        "ended": lambda state: abs(state[..., 0, 0]) > 1,
        "steps": 5,
    }
    return NumpyDomain(batched=batched, **defaults | settings)


@pytest.mark.parametrize("method", [D(), D(resimulate=True), Dpp()], ids=str)
def test_batched_domain_equals_the_unbatched_one_for_recurrent_teams(method):
    teams = ccea.CCEA(population=37, policy=ccea.Recurrent(), initial_scale=1).start(3, 2, 2).ask()
    actual, expected = (
        ccea.evaluate(make_walk_domain(batched), teams, method, episodes=1) for batched in (True, False)
    )
    assert len(np.unique(expected.scores)) == 37
    np.testing.assert_allclose(actual.scores, expected.scores, rtol=1e-6)
    np.testing.assert_allclose(actual.fitness, expected.fitness, atol=1e-5)


def test_step_receives_all_episodes_in_one_call():
    sizes = []
    domain = make_walk_domain(True, step=lambda state, actions, rng: sizes.append(len(state)) or state + actions)
    ccea.evaluate(domain, [RandomActions()], episodes=70)
    assert sizes[-1] == 70


def test_result_is_independent_of_threads():
    learner, domain = ccea.CCEA(generations=3, population=50), make_walk_domain(True, noise=0.1)
    results = [learner.run(domain, D(), threads=threads) for threads in (1, 2)]
    np.testing.assert_array_equal(results[0].last_team.genomes, results[1].last_team.genomes)


def test_python_team_and_exported_environment_see_the_same_episode():
    domain = make_walk_domain(True, noise=0.1)
    expected = ccea.rollout(domain, ConstantAction(0.25)).score
    assert ccea.rollout(domain, FunctionTeam(lambda inputs: np.full((3, 2), 0.25))).score == expected
    env, total = ccea.to_pettingzoo(domain), 0.0
    env.reset(seed=0, options={"test_episode": 0})
    while env.agents:
        total += env.step(dict.fromkeys(env.agents, np.full(2, 0.25)))[1]["agent_0"]
    assert total == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"step": lambda state, actions, rng: state + actions - state.mean(0)}, "Do not reduce over the axis"),
        ({"step": lambda state, actions, rng: state + np.random.random(state.shape)}, "same episodes gave different"),
        ({"step": lambda state, actions, rng: state + rng.random((3, 2))}, "must start with the number of episodes"),
        ({"step": lambda state, actions, rng: state * np.nan}, "a body's state is not finite"),
        ({"step": lambda state, actions, rng: None}, "must return the next state"),
        ({"reset": lambda rng, count: START}, "first axis of episodes"),
        ({"observe": lambda state: state[:1]}, r"observe must return an array of shape \(19, 3, 2\)"),
        ({"observe": lambda state: 1.7e9 + state}, "float32 is too coarse"),
        ({"ended": lambda state: False}, r"ended must return an array of shape \(1,\)"),
        ({"score": lambda path, presence: path.sum()}, r"score must return an array of shape \(1,\)"),
        ({"score": lambda path, presence: path[:, -1, :, 0].sum(1)}, "score ignores the presence"),
    ],
)
def test_errors_in_batched_functions_are_reported(settings, message):
    with pytest.raises(DomainError, match=message):
        check_domain(make_walk_domain(True, **settings))


@pytest.mark.parametrize(
    ("method", "arguments", "distribution"),
    [
        ("uniform", (1, 3), stats.uniform(1, 2)),
        ("normal", (1, 3), stats.norm(1, 3)),
        ("exponential", (2,), stats.expon(0, 2)),
    ],
)
def test_samples_have_their_distribution_and_do_not_depend_on_the_batch(method, arguments, distribution):
    samples = getattr(BatchGenerator(range(500)), method)(*arguments, size=(500, 4))
    assert stats.kstest(samples.ravel(), distribution.cdf).pvalue > 0.01
    np.testing.assert_array_equal(getattr(BatchGenerator([7]), method)(*arguments, size=(1, 4))[0], samples[7])


def test_samples_differ_between_calls_and_steps():
    rng = BatchGenerator([0])
    samples = [rng.random(1), rng.random(1)]
    rng.begin_step()
    assert len(np.unique([*samples, rng.random(1)])) == 3
    assert set(rng.integers(-1, 2, (1, 100))[0]) == {-1, 0, 1}


def make_stock_domain(batched=False, **settings):
    """Return two agents that add their action to a stock each, in a task without positions."""
    defaults = {
        "reset": lambda rng, *count: {"stock": np.zeros((*count, 2)), "price": np.ones(count)},
        "observe": lambda state: state["stock"][..., None],
        "step": lambda state, actions, rng: {"stock": state["stock"] + actions[..., 0], "price": 2 * state["price"]},
        "record": lambda state: state,
        "score": lambda history, presence: history["price"].sum(-1) * (history["stock"][..., -1, :] * presence).sum(-1),
    }
    return NumpyDomain(outputs=1, steps=3, batched=batched, **defaults | settings)


@pytest.mark.parametrize("batched", [False, True])
def test_score_receives_the_history_of_the_record(batched):
    domain = make_stock_domain(batched)
    episode = ccea.rollout(domain, ConstantAction(0.5))
    assert episode.score == (1 + 2 + 4 + 8) * 3
    assert ccea.credit(domain, D(), episode).tolist() == [22.5, 22.5]
    assert episode.plot().axes[0].get_legend_handles_labels()[1] == ["stock", "price"]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (lambda state: "text", "array of numbers"),
        (lambda state: state | {"time": 1.7e9 + state["price"]}, "too coarse for NumpyDomain's flattened record"),
        (lambda state: state | {"list": np.zeros(int(state["price"]))}, r"record must return an array of shape \(1,\)"),
        (lambda state: state | {int(state["price"]): 0}, "keys .* in every step"),
    ],
)
def test_invalid_record_is_refused(record, message):
    with pytest.raises(DomainError, match=message):
        ccea.rollout(make_stock_domain(record=record), RandomActions())


def test_default_drawing_marks_other_bodies_and_omits_wrapping_steps():
    domain = make_walk_domain(
        False, observe=lambda state: state[:1], step=lambda state, actions, rng: (state + 0.5) % 4, ended=None, steps=12
    )
    lines, agents, other_lines, others = (
        ccea.rollout(domain.replace(reset=lambda rng: START % 4), RandomActions()).plot().axes[0].collections
    )
    for path in (*lines.get_paths(), *other_lines.get_paths()):
        assert np.nanmax(np.abs(np.diff(path.vertices, axis=0))) == 0.5
    assert (agents.get_label(), others.get_label()) == ("agent", "other body")
    assert len(agents.get_paths()[0].vertices) != len(others.get_paths()[0].vertices)


@pytest.mark.parametrize("step_count", [1, 2, 3, 20])
def test_straight_paths_have_no_jumps(step_count):
    assert not find_jumps(np.arange(step_count + 1)[:, None, None] * np.array([[(1.0, 0.3)]])).any()
