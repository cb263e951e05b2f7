"""Formation of cross-play teams, whose members were trained with different seeds.

The seeds are partitioned into pairs, and members are exchanged only within a pair. Different pairs thus share no
training run, and are the independent observations that intervals and tests assume.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ccea.policies.team import Team
from ccea.storage.directory import TrialKey
from domains import Domain
from domains.settings import deep_equal


def group_seeds(seeds: Iterable[int]) -> dict[int, int]:
    """Return the first seed of each seed's group. Consecutive seeds form pairs; an odd one joins the last pair."""
    ordered = sorted(set(seeds))
    last_start = 2 * max(len(ordered) // 2 - 1, 0)
    return {seed: ordered[min(index - index % 2, last_start)] for index, seed in enumerate(ordered)}


def has_map_per_seed(domain: Domain, seeds: Iterable[int]) -> bool:
    """Return whether the fixed map of `domain` differs between any of `seeds`."""
    if getattr(domain, "randomize", False):  # each episode has a new map, whatever the seed
        return False
    first_seed, *other_seeds = seeds
    world = domain.world(first_seed)
    is_comparable = deep_equal(world, domain.world(first_seed))
    return is_comparable and not all(deep_equal(world, domain.world(seed)) for seed in other_seeds)


def mix_teams(teams: dict[TrialKey, Any], seed_groups: dict[int, int]) -> dict[TrialKey, Any]:
    """Return the mixed teams of one domain: member j of a seed's team comes from the j-th next seed of its group.

    Hand-coded teams are unchanged. A team whose group has no other finished trial is omitted.
    """
    mixed = {key: team for key, team in teams.items() if not isinstance(team, Team)}
    groups: dict[TrialKey, list[TrialKey]] = defaultdict(list)
    for key in sorted(teams.keys() - mixed.keys()):
        groups[key._replace(seed=seed_groups[key.seed])].append(key)
    for keys in groups.values():
        if len(keys) < 2:
            continue
        for index, key in enumerate(keys):
            team = teams[key]
            genomes = [teams[keys[(index + agent) % len(keys)]].genomes[agent] for agent in range(len(team))]
            mixed[key] = Team.build(team.architecture, genomes, key.seed)
    if unmixed_cells := {key[:3] for key in teams} - {key[:3] for key in mixed}:
        cell = min(unmixed_cells)
        raise ValueError(
            f"cross-play needs two finished seeds of one pair; {' / '.join(cell)} has only the seeds "
            f"{[key.seed for key in teams if key[:3] == cell]}"
        )
    return mixed
