"""PPO. These tests need the extra `ppo`."""

import numpy as np
import pytest

import ccea
from ccea import CCEA, PPO
from domains import Foraging, PettingZooDomain, RandomActions, RoverDomain, SimpleSpread, SpeakerListener
from fitness_shaping import CLEAN, PBRS, D, G
from tests.factories import Tug, assert_matches_direct_runs

torch = pytest.importorskip("torch")
pytest.importorskip("stable_baselines3")
pytestmark = pytest.mark.slow
ROVERS = RoverDomain(rovers=3, pois=4, size=14, steps=12, randomize=True)
DOMAINS = [ROVERS, Foraging(size=5, steps=10), SpeakerListener(steps=5)]
for_each_network = pytest.mark.parametrize("hidden", [(), (8, 5)])
for_each_domain = pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: type(domain).__name__)


@for_each_network
@for_each_domain
def test_a_trial_resumes_exactly(domain, hidden):
    trial, resumed = (PPO(copies=5, hidden=hidden, learning_rate=0.02).trial(domain, G(), 3) for _ in range(2))
    trial.step()
    resumed.restore(trial.checkpoint())
    trial.step()
    resumed.step()
    np.testing.assert_equal(resumed.state(), trial.state())


@for_each_network
@for_each_domain
def test_the_team_takes_the_actions_of_the_actor(domain, hidden):
    learner, spec = PPO(copies=5, hidden=hidden, learning_rate=0.02), domain.spec
    trial = learner.trial(domain, G(), 3)
    trial.step()
    observations = np.random.default_rng(0).normal(size=(5, spec.agents, spec.inputs)).astype(np.float32)
    outputs = trial._model.predict(trial._make_network_inputs(observations), deterministic=True)[0]
    actual = ccea.Team.of(learner.form(domain), trial.last_team.genomes, domain).act(observations)
    np.testing.assert_allclose(actual.ravel(), (outputs if spec.discrete else np.tanh(outputs)).ravel(), atol=1e-3)


def test_ppo_learns_and_restores_the_global_state_of_torch():
    rng_state, thread_count = torch.get_rng_state(), torch.get_num_threads()
    result = PPO(generations=60).run(ROVERS, D())
    assert result.score > 1.4 * ccea.Fixed(RandomActions()).run(ROVERS).score
    assert result.rollouts[-1] == 32 * (60 + 15)
    assert torch.equal(rng_state, torch.get_rng_state()) and thread_count == torch.get_num_threads()


def test_a_generation_runs_one_episode_per_copy_even_if_it_ends_early():
    domain = PettingZooDomain(lambda: ccea.to_pettingzoo(ROVERS))  # spec.steps is 500, but episodes have 12 steps
    trial = PPO(copies=2, validation_episodes=1, test_episodes=1).trial(domain, G(), 0)
    trial.step()
    assert trial.rollouts == 2 + 1 and len(trial._model.rollout_buffer.rewards) == ROVERS.steps


def test_minibatches_contain_each_step_once_and_no_padding():
    trial = PPO(copies=20, minibatches=7, hidden=()).trial(Tug(noise=3.0), G(), 0)
    with trial._seed_generators():
        buffer = trial.collect_episodes()
        sizes = [len(minibatch.actions) for minibatch in buffer.get()]
    step_counts = trial._episodes.simulator.step_counts
    assert len(set(step_counts)) > 1
    assert len(sizes) == 7 and np.ptp(sizes) <= 1 and sum(sizes) == 3 * step_counts.sum()


@pytest.mark.parametrize(("copies", "agents", "steps"), [(1, 1, 23), (1, 1, 9), (5, 3, 25)])
def test_the_optimizer_takes_one_step_per_epoch_and_minibatch(copies, agents, steps):
    learner = PPO(copies=copies, epochs=2, minibatches=4, validation_episodes=1, test_episodes=1)
    trial = learner.trial(SimpleSpread(agents=agents, steps=steps), G(), 0)
    trial.step()
    assert trial.state()["adam.0.step"] == 8


def test_a_campaign_compares_ppo_with_evolution(tmp_path):
    learners = [CCEA(generations=2), PPO(generations=2, copies=4)]
    campaign = ccea.Campaign(SimpleSpread(steps=5), [G(), D()], learners, seeds=2)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path))


@pytest.mark.parametrize(("method", "message"), [(CLEAN(), "reads the record alone"), (PBRS(over="path"), "over")])
def test_an_inapplicable_method_is_refused(method, message):
    with pytest.raises(ValueError, match=message):
        PPO().run(ROVERS, method)
