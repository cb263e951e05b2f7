"""The table of methods, domains and learners in docs/shaping.md, and the requirements that methods declare."""

import re
from importlib.util import find_spec
from itertools import takewhile

import numpy as np
import pytest

import ccea
import domains
import fitness_shaping
from ccea import CCEA, DQN, PPO, QLearning
from fitness_shaping import D, G, Requirement
from tests.factories import ROOT

DOMAINS = {
    type(domain).__name__: domain
    for domain in (
        domains.RoverDomain(rovers=3, steps=4),
        domains.LeaderFollower(leaders=2, followers=3, steps=4),
        domains.Shepherding(dogs=2, sheep=4, steps=4),
        domains.LAssembly(agents=2, steps=4),
        domains.GaussianSqueeze(agents=3),
        domains.Beach(agents=3),
        domains.FlagCollection(steps=4),
        domains.SimpleSpread(steps=4),
        domains.SpeakerListener(steps=4),
        domains.Foraging(steps=4),
        domains.RoadNetwork(agents=3),
    )
}
BUDGET = {"generations": 2, "validation_episodes": 2, "test_episodes": 2}
LEARNERS = {
    "E": CCEA(population=4, **BUDGET),
    "N": DQN(hidden=(4,), batch=2, **BUDGET),
    "T": QLearning(**BUDGET),
    "P": PPO(hidden=(4,), copies=4, epochs=1, minibatches=1, **BUDGET),
}
METHOD_NAMES = (  # noqa: SIM905
    "G Local D Dpp CLEAN PBRS DRiP Advice CaP Influence RegionalD Shapley ApproxD Field "
    "FitnessCritic FadingDpp Novelty Ranked Standardised WeightedSum Schedule"
).split()
REQUIRED_SETTINGS = {"WeightedSum": {"terms": [(1, D()), (1, G())]}, "Schedule": {"stages": [(0, D()), (1, G())]}}


def make_method(name):
    return getattr(fitness_shaping, name)(**REQUIRED_SETTINGS.get(name, {}))


def read_table_column(domain_name):
    """Return the letters of the learners that the table lists for each method."""
    section = (ROOT / "docs/shaping.md").read_text().partition("## What goes with what")[2]
    lines = takewhile(bool, section[section.index("| Method |") :].splitlines())
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: row[header.index(domain_name)] for row in rows}


@pytest.mark.parametrize("letter", ["E", "N", "T", pytest.param("P", marks=pytest.mark.slow)])
@pytest.mark.parametrize("domain_name", DOMAINS)
def test_each_combination_runs_or_is_rejected_with_an_alternative(domain_name, letter):
    if letter == "P" and not find_spec("stable_baselines3"):
        pytest.skip("needs the extra ppo")
    column, domain, learner = read_table_column(domain_name), DOMAINS[domain_name], LEARNERS[letter]
    assert list(column) == METHOD_NAMES
    for method_name, letters in column.items():
        method = make_method(method_name)
        if letter in letters:
            assert np.isfinite(learner.run(domain, method).score)
        else:
            with pytest.raises(ValueError, match=re.compile("use |pass a function", re.IGNORECASE)):
                learner.check(domain, method)


class RequirementRecorder:
    """Forwards to a batch, and records which optional features are used."""

    def __init__(self, batch):
        self.batch, self.used = batch, Requirement.NONE

    def __getattr__(self, name):
        self.used |= {
            "resimulate": Requirement.RESIMULATION,
            "substitute": Requirement.RESIMULATION,
            "reference": Requirement.REFERENCE_TEAM,
            "experience": Requirement.EXPERIENCE,
        }.get(name, Requirement.NONE)
        return getattr(self.batch, name)


def record_requirements(domain, method):
    recorders = []

    class RecordingMethod(type(method)):
        def fitness(self, batch):
            recorders.append(RequirementRecorder(batch))
            return super().fitness(recorders[-1])

    team = CCEA(population=4, **BUDGET).run(domain).team
    ccea.evaluate(domain, [team], RecordingMethod(**method.changed()), episodes=1, reference=team)
    return recorders[0].used


@pytest.mark.parametrize("domain_name", ["RoverDomain", "LeaderFollower", "Shepherding", "SpeakerListener"])
def test_declared_requirements_equal_the_features_used(domain_name):
    domain, column = DOMAINS[domain_name], read_table_column(domain_name)
    methods = [make_method(name) for name in METHOD_NAMES if "E" in column[name]]
    for method in (*methods, D(resimulate=True), D(default=domains.RandomActions())):
        assert method.get_requirements(domain.spec) == record_requirements(domain, method), method


def test_overriding_a_formula_resets_the_declared_requirements():
    class RenamedG(G):
        pass

    class OverriddenG(G):
        def fitness(self, batch):
            return batch.reference

    spec = DOMAINS["Beach"].spec
    assert RenamedG().get_requirements(spec) == Requirement.NONE
    assert OverriddenG().get_requirements(spec) is None
