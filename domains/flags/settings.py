"""The settings of flag collection."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from domains import lanes
from domains.contract import Domain, Potential
from domains.flags.building import AGENT_COUNT, COLUMNS, FLAG_COUNT, MOVE_X, ROWS
from domains.flags.kernels import COLLECTED, REWARD_PER_FLAG, FlagState, FlagWorld
from domains.flags.plans import MAX_REWARD, make_abstract_mdp_potential, make_strips_potential
from domains.parts.spacing import make_spacing_potentials
from domains.scene import Scene
from domains.settings import Count
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FlagCollection(Domain):
    """Two agents collect six flags in a grid of six rooms.

    G is 100 per collected flag if both agents are at the exit, and else 0. An agent that reaches the exit stays there.

    Example:
        >>> from domains import FlagCollection
        >>> FlagCollection().max_score
        600.0
    """

    #: The number of steps after which an episode is truncated.
    steps: Count = 200

    @property
    def spec(self) -> Spec:
        cell_count = COLUMNS * ROWS
        return Spec(
            agents=AGENT_COUNT,
            steps=self.steps,
            inputs=2 + FLAG_COUNT,
            outputs=len(MOVE_X),
            discrete=True,
            observation_encoding="grid position and collected flags",
            scores_positions=False,
            open_ended=True,
            states=cell_count << FLAG_COUNT,
            # The state index is the cell index + cell_count · the team's flag bitmask.
            state_weights=(COLUMNS, cell_count, *(cell_count << flag for flag in range(FLAG_COUNT))),
            metrics=("flags", "steps"),
        )

    @property
    def max_score(self) -> float:
        """G if both agents reach the exit with all flags."""
        return self._compute_weighted_bound([MAX_REWARD])

    def world(self, seed: int) -> FlagWorld:
        return FlagWorld(REWARD_PER_FLAG)

    def state(self) -> FlagState:
        return FlagState(lanes.zeros(AGENT_COUNT, COLLECTED + 1))

    def potentials(self, seed: int) -> dict[str, Callable[[], Potential]]:
        """List the potentials.

        Args:
            seed: Unused, because the building is the same in all trials.

        Returns:
            Factories by name. `"abstract_mdp"` is the value of the room and the collected flags. `"joint_plan"` and
            `"individual_plans"` are the progress along STRIPS plans. `"together"` and `"spread"` depend on the
            distance between the agents.
        """
        return {
            "abstract_mdp": make_abstract_mdp_potential,
            "joint_plan": partial(make_strips_potential, joint=True),
            "individual_plans": partial(make_strips_potential, joint=False),
            **make_spacing_potentials(REWARD_PER_FLAG, ROWS),
        }

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.flags.drawing import draw_building

        draw_building(axes, scene)
