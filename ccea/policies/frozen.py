"""Frozen members of a team: they have no genes, and act as a partner does. A partner may be sampled per episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, NoReturn, Self

import numpy as np
from pydantic import Field

from ccea.policies.contract import PolicyForm, Sizes
from domains import Controller, Domain, Spec, Tick, lanes
from domains.contract import Policy
from domains.lanes import WIDTH, Integers, LaneArray, any_lane, floats, floor, where

#: A pool of learned or hand-coded teams.
Pool = Annotated[tuple[Controller, ...], Field(min_length=1, max_length=100_000)]
#: The draw index of the partner's selection. Domains use non-negative ones, and sampled actions small negative ones.
_SELECTION_DRAW = -(2**24)


class Frozen(PolicyForm):
    """The form of a member that takes the action of the agent with the same index in a partner team.

    Members with equal pools get the same partner in an episode.
    """

    #: The pool. One team is sampled from it uniformly in each episode.
    partners: Pool

    @classmethod
    def from_partners(cls, partners: Controller | Sequence[Controller]) -> "Frozen":
        """Build the form from one team, or from a pool."""
        return cls(partners=tuple(partners) if isinstance(partners, Sequence) else (partners,))

    def genes(self, sizes: Sizes) -> int:
        return 0

    def kernel(self, sizes: Sizes) -> NoReturn:
        raise ValueError(
            "a frozen or scripted member acts only in a domain, as in ccea.rollout; select the other members by "
            "slicing, as in team[1:]"
        )

    def adapt_to(self, spec: Spec) -> Self:
        partners = [_adapt_partner(partner, spec) for partner in self.partners]
        return self.replace(partners=partners)

    @property
    def draws_choices(self) -> bool:
        return len(self.partners) > 1 or not getattr(self.partners[0], "noiseless", False)

    def __repr__(self) -> str:
        return f"Frozen({self.partners[0]!r})" if len(self.partners) == 1 else f"Frozen({len(self.partners)} partners)"


def _adapt_partner(partner: Any, spec: Spec) -> Any:
    return partner.fitted(spec) if hasattr(partner, "fitted") else partner


@dataclass(frozen=True)
class UnavailablePartner:
    """Represents a stored partner whose code is not available, so that the other members can still be loaded."""

    description: dict[str, Any]
    noiseless: bool

    def describe(self) -> dict[str, Any]:
        """Return the description of the original partner."""
        return self.description

    def policy(self, domain: Domain) -> NoReturn:
        """Raise `ValueError`."""
        raise ValueError(
            f"the partner {self.description['type']} has user-defined code, which files do not store; slice the "
            "learned members from the team, and join them with that partner again by Team.joining"
        )


class PartnerPolicy(NamedTuple):
    """Writes the actions of `agents` in the episodes that sample one of the partners that `policy` simulates."""

    policy: Policy
    agents: Integers
    #: For each partner of the pool, its index among the teams of `policy`, or -1 if another policy simulates it.
    team_indices: Integers
    is_learned: bool  # whether `policy.begin` selects teams, and does not take rollout indices
    lane_teams: Integers  # (WIDTH,) scratch
    selection: LaneArray  # (2,): the index of the sampled partner, and 1 if `policy` simulates it
    partner_actions: LaneArray  # (all agents, action components) scratch

    def begin(self, teams: Integers) -> None:
        for lane in range(WIDTH):
            self.lane_teams[lane] = teams[lane]

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        if tick.step == 0:  # `begin` does not receive the episode's key
            self._sample_partners(tick)
            self.policy.begin(self.lane_teams)
        is_selected = self.selection[1] > 0.0
        if any_lane(is_selected):
            self.policy.act(world, state, tick, observations, self.partner_actions)
            for agent in self.agents:
                for index in range(actions.shape[1]):
                    actions[agent, index] = where(
                        is_selected, self.partner_actions[agent, index], actions[agent, index]
                    )

    def _sample_partners(self, tick: Tick) -> None:
        pool_size = len(self.team_indices)
        self.selection[0] = min(floor(tick.uniform(self.agents[0], _SELECTION_DRAW) * pool_size), pool_size - 1)
        selection = floats(self.selection)
        for lane in range(WIDTH):
            team_index = self.team_indices[int(selection[0, lane])]
            selection[1, lane] = 1.0 if team_index >= 0 else 0.0
            if self.is_learned:
                self.lane_teams[lane] = max(team_index, 0)


def make_partner_policy(
    policy: Policy, spec: Spec, agents: Integers, pool_size: int, pool_indices: list[int], is_learned: bool
) -> PartnerPolicy:
    """Wrap `policy`, whose teams are the partners `pool_indices` of a pool, with new scratch buffers."""
    team_indices = np.full(pool_size, -1, np.int64)
    team_indices[pool_indices] = np.arange(len(pool_indices))
    scratch = np.zeros(WIDTH, np.int64), lanes.zeros(2), lanes.zeros(spec.agents, spec.actions)
    return PartnerPolicy(policy, agents, team_indices, is_learned, *scratch)
