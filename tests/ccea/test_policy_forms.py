"""The contract of `PolicyForm`, tested on every built-in form and on the tutorial's."""

import copy

import numpy as np
import pytest

import ccea
from ccea import CCEA, Campaign, Dense, Recurrent, Sizes, Table, Team
from ccea.learners.imitation import make_loss_function
from domains import Beach, DomainError, RoverDomain
from fitness_shaping import D
from tests import reference
from tests.factories import assert_matches_direct_runs, read_first_example, run_notebook_cell

TUTORIAL = read_first_example("docs/tutorials/own_policy.md")
WithTrace = run_notebook_cell(TUTORIAL)["WithTrace"]
ROVERS, BEACH = RoverDomain(rovers=3, size=12, steps=9, randomize=True), Beach(agents=3, capacity=1)
ENTITY_ROVERS = ROVERS.replace(sensors="entities")
CASES = [
    (Dense(inputs="raw"), ROVERS),
    (Dense((20, 3), inputs="log"), ROVERS),
    (Dense((5, 3), activation="relu"), BEACH),
    (Table.of(BEACH), BEACH),
    (Dense(ranges=[(-1, 3)] * 8, nearest_first=[(1, 3)]), ROVERS),
    (Recurrent(5, inputs="log"), ROVERS),
    ((Recurrent(1), Dense(()), Recurrent(1)), BEACH),
    (ccea.Attention(memory=2, layout=ENTITY_ROVERS.spec.entities), ENTITY_ROVERS),
    (WithTrace(), ROVERS),
    ((WithTrace(), Dense((), inputs="raw"), WithTrace(smoothing=1)), ROVERS),
]
for_each_form = pytest.mark.parametrize(("policy", "domain"), CASES, ids=lambda value: type(value).__name__)


def make_initial_team(policy, domain, index=0):
    spec = domain.spec
    return CCEA(policy=policy).start(spec.agents, spec.inputs, spec.outputs, discrete=spec.discrete).ask()[index]


def test_cases_cover_every_built_in_form():
    public = [getattr(ccea, name) for name in ccea.__all__]
    forms = {
        form_class for form_class in public if isinstance(form_class, type) and issubclass(form_class, ccea.PolicyForm)
    }
    assert forms - {ccea.PolicyForm} <= {type(policy) for policy, _ in CASES}


@for_each_form
def test_act_reproduces_recorded_actions(policy, domain):
    team, steps = make_initial_team(policy, domain), domain.spec.steps
    observations, actions = (array.reshape(20, steps, *array.shape[1:]) for array in ccea.demonstrate(domain, team, 20))
    state = team.new_state(20)
    for step in range(steps):
        np.testing.assert_array_equal(team.act(observations[:, step], state), actions[:, step])


@for_each_form
def test_score_is_independent_of_the_other_teams_in_a_batch(policy, domain):
    teams = [make_initial_team(policy, domain, index) for index in range(19)]
    scores = ccea.evaluate(domain, teams, episodes=1).scores
    assert scores.tolist() == [ccea.rollout(domain, team).score for team in teams] and np.ptp(scores) > 0


@for_each_form
def test_team_survives_saving_resizing_and_joining(policy, domain, tmp_path):
    team = make_initial_team(policy, domain)
    team.save(tmp_path / "team")
    joined = Team.joining([team, team.resized(2)])
    assert joined == team.resized(5) and joined.forms[3:] == team.forms[:2]
    for equal_team in (Team.load(tmp_path / "team"), copy.deepcopy(team), Team.of(policy, team.genomes, domain)):
        assert ccea.rollout(domain, equal_team).score == ccea.rollout(domain, team).score


@for_each_form
def test_form_evolves_and_resumes_in_a_campaign(policy, domain, tmp_path):
    learner = CCEA(generations=5, population=8, policy=policy, validation_episodes=2, test_episodes=2)
    Campaign(domain, D(), learner.replace(generations=2), 1).run(tmp_path)
    campaign = Campaign(domain, D(), learner, 1)
    results = campaign.run(tmp_path, slice_seconds=0)
    assert results.result().team.genomes.tolist() == learner.run(domain, D()).team.genomes.tolist()
    assert_matches_direct_runs(campaign, results)


def test_tutorial_form_matches_its_formula_in_a_mixed_team():
    team = make_initial_team((WithTrace(smoothing=0.3), Dense((4,)), Dense((4,))), ROVERS)
    state, trace = team.new_state(), np.zeros(8)
    for observations in np.random.default_rng(0).normal(size=(5, 3, 8)):
        weights = team.genomes[0, :32].reshape(2, 8, 2)
        trace_action = np.tanh(weights[..., 0] @ observations[0] + weights[..., 1] @ trace)
        dense_actions = [
            reference.compute_network_action(team.genomes[agent], (8, 4, 2), observations[agent]) for agent in (1, 2)
        ]
        np.testing.assert_allclose(team.act(observations, state), [trace_action, *dense_actions], atol=3e-4)
        trace += 0.3 * (observations[0] - trace)
    with pytest.raises(ValueError, match="new_state"):
        team.act(observations)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return 2 * sizes", "return sizes", "line 13, in step"),
        ("self.smoothing * (", "self.smoothing / state[part] * (", "wrote NaN"),
    ],
)
def test_error_in_a_user_form_is_reported(old, new, message):
    form = run_notebook_cell(TUTORIAL.replace(old, new).replace("WithTrace", "Faulty"))["Faulty"]()
    with pytest.raises((DomainError, ValueError), match=message):
        CCEA(generations=1, policy=form).run(ROVERS)


def test_loading_refuses_an_edited_form(tmp_path, monkeypatch):
    namespace = run_notebook_cell(TUTORIAL.replace("WithTrace", "Edited"))
    make_initial_team(namespace["Edited"](), ROVERS).save(tmp_path / "team")
    monkeypatch.setattr(namespace["Edited"], "kernel", lambda self, sizes: namespace["TraceStep"](0.9))
    with pytest.raises(ValueError, match="no longer acts as"):
        Team.load(tmp_path / "team")


def test_incompatible_forms_are_refused():
    for options, message in [
        ({"policy": [Dense(), Dense(())]}, "2 policy forms for 3 agents"),
        ({"policy": [Dense(), Dense(), Dense(())], "sharing": "population"}, "the same form"),
        ({"policy": Table.of(BEACH)}, "a table needs discrete actions"),
    ]:
        with pytest.raises(ValueError, match=message):
            CCEA(**options).run(ROVERS)


@pytest.mark.parametrize("discrete", [False, True])
def test_imitation_gradient_matches_finite_differences(discrete):
    rng, widths = np.random.default_rng(0), (3, 18, 4, 2)
    inputs = rng.normal(size=(150, 3)).astype(np.float32)
    targets = (rng.integers(2, size=(150, 1)) if discrete else rng.uniform(-1, 1, (150, 2))).astype(np.float32)
    genome = rng.normal(0, 0.4, Dense(widths[1:-1]).genes(Sizes(3, 2)))

    def compute_loss(genes):
        actions = np.array([reference.compute_network_action(genes, widths, observations) for observations in inputs])
        logits = np.arctanh(actions)
        entropies = np.logaddexp.reduce(logits, 1) - logits[np.arange(150), targets[:, 0].astype(int)]
        return np.mean(entropies if discrete else np.square(actions - targets).sum(1) / 2) + 1e-5 * genes @ genes / 2

    value, gradient = make_loss_function(np.array(widths), inputs, targets, discrete)(genome)
    assert value == pytest.approx(compute_loss(genome), abs=1e-4)
    for direction in rng.normal(size=(6, len(genome))):
        directional_derivative = (
            compute_loss(genome + 1e-5 * direction) - compute_loss(genome - 1e-5 * direction)
        ) / 2e-5
        assert gradient @ direction == pytest.approx(directional_derivative, abs=1e-3)


@pytest.mark.parametrize("hidden", [1, 3, 8])
def test_recurrent_policy_matches_its_formula(hidden):
    team, rng = make_initial_team(Recurrent(hidden), ROVERS), np.random.default_rng(0)
    recurrent_genes, output_genes = np.split(team.genomes[0].astype(float), [2 * hidden * (9 + hidden)])
    state, units = team.new_state(), np.zeros(hidden)
    for observations in rng.normal(size=(6, 3, 8)):
        candidate, gate = np.split(np.tanh(recurrent_genes.reshape(2 * hidden, -1) @ [1, *observations[0], *units]), 2)
        units += (1 + gate) / 2 * (candidate - units)
        np.testing.assert_allclose(
            team.act(observations, state)[0], np.tanh(output_genes.reshape(2, -1) @ [1, *units]), atol=1e-3
        )


def test_inputs_are_sorted_and_scaled():
    form = Dense((), ranges=[(-k, 2 + k) for k in range(8)], nearest_first=[(1, 3)])
    team, observations = make_initial_team(form, ROVERS), np.random.default_rng(0).normal(size=(50, 3, 8))
    expected = [
        [row[0], *np.ravel(sorted(row[1:7].reshape(3, 2), key=np.linalg.norm)), row[7]] for row in observations[:, 0]
    ]
    expected = (np.array(expected) - 1) / (1 + np.arange(8))
    np.testing.assert_allclose(form.prepared(observations[:, 0]), expected, atol=1e-6)
    np.testing.assert_allclose(
        team.act(observations)[:, 0],
        [reference.compute_network_action(team.genomes[0], (8, 2), row) for row in expected],
        atol=1e-3,
    )


def test_sampling_team_follows_the_softmax_and_is_tested_on_all_episodes():
    inputs, probabilities = BEACH.spec.inputs, np.array([0.6, 0.3, 0.1])
    genome = np.column_stack([20 + np.log(probabilities), np.zeros((3, inputs))]).ravel()
    team = Team.of(Dense((), samples=True), [genome] * 3, BEACH)
    sampled_actions = team.act(np.zeros((3000, 3, inputs)), rng=np.random.default_rng(0))
    for choices in (sampled_actions, ccea.demonstrate(BEACH, team, 600)[1]):
        np.testing.assert_allclose(np.bincount(choices.ravel()) / choices.size, probabilities, atol=0.02)
    result = CCEA(generations=5, policy=Dense(samples=True)).run(BEACH)
    scores = [ccea.rollout(BEACH, result.team, episode=index).score for index in range(64)]
    assert np.ptp(scores) > 0 and result.score == pytest.approx(np.mean(scores))
    with pytest.raises(ValueError, match="RoverDomain has none"):
        CCEA(policy=Dense(samples=True)).run(ROVERS)
