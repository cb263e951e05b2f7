"""Slow, direct float64 implementations of the formulas. They share no code with the kernels."""

from itertools import pairwise

import numpy as np


def compute_poi_score(domain, path, pois, values, presence=None):
    """Return G for a path of (steps, scoring bodies, 2), under a presence of (bodies,) or (steps, bodies)."""
    presence = np.broadcast_to(1 if presence is None else presence, path.shape[:2]).astype(int)
    couplings = np.broadcast_to(domain.coupling, len(pois))
    radii = np.broadcast_to(np.inf if domain.radius is None else domain.radius, len(pois))
    total = 0.0
    for poi, value, coupling, radius in zip(np.asarray(pois, float), values, couplings, radii, strict=True):
        step_scores = []
        for positions, counts in zip(path, presence, strict=True):
            distances = np.sort(np.repeat(np.linalg.norm(positions - poi, axis=1), counts))[:coupling]
            if len(distances) < coupling or distances[-1] > radius:
                step_scores.append(0.0)
                continue
            distances = np.maximum(distances, 1)
            scores_by_rule = {
                "mean_distance": 1 / distances.mean(),
                "nearest_squared": distances[0] ** -2,
                "product": coupling / distances.prod(),
                "binary": 1,
            }
            step_scores.append(scores_by_rule[domain.poi_score])
        total += value * {"best": max(step_scores), "final": step_scores[-1], "sum": sum(step_scores)}[domain.timing]
    return total


def make_presence(body_count, body, count):
    """Return a presence in which `body` has `count` and all other bodies have 1."""
    return np.where(np.arange(body_count) == body, count, 1)


def compute_difference(score, body_count, agent_count):
    """Return D for each agent. `score` maps a presence, or `None` for all bodies, to G."""
    return np.array([score(None) - score(make_presence(body_count, agent, 0)) for agent in range(agent_count)])


def compute_dpp(score, body_count, agent_count, search):
    """Return D++ with clones for each agent. `search` is "max" or "first"."""
    fitness = compute_difference(score, body_count, agent_count)
    for agent, removal_loss in enumerate(fitness.copy()):
        gains = [
            (score(make_presence(body_count, agent, 1 + clones)) - score(None)) / clones
            for clones in range(1, agent_count)
        ]
        if search == "max":
            fitness[agent] = max([removal_loss, *gains])
        elif gains and gains[-1] > removal_loss:
            fitness[agent] = next(gain for gain in gains if gain > removal_loss)
    return fitness


def compute_sector_readings(position, sources, values, sectors=4, sensing_range=None, heading=0.0):
    """Return the sum of value / max(distance², 1) over the sources in each sector, anticlockwise from `heading`."""
    readings = np.zeros(sectors)
    for source, value in zip(np.asarray(sources, float), values, strict=True):
        dx, dy = source - position
        if sensing_range is None or np.hypot(dx, dy) <= sensing_range:
            turns = (np.arctan2(dy, dx) - heading) / (2 * np.pi) % 1
            readings[min(int(turns * sectors), sectors - 1)] += value / max(dx * dx + dy * dy, 1)
    return readings


def compute_network_action(genome, widths, observation, discrete=False, activation=np.tanh):
    """Return the action of a dense network. The genome holds each neuron's bias, followed by its weights."""
    values, genes = np.asarray(observation, float), np.asarray(genome, float)
    for layer, (input_count, output_count) in enumerate(pairwise(widths)):
        gene_count = (input_count + 1) * output_count
        neurons, genes = genes[:gene_count].reshape(output_count, -1), genes[gene_count:]
        values = neurons[:, 0] + neurons[:, 1:] @ (activation(values) if layer else values)
    return values.argmax() if discrete else np.tanh(values)
