"""`Teams`: the batch of teams that `Search.ask` returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccea.policies.architecture import Architecture
from ccea.policies.inference import Actor
from ccea.policies.team import Team
from domains.lanes import Floats, Integers


class Teams(Sequence[Team]):
    """The teams of one generation, as returned by `Search.ask`. They are valid until the next `tell`.

    An integer index gives a `Team`, and a slice gives `Teams`.

    Args:
        architecture: The policy form of each agent.
        rows: The genomes, (rows, genes).
        members: The row index of each member, (teams, agents).
        seed: The seed of the search.
        are_current: A function that returns whether the search is still at these teams' generation.
    """

    def __init__(
        self, architecture: Architecture, rows: Floats, members: Integers, seed: int, are_current: Callable[[], bool]
    ) -> None:
        self._architecture, self._genomes, self._seed, self._are_current = architecture, rows, seed, are_current
        #: Each member's row index in `Search.genomes`, (teams, agents).
        self.members = members

    def _check_current(self) -> None:
        if not self._are_current():
            raise RuntimeError("these teams belong to an earlier generation; call ask() again")

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: Any) -> Any:
        self._check_current()
        members = np.ascontiguousarray(self.members[index])
        if isinstance(index, slice):
            return Teams(self._architecture, self._genomes, members, self._seed, self._are_current)
        return Team.build(self._architecture, self._genomes[members], self._seed)

    @cached_property
    def _actor(self) -> Actor:
        return Actor(self._architecture, self._genomes, self.members)

    def new_state(self) -> Floats:
        """Create the recurrent state for the start of an episode.

        Returns:
            Zeros of shape (teams, agents, state size), to pass to `act`.
        """
        return np.zeros((*self.members.shape, self._architecture.state_size), np.float32)

    def act(
        self, observations: ArrayLike, state: Floats | None = None, rng: np.random.Generator | None = None
    ) -> NDArray[Any]:
        """Compute the actions of all teams in one call.

        Args:
            observations: An array of shape (teams, agents, inputs).
            state: For recurrent policies, the array from `new_state`. It is updated in place.
            rng: The random generator for policies that sample their actions.

        Returns:
            Actions of shape (teams, agents, outputs), or (teams, agents) if they are discrete.

        Raises:
            RuntimeError: If `tell` has been called since these teams were returned.
            ValueError: If `observations` or `state` has the wrong shape.
        """
        self._check_current()
        if (shape := np.shape(observations))[:-2] != (len(self),):
            raise ValueError(f"observations must have shape (teams={len(self)}, agents, inputs); got {shape}")
        return self._actor(observations, state, rng)
