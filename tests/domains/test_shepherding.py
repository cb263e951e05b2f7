"""The shepherding domain's sheep model, percepts, hand-coded teams, objectives and potentials."""

import numpy as np
import pytest

import ccea
from ccea import CCEA, Fixed
from domains import Circle, CollectAndDrive, ConstantAction, DriveStraight, Shepherding, Tick, VFormation, ZigZag
from domains.engine.streams import EpisodeKeyStream, Purpose
from fitness_shaping import PBRS, D, G, Influence
from tests.factories import get_last_observations, make_random_team


def normalise(vector):
    return vector / np.linalg.norm(vector) if np.any(vector) else np.zeros(2)


def compute_sheep_displacement(dogs, sheep, index, heading, neighbours, sample):
    offsets = np.delete(sheep, index, 0) - sheep[index]
    noise = np.array([np.cos(2 * np.pi * sample), np.sin(2 * np.pi * sample)])
    distances = np.linalg.norm(offsets, axis=1)
    separation = normalise(-sum(map(normalise, offsets[distances < 2]), np.zeros(2)))
    escape_vectors = [normalise(sheep[index] - dog) for dog in dogs if np.linalg.norm(sheep[index] - dog) < 65]
    if not escape_vectors:
        return separation if separation.any() else noise * (sample * 1024 % 1 < 0.05)
    cohesion = normalise(offsets[np.argsort(distances)[:neighbours]].sum(0))
    return normalise(0.5 * heading + 1.05 * cohesion + 2 * separation + normalise(sum(escape_vectors)) + 0.3 * noise)


@pytest.mark.parametrize("neighbours", [None, 0, 5])
def test_each_step_of_the_sheep_matches_the_reference(neighbours):
    domain = Shepherding(dogs=2, sheep=14, neighbours=neighbours, size=70, steps=80)
    path = ccea.rollout(domain, make_random_team(domain, 1)).scene.path[..., :2].astype(float)
    key, headings, errors = EpisodeKeyStream(0, Purpose.TEST).generate_keys(1)[0], np.zeros((14, 2)), []
    for step, displacements in enumerate(np.diff(path, axis=0)):
        assert np.linalg.norm(displacements[:2], axis=1).max() < 1.5001
        for index in range(14):
            expected = compute_sheep_displacement(
                path[step, :2],
                path[step, 2:],
                index,
                headings[index],
                neighbours,
                float(Tick(step, None, key).uniform(2 + index, 0)),
            )
            errors.append(abs(displacements[2 + index] - expected).max())
            headings[index] = displacements[2 + index] if displacements[2 + index].any() else headings[index]
    assert max(errors) < 2e-3


@pytest.mark.parametrize("sensing_range", [None, 160])
def test_percepts_match_the_reference(sensing_range):
    domain = Shepherding(dogs=2, sheep=20, sensing_range=sensing_range)
    positions = ccea.rollout(domain, ConstantAction()).start.astype(float) @ [1, 1j]
    dog, sheep = positions[0], positions[2:][abs(positions[2:] - positions[0]) <= (sensing_range or np.inf)]
    centre = sheep.mean()
    vectors = np.array(
        [centre - dog, -centre, max(sheep - centre, key=abs), min(sheep - dog, key=abs), positions[1] - dog]
    )
    vectors *= np.exp(-1j * np.angle(centre - dog)) / (abs(vectors) + 20)
    assert (len(sheep) < 20) == bool(sensing_range)
    np.testing.assert_allclose(get_last_observations(domain)[0], [*vectors.view(float), abs(centre) / 150], atol=1e-5)


@pytest.mark.parametrize("sheep", [20, 50, 100])
def test_collect_and_drive_herds_a_cohesive_flock(sheep):
    episodes = [
        ccea.rollout(Shepherding(dogs=1, sheep=sheep, steps=8000), CollectAndDrive(), episode=k) for k in range(20)
    ]
    assert all(episode.metrics["success"] for episode in episodes)
    assert 400 < np.median([episode.metrics["steps"] for episode in episodes]) < 560
    flock = episodes[0].positions[-2:, 1:]
    assert np.linalg.norm(flock[1].mean(0)) <= 10 < np.linalg.norm(flock[0].mean(0))
    assert episodes[0].score == pytest.approx(2 - len(episodes[0].positions) / 8000)


def test_collect_and_drive_fails_when_sheep_follow_few_neighbours():
    assert (
        Fixed(CollectAndDrive(), test_episodes=6).run(Shepherding(dogs=1, neighbours=5, steps=8000)).metrics["success"]
        == 0
    )


@pytest.mark.parametrize("team", [DriveStraight(), CollectAndDrive(), ZigZag(), VFormation(), Circle()], ids=str)
@pytest.mark.parametrize(
    "options", [{"dogs": 1}, {"dogs": 4}, {"motion": "differential", "sensor_noise": 0.05}], ids=str
)
def test_every_hand_coded_team_herds(team, options):
    assert Fixed(team, test_episodes=16).run(Shepherding(sheep=20, steps=2000, **options)).metrics["success"] > 0.8


def test_objectives_match_their_formulas_with_one_or_two_goals():
    def compute_score(sheep, **settings):
        return ccea.credit(Shepherding(dogs=1, sheep=4, **settings), G(), [[(0, 0), *sheep]])[0]

    scattered_sheep, goals = [(0, 0), (3, 4), (30, 40), (60, 80)], [(0, 0), (100, 0)]
    assert compute_score(scattered_sheep, objective="in_goal") == 0.5
    assert (
        compute_score(scattered_sheep, objective="distance")
        == compute_score(scattered_sheep)
        == pytest.approx(150 / (150 + 155 / 4))
    )
    assert compute_score([(0, 0), (0, 0), (100, 0), (100, 2)], goals=goals) == pytest.approx(1.999)
    assert (
        compute_score([(0, 0)] * 4, goals=goals) < 1
        and compute_score([(0, 0)] * 4, goals=goals, objective="in_goal") == 0.5
    )


def test_dogs_are_credited_by_resimulation():
    domain = Shepherding(dogs=1, sheep=10)
    episode = ccea.rollout(domain, CollectAndDrive())
    sheep, key, headings = (
        episode.start[1:].astype(float),
        EpisodeKeyStream(0, Purpose.TEST).generate_keys(1)[0],
        np.zeros((10, 2)),
    )
    for step in range(domain.steps):  # without the dog, the sheep only graze
        samples = Tick(step, None, key).uniform(1 + np.arange(10), 0).astype(float)
        sheep = sheep + [
            compute_sheep_displacement([], sheep, index, headings[index], None, samples[index]) for index in range(10)
        ]
    score_without_dog = 150 / (150 + np.linalg.norm(sheep, axis=1).mean())
    for method in (D(), Influence()):
        assert ccea.credit(domain, method, episode) == pytest.approx(episode.score - score_without_dog, abs=2e-3)


def test_step_noise_is_uncorrelated_with_start_positions():
    episode = ccea.rollout(Shepherding(dogs=1, sheep=400, steps=1), ConstantAction())
    samples = Tick(0, None, EpisodeKeyStream(0, Purpose.TEST).generate_keys(1)[0]).uniform(1 + np.arange(400), 0)
    assert abs(np.corrcoef(episode.start[1:, 0], samples)[0, 1]) < 0.15


def test_coincident_bodies_have_finite_paths():
    class CoincidentBodies(Shepherding):
        def _make_start_ranges(self):
            return super()._make_start_ranges() * 0 + 50

    for team in (CollectAndDrive(clearance=9), make_random_team(CoincidentBodies())):
        assert np.isfinite(ccea.rollout(CoincidentBodies(sheep=6, neighbours=2, steps=9), team).scene.path).all()


def test_potentials_prefer_a_herding_team_and_the_probable_plan_discounts_failures():
    domain = Shepherding(sheep=10, steps=470)  # the plan's controller sometimes reaches this step limit
    herding_episode = ccea.rollout(domain.replace(steps=300), CollectAndDrive(clearance=30))
    idle_episode = ccea.rollout(domain, ConstantAction())
    for name in domain.potentials(0):
        gains = [
            (ccea.credit(domain, PBRS(name, over="path"), episode) - ccea.credit(domain, G(), episode)).mean()
            for episode in (herding_episode, idle_episode)
        ]
        assert gains[0] > gains[1] + 0.05, name
    plan_table, probable_plan_table = (domain.potentials(0)[name]().table for name in ("plan", "probable_plan"))
    assert probable_plan_table.mean() < 0.95 * plan_table.mean() and 0.9 < plan_table.max() <= 1
    with pytest.raises(ValueError, match="plan"):
        CCEA().run(domain.replace(steps=5), PBRS("plan"))


def test_dogs_learn_to_herd(tmp_path):
    domain = Shepherding(sheep=10, steps=700)
    result = CCEA(generations=40, population=32, sharing="policy", hidden=(), survival=0.25).run(domain)
    assert result.metrics["success"] > 0.9
    assert ccea.rollout(domain, result.team).animate(tmp_path / "herd.gif", frames=3).stat().st_size
