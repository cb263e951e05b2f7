"""Sample files of every storage format load, run and resume."""

import shutil
from pathlib import Path

import pytest

import ccea
import domains
import fitness_shaping
from domains import RoverDomain
from tests.factories import assert_matches_direct_runs

DATA_DIRECTORY = Path(__file__).parent / "data"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_stored_teams_load_and_run(version):
    networks, tables = (ccea.Team.load(DATA_DIRECTORY / version / name) for name in ("networks.npz", "tables.npz"))
    assert networks.forms[0].inputs == {"v1": "raw", "v2": "log"}[version]
    assert ccea.rollout(RoverDomain(rovers=2, size=10, steps=5), networks).score > 5
    assert ccea.rollout(domains.Beach(agents=4), tables).score > 2


def make_stored_campaign(generations):
    budget = {"generations": generations}
    learners = [
        ccea.CCEA(population=4, hidden=(), survival=0.5, mutation="gaussian", **budget),
        ccea.QLearning(**budget),
        ccea.DQN(hidden=(), memory=4, batch=2, **budget),
    ]
    return ccea.Campaign(domains.Beach(agents=2, minority=0.5), fitness_shaping.D(), learners, seeds=1)


def test_stored_attention_team_loads_and_runs():
    team = ccea.Team.load(DATA_DIRECTORY / "v3" / "attention.npz")
    assert ccea.evaluate(domains.SimpleSpread(), [team], episodes=256).scores[0] > -28


def test_stored_campaign_loads_and_resumes(tmp_path, caplog):
    """`test_migration.py` covers the earlier formats."""
    output_directory = shutil.copytree(DATA_DIRECTORY / "v3" / "campaign", tmp_path / "campaign")
    results = ccea.Results.load(output_directory)
    assert results.progress() == "3 of 3 trials finished" and results.replay().score == results.final["score"].max()
    assert_matches_direct_runs(make_stored_campaign(5), make_stored_campaign(5).run(output_directory))
    assert not caplog.records
