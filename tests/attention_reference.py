"""A slow float64 reference for the attention policy, written from its formulas."""

import numpy as np


def compress(value):
    return 4 * value / (4 + np.abs(value))


def normalise(vector):
    return vector / (1 + np.linalg.norm(vector))


def read_entities(layout, group, observation):
    """Return the slot index, the offset and the features of each entity that is present."""
    origin = 0 if layout.origin is None else observation[layout.origin : layout.origin + 2]
    entities = []
    for index in range(group.count):
        slot = observation[group.start + index * group.stride :]
        marker = 1 if group.presence is None else slot[:2] if group.presence == "position" else slot[group.presence]
        if np.any(marker):
            entities.append((index, slot[:2] - origin, slot[list(group.features)]))
    return entities


def compute_invariants(layout, entities_by_group, entity):
    _, offset, features = entity
    invariants = []
    for others in entities_by_group:
        distances = np.array([np.linalg.norm(other[1] - offset) for other in others if other is not entity])
        invariants += [min(distances, default=1e12) / layout.scale, np.sum(distances < np.linalg.norm(offset))]
    return compress(np.array([*invariants, np.linalg.norm(offset) / layout.scale, *features]))


def compute_outputs(form, genome, observation, memory, output_count):
    """Return the outputs before tanh, the next memory, and the attention of each head on each slot."""
    layout, genes, observation = form.layout, iter(genome.astype(float)), np.asarray(observation, float)

    def apply_neurons(inputs, count):
        return np.array([sum(next(genes) * value for value in (1, *inputs)) for _ in range(count)])

    low, high = np.array(layout.scalar_ranges).T if layout.scalar_ranges else (-1, 1)
    query = [*compress(2 * (observation[list(layout.scalars)] - low) / (high - low) - 1), *memory]
    vectors = [observation[start : start + 2] for start in layout.vectors]
    context = query + [compress(np.linalg.norm(vector)) for vector in vectors]
    vectors = list(map(normalise, vectors))
    entities_by_group = [read_entities(layout, group, observation) for group in layout.groups]
    attention_by_group = [np.zeros((form.heads, group.count)) for group in layout.groups]
    for group, entities, attention in zip(layout.groups, entities_by_group, attention_by_group, strict=True):
        size = 2 * len(layout.groups) + 1 + len(group.features)
        invariants = np.reshape([compute_invariants(layout, entities_by_group, one) for one in entities], (-1, size))
        slots, offsets = [entity[0] for entity in entities], np.reshape([entity[1] for entity in entities], (-1, 2))
        for head in range(form.heads):
            scores = invariants @ apply_neurons(query, size) - invariants[:, 2 * len(layout.groups)]
            if group.indexed:
                scores += apply_neurons(query, group.count)[slots]
            weights = np.maximum(1 + 6 * (scores - max(scores, default=0)) / 8, 0) ** 8
            attention[head, slots] = weights = weights / (weights.sum() or 1)
            vectors.append(normalise(weights @ offsets / layout.scale))
            context += list(weights @ invariants - 1)
    for index, a in enumerate(vectors):
        for b in vectors[:index]:
            context += [a @ b, a[0] * b[1] - a[1] * b[0]][: 1 + form.cross_products]
    hidden, candidates, gates = (np.tanh(apply_neurons(context, n)) for n in (form.hidden, form.memory, form.memory))
    movement = np.zeros(2)
    for x, y in vectors:
        for basis in [(x, y), (-y, x)][: 1 + form.cross_products]:
            movement += apply_neurons(hidden, 1) * basis
    directions = layout.directions or [(0, 0)] * output_count
    outputs = [4 * movement @ direction if any(direction) else apply_neurons(hidden, 1)[0] for direction in directions]
    assert next(genes, None) is None
    return np.array(outputs), memory + (1 + gates) / 2 * (candidates - memory), attention_by_group
