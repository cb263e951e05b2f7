"""Behavioural cloning: fit networks to demonstrations with L-BFGS, to get an initial team for evolution."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccea.policies.dense import count_genes
from ccea.policies.team import Team
from ccea.rollouts.arguments import check_domain_and_team, resolve_seed
from ccea.rollouts.batch import RolloutBatch
from ccea.rollouts.buffers import RolloutBuffers
from domains import Controller, Domain, lanes
from domains.engine.streams import EpisodeKeyStream, Purpose, check_seed
from domains.lanes import WIDTH, Floats, Integers, kernel
from domains.networks.activations import TANH
from domains.networks.gradients import (
    Backpropagation,
    Matrix,
    allocate_backpropagation,
    allocate_weights,
    flatten_to_genomes,
    get_layer_views,
)
from domains.validation import check_finite, check_integer, format_mismatch

_WEIGHT_DECAY = 1e-5
_MAX_ITERATIONS = 300
#: The number of samples per forward pass. The gradient is always summed over all samples.
_BATCH_SIZE = 128


def demonstrate(
    domain: Domain, team: Controller, episodes: int = 16, seed: int | None = None
) -> tuple[Floats, NDArray[Any]]:
    """Record a team's observations and actions in training episodes, as data for `imitate`.

    Args:
        domain: The task.
        team: A trained or hand-coded team.
        episodes: The number of episodes.
        seed: The seed of the world and the episodes; by default the seed with which `team` was trained.

    Returns:
        Observations of shape (samples, agents, inputs), and actions of shape (samples, agents, outputs), or
        (samples, agents) in a discrete domain. Each step of each episode is one sample.

    Raises:
        TypeError: If `domain` or `team` has the wrong type.
        ValueError: If `episodes` is out of range, or `team` does not fit `domain`.
    """
    check_domain_and_team(domain, team)
    seed = resolve_seed(team, seed)
    buffers = RolloutBuffers(domain, seed, WIDTH)
    policy = team.policy(domain)
    observation_chunks, action_chunks = [], []
    keys = EpisodeKeyStream(seed, Purpose.TRAINING).generate_keys(check_integer("episodes", episodes, 1, 100_000))
    for start in range(0, len(keys), WIDTH):
        chunk_keys = keys[start : start + WIDTH]
        buffers.simulator.run(policy, len(chunk_keys), chunk_keys)
        batch = RolloutBatch(buffers, policy, chunk_keys)
        is_active = np.arange(batch.horizon) < buffers.simulator.get_step_counts()[:, None]
        observations, actions = batch.experience()
        # A batch repeats its rows for each further objective.
        observation_chunks.append(observations[: len(chunk_keys)][is_active])
        action_chunks.append(actions[: len(chunk_keys)][is_active])
    actions = np.concatenate(action_chunks)
    return np.concatenate(observation_chunks), actions[..., 0].astype(np.int64) if domain.spec.discrete else actions


@kernel
def _compute_sample_loss(outputs: Floats, target: Floats, discrete: bool, loss_gradients: Floats) -> float:
    """Return one sample's loss, and write its gradient with respect to `outputs` into `loss_gradients`.

    The loss is the softmax cross-entropy if `discrete`, and otherwise Σ (tanh(output) - target)² / 2.
    """
    loss = 0.0
    if discrete:
        choice, max_output, total = int(target[0]), float(outputs[0]), 0.0
        for output in outputs:
            max_output = max(max_output, output)
        for output in outputs:
            total += math.exp(output - max_output)
        for index in range(len(outputs)):
            loss_gradients[index] = math.exp(outputs[index] - max_output) / total - (index == choice)
        return math.log(total) + max_output - outputs[choice]
    for index in range(len(outputs)):
        action = math.tanh(outputs[index])
        loss += (action - target[index]) ** 2 / 2
        loss_gradients[index] = (action - target[index]) * (1 - action * action)
    return loss


def _compute_total_loss(
    network: Backpropagation,
    weights: Matrix,
    inputs: Floats,
    targets: Floats,
    discrete: bool,
    gradient_sum: NDArray[np.float64],
) -> float:
    """Return the loss summed over all samples, and add its gradient with respect to `weights` to `gradient_sum`."""
    loss = 0.0
    for start in range(0, len(inputs), _BATCH_SIZE):
        row_count = min(_BATCH_SIZE, len(inputs) - start)
        for row in range(row_count):
            network.load_input(row, inputs[start + row])
        network.forward(weights.lanes, row_count)
        for row in range(row_count):
            lanes.fill(network.output_gradients.lanes[row], 0.0)
            outputs = network.values.scalars[-1, row, WIDTH : WIDTH + network.widths[-1]]
            loss += _compute_sample_loss(outputs, targets[start + row], discrete, network.output_gradients.scalars[row])
        for layer in range(len(network.widths) - 2, -1, -1):
            network.compute_weight_gradients(layer, row_count)
            for source in range(1 + network.widths[layer]):
                for neuron in range(network.widths[layer + 1]):
                    gradient_sum[layer, source, neuron] += network.weight_gradients.scalars[source, neuron]
            if layer:
                network.backpropagate_layer(weights.scalars, layer, row_count)
    return loss


def make_loss_function(
    widths: Integers, inputs: Floats, targets: Floats, discrete: bool
) -> Callable[[Any], tuple[float, Any]]:
    """Return a function that maps a genome to its mean loss on the samples, with weight decay, and the gradient."""
    weights = allocate_weights(widths)
    gradient_sum = np.zeros(weights.scalars.shape)
    arguments = allocate_backpropagation(widths, TANH, _BATCH_SIZE), weights, inputs, targets, discrete, gradient_sum
    compute_total_loss = lanes.specialise(_compute_total_loss, *arguments)
    flat_indices: Any = np.arange(gradient_sum.size).reshape(gradient_sum.shape)
    gene_indices = flatten_to_genomes(
        get_layer_views(widths, flat_indices)
    )  # each gene's flat index in the weight matrix

    def compute_loss(genome: Any) -> tuple[float, Any]:
        weights.scalars.flat[gene_indices], gradient_sum[...] = genome, 0
        mean_loss = compute_total_loss(*arguments) / len(inputs)
        mean_gradient = gradient_sum.flat[gene_indices] / len(inputs)
        return mean_loss + _WEIGHT_DECAY * genome @ genome / 2, mean_gradient + _WEIGHT_DECAY * genome

    return compute_loss


def _check_demonstrations(observations: NDArray[Any], actions: NDArray[Any], choices: int | None) -> None:
    if observations.ndim != 3 or not observations.size:
        raise ValueError(
            f"observations must have a non-empty shape (samples, agents, inputs); got {observations.shape}"
        )
    sample_count, agent_count, _ = observations.shape
    if actions.shape[:2] != (sample_count, agent_count) or actions.ndim != (2 if choices else 3):
        raise ValueError(
            f"actions must have shape ({sample_count}, {agent_count}, outputs), or ({sample_count}, {agent_count}) "
            f"if choices is set; got {actions.shape} with choices={choices}"
        )
    check_finite("observations", observations)
    is_valid = np.isin(actions, range(choices)) if choices else abs(actions) <= 1.0001
    if not is_valid.all():
        expected = f"integers in [0, {choices - 1}]" if choices else "in [-1, 1]"
        raise ValueError(format_mismatch("actions", expected, float(actions[~is_valid][0])))


def imitate(
    observations: ArrayLike,
    actions: ArrayLike,
    hidden: Sequence[int] = (10,),
    choices: int | None = None,
    shared: bool = False,
    seed: int = 0,
) -> Team:
    """Fit one dense network per agent to demonstrations, from `demonstrate` or from other recordings.

    Args:
        observations: An array of shape (samples, agents, inputs).
        actions: Values in [-1, 1] of shape (samples, agents, outputs). If `choices` is set, integers in
            [0, choices - 1] of shape (samples, agents).
        hidden: The width of each hidden layer.
        choices: The number of discrete actions, or `None` for continuous actions.
        shared: Whether to fit a single network to the samples of all agents.
        seed: The seed of the initial weights.

    Returns:
        The fitted team. Pass it as `CCEA(initial=...)` to continue with evolution.

    Raises:
        ValueError: If the shapes do not match, an observation is not finite, or an action is out of range.

    Example:
        >>> import numpy as np
        >>> import ccea
        >>> observations = np.linspace(-1, 1, 50).reshape(50, 1, 1)
        >>> team = ccea.imitate(observations, observations / 2, hidden=(4,))
        >>> bool(abs(team.act(observations) - observations / 2).max() < 0.05)
        True
    """
    from scipy.optimize import minimize

    if np.ndim(hidden) != 1:
        raise ValueError(format_mismatch("hidden", "a sequence of layer widths, such as (10,)", hidden))
    if choices is not None:
        check_integer("choices", choices, 1, 10_000)
    all_inputs, all_targets = np.asarray(observations, float), np.asarray(actions, float)
    _check_demonstrations(all_inputs, all_targets, choices)
    _, agent_count, input_count = all_inputs.shape
    hidden_widths = [check_integer("hidden", width, 1, 10_000) for width in hidden]
    widths = (input_count, *hidden_widths, choices or all_targets.shape[2])
    initial_genome = np.random.default_rng(check_seed(seed)).normal(0, 0.3, count_genes(widths))
    genomes = []
    for agents in [slice(None)] if shared else range(agent_count):
        inputs = np.array(all_inputs[:, agents].reshape(-1, input_count), np.float32, order="C")
        targets = np.array(all_targets[:, agents].reshape(len(inputs), -1), np.float32, order="C")
        compute_loss = make_loss_function(np.array(widths), inputs, targets, bool(choices))
        fit = minimize(compute_loss, initial_genome, method="L-BFGS-B", jac=True, options={"maxiter": _MAX_ITERATIONS})
        genomes.append(fit.x)
    return Team(genomes, widths, discrete=bool(choices)).resized(agent_count)
