"""Lookup tables: the policies of tabular learning."""

from typing import ClassVar, NamedTuple

import numpy as np

from ccea.policies.contract import PolicyForm, Sizes
from domains import Domain
from domains.lanes import Floats, LaneArray, clip, floor, lookup, spread, where
from domains.settings import Count, Number


class _TableKernel(NamedTuple):
    weights: Floats  # (inputs,)

    def step(self, genes: LaneArray, state: LaneArray, inputs: LaneArray, out: LaneArray) -> None:
        state_index = spread(0.5)  # `lookup` truncates, so this rounds to the nearest integer
        for index in range(len(self.weights)):
            state_index += inputs[index] * self.weights[index]
        gene = lookup(genes, clip(state_index, 0.0, len(genes) - 1))
        action = clip(floor(gene + 0.5), 0.0, len(out) - 1)
        for choice in range(len(out)):
            out[choice] = where(action == choice, 1.0, 0.0)


class Table(PolicyForm):
    """A lookup table with one gene per discrete state. The rounded gene is the index of the action in that state."""

    positional: ClassVar = ("states", "weights")
    #: The number of discrete states.
    states: Count
    #: The index of the state is the dot product of the observation and these weights.
    weights: tuple[Number, ...]

    @classmethod
    def of(cls, domain: Domain) -> "Table":
        """Build the table for a domain's discrete states.

        Args:
            domain: A domain whose spec has `states`.

        Returns:
            A table with one gene for each of those states.

        Raises:
            ValueError: If the domain has no discrete states.
        """
        if not (spec := domain.spec).states:
            raise ValueError(f"a table needs a few discrete states, and {type(domain).__name__} has none")
        return cls(states=spec.states, weights=spec.state_weights)

    def genes(self, sizes: Sizes) -> int:
        if not sizes.discrete or len(self.weights) != sizes.inputs:
            raise ValueError(f"a table needs discrete actions and {len(self.weights)} inputs; got {sizes}")
        return self.states

    def initialise(self, sizes: Sizes, genomes: Floats) -> None:
        genomes *= sizes.outputs / 2
        genomes += (sizes.outputs - 1) / 2

    def kernel(self, sizes: Sizes) -> _TableKernel:
        return _TableKernel(np.array(self.weights, np.float32))

    def check(self, domain: Domain) -> None:
        if self != (expected := Table.of(domain)):
            raise ValueError(f"the states of {type(domain).__name__} need {expected!r}; got {self!r}")
