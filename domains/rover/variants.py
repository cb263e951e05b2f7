"""Base classes for custom rover scores. A subclass defines one step's contribution, and inherits the rest."""

from typing import Any

from domains.contract import DomainError, Presence, Record
from domains.lanes import Integers, LaneArray, Lanes, fill, spread, where
from domains.parts.pois.scoring import PoiRules
from domains.rover.kernels import RoverWorld


class StepRewardWorld(RoverWorld):
    """A rover world that adds per-step rewards of agents and of pairs of agents to the first objective.

    Override `agent_reward`, `pair_reward` or both. D and D++ keep their single-pass evaluation. A clone receives the
    rewards of its original and forms no pair with it. A failed agent receives none.
    """

    def agent_reward(self, record: Record, row: int, agent: int) -> Lanes:
        """Compute one agent's reward in one step. It must not depend on other agents.

        Args:
            record: The episode record.
            row: The row of `record.path`, from 1.
            agent: The agent's index.

        Returns:
            The amount added to the score; 0 by default.
        """
        return spread(0.0)

    def pair_reward(self, record: Record, row: int, first: int, second: int) -> Lanes:
        """Compute the reward of a pair of agents in one step. It is called once per unordered pair.

        Args:
            record: The episode record.
            row: The row of `record.path`, from 1.
            first: The index of one agent.
            second: The index of the other, which is less than `first`.

        Returns:
            The amount added to the score; 0 by default.
        """
        return spread(0.0)

    def _sum_rewards(self, record: Record, presence: Presence) -> Lanes:
        """Return the sum of all rewards, and write the sum of those that involve each body into `body_rewards`."""
        state, total = record.state, spread(0.0)
        body_rewards = state.body_rewards
        fill(body_rewards, 0.0)
        for row in range(1, len(record.path)):
            counts, is_running = presence.counts[presence.step_of(row)], record.steps >= row
            for first in range(len(body_rewards)):
                weight = where(is_running & self.events.is_operational(state, row, first), counts[first], 0.0)
                reward = self.agent_reward(record, row, first)
                for second in range(first):
                    second_weight = where(self.events.is_operational(state, row, second), counts[second], 0.0)
                    pair_reward = second_weight * self.pair_reward(record, row, first, second)
                    reward += pair_reward
                    body_rewards[second] += weight * pair_reward
                body_rewards[first] += weight * reward
                total += weight * reward
        return total

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        """Write the POI score plus the step rewards. The arguments are those of `RoverWorld.score`."""
        StepRewardWorld.marginals(self, record, presence, out, record.state.pois.no_changes)

    def marginals(self, record: Record, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        """Add the step rewards to the results of `RoverWorld.marginals`, which has the same arguments."""
        RoverWorld.marginals(self, record, presence, out, changes)
        out[0] += self._sum_rewards(record, presence)
        for edit in range(len(changes)):
            for agent in range(changes.shape[2]):
                # Edit 0 removes the agent, and edit n adds n clones.
                changes[edit, 0, agent] += (edit or -1) * record.state.body_rewards[agent]

    def partner_changes(self, record: Record, partners: Integers, changes: LaneArray) -> None:
        """Add the step rewards to the results of `RoverWorld.partner_changes`, which has the same arguments."""
        RoverWorld.partner_changes(self, record, partners, changes)
        self._sum_rewards(record, Presence(record.state.events.crews.full_presence, 1))
        for edit in range(len(changes)):
            for agent in range(changes.shape[2]):
                for count in partners[edit, agent]:
                    changes[edit, 0, agent] += count * record.state.body_rewards[agent]


class PoiRuleWorld(RoverWorld):
    """A rover world with a custom rule for observing a POI. The POI values and the domain's `timing` still apply.

    Override `poi_share`.

    Raises:
        DomainError: If the domain has `poi_types`, failures or `extra_bodies`.
    """

    def __init__(self, *fields: Any, **named: Any) -> None:
        if not isinstance(self.rules, PoiRules):
            raise DomainError(
                "poi_types, failures, failure_rate and extra_bodies must be omitted with a PoiRuleWorld, whose "
                "poi_share would ignore them"
            )

    def poi_share(self, record: Record, presence: Presence, row: int, poi: int) -> Lanes:
        """Compute the fraction of its value that a POI earns in one step.

        Args:
            record: The episode record.
            presence: The number of times that each body counts. Weight each body by `presence.at(row, body)`.
            row: The row of `record.path`, from 1.
            poi: The POI's index.

        Returns:
            A non-negative factor.

        Raises:
            NotImplementedError: Unless a subclass overrides this method.
        """
        raise NotImplementedError("a subclass of PoiRuleWorld must define poi_share")

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        """Write the score that `poi_share` defines. The arguments are those of `RoverWorld.score`."""
        fill(out, 0.0)
        for poi, objective in enumerate(self.rules.objective):
            weight = spread(0.0)
            for row in range(1, len(record.path)):
                weight = self.rules.accumulate_weight(weight, self.poi_share(record, presence, row, poi), record, row)
            out[objective] += record.state.pois.values[poi] * weight
