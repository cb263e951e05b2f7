"""A run uses the number of threads with which it is fastest, and its result does not depend on that number."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ccea import CCEA
from ccea.learners.evolution.updates import parallel
from ccea.rollouts import threads
from ccea.rollouts.threads import ThreadScheduler
from domains import RoverDomain
from fitness_shaping import D

ROVERS = RoverDomain(rovers=5, steps=5)


def simulate_calls(scheduler, compute_seconds, call_count):
    """Return the total duration of calls that take `compute_seconds(thread_count)` plus up to 10% of noise."""
    total_seconds = 0.0
    for noise in np.random.default_rng(0).uniform(1, 1.1, call_count):
        seconds = compute_seconds(scheduler.thread_count)
        scheduler.record_seconds(seconds * noise)
        total_seconds += seconds
    return total_seconds


@pytest.mark.parametrize("max_threads", [2, 3, 16])
@pytest.mark.parametrize("thread_seconds", [0.0001, 0.01, 0.05, 1.0])
def test_the_scheduler_is_within_a_tenth_of_the_best_fixed_count(max_threads, thread_seconds):
    def compute_seconds(thread_count):
        return 1 / thread_count + thread_seconds * thread_count

    best_seconds = min(map(compute_seconds, range(1, max_threads + 1)))
    assert simulate_calls(ThreadScheduler(max_threads), compute_seconds, 1000) < 1.1 * 1000 * best_seconds


def test_the_scheduler_returns_to_more_threads_when_they_become_faster():
    scheduler = ThreadScheduler(16)
    simulate_calls(scheduler, lambda thread_count: thread_count, 100)
    simulate_calls(scheduler, lambda thread_count: 1 / thread_count, 600)
    assert simulate_calls(scheduler, lambda thread_count: 1 / thread_count, 100) < 1.1 * 100 / 16


@pytest.mark.parametrize("failing_thread", [0, 1])
def test_an_error_is_raised_after_all_threads_have_finished(failing_thread):
    finished_threads = []

    def work(thread):
        if thread == failing_thread:
            raise ZeroDivisionError
        threading.Event().wait(0.05)
        finished_threads.append(thread)

    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(ZeroDivisionError):
            ThreadScheduler(3).run(pool, work)
        assert len(finished_threads) == 2


def test_a_run_on_one_core_starts_no_thread(monkeypatch):
    monkeypatch.setattr(threads, "count_usable_cores", lambda: 1)
    thread_counts, initial_count = [], threading.active_count()
    CCEA(generations=2).run(ROVERS, D(), threads=16, callback=lambda _: thread_counts.append(threading.active_count()))
    assert max(thread_counts) <= initial_count


@pytest.mark.parametrize("update", ["genetic", "es"])
def test_the_result_is_the_same_while_the_thread_count_changes(update, monkeypatch):
    learner, rng = CCEA(generations=12, population=100, update=update), np.random.default_rng(0)
    expected = learner.run(ROVERS, D())

    def select_random_count(scheduler, seconds):
        scheduler.thread_count = int(rng.integers(scheduler.max_threads)) + 1

    monkeypatch.setattr(threads, "count_usable_cores", lambda: 16)
    monkeypatch.setattr(parallel, "MIN_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(ThreadScheduler, "record_seconds", select_random_count)
    actual = learner.run(ROVERS, D(), threads=16)
    assert actual.last_team == expected.last_team
    np.testing.assert_array_equal(actual.curve, expected.curve)
