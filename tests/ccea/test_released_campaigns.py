"""Campaigns of release 0.2.0 whose settings have since changed their default, or are now refused."""

import shutil

import numpy as np
import pytest

from ccea import CCEA, Campaign, QLearning, Results, sweep
from domains import Beach
from fitness_shaping import PBRS, DRiP
from tests.factories import ROOT, assert_matches_direct_runs

SAMPLES = ROOT / "tests/data/v2"
BEACH, EVOLUTION = Beach(agents=2, minority=0.5), CCEA(population=4, hidden=(), generations=6)


@pytest.mark.parametrize(
    ("methods", "learners"),
    [([PBRS(), DRiP(weight=2)], [EVOLUTION, QLearning(generations=6)]), (sweep(PBRS(), anneal=[500]), EVOLUTION)],
    ids=["default", "swept"],
)
def test_campaign_with_the_earlier_default_of_anneal_resumes(methods, learners, tmp_path, caplog):
    directory = shutil.copytree(SAMPLES / "potentials/campaign", tmp_path / "campaign")
    campaign = Campaign(BEACH, methods, learners, seeds=1)
    assert_matches_direct_runs(campaign, campaign.run(directory, workers=1, progress=False))
    assert Results.load(directory).progress() == "5 of 5 trials finished" and not caplog.records


def test_campaign_whose_domain_is_now_refused_keeps_its_tables_and_teams():
    results = Results.load(SAMPLES / "refused_domain/campaign")
    assert len(results.compare()) == 2 and len(results.curves) == 6
    assert results.result(shaping="D").team.act(np.ones((2, 12))).shape == (2, 2)
    with pytest.raises(ValueError, match="'early' can never count"):
        results.replay(shaping="D")
