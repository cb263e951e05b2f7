"""`ccea.Attention()` in JAX as IPPO's actor, and a critic that pools entities in the same way.

The formulas are those of `ccea/policies/attention/kernel.py`, with one head and no memory. Intermediate arrays have the
batch as their last axis, along which XLA vectorises.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from networks import ACTOR_OUTPUT_GAIN, CRITIC_OUTPUT_GAIN, HIDDEN_SIZE, Layer, apply_layers, initialise_layers

import ccea
from ccea.policies.architecture import Architecture, Member
from ccea.policies.attention.form import count_invariants
from ccea.policies.attention.kernel import ABSENT_COORDINATE, COMPRESSION_LIMIT, DIRECTION_GAIN, SCORE_GAIN
from ccea.policies.contract import Sizes
from domains import EntityGroup, EntityLayout


def compress(values: Array) -> Array:
    return COMPRESSION_LIMIT * values / (COMPRESSION_LIMIT + jnp.abs(values))


def normalise_vector(x: Array, y: Array) -> tuple[Array, Array]:
    factor = 1 / (1 + jnp.sqrt(x * x + y * y + 1e-12))  # the offset keeps the gradient finite at 0
    return x * factor, y * factor


def split_rows(array: Array, row_counts: list[int]) -> list[Array]:
    return jnp.split(array, np.cumsum(row_counts)[:-1])


def compute_attention(scores: Array, presence: Array) -> Array:
    """Return the approximate softmax of `scores`, of shape (slots, batch), over the slots whose `presence` is 1."""
    scores = jnp.where(presence > 0, SCORE_GAIN * scores, -1e9)
    numerators = presence * jnp.maximum(1 + (scores - scores.max(0)) / 8, 0) ** 8
    return numerators / jnp.maximum(numerators.sum(0), 0.5)  # the sum is at least 1, or 0 if all slots are empty


class AttentionActorCritic:
    """The actor is `ccea.Attention()`. The critic has its own score weights, and a wider hidden layer."""

    def __init__(self, layout: EntityLayout, input_count: int, output_count: int) -> None:
        self._layout = layout
        self._form, self._sizes = ccea.Attention(layout=layout), Sizes(input_count, output_count, False)
        self._layer_shapes = self._form.get_layer_shapes(self._sizes)
        self._directions = DIRECTION_GAIN * np.array(layout.directions or [(0, 0)] * output_count)

    def initialise_parameters(self, actor_key: Array, critic_key: Array) -> dict[str, Any]:
        score_shape, (context_size, hidden_size), (_, readout_count) = self._layer_shapes
        score_layer = jnp.zeros(score_shape), jnp.zeros(score_shape[1])
        actor_layers = initialise_layers(actor_key, [context_size, hidden_size, readout_count], ACTOR_OUTPUT_GAIN)
        critic_layers = initialise_layers(critic_key, [context_size, HIDDEN_SIZE, 1], CRITIC_OUTPUT_GAIN)
        return {"actor": [score_layer, *actor_layers], "critic": [score_layer, *critic_layers]}

    def _read_entities(self, group: EntityGroup, inputs: Array) -> tuple[Array, Array, Array]:
        """Return the offsets x and y and the presence of the entities of `group`, each of shape (slots, batch)."""
        layout = self._layout
        x, y = (inputs[np.array(group.get_input_indices(axis))] for axis in (0, 1))
        if isinstance(group.presence, int):
            is_present = inputs[np.array(group.get_input_indices(group.presence))] != 0
        else:
            is_present = (x != 0) | (y != 0) | (group.presence is None)
        if layout.origin is not None:
            x, y = x - inputs[layout.origin], y - inputs[layout.origin + 1]
        return x, y, is_present

    def compute_features(self, observations: Array) -> Array:
        """Return the query, the agent's own vectors, and for each group the offsets, presence and invariants."""
        layout, inputs = self._layout, observations.T
        ranges = layout.scalar_ranges or [(-1, 1)] * len(layout.scalars)
        rows = [
            compress(2 * (inputs[index] - low) / (high - low) - 1)
            for index, (low, high) in zip(layout.scalars, ranges, strict=True)
        ]
        rows += [compress(jnp.sqrt(inputs[start] ** 2 + inputs[start + 1] ** 2)) for start in layout.vectors]
        rows += [row for start in layout.vectors for row in normalise_vector(inputs[start], inputs[start + 1])]
        entities = [self._read_entities(group, inputs) for group in layout.groups]
        for group, (x, y, is_present) in zip(layout.groups, entities, strict=True):
            squared_distances, invariants = x * x + y * y, []
            for other_group, (other_x, other_y, is_other_present) in zip(layout.groups, entities, strict=True):
                is_self = np.eye(other_group.count, group.count, dtype=bool)[..., None] & (other_group is group)
                squared = (other_x[:, None] - x) ** 2 + (other_y[:, None] - y) ** 2
                squared = jnp.where(is_other_present[:, None] & ~is_self, squared, ABSENT_COORDINATE**2)
                invariants += [jnp.sqrt(squared.min(0)) / layout.scale, (squared < squared_distances).sum(0) * 1.0]
            invariants.append(jnp.sqrt(squared_distances) / layout.scale)
            invariants += [inputs[np.array(group.get_input_indices(index))] for index in group.features]
            rows += [x / layout.scale, y / layout.scale, is_present * 1.0, *map(compress, invariants)]
        return jnp.vstack(rows).T

    def _pool_entities(self, score_layer: Layer, features: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        """Return the context, of shape (batch, context size), and the agent's own and the pooled vectors."""
        layout, (weights, biases) = self._layout, score_layer
        invariant_counts = [count_invariants(layout, group) for group in layout.groups]
        row_counts = [len(layout.scalars), len(layout.vectors), 2 * len(layout.vectors)]
        row_counts += [(3 + count) * group.count for group, count in zip(layout.groups, invariant_counts, strict=True)]
        query, lengths, own_vectors, *blocks = split_rows(features.T, row_counts)
        score_weights = biases[:, None] + sum(column[:, None] * row for column, row in zip(weights, query, strict=True))
        context, vectors = [query, lengths], list(zip(own_vectors[::2], own_vectors[1::2], strict=True))
        for group, count, block in zip(layout.groups, invariant_counts, blocks, strict=True):
            x, y, presence, *invariants = jnp.split(block, 3 + count)
            invariant_weights, slot_weights, score_weights = jnp.split(
                score_weights, [count, count + group.indexed * group.count]
            )
            scores = sum(map(jnp.multiply, invariant_weights, invariants)) - invariants[2 * len(layout.groups)]
            attention = compute_attention(scores + slot_weights if group.indexed else scores, presence)
            pooled_x, pooled_y, *means = (sum(attention * values) for values in (x, y, *invariants))
            context += [mean - 1 for mean in means]
            vectors.append(normalise_vector(pooled_x, pooled_y))
        for index, (first_x, first_y) in enumerate(vectors):
            for second_x, second_y in vectors[:index]:
                context += [first_x * second_x + first_y * second_y, first_x * second_y - first_y * second_x]
        return jnp.vstack(context).T, vectors

    def compute_logits(self, actor: list[Layer], features: Array) -> Array:
        context, vectors = self._pool_entities(actor[0], features)
        readouts = iter(apply_layers(actor[1:], context).T)
        movement_x = movement_y = 0.0
        for x, y in vectors:
            gain, rotated_gain = next(readouts), next(readouts)
            movement_x, movement_y = movement_x + gain * x - rotated_gain * y, movement_y + gain * y + rotated_gain * x
        return jnp.stack(
            [x * movement_x + y * movement_y if x or y else next(readouts) for x, y in self._directions], 1
        )

    def compute_values(self, critic: list[Layer], features: Array) -> Array:
        return apply_layers(critic[1:], self._pool_entities(critic[0], features)[0])[:, 0]

    def check_against_ccea(self, observations: np.ndarray) -> None:
        """Assert that random genes give the outputs of ccea's kernel for `observations`, of shape (batch, inputs)."""
        rng = np.random.default_rng(0)
        neurons = [rng.normal(0, 0.3, (outputs, 1 + inputs)) for inputs, outputs in self._layer_shapes]
        genome = np.concatenate([layer.ravel() for layer in neurons])
        architecture = Architecture((Member(self._form, self._sizes),))
        team = ccea.Team.build(architecture, np.tile(genome, (len(observations), 1)))
        actor = [(layer[:, 1:].T, layer[:, 0]) for layer in neurons]
        logits = jax.jit(lambda: self.compute_logits(actor, self.compute_features(jnp.asarray(observations))))()
        np.testing.assert_allclose(np.tanh(logits), team.act(observations), atol=1e-3)
