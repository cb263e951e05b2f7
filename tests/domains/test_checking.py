"""The checks of users' domains for dependence on padding rows and for float32 resolution."""

from typing import NamedTuple

import numpy as np
import pytest

import ccea
from domains import Domain, DomainError, RandomActions, Spec, X, check_domain, lanes
from domains.contract import Bodies
from domains.engine import probes
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import where

HORIZON = 40
MASKED_SUM, UNMASKED_SUM, PATH_LENGTH, SPEED_BONUS = range(4)


class RaceWorld(NamedTuple):
    """One agent runs along x until it passes `goal`. Channel 2 starts at `offset` and grows by `increment`."""

    score_rule: int
    goal: float
    offset: float
    increment: float

    def reset(self, state, tick):
        state.bodies[0, X], state.bodies[0, 2] = tick.uniform(0, 0), self.offset

    def observe(self, state, tick, out):
        out[0, 0] = 1.0

    def step(self, state, tick, actions):
        state.bodies[0, X] += actions[0, 0]
        state.bodies[0, 2] += self.increment
        return state.bodies[0, X] > self.goal

    def score(self, record, presence, out):
        if self.score_rule == PATH_LENGTH:
            out[0] = len(record.path)
        elif self.score_rule == SPEED_BONUS:
            out[0] = where(record.path[-1, 0, X] > self.goal, 2 - record.steps / len(record.path), 0.0)
        else:
            for row in range(1, len(record.path)):
                out[0] += where((record.steps >= row) | (self.score_rule == UNMASKED_SUM), record.path[row, 0, X], 0.0)
        out[0] *= presence.at(1, 0)


class Race(Domain):
    score_rule: int = MASKED_SUM
    goal: float = 30.0
    offset: float = 0.0
    increment: float = 0.0

    @property
    def spec(self):
        return Spec(agents=1, steps=HORIZON, inputs=1, outputs=1, stochastic=True)

    def world(self, seed):
        return RaceWorld(self.score_rule, self.goal, self.offset, self.increment)

    def state(self):
        return Bodies(lanes.zeros(1, 3))


def test_path_length_does_not_depend_on_the_other_episodes_of_a_block():
    domain, keys = Race(score_rule=PATH_LENGTH, goal=1.0), EpisodeKeyStream(0, Purpose.TEST).generate_keys(8)
    simulator, step_counts = Simulator(domain, domain.world(0), len(keys)), set()
    for batch_keys in (keys, *keys[:, None]):
        simulator.run(RandomActions().policy(domain), len(batch_keys), batch_keys)
        np.testing.assert_array_equal(probes.compute_scores(simulator), HORIZON + 1)
        step_counts.update(simulator.get_step_counts())
    assert len(step_counts) > 2


@pytest.mark.parametrize("goal", [1.0, 30.0], ids=["random actions reach the goal", "only constant actions do"])
@pytest.mark.parametrize("score_rule", [UNMASKED_SUM, PATH_LENGTH, SPEED_BONUS])
def test_a_score_that_depends_on_padding_is_refused_before_training(score_rule, goal):
    with pytest.raises(DomainError, match=r"len\(record.path\)"):
        ccea.rollout(Race(score_rule=score_rule, goal=goal), RandomActions())


@pytest.mark.parametrize("domain", [Race(goal=1.0), Race(score_rule=UNMASKED_SUM, goal=1e3)], ids=["masked", "no end"])
def test_a_sum_over_rows_without_padding_is_accepted(domain):
    check_domain(domain)


@pytest.mark.parametrize(("offset", "increment"), [(1e9, 1.0), (1e9, 100.0), (-1e6, 0.1)])
def test_a_channel_that_float32_cannot_resolve_is_refused(offset, increment):
    with pytest.raises(DomainError, match="float32 is too coarse.* channel 2 of body 0"):
        check_domain(Race(offset=offset, increment=increment))


@pytest.mark.parametrize(("offset", "increment"), [(1e6 + 0.5, 0.0), (1e7, 1.0), (1.0, 1e-7), (1e9, 1e5)])
def test_constants_counters_and_resolved_changes_are_accepted(offset, increment):
    check_domain(Race(offset=offset, increment=increment))
