"""The ONNX nodes of the attention policy. They follow the numbered steps in `kernel.py`."""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from ccea.policies.attention.form import Attention, count_invariants
from ccea.policies.attention.kernel import ABSENT_COORDINATE, COMPRESSION_LIMIT, DIRECTION_GAIN, SCORE_GAIN
from ccea.policies.contract import Sizes
from ccea.policies.inputs import compute_scaling
from ccea.policies.onnx_graph import Graph, split_layers
from domains import EntityGroup, EntityLayout
from domains.lanes import Floats


class _Entities(NamedTuple):
    """The tensors of one group, each of shape (agents, slots)."""

    x: str
    y: str
    is_present: str


def _gather(graph: Graph, values: str, columns: Any) -> str:
    return graph("Gather", values, np.array(columns, np.int64), axis=1)


def _compress(graph: Graph, values: str, scale: float = 1.0) -> str:
    denominator = graph("Add", graph("Abs", values), COMPRESSION_LIMIT * scale)
    return graph("Div", graph("Mul", values, COMPRESSION_LIMIT), denominator)


def _compute_squared_length(graph: Graph, x: str, y: str) -> str:
    return graph("Add", graph("Mul", x, x), graph("Mul", y, y))


def _sum_last_axis(graph: Graph, values: str, keepdims: int = 1) -> str:
    return graph("ReduceSum", values, [-1], keepdims=keepdims)


def _normalise(graph: Graph, x: str, y: str, scale: float) -> tuple[str, str]:
    denominator = graph("Add", graph("Sqrt", _compute_squared_length(graph, x, y)), scale)
    return graph("Div", x, denominator), graph("Div", y, denominator)


def _load_entities(graph: Graph, layout: EntityLayout, group: EntityGroup, inputs: str) -> _Entities:
    x, y = (_gather(graph, inputs, group.get_input_indices(axis)) for axis in (0, 1))
    if isinstance(group.presence, int):
        marker = _gather(graph, inputs, group.get_input_indices(group.presence))
    else:
        marker = graph("Add", graph("Add", graph("Abs", x), graph("Abs", y)), float(group.presence is None))
    if layout.origin is not None:
        x = graph("Sub", x, _gather(graph, inputs, [layout.origin]))
        y = graph("Sub", y, _gather(graph, inputs, [layout.origin + 1]))
    return _Entities(x, y, graph("Greater", graph("Abs", marker), 0.0))


def _compute_invariants(
    graph: Graph, layout: EntityLayout, group: EntityGroup, entities_by_group: dict[str, _Entities], inputs: str
) -> list[str]:
    """Return a tensor of shape (agents, slots) for each invariant of `group`."""
    entities, invariants = entities_by_group[group.name], []
    squared_to_agent = _compute_squared_length(graph, entities.x, entities.y)
    for other_group in layout.groups:
        others = entities_by_group[other_group.name]
        dx, dy = (
            graph("Sub", graph("Unsqueeze", others[axis], [1]), graph("Unsqueeze", entities[axis], [2]))
            for axis in (0, 1)
        )
        squared_distances = graph(
            "Where", graph("Unsqueeze", others.is_present, [1]), _compute_squared_length(graph, dx, dy), np.inf
        )
        if other_group is group:
            squared_distances = graph("Add", squared_distances, np.diag(np.full(group.count, np.inf)))
        padded = graph("Pad", squared_distances, [0, 0, 0, 0, 0, 1], ABSENT_COORDINATE**2)
        nearest = graph("Sqrt", graph("ReduceMin", padded, axes=[2], keepdims=0))
        is_nearer = graph(
            "Cast", graph("Less", padded, graph("Unsqueeze", squared_to_agent, [2])), to=TensorProto.FLOAT
        )
        invariants += [_compress(graph, nearest, layout.scale), _compress(graph, _sum_last_axis(graph, is_nearer, 0))]
    invariants.append(_compress(graph, graph("Sqrt", squared_to_agent), layout.scale))
    features = [_gather(graph, inputs, group.get_input_indices(index)) for index in group.features]
    return invariants + [_compress(graph, feature) for feature in features]


def _compute_attention(graph: Graph, scores: str, is_present: str) -> str:
    scores = graph("Where", is_present, graph("Mul", scores, SCORE_GAIN), -1e30)
    shifted = graph("Sub", scores, graph("Max", graph("ReduceMax", scores, axes=[1]), -1e20))
    numerators = graph("Pow", graph("Relu", graph("Add", graph("Mul", shifted, 0.125), 1.0)), 8.0)
    return graph("Div", numerators, graph("Add", _sum_last_axis(graph, numerators), 1e-20))


def _pool_groups(graph: Graph, form: Attention, weights: str, inputs: str) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the pooled invariants and the pooled vectors, as tensors of shape (agents, 1)."""
    layout, pooled, vectors, offset = form.get_layout(), [], [], 0
    entities_by_group = {group.name: _load_entities(graph, layout, group, inputs) for group in layout.groups}
    zero = graph("Mul", _gather(graph, weights, [0]), 0.0) if layout.groups else ""
    for group in layout.groups:
        entities, invariant_count = entities_by_group[group.name], count_invariants(layout, group)
        if not group.count:
            pooled += [graph("Sub", zero, 1.0)] * (form.heads * invariant_count)
            vectors += [(zero, zero)] * form.heads
            offset += form.heads * invariant_count
            continue
        invariants = _compute_invariants(graph, layout, group, entities_by_group, inputs)
        for _ in range(form.heads):
            terms = [graph("Neg", invariants[2 * len(layout.groups)])]
            terms += [graph("Mul", _gather(graph, weights, [offset + k]), value) for k, value in enumerate(invariants)]
            offset += invariant_count
            if group.indexed:
                terms.append(graph.slice_columns(weights, offset, offset + group.count))
                offset += group.count
            attention = _compute_attention(graph, graph("Sum", *terms), entities.is_present)
            x, y, *means = (
                _sum_last_axis(graph, graph("Mul", attention, values)) for values in (*entities[:2], *invariants)
            )
            pooled += [graph("Sub", mean, 1.0) for mean in means]
            vectors.append(_normalise(graph, x, y, layout.scale))
    return pooled, vectors


def add_attention(
    graph: Graph, form: Attention, sizes: Sizes, genomes: Floats, inputs: str, state: str
) -> tuple[str, str]:
    """Add the nodes of `form` to `graph`, and return the names of its outputs and of its next state."""
    layout = form.get_layout()
    score_layer, hidden_layer, output_layer = split_layers(genomes, form.get_layer_shapes(sizes))
    query = []
    if layout.scalars:
        factors, shifts = compute_scaling(layout.scalar_ranges or ((-1, 1),) * len(layout.scalars)).T
        scalars = graph("Add", graph("Mul", _gather(graph, inputs, layout.scalars), factors), shifts)
        query.append(_compress(graph, scalars))
    if form.memory:
        query.append(graph.slice_columns(state, 0, form.memory))
    if query and layout.groups:
        weights = graph.apply_linear(score_layer, graph("Concat", *query, axis=1))
    else:
        weights = graph("Identity", score_layer[..., 0])
    pooled, pooled_vectors = _pool_groups(graph, form, weights, inputs)
    agent_vectors = [(_gather(graph, inputs, [start]), _gather(graph, inputs, [start + 1])) for start in layout.vectors]
    lengths = [_compress(graph, graph("Sqrt", _compute_squared_length(graph, x, y))) for x, y in agent_vectors]
    vectors = [_normalise(graph, x, y, 1.0) for x, y in agent_vectors] + pooled_vectors
    products = []
    for index, (ax, ay) in enumerate(vectors):
        for bx, by in vectors[:index]:
            products.append(graph("Add", graph("Mul", ax, bx), graph("Mul", ay, by)))
            if form.cross_products:
                products.append(graph("Sub", graph("Mul", ax, by), graph("Mul", ay, bx)))
    context = graph("Concat", *query, *lengths, *pooled, *products, axis=1)
    activations = graph.apply_tanh(graph.apply_linear(hidden_layer, context))
    if form.memory:
        state = graph.update_gated_state(graph.slice_columns(activations, form.hidden, 2**31), state, form.memory)
    readouts = graph.apply_linear(output_layer, graph.slice_columns(activations, 0, form.hidden))
    return _decode_readouts(graph, form, sizes, vectors, readouts), state


def _decode_readouts(graph: Graph, form: Attention, sizes: Sizes, vectors: list[tuple[str, str]], readouts: str) -> str:
    directions = DIRECTION_GAIN * np.array(form.get_layout().directions or [(0, 0)] * sizes.outputs, float)
    if form.cross_products:
        vectors = [turned for x, y in vectors for turned in ((x, y), (graph("Neg", y), x))]
    is_scalar = ~directions.any(1)
    scalar_selection = np.eye(sizes.outputs)[is_scalar]
    terms = [graph("MatMul", readouts, np.vstack([np.zeros((len(vectors), sizes.outputs)), scalar_selection]))]
    for axis in (0, 1) if vectors else ():
        components = graph("Concat", *(vector[axis] for vector in vectors), axis=1)
        movement = _sum_last_axis(graph, graph("Mul", components, graph.slice_columns(readouts, 0, len(vectors))))
        terms.append(graph("Mul", movement, directions[:, axis]))
    return graph("Sum", *terms)
