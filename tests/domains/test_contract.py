"""The parts of the domain contract that the rover domain does not use."""

import numpy as np
import pytest

import ccea
from ccea import CCEA
from domains import ConstantAction, Spec
from domains.engine import probes
from domains.engine.layout import extract_final_states, extract_paths
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from fitness_shaping import PBRS, D, Dpp, Local
from tests.factories import Tug, make_random_team

PULL = ConstantAction(2)


def test_an_episode_ends_early_and_objectives_add_up():
    episode = ccea.rollout(Tug(), PULL)
    assert episode.positions[:, -1, 0].tolist() == [3, 6, 9, 12]
    assert episode.score == 10 + 8


def test_a_rollout_does_not_depend_on_the_other_lanes():
    domain, keys = Tug(noise=1.0), EpisodeKeyStream(0, Purpose.TEST).generate_keys(20)
    simulator = Simulator(domain, domain.world(0), 20)
    simulator.run(PULL.policy(domain), 20, keys)
    assert len(set(simulator.get_step_counts())) > 2
    mean_potentials = probes.compute_potentials(simulator, domain.potentials(0)["progress"](), True)[1]
    for index, (path, steps) in enumerate(zip(extract_paths(simulator), simulator.get_step_counts(), strict=True)):
        single_episode = ccea.rollout(domain, PULL, episode=index)
        np.testing.assert_array_equal(path[1 : steps + 1], single_episode.positions)
        np.testing.assert_array_equal(extract_final_states(simulator).bodies[index], single_episode.positions[-1])
        assert probes.compute_scores(simulator)[:, index].sum() == single_episode.score
        assert mean_potentials[0, index] == pytest.approx(
            np.mean(single_episode.positions[:, -1, 0] + 0.25 * np.arange(1, steps + 1))
        )


def test_removing_a_body_does_not_change_the_noise_of_the_others():
    domain, keys = Tug(noise=0.1), EpisodeKeyStream(0, Purpose.TEST).generate_keys(1)
    simulator, paths = Simulator(domain, domain.world(0), 1), []
    for present in ([1, 1, 1, 1], [0, 1, 1, 1]):
        simulator.run(ConstantAction(1).policy(domain), 1, keys, np.float32(present))
        paths.append(extract_paths(simulator)[0])
    np.testing.assert_array_equal(paths[0][:, 1:3], paths[1][:, 1:3])
    assert not np.array_equal(paths[0][:, 3], paths[1][:, 3])


def test_d_resimulates_where_agents_act_through_others():
    episode = ccea.rollout(Tug(), PULL)
    assert ccea.credit(Tug(), D(), episode).tolist() == [1, 1, 1]  # two pullers take one step more
    assert ccea.credit(Tug(), D(resimulate=False), episode).tolist() == [0, 0, 0]
    assert ccea.credit(Tug(), D(default=ConstantAction(0)), episode).tolist() == [6, 6, 6]
    for method in (Dpp(), Local()):
        with pytest.raises(ValueError, match="zero in Tug.* Use D"):
            CCEA().run(Tug(), method)


@pytest.mark.parametrize("over", ["final", "path"])
def test_a_potential_in_numpy_equals_its_kernel(over):
    domain = Tug(noise=1.0)
    numpy_method = PBRS(lambda snapshot: snapshot.positions[:, -1, 0] + 0.25 * snapshot.step, over=over)
    for team in (PULL, make_random_team(domain)):
        episode = ccea.rollout(domain, team)
        np.testing.assert_allclose(
            ccea.credit(domain, numpy_method, episode), ccea.credit(domain, PBRS(over=over), episode), rtol=1e-5
        )


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({"steps": 0}, "steps must"), ({"agents": 2.5}, "agents must"), ({"states": 4}, "state_weights")],
)
def test_a_spec_that_would_overrun_arrays_is_refused(sizes, message):
    with pytest.raises(ValueError, match=message):
        Spec(**{"agents": 1, "steps": 1, "inputs": 1, "outputs": 1} | sizes)


def test_discrete_agents_learn():
    assert CCEA(generations=20, population=16).run(Tug(), D()).score == 18


def test_episodes_of_different_seeds_and_purposes_never_overlap():
    keys = [
        EpisodeKeyStream(seed, purpose).generate_keys(20, generation)
        for seed in range(5)
        for purpose in list(Purpose)[:3]
        for generation in range(10)
    ]
    assert len(np.unique(np.concatenate(keys).view(np.uint32))) == 3000
