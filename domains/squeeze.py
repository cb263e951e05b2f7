"""The Gaussian squeeze: many agents must bring the sum of their actions close to a target."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import Field

from domains import lanes
from domains.contract import Domain, Presence, Record, Tick, X, Y
from domains.lanes import LaneArray, Lanes, Mask, exp, fill, spread
from domains.scene import Scene
from domains.settings import Count, NonNegative, Positive
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ACTION_COUNT = 10


class SqueezeState(NamedTuple):
    """The state of `GaussianSqueeze`."""

    bodies: LaneArray  # (agents, 2) x is an agent's action, and y its index


class SqueezeWorld(NamedTuple):
    """The kernels of `GaussianSqueeze`."""

    mu: float
    sigma: float

    def reset(self, state: SqueezeState, tick: Tick) -> None:
        for agent in range(len(state.bodies)):
            state.bodies[agent, X], state.bodies[agent, Y] = 0.0, agent

    def observe(self, state: SqueezeState, tick: Tick, out: LaneArray) -> None:
        fill(out, 1.0)

    def step(self, state: SqueezeState, tick: Tick, actions: LaneArray) -> Mask:
        for agent in range(len(actions)):
            state.bodies[agent, X] = actions[agent, 0]
        return True

    def compute_score(self, action_sum: Lanes) -> Lanes:
        """Return G = x · exp(−(x − μ)² / σ²) for x = `action_sum`."""
        deviation = (action_sum - self.mu) / self.sigma
        return action_sum * exp(-deviation * deviation)

    def _sum_actions(self, record: Record, presence: Presence) -> Lanes:
        action_sum, row = spread(0.0), len(record.path) - 1
        for agent in range(record.path.shape[1]):
            action_sum += presence.at(row, agent) * record.path[row, agent, X]
        return action_sum

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        out[0] = self.compute_score(self._sum_actions(record, presence))

    def marginals(self, record: Record, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        action_sum = self._sum_actions(record, presence)
        out[0] = self.compute_score(action_sum)
        for clone_count in range(len(changes)):
            count_change = clone_count or -1  # index 0 is the agent's removal
            for agent in range(changes.shape[2]):
                edited_sum = action_sum + count_change * record.path[-1, agent, X]
                changes[clone_count, 0, agent] = self.compute_score(edited_sum) - out[0]


class GaussianSqueeze(Domain):
    """Each agent selects one integer in [0, 9]. With x their sum, G = x · exp(−(x − μ)² / σ²).

    Example:
        >>> from domains import GaussianSqueeze
        >>> round(GaussianSqueeze(agents=5, mu=10, sigma=1).max_score)
        10
    """

    #: The number of agents.
    agents: Annotated[Count, Field(le=10_000)] = 100
    #: μ, the centre of the Gaussian.
    mu: NonNegative = 175.0
    #: σ, the width of the Gaussian.
    sigma: Positive = 175.0

    @property
    def spec(self) -> Spec:
        return Spec(
            agents=self.agents,
            steps=1,
            inputs=1,
            outputs=ACTION_COUNT,
            discrete=True,
            observation_encoding="constant 1",
            states=1,
            state_weights=(0,),
        )

    @property
    def max_score(self) -> float:
        """The optimal G."""
        return self._compute_weighted_bound([float(self._tabulate_scores().max())])

    def _tabulate_scores(self) -> lanes.Floats:
        """Return G for each possible sum of the actions."""
        return self.world(0).compute_score(np.arange(self.agents * (ACTION_COUNT - 1) + 1, dtype=np.float32))

    def world(self, seed: int) -> SqueezeWorld:
        return SqueezeWorld(self.mu, self.sigma)

    def state(self) -> SqueezeState:
        return SqueezeState(lanes.zeros(self.agents, 2))

    def draw(self, axes: "Axes", scene: Scene) -> None:
        action_sum = scene.path[-1, :, X].sum()
        axes.plot(self._tabulate_scores(), color="black", linewidth=1)
        axes.plot(action_sum, self.world(0).compute_score(action_sum), "o", color="#D55E00", label="the team's sum")
        axes.set_ylabel("G")
