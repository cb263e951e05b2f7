"""Agent types, POI types, messages and failures in the rover domain, compared with float64 references."""

from itertools import product

import numpy as np
import pytest

import ccea
from ccea import CCEA, Campaign, Dense, Recurrent, Team
from domains import AgentType, ConstantAction, PoiType, RandomActions, RoverDomain, StepRewardWorld, check_domain, lanes
from fitness_shaping import D, Dpp, DRiP, G, Influence, Shapley
from tests import reference
from tests.factories import assert_matches_direct_runs, make_random_team

DIGGERS = RoverDomain(
    agent_types=[AgentType("digger", 3), AgentType("drone", 2, speed=2)],
    poi_types=[PoiType("ore", 3, needs=["digger", "digger", "drone"])],
    size=12,
    steps=8,
    randomize=True,
)


def sample_domain(seed, **changes):
    """Return a random typed domain, resampling settings under which a POI type can never count."""
    rng = np.random.default_rng(seed)
    while True:
        try:
            return RoverDomain(size=7, steps=9, radius=3.5, randomize=True, **sample_settings(rng) | changes)
        except ValueError as error:
            if "can never count" not in str(error):
                raise


def sample_settings(rng):
    agents = [
        AgentType(name, rng.integers(1, 4), speed=rng.uniform(0.5, 2), sensing_range=rng.choice([None, 3.0, 6.0]))
        for name in "abc"[: rng.integers(1, 4)]
    ]
    members, pois = [agent_type.name for agent_type in agents for _ in range(agent_type.count)], []
    for index in range(rng.integers(1, 4)):
        needs = rng.permutation(members)[: rng.integers(0 if index == 0 else 1, 4)].tolist()
        options = {"after": f"p{rng.integers(index)}"} if index and rng.random() < 0.7 else {}
        options |= {"speed": rng.uniform(0, 3)} if rng.random() < 0.5 else {}
        options |= {"during": sorted(rng.integers(1, 10, 2))} if rng.random() < 0.3 else {}
        pois.append(PoiType(f"p{index}", rng.integers(1, 3), needs=needs, **options))
    timing = rng.choice(["best", "final", "sum"])
    return {
        "agent_types": agents + [AgentType("scout", 1, scores=False, senses_hidden=True)] * int(rng.integers(2)),
        "poi_types": pois,
        "coupling": 1 if pois[0].needs else min(2, len(members)),
        "poi_score": rng.choice(["mean_distance", "nearest_squared", "product", "binary"]),
        "timing": timing,
        "last_steps": 4 if timing != "final" and rng.random() < 0.3 else None,
        "failure_rate": rng.choice([0, 0.05]),
        "failures": [(0, rng.integers(1, 10))] * int(rng.integers(2)),
        "hidden_pois": rng.integers(2),
    }


def compute_poi_positions(domain, state, row):
    positions = state.pois.positions + row * state.events.velocities.astype(float)
    while (positions < 0).any() or (positions > domain.size).any():
        positions = np.where(
            positions < 0, -positions, np.where(positions > domain.size, 2 * domain.size - positions, positions)
        )
    return positions


def list_bodies(episode):
    """Return each body's type, path and last step."""
    last_steps = episode.scene.state.events.last_step
    return list(zip(episode.domain.spec.types, episode.scene.path[..., :2].swapaxes(0, 1), last_steps, strict=True))


def compute_reference_score(episode, bodies):
    domain, state = episode.domain, episode.scene.state
    poi_types = [poi_type for poi_type in domain.poi_types for _ in range(poi_type.count)]
    weights, counted_types = np.zeros((domain.steps, domain.pois)), set()
    for row in range(1, domain.steps + 1):
        for poi, (poi_type, position) in enumerate(
            zip(poi_types, compute_poi_positions(domain, state, row), strict=True)
        ):
            candidates = sorted(
                (np.linalg.norm(path[row] - position), name) for name, path, last in bodies if row <= last
            )
            candidates, crew = [pair for pair in candidates if pair[0] <= domain.radius and pair[1] != "scout"], []
            for required_type in poi_type.needs or [None] * domain.coupling:
                crew.append(next((pair for pair in candidates if required_type in (None, pair[1])), None))
                candidates.remove(crew[-1]) if crew[-1] else None
            first, last = poi_type.during or (1, row)
            if all(crew) and first <= row <= last and poi_type.after in {None, *counted_types}:
                d = np.maximum([distance for distance, _ in crew], 1)
                rules = {"mean_distance": 1 / d.mean(), "nearest_squared": d.min() ** -2, "product": len(d) / d.prod()}
                weights[row - 1, poi] = rules.get(domain.poi_score, 1)
        counted_types |= {poi_type.name for poi_type, weight in zip(poi_types, weights[row - 1], strict=True) if weight}
    weights = weights[-(domain.last_steps or domain.steps) :]
    return {"best": weights.max(0), "final": weights[-1], "sum": weights.sum(0)}[domain.timing] @ state.pois.values


def query_batch(episode, query):
    """Return `query(batch)` for the batch of one episode."""
    results = []
    ccea.credit(episode.domain, lambda batch: results.append(query(batch).copy()) or batch.score, episode)
    return results[0]


@pytest.mark.parametrize("seed", range(40))
def test_every_counterfactual_matches_the_reference(seed):
    domain, rng = sample_domain(seed), np.random.default_rng(seed)
    episode, spec = ccea.rollout(domain, RandomActions(), seed), domain.spec
    bodies, names = list_bodies(episode), spec.type_names
    reference_score = compute_reference_score(episode, bodies)
    assert episode.score == pytest.approx(reference_score, abs=1e-3) and reference_score <= domain.max_score

    presences = rng.integers(0, 4, (5, spec.agents))
    expected = [
        compute_reference_score(episode, [bodies[k] for k in np.repeat(range(spec.agents), counts)])
        for counts in presences
    ]
    np.testing.assert_allclose(query_batch(episode, lambda batch: batch.rescore(presences))[0], expected, atol=1e-3)

    changes = query_batch(episode, lambda batch: batch.marginals(9))[:, 0] + reference_score
    for (edit, count), agent in product([(0, 0), (1, 2), (9, 10)], range(spec.agents)):
        edited = bodies[:agent] + [bodies[agent]] * count + bodies[agent + 1 :]
        assert changes[edit, agent] == pytest.approx(compute_reference_score(episode, edited), abs=1e-3)

    partners = rng.integers(0, 3, (9, spec.agents, len(names)))
    changes = query_batch(episode, lambda batch: batch.partner_changes(partners))[:, 0] + reference_score
    for edit, agent in product((0, 8), range(spec.agents)):
        added = [(name, *bodies[agent][1:]) for name in np.repeat(names, partners[edit, agent])]
        assert changes[edit, agent] == pytest.approx(compute_reference_score(episode, bodies + added), abs=1e-3)

    paths = rng.uniform(0, 7, (1, 10, spec.agents + 2, 2)).astype(np.float32)
    types_and_last_steps = [*((name, last) for name, _, last in bodies), (names[0], 9), (names[-1], 9)]
    body_paths = paths[0].swapaxes(0, 1)
    new_bodies = [(name, path, last) for (name, last), path in zip(types_and_last_steps, body_paths, strict=True)]
    actual = query_batch(episode, lambda batch: batch.rescore_paths(paths, [names[0], names[-1]]))
    assert actual[0] == pytest.approx(compute_reference_score(episode, new_bodies), abs=1e-3)


def test_most_sampled_domains_have_a_positive_score():
    assert np.mean([ccea.rollout(sample_domain(seed), RandomActions(), seed).score > 0 for seed in range(40)]) > 0.6


@pytest.mark.parametrize("seed", range(12))
def test_sensors_messages_and_motion_match_the_reference(seed):
    domain = sample_domain(seed, messages=2, message_range=6)
    episode = ccea.rollout(domain, team := make_random_team(domain, seed), seed)
    state, path = episode.scene.state, episode.scene.path.astype(float)
    observations = query_batch(episode, lambda batch: batch.experience()[0])[0]
    actions = query_batch(episode, lambda batch: batch.experience()[1])[0]
    agents = [agent_type for agent_type in domain.agent_types for _ in range(agent_type.count)]
    poi_names, last_steps = np.array(domain.poi_names), state.events.last_step
    for step, (agent, agent_type) in product(range(domain.steps), enumerate(agents)):
        if last_steps[agent] < step:
            assert (path[step + 1, agent, :2] == path[step, agent, :2]).all()
            continue
        positions, is_teammate = path[step, :, :2], (np.arange(len(agents)) != agent) & (last_steps >= step)
        is_visible = agent_type.senses_hidden | (np.arange(domain.pois) < domain.pois - domain.hidden_pois)
        values = state.pois.values * is_visible
        rings = []
        for poi_type in domain.poi_types:
            first, last = poi_type.during or (1, 9)
            is_active = (poi_names == poi_type.name) & (first <= step + 1 <= last)
            rings.append((compute_poi_positions(domain, state, step), values * is_active, 4, agent_type.sensing_range))
        for name in domain.spec.type_names:
            rings.append((positions, is_teammate & (np.array(domain.spec.types) == name), 4, agent_type.sensing_range))
        messages = actions[step - 1, :, 2:].T if step else np.zeros((2, len(agents)))
        scaled_positions = positions[agent] + (positions - positions[agent]) / 5
        rings += [(scaled_positions, is_teammate * component, 4, 6 / 5) for component in messages]
        expected = np.array([reference.compute_sector_readings(positions[agent], *ring) for ring in rings])
        is_on_boundary = (positions[is_teammate] == positions[agent]).any()  # such a source may fall in either sector
        actual = observations[step, agent].reshape(-1, 4)
        np.testing.assert_allclose(
            *(readings.sum(1) if is_on_boundary else readings for readings in (actual, expected)), atol=2e-3
        )
        expected_position = (
            positions[agent] + agent_type.speed * actions[step, agent, :2] * (step < last_steps[agent])
        ).clip(0, 7)
        np.testing.assert_allclose(path[step + 1, agent, :2], expected_position, atol=1e-5)
    np.testing.assert_array_equal(team.act(observations), actions)


def test_regions_speeds_and_failure_rates_match_the_settings():
    start_region, poi_region = ((1, 2), (3, 5)), ((14, 0), (16, 30))
    domain = RoverDomain(
        agent_types=[AgentType("a", 400, start=start_region)],
        poi_types=[PoiType("p", 200, region=poi_region, speed=0.5, values=(2, 3))],
        failure_rate=0.1,
        failures=[(0, 1)],
        steps=2,
    )
    episode = ccea.rollout(domain, ConstantAction())
    state = episode.scene.state
    np.testing.assert_allclose([episode.start.min(0), episode.start.max(0)], start_region, atol=0.1)
    np.testing.assert_allclose([state.pois.positions.min(0), state.pois.positions.max(0)], poi_region, atol=0.6)
    np.testing.assert_allclose(np.linalg.norm(state.events.velocities, axis=1), 0.5, rtol=1e-5)
    assert state.events.last_step[0] == 0 and state.events.last_step.mean() == pytest.approx(9, abs=1.5)
    assert 2 <= state.pois.values.min() < state.pois.values.max() <= 3 and domain.spec.stochastic


def test_dpp_adds_counterfactual_partners_of_the_missing_types():
    domain = DIGGERS.replace(poi_types=[PoiType("ore", 1, needs=["digger", "digger", "drone"])], randomize=False)
    domain = domain.replace(poi_positions=[(1, 1)], poi_values=[6])
    two_diggers_path, one_drone_path = [[(1, 1), (1, 1), *[(11, 11)] * 3]], [[*[(11, 11)] * 4, (1, 1)]]
    for search in ("max", "first"):
        assert ccea.credit(domain, Dpp(search=search), two_diggers_path).tolist() == [6, 6, 0, 0, 0]
        assert ccea.credit(domain, Dpp(search=search), one_drone_path).tolist() == [0, 0, 0, 0, 3]
    assert not ccea.credit(domain, Dpp(), [[*[(1, 1)] * 3, (11, 11), (11, 11)]]).any()  # each digger is redundant
    assert not ccea.credit(domain, Dpp(partners="clones"), two_diggers_path).any()
    custom_dpp = Dpp(partners=lambda name: [("drone", "drone", "drone")] if name == "digger" else [])
    assert ccea.credit(domain, custom_dpp, two_diggers_path).tolist() == [2, 2, 0, 0, 0]
    with pytest.raises(ValueError, match="did you mean 'drone'"):
        ccea.credit(domain, Dpp(partners=lambda name: [("dron",)]), two_diggers_path)


class FuelDomain(RoverDomain):
    def world(self, seed):
        return FuelWorld(*super().world(seed))


class FuelWorld(StepRewardWorld):
    def agent_reward(self, record, row, agent):
        return lanes.spread(-1.0)

    def pair_reward(self, record, row, first, second):
        return lanes.spread(-10.0)


@pytest.mark.slow
def test_failed_agent_has_no_step_rewards_or_influence():
    distant_poi = {"poi_positions": [(29, 29)], "poi_values": [1], "radius": 1, "steps": 5}
    assert (
        ccea.rollout(FuelDomain(rovers=2, failures=[(0, 3)], **distant_poi), ConstantAction()).score
        == -(2 + 5) - 2 * 10
    )
    nearby_poi = {"rover_positions": [(5, 5), (6, 5)], "poi_positions": [(5, 5)], "poi_values": [4], "scouts": 1}
    for failures, expected in [([], 4), ([(1, 1)], 0)]:
        episode = ccea.rollout(RoverDomain(failures=failures, **nearby_poi), ConstantAction())
        assert ccea.credit(episode.domain, Influence(), episode)[1] == expected and episode.plot().axes


def test_scouts_are_equivalent_to_an_agent_type():
    scouts = RoverDomain(rovers=3, scouts=2, hidden_pois=4)
    typed = RoverDomain(agent_types=scouts.types_of_agents, hidden_pois=4)
    assert CCEA(generations=3).run(scouts, D()).team == CCEA(generations=3).run(typed, D()).team


@pytest.mark.parametrize("method", [D(), Dpp(), DRiP(weight=0), Shapley()], ids=str)
def test_default_credit_includes_the_effect_of_messages(method):
    """Agent 0 only sends a message. Agent 1 moves east to the POI only while it receives that message."""
    layout = {"rover_positions": [(1, 20), (5, 5)], "poi_positions": [(12, 5)], "poi_values": [4]}
    domain, genomes = RoverDomain(messages=1, steps=9, radius=2, **layout), np.zeros((2, 3, 13))
    genomes[0, 2, 0], genomes[1, 0, 9:] = 9, 1e4
    episode = ccea.rollout(domain, Team(genomes.reshape(2, -1), (12, 3)))
    assert episode.score == 4 and ccea.credit(domain, D(resimulate=False), episode).tolist() == [0, 4]
    assert ccea.credit(domain, method, episode).tolist() == ([2, 2] if method == Shapley() else [4, 4])


def test_sharing_by_type_with_mixed_policy_forms_resumes(tmp_path):
    forms = {"digger": Dense((3,)), "drone": Recurrent(2)}
    learner, domain = CCEA(generations=4, policy=forms, sharing="type"), DIGGERS.replace(messages=1, failure_rate=0.02)
    Campaign(domain, Dpp(), learner.replace(generations=2), seeds=1).run(tmp_path, workers=1)
    campaign = Campaign(domain, Dpp(), learner, seeds=1)
    assert_matches_direct_runs(campaign, results := campaign.run(tmp_path, workers=1))
    result = results.result(seed=0)
    result.team.save(tmp_path / "team.npz")
    team = Team.load(tmp_path / "team.npz")
    assert [type(form) for form in team.forms] == [Dense] * 3 + [Recurrent] * 2 and team.forms[-1].inputs == "log"
    assert np.unique(team.genomes, axis=0, return_inverse=True)[1].tolist() in ([0, 0, 0, 1, 1], [1, 1, 1, 0, 0])
    assert ccea.evaluate(domain, [team]).scores[0] == np.float32(result.score)
    labels = ccea.Results.load(tmp_path).replay(seed=0).plot().axes[0].get_legend_handles_labels()[1]
    assert {"digger", "drone", "ore", "failed", "message (area: amplitude)"} <= set(labels)


def test_typed_domain_passes_check_domain():
    check_domain(sample_domain(3, messages=1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"poi_types": [PoiType("ore", 1, needs=["diger"])]}, "did you mean 'digger'"),
        ({"poi_types": [PoiType("ore", 1, needs=["drone"] * 3)]}, "'drone' at most 2 times; got 3"),
        ({"poi_types": [PoiType("ore", 1, after="ore")]}, "after must name a preceding POI type"),
        ({"poi_types": [PoiType("ore", 1, region=((0, 0), (13, 1)))]}, "region must be inside the 12 x 12 map"),
        ({"agent_types": [AgentType("digger", 3)] * 2}, "agent_types must have distinct names"),
        ({"rovers": 7}, "rovers must be omitted or 5"),
        ({"scouts": 1}, "scouts .* with agent_types"),
        ({"failures": [(5, 1)]}, "failures must be pairs of an agent < 5"),
        ({"message_range": 3}, "without messages"),
    ],
)
def test_conflicting_settings_raise_errors_that_name_them(changes, message):
    with pytest.raises(ValueError, match=message):
        DIGGERS.replace(**changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"poi_types": [PoiType("ore", 1, during=(9, 12))]},
        {"poi_types": [PoiType("ore", 1, during=(1, 7))], "timing": "final"},
        {"poi_types": [PoiType("ore", 1, during=(1, 5))], "last_steps": 3},
        {"poi_types": [PoiType("key", 1, during=(4, 8)), PoiType("ore", 1, after="key", during=(1, 4))]},
        {"poi_types": [PoiType("key", 1), PoiType("ore", 1, after="key")], "steps": 1},
        {"failures": [(3, 1), (4, 1)]},
        {"failures": [(0, 8), (1, 8)], "timing": "final"},
        {"poi_types": [PoiType("ore", 1)], "coupling": 5, "failures": [(0, 1)]},
    ],
)
def test_poi_type_that_can_never_count_is_rejected(changes):
    with pytest.raises(ValueError, match="'ore' can never count"):
        DIGGERS.replace(**changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"poi_types": [PoiType("ore", 1, during=(1, 6))], "last_steps": 3},
        {"poi_types": [PoiType("key", 1, during=(1, 2)), PoiType("ore", 1, after="key")], "timing": "final"},
        {"poi_types": [PoiType("key", 1), PoiType("ore", 1, after="key")], "steps": 2},
        {"failures": [(3, 1), (4, 2)]},
    ],
)
def test_poi_type_that_can_count_in_one_step_is_accepted(changes):
    domain = DIGGERS.replace(**changes)
    domain = domain.replace(poi_positions=[(1, 1)] * domain.pois, randomize=False)
    assert ccea.credit(domain, G(), [[(1, 1)] * 5] * domain.steps)[0] > 0


def test_legend_shows_type_names_with_a_leading_underscore():
    domain = RoverDomain(agent_types=[AgentType("_a", 2)], poi_types=[PoiType("_p", 2)], steps=5)
    legend = ccea.rollout(domain, ConstantAction()).plot().axes[0].get_legend()
    assert {"_a", "_p"} <= {text.get_text() for text in legend.get_texts()}


def test_learner_settings_that_conflict_with_the_types_raise_errors():
    with pytest.raises(ValueError, match="'digger', 'drone'"):
        CCEA(policy={"digger": Dense()}).run(DIGGERS, G())
    with pytest.raises(ValueError, match="needs the evolution strategy"):
        CCEA(sharing="type", update="genetic")
