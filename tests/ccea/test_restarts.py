"""Several starts, and restarts on stagnation."""

import pickle

import numpy as np
import pytest

import ccea
from ccea import CCEA, Dense
from domains import RoverDomain, SpeakerListener
from fitness_shaping import G


def start_search(seed, **options):
    return CCEA(policy=Dense(()), population=16, initial_scale=2, **options).start(1, 1, 1, seed=seed)


def advance(search, generations):
    """Maximise a function of the first gene with a broad peak of 1 at -1, and a peak of 2 at 2."""
    for _ in range(generations):
        genes = search.genomes[search.ask().members[:, 0], 0]
        search.tell(np.maximum(1 - np.square(genes + 1) / 4, 2 - np.square(genes - 2)))
    return search


def test_restarts_leave_a_local_optimum():
    plain, restarted = (
        [
            advance(start_search(seed, update="es", restarts=restarts), 3000).get_leading_centre()[0, 0]
            for seed in range(4)
        ]
        for restarts in (False, True)
    )
    assert min(plain) == pytest.approx(-1, abs=0.1)
    np.testing.assert_allclose(restarted, 2, atol=0.1)


def test_search_resumes_exactly_before_during_and_after_a_challenge():
    expected, search = (
        advance(start_search(1, update="es", restarts=True), 1400),
        start_search(1, update="es", restarts=True),
    )
    is_challenged = []
    for _ in range(10):
        search = pickle.loads(pickle.dumps(advance(search, 140)))
        is_challenged.append("restarts.incumbent" in search.checkpoint())
    assert 0 < sum(is_challenged) < 10 and search.generation == 1400
    np.testing.assert_equal(search.checkpoint(), expected.checkpoint())


def test_last_team_stays_trained_while_a_challenger_starts():
    trial = CCEA(generations=10**6).trial(SpeakerListener(), G(), 0)
    while "restarts.incumbent" not in trial.state():
        trial.step()
    trial.step()
    assert ccea.evaluate(SpeakerListener(), [trial.last_team], episodes=256).scores[0] > -36


def test_restarts_need_an_update_with_a_centre():
    with pytest.raises(ValueError, match="needs an update with a centre"):
        CCEA(restarts=True).run(RoverDomain())


def test_checkpoint_without_restarts_is_not_continued_with_them():
    checkpoint = advance(start_search(0, update="es"), 3).checkpoint()
    with pytest.raises(ValueError, match="restarts=False"):
        start_search(0, update="es", restarts=True).restore(checkpoint)


def test_several_starts_select_the_higher_peak():
    single, several = (
        [advance(start_search(seed, update="es", starts=starts), 900).get_leading_centre()[0, 0] for seed in range(4)]
        for starts in (1, 16)
    )
    assert min(single) == pytest.approx(-1, abs=0.1)
    np.testing.assert_allclose(several, 2, atol=0.1)


@pytest.mark.parametrize("winner", range(3))
def test_start_with_the_highest_mean_continues_and_is_not_challenged_again(winner):
    search, run_indices = start_search(0, update="es", starts=3, start_generations=4), []
    for generation in range(600):
        run_index = int(search.checkpoint()["restarts.active"][0])
        assert generation < 13 or run_index == winner
        search.tell(np.full(len(search.ask()), float(run_index == winner)))
        run_indices.append(run_index)
    assert min(np.bincount(run_indices)) == 4
    assert search.checkpoint()["restarts.challenger_count"] == 2


@pytest.mark.parametrize("restarts", [False, True])
def test_search_resumes_exactly_in_each_generation_of_several_starts(restarts):
    options = {"update": "es", "starts": 4, "start_generations": 3, "restarts": restarts}
    search = start_search(2, **options)
    for _ in range(20):
        checkpoint, search = advance(search, 1).checkpoint(), start_search(2, **options)
        search.restore(checkpoint)
    np.testing.assert_equal(search.checkpoint(), advance(start_search(2, **options), 20).checkpoint())


def test_several_starts_need_an_update_with_a_centre():
    with pytest.raises(ValueError, match="starts=3 needs an update with a centre"):
        CCEA(starts=3).run(RoverDomain())
