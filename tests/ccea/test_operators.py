"""DEAP's operators, CMA-ES, the particle swarm, initial teams, curricula and imitation."""

import random
import re
from functools import partial

import numpy as np
import pytest
from deap import tools

import ccea
from ccea import CCEA, Campaign, Curriculum, Lesson
from domains import Beach, RoverDomain
from fitness_shaping import D
from tests.factories import ROOT, assert_matches_direct_runs, make_random_team

ROVERS = RoverDomain(rovers=3, size=12, steps=8)
SELECTIONS = [
    tools.selBest,
    tools.selRandom,
    tools.selRoulette,
    tools.selStochasticUniversalSampling,
    partial(tools.selTournament, tournsize=3),
    tools.selTournamentDCD,
    tools.selNSGA2,
    tools.selSPEA2,
    tools.selLexicase,
]
CROSSOVERS = [
    tools.cxOnePoint,
    tools.cxTwoPoint,
    partial(tools.cxUniform, indpb=0.5),
    tools.cxESTwoPoint,
    partial(tools.cxBlend, alpha=0),
    partial(tools.cxESBlend, alpha=0),
    partial(tools.cxSimulatedBinary, eta=1e4),
]
MUTATIONS = [
    partial(tools.mutGaussian, mu=0, sigma=0.3, indpb=0.2),
    partial(tools.mutESLogNormal, c=1, indpb=0.2),
    partial(tools.mutPolynomialBounded, eta=20, low=-99, up=99, indpb=0.2),
    partial(tools.mutShuffleIndexes, indpb=0.1),
]
OPTIONS = (
    [{"selection": operator} for operator in SELECTIONS]
    + [{"crossover": operator} for operator in CROSSOVERS]
    + [{"mutation": operator} for operator in MUTATIONS]
)


def get_function_name(options):
    (operator,) = options.values()
    return getattr(operator, "func", operator).__name__


def get_global_random_states():
    return random.getstate(), np.random.get_state()[1].tolist()


def test_docs_list_exactly_the_tested_operators():
    documented_names = re.findall(r"`((?:sel|cx|mut)[A-Z]\w+)`", (ROOT / "docs" / "learners.md").read_text())
    assert set(documented_names) == set(map(get_function_name, OPTIONS))


@pytest.mark.parametrize("options", OPTIONS, ids=get_function_name)
def test_operator_preserves_survivors_loci_and_global_generators(options):
    rates = {} if "mutation" in options else {"mutation_rate": 0}
    rates |= {"crossover_rate": 1} if "crossover" in options else {}
    search = CCEA(population=16, hidden=(4,), survival=0.5, **rates, **options).start(1, 3, 2)
    search.populations[0] = before = np.float32(np.arange(26) + np.arange(16)[:, None] / 32)  # locus + individual / 32
    fitness = 1.0 + search.ask().members[:, 0]
    random_states = get_global_random_states()
    search.tell(fitness)
    assert get_global_random_states() == random_states
    after = search.populations[0]
    np.testing.assert_array_equal(after[8:], before[8:])
    if "mutation" in options:
        assert 0.65 < np.mean(after[:8] == before[8:]) < 0.95
        assert "Shuffle" not in get_function_name(options) or np.array_equal(np.sort(after[:8]), before[8:])
    else:
        assert (np.floor(after + 1e-3) == np.arange(26)).all()
        assert (np.ptp(after[:8] % 1, axis=1).max() > 1e-5) == ("crossover" in options)


@pytest.mark.parametrize("workers", [1, 2])
def test_resumed_campaign_matches_direct_runs(workers, tmp_path):
    base = CCEA(generations=4, population=8, hidden=(2,))
    learners = {get_function_name(options): base.replace(**options) for options in OPTIONS}
    learners |= {update: base.replace(update=update) for update in ("cma", "swarm")}
    learners["curriculum"] = Curriculum([Lesson(ROVERS.replace(rovers=2), 1e6, patience=2)], base, generations=5)
    campaign = Campaign(ROVERS, None, learners, seeds=1)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, workers=workers, slice_seconds=0))


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (tools.cxMessyOnePoint, "must return 68 finite real genes"),
        (tools.cxOrdered, "fails on real-valued genes"),
        (tools.cxBlend, "functools.partial"),
    ],
)
def test_unsupported_operator_error_names_the_operator(operator, message):
    with pytest.raises(ValueError, match=f"{operator.__name__}.*{message}"):
        CCEA(crossover=operator).run(ROVERS)


@pytest.mark.parametrize("update", ["cma", "swarm"])
def test_update_converges_and_stays_finite_on_a_plateau(update):
    search = CCEA(population=16, hidden=(), update=update).start(2, 2, 1)
    for generation in range(600):
        losses = np.square(search.ask().act(np.ones((16, 2, 2))) - 0.5).sum(2) * (generation < 300)
        search.tell(-losses, -losses.sum(1) - (generation >= 300))
    np.testing.assert_allclose(search.team.act(np.ones((2, 2))), 0.5, atol=0.01)
    assert np.isfinite(search.genomes).all()


@pytest.mark.parametrize(
    "options", [{}, {"teams": "best"}, {"sharing": "population"}, {"update": "cma"}, {"elite_team": False}]
)
def test_run_is_never_worse_than_its_initial_team(options):
    trained = CCEA(generations=60, hidden=(3,)).run(ROVERS, D())
    learner = CCEA(generations=1, initial=trained.team, **options)
    assert learner.replace(population=8).run(ROVERS).score >= trained.score
    assert learner.run(ROVERS.replace(rovers=5)).team.genomes.shape == (5, 35)
    with pytest.raises(ValueError, match="4 sectors.*6 sectors"):
        CCEA(initial=trained.team).run(ROVERS.replace(sectors=6))


def test_curriculum_promotes_by_score_and_reports_the_task_score():
    small_domain = ROVERS.replace(rovers=2, size=6)
    curve = CCEA(generations=4, population=8).run(small_domain).curve
    lessons = [Lesson(small_domain, curve[-1]), Lesson(small_domain, 1e6, patience=3)]
    result = Curriculum(lessons, CCEA(population=8), generations=9).run(ROVERS)
    first_lesson_length = np.argmax(curve) + 1
    assert result.traces["lesson"].tolist() == [0] * first_lesson_length + [1] * 3 + [2] * (6 - first_lesson_length)
    assert result.score == ccea.rollout(ROVERS, result.team).score and result.rollouts[-1] == 72


@pytest.mark.parametrize("domain", [ROVERS.replace(randomize=True), Beach(agents=4)], ids=["continuous", "discrete"])
def test_imitation_recovers_the_demonstrated_policy(domain):
    teacher, choices = make_random_team(domain, hidden=()), domain.spec.outputs if domain.spec.discrete else None
    observations, actions = ccea.demonstrate(domain, teacher, episodes=20)
    np.testing.assert_array_equal(teacher.act(observations), actions)
    assert np.abs(ccea.imitate(observations, actions, choices=choices).act(observations) - actions).mean() < 0.02
    assert len(np.unique(ccea.imitate(observations, actions, (2,), choices, shared=True).genomes, axis=0)) == 1


@pytest.mark.parametrize(
    ("observations", "actions", "choices", "message"),
    [
        (np.ones((4, 2)), np.ones((4, 2, 1)), None, r"observations must have .* got \(4, 2\)"),
        (np.ones((3, 2, 1)), np.ones((4, 2, 1)), None, r"actions must have shape \(3, 2, outputs\).* got \(4, 2, 1\)"),
        (np.ones((4, 2, 1)), np.ones((4, 2)), None, "with choices=None"),
        (np.full((4, 2, 1), np.nan), np.ones((4, 2, 1)), None, "observations must be finite"),
        (np.ones((4, 2, 1)), np.full((4, 2, 1), 2), None, r"actions must be in \[-1, 1\]; got 2.0"),
        (np.ones((4, 2, 1)), np.full((4, 2), 3), 3, r"actions must be integers in \[0, 2\]; got 3.0"),
    ],
)
def test_imitation_rejects_invalid_demonstrations(observations, actions, choices, message):
    with pytest.raises(ValueError, match=message):
        ccea.imitate(observations, actions, choices=choices)
