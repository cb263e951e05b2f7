"""Validation of the `teams` argument of `evaluate`, and its partition into groups that share kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ccea.policies.architecture import Architecture, Forms
from ccea.policies.contract import Sizes
from ccea.policies.dense import Dense
from ccea.policies.team import Team
from ccea.policies.team_policy import make_team_policy
from ccea.rollouts.arguments import check_domain_and_team
from ccea.rollouts.evaluator import PolicyFactory
from domains import Controller, Domain
from domains.lanes import Floats, Integers

#: Returns all fields of an `Architecture`, including those that its equality ignores.
_get_architecture_fields = attrgetter(*(field.name for field in fields(Architecture)))


class TeamGroup(NamedTuple):
    """Teams that one set of kernels can simulate."""

    indices: Integers  # into the list of all teams
    make_policy: PolicyFactory
    is_deterministic: bool


def is_team_list(teams: Any) -> bool:
    """Return whether `teams` is a non-empty sequence of teams, as opposed to an array of genomes."""
    return isinstance(teams, Sequence) and len(teams) > 0 and hasattr(teams[0], "policy")


def group_teams(domain: Domain, teams: Any, forms: Forms | None) -> list[TeamGroup]:
    """Check every team against `domain`, and group the teams by architecture.

    Args:
        domain: The task.
        teams: A list of teams, or genomes of (teams, agents, genes).
        forms: The policy forms of the genomes; `None` means `Dense()`.

    Returns:
        One group per architecture, and one per hand-coded team.

    Raises:
        TypeError: If `teams` is neither a list of teams nor a numeric array.
        ValueError: If a team does not fit `domain`, or `forms` is given with a list of teams.
    """
    if is_team_list(teams):
        if forms is not None:
            raise ValueError(f"policy must be None for a list of teams, which have their own forms; got {forms!r:.80}")
        return list(_group_team_list(domain, list(teams)))
    spec = domain.spec
    architecture = Architecture.from_forms(Dense() if forms is None else forms, Sizes.of(spec), spec.agents, spec)
    genomes = _validate_genomes(teams, spec.agents, architecture)
    architecture.check(domain, spec.agents)
    return [_create_genome_group(domain, architecture, genomes, np.arange(len(genomes)))]


def _group_team_list(domain: Domain, teams: list[Any]) -> Iterator[TeamGroup]:
    indices_by_architecture: dict[Architecture, list[int]] = {}
    # Equal architectures can differ in what they expect of a domain, so equality is not enough to skip the check.
    # It is skipped for an architecture object that has passed, and for one whose fields all match the previous one's.
    indices_by_identity: dict[tuple[int, int], list[int]] = {}
    previous_signature = None
    indices: list[int] = []
    for index, team in enumerate(teams):
        if not isinstance(team, Team):
            check_domain_and_team(domain, team)
            make_policy = partial(_create_hand_coded_policy, team, domain)
            yield TeamGroup(np.array([index]), make_policy, getattr(team, "noiseless", False))
            continue
        identity = id(team.architecture), len(team)
        if identity not in indices_by_identity:
            if (signature := (len(team), _get_architecture_fields(team.architecture))) != previous_signature:
                _check_team(domain, team, index)
                previous_signature, indices = signature, indices_by_architecture.setdefault(team.architecture, [])
            indices_by_identity[identity] = indices
        indices_by_identity[identity].append(index)
    for architecture, indices in indices_by_architecture.items():
        genomes = np.array([teams[index].genomes for index in indices])
        yield _create_genome_group(domain, architecture, genomes, np.array(indices))


def _check_team(domain: Domain, team: Team, index: int) -> None:
    try:
        team.architecture.check(domain, len(team))
    except ValueError as error:
        raise ValueError(f"teams[{index}]: {error}") from None


def _create_hand_coded_policy(team: Controller, domain: Domain, members: Integers) -> Any:
    return team.policy(domain)


def _create_genome_group(domain: Domain, architecture: Architecture, genomes: Floats, indices: Integers) -> TeamGroup:
    make_policy = partial(
        make_team_policy, architecture, genomes.reshape(len(genomes) * genomes.shape[1], -1), domain=domain
    )
    return TeamGroup(indices, make_policy, not architecture.draws_choices)


def _validate_genomes(values: Any, agent_count: int, architecture: Architecture) -> Floats:
    expected_shape = f"(teams, {agent_count}, {architecture.genes}) for {architecture}"
    try:
        with np.errstate(over="ignore"):
            genomes = np.require(values, np.float32, ["C", "ALIGNED", "WRITEABLE", "ENSUREARRAY"])
    except (TypeError, ValueError):
        raise TypeError(f"teams must be a list of teams, or genomes of {expected_shape}; got {values!r:.80}") from None
    if genomes.shape[1:] != (agent_count, architecture.genes) or not len(genomes):
        raise ValueError(
            f"genomes must have the shape {expected_shape}; got {genomes.shape}. Pass policy= for another form"
        )
    if not np.isfinite([genomes.min(), genomes.max()]).all():
        raise ValueError(f"the genomes of team {np.argwhere(~np.isfinite(genomes))[0, 0]} are not finite")
    return genomes
