"""Backpropagation through a dense network, for a batch of inputs.

Here the lanes hold neurons of one network, and not teams. A layer's weights have the shape (1 + inputs, outputs), with
the biases in row 0.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from domains import lanes
from domains.lanes import WIDTH, Floats, Integers, LaneArray, floats, fma, gather_rows, kernel, spread, where
from domains.networks.activations import RELU, apply_activation


@kernel
def _multiply_matrices(a: Floats, b: LaneArray, out: LaneArray) -> None:
    """Compute `out = a @ b`, summing in index order. Four rows share each load of `b`."""
    last = len(a) - 1
    for column in range(b.shape[1]):
        for first in range(0, len(a), 4):
            r0, r1, r2, r3 = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a0, a1, a2, a3 = a[r0], a[r1], a[r2], a[r3]
            s0 = s1 = s2 = s3 = spread(0.0)
            for k in range(len(b)):
                x = b[k, column]
                s0, s1, s2, s3 = fma(a0[k], x, s0), fma(a1[k], x, s1), fma(a2[k], x, s2), fma(a3[k], x, s3)
            out[r0, column], out[r1, column], out[r2, column], out[r3, column] = s0, s1, s2, s3


@kernel(inline=True)
def count_vectors(value_count: int) -> int:
    """Return the number of SIMD vectors that hold `value_count` floats."""
    return (value_count + WIDTH - 1) // WIDTH


class Matrix(NamedTuple):
    """Two views of one array: with SIMD vectors, and with floats, along the last axis."""

    lanes: LaneArray
    scalars: Floats


def allocate_matrix(*shape: int) -> Matrix:
    """Return zeros of `shape`, with the last axis padded."""
    # An odd stride distributes a column over all cache sets.
    array = lanes.zeros(*shape[:-1], count_vectors(shape[-1]) | 1)
    return Matrix(array, floats(array).reshape(*shape[:-1], -1))


@kernel
def _transpose(
    source: Floats, row_count: int, column_count: int, out: LaneArray, row_indices: Integers, buffer: LaneArray
) -> None:
    for vector in range(count_vectors(row_count)):
        for lane in range(WIDTH):
            row_indices[lane] = min(vector * WIDTH + lane, row_count - 1)
        gather_rows(source, row_indices, buffer[:column_count])
        for column in range(column_count):
            out[column, vector] = buffer[column]


def allocate_weights(widths: Integers, *shape: int) -> Matrix:
    """Return zero weights for networks with layer `widths`: (*shape, layers, 1 + maximum width, maximum width)."""
    max_width = int(widths.max())
    return allocate_matrix(*shape, len(widths) - 1, 1 + max_width, max_width)


def get_layer_views(widths: Integers, weights: Floats) -> list[Floats]:
    """Return each layer of `weights` without its padding: (..., 1 + inputs, outputs)."""
    return [weights[..., layer, : 1 + inputs, :outputs] for layer, (inputs, outputs) in enumerate(pairwise(widths))]


def flatten_to_genomes(layers: list[Any]) -> Any:
    """Return the result of `get_layer_views` in the order of a `Dense` genome: (..., genes)."""
    return np.concatenate([layer.swapaxes(-1, -2).reshape(*layer.shape[:-2], -1) for layer in layers], -1)


class Backpropagation(NamedTuple):
    """The activations and gradients of one batch.

    A caller calls `load_input` for each row and then `forward`, and writes `output_gradients`. For each layer from the
    last to the first, it then calls `compute_weight_gradients` and `backpropagate_layer`.
    """

    widths: Integers
    activation: int
    values: Matrix  # (layers + 1, batch, WIDTH + maximum width); column WIDTH - 1 is the constant 1 of the bias
    output_gradients: Matrix  # (batch, maximum width) the gradient of the loss by one layer's pre-activations
    transposed: Matrix  # (2, maximum width, batch) the transposed output gradients of this and the previous layer
    weight_gradients: Matrix  # (1 + maximum width, maximum width)
    row_indices: Integers  # (WIDTH,) scratch
    buffer: LaneArray  # (max(maximum width, batch),) scratch

    @kernel(inline=True)
    def load_input(self, row: int, observation: Floats) -> None:
        """Copy `observation` into one row of the batch."""
        inputs = self.values.scalars[0, row, WIDTH:]
        for index in range(len(observation)):
            inputs[index] = observation[index]

    @kernel(inline=True)
    def get_output(self, row: int, index: int) -> float:
        """Return one output of the latest `forward`."""
        return self.values.scalars[-1, row, WIDTH + index]

    def forward(self, weights: LaneArray, row_count: int) -> None:
        """Compute all layers for the first `row_count` rows of the batch."""
        for layer in range(len(self.widths) - 1):
            inputs, columns = self.widths[layer] + 1, count_vectors(self.widths[layer + 1])
            out = self.values.lanes[layer + 1, :row_count, 1 : 1 + columns]
            layer_inputs = self.values.scalars[layer, :row_count, WIDTH - 1 :]
            _multiply_matrices(layer_inputs, weights[layer, :inputs, :columns], out)
            if layer + 2 < len(self.widths):
                for row in range(row_count):
                    for column in range(columns):
                        out[row, column] = apply_activation(self.activation, out[row, column])

    def compute_weight_gradients(self, layer: int, row_count: int) -> None:
        """Write the gradient of the loss by the weights of `layer`, summed over the rows, into `weight_gradients`."""
        inputs, columns = self.widths[layer] + 1, count_vectors(self.widths[layer + 1])
        layer_inputs = self.values.scalars[layer, :row_count, WIDTH - 1 : WIDTH - 1 + inputs]
        gradients = self.output_gradients.lanes[:row_count, :columns]
        _multiply_matrices(layer_inputs.T, gradients, self.weight_gradients.lanes[:inputs, :columns])

    def backpropagate_layer(self, weights: Floats, layer: int, row_count: int) -> None:
        """Replace the `output_gradients` of `layer` by those of the previous layer."""
        inputs, outputs = self.widths[layer], self.widths[layer + 1]
        gradients, transposed = self.output_gradients, self.transposed
        _transpose(gradients.scalars, row_count, outputs, transposed.lanes[0], self.row_indices, self.buffer)
        by_neuron = transposed.lanes[0, :outputs, : count_vectors(row_count)]
        _multiply_matrices(weights[layer, 1 : 1 + inputs], by_neuron, transposed.lanes[1])
        _transpose(transposed.scalars[1], inputs, row_count, gradients.lanes, self.row_indices, self.buffer)
        for row in range(row_count):
            for column in range(count_vectors(inputs)):
                value, gradient = self.values.lanes[layer, row, 1 + column], gradients.lanes[row, column]
                if self.activation == RELU:
                    gradients.lanes[row, column] = where(value > 0.0, gradient, 0.0)
                else:
                    gradients.lanes[row, column] = gradient * (1.0 - value * value)


def allocate_backpropagation(widths: Integers, activation: int, batch_size: int) -> Backpropagation:
    """Return buffers for batches of at most `batch_size` rows."""
    max_width = int(widths.max())
    values = allocate_matrix(len(widths), batch_size, WIDTH + max_width)
    values.scalars[..., WIDTH - 1] = 1
    return Backpropagation(
        widths=widths,
        activation=activation,
        values=values,
        output_gradients=allocate_matrix(batch_size, max_width),
        transposed=allocate_matrix(2, max_width, batch_size),
        weight_gradients=allocate_matrix(1 + max_width, max_width),
        row_indices=np.zeros(WIDTH, np.int64),
        buffer=lanes.zeros(max(max_width, batch_size)),
    )
