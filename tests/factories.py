"""Factories, a small custom domain and assertions that several test modules share."""

import linecache
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ccea import Team
from ccea.policies.dense import count_genes
from domains import ConstantAction, Domain, Spec, X, lanes
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import where

ROOT = Path(__file__).parent.parent


def make_random_team(domain, seed=0, hidden=(5,), scale=0.5):
    spec = domain.spec
    widths = (spec.inputs, *hidden, spec.outputs)
    genomes = np.random.default_rng(seed).normal(0, scale, (spec.agents, count_genes(widths)))
    return Team(genomes, widths, spec.discrete)


def get_layer_widths(team):
    form, sizes = team.architecture.members[0]
    return form.widths(sizes)


def run_python(*arguments, cwd=ROOT, check=True, **environment):
    """Run Python with `arguments` in a subprocess, and return the `CompletedProcess`."""
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in environment.items()}
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=variables, capture_output=True, text=True, timeout=280
    )
    assert not check or process.returncode == 0, process.stderr
    return process


class TugState(NamedTuple):
    bodies: np.ndarray


class TugWorld(NamedTuple):
    noise: float

    def reset(self, state, tick):
        lanes.fill(state.bodies, 0.0)

    def observe(self, state, tick, out):
        for agent in range(len(out)):
            out[agent, 0] = state.bodies[len(out), X]

    def step(self, state, tick, actions):
        cart = len(actions)
        for agent in range(cart):
            state.bodies[agent, X] = actions[agent, 0] - 1.0 + self.noise * tick.normal(agent, 0)
            state.bodies[cart, X] += tick.present[agent] * state.bodies[agent, X]
        return state.bodies[cart, X] >= 10.0

    def score(self, record, presence, out):
        out[0] = min(record.path[-1, -1, X], 10.0)
        out[1] = where(record.path[-1, -1, X] >= 10.0, 12.0 - record.steps, 0.0)


class Progress(NamedTuple):
    per_step: float

    def evaluate(self, world, record, row, out):
        lanes.fill(out, record.path[row, -1, X] + self.per_step * row)


class Tug(Domain):
    """Has the features that `RoverDomain` lacks: a passive body, discrete actions, termination, noise, 2 objectives."""

    noise: float = 0.0

    @property
    def spec(self):
        return Spec(
            agents=3,
            steps=12,
            inputs=1,
            outputs=3,
            discrete=True,
            stochastic=self.noise > 0,
            direct=False,
            objectives=("distance", "time"),
        )

    def world(self, seed):
        return TugWorld(self.noise)

    def state(self):
        return TugState(lanes.zeros(4, 2))

    def potentials(self, seed):
        return {"progress": lambda: Progress(0.25)}


def assert_matches_direct_runs(campaign, results):
    """Assert that every trial in `results` is bit-identical to the result of `learner.run`."""
    assert len(results.keys) == len(campaign.cells) * len(campaign.seeds)
    for key in results.keys:
        domain, shaping, learner = (axis[label].value for axis, label in zip(campaign.axes.values(), key, strict=False))
        direct, stored = learner.run(domain, shaping, seed=key.seed), results.result(**key._asdict())
        np.testing.assert_equal(
            *(
                vars(result) | {"seconds": 0, "front": result.front and vars(result.front)}
                for result in (stored, direct)
            )
        )


def get_last_observations(domain, team=None, steps=1):
    """Return the observations, of shape (agents, inputs), in the last of `steps` steps of test episode 0."""
    simulator = Simulator(domain, domain.world(0), 1, steps)
    simulator.run((team or ConstantAction()).policy(domain), 1, EpisodeKeyStream(0, Purpose.TEST).generate_keys(1))
    return lanes.floats(simulator.trajectories.observations)[..., 0].astype(float)


def read_first_example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


CONVOY_SOURCE = read_first_example("docs/tutorials/own_domain.md")


def run_notebook_cell(source):
    """Execute `source` as a notebook cell, and return its namespace."""
    namespace, filename = {"__name__": "__main__"}, f"cell-{hash(source)}"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def make_convoy(*edits):
    """Return the tutorial's `Convoy` domain with its source edited. `edits` alternates old and new substrings."""
    source = CONVOY_SOURCE
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    return run_notebook_cell(source)["Convoy"]()
