"""The compiled reimplementations against mpe2 and lbforaging. CCEA_TEST_SEQUENCES sets the number of episodes."""

import os
from functools import partial

import numpy as np
import pytest
from lbforaging.foraging import ForagingEnv
from mpe2.all_modules import mpe_environments
from scipy.stats import chi2_contingency

import ccea
from domains import Foraging, PettingZooDomain, RandomActions, SimpleSpread, SpeakerListener, check_domain
from fitness_shaping import D, Dpp, G

EPISODE_COUNT = int(os.environ.get("CCEA_TEST_SEQUENCES", 16))
FORAGING_DOMAINS = [
    Foraging(),
    Foraging(cooperative=True, size=3, foods=1),
    Foraging(agents=5, foods=3, size=7, sight=2, max_level=3),
    Foraging(agents=4, foods=4, size=5, cooperative=True),
]
PARTICLE_DOMAINS = [
    SimpleSpread(),
    SimpleSpread(agents=6, continuous=True, local_ratio=0.2),
    SimpleSpread(agents=1, steps=5),
    SpeakerListener(),
    SpeakerListener(continuous=True),
]


def make_reference_env(domain):
    """Return the environment of mpe2 or lbforaging that `domain` reimplements."""
    if isinstance(domain, Foraging):
        levels = (1, domain.max_level, 1, None)
        board = (domain.size, domain.size), domain.foods, domain.sight or domain.size, domain.steps, domain.cooperative
        return ForagingEnv(domain.agents, *levels, *board)
    is_spread = isinstance(domain, SimpleSpread)
    keyword = "spread" if is_spread else "listener"
    module = next(module for name, module in mpe_environments.items() if keyword in name)
    options = {"N": domain.agents, "local_ratio": domain.local_ratio} if is_spread else {}
    return module.parallel_env(max_cycles=domain.steps, continuous_actions=domain.continuous, **options)


def set_particle_state(reference, state):
    """Copy the global `state` of an export into mpe2's world."""
    world = reference.unwrapped.world
    body_length = 4 * len(world.entities)
    for entity, body in zip(world.entities, state[:body_length].reshape(-1, 4).astype(float), strict=True):
        entity.state.p_pos, entity.state.p_vel = body[:2], body[2:]
    if len(state) > body_length + 1:  # SpeakerListener's goal follows the bodies
        world.agents[0].goal_b = world.landmarks[int(state[body_length])]


def set_foraging_state(reference, state):
    """Copy the global `state` of an export onto lbforaging's board."""
    bodies = state[:-1].reshape(-1, 4).astype(int).tolist()
    reference.field[...] = 0
    for agent, (row, column, level, _) in zip(reference.players, bodies, strict=False):
        agent.position, agent.level = (row, column), level
    for row, column, level, _ in bodies[reference.n_agents :]:
        reference.field[row, column] += level
    reference._food_spawned = reference.field.sum()
    reference._gen_valid_moves()


@pytest.mark.parametrize("domain", PARTICLE_DOMAINS, ids=repr)
def test_particle_steps_match_mpe2(domain):
    """Contacts are chaotic, so the reference takes each step from the state of the reimplementation."""
    reference, env, rng = make_reference_env(domain), ccea.to_pettingzoo(domain), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(EPISODE_COUNT):
        reference.reset(seed=0)
        env.reset()
        while env.agents:
            set_particle_state(reference, env.state())
            spaces = [reference.action_space(agent) for agent in reference.agents]
            actions = [rng.uniform(-1, 1, 5) if domain.continuous else rng.integers(space.n) for space in spaces]
            reference_actions = [
                np.float32(0.5 + action[: space.shape[0]] / 2) if domain.continuous else action
                for action, space in zip(actions, spaces, strict=True)
            ]
            expected_observations, expected_rewards, *expected_flags = (
                list(values.values())
                for values in reference.step(dict(zip(reference.agents, reference_actions, strict=True)))[:4]
            )
            observations, rewards, *flags = (
                list(values.values()) for values in env.step(dict(zip(env.agents, actions, strict=True)))[:4]
            )
            for actual, expected in zip(observations, expected_observations, strict=True):
                np.testing.assert_allclose(actual, expected, atol=2e-4)
            assert rewards[0] == pytest.approx(sum(expected_rewards), abs=1e-4)
            assert flags == expected_flags  # terminations and truncations
        assert not reference.agents


@pytest.mark.parametrize("domain", FORAGING_DOMAINS, ids=repr)
def test_foraging_steps_match_lbforaging(domain):
    reference, env, rng = make_reference_env(domain), ccea.to_pettingzoo(domain), np.random.default_rng(0)
    env.reset(seed=0)
    total_reward = 0
    for _ in range(EPISODE_COUNT):
        reference.reset(seed=0)
        observations = env.reset()[0]
        set_foraging_state(reference, env.state())
        np.testing.assert_array_equal(list(observations.values()), reference._make_gym_obs())
        while env.agents:
            actions = rng.choice(6, domain.agents, p=[0.04, 0.14, 0.14, 0.14, 0.14, 0.4])
            expected_observations, expected_rewards, *expected_flags, _ = reference.step(actions)
            observations, rewards, terminations, truncations, _ = env.step(dict(zip(env.agents, actions, strict=True)))
            np.testing.assert_array_equal(list(observations.values()), expected_observations)
            assert rewards["agent_0"] == pytest.approx(sum(expected_rewards), abs=1e-6)
            assert [terminations["agent_0"], truncations["agent_0"]] == expected_flags
            total_reward += sum(expected_rewards)
    assert total_reward > 0


@pytest.mark.parametrize("domain", FORAGING_DOMAINS[:3], ids=repr)
@pytest.mark.slow
def test_foraging_initial_distribution_matches_lbforaging(domain):
    reference = make_reference_env(domain)
    expected = np.array([reference.reset(seed=seed)[0][0] for seed in range(1500)])
    actual = ccea.to_vector_env(domain, copies=1500).reset(seed=0)[0][:, 0]
    for columns in zip(actual.T, expected.T, strict=True):
        counts = [[(column == value).sum() for value in np.union1d(*columns)] for column in columns]
        assert chi2_contingency(counts).pvalue > 1e-4


@pytest.mark.parametrize("domain", [*PARTICLE_DOMAINS[:2], PARTICLE_DOMAINS[3], FORAGING_DOMAINS[2]], ids=repr)
def test_domain_satisfies_the_contract_and_plots(domain):
    check_domain(domain)
    assert ccea.rollout(domain, RandomActions()).plot().axes[0].collections


def compute_spread_score(path, counts, agent_count):
    agents = np.repeat(np.arange(agent_count), counts)
    positions, landmarks = path[1:, agents, :2], path[1:, agent_count:, :2]
    min_distances = np.linalg.norm(positions[:, :, None] - landmarks[:, None], axis=-1).min(1)
    is_colliding = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1) < 0.3
    return -0.5 * agent_count * min_distances.sum() - 0.5 * (is_colliding & (agents[:, None] != agents)).sum()


def compute_foraging_score(path, counts, agent_count):
    agents, collected_level = path[1:, :agent_count], 0
    for food in range(agent_count, path.shape[1]):
        level = path[0, food, 2]
        is_adjacent = np.abs(agents[..., :2] - path[0, food, :2]).sum(2) == 1
        loading_levels = (is_adjacent * agents[..., 2] * agents[..., 3]) @ counts
        collected_level += level * ((loading_levels >= level) & (path[:-1, food, 2] > 0)).any()
    return collected_level / path[0, agent_count:, 2].sum()


@pytest.mark.parametrize(
    ("domain", "compute_score"),
    [(SimpleSpread(agents=5), compute_spread_score), (Foraging(agents=4, size=5), compute_foraging_score)],
)
def test_d_and_dpp_match_brute_force(domain, compute_score):
    agent_count, largest_changes = domain.agents, []
    for index in range(12):
        episode = ccea.rollout(domain, RandomActions(), episode=index)
        path, identity = episode.scene.path.astype(float), np.eye(agent_count, dtype=int)
        # Row 0 removes each agent, and row n adds n clones of it.
        changes = np.array(
            [[compute_score(path, 1 + n * row, agent_count) for row in identity] for n in (-1, *range(1, agent_count))]
        )
        changes -= compute_score(path, identity.sum(0), agent_count)
        expected_dpp = np.maximum(-changes[0], (changes[1:] / np.arange(1, agent_count)[:, None]).max(0))
        np.testing.assert_allclose(ccea.credit(domain, D(), episode), -changes[0], atol=1e-3)
        np.testing.assert_allclose(ccea.credit(domain, Dpp(), episode), expected_dpp, atol=1e-3)
        largest_changes.append(np.abs(changes).max(1))
    assert np.max(largest_changes, 0).all()


@pytest.mark.parametrize(("domain", "method"), [(SimpleSpread(), D()), (SpeakerListener(), G())])
@pytest.mark.slow
def test_trained_team_transfers_to_mpe2(domain, method):
    team = ccea.CCEA(generations=2500).run(domain, method).team
    assert ccea.evaluate(PettingZooDomain(partial(make_reference_env, domain)), [team], episodes=64).scores[0] > -45


@pytest.mark.slow
def test_trained_team_transfers_to_lbforaging():
    domain, rng, total_reward = Foraging(cooperative=True), np.random.default_rng(0), 0
    team, reference = ccea.CCEA(generations=3000).run(domain, Dpp()).team, make_reference_env(domain)
    for seed in range(30):
        observations, terminated = reference.reset(seed=seed)[0], False
        while not terminated:
            observations, rewards, terminated, *_ = reference.step(team.act(observations, rng=rng))
            total_reward += sum(rewards)
    assert total_reward / 30 > 0.75
