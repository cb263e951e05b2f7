"""Episodes of simulators that run in Python (`Spec.hosted`). A `Host` runs one episode, or a batch of them."""

from functools import cached_property
from typing import Any

import numpy as np

from domains.contract import Domain, Host
from domains.engine.buffers import TrajectoryBuffers
from domains.engine.host_batches import HostBatch, load_block
from domains.lanes import WIDTH, Floats, floats, get_block


class HostPool:
    """The hosts of one simulator, by index. A new host may reuse resources of the previous one at its index."""

    def __init__(self, domain: Domain, states: Any, trajectories: TrajectoryBuffers) -> None:
        self._domain, self._states, self._trajectories = domain, states, trajectories
        #: Each host, with a view of its lane of the state.
        self._hosts: dict[int, tuple[Host, Any]] = {}

    @cached_property
    def batch(self) -> HostBatch:
        """The host of many rollouts, if `Domain.hosts_batches`."""
        return HostBatch(self._domain, self._states, self._trajectories)

    def open_host(self, host_index: int, block_index: int, lane: int) -> None:
        """Begin the episode of one lane, which the driver has already reset."""
        state = get_block(self._states, block_index)
        key = floats(self._trajectories.keys)[block_index, lane].view(np.uint32)
        lane_state = type(state)(*(floats(field)[..., lane] for field in state))
        previous_host = self._hosts.get(host_index, [None])[0]
        host_state, host_key = lane_state, int(key)
        if self._domain.hosts_batches:  # a batch of one episode
            host_state, host_key = type(state)(*(field[None] for field in lane_state)), key[None]
        self._hosts[host_index] = self._domain.host(host_state, host_key, previous_host), host_state
        floats(self._trajectories.path)[block_index, 0, ..., lane] = lane_state.bodies

    def step_host(self, host_index: int, actions: Floats, present: Floats) -> None:
        """Advance one host by `actions`, of shape (agents, action components). `present` has shape (bodies,)."""
        host, lane_state = self._hosts[host_index]
        host.step(lane_state, actions[None] if self._domain.hosts_batches else actions, present)

    def open_block(self, block_index: int, rollout_count: int) -> None:
        """Open host k for each used lane k of a block, or one batch for all, and mark the unused lanes as ended."""
        lane_count = min(WIDTH, rollout_count - block_index * WIDTH)
        if self._domain.hosts_batches:
            self.batch.open(block_index, lane_count)
            load_block(self.batch.arrays, self._states, self._trajectories, block_index, True)
            return
        floats(self._trajectories.ended)[block_index, lane_count:] = 1.0
        for lane in range(lane_count):
            self.open_host(lane, block_index, lane)

    def step_block(self, block_index: int) -> None:
        """Advance the running episodes of the block that `open_block` opened, by the buffered actions."""
        actions, present = floats(self._trajectories.actions), floats(self._trajectories.present)
        if self._domain.hosts_batches:
            self.batch.step(np.moveaxis(actions, -1, 0))
            load_block(self.batch.arrays, self._states, self._trajectories, block_index, False)
            return
        for lane in np.flatnonzero(floats(self._trajectories.ended)[block_index] == 0).tolist():
            self.step_host(lane, actions[..., lane], present[:, lane])
