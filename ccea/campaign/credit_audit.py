"""`audit`: measures the credit signal of shaping methods on a domain, without training."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ccea.learners.evolution.coevolution import CCEA
from ccea.policies.architecture import Architecture
from ccea.policies.contract import Sizes
from ccea.policies.team import Team
from ccea.policies.team_policy import make_team_policy
from ccea.rollouts.arguments import resolve_seed
from ccea.rollouts.evaluator import Evaluator
from ccea.storage.axes import label_variants
from domains import Domain
from domains.engine.streams import EpisodeKeyStream, Purpose, get_stream_root
from domains.lanes import Floats, get_compile_seconds
from domains.validation import check_instance, check_integer
from fitness_shaping import G, Shaping
from fitness_shaping.contract import ALL_AGENTS, create_memory, update_memory

if TYPE_CHECKING:
    from pandas import DataFrame

#: A shaping method with memory learns for this many generations before it is measured.
_WARM_UP_GENERATIONS = 5


def _sample_genomes(
    domain: Domain, base_team: Team | None, team_count: int, rng: np.random.Generator
) -> tuple[Architecture, Floats]:
    """Return genomes of shape (team_count, agents, genes): random, or mutated from `base_team`, by CCEA's defaults."""
    spec, defaults = domain.spec, CCEA()
    if base_team is None:
        architecture = defaults.architecture(spec.agents, Sizes.of(spec), spec)
        genomes = rng.normal(0, defaults.initial_scale, (team_count, spec.agents, architecture.genes))
        return architecture, genomes.astype(np.float32)
    check_instance("around", base_team, Team, "a learned team")
    base_team.policy(domain)  # raises if the team does not fit the domain
    shape = (team_count, *base_team.genomes.shape)
    mutations = defaults.mutation_scale * rng.standard_cauchy(shape) * (rng.random(shape) < defaults.mutation_rate)
    return base_team.architecture, (base_team.genomes + mutations).astype(np.float32)


def _build_sample_teams(genome_rows: Any, focal_agents: Any, explores_jointly: bool) -> Any:
    """Return three blocks of teams: the originals, with the focal agent replaced, and with all its teammates replaced.

    `genome_rows` has shape (2 · samples, agents), `focal_agents` (samples,), and the result (3 · samples, agents).
    """
    originals, replacements = np.split(genome_rows, 2)
    is_focal = np.arange(genome_rows.shape[1]) == focal_agents[:, None]
    # Teammates that do not explore come from the reference team, which is the first.
    teammates, new_teammates = (originals, replacements) if explores_jointly else (genome_rows[:1], genome_rows[:1])
    blocks = (originals, teammates), (replacements, teammates), (originals, new_teammates)
    return np.concatenate([np.where(is_focal, focal_rows, other_rows) for focal_rows, other_rows in blocks])


def _measure_shaping(
    domain: Domain, shaping: Shaping, architecture: Architecture, genomes: Floats, seed: int
) -> dict[str, Any]:
    """Return the row of the audit for `shaping`. `genomes` has shape (2 · samples, agents, genes)."""
    agent_count, sample_count = domain.spec.agents, len(genomes) // 2
    genome_rows = np.arange(len(genomes) * agent_count).reshape(-1, agent_count)
    focal_agents = np.arange(sample_count) % agent_count
    explorers = shaping.explorers(agent_count)
    teams = _build_sample_teams(genome_rows, focal_agents, ALL_AGENTS in explorers)
    make_policy = partial(make_team_policy, architecture, genomes.reshape(-1, architecture.genes))
    evaluator = Evaluator(domain, shaping, seed, make_policy, len(teams))
    keys = EpisodeKeyStream(seed, Purpose.TRAINING).generate_keys(1)
    memory = create_memory(shaping, domain)
    evaluate = partial(evaluator.evaluate, keys=keys, reference=make_policy(genome_rows[:1]), memory=memory)
    for generation in range(_WARM_UP_GENERATIONS if memory else 0):
        shuffled_teams = np.random.default_rng(generation).permuted(genome_rows, axis=0)
        update_memory(shaping, memory, evaluate(shuffled_teams, generation=generation).notes)
    start_time = time.perf_counter() - get_compile_seconds()
    evaluation = evaluate(teams)
    seconds = time.perf_counter() - get_compile_seconds() - start_time
    agent_fitness = np.broadcast_to(domain.combine(evaluation.fitness), teams.shape).reshape(3, -1, agent_count)
    fitness = agent_fitness[:, np.arange(sample_count), focal_agents].astype(float)  # (3, samples)
    scores = domain.combine(evaluation.scores).reshape(3, sample_count).astype(float)
    focal_effect, teammate_effect = fitness[1] - fitness[0], fitness[2] - fitness[0]
    score_change = scores[1] - scores[0]
    note = "" if focal_effect.any() else "no agent changes its own fitness"
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "factoredness": np.sum(focal_effect * score_change > 0) / np.sum(score_change != 0),
            "learnability": abs(focal_effect).mean() / abs(teammate_effect).mean(),
            "zero": np.mean(fitness[:2] == 0),
            "rollouts": len(explorers) * (evaluation.rollouts // len(teams)),
            "microseconds": len(explorers) * seconds / len(teams) * 1e6,
            "note": note if fitness.any() else "all zero",
        }


def audit(
    domain: Domain, shapings: Any, samples: int = 512, around: Team | None = None, seed: int | None = None
) -> DataFrame:
    """Measure the quality and cost of the fitness that each shaping method would give under evolution.

    Each sample replaces the genome of one agent, and separately the genomes of all its teammates.

    Args:
        domain: The domain.
        shapings: One shaping method, a list or a dict, as for a `Campaign`.
        samples: The number of samples.
        around: A team whose mutations are sampled. By default, genomes are random.
        seed: Determines the world and the genomes, which are the same for all methods. The default is the seed that
            `around` was trained with, or else 0.

    Returns:
        A table with one row per method. `factoredness` is the fraction of the changes of G in which the agent's
        fitness changes in the same direction. `learnability` is mean `|change of fitness|` when the agent is replaced,
        divided by that when its teammates are replaced. `zero` is the fraction of fitness values that are exactly 0.
        `rollouts` and `microseconds` are the cost of evaluating one individual of each agent. `note` says why a method
        is refused or gives no signal.

    Raises:
        TypeError: If `around` is not a `Team`.
        ValueError: If `samples` is out of range, or `around` does not fit `domain`.

    Example:
        >>> from ccea import audit
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D, G
        >>> table = audit(RoverDomain(steps=10), [G(), D()], samples=32)
        >>> float(table.loc["G", "factoredness"])
        1.0
    """
    import pandas as pd

    variants = label_variants("shapings", shapings, Shaping)
    sample_count, seed = check_integer("samples", samples, 1, 100_000), resolve_seed(around, seed)
    CCEA(population=4 * sample_count).check(domain, G())  # applies the memory limit
    rng = np.random.default_rng(int(get_stream_root(seed, Purpose.GENOMES)))
    architecture, genomes = _sample_genomes(domain, around, 2 * sample_count, rng)
    rows = {}
    for label, variant in variants.items():
        try:
            CCEA().check(domain, variant.value)
        except ValueError as error:
            rows[label] = {"note": f"refused: {error}"}
        else:
            rows[label] = _measure_shaping(domain, variant.value, architecture, genomes, seed)
    columns = ["factoredness", "learnability", "zero", "rollouts", "microseconds", "note"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"), columns)
