"""Time attention on entity sensors as the team grows, beside a dense policy on sectors, and sheep with k neighbours."""

import time

import ccea
from domains import AgentType, ConstantAction, Domain, RoverDomain, Shepherding
from fitness_shaping import G


def make_rovers(count: int, sensors: str) -> RoverDomain:
    """Return `count` rovers and half as many POIs, at the density of 20 rovers on a map of side 30."""
    size = 30 * (count / 20) ** 0.5
    rovers = AgentType("rover", count, start=((0, 0), (size, size)))
    return RoverDomain(
        agent_types=[rovers], pois=count // 2, size=size, coupling=3, timing="final", randomize=True, sensors=sensors
    )


def time_generation(domain: Domain, population: int, repeats: int) -> float:
    """Return the best time of a default `CCEA` generation, in nanoseconds per agent-step."""
    learner = ccea.CCEA(generations=10**6, population=population, validation_episodes=1, test_episodes=1)
    trial, best = learner.trial(domain, G(), 0), float("inf")
    for _ in range(repeats):
        start = time.process_time()
        trial.step()
        best = min(best, time.process_time() - start)
    return 1e9 * best / (population * domain.spec.agents * domain.spec.steps)


def time_flock(count: int) -> float:
    """Return the best time of 16 episodes of 50 steps, in milliseconds."""
    domain, best = Shepherding(sheep=count, neighbours=20, size=15 * count**0.5, steps=50), float("inf")
    for _ in range(4):
        start = time.process_time()
        ccea.evaluate(domain, [ConstantAction()], episodes=16)
        best = min(best, time.process_time() - start)
    return 1e3 * best


if __name__ == "__main__":
    dense_time = time_generation(make_rovers(20, "sectors"), 64, 40)
    print(f"20 rovers, dense on sectors: {dense_time:.1f} ns per agent-step")
    for count, population, repeats in ((20, 64, 40), (200, 16, 7), (2000, 16, 3)):
        attention_time = time_generation(make_rovers(count, "entities"), population, repeats)
        print(f"{count} rovers, attention: {attention_time:.1f} ns, {attention_time / dense_time:.2f} times the dense")
    for count in (100, 1000):
        print(f"{count} sheep with 20 neighbours: {time_flock(count):.1f} ms")
