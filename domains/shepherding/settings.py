"""The settings of the shepherding domain."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from domains import lanes
from domains.contract import Potential
from domains.parts.plans import estimate_controller_potential
from domains.parts.robots.motion import BODY_STEP, TURN_RATE, Drive
from domains.parts.robots.settings import RobotDomain, check_coordinates, make_start_ranges
from domains.scene import Scene
from domains.settings import Count, NonNegativeInteger, Point, Positive
from domains.shepherding.kernels import OBJECTIVES, HerdState, HerdWorld
from domains.shepherding.observers import (
    BASE_INPUT_COUNT,
    DISTANCE_UNIT,
    FLOCK_VECTOR_COUNT,
    EntityObserver,
    PerceptObserver,
    list_sensed_groups,
)
from domains.shepherding.percepts import PERCEPT_COUNT, PERCEPT_NAMES
from domains.shepherding.potentials import (
    STATE_BINS,
    BehindPotential,
    GatheredPotential,
    RolePotential,
    StateAbstraction,
)
from domains.shepherding.sheep import DOG_DETECTION_RADIUS, SEPARATION_RADIUS, Flock, allocate_flock_state
from domains.shepherding.teams import CollectAndDrive
from domains.spec import Spec
from domains.validation import format_mismatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_IDEAL_DRIVE = Drive(BODY_STEP, max_speed=1.5, max_acceleration=0.0, max_turn_rate=0.0, noise=0.0)
#: The controller whose rollouts define the plan-based potentials.
_PLAN_CONTROLLER = CollectAndDrive(clearance=30.0)


class Shepherding(RobotDomain):
    """Dogs herd sheep to a goal, in the model of Strömbom et al. (2014). An episode terminates on success.

    Sheep start in the upper right quarter of the field, and dogs in the lower left. The field has no walls. A dog's
    action is a displacement of length up to 1.5, forward and to the left.

    Raises:
        ValueError: If a setting is invalid, conflicts with another or has no effect.

    Example:
        >>> from domains import Shepherding
        >>> spec = Shepherding(dogs=2, sheep=20).spec
        >>> spec.agents, spec.inputs, spec.metrics
        (2, 11, ('success', 'steps'))
    """

    #: The number of dogs, which are the agents.
    dogs: Annotated[Count, Field(le=1000)] = 3
    #: The number of sheep.
    sheep: Annotated[Count, Field(le=10_000)] = 50
    #: The number of nearest sheep towards whose centre a fleeing sheep moves. `None` is all others.
    neighbours: NonNegativeInteger | None = None
    #: The (x, y) of each goal. With several, the flock must be split, and dog k is assigned goal k mod their number.
    goals: Annotated[tuple[Point, ...], Field(min_length=1)] = ((0.0, 0.0),)
    #: The side of the square field in which the bodies start.
    size: Positive = 150.0
    #: The maximum number of steps per episode.
    steps: Count = 1000
    #: The definition of G. `"distance"` is size / (size + the sheep's mean distance to a goal). `"time"` is
    #: 2 − steps taken / `steps` after a success, and otherwise the same as `"distance"`. `"in_goal"` is the fraction
    #: of the sheep at a goal.
    objective: Literal["time", "distance", "in_goal"] = "time"

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.neighbours is not None and self.neighbours >= self.sheep:
            raise ValueError(format_mismatch("neighbours", f"less than sheep={self.sheep}", self.neighbours))
        if len(self.goals) > self.sheep or len(set(self.goals)) < len(self.goals):
            raise ValueError(format_mismatch("goals", f"at most sheep={self.sheep} distinct points", self.goals))
        for goal in self.goals:
            if any(np.hypot(goal[0] - x, goal[1] - y) < radius for x, y, radius in self.obstacles):
                raise ValueError(format_mismatch("goals", "outside all obstacles", goal))
        check_coordinates("size", self.size)
        check_coordinates("goals", self.goals)
        self._check_start_ranges(self._make_start_ranges())
        return self

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect, each mapped to the condition that disables it."""
        return super().unused() | ({} if self.obstacles else {"sectors": "without obstacles"})

    def _make_start_ranges(self) -> lanes.Floats:
        middle = self.size / 2
        dog_ranges = make_start_ranges(self.dogs, (0, middle))
        return np.concatenate([dog_ranges, make_start_ranges(self.sheep, (middle, self.size))])

    @property
    def spec(self) -> Spec:
        """The domain's sizes and traits."""
        inputs = f"5 herding vectors in the {'flock-facing' if self.motion == 'ideal' else 'body'} frame, goal distance"
        if self.obstacles:
            inputs += f", {self.sectors} sectors of inverse-square obstacle density"
        spec = Spec(
            agents=self.dogs,
            steps=self.steps,
            inputs=BASE_INPUT_COUNT + self.sectors * bool(self.obstacles),
            outputs=2,
            stochastic=True,  # but not `varied`: the field and the goals are the same in each episode
            direct=False,
            sensed=(*PERCEPT_NAMES, "goal distance", *(["obstacle"] if self.obstacles else [])),
            observation_encoding=self._describe_encoding(inputs, _IDEAL_DRIVE),
            metrics=("success", "steps"),
        )
        if self.sensors == "sectors":
            return spec
        fields = self._describe_entities(list_sensed_groups(self), _IDEAL_DRIVE, DISTANCE_UNIT, FLOCK_VECTOR_COUNT)
        return dataclasses.replace(spec, **fields)

    def world(self, seed: int) -> HerdWorld:
        """Build the domain's kernels.

        Args:
            seed: The trial's seed. The world does not depend on it, since each episode samples its own start.

        Returns:
            The world.
        """
        return HerdWorld(
            dogs=self.dogs,
            size=self.size,
            steps=self.steps,
            objective=OBJECTIVES.index(self.objective),
            gathered_radius=SEPARATION_RADIUS * self.sheep ** (2 / 3),
            goals=np.array(self.goals, np.float32),
            starts=self._make_start_ranges(),
            flock=Flock(self.sheep - 1 if self.neighbours is None else self.neighbours),
            sensors=self._make_sensors(uses_body_frame=True),
            drive=self._make_drive(_IDEAL_DRIVE),
            terrain=self._make_terrain([(-np.inf, np.inf)] * 2),
            observer=PerceptObserver()
            if self.sensors == "sectors"
            else EntityObserver(self._make_entity_sensors(True)),
        )

    def state(self) -> HerdState:
        """Return new zero-filled state arrays."""
        return HerdState(
            bodies=lanes.zeros(self.dogs + self.sheep, TURN_RATE + 1),
            flock=allocate_flock_state(self.sheep, self.neighbours or 0),
            percepts=lanes.zeros(self.dogs, PERCEPT_COUNT),
            obstacle_readings=lanes.zeros(self.dogs, self.sectors * bool(self.obstacles)),
            sheep_scratch=lanes.zeros(self.sheep),
            entity_buffers=self._allocate_entity_buffers(self.dogs, list_sensed_groups(self)),
        )

    def potentials(self, seed: int) -> dict[str, Callable[[], Potential]]:
        """List the named potentials for `PBRS`.

        Args:
            seed: The seed of the rollouts from which the plans are estimated.

        Returns:
            A factory for each of "behind" (the default), "roles", "gathered", "plan" and "probable_plan".
        """
        abstraction = StateAbstraction(DOG_DETECTION_RADIUS / 4)
        make_plan = partial(estimate_controller_potential, self, _PLAN_CONTROLLER, abstraction, STATE_BINS, seed)
        return {
            "behind": lambda: BehindPotential(DOG_DETECTION_RADIUS / 2),
            "roles": lambda: RolePotential(DOG_DETECTION_RADIUS / 2),
            "gathered": lambda: GatheredPotential(SEPARATION_RADIUS * self.sheep**0.5),
            "plan": partial(make_plan, probabilistic=False),
            "probable_plan": partial(make_plan, probabilistic=True),
        }

    def draw(self, axes: "Axes", scene: Scene) -> None:
        """Draw the goals, the obstacles, the sheep and the dogs' paths.

        Args:
            axes: The Matplotlib axes to draw on.
            scene: The episode up to the current step.
        """
        from domains.shepherding.drawing import draw_herd

        draw_herd(self.world(0), axes, scene)
