"""`evaluate`: the public function that simulates any teams under any shaping method."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ccea.policies.architecture import Forms
from ccea.policies.team import Team
from ccea.rollouts.arguments import MAX_THREADS, check_domain_and_shaping, check_domain_and_team, check_record_size
from ccea.rollouts.buffer_cache import BufferCache
from ccea.rollouts.chunk_results import ChunkResult, ShapingContext, reduce_chunks
from ccea.rollouts.evaluator import Evaluator, PolicyFactory
from ccea.rollouts.row_independence import RowIndependenceCheck
from ccea.rollouts.team_groups import group_teams, is_team_list
from domains import Controller, Domain
from domains.engine.fault_checks import has_user_code
from domains.engine.streams import EpisodeKeyStream, Purpose, check_seed
from domains.lanes import Floats
from domains.settings import deep_equal
from domains.validation import check_integer
from fitness_shaping import Shaping
from fitness_shaping.contract import Traces, create_memory, update_memory
from fitness_shaping.custom import as_shaping
from fitness_shaping.memory import Memory, concatenate_by_name, validate_memory

#: Learned or hand-coded teams, or genomes of (teams, agents, genes).
TeamsOrGenomes = Sequence[Controller] | ArrayLike
#: The maximum of teams * episodes * agents in one call.
_MAX_FITNESS_VALUES = 10**9
#: An optimiser calls `evaluate` repeatedly with the same sizes, so buffers and check schedules outlive a call.
_idle_evaluators: BufferCache[Evaluator] = BufferCache(capacity=4)
_row_checks: BufferCache[RowIndependenceCheck] = BufferCache(capacity=4)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`. All arrays hold means over each team's episodes."""

    #: The team score G: (teams,).
    scores: Floats
    #: Each agent's shaped fitness: (teams, agents).
    fitness: Floats = field(repr=False)
    #: The domain's metrics by name: each (teams,).
    metrics: dict[str, Floats] = field(repr=False)
    #: The unweighted score of each objective, by name: each (teams,).
    objectives: dict[str, Floats] = field(repr=False)
    #: The total number of rollouts, counterfactual ones included.
    rollouts: int
    #: The entries of the traces that the method's `learn` returned, by name.
    traces: Traces = field(default_factory=dict, repr=False)


class EvaluationContext(NamedTuple):
    """The world and the episodes in which teams are evaluated, and the number of threads."""

    domain: Domain
    seed: int
    purpose: Purpose
    generation: int
    episodes: int
    threads: int


def evaluate(
    domain: Domain,
    teams: TeamsOrGenomes,
    shaping: Shaping | Callable[..., Any] | None = None,
    episodes: int = 64,
    seed: int | None = None,
    *,
    policy: Forms | None = None,
    generation: int | None = None,
    reference: Controller | None = None,
    memory: Memory | None = None,
    threads: int = 1,
) -> Evaluation:
    """Simulate teams in the same episodes, and return their scores, fitness and metrics.

    Args:
        domain: The task.
        teams: A list of learned or hand-coded teams, or genomes of (teams, agents, genes).
        shaping: The method that computes the fitness; `G()` by default.
        episodes: The number of episodes per team. If the domain and the team are deterministic, one is simulated.
        seed: The seed of the trial whose world is used; by default the one with which the teams were trained, or 0.
        policy: The policy form of the genomes, or one per agent. The default, `Dense()`, scales inputs as `CCEA` does.
        generation: During training, the generation whose training episodes to use. With `None` the test episodes are
            used; a score from those is biased if the team was also selected on them.
        reference: The team with which `CLEAN` compares.
        memory: The state of a method that learns, such as `ApproxD`. Create it with `shaping.memory(domain)`; each
            call updates it in place. With `None`, the method first learns from the same rollouts.
        threads: The number of threads. The result does not depend on it.

    Returns:
        The means over each team's episodes, in the order of `teams`.

    Raises:
        TypeError: If `domain`, `teams`, `shaping` or `reference` has the wrong type.
        ValueError: If a team or the method does not fit the domain, an argument is out of range, or the method's
            result is not finite or depends on other rows of the batch.

    Example:
        >>> import numpy as np
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D
        >>> genomes = np.random.default_rng(0).normal(size=(100, 3, 18))  # (teams, agents, genes)
        >>> evaluation = ccea.evaluate(RoverDomain(rovers=3), genomes, D(), policy=ccea.Dense(hidden=()))
        >>> evaluation.scores.shape, evaluation.fitness.shape
        ((100,), (100, 3))
    """
    check_domain_and_shaping(domain, method := as_shaping(shaping))
    check_record_size(domain)
    if reference is not None:
        check_domain_and_team(domain, reference)
    context = EvaluationContext(
        domain=domain,
        seed=_infer_seed(domain, teams, reference) if seed is None else check_seed(seed),
        purpose=Purpose.TEST if generation is None else Purpose.TRAINING,
        generation=0 if generation is None else check_seed(generation, "generation"),
        episodes=check_integer("episodes", episodes, 1, 10**9),
        threads=check_integer("threads", threads, 1, MAX_THREADS),
    )
    with ThreadPoolExecutor(max(context.threads - 1, 1)) as pool:
        evaluate_with = partial(
            evaluate_teams, context, method, teams, policy, reference, pool if threads > 1 else None
        )
        if memory is not None:
            return evaluate_with(validate_memory(method.name, memory))
        memory = create_memory(method, domain, context.seed)
        warm_up_rollouts = evaluate_with(memory).rollouts if memory else 0
        evaluation = evaluate_with(memory)
    return replace(evaluation, rollouts=evaluation.rollouts + warm_up_rollouts)


def evaluate_teams(
    context: EvaluationContext,
    shaping: Shaping,
    teams: TeamsOrGenomes,
    policy: Forms | None,
    reference: Controller | None,
    pool: Executor | None,
    memory: Memory,
) -> Evaluation:
    """Implement `evaluate` for a validated `context` and `shaping`, and update `memory` in place."""
    domain, spec = context.domain, context.domain.spec
    groups = group_teams(domain, teams, policy)
    team_count = sum(len(group.indices) for group in groups)
    episode_counts = [context.episodes if spec.stochastic or not group.is_deterministic else 1 for group in groups]
    if shaping.transforms_fitness:  # it compares all teams within each episode
        episode_counts = [max(episode_counts)] * len(groups)
    chunks_by_group: list[list[ChunkResult]] = []
    for group, episode_count in zip(groups, episode_counts, strict=True):
        if (value_count := team_count * episode_count * spec.agents) > _MAX_FITNESS_VALUES:
            raise ValueError(
                f"{team_count:,} teams in {episode_count:,} episodes are too many for one call: teams * episodes * "
                f"agents must be at most {_MAX_FITNESS_VALUES:,}; got {value_count:,}"
            )
        members = np.arange(len(group.indices) * spec.agents).reshape(-1, spec.agents)
        with _reuse_evaluator(context, shaping, group.make_policy, len(members) * episode_count) as evaluator:
            chunks = evaluator.simulate(
                members,
                EpisodeKeyStream(context.seed, context.purpose).generate_keys(episode_count, context.generation),
                metrics=True,
                generation=context.generation,
                reference=None if reference is None else reference.policy(domain),
                memory=memory,
                pool=pool,
            )
        chunks_by_group.append(chunks)
    if shaping.transforms_fitness:
        chunks_by_group, episode_counts = [list(chain(*chunks_by_group))], episode_counts[:1]
    shaping_context = ShapingContext(shaping, domain, context.seed, context.generation, memory)
    results = [reduce_chunks(*pair, shaping_context) for pair in zip(chunks_by_group, episode_counts, strict=True)]
    notes = concatenate_by_name(result.notes for result in results)
    traces = update_memory(shaping, memory, notes, context.seed, context.generation)
    order = np.argsort(np.concatenate([group.indices for group in groups]))
    scores = np.concatenate([result.scores for result in results], 1)[:, order]
    fitness = np.concatenate([domain.combine(result.fitness) for result in results])[order]
    if not np.isfinite(fitness).all():
        team, agent = np.argwhere(~np.isfinite(fitness))[0]
        raise ValueError(f"the fitness of agent {agent} in team {team} is not finite; got {fitness[team, agent]}")
    return Evaluation(
        scores=domain.combine(scores),
        fitness=np.broadcast_to(fitness, (team_count, spec.agents)).copy(),
        metrics={name: np.concatenate([result.metrics[name] for result in results])[order] for name in spec.metrics},
        objectives=dict(zip(spec.objectives, scores, strict=True)),
        rollouts=sum(result.rollouts for result in results),
        traces=traces,
    )


def _infer_seed(domain: Domain, teams: Any, reference: Controller | None) -> int:
    """Return the seed with which all teams were trained, or 0 if there is none or the world does not depend on it."""
    all_teams = [*teams, reference] if is_team_list(teams) else [reference]
    seeds = sorted({team.seed for team in all_teams if isinstance(team, Team)})
    if len(seeds) > 1 and not deep_equal(domain.world(seeds[0]), domain.world(seeds[1])):
        raise ValueError(f"these teams were trained in different worlds, of seeds {seeds[:5]}: choose one with seed=")
    return seeds[0] if len(seeds) == 1 else 0


@contextmanager
def _reuse_evaluator(
    context: EvaluationContext, shaping: Shaping, make_policy: PolicyFactory, rollout_count: int
) -> Iterator[Evaluator]:
    """Provide an evaluator for exclusive use, from an earlier call if possible.

    User-defined code always gets a new one, because it may read a file that has changed.
    """
    key = rollout_count, context.seed, context.threads, shaping, context.domain
    if evaluator := _idle_evaluators.take(key):
        evaluator.replace_policy(make_policy)
    else:
        evaluator = Evaluator(context.domain, shaping, context.seed, make_policy, rollout_count, context.threads)
    if new_check := evaluator.row_check:
        evaluator.row_check = _row_checks.get_or_create(key, lambda: new_check)
    yield evaluator
    if not has_user_code(context.domain) and not has_user_code(shaping):
        _idle_evaluators.put(key, evaluator)
