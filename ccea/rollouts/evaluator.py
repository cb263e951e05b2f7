"""`Evaluator`: simulates many teams, in chunks of bounded memory and on several threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ccea.rollouts.batch import RolloutBatch
from ccea.rollouts.buffers import RolloutBuffers
from ccea.rollouts.chunk_results import (
    ChunkResult,
    PerObjectiveEvaluation,
    ShapingContext,
    concatenate_values,
    reduce_chunks,
)
from ccea.rollouts.row_independence import RolloutValues, RowIndependenceCheck
from ccea.rollouts.threads import ThreadScheduler, limit_threads
from domains import Domain
from domains.contract import Policy
from domains.engine import probes
from domains.engine.buffers import compute_block_bytes
from domains.engine.fault_checks import has_user_code
from domains.engine.simulation import Simulator
from domains.lanes import WIDTH, Floats, Integers
from domains.settings import ceil_div
from fitness_shaping import Requirement, Shaping
from fitness_shaping.memory import Memory, concatenate_by_name

#: The target size of a chunk's records plus its method's working memory. A chunk has at least one block.
CHUNK_BYTES = 4 << 20
#: Creates the kernels for an array of genome indices, (rollouts, agents). They read that array in every rollout.
PolicyFactory = Callable[[Integers], Policy]


class _Workspace(NamedTuple):
    """The mutable state of one thread."""

    buffers: RolloutBuffers
    members: Integers  # (rollouts of a chunk, agents) genome indices, which `policy` reads
    policy: Policy


def estimate_shaping_bytes(domain: Domain, shaping: Shaping, rollout_count: int) -> int:
    """Return the working memory of `shaping` for a batch of `rollout_count` rollouts, in bytes."""
    spec = domain.spec
    return shaping.working_bytes(spec, rollout_count * len(spec.objectives), spec.steps)


def count_chunk_blocks(domain: Domain, rollout_count: int, threads: int = 1, shaping: Shaping | None = None) -> int:
    """Return the number of blocks per chunk that gives each thread about equal chunks of at most `CHUNK_BYTES`."""
    bytes_per_block = compute_block_bytes(domain)
    if shaping:
        bytes_per_block += estimate_shaping_bytes(domain, shaping, WIDTH) - estimate_shaping_bytes(domain, shaping, 0)
    blocks_per_thread = ceil_div(rollout_count, WIDTH * threads)
    chunks_per_thread = ceil_div(blocks_per_thread * bytes_per_block, CHUNK_BYTES)
    return ceil_div(blocks_per_thread, chunks_per_thread)


def _balance_chunks(block_count: int, max_chunk_blocks: int) -> int:
    """Return the blocks per chunk that split `block_count` evenly into the fewest chunks of `max_chunk_blocks`."""
    return ceil_div(block_count, ceil_div(block_count, max_chunk_blocks))


def run_episodes(
    simulator: Simulator, policy: Policy, keys: Floats, metrics: bool = False
) -> tuple[Floats, dict[str, Floats]]:
    """Simulate one team. Return G, (objectives, episodes), and if `metrics` is set the domain's, each (episodes,)."""
    scores, chunk_metrics = [], []
    for start in range(0, len(keys), simulator.capacity):
        chunk_keys = keys[start : start + simulator.capacity]
        simulator.run(policy, len(chunk_keys), chunk_keys)
        scores.append(probes.compute_scores(simulator))
        chunk_metrics.append(probes.compute_metrics(simulator, scores[-1]) if metrics else {})
    return np.concatenate(scores, 1), concatenate_by_name(chunk_metrics)


def _select_rollouts(members: Integers, keys: Floats, rollouts: Integers | slice) -> tuple[Integers, Floats]:
    """Return the members and episode keys of `rollouts`. Rollout = team * episode count + episode."""
    if keys.shape[-1] == 1:  # the common case, without index arithmetic
        return members[rollouts], keys if keys.ndim == 1 else keys[rollouts, 0]
    indices = np.arange(rollouts.start, rollouts.stop) if isinstance(rollouts, slice) else rollouts
    teams, episodes = np.divmod(indices, keys.shape[-1])
    return members.take(teams, 0), keys[episodes] if keys.ndim == 1 else keys[teams, episodes]


class _ReferenceScores:
    """The reference team's G in the episodes `keys`, simulated on first use. Thread-safe."""

    def __init__(self, score_episodes: Callable[[Floats], Floats], keys: Floats) -> None:
        self._score_episodes, self._keys = score_episodes, keys
        self._lock = threading.Lock()
        self._scores: Floats | None = None
        self.rollout_count = 0

    def __call__(self, keys: Floats) -> Floats:
        with self._lock:
            if self._scores is None:
                self._unique_key_bits = np.unique(self._keys.view(np.uint32))
                self._scores = self._score_episodes(self._unique_key_bits.view(np.float32))
                self.rollout_count = len(self._unique_key_bits)
        return self._scores[:, np.searchsorted(self._unique_key_bits, keys.view(np.uint32))]


class Evaluator:
    """Simulates teams in one trial's world, and computes their shaped fitness.

    Args:
        domain: The task.
        shaping: The credit assignment method.
        seed: The seed of the trial.
        make_policy: Creates the kernels of the teams.
        rollouts: The typical number of rollouts per call, which determines the chunk size.
        threads: The maximum number of threads.
    """

    def __init__(
        self, domain: Domain, shaping: Shaping, seed: int, make_policy: PolicyFactory, rollouts: int, threads: int = 1
    ) -> None:
        self._domain, self._shaping, self._world = domain, shaping, domain.world(seed)
        self._seed, self._make_policy = seed, make_policy
        requirements = shaping.get_requirements(domain.spec)
        self._needs_experience = Requirement.EXPERIENCE in (requirements or Requirement.NONE)
        self._transforms_fitness = shaping.transforms_fitness
        self._chunk_blocks = count_chunk_blocks(domain, rollouts, 1, shaping)
        self._max_threads = limit_threads(threads)
        #: `None` for built-in methods, which the test suite covers.
        self.row_check = RowIndependenceCheck(shaping, domain.spec.agents) if has_user_code(shaping) else None
        self._workspaces = [self._create_workspace()]
        #: One scheduler per job, by whether it calls the method and by its maximum number of threads.
        self._schedulers: dict[tuple[bool, int], ThreadScheduler] = {}

    def _create_workspace(self) -> _Workspace:
        capacity = WIDTH * self._chunk_blocks
        members = np.zeros((capacity, self._domain.spec.agents), np.int64)
        buffers = RolloutBuffers(self._domain, self._seed, capacity, self._world)
        return _Workspace(buffers, members, self._make_policy(members))

    def replace_policy(self, make_policy: PolicyFactory) -> None:
        """Simulate other teams from now on, in the same buffers."""
        self._make_policy = make_policy
        self._workspaces = [space._replace(policy=make_policy(space.members)) for space in self._workspaces]
        vars(self).pop("_reference_simulator", None)
        for workspace in self._workspaces:
            workspace.buffers.drop_edited_code()

    @cached_property
    def _reference_simulator(self) -> Simulator:
        """A separate simulator, because the reference team runs while the workspaces hold records."""
        return Simulator(self._domain, self._world, WIDTH)

    def _score_reference(self, policy: Policy, keys: Floats) -> Floats:
        return run_episodes(self._reference_simulator, policy, keys)[0]

    def evaluate(
        self,
        members: Integers,
        keys: Floats,
        *,
        shaped: bool = True,
        generation: int = 0,
        memory: Memory | None = None,
        metrics: bool = False,
        reference: Policy | None = None,
        pool: Executor | None = None,
    ) -> PerObjectiveEvaluation:
        """Call `simulate` with the same arguments, transform the fitness, and average over each team's episodes."""
        chunks = self.simulate(
            members,
            keys,
            shaped=shaped,
            metrics=metrics,
            generation=generation,
            reference=reference,
            memory=memory,
            pool=pool,
        )
        episode_count, context = keys.shape[-1], None
        if shaped and self._transforms_fitness:
            context = ShapingContext(self._shaping, self._domain, self._seed, generation, memory or {})
        elif len(chunks) == episode_count == 1 and not chunks[0].notes:  # there is nothing to reduce
            return PerObjectiveEvaluation(*chunks[0].values, chunks[0].metrics, chunks[0].rollout_count, {})
        return reduce_chunks(chunks, episode_count, context)

    def simulate(
        self,
        members: Integers,
        keys: Floats,
        *,
        shaped: bool = True,
        metrics: bool = False,
        generation: int = 0,
        reference: Policy | None = None,
        memory: Memory | None = None,
        pool: Executor | None = None,
    ) -> list[ChunkResult]:
        """Simulate each team in each episode.

        Args:
            members: The genome index of each member of each team: (teams, agents).
            keys: The episode keys: (episodes,) if all teams share them, else (teams, episodes).
            shaped: Whether to call the method. Otherwise the fitness is G.
            metrics: Whether to compute the domain's metrics.
            generation: The current generation, for the method's schedules.
            reference: The policy of the team whose G is `Batch.reference`.
            memory: The method's learned state.
            pool: The executor that runs the additional threads.

        Returns:
            The results of the chunks, in order, before `Shaping.transform_fitness`.

        Raises:
            ValueError: If the method's result has the wrong shape, or depends on other rows of the batch.
        """
        shaping, episode_count = self._shaping, keys.shape[-1]
        reference_scores = None
        if reference is not None:
            reference_scores = _ReferenceScores(partial(self._score_reference, reference), keys)

        def evaluate_chunk(workspace: _Workspace, rollouts: Integers | slice) -> ChunkResult:
            chunk_members, chunk_keys = _select_rollouts(members, keys, rollouts)
            count = len(chunk_members)
            workspace.members[:count] = chunk_members
            buffers, policy, is_recorded = workspace.buffers, workspace.policy, shaped and self._needs_experience
            buffers.simulator.run(
                buffers.make_experience_recorder(policy) if is_recorded else policy, count, chunk_keys
            )
            batch = RolloutBatch(buffers, policy, chunk_keys, generation, reference_scores, is_recorded)
            if memory:
                batch.memory = memory
            fitness = batch.apply_shaping(shaping.fitness) if shaped else batch.scores[..., None]
            preference, scores = batch.compute_preference(shaping), batch.scores
            values = RolloutValues(scores, fitness, None if preference is None else scores + preference)
            chunk_metrics = {name: array[:count] for name, array in batch.metrics.items()} if metrics else {}
            return ChunkResult(values, chunk_metrics, batch.simulated_rollout_count, batch.notes)

        rollout_count = len(members) * episode_count
        if rollout_count <= WIDTH * (self._chunk_blocks if pool is None else 1):
            chunks = [evaluate_chunk(self._workspaces[0], slice(0, rollout_count))]
        else:
            chunks = self._map_chunks(evaluate_chunk, rollout_count, shaped, pool)
        if reference_scores and reference_scores.rollout_count:
            chunks[0] = chunks[0]._replace(rollout_count=chunks[0].rollout_count + reference_scores.rollout_count)
        if shaped and self.row_check:
            values = concatenate_values(chunks)
            self.row_check.run_if_due(values, lambda indices: evaluate_chunk(self._workspaces[0], indices).values)
        return chunks

    def _map_chunks(
        self,
        evaluate_chunk: Callable[[_Workspace, slice], ChunkResult],
        rollout_count: int,
        shaped: bool,
        pool: Executor | None,
    ) -> list[ChunkResult]:
        """Evaluate all chunks, and return their results in order. Each thread takes the next chunk when it is free."""
        block_count, scheduler, thread_count = ceil_div(rollout_count, WIDTH), None, 1
        if pool is not None and self._max_threads > 1:
            # More threads than this would not shorten the longest thread's share of the blocks.
            max_threads = ceil_div(block_count, ceil_div(block_count, self._max_threads))
            if (scheduler := self._schedulers.get((shaped, max_threads))) is None:
                scheduler = self._schedulers[shaped, max_threads] = ThreadScheduler(max_threads)
            thread_count = scheduler.thread_count
        while len(self._workspaces) < thread_count:
            self._workspaces.append(self._create_workspace())
        chunk_size = WIDTH * _balance_chunks(ceil_div(block_count, thread_count), self._chunk_blocks)
        starts = range(0, rollout_count, chunk_size)
        pending_starts, results = iter(starts), {}

        def process_chunks(thread: int) -> None:
            try:
                for start in pending_starts:
                    rollouts = slice(start, min(start + chunk_size, rollout_count))
                    results[start] = evaluate_chunk(self._workspaces[thread], rollouts)
            finally:
                for _ in pending_starts:  # after an error or Ctrl-C, drain the queue so that the other threads stop
                    pass

        if scheduler and pool:
            scheduler.run(pool, process_chunks, block_count)
        else:
            process_chunks(0)
        return [results[start] for start in starts]
