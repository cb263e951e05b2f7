"""Following a run or a campaign: callbacks, `ccea status`, TensorBoard, figures of running trials and interrupts."""

import base64
import io
import re
import signal
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.colors import to_hex
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ccea
from ccea import CCEA, Campaign, CampaignError, Results, TensorBoardLogger, cli
from ccea.campaign.monitoring import TimeEstimator
from ccea.storage.directory import TrialKey
from domains import RoverDomain
from fitness_shaping import D, G
from tests.ccea.test_processes import wait_until
from tests.factories import assert_matches_direct_runs

ROVERS = RoverDomain(rovers=3, pois=3, size=12, steps=8, layout_seed="trial")
LEARNER = CCEA(generations=6, population=8, traces=("credit", "share"))
CAMPAIGN = Campaign(ROVERS, [G(), D()], LEARNER, seeds=2)


class StopCampaignError(Exception):
    pass


@pytest.fixture
def default_sigint_handler():
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def get_status_output(directory, *options):
    invocation = CliRunner().invoke(cli.main, ["status", str(directory), *options])
    assert invocation.exit_code == 0, invocation.output
    return invocation.output


def read_scalars(run_directory, tag):
    accumulator = EventAccumulator(str(run_directory)).Reload()
    return [(event.step, event.value) for event in accumulator.Scalars(tag)] if accumulator.Tags()["scalars"] else []


def list_points(values):
    return list(enumerate(np.float32(values).tolist(), 1))


def run_until_call(campaign, directory, call_count, callback=lambda progress: None, error_type=StopCampaignError):
    """Run `campaign` with one generation per slice, and raise `error_type` in the callback's call `call_count`."""
    calls = []

    def count_call(progress):
        callback(progress)
        calls.append(progress)
        if len(calls) == call_count:
            raise error_type

    with ThreadPoolExecutor(1) as executor, pytest.raises(error_type):
        campaign.run(directory, executor=executor, workers=1, slice_seconds=0, callback=count_call)


def test_a_watched_campaign_reports_its_progress_and_equals_an_unwatched_one(tmp_path):
    logger, reports, statuses = TensorBoardLogger(tmp_path / "logs"), defaultdict(list), []

    def watch(progress):
        assert threading.current_thread() is threading.main_thread()
        logger(progress)
        reports[progress.key].append(progress)
        if progress.key[1::2] == ("D", 0) and progress.generation == 3:
            statuses.append(get_status_output(tmp_path / "watched"))
            (run_directory,) = tmp_path.glob("logs/*, D, */seed-0")
            wait_until(lambda: len(read_scalars(run_directory, "score")) == 3)

    watched = CAMPAIGN.run(tmp_path / "watched", workers=2, slice_seconds=0, callback=watch)
    unwatched = CAMPAIGN.run(tmp_path / "unwatched", workers=2)
    for key in unwatched.keys:
        expected, actual = unwatched.result(**key._asdict()), watched.result(**key._asdict())
        np.testing.assert_equal(vars(actual) | {"seconds": 0}, vars(expected) | {"seconds": 0})
        assert [(report.generation, report.finished) for report in reports[key]] == [(n, n == 6) for n in range(1, 7)]
        assert np.concatenate([report.history["score"] for report in reports[key]]).tolist() == expected.curve.tolist()
        np.testing.assert_equal([report.traces["credit"][0] for report in reports[key]], expected.traces["credit"])
        assert reports[key][-1].metrics == expected.metrics
        (run_directory,) = tmp_path.glob(f"logs/*, {key.shaping}, */seed-{key.seed}")
        assert read_scalars(run_directory, "score") == list_points(expected.curve)
        assert read_scalars(run_directory, "traces/share") == list_points(expected.traces["share"])
    score = re.search(r"Running trials:.* D +0 +3 +50% +(\S+)", statuses[0], re.DOTALL)[1]
    assert float(score) == pytest.approx(unwatched.result(method="D", seed=0).curve[2], rel=1e-2)
    assert re.search(r"Running, \d:\d\d:\d\d left", statuses[0])
    assert "Running" not in get_status_output(tmp_path / "watched")


def test_a_resumed_campaign_logs_each_generation_once(tmp_path):
    with TensorBoardLogger(tmp_path / "logs") as logger:
        run_until_call(CAMPAIGN, tmp_path / "out", 5, logger)
    with TensorBoardLogger(tmp_path / "logs") as logger, ThreadPoolExecutor(1) as executor:
        results = CAMPAIGN.run(tmp_path / "out", executor=executor, callback=logger)
    assert_matches_direct_runs(CAMPAIGN, results)
    steps = [sorted(step for step, _ in read_scalars(path, "score")) for path in tmp_path.glob("logs/*/*")]
    assert steps == [[1, 2, 3, 4, 5, 6]] * 4


def test_the_callback_runs_in_the_driver_of_a_dask_cluster(tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    calls = []
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", local_directory=tmp_path, **options) as cluster,
        Client(cluster) as client,
    ):
        results = CAMPAIGN.run(
            tmp_path / "out",
            executor=client.get_executor(),
            callback=lambda progress: calls.append((progress.key, progress.score, threading.get_ident())),
        )
    scores = results.final["score"]
    assert set(calls) >= {(key, score, threading.get_ident()) for key, score in zip(results.keys, scores, strict=True)}


def test_tensorboard_thins_the_generations_of_each_run(tmp_path):
    with TensorBoardLogger(tmp_path, max_points=3) as logger:
        result = LEARNER.run(ROVERS, D(), callback=logger)
        LEARNER.run(ROVERS, D(), callback=logger)
    first_run, second_run = tmp_path.glob("*/*")
    expected = [list_points(result.traces["share"])[index] for index in (0, 2, 5)]
    assert read_scalars(first_run, "traces/share") == read_scalars(second_run, "traces/share") == expected


def test_a_failed_trial_is_counted_by_the_bar_and_not_passed_to_the_callback(tmp_path, capsys):
    reports, campaign = [], Campaign(ROVERS, {"failing": lambda batch: 1 / 0, "D": D()}, LEARNER, seeds=1)
    with ThreadPoolExecutor(1) as executor, pytest.raises(CampaignError):
        campaign.run(tmp_path, executor=executor, progress=True, callback=reports.append)
    assert {report.key.shaping for report in reports} == {"D"}
    expected = f"0:00:00 left, 1 finished, 1 failed, generation 6, G = {reports[-1].score:.4g} (D, seed 0)"
    assert expected in capsys.readouterr().err


def test_a_callback_must_be_callable(tmp_path):
    with pytest.raises(TypeError, match="callback must be a function"):
        CAMPAIGN.run(tmp_path, callback="logs")


def test_time_left_weights_each_cell_by_its_cost():
    keys = [TrialKey("rovers", shaping, "CCEA", seed) for shaping in ("cheap", "expensive") for seed in range(10)]
    estimator = TimeEstimator([SimpleNamespace(key=key, progress=0.0) for key in keys])
    assert estimator.estimate_seconds_left(1) is None
    estimator.add_slice(keys[0], 0, 1, worker_seconds=5)
    estimator.add_slice(keys[10], 0, 0.1, worker_seconds=5)
    assert estimator.estimate_seconds_left(5) == pytest.approx((9 * 5 + 9.9 * 50) / 2)  # two workers
    assert estimator.estimate_seconds_left(0.01) == pytest.approx(0.9 * 50)  # the longest trial bounds it


def test_status_watch_refreshes_until_the_campaign_ends(tmp_path, monkeypatch):
    has_started, may_continue = threading.Event(), threading.Event()

    def pause(progress):
        has_started.set()
        assert may_continue.wait(60)

    with ThreadPoolExecutor(1) as driver_thread, ThreadPoolExecutor(1) as executor:
        future = driver_thread.submit(CAMPAIGN.run, tmp_path, executor=executor, slice_seconds=0, callback=pause)
        assert has_started.wait(60)
        monkeypatch.setattr(cli, "time", SimpleNamespace(sleep=lambda seconds: (may_continue.set(), future.result())))
        output = get_status_output(tmp_path, "--watch")
    assert re.findall(r"(\d) of 4 trials finished", output) == ["0", "4"]


def test_the_file_of_a_killed_driver_does_not_count_as_running(tmp_path):
    contents = []
    run_until_call(CAMPAIGN, tmp_path, 2, lambda progress: contents.append((tmp_path / "running.json").read_bytes()))
    (tmp_path / "running.json").write_bytes(contents[-1])
    output = get_status_output(tmp_path)
    assert "Unfinished trials:" in output and "Running" not in output


@pytest.fixture(scope="module")
def partial_results(tmp_path_factory):
    """Seed 0 is finished for both methods, and seed 1 has started."""
    run_until_call(CAMPAIGN, directory := tmp_path_factory.mktemp("partial"), 18)
    results = Results.load(directory)
    assert results.progress() == "2 of 4 trials finished, 2 partial"
    return results


def test_unfinished_trials_are_separate_lines_outside_the_bands(partial_results):
    figure = partial_results.plot_curves(trace="score")
    lines, finished_lines = (
        figure.axes[0].lines,
        partial_results.select(seed=0).plot_curves(trace="score").axes[0].lines,
    )
    for index, method in enumerate(["G", "D"]):
        np.testing.assert_array_equal(lines[index].get_xydata(), finished_lines[index].get_xydata())
        np.testing.assert_array_equal(lines[2 + index].get_ydata(), partial_results.result(method=method, seed=1).curve)
        assert lines[2 + index].get_color() == lines[index].get_color()
    assert figure.legends[0].get_texts()[-1].get_text() == "unfinished trial"


def test_the_report_lists_unfinished_trials_and_animates_one_episode(partial_results):
    page = partial_results.report().read_text()
    assert "<h2>Unfinished trials</h2>" in page
    captions = re.findall(r'background: (#\w+)"></span>(\w+): the team of seed (\d)', page)
    colours = [to_hex(line.get_color()).upper() for line in partial_results.plot_curves().axes[0].lines]
    assert captions == [(colours[0], "G", "0"), (colours[1], "D", "0")]


def test_the_report_of_a_sweep_works_at_every_stage(tmp_path):
    campaign = Campaign(ccea.sweep(ROVERS, coupling=[1, 2]), [G(), D()], LEARNER.replace(generations=2), seeds=1)
    for call_count in (1, 1):
        run_until_call(campaign, tmp_path, call_count)
        assert "data:image/png" in Results.load(tmp_path).report().read_text()


def test_a_relabelled_method_keeps_its_colour_after_select(partial_results):
    results = partial_results.relabel()
    expected = results.plot_curves().axes[0].lines[1].get_color()
    assert results.select(method="D").plot_curves().axes[0].lines[0].get_color() == expected


@pytest.mark.parametrize("interrupt_count", [1, 2])
def test_an_interrupted_run_keeps_its_completed_generations(interrupt_count, default_sigint_handler):
    class InterruptingShaping(D):
        def fitness(self, batch):
            while batch.generation == 3 and remaining_signals:
                signal.raise_signal(remaining_signals.pop())
            return super().fitness(batch)

    remaining_signals = [signal.SIGINT] * interrupt_count
    with pytest.raises(KeyboardInterrupt):
        LEARNER.run(ROVERS, InterruptingShaping())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if interrupt_count == 2:
        with pytest.raises(LookupError, match="no interrupted run"):
            ccea.get_interrupted_result()
        return
    actual, expected = ccea.get_interrupted_result(), LEARNER.replace(generations=4).run(ROVERS, D())
    np.testing.assert_equal(vars(actual) | {"seconds": 0}, vars(expected) | {"seconds": 0})


def test_an_interrupted_campaign_keeps_its_results(tmp_path):
    run_until_call(CAMPAIGN, tmp_path, 3, error_type=KeyboardInterrupt)
    assert len(ccea.get_interrupted_result().curves) == 3


def test_a_result_plots_its_curve_and_traces():
    result = LEARNER.run(ROVERS, D())
    (line,) = result.plot("rollouts").axes[0].lines
    np.testing.assert_array_equal(line.get_xydata().T, [result.rollouts, result.curve])
    assert len(result.plot(trace="credit").axes[0].lines) == result.traces["credit"][0].size
    with pytest.raises(ValueError, match="trace must be one of"):
        result.plot(trace="loss")


def test_animations_keep_the_exact_colours_of_large_areas(partial_results):
    def list_main_colours(method):
        gif = partial_results.replay(method=method, seed=0).animate(frames=2).gif
        return [colour for _, colour in sorted(Image.open(io.BytesIO(gif)).convert("RGB").getcolors())[-3:]]

    colours = list_main_colours("G")
    assert colours == list_main_colours("D") and (255, 255, 255) in colours
    assert all(red == green == blue for red, green, blue in colours)  # the discs of POIs are grey


def test_an_animation_needs_no_path_and_accepts_a_drawing_function(partial_results, tmp_path):
    episode, path_lengths = partial_results.replay(), []

    def draw_overlay(axes, scene):
        episode.domain.draw(axes, scene)
        path_lengths.append(len(scene.path))

    animation = episode.animate(frames=3, draw=draw_overlay)
    assert path_lengths == [9, 1, 5, 9]  # the whole episode fixes the layout, and then each frame is drawn
    inline_gif = base64.b64decode(re.search(r'base64,(.*?)"', animation._repr_html_())[1])
    assert Image.open(io.BytesIO(inline_gif)).n_frames == 3
    assert episode.animate(tmp_path / "episode.gif", frames=3).read_bytes() == inline_gif
