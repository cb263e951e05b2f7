"""`RoadNetwork` on 100 nodes against its NumPy version, and a batched `NumpyDomain` against a plain one."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ccea
from domains import Domain, NumpyDomain, RandomActions, RoadNetwork
from domains.engine import probes
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from fitness_shaping import D, G, Shaping

TUTORIAL = Path(__file__).parents[1] / "docs/tutorials/plain_python.md"


def make_grid_network(**settings: Any) -> RoadNetwork:
    """Return a 10 x 10 grid of two-way roads, with 100 agents on four trips between opposite corners."""
    pairs = [(node, node + 1) for node in range(100) if node % 10 < 9] + [(node, node + 10) for node in range(90)]
    times = np.random.default_rng(0).uniform(1, 2, len(pairs))
    edges = [(*pair, time, 0.1) for pair, time in zip(pairs, times, strict=True)]
    trips = [(corner, 99 - corner, 25) for corner in (0, 9, 90, 99)]
    return RoadNetwork(edges, trips, agents=100, bidirectional=True, **settings)


def make_numpy_version(roads: RoadNetwork) -> NumpyDomain:
    """Return the same task, vectorised over the agents. It assumes one vehicle per agent, and a power of 1."""
    world, graph, spec = roads.world(0), roads.graph, roads.spec
    choices, fallback_edges = graph.list_choices(), world.fallback_edges.astype(int)
    inputs = np.eye(len(graph.nodes)) if world.is_one_hot else np.arange(len(graph.nodes))[:, None]

    def step(state: Any, actions: Any, rng: Any) -> Any:
        nodes, _, step_count = state
        edges = choices[nodes, actions]
        can_arrive = world.remaining_hops[world.table_rows, graph.targets[edges]] < spec.steps - step_count
        edges = np.where(can_arrive, edges, fallback_edges[world.table_rows, nodes])
        has_arrived = nodes == world.destinations
        return np.where(has_arrived, nodes, graph.targets[edges]), np.where(has_arrived, -1, edges), step_count + 1

    def score(path: Any, presence: Any) -> float:
        edges = path[..., 1].astype(int).ravel()
        loads = np.bincount(edges + 1, np.tile(presence, len(path)), len(graph.times) + 1)[1:]
        return -loads @ (graph.times + graph.slopes * loads) / spec.agents

    return NumpyDomain(
        reset=lambda rng: (world.origins, np.full(spec.agents, -1), 0),
        observe=lambda state: inputs[state[0]],
        step=step,
        score=score,
        bodies=lambda state: np.column_stack(state[:2]),
        ended=lambda state: (state[0] == world.destinations).all(),
        outputs=spec.outputs,
        discrete=True,
        steps=spec.steps,
        stochastic=False,
    )


def time_generation(domain: Domain, method: Shaping, generations: int, skipped: int) -> float:
    """Return the median CPU seconds of a generation of 64 teams, after the first `skipped` generations."""
    trial, seconds = ccea.CCEA(generations=skipped + generations, population=64).trial(domain, method, 0), []
    for _ in range(skipped + generations):
        start = time.process_time()
        trial.step()
        seconds.append(time.process_time() - start)
    return float(np.median(seconds[skipped:]))


def time_domain(domain: Domain, method: Shaping, repeats: int) -> float:
    """Return the CPU seconds of 64 rollouts and their credit under random actions, without networks or breeding."""
    simulator, policy = Simulator(domain, domain.world(0), 64), RandomActions().policy(domain)
    keys, seconds = EpisodeKeyStream(0, Purpose.TRAINING).generate_keys(64), []
    for _ in range(repeats):
        start = time.process_time()
        simulator.run(policy, len(keys), keys)
        probes.compute_marginals(simulator, 0) if method == D() else probes.compute_scores(simulator)
        seconds.append(time.process_time() - start)
    return min(seconds)


def compare_road_networks() -> None:
    for observation in ("one_hot", "index"):
        roads = make_grid_network(observation=observation)
        numpy_roads = make_numpy_version(roads)
        np.testing.assert_allclose(*(ccea.rollout(d, RandomActions()).score for d in (roads, numpy_roads)), rtol=1e-5)
        for method in (G(), D()):
            for name, timer in {"generation": partial(time_generation, skipped=2), "domain alone": time_domain}.items():
                reference, compiled = timer(numpy_roads, method, 3), timer(roads, method, 10)
                print(
                    f"{observation}, {method.label}, {name}: {64 / compiled:,.0f} against {64 / reference:,.0f} "
                    f"rollouts per second, {reference / compiled:.0f} times"
                )


def compare_numpy_batches() -> None:
    names: dict[str, Any] = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)[:3]), names)
    ratios = [
        time_generation(names["flags"], D(), 10, 5) / time_generation(names["batched_flags"], D(), 50, 5)
        for _ in range(9)
    ]
    print(
        f"batched NumpyDomain, generation: {np.median(ratios):.1f} times, from {min(ratios):.1f} to {max(ratios):.1f}"
    )
    ratio = time_domain(names["flags"], D(), 20) / time_domain(names["batched_flags"], D(), 100)
    print(f"batched NumpyDomain, domain alone: {ratio:.1f} times")


if __name__ == "__main__":
    compare_road_networks()
    compare_numpy_batches()
