"""A results directory never mixes trials of different code or data, but resumes after an edit without effect."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ccea
from ccea import CCEA, Campaign, Results, files
from domains import PettingZooDomain, RoverDomain
from fitness_shaping import D, G
from tests.factories import assert_matches_direct_runs, make_convoy, make_random_team, run_python

ROVERS = RoverDomain(rovers=3, pois=3, size=12, steps=8)
LEARNER = CCEA(generations=40, population=8, validation_episodes=2, test_episodes=2)


def run_campaign(directory, domain=ROVERS, method=None, learner=LEARNER, seeds=1, **campaign_options):
    campaign = Campaign({"task": domain}, {"method": method or G()}, {"learner": learner}, seeds, **campaign_options)
    with ThreadPoolExecutor(1) as executor:
        return campaign.run(directory, executor=executor)


def assert_refused(directory, match="other code or data", **arguments):
    original_contents = {path: path.read_bytes() for path in directory.rglob("*.*") if path.is_file()}
    with pytest.raises(ValueError, match=match):
        run_campaign(directory, seeds=2, **arguments)
    assert all(path.read_bytes() == content for path, content in original_contents.items())


@pytest.mark.slow
def test_edited_world_default_is_detected(tmp_path):
    def make_domain(reach):
        return make_convoy("reach: float", f"reach: float = {reach}", ", reach=3.0", "")

    run_campaign(tmp_path, make_domain(3.0))
    assert_refused(tmp_path, domain=make_domain(7.0))
    run_campaign(tmp_path, make_domain(3), seeds=2)


@pytest.mark.slow
def test_edited_data_file_of_a_later_seed_is_detected(tmp_path):
    task = make_convoy("reach=3.0", f"reach=float(__import__('pathlib').Path('{tmp_path}', str(seed)).read_text())")
    for seed in range(3):
        (tmp_path / str(seed)).write_text("3")
    run_campaign(tmp_path / "out", task, seeds=3)
    (tmp_path / "2").write_text("7")
    assert_refused(tmp_path / "out", "seed 2: its team's score", domain=task)


class ScaledShaping:
    def __init__(self, scale):
        self._scale = scale

    def __call__(self, batch):
        return self._scale * batch.score


def make_table_shaping(value):
    table = pd.DataFrame({"weight": [value]})
    return lambda batch: table.weight[0] * batch.score


def make_late_scaled_shaping(value):
    return lambda batch: batch.score * (value if batch.generation > 20 else 1)


@pytest.mark.parametrize("make_shaping", [ScaledShaping, make_table_shaping, make_late_scaled_shaping])
def test_changed_shaping_function_is_detected(make_shaping, tmp_path, monkeypatch):
    monkeypatch.setattr("ccea.campaign.replay._LONG_REPLAY_SECONDS", 0)
    run_campaign(tmp_path, method=make_shaping(1.0))
    assert_refused(tmp_path, method=make_shaping(-1.0))
    run_campaign(tmp_path, method=make_shaping(1.0), seeds=2)


def test_changed_environment_constructor_is_detected(tmp_path):
    def make_domain(size):
        return PettingZooDomain(lambda: ccea.to_pettingzoo(ROVERS.replace(size=size)))

    learner = LEARNER.replace(generations=1)
    run_campaign(tmp_path, make_domain(12), learner=learner)
    assert_refused(tmp_path, domain=make_domain(10), learner=learner)


def test_changed_baseline_activation_is_detected(tmp_path):
    team = make_random_team(ROVERS)
    run_campaign(tmp_path, baselines={"own": team})
    relu_team = ccea.Team(team.genomes, (8, 5, 2), activation="relu")
    assert_refused(tmp_path, "activation", baselines={"own": relu_team})


def test_change_to_ccea_itself_is_detected(tmp_path, monkeypatch):
    run_campaign(tmp_path)
    monkeypatch.setattr("domains.rover.settings.START_REGION_SIDE", 5.0)
    assert_refused(tmp_path)


@pytest.mark.slow
def test_edited_domain_is_detected_under_a_new_shaping_method(tmp_path):
    run_campaign(tmp_path, make_convoy())
    edited = Campaign({"task": make_convoy("speed = 0.5", "speed = 0.1")}, D(), {"learner": LEARNER}, 1)
    with pytest.raises(ValueError, match="other code or data"):
        edited.run(tmp_path)


def test_equivalent_code_with_different_bytecode_resumes(tmp_path):
    """As after a refactoring, or under another version of Python."""

    def double_by_product(batch):
        return 2 * batch.score

    def double_by_sum(rollouts):
        score = rollouts.score
        return score + score

    run_campaign(tmp_path, method=double_by_product)
    resumed, reference = (
        run_campaign(tmp_path, method=double_by_sum, seeds=2),
        run_campaign(tmp_path / "reference", method=double_by_product, seeds=2),
    )
    assert resumed.final["score"].tolist() == reference.final["score"].tolist()
    assert len(json.loads((tmp_path / "campaign.json").read_text())["cells"][0]["same_code"]) == 2


@pytest.mark.parametrize("subdirectories", [["trials"], ["checkpoints"], ["trials", "checkpoints"]])
def test_files_of_another_study_are_ignored(subdirectories, tmp_path):
    run_campaign(tmp_path / "study")
    run_campaign(tmp_path / "other", ROVERS.replace(coupling=2), seeds=2)
    for subdirectory in subdirectories:
        shutil.copytree(tmp_path / "other" / subdirectory, tmp_path / "study" / subdirectory, dirs_exist_ok=True)
    assert Results.load(tmp_path / "study").final["status"][0] == (
        "pending" if "trials" in subdirectories else "finished"
    )
    extended = Campaign({"task": ROVERS}, {"method": G()}, {"learner": LEARNER.replace(generations=50)}, 2)
    assert_matches_direct_runs(extended, extended.run(tmp_path / "study"))


def test_checkpoint_beyond_a_lowered_budget_is_ignored(tmp_path):
    run_campaign(tmp_path)
    shutil.rmtree(tmp_path / "trials")
    assert run_campaign(tmp_path, learner=LEARNER.replace(generations=5)).final["generation"].tolist() == [5]


def test_second_study_leaves_the_first_unchanged(tmp_path):
    def make_study(name, generations):
        return Campaign({name: ROVERS}, learners=CCEA(generations=generations), seeds=1)

    first = make_study("first", 3).run(tmp_path).final
    make_study("second", 6).run(tmp_path)
    assert pd.read_csv(tmp_path / "final.csv")["score"].notna().all()
    pd.testing.assert_frame_equal(make_study("first", 3).run(tmp_path).final, first)


def test_write_to_a_locked_file_is_retried(tmp_path, monkeypatch, caplog):
    """As on Windows."""
    replace, attempts = Path.replace, iter(range(10**6))

    def replace_or_deny(temporary_path, target):
        if Path(target).name == "final.csv" or next(attempts) % 2 == 0:
            raise PermissionError(13, "in use")
        return replace(temporary_path, target)

    monkeypatch.setattr(Path, "replace", replace_or_deny)
    monkeypatch.setattr(files, "FILE_RETRY_TIMEOUT_SECONDS", 0.2)
    assert np.isfinite(run_campaign(tmp_path).final["score"]).all() and "final.csv is out of date" in caplog.text


USER_TYPES_SCRIPT = """
import enum, functools, multiprocessing
from pathlib import Path
import numpy as np
import ccea
from domains import ConstantAction, RoverDomain

class Mode(enum.Enum):
    NEAR, FAR = 1, 2

@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1

class UserDomain(RoverDomain):
    file: Path = Path("map.csv")
    mode: Mode = Mode.NEAR
    sizes: list[float] = [1.0]
    table: np.ndarray = np.ones(2)
    names: dict[str, int] = {}

    @functools.cached_property
    def scale(self):
        return self.mode.value * self.sizes[0] * self.table[1] * self.names["a"] * len(self.file.stem)

class UserBaseline:
    def policy(self, domain):
        return ConstantAction((1, 1)).policy(domain)

def compute_fitness(batch):
    return batch.score * factorial(3) * batch.domain.scale

multiprocessing.set_start_method("spawn")
domain = UserDomain(steps=5, file="b.csv", mode=Mode.FAR, sizes=np.array([2]), table=[1.5, 2.5], names={"a": 1})
assert domain.scale == 10 and domain == domain.replace() != domain.replace(table=[1, 2])
for seeds in (1, 2):
    tasks = ccea.sweep(domain, mode=list(Mode))
    results = ccea.Campaign(tasks, compute_fitness, ccea.CCEA(generations=2), seeds, UserBaseline()).run("out")
print(results.progress(), *results.final["mode"].unique(), results.report().name)
"""


@pytest.mark.slow
def test_user_settings_and_cached_functions_reach_spawned_workers(tmp_path):
    assert run_python("-c", USER_TYPES_SCRIPT, cwd=tmp_path).stdout == "8 of 8 trials finished NEAR FAR report.html\n"
