"""The settings of the assembly task."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from domains import lanes
from domains.assembly.geometry import PUSHES, RAY_COUNT, START, detect_contacts
from domains.assembly.kernels import METRICS, ON_OBSTACLE, SUCCESS, AssemblyState, AssemblyWorld
from domains.assembly.potentials import PosePotential
from domains.contract import Domain, FieldTerm, Host, Potential
from domains.scene import Scene
from domains.settings import Count, Number, Positive
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LAssembly(Domain):
    """Agents push a box across a walled field to a target box, so that the two form an L (Huang and Jin, 2022).

    An episode ends when the box first touches the target, a wall or an obstacle. G is the sum of the paper's rewards.

    Example:
        >>> from domains import LAssembly
        >>> domain = LAssembly(agents=3, obstacles=[(600, 650, 40)])
        >>> domain.spec.inputs, domain.spec.outputs
        (63, 6)
    """

    #: The number of agents.
    agents: Annotated[Count, Field(le=1000)] = 5
    #: The maximum number of steps in an episode.
    steps: Count = 200
    #: Circular obstacles, each as (x, y, radius) in pixels. The field is 1,000 pixels wide, and y points down.
    obstacles: tuple[tuple[Number, Number, Positive], ...] = ()
    #: `"pymunk"` is the rigid-body simulation, and `"kernel"` a compiled reimplementation that is much faster.
    physics: Literal["kernel", "pymunk"] = "kernel"
    #: The goal (α, β) in degrees: the box's angle to the vertical, and its bearing from the target. The default is
    #: the paper's, at which two corners touch; a flush L has β = 153.4 or 116.6.
    goal: tuple[Annotated[float, Field(ge=0, le=180)], Annotated[float, Field(ge=0, le=360)]] = (90.0, 135.0)

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        _, _, touches_obstacle = detect_contacts(self.world(0).obstacles, *START, 1.0, 0.0)
        if touches_obstacle:
            raise ValueError(f"obstacles must not touch the box at its start, {START}; got {self.obstacles}")
        return self

    @property
    def spec(self) -> Spec:
        return Spec(
            agents=self.agents,
            steps=self.steps,
            inputs=3 * RAY_COUNT + 3,
            outputs=len(PUSHES),
            discrete=True,
            direct=False,
            observation_encoding="rays from the box, and its velocity",
            scores_positions=False,
            hosted=self.physics == "pymunk",
            metrics=METRICS,
        )

    def world(self, seed: int) -> AssemblyWorld:
        ray_angles = 2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT
        rays = np.column_stack([np.cos(ray_angles), np.sin(ray_angles)]).round(7).astype(np.float32)
        obstacles = np.array(self.obstacles, np.float32).reshape(-1, 3)
        return AssemblyWorld(self.physics == "pymunk", self.goal, obstacles, rays)

    def state(self) -> AssemblyState:
        return AssemblyState(lanes.zeros(self.agents + 1, SUCCESS + 1), lanes.zeros(ON_OBSTACLE + 1))

    def host(self, state: AssemblyState, key: int, previous: object) -> Host:
        from domains.assembly.rigid_body import PymunkHost

        return PymunkHost(self.obstacles)

    def potentials(self, seed: int) -> dict[str, Callable[[], Potential]]:
        """List the potentials.

        Args:
            seed: Unused, because the field is the same in all trials.

        Returns:
            Factories by name. `"nearness"` decreases with the box's distance to the target, and `"pose"` also with
            the error of its angles.
        """
        return {"pose": lambda: PosePotential(angle_weight=0.25), "nearness": lambda: PosePotential(angle_weight=0.0)}

    def fields(self) -> dict[str, tuple[FieldTerm, ...]]:
        """List the shaping fields of Huang and Jin (2022).

        Returns:
            The factors of `"P0"` to `"P5"`. Of a `Field`'s two gradients, the first applies to α and the second to β.
        """
        alpha_wave = FieldTerm("alpha_error", None)
        alpha_cusp, beta_cusp = FieldTerm("alpha_error", 0), FieldTerm("beta_error", 1)
        return {
            "P0": (),
            "P1": (alpha_wave,),
            "P2": (alpha_wave, beta_cusp),
            "P3": (alpha_cusp, beta_cusp),
            "P4": (alpha_cusp,),
            "P5": (beta_cusp,),
        }

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.assembly.drawing import draw_assembly

        draw_assembly(axes, scene, self.obstacles)
