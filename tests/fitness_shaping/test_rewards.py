"""`Shaping.rewards` of the built-in methods, against their formulas."""

import dataclasses
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import ccea
from ccea import QLearning
from domains import Beach, ConstantAction, Domain, FlagCollection, GaussianSqueeze, Spec, X, lanes
from fitness_shaping import CLEAN, PBRS, Advice, ApproxD, CaP, D, DRiP, G, Influence, Local
from tests.factories import Tug
from tests.fitness_shaping.cases import compute_beach_score

DISCOUNT = 0.9


def record_generations(domain, method, generation_count=1, **options):
    """Run `QLearning` with random actions. Return the steps and the rewards of each generation."""
    generations = []

    class RecordingMethod(type(method)):
        def rewards(self, steps):
            rewards = super().rewards(steps)
            observations, actions = (array[:, 0].copy() for array in steps.experience())
            generations.append(
                SimpleNamespace(
                    rewards=rewards.copy(),
                    scores=steps.score,
                    x_paths=steps.positions[..., 0].copy(),
                    observations=observations,
                    actions=actions,
                )
            )
            return rewards

    learner = QLearning(generations=generation_count, discount=DISCOUNT, epsilon=(1, 1), **options)
    learner.run(domain, RecordingMethod(**method.changed()))
    return generations


def compute_shaping_rewards(potentials):
    """Return γ · Φ(s′) − Φ(s) for potentials of (1 + steps, agents), with a terminal potential of zero."""
    return DISCOUNT * np.vstack([potentials[1:-1], np.zeros_like(potentials[0])]) - potentials[:-1]


def compute_beach_rewards(path):
    """Return the reference rewards of each method, for sections of (1 + steps, agents)."""
    agents = range(path.shape[1])
    scores = np.array([0, *map(compute_beach_score, path[1:])])[:, None]
    scores_without, scores_alone = np.zeros((2, *path.shape))
    scores_without[1:] = [[compute_beach_score(np.delete(row, agent)) for agent in agents] for row in path[1:]]
    scores_alone[1:] = [[compute_beach_score(row[[agent]]) for agent in agents] for row in path[1:]]
    potentials = 0.25 * (5 - abs(path - 2))
    team_rewards, difference_rewards = np.diff(scores, axis=0), np.diff(scores - scores_without, axis=0)
    return {
        G(): team_rewards,
        D(): difference_rewards,
        Local(): np.diff(scores_alone, axis=0),
        Influence(): difference_rewards,
        PBRS("middle"): team_rewards + compute_shaping_rewards(potentials),
        DRiP("middle"): difference_rewards + compute_shaping_rewards(potentials),
        CaP(): team_rewards + compute_shaping_rewards(scores_without),
        Advice("middle"): team_rewards + potentials[1:],
    }


BEACH = Beach(agents=6, capacity=2, steps=20)


@pytest.mark.parametrize(
    "method", [G(), D(), Local(), Influence(), PBRS("middle"), DRiP("middle"), CaP(), Advice("middle")], ids=str
)
def test_rewards_match_brute_force(method):
    (steps,) = record_generations(BEACH, method)
    np.testing.assert_allclose(steps.rewards, compute_beach_rewards(steps.x_paths[-1])[method], atol=1e-5)


@pytest.mark.parametrize(("anneal", "weights"), [(2, [3, 1.5, 0, 0]), (None, [3] * 4), ("auto", [3] * 4)])
def test_pbrs_rewards_anneal(anneal, weights):
    method = PBRS(lambda snapshot: snapshot.positions[..., 0] + snapshot.step[:, None], weight=3, anneal=anneal)
    for steps, weight in zip(record_generations(BEACH, method, 4), weights, strict=True):
        path = steps.x_paths[-1]
        shaping_rewards = compute_shaping_rewards(path + np.arange(len(path))[:, None])
        expected = compute_beach_rewards(path)[G()] + weight * shaping_rewards
        np.testing.assert_allclose(steps.rewards, expected, atol=1e-4)


def test_pbrs_keeps_the_potential_after_a_truncation():
    domain = FlagCollection(steps=3)  # too short to reach the exit
    (steps,) = record_generations(domain, PBRS(lambda snapshot: 1 + snapshot.step))
    np.testing.assert_allclose(steps.rewards[:, 0], DISCOUNT * np.array([2, 3, 4]) - [1, 2, 3], rtol=1e-6)


def test_clean_rewards_compare_one_explorer_with_the_greedy_team():
    domain = GaussianSqueeze(agents=4, mu=10, sigma=10)
    trial = QLearning().trial(domain, CLEAN(), 0)
    greedy_actions = ccea.rollout(domain, trial.last_team).positions[-1, :, 0]
    (steps,) = record_generations(domain, CLEAN())
    actions = steps.x_paths[:, -1]
    assert (actions == greedy_actions)[~np.eye(4, dtype=bool)].all() and (actions != greedy_actions).any()
    scores, greedy_score = (
        total * np.exp(-((total - 10) ** 2) / 100) for total in (actions.sum(1), greedy_actions.sum())
    )
    np.testing.assert_allclose(steps.rewards[:, 0], scores - greedy_score, atol=1e-5)
    trial.step()
    assert trial.rollouts == 4 + 1 + 1  # explorers, the reference, and validation


def test_resimulated_rewards_sum_to_the_difference_of_whole_episodes():
    class TabularTug(Tug):
        @property
        def spec(self):
            return dataclasses.replace(super().spec, states=1, state_weights=(0,))

    totals = []

    class SummedD(D):
        def rewards(self, steps):
            rewards = super().rewards(steps)
            totals.append(rewards.sum(0))
            return rewards

    trial = QLearning(epsilon=(0, 0), episodes=3).trial(TabularTug(), SummedD(), 0)
    trial.values.table[..., 2] = 1
    trial.step()
    np.testing.assert_allclose(totals[0] / 3, ccea.credit(Tug(), D(), ccea.rollout(Tug(), ConstantAction(2))))


def test_approximate_d_is_the_least_squares_estimate():
    domain = GaussianSqueeze(agents=3, mu=10, sigma=10)
    first, second = record_generations(domain, ApproxD(ridge=1e-6, default=4), 2, episodes=300)
    np.testing.assert_array_equal(first.rewards, np.repeat(first.scores[:, None], 3, 1))
    default_scores = [first.scores[first.x_paths[:, -1, agent] == 4].mean() for agent in range(3)]
    np.testing.assert_allclose(second.rewards, second.scores[:, None] - default_scores, atol=1e-3)


def test_cap_with_an_estimate_uses_it_as_the_potential():
    domain, method = Beach(agents=3, capacity=2, sections=2, steps=4), CaP(estimate=ApproxD(ridge=1e-6), weight=2)
    first, second = record_generations(domain, method, 2, episodes=200)
    # Φ is the mean G after the agent has stayed in its section.
    sections, has_stayed = first.observations.argmax(2), first.actions[..., 0] == 0
    mean_scores = [
        [first.scores[has_stayed[:, agent] & (sections[:, agent] == section)].mean() for section in range(2)]
        for agent in range(3)
    ]
    potentials = np.array(mean_scores)[np.arange(3), second.observations.argmax(2)].reshape(200, 4, 3)
    shaping_rewards = np.array([compute_shaping_rewards(np.vstack([np.zeros(3), rows])) for rows in potentials])
    expected = np.diff(second.scores.reshape(200, 4, 1), axis=1, prepend=0) + 2 * shaping_rewards
    np.testing.assert_allclose(second.rewards.reshape(200, 4, 3), expected, atol=2e-3)


class ChainWorld(NamedTuple):
    successors: np.ndarray
    rewards: np.ndarray

    def reset(self, state, tick):
        pass

    def observe(self, state, tick, out):
        out[0, 0] = state.bodies[0, X]

    def step(self, state, tick, actions):
        transition = 2.0 * state.bodies[0, X] + actions[0, 0]
        state.bodies[0, X], state.bodies[0, 1] = (
            lanes.lookup(self.successors, transition),
            state.bodies[0, 1] + lanes.lookup(self.rewards, transition),
        )
        return False

    def score(self, record, presence, out):
        out[0] = record.path[-1, 0, 1]


class RandomMdp(Domain):
    """Four layers of three states, and two actions."""

    mdp_seed: int

    @property
    def spec(self):
        return Spec(agents=1, steps=4, inputs=1, outputs=2, discrete=True, states=15, state_weights=(1,))

    def world(self, seed):
        rng = np.random.default_rng(self.mdp_seed)
        return ChainWorld(np.float32(np.arange(24) // 6 * 3 + 3 + rng.integers(3, size=24)), rng.random(24, np.float32))


def test_pbrs_preserves_the_optimal_policy_and_advice_does_not():
    learner, suboptimal_count = QLearning(generations=30, episodes=16, learning_rate=1, discount=0.9, epsilon=(1, 1)), 0
    for mdp_seed in range(8):
        domain, potential = RandomMdp(mdp_seed=mdp_seed), np.random.default_rng(-mdp_seed % 99).normal(0, 3, 15)
        successors, rewards = (array.reshape(12, 2) for array in domain.world(0))
        values = np.zeros(15)
        for state in range(11, -1, -1):
            values[state] = max(rewards[state] + 0.9 * values[successors[state].astype(int)])
        optimal = (rewards + 0.9 * values[successors.astype(int)]).argmax(1)
        for method in (PBRS, Advice):
            trial = learner.trial(
                domain,
                method(lambda snapshot, potential=potential: potential[snapshot.positions[:, 0, 0].astype(int)]),
                0,
            )
            while not trial.finished:
                trial.step()
            table = trial.values.table[0, :12]
            is_optimal = (table.argmax(1) == optimal)[abs(table).max(1) > 0.001].all()  # in reachable states
            assert is_optimal or method is Advice
            suboptimal_count += not is_optimal
    assert suboptimal_count >= 6
