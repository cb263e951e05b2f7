"""One step of the attention policy.

Let s be the layout's scale, and `c(x) = 4x / (4 + |x|)`.

1. The query q is c(scalars), followed by the memory.
2. Entity e at the offset p has the invariants `u = (c(|p| / s), c(features), relations)`. For each group, its
   relations are c(distance from e to the group's nearest other member / s) and c(number of members nearer to e than
   the agent).
3. Each group and head has the score weights w = W q + b, and the attention a = softmax(6 (w · u − u₀)) over the group's
   entities. An indexed group adds one more such weight per slot. The softmax uses exp(x) ≈ max(1 + x / 8, 0)⁸.
4. Pooling gives the vector v = n(Σ a p / s), with `n(v) = v / (1 + |v|)`, and the invariants Σ a u − 1. The agent's
   own vectors are also normalised by n.
5. The context is q, c(length) of the agent's own vectors, the pooled invariants, and the dot and cross products of
   all pairs of vectors. One tanh layer maps it to the hidden units and to the gates of the memory.
6. A linear layer maps the hidden units to a gain for each vector and for its 90° rotation, and to the scalar outputs.
   The output with the direction d is 4 d · Σ gain · vector.

Rotating all vectors of the observation therefore rotates the movement, and the order of entities does not matter.
"""

from typing import NamedTuple

from ccea.policies.dense import LINEAR, TANH, apply_dense_layer
from ccea.policies.recurrent import update_gated_state
from domains import X, Y
from domains.lanes import (
    Floats,
    Integers,
    LaneArray,
    Lanes,
    fma,
    kernel,
    length,
    spread,
    sqrt,
    squared_length,
    unsigned,
    where,
)

#: The limit of `compress`, the factor on attention scores, and the factor on movement outputs.
COMPRESSION_LIMIT, SCORE_GAIN, DIRECTION_GAIN = 4.0, 6.0, 4.0
#: An empty slot is moved to this coordinate, which excludes it from all relations.
ABSENT_COORDINATE = 1e12
#: The values of `GroupTable.presence` that are not an index into a slot.
ALWAYS_PRESENT, PRESENT_UNLESS_ZERO = -1, -2
#: The columns of `AttentionKernel.entities` after X and Y. The invariants begin with the relations.
SQUARED_DISTANCE, PRESENT, INVARIANTS = 2, 3, 4


@kernel(inline=True)
def _compress(value: Lanes, scale: float) -> Lanes:
    """Return c(value / scale): a bounded substitute for `sign(x) log(1 + |x|)`."""
    return COMPRESSION_LIMIT * value / (COMPRESSION_LIMIT * scale + abs(value))


@kernel(inline=True)
def _approximate_exp(value: Lanes) -> Lanes:
    """Return max(1 + value / 8, 0) ** 8, for `value` <= 0."""
    base = max(fma(value, 0.125, 1.0), 0.0)
    base *= base
    base *= base
    return base * base


class GroupTable(NamedTuple):
    """The `EntityGroup`s of a layout, as arrays of shape (groups,) unless noted."""

    first_entity: Integers  # (groups + 1,) the row of each group's first entity, and then the number of all
    start: Integers
    stride: Integers
    presence: Integers  # an index into a slot, ALWAYS_PRESENT or PRESENT_UNLESS_ZERO
    feature_count: Integers
    features: Integers  # (groups, largest feature count) indices into a slot
    indexed: Integers


class AttentionKernel(NamedTuple):
    """The constants and scratch buffers of one `Attention` form."""

    groups: GroupTable
    scalar_inputs: Integers
    scalar_scaling: Floats  # (scalars, 2) the factor and the offset of each scalar
    vector_inputs: Integers
    origin: int  # -1 if positions are offsets
    scale: float
    heads: int
    hidden: int
    cross_products: bool
    directions: Floats  # (outputs, 2), multiplied by DIRECTION_GAIN
    entities: LaneArray  # (entities, INVARIANTS + largest number of invariants)
    score_weights: LaneArray
    attention: LaneArray  # (heads, entities) the latest softmax numerators
    vectors: LaneArray  # (the agent's own and then the pooled vectors, 2)
    context: LaneArray
    activations: LaneArray  # (hidden + 2 * memory,)
    readouts: LaneArray  # the gains, and then the scalar outputs

    @kernel(inline=False)
    def step(self, genes: LaneArray, state: LaneArray, inputs: LaneArray, out: LaneArray) -> None:
        context = self.context
        query_size = self._write_query(state, inputs)
        offset = apply_dense_layer(genes, 0, context, query_size, len(self.score_weights), LINEAR, self.score_weights)
        self._load_entities(inputs)
        self._write_relations()
        self._write_products(self._pool_entities(self._load_vectors(inputs, query_size)))
        offset = apply_dense_layer(genes, offset, context, len(context), len(self.activations), TANH, self.activations)
        update_gated_state(self.activations[self.hidden :], state)
        apply_dense_layer(genes, offset, self.activations, self.hidden, len(self.readouts), LINEAR, self.readouts)
        self._write_outputs(out)

    @kernel(inline=True)
    def _write_query(self, state: LaneArray, inputs: LaneArray) -> int:
        """Write the query to the start of `context`, and return its length."""
        scalar_count, scaling = len(self.scalar_inputs), self.scalar_scaling
        for index in range(scalar_count):
            scalar = fma(inputs[unsigned(self.scalar_inputs[index])], scaling[index, 0], scaling[index, 1])
            self.context[index] = _compress(scalar, 1.0)
        for index in range(len(state)):
            self.context[unsigned(scalar_count + index)] = state[index]
        return scalar_count + len(state)

    @kernel(inline=True)
    def _load_vectors(self, inputs: LaneArray, column: int) -> int:
        """Write the agent's own vectors, and their lengths from `context[column]`. Return the next column."""
        for index, start in enumerate(self.vector_inputs):
            x, y = inputs[unsigned(start)], inputs[unsigned(start + 1)]
            norm = length(x, y)
            factor = 1.0 / (1.0 + norm)
            self.vectors[unsigned(index), X], self.vectors[unsigned(index), Y] = x * factor, y * factor
            self.context[unsigned(column + index)] = _compress(norm, 1.0)
        return column + len(self.vector_inputs)

    @kernel(inline=True)
    def _load_entities(self, inputs: LaneArray) -> None:
        """Write all columns of `entities` except the relations."""
        groups, distance_column = self.groups, INVARIANTS + 2 * len(self.groups.start)
        origin_x = inputs[unsigned(self.origin)] if self.origin >= 0 else spread(0.0)
        origin_y = inputs[unsigned(self.origin + 1)] if self.origin >= 0 else spread(0.0)
        for group in range(len(groups.start)):
            slot, presence = groups.start[group], groups.presence[group]
            for row in range(groups.first_entity[group], groups.first_entity[unsigned(group + 1)]):
                entity, x, y = self.entities[unsigned(row)], inputs[unsigned(slot)], inputs[unsigned(slot + 1)]
                if presence == PRESENT_UNLESS_ZERO:
                    marker = abs(x) + abs(y)
                else:
                    marker = spread(1.0) if presence == ALWAYS_PRESENT else inputs[unsigned(slot + presence)]
                x, y, is_present = x - origin_x, y - origin_y, marker != 0.0
                entity[X], entity[Y] = where(is_present, x, ABSENT_COORDINATE), y
                entity[SQUARED_DISTANCE], entity[PRESENT] = squared_length(x, y), where(is_present, 1.0, 0.0)
                entity[unsigned(distance_column)] = _compress(length(x, y), self.scale)
                for index in range(groups.feature_count[group]):
                    feature = inputs[unsigned(slot + groups.features[group, index])]
                    entity[unsigned(distance_column + 1 + index)] = _compress(feature, 1.0)
                slot += groups.stride[group]

    @kernel(inline=True)
    def _write_relations(self) -> None:
        """Write each entity's relations to each group.

        Each distance is computed twice, once for each of its ends. That is faster than once, since all sums stay in
        registers, the loops have constant lengths, and the divisions overlap with the next loop.
        """
        entities, first_entity, scale = self.entities, self.groups.first_entity, self.scale
        for entity in entities:
            x, y, squared_to_agent = entity[X], entity[Y], entity[SQUARED_DISTANCE]
            entity[X] = -ABSENT_COORDINATE  # excludes the entity from its own relations
            for group in range(len(first_entity) - 1):
                nearest, rank = spread(ABSENT_COORDINATE**2), spread(0.0)
                for row in range(first_entity[group], first_entity[unsigned(group + 1)]):
                    squared_distance = squared_length(entities[unsigned(row), X] - x, entities[unsigned(row), Y] - y)
                    nearest = where(nearest < squared_distance, nearest, squared_distance)
                    rank += where(squared_distance < squared_to_agent, 1.0, 0.0)
                entity[unsigned(INVARIANTS + 2 * group)] = _compress(sqrt(nearest), scale)
                entity[unsigned(INVARIANTS + 2 * group + 1)] = _compress(rank, 1.0)
            entity[X] = x

    @kernel(inline=True)
    def _pool_entities(self, column: int) -> int:
        """Write the pooled vectors, and the pooled invariants from `context[column]`. Return the next column."""
        groups, weight_offset, vector = self.groups, 0, len(self.vector_inputs)
        for group in range(len(groups.start)):
            first, end = groups.first_entity[group], groups.first_entity[unsigned(group + 1)]
            entities, invariant_count = (
                self.entities[first:end],
                2 * len(groups.start) + 1 + groups.feature_count[group],
            )
            for head in range(self.heads):
                attention, weights = self.attention[head][first:end], self.score_weights[weight_offset:]
                total = self._write_attention(entities, weights, invariant_count, groups.indexed[group], attention)
                inverse_total = 1.0 / (total + 1e-20)  # the total is 0 if the group has no entity
                x, y = _sum_weighted(attention, entities, X), _sum_weighted(attention, entities, Y)
                x, y = x * inverse_total, y * inverse_total
                factor = 1.0 / (self.scale + length(x, y))
                self.vectors[unsigned(vector), X], self.vectors[unsigned(vector), Y] = x * factor, y * factor
                for index in range(invariant_count):
                    pooled = _sum_weighted(attention, entities, INVARIANTS + index)
                    self.context[unsigned(column + index)] = fma(pooled, inverse_total, -1.0)
                weight_offset += invariant_count + groups.indexed[group] * len(entities)
                vector, column = vector + 1, column + invariant_count
        return column

    @kernel(inline=True)
    def _write_attention(
        self, entities: LaneArray, weights: LaneArray, invariant_count: int, indexed: int, attention: LaneArray
    ) -> Lanes:
        """Write the softmax numerator of each of one group's `entities`, and return their sum."""
        distance_column, max_score = INVARIANTS + 2 * len(self.groups.start), spread(-1e20)
        for row in range(len(entities)):
            entity = entities[row]
            score = -entity[unsigned(distance_column)]
            if indexed:
                score += weights[unsigned(invariant_count + row)]
            for index in range(invariant_count):
                score = fma(weights[index], entity[unsigned(INVARIANTS + index)], score)
            attention[row] = score = where(entity[PRESENT] > 0.0, SCORE_GAIN * score, -1e30)
            max_score = where(score > max_score, score, max_score)
        total = spread(0.0)
        for row in range(len(entities)):
            attention[row] = _approximate_exp(attention[row] - max_score)
            total += attention[row]
        return total

    @kernel(inline=True)
    def _write_products(self, column: int) -> None:
        """Write the products of all pairs of vectors from `context[column]`."""
        for first in range(len(self.vectors)):
            for second in range(first):
                a, b = self.vectors[first], self.vectors[second]
                self.context[unsigned(column)] = fma(a[X], b[X], a[Y] * b[Y])
                if self.cross_products:
                    self.context[unsigned(column + 1)] = fma(a[X], b[Y], -a[Y] * b[X])
                column += 1 + self.cross_products

    @kernel(inline=True)
    def _write_outputs(self, out: LaneArray) -> None:
        x, y, readout = spread(0.0), spread(0.0), 0
        for vector in self.vectors:
            gain = self.readouts[unsigned(readout)]
            x, y = fma(gain, vector[X], x), fma(gain, vector[Y], y)
            if self.cross_products:
                gain = self.readouts[unsigned(readout + 1)]
                x, y = fma(-gain, vector[Y], x), fma(gain, vector[X], y)
            readout += 1 + self.cross_products
        for output in range(len(out)):
            direction = self.directions[output]
            if direction[X] == 0 and direction[Y] == 0:
                out[output] = self.readouts[unsigned(readout)]
                readout += 1
            else:
                out[output] = fma(direction[X], x, direction[Y] * y)


@kernel(inline=True)
def _sum_weighted(attention: LaneArray, entities: LaneArray, column: int) -> Lanes:
    total = spread(0.0)
    for row in range(len(attention)):
        total = fma(attention[row], entities[row, unsigned(column)], total)
    return total
