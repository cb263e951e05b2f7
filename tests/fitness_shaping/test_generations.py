"""Methods that see a whole generation, combinations of methods, and their reproducibility."""

import numpy as np
import pytest

import ccea
from ccea import CCEA, DQN, Dense
from domains import Beach, ConstantAction, RandomActions, RoverDomain
from domains.settings import rebuild_value
from fitness_shaping import (
    CLEAN,
    ApproxD,
    CaP,
    Combination,
    D,
    Dpp,
    FadingDpp,
    FitnessCritic,
    G,
    Novelty,
    Ranked,
    Schedule,
    Shaping,
    Standardised,
    WeightedSum,
)
from tests.factories import assert_matches_direct_runs

ROVERS = RoverDomain(rovers=3, steps=6, size=12)
NOISY_ROVERS = ROVERS.replace(randomize=True, poi_kinds=["rock", "ice"] * 4)
GENOMES = np.random.default_rng(0).normal(size=(40, 3, 18))


def compute_fitness(method, generation=0, **options):
    return ccea.evaluate(ROVERS, GENOMES, method, policy=Dense(()), generation=generation, **options).fitness


def standardise(values):
    return (values - values.mean(0)) / values.std(0)


def get_final_positions(batch):
    return batch.get_positions(batch.steps)


def make_recording_method(calls):
    class RecordingMethod(Shaping):
        def fitness(self, batch):
            batch.note(objective=batch.objective, score=batch.score)
            return batch.score

        def transform_fitness(self, fitness, generation):
            calls.append((fitness.copy(), generation))
            return fitness + generation.random().random(fitness.shape)

    return RecordingMethod()


def test_transform_gets_all_rows_once_in_the_same_order_for_any_thread_count():
    calls, learner = [], CCEA(generations=1, population=40, episodes=2)
    teams = [learner.run(NOISY_ROVERS, make_recording_method(calls), threads=threads).team for threads in (1, 2)]
    (fitness, generation), (threaded_fitness, _) = calls
    assert teams[0] == teams[1]
    assert fitness.shape == (2 * 40 * 2, 3)
    np.testing.assert_array_equal(fitness, threaded_fitness)
    np.testing.assert_array_equal(generation.notes["score"], generation.score)
    assert generation.notes["objective"][generation.groups].tolist() == [[objective] * 40 for objective in (0, 0, 1, 1)]


def test_transform_compares_teams_of_all_architectures():
    teams = [ConstantAction(0.5), ccea.Team.of(Dense(()), GENOMES[0], ROVERS), RandomActions(), ConstantAction()]
    evaluation = ccea.evaluate(ROVERS, teams, Standardised(G()), episodes=3)
    assert np.corrcoef(evaluation.scores, evaluation.fitness[:, 0])[0, 1] == pytest.approx(1)
    assert evaluation.fitness.mean() == pytest.approx(0, abs=1e-6)


def test_error_of_a_row_dependent_method_names_transform_fitness():
    with pytest.raises(ValueError, match="transform_fitness"):
        compute_fitness(lambda batch: batch.score - batch.score.mean())


def test_ranks_follow_the_formula_with_ties():
    values = compute_fitness(lambda batch: np.round(D().fitness(batch) / 4))
    expected = np.sign(values[:, None] - values).sum(1) / (2 * 39)
    actual = compute_fitness(Ranked(lambda batch: np.round(D().fitness(batch) / 4)))
    assert len(np.unique(values[:, 0])) < 40
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_ranks_do_not_hide_nan():
    with pytest.raises(ValueError, match=r"must be finite.*got nan"):
        compute_fitness(Ranked(lambda batch: batch.score * np.nan))


def test_weighted_sum_transforms_each_part_separately():
    actual = compute_fitness(WeightedSum([(2, Standardised(D())), (-0.5, G())]))
    np.testing.assert_allclose(actual, 2 * standardise(compute_fitness(D())) - compute_fitness(G()) / 2, atol=1e-4)


def test_term_of_a_subclass_survives_the_transforms_of_its_parts():
    class WithBonus(Combination):
        method: Shaping = Ranked(D())

        def fitness(self, batch):
            return super().fitness(batch) + batch.score[:, None]

    expected = compute_fitness(Ranked(D())) + compute_fitness(G())
    np.testing.assert_allclose(compute_fitness(WithBonus()), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("interpolation", "weights"), [("linear", [1, 1, 1, 0.75, 0, 0]), ("step", [1, 1, 1, 1, 0, 0])]
)
def test_schedule_weights(interpolation, weights):
    schedule = Schedule([(2, D()), (4, D()), (8, G())], interpolation=interpolation)
    for generation, weight in zip([0, 3, 4, 5, 8, 99], weights, strict=True):
        expected = weight * compute_fitness(D()) + (1 - weight) * compute_fitness(G())
        np.testing.assert_allclose(compute_fitness(schedule, generation), expected, rtol=1e-6)


def test_part_without_weight_costs_no_rollouts():
    method = Schedule([(0, D(resimulate=True)), (2, G())])
    assert np.diff(CCEA(generations=4, population=8).run(ROVERS, method).rollouts, prepend=0).tolist() == [32, 32, 8, 8]


@pytest.mark.parametrize(("generation", "weight"), [(0, 1), (50, 0.75), (200, 0)])
def test_fading_dpp_follows_its_formula(generation, weight):
    expected = weight * standardise(compute_fitness(Dpp())) + (1 - weight) * standardise(compute_fitness(G()))
    np.testing.assert_allclose(compute_fitness(FadingDpp(), generation), expected, atol=1e-5)


def test_step_rewards_of_a_combination_equal_those_of_its_part():
    learner = DQN(generations=6, hidden=(4,), batch=2)
    expected = learner.run(Beach(agents=3), ApproxD())
    actual = learner.run(Beach(agents=3), WeightedSum([(0.5, ApproxD()), (0.5, ApproxD())]))
    assert actual.last_team == expected.last_team
    np.testing.assert_array_equal(actual.memory["ApproxD 2/moments"], expected.memory["moments"])


def test_combination_has_the_traits_of_its_parts():
    assert WeightedSum([(1, G()), (1, CLEAN())]).explorers(3).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="does not suit evolution"):
        CCEA().check(ROVERS, Ranked(CaP()))
    with pytest.raises(ValueError, match="sharing='policy'"):
        CCEA(sharing="policy").check(ROVERS, Novelty(D()))
    CCEA(sharing="policy", generations=1).run(ROVERS, Novelty(G()))


def test_stages_must_increase():
    with pytest.raises(ValueError, match=r"must increase; got \[5, 5\]"):
        Schedule([(5, G()), (5, D())])


@pytest.mark.parametrize("is_per_agent", [True, False])
def test_novelty_matches_a_brute_force_reference(is_per_agent):
    paths = []
    compute_fitness(lambda batch: paths.append(get_final_positions(batch)) or batch.score)
    behaviours = (paths[0] if is_per_agent else paths[0].reshape(40, 1, 6)).astype(float)
    archive = np.random.default_rng(0).uniform(0, 12, (9, *behaviours.shape[1:])).astype(np.float32)
    distances = np.linalg.norm(behaviours[:, None] - np.concatenate([behaviours, archive]), axis=-1)
    expected = standardise(compute_fitness(D())) + 2 * standardise(np.sort(distances, 1)[:, 1:6].mean(1))

    behaviour = None if is_per_agent else lambda batch: get_final_positions(batch).reshape(-1, 6)
    method, memory = Novelty(D(), weight=2, neighbours=5, behaviour=behaviour, archive_size=10), {"archive": archive}
    np.testing.assert_allclose(compute_fitness(method, memory=memory), expected, atol=1e-4)
    np.testing.assert_array_equal(memory["archive"], [*archive[3:], *behaviours[5::10]])


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [(lambda batch: batch.positions, "must return"), (lambda batch: batch.score * np.nan, "must be finite")],
)
def test_invalid_behaviour_is_rejected(behaviour, message):
    with pytest.raises(ValueError, match=f"behaviour {message}"):
        compute_fitness(Novelty(behaviour=behaviour))


NEW_METHODS = [
    FitnessCritic(),
    FitnessCritic(shared=True, aggregation="max", hidden=(5, 4)),
    Novelty(D(), archive_size=6),
    Ranked(D()),
    Standardised(D()),
    FadingDpp(fade=2),
    WeightedSum([(1, Novelty(FitnessCritic())), (2, Ranked(ApproxD()))]),
    Schedule([(1, CLEAN()), (3, FitnessCritic())]),
]


@pytest.mark.parametrize("method", NEW_METHODS, ids=lambda method: method.label)
def test_same_bits_for_two_threads_and_after_a_resume(method, tmp_path):
    learner = CCEA(generations=4, population=40, validation_episodes=2, test_episodes=2)
    first, second = (learner.run(NOISY_ROVERS, method, threads=threads) for threads in (1, 2))
    np.testing.assert_equal(
        (first.last_team, first.memory, first.traces), (second.last_team, second.memory, second.traces)
    )
    campaign = ccea.Campaign(NOISY_ROVERS, method, learner, seeds=1)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, slice_seconds=0, workers=1))
    assert rebuild_value(method.describe()) == method
