"""`Roster`: the map from the evolving agents, the only ones in `Search`, to teams with frozen members."""

from collections.abc import Mapping

import numpy as np

from ccea.policies.architecture import Architecture, Member
from ccea.policies.frozen import Frozen
from ccea.policies.team import Team
from domains import Spec
from domains.lanes import Floats, Integers


def list_evolving_agents(agent_count: int, frozen: Mapping[int, object] | None) -> list[int]:
    """Return the indices of the agents that are not `frozen`. Raise `ValueError` if there are none."""
    if frozen and max(frozen) >= agent_count:
        raise ValueError(f"the keys of frozen must be agent indices in [0, {agent_count - 1}]; got {max(frozen)}")
    if not (agents := [agent for agent in range(agent_count) if agent not in (frozen or ())]):
        raise ValueError(f"frozen must leave an agent to evolve; got all {agent_count}. To evaluate a team, use Fixed")
    return agents


class Roster:
    """Inserts the frozen members into teams of evolving agents.

    Args:
        evolving: The architecture of the evolving agents, in order.
        frozen: The form of each frozen agent, by index.
        spec: The domain's spec.
    """

    def __init__(self, evolving: Architecture, frozen: Mapping[int, Frozen], spec: Spec) -> None:
        agents = list_evolving_agents(spec.agents, frozen)
        self._agents, self._has_frozen_agents = np.array(agents), bool(frozen)
        #: For each agent, its index among the evolving ones. A frozen agent reads no genome, so its index is arbitrary.
        self._columns = np.zeros(spec.agents, np.int64)
        self._columns[agents] = np.arange(len(agents))
        #: The architecture of whole teams.
        self.architecture = evolving
        if frozen:
            members = [
                Member(frozen[agent], evolving.sizes) if agent in frozen else evolving.get_member(column)
                for agent, column in enumerate(self._columns.tolist())
            ]
            self.architecture = Architecture.from_members(members).bind_to(spec)

    def expand_rows(self, teams: Integers) -> Integers:
        """Convert row indices of (..., evolving agents) to (..., agents)."""
        return teams.take(self._columns, -1) if self._has_frozen_agents else teams

    def select_evolving(self, fitness: Floats) -> Floats:
        """Convert `fitness` of (..., agents or 1) to (..., evolving agents or 1)."""
        return fitness.take(self._agents, -1) if self._has_frozen_agents and fitness.shape[-1] > 1 else fitness

    def build_team(self, genomes: Floats, seed: int) -> Team:
        """Return the whole team whose evolving agents have `genomes`, (evolving agents, genes)."""
        all_genomes = np.zeros((len(self._columns), genomes.shape[1]), np.float32)
        all_genomes[self._agents] = genomes
        return Team.build(self.architecture, all_genomes, seed)
