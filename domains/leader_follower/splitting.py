"""A hand-coded team that splits the swarm: each leader escorts followers to its own POI until the coupling is met."""

from typing import ClassVar, NamedTuple

from domains.contract import Domain, Policy, Tick, X, Y
from domains.lanes import Integers, LaneArray, Lanes, cos, kernel, length, sin, spread, where
from domains.leader_follower.kernels import SwarmState, SwarmWorld
from domains.leader_follower.settings import LeaderFollower
from domains.parts.neighbours import INFINITY
from domains.parts.robots.motion import HEADING, rotate
from domains.settings import NonNegative, Positive, Settings


@kernel(inline=True)
def _compute_distance(a: LaneArray, b: LaneArray) -> Lanes:
    return length(a[X] - b[X], a[Y] - b[Y])


class _SplittingPolicy(NamedTuple):
    lead_distance: float
    arrival_radius: float
    contention_cost: float
    gain: float

    def begin(self, teams: Integers) -> None:
        pass

    def act(
        self, world: SwarmWorld, state: SwarmState, tick: Tick, observations: LaneArray, actions: LaneArray
    ) -> None:
        for leader in range(len(actions)):
            body, poi = state.bodies[leader], leader % len(state.pois.values)
            goal = state.pois.positions[poi]
            x, y, arrived_count = self._select_follower(world, state, leader, goal)
            lead_fraction = self.lead_distance / max(length(goal[X] - x, goal[Y] - y), 1e-3)
            is_served = arrived_count >= world.rules.coupling[poi]
            dx = where(is_served, goal[X], x + lead_fraction * (goal[X] - x)) - body[X]
            dy = where(is_served, goal[Y], y + lead_fraction * (goal[Y] - y)) - body[Y]
            forward, left = rotate(self.gain * dx, self.gain * dy, cos(body[HEADING]), -sin(body[HEADING]))
            actions[leader, 0], actions[leader, 1] = world.drive.compute_actions(forward, left)

    def _select_follower(
        self, world: SwarmWorld, state: SwarmState, leader: int, goal: LaneArray
    ) -> tuple[Lanes, Lanes, Lanes]:
        """Return x and y of the follower with the lowest escort cost, and the number of followers at `goal`."""
        min_cost, x, y, arrived_count = spread(INFINITY), goal[X], goal[Y], spread(0.0)
        for follower in state.bodies[world.leaders :]:
            goal_distance, other_leader_distance = _compute_distance(follower, goal), spread(INFINITY)
            for other in range(world.leaders):
                if other != leader:
                    other_leader_distance = min(other_leader_distance, _compute_distance(follower, state.bodies[other]))
            penalty = where(other_leader_distance < world.influence_radius, self.contention_cost, 0.0)
            cost = _compute_distance(follower, state.bodies[leader]) + goal_distance + penalty
            is_best = (goal_distance > self.arrival_radius) & (cost < min_cost)
            min_cost = where(is_best, cost, min_cost)
            x, y = where(is_best, follower[X], x), where(is_best, follower[Y], y)
            arrived_count += where(goal_distance <= self.arrival_radius, 1.0, 0.0)
        return x, y, arrived_count


class SplittingLeaders(Settings):
    """A hand-coded team for `LeaderFollower` that uses the positions of all bodies.

    Leader k escorts followers to POI k mod `pois` until `coupling` of them have arrived, and then waits there.
    """

    #: The team uses no random numbers.
    noiseless: ClassVar = True
    #: The distance that a leader keeps ahead of its follower.
    lead: Positive = 4.0
    #: The distance from the POI within which a follower has arrived.
    home: Positive = 6.0
    #: The cost, as a distance, added for a follower that is within another leader's `influence_radius`.
    rivalry: NonNegative = 30.0
    #: The proportional gain: the fraction of the offset to its target that a leader tries to cover per step.
    haste: Positive = 0.5

    def policy(self, domain: Domain) -> Policy:
        """Build the team's kernels.

        Args:
            domain: The domain in which the team acts.

        Returns:
            The policy of all leaders.

        Raises:
            ValueError: If `domain` is not a `LeaderFollower`.
        """
        if not isinstance(domain, LeaderFollower):
            raise ValueError(f"SplittingLeaders: domain must be a LeaderFollower; got {type(domain).__name__}")
        return _SplittingPolicy(self.lead, self.home, self.rivalry, self.haste)
