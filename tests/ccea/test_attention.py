"""The attention policy: its kernel, its symmetries, its ONNX model, and its use at other team sizes."""

import numpy as np
import onnxruntime
import pytest

import ccea
from ccea import CCEA, Attention, Campaign, Dense, Sizes, Team
from domains import EntityGroup, EntityLayout, Foraging, RoverDomain, SimpleSpread, SpeakerListener, Spec
from fitness_shaping import CLEAN, D, Dpp, G
from tests import attention_reference
from tests.factories import assert_matches_direct_runs

GROUPS = [
    EntityGroup("food", 6, 4, stride=4, features=[3, 2], presence=2),
    EntityGroup("agent", 22, 3, presence="position"),
    EntityGroup("door", 28, 2, indexed=True),
    EntityGroup("nothing", 32, 0),
]
LAYOUT = EntityLayout(GROUPS, scalars=[4, 5], vectors=[2], scale=0.7, directions=[(1, 0), (0, 0), (0, 1)])
SIZES = Sizes(inputs=32, outputs=3)
FORMS = {
    "default": Attention(layout=LAYOUT),
    "memory, heads, origin": Attention(heads=2, hidden=5, memory=3, layout=LAYOUT.replace(origin=0)),
    "mirror symmetric": Attention(cross_products=False, layout=LAYOUT.replace(scalar_ranges=[(0, 1), (-3, 9)])),
    "no query": Attention(layout=LAYOUT.replace(scalars=[], vectors=[])),
    "scalars only": Attention(memory=1, layout=EntityLayout(scalars=[0, 3])),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
ROVERS = RoverDomain(rovers=4, pois=3, coupling=2, size=12, steps=8, randomize=True, sensors="entities")
BUDGET = {"generations": 4, "population": 8, "validation_episodes": 2, "test_episodes": 2}


def make_team(form, agents=2):
    team = CCEA(policy=form, population=2).start(agents, SIZES.inputs, SIZES.outputs).ask()[0]
    return Team.build(team.architecture, team.genomes * 0.7)


def sample_observations(*shape):
    """Return observations in which about a third of the slots are empty."""
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(*shape, SIZES.inputs)).astype(np.float32)
    observations[..., 8:22:4] *= rng.random((*shape, 4)) < 0.6
    observations[..., 22:28] *= (rng.random((*shape, 3)) < 0.6).repeat(2, -1)
    return observations


@every_form
def test_kernel_matches_the_float64_reference(form):
    team, expected_memory = make_team(form), np.zeros((2, form.memory))
    state = team.new_state()
    for observations in sample_observations(25, 2):
        actions = team.act(observations, state)
        for agent, observation in enumerate(observations):
            outputs, expected_memory[agent], _ = attention_reference.compute_outputs(
                form, team.genomes[agent], observation, expected_memory[agent], SIZES.outputs
            )
            np.testing.assert_allclose(actions[agent], np.tanh(outputs), atol=2e-3)
        np.testing.assert_allclose(state, expected_memory, atol=1e-3)


@every_form
def test_onnx_model_matches_the_kernel(form, tmp_path):
    team = make_team(form)
    team.to_onnx(tmp_path / "team.onnx")
    session, state = onnxruntime.InferenceSession(tmp_path / "team.onnx"), team.new_state()
    feed = {"state": state.copy()} if form.memory else {}
    for observations in sample_observations(40, 2):
        actions, *next_state = session.run(None, feed | {"observations": observations})
        feed = dict(zip(feed, next_state, strict=True))
        np.testing.assert_allclose(actions, team.act(observations, state), atol=1e-3)


@pytest.mark.parametrize(
    "domain", [SimpleSpread(), SpeakerListener(), ROVERS], ids=lambda domain: type(domain).__name__
)
def test_onnx_model_matches_a_trained_team(domain, tmp_path):
    team = CCEA(generations=100).run(domain).team
    team.to_onnx(tmp_path / "team.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "team.onnx")
    for observations, actions in zip(*ccea.demonstrate(domain, team, 3), strict=True):
        np.testing.assert_allclose(session.run(None, {"observations": observations})[0], actions, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_order_of_entities_does_not_matter(seed):
    team, observations, rng = make_team(FORMS["default"]), sample_observations(50, 2), np.random.default_rng(seed)
    columns = np.arange(SIZES.inputs)
    columns[6:22] = rng.permutation(columns[6:22].reshape(4, 4)).ravel()
    columns[22:28] = rng.permutation(columns[22:28].reshape(3, 2)).ravel()
    np.testing.assert_allclose(team.act(observations[..., columns]), team.act(observations), atol=1e-4)


@pytest.mark.parametrize("angle", np.random.default_rng(0).uniform(-np.pi, np.pi, 3))
@pytest.mark.parametrize("name", ["default", "memory, heads, origin", "mirror symmetric"])
def test_rotating_the_observation_rotates_the_movement(name, angle):
    team, observations = make_team(FORMS[name]), sample_observations(50, 2)
    team.genomes[:, -team.genomes.shape[1] // 8 :] *= 0.1  # keeps tanh invertible
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    if name == "mirror symmetric":
        matrix[0] *= -1
    rotated = observations.copy()
    for start in (0, 2, *range(6, 22, 4), *range(22, 32, 2)):
        rotated[..., start : start + 2] = observations[..., start : start + 2] @ matrix.T
    expected, actual = (np.arctanh(team.act(inputs, team.new_state(50))) for inputs in (observations, rotated))
    expected[..., [0, 2]] = expected[..., [0, 2]] @ matrix.T
    assert expected[..., 0].std() > 0.03
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: EntityGroup("a", 0, 2, features=[2]), "features must be within a slot"),
        (lambda: EntityGroup("a", 0, 2, stride=3, presence=1), "presence must be within a slot"),
        (lambda: EntityLayout([EntityGroup("a", 0, 2)], vectors=[3]), "input 3 .* vector at 3 and the group 'a'"),
        (lambda: EntityLayout([EntityGroup("a", 0, 1), EntityGroup("a", 2, 1)]), "must be distinct"),
        (lambda: EntityLayout(), "at least one of"),
        (lambda: EntityLayout(scalars=[0], directions=[(1, 0)]), "directions need groups or vectors"),
        (lambda: EntityLayout(scalars=[0], scalar_ranges=[(1, 1)]), "low below high"),
        (lambda: Spec(agents=1, steps=1, inputs=31, outputs=3, entities=LAYOUT), "'door' reads input 31"),
        (lambda: Spec(agents=1, steps=1, inputs=32, outputs=2, entities=LAYOUT), "each of the 2 outputs; got 3"),
        (lambda: Spec(agents=3, steps=1, inputs=32, outputs=3, entities=(LAYOUT,)), "each of the 3 agents"),
        (lambda: CCEA(policy=Attention()).run(RoverDomain()), "sensors='entities'"),
    ],
)
def test_invalid_layout_is_refused_with_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_attention_is_the_default_only_with_a_layout_and_without_dense_settings():
    def get_form(domain, **options):
        return type(CCEA(**options).trial(domain, G(), 0).last_team.forms[0])

    assert get_form(ROVERS) is get_form(ROVERS, update="genetic") is Attention
    assert get_form(ROVERS, hidden=(4,)) is get_form(ROVERS, inputs="raw") is Dense
    assert get_form(ROVERS.replace(sensors="sectors")) is Dense


@pytest.mark.parametrize(
    ("options", "shaping"),
    [
        ({}, Dpp()),
        ({"policy": Attention(memory=2)}, D(resimulate=True)),
        ({"sharing": "none"}, CLEAN()),
        ({"sharing": "policy"}, G()),
        ({"sharing": "genome", "update": "es"}, G()),
        ({"update": "genetic"}, D()),
        ({"update": "cma", "sharing": "population"}, D()),
        ({"update": ccea.SeparableCMA()}, D()),
        ({"update": "swarm"}, G()),
    ],
    ids=str,
)
def test_attention_resumes_with_each_update_and_sharing(options, shaping, tmp_path):
    learner = CCEA(**BUDGET, **options)
    Campaign(ROVERS, shaping, learner.replace(generations=2), 1).run(tmp_path, workers=1)
    campaign = Campaign(ROVERS, shaping, learner, 1)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, workers=1))


def test_team_trained_with_3_agents_covers_landmarks_with_10(tmp_path):
    result, large_domain = CCEA(rollouts=30_000).run(SimpleSpread()), SimpleSpread(agents=10)
    result.team.save(tmp_path / "team")
    team = Team.load(tmp_path / "team")
    with pytest.raises(ValueError, match="fitted"):
        ccea.rollout(large_domain, team)
    assert ccea.evaluate(SimpleSpread(), [team], episodes=512).scores[0] > -25
    assert ccea.evaluate(large_domain, [team.fitted(large_domain.spec)], episodes=256).scores[0] > -260


def test_equal_input_counts_with_other_entity_counts_need_an_attention_team():
    source, target = Foraging(agents=2, foods=3), Foraging(agents=3, foods=2)
    attention_team, dense_team = (CCEA(**BUDGET, **options).run(source).team for options in ({}, {"hidden": ()}))
    assert attention_team.fitted(target.spec).forms[0].layout == target.spec.entities
    with pytest.raises(ValueError, match="entity_counts"):
        ccea.rollout(target, attention_team.resized(3))
    with pytest.raises(ValueError, match="entity_counts"):
        dense_team.fitted(target.spec)
    with pytest.raises(ValueError, match="observation_encoding"):
        attention_team.fitted(ROVERS.spec)


def test_trace_has_the_weights_of_the_reference_and_lines_that_end_at_the_entities():
    domain = ROVERS.replace(motion="differential")
    team = CCEA(**BUDGET).run(domain).team
    episode = ccea.rollout(domain, team)
    pois, rovers = ccea.trace_attention(episode).groups
    observation = np.zeros(domain.spec.inputs)
    observation[:3] = 1, 0, episode.scene.path[5, 2, 3]
    observation[3:12] = np.column_stack([pois.offsets[5, 2], episode.scene.state.pois.values / 5]).ravel()
    observation[12:] = np.column_stack([rovers.offsets[5, 2], np.ones(3)]).ravel()
    expected = attention_reference.compute_outputs(team.forms[2], team.genomes[2], observation, np.zeros(0), 2)[2]
    np.testing.assert_allclose([pois.weights[5, 2], rovers.weights[5, 2]], expected, atol=1e-4)
    segments = domain.compute_sight_lines(episode.scene.path[5], pois.offsets[5])
    np.testing.assert_allclose(segments[:, :, 1], [episode.scene.state.pois.positions] * 4, atol=1e-4)
    legend = episode.plot(draw=ccea.trace_attention(episode).draw).axes[0].get_legend()
    assert "attention: rover" in [text.get_text() for text in legend.get_texts()]


def test_curriculum_adapts_the_team_to_each_lesson():
    lessons = [ccea.Lesson(SimpleSpread(agents=2), score=0, patience=2)]
    team = ccea.Curriculum(lessons, CCEA(**BUDGET)).run(SimpleSpread(agents=4)).last_team
    assert team.forms[0].layout == SimpleSpread(agents=4).spec.entities


def test_memory_limit_counts_the_observations():
    domain = RoverDomain(rovers=2000, pois=1000, steps=1, sensors="entities", max_entities=1000)
    with pytest.raises(ValueError, match="memory_limit"):
        CCEA(population=2, memory_limit=0.5).check(domain, G())
