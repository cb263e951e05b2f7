"""The kernels of a PettingZoo domain: the score is the team's return."""

from domains.contract import Presence, Record
from domains.lanes import LaneArray
from domains.parts.hosted import HostedWorld

#: The first channel after x and y, which are unused. It starts the agent's cumulative reward for each objective,
#: which is followed by the team's for each objective. The host sums both in float64.
FIRST_RETURN = 2


class PettingZooWorld(HostedWorld):
    """A hosted world whose score is the last recorded return of the team."""

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        for objective in range(len(out)):
            out[objective] = record.path[-1, 0, FIRST_RETURN + len(out) + objective]
