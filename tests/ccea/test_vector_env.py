"""The exported environments, against whole-episode fitness and the APIs of Gymnasium and PettingZoo."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.wrappers import vector as vector_wrappers
from pettingzoo.test import parallel_api_test

import ccea
from ccea.rollouts.batch import RolloutBatch
from ccea.rollouts.buffers import RolloutBuffers
from domains import (
    ConstantAction,
    DomainError,
    Foraging,
    LeaderFollower,
    PettingZooDomain,
    RoverDomain,
    SimpleSpread,
    SpeakerListener,
    Terms,
    lanes,
    underwater,
)
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.particles.spread import SpreadWorld
from fitness_shaping import Advice, D, Dpp, G, Influence, Local, Shapley
from fitness_shaping.custom import as_shaping
from tests.factories import Tug, make_random_team

ROVERS = RoverDomain(rovers=4, pois=5, size=9, steps=8, coupling=2, randomize=True, actuator_noise=0.1)
#: Episodes of these two end after varying numbers of steps.
SMALL_FORAGING, NOISY_TUG = Foraging(agents=3, foods=1, size=4, steps=12), Tug(noise=1.0)
SPREAD = SimpleSpread(steps=3)


def rescore_varying_presence(batch):
    """A method whose query changes from step to step, so that no running total can answer it."""
    presence = np.ones((1 + batch.steps.max() % 2, batch.bodies))
    presence[0, 0] = 0
    return batch.rescore(presence)[:, 0]


def make_team(domain):
    if domain == SMALL_FORAGING:
        return ccea.Team.of(ccea.Dense(hidden=(), samples=True), np.zeros((3, 78)), domain)
    if domain == NOISY_TUG:
        return ccea.Team.of(ccea.Dense(hidden=(), samples=True), [[0, 0, 0, 0, 2, 0]] * 3, domain)
    return make_random_team(domain, 3)


def compute_fitness_and_score(domain, method, seed, episode_index, actions):
    """Return the fitness and G that evolution would assign to these actions in a training episode."""
    buffers, keys = (
        RolloutBuffers(domain, seed, 1),
        EpisodeKeyStream(seed, Purpose.TRAINING).generate_keys(1, first=episode_index),
    )
    buffers.simulator.start(keys)
    for step, step_actions in enumerate(actions, 1):
        lanes.floats(buffers.simulator.trajectories.actions)[...] = step_actions.reshape(len(step_actions), -1, 1)
        assert buffers.simulator.advance(ConstantAction().policy(domain)) == (step < len(actions))
    batch = RolloutBatch(buffers, None, keys)
    fitness = domain.combine(batch.apply_shaping(as_shaping(method).fitness))[0]
    return fitness + np.zeros(domain.spec.agents), domain.combine(batch.scores)[0]


@pytest.mark.parametrize(
    ("domain", "method"),
    [
        *((ROVERS, method) for method in (G(), D(), Dpp(), Shapley(), Advice(), rescore_varying_presence)),
        (ROVERS.replace(coupling=1), Local()),
        (ROVERS.replace(timing="sum"), Dpp()),
        (ROVERS.replace(timing="sum", last_steps=3), D()),
        (underwater(size=9, steps=6, randomize=True, weights=(1, 2, 3)), D()),
        (LeaderFollower(steps=8, timing="best", randomize=True), Influence()),
        (SimpleSpread(steps=6), D()),
        (SMALL_FORAGING, Dpp()),
        (NOISY_TUG, G()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_rewards_add_up_to_the_fitness_of_each_training_episode(domain, method):
    team, copy_count, seed = make_team(domain), 21, 5
    envs, rng = ccea.to_vector_env(domain, method, copy_count), np.random.default_rng(0)
    observations, episode_indices, returns, results = envs.reset(seed=seed)[0], np.arange(copy_count), 0, {}
    episode_actions = [[] for _ in episode_indices]
    for _ in range(3 * domain.spec.steps):
        actions = team.act(observations, rng=rng)
        for episode_index, copy_actions in zip(episode_indices, actions, strict=True):
            episode_actions[episode_index].append(copy_actions)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        returns = returns + rewards
        for index in np.flatnonzero(terminated | truncated):
            results[episode_indices[index]] = returns[index].copy(), info["score"][index]
            returns[index], episode_indices[index] = 0, len(episode_actions)
            episode_actions.append([])
    assert len(results) >= 3 * copy_count and np.any([fitness for fitness, _ in results.values()])
    assert domain not in (SMALL_FORAGING, NOISY_TUG) or len({len(episode_actions[index]) for index in results}) > 2
    for index in list(results)[::4]:
        fitness, score = compute_fitness_and_score(domain, method, seed, index, episode_actions[index])
        np.testing.assert_allclose(results[index][0], fitness, atol=1e-4, rtol=1e-4)
        assert results[index][1] == pytest.approx(score, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    "domain", [SMALL_FORAGING, SpeakerListener(steps=4), PettingZooDomain(lambda: ccea.to_pettingzoo(ROVERS))]
)
def test_a_deep_copy_continues_like_the_original(domain):
    envs = ccea.to_vector_env(domain, copies=19)
    envs.reset(seed=1)
    envs.action_space.seed(0)
    for _ in range(17):
        envs.step(envs.action_space.sample())
    envs.reset(seed=7, options={"reset_mask": np.arange(19) % 5 == 0})
    envs.step(envs.action_space.sample())
    duplicate = copy.deepcopy(envs)
    for _ in range(14):
        expected = envs.step(actions := envs.action_space.sample())
        np.testing.assert_equal(duplicate.step(actions)[:4], expected[:4])
        assert envs.observation_space.contains(expected[0]) and envs.single_state_space.contains(envs.state()[0])
    np.testing.assert_equal(duplicate.state(), envs.state())


@pytest.mark.parametrize("export", [ccea.to_pettingzoo, ccea.to_vector_env])
def test_copies_of_an_unseeded_export_play_different_episodes(export):
    env = export(SPREAD)
    duplicates = [copy.deepcopy(env), copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]
    for duplicate in duplicates:
        duplicate.reset()
    assert len({duplicate.state().tobytes() for duplicate in duplicates}) == 4


def test_a_finished_copy_reports_its_final_step_and_restarts():
    envs = ccea.to_vector_env(SimpleSpread(steps=1), copies=2)
    initial_observations = envs.reset(seed=0)[0]
    observations, rewards, terminated, truncated, info = envs.step(np.full((2, 3), 2))
    assert truncated.all() and not terminated.any()
    np.testing.assert_array_equal(info["final_obs"][..., 2:4], initial_observations[..., 2:4])
    assert (info["final_obs"][..., 0] != 0).all() and not observations[..., 0].any()
    assert not np.allclose(observations, initial_observations)
    np.testing.assert_array_equal(info["final_info"]["score"], rewards[:, 0])
    assert info["_final_obs"].all() and info["_final_info"].all() and info["final_info"]["_score"].all()


def test_each_seed_of_a_list_determines_the_episodes_of_its_copy():
    def record_observations(seed, copy_count):
        envs = ccea.to_vector_env(SPREAD, copies=copy_count)
        return np.array([envs.reset(seed=seed)[0], *(envs.step(np.ones((copy_count, 3)))[0] for _ in range(7))])

    expected = np.concatenate([record_observations(seed, 1) for seed in (8, 3, 8)], 1)
    np.testing.assert_array_equal(record_observations([8, 3, 8], 3), expected)
    np.testing.assert_array_equal(record_observations([None, 3], 2)[:, 1], expected[:, 1])


def test_seeds_that_need_different_worlds_are_refused():
    with pytest.raises(ValueError, match="different worlds"):
        ccea.to_vector_env(RoverDomain(layout_seed="trial"), copies=2).reset(seed=[0, 1])


def test_reset_mask_leaves_the_other_copies_unchanged():
    domain = SimpleSpread(steps=4)
    envs, control = (ccea.to_vector_env(domain, D(), copies=3) for _ in range(2))
    actions, mask = np.ones((3, 3)), np.array([False, True, False])
    for env in (envs, control):
        env.reset(seed=0)
        previous_observations = env.step(actions)[0]
    observations, _ = envs.reset(seed=10, options={"reset_mask": mask})
    np.testing.assert_array_equal(observations[~mask], previous_observations[~mask])
    reseeded = ccea.to_vector_env(domain, D(), copies=1)
    np.testing.assert_array_equal(observations[mask], reseeded.reset(seed=11)[0])
    for _ in range(2):
        results = (env.step(actions[: env.num_envs])[:4] for env in (envs, control, reseeded))
        for actual, unmasked, masked in zip(*results, strict=True):
            np.testing.assert_array_equal(actual[~mask], unmasked[~mask])
            np.testing.assert_array_equal(actual[mask], masked)


@pytest.mark.parametrize("domain", [SPREAD, ROVERS, SpeakerListener(steps=3)], ids=lambda domain: type(domain).__name__)
def test_the_per_agent_view_flattens_the_team_environment(domain):
    team_envs, envs = (ccea.to_vector_env(domain, copies=2, per_agent=flag) for flag in (False, True))
    agent_count = domain.spec.agents
    np.testing.assert_array_equal(envs.reset(seed=1)[0], np.concatenate(team_envs.reset(seed=1)[0]))
    for _ in range(domain.spec.steps):
        observations, rewards, terminated, truncated, info = envs.step(actions := envs.action_space.sample())
        expected = team_envs.step(actions.reshape(2, agent_count, *actions.shape[1:]))
        assert envs.observation_space.contains(observations)
        np.testing.assert_equal((observations, rewards), tuple(map(np.concatenate, expected[:2])))
        np.testing.assert_equal((terminated, truncated), tuple(flags.repeat(agent_count) for flags in expected[2:4]))
    np.testing.assert_array_equal(np.stack(info["final_obs"]), np.concatenate(expected[4]["final_obs"]))


def test_gymnasium_wrappers_work_on_the_per_agent_view():
    envs = vector_wrappers.RecordEpisodeStatistics(ccea.to_vector_env(SPREAD, copies=2, per_agent=True))
    envs = vector_wrappers.ClipReward(vector_wrappers.NormalizeReward(envs), -1, 1)
    envs = vector_wrappers.DictInfoToList(envs)
    envs.reset(seed=list(range(6)))
    for _ in range(SPREAD.steps):
        _, rewards, _, _, infos = envs.step(envs.action_space.sample())
    assert rewards.shape == (6,) and abs(rewards).max() <= 1
    for info in infos:
        assert info["episode"]["r"] == pytest.approx(info["final_info"]["score"])
        assert envs.single_observation_space.contains(info["final_obs"])


def test_a_team_with_per_agent_choice_counts_plays_both_exports():
    domain = SpeakerListener(steps=6)
    team, env, total = make_random_team(domain), ccea.to_pettingzoo(domain), 0.0
    observations, _ = env.reset(seed=0, options={"test_episode": 0})
    while env.agents:
        actions = team.act(env.stack_observations(observations))
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        total += rewards["agent_0"]
    assert total == pytest.approx(ccea.rollout(domain, team).score, rel=1e-5)

    envs, episode_actions = ccea.to_vector_env(domain, copies=1), []
    observations, _ = envs.reset(seed=0)
    for _ in range(domain.steps):
        episode_actions.append(team.act(observations[0]))
        observations, *_, info = envs.step(episode_actions[-1][None])
    assert info["score"][0] == pytest.approx(compute_fitness_and_score(domain, G(), 0, 0, episode_actions)[1], rel=1e-5)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 0], "shape"),
        ([[0, 4], [3, 0]], "agent 0 in copy 1"),
        ([[0, 0.5]] * 2, "agent 1 in copy 0"),
        (np.full((2, 2, 5), np.nan), "agent 0 in copy 0"),
    ],
)
def test_invalid_actions_are_refused(actions, message):
    envs = ccea.to_vector_env(SpeakerListener(), copies=2)
    envs.reset()
    with pytest.raises(ValueError, match=message):
        envs.step(actions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": [1, 2]}, r"seed must have shape \(6,\)"),
        ({"seed": [-1] * 6}, "seed must be"),
        ({"options": {"reset_mask": np.zeros(6, bool)}}, "at least one true"),
        ({"options": {"reset_mask": np.arange(6) < 1}}, "all agents of a copy"),
        ({"options": {"reset_mask": np.arange(6) < 3, "generation": 1}}, "generation"),
        ({"options": {"mask": None}}, "options"),
    ],
)
def test_invalid_reset_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ccea.to_vector_env(SPREAD, copies=2, per_agent=True).reset(**arguments)


def test_invalid_exports_are_refused():
    with pytest.raises(RuntimeError, match="reset"):
        ccea.to_vector_env(SPREAD, copies=2).step(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="above the limit"):
        ccea.to_vector_env(RoverDomain(), copies=10**6)
    with pytest.raises(ValueError, match="discount"):
        ccea.to_pettingzoo(SPREAD, discount=1.5)


class SquaredStepsWorld(SpreadWorld):
    """A score that is not a sum over the steps."""

    def score(self, record, presence, out):
        out[0] = record.steps * record.steps


class WrongTermsWorld(SquaredStepsWorld):
    """Declares that score to be a sum over the steps."""

    def terms(self):
        return Terms(self, np.zeros(1, int), best=False)


def compute_return_in_world(world_class):
    class ModifiedSpread(SimpleSpread):
        def world(self, seed):
            return world_class(*super().world(seed))

    envs = ccea.to_vector_env(ModifiedSpread(steps=3), copies=1)
    envs.reset()
    return sum(envs.step([[0, 0, 0]])[1][0, 0] for _ in range(3))


def test_overriding_score_disables_the_inherited_terms():
    assert compute_return_in_world(SquaredStepsWorld) == 9


def test_terms_that_differ_from_the_score_are_refused():
    with pytest.raises(DomainError, match="terms"):
        compute_return_in_world(WrongTermsWorld)


@pytest.mark.parametrize("domain", [ROVERS, SpeakerListener(), Foraging()], ids=lambda domain: type(domain).__name__)
def test_the_pettingzoo_export_has_a_state_and_renders(domain):
    parallel_api_test(env := ccea.to_pettingzoo(domain), 60)
    env.reset()
    initial_image = env.render()
    env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    assert env.state_space.contains(env.state()) and env.state()[-1] == pytest.approx(1 / domain.spec.steps)
    assert initial_image.shape == (480, 480, 3) and (initial_image != env.render()).any()
