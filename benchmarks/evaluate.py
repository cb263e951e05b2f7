"""Time `ccea.evaluate` on 1,024 teams, relative to the internal `Evaluator` on the same teams."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import ccea
from ccea.policies.team_policy import make_team_policy
from ccea.rollouts.evaluator import Evaluator
from domains import RoverDomain
from domains.engine.streams import EpisodeKeyStream, Purpose
from fitness_shaping import D

TEAM_COUNT, FORM = 1024, ccea.Dense((10,), inputs="raw")


def measure_min_seconds(programs: list[Callable[[], object]]) -> np.ndarray:
    return np.min([[timeit.timeit(program, number=1) for program in programs] for _ in range(20)], axis=0)


for domain, episodes in (
    (RoverDomain(coupling=3), 1),
    *((RoverDomain(coupling=3, randomize=True), count) for count in (4, 64)),
):
    search = ccea.CCEA(population=TEAM_COUNT, policy=FORM).start(10, 8, 2)
    teams = list(search.ask())
    genomes = np.array([team.genomes for team in teams])
    evaluator = Evaluator(
        domain, D(), 0, partial(make_team_policy, search.architecture, search.genomes), TEAM_COUNT * episodes
    )
    engine, from_genomes, from_teams = measure_min_seconds(
        [
            partial(evaluator.evaluate, search.form_teams(), EpisodeKeyStream(0, Purpose.TEST).generate_keys(episodes)),
            partial(ccea.evaluate, domain, genomes, D(), episodes, policy=FORM),
            partial(ccea.evaluate, domain, teams, D(), episodes),
        ]
    )
    relative_rates = f"genomes {engine / from_genomes:.0%}, teams {engine / from_teams:.0%}"
    print(f"{episodes:2} episodes: {engine * 1e3:.1f} ms; {relative_rates}")
