"""`PettingZooDomain` against the parallel API, and round trips through `to_pettingzoo`."""

import copy
import pickle
import random
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple, flatten
from pettingzoo import ParallelEnv

import ccea
from ccea import CCEA
from domains import ConstantAction, FlagCollection, PettingZooDomain, RandomActions, RoverDomain
from fitness_shaping import CLEAN, D, G
from tests.factories import make_random_team


class HeterogeneousEnv(ParallelEnv):
    """The agent "sign" must output the sign of a number for 2 steps, and "echo" the number plus 5 for 4 steps."""

    possible_agents = ("sign", "echo")

    def observation_space(self, agent):
        return Box(-1, 1, (1,) if agent == "sign" else (2, 1))

    def action_space(self, agent):
        return Discrete(3, start=-1) if agent == "sign" else Box(4, 6, (1,))

    def sample_observations(self):
        self.number = self.rng.uniform(-1, 1)
        return {agent: np.full(self.observation_space(agent).shape, self.number) for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.step_count = np.random.default_rng(seed), list(self.possible_agents), 0
        return self.sample_observations(), {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        rewards = {
            agent: float(action == np.sign(self.number)) if agent == "sign" else -abs(action[0] - 5 - self.number)
            for agent, action in actions.items()
        }
        self.step_count += 1
        self.agents = self.agents if self.step_count < 2 else ["echo"] if self.step_count < 4 else []
        return self.sample_observations(), rewards, {}, {}, {}


@pytest.mark.parametrize("method", [G(), D(), CLEAN()], ids=str)
def test_heterogeneous_agents_that_finish_early_learn(method):
    domain = PettingZooDomain(HeterogeneousEnv)
    learner = CCEA(generations=12, population=16, episodes=2, hidden=(), validation_episodes=8, test_episodes=16)
    result = learner.run(domain, method)
    assert result.score > 0 > ccea.Fixed(RandomActions(), test_episodes=16).run(domain).score + 1
    assert len(ccea.rollout(domain, result.team).plot().axes[0].lines[0].get_xdata()) == 5


def test_round_trip_preserves_score_and_credit():
    rovers = RoverDomain(rovers=3, size=10, steps=6)
    wrapped, team = PettingZooDomain(lambda: ccea.to_pettingzoo(rovers)), make_random_team(rovers)
    episode, wrapped_episode = ccea.rollout(rovers, team), ccea.rollout(wrapped, team)
    assert wrapped_episode.score == pytest.approx(3 * episode.score, rel=1e-5)
    expected = 3 * ccea.credit(rovers, D(default=ConstantAction()), episode)
    np.testing.assert_allclose(ccea.credit(wrapped, D(), wrapped_episode), expected, atol=1e-4)


def test_result_is_independent_of_threads():
    learner, domain = CCEA(generations=2, population=40, test_episodes=2), PettingZooDomain(HeterogeneousEnv)
    assert learner.run(domain, threads=2).team == learner.run(domain).team


class ConstantRewardEnv(ParallelEnv):
    """Each step rewards 1. "a" terminates after 2 steps and "b" after 5, but both stay in `agents`."""

    possible_agents, open_count = ("a", "b"), 0

    def __init__(self):
        ConstantRewardEnv.open_count += 1

    def close(self):
        ConstantRewardEnv.open_count -= 1

    def observation_space(self, agent):
        return Box(-1, 1, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def get_reward(self, agent):
        return 1.0

    def get_observations(self):
        return dict.fromkeys(self.possible_agents, np.zeros(1))

    def reset(self, seed=None, options=None):
        self.agents, self.step_count = list(self.possible_agents), 0
        return self.get_observations(), {}

    def step(self, actions):
        self.step_count += 1
        rewards = {agent: self.get_reward(agent) for agent in self.possible_agents}
        return self.get_observations(), rewards, {"a": self.step_count >= 2, "b": self.step_count >= 5}, {}, {}


class EndlessEnv(ConstantRewardEnv):
    def step(self, actions):
        return *super().step(actions)[:2], {}, {}, {}


def derive_env(base, **attributes):
    return type("DerivedEnv", (base,), attributes)


def evaluate_random_team(make_env, **settings):
    return ccea.Fixed(RandomActions(), test_episodes=20).run(PettingZooDomain(make_env, **settings)).score


def test_finished_agents_receive_no_rewards():
    class RemovingEnv(ConstantRewardEnv):
        def step(self, actions):
            transition = super().step(actions)
            self.agents = [agent for agent in self.agents if not transition[2][agent]]
            return transition

    assert evaluate_random_team(ConstantRewardEnv) == evaluate_random_team(RemovingEnv) == 7


def test_every_environment_is_closed():
    initial_count = ConstantRewardEnv.open_count
    CCEA(generations=2).run(PettingZooDomain(ConstantRewardEnv), D())
    assert ConstantRewardEnv.open_count == initial_count


def test_state_that_survives_reset_does_not_reach_other_episodes():
    class StatefulEnv(ConstantRewardEnv):
        total_steps = 0

        def get_reward(self, agent):
            self.total_steps += agent == "a"
            return self.total_steps

    assert evaluate_random_team(StatefulEnv) == (1 + 2) + (1 + 2 + 3 + 4 + 5)


def test_global_generators_are_seeded_and_restored():
    class GlobalNoiseEnv(ConstantRewardEnv):
        def __init__(self):
            super().__init__()
            self.scale = 1 + 0.01 * random.random()

        def get_reward(self, agent):
            return self.scale * (np.random.rand() + random.random())

    initial_states = random.getstate(), np.random.get_state()[1].tolist()
    assert evaluate_random_team(GlobalNoiseEnv) == evaluate_random_team(GlobalNoiseEnv) == pytest.approx(7, abs=0.8)
    assert initial_states == (random.getstate(), np.random.get_state()[1].tolist())


SHARED_ENV = ConstantRewardEnv()
INVALID_ENVIRONMENTS = {
    "must return a PettingZoo ParallelEnv": dict,
    "a new environment": lambda: SHARED_ENV,
    "spaces of agent 'a' must be .* got Text": derive_env(ConstantRewardEnv, action_space=lambda self, agent: Text(2)),
    "possible_agents must list": derive_env(ConstantRewardEnv, possible_agents=()),
    "active agent 'b'": derive_env(ConstantRewardEnv, get_observations=lambda self: {"a": np.zeros(1)}),
    "seed": derive_env(ConstantRewardEnv, get_reward=lambda self, agent: np.random.default_rng().random()),
    "steps=": EndlessEnv,
    "float32 .* observations": derive_env(
        ConstantRewardEnv, get_observations=lambda self: dict.fromkeys("ab", np.array([1.7e9 + self.step_count]))
    ),
    "float32 .* rewards": derive_env(
        ConstantRewardEnv, get_reward=lambda self, agent: 1e9 if self.step_count == 1 else 1.0
    ),
}


@pytest.mark.parametrize("message", INVALID_ENVIRONMENTS)
def test_invalid_environment_is_refused(message):
    with pytest.raises(ValueError, match=message):
        evaluate_random_team(INVALID_ENVIRONMENTS[message])


def test_steps_truncates_an_endless_episode():
    assert evaluate_random_team(EndlessEnv, steps=9) == 18


def test_large_rewards_that_cancel_leave_the_exact_score():
    env_class = derive_env(EndlessEnv, get_reward=lambda self, agent: 1e9 + 1 if agent == "a" else -1e9)
    assert evaluate_random_team(env_class, steps=3) == 3


class ScheduledEnv(ParallelEnv):
    """`schedule[t]` lists the active agents at step t, which observe t. The reward is 1 per reported agent.

    The `truncated` agents are truncated when they leave, and the others terminate. `masked` agents may take only
    action 1.
    """

    possible_agents = ("a", "b")

    def __init__(self, schedule, truncated="", masked=""):
        self.schedule, self.truncated, self.masked = schedule, truncated, masked

    def observation_space(self, agent):
        return Box(0, 9, (1,))

    def action_space(self, agent):
        return Discrete(3)

    def get_observations_and_infos(self, agents):
        observations = dict.fromkeys((*agents, "common"), np.float32([self.step_count]))
        infos = {agent: {"action_mask": np.int8([0, 1, 0])} if agent in self.masked else {} for agent in agents}
        return observations, infos

    def reset(self, seed=None, options=None):
        self.step_count, self.agents = 0, list(self.schedule[0])
        return self.get_observations_and_infos(self.agents)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(action == 1 for agent, action in actions.items() if agent in self.masked)
        self.step_count += 1
        self.agents = list(self.schedule[self.step_count])
        reported = sorted({*actions, *self.agents})
        observations, infos = self.get_observations_and_infos(reported)
        terminations = {agent: agent not in (*self.agents, *self.truncated) for agent in reported}
        truncations = {agent: agent not in self.agents and agent in self.truncated for agent in reported}
        return observations, dict.fromkeys(reported, 1.0), terminations, truncations, infos


@pytest.mark.parametrize("masked", ["", "b"])
@pytest.mark.parametrize(
    ("schedule", "expected_score"),
    [(("a", "a", "ab", ""), 5), (("ab", "a", "a", ""), 4), (("a", "b", ""), 3), (("ab", "a", "a", "ab", ""), 7)],
    ids=["joins", "leaves", "replaces", "respawns"],
)
def test_agents_may_join_and_leave(schedule, expected_score, masked):
    env = ScheduledEnv(schedule, masked=masked)
    domain = PettingZooDomain(partial(ScheduledEnv, schedule, masked=masked))
    team = make_random_team(domain)
    assert domain.spec.discrete == (not masked)
    assert ccea.rollout(domain, team).score == expected_score
    (observations, infos), score = env.reset(), 0
    while env.agents:
        observations, rewards, _, _, infos = env.step(domain.act(team, observations, infos, agents=env.agents))
        score += sum(rewards.values())
    assert score == expected_score


def test_mask_of_an_agent_that_rarely_joins_is_applied():
    class RareJoinEnv(ScheduledEnv):
        def reset(self, seed=None, options=None):
            self.schedule = ("a", "a", "") if seed < 10 else ("a", "ab", "")
            return super().reset()

    assert evaluate_random_team(partial(RareJoinEnv, None, masked="b")) == 4


@pytest.mark.parametrize(
    ("schedule", "truncated", "steps", "is_truncated", "final_observations"),
    [
        (("ab", "ab", ""), "ab", 9, True, [2, 2]),
        (("ab", "ab", ""), "", 9, False, [2, 2]),
        (("ab", "ab", ""), "", 2, False, [2, 2]),
        (("ab", "ab", ""), "b", 9, True, [2, 2]),
        (("ab", "a", ""), "a", 9, True, [2, 0]),
        (("ab", "a", ""), "b", 9, False, [2, 0]),
        (("ab", "ab", "ab", ""), "", 2, True, [2, 2]),
    ],
)
def test_export_distinguishes_truncation_from_termination(schedule, truncated, steps, is_truncated, final_observations):
    env = ccea.to_pettingzoo(PettingZooDomain(partial(ScheduledEnv, schedule, truncated), steps=steps))
    env.reset(seed=0)
    for _ in range(2):
        observations, _, terminations, truncations, _ = env.step(dict.fromkeys(env.agents, 0))
    assert np.ravel(list(observations.values())).tolist() == final_observations
    assert (terminations["agent_0"], truncations["agent_0"]) == (not is_truncated, is_truncated)


def test_act_refuses_unknown_agents():
    domain = PettingZooDomain(ConstantRewardEnv)
    with pytest.raises(ValueError, match="keys among"):
        domain.act(make_random_team(domain), {"c": [0]})
    with pytest.raises(ValueError, match="got 'b'"):
        domain.act(make_random_team(domain), {"a": [0]}, agents=["a", "b"])


def test_observation_encoding_is_a_setting():
    assert PettingZooDomain(ConstantRewardEnv).spec.observation_encoding == ""
    assert PettingZooDomain(ConstantRewardEnv, observation_encoding="zero").spec.observation_encoding == "zero"


def test_export_refuses_invalid_methods_and_actions():
    with pytest.raises(ValueError, match="cannot be exported"):
        ccea.to_pettingzoo(RoverDomain(), D(resimulate=True))
    env = ccea.to_pettingzoo(RoverDomain(rovers=1))
    env.reset()
    with pytest.raises(ValueError, match="action of agent_0"):
        env.step({"agent_0": [0, np.nan]})


def test_copy_of_an_export_continues_like_the_original():
    env = ccea.to_pettingzoo(RoverDomain(randomize=True, actuator_noise=0.1, size=10), D())
    actions = dict.fromkeys(env.possible_agents, (0.5, -0.5))
    pickle.loads(pickle.dumps(env)).reset()
    env.reset(seed=0)
    env.step(actions)
    outcomes = []
    for instance in [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]:
        instance.step(actions)
        outcomes.append((instance.step(actions), instance.reset()))
    np.testing.assert_equal(outcomes[:2], [outcomes[2]] * 2)


def test_training_and_test_episodes_of_an_export_are_distinct():
    domain = RoverDomain(randomize=True)
    env = ccea.to_pettingzoo(domain)
    training = [env.reset(seed=0)[0], *(env.reset()[0] for _ in range(20))]
    test = [env.reset(options={"test_episode": index})[0] for index in range(20)]
    unseeded = [ccea.to_pettingzoo(domain).reset()[0] for _ in range(2)]
    assert len({observations["agent_0"].tobytes() for observations in training + test + unseeded}) == 43


@pytest.mark.parametrize("domain", [RoverDomain(steps=1), FlagCollection(steps=1)])
def test_only_an_open_ended_task_is_truncated(domain):
    env = ccea.to_pettingzoo(domain)
    env.reset()
    _, _, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, np.zeros(domain.spec.actions)))
    assert (terminated["agent_0"], truncated["agent_0"]) == (not domain.spec.open_ended, domain.spec.open_ended)


class SingleStepEnv(ParallelEnv):
    """One agent takes one action, and receives `get_reward(action)`."""

    possible_agents, input_space, output_space, info = ("a",), Box(-1, 1, (1,)), Discrete(3), None

    def observation_space(self, agent):
        return self.input_space

    def action_space(self, agent):
        return self.output_space

    def sample_observation(self):
        return np.zeros(1, np.float32)

    def reset(self, seed=None, options=None):
        self.agents, self.rng = ["a"], np.random.default_rng(seed)
        return {"a": self.sample_observation()}, {"a": self.info or {}}

    def step(self, actions):
        assert self.output_space.contains(actions["a"])
        self.agents = []
        return {}, {"a": self.get_reward(actions["a"])}, {"a": True}, {}, {}


def make_single_step_domain(**attributes):
    return PettingZooDomain(derive_env(SingleStepEnv, **attributes))


@pytest.mark.parametrize(
    ("space", "target"),
    [
        (Box(-np.inf, np.inf, (1,)), np.float32([12])),
        (Box(np.float32([2, -np.inf]), np.float32([np.inf, 1])), np.float32([9, -6])),
        (Box(-3, 4, (2, 1), int), np.array([[4], [-2]])),
        (MultiDiscrete([3, 2], start=[5, -1]), np.array([7, 0])),
        (MultiBinary([2, 2]), np.int8([[1, 0], [0, 1]])),
        (Dict(b=Tuple([Discrete(3, start=1), MultiBinary(1)]), a=Box(4, 6)), {"a": np.float32([5.5]), "b": (3, [1])}),
    ],
    ids=str,
)
def test_any_action_is_learned_and_returned_in_its_space(space, target):
    def compute_error(action):
        return np.abs(flatten(space, action).astype(float) - flatten(space, target)).sum()

    domain = make_single_step_domain(output_space=space, get_reward=lambda self, action: -compute_error(action))
    result = CCEA(generations=40, population=32, hidden=(), validation_episodes=1, test_episodes=1).run(domain)
    action = domain.act(result.team, {"a": np.zeros(1)})["a"]
    assert space.contains(action)
    assert compute_error(action) == pytest.approx(-result.score, abs=1e-4) and compute_error(action) < 1


def test_nested_observations_are_flattened():
    def sample_observation(self):
        self.cue = self.rng.integers(3)
        return {"cue": self.cue, "padding": (np.zeros(2, np.int8), np.zeros(1, np.float32))}

    domain = make_single_step_domain(
        input_space=Dict(cue=Discrete(3), padding=Tuple([MultiBinary(2), Box(0, 1)])),
        sample_observation=sample_observation,
        get_reward=lambda self, action: np.array([float(action == self.cue)]),
    )
    assert domain.spec.inputs == 6 and domain.spec.discrete
    assert CCEA(generations=20, population=16, episodes=6, hidden=(), test_episodes=12).run(domain).score == 1


@pytest.mark.parametrize(
    ("space", "mask"),
    [(Discrete(3), np.int8([0, 1, 1])), (MultiDiscrete([3, 2]), (np.int8([0, 1, 1]), np.int8([1, 0])))],
)
def test_masked_action_is_never_selected(space, mask):
    def get_reward(self, action):
        assert np.ravel(action)[0] > 0 and not np.ravel(action)[1:].any()
        return np.ravel(action)[0]

    domain = make_single_step_domain(output_space=space, info={"action_mask": mask}, get_reward=get_reward)
    assert ccea.Fixed(RandomActions(), test_episodes=200).run(domain).score == pytest.approx(1.5, abs=0.1)
    team = CCEA(generations=3, population=8, test_episodes=1).run(domain, D()).team
    assert get_reward(None, domain.act(team, {"a": [0]}, {"a": {"action_mask": mask}})["a"]) == 2
    with pytest.raises(ValueError, match="pass the infos"):
        domain.act(team, {"a": [0]})


def test_vector_reward_gives_several_objectives():
    domain = make_single_step_domain(get_reward=lambda self, action: np.array([action, 5.0])).replace(weights=(2, -1))
    episode = ccea.rollout(domain, ConstantAction(2))
    assert episode.objectives == {"reward 0": 2, "reward 1": 5} and episode.score == -1
