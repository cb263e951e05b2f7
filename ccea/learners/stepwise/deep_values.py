"""The kernels of deep Q-learning (Mnih et al., 2015): experience replay, target networks and gradient steps.

Each update minimizes the mean of (Q(s, a) − (r + γ maxₐ′ Q_target(s′, a′)))² over a minibatch, with Adam.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccea.files import Arrays
from ccea.policies.team import Team
from domains import Spec, lanes
from domains.engine.streams import generate_random_bits, sample_integer
from domains.lanes import Floats, Integers, sqrt
from domains.networks.adam import BETA_1, BETA_2, compute_step_size, update_moments
from domains.networks.gradients import Backpropagation, Matrix, count_vectors, flatten_to_genomes, get_layer_views

#: The second axis of `DeepValues.weights`: both networks, and Adam's moments for the online one.
ONLINE, TARGET, MOMENTUM, VARIANCE = WEIGHT_SETS = range(4)
#: The third axis of `ReplayBuffer.observations`.
CURRENT, NEXT = range(2)
#: The second axis of `ReplayBuffer.counts`.
TRANSITIONS, UPDATES = range(2)


class ReplayBuffer(NamedTuple):
    """A ring buffer of transitions for each agent. The field names are array names in checkpoints."""

    observations: Floats  # (agents, capacity, CURRENT and NEXT, inputs)
    actions: Integers  # (agents, capacity)
    rewards: Floats  # (agents, capacity)
    discounts: Floats  # (agents, capacity) γ, or 0 for a transition into a terminal state
    counts: Integers  # (agents, TRANSITIONS and UPDATES) the totals so far


class DeepValues(NamedTuple):
    """`ActionValues` as one neural network per agent."""

    weights: Matrix  # (agents, WEIGHT_SETS, layers, 1 + maximum width, maximum width)
    beta_powers: NDArray[np.float64]  # (agents, 2) Adam's β₁ᵗ and β₂ᵗ after t updates
    replay: ReplayBuffer
    target_values: Floats  # (agents, capacity) a cache of maxₐ′ Q_target(s′, a′); NaN where not yet computed
    network: Backpropagation
    batch_indices: Integers  # (batch,) the replay slots of the current minibatch
    uncached_indices: Integers  # (batch,) scratch: those of `batch_indices` whose target value is NaN
    loss_totals: NDArray[np.float64]  # (2,) the sum and the number of squared TD errors since `pop_loss`
    learning_rate: float
    discount: float
    target_period: int
    random_stream: np.uint64

    def _find_largest_output(self, row: int) -> int:
        network, best_action = self.network, 0
        for action in range(1, network.widths[-1]):
            best_action = (
                action if network.get_output(row, action) > network.get_output(row, best_action) else best_action
            )
        return best_action

    def select_action(self, agent: int, observation: Floats) -> int:
        self.network.load_input(0, observation)
        self.network.forward(self.weights.lanes[agent, ONLINE], 1)
        return self._find_largest_output(0)

    def learn(
        self, agent: int, observation: Floats, action: int, reward: float, next_observation: Floats, terminal: bool
    ) -> None:
        """Store the transition, and make one update as soon as the buffer holds a minibatch."""
        replay, capacity = self.replay, self.replay.actions.shape[1]
        slot = replay.counts[agent, TRANSITIONS] % capacity
        for index in range(len(observation)):
            replay.observations[agent, slot, CURRENT, index] = observation[index]
            replay.observations[agent, slot, NEXT, index] = next_observation[index]
        replay.actions[agent, slot], replay.rewards[agent, slot] = action, reward
        replay.discounts[agent, slot] = 0.0 if terminal else self.discount
        self.target_values[agent, slot] = np.nan
        replay.counts[agent, TRANSITIONS] += 1
        if replay.counts[agent, TRANSITIONS] >= len(self.batch_indices):
            batch_stream = generate_random_bits(
                generate_random_bits(self.random_stream, agent), replay.counts[agent, UPDATES]
            )
            stored_count = min(replay.counts[agent, TRANSITIONS], capacity)
            for row in range(len(self.batch_indices)):
                self.batch_indices[row] = sample_integer(batch_stream, row, stored_count)
            self.train_on_batch(agent)

    def _update_target_values(self, agent: int) -> None:
        """Synchronize the target network if it is due, then fill `target_values` at `batch_indices`."""
        target_values, network = self.target_values[agent], self.network
        if self.replay.counts[agent, UPDATES] % self.target_period == 0:
            online, target = self.weights.lanes[agent, ONLINE].flat, self.weights.lanes[agent, TARGET].flat
            for index in range(self.weights.lanes[agent, ONLINE].size):
                target[index] = online[index]
            for slot in range(len(target_values)):
                target_values[slot] = np.nan
        row_count = 0
        for slot in self.batch_indices:
            if np.isnan(target_values[slot]):
                network.load_input(row_count, self.replay.observations[agent, slot, NEXT])
                self.uncached_indices[row_count] = slot
                row_count += 1
        network.forward(self.weights.lanes[agent, TARGET], row_count)
        for row in range(row_count):
            target_values[self.uncached_indices[row]] = network.get_output(row, self._find_largest_output(row))

    def train_on_batch(self, agent: int) -> None:
        """Take one Adam step on the mean squared TD error of the transitions at `batch_indices`."""
        replay, network, batch_size = self.replay, self.network, len(self.batch_indices)
        self._update_target_values(agent)
        for row, slot in enumerate(self.batch_indices):
            network.load_input(row, replay.observations[agent, slot, CURRENT])
        network.forward(self.weights.lanes[agent, ONLINE], batch_size)
        for row, slot in enumerate(self.batch_indices):
            action = replay.actions[agent, slot]
            td_target = replay.rewards[agent, slot] + replay.discounts[agent, slot] * self.target_values[agent, slot]
            lanes.fill(network.output_gradients.lanes[row], 0.0)
            td_error = network.get_output(row, action) - td_target
            network.output_gradients.scalars[row, action] = td_error * 2 / batch_size
            self.loss_totals[0] += td_error * td_error
        self.loss_totals[1] += batch_size
        replay.counts[agent, UPDATES] += 1
        self.beta_powers[agent, 0] *= BETA_1
        self.beta_powers[agent, 1] *= BETA_2
        for layer in range(len(network.widths) - 2, -1, -1):
            network.compute_weight_gradients(layer, batch_size)
            if layer:
                network.backpropagate_layer(self.weights.scalars[agent, ONLINE], layer, batch_size)
            self._apply_gradients(agent, layer)

    def _apply_gradients(self, agent: int, layer: int) -> None:
        widths = self.network.widths
        gradients = self.network.weight_gradients.lanes[: widths[layer] + 1, : count_vectors(widths[layer + 1])]
        weights = self.weights.lanes[agent, :, layer]
        step_size = compute_step_size(self.learning_rate, self.beta_powers[agent, 0], self.beta_powers[agent, 1])
        for row in range(gradients.shape[0]):
            for column in range(gradients.shape[1]):
                momentum, variance = update_moments(
                    gradients[row, column], weights[MOMENTUM, row, column], weights[VARIANCE, row, column]
                )
                weights[MOMENTUM, row, column], weights[VARIANCE, row, column] = momentum, variance
                weights[ONLINE, row, column] -= step_size * momentum / sqrt(variance)

    def pop_loss(self) -> float:
        """Return the mean squared TD error of all agents' updates since the previous call, or NaN without any."""
        total, count = self.loss_totals.tolist()
        self.loss_totals[...] = 0
        return total / count if count else np.nan

    def get_layers(self, weight_set: int) -> list[Floats]:
        """Return a view of each layer of one of the `WEIGHT_SETS`: (agents, 1 + inputs, outputs)."""
        return get_layer_views(self.network.widths, self.weights.scalars[:, weight_set])

    def make_team(self, spec: Spec, seed: int) -> Team:
        """Return the greedy team."""
        genomes = flatten_to_genomes(self.get_layers(ONLINE))
        return Team(genomes, self.network.widths, discrete=True, activation="relu", seed=seed)

    def get_arrays(self) -> Arrays:
        """Return writable views of all the arrays that a checkpoint stores."""
        weights = {
            f"weights.{weight_set}.{layer}": view
            for weight_set in WEIGHT_SETS
            for layer, view in enumerate(self.get_layers(weight_set))
        }
        return {**weights, "decays": self.beta_powers, **self.replay._asdict()}
