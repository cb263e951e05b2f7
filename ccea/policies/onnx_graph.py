"""A builder of ONNX graphs, with the operations that policies share. Tensors have one row per agent."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from domains.lanes import TANH_DENOMINATOR, TANH_LIMIT, TANH_NUMERATOR, Floats


class Graph:
    """The nodes and constants of a model. A string operand names a tensor; any other operand becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _to_tensor_name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        values = np.asarray(operand)
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(values, name := f"constant_{len(self.constants)}"))
        return name

    def __call__(self, operator: str, *operands: Any, result: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its result. For TopK, that is the indices."""
        result = result or f"{operator}_{len(self.nodes)}"
        results = [f"{result}_values", result] if operator == "TopK" else [result]
        self.nodes.append(helper.make_node(operator, list(map(self._to_tensor_name, operands)), results, **attributes))
        return result

    def slice_columns(self, values: str, start: int, end: int) -> str:
        """Return `values[:, start:end]`."""
        return self("Slice", values, [start], [end], [1])

    def apply_linear(self, layer: Floats, values: str) -> str:
        """Apply one result of `split_layers` to `values`, of shape (agents, inputs)."""
        sums = self("MatMul", layer[..., 1:], self("Unsqueeze", values, [2]))
        return self("Add", self("Squeeze", sums, [2]), layer[..., 0])

    def apply_tanh(self, values: str, result: str = "") -> str:
        """Apply the rational approximation `lanes.tanh`. A trained network can amplify its difference from Tanh."""
        x = self("Clip", values, -TANH_LIMIT, TANH_LIMIT)
        square = self("Mul", x, x)
        numerator, denominator = (
            self("Add", self("Mul", self("Add", self("Mul", square, quadratic), linear), square), constant)
            for constant, linear, quadratic in (TANH_NUMERATOR, TANH_DENOMINATOR)
        )
        return self("Div", self("Mul", x, numerator), denominator, result=result)

    def update_gated_state(self, activations: str, state: str, unit_count: int) -> str:
        """Return the result of `recurrent.update_gated_state` for the first `unit_count` columns of `state`."""
        units, candidates = self.slice_columns(state, 0, unit_count), self.slice_columns(activations, 0, unit_count)
        gates = self("Mul", self("Add", self.slice_columns(activations, unit_count, 2 * unit_count), 1.0), 0.5)
        units = self("Add", units, self("Mul", gates, self("Sub", candidates, units)))
        return self("Concat", units, self.slice_columns(state, unit_count, 2**31), axis=1)


def split_layers(genomes: Floats, layer_shapes: Iterable[tuple[int, int]]) -> Iterator[Floats]:
    """Yield the genes of each layer of (inputs, outputs), with shape (agents, outputs, 1 + inputs)."""
    for inputs, outputs in layer_shapes:
        layer, genomes = np.split(genomes, [(1 + inputs) * outputs], 1)
        yield layer.reshape(len(layer), outputs, 1 + inputs)
