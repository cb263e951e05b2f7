"""IPPO's environments: those of `jaxmarl`, and JAX versions of the tasks that it lacks."""

from itertools import permutations
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
from jax import Array

import ccea
from domains import Domain, Foraging, SimpleFormation, SimpleLine, SimpleSpread, SpeakerListener
from domains.particles.formations import CIRCLE_RADIUS, LINE_LENGTH, MAX_DISTANCE
from domains.particles.physics import MOVE_DIRECTIONS

#: The number of random episodes in which an environment of this file is compared with ccea's twin.
CHECK_EPISODE_COUNT = 1024


class Environment(Protocol):
    #: The maximum number of steps in an episode.
    step_count: int
    #: Shape (agents, actions): whether the agent has the action.
    action_mask: np.ndarray

    def reset(self, key: Array) -> tuple[Array, Any]:
        """Return the observations, of shape (agents, inputs), and the state."""

    def step(self, key: Array, state: Any, actions: Array) -> tuple[Array, Any, Array, Array]:
        """Return the observations, the state, the rewards and whether the episode ended, in which case it is reset."""


class JaxMarlEnvironment:
    """An environment of `jaxmarl`, with arrays instead of its dicts."""

    def __init__(self, name: str, step_count: int, **options: Any) -> None:
        # Its episodes have max_steps + 1 steps, whereas mpe2's have max_cycles.
        self._environment, self.step_count = jaxmarl.make(name, max_steps=step_count - 1, **options), step_count
        self._agents = self._environment.agents
        action_counts = np.array([self._environment.action_space(agent).n for agent in self._agents])
        self.action_mask = np.arange(action_counts.max()) < action_counts[:, None]

    def _stack_observations(self, observations: dict[str, Array]) -> Array:
        size = max(map(len, observations.values()))
        return jnp.stack([jnp.pad(observations[agent], (0, size - len(observations[agent]))) for agent in self._agents])

    def reset(self, key: Array) -> tuple[Array, Any]:
        observations, state = self._environment.reset(key)
        return self._stack_observations(observations), state

    def step(self, key: Array, state: Any, actions: Array) -> tuple[Array, Any, Array, Array]:
        actions_by_agent = dict(zip(self._agents, actions, strict=True))
        observations, state, rewards, dones, _ = self._environment.step(key, state, actions_by_agent)
        rewards = jnp.stack([rewards[agent] for agent in self._agents])
        return self._stack_observations(observations), state, rewards, dones["__all__"]


class TwinEnvironment:
    """The base class of the environments that are written here. `check_against_twin` compares one with `domain`."""

    def __init__(self, domain: Any) -> None:
        self._domain, self.step_count = domain, domain.steps
        self.action_mask = np.ones((domain.agents, domain.spec.outputs), bool)

    def reset(self, key: Array) -> tuple[Array, Any]:
        state = self.sample_state(key)
        return self.observe(state), state

    def step(self, key: Array, state: Any, actions: Array) -> tuple[Array, Any, Array, Array]:
        state, rewards, terminated = self.apply_actions(state, actions)
        done = terminated | (state.step >= self.step_count)
        state = jax.tree.map(lambda initial, current: jnp.where(done, initial, current), self.sample_state(key), state)
        return self.observe(state), state, rewards, done

    def check_against_twin(self) -> None:
        """Assert that random actions give the twin's observations and rewards, from the twin's state in each step."""
        twin = ccea.to_vector_env(self._domain, copies=CHECK_EPISODE_COUNT)
        twin.reset(seed=0)
        twin.action_space.seed(0)
        is_running = np.ones(CHECK_EPISODE_COUNT, bool)
        initial_bodies = twin.state()[:, :-1].reshape(CHECK_EPISODE_COUNT, -1, 4).copy()

        @jax.jit
        @jax.vmap
        def step(initial_bodies: Array, bodies: Array, actions: Array) -> tuple[Array, Array]:
            state, rewards, _ = self.apply_actions(self.convert_bodies(initial_bodies, bodies), actions)
            return self.observe(state), rewards.sum()

        for _ in range(self.step_count - 1):
            bodies, actions = twin.state()[:, :-1].reshape(initial_bodies.shape), twin.action_space.sample()
            observations, rewards = map(np.asarray, step(initial_bodies, bodies, actions))
            expected_observations, expected_rewards, terminated, _, _ = twin.step(actions)
            np.testing.assert_allclose(rewards[is_running], expected_rewards[is_running, 0], atol=1e-3)
            is_running &= ~terminated
            np.testing.assert_allclose(observations[is_running], expected_observations[is_running], atol=1e-3)


class ForagingState(NamedTuple):
    agents: Array  # (agents, 3) row, column and level
    foods: Array  # (foods, 3) the same, in row-major order; the level is 0 once collected
    total_level: Array
    step: Array


class ForagingEnvironment(TwinEnvironment):
    """Fully observable level-based foraging."""

    MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])
    LOAD = 5

    def convert_bodies(self, initial_bodies: Array, bodies: Array) -> ForagingState:
        agents, foods = jnp.split(bodies[:, :3].astype(int), [self._domain.agents])
        return ForagingState(agents, foods, initial_bodies[self._domain.agents :, 2].sum(), jnp.int32(0))

    def observe(self, state: ForagingState) -> Array:
        is_present = state.foods[:, 2] > 0
        slots = (jnp.arange(len(is_present))[:, None] == jnp.cumsum(is_present) - 1) & is_present
        foods = jnp.where(slots.any(1, keepdims=True), slots @ state.foods, jnp.array([-1, -1, 0]))
        indices = range(self._domain.agents)
        orders = np.array([[agent, *(other for other in indices if other != agent)] for agent in indices])
        agents = state.agents[orders].reshape(len(orders), -1)
        return jnp.hstack([jnp.tile(foods.ravel(), (len(orders), 1)), agents]).astype(float)

    def sample_state(self, key: Array) -> ForagingState:
        domain = self._domain
        cells = jnp.asarray(np.stack(np.divmod(np.arange(domain.size**2), domain.size), 1))
        uniforms = iter(jax.random.uniform(key, (2 * (domain.agents + domain.foods),)))

        def sample_cell(is_free: Array) -> Array:
            return cells[jnp.argmax(jnp.cumsum(is_free) > next(uniforms) * is_free.sum())]

        agents, foods, is_free = [], [], jnp.ones(len(cells), bool)
        for _ in range(domain.agents):
            agents.append(jnp.append(sample_cell(is_free), 1 + (next(uniforms) * domain.max_level).astype(int)))
            is_free &= (cells != agents[-1][:2]).any(1)
        max_food_level = jnp.sort(jnp.stack(agents)[:, 2])[:3].sum()
        is_free &= (cells.min(1) > 0) & (cells.max(1) < domain.size - 1)
        for _ in range(domain.foods):
            level = 1 + (next(uniforms) * max_food_level).astype(int)
            foods.append(jnp.append(sample_cell(is_free), max_food_level if domain.cooperative else level))
            is_free &= jnp.abs(cells - foods[-1][:2]).sum(1) > 2
        unsorted_foods = jnp.stack(foods)
        sorted_foods = unsorted_foods[jnp.argsort(unsorted_foods[:, 0] * domain.size + unsorted_foods[:, 1])]
        return ForagingState(jnp.stack(agents), sorted_foods, sorted_foods[:, 2].sum(), jnp.int32(0))

    def apply_actions(self, state: ForagingState, actions: Array) -> tuple[ForagingState, Array, Array]:
        positions, levels, foods = state.agents[:, :2], state.agents[:, 2], state.foods
        targets = positions + jnp.asarray(self.MOVES)[actions]
        is_on_food = ((targets[:, None] == foods[:, :2]).all(2) & (foods[:, 2] > 0)).any(1)
        is_blocked = is_on_food | (targets.min(1) < 0) | (targets.max(1) >= self._domain.size)
        targets = jnp.where(is_blocked[:, None], positions, targets)
        has_conflict = (targets[:, None] == targets).all(2).sum(1) > 1
        positions = jnp.where(has_conflict[:, None], positions, targets)
        is_adjacent = jnp.abs(positions[:, None] - foods[:, :2]).sum(2) == 1
        loading_levels = is_adjacent * (levels * (actions == self.LOAD))[:, None]
        collected_levels = foods[:, 2] * (loading_levels.sum(0) >= foods[:, 2])
        rewards = (loading_levels * collected_levels / jnp.maximum(loading_levels.sum(0), 1)).sum(1) / state.total_level
        agents, foods = state.agents.at[:, :2].set(positions), foods.at[:, 2].add(-collected_levels)
        return ForagingState(agents, foods, state.total_level, state.step + 1), rewards, foods[:, 2].sum() == 0


class FormationState(NamedTuple):
    positions: Array  # (agents, 2)
    velocities: Array  # (agents, 2)
    landmarks: Array  # (landmarks, 2)
    step: Array


def make_unit_vectors(angles: Array) -> Array:
    return jnp.stack([jnp.cos(angles), jnp.sin(angles)], -1)


class FormationEnvironment(TwinEnvironment):
    """mpe2's `simple_formation` or `simple_line`. The matching enumerates all permutations."""

    def convert_bodies(self, initial_bodies: Array, bodies: Array) -> FormationState:
        agents, landmarks = jnp.split(bodies, [self._domain.agents])
        return FormationState(agents[:, :2], agents[:, 2:], landmarks[:, :2], jnp.int32(0))

    def observe(self, state: FormationState) -> Array:
        offsets = (state.landmarks - state.positions[:, None]).reshape(self._domain.agents, -1)
        return jnp.hstack([state.velocities, state.positions, offsets])

    def sample_state(self, key: Array) -> FormationState:
        uniforms = jax.random.uniform(key, (self._domain.agents + 2, 2), minval=-1)
        positions, landmarks = uniforms[2:], 0.5 * uniforms[:1]
        if isinstance(self._domain, SimpleLine):
            start, angles = 0.25 * uniforms[0], np.pi * uniforms[1, 0] + np.radians(np.arange(0, 360, 5))
            ends = start + LINE_LENGTH * make_unit_vectors(angles)
            landmarks = jnp.stack([start, ends[jnp.argmax(jnp.abs(ends).max(1) < 1)]])
        return FormationState(positions, jnp.zeros_like(positions), landmarks, jnp.int32(0))

    def _compute_targets(self, positions: Array, landmarks: Array) -> Array:
        if isinstance(self._domain, SimpleLine):
            return jnp.linspace(*landmarks, len(positions))
        x, y = (positions - landmarks).T
        angles = (jnp.arctan2(y, x) % (2 * np.pi)).min() + np.linspace(0, 2 * np.pi, len(positions), endpoint=False)
        return landmarks + CIRCLE_RADIUS * make_unit_vectors(angles)

    def apply_actions(self, state: FormationState, actions: Array) -> tuple[FormationState, Array, bool]:
        agent_count, diameter = self._domain.agents, 2 * self._domain.world(0).agent_radius
        offsets = state.positions[:, None] - state.positions
        separations = jnp.maximum(jnp.linalg.norm(offsets, axis=2, keepdims=True), 1e-12)
        contact_forces = (0.1 * jax.nn.softplus((diameter - separations) / 0.001) * offsets / separations).sum(1)
        forces = 5.0 * jnp.asarray(MOVE_DIRECTIONS)[actions] + contact_forces
        positions, velocities = state.positions + 0.1 * state.velocities, 0.75 * state.velocities + 0.1 * forces
        distances = jnp.linalg.norm(positions[:, None] - self._compute_targets(positions, state.landmarks), axis=2)
        matchings = distances[np.arange(agent_count), np.array(list(permutations(range(agent_count))))]
        reward = -jnp.minimum(matchings[matchings.sum(1).argmin()], MAX_DISTANCE).mean()
        next_state = FormationState(positions, velocities, state.landmarks, state.step + 1)
        return next_state, jnp.full(agent_count, reward), False


def make_environment(domain: Domain) -> Environment:
    if isinstance(domain, SimpleSpread):
        counts = {"num_agents": domain.agents, "num_landmarks": domain.agents}
        return JaxMarlEnvironment("MPE_simple_spread_v3", domain.steps, **counts)
    if isinstance(domain, SpeakerListener):
        return JaxMarlEnvironment("MPE_simple_speaker_listener_v4", domain.steps)
    classes = {Foraging: ForagingEnvironment, SimpleFormation: FormationEnvironment, SimpleLine: FormationEnvironment}
    environment = classes[type(domain)](domain)
    environment.check_against_twin()
    return environment
