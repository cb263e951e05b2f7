"""Runs policies on NumPy arrays, with the same arithmetic as in training."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccea.policies.architecture import Architecture
from ccea.policies.team_policy import GroupPolicy, make_group_policy
from domains import lanes
from domains.lanes import WIDTH, Floats, Integers, LaneArray, Lanes, any_lane, floats, gather_rows, kernel, spread
from domains.settings import ceil_div
from domains.validation import check_finite

#: The maximum size of the weights that are cached in lane layout between calls.
_MAX_CACHED_WEIGHT_BYTES = 1 << 29


class _Buffers(NamedTuple):
    weights: LaneArray  # (blocks or 1, agents of the group, genes)
    cached_blocks: Integers  # (blocks or 1,) the block of teams that each entry of `weights` holds, or -1
    observations: LaneArray  # (agents, inputs)
    flat_observations: LaneArray  # a flat view of `observations`
    actions: LaneArray  # (agents, action components)
    uniform_samples: LaneArray  # (agents * outputs,)
    row_indices: Integers  # (WIDTH,)


@kernel
def _compute_checksum(weights: LaneArray, is_enabled: bool) -> Lanes:
    total = spread(0.0)
    for index in range(len(weights) if is_enabled else 0):
        for gene in weights[index]:
            total += gene
    return total


def _compute_actions(
    policy: GroupPolicy, buffers: _Buffers, observations: Floats, uniform_samples: Floats, state: Floats, out: Floats
) -> None:
    """Compute the actions of one group of agents for each row, and update `state` in place.

    Args:
        policy: The kernels of the group.
        buffers: Scratch space.
        observations: Shape (rows, agents * inputs).
        uniform_samples: Shape (rows, agents * outputs). Read only if the policy samples its choices.
        state: Shape (rows, agents, state size).
        out: Shape (rows, agents, action components).
    """
    group_state, actions = floats(policy.state), floats(buffers.actions)
    for first_row in range(0, len(observations), WIDTH):
        for lane in range(WIDTH):
            buffers.row_indices[lane] = min(first_row + lane, len(observations) - 1)
        block = first_row // WIDTH if len(policy.members) > 1 else 0
        slot = block % len(buffers.cached_blocks)
        if buffers.cached_blocks[slot] != block:
            policy.load_weights(buffers.row_indices, buffers.weights[slot])
            buffers.cached_blocks[slot] = block
        gather_rows(observations, buffers.row_indices, buffers.flat_observations)
        for index, agent in enumerate(policy.agents):
            for component in range(group_state.shape[1]):
                for lane in range(WIDTH):
                    group_state[index, component, lane] = state[buffers.row_indices[lane], agent, component]
        checksum = _compute_checksum(buffers.weights[slot], policy.check_outputs)
        policy.compute_outputs(buffers.weights[slot], False, buffers.observations)
        if any_lane(_compute_checksum(buffers.weights[slot], policy.check_outputs) != checksum):
            buffers.cached_blocks[slot] = -1
            raise ValueError("the step of a policy form wrote to its genes; values that change belong in its state")
        if policy.samples:
            gather_rows(uniform_samples, buffers.row_indices, buffers.uniform_samples)
            output_count = policy.outputs.shape[1]
            for index, agent in enumerate(policy.agents):
                for output in range(output_count):
                    policy.add_gumbel_noise(index, output, buffers.uniform_samples[agent * output_count + output])
        policy.write_actions(buffers.observations, buffers.actions)
        for lane in range(min(WIDTH, len(observations) - first_row)):
            for index, agent in enumerate(policy.agents):
                for component in range(out.shape[2]):
                    out[first_row + lane, agent, component] = actions[agent, component, lane]
                for component in range(group_state.shape[1]):
                    state[first_row + lane, agent, component] = group_state[index, component, lane]


class Actor:
    """Computes the actions of one team for any number of observations, or of many teams for one observation each."""

    def __init__(self, architecture: Architecture, genomes: Floats, members: Integers) -> None:
        self._genomes, self._cached_genome_bytes = genomes, bytearray()
        self._agent_count, self._sizes = members.shape[1], architecture.sizes
        self._state_size, self._samples_choices = architecture.state_size, architecture.draws_choices
        self._action_size = 1 if self._sizes.discrete else self._sizes.outputs
        self._groups = []
        matrix, tensor = np.zeros((0, 0), np.float32), np.zeros((0, 0, 0), np.float32)  # only their types matter
        for member, agents in architecture.iterate_groups(self._agent_count):
            policy = make_group_policy(member, agents, genomes, members)
            buffers = self._allocate_buffers(policy)
            compute_actions = lanes.specialise(_compute_actions, policy, buffers, matrix, matrix, tensor, tensor)
            self._groups.append((compute_actions, policy, buffers))

    def _allocate_buffers(self, policy: GroupPolicy) -> _Buffers:
        block_count = ceil_div(len(policy.members), WIDTH)
        cached_count = block_count if block_count * policy.weights.nbytes <= _MAX_CACHED_WEIGHT_BYTES else 1
        observations = lanes.zeros(self._agent_count, self._sizes.inputs)
        return _Buffers(
            weights=lanes.zeros(cached_count, *policy.weights.shape),
            cached_blocks=np.full(cached_count, -1),
            observations=observations,
            flat_observations=observations.reshape(-1),
            actions=lanes.zeros(self._agent_count, self._action_size),
            uniform_samples=lanes.zeros(self._agent_count * self._sizes.outputs),
            row_indices=np.zeros(WIDTH, np.int64),
        )

    def _validate_observations(self, observations: ArrayLike) -> Floats:
        array = np.require(observations, np.float32, ["C", "ALIGNED", "WRITEABLE", "ENSUREARRAY"])
        shape = self._agent_count, self._sizes.inputs
        if array.shape[-2:] != shape:
            raise ValueError(f"the shape of observations must end in (agents, inputs) = {shape}; got {array.shape}")
        check_finite("observations", array)
        return array

    def _validate_state(self, state: Floats | None, shape: tuple[int, ...]) -> Floats:
        if state is None and not self._state_size:
            return np.zeros(shape, np.float32)
        is_writable = isinstance(state, np.ndarray) and state.dtype == np.float32 and state.flags.carray
        if state is None or not is_writable or state.shape != shape:
            actual = f"{state.dtype} of shape {state.shape}" if isinstance(state, np.ndarray) else f"{state!r:.60}"
            raise ValueError(
                f"state must be a contiguous float32 array of shape {shape}, as new_state returns; got {actual}"
            )
        return state

    def _sample_uniform(self, rng: Any, row_count: int) -> Floats:
        """Return one number in the open interval (0, 1) per output."""
        samples = np.random.default_rng(rng).random((row_count, self._agent_count * self._sizes.outputs), np.float32)
        return samples.clip(min=2.0**-25)

    def __call__(self, observations: ArrayLike, state: Floats | None, rng: Any = None) -> NDArray[Any]:
        observations = self._validate_observations(observations)
        state = self._validate_state(state, (*observations.shape[:-1], self._state_size))
        rows = observations.reshape(-1, self._agent_count * self._sizes.inputs)
        row_states = state.reshape(len(rows), self._agent_count, self._state_size)
        out = np.empty((len(rows), self._agent_count, self._action_size), np.float32)
        uniform_samples = self._sample_uniform(rng, len(rows)) if self._samples_choices else rows
        genomes_changed = self._cached_genome_bytes != self._genomes.data
        if genomes_changed:
            self._cached_genome_bytes = bytearray(self._genomes.data)
        for compute_actions, policy, buffers in self._groups:
            if genomes_changed:
                buffers.cached_blocks[:] = -1
            compute_actions(policy, buffers, rows, uniform_samples, row_states, out)
        actions = out.reshape(*observations.shape[:-1], self._action_size)
        return actions[..., 0].astype(np.int64) if self._sizes.discrete else actions
