"""`SimpleFormation` and `SimpleLine` against mpe2. CCEA_TEST_SEQUENCES sets the number of episodes."""

import os

import numpy as np
import pytest
from mpe2.all_modules import mpe_environments
from scipy.optimize import linear_sum_assignment
from scipy.stats import ks_2samp

import ccea
from domains import RandomActions, SimpleFormation, SimpleLine, check_domain
from fitness_shaping import D

EPISODE_COUNT = int(os.environ.get("CCEA_TEST_SEQUENCES", 16))
DEFAULT_DOMAINS = [SimpleFormation(), SimpleLine()]


def make_reference_env(domain):
    keyword = "simple_line" if isinstance(domain, SimpleLine) else "simple_formation"
    module = next(module for name, module in mpe_environments.items() if keyword in name)
    return module.parallel_env(N=domain.agents, max_cycles=domain.steps, continuous_actions=domain.continuous)


def set_reference_state(reference, state):
    """Copy the global `state` of an export into mpe2's world, and into the line targets that it caches."""
    world, bodies = reference.unwrapped.world, state[:-1].reshape(-1, 4).astype(float)
    for entity, body in zip(world.entities, bodies, strict=True):
        entity.state.p_pos, entity.state.p_vel = body[:2], body[2:]
    if len(world.landmarks) == 2:
        reference.unwrapped.scenario._expected_positions = np.linspace(*bodies[-2:, :2], len(world.agents))


@pytest.mark.parametrize(
    "domain",
    [
        *DEFAULT_DOMAINS,
        SimpleFormation(agents=10, continuous=True),
        SimpleLine(agents=7),
        SimpleLine(agents=1, steps=5),
    ],
    ids=repr,
)
def test_steps_match_mpe2(domain):
    """Contacts are chaotic, so the reference takes each step from the state of the reimplementation."""
    reference, env, rng = make_reference_env(domain), ccea.to_pettingzoo(domain), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(EPISODE_COUNT):
        reference.reset(seed=0)
        env.reset()
        while env.agents:
            set_reference_state(reference, env.state())
            actions = rng.uniform(-1, 1, (domain.agents, 5)) if domain.continuous else rng.choice(5, domain.agents)
            reference_actions = np.float32(0.5 + actions / 2) if domain.continuous else actions
            expected = reference.step(dict(zip(reference.agents, reference_actions, strict=True)))
            actual = env.step(dict(zip(env.agents, actions, strict=True)))
            np.testing.assert_allclose(list(actual[0].values()), list(expected[0].values()), atol=2e-4)
            assert actual[1]["agent_0"] == pytest.approx(sum(expected[1].values()), abs=1e-4)
            assert actual[2:4] == expected[2:4]  # terminations and truncations
        assert not reference.agents


@pytest.mark.parametrize("domain", DEFAULT_DOMAINS, ids=repr)
def test_initial_distribution_matches_mpe2(domain):
    reference = make_reference_env(domain)
    expected = np.array([reference.reset(seed=seed)[0]["agent_0"] for seed in range(1500)])
    actual = ccea.to_vector_env(domain, copies=1500).reset(seed=0)[0][:, 0]

    def compute_statistics(observations):
        """Return the velocity, the position, the landmarks' positions and the last landmark's maximum norm."""
        landmarks = observations[:, 4:] + np.tile(observations[:, 2:4], domain.spec.passive)
        return [*observations[:, :4].T, *landmarks.T, np.abs(landmarks[:, -2:]).max(1)]

    for samples in zip(compute_statistics(actual), compute_statistics(expected), strict=True):
        assert ks_2samp(*samples, method="asymp").pvalue > 1e-4


def test_line_targets_match_those_that_mpe2_caches():
    reference = make_reference_env(SimpleLine())
    reference.reset(seed=0)
    landmarks = [landmark.state.p_pos for landmark in reference.unwrapped.world.landmarks]
    np.testing.assert_allclose(reference.unwrapped.scenario._expected_positions, np.linspace(*landmarks, 4))


def compute_score(path, is_present):
    """Return G of `path`, in which each agent that is not present costs 2 per step."""
    total, agent_count = 0.0, len(is_present)
    for bodies in path[1:, :, 0] + 1j * path[1:, :, 1]:
        agents, landmarks = bodies[:agent_count][is_present], bodies[agent_count:]
        if len(landmarks) == 2:
            targets = np.linspace(*landmarks, agent_count)
        else:
            min_angle = (np.angle(agents - landmarks) % (2 * np.pi)).min()
            targets = landmarks + 0.5 * np.exp(1j * (min_angle + 2 * np.pi * np.arange(agent_count) / agent_count))
        distances = np.abs(agents[:, None] - targets)
        total -= np.minimum(distances[linear_sum_assignment(distances)], 2).sum() + 2 * (~is_present).sum()
    return total


@pytest.mark.parametrize("domain", DEFAULT_DOMAINS, ids=repr)
def test_d_matches_brute_force(domain):
    for index in range(4):
        episode = ccea.rollout(domain, RandomActions(), episode=index)
        path, agents = episode.scene.path.astype(float), np.arange(domain.agents)
        expected = [compute_score(path, agents >= 0) - compute_score(path, agents != agent) for agent in agents]
        np.testing.assert_allclose(ccea.credit(domain, D(), episode), expected, atol=1e-3)


@pytest.mark.parametrize("domain", DEFAULT_DOMAINS, ids=repr)
def test_domain_satisfies_the_contract_and_plots(domain):
    check_domain(domain)
    assert ccea.rollout(domain, RandomActions()).plot().axes[0].collections


def test_too_many_agents_are_refused():
    with pytest.raises(ValueError, match=r"agents.*10"):
        SimpleLine(agents=11)
