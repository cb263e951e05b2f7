"""The tasks and the learner of the studies on splitting a swarm."""

from typing import Any

from ccea import CCEA, Attention, EvolutionStrategy
from domains import LeaderFollower

#: G is the number of POIs with two followers near them, summed over the last 20 steps.
SWARM = LeaderFollower(
    layout="clustered",
    leaders=8,
    followers=16,
    coupling=2,
    poi_values=[1] * 4,
    poi_score="binary",
    radius=5,
    steps=250,
    timing="sum",
    last_steps=20,
    randomize=True,
    spacing=10,
    follower_speed=0.25,
    sensors="entities",
)


def scale_swarm(factor: int) -> LeaderFollower:
    """Return `SWARM` with `factor` times the leaders, followers and POIs, and `factor` times the area."""
    size = SWARM.size * factor**0.5
    return SWARM.replace(leaders=8 * factor, followers=16 * factor, poi_values=[1] * (4 * factor), size=size)


def make_learner(**settings: Any) -> CCEA:
    """Return the learner of these studies. With small initial genes, fewer seeds fail to start."""
    strategy = EvolutionStrategy(rate=0.01, extra_rate=0.04, halving=250, first_scale=0.3)
    return CCEA(**{"update": strategy, "policy": Attention(cross_products=False)} | settings)
