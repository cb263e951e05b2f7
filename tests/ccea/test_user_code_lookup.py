"""`Results.load` finds users' domains by name, and detects edits."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ccea import CCEA, Campaign, Results
from domains import NumpyDomain
from domains.code_lookup import find_subclasses
from domains.settings import Settings
from tests.factories import run_notebook_cell, run_python

SOURCE = """
import numpy as np
from domains import RoverDomain

class ScaledRovers(RoverDomain):
    scales: np.ndarray

    def combine(self, scores):
        return 2 * self.scales.sum() * super().combine(scores)
"""
LEARNER = CCEA(generations=2, population=4, test_episodes=4, validation_episodes=4)
step_length = 0.5


def reset_walkers(rng):
    return np.zeros((2, 2))


def observe_walkers(state):
    return state


def move_walkers(state, actions, rng):
    return state + step_length * actions


def score_walkers(path, presence):
    return float(presence @ path[-1, :, 0])


def run_and_load(domain, directory):
    with ThreadPoolExecutor(1) as executor:
        Campaign({"task": domain}, learners=LEARNER, seeds=2).run(directory, executor=executor)
    return Results.load(directory)


@pytest.fixture(scope="module")
def stored_directory(tmp_path_factory):
    """A campaign whose domain class exists only in another process."""
    directory = tmp_path_factory.mktemp("user_domain")
    (directory / "scaled_rovers.py").write_text(SOURCE)
    script = """
from ccea import CCEA, Campaign
from scaled_rovers import ScaledRovers
domain = ScaledRovers(scales=[1.0, 0.5], rovers=3, pois=3, size=12, steps=8)
Campaign({"task": domain}, learners=CCEA(generations=2, population=4), seeds=2).run("out", workers=1)
"""
    run_python("-c", script, cwd=directory)
    return directory


@pytest.fixture
def results(stored_directory):
    """The stored results, with the lookup restricted to the classes that the test defines."""
    for cls in find_subclasses(Settings, "ScaledRovers"):
        cls.__name__ = "DefinedByAnotherTest"
    return Results.load(stored_directory / "out")


def test_a_domain_that_is_not_imported_is_named(results):
    with pytest.raises(LookupError, match="ScaledRovers is user-defined code"):
        results.replay()
    assert "No animations: ScaledRovers" in results.report().read_text()


def test_an_imported_domain_serves_replay_cross_play_and_the_report(results, caplog):
    domain_class = run_notebook_cell(SOURCE)["ScaledRovers"]
    edited_class = run_notebook_cell(SOURCE.replace("2 *", "3 *"))["ScaledRovers"]
    assert type(results.domain("task")) is domain_class is not edited_class
    assert results.replay().score == pytest.approx(results.final["score"].max())
    assert results.cross_play().progress() == "2 of 2 trials finished"
    assert "data:image/gif" in results.report().read_text()
    assert not caplog.records


def test_an_edit_that_changes_the_score_is_refused(results):
    namespace = run_notebook_cell(SOURCE.replace("2 *", "3 *"))
    for call in (results.replay, results.cross_play):
        with pytest.raises(LookupError, match="changed after the campaign ran.*its team's score was"):
            call()
    del namespace


def test_an_edit_that_keeps_the_score_logs_a_warning(results, caplog):
    namespace = run_notebook_cell(SOURCE.replace("2 *", "2.0 *"))
    assert type(results.domain("task")) is namespace["ScaledRovers"]
    assert "was edited after the campaign ran" in caplog.text


def test_the_command_line_imports_a_module(stored_directory):
    arguments = "-m", "ccea", "replay", "out", "--import", "scaled_rovers", "--out", "paths.png"
    process = run_python(*arguments, cwd=stored_directory)
    assert "G = " in process.stdout and not process.stderr


def test_the_functions_of_a_numpy_domain_are_found_and_checked(tmp_path, monkeypatch):
    functions = {"reset": reset_walkers, "observe": observe_walkers, "step": move_walkers, "score": score_walkers}
    domain = NumpyDomain(**functions, steps=3, outputs=2)
    results = run_and_load(domain, tmp_path)
    assert results.domain("task") == domain
    monkeypatch.setattr(sys.modules[__name__], "step_length", 0.25)
    with pytest.raises(LookupError, match="changed after the campaign ran"):
        results.replay()
