"""Independent tabular Q-learning (Watkins, 1989): Q(s, a) += α (r + γ maxₐ′ Q(s′, a′) − Q(s, a))."""

from typing import NamedTuple

import numpy as np

from ccea.files import Arrays
from ccea.learners.stepwise.settings import StepwiseLearner
from ccea.policies.architecture import Architecture
from ccea.policies.contract import Sizes
from ccea.policies.table import Table
from ccea.policies.team import Team
from domains import Domain, Spec
from domains.engine.streams import Purpose, get_stream_root
from domains.lanes import Floats
from domains.settings import Count, Fraction, Number
from fitness_shaping import Shaping


class TableValues(NamedTuple):
    """`ActionValues` as one table per agent."""

    table: Floats  # (agents, states, actions)
    state_weights: Floats  # (inputs,) the state index is the dot product of these and the observation
    learning_rate: float
    discount: float

    def _compute_state_index(self, observation: Floats) -> int:
        total = 0.5  # so that `int` rounds to the nearest integer
        for index in range(len(observation)):
            total += observation[index] * self.state_weights[index]
        return min(max(int(total), 0), self.table.shape[1] - 1)

    def select_action(self, agent: int, observation: Floats) -> int:
        values, best_action = self.table[agent, self._compute_state_index(observation)], 0
        for action in range(1, len(values)):
            best_action = action if values[action] > values[best_action] else best_action
        return best_action

    def learn(
        self, agent: int, observation: Floats, action: int, reward: float, next_observation: Floats, terminal: bool
    ) -> None:
        next_values = self.table[agent, self._compute_state_index(next_observation)]
        bootstrap = 0.0 if terminal else self.discount * next_values[self.select_action(agent, next_observation)]
        values = self.table[agent, self._compute_state_index(observation)]
        values[action] += self.learning_rate * (reward + bootstrap - values[action])

    def make_team(self, spec: Spec, seed: int) -> Team:
        """Return the greedy team."""
        form = Table(states=spec.states, weights=spec.state_weights)
        return Team.build(Architecture.from_forms(form, Sizes.of(spec), spec.agents), self.table.argmax(2), seed)

    def get_arrays(self) -> Arrays:
        """Return writable views of all the arrays that a checkpoint stores."""
        return {"table": self.table}


class QLearning(StepwiseLearner):
    """Independent Q-learning, with one table per agent, for domains with discrete states and actions.

    By default a generation is one episode.

    Example:
        >>> from ccea import QLearning
        >>> from domains import Beach
        >>> from fitness_shaping import D
        >>> result = QLearning(generations=20).run(Beach(agents=4), D(), progress=False)
        >>> len(result.curve)
        20
    """

    #: α, the step size of an update.
    learning_rate: Fraction = 0.1
    #: The initial and the final probability of a random action. It decreases linearly over `exploration` generations.
    epsilon: tuple[Fraction, Fraction] = (0.2, 0.01)
    #: The number of generations over which `epsilon` decreases.
    exploration: Count = 500
    #: The initial value of every table entry. Uniform noise in [0, 0.001) is added to break ties.
    initial_value: Number = 0.0

    def check(self, domain: Domain, shaping: Shaping, threads: int = 1) -> None:
        """Check that the run is possible.

        Args:
            domain: The task.
            shaping: The method of credit assignment.
            threads: The number of threads.

        Raises:
            ValueError: If the domain has no discrete states, or if `StepwiseLearner.check` fails.
        """
        super().check(domain, shaping, threads)
        if not domain.spec.states:
            raise ValueError(f"QLearning needs discrete states, but {type(domain).__name__} has spec.states=0; use DQN")

    def value_bytes(self, spec: Spec) -> int:
        """Estimate the peak size of the tables.

        Args:
            spec: The domain's sizes.

        Returns:
            The size in bytes.
        """
        return 12 * spec.agents * spec.states * spec.outputs

    def values(self, spec: Spec, seed: int) -> TableValues:
        """Create the tables.

        Args:
            spec: The domain's sizes.
            seed: The seed of the noise that breaks ties.

        Returns:
            Tables that hold `initial_value` plus that noise.
        """
        rng = np.random.default_rng(int(get_stream_root(seed, Purpose.GENOMES)))
        table = self.initial_value + rng.uniform(0, 0.001, (spec.agents, spec.states, spec.outputs))
        state_weights = np.array(spec.state_weights, np.float32)
        return TableValues(table.astype(np.float32), state_weights, self.learning_rate, self.discount)
