"""The quality of the credit: audits, and learning on domains with a known optimum."""

import numpy as np
import pytest

import ccea
import domains
from ccea import CCEA, QLearning
from domains import Beach, FlagCollection, GaussianSqueeze, RoverDomain
from domains.flags import building
from fitness_shaping import CLEAN, PBRS, ApproxD, CaP, D, G
from tests.factories import assert_matches_direct_runs
from tests.fitness_shaping.cases import compute_beach_score


def test_audit_measures_factoredness_learnability_and_cost():
    table = ccea.audit(RoverDomain(rovers=20), [G(), D(), CLEAN(), CaP()])
    assert table["factoredness"]["G"] == table["factoredness"]["CLEAN"] == 1
    assert table["learnability"]["D"] > 1.5 * table["learnability"]["G"]
    assert table["rollouts"].tolist()[:3] == [1, 1, 20] and "does not suit evolution" in table["note"]["CaP"]
    swarm = ccea.audit(
        domains.LeaderFollower(layout="lanes"), {"edited": D(resimulate=False), "resimulated": D()}, samples=32
    )
    assert (
        swarm["note"].tolist() == ["all zero", ""]
        and swarm["zero"]["edited"] == 1
        and swarm["rollouts"]["resimulated"] == 6
    )


def test_approximate_d_isolates_an_agents_effect_and_resumes(tmp_path):
    table = ccea.audit(GaussianSqueeze(agents=20, mu=10, sigma=60), [G(), ApproxD()])
    assert (
        table["factoredness"]["ApproxD"] > 0.75 and table["learnability"]["ApproxD"] > 100 * table["learnability"]["G"]
    )
    campaign = ccea.Campaign(
        Beach(agents=4, minority=0.5), ApproxD(), [CCEA(generations=4, population=40), QLearning(generations=9)], 1
    )
    results = campaign.run(tmp_path, slice_seconds=0)
    assert_matches_direct_runs(campaign, results)
    assert (
        CCEA(generations=4, population=40).run(Beach(agents=4, minority=0.5), ApproxD(), threads=2).team
        == results.result(learner="CCEA").team
    )


def test_the_small_domains_have_their_known_optima():
    optima = {
        GaussianSqueeze(): 209.080,
        GaussianSqueeze(mu=400, sigma=200): 423.033,
        Beach(): 7.357598,
        Beach(agents=50, capacity=3): 4.414673,
    }
    assert [domain.max_score for domain in optima] == pytest.approx(list(optima.values()), rel=3e-6)
    positions = np.column_stack([[0, 0, 0, 0, 3, 3], range(6)])
    assert ccea.credit(Beach(agents=6, capacity=2, minority=0.34, weights=(1, 10)), G(), [positions])[
        0
    ] == pytest.approx(compute_beach_score(positions[:, 0]) + 10 * (1 / 4 + 1 / 2) / 5)


@pytest.mark.parametrize(
    ("domain", "method"), [(GaussianSqueeze(), CLEAN()), (Beach(), D()), (FlagCollection(), PBRS(weight=0.3))], ids=str
)
def test_q_learning_reaches_the_optimum_and_its_team_saves_and_replays(domain, method, tmp_path):
    is_flag_domain = isinstance(domain, FlagCollection)
    result = (QLearning(generations=1500, learning_rate=0.5, epsilon=(0.1, 0)) if is_flag_domain else QLearning()).run(
        domain, method
    )
    assert result.score >= 0.99 * domain.max_score
    result.team.save(tmp_path / "team")
    team = ccea.Team.load(tmp_path / "team")
    episode = ccea.rollout(domain, team)
    assert team == result.team and episode.score == result.score and episode.plot().axes[0].get_legend()
    observations, actions = ccea.demonstrate(domain, team, 1)
    np.testing.assert_array_equal(team.act(observations), actions)
    if is_flag_domain:
        cells = episode.positions @ [1, building.COLUMNS]
        assert building.FREE[cells.astype(int)].all() and (cells[-1] == building.EXIT).all()
        assert (
            set(np.flatnonzero(building.FLAG_BITS)) <= set(cells.ravel())
            and abs(np.diff(episode.positions, axis=0)).sum(2).max() == 1
        )
