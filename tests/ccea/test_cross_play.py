"""`Results.cross_play`."""

import numpy as np
import pytest

import ccea
from ccea.analysis.cross_play import group_seeds
from ccea.analysis.method_paragraph import compose_method_paragraph
from ccea.tables.statistics import estimate_interval
from domains import ConstantAction, RoverDomain
from fitness_shaping import G

ROVERS = RoverDomain(rovers=4, pois=4, size=14, steps=8)
LEARNER = ccea.CCEA(generations=3, population=8)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    campaign = ccea.Campaign(ROVERS, G(), LEARNER, 5, {"idle": ConstantAction()})
    return campaign.run(tmp_path_factory.mktemp("results"), workers=1)


def test_seeds_are_grouped_in_pairs():
    assert group_seeds([9, 2, 4, 7, 3]) == {2: 2, 3: 2, 4: 4, 7: 4, 9: 4}
    assert group_seeds([5]) == {5: 5}


@pytest.mark.parametrize(("seed", "source_seeds"), [(0, [0, 1, 0, 1]), (1, [1, 0, 1, 0]), (3, [3, 4, 2, 3])])
def test_members_alternate_between_the_seeds_of_a_group(results, seed, source_seeds):
    actual = results.cross_play().result(method="G", seed=seed)
    expected = [
        results.result(method="G", seed=source).team.genomes[index] for index, source in enumerate(source_seeds)
    ]
    np.testing.assert_array_equal(actual.team.genomes, expected)
    assert actual.score == ccea.rollout(ROVERS, actual.team, seed=seed).score


def test_a_group_is_one_observation(results):
    mixed = results.cross_play()
    scores = mixed.select(method="G").final["score"]
    expected = estimate_interval(np.array([scores[:2].mean(), scores[2:].mean()]))
    for tested in (mixed, mixed.evaluate(ROVERS)):
        table = tested.compare()
        assert table["seeds"].tolist() == [2, 2]
        np.testing.assert_allclose(table.loc[0, ["mean", "low", "high"]].tolist(), expected)


def test_report_says_that_teams_are_mixed(results, tmp_path):
    page = results.select(method="G").cross_play().report(tmp_path / "report.html").read_text()
    assert page.count("Scores are those of cross-play") == 2
    assert "cross-play" not in compose_method_paragraph(results.evaluate(ROVERS))


def test_one_seed_is_refused(results):
    with pytest.raises(ValueError, match="two finished seeds"):
        results.select(seed=0).cross_play()


def test_a_map_per_seed_is_refused_unless_all_members_get_new_maps(results, tmp_path):
    map_per_seed = ROVERS.replace(layout_seed="trial")
    trained = ccea.Campaign(map_per_seed, G(), LEARNER, 2).run(tmp_path, workers=1)
    for domains in (None, map_per_seed.replace(steps=9)):
        with pytest.raises(ValueError, match="map per seed"):
            trained.cross_play(domains)
    assert trained.cross_play(map_per_seed.replace(randomize=True)).final["score"].notna().all()
    assert results.cross_play(map_per_seed).final["score"].notna().all()
