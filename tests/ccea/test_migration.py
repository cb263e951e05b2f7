"""Files of earlier formats, and files that predate a setting, load completely and resume."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ccea
from ccea import CCEA, DQN, Campaign, Curriculum, Lesson, QLearning, Results, Team, files, migration
from ccea.campaign.worker import TrainingTask
from domains import AgentType, Beach, LeaderFollower, RoverDomain
from domains.settings import rebuild_value
from fitness_shaping import D, G
from tests.factories import ROOT, assert_matches_direct_runs, make_random_team

SAMPLE_DIRECTORIES = [ROOT / "tests" / "data" / version for version in ("v1", "v2")]
ARCHIVES = sorted(path for directory in SAMPLE_DIRECTORIES for path in directory.rglob("*.npz"))
SAMPLE_DOMAIN = Beach(agents=2, minority=0.5)
ROVERS = RoverDomain(rovers=3, pois=3, size=12, steps=8)
for_each_version = pytest.mark.parametrize("samples", SAMPLE_DIRECTORIES, ids=lambda path: path.name)


def run_campaign(campaign, directory):
    """Return the results, and whether each submitted training task had a checkpoint."""
    has_checkpoints = []

    class RecordingExecutor(ThreadPoolExecutor):
        def submit(self, function, task):
            if isinstance(task, TrainingTask):
                has_checkpoints.append(task.checkpoint is not None)
            return super().submit(function, task)

    with RecordingExecutor(1) as executor:
        return campaign.run(directory, executor=executor, slice_seconds=1000), has_checkpoints


def make_sample_campaign(generations):
    learners = [
        CCEA(population=4, hidden=(), survival=0.5, mutation="gaussian", generations=generations),
        QLearning(generations=generations),
        DQN(hidden=(), memory=4, batch=2, generations=generations),
    ]
    return Campaign(SAMPLE_DOMAIN, D(), learners, seeds=1)


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: "/".join(path.relative_to(ROOT).parts[2:6]))
def test_sample_archive_is_upgraded_and_keeps_all_its_arrays(path):
    file_type = path.parents[1].name.removesuffix("s") if "campaign" in path.parts[-4:] else "team"
    header, arrays = files.decode_archive(file_type, path.read_bytes())
    assert header["version"] == files.FORMAT_VERSION
    with np.load(path) as original:
        assert all(np.array_equal(arrays[name], original[name]) for name in original if name != "header")
    if file_type != "checkpoint":
        assert header["team"]["observation_encoding"] == ""
        assert np.array_equal(Team.from_stored(header, arrays).genomes, arrays["genomes"])
    if file_type != "team":
        assert {"settings", "code"} <= header.keys() and arrays["checksums"].shape[1] == 3


@for_each_version
def test_sample_campaign_loads_completely(samples, tmp_path, caplog):
    results = Results.load(samples / "campaign")
    assert results.progress() == "3 of 3 trials finished" and len(results.curves) == 9
    for key, score in zip(results.keys, results.final["score"], strict=True):
        result = results.result(**key._asdict())
        assert result.score == score == results.replay(**key._asdict()).score
        assert (result.last_team is None) == (samples.name == "v1")
    assert results.result(learner="CCEA").front.hypervolume == 0
    assert results.domain("Beach").model_fields_set == {"agents", "minority"}
    assert not caplog.records


@for_each_version
def test_sample_campaign_resumes_from_its_checkpoints(samples, tmp_path, caplog):
    directory = shutil.copytree(samples / "campaign", tmp_path / "campaign")
    assert run_campaign(make_sample_campaign(3), directory)[1] == []
    for generations in (5, 9):
        results, has_checkpoints = run_campaign(campaign := make_sample_campaign(generations), directory)
        assert has_checkpoints == [True] * 3
        for label, learner in campaign.axes["learner"].items():
            actual, expected = results.result(learner=label), learner.value.run(SAMPLE_DOMAIN, D())
            tolerance = 1e-6 if label == "DQN" else 0  # the samples' Adam rounded differently
            np.testing.assert_array_equal(actual.curve, expected.curve)
            np.testing.assert_allclose(actual.team.genomes, expected.team.genomes, rtol=0, atol=tolerance)
            np.testing.assert_allclose(actual.last_team.genomes, expected.last_team.genomes, rtol=0, atol=tolerance)
    assert json.loads((directory / "campaign.json").read_text())["version"] == files.FORMAT_VERSION
    assert not caplog.records


def test_version_1_checkpoint_of_a_curriculum_resumes():
    learner = Curriculum([Lesson(ROVERS, 1e6, patience=2)], CCEA(generations=4, population=4))
    original, resumed = (learner.trial(ROVERS, G(), 0) for _ in range(2))
    original.step()
    state = original.checkpoint()
    arrays = {name: np.copy(state[name]) for name in state if not name.endswith(("checksums", "latest_winner"))}
    migration.migrate("checkpoint", {"version": 1}, arrays, files.FORMAT_VERSION)
    assert arrays.keys() == state.keys()
    resumed.restore(arrays)
    for trial in (original, resumed):
        trial.step()
    assert resumed.result().last_team == original.result().last_team


def test_malformed_team_of_version_1_is_reported_as_damaged(tmp_path):
    content = files.encode_archive("team", {"version": 1, "team": {"seed": 0}}, {"genomes": np.zeros((1, 1))})
    (tmp_path / "team.npz").write_bytes(content)
    with pytest.raises(ValueError, match="team.npz is damaged.*widths"):
        Team.load(tmp_path / "team.npz")


@pytest.mark.parametrize("has_explicit_names", [True, False], ids=["format 3", "formats 1 and 2"])
@pytest.mark.parametrize(
    ("domain", "changes"),
    [
        (LeaderFollower(steps=5), {"layout": "clustered"}),
        (LeaderFollower(layout="lanes", leaders=3), {"leaders": 4}),
        (LeaderFollower(layout="lanes", steps=200), {"leaders": 4}),
        (LeaderFollower(layout="clustered", coupling=1, followers=2), {"layout": "scattered"}),
        (RoverDomain(steps=20), {"agent_types": [AgentType("digger", 3)]}),
        (RoverDomain(poi_positions=[(1, 1), (2, 2)]), {"poi_positions": [(3, 3)]}),
        (RoverDomain(rover_positions=[(1, 1), (9, 9)]), {"rover_positions": None}),
    ],
)
def test_replace_on_a_rebuilt_domain_equals_replace_on_the_original(domain, changes, has_explicit_names):
    description = domain.describe() | ({"explicit": list(domain.model_fields_set)} if has_explicit_names else {})
    rebuilt = rebuild_value(json.loads(json.dumps(description)))
    assert rebuilt == domain and rebuilt.replace(**changes) == domain.replace(**changes)


def test_explicit_default_value_is_stored(tmp_path):
    domain = RoverDomain(rovers=3, pois=10, steps=8)
    run_campaign(Campaign({"task": domain}, G(), CCEA(generations=1), 1), tmp_path)
    assert Results.load(tmp_path).domain("task").model_fields_set == domain.model_fields_set


def remove_settings(node, names):
    """Edit the descriptions under `node` as if their classes had not yet had the settings `names`."""
    if isinstance(node, dict) and "type" in node and "settings" in node:
        node["settings"] = {name: value for name, value in node["settings"].items() if name not in names}
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        remove_settings(child, names)


def test_campaign_that_predates_settings_loads_and_resumes(tmp_path, caplog):
    def make_campaign(generations, domain=ROVERS, lesson=ROVERS, sizes=(12, 13)):
        learner = Curriculum([Lesson(lesson, 1e6)], CCEA(generations=generations, population=4))
        return Campaign(ccea.sweep(domain, size=sizes), D(), learner, 1, {"fixed": make_random_team(ROVERS)})

    run_campaign(make_campaign(2), tmp_path)
    added_names = {"sectors", "failure_rate", "resimulate", "elites", "nearest_first"}
    manifest = json.loads((tmp_path / "campaign.json").read_text())
    remove_settings(manifest, added_names)
    for entry in manifest["domain"].values():
        entry["base"]["digest"] = "digest without the added settings"
    (tmp_path / "campaign.json").write_text(json.dumps(manifest))
    for path in tmp_path.rglob("*.npz"):
        file_type = path.parents[1].name.removesuffix("s")
        header, arrays = files.decode_archive(file_type, path.read_bytes())
        remove_settings(header, added_names)
        path.write_bytes(files.encode_archive(file_type, header, arrays))

    loaded = Results.load(tmp_path)
    assert loaded.progress() == "4 of 4 trials finished" and loaded.domain("size=12.0") == ROVERS
    for argument in ("domain", "lesson"):
        with pytest.raises(ValueError, match="failure_rate: was 0.0, is now 0.5"):
            run_campaign(make_campaign(2, **{argument: ROVERS.replace(failure_rate=0.5)}), tmp_path)
    results, has_checkpoints = run_campaign(campaign := make_campaign(3, sizes=[12]), tmp_path)
    assert has_checkpoints == [True] and not caplog.records
    assert_matches_direct_runs(campaign, results)
    assert len({entry["base"]["digest"] for entry in results.manifest["domain"].values()}) == 1
