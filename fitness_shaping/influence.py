"""Iᵢ = G(z) − G(z without agent i and the bodies credited to it): influence-based shaping."""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from domains import Domain, Presence, Record, Spec
from domains.lanes import Floats, LaneArray, fill, spread, where
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.difference import D
from fitness_shaping.requirements import Requirement


class _InfluenceRemovalProbe(NamedTuple):
    """Scores the record once per influencing agent, without that agent and the bodies credited to it."""

    agent_range: tuple[int, int]  # start and stop of the influencing agents
    body_range: tuple[int, int]  # start and stop of the influenced bodies
    is_dynamic: bool
    presence: Presence
    credited_agents: LaneArray  # (bodies,) the agent that influenced each body in the most steps, or -1

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        counts = self.presence.counts
        if not self.is_dynamic:
            self._assign_bodies(world, record)
        for agent in range(self.agent_range[0], self.agent_range[1]):
            fill(counts, 1.0)
            for step in range(min(len(counts), len(record.path) - 1)):
                counts[step, agent] = 0.0
                for body in range(self.body_range[0], self.body_range[1]):
                    is_credited = (
                        world.influences(record, step + 1, agent, body)
                        if self.is_dynamic
                        else self.credited_agents[body] == agent
                    )
                    counts[step, body] = where(is_credited, 0.0, 1.0)
            world.score(record, self.presence, out[agent - self.agent_range[0]])

    def _assign_bodies(self, world: Any, record: Record) -> None:
        for body in range(self.body_range[0], self.body_range[1]):
            max_step_count = spread(0.0)
            self.credited_agents[body] = -1.0
            for agent in range(self.agent_range[0], self.agent_range[1]):
                step_count = spread(0.0)
                for row in range(1, len(record.path)):
                    step_count += where(world.influences(record, row, agent, body) & (record.steps >= row), 1.0, 0.0)
                self.credited_agents[body] = where(step_count > max_step_count, agent, self.credited_agents[body])
                max_step_count = max(max_step_count, step_count)


class Influence(Shaping):
    """The loss in G when the agent and the bodies that it influenced are removed from the record.

    It needs no additional rollouts. Agents that are not among `Spec.influencers` get `D`.
    """

    mean_follows_g: ClassVar = False
    positional: ClassVar = ("mode",)
    #: `"static"` credits a body's whole path to the agent that influenced it in the most steps; ties go to the lowest
    #: index. `"dynamic"` removes a body only in the steps when the agent influences it, which suits scores that take
    #: the best step or the sum of the steps.
    mode: Literal["static", "dynamic"] = "static"

    def fitness(self, batch: Batch) -> Floats:
        agents, bodies, is_dynamic = batch.spec.influencers, batch.spec.influenced, self.mode == "dynamic"
        if len(agents) < batch.agents:
            fitness = D().fitness(batch)
        else:
            fitness = np.empty((len(batch.score), batch.agents), np.float32)
        if agents:
            probe = _InfluenceRemovalProbe(
                agent_range=(agents.start, agents.stop),
                body_range=(bodies.start, bodies.stop),
                is_dynamic=is_dynamic,
                presence=Presence(batch.scratch("presence", batch.horizon if is_dynamic else 1, batch.bodies), 1),
                credited_agents=batch.scratch("credited_agents", batch.bodies),
            )
            fitness[:, agents.start : agents.stop] = batch.score[:, None] - batch.measure(probe, len(agents))
        return fitness

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return D().get_requirements(spec) if len(spec.influencers) < spec.agents else Requirement.NONE

    def check(self, domain: Domain) -> None:
        if not domain.spec.influencers:
            self.refuse_unused({"mode": f"in this {type(domain).__name__}, where no agent influences other bodies"})
