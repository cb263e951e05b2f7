"""Planning a campaign, storing its trials, and recovering from failures."""

import dataclasses
import errno
import logging
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from ccea import CCEA, Campaign, CampaignError, Results, files, sweep
from ccea.campaign.worker import TrainingTask
from domains import ConstantAction, RoverDomain
from fitness_shaping import CLEAN, PBRS, D, Dpp, G
from tests.factories import assert_matches_direct_runs

ROVERS = RoverDomain(rovers=3, pois=3, size=12, steps=8, layout_seed="trial")
LEARNER = CCEA(generations=12, population=8, traces=("credit",))


class RecordingExecutor(ThreadPoolExecutor):
    """Runs tasks in this process, and records the training tasks."""

    def __init__(self):
        super().__init__(1)
        self.tasks = []

    def submit(self, function, task):
        if isinstance(task, TrainingTask):
            self.tasks.append(task)
        return super().submit(function, task)


def run_and_list_tasks(campaign, output_directory, **options):
    """Run `campaign`, compare its results with direct runs, and return the submitted training tasks."""
    with RecordingExecutor() as executor:
        assert_matches_direct_runs(campaign, campaign.run(output_directory, executor=executor, **options))
    return executor.tasks


@pytest.mark.parametrize("workers", [1, 2])
def test_results_are_independent_of_workers_and_slices(workers, tmp_path):
    campaign = Campaign(sweep(ROVERS, randomize=[False, True]), [Dpp(), CLEAN(), PBRS(anneal=6)], LEARNER, seeds=[3, 8])
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, workers=workers, slice_seconds=0.001))


def test_a_sweep_becomes_columns(tmp_path):
    shapings = [G(), sweep(PBRS(), weight=np.linspace(0.1, 0.3, 2))]
    campaign = Campaign(
        sweep(ROVERS, coupling=[1, 2], size=[12]),
        shapings,
        sweep(LEARNER, generations=[2]),
        seeds=2,
        baselines={"idle": ConstantAction()},
    )
    results = campaign.run(tmp_path, executor=RecordingExecutor())
    final = Results.load(tmp_path).final
    pd.testing.assert_frame_equal(final, results.final)
    assert list(final["domain"].unique()) == ["coupling=1, size=12.0", "coupling=2, size=12.0"]
    assert list(final["method"].unique()) == ["G", "PBRS weight=0.1", "PBRS weight=0.3", "idle"]
    assert final.groupby(["coupling", "weight"]).size().to_dict() == {
        (1, 0.1): 2,
        (1, 0.3): 2,
        (2, 0.1): 2,
        (2, 0.3): 2,
    }
    assert len(results.curves) == 12 * 2 + 4
    assert set(results.select(coupling=2, method="G").curves["generation"]) == {1, 2}
    assert results.replay(coupling=1, method="idle", seed=1).team == ConstantAction()
    assert results.replay(coupling=1).score == final[final["coupling"] == 1]["score"].max()
    assert len(results.plot_sweep("weight").legends[0].get_texts()) == 6


def test_only_unfinished_trials_are_run(tmp_path):
    assert len(run_and_list_tasks(Campaign(ROVERS, G(), LEARNER, 2), tmp_path)) == 2
    assert run_and_list_tasks(Campaign(ROVERS, G(), LEARNER.replace(memory_limit=1), 2), tmp_path) == []
    assert {task.key[1::2] for task in run_and_list_tasks(Campaign(ROVERS, [G(), D()], LEARNER, 3), tmp_path)} == {
        ("G", 2),
        ("D", 0),
        ("D", 1),
        ("D", 2),
    }
    extension_tasks = run_and_list_tasks(Campaign(ROVERS, D(), LEARNER.replace(generations=20), 3), tmp_path)
    assert [
        len(files.decode_archive("checkpoint", task.checkpoint)[1]["series.curve"]) for task in extension_tasks
    ] == [12] * 3
    all_results = Results.load(tmp_path)
    assert all_results.progress() == "6 of 6 trials finished"
    assert all_results.compare()["method"].tolist() == ["G (12 generations)", "D (20 generations)"]
    assert run_and_list_tasks(Campaign(ROVERS, G(), LEARNER, 3), tmp_path) == []


def test_changed_settings_are_refused_with_the_difference(tmp_path):
    run_and_list_tasks(Campaign(ROVERS, {"own": PBRS(lambda context: context.step)}, LEARNER, 1), tmp_path)
    manifest = (tmp_path / "campaign.json").read_bytes()
    for arguments, message in [
        ((ROVERS.replace(steps=9), G(), LEARNER), "domain 'RoverDomain'.steps: was 8, is now 9"),
        ((ROVERS, {"own": D()}, LEARNER), 'was "fitness_shaping.PBRS", is now "fitness_shaping.D"'),
        (
            (ROVERS, {"own": PBRS(lambda context: -context.step)}, LEARNER),
            "the fitness of generation 1 differs from its stored checksum",
        ),
        ((ROVERS, {"own": PBRS(lambda context: context.step)}, LEARNER.replace(generations=5)), "past the new budget"),
    ]:
        with pytest.raises(ValueError, match=message):
            Campaign(*arguments, seeds=1).run(tmp_path)
    assert (tmp_path / "campaign.json").read_bytes() == manifest


@dataclasses.dataclass
class ScaledPotential:
    weight: float

    def __call__(self, context):
        return self.weight * context.step


@pytest.mark.parametrize(
    "make_potential",
    [
        ScaledPotential,
        lambda w: ScaledPotential(w).__call__,
        lambda w: lambda context, *, w=w: w * context.step,
        lambda w: (lambda domain: lambda context: domain.size * context.step)(ROVERS.replace(size=w)),
    ],
)
def test_changed_parameter_of_user_code_changes_the_description(make_potential):
    assert (
        PBRS(make_potential(9)).describe() == PBRS(make_potential(9)).describe() != PBRS(make_potential(8)).describe()
    )


def test_label_is_fixed_only_by_a_stored_trial(tmp_path):
    with pytest.raises(CampaignError):
        Campaign(ROVERS, {"own": lambda batch: batch.scroe}, LEARNER, 1).run(tmp_path, executor=RecordingExecutor())
    run_and_list_tasks(Campaign(ROVERS, {"own": lambda batch: batch.score}, LEARNER, 1), tmp_path)
    (tmp_path / "campaign.json").unlink()
    with pytest.raises(ValueError, match="holds trials but no campaign.json"):
        Campaign(ROVERS.replace(coupling=2), {"own": G()}, LEARNER, 1).run(tmp_path)


class FailingShaping(G):
    failure_flag: str

    def fitness(self, batch):
        if batch.generation == 3 and os.path.exists(self.failure_flag):
            raise ZeroDivisionError("injected failure")
        return super().fitness(batch)


def test_a_failure_is_recorded_while_the_others_finish(tmp_path):
    failure_flag = tmp_path / "broken"
    failure_flag.touch()
    campaign = Campaign(
        ROVERS, {"G": G(), "FailingShaping": FailingShaping(failure_flag=str(failure_flag))}, LEARNER, 2
    )
    with pytest.raises(CampaignError, match=r"(?s)2 of 4 trials failed.*ZeroDivisionError: injected failure"):
        campaign.run(tmp_path, workers=2, slice_seconds=0)
    results = Results.load(tmp_path)
    assert results.final["status"].tolist() == ["finished"] * 2 + ["failed"] * 2
    assert results.final["score"].isna().tolist() == [False, False, True, True]
    assert results.compare()["missing"].tolist() == results.cost_to_reach(1)["missing"].tolist() == [0, 2]
    assert results.pairs()["missing"].tolist() == [2]
    assert results.plot_curves().legends[0].get_texts()[1].get_text() == "FailingShaping (0 of 2 trials)"
    assert "injected failure" in results.report().read_text()
    failure_flag.unlink()
    assert len(run_and_list_tasks(campaign, tmp_path)) == 2 and not Results.load(tmp_path).failures


class CrashingShaping(G):
    def fitness(self, batch):
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_trial_that_always_kills_its_worker_fails_alone(tmp_path):
    with pytest.raises(CampaignError, match="lost 3 times.*exit code -9") as error_info:
        Campaign(ROVERS, [CrashingShaping(), G(), D()], LEARNER, 1).run(tmp_path, workers=2)
    assert error_info.value.results.final["status"].tolist() == ["failed", "finished", "finished"]


def test_damaged_files_are_logged_and_recreated(tmp_path, caplog):
    run_and_list_tasks(campaign := Campaign(ROVERS, G(), LEARNER, 2), tmp_path)
    for path in (next(tmp_path.glob("checkpoints/*/seed-0.npz")), next(tmp_path.glob("trials/*/seed-1.npz"))):
        path.write_bytes(path.read_bytes()[:300])
    assert Results.load(tmp_path).final["status"].tolist() == ["finished", "pending"]
    assert len(run_and_list_tasks(campaign, tmp_path)) == 1

    class CheckingExecutor(RecordingExecutor):
        def submit(self, function, task):
            assert Results.load(tmp_path).final["generation"].min() >= 12
            return super().submit(function, task)

    extended = Campaign(ROVERS, G(), LEARNER.replace(generations=15), 2)
    assert_matches_direct_runs(extended, extended.run(tmp_path, executor=CheckingExecutor(), slice_seconds=0))
    assert "seed-0.npz is damaged" in caplog.text and "seed-1.npz is damaged" in caplog.text
    assert sum("seed-0.npz" in record.message for record in caplog.records if record.levelno == logging.WARNING) == 1


@pytest.mark.parametrize("subdirectory", ["trials", "checkpoints"])
def test_file_of_another_trial_is_ignored(subdirectory, tmp_path, caplog):
    run_and_list_tasks(Campaign(ROVERS, G(), LEARNER, 2), tmp_path)
    shutil.copy(*(next(tmp_path.glob(f"{subdirectory}/*/seed-{seed}.npz")) for seed in (0, 1)))
    extended = Campaign(ROVERS, G(), LEARNER.replace(generations=15), 2)
    assert_matches_direct_runs(extended, extended.run(tmp_path, executor=RecordingExecutor()))
    assert "seed-1.npz belongs to another trial" in caplog.text


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('"budget"', '"x"', "cells: 0: budget: Field required"),
        ('"shaping": "G"', '"shaping": "H"', "the shaping 'H' has no settings"),
        ('"seeds": [', '"seeds": ["0", ', "seeds: 0: Input should be a valid integer"),
    ],
)
def test_manifest_schema_error_gives_its_location(old_text, new_text, message, tmp_path):
    run_and_list_tasks(Campaign(ROVERS, G(), LEARNER, 1), tmp_path)
    manifest = tmp_path / "campaign.json"
    manifest.write_text(manifest.read_text().replace(old_text, new_text))
    with pytest.raises(ValueError, match=f"campaign.json is damaged .*{message}"):
        Results.load(tmp_path)


@pytest.mark.parametrize("write_count", [0, 3, 4])
def test_full_disk_is_reported_and_keeps_finished_trials(write_count, tmp_path, monkeypatch):
    run_and_list_tasks(Campaign(ROVERS, G(), LEARNER, 2), tmp_path)
    campaign, remaining_writes = Campaign(ROVERS, G(), LEARNER, 5), iter(range(write_count))

    def fail_fsync(descriptor):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="is full. Finished trials are kept"):
        patch.setattr(os, "fsync", fail_fsync)
        campaign.run(tmp_path, executor=RecordingExecutor())
    assert not list(tmp_path.rglob("*draft"))
    assert len(run_and_list_tasks(campaign, tmp_path)) == 3 - write_count // 2


def test_a_second_driver_is_refused_but_a_reader_is_not(tmp_path):
    campaign, snapshots = Campaign(ROVERS, G(), LEARNER, 1), []

    class ConcurrentAccessExecutor(RecordingExecutor):
        def submit(self, function, task):
            if len(self.tasks) == 2:
                with pytest.raises(RuntimeError, match="another campaign is running"):
                    campaign.run(tmp_path)
            if len(self.tasks) in (0, 2):
                live_results = Results.load(tmp_path)
                snapshots.append(
                    (len(live_results.curves), "0 of 1 trials finished" in live_results.report().read_text())
                )
            return super().submit(function, task)

    campaign.run(tmp_path, executor=ConcurrentAccessExecutor(), slice_seconds=0)
    assert snapshots == [(0, True), (2, True)]


def test_results_directory_can_move_and_needs_a_valid_manifest(tmp_path):
    run_and_list_tasks(campaign := Campaign(ROVERS, G(), LEARNER, 1), tmp_path / "a")
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert run_and_list_tasks(campaign, tmp_path / "b") == []
    with pytest.raises(FileNotFoundError, match="not a results directory"):
        Results.load(tmp_path)
    for text, message in [
        ("{", "damaged"),
        ("[]", "not a ccea campaign"),
        ('{"format": "ccea campaign", "version": 7}', "version 7"),
    ]:
        (tmp_path / "campaign.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            campaign.run(tmp_path)
        assert (tmp_path / "campaign.json").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shapings": [D(), D()]}, "two of the shapings have the label 'D'"),
        ({"shapings": {1: D(), "1": G()}}, "the label '1'"),
        ({"shapings": "D"}, "shapings must hold Shaping objects"),
        ({"shapings": []}, "at least one shaping"),
        ({"shapings": PBRS("nope")}, "no potential 'nope'"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": range(10**12)}, "1,000,000 trials"),
        ({"seeds": [-1]}, "seed must be"),
        ({"baselines": ConstantAction(5)}, "between -1 and 1"),
    ],
)
def test_invalid_campaign_is_rejected_by_the_constructor(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Campaign(ROVERS, **arguments)
