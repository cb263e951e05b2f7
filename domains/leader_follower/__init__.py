"""The leader-follower domain: leaders learn to steer a swarm of boids to points of interest."""

from domains.leader_follower.informed import InformedLeaders
from domains.leader_follower.settings import LeaderFollower
from domains.leader_follower.splitting import SplittingLeaders

__all__ = ["InformedLeaders", "LeaderFollower", "SplittingLeaders"]
