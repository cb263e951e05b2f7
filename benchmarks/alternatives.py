"""Time the small workload under G in NumPy, scalar numba and DEAP, against ccea."""

import random
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from deap import base, creator, tools
from numba import njit
from plain_numba import Array, compute_action, write_sector_densities

import ccea
from domains import RoverDomain

DOMAIN, POPULATION, HIDDEN = RoverDomain(coupling=3), 64, 10
AGENTS, STEPS, SIZE, COUPLING, RADIUS = DOMAIN.rovers, DOMAIN.steps, DOMAIN.size, 3, 4.0
GENES = 11 * HIDDEN + 2
LEARNER = ccea.CCEA(population=POPULATION, hidden=(HIDDEN,), survival=0.5, mutation="gaussian", inputs="raw")
SCENE = ccea.rollout(DOMAIN, ccea.CCEA().start(AGENTS, 8, 2).team).scene
START, POIS, VALUES = (array.astype(float) for array in (SCENE.path[0], *SCENE.state.pois[:2]))


def compute_sector_densities(offsets: Array, values: Array) -> Array:
    density = values / np.maximum(np.square(offsets).sum(-1), 1)
    west, south = offsets[..., 0] < 0, offsets[..., 1] < 0
    sector_masks = ~west & ~south, west & ~south, west & south, ~west & south
    return np.stack([(density * mask).sum(-1) for mask in sector_masks], -1)


def score_with_numpy(teams: Array) -> Array:
    """Return G for genomes of shape (..., agents, genes)."""
    hidden_weights, output_weights = np.split(teams, [9 * HIDDEN], -1)
    hidden_weights, output_weights = (
        hidden_weights.reshape(*teams.shape[:-1], HIDDEN, 9),
        output_weights.reshape(*teams.shape[:-1], 2, HIDDEN + 1),
    )
    positions, best_rewards = np.broadcast_to(START, (*teams.shape[:-1], 2)), 0.0
    for _ in range(STEPS):
        agent_densities = compute_sector_densities(
            positions[..., None, :, :] - positions[..., None, :], 1 - np.eye(AGENTS)
        )
        values = np.concatenate([compute_sector_densities(POIS - positions[..., None, :], VALUES), agent_densities], -1)
        for layer in (hidden_weights, output_weights):
            values = np.tanh(layer[..., 0] + np.einsum("...oi,...i->...o", layer[..., 1:], values))
        positions = np.clip(positions + values, 0, SIZE)
        nearest = np.sort(np.linalg.norm(POIS - positions[..., None, :], axis=-1), -2)[..., :COUPLING, :]
        best_rewards = np.maximum(best_rewards, (nearest[..., -1, :] <= RADIUS) / np.maximum(nearest, 1).mean(-2))
    return best_rewards @ VALUES


@njit
def score_with_numba(team: Array) -> float:
    positions, observations, distances, best_rewards = (
        START.copy(),
        np.empty((AGENTS, 8)),
        np.empty(AGENTS),
        np.zeros(len(POIS)),
    )
    ones = np.ones(AGENTS)
    for _ in range(STEPS):
        for agent in range(AGENTS):
            write_sector_densities(observations[agent, :4], positions[agent], POIS, VALUES, -1)
            write_sector_densities(observations[agent, 4:], positions[agent], positions, ones, agent)
        for agent in range(AGENTS):
            for axis, move in enumerate(compute_action(team[agent], observations[agent], HIDDEN)):
                positions[agent, axis] = min(max(positions[agent, axis] + move, 0.0), SIZE)
        for poi in range(len(POIS)):
            observer_count = 0
            for agent in range(AGENTS):
                squared_distance = (positions[agent, 0] - POIS[poi, 0]) ** 2 + (positions[agent, 1] - POIS[poi, 1]) ** 2
                if squared_distance <= RADIUS**2:
                    distances[observer_count] = max(squared_distance**0.5, 1.0)
                    observer_count += 1
            if observer_count >= COUPLING:
                best_rewards[poi] = max(
                    best_rewards[poi], COUPLING / np.sort(distances[:observer_count])[:COUPLING].sum()
                )
    return (best_rewards * VALUES).sum()


def evolve_with_deap(compute_score: Callable[[Array], float], generations: int) -> None:
    populations = [list(map(creator.Individual, genes.tolist())) for genes in make_initial_genomes()]
    for _ in range(generations):
        for team in zip(*populations, strict=True):
            fitness = (compute_score(np.array(team)),)
            for member in team:
                member.fitness.values = fitness
        for population in populations:
            parents = tools.selBest(population, POPULATION // 2)
            population[:] = parents + [
                tools.mutGaussian(creator.Individual(parent), 0, 0.3, 0.1)[0] for parent in parents
            ]
            random.shuffle(population)


def evolve_with_arrays(compute_scores: Callable[[Array], Array], generations: int) -> None:
    rng, teams = np.random.default_rng(0), make_initial_genomes().swapaxes(0, 1).copy()
    for _ in range(generations):
        parents = teams[np.argsort(-compute_scores(teams))[: POPULATION // 2]]
        children, mutation_mask = parents.copy(), rng.random(parents.shape) < 0.1
        children[mutation_mask] += rng.normal(0, 0.3, mutation_mask.sum())
        order = rng.random((POPULATION, AGENTS)).argsort(0)
        teams = np.concatenate([parents, children])[order, np.arange(AGENTS)]


def make_initial_genomes() -> Array:
    return np.random.default_rng(0).normal(0, 0.5, (AGENTS, POPULATION, GENES))


def main() -> None:
    teams = make_initial_genomes().swapaxes(0, 1).copy()
    expected_scores = [ccea.rollout(DOMAIN, ccea.Team(team, (8, HIDDEN, 2))).score for team in teams]
    for scores in (
        score_with_numpy(teams),
        list(map(score_with_numba, teams)),
    ):  # rounding differences make a few rollouts diverge
        assert np.isclose(scores, expected_scores, rtol=0.02).mean() > 0.8

    creator.create("Fitness", base.Fitness, weights=(1.0,))
    creator.create("Individual", list, fitness=creator.Fitness)
    programs: dict[str, tuple[Callable[[int], object], int]] = {
        "ccea": (lambda generations: LEARNER.replace(generations=generations).run(DOMAIN, progress=False), 500),
        "numba, a team at a time": (
            partial(evolve_with_arrays, lambda teams: np.array(list(map(score_with_numba, teams)))),
            40,
        ),
        "DEAP with those numba rollouts": (partial(evolve_with_deap, score_with_numba), 20),
        "NumPy, all teams at once": (partial(evolve_with_arrays, score_with_numpy), 10),
        "DEAP with NumPy rollouts": (partial(evolve_with_deap, score_with_numpy), 2),
    }
    for name, (program, generations) in programs.items():
        seconds = min(timeit.repeat(partial(program, generations), timer=time.process_time, number=1, repeat=4))
        print(f"{name}: {POPULATION * AGENTS * STEPS * generations / seconds / 1e6:.3g} million agent-steps per second")


if __name__ == "__main__":
    main()
