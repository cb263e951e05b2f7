"""The tutorials that subclass the rover task, and that define a domain in plain Python."""

import re

import numpy as np
import pytest

import ccea
from domains import (
    AgentType,
    Beach,
    DomainError,
    FunctionTeam,
    PoiType,
    RandomActions,
    RoverDomain,
    RoverWorld,
    StepRewardWorld,
    check_domain,
    lanes,
)
from fitness_shaping import D, Dpp, Shapley
from tests import reference
from tests.factories import ROOT, make_random_team, read_first_example, run_notebook_cell


def load_tutorial(name):
    """Run the code blocks of a tutorial, without the lines that train, and return their namespace."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/tutorials/{name}.md").read_text(), re.DOTALL)
    return run_notebook_cell("\n".join(line for line in "\n".join(blocks).splitlines() if ".run(" not in line))


SUBCLASS_TUTORIAL, NUMPY_TUTORIAL = load_tutorial("change_a_task"), load_tutorial("plain_python")
SMALL_SETTINGS = {"rovers": 5, "pois": 4, "size": 9, "steps": 7, "randomize": True}


def assert_credit_matches_reference(episode, score):
    agents = episode.domain.spec.agents
    assert episode.score == pytest.approx(score(None), abs=1e-4)
    for method, expected in (
        (D(), reference.compute_difference(score, agents, agents)),
        (Dpp(), reference.compute_dpp(score, agents, agents, "max")),
    ):
        np.testing.assert_allclose(ccea.credit(episode.domain, method, episode), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_collision_penalty_matches_brute_force(seed):
    assert len([line for line in read_first_example("docs/tutorials/change_a_task.md").splitlines() if line]) < 15
    domain = SUBCLASS_TUTORIAL["CarefulRovers"](coupling=1 + seed % 3, **SMALL_SETTINGS)
    episode = ccea.rollout(domain, RandomActions(), seed)
    pois, path = episode.scene.state.pois, episode.positions.astype(float)
    collision_counts = (np.linalg.norm(path[:, :, None] - path[:, None], axis=3) <= 1).sum(0) * (1 - np.eye(5))

    def score(presence):
        counts = np.ones(5) if presence is None else presence
        return (
            reference.compute_poi_score(domain, path, pois.positions, pois.values, presence)
            - 0.05 * counts @ collision_counts @ counts
        )

    assert collision_counts.any()
    assert_credit_matches_reference(episode, score)
    with pytest.raises(DomainError, match="max_score"):
        _ = domain.max_score


@pytest.mark.parametrize("timing", ["best", "final", "sum"])
def test_a_new_poi_rule_matches_brute_force(timing):
    episode = ccea.rollout(SUBCLASS_TUTORIAL["PairedRovers"](timing=timing, **SMALL_SETTINGS), RandomActions())
    pois = episode.scene.state.pois
    is_within_radius = np.linalg.norm(episode.positions[:, None] - pois.positions[:, None], axis=3) < 4

    def score(presence):
        is_observed = is_within_radius @ (np.ones(5) if presence is None else presence) == 2
        return {"best": is_observed.max(0), "final": is_observed[-1], "sum": is_observed.sum(0)}[timing] @ pois.values

    assert_credit_matches_reference(episode, score)
    with pytest.raises(DomainError, match="would ignore"):
        ccea.rollout(episode.domain.replace(failure_rate=0.1), RandomActions())


def test_rovers_stop_when_the_battery_is_empty():
    check_domain(domain := SUBCLASS_TUTORIAL["BatteryRovers"](battery=3, **SMALL_SETTINGS))
    episode = ccea.rollout(
        domain, FunctionTeam(lambda observations: np.full((5, 2), (0.7, 0)) * (observations[:, -1:] < 9))
    )
    np.testing.assert_allclose(episode.positions[-1] - episode.start, [(2.8, 0)] * 5, atol=1e-5)


class HalvedScoreWorld(RoverWorld):
    def score(self, record, presence, out):
        RoverWorld.score(self, record, presence, out)
        out[0] *= 0.5


class StepPenaltyWorld(StepRewardWorld):
    def agent_reward(self, record, row, agent):
        return lanes.spread(-0.01)


class SuperCallWorld(RoverWorld):
    def score(self, record, presence, out):
        super().score(record, presence, out)


def make_typed_rovers(world_class=RoverWorld):
    class Typed(RoverDomain):
        def world(self, seed):
            return world_class(*super().world(seed))

    needs = [PoiType("ore", 4, needs=["a", "b"])]
    return Typed(agent_types=[AgentType("a", 2), AgentType("b", 2)], poi_types=needs, size=9, steps=7, radius=2.5)


@pytest.mark.slow
def test_typed_partners_follow_a_changed_score():
    episode = ccea.rollout(make_typed_rovers(), RandomActions())
    base_credit = ccea.credit(make_typed_rovers(), Dpp(), episode)
    assert (base_credit > ccea.credit(make_typed_rovers(), D(), episode)).any()
    np.testing.assert_allclose(
        ccea.credit(make_typed_rovers(HalvedScoreWorld), Dpp(), episode), base_credit / 2, atol=1e-5
    )
    np.testing.assert_allclose(
        ccea.credit(make_typed_rovers(StepPenaltyWorld), Dpp(), episode), base_credit - 0.07, atol=1e-5
    )
    with pytest.raises(lanes.KernelError, match="no super"):
        ccea.rollout(make_typed_rovers(SuperCallWorld), RandomActions())


def test_a_numpy_domain_gives_correct_credit_and_learns():
    domain, score = NUMPY_TUTORIAL["flags"], NUMPY_TUTORIAL["score"]
    check_domain(domain)
    episode = ccea.rollout(domain, RandomActions())
    assert episode.start.any()
    assert_credit_matches_reference(
        episode, lambda counts: score(episode.scene.path, np.ones(3) if counts is None else counts)
    )
    assert ccea.credit(domain, Shapley(), episode.positions, seed=0).sum() == pytest.approx(episode.score)
    assert ccea.Fixed(NUMPY_TUTORIAL["straight"]).run(domain).score == pytest.approx(3)
    assert ccea.CCEA(generations=30, population=32, validation_episodes=8).run(domain, D()).score > 2


def test_a_numpy_domain_may_be_discrete_hold_any_state_and_end_early():
    domain = NUMPY_TUTORIAL["flags"].replace(
        reset=lambda rng: {"positions": np.zeros((2, 2))},
        bodies=lambda state: state["positions"],
        observe=lambda state: state["positions"][:1],
        step=lambda state, choices, rng: {"positions": state["positions"] + choices[0]},
        ended=lambda state: state["positions"][1, 0] >= 4,
        score=lambda path, presence: path[-1, 1, 0] - len(path),
        discrete=True,
        outputs=3,
        direct=False,
    )
    episode = ccea.rollout(domain, FunctionTeam(lambda observations: [2]))
    assert episode.score == 1 and ccea.credit(domain, D(), episode).tolist() == [8]
    assert ccea.DQN(generations=2, test_episodes=1, validation_episodes=1).run(domain, D()).score <= 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": lambda path, presence: path[-1].sum()}, "ignores the presence"),
        ({"score": lambda path, presence: presence}, "score must return"),
        ({"step": lambda positions, actions, rng: None}, "must return the next state"),
        ({"step": lambda positions, actions, rng: positions + np.random.default_rng().random()}, "same episodes"),
        ({"reset": lambda rng: np.zeros(2)}, "bodies= must"),
        ({"stochastic": False}, "stochastic=True"),
    ],
)
def test_errors_in_a_numpy_domain_name_their_cause(changes, message):
    with pytest.raises(DomainError, match=message):
        ccea.CCEA(generations=1, population=4).run(NUMPY_TUTORIAL["flags"].replace(**changes), D())


@pytest.mark.parametrize(
    "domain", [RoverDomain(messages=1, **SMALL_SETTINGS), Beach(agents=4)], ids=["rovers", "beach"]
)
def test_a_function_team_equals_the_team_that_it_wraps(domain):
    team = make_random_team(domain)
    method = D(default=FunctionTeam(make_random_team(domain, 1).act))
    actual = ccea.evaluate(domain, [FunctionTeam(team.act)], method, episodes=19)
    expected = ccea.evaluate(domain, [team], D(default=make_random_team(domain, 1)), episodes=19)
    np.testing.assert_allclose([actual.scores, *actual.fitness.T], [expected.scores, *expected.fitness.T], atol=1e-5)
    with pytest.raises(ValueError, match="in the shape"):
        ccea.rollout(domain, FunctionTeam(lambda observations: 0))
