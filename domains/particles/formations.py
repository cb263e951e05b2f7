"""Formation control: agents that cannot observe each other must occupy n targets, on a circle or on a line.

In each step, agents are matched to targets so that the sum of the distances is minimal. The team's cost is the sum of
the matched distances, each clamped to at most `MAX_DISTANCE`.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from domains import lanes
from domains.contract import Domain, Presence, Record, Terms, Tick, X, Y
from domains.entities import EntityGroup, EntityLayout
from domains.lanes import PI, LaneArray, Lanes, Mask, any_lane, atan2, cos, kernel, length, sin, spread, where
from domains.particles import physics
from domains.particles.contacts import move_agents
from domains.particles.physics import MOVES, VX, VY
from domains.scene import Scene
from domains.settings import Count
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CIRCLE_RADIUS, LINE_LENGTH = 0.5, 1.25
#: The upper limit of an agent's cost in one step. It is also the cost of an absent agent.
MAX_DISTANCE = 2.0
#: The matching takes time proportional to n · 2ⁿ for n agents.
MAX_AGENT_COUNT = 10
#: The line is rotated in so many equal increments per turn, until its end is inside [-1, 1]².
_ROTATION_COUNT = 72
#: The index of the first landmark offset in an observation. The velocity and the position precede it.
_FIRST_LANDMARK_INPUT = 4
#: The columns of `FormationState.subset_costs`.
_UNCLAMPED, _CLAMPED = 0, 1


class FormationState(NamedTuple):
    """The state of `SimpleFormation` and `SimpleLine`. All arrays but `bodies` are scratch space."""

    bodies: LaneArray  # (agents + landmarks, 4) position and velocity
    forces: LaneArray  # (agents, 2)
    targets: LaneArray  # (agents, 2)
    distances: LaneArray  # (agents, targets)
    subset_costs: LaneArray  # (2 ** agents, 2) for each bit set of k targets, the cost of matching the first k agents


@kernel
def _compute_matching_cost(distances: LaneArray, subset_costs: LaneArray) -> Lanes:
    """Return the sum of clamped distances in the matching that minimises the sum of unclamped `distances`.

    It uses dynamic programming over subsets, which, unlike the Hungarian algorithm, has no data-dependent branch.
    """
    lanes.fill(subset_costs[0], 0.0)
    for subset in range(1, len(subset_costs)):
        agent = -1
        for target in range(len(distances)):
            agent += (subset >> target) & 1
        min_cost, clamped_cost = spread(np.inf), spread(0.0)
        for target in range(len(distances)):
            if (subset >> target) & 1:
                previous, distance = subset_costs[subset ^ (1 << target)], distances[agent, target]
                cost = previous[_UNCLAMPED] + distance
                clamped_cost = where(cost < min_cost, previous[_CLAMPED] + min(distance, MAX_DISTANCE), clamped_cost)
                min_cost = min(min_cost, cost)
        subset_costs[subset, _UNCLAMPED], subset_costs[subset, _CLAMPED] = min_cost, clamped_cost
    return subset_costs[len(subset_costs) - 1, _CLAMPED]


class CircleWorld(NamedTuple):
    """The kernels of `SimpleFormation`."""

    agent_count: int
    agent_radius: float
    continuous: bool

    def reset(self, state: FormationState, tick: Tick) -> None:
        physics.sample_positions(state.bodies, tick)
        state.bodies[self.agent_count, X] *= 0.5
        state.bodies[self.agent_count, Y] *= 0.5

    def observe(self, state: FormationState, tick: Tick, out: LaneArray) -> None:
        """Write the velocity, the position and the offsets to the landmarks."""
        for agent in range(self.agent_count):
            body, inputs, column = state.bodies[agent], out[agent], _FIRST_LANDMARK_INPUT
            inputs[0], inputs[1], inputs[2], inputs[3] = body[VX], body[VY], body[X], body[Y]
            for landmark in state.bodies[self.agent_count :]:
                inputs[column], inputs[column + 1] = landmark[X] - body[X], landmark[Y] - body[Y]
                column += 2

    def step(self, state: FormationState, tick: Tick, actions: LaneArray) -> Mask:
        move_agents(state.bodies, state.forces, actions, tick.present, self.agent_radius, self.continuous)
        return False

    @kernel(inline=True)
    def _write_targets(self, bodies: LaneArray, counts: LaneArray, targets: LaneArray) -> None:
        """Space the targets evenly on the circle, from the smallest polar angle in [0, 2π) of a present agent."""
        centre, min_angle = bodies[self.agent_count], spread(2 * PI)
        for agent in range(self.agent_count):
            angle = atan2(bodies[agent, Y] - centre[Y], bodies[agent, X] - centre[X])
            angle = where(angle < 0.0, angle + 2 * PI, angle)
            min_angle = where(counts[agent] > 0.0, min(min_angle, angle), min_angle)
        for target in range(self.agent_count):
            angle = min_angle + 2 * PI * target / self.agent_count
            targets[target, X] = centre[X] + CIRCLE_RADIUS * cos(angle)
            targets[target, Y] = centre[Y] + CIRCLE_RADIUS * sin(angle)

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        targets, distances, total = record.state.targets, record.state.distances, spread(0.0)
        for row in range(1, len(record.path)):
            bodies, counts = record.path[row], presence.counts[presence.step_of(row)]
            self._write_targets(bodies, counts, targets)
            for agent in range(self.agent_count):
                for target in range(self.agent_count):
                    distance = length(bodies[agent, X] - targets[target, X], bodies[agent, Y] - targets[target, Y])
                    distances[agent, target] = where(counts[agent] > 0.0, distance, MAX_DISTANCE)
            total -= _compute_matching_cost(distances, record.state.subset_costs)
        out[0] = total

    def terms(self) -> Terms:
        return Terms(self, np.zeros(1, np.int64), best=False)


class LineWorld(CircleWorld):
    """The kernels of `SimpleLine`, which differs in its landmarks and its targets."""

    def reset(self, state: FormationState, tick: Tick) -> None:
        physics.sample_positions(state.bodies, tick)
        start, end = state.bodies[self.agent_count], state.bodies[self.agent_count + 1]
        start[X] *= 0.25
        start[Y] *= 0.25
        angle = 2 * PI * tick.uniform(self.agent_count + 1, 2)
        for _ in range(_ROTATION_COUNT):
            end[X], end[Y] = start[X] + LINE_LENGTH * cos(angle), start[Y] + LINE_LENGTH * sin(angle)
            is_outside = max(abs(end[X]), abs(end[Y])) >= 1.0
            if not any_lane(is_outside):
                break
            angle = where(is_outside, angle + 2 * PI / _ROTATION_COUNT, angle)

    @kernel(inline=True)
    def _write_targets(self, bodies: LaneArray, counts: LaneArray, targets: LaneArray) -> None:
        """Space the targets evenly from the first landmark to the second."""
        start, end = bodies[self.agent_count], bodies[self.agent_count + 1]
        for target in range(self.agent_count):
            fraction = target / max(self.agent_count - 1, 1)
            targets[target, X] = start[X] + fraction * (end[X] - start[X])
            targets[target, Y] = start[Y] + fraction * (end[Y] - start[Y])


class _FormationDomain(Domain):
    """The settings and the spec that both formations share."""

    landmark_count: ClassVar[int]
    #: The number of agents, which is also the number of targets.
    agents: Annotated[Count, Field(le=MAX_AGENT_COUNT)] = 4
    #: The number of steps after which an episode is truncated.
    steps: Count = 25
    #: Whether an action has five continuous components. Otherwise it is one of five moves.
    continuous: bool = False

    @cached_property
    def spec(self) -> Spec:
        count = self.landmark_count
        return Spec(
            agents=self.agents,
            passive=count,
            steps=self.steps,
            inputs=_FIRST_LANDMARK_INPUT + 2 * count,
            outputs=len(MOVES),
            discrete=not self.continuous,
            stochastic=True,
            varied=True,
            observation_encoding=f"velocity, position, and offsets to {count} landmarks of a formation",
            entities=EntityLayout(
                groups=(EntityGroup(name="landmark", start=_FIRST_LANDMARK_INPUT, count=count, indexed=count > 1),),
                vectors=(0, 2),
                scale=physics.ENTITY_SCALE,
                directions=physics.MOVE_DIRECTIONS,
            ),
            interchangeable=True,
            open_ended=True,
        )

    def state(self) -> FormationState:
        return FormationState(
            bodies=lanes.zeros(self.agents + self.landmark_count, VY + 1),
            forces=lanes.zeros(self.agents, 2),
            targets=lanes.zeros(self.agents, 2),
            distances=lanes.zeros(self.agents, self.agents),
            subset_costs=lanes.zeros(2**self.agents, 2),
        )


class SimpleFormation(_FormationDomain):
    """A compiled reimplementation of mpe2's `simple_formation`. G is the sum of all agents' rewards.

    The targets are spaced evenly on a circle of radius 0.5 around a landmark. An agent observes the landmark, but no
    other agent. An absent agent has no collisions and costs 2 per step, and a clone occupies no further target.

    Example:
        >>> from domains import SimpleFormation
        >>> SimpleFormation(agents=5).spec.inputs
        6
    """

    landmark_count: ClassVar[int] = 1

    def world(self, seed: int) -> CircleWorld:
        return CircleWorld(self.agents, agent_radius=0.05, continuous=self.continuous)

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.particles.drawing import draw_circle_formation

        draw_circle_formation(axes, scene, self.agents, CIRCLE_RADIUS)


class SimpleLine(_FormationDomain):
    """A compiled reimplementation of mpe2's `simple_line`. G is the sum of all agents' rewards.

    The targets are spaced evenly from one landmark to another. An agent observes both landmarks, but no other agent.
    An absent agent has no collisions and costs 2 per step, and a clone occupies no further target.

    Example:
        >>> from domains import SimpleLine
        >>> SimpleLine(agents=5).spec.inputs
        8
    """

    landmark_count: ClassVar[int] = 2

    def world(self, seed: int) -> LineWorld:
        return LineWorld(self.agents, agent_radius=0.03, continuous=self.continuous)

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.particles.drawing import draw_line_formation

        draw_line_formation(axes, scene, self.agents)
