"""Ad hoc teams: slicing and joining teams, and evolution beside frozen partners."""

import pickle

import numpy as np
import pytest

import ccea
import fitness_shaping
from ccea import CCEA, Dense, Team
from domains import ConstantAction, FunctionTeam, GaussianSqueeze, RandomActions, RoverDomain
from fitness_shaping import D
from tests.factories import assert_matches_direct_runs

ROVERS = RoverDomain(rovers=3, steps=6, size=12)
BUDGET = {"generations": 3, "population": 20, "validation_episodes": 4, "test_episodes": 8}


def make_team(seed):
    genes = Dense().genes(ccea.Sizes.of(ROVERS.spec))
    return Team.of(Dense(), np.random.default_rng(seed).normal(size=(3, genes)), ROVERS)


TEAM, POOL = make_team(0), [make_team(seed) for seed in (1, 2, 3)]


def record_paths(team, episode_count=1):
    """Return the positions in each test episode: (episodes, steps, bodies, 2)."""
    paths = []
    ccea.evaluate(ROVERS, [team], lambda batch: paths.append(batch.positions.copy()) or batch.score, episode_count)
    return paths[0]


@pytest.mark.parametrize("index", [1, -1, slice(1, None), slice(None, None, -1), [2, 0]])
def test_indexing_selects_members(index):
    np.testing.assert_array_equal(TEAM[index].genomes, np.atleast_2d(TEAM.genomes[index]))


@pytest.mark.parametrize("index", [3, slice(0), "a", None])
def test_invalid_index_is_rejected(index):
    with pytest.raises(IndexError):
        TEAM[index]


def test_scripted_member_acts_as_an_equivalent_network():
    idle = Team.build(TEAM.architecture, 0 * TEAM.genomes[:1])
    expected = record_paths(Team.joining([TEAM[0], idle, TEAM[2]]))
    for script in (ConstantAction(), FunctionTeam(lambda observations: np.zeros((3, 2)))):
        np.testing.assert_array_equal(record_paths(Team.joining([TEAM[0], script, TEAM[2]]))[0], expected[0])


def test_each_episode_draws_one_partner_uniformly_for_all_members_of_a_pool():
    pool = [POOL[0], ConstantAction(0.5), POOL[1]]
    candidates = [Team.joining([POOL[0][:2], TEAM[2]]), Team.joining([pool[1], pool[1], TEAM[2]])]
    candidates.append(Team.joining([POOL[1][:2], TEAM[2]]))
    paths = record_paths(Team.joining([pool, pool, TEAM[2]]), 600)
    matches = np.array([(paths == record_paths(team)).all((1, 2, 3)) for team in candidates])
    assert (matches.sum(0) == 1).all()
    assert np.abs(matches.sum(1) - 200).max() < 45  # 4 standard deviations


def test_saved_team_keeps_its_partners(tmp_path):
    team = Team.joining([[POOL[0], ConstantAction(0.5), POOL[1]]] * 2 + [TEAM[2]])
    team.save(tmp_path / "team.npz")
    assert Team.load(tmp_path / "team.npz") == team == pickle.loads(pickle.dumps(team))


def test_learned_members_load_without_the_code_of_their_partner(tmp_path):
    Team.joining([FunctionTeam(np.tanh), TEAM[1:]]).save(tmp_path / "team.npz")
    loaded = Team.load(tmp_path / "team.npz")
    assert loaded[1:] == TEAM[1:]
    with pytest.raises(ValueError, match="FunctionTeam has user-defined code"):
        ccea.rollout(ROVERS, loaded)


METHOD_NAMES = "G Local D Dpp CLEAN PBRS DRiP Advice Influence Shapley ApproxD FitnessCritic Novelty Ranked FadingDpp"


@pytest.mark.parametrize(
    "method", [*(getattr(fitness_shaping, name)() for name in METHOD_NAMES.split()), D(resimulate=True)], ids=str
)
def test_every_method_trains_beside_a_pool_with_any_thread_count(method):
    learner = CCEA(frozen={0: POOL}, **BUDGET)
    result = learner.run(ROVERS, method)
    assert result.team == Team.joining([POOL, result.team[1:]]) == learner.run(ROVERS, method, threads=2).team
    assert ccea.evaluate(ROVERS, [result.team], episodes=8).scores[0] == pytest.approx(result.score)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"teams": "hall_of_fame"},
        {"sharing": "policy"},
        {"update": "es", "sharing": "population"},
        {"update": "cma"},
    ],
    ids=str,
)
def test_campaign_with_a_frozen_partner_resumes_exactly(options, tmp_path):
    learner = CCEA(frozen={0: POOL[0]}, traces=["credit"], **BUDGET, **options)
    campaign = ccea.Campaign(ROVERS, fitness_shaping.G(), learner, seeds=1)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, slice_seconds=0, workers=1))


@pytest.mark.parametrize("partner_action", [0, 4, 9])
def test_evolving_agents_complement_their_partner(partner_action):
    domain = GaussianSqueeze(agents=3, mu=12, sigma=2)
    result = CCEA(generations=30, frozen={1: ConstantAction(partner_action)}).run(domain, D())
    assert result.score == pytest.approx(12)


def test_initial_team_may_be_whole_or_have_only_the_evolving_members():
    teams = [CCEA(frozen={0: POOL[0]}, initial=initial, **BUDGET).run(ROVERS).team for initial in (TEAM, TEAM[1:])]
    assert teams[0] == teams[1]


def test_curriculum_keeps_the_partners():
    lesson = ccea.Lesson(ROVERS.replace(size=8), score=1e6, patience=1)
    result = ccea.Curriculum([lesson], CCEA(frozen={0: POOL}, **BUDGET)).run(ROVERS)
    assert result.team.forms[0].partners == tuple(POOL)


def test_pareto_front_has_whole_teams():
    domain = ROVERS.replace(poi_kinds=["rock", "ice"] * 4)
    front = CCEA(frozen={0: ConstantAction(0.5)}, **BUDGET).run(domain).front
    objectives = ccea.evaluate(domain, front.teams).objectives
    np.testing.assert_allclose(np.column_stack([*objectives.values()]), front.scores)


@pytest.mark.parametrize(
    ("frozen", "message"),
    [
        ({3: TEAM}, r"agent indices in \[0, 2\]; got 3"),
        ({-1: TEAM}, "frozen"),
        ({0: []}, "frozen"),
        ({0: "team"}, "frozen"),
        (dict.fromkeys(range(3), RandomActions()), "leave an agent to evolve"),
        ({0: TEAM[1:]}, "1 or 3 members"),
        ({0: Team(np.zeros((3, 6)), (2, 2))}, "inputs=2 against 8"),
        ({0: ConstantAction(3)}, "between -1 and 1"),
        ({0: [ConstantAction(index / 40) for index in range(40)]}, "at most 32"),
    ],
)
def test_invalid_partners_are_rejected_before_training(frozen, message):
    with pytest.raises(ValueError, match=message):
        CCEA(frozen=frozen).check(ROVERS, D())


def test_scripted_member_cannot_act_without_a_domain():
    with pytest.raises(ValueError, match="acts only in a domain"):
        Team.joining([RandomActions(), TEAM[1:]]).act(np.zeros((3, 8)))


@pytest.mark.parametrize(
    ("domain", "options"),
    [(ROVERS, {"frozen": {0: POOL}}), (GaussianSqueeze(agents=4), {"policy": Dense(samples=True)})],
    ids=["pool of partners", "sampled actions"],
)
def test_sampling_team_in_a_deterministic_domain_is_validated_and_tested_on_all_episodes(domain, options):
    learner = CCEA(**BUDGET, **options)
    assert not domain.spec.stochastic
    assert len(learner.trial(domain, fitness_shaping.G(), 0).validation_keys) == BUDGET["validation_episodes"]
    result = learner.run(domain)
    expected = ccea.evaluate(domain, [result.team], episodes=BUDGET["test_episodes"]).scores[0]
    assert result.score == pytest.approx(expected)
