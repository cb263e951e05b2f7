"""Time swarm rollouts against scalar numba, the cost of `Influence`, and the scaling with swarm size."""

import resource
import time
import timeit
from collections.abc import Callable
from functools import partial

import plain_numba

import ccea
from ccea import CCEA
from ccea.policies.team_policy import make_team_policy
from domains import Domain, LeaderFollower, Shepherding
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from fitness_shaping import G, Influence

TEAM_COUNT, HIDDEN = 32, 10


def measure_min_seconds(run: Callable[[], object]) -> float:
    """Return the minimum CPU time of `run`, which depends less on other processes than wall time does."""
    return min(timeit.repeat(run, timer=time.process_time, number=1, repeat=6))


def measure_speedup(domain: Domain, generations: int) -> float:
    """Return the speedup over scalar numba, on the teams of a population trained for `generations`."""
    trial = CCEA(population=TEAM_COUNT, hidden=(HIDDEN,), inputs="raw").trial(domain, G(), 0)
    for _ in range(generations):
        trial.step()
    search, scene = trial.search, ccea.rollout(domain, trial.team).scene
    teams = search.genomes[search.ask().members].astype(float)
    start = scene.path[0].astype(float)
    if isinstance(domain, LeaderFollower):
        pois = scene.state.pois.positions.astype(float)
        simulate_scalar = partial(
            plain_numba.simulate_leader_follower, start=start[:, :4].copy(), pois=pois, sides=domain.sides
        )
    else:
        simulate_scalar = partial(plain_numba.simulate_shepherding, start=start[:, :2].copy())
    simulator = Simulator(domain, domain.world(0), TEAM_COUNT)
    policy = make_team_policy(search.architecture, search.genomes, search.ask().members)
    ccea_seconds = measure_min_seconds(
        partial(simulator.run, policy, TEAM_COUNT, EpisodeKeyStream(0, Purpose.TEST).generate_keys(1))
    )
    return (
        measure_min_seconds(
            lambda: [len(simulate_scalar(team, steps=domain.spec.steps, hidden=HIDDEN)) for team in teams]
        )
        / ccea_seconds
    )


def main() -> None:
    swarms = [
        LeaderFollower(layout="lanes", leaders=15),
        LeaderFollower(),
        LeaderFollower(layout="clustered", followers=40),
    ]
    for domain in (*swarms, Shepherding(), Shepherding(sheep=15)):
        print(
            f"{domain}: {measure_speedup(domain, 0):.1f} times plain numba untrained, "
            f"{measure_speedup(domain, 30):.1f} trained"
        )
    for domain in (LeaderFollower(layout="lanes", leaders=25), *swarms[1:]):
        g_seconds, *influence_seconds = (
            measure_min_seconds(partial(CCEA(generations=10).run, domain, method, progress=False))
            for method in (G(), Influence(), Influence("dynamic"))
        )
        static, dynamic = (seconds / g_seconds for seconds in influence_seconds)
        print(f"{domain}: static influence costs {static:.2f} times G, dynamic {dynamic:.2f}")
    for bodies in (100, 1000, 5000):
        side, learner = 100 * (bodies / 100) ** 0.5, CCEA(generations=2, population=16, test_episodes=16)
        domains_by_body_type = {
            "sheep": Shepherding(sheep=bodies, size=2 * side, steps=200),
            "followers": LeaderFollower(layout="clustered", followers=bodies, size=side),
        }
        for name, domain in domains_by_body_type.items():
            trial = learner.trial(domain, G(), 0)
            print(f"{bodies} {name} at equal density: {measure_min_seconds(trial.step):.4f} s per generation")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
