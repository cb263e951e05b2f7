"""The settings of independent deep Q-learning."""

from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from ccea.learners.stepwise.deep_values import ONLINE, WEIGHT_SETS, DeepValues, ReplayBuffer
from ccea.learners.stepwise.settings import StepwiseLearner
from ccea.policies.dense import HiddenWidths
from domains import Spec
from domains.engine.streams import Purpose, get_stream_root
from domains.lanes import WIDTH
from domains.networks.activations import RELU
from domains.networks.gradients import allocate_backpropagation, allocate_weights
from domains.settings import Count, Positive
from domains.validation import format_mismatch


class DQN(StepwiseLearner):
    """Independent deep Q-learning, with one network per agent, for domains with discrete actions.

    The defaults are those of Table 2 of Huang and Jin (2022). By default a generation is one episode.

    Example:
        >>> from ccea import DQN
        >>> from domains import Beach
        >>> from fitness_shaping import D
        >>> result = DQN(generations=5, hidden=(8,)).run(Beach(agents=4), D(), progress=False)
        >>> len(result.curve)
        5
    """

    usual_generations: ClassVar = 16_000
    _built_in_traces: ClassVar[tuple[str, ...]] = ("score", "loss")
    #: The width of each hidden layer. The activation is ReLU.
    hidden: HiddenWidths = (64, 128)
    #: Adam's learning rate.
    learning_rate: Positive = 0.001
    #: The number of generations over which `epsilon` decreases.
    exploration: Count = 2000
    #: The capacity of each agent's replay buffer, in transitions. The default is 1,000 episodes of full length, and at
    #: most 200,000.
    memory: Count | None = None
    #: The minibatch size. There is one update for each transition.
    batch: Count = 32
    #: The number of updates between copies of the online network to the target network.
    target_period: Count = 200

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        if self.memory is not None and self.batch > self.memory:
            raise ValueError(format_mismatch("batch", f"at most memory={self.memory}", self.batch))
        return self

    def capacity(self, spec: Spec) -> int:
        """Compute the capacity of each agent's replay buffer.

        Args:
            spec: The domain's sizes.

        Returns:
            The number of transitions.
        """
        return self.memory or max(min(1000 * spec.steps, 200_000), self.batch)

    def value_bytes(self, spec: Spec) -> int:
        """Estimate the size of the networks and replay buffers.

        Args:
            spec: The domain's sizes.

        Returns:
            The size in bytes.
        """
        padded_width = max(spec.inputs, *self.hidden, spec.outputs) + 2 * WIDTH
        neuron_count = (len(self.hidden) + 2) * padded_width
        agent_bytes = 16 * neuron_count * padded_width + self.capacity(spec) * (8 * spec.inputs + 20)
        return spec.agents * agent_bytes + 16 * neuron_count * self.batch

    def values(self, spec: Spec, seed: int) -> DeepValues:
        """Create the networks and empty replay buffers.

        Args:
            spec: The domain's sizes.
            seed: The seed of the initial weights and of the minibatches.

        Returns:
            Networks whose weights and biases are uniform in ±1 / √(inputs of the layer).
        """
        widths = np.array([spec.inputs, *self.hidden, spec.outputs])
        replay_shape = (spec.agents, self.capacity(spec))
        replay = ReplayBuffer(
            observations=np.zeros((*replay_shape, 2, spec.inputs), np.float32),
            actions=np.zeros(replay_shape, np.int64),
            rewards=np.zeros(replay_shape, np.float32),
            discounts=np.zeros(replay_shape, np.float32),
            counts=np.zeros((spec.agents, 2), np.int64),
        )
        values = DeepValues(
            weights=allocate_weights(widths, spec.agents, len(WEIGHT_SETS)),
            beta_powers=np.ones((spec.agents, 2)),
            replay=replay,
            target_values=np.full(replay_shape, np.nan, np.float32),
            network=allocate_backpropagation(widths, RELU, self.batch),
            batch_indices=np.zeros(self.batch, np.int64),
            uncached_indices=np.zeros(self.batch, np.int64),
            loss_totals=np.zeros(2),
            learning_rate=self.learning_rate,
            discount=self.discount,
            target_period=self.target_period,
            random_stream=get_stream_root(seed, Purpose.BREEDING),
        )
        rng = np.random.default_rng(int(get_stream_root(seed, Purpose.GENOMES)))
        for layer in values.get_layers(ONLINE):
            layer[...] = rng.uniform(-1, 1, layer.shape) / np.sqrt(layer.shape[1] - 1)
        return values
