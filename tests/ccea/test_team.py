"""`Team`: inference, storage, and the checks that it fits a domain."""

import dataclasses
import json
import pickle

import numpy as np
import onnxruntime
import pytest

import ccea
from ccea import CCEA, Campaign, Recurrent, Team
from ccea.policies.dense import count_genes
from domains import AgentType, RoverDomain
from fitness_shaping import G
from tests import reference
from tests.factories import get_layer_widths, make_random_team

ROVERS = RoverDomain(rovers=3, steps=5)


@pytest.mark.parametrize("widths", [(1, 1), (8, 10, 2), (3, 7, 5), (5, 4, 1, 6, 3), (63, 33, 6)])
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_networks_of_any_depth_match_the_reference(widths, discrete, activation):
    rng = np.random.default_rng(0)
    team = Team(rng.normal(0, 0.5, (3, count_genes(widths))), widths, discrete, activation)
    observations = rng.normal(size=(widths[0], 3, 19)).T  # float64, and not contiguous
    activation_function = {"tanh": np.tanh, "relu": lambda inputs: np.maximum(inputs, 0)}[activation]
    expected = [
        [
            reference.compute_network_action(genome, widths, inputs, discrete, activation_function)
            for genome, inputs in zip(team.genomes, row, strict=True)
        ]
        for row in observations
    ]
    np.testing.assert_allclose(team.act(observations), expected, atol=6e-4)
    np.testing.assert_array_equal(team.act(observations[4].tolist()), team.act(observations)[4])


def test_saved_team_loads_unchanged(tmp_path):
    team = ccea.CCEA(generations=2).run(ROVERS, seed=7).team
    team.save(path := tmp_path / "new" / "best.team")
    loaded = Team.load(str(path))
    assert loaded == team and loaded.seed == 7 and list(path.parent.iterdir()) == [path]
    np.testing.assert_array_equal(loaded.act(np.ones((3, 8))), team.act(np.ones((3, 8))))
    assert pickle.loads(pickle.dumps(team)) == team


def test_invalid_team_files_are_refused(tmp_path):
    path = tmp_path / "team.npz"
    make_random_team(ROVERS).save(path)
    valid_content, arrays = path.read_bytes(), dict(np.load(path))
    corrupted_content = valid_content.replace(arrays["genomes"][0].tobytes(), arrays["genomes"][1].tobytes())
    for content in (b"", valid_content[:200], corrupted_content, pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            Team.load(path)
    newer_header = json.dumps(json.loads(arrays["header"].item()) | {"version": 99}).encode()
    for changes, message in [
        ({"header": newer_header}, "version 99"),
        ({"genomes": np.array([None])}, "damaged"),
        ({"genomes": np.ones((3, 4))}, "no valid team"),
    ]:
        np.savez(path, **arrays | changes)
        with pytest.raises(ValueError, match=message):
            Team.load(path)


def test_errors_name_the_mismatch():
    team = make_random_team(ROVERS)
    with pytest.raises(ValueError, match="agents=3 against 4, and inputs=8 against 12"):
        ccea.rollout(ROVERS.replace(rovers=4, sectors=6), team)
    with pytest.raises(ValueError, match=r"\(3, 8\); got \(8,\)"):
        team.act(np.ones(8))
    with pytest.raises(ValueError, match="finite"):
        team.act(np.full((3, 8), np.nan))
    with pytest.raises(ValueError, match="agent 0 is not finite"):
        Team(team.genomes * np.nan, get_layer_widths(team))


def test_episode_plot_shows_every_path():
    episode = ccea.rollout(ROVERS, make_random_team(ROVERS))
    segments = [
        collection.get_segments()
        for collection in episode.plot().axes[0].collections
        if hasattr(collection, "get_segments")
    ]
    np.testing.assert_array_equal(np.swapaxes(segments[0], 0, 1)[1:], episode.positions)


@pytest.mark.parametrize("cache_bytes", [0, 10**9])
def test_batched_actions_equal_those_of_each_team(cache_bytes, monkeypatch):
    monkeypatch.setattr("ccea.policies.inference._MAX_CACHED_WEIGHT_BYTES", cache_bytes)
    teams = ccea.CCEA(population=37).start(agents=3, inputs=5, outputs=2).ask()
    for observations in np.random.default_rng(0).normal(size=(2, 37, 3, 5)):
        np.testing.assert_array_equal(
            teams.act(observations),
            [team.act(team_observations) for team, team_observations in zip(teams, observations, strict=True)],
        )


def test_act_uses_genomes_edited_in_place():
    team, observations = make_random_team(ROVERS), np.ones((ROVERS.rovers, 8))
    assert team.act(observations).all()
    team.genomes[...] = 0
    assert not team.act(observations).any()


class ReencodedRovers(RoverDomain):
    """Has the sizes and the sensed names of `RoverDomain`, and another observation encoding."""

    @property
    def spec(self):
        return dataclasses.replace(super().spec, observation_encoding="polar coordinates")


class ReorderedRovers(RoverDomain):
    """Has the sizes and the observation encoding of `RoverDomain`, and senses in the opposite order."""

    @property
    def spec(self):
        return dataclasses.replace(super().spec, sensed=super().spec.sensed[::-1])


for_each_incompatible_domain = pytest.mark.parametrize(
    "domain", [ReencodedRovers(rovers=3, steps=5), ReorderedRovers(rovers=3, steps=5)], ids=["encoding", "sensed"]
)
SCHEMA_ERROR = "the team's inputs have (observation_encoding|sensed)="


def make_team_for(domain):
    return Team.of(ccea.Dense((5,)), make_random_team(domain).genomes, domain)


@pytest.fixture(scope="module")
def rover_results(tmp_path_factory):
    campaign = Campaign(ROVERS, G(), CCEA(generations=1), seeds=1)
    return campaign.run(tmp_path_factory.mktemp("results"), workers=1, progress=False)


@for_each_incompatible_domain
@pytest.mark.parametrize(
    "use_team",
    [
        lambda domain, results: ccea.rollout(domain, results.result().team),
        lambda domain, results: ccea.evaluate(domain, [results.result().team]),
        lambda domain, results: ccea.evaluate(domain, [make_team_for(domain), make_team_for(ROVERS)]),
        lambda domain, results: results.evaluate(domain),
        lambda domain, results: CCEA(generations=1, initial=results.result().team).run(domain),
    ],
    ids=["rollout", "evaluate", "evaluate, second team", "Results.evaluate", "initial"],
)
def test_team_is_refused_where_its_inputs_have_another_meaning(domain, use_team, rover_results):
    with pytest.raises(ValueError, match=SCHEMA_ERROR):
        use_team(domain, rover_results)


@for_each_incompatible_domain
def test_team_of_rebinds_a_team_to_another_schema(domain):
    team = make_team_for(ROVERS)
    assert ccea.rollout(domain, Team.of(team.forms, team.genomes, domain)).score == ccea.rollout(ROVERS, team).score


@for_each_incompatible_domain
def test_joining_refuses_teams_with_different_schemas(domain):
    with pytest.raises(ValueError, match=r"teams\[1\]"):
        Team.joining([make_team_for(ROVERS), make_team_for(domain)])


def test_joining_keeps_the_types_of_members():
    domain = RoverDomain(agent_types=[AgentType("digger", 2), AgentType("drone", 1)], steps=5)
    team = make_team_for(domain)
    diggers, drone = team.of_members([0, 1]), team.of_members([2])
    joined = Team.joining([diggers, drone])
    assert joined == team and joined.types == ("digger", "digger", "drone")
    with pytest.raises(ValueError, match=r"types \('drone', 'digger', 'digger'\)"):
        ccea.rollout(domain, Team.joining([drone, diggers]))


def test_onnx_model_tracks_a_trained_recurrent_team_for_a_whole_episode(tmp_path):
    domain = RoverDomain(rovers=3, steps=100)
    team = CCEA(generations=100, policy=Recurrent(8)).run(domain, progress=False).team
    team.to_onnx(path := tmp_path / "team.onnx")
    session, state = onnxruntime.InferenceSession(path), team.new_state()
    for observations, expected in zip(*ccea.demonstrate(domain, team, 1), strict=True):
        actual, state = session.run(["actions", "next_state"], {"observations": observations, "state": state})
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)
