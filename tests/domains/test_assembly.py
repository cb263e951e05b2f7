"""`LAssembly` against pymunk and against the formulas of Huang and Jin (2022)."""

import os
from typing import NamedTuple

import numpy as np
import pytest

import ccea
from ccea import CCEA, DQN, Campaign, sweep
from ccea.analysis.assembly import performance
from ccea.figures import assembly as figures
from domains import ConstantAction, LAssembly, RoverDomain, lanes
from domains.engine import probes
from domains.engine.layout import extract_paths
from domains.engine.simulation import Simulator
from fitness_shaping import CLEAN, PBRS, Cusp, D, Field, G, Wave
from tests.factories import get_last_observations

PUSH_DOWN = 4


class ScriptedPolicy(NamedTuple):
    actions: np.ndarray  # (rollouts, steps, agents)
    rollout_indices: np.ndarray  # (WIDTH,)

    def begin(self, teams):
        for lane in range(lanes.WIDTH):
            self.rollout_indices[lane] = teams[lane]

    def act(self, world, state, tick, observations, actions):
        for lane in range(lanes.WIDTH):
            for agent in range(len(actions)):
                lanes.floats(actions)[agent, 0, lane] = self.actions[self.rollout_indices[lane], tick.step, agent]


def run_action_sequences(domain, actions):
    """Return the box's paths, the scores and the metrics for `actions` of shape (rollouts, steps, agents)."""
    simulator = Simulator(domain, domain.world(0), len(actions))
    policy = ScriptedPolicy(np.ascontiguousarray(actions), np.zeros(lanes.WIDTH, int))
    simulator.run(policy, len(actions), np.zeros(1, np.float32))
    scores = probes.compute_scores(simulator)
    return extract_paths(simulator)[:, :, -1].astype(float), scores[0], probes.compute_metrics(simulator, scores)


def sample_action_sequences(domain, count):
    """Return `count` random action sequences, of which half end at the target."""
    rng = np.random.default_rng(0)
    pool = rng.choice(6, (12 * count, 200, 5), p=[0.36, 0.36, 0.02, 0.02, 0.23, 0.01])
    pool[::2, :, :4] = np.where(rng.random((6 * count, 200, 4)) < 0.9, [0, 1, 0, 1], pool[::2, :, :4])
    pool[1::6] = rng.choice(6, pool[1::6].shape)
    is_success = run_action_sequences(domain, pool)[2]["success"] > 0
    return np.concatenate([pool[is_success][: count // 2], pool[~is_success][: count // 2]])


@pytest.mark.parametrize("obstacles", [(), ((600, 650, 40), (500, 100, 30))])
def test_kernel_physics_matches_pymunk(obstacles):
    domain, count = LAssembly(obstacles=obstacles), int(os.environ.get("CCEA_TEST_SEQUENCES", 100))
    actions = sample_action_sequences(domain, count)
    paths, scores, metrics = run_action_sequences(domain, actions)
    expected_paths, expected_scores, expected_metrics = run_action_sequences(domain.replace(physics="pymunk"), actions)
    has_same_outcome = (metrics["steps"] == expected_metrics["steps"]) & (abs(scores - expected_scores) < 0.1)
    is_running = np.arange(201) <= np.minimum(metrics["steps"], expected_metrics["steps"])[:, None]
    errors = abs(paths - expected_paths)[is_running]
    position_error, angle_error = errors[:, :2].max(), np.degrees(errors[:, 2].max())
    print(f"{has_same_outcome.mean():.1%} of {count} agree, within {position_error:g} pixels and {angle_error:g}°")
    assert len(actions) == count and has_same_outcome.mean() >= 0.99
    assert position_error < 0.5 and angle_error < 0.1
    assert (scores < -150).any() == bool(obstacles) and (metrics["steps"] == 200).any()


def test_rewards_and_angles_match_the_paper():
    domain = LAssembly()
    paths, scores, metrics = run_action_sequences(domain, sample_action_sequences(domain, 20))
    for path, score, success, step_count, angle_error in zip(
        paths, scores, metrics["success"], metrics["steps"], metrics["distance"], strict=True
    ):
        path = path[: int(step_count) + 1]
        distances = np.linalg.norm(path[:, :2] - (950, 500), axis=1)
        distance_reward = 0.1 * (distances[0] - distances[-1])
        rotation_reward = 10 * np.sum(np.cos(np.diff(path[:, 2])) - np.cos(np.radians(11)))
        contact_rewards = (1000, 900) if success else (-100,) if step_count < 200 else (0, -100)
        assert round(score - (distance_reward + rotation_reward), 1) in contact_rewards
        beta = np.degrees(np.arctan2(500 - path[-1, 1], path[-1, 0] - 950)) % 360
        assert angle_error == pytest.approx(np.hypot(np.degrees(path[-1, 2]) % 180 - 90, beta - 135), abs=1e-3)


@pytest.mark.parametrize("steps", [1, 30, 55])
def test_observations_match_ray_marching(steps):
    domain = LAssembly(agents=4, obstacles=[(330, 60, 30)])
    # Only the bias of one output is nonzero, so each agent repeats that action.
    genomes = np.eye(6)[[0, 1, 0, PUSH_DOWN]].repeat(64, 1) * (np.arange(384) % 64 == 0)
    team = ccea.Team(genomes, (63, 6), discrete=True)
    path = ccea.rollout(domain, team).scene.path[:, -1].astype(float)
    steps = min(steps, len(path) - 1)
    (x, y, angle), observations, distances = (
        path[steps - 1, :3],
        get_last_observations(domain, team, steps),
        np.arange(0, 200, 0.01),
    )
    for ray, actual in enumerate(observations[2, :60].reshape(20, 3)):
        ray_angle = angle + ray * np.pi / 10
        ray_x, ray_y = x + distances * np.cos(ray_angle), y + distances * np.sin(ray_angle)
        in_target = (abs(ray_x - 950) <= 30) & (abs(ray_y - 500) <= 90)
        in_wall = (np.minimum(ray_x, ray_y) <= 0) | (np.maximum(ray_x, ray_y) >= 1000)
        in_barrier = in_wall | (np.hypot(ray_x - 330, ray_y - 60) <= 30)
        hit = np.argmax(in_target | in_barrier)
        expected = [(1 - distances[hit] / 200) * (hit > 0), in_target[hit], in_barrier[hit]]
        np.testing.assert_allclose(actual, expected, atol=2e-4)
    velocity = 0.7 * (path[steps - 1, :3] - path[max(steps - 2, 0), :3])
    np.testing.assert_allclose(observations[0, 60:], velocity * (0.1, 0.1, 10), atol=1e-4)


def test_fields_match_the_paper():
    domain = LAssembly()
    episode = ccea.rollout(domain, CCEA(generations=15, hidden=(4,)).run(domain).team)
    assert episode.metrics["success"]
    alpha, beta = np.radians([episode.metrics["alpha"], episode.metrics["beta"]])
    alpha_wave = abs(np.sin(alpha))
    alpha_cusp, beta_cusp = np.exp(-0.3 * abs(alpha - np.pi / 2)), np.exp(-2 * abs(beta - 0.75 * np.pi))
    custom_field = Field([Wave("alpha"), Cusp("beta", 135, gradient=2), lambda signals: 0.5])
    for field, expected in (
        (Field("P0"), 0),
        (Field("P1"), alpha_wave),
        (Field("P2", (0.3, 2)), alpha_wave * beta_cusp),
        (Field("P3", (0.3, 2)), alpha_cusp * beta_cusp),
        (Field("P4", (0.3, 2)), alpha_cusp),
        (Field("P5", (0.3, 2)), beta_cusp),
        (custom_field, abs(np.cos(alpha)) * beta_cusp / 2),
    ):
        np.testing.assert_allclose(ccea.credit(domain, field, episode), episode.score + 1000 * expected, atol=0.01)


def test_field_is_zero_in_a_failed_episode():
    episode = ccea.rollout(LAssembly(), ConstantAction(PUSH_DOWN))
    assert (ccea.credit(LAssembly(), Field("P3"), episode) == episode.score).all()


def test_field_selects_the_team_and_g_is_reported():
    learner, domain = CCEA(generations=40, hidden=(4,)), LAssembly()
    unshaped, selected, shaped = (
        learner.run(domain, field) for field in (Field("P0"), Field("P0", pick_by=Field("P3")), Field("P3"))
    )
    assert unshaped.team == learner.run(domain, G()).team
    assert shaped.metrics["distance"] < 10 and selected.metrics["distance"] < unshaped.metrics["distance"]
    assert shaped.score == ccea.rollout(domain, shaped.team).score < 1200
    assert ccea.rollout(domain.replace(physics="pymunk"), shaped.team).score == pytest.approx(shaped.score, abs=0.1)


@pytest.mark.parametrize(
    "learner", [CCEA(generations=2, population=3), DQN(generations=2, hidden=(8,))], ids=["CCEA", "DQN"]
)
@pytest.mark.parametrize("method", [D(), CLEAN(), PBRS(), Field()], ids=str)
def test_learning_curve_is_independent_of_physics(learner, method):
    actual, expected = (
        learner.run(LAssembly(agents=2, steps=20, physics=name), method) for name in ("kernel", "pymunk")
    )
    np.testing.assert_allclose(actual.curve, expected.curve, atol=0.01)


def test_invalid_input_is_refused():
    with pytest.raises(ValueError, match="obstacles must not touch the box"):
        LAssembly(obstacles=[(150, 280, 11)])
    with pytest.raises(ValueError, match="needs the signal 'success'"):
        CCEA().run(RoverDomain(), Field([Wave("share")]))
    with pytest.raises(ValueError, match="RoverDomain has no field 'P3'"):
        CCEA().run(RoverDomain(), Field())
    with pytest.raises(ValueError, match="did you mean 'alpha'"):
        CCEA().run(LAssembly(), Field([Wave("alfa")]))
    with pytest.raises(ValueError, match="does not follow from positions"):
        ccea.credit(LAssembly(), G(), np.zeros((3, 6, 2)))


def test_statistics_and_figures_of_the_paper(tmp_path):
    campaign = Campaign(LAssembly(), sweep(Field(), gradient=[0.5, 3]), CCEA(generations=4, population=16), 9)
    results = campaign.run(tmp_path)
    distances, row = results.select(gradient=3).final["distance"], performance(results).iloc[1]
    low, high = np.percentile(distances, [25, 75])
    assert row["outliers"] == np.sum(abs(distances - (low + high) / 2) > 2 * (high - low))
    assert (row["best"], row["average"]) == (distances.min(), distances.mean())
    assert sum(len(points.get_offsets()) for points in figures.plot_angles(results).axes[0].collections) == 9
    assert len(figures.plot_performance(results, "gradient").axes[0].containers) == 2
    assert len(figures.plot_fields({"custom": Field([Wave("alpha")]), "none": Field("P0")}).axes) == 3
    assert results.replay().plot().axes[0].patches
