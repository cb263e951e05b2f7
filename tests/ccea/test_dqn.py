"""DQN's updates against float64 references, and its runs."""

import numpy as np
import pytest

import ccea
from ccea import DQN, Campaign
from ccea.learners.stepwise.deep_values import CURRENT, MOMENTUM, NEXT, ONLINE, TARGET, UPDATES
from domains import LAssembly, RoverDomain, Spec, lanes
from fitness_shaping import D, G
from tests.factories import Tug, assert_matches_direct_runs

SPEC = Spec(agents=1, steps=1, inputs=5, outputs=3, discrete=True)


def train_first_agent(values):
    values.train_on_batch(0)


def learn_transition(values, observations):
    values.learn(0, observations[0], 1, 1.0, observations[1], False)


def compute_q_values(layers, inputs):
    for index, layer in enumerate(layers):
        inputs = layer[0] + (np.maximum(inputs, 0) if index else inputs) @ layer[1:]
    return inputs


@pytest.mark.parametrize(("hidden", "batch_size"), [((), 3), ((7,), 32), ((20, 17), 19)])
def test_an_update_is_an_adam_step_on_the_finite_difference_gradient(hidden, batch_size):
    rng, values = np.random.default_rng(0), DQN(hidden=hidden, batch=batch_size, memory=40).values(SPEC, 0)
    replay, indices = values.replay, rng.integers(40, size=batch_size)
    replay.observations[...], replay.rewards[...] = rng.normal(size=replay.observations.shape), rng.normal(size=40)
    replay.actions[...] = rng.integers(3, size=40)
    replay.discounts[...] = rng.choice([0, 0.9], 40)
    values.batch_indices[...] = indices
    replay.counts[0, UPDATES] = 1  # at 0, the online network would overwrite the target network
    for layer in values.get_layers(TARGET):
        layer[...] = rng.normal(0, 0.3, layer.shape)
    online, target = ([layer[0].astype(float) for layer in values.get_layers(index)] for index in (ONLINE, TARGET))
    next_values = compute_q_values(target, replay.observations[0, indices, NEXT]).max(1)
    td_targets = replay.rewards[0, indices] + replay.discounts[0, indices] * next_values

    def compute_loss():
        q_values = compute_q_values(online, replay.observations[0, indices, CURRENT])
        return np.mean((q_values[np.arange(batch_size), replay.actions[0, indices]] - td_targets) ** 2)

    lanes.specialise(train_first_agent, values)(values)
    for layer, momentum, updated in zip(online, values.get_layers(MOMENTUM), values.get_layers(ONLINE), strict=True):
        gradients = np.zeros_like(layer)
        for index in np.ndindex(layer.shape):
            layer[index] += 1e-6
            upper_loss = compute_loss()
            layer[index] -= 2e-6
            gradients[index] = (upper_loss - compute_loss()) / 2e-6
            layer[index] += 1e-6
        np.testing.assert_allclose(momentum[0] / 0.1, gradients, atol=1e-6, rtol=1e-4)
        is_nonzero = abs(gradients) > 1e-4
        np.testing.assert_allclose((updated[0] - layer)[is_nonzero], -0.001 * np.sign(gradients[is_nonzero]), rtol=1e-3)


def test_cached_target_values_are_never_stale():
    values = DQN(hidden=(7,), batch=4, memory=9, target_period=6, learning_rate=0.1).values(SPEC, 0)
    for step, observations in enumerate(np.random.default_rng(0).normal(size=(40, 2, 5)).astype(np.float32)):
        lanes.specialise(learn_transition, values, observations)(values, observations)
        target, is_cached = [layer[0] for layer in values.get_layers(TARGET)], ~np.isnan(values.target_values[0])
        expected = compute_q_values(target, values.replay.observations[0, :, NEXT]).max(1)
        np.testing.assert_allclose(values.target_values[0, is_cached], expected[is_cached], atol=1e-5)
        assert step < 3 or is_cached[values.batch_indices].all()


@pytest.mark.slow
def test_dqn_reaches_a_known_optimum():
    learner = DQN(
        generations=300, exploration=150, hidden=(16,), learning_rate=0.01, target_period=50, traces=["score"]
    )
    result = learner.run(Tug(), G())
    assert result.score == 18 == ccea.rollout(Tug(), result.team).score
    assert np.median(result.traces["score"][-50:]) == 18 > result.traces["score"][0]


def test_the_team_can_be_saved_and_resized(tmp_path):
    domain = LAssembly(agents=2, steps=40)
    result = DQN(generations=4, traces=["score"]).run(domain, D())
    assert result.score == result.traces["score"].max()  # the learner's kernels and the team's agree bit for bit
    result.team.save(tmp_path / "team")
    resized_team = ccea.Team.load(tmp_path / "team").resized(5)
    np.testing.assert_array_equal(resized_team.genomes[4], result.team.genomes[0])
    assert ccea.rollout(domain.replace(agents=5), resized_team).positions.shape[1] == 6


def test_a_campaign_resumes_exactly(tmp_path):
    learner = DQN(generations=12, hidden=(8,), memory=50, batch=8, target_period=7, episodes=2, traces=["score"])
    campaign = Campaign([Tug(noise=0.3), LAssembly(agents=2, steps=30)], G(), learner, 1)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, slice_seconds=0))


def test_invalid_settings_are_refused():
    with pytest.raises(ValueError, match="needs discrete actions"):
        DQN().run(RoverDomain())
    with pytest.raises(ValueError, match="batch must be at most memory=5; got 32"):
        DQN(memory=5)
    with pytest.raises(ValueError, match="memory_limit"):
        DQN(hidden=[10**6]).run(Tug())
