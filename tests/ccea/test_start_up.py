"""A campaign's start-up: a cold cache is filled once, and a warm one needs no warm-up."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ccea import CCEA, Campaign, sweep
from ccea.campaign import pool, warm_up
from ccea.campaign.worker import WarmUpTask
from domains import RoverDomain
from fitness_shaping import D, G
from tests.factories import run_python

SCRIPT = """
import logging, multiprocessing, sys
from ccea import CCEA, Campaign
from domains import RoverDomain
from fitness_shaping import D, G

multiprocessing.set_start_method(sys.argv[1])
logging.getLogger("ccea.compile").setLevel(logging.DEBUG)
logging.basicConfig(format="%(message)s")
Campaign(RoverDomain(rovers=3, steps=5), [G(), D()], CCEA(generations=2), 2).run("out", workers=2)
"""


def test_each_combination_of_code_is_warmed_up_once(tmp_path, monkeypatch):
    warmed_shapings = []

    def record_submission(self, function, task):
        if isinstance(task, WarmUpTask):
            warmed_shapings.append(task.key.shaping)
        return executor.submit(function, task)

    monkeypatch.setattr(warm_up, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(pool.LocalPool, "submit", record_submission)
    rovers, learner = RoverDomain(rovers=3, steps=5), CCEA(generations=2, population=8)
    with ThreadPoolExecutor(1) as executor:
        Campaign(sweep(rovers, coupling=[1, 2]), G(), learner, seeds=2).run(tmp_path / "first", workers=2)
        Campaign(rovers.replace(steps=6), [G(), D()], learner, seeds=2).run(tmp_path / "second", workers=2)
    assert warmed_shapings == ["G", "D"]


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_no_worker_compiles_during_a_trial(start_method, tmp_path):
    process = run_python("-c", SCRIPT, start_method, cwd=tmp_path, CCEA_CACHE_DIR=tmp_path / "cache")
    compiled_in_trials = Counter(re.findall(r"compiling (\w+)", process.stderr))  # a warm-up's records are dropped
    assert set(compiled_in_trials) <= {"_return_zero"}
    assert len(list(tmp_path.glob("cache/compiled-*"))) == 2
