"""The contract tests of `Update`, for every built-in update and the tutorial's."""

import pickle

import numpy as np
import pytest
from deap import tools

import ccea
from ccea import CCEA, CMA, Campaign, Deap, Dense, Genetic, Swarm, Table
from domains import Beach, RoverDomain, underwater
from fitness_shaping import CLEAN, D, G
from tests.factories import assert_matches_direct_runs, make_random_team, read_first_example, run_notebook_cell

TUTORIAL = read_first_example("docs/tutorials/own_update.md")
UPDATES = [
    Genetic(),
    ccea.EvolutionStrategy(),
    CMA(),
    ccea.SeparableCMA(),
    Swarm(),
    Deap(crossover=tools.cxTwoPoint),
    run_notebook_cell(TUTORIAL)["CrossEntropy"](),
]
ROVERS = RoverDomain(rovers=3, pois=5, size=14, steps=10)
parametrize_updates = pytest.mark.parametrize("update", UPDATES, ids=lambda update: type(update).__name__)


def make_learner(update, **options):
    defaults = {"generations": 8, "population": 18, "hidden": (), "validation_episodes": 4}
    return CCEA(update=update, **defaults | options)


def test_suite_covers_every_built_in_update():
    exports = [getattr(ccea, name) for name in ccea.__all__]
    update_classes = {value for value in exports if isinstance(value, type) and issubclass(value, ccea.Update)}
    assert update_classes - {ccea.Update} <= set(map(type, UPDATES))


def test_tutorial_update_has_at_most_25_lines():
    assert len(TUTORIAL.splitlines()) <= 25


@parametrize_updates
def test_each_agent_maximises_its_individual_fitness(update):
    search, targets = make_learner(update, population=32).start(2, 2, 1), np.array([0.5, -0.3])
    for _ in range(200):
        losses = np.square(search.ask().act(np.ones((32, 2, 2)))[..., 0] - targets)
        search.tell(-losses, -losses.sum(1))
    np.testing.assert_allclose(search.team.act(np.ones((2, 2)))[:, 0], targets, atol=0.02)


@parametrize_updates
def test_flat_fitness_leaves_the_genes_finite(update):
    search = make_learner(update).start(2, 2, 1)
    for _ in range(300):
        search.tell(np.zeros(len(search.ask())))
    assert np.isfinite(search.genomes).all()


@parametrize_updates
@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, D()),
        ({}, CLEAN()),
        ({"sharing": "population"}, D()),
        ({"sharing": "policy"}, G()),
        ({"teams": "hall_of_fame"}, D()),
        ({"evaluations": 2, "episodes": 2}, D()),
        ({"initial": make_random_team(ROVERS, hidden=())}, G()),
    ],
    ids=str,
)
@pytest.mark.parametrize("randomize", [False, True])
def test_resumed_run_matches_threaded_run(update, options, method, randomize):
    domain, learner = ROVERS.replace(randomize=randomize), make_learner(update, **options)
    expected, trial = learner.run(domain, method, threads=2), learner.trial(domain, method, 0)
    while not trial.finished:
        trial.step()
        checkpoint, trial = pickle.dumps(trial.checkpoint()), learner.trial(domain, method, 0)
        trial.restore(pickle.loads(checkpoint))
    np.testing.assert_equal(vars(trial.result()) | {"seconds": 0}, vars(expected) | {"seconds": 0})
    assert expected.score == pytest.approx(ccea.evaluate(domain, [expected.team]).scores[0])


@parametrize_updates
def test_update_trains_tables_and_mixed_policy_forms(update):
    beach = Beach(agents=12, capacity=2, sections=3)
    for policy in (Table.of(beach), [Dense(()), Dense((3,))] * 6):
        learner = CCEA(generations=60, population=32, update=update, policy=policy, traces=["mean"])
        mean_score, negated_mean_score = (
            learner.run(beach, method).traces["mean"][-10:].mean()
            for method in (D(), lambda batch: -D().fitness(batch))
        )
        assert mean_score > 1.1 * negated_mean_score


def test_all_updates_run_in_a_multi_objective_campaign(tmp_path):
    learners = {type(update).__name__: make_learner(update, generations=3, selection="nsga2") for update in UPDATES}
    campaign = Campaign(underwater(size=12), D(), learners, seeds=1)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, slice_seconds=0))


def test_update_names_and_flat_settings_equal_update_objects():
    assert make_learner("cma").run(ROVERS).team == make_learner(CMA()).run(ROVERS).team
    assert (
        make_learner("genetic", survival=0.5).run(ROVERS).team == make_learner(Genetic(survival=0.5)).run(ROVERS).team
    )
    with pytest.raises(ValueError, match="survival"):
        CCEA(update=Genetic(), survival=0.5)


@pytest.mark.parametrize(("scale", "message"), [(0.0, None), (np.nan, "not finite"), (np.ones((2, 1, 1, 1)), "shape")])
def test_genomes_that_a_custom_update_assigns_are_validated_and_stored(scale, message):
    class ScalingUpdate(ccea.Update):
        def renew(self, populations):
            populations.genomes = populations.genomes * scale

    search = make_learner(ScalingUpdate()).start(1, 1, 1)
    if message:
        with pytest.raises(ValueError, match=message):
            search.tell(np.zeros(len(search.ask())))
    else:
        search.tell(np.zeros(len(search.ask())))
        assert not search.ask()[0].genomes.any()


def test_separable_cma_learns_the_scale_of_each_gene():
    search, scales = make_learner(ccea.SeparableCMA(), population=16).start(1, 19, 1), np.geomspace(1, 100, 20)
    for _ in range(250):
        search.tell(-np.square((search.genomes[search.ask().members[:, 0]] - 1) * scales).sum(1))
    np.testing.assert_allclose(search.team.genomes, 1, atol=0.02)
    assert np.corrcoef(np.log(search.populations[0].std(0)), np.log(scales))[0, 1] < -0.9
