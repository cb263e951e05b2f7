"""`Regressor`: a dense ReLU network with one output, fitted to targets by Adam on the squared error.

Its parameters are a flat array: layer by layer, the biases and then the weights of each input.
"""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from domains import lanes
from domains.lanes import Floats, Integers, kernel
from domains.networks.activations import RELU
from domains.networks.adam import BETA_1, BETA_2, compute_step_size, update_moments
from domains.networks.gradients import Backpropagation, Matrix, allocate_backpropagation, allocate_weights


class _Network(NamedTuple):
    passes: Backpropagation
    weights: Matrix
    batch_size: int


@kernel
def _load_parameters(network: _Network, parameters: Floats) -> None:
    widths, index = network.passes.widths, 0
    for layer in range(len(widths) - 1):
        for source in range(1 + widths[layer]):
            for neuron in range(widths[layer + 1]):
                network.weights.scalars[layer, source, neuron] = parameters[index]
                index += 1


def _predict(network: _Network, parameters: Floats, inputs: Floats, out: Floats) -> None:
    _load_parameters(network, parameters)
    for start in range(0, len(inputs), network.batch_size):
        row_count = min(network.batch_size, len(inputs) - start)
        for row in range(row_count):
            network.passes.load_input(row, inputs[start + row])
        network.passes.forward(network.weights.lanes, row_count)
        for row in range(row_count):
            out[start + row] = network.passes.get_output(row, 0)


@kernel
def _descend_gradient(network: _Network, state: Floats, row_count: int, step_size: float) -> None:
    """Backpropagate `output_gradients`, and take an Adam step in `state` and in the network's weights."""
    passes, weights, stop = network.passes, network.weights.scalars, state.shape[1]
    for layer in range(len(passes.widths) - 2, -1, -1):
        passes.compute_weight_gradients(layer, row_count)
        if layer:
            passes.backpropagate_layer(weights, layer, row_count)
        stop -= (1 + passes.widths[layer]) * passes.widths[layer + 1]
        index = stop
        for source in range(1 + passes.widths[layer]):
            for neuron in range(passes.widths[layer + 1]):
                gradient = passes.weight_gradients.scalars[source, neuron]
                momentum, variance = update_moments(gradient, state[1, index], state[2, index])
                state[0, index] -= np.float32(step_size) * momentum / np.sqrt(variance)
                state[1, index], state[2, index] = momentum, variance
                weights[layer, source, neuron] = state[0, index]
                index += 1


def _fit(network: _Network, state: Floats, inputs: Floats, targets: Floats, step_sizes: Any) -> float:
    _load_parameters(network, state[0])
    passes, total_loss = network.passes, 0.0
    for batch_index, step_size in enumerate(step_sizes):
        start = batch_index * network.batch_size
        row_count = min(network.batch_size, len(inputs) - start)
        for row in range(row_count):
            passes.load_input(row, inputs[start + row])
        passes.forward(network.weights.lanes, row_count)
        for row in range(row_count):
            error = passes.get_output(row, 0) - targets[start + row]
            total_loss += error * error
            lanes.fill(passes.output_gradients.lanes[row], 0.0)
            passes.output_gradients.scalars[row, 0] = error / network.batch_size
        _descend_gradient(network, state, row_count, step_size)
    return total_loss / len(inputs)


@cache
def _compile_kernels() -> tuple[Any, Any]:
    """Return the compiled `_predict` and `_fit`, which accept all network sizes."""
    network, vector, matrix = Regressor([1, 1], 1).network, np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
    predict = lanes.specialise(_predict, network, vector, matrix, vector)
    return predict, lanes.specialise(_fit, network, matrix, matrix, vector, np.zeros(1))


def count_parameters(widths: list[int]) -> int:
    """Return the number of biases and weights of a network with these layer `widths`."""
    return sum((1 + inputs) * outputs for inputs, outputs in pairwise(widths))


def sample_initial_state(widths: list[int], rng: np.random.Generator) -> Floats:
    """Return He-initialised parameters whose output is 0, and Adam's two moments: (3, parameters)."""
    layers = [rng.normal(0, np.sqrt(2 / inputs), (1 + inputs, outputs)) for inputs, outputs in pairwise(widths)]
    for layer in layers:
        layer[0] = 0
    layers[-1][...] = 0
    return np.pad(np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)[None], ((0, 2), (0, 0)))


class Regressor:
    """The buffers for networks of one shape. Not thread-safe. A row's output does not depend on the other rows.

    Args:
        widths: The number of inputs, the width of each hidden layer, and 1.
        batch_size: The number of samples per Adam step.
    """

    def __init__(self, widths: list[int], batch_size: int) -> None:
        layers: Integers = np.array(widths, np.int64)
        self.network = _Network(
            allocate_backpropagation(layers, RELU, batch_size), allocate_weights(layers), batch_size
        )
        self._input_count, self._state_shape = widths[0], (3, count_parameters(widths))

    def _prepare_inputs(self, state: Floats, inputs: Floats) -> Floats:
        """Return `inputs` as the kernels take them. They do not check indices, so this checks the shapes."""
        if state.shape != self._state_shape or state.dtype != np.float32 or inputs.shape[1:] != (self._input_count,):
            raise ValueError(
                f"the network needs a float32 state of shape {self._state_shape} and {self._input_count} inputs; got "
                f"{state.dtype} of shape {state.shape}, and inputs of shape {inputs.shape}"
            )
        return np.ascontiguousarray(inputs, np.float32)

    def predict(self, state: Floats, inputs: Floats) -> Floats:
        """Return the output for each row of `inputs`. `state` is as `sample_initial_state` returns it."""
        rows, out = self._prepare_inputs(state, inputs), np.empty(len(inputs), np.float32)
        _compile_kernels()[0](self.network, np.array(state[0]), rows, out)
        return out

    def fit(self, state: Floats, inputs: Floats, targets: Floats, learning_rate: float, step_count: int) -> float:
        """Take one Adam step per batch of consecutive samples, in place, and return the mean squared error.

        Args:
            state: The parameters and Adam's moments.
            inputs: The samples, (samples, inputs).
            targets: Their targets, (samples,).
            learning_rate: Adam's learning rate.
            step_count: The number of earlier steps.
        """
        rows, updated_state = self._prepare_inputs(state, inputs), np.array(state, order="C")
        steps = 1 + step_count + np.arange(-(-len(rows) // self.network.batch_size))
        step_sizes = np.array([compute_step_size(learning_rate, BETA_1**step, BETA_2**step) for step in steps.tolist()])
        values = np.array(targets, np.float32).reshape(len(rows))
        loss: float = _compile_kernels()[1](self.network, updated_state, rows, values, step_sizes)
        state[...] = updated_state
        return loss
