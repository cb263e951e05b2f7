"""`Simulator`: runs batches of rollouts of one world, and measures their trajectories."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from domains import lanes
from domains.contract import Domain, Policy, World, has_shortcut
from domains.engine import driver
from domains.engine.buffers import ScratchPool, allocate_trajectory_buffers, copy_state, pad_paths
from domains.engine.driver import Probe
from domains.engine.entry_cache import EntryCache
from domains.engine.fault_checks import CheckLevel, FaultChecker, select_check_level
from domains.engine.host_batches import LockstepPolicy, make_lockstep_policy, step_blocks
from domains.engine.hosts import HostPool
from domains.engine.python_policy import PythonPolicy, find_python_policies
from domains.lanes import WIDTH, Floats, Integers, floats
from domains.settings import ceil_div
from domains.spec import Spec


def _resolve_spec(domain: Domain) -> Spec:
    """Return `domain.spec`, without `useful_clones` if a subclass overrides `world` and so may change the score."""
    bases = [base for base in type(domain).__mro__ if issubclass(base, Domain) and "world" in vars(base)]
    overrides_world = len([base for base in bases if base is not Domain]) > 1
    return dataclasses.replace(domain.spec, useful_clones=None) if overrides_world else domain.spec


class Simulator:
    """Runs up to `capacity` rollouts of `world`, and holds their trajectories until the next run. Not thread-safe.

    `domains.engine.probes` scores the trajectories, `domains.engine.layout` converts them to ordinary arrays, and
    `domains.engine.loading` replaces them with existing paths.

    Args:
        domain: The task.
        world: Its kernels, from `domain.world(seed)`.
        capacity: The maximum number of rollouts per run.
        steps: The horizon; `domain.spec.steps` by default.
        check_level: The run-time checks; `select_check_level(domain)` by default.
    """

    def __init__(
        self,
        domain: Domain,
        world: World,
        capacity: int,
        steps: int | None = None,
        check_level: CheckLevel | None = None,
    ) -> None:
        self.domain, self.world, self.spec, self.capacity = domain, world, _resolve_spec(domain), capacity
        self.steps = self.spec.steps if steps is None else steps
        #: The number of rollouts in the most recent run.
        self.count = 0
        #: Whether the world has a `marginals` kernel that was written for its current `score`.
        self.has_marginals = has_shortcut(world, "marginals")

        level = select_check_level(domain) if check_level is None else check_level
        #: Whether the level is at least `CheckLevel.OUTPUTS`. Callers enable their checks of the domain by this flag.
        self.checks_outputs = level >= CheckLevel.OUTPUTS
        self.checker = FaultChecker(type(domain).__name__, level)
        self.entry_cache = EntryCache(type(domain).__name__, level >= CheckLevel.INDICES)

        self._initial_state = state = domain.state()
        block_count = ceil_div(capacity, WIDTH)
        #: The number of bodies.
        self.bodies = len(state.bodies)
        self.states = lanes.allocate_blocks(state, block_count)
        self.trajectories = allocate_trajectory_buffers(
            self.spec, state.bodies.shape, block_count, self.steps, self.checks_outputs
        )
        self.scratch_pool = ScratchPool()
        self.host_pool = HostPool(domain, self.states, self.trajectories)
        #: Probes that are reused between calls, by name.
        self.probes: dict[str, Probe] = {}

        self._present = floats(self.trajectories.present)  # (bodies, WIDTH)
        self._steps = floats(self.trajectories.steps).reshape(-1)  # (blocks * WIDTH,)
        self._all_present = False
        #: The most recent policy, and the `PythonPolicy` objects in it.
        self._latest_policy: tuple[Any, list[PythonPolicy]] = None, []
        self._lockstep_policy: LockstepPolicy | None = None

    @property
    def present(self) -> Floats:
        """Shape (bodies,): 1 for each body that took part in the most recent run, otherwise 0."""
        return self._present[:, 0]

    def call(self, function: Callable[..., Any], actor: Any, *arguments: Any) -> Any:
        """Return `function(world, actor, states, trajectories, *arguments)`, compiled.

        The types of `arguments` must be the same in every call of `function`.
        """
        return self.entry_cache.call(function, self.world, actor, self.states, self.trajectories, *arguments)

    def run(self, policy: Policy, count: int, keys: Floats, present: Floats | None = None) -> None:
        """Run complete episodes.

        Args:
            policy: The kernels that select actions.
            count: The number of rollouts.
            keys: Episode keys. Rollout r uses `keys[r % len(keys)]`.
            present: Shape (bodies,): 0 removes a body from all rollouts. By default all bodies are present.

        Raises:
            ValueError: If `count` is not in [1, `capacity`].
            DomainError: If a run-time check fails.
        """
        if not 0 < count <= self.capacity:
            raise ValueError(f"count must be in [1, {self.capacity}], the simulator's capacity; got {count}")
        # Without the compiler, WIDTH is 1 and lane arrays cannot be told from other arrays.
        if self.domain.hosts_batches and WIDTH > 1 and not self._get_python_policies(policy):
            self._run_in_lockstep(policy, count, keys, present)
        elif self.spec.hosted or self._get_python_policies(policy):
            self._run_step_by_step(policy, count, keys, present)
        else:
            self._prepare_buffers(count, present)
            self.entry_cache.call(
                driver.simulate_blocks, self.world, policy, self.states, self.trajectories, keys, count
            )
        if self.checks_outputs:
            self.checker.check_fault_flags(self.trajectories)
            # A block stops with its longest episode, so `len(record.path)` would depend on the other lanes.
            pad_paths(self.trajectories, count)

    def _run_in_lockstep(self, policy: Policy, count: int, keys: Floats, present: Floats | None) -> None:
        if self._lockstep_policy is None or self._lockstep_policy.policy is not policy:
            self._lockstep_policy = make_lockstep_policy(policy, self.trajectories)
        actor, batch, is_first = self._lockstep_policy, self.host_pool.batch, True
        self.reset(keys, count, present)
        batch.open(0, count)
        arguments = self.world, actor, self.states, self.trajectories, batch.arrays, count
        while self.entry_cache.call(step_blocks, *arguments, is_first):
            batch.step(actor.actions)
            is_first = False

    def _run_step_by_step(self, policy: Policy, count: int, keys: Floats, present: Floats | None) -> None:
        self.start(keys, count, present)
        for block_index in range(ceil_div(count, WIDTH)):
            if block_index and self.spec.hosted:
                self.host_pool.open_block(block_index, count)
            if self._get_python_policies(policy):
                is_running = True
                while is_running:
                    self.select_actions(policy, block_index)
                    is_running = self.advance(policy, block_index)
                continue
            # One compiled call per step of the host.
            is_running = self._run_phases(policy, block_index, driver.OBSERVE | driver.ACT)
            while is_running:
                self.host_pool.step_block(block_index)
                is_running = self._run_phases(policy, block_index, driver.ADVANCE | driver.OBSERVE | driver.ACT)

    def _run_phases(self, policy: Policy, block_index: int, phases: int) -> bool:
        """Return the result of `driver.run_step_phases`. If it is false because of a fault, raise `DomainError`."""
        arguments = self.world, policy, self.states, self.trajectories, block_index, phases
        is_running = bool(self.entry_cache.call(driver.run_step_phases, *arguments))
        if not is_running:
            self.checker.check_fault_flags(self.trajectories)
        return is_running

    def _prepare_buffers(self, count: int, present: Floats | None) -> None:
        self.count = count
        if self.checks_outputs:
            copy_state(self.states, self._initial_state)
            floats(self.trajectories.fault_flags)[...] = 0
        if present is not None or not self._all_present:
            self._present[...] = 1.0 if present is None else present[:, None]
            self._all_present = present is None

    def _get_python_policies(self, policy: Policy) -> list[PythonPolicy]:
        if policy is not self._latest_policy[0]:
            self._latest_policy = policy, find_python_policies(policy)
        return self._latest_policy[1]

    def reset(self, keys: Floats, count: int, present: Floats | None = None) -> None:
        """Run the world's `reset` kernel for `count` rollouts. The arguments are as in `run`."""
        self._prepare_buffers(count, present)
        self.entry_cache.call(driver.reset_blocks, self.world, keys, self.states, self.trajectories, count)

    def start(self, keys: Floats, count: int = 1, present: Floats | None = None) -> None:
        """Reset, and open the hosts of block 0. The caller then alternates `select_actions` and `advance`."""
        self.reset(keys, count, present)
        if self.spec.hosted:
            self.host_pool.open_block(0, count)

    def select_actions(self, policy: Policy, block_index: int = 0) -> None:
        """Write one block's observations and actions to `trajectories.observations` and `trajectories.actions`."""
        self._run_phases(policy, block_index, driver.OBSERVE)
        for python_policy in self._get_python_policies(policy):
            ended = floats(self.trajectories.ended)[block_index, : self.count - block_index * WIDTH]
            python_policy.compute_actions(floats(self.trajectories.observations), np.flatnonzero(ended == 0))
        self._run_phases(policy, block_index, driver.ACT)

    def advance(self, policy: Policy, block_index: int = 0) -> bool:
        """Apply `trajectories.actions` to one block, and return whether any of its episodes is still running."""
        if self.spec.hosted:
            self.host_pool.step_block(block_index)
        return self._run_phases(policy, block_index, driver.ADVANCE)

    def measure(self, probe: Probe, *shape: int) -> Floats:
        """Let `probe` write an array of `shape` for each rollout, and return the values, as (*shape, rollouts)."""
        out = np.empty((math.prod(shape), self.count), np.float32)
        values = self.scratch_pool.get_array("measure", *shape)
        self.entry_cache.call(driver.measure_blocks, self.world, probe, self.states, self.trajectories, *values, out)
        return out.reshape(*shape, self.count)

    def get_step_counts(self) -> Integers:
        """Return the number of steps of each rollout, of shape (rollouts,)."""
        return self._steps[: self.count].astype(np.int64)

    def get_bodies(self, rollouts: Integers, rows: Integers) -> Floats:
        """Return `path[rollouts, rows]`, of shape (..., bodies, channels). The two index arrays are broadcast."""
        return floats(self.trajectories.path)[rollouts // WIDTH, rows, ..., rollouts % WIDTH]

    def get_paths(self, rollouts: Integers, row_count: int) -> Floats:
        """Return the first rows of some rollouts' paths, of shape (rollouts, `row_count`, bodies, channels)."""
        return floats(self.trajectories.path)[rollouts // WIDTH, :row_count, ..., rollouts % WIDTH]
