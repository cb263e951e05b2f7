"""The rows of the wide benchmark. Each times one call, and counts its operations."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import arithmetic
import numpy as np

import ccea
import fitness_shaping
from ccea import CCEA, DQN, Campaign, Dense, QLearning
from ccea.policies.dense import count_genes
from domains import (
    AgentType,
    Beach,
    Domain,
    FlagCollection,
    GaussianSqueeze,
    LAssembly,
    LeaderFollower,
    PoiType,
    RoverDomain,
    Shepherding,
    underwater,
)
from domains.lanes import get_compile_seconds
from fitness_shaping import Batch, D, Dpp, G, Shaping

#: The minimum CPU time per row.
ROW_SECONDS = 0.25
METHOD_NAMES = (
    "G",
    "Local",
    "D",
    "Dpp",
    "CLEAN",
    "PBRS",
    "DRiP",
    "Advice",
    "CaP",
    "Influence",
    "Shapley",
    "ApproxD",
    "Field",
)
METHODS = [getattr(fitness_shaping, name)() for name in METHOD_NAMES]

DEFAULT_LEARNER = CCEA()
ROVERS = RoverDomain(rovers=12, pois=8, coupling=2, steps=40)
TYPICAL_DOMAINS = [ROVERS, LeaderFollower(), Shepherding(sheep=20, steps=150), LAssembly(), Beach(agents=40)]
TYPICAL_DOMAINS += [GaussianSqueeze(agents=40), FlagCollection()]
LARGE_DOMAINS = [ROVERS.replace(rovers=70, pois=30, size=50), LeaderFollower(layout="lanes", leaders=20, timing="best")]
LARGE_DOMAINS += [Beach(agents=500), GaussianSqueeze(agents=500), FlagCollection(steps=2000)]
SIZES = {
    ROVERS: {
        "rovers": (2, 12, 120, 500),
        "pois": (1, 80, 800),
        "steps": (4, 400, 4000),
        "size": (6, 300),
        "radius": (None,),
        "coupling": (1, 12),
        "timing": ("final", "sum"),
        "sectors": (8, 36),
        "sensing_range": (5,),
        "motion": ("differential",),
        "sensor_noise": (0.1,),
        "messages": (1, 8),
        "failure_rate": (0.01,),
        "poi_types": ([PoiType("key", 4, speed=0.2), PoiType("door", 4, after="key")],),
        "agent_types": ([AgentType("digger", 8), AgentType("drone", 4, speed=2)],),
        "obstacles": ([(3 * k, 4, 1) for k in range(10)],),
    },
    LeaderFollower(): {
        "leaders": (2, 50),
        "followers": (2, 150, 500, 2000),
        "steps": (2000,),
        "layout": ("clustered",),
    },
    Shepherding(sheep=20, steps=150): {"dogs": (1, 30), "sheep": (200, 2000), "steps": (1500,), "neighbours": (5,)},
    LAssembly(): {"agents": (2, 50), "physics": ("pymunk",)},
    Beach(agents=40): {"agents": (2, 400), "sections": (50,), "steps": (50,)},
}
OPTIONS = {
    "population": (10, 50, 1000),
    "hidden": ((), (256,), (64, 64), (8,) * 8),
    "teams": ("best", "hall_of_fame"),
    "evaluations": (10,),
    "sharing": ("population", "policy"),
    "selection": ("tournament", "epsilon_greedy"),
    "mutation": ("gaussian",),
    "mutation_rate": (1,),
    "crossover": ("uniform",),
    "update": ("es", "cma", ccea.SeparableCMA(), "swarm"),
    "inputs": ("raw",),
    "traces": (("mean", "diversity", "credit"),),
}


class Row(NamedTuple):
    #: Rows are compared with the median of their group.
    group: str
    name: str
    #: Returns seconds and operations.
    measure: Callable[[], tuple[float, float]]


def time_repeated_calls(call: Callable[[], Any], operation_count: float) -> tuple[float, float]:
    call()  # compiles
    start_time, calls = time.process_time(), 0
    while time.process_time() < start_time + ROW_SECONDS:
        call()
        calls += 1
    return (time.process_time() - start_time) / calls, operation_count


@cache
def measure_mean_episode_length(domain: Domain) -> float:
    """Return the mean episode length of untrained teams."""
    lengths = []

    def record_lengths(batch: Batch) -> Any:
        lengths.append(batch.steps.mean())
        return batch.score

    CCEA(generations=1, population=16, validation_episodes=1, test_episodes=1).run(
        domain, record_lengths, progress=False
    )
    return float(lengths[0])  # later calls include the small batches of the row-independence check


def get_hidden_widths(learner: Any) -> tuple[int, ...]:
    hidden = getattr(learner, "hidden", ())
    return Dense().hidden if hidden == "auto" else hidden


def count_operations(learner: Any, domain: Domain, generations: int = 0, rollouts: float = 1) -> float:
    spec, steps = domain.spec, measure_mean_episode_length(domain)
    world_operations = arithmetic.count_world_operations(domain)
    if isinstance(learner, CCEA):  # each weight is mutated once per generation, and loaded once per rollout
        learner, team = learner.suited(domain, G()), make_initial_team(domain, learner)
        policy_operations = sum(
            map(arithmetic.count_policy_operations, map(team.architecture.get_member, range(spec.agents)))
        )
        weight_operations = (generations * learner.population_size + rollouts) * team.genomes.size
        return rollouts * steps * (world_operations + policy_operations) + weight_operations
    widths = spec.inputs, *get_hidden_widths(learner), spec.outputs
    sample_count = generations * learner.episodes * steps * spec.agents * getattr(learner, "batch", 0)
    policy_operations = spec.agents * arithmetic.count_network_operations(widths)
    return rollouts * steps * (world_operations + policy_operations) + sample_count * 3 * count_genes(widths)


def time_run(learner: Any, domain: Domain, method: Shaping) -> tuple[float, float]:
    learner = learner.replace(generations=10**9, validation_episodes=16, test_episodes=16)
    while True:  # a run that compiles is repeated
        start_time, compile_seconds = time.process_time(), get_compile_seconds()
        result = learner.run(
            domain, method, progress=False, callback=lambda _, end=start_time + ROW_SECONDS: time.process_time() > end
        )
        elapsed = time.process_time() - start_time
        if get_compile_seconds() - compile_seconds < 0.01 * elapsed:
            return elapsed, count_operations(learner, domain, len(result.curve), result.rollouts[-1])


def time_campaign(
    learner: Any, domain: Domain, method: Shaping, seeds: int = 8, callback: Callable[[Any], None] | None = None
) -> tuple[float, float]:
    """Time `seeds` trials of about `ROW_SECONDS` each on one worker, whose CPU time counts too."""
    for _ in range(2):  # the first run compiles
        start_time = time.process_time()
        learner.replace(generations=20).run(domain, method, progress=False)
    learner = learner.replace(generations=math.ceil(20 * ROW_SECONDS / (time.process_time() - start_time)))
    with tempfile.TemporaryDirectory() as output_directory:
        start_time, campaign = sum(os.times()[:4]), Campaign(domain, method, learner, seeds=seeds)
        final = campaign.run(output_directory, workers=1, progress=False, callback=callback).final
        elapsed = sum(os.times()[:4]) - start_time
    return elapsed, count_operations(learner, domain, final["generation"].sum(), final["rollouts"].sum())


def time_ask_and_tell(learner: CCEA, agents: int, steps: int = 20) -> tuple[float, float]:
    search = learner.start(agents, inputs=8, outputs=2)
    widths = (8, *get_hidden_widths(learner), 2)
    observations = np.random.default_rng(0).random((learner.population_size, agents, 8))

    def run_generation() -> None:
        teams = search.ask()
        search.tell([teams.act(observations) for _ in range(steps)][-1][:, 0, 0])

    operations_per_agent = steps * arithmetic.count_network_operations(widths) + 2 * count_genes(widths)
    return time_repeated_calls(run_generation, learner.population_size * agents * operations_per_agent)


def make_initial_team(domain: Domain, learner: CCEA = DEFAULT_LEARNER) -> ccea.Team:
    return learner.trial(domain, G(), 0).team


def time_rollout(domain: Domain, learner: CCEA = DEFAULT_LEARNER) -> tuple[float, float]:
    call = partial(ccea.rollout, domain, make_initial_team(domain, learner))
    return time_repeated_calls(
        call, count_operations(learner, domain) * len(call().positions) / measure_mean_episode_length(domain)
    )


def time_evaluate(domain: Domain, teams: int, learner: CCEA = DEFAULT_LEARNER) -> tuple[float, float]:
    team = make_initial_team(domain, learner)
    genomes = np.random.default_rng(0).standard_normal((teams, *team.genomes.shape), np.float32)
    return time_repeated_calls(
        partial(ccea.evaluate, domain, genomes, episodes=1, policy=tuple(team.forms)),
        count_operations(learner, domain, rollouts=teams),
    )


def time_vector_env(domain: Domain, copies: int) -> tuple[float, float]:
    envs = ccea.to_vector_env(domain, G(), copies)
    envs.reset(seed=0)
    return time_repeated_calls(
        partial(envs.step, envs.action_space.sample()), copies * arithmetic.count_world_operations(domain)
    )


def time_credit(domain: RoverDomain, paths: int) -> tuple[float, float]:
    positions = np.repeat(ccea.rollout(domain, make_initial_team(domain)).positions[None], paths, 0)
    distances = paths * domain.steps * domain.rovers * (domain.pois + 2)
    return time_repeated_calls(partial(ccea.credit, domain, Dpp(), positions), distances * arithmetic.DISTANCE_TEST)


def time_report(domains: int, seeds: int, generations: int) -> tuple[float, float]:
    """Time a report. Its cost is counted in figures, three per domain."""
    tasks = {f"task {k}": RoverDomain(rovers=2, steps=3, size=8 + k) for k in range(domains)}
    with tempfile.TemporaryDirectory() as output_directory:
        Campaign(tasks, [G(), D()], CCEA(generations=generations, population=4), seeds).run(
            output_directory, progress=False
        )
        return time_repeated_calls(lambda: ccea.Results.load(output_directory).report(), 3 * domains * 1e9)


def generate_method_rows() -> Iterator[Row]:
    for domain in TYPICAL_DOMAINS + LARGE_DOMAINS:
        for learner in (CCEA(), DQN(hidden=(32,)), QLearning()):
            for method in METHODS:
                try:
                    learner.check(domain, method)
                except ValueError:
                    continue
                group = f"methods of {type(learner).__name__} on {domain}"
                yield Row(group, method.label, partial(time_run, learner, domain, method))


def generate_size_rows() -> Iterator[Row]:
    for base, changes in SIZES.items():
        method = Dpp() if base is ROVERS else G()
        for name, value in ((name, value) for name, values in changes.items() for value in values):
            run = partial(time_run, CCEA(), base.replace(**{name: value}), method)
            yield Row("sizes under CCEA", f"{type(base).__name__}, {name}={value!s:.20}", run)
    for name, value in ((name, value) for name, values in OPTIONS.items() for value in values):
        method = G() if (name, value) == ("sharing", "policy") else D()  # sharing="policy" refuses D
        yield Row("options of CCEA", f"{name}={value}", partial(time_run, CCEA(**{name: value}), ROVERS, method))
    for episodes in (1, 10, 100):
        run = partial(time_run, CCEA(episodes=episodes), ROVERS.replace(randomize=True), D())
        yield Row("options of CCEA", f"{episodes=}, a map for each", run)
    for selection in ("truncation", "nsga2"):
        run = partial(time_run, CCEA(selection=selection), underwater(), D())
        yield Row("options of CCEA", f"three objectives, {selection}", run)
    for settings in ({}, {"hidden": (8,)}, {"hidden": (256, 256)}, {"batch": 256}, {"episodes": 16}, {"memory": 10**5}):
        yield Row("options of DQN", str(settings), partial(time_run, DQN(**settings), LAssembly(), G()))
    for learner in (CCEA(), DQN(), QLearning()):
        for domain in (domain for domain in TYPICAL_DOMAINS if isinstance(learner, CCEA) or domain.spec.states):
            yield Row(f"domains of {type(learner).__name__}", str(domain), partial(time_run, learner, domain, G()))


def generate_interface_rows() -> Iterator[Row]:
    for learner, domain in (
        (CCEA(), ROVERS),
        (CCEA(), LARGE_DOMAINS[0]),
        (DQN(), Beach(agents=5)),
        (QLearning(), Beach()),
    ):
        group = f"{type(learner).__name__} on {domain}"
        yield Row(group, "run", partial(time_run, learner, domain, D()))
        yield Row(group, "Campaign", partial(time_campaign, learner, domain, D()))
    for population, agents, width in ((10, 2, 10), (50, 12, 10), (1000, 12, 10), (50, 500, 10), (50, 12, 256)):
        learner = CCEA(population=population, hidden=(width,))
        yield Row("ask and tell", f"{population=}, {agents=}, {width=}", partial(time_ask_and_tell, learner, agents))
    for domain in TYPICAL_DOMAINS + LARGE_DOMAINS:
        yield Row("rollout", str(domain), partial(time_rollout, domain))
    for domain, teams in ((ROVERS, 1), (ROVERS, 64), (ROVERS, 5000), (LARGE_DOMAINS[0], 256), (LeaderFollower(), 256)):
        yield Row("evaluate", f"{teams} teams on {domain}", partial(time_evaluate, domain, teams))
    for domain, copies in (
        (ROVERS, 1),
        (ROVERS, 256),
        (ROVERS, 4096),
        (LARGE_DOMAINS[0], 256),
        (LeaderFollower(), 256),
    ):
        yield Row("vector environment", f"{copies} of {domain}", partial(time_vector_env, domain, copies))
    for domain, paths in (
        (ROVERS, 1),
        (ROVERS, 1000),
        (ROVERS, 20_000),
        (LARGE_DOMAINS[0], 100),
        (LARGE_DOMAINS[0], 1000),
    ):
        yield Row("credit", f"{paths} paths of {domain}", partial(time_credit, domain, paths))
    for domains, seeds, generations in ((1, 5, 100), (1, 200, 100), (1, 5, 5000), (6, 20, 300)):
        name = f"{domains=}, {seeds=}, {generations=}"
        yield Row("report", name, partial(time_report, domains, seeds, generations))
