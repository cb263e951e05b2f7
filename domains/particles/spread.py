"""Cooperative navigation: n agents must cover n landmarks without colliding."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import Field

from domains import lanes
from domains.contract import Domain, Presence, Record, Terms, Tick, X, Y
from domains.entities import EntityGroup, EntityLayout
from domains.lanes import LaneArray, Lanes, Mask, kernel, ordered, spread, where
from domains.particles import physics
from domains.particles.contacts import move_agents
from domains.particles.physics import MOVES, VX, VY, compute_distance
from domains.scene import Scene
from domains.settings import Count, Fraction
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AGENT_RADIUS = 0.15
#: Replaces a landmark's distance to the nearest agent if a counterfactual removes all agents.
_DISTANCE_WITHOUT_AGENTS = 6.0
#: The metric "covered" counts the landmarks that have an agent within this distance.
_COVERAGE_RADIUS = 0.1


class SpreadState(NamedTuple):
    """The state of `SimpleSpread`."""

    bodies: LaneArray  # (agents + landmarks, 4) position and velocity
    forces: LaneArray  # (agents, 2) scratch
    empty_changes: LaneArray  # (0, 0, 0), with which `marginals` computes only the score


class SpreadWorld(NamedTuple):
    """The kernels of `SimpleSpread`."""

    agent_count: int
    continuous: bool
    #: The team's cost per step and per unit of distance from a landmark to its nearest agent.
    distance_cost: float
    #: The team's cost per step and per pair of colliding agents.
    collision_cost: float

    def reset(self, state: SpreadState, tick: Tick) -> None:
        physics.sample_positions(state.bodies, tick)

    def observe(self, state: SpreadState, tick: Tick, out: LaneArray) -> None:
        """Write velocity, position, the offsets to the landmarks and the other agents, and their messages (all 0)."""
        bodies, agent_count = state.bodies, self.agent_count
        for agent in range(agent_count):
            x, y, inputs = bodies[agent, X], bodies[agent, Y], out[agent]
            inputs[0], inputs[1], inputs[2], inputs[3] = bodies[agent, VX], bodies[agent, VY], x, y
            column = 4
            for landmark in range(agent_count, 2 * agent_count):
                inputs[column], inputs[column + 1] = bodies[landmark, X] - x, bodies[landmark, Y] - y
                column += 2
            for other in range(agent_count):
                if other != agent:
                    inputs[column] = tick.present[other] * (bodies[other, X] - x)
                    inputs[column + 1] = tick.present[other] * (bodies[other, Y] - y)
                    column += 2
            lanes.fill(inputs[column:], 0.0)

    def step(self, state: SpreadState, tick: Tick, actions: LaneArray) -> Mask:
        move_agents(state.bodies, state.forces, actions, tick.present, AGENT_RADIUS, self.continuous)
        return False

    @kernel(inline=True)
    def _find_two_nearest(self, bodies: LaneArray, counts: LaneArray, landmark: int) -> tuple[Lanes, Lanes, Lanes]:
        """Return the index of the nearest agent that is present, and the smallest and second smallest distance."""
        nearest_agent, min_distance, second_distance = spread(-1.0), spread(np.inf), spread(np.inf)
        for agent in range(self.agent_count):
            distance = where(counts[agent] > 0.0, compute_distance(bodies, agent, landmark), np.inf)
            nearest_agent = where(distance < min_distance, agent, nearest_agent)
            min_distance, larger = ordered(min_distance, distance)
            second_distance = min(second_distance, larger)
        return (
            nearest_agent,
            where(min_distance < np.inf, min_distance, _DISTANCE_WITHOUT_AGENTS),
            where(second_distance < np.inf, second_distance, _DISTANCE_WITHOUT_AGENTS),
        )

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        self.marginals(record, presence, out, record.state.empty_changes)

    def marginals(self, record: Record, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        """Write the score and its changes. A clone changes no distance, and repeats its original's collisions."""
        lanes.fill(changes, 0.0)
        total = spread(0.0)
        for row in range(1, len(record.path)):
            bodies, counts = record.path[row], presence.counts[presence.step_of(row)]
            for landmark in range(self.agent_count, 2 * self.agent_count):
                nearest_agent, min_distance, second_distance = self._find_two_nearest(bodies, counts, landmark)
                total -= self.distance_cost * min_distance
                for agent in range(self.agent_count if len(changes) else 0):
                    changes[0, 0, agent] -= where(
                        nearest_agent == agent, self.distance_cost * (second_distance - min_distance), 0.0
                    )
            for agent in range(self.agent_count):
                for other in range(agent):
                    is_colliding = compute_distance(bodies, agent, other) < 2 * AGENT_RADIUS
                    cost = where(is_colliding, self.collision_cost * counts[agent] * counts[other], 0.0)
                    total -= cost
                    for clone_count in range(len(changes)):
                        count_change = clone_count or -1  # index 0 is the agent's removal
                        changes[clone_count, 0, agent] -= count_change * cost
                        changes[clone_count, 0, other] -= count_change * cost
        out[0] = total

    def terms(self) -> Terms:
        return Terms(self, np.zeros(1, np.int64), best=False)

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        covered_count, collision_count = spread(0.0), spread(0.0)
        for landmark in range(self.agent_count, 2 * self.agent_count):
            min_distance = spread(np.inf)
            for agent in range(self.agent_count):
                min_distance = min(min_distance, compute_distance(record.path[-1], agent, landmark))
            covered_count += where(min_distance < _COVERAGE_RADIUS, 1.0, 0.0)
        for row in range(1, len(record.path)):
            for agent in range(self.agent_count):
                for other in range(agent):
                    is_colliding = compute_distance(record.path[row], agent, other) < 2 * AGENT_RADIUS
                    collision_count += where(is_colliding, 1.0, 0.0)
        out[0], out[1] = covered_count, collision_count


class SimpleSpread(Domain):
    """A compiled reimplementation of mpe2's `simple_spread`. G is the sum of all agents' rewards.

    An absent agent covers no landmark and has no collisions, and the other agents observe an offset of zero to it.

    Example:
        >>> from domains import SimpleSpread
        >>> spec = SimpleSpread(agents=3).spec
        >>> spec.inputs, spec.outputs, spec.metrics
        (18, 5, ('covered', 'collisions'))
    """

    #: The number of agents, which is also the number of landmarks.
    agents: Annotated[Count, Field(le=1000)] = 3
    #: The number of steps after which an episode is truncated.
    steps: Count = 25
    #: Whether an action has five continuous components. Otherwise it is one of five moves.
    continuous: bool = False
    #: The weight of an agent's collisions in its reward. The landmarks' distances have the weight 1 − `local_ratio`.
    local_ratio: Fraction = 0.5

    @cached_property
    def spec(self) -> Spec:
        # Each is the index of the first input, and the number of (x, y) pairs.
        landmark_offsets, agent_offsets = (4, self.agents), (4 + 2 * self.agents, self.agents - 1)
        return Spec(
            agents=self.agents,
            passive=self.agents,
            steps=self.steps,
            inputs=6 * self.agents,
            outputs=len(MOVES),
            discrete=not self.continuous,
            stochastic=True,
            varied=True,
            offset_lists=tuple((start, count) for start, count in (landmark_offsets, agent_offsets) if count > 1),
            observation_encoding="velocity, position, offsets to landmarks and agents, and messages",
            entities=EntityLayout(
                groups=(
                    EntityGroup(name="landmark", start=landmark_offsets[0], count=self.agents),
                    EntityGroup(name="agent", start=agent_offsets[0], count=self.agents - 1, presence="position"),
                ),
                vectors=(0,),
                scale=physics.ENTITY_SCALE,
                directions=physics.MOVE_DIRECTIONS,
            ),
            interchangeable=True,
            open_ended=True,
            scores_positions=False,
            metrics=("covered", "collisions"),
        )

    def world(self, seed: int) -> SpreadWorld:
        return SpreadWorld(self.agents, self.continuous, self.agents * (1 - self.local_ratio), 2 * self.local_ratio)

    def state(self) -> SpreadState:
        return SpreadState(lanes.zeros(2 * self.agents, VY + 1), lanes.zeros(self.agents, 2), lanes.zeros(0, 0, 0))

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.particles.drawing import draw_spread

        draw_spread(axes, scene, self.agents, AGENT_RADIUS)
