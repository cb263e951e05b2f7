"""`tune` tries distinct, valid candidates at equal cost."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy import stats

from ccea import CCEA, EvolutionStrategy, Method, Results, tune
from ccea.campaign.candidates import generate_candidates
from domains import RoverDomain
from fitness_shaping import PBRS, G
from tests.factories import make_random_team

ROVERS = RoverDomain(rovers=3, pois=3, size=12, steps=8)
LEARNER = CCEA(rollouts=64, population=8)


def list_candidates(space, count=16, learner=LEARNER, shaping=None):
    method = Method(shaping or G(), learner)
    return generate_candidates({"m": method}, space, count, lambda method: None)["m"]


def list_learners(*arguments, **options):
    return [method.learner for method in list_candidates(*arguments, **options).values()]


def run_tuning(directory, learner, space, domain=ROVERS, **options):
    with ThreadPoolExecutor(1) as executor:
        return tune(domain, G(), learner, space, directory, seeds=1, executor=executor, **options)["G"]


@pytest.mark.parametrize("count", [1, 5, 16, 19, 20, 30])
def test_candidates_are_distinct_and_as_many_as_allowed(count):
    space = {"mutation_rate": [0.05, 0.1, 0.2, 0.3, 0.4], "mutation_scale": [0.1, 0.2, 0.3, 0.4]}
    learners = list_learners(space, count)
    assert len(learners) == len(set(learners)) == min(count, 20)


def test_larger_count_only_appends_candidates():
    space = {"mutation_rate": stats.uniform(0, 1), "elites": [1, 2]}
    assert list(list_candidates(space, 9).items())[:4] == list(list_candidates(space, 4).items())


def test_method_without_a_tuned_setting_gets_as_many_candidates():
    space = {"elites": list(range(1, 7)), "shaping.weight": [0.1, 0.5, 2.0]}
    assert [len(list_candidates(space, 6, CCEA(), shaping)) for shaping in (G(), PBRS())] == [6, 6]


def test_values_with_equal_text_are_all_tried():
    teams = [make_random_team(ROVERS, seed) for seed in range(3)]
    assert [learner.initial for learner in list_learners({"initial": teams})] == teams


def test_labels_of_functions_contain_no_address():
    space = {"shaping.potential": [lambda context: 0.0, lambda context: 1.0]}
    assert list(list_candidates(space, shaping=PBRS())) == [f"m: shaping.potential=<lambda> [{i}]" for i in (0, 1)]


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("mutation_rate", stats.uniform(0.999, 0.0009)),
        ("mutation_scale", stats.loguniform(1.0001, 1.0002)),
        ("population", stats.randint(1231, 1239)),
    ],
)
def test_drawn_values_are_distinct_and_inside_the_support(name, distribution):
    values = {getattr(learner, name) for learner in list_learners({name: distribution}, 8)[1:]}
    lower, upper = distribution.support()
    assert len(values) == 7 and lower <= min(values) and max(values) <= upper


def test_setting_without_effect_stays_at_its_default():
    learners = list_learners({"selection": ["truncation", "tournament"], "tournament_size": [2, 4]})
    expected = [("truncation", 2), ("tournament", 2), ("tournament", 4)]
    assert [(learner.selection, learner.tournament_size) for learner in learners] == expected
    learners = list_learners({"update": ["genetic", "es"]}, learner=LEARNER.replace(mutation_rate=0.5))
    assert [learner.mutation_rate for learner in learners] == [0.5, CCEA().mutation_rate]


def test_component_setting_applies_only_to_components_that_have_it():
    learners = list_learners({"update": ["genetic", EvolutionStrategy()], "update.sigma": [0.1, 0.2]})
    expected = ["genetic", EvolutionStrategy(sigma=0.1), EvolutionStrategy(sigma=0.2)]
    assert [learner.update for learner in learners] == expected


def test_conflicting_combination_is_skipped_and_logged(caplog):
    learners = list_learners({"update": ["genetic", "es"], "population": [8, 9]})
    assert [(learner.update, learner.population) for learner in learners] == [("genetic", 8), ("genetic", 9), ("es", 8)]
    assert "skips 1 invalid" in caplog.text


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"selection": ["truncation", "tournamnet"]}, "tournamnet"),
        ({"mutation_rate": [0.5, 2]}, "mutation_rate"),
        ({"elties": [1, 2]}, "did you mean 'elites'"),
        ({"tournament_size": [2, 4]}, "no effect in any candidate"),
        ({"update": [EvolutionStrategy()], "update.sigam": [1]}, "did you mean 'sigma'"),
        ({"update": ["es"], "population": [7, 9]}, "no valid combination"),
        ({"test_episodes": [1, 64]}, "same test episodes"),
    ],
)
def test_invalid_space_is_rejected(space, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        run_tuning(tmp_path, LEARNER, space)


def test_unequal_costs_per_generation_are_rejected_before_the_search(tmp_path):
    with pytest.raises(ValueError, match="rollouts per generation"):
        run_tuning(tmp_path, CCEA(generations=10), {"update": ["es", "genetic"]}, ROVERS.replace(randomize=True))
    assert not list(tmp_path.iterdir())


def test_generation_larger_than_the_budget_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="uses 256 rollouts"):
        run_tuning(tmp_path, LEARNER, {"population": [8, 256]})


def test_best_of_several_initial_teams_is_returned(tmp_path):
    teams = [make_random_team(ROVERS, seed) for seed in range(3)]
    tuned = run_tuning(tmp_path, LEARNER, {"initial": teams})
    assert tuned.learner.initial == teams[Results.load(tmp_path).final["score"].argmax()]
