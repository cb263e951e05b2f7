"""Seeded configurations over every learner, update, method and domain, and a digest of each result.

python -m tests.configurations    # prints all digests; compare them before and after a change to the engine
"""

import hashlib
from functools import partial

import numpy as np
from deap import tools

import ccea
from ccea import CCEA, DQN, Curriculum, Lesson, QLearning
from domains import (
    Beach,
    FlagCollection,
    GaussianSqueeze,
    LAssembly,
    LeaderFollower,
    RoverDomain,
    Shepherding,
    underwater,
)
from fitness_shaping import CLEAN, PBRS, Advice, ApproxD, CaP, D, Dpp, DRiP, Field, G, Influence, Local, Shapley
from tests.factories import Tug, make_random_team

FIXED_MAP = RoverDomain(rovers=4, pois=5, coupling=2, size=16, steps=12, layout_seed="trial")
RANDOM_MAPS = FIXED_MAP.replace(randomize=True)
BUDGET = {"generations": 12, "validation_episodes": 4, "test_episodes": 4}
EVOLUTION_OPTIONS = {
    "default": {},
    "best": {"teams": "best"},
    "hall": {"teams": "hall_of_fame", "hall_size": 3, "evaluations": 2, "leniency": True},
    "population": {"sharing": "population", "selection": "tournament", "crossover": "uniform"},
    "population, best": {"sharing": "population", "teams": "best"},
    "policy": {"sharing": "policy", "selection": "epsilon_greedy", "mutation": "gaussian", "hidden": ()},
    "deep": {
        "evaluations": 2,
        "episodes": 2,
        "elite_team": False,
        "hidden": (5, 3),
        "traces": ("mean", "credit", "diversity"),
    },
    "one point": {"crossover": "one_point", "elites": 3, "survival": 0.5},
    "cma": {"update": "cma"},
    "cma, best": {"update": "cma", "teams": "best"},
    "swarm": {"update": "swarm"},
    "deap selection": {"selection": partial(tools.selTournament, tournsize=3), "crossover": "uniform"},
    "deap crossover": {"crossover": tools.cxTwoPoint},
    "deap mutation": {"mutation": partial(tools.mutESLogNormal, c=1, indpb=0.2)},
    "initial": {"initial": make_random_team(FIXED_MAP)},
    "initial, population": {"initial": make_random_team(FIXED_MAP), "sharing": "population"},
    "initial, cma": {"initial": make_random_team(FIXED_MAP), "update": "cma"},
    "initial, best": {"initial": make_random_team(FIXED_MAP), "teams": "best"},
}
METHODS = [Local(), D(), D(resimulate=True), Dpp(), CLEAN(), PBRS(anneal=6), DRiP(), Advice(), Shapley(), ApproxD()]
OTHER_DOMAINS = {
    "leaders": (LeaderFollower(layout="lanes", leaders=3), Influence()),
    "dogs": (Shepherding(sheep=6, steps=40), D()),
    "assembly": (LAssembly(agents=3, steps=60), Field()),
    "squeeze": (GaussianSqueeze(agents=20, mu=40), D()),
    "beach": (Beach(agents=12, minority=0.3), Dpp()),
    "flags": (FlagCollection(steps=20), PBRS()),
    "tug": (Tug(noise=0.3), D()),
}


#: The defaults of release 0.1.0, with which results are bit-identical to that release's.
VERSION_1_DEFAULTS = {"update": "genetic", "inputs": "raw", "episodes": 1}


def make_ccea(**options):
    return CCEA(**{"population": 18, **VERSION_1_DEFAULTS, **BUDGET, **options})


def generate_configurations():
    """Yield the name of each configuration, and its learner, domain and shaping method."""
    for map_name, domain in {"fixed": FIXED_MAP, "random": RANDOM_MAPS}.items():
        for name, options in EVOLUTION_OPTIONS.items():
            yield f"{map_name}: {name}", (make_ccea(**options), domain, G() if name == "policy" else D())
        for method in METHODS:
            yield f"{map_name}: {method.label}", (make_ccea(), domain, method)
        for name, selection in {"sum": "truncation", "nsga2": "nsga2", "deap": tools.selNSGA2}.items():
            underwater_domain = underwater(size=14, randomize=map_name == "random", weights=(1, 2, 1))
            yield f"{map_name}: objectives by {name}", (make_ccea(selection=selection), underwater_domain, D())
        lessons = [Lesson(domain.replace(rovers=2), 1e6, patience=4)]
        yield f"{map_name}: curriculum", (Curriculum(lessons, make_ccea()), domain, D())
    for name, (domain, method) in OTHER_DOMAINS.items():
        yield name, (make_ccea(), domain, method)
        yield f"{name}: CLEAN", (make_ccea(), domain, CLEAN())
    for method in (G(), D(), CLEAN(), PBRS(), CaP(), ApproxD(), Shapley(exact=0)):
        yield f"tables: {method.label}", (QLearning(**BUDGET, traces=["score"]), Beach(agents=6), method)
        dqn = DQN(**BUDGET, hidden=(9, 5), batch=4, memory=1000, target_period=5)
        yield f"DQN: {method.label}", (dqn, Tug(noise=0.3), method)
    yield "random: defaults", (CCEA(**BUDGET), RANDOM_MAPS, Dpp())
    yield "fixed team", (ccea.Fixed(make_random_team(RANDOM_MAPS)), RANDOM_MAPS, G())


def compute_digest(learner, domain, method):
    result = learner.run(domain, method, seed=3)
    arrays = [result.team.genomes, result.curve, result.rollouts, np.array([*result.metrics.values()])]
    arrays += [result.traces[name] for name in sorted(result.traces)] + ([result.front.scores] if result.front else [])
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()[:12]


if __name__ == "__main__":
    for name, configuration in generate_configurations():
        print(compute_digest(*configuration), name)
