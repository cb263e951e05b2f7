"""The kernels that compute the actions of teams of genomes, for any form. They implement `domains`' `Policy`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ccea.policies.architecture import UNKNOWN_TYPE, Architecture, Member
from ccea.policies.contract import PolicyKernel
from ccea.policies.frozen import Frozen, make_partner_policy
from domains import Domain, Tick, lanes
from domains.contract import Policy
from domains.lanes import (
    WIDTH,
    Floats,
    Integers,
    LaneArray,
    Lanes,
    any_lane,
    argmax,
    gather_rows,
    kernel,
    log,
    spread,
    tanh,
    unsigned,
    where,
)
from domains.validation import format_mismatch

#: Outputs with Gumbel noise are scaled by this factor, so that tanh does not saturate and make them equal.
NOISY_OUTPUT_SCALE = 0.05
#: The maximum number of hand-coded teams and distinct architectures in a pool. Each is compiled into the rollout.
_MAX_PARTNER_POLICIES = 32


@kernel
def _check_not_nan(inputs: LaneArray, outputs: LaneArray) -> None:
    """Raise `ValueError` for a NaN output. Lanes with non-finite inputs are ignored: their episodes have ended."""
    input_marker, nan_count = spread(0.0), spread(0.0)
    for value in inputs:
        input_marker += 0.0 * value  # NaN unless the value is finite
    for value in outputs:
        nan_count += where(value == value, 0.0, 1.0)
    if any_lane((input_marker == 0.0) & (nan_count > 0.0)):
        raise ValueError("the step of a policy form wrote NaN: look for a division by zero, or the log of a negative")


class GroupPolicy(NamedTuple):
    """The kernels of a group: the agents that have the same form. A team's members are rows of `genomes`."""

    form: PolicyKernel
    genomes: Floats  # (individuals, genes)
    members: Integers  # (rollouts, all agents), or (1, all agents) if all rollouts use one team
    agents: Integers  # the indices of the group's agents
    input_count: int
    discrete: bool
    samples: bool  # whether a choice is sampled, and not the argmax
    check_outputs: bool  # true for a user's form: outputs are zeroed before its step, and checked for NaN after it
    gene_order: Integers  # see `PolicyForm.gene_order`
    weights: LaneArray  # (group's agents, genes in `gene_order`) of the teams in the lanes
    state: LaneArray  # (group's agents, state size)
    outputs: LaneArray  # (group's agents, outputs)
    genome_buffer: LaneArray  # (genes,)
    row_indices: Integers  # (WIDTH,) scratch

    def begin(self, teams: Integers) -> None:
        self.load_weights(teams, self.weights)
        lanes.fill(self.state, 0.0)

    @kernel(inline=True)
    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        # Reversing the order of the agents on odd steps starts each step on the weights that are still in the cache.
        self.compute_outputs(self.weights, tick.step % 2 == 1, observations)
        if self.samples:
            for index, agent in enumerate(self.agents):
                for output in range(self.outputs.shape[1]):
                    # Negative draw indices do not collide with those of the domain.
                    self.add_gumbel_noise(index, output, tick.uniform(agent, -1 - output))
        self.write_actions(observations, actions)

    @kernel(inline=True)
    def add_gumbel_noise(self, index: int, output: int, uniform_sample: Lanes) -> None:
        """Perturb one output. With Gumbel noise on all outputs, their argmax is a sample from their softmax."""
        self.outputs[index, output] = NOISY_OUTPUT_SCALE * (self.outputs[index, output] - log(-log(uniform_sample)))

    @kernel(inline=False)
    def load_weights(self, teams: Integers, weights: LaneArray) -> None:
        """Copy the genes of the teams with the indices `teams` into the lanes of `weights`."""
        for index, agent in enumerate(self.agents):
            for lane in range(WIDTH):
                self.row_indices[lane] = self.members[min(teams[lane], len(self.members) - 1), agent]
            gather_rows(self.genomes, self.row_indices, self.genome_buffer)
            for gene in range(len(self.gene_order)):
                weights[index, gene] = self.genome_buffer[unsigned(self.gene_order[gene])]

    @kernel(inline=False)
    def compute_outputs(self, weights: LaneArray, reverse: bool, observations: LaneArray) -> None:
        """Run the form's `step` for each agent of the group."""
        agent_count = len(self.agents)
        if self.check_outputs:
            lanes.fill(self.outputs, 0.0)
        for iteration in range(agent_count):
            index = unsigned(agent_count - 1 - iteration if reverse else iteration)
            inputs = observations[unsigned(self.agents[index])][: self.input_count]
            self.form.step(weights[index], self.state[index], inputs, self.outputs[index])

    @kernel(inline=True)
    def write_actions(self, observations: LaneArray, actions: LaneArray) -> None:
        """Convert `outputs` to actions: their argmax if `discrete`, and otherwise their tanh."""
        for index in range(len(self.agents)):
            agent = unsigned(self.agents[index])
            if self.check_outputs:
                _check_not_nan(observations[agent], self.outputs[index])
            if self.discrete:
                actions[agent, 0] = argmax(self.outputs[index])
            else:
                for component in range(actions.shape[1]):
                    actions[agent, component] = tanh(self.outputs[index, component])


class _PolicyPair(NamedTuple):
    """Two policies for disjoint sets of agents."""

    first: Policy
    second: Policy

    def begin(self, teams: Integers) -> None:
        self.first.begin(teams)
        self.second.begin(teams)

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        self.first.act(world, state, tick, observations, actions)
        self.second.act(world, state, tick, observations, actions)


def make_group_policy(member: Member, agents: Integers, genomes: Floats, members: Integers) -> GroupPolicy:
    """Build the kernels of the `agents` that have the form of `member`, with new scratch buffers."""
    form, sizes = member
    form_name, gene_order = type(form).__name__, np.ascontiguousarray(form.gene_order(sizes), np.int64)
    if gene_order.ndim != 1 or (len(gene_order) and not 0 <= gene_order.min() <= gene_order.max() < member.genes):
        expected = f"a list of gene indices in [0, {member.genes - 1}]"
        raise ValueError(format_mismatch(f"{form_name}.gene_order", expected, gene_order.tolist()))
    form_kernel = form.kernel(sizes)
    if not (hasattr(form_kernel, "_fields") and hasattr(form_kernel, "step")):
        raise TypeError(f"{form_name}.kernel must return a named tuple with the method step; got {form_kernel!r:.60}")
    return GroupPolicy(
        form=form_kernel,
        genomes=genomes,
        members=members,
        agents=agents,
        input_count=sizes.inputs,
        discrete=sizes.discrete,
        samples=form.draws_choices,
        check_outputs=not lanes.is_built_in(type(form_kernel)),
        gene_order=gene_order,
        weights=lanes.zeros(len(agents), len(gene_order)),
        state=lanes.zeros(len(agents), form.state_size(sizes)),
        outputs=lanes.zeros(len(agents), sizes.outputs),
        genome_buffer=lanes.zeros(member.genes),
        row_indices=np.zeros(WIDTH, np.int64),
    )


def make_team_policy(
    architecture: Architecture, genomes: Floats, members: Integers, domain: Domain | None = None
) -> Policy:
    """Build the kernels of teams whose `members`, of shape (teams, agents), index `genomes`. Neither is copied.

    Frozen members need `domain`.
    """
    return _make_agents_policy(architecture, genomes, members, domain, np.arange(members.shape[1]))


def _make_agents_policy(
    architecture: Architecture, genomes: Floats, members: Integers, domain: Domain | None, active_agents: Integers
) -> Policy:
    """As `make_team_policy`, but only `active_agents` act."""
    policies: list[Policy] = []
    for member, group_agents in architecture.iterate_groups(members.shape[1]):
        agents = group_agents if len(active_agents) == members.shape[1] else np.intersect1d(group_agents, active_agents)
        if isinstance(member.form, Frozen) and domain is not None:
            policies += _make_partner_policies(member.form.partners, agents, domain)
        else:
            policies.append(make_group_policy(member, agents, genomes, members))
    return _combine_policies(policies)


def _select_partner_members(team: Any, agents: Integers, domain: Domain) -> Any:
    """Return a whole team that has the members `agents` of the learned `team`, and copies of one of them elsewhere."""
    agent_count = domain.spec.agents
    if len(team) not in (1, agent_count):
        raise ValueError(f"a learned partner must have 1 or {agent_count} members; got {team!r}")
    is_used = np.isin(np.arange(agent_count), agents)
    selected = team.of_members(np.where(is_used, np.arange(agent_count), agents[0]) % len(team))
    types = tuple(name if used else UNKNOWN_TYPE for name, used in zip(selected.types, is_used, strict=False))
    replace(selected.architecture, types=types).check(domain, agent_count)
    return selected


def _make_partner_policies(partners: tuple[Any, ...], agents: Integers, domain: Domain) -> Iterator[Policy]:
    """Yield one policy per hand-coded partner, and one per architecture, whose teams share the lanes."""
    learned_teams: dict[int, Any] = {}
    indices_by_key: dict[Any, list[int]] = {}
    for index, partner in enumerate(partners):
        if hasattr(partner, "of_members"):
            learned_teams[index] = _select_partner_members(partner, agents, domain)
        key = learned_teams[index].architecture if index in learned_teams else id(partner)
        indices_by_key.setdefault(key, []).append(index)
    if len(indices_by_key) > _MAX_PARTNER_POLICIES:
        raise ValueError(
            f"a pool must have at most {_MAX_PARTNER_POLICIES} hand-coded teams and distinct architectures; got "
            f"{len(indices_by_key)}"
        )
    for key, indices in indices_by_key.items():
        if is_learned := isinstance(key, Architecture):
            genomes = np.concatenate([learned_teams[index].genomes for index in indices])
            policy = _make_agents_policy(
                key, genomes, np.arange(len(genomes)).reshape(len(indices), -1), domain, agents
            )
        else:
            policy = partners[indices[0]].policy(domain)
        yield make_partner_policy(policy, domain.spec, agents, len(partners), indices, is_learned)


def _combine_policies(policies: list[Policy]) -> Policy:
    half = len(policies) // 2
    return _PolicyPair(_combine_policies(policies[:half]), _combine_policies(policies[half:])) if half else policies[0]


def is_genome_policy(policy: object) -> bool:
    """Return whether `policy` comes from `make_team_policy`, and therefore can run any episodes in any order."""
    return isinstance(policy, GroupPolicy | _PolicyPair)
