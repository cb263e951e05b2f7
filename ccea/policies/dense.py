"""Dense networks.

A genome lists the layers in order; a layer lists its neurons; a neuron lists its bias and then its weights.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ccea.policies.contract import Sizes
from ccea.policies.inputs import InputTransform, Network
from domains import lanes
from domains.lanes import Integers, LaneArray, Lanes, fma, kernel, unsigned
from domains.networks.activations import LINEAR, RELU, TANH, apply_activation
from domains.settings import Count

#: The width of each hidden layer.
HiddenWidths = Annotated[tuple[Count, ...], Field(max_length=100)]
ACTIVATIONS = ("tanh", "relu")


def count_genes(widths: Sequence[int]) -> int:
    """Return the number of biases and weights in a network with these layer `widths`, the inputs included."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


@cache
def compute_gene_order(*layer_shapes: tuple[int, int]) -> Integers:
    """Return the gene indices in the order in which `apply_dense_layer` reads them, so that it reads sequentially.

    Each of `layer_shapes` is (inputs, outputs). Neurons are interleaved in groups of four and then of two. That shares
    the loads of the inputs, and hides the latency of each sum. A last unpaired neuron is paired with itself.
    """
    order, first_gene = [], 0
    for inputs, outputs in layer_shapes:
        genes = first_gene + np.arange(outputs * (inputs + 1)).reshape(outputs, inputs + 1)
        quads, remainder = np.split(genes, [outputs // 4 * 4])
        pairs = np.concatenate([remainder, remainder[-1:]]) if len(remainder) % 2 else remainder
        for neurons, group_size in ((quads, 4), (pairs, 2)):
            order.append(neurons.reshape(-1, group_size, inputs + 1).swapaxes(1, 2).ravel())
        first_gene += genes.size
    return np.concatenate(order)


@kernel(inline=True)
def _load_pair(weights: LaneArray, offset: int) -> tuple[Lanes, Lanes]:
    return weights[unsigned(offset)], weights[unsigned(offset + 1)]


@kernel(inline=True)
def apply_dense_layer(
    weights: LaneArray, offset: int, values: LaneArray, inputs: int, outputs: int, activation: int, out: LaneArray
) -> int:
    """Compute a layer of `values` from `weights[offset:]` into `out`, and return the offset of the next layer."""
    for quad in range(outputs >> 2):
        a, b = _load_pair(weights, offset)
        c, d = _load_pair(weights, offset + 2)
        offset += 4
        for index in range(inputs):
            weight_a, weight_b = _load_pair(weights, offset)
            weight_c, weight_d = _load_pair(weights, offset + 2)
            x = values[index]
            offset += 4
            a, b, c, d = fma(weight_a, x, a), fma(weight_b, x, b), fma(weight_c, x, c), fma(weight_d, x, d)
        out[4 * quad], out[4 * quad + 1] = apply_activation(activation, a), apply_activation(activation, b)
        out[4 * quad + 2], out[4 * quad + 3] = apply_activation(activation, c), apply_activation(activation, d)
    for neuron in range(outputs // 4 * 4, outputs, 2):
        a, b = _load_pair(weights, offset)
        offset += 2
        for index in range(inputs):
            weight_a, weight_b = _load_pair(weights, offset)
            offset += 2
            a, b = fma(weight_a, values[index], a), fma(weight_b, values[index], b)
        second = unsigned(min(neuron + 1, outputs - 1))
        out[unsigned(neuron)], out[second] = apply_activation(activation, a), apply_activation(activation, b)
    return offset


class _DenseKernel(NamedTuple):
    widths: Integers
    activation: int
    transform: InputTransform
    hidden: LaneArray  # (2, widest layer) consecutive layers alternate between the two rows

    @kernel(inline=True)
    def step(self, genes: LaneArray, state: LaneArray, inputs: LaneArray, out: LaneArray) -> None:
        widths, last = self.widths, len(self.widths) - 2
        values, offset = inputs, 0
        if len(self.transform.values):
            self.transform.apply(inputs)
            values = self.transform.values
        for layer in range(last):
            hidden = self.hidden[layer & 1]
            if self.activation == TANH:  # a constant argument moves this branch out of the inner loops
                offset = apply_dense_layer(genes, offset, values, widths[layer], widths[layer + 1], TANH, hidden)
            else:
                offset = apply_dense_layer(genes, offset, values, widths[layer], widths[layer + 1], RELU, hidden)
            values = hidden
        apply_dense_layer(genes, offset, values, widths[last], widths[last + 1], LINEAR, out)


class Dense(Network):
    """A feed-forward network. Its genome lists, layer by layer, each neuron's bias and then its weights.

    Example:
        >>> import ccea
        >>> ccea.Dense((6,)).genes(ccea.Sizes(inputs=8, outputs=2))
        68
    """

    positional: ClassVar = ("hidden",)
    #: The width of each hidden layer. `()` gives a linear policy.
    hidden: HiddenWidths = (6,)
    #: The activation function of the hidden layers: `"tanh"` or `"relu"`.
    activation: Literal["tanh", "relu"] = "tanh"

    def widths(self, sizes: Sizes) -> tuple[int, ...]:
        """List the layer widths.

        Args:
            sizes: The input and output sizes.

        Returns:
            The number of inputs, the width of each hidden layer, and the number of outputs.
        """
        return sizes.inputs, *self.hidden, sizes.outputs

    def genes(self, sizes: Sizes) -> int:
        self._check_sizes(sizes)
        return count_genes(self.widths(sizes))

    def gene_order(self, sizes: Sizes) -> Integers:
        return compute_gene_order(*pairwise(self.widths(sizes)))

    def kernel(self, sizes: Sizes) -> _DenseKernel:
        widths = self.widths(sizes)
        return _DenseKernel(
            np.array(widths, np.int64),
            ACTIVATIONS.index(self.activation),
            self._make_transform(sizes.inputs),
            lanes.zeros(2, max(widths)),
        )
