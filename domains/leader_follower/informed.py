"""A hand-coded team: leaders that follow the boid model, with an added attraction to a POI."""

from typing import ClassVar, NamedTuple

from domains.contract import Domain, Policy, Tick, X, Y
from domains.lanes import Integers, LaneArray, cos, length, sin
from domains.leader_follower.boids import DT
from domains.leader_follower.kernels import SwarmState, SwarmWorld
from domains.leader_follower.settings import LeaderFollower
from domains.parts.robots.motion import HEADING, rotate
from domains.settings import NonNegative, Number, Positive, Settings


class _InformedPolicy(NamedTuple):
    attraction_speed: float
    flocking_weight: float
    overshoot: float

    def begin(self, teams: Integers) -> None:
        pass

    def act(
        self, world: SwarmWorld, state: SwarmState, tick: Tick, observations: LaneArray, actions: LaneArray
    ) -> None:
        world.update_desired_velocities(state, tick, 0)
        for leader in range(len(actions)):
            body = state.bodies[leader]
            goal = state.pois.positions[leader % len(state.pois.values)]
            heading_x, heading_y = cos(body[HEADING]), sin(body[HEADING])
            dx, dy = goal[X] + self.overshoot * heading_x - body[X], goal[Y] + self.overshoot * heading_y - body[Y]
            scale = self.attraction_speed / max(length(dx, dy), self.attraction_speed)  # decelerates near the goal
            vx = scale * dx + self.flocking_weight * state.boids.desired_velocities[leader, X]
            vy = scale * dy + self.flocking_weight * state.boids.desired_velocities[leader, Y]
            forward, left = rotate(vx * DT, vy * DT, heading_x, -heading_y)
            actions[leader, 0], actions[leader, 1] = world.drive.compute_actions(forward, left)


class InformedLeaders(Settings):
    """A hand-coded team for `LeaderFollower`: leader k is a boid that is also attracted to POI k mod `pois`."""

    #: The team uses no random numbers.
    noiseless: ClassVar = True
    #: The speed of the attraction to the POI, per unit of time.
    pull: Positive = 1.5
    #: The weight of the boid model's desired velocity, which is added to the attraction.
    flocking: NonNegative = 0.25
    #: The distance beyond the POI at which a leader aims, because its followers trail behind it.
    overshoot: Number = 2.0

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
            raise ValueError(f"InformedLeaders: domain must be a LeaderFollower; got {type(domain).__name__}")
        return _InformedPolicy(self.pull, self.flocking, self.overshoot)
