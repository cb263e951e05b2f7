"""`entities=` of `NumpyDomain` and `PettingZooDomain`."""

import numpy as np
import pytest
from mpe2.all_modules import mpe_environments

import ccea
from domains import EntityGroup, EntityLayout, NumpyDomain, PettingZooDomain, RandomActions, SimpleSpread

OFFSET_LAYOUT = EntityLayout([EntityGroup("goal", start=0, count=1)], directions=[(1, 0), (0, 1)])
SPREAD_LAYOUT = EntityLayout(
    [EntityGroup("landmark", start=4, count=3), EntityGroup("agent", start=10, count=2)],
    vectors=[0],
    directions=[(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)],
)


def get_env_factory(name):
    return next(module for key, module in mpe_environments.items() if name in key).parallel_env


def make_homing_domain(entities):
    return NumpyDomain(
        reset=lambda rng: rng.normal(0, 2, (2, 2)),
        observe=lambda positions: -positions,
        step=lambda positions, actions, rng: positions + actions,
        score=lambda path, presence: -np.linalg.norm(path[-1], axis=1) @ presence,
        steps=4,
        entities=entities,
    )


@pytest.mark.parametrize("entities", [OFFSET_LAYOUT, [OFFSET_LAYOUT] * 2], ids=["shared", "per agent"])
def test_attention_learns_in_a_numpy_domain(entities):
    domain = make_homing_domain(entities)
    result = ccea.CCEA(generations=10, population=16, policy=ccea.Attention()).run(domain)
    assert result.score > ccea.Fixed(RandomActions()).run(domain).score + 2


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        (SPREAD_LAYOUT, "reads input 9, but there are only 2 inputs"),
        (OFFSET_LAYOUT.replace(directions=[(1, 0)]), "each of the 2 outputs; got 1"),
        ([OFFSET_LAYOUT] * 3, "one for each of the 2 agents"),
        (OFFSET_LAYOUT.groups[0], "entities: .*EntityLayout"),
    ],
)
def test_wrong_layout_is_refused_at_construction(entities, message):
    with pytest.raises(ValueError, match=message):
        make_homing_domain(entities)


def test_layout_must_not_read_the_padding_of_a_shorter_observation():
    make_env, listener_layout = get_env_factory("simple_speaker_listener"), EntityLayout([EntityGroup("goal", 2, 3)])
    with pytest.raises(ValueError, match=r"agent 'speaker_0'.* reads input 7, but there are only 3 inputs"):
        PettingZooDomain(make_env, entities=listener_layout)
    layouts = EntityLayout(scalars=[0, 1, 2]), listener_layout
    assert PettingZooDomain(make_env, entities=layouts).spec.entities == layouts


def test_team_from_simple_spread_plays_mpe2_with_and_without_a_layout():
    learner = ccea.CCEA(generations=60, population=64, policy=ccea.Attention(layout=SPREAD_LAYOUT))
    team, make_env = learner.run(SimpleSpread()).team, get_env_factory("simple_spread")
    scores = [
        ccea.Fixed(team, test_episodes=4).run(PettingZooDomain(make_env, entities=entities)).score
        for entities in (None, SPREAD_LAYOUT)
    ]
    assert scores[0] == scores[1] > ccea.Fixed(RandomActions(), test_episodes=4).run(PettingZooDomain(make_env)).score
