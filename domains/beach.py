"""The beach problem: a congestion game in which agents distribute themselves over a row of sections."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from domains import lanes
from domains.contract import Domain, Potential, Presence, Record, Tick, X, Y
from domains.lanes import Floats, LaneArray, Lanes, Mask, clip, exp, spread, where
from domains.scene import Scene
from domains.settings import Count, Positive, ceil_div
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The actions, which move an agent by 0, -1 and +1 sections.
STAY, LEFT, RIGHT = range(3)
#: The index of the first objective. The second is the mixture.
_CAPACITY_OBJECTIVE = 0
#: The columns of `BeachState.attendance`.
_ALL_AGENTS, _MINORITY = range(2)
_POTENTIAL_PER_SECTION = 0.25


class BeachState(NamedTuple):
    """The state of `Beach`."""

    bodies: LaneArray  # (agents, 2) x is an agent's section, and y its index
    attendance: LaneArray  # (sections, 2) scratch: the number of all agents, and of those of the minority type
    utilities: LaneArray  # (sections, 2) scratch: each section's contribution to each objective


class BeachWorld(NamedTuple):
    """The kernels of `Beach`."""

    section_count: int
    capacity: float
    start_sections: Floats  # (agents,)
    is_minority: Floats  # (agents,) 1 for the minority type, else 0

    def reset(self, state: BeachState, tick: Tick) -> None:
        for agent in range(len(state.bodies)):
            state.bodies[agent, X] = self.start_sections[agent]
            state.bodies[agent, Y] = agent

    def observe(self, state: BeachState, tick: Tick, out: LaneArray) -> None:
        for agent in range(len(out)):
            for section in range(self.section_count):
                out[agent, section] = where(state.bodies[agent, X] == section, 1.0, 0.0)

    def step(self, state: BeachState, tick: Tick, actions: LaneArray) -> Mask:
        for agent in range(len(actions)):
            move = where(actions[agent, 0] == LEFT, -1.0, where(actions[agent, 0] == RIGHT, 1.0, 0.0))
            state.bodies[agent, X] = clip(state.bodies[agent, X] + move, 0.0, self.section_count - 1)
        return False

    def _compute_utility(self, objective: int, agent_count: Lanes, minority_count: Lanes) -> Lanes:
        """Return one section's contribution to `objective`."""
        if objective == _CAPACITY_OBJECTIVE:
            return agent_count * exp(-agent_count / self.capacity)
        return min(minority_count, agent_count - minority_count) / max(agent_count, 1.0) / self.section_count

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        row, state = len(record.path) - 1, record.state
        lanes.fill(out, 0.0)
        for section in range(self.section_count):
            agent_count, minority_count = spread(0.0), spread(0.0)
            for agent in range(len(self.start_sections)):
                count = where(record.path[row, agent, X] == section, presence.at(row, agent), 0.0)
                agent_count, minority_count = agent_count + count, minority_count + count * self.is_minority[agent]
            state.attendance[section, _ALL_AGENTS], state.attendance[section, _MINORITY] = agent_count, minority_count
            for objective in range(len(out)):
                state.utilities[section, objective] = self._compute_utility(objective, agent_count, minority_count)
                out[objective] += state.utilities[section, objective]

    def _rescore_section(
        self, state: BeachState, objective: int, section: int, count_change: int, minority_change: int
    ) -> Lanes:
        """Return `objective` after a change in the attendance of `section`. `score` must have filled `state`."""
        total, attendance = spread(0.0), state.attendance[section]
        edited_utility = self._compute_utility(
            objective, attendance[_ALL_AGENTS] + count_change, attendance[_MINORITY] + minority_change
        )
        for other in range(self.section_count):
            total += edited_utility if other == section else state.utilities[other, objective]
        return total

    def marginals(self, record: Record, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        self.score(record, presence, out)
        lanes.fill(changes, 0.0)
        state, final_sections = record.state, record.path[-1, :, X]
        for clone_count in range(len(changes)):
            count_change = clone_count or -1  # index 0 is the agent's removal
            for objective in range(len(out)):
                agent_changes = changes[clone_count, objective]
                for section in range(self.section_count):
                    majority_score = self._rescore_section(state, objective, section, count_change, 0)
                    minority_score = self._rescore_section(state, objective, section, count_change, count_change)
                    majority_gain, minority_gain = majority_score - out[objective], minority_score - out[objective]
                    for agent in range(len(agent_changes)):
                        gain = minority_gain if self.is_minority[agent] else majority_gain
                        agent_changes[agent] += where(final_sections[agent] == section, gain, 0.0)


class SectionPotential(NamedTuple):
    """`Φ = scale · (sections − |section − target section|)`, for each agent."""

    target_sections: Floats  # (agents,)
    scale: float

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        for agent in range(len(out)):
            distance = abs(record.path[row, agent, X] - self.target_sections[agent])
            out[agent] = self.scale * (world.section_count - distance)


class Beach(Domain):
    """A congestion game: G = Σ x · exp(−x / capacity) over the sections, with x a section's final number of agents.

    In each step an agent stays, or moves one section to the left or right. It observes only its section. Half of the
    agents start at 1/4 of the length of the beach, and the others at 3/4.

    Example:
        >>> from domains import Beach
        >>> round(Beach(agents=100, sections=5, capacity=5).max_score, 2)
        7.36
    """

    #: The number of agents.
    agents: Annotated[Count, Field(le=10_000)] = 100
    #: The number of sections.
    sections: Annotated[Count, Field(le=1000)] = 5
    #: ψ, the number of agents at which a section's utility is highest.
    capacity: Positive = 5.0
    #: The number of steps in an episode.
    steps: Count = 5
    #: The fraction of agents that have a second type. If positive, it adds the objective `"mixture"`: the mean over
    #: the sections of the fraction of the type that is rarer there.
    minority: Annotated[float, Field(ge=0, le=0.5)] = 0.0

    @property
    def spec(self) -> Spec:
        return Spec(
            agents=self.agents,
            steps=self.steps,
            inputs=self.sections,
            outputs=3,
            discrete=True,
            observation_encoding="one-hot beach section",
            states=self.sections,
            state_weights=tuple(range(self.sections)),
            objectives=("capacity", "mixture") if self.minority else ("capacity",),
        )

    @property
    def max_score(self) -> float:
        """The optimal G, if `steps` suffices to reach it. With a `minority`, an upper bound on G."""
        counts = np.arange(self.agents + 1)
        # Dynamic programming: optima[n] is the highest total utility of n agents in the sections so far.
        optima = utilities = counts * np.exp(-counts / self.capacity)
        for _ in range(self.sections - 1):
            optima = np.array([np.max(utilities[: count + 1] + optima[count::-1]) for count in counts])
        return self._compute_weighted_bound([optima[-1], 0.5] if self.minority else [optima[-1]])

    def world(self, seed: int) -> BeachWorld:
        agents = np.arange(self.agents)
        start_sections = np.where(2 * agents < self.agents, self.sections // 4, 3 * self.sections // 4)
        is_minority = np.diff(np.floor(np.arange(self.agents + 1) * self.minority + 1e-9))  # evenly spaced indices
        return BeachWorld(
            self.sections, self.capacity, start_sections.astype(np.float32), is_minority.astype(np.float32)
        )

    def state(self) -> BeachState:
        return BeachState(lanes.zeros(self.agents, 2), lanes.zeros(self.sections, 2), lanes.zeros(self.sections, 2))

    def potentials(self, seed: int) -> dict[str, Callable[[], Potential]]:
        """List the potentials, each of which assigns a target section to every agent.

        Args:
            seed: Unused, because the beach is the same in all trials.

        Returns:
            Factories by name. `"overcrowd_one"` fills the sections to capacity from both ends, and sends the remaining
            agents to the middle. `"even"` distributes the agents evenly. `"middle"` sends all to the middle.
        """
        agents, middle, group_size = np.arange(self.agents), self.sections // 2, max(round(self.capacity), 1)
        from_left, from_right = agents // group_size, self.sections - 1 - (self.agents - 1 - agents) // group_size
        target_sections = {
            "overcrowd_one": np.maximum(np.minimum(from_left, middle), from_right),
            "even": agents * self.sections // self.agents,
            "middle": np.full(self.agents, middle),
        }
        return {
            name: partial(SectionPotential, targets.astype(np.float32), _POTENTIAL_PER_SECTION)
            for name, targets in target_sections.items()
        }

    def draw(self, axes: "Axes", scene: Scene) -> None:
        final_sections, is_minority = scene.path[-1, :, X].astype(int), self.world(0).is_minority > 0
        majority_counts = np.bincount(final_sections[~is_minority], minlength=self.sections)
        minority_counts = np.bincount(final_sections[is_minority], minlength=self.sections)
        sections = range(self.sections)
        axes.bar(sections, majority_counts, color="#0072B2", label="agents per section")
        if self.minority:
            label = "of the second type"
            axes.bar(sections, minority_counts, bottom=majority_counts, color="#E69F00", hatch="//", label=label)
        axes.axhline(self.capacity, color="black", linewidth=1, linestyle="--", label="capacity")
        axes.set(ylim=(0, self.agents), xticks=range(0, self.sections, ceil_div(self.sections, 10)))
