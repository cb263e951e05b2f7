"""Exports a team as an ONNX model. Agents with the same form are computed together, as the rows of one tensor."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ccea.files import VERSION
from ccea.policies.architecture import Architecture
from ccea.policies.attention.form import Attention
from ccea.policies.attention.onnx_nodes import add_attention
from ccea.policies.contract import Sizes
from ccea.policies.dense import Dense
from ccea.policies.inputs import LOG_GAIN, Network
from ccea.policies.onnx_graph import Graph, split_layers
from ccea.policies.recurrent import Recurrent
from ccea.policies.table import Table
from ccea.policies.team_policy import NOISY_OUTPUT_SCALE
from domains.lanes import Floats

_OPSET, _IR_VERSION = 17, 8


def _add_input_transform(graph: Graph, form: Network, values: str, input_count: int) -> str:
    for start, pair_count in form.nearest_first:
        end = start + 2 * pair_count
        offsets = graph("Reshape", graph.slice_columns(values, start, end), [0, pair_count, 2])
        order = graph("TopK", graph("ReduceSumSquare", offsets, axes=[2]), [pair_count], axis=1, largest=0)
        sorted_offsets = graph("Flatten", graph("GatherElements", offsets, graph("Tile", order, [1, 1, 2]), axis=1))
        prefix, suffix = graph.slice_columns(values, 0, start), graph.slice_columns(values, end, input_count)
        values = graph("Concat", prefix, sorted_offsets, suffix, axis=1)
    if form.inputs == "log":
        magnitudes = graph("Log", graph("Add", graph("Mul", graph("Abs", values), LOG_GAIN), 1.0))
        return graph("Mul", graph("Mul", magnitudes, 0.5), graph("Sign", values))
    factors, shifts = form.scaling().T
    return graph("Add", graph("Mul", values, factors), shifts) if form.ranges else values


def _add_table(graph: Graph, form: Table, sizes: Sizes, genomes: Floats, inputs: str, state: str) -> tuple[str, str]:
    rounded = graph("Add", graph("MatMul", inputs, np.array(form.weights, float)[:, None]), 0.5)
    index = graph("Cast", graph("Clip", rounded, 0.0, form.states - 1.0), to=TensorProto.INT64)
    choice = graph("GatherElements", np.floor(genomes + 0.5).clip(0, sizes.outputs - 1), index, axis=1)
    return graph("Cast", graph("Equal", choice, np.arange(sizes.outputs, dtype=float)), to=TensorProto.FLOAT), state


def _add_dense(graph: Graph, form: Dense, sizes: Sizes, genomes: Floats, inputs: str, state: str) -> tuple[str, str]:
    values = _add_input_transform(graph, form, inputs, sizes.inputs)
    *hidden_layers, output_layer = split_layers(genomes, pairwise(form.widths(sizes)))
    for layer in hidden_layers:
        sums = graph.apply_linear(layer, values)
        values = graph.apply_tanh(sums) if form.activation == "tanh" else graph("Relu", sums)
    return graph.apply_linear(output_layer, values), state


def _add_recurrent(
    graph: Graph, form: Recurrent, sizes: Sizes, genomes: Floats, inputs: str, state: str
) -> tuple[str, str]:
    gated_layer, output_layer = split_layers(genomes, form.layers(sizes))
    values = _add_input_transform(graph, form, inputs, sizes.inputs)
    concatenated = graph("Concat", values, graph.slice_columns(state, 0, form.hidden), axis=1)
    state = graph.update_gated_state(
        graph.apply_tanh(graph.apply_linear(gated_layer, concatenated)), state, form.hidden
    )
    return graph.apply_linear(output_layer, graph.slice_columns(state, 0, form.hidden)), state


#: For each form, the function that adds its nodes and returns the names of its outputs and of its next state.
_BUILDERS: dict[type, Callable[..., tuple[str, str]]] = {
    Attention: add_attention,
    Dense: _add_dense,
    Recurrent: _add_recurrent,
    Table: _add_table,
}


def build_onnx_model(architecture: Architecture, genomes: Floats) -> bytes:
    """Return the serialized model of a team. `Team.to_onnx` describes its inputs and outputs."""
    graph, sizes, agent_count = Graph(), architecture.sizes, len(genomes)
    groups, group_outputs, group_states = list(architecture.iterate_groups(agent_count)), [], []
    for member, agents in groups:
        if (add_form := _BUILDERS.get(type(member.form))) is None:
            supported = ", ".join(form_class.__name__ for form_class in _BUILDERS)
            raise ValueError(f"{supported} can be written as ONNX, but not {type(member.form).__name__}")
        inputs = graph.slice_columns(graph("Gather", "observations", agents), 0, member.sizes.inputs)
        state = graph("Gather", "state", agents) if architecture.state_size else ""
        outputs, state = add_form(graph, *member, genomes[agents, : member.genes], inputs, state)
        if member.form.draws_choices:
            noise = graph("Log", graph("Neg", graph("Log", graph("Gather", "chances", agents))))
            outputs = graph("Mul", graph("Sub", outputs, noise), NOISY_OUTPUT_SCALE)
        group_outputs.append(outputs)
        group_states.append(state)
    agent_order = np.argsort(np.concatenate([agents for _, agents in groups]))
    outputs = graph("Gather", graph("Concat", *group_outputs, axis=0), agent_order)

    def declare_tensor(name: str, *shape: int, element_type: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, element_type, (agent_count, *shape))

    model_inputs = [declare_tensor("observations", sizes.inputs)]
    if sizes.discrete:
        choices = graph("ArgMax", outputs, result="actions", axis=1, keepdims=0)
        model_outputs = [declare_tensor(choices, element_type=TensorProto.INT64)]
    else:
        model_outputs = [declare_tensor(graph.apply_tanh(outputs, result="actions"), sizes.outputs)]
    if architecture.state_size:
        graph("Gather", graph("Concat", *group_states, axis=0), agent_order, result="next_state")
        model_inputs.append(declare_tensor("state", architecture.state_size))
        model_outputs.append(declare_tensor("next_state", architecture.state_size))
    if architecture.draws_choices:
        model_inputs.append(declare_tensor("chances", sizes.outputs))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "team", model_inputs, model_outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ccea",
        producer_version=VERSION,
    )
    return bytes(model.SerializeToString())
