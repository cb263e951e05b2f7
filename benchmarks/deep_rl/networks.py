"""IPPO's dense actor and critic, and the interface that the attention networks share with them."""

from itertools import pairwise
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

HIDDEN_SIZE = 64
#: The gains of the orthogonal initialisation.
HIDDEN_GAIN, ACTOR_OUTPUT_GAIN, CRITIC_OUTPUT_GAIN = 2**0.5, 0.01, 1.0
#: The weights, of shape (inputs, outputs), and the biases.
Layer = tuple[Array, Array]


class ActorCritic(Protocol):
    """The networks that a group of agents shares."""

    def initialise_parameters(self, actor_key: Array, critic_key: Array) -> dict[str, Any]:
        """Return the parameters under the keys "actor" and "critic"."""

    def compute_features(self, observations: Array) -> Array:
        """Map (batch, inputs) to (batch, features). This has no parameters, so it runs once per sample."""

    def compute_logits(self, actor: Any, features: Array) -> Array:
        """Return an array of shape (batch, outputs)."""

    def compute_values(self, critic: Any, features: Array) -> Array:
        """Return an array of shape (batch,)."""


def initialise_layers(key: Array, sizes: list[int], output_gain: float) -> list[Layer]:
    gains = [HIDDEN_GAIN] * (len(sizes) - 2) + [output_gain]
    return [
        (jax.nn.initializers.orthogonal(gain)(layer_key, shape), jnp.zeros(shape[1]))
        for layer_key, gain, shape in zip(jax.random.split(key, len(gains)), gains, pairwise(sizes), strict=True)
    ]


def apply_layers(layers: list[Layer], inputs: Array) -> Array:
    """Apply tanh layers and a final linear layer to `inputs`, of shape (batch, inputs)."""
    *hidden_layers, (output_weights, output_biases) = layers
    for weights, biases in hidden_layers:
        inputs = jnp.tanh(inputs @ weights + biases)
    return inputs @ output_weights + output_biases


class DenseActorCritic:
    """An actor and a critic of two tanh layers each, on the raw observation."""

    def __init__(self, input_count: int, output_count: int) -> None:
        self._sizes, self._output_count = [input_count, HIDDEN_SIZE, HIDDEN_SIZE], output_count

    def initialise_parameters(self, actor_key: Array, critic_key: Array) -> dict[str, Any]:
        return {
            "actor": initialise_layers(actor_key, [*self._sizes, self._output_count], ACTOR_OUTPUT_GAIN),
            "critic": initialise_layers(critic_key, [*self._sizes, 1], CRITIC_OUTPUT_GAIN),
        }

    def compute_features(self, observations: Array) -> Array:
        return observations

    def compute_logits(self, actor: list[Layer], features: Array) -> Array:
        return apply_layers(actor, features)

    def compute_values(self, critic: list[Layer], features: Array) -> Array:
        return apply_layers(critic, features)[:, 0]
