"""The best team of an evolution run and its predecessors, and the ways in which candidates are proposed."""

from collections.abc import Callable

import numpy as np

from ccea.learners.best_team import BestTeamTracker
from ccea.learners.evolution.store import GenomeStore
from domains.lanes import Floats, Integers

#: Maps teams, as (teams, agents) row indices, to scores in fixed episodes, which are comparable across generations.
ValidationFunction = Callable[[Integers], Floats]


class HallOfFame(BestTeamTracker):
    """A ring buffer in `store` with copies of the latest `store.hall_size` best teams."""

    def __init__(self, store: GenomeStore) -> None:
        super().__init__()
        self._store = store
        #: The number of times that the best team has been replaced.
        self.replacements = 0
        #: The rows from which the best team was copied. They hold its genomes until the update overwrites them.
        self.source_rows: Integers = np.zeros(0, np.int64)

    @property
    def rows(self) -> Integers:
        """The row indices of the best team, (agents,)."""
        return self.get_rows(0)

    def get_rows(self, age: int) -> Integers:
        """Return the row indices of the team that was the best `age` replacements ago."""
        return self._store.hall_rows[(self.replacements - age) % self._store.hall_size]

    def submit(self, teams: Integers, scores: Floats, first_is_best: bool = False) -> None:
        """Store the team of `teams`, (teams, agents), that `select_replacement` selects by `scores`, if any."""
        index = self.select_replacement(scores, incumbent_index=0 if first_is_best else None)
        if index is not None:
            self.source_rows = teams[index].copy()
            self.replacements += 1
            self._store.genomes[self.rows] = self._store.genomes[self.source_rows]

    def submit_validated(
        self, teams: Integers, scores: Floats, validate: ValidationFunction, first_is_best: bool
    ) -> None:
        """Validate the new team with the highest noisy training score, and submit it with its validation score."""
        first_new_index = int(first_is_best)
        candidates = [first_new_index + int(scores[first_new_index:].argmax())]
        if first_is_best and not self.replacements:  # an initial team has no score yet
            candidates.insert(0, 0)
        self.submit(teams[candidates], validate(teams[candidates]))

    def submit_swaps(self, scores: Floats, validate: ValidationFunction) -> None:
        """Submit the best team with its 1, 2, 4, ... highest-scoring member swaps, since all at once can lower G.

        `scores` begins with the score of each individual in the best team, in (agents, population size) order.
        """
        agents = self._store.agents
        agent_scores = scores[: agents * self._store.population_size].reshape(agents, -1)
        best_individuals = self._store.first_rows + agent_scores.argmax(1)
        agent_ranks = np.argsort(np.argsort(-agent_scores.max(1), kind="stable"))
        swap_counts = np.minimum(2 ** np.arange((agents - 1).bit_length() + 1), agents)
        teams = np.where(agent_ranks < swap_counts[:, None], best_individuals, self.rows)
        self.submit(teams, validate(teams))
