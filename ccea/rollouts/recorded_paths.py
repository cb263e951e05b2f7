"""`credit`: shaped fitness for recorded paths."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ccea.rollouts.arguments import check_domain_and_shaping
from ccea.rollouts.batch import RolloutBatch
from ccea.rollouts.buffers import RolloutBuffers, reuse_buffers
from ccea.rollouts.chunk_results import ChunkResult, ShapingContext, concatenate_values, reduce_chunks
from ccea.rollouts.episode import Episode, get_test_episode_keys
from ccea.rollouts.evaluator import count_chunk_blocks
from ccea.rollouts.row_independence import RolloutValues, RowIndependenceCheck
from domains import Domain
from domains.checking import ensure_checked, ensure_position_scoring_checked
from domains.engine.fault_checks import has_user_code
from domains.engine.layout import extract_final_states
from domains.engine.loading import load_positions
from domains.engine.simulation import Simulator
from domains.lanes import WIDTH, Floats
from domains.settings import deep_equal
from fitness_shaping import Shaping
from fitness_shaping.contract import create_memory
from fitness_shaping.custom import as_shaping

#: The float32 rounding error of a position is refused if it exceeds this both absolutely and relative to the extent.
_MAX_ROUNDING_ERROR = 1e-4


def credit(
    domain: Domain,
    shaping: Shaping,
    positions: ArrayLike | Episode,
    seed: int | None = None,
    episode: int | None = None,
) -> Floats:
    """Compute each agent's fitness for recorded paths.

    Args:
        domain: The task, which supplies everything except the paths.
        shaping: The credit assignment method.
        positions: An array of (steps, bodies, 2) in which every step is scored, a stack of such arrays, or an
            `Episode`. Only an `Episode` supports methods that re-simulate; it also determines `seed` and `episode`.
        seed: The seed of the trial in whose world the paths were recorded. It is required if the result depends on it.
        episode: In a stochastic domain, the index of that trial's test episode; 0 by default.

    Returns:
        An array of (agents,), preceded by the leading axes of a stack.

    Raises:
        TypeError: If `domain` or `shaping` has the wrong type.
        ValueError: If `positions` is invalid, a required `seed` is missing, or the method needs more than the paths.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D
        >>> domain = RoverDomain(rovers=3, coupling=2, poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, D(), [[(5, 5), (6, 5), (20, 20)]]).tolist()
        [4.0, 4.0, 0.0]
    """
    check_domain_and_shaping(domain, shaping := as_shaping(shaping))
    if create_memory(shaping, domain):
        raise ValueError(f"{shaping!r} learns during a run, so it cannot credit isolated paths; use ccea.audit")
    if isinstance(positions, Episode):
        if seed not in (None, positions.seed) or episode not in (None, positions.number):
            raise ValueError(
                f"positions is episode {positions.number} of seed {positions.seed}, so seed and episode must match or "
                f"be None; got seed={seed}, episode={episode}"
            )
        return _credit_episode(domain, shaping, positions)
    if not domain.spec.scores_positions:
        raise ValueError(
            f"the score of {type(domain).__name__} does not follow from positions: pass an episode from ccea.rollout"
        )
    stack = _validate_positions(positions)
    ensure_checked(domain)
    ensure_position_scoring_checked(domain)
    paths = stack.reshape(-1, *stack.shape[-3:])
    fitness, buffers = _credit_paths(domain, shaping, paths, 0 if seed is None else seed, episode or 0)
    compared = slice(None if shaping.transforms_fitness else 1)
    if seed is None and _is_seed_dependent(shaping, paths[compared], fitness[compared], buffers):
        raise ValueError(
            f"each seed or episode of this {type(domain).__name__} has a different world. Identify the one in which "
            "the paths were recorded with seed= and episode=, or pass an episode from ccea.rollout"
        )
    return fitness.reshape(*stack.shape[:-3], -1)


def _evaluate_batch(batch: RolloutBatch, shaping: Shaping) -> ChunkResult:
    fitness = batch.apply_shaping(shaping.fitness)
    return ChunkResult(RolloutValues(batch.scores, fitness), {}, 0, batch.notes)


def _credit_episode(domain: Domain, shaping: Shaping, episode: Episode) -> Floats:
    keys = get_test_episode_keys(episode.seed, episode.number)
    with reuse_buffers(domain, episode.seed) as buffers:
        buffers.simulator.run(policy := buffers.get_team_policy(episode.team), 1, keys)
        chunk = _evaluate_batch(RolloutBatch(buffers, policy, keys), shaping)
    fitness = reduce_chunks([chunk], 1, ShapingContext(shaping, domain, episode.seed, 0, {})).fitness
    return np.full(domain.spec.agents, domain.combine(fitness)[0])


def _credit_paths(
    domain: Domain, shaping: Shaping, paths: Floats, seed: int, episode_index: int
) -> tuple[Floats, RolloutBuffers]:
    """Return the fitness, (paths, agents), and the buffers in which it was computed."""
    chunk_size = WIDTH * (1 if len(paths) <= WIDTH else count_chunk_blocks(domain, len(paths), 1, shaping))
    with reuse_buffers(domain, seed, chunk_size, paths.shape[1]) as buffers:
        simulator, keys = buffers.simulator, get_test_episode_keys(seed, episode_index)
        if paths.shape[2] != simulator.bodies:
            raise ValueError(
                f"positions must have the shape (steps, bodies={simulator.bodies}, 2); got {paths.shape[1:]}"
            )

        def evaluate_paths(indices: Any) -> ChunkResult:
            load_positions(simulator, paths[indices], keys)
            return _evaluate_batch(RolloutBatch(buffers, None, keys), shaping)

        chunks = [evaluate_paths(slice(start, start + chunk_size)) for start in range(0, len(paths), chunk_size)]
        if len(chunks) > 1 and has_user_code(shaping):
            row_check = RowIndependenceCheck(shaping, simulator.spec.agents)
            row_check.run_if_due(concatenate_values(chunks), lambda indices: evaluate_paths(indices).values)
    fitness = reduce_chunks(chunks, 1, ShapingContext(shaping, domain, seed, 0, {})).fitness
    return np.full((len(paths), simulator.spec.agents), domain.combine(fitness), np.float32), buffers


def _is_seed_dependent(shaping: Shaping, path: Floats, fitness: Floats, buffers: RolloutBuffers) -> bool:
    """Return whether seed 1 differs from seed 0 in its world, its initial state, or the `fitness` of `path`."""
    domain = buffers.domain
    if not buffers.has_same_world_as_next_seed:
        return True
    if not buffers.simulator.spec.stochastic:
        return False
    other_fitness = _credit_paths(domain, shaping, path, 1, 0)[0]
    simulator, states = Simulator(domain, buffers.simulator.world, 1, 0), []
    for seed in (0, 1):
        simulator.reset(get_test_episode_keys(seed, 0), 1)
        states.append(extract_final_states(simulator)._replace(bodies=0))
    return not deep_equal(*states) or not np.array_equal(fitness, other_fitness)


def _validate_positions(positions: Any) -> Floats:
    """Return `positions` as a float32 array of (..., steps, bodies, 2)."""
    try:
        with np.errstate(over="ignore"):
            paths = np.asarray(positions, np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"positions must be one episode, or numeric paths of equal length ({error})") from None
    if paths.ndim < 3 or paths.shape[-1] != 2 or not paths.size:
        raise ValueError(f"positions must have the shape (steps, bodies, 2); got {paths.shape}")
    if not np.isfinite(paths).all():
        index = tuple(np.argwhere(~np.isfinite(paths))[0])
        raise ValueError(f"positions must be finite; got {paths[index]} for body {index[-2]} in step {index[-3]}")
    rounding_error = np.abs(paths - np.asarray(positions, float)).max()
    extent = np.ptp(paths.reshape(-1, 2), axis=0).max()
    if rounding_error > _MAX_ROUNDING_ERROR * max(extent, 1):
        raise ValueError(
            f"float32 would move positions by up to {rounding_error:g}: subtract an origin near the paths from them"
        )
    return paths
