"""Independent PPO as one jitted JAX program, with the settings of JaxMARL's own script."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from attention import AttentionActorCritic
from environments import Environment, make_environment
from jax import Array
from networks import ActorCritic, DenseActorCritic
from tasks import DENSE_IPPO, TEST_EPISODE_COUNT, list_checkpoints

import ccea
from domains import Domain

ENVIRONMENT_COUNT, ROLLOUT_LENGTH, EPOCH_COUNT, MINIBATCH_COUNT = 16, 128, 4, 4
STEPS_PER_UPDATE = ENVIRONMENT_COUNT * ROLLOUT_LENGTH
DISCOUNT, GAE_LAMBDA, CLIP_RANGE, ENTROPY_WEIGHT, VALUE_WEIGHT, MAX_GRADIENT_NORM = 0.99, 0.95, 0.2, 0.01, 0.5, 0.5
#: Adam without its learning rate, which is an argument of the compiled program.
OPTIMISER = optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), optax.scale_by_adam(eps=1e-5))


class AgentGroup(NamedTuple):
    """Agents that share their parameters."""

    agents: slice
    networks: ActorCritic


class Transition(NamedTuple):
    """The leading axes of each array are (steps, environments, agents), or (batch,) in a minibatch."""

    action_mask: Array
    action: Array
    log_probability: Array
    value: Array
    reward: Array
    done: Array


class TrainingState(NamedTuple):
    parameters: list[dict[str, Any]]  # one entry per agent group
    optimiser_state: Any
    observations: Array
    environment_state: Any


def select_actions(values: Array, actions: Array) -> Array:
    return jnp.sum(values * jax.nn.one_hot(actions, values.shape[-1]), -1)


def compute_log_policy(logits: Array, action_mask: Array) -> Array:
    return jax.nn.log_softmax(jnp.where(action_mask, logits, -1e9))


def compute_advantages(transitions: Transition, last_value: Array) -> Array:
    """Return the generalised advantage estimates."""

    def step_backward(carry: tuple[Array, Array], transition: Transition) -> Any:
        (advantage, next_value), discount = carry, DISCOUNT * (1 - transition.done)
        advantage = transition.reward + discount * next_value - transition.value + discount * GAE_LAMBDA * advantage
        return (advantage, transition.value), advantage

    return jax.lax.scan(step_backward, (jnp.zeros_like(last_value), last_value), transitions, reverse=True, unroll=8)[1]


def compute_ppo_loss(logits: Array, value: Array, transition: Transition, advantage: Array) -> Array:
    log_policy, target = compute_log_policy(logits, transition.action_mask), transition.value + advantage
    clipped_value = transition.value + jnp.clip(value - transition.value, -CLIP_RANGE, CLIP_RANGE)
    value_loss = 0.5 * jnp.maximum((value - target) ** 2, (clipped_value - target) ** 2).mean()
    ratio = jnp.exp(select_actions(log_policy, transition.action) - transition.log_probability)
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    surrogate = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - CLIP_RANGE, 1 + CLIP_RANGE) * advantage).mean()
    entropy = -(jnp.exp(log_policy) * log_policy).sum(-1).mean()
    return VALUE_WEIGHT * value_loss - surrogate - ENTROPY_WEIGHT * entropy


def make_attention_groups(domain: Domain) -> list[AgentGroup]:
    """Return one group per layout of `domain`, whose actor has been checked against ccea's kernel."""
    spec, groups = domain.spec, []
    twin = ccea.to_vector_env(domain, copies=64)
    twin.reset(seed=0)
    twin.action_space.seed(0)
    observations = np.concatenate([twin.step(twin.action_space.sample())[0] for _ in range(spec.steps)][::8])
    for index, layout_spec in enumerate(layout_specs := spec.split_by_layout()):
        agents = slice(index, index + 1) if len(layout_specs) > 1 else slice(None)
        networks = AttentionActorCritic(layout_spec.entities, spec.inputs, spec.outputs)
        networks.check_against_ccea(observations[:, index])
        groups.append(AgentGroup(agents, networks))
    return groups


class IPPO:
    """The compiled programs of one task and one kind of policy, for any seed, learning rate and step budget."""

    def __init__(self, domain: Domain, learner_name: str) -> None:
        self._environment: Environment = make_environment(domain)
        if learner_name == DENSE_IPPO:
            self._groups = [AgentGroup(slice(None), DenseActorCritic(domain.spec.inputs, domain.spec.outputs))]
        else:
            self._groups = make_attention_groups(domain)
        self.initialise_state = jax.jit(self._initialise_state)
        self.run_updates = jax.jit(self._run_updates)
        self.compute_return = jax.jit(self._compute_return)

    def _initialise_state(self, actor_key: Array, critic_key: Array, reset_key: Array) -> TrainingState:
        parameters = [group.networks.initialise_parameters(actor_key, critic_key) for group in self._groups]
        initial = jax.vmap(self._environment.reset)(jax.random.split(reset_key, ENVIRONMENT_COUNT))
        state = TrainingState(parameters, OPTIMISER.init(parameters), *initial)
        return jax.tree.map(lambda array: jnp.asarray(array, array.dtype), state)  # weak types would cause a recompile

    def _apply_networks(self, parameters: Any, features: list[Array]) -> tuple[list[Array], list[Array]]:
        """Return the logits and the values of each group, given its features of shape (batch, features)."""
        arguments = list(zip((group.networks for group in self._groups), parameters, features, strict=True))
        return (
            [networks.compute_logits(weights["actor"], inputs) for networks, weights, inputs in arguments],
            [networks.compute_values(weights["critic"], inputs) for networks, weights, inputs in arguments],
        )

    def _evaluate_policy(self, parameters: Any, observations: Array) -> tuple[list[Array], Array, Array]:
        """Return each group's features, and the log policy and the value with leading axes (environments, agents)."""
        features = [
            group.networks.compute_features(jax.lax.collapse(observations[:, group.agents], 0, 2))
            for group in self._groups
        ]
        logits, value = (
            jnp.concatenate([array.reshape(len(observations), -1, *array.shape[1:]) for array in arrays], 1)
            for arrays in self._apply_networks(parameters, features)
        )
        return features, compute_log_policy(logits, self._environment.action_mask), value

    def _collect_rollout(self, state: TrainingState, key: Array) -> tuple[TrainingState, Any]:
        environment = self._environment

        def step(state: TrainingState, key: Array) -> tuple[TrainingState, Any]:
            action_key, environment_key = jax.random.split(key)
            features, log_policy, value = self._evaluate_policy(state.parameters, state.observations)
            action = jax.random.categorical(action_key, log_policy)
            observations, environment_state, reward, done = jax.vmap(environment.step)(
                jax.random.split(environment_key, ENVIRONMENT_COUNT), state.environment_state, action
            )
            mask = jnp.broadcast_to(environment.action_mask, log_policy.shape)
            done = jnp.broadcast_to(done[:, None], reward.shape)
            transition = Transition(mask, action, select_actions(log_policy, action), value, reward, done)
            state = state._replace(observations=observations, environment_state=environment_state)
            return state, (features, transition)

        return jax.lax.scan(step, state, jax.random.split(key, ROLLOUT_LENGTH))

    def _compute_loss(self, parameters: Any, features: list[Array], targets: list[tuple[Transition, Array]]) -> Array:
        logits, values = map(jnp.concatenate, self._apply_networks(parameters, features))
        return compute_ppo_loss(logits, values, *jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *targets))

    def _run_update(self, state: TrainingState, key: Array, learning_rates: Array) -> TrainingState:
        """Collect one rollout, and take one gradient step per element of `learning_rates`."""
        rollout_key, shuffle_key = jax.random.split(key)
        state, (features, transitions) = self._collect_rollout(state, rollout_key)
        advantages = compute_advantages(transitions, self._evaluate_policy(state.parameters, state.observations)[2])

        def flatten_group(agents: slice) -> tuple[Transition, Array]:
            return jax.tree.map(lambda array: jax.lax.collapse(array[:, :, agents], 0, 3), (transitions, advantages))

        features = [jax.lax.collapse(array, 0, 2) for array in features]
        samples = features, [flatten_group(group.agents) for group in self._groups]
        sample_count = len(features[0])  # all groups have the same size
        permutations = jax.vmap(lambda key: jax.random.permutation(key, sample_count))(
            jax.random.split(shuffle_key, EPOCH_COUNT)
        )

        def apply_gradient_step(state: TrainingState, arguments: tuple[Array, Array]) -> tuple[TrainingState, None]:
            indices, learning_rate = arguments
            minibatch = jax.tree.map(lambda array: array[indices], samples)
            gradients = jax.grad(self._compute_loss)(state.parameters, *minibatch)
            directions, optimiser_state = OPTIMISER.update(gradients, state.optimiser_state)
            parameters = jax.tree.map(lambda value, step: value - learning_rate * step, state.parameters, directions)
            return state._replace(parameters=parameters, optimiser_state=optimiser_state), None

        minibatch_indices = permutations.reshape(len(learning_rates), -1)
        return jax.lax.scan(apply_gradient_step, state, (minibatch_indices, learning_rates))[0]

    def _run_updates(
        self, state: TrainingState, key: Array, start: int, stop: int, update_count: int, learning_rate: float
    ) -> TrainingState:
        """Run the updates from `start` to `stop`. The learning rate decays linearly to 0 at `update_count`."""
        fractions = np.linspace(0, 1, EPOCH_COUNT * MINIBATCH_COUNT, endpoint=False)

        def run_update(index: Array, state: TrainingState) -> TrainingState:
            learning_rates = learning_rate * (1 - (index + fractions) / update_count)
            return self._run_update(state, jax.random.fold_in(key, index), learning_rates)

        return jax.lax.fori_loop(start, stop, run_update, state)

    def _compute_return(self, parameters: Any, key: Array, is_greedy: bool) -> Array:
        """Return the mean over new episodes of the sum of all agents' rewards."""
        environment = self._environment

        def step(carry: Any, key: Array) -> Any:
            (observations, state, is_running), (action_key, environment_key) = carry, jax.random.split(key)
            log_policy = self._evaluate_policy(parameters, observations)[1]
            action = jnp.where(is_greedy, log_policy.argmax(-1), jax.random.categorical(action_key, log_policy))
            keys = jax.random.split(environment_key, TEST_EPISODE_COUNT)
            observations, state, reward, done = jax.vmap(environment.step)(keys, state, action)
            return (observations, state, is_running & ~done), (reward.sum(1) * is_running).mean()

        reset_key, step_key = jax.random.split(key)
        initial = jax.vmap(environment.reset)(jax.random.split(reset_key, TEST_EPISODE_COUNT))
        carry = *initial, jnp.ones(TEST_EPISODE_COUNT, bool)
        return jax.lax.scan(step, carry, jax.random.split(step_key, environment.step_count))[1].sum()

    def train(self, seed: int, learning_rate: float, step_count: int, is_tuning: bool) -> Iterator[dict[str, float]]:
        """Yield the steps and the better of the greedy and the sampled return; only at the end if `is_tuning`."""
        *initial_keys, test_key, update_key = jax.random.split(jax.random.key(seed), 5)
        state, start, update_count = self.initialise_state(*initial_keys), 0, step_count // STEPS_PER_UPDATE
        for stop in [update_count] if is_tuning else list_checkpoints(2, update_count):
            state, start = self.run_updates(state, update_key, start, stop, update_count, learning_rate), stop
            returns = [float(self.compute_return(state.parameters, test_key, flag)) for flag in (False, True)]
            yield {"steps": stop * STEPS_PER_UPDATE, "score": max(returns), "learning_rate": learning_rate}
