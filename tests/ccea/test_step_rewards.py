"""`DQN`, `QLearning`, `PPO` and both exports receive the same step rewards and the same endings."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

import ccea
from ccea import DQN, PPO, QLearning
from ccea.learners.stepwise.deep_values import NEXT, TRANSITIONS
from domains import Beach, Domain, Foraging, SimpleSpread, Spec, X
from domains.lanes import floor
from fitness_shaping import PBRS, Advice, CaP, D, Dpp, DRiP, G, Influence, Local, Shaping, Shapley
from tests.factories import Tug

SEED, DISCOUNT, GENERATION, EPISODE_COUNT = 4, 0.9, 1, 18
BUDGET = {"discount": DISCOUNT, "validation_episodes": 1, "test_episodes": 1}


class EveryInput(Shaping):
    """Rewards that depend on everything that `Steps` adds to `Batch`, and on the generation."""

    def fitness(self, batch):
        return batch.score[:, None]

    def rewards(self, steps):
        observations, actions = steps.experience()
        two_steps_earlier = steps.before(steps.before(steps.score, 1.0), 2.0)
        shared = steps.discount * two_steps_earlier + 3 * steps.last + 5 * steps.terminal
        return (shared[:, None] + observations[:, 0, :, 0] + actions[:, 0, :, 0]) / (1 + steps.generation)


def get_x_coordinates(snapshot):
    return snapshot.positions[:, : snapshot.domain.spec.agents, 0]


class CountdownWorld(NamedTuple):
    """The state is the step count. Action 1 terminates. The world's own time limit is 2 to 5 steps."""

    max_limit: float

    def reset(self, state, tick):
        state.bodies[0, 1] = self.max_limit - floor(4.0 * tick.uniform(0, 0))

    def observe(self, state, tick, out):
        out[0, 0] = state.bodies[0, X]

    def step(self, state, tick, actions):
        state.bodies[0, X] += 1.0
        return (actions[0, 0] == 1.0) | self.is_truncated(state)

    def is_truncated(self, state):
        return state.bodies[0, X] >= state.bodies[0, 1]

    def score(self, record, presence, out):
        out[0] = 0.0
        for row in range(1, len(record.path)):
            out[0] += record.path[row, 0, X] - record.path[row - 1, 0, X]


class Countdown(Domain):
    """A task with terminations, time limits of its own, and a horizon of 4 steps."""

    open_ended: bool = False

    @property
    def spec(self):
        sizes = {"agents": 1, "steps": 4, "inputs": 1, "outputs": 3, "states": 6, "state_weights": (1,)}
        return Spec(**sizes, discrete=True, stochastic=True, open_ended=self.open_ended)

    def world(self, seed):
        return CountdownWorld(5.0)


BEACH, SPREAD = Beach(agents=4, capacity=2, steps=19), SimpleSpread(steps=7)
RECORD_METHODS = [G(), Local(), D(), Dpp(), Shapley(), Shapley(exact=0), CaP(), Influence(), EveryInput()]
POTENTIAL_METHODS = [PBRS, DRiP, Advice]
CASES = [
    *((domain, method) for domain in (BEACH, SPREAD) for method in RECORD_METHODS),
    *((BEACH, method("middle")) for method in POTENTIAL_METHODS),
    *((SPREAD, method(get_x_coordinates)) for method in POTENTIAL_METHODS),
    *((Foraging(agents=3, foods=1, size=4, steps=12), method) for method in (D(), EveryInput())),
    *((Tug(noise=3.0), method) for method in (G(), PBRS(), EveryInput())),
    *((Countdown(open_ended=flag), EveryInput()) for flag in (False, True)),
]
for_each_case = pytest.mark.parametrize(
    ("domain", "method"), CASES, ids=[f"{type(domain).__name__}-{method.name}" for domain, method in CASES]
)


class ObservedEpisode(NamedTuple):
    """What a learner did and received in one episode."""

    actions: np.ndarray  # (steps, agents)
    rewards: np.ndarray  # (steps, agents)
    terminated: bool


def assert_exports_agree(domain, method, episodes):
    """Replay the actions of the first training episodes of `GENERATION` in both exports."""
    options = {"generation": GENERATION}
    envs = ccea.to_vector_env(domain, method, len(episodes), discount=DISCOUNT)
    envs.reset(seed=SEED, options=options)
    for step in range(max(len(episode.actions) for episode in episodes)):
        actions = [episode.actions[step % len(episode.actions)] for episode in episodes]
        _, rewards, terminated, truncated, _ = envs.step(actions)
        for index, episode in enumerate(episodes):
            if step < len(episode.actions):
                np.testing.assert_allclose(rewards[index], episode.rewards[step], atol=1e-4)
                is_last = step + 1 == len(episode.actions)
                assert terminated[index] == (is_last and episode.terminated)
                assert truncated[index] == (is_last and not episode.terminated)

    env = ccea.to_pettingzoo(domain, method, discount=DISCOUNT)
    for index, episode in enumerate(episodes[:3]):
        env.reset(seed=None if index else SEED, options=options)
        for actions, expected in zip(episode.actions, episode.rewards, strict=True):
            _, rewards, terminated, _, _ = env.step(dict(zip(env.agents, actions, strict=True)))
            np.testing.assert_allclose(list(rewards.values()), expected, atol=1e-4)
        assert not env.agents and terminated["agent_0"] == episode.terminated


def start_trial(learner, domain, method):
    trial = learner.trial(domain, method, SEED)
    trial.generation = GENERATION
    return trial


def fill_replay_buffer(domain, method):
    """Return DQN's replay buffer after one generation of random actions, and the length of each episode."""
    trial = start_trial(DQN(hidden=(), episodes=EPISODE_COUNT, epsilon=(1, 1), memory=500, **BUDGET), domain, method)
    trial.learn()
    lengths = trial.collect_steps(1.0).transitions.lengths
    assert (trial.values.replay.counts[:, TRANSITIONS] == lengths.sum()).all()
    return trial.values.replay, lengths


@for_each_case
def test_dqn_stores_the_rewards_of_the_exports(domain, method):
    replay, lengths = fill_replay_buffer(domain, method)
    episodes = [
        ObservedEpisode(
            replay.actions[:, start:end].T, replay.rewards[:, start:end].T, replay.discounts[0, end - 1] == 0
        )
        for start, end in pairwise([0, *np.cumsum(lengths)])
    ]
    assert replay.rewards.any()
    assert_exports_agree(domain, method, episodes)


@pytest.mark.parametrize(("domain", "method"), [case for case in CASES if case[0].spec.states])
def test_q_learning_learns_from_the_rewards_of_dqn(domain, method):
    replay, lengths = fill_replay_buffer(domain, method)
    trial = start_trial(QLearning(episodes=EPISODE_COUNT, epsilon=(1, 1), **BUDGET), domain, method)
    expected = trial.values.table.astype(float)
    trial.learn()
    states = np.rint(replay.observations @ np.array(domain.spec.state_weights)).astype(int)
    for agent, step in np.ndindex(domain.spec.agents, lengths.sum()):
        (state, next_state), action = states[agent, step], replay.actions[agent, step]
        td_target = replay.rewards[agent, step] + replay.discounts[agent, step] * expected[agent, next_state].max()
        expected[agent, state, action] += 0.1 * (td_target - expected[agent, state, action])
    np.testing.assert_allclose(trial.values.table, expected, atol=1e-4)


@for_each_case
@pytest.mark.slow
def test_ppo_collects_the_rewards_of_the_exports(domain, method, monkeypatch):
    torch = pytest.importorskip("torch")
    pytest.importorskip("stable_baselines3")
    trial = start_trial(PPO(copies=EPISODE_COUNT, hidden=(), **BUDGET), domain, method)
    # Without normalization and with V = 500, the buffer holds the reward, plus 500 γ at a truncation.
    monkeypatch.setattr(trial, "_normalize_rewards", lambda rewards, returns: rewards.copy())
    monkeypatch.setattr(trial._model.policy, "predict_values", lambda inputs: torch.full((len(inputs), 1), 500.0))
    with trial._seed_generators():
        buffer = trial.collect_episodes()
    actions, rewards, is_padding = (
        array.reshape(len(array), EPISODE_COUNT, -1)
        for array in (buffer.actions, buffer.rewards, buffer.episode_starts)
    )
    episodes = []
    for index, length in enumerate((is_padding[..., 0] == 0).sum(0)):
        episode_rewards = rewards[:length, index].copy()
        is_truncated = episode_rewards[-1, 0] > 250
        episode_rewards[-1] -= 500 * DISCOUNT * is_truncated
        episodes.append(ObservedEpisode(actions[:length, index], episode_rewards, not is_truncated))
    assert_exports_agree(domain, method, episodes)


@pytest.mark.parametrize("open_ended", [False, True])
def test_dqn_bootstraps_from_the_final_observation_of_a_truncated_episode(open_ended):
    replay, lengths = fill_replay_buffer(Countdown(open_ended=open_ended), G())
    last_steps = np.cumsum(lengths) - 1
    is_bootstrapped = replay.discounts[0, last_steps] > 0
    is_interrupted = replay.actions[0, last_steps] != 1
    assert is_bootstrapped[is_interrupted & (open_ended | (lengths < 4))].all()
    assert not is_bootstrapped[lengths == 1].any() and len(set(lengths[is_bootstrapped])) > 1
    np.testing.assert_array_equal(
        replay.observations[0, last_steps, NEXT, 0][is_bootstrapped], lengths[is_bootstrapped]
    )


@pytest.mark.parametrize(("domain", "is_truncated"), [(BEACH, False), (SPREAD, True)], ids=["terminated", "truncated"])
def test_pbrs_telescopes_and_keeps_the_final_potential_of_a_truncated_episode(domain, is_truncated):
    def compute_return(method):
        env = ccea.to_pettingzoo(domain, method, discount=DISCOUNT)
        env.reset(seed=0, options={"generation": 3})
        actions = np.random.default_rng(0).integers(3, size=(domain.steps, domain.agents))
        rewards = [list(env.step(dict(zip(env.agents, row, strict=True)))[1].values()) for row in actions]
        return DISCOUNT ** np.arange(domain.steps) @ np.array(rewards)

    method = PBRS(lambda snapshot: 2.0 + snapshot.step, anneal=10)
    expected = (1 - 3 / method.anneal) * (is_truncated * DISCOUNT**domain.steps * (2 + domain.steps) - 2)
    np.testing.assert_allclose(compute_return(method) - compute_return(G()), expected, atol=1e-4)


def test_a_setting_that_step_rewards_ignore_is_refused():
    for export in (ccea.to_pettingzoo, ccea.to_vector_env):
        with pytest.raises(ValueError, match="over"):
            export(BEACH, PBRS(over="path"))


def test_rewards_that_compare_rows_are_refused():
    def subtract_batch_mean(batch):
        return batch.score - batch.score.mean()

    with pytest.raises(ValueError, match="from that row"):
        ccea.to_vector_env(SPREAD, subtract_batch_mean)


def test_calls_of_before_that_vary_by_step_are_refused():
    class VaryingCalls(EveryInput):
        def rewards(self, steps):
            return steps.before(steps.score) if steps.last.any() else steps.score

    with pytest.raises(ValueError, match=r"same calls of steps\.before"):
        ccea.to_vector_env(SPREAD, VaryingCalls())


def test_a_non_finite_reward_is_refused():
    class InfiniteLastReward(EveryInput):
        def rewards(self, steps):
            return np.where(steps.last, np.inf, 0)

    with pytest.raises(ValueError, match="not finite"):
        QLearning().run(BEACH, InfiniteLastReward())
    with pytest.raises(ValueError, match="not finite"):
        ccea.to_vector_env(SPREAD.replace(steps=1), InfiniteLastReward())
