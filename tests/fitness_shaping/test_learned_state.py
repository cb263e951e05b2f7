"""The learned state and the traces of methods and learners, and the fitness critic."""

import random
import re
from collections import OrderedDict
from functools import partial

import numpy as np
import pytest

import ccea
from ccea import CCEA, DQN, Dense
from domains import Beach, PettingZooDomain, RoverDomain
from domains.networks.regression import Regressor, sample_initial_state
from fitness_shaping import FitnessCritic, G, Shaping, WeightedSum
from fitness_shaping.state_dicts import decode_state_dict, encode_state_dict
from tests.factories import ROOT, assert_matches_direct_runs

ROVERS = RoverDomain(rovers=3, steps=6, size=12)
LEARNER = CCEA(generations=4, population=40)


class RandomWalk(Shaping):
    def memory(self, domain):
        return {"nested": {"position": np.random.normal()}, "count": 0}

    def fitness(self, batch):
        return batch.score * batch.memory["nested"]["position"]

    def learn(self, memory, notes):
        memory["nested"]["position"] += random.random()
        memory["count"] += 1
        return {"position": memory["nested"]["position"]} if memory["count"] % 2 else None


def test_state_is_seeded_by_the_trial_and_leaves_the_global_generators_alone():
    expected_state = random.getstate(), np.random.get_state()
    positions = [LEARNER.run(ROVERS, RandomWalk(), seed=seed).memory["nested/position"] for seed in (0, 0, 1)]
    assert positions[0] == positions[1] != positions[2]
    np.testing.assert_equal((random.getstate(), np.random.get_state()), expected_state)


def test_parts_have_separate_state_and_traces():
    result = LEARNER.run(ROVERS, WeightedSum([(1, RandomWalk()), (0, RandomWalk())]))
    assert result.memory["RandomWalk/count"] == result.memory["RandomWalk 2/count"] == 4
    assert result.memory["RandomWalk/nested/position"] != result.memory["RandomWalk 2/nested/position"]
    assert np.isnan(result.traces["RandomWalk 2/position"]).tolist() == [False, True] * 2


def test_trace_with_gaps_resumes_and_plots(tmp_path):
    campaign = ccea.Campaign(ROVERS, RandomWalk(), LEARNER, seeds=2)
    results = campaign.run(tmp_path, slice_seconds=0, workers=1)
    assert_matches_direct_runs(campaign, results)
    assert np.isfinite(results.plot_curves(trace="position").axes[0].lines[0].get_ydata()).any()


def test_curriculum_returns_the_state_and_the_traces():
    lesson = ccea.Lesson(ROVERS.replace(rovers=2), score=1e6, patience=2)
    result = ccea.Curriculum([lesson], LEARNER).run(ROVERS, FitnessCritic())
    assert result.memory["step_count"] > 0
    assert np.isfinite(result.traces["loss"]).all()


def test_state_of_another_method_is_rejected():
    with pytest.raises(ValueError, match=r"arrays must hold \['count', 'nested/position'\]"):
        RandomWalk().load_memory(ROVERS, {"count": np.array(1)})


def test_state_dict_keeps_its_types():
    state = OrderedDict(
        {0: np.arange(3), "0": np.float32(2), "a": [(1, 0.1), None, "text", True, float("inf")], "b": {}}
    )
    assert repr(decode_state_dict(encode_state_dict(state))) == repr(dict(state))
    with pytest.raises(ValueError, match=r"the entry 'a\.0' of a state dict"):
        encode_state_dict({"a": [object()]})


def test_pytorch_model_and_optimiser_resume_exactly():
    torch = pytest.importorskip("torch")

    class TorchMethod(Shaping):
        def memory(self, domain):
            model = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout())
            optimiser = torch.optim.Adam(model.parameters(), 0.1)
            return {"model": model, "optimiser": optimiser, "schedule": torch.optim.lr_scheduler.StepLR(optimiser, 2)}

        def fitness(self, batch):
            batch.note(score=batch.score)
            return batch.score

        def transform_fitness(self, fitness, generation):
            return generation.memory["model"](torch.tensor(fitness[:, :1]))[:, :3].detach().numpy()

        def learn(self, memory, notes):
            memory["optimiser"].zero_grad()
            memory["model"](torch.tensor(notes["score"][:, None])).square().mean().backward()
            memory["optimiser"].step()
            memory["schedule"].step()

    method, checkpoint = WeightedSum([(1, TorchMethod()), (1, G())]), None
    for _ in range(4):
        trial = LEARNER.trial(ROVERS, method, seed=3)
        if checkpoint:
            trial.restore(ccea.files.decode_archive("checkpoint", checkpoint)[1])
        trial.step()
        checkpoint = ccea.files.encode_archive("checkpoint", {}, trial.checkpoint())
    expected, key = LEARNER.run(ROVERS, method, seed=3, threads=2), "TorchMethod/model/0.weight"
    np.testing.assert_equal(trial.result().memory, expected.memory)
    assert trial.last_team == expected.last_team
    assert (LEARNER.run(ROVERS, method, seed=4).memory[key] != expected.memory[key]).all()
    model = method.load_memory(ROVERS, expected.memory)["TorchMethod"]["model"]
    np.testing.assert_array_equal(model[0].weight.detach(), expected.memory[key])


def predict_reference(widths, parameters, inputs):
    values, start = inputs.astype(float), 0
    for layer in range(len(widths) - 1):
        size = (1 + widths[layer]) * widths[layer + 1]
        weights, start = parameters[start : start + size].reshape(1 + widths[layer], -1), start + size
        values = (np.maximum(values, 0) if layer else values) @ weights[1:] + weights[0]
    return values[:, 0]


@pytest.mark.parametrize("widths", [[3, 1], [5, 17, 1], [18, 4, 6, 1]], ids=str)
def test_regressor_matches_adam_on_finite_differences(widths):
    rng = np.random.default_rng(0)
    state, inputs, targets = sample_initial_state(widths, rng), rng.normal(size=(21, widths[0])), rng.normal(size=21)
    state[0] = rng.normal(0, 0.5, state.shape[1])
    parameters, momentum, variance = state[0].astype(float), 0, 0
    for step, rows in enumerate([slice(0, 8), slice(8, 16), slice(16, 21)], 1):
        losses = [
            np.square(predict_reference(widths, parameters + offset, inputs[rows]) - targets[rows]).sum() / 16
            for offset in 1e-6 * np.concatenate([np.eye(len(parameters)), -np.eye(len(parameters))])
        ]
        gradient = np.subtract(*np.split(np.array(losses), 2)) / 2e-6
        momentum, variance = 0.9 * momentum + 0.1 * gradient, 0.999 * variance + 0.001 * gradient**2
        parameters -= 0.01 * momentum / (1 - 0.9**step) / (np.sqrt(variance / (1 - 0.999**step)) + 1e-8)
    regressor = Regressor(widths, batch_size=8)
    regressor.fit(state, inputs, targets, learning_rate=0.01, step_count=0)
    np.testing.assert_allclose(state[0], parameters, atol=1e-4)
    np.testing.assert_allclose(regressor.predict(state, inputs), predict_reference(widths, state[0], inputs), atol=1e-5)


@pytest.mark.parametrize("aggregation", ["mean", "max"])
def test_critic_fitness_aggregates_its_predictions(aggregation):
    rng, method, experience = np.random.default_rng(0), FitnessCritic(hidden=(7,), aggregation=aggregation), []
    genomes, memory = rng.normal(size=(5, 3, 18)), method.memory(ROVERS)
    memory["networks"][:, :, 0] = parameters = rng.normal(size=memory["networks"].shape[1::2]).astype(np.float32)

    def record_experience(batch):
        experience.append(np.concatenate(batch.experience(), -1))
        return batch.score

    ccea.evaluate(ROVERS, genomes, record_experience, policy=Dense(()))
    inputs = experience[0].reshape(30, 3, 10)
    inputs[..., :8] /= 1 + abs(inputs[..., :8])
    values = [predict_reference([10, 7, 1], parameters[agent], inputs[:, agent]).reshape(5, 6) for agent in range(3)]
    actual = ccea.evaluate(ROVERS, genomes, method, policy=Dense(()), memory=memory).fitness
    np.testing.assert_allclose(actual, getattr(np, aggregation)(values, 2).T, atol=1e-4)


def test_critic_learns_which_agent_matters():
    domain = ROVERS.replace(size=99, rover_positions=[(6, 6), (90, 9), (9, 90)], poi_positions=[(12, 12)], radius=None)
    rng, method = np.random.default_rng(0), FitnessCritic()
    memory = method.load_memory(domain, CCEA(generations=1).run(domain, method).memory)
    for generation in range(60):
        genomes = rng.normal(size=(64, 3, 18))
        evaluation = ccea.evaluate(domain, genomes, method, policy=Dense(()), memory=memory, generation=generation)
    assert np.corrcoef(evaluation.fitness[:, 0], evaluation.scores)[0, 1] > 0.5
    assert evaluation.fitness[:, 1:].std(0).max() < evaluation.fitness[:, 0].std() / 2


def test_critic_in_an_outside_environment_gets_the_same_experience_without_a_second_simulation():
    environments = pytest.importorskip("mpe2.all_modules").mpe_environments
    spread = next(module for name, module in environments.items() if "simple_spread" in name)

    class UndeclaredCritic(FitnessCritic):
        def fitness(self, batch):
            return super().fitness(batch)

    domain = PettingZooDomain(make_env=partial(spread.parallel_env, max_cycles=3))
    learner = CCEA(generations=2, population=4, validation_episodes=1, test_episodes=1)
    actual, expected = (learner.run(domain, method).memory for method in (FitnessCritic(), UndeclaredCritic()))
    np.testing.assert_equal(actual, expected)
    assert actual["networks"][:, :, 0, -1].all()  # the output biases start at 0


def test_dqn_loss_is_nan_until_the_first_update_and_then_falls():
    learner = DQN(generations=300, hidden=(4,), batch=8, episodes=1, traces=["loss"])
    loss = learner.run(Beach(agents=3, steps=1)).traces["loss"]
    assert np.isnan(loss).tolist() == [True] * 7 + [False] * 293
    assert loss[-20:].mean() < loss[7:27].mean()


@pytest.mark.slow
def test_ppo_records_its_losses():
    pytest.importorskip("stable_baselines3")
    learner = ccea.PPO(generations=2, hidden=(4,), copies=4, traces=["value_loss", "entropy_loss"])
    traces = learner.run(Beach(agents=3)).traces
    assert (traces["value_loss"] > 0).all()
    assert (traces["entropy_loss"] < 0).all()


@pytest.mark.parametrize(
    ("page", "marker", "limit"),
    [
        ("learned_methods", "class TorchCritic", 20),
        ("learned_methods", "class FinalPositionNovelty", 10),
        ("ad_hoc_teams", "frozen=", 5),
    ],
)
def test_tutorial_is_short(page, marker, limit):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/tutorials/{page}.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if marker in block)
    assert len([line for line in block.splitlines() if line]) <= limit
