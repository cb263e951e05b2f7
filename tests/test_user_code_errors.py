"""Bugs in users' code that would give plausible numbers, and correct code that resembles such bugs."""

from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import ccea
from ccea import CCEA, Campaign, Team
from domains import ConstantAction, Domain, DomainError, RoverDomain, Spec, X, Y, check_domain
from domains.lanes import length, sqrt, where
from fitness_shaping import CLEAN, D, G

ROVERS = RoverDomain(rovers=2, size=10, steps=5, layout_seed="trial")


class PushWorld(NamedTuple):
    """Two agents with one-hot identifiers push a ball, whether they are present or not. A fourth body never moves."""

    gap: float
    origin: float
    speed: float

    def reset(self, state, tick):
        for body in range(3):
            state.bodies[body, X] = self.origin - (self.gap if body < 2 else 0.0)
        state.bodies[3, X] = 1e6

    def observe(self, state, tick, out):
        for agent in range(2):
            out[agent, 0] = (state.bodies[2, X] - state.bodies[agent, X]) / 10
            out[agent, 1 + agent] = 1.0

    def step(self, state, tick, actions):
        bodies = state.bodies
        for agent in range(2):
            bodies[agent, X] += self.speed * actions[agent, 0]
            is_near = length(bodies[agent, X] - bodies[2, X], bodies[agent, Y]) < 3.0
            bodies[2, X] += where(is_near, 0.3 * self.speed, 0.0)
        return False

    def score(self, record, presence, out):
        out[0] = record.path[-1, 2, X] - self.origin


class Push(Domain):
    gap: float | Path = 2.0
    origin: float = 0.0
    speed: float = 1.0
    direct: bool = True

    @property
    def spec(self):
        return Spec(agents=2, passive=2, steps=30, inputs=3, outputs=1, direct=self.direct)

    def world(self, seed):
        return PushWorld(
            float(self.gap.read_text()) if isinstance(self.gap, Path) else self.gap, self.origin, self.speed
        )


def test_one_hot_inputs_and_a_distant_stationary_body_are_accepted():
    assert CCEA(generations=5).run(Push(), G()).score > 10


@pytest.mark.parametrize("gap", [2.0, 18.0])
@pytest.mark.parametrize(("direct", "cause"), [(True, "direct=False"), (False, "tick.present")])
def test_credit_that_would_be_zero_is_refused_even_if_only_trained_teams_show_it(gap, direct, cause):
    with pytest.raises(DomainError, match=cause):
        CCEA(generations=40).run(Push(gap=gap, direct=direct), D())


def test_steps_that_are_all_rounded_away_are_refused():
    with pytest.raises(DomainError, match="too coarse"):
        check_domain(Push(origin=5e6, speed=0.2))


def test_changed_data_is_detected_alongside_a_method_that_cannot_be_rebuilt(tmp_path):
    def get_team_score(batch):
        return batch.score

    domain, learner = Push(gap=tmp_path / "gap"), CCEA(generations=5)
    (tmp_path / "gap").write_text("2")
    Campaign(domain, get_team_score, learner, seeds=1).run(tmp_path / "out", workers=1)
    (tmp_path / "gap").write_text("20")
    with pytest.raises(ValueError, match="other code or data"):
        Campaign(domain, G(), learner, seeds=1).run(tmp_path / "out", workers=1)


class BuggyUpdate(ccea.Update):
    bug: str = ""

    def start(self, populations):
        populations.scratch = [1.0]

    def renew(self, populations):
        if self.bug == "rebinds":
            populations.fitness = populations.fitness.copy()
        if self.bug == "scratch":
            populations.scratch[0] *= 0.9
        best = populations.genomes[np.arange(len(populations.genomes)), populations.fitness.argmax(1)]
        genomes = best[:, None] + populations.scratch[0] * populations.random().normal(size=populations.genomes.shape)
        if self.bug == "returns":
            return genomes
        populations.genomes[...], populations.state["best"] = genomes, best
        return None

    def centre(self, populations):
        return populations.state.get("best") if self.bug == "late centre" else None


@pytest.mark.parametrize(
    ("bug", "cause"),
    [("returns", "return nothing"), ("scratch", "populations.state"), ("late centre", "from the first")],
)
def test_bugs_in_an_update_raise_errors_that_name_them(bug, cause):
    with pytest.raises(ValueError, match=cause):
        CCEA(generations=5, update=BuggyUpdate(bug=bug)).run(ROVERS)


def test_an_update_may_rebind_the_fitness():
    teams = [CCEA(generations=9, update=BuggyUpdate(bug=bug)).run(ROVERS).last_team for bug in ("", "rebinds")]
    assert teams[0] == teams[1]


class Plasticity(Enum):
    NONE, HEBBIAN = 0, 1


class SqrtKernel(NamedTuple):
    gains: np.ndarray
    plasticity: float

    def step(self, genes, state, inputs, out):
        for output_index in range(2):
            out[output_index] = self.gains[output_index] * genes[output_index] * sqrt(inputs[output_index])
            genes[output_index] += self.plasticity * out[output_index]


class SqrtForm(ccea.PolicyForm):
    gains: np.ndarray
    plasticity: Plasticity = Plasticity.NONE

    def genes(self, sizes):
        return 2

    def kernel(self, sizes):
        return SqrtKernel(self.gains, float(self.plasticity.value))


def test_a_form_with_an_array_an_enum_and_a_square_root_round_trips(tmp_path):
    team = Team.of(SqrtForm(gains=np.array([1.0, 2.0], np.float32)), np.ones((2, 2)), ROVERS)
    team.save(tmp_path / "team")
    assert Team.load(tmp_path / "team") == team


def test_a_form_that_writes_its_genes_is_refused():
    team = Team.of(SqrtForm(gains=np.ones(2, np.float32), plasticity=Plasticity.HEBBIAN), np.ones((2, 2)), ROVERS)
    with pytest.raises(ValueError, match="wrote to its genes"):
        team.act(np.ones((2, 8)))


class CountingTrial(ccea.Trial):
    """A trial whose team changes in each generation, and is constructed without the trial's seed."""

    step_count = 0

    def learn(self):
        self.step_count += 1

    @property
    def team(self):
        if self.learner.hand_coded:
            return ConstantAction(action=0.2 * self.step_count)
        return Team.of(ccea.Dense(()), np.full((2, 18), 0.1 * self.step_count), self.domain)

    def state(self):
        return {"step_count": np.array(self.step_count)}

    def load_state(self, arrays):
        self.step_count = int(arrays["step_count"])


class CountingLearner(ccea.Learner):
    hand_coded: bool = False

    def trial(self, domain, shaping, seed, threads=1):
        return CountingTrial(self, domain, shaping, seed, threads)


def test_teams_are_evaluated_in_the_world_of_their_trial():
    result = CountingLearner(generations=3).run(ROVERS, seed=3)
    assert ccea.rollout(ROVERS, result.team).score == result.score
    evaluation = ccea.evaluate(ROVERS, result.team.genomes[None], CLEAN(), policy=ccea.Dense(()), reference=result.team)
    assert evaluation.scores[0] == result.score


def test_a_learner_of_hand_coded_teams_resumes(tmp_path):
    campaign = Campaign(ROVERS, G(), CountingLearner(generations=3, hand_coded=True), seeds=2)
    assert campaign.run(tmp_path, workers=1).final.score.equals(campaign.run(tmp_path, workers=1).final.score)
