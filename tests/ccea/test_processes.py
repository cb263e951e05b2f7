"""Campaigns in real processes: start methods, signals, dead workers and Dask."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from ccea import CCEA, Campaign, Results
from ccea.campaign.worker import TrainingTask
from domains import RoverDomain
from fitness_shaping import D, G
from tests.factories import ROOT, assert_matches_direct_runs, run_python

# As in a notebook, the method exists only in `__main__`; and the script has no main guard.
SCRIPT = """
import logging, multiprocessing, signal, sys, time
from ccea import CCEA, Campaign
from domains import RoverDomain
from fitness_shaping import D

class LoggingShaping(D):
    def fitness(self, batch):
        time.sleep(DELAY_SECONDS)
        if batch.generation == 1 and len(batch.score) > 16:  # not in the row check's small batches
            logging.getLogger("user").warning("message from %s", "a worker")
        return super().fitness(batch)

DELAY_SECONDS, GENERATIONS = float(sys.argv[2]), int(sys.argv[3])
multiprocessing.set_start_method(sys.argv[1])
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell turns it off for background jobs
campaign = Campaign(RoverDomain(rovers=3, steps=9), {"D": LoggingShaping()}, CCEA(generations=GENERATIONS), 4)
campaign.run("out", workers=2, slice_seconds=0.01)
"""


def make_reference_campaign(generations):
    return Campaign(RoverDomain(rovers=3, steps=9), D(), CCEA(generations=generations), 4)


def start_driver(directory, *arguments):
    (directory / "script.py").write_text(SCRIPT)
    command, environment = [sys.executable, "script.py", *map(str, arguments)], os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL, start_new_session=True)


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def get_latest_checkpoint_time(directory):
    return max((path.stat().st_mtime_ns for path in directory.glob("out/checkpoints/*/*.npz")), default=0)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
@pytest.mark.slow
def test_every_start_method_runs_and_forwards_logs(start_method, tmp_path):
    process = run_python("-c", SCRIPT, start_method, 0, 20, cwd=tmp_path)
    messages = process.stderr.splitlines()  # the check for row independence may repeat a call of fitness
    assert set(messages) == {"message from a worker"} and len(messages) >= 4
    assert (tmp_path / "out" / "campaign.log").read_text().count("user: message from a worker") == len(messages)
    assert_matches_direct_runs(make_reference_campaign(20), Results.load(tmp_path / "out"))


@pytest.mark.slow
def test_campaign_stops_on_a_signal_and_resumes_exactly(tmp_path):
    rng, kill_count = np.random.default_rng(0), int(os.environ.get("CCEA_TEST_KILLS", 3))
    generations = 40 * (kill_count + 2)
    for signal_number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGKILL] * kill_count:
        previous_time, driver = get_latest_checkpoint_time(tmp_path), start_driver(tmp_path, "fork", 0.004, generations)
        wait_until(lambda previous_time=previous_time: get_latest_checkpoint_time(tmp_path) > previous_time)
        time.sleep(rng.uniform(0, 0.2))
        workers = psutil.Process(driver.pid).children(recursive=True)
        (os.killpg if signal_number == signal.SIGINT else os.kill)(
            driver.pid, signal_number
        )  # a terminal signals the whole group
        assert driver.wait(2) != 0 and len(workers) == 2
        wait_until(lambda workers=workers: all(map(has_exited, workers)), 2)
    assert "partial" in Results.load(tmp_path / "out").progress()
    previous_time, driver = get_latest_checkpoint_time(tmp_path), start_driver(tmp_path, "fork", 0.004, generations)
    wait_until(lambda: get_latest_checkpoint_time(tmp_path) > previous_time)
    psutil.Process(driver.pid).children()[0].kill()
    assert driver.wait(120) == 0
    assert "was lost, and runs again" in (tmp_path / "out" / "campaign.log").read_text()
    assert_matches_direct_runs(make_reference_campaign(generations), Results.load(tmp_path / "out"))


@pytest.mark.slow
def test_dask_gives_the_same_results_even_if_a_worker_dies(tmp_path, caplog):
    from distributed import Client, LocalCluster

    class LoggingShaping(G):
        def fitness(self, batch):
            import logging

            if batch.generation == 1:
                logging.getLogger("user").warning("message from %s", "a worker")
            time.sleep(0.002)
            return super().fitness(batch)

    campaign = Campaign(RoverDomain(rovers=3, steps=9), [D(), LoggingShaping()], CCEA(generations=150), 3)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path / "dask", **options) as cluster,
        Client(cluster) as client,
    ):
        killed_worker = psutil.Process(next(iter(client.run(os.getpid).values())))
        kill_thread = threading.Thread(
            target=lambda: (wait_until(lambda: get_latest_checkpoint_time(tmp_path)), killed_worker.kill()), daemon=True
        )
        kill_thread.start()
        results = campaign.run(tmp_path / "out", executor=client.get_executor(), slice_seconds=0.05)
        kill_thread.join()
        assert has_exited(killed_worker)
    assert caplog.text.count("message from a worker") >= 3
    assert_matches_direct_runs(campaign, results)


def test_dask_tasks_are_unique_and_a_lost_scheduler_raises(tmp_path):
    from dask.tokenize import tokenize
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    campaign = Campaign(RoverDomain(rovers=3, steps=9), D(), CCEA(generations=10**7), 2)
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", local_directory=tmp_path / "dask", **options
    ) as cluster:
        client = Client(cluster.scheduler_address, timeout=2)
        first_task = TrainingTask(None, b"", {}, None, 0)
        assert len({tokenize(task) for task in (first_task, TrainingTask(None, b"", {}, None, 0))}) == 2
        close_thread = threading.Thread(
            target=lambda: (wait_until(lambda: get_latest_checkpoint_time(tmp_path)), cluster.close())
        )
        close_thread.start()
        with pytest.raises(ConnectionError, match="scheduler is lost"):
            campaign.run(tmp_path / "out", executor=client.get_executor(), slice_seconds=0.05)
        close_thread.join()
        client.close()
    assert not Results.load(tmp_path / "out").failures
