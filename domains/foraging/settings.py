"""The settings of level-based foraging."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from domains import lanes
from domains.contract import Domain
from domains.entities import EntityGroup, EntityLayout
from domains.foraging.board import LOADING, Board
from domains.foraging.kernels import ACTIONS, ForagingState, ForagingWorld
from domains.scene import Scene
from domains.settings import Count
from domains.spec import Spec
from domains.validation import format_mismatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Foraging(Domain):
    """A compiled reimplementation of `lbforaging`.

    A food is collected when the levels of the adjacent agents that load add up to at least its level. G is the sum of
    all agents' rewards, which is the collected fraction of the foods' total level. An absent agent is invisible,
    blocks no cell and does not load. A clone loads in the same steps and cells as its original.

    Example:
        >>> from domains import Foraging
        >>> domain = Foraging(agents=3, foods=2, cooperative=True)
        >>> domain.spec.inputs, domain.max_score
        (15, 1.0)
    """

    #: The number of agents. They may occupy at most half of the cells.
    agents: Annotated[Count, Field(le=1000)] = 2
    #: The maximum number of foods. As in `lbforaging`, a food for which no valid cell is found is omitted.
    foods: Annotated[Count, Field(le=200)] = 2
    #: The side length of the board, in cells.
    size: Annotated[Count, Field(ge=3, le=1000)] = 8
    #: Whether each food's level is the sum of the three lowest agent levels. Otherwise it is sampled uniformly from
    #: 1 to that sum.
    cooperative: bool = False
    #: The radius of an agent's square observation window, in cells. With `None` it observes the entire board.
    sight: Count | None = None
    #: Each agent's level is sampled uniformly from 1 to `max_level`.
    max_level: Annotated[Count, Field(le=1000)] = 2
    #: The maximum number of steps. As in `lbforaging`, reaching it is a termination and not a truncation.
    steps: Count = 50

    @model_validator(mode="after")
    def _check_agent_density(self) -> Self:
        if self.agents > (maximum := self.size**2 // 2):
            expected = f"at most {maximum}, half of the cells of a board of size {self.size}"
            raise ValueError(format_mismatch("agents", expected, self.agents))
        return self

    def _make_entity_layout(self) -> EntityLayout:
        """Return the layout, with the row as x and the column as y. The agent's own slot follows those of the foods."""
        agent_start = 3 * self.foods
        foods = EntityGroup(name="food", start=0, count=self.foods, stride=3, features=(2,), presence=2)
        return EntityLayout(
            groups=(foods, foods.replace(name="agent", start=agent_start + 3, count=self.agents - 1)),
            scalars=(agent_start + 2,),
            origin=agent_start,
            directions=((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)),
        )

    @cached_property
    def spec(self) -> Spec:
        # Networks scale two cells to 1 on any board, so that they can distinguish adjacent cells.
        centre = min(self.sight or self.size, (self.size - 1) / 2)
        position_range = centre - 2, centre + 2
        is_fully_observable = self.sight is None or self.sight >= self.size - 1
        frame = "on the board" if is_fully_observable else f"in a window of radius {self.sight}"
        return Spec(
            agents=self.agents,
            passive=self.foods,
            steps=self.steps,
            inputs=3 * (self.foods + self.agents),
            outputs=len(ACTIONS),
            discrete=True,
            stochastic=True,
            varied=True,
            input_ranges=(position_range, position_range, (0, 2 * self.max_level)) * (self.foods + self.agents),
            observation_encoding=f"row, column and level of the foods and then the agents, {frame}",
            entities=self._make_entity_layout(),
            sparse=True,
            interchangeable=True,
            scores_positions=False,
            metrics=("success", "steps"),
        )

    @property
    def max_score(self) -> float:
        """G if all foods are collected."""
        return self._compute_weighted_bound([1.0])

    def world(self, seed: int) -> ForagingWorld:
        board = Board(self.size, self.agents, self.max_level, self.cooperative)
        return ForagingWorld(board, min(self.sight or self.size, self.size), np.zeros(self.foods, np.int64))

    def state(self) -> ForagingState:
        bodies = lanes.zeros(self.agents + self.foods, LOADING + 1)
        return ForagingState(bodies, lanes.zeros(1), lanes.zeros(self.agents, 2))

    def compute_sight_lines(self, agents: lanes.Floats, offsets: lanes.Floats) -> lanes.Floats:
        """Swap the axes, since the board is drawn with its rows along y. See `Domain.compute_sight_lines`."""
        return super().compute_sight_lines(agents, offsets)[..., ::-1]

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.foraging.drawing import draw_board

        draw_board(axes, scene, self.agents, self.size)
