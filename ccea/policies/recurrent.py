"""Recurrent networks: one layer of update-gate units (Collins and others, 2017), and a linear output layer.

With the inputs x and the hidden state h, which is initially 0:

    candidate = tanh(W₁ [x, h] + b₁)
    gate = (1 + tanh(W₂ [x, h] + b₂)) / 2
    h ← h + gate · (candidate − h)
    outputs = W₃ h + b₃

A genome lists the candidate, gate and output neurons, each with its bias and then its weights.
"""

from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from ccea.policies.contract import Sizes
from ccea.policies.dense import LINEAR, TANH, apply_dense_layer, compute_gene_order, count_genes
from ccea.policies.inputs import InputTransform, Network
from domains import lanes
from domains.lanes import Integers, LaneArray, fma, kernel
from domains.settings import Count


@kernel(inline=True)
def update_gated_state(activations: LaneArray, state: LaneArray) -> None:
    """Update `state` in place. `activations` holds the candidate of each unit, and then the tanh of each gate."""
    for unit in range(len(state)):
        gate = fma(activations[len(state) + unit], 0.5, 0.5)
        state[unit] = fma(gate, activations[unit] - state[unit], state[unit])


class _RecurrentKernel(NamedTuple):
    transform: InputTransform
    concatenated: LaneArray  # (inputs + units,) the vector [x, h]
    activations: LaneArray  # (2 * units,)

    @kernel(inline=True)
    def step(self, genes: LaneArray, state: LaneArray, inputs: LaneArray, out: LaneArray) -> None:
        concatenated, unit_count, values = self.concatenated, len(state), inputs
        if len(self.transform.values):
            self.transform.apply(inputs)
            values = self.transform.values
        for index in range(len(inputs)):
            concatenated[index] = values[index]
        for unit in range(unit_count):
            concatenated[len(inputs) + unit] = state[unit]
        offset = apply_dense_layer(genes, 0, concatenated, len(concatenated), 2 * unit_count, TANH, self.activations)
        update_gated_state(self.activations, state)
        apply_dense_layer(genes, offset, state, unit_count, len(out), LINEAR, out)


class Recurrent(Network):
    """A network with one layer of gated units, whose state persists over the steps of an episode.

    Example:
        >>> import ccea
        >>> ccea.Recurrent(4).state_size(ccea.Sizes(inputs=8, outputs=2))
        4
    """

    positional: ClassVar = ("hidden",)
    #: The number of gated units.
    hidden: Annotated[Count, Field(le=10_000)] = 8

    def layers(self, sizes: Sizes) -> tuple[tuple[int, int], tuple[int, int]]:
        """List the shapes of the layers.

        Args:
            sizes: The input and output sizes.

        Returns:
            (inputs, outputs) of the gated layer, and of the output layer.
        """
        return (sizes.inputs + self.hidden, 2 * self.hidden), (self.hidden, sizes.outputs)

    def genes(self, sizes: Sizes) -> int:
        self._check_sizes(sizes)
        return sum(map(count_genes, self.layers(sizes)))

    def state_size(self, sizes: Sizes) -> int:
        return self.hidden

    def gene_order(self, sizes: Sizes) -> Integers:
        return compute_gene_order(*self.layers(sizes))

    def kernel(self, sizes: Sizes) -> _RecurrentKernel:
        input_count, activation_count = self.layers(sizes)[0]
        transform = self._make_transform(sizes.inputs)
        return _RecurrentKernel(transform, lanes.zeros(input_count), lanes.zeros(activation_count))
