"""Kernels for ε-greedy action selection and for Q-learning updates, on any representation of action values."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from domains import Tick
from domains.engine.streams import generate_random_bits, sample_integer, sample_uniform
from domains.lanes import WIDTH, Floats, Integers, LaneArray, floats
from fitness_shaping.contract import ALL_AGENTS

#: In `EpsilonGreedyPolicy.explorers`: no agent explores. The other values are `ALL_AGENTS` and the index of an agent.
NO_EXPLORER = -2


class ActionValues(Protocol):
    """A named tuple that holds the action values Q(s, a) of every agent."""

    def select_action(self, agent: int, observation: Floats) -> int:
        """Return the action with the highest value. Ties go to the lowest index."""

    def learn(
        self, agent: int, observation: Floats, action: int, reward: float, next_observation: Floats, terminal: bool
    ) -> None:
        """Learn from one transition."""


class EpisodeTransitions(NamedTuple):
    """Finished episodes. Entries after the end of an episode are arbitrary."""

    #: (episodes, steps + 1, agents, inputs). The entry at an episode's length is valid if the episode was truncated.
    observations: Floats
    #: (episodes, steps + 1, agents, 1)
    actions: Floats
    #: (episodes,)
    lengths: Integers
    #: (episodes,) whether the episode reached a terminal state, as opposed to a time limit.
    terminated: NDArray[np.bool_]


class EpsilonGreedyPolicy(NamedTuple):
    """A policy in which each exploring agent takes a uniformly random action with probability `epsilon`."""

    values: ActionValues
    action_count: int
    epsilon: float
    random_stream: np.uint64
    explorers: Integers  # (episodes,) the agent that explores in each episode, `ALL_AGENTS` or `NO_EXPLORER`
    lane_episodes: Integers  # (WIDTH,) the episode index of each lane

    def begin(self, teams: Integers) -> None:
        for lane in range(WIDTH):
            self.lane_episodes[lane] = teams[lane]

    def is_exploring(self, episode: int, agent: int) -> bool:
        return self.explorers[episode] == ALL_AGENTS or self.explorers[episode] == agent

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        inputs, outputs = floats(observations), floats(actions)
        for lane in range(WIDTH):
            episode = self.lane_episodes[lane]
            is_padding = lane > 0 and episode == self.lane_episodes[lane - 1]
            for agent in range(len(actions)):
                if is_padding:
                    outputs[agent, 0, lane] = outputs[agent, 0, lane - 1]
                    continue
                agent_stream = generate_random_bits(
                    generate_random_bits(generate_random_bits(self.random_stream, episode), tick.step), agent
                )
                if self.is_exploring(episode, agent) and sample_uniform(agent_stream, 0) < self.epsilon:
                    action = sample_integer(agent_stream, 1, self.action_count)
                else:
                    action = self.values.select_action(agent, inputs[agent, :, lane])
                outputs[agent, 0, lane] = action


def learn_from_transitions(policy: EpsilonGreedyPolicy, transitions: EpisodeTransitions, rewards: Floats) -> None:
    """Pass each agent the transitions of the episodes in which it explored, in order.

    `rewards` is (the steps of all episodes, agents or 1).
    """
    observations, lengths = transitions.observations, transitions.lengths
    for agent in range(observations.shape[2]):
        offset = 0
        for episode in range(len(lengths)):
            if policy.is_exploring(episode, agent):
                for step in range(lengths[episode]):
                    terminal = step + 1 == lengths[episode] and transitions.terminated[episode]
                    policy.values.learn(
                        agent,
                        observations[episode, step, agent],
                        int(transitions.actions[episode, step, agent, 0]),
                        rewards[offset + step, min(agent, rewards.shape[1] - 1)],
                        observations[episode, step if terminal else step + 1, agent],
                        terminal,
                    )
            offset += lengths[episode]
