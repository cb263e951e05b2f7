"""The settings of the robot model: drive, noise, sensing range and obstacles."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from domains.contract import Domain, DomainError
from domains.entities import EntityLayout
from domains.lanes import Floats, zeros
from domains.parts.robots.entity_sensors import (
    EntitySensors,
    SensedGroup,
    allocate_entity_buffers,
    lay_out_groups,
)
from domains.parts.robots.motion import BODY_STEP, DIFFERENTIAL, HEADING, UNICYCLE, WORLD_STEP, Drive, Terrain
from domains.parts.robots.sensors import UNLIMITED, Sensors
from domains.settings import Count, NonNegative, Number, Positive

#: Up to this magnitude, float32 resolves coordinates to 1/500 of a rover's step.
MAX_COORDINATE = 32_768
#: These strings are part of `Spec.observation_encoding`, which saved teams store: a change invalidates those teams.
_ACTION_ENCODINGS = {
    WORLD_STEP: "steps along x and y",
    BODY_STEP: "steps forward and left",
    UNICYCLE: "turn rate and speed",
    DIFFERENTIAL: "wheel speeds",
}
#: `EntityLayout.directions` of the two actions. Turning left, or a faster right wheel, moves a robot to the left.
_ACTION_DIRECTIONS = {
    WORLD_STEP: ((1, 0), (0, 1)),
    BODY_STEP: ((1, 0), (0, 1)),
    UNICYCLE: ((0, 1), (1, 0)),
    DIFFERENTIAL: ((1, -1), (1, 1)),
}


def check_coordinates(name: str, coordinates: Any) -> None:
    """Raise `ValueError` if the magnitude of any of `coordinates` exceeds `MAX_COORDINATE`."""
    if (magnitude := np.max(np.abs(coordinates), initial=0)) > MAX_COORDINATE:
        raise ValueError(
            f"{name} must be at most {MAX_COORDINATE:,} in magnitude, beyond which float32 is too coarse for steps of "
            f"about 1; got {magnitude:g}. Subtract an origin from all coordinates, or use larger units"
        )


class RobotDomain(Domain):
    """The base class of domains whose agents are robots on a plane."""

    #: The drive model. With `"differential"`, the two actions are the speeds of the left and right wheel, and the
    #: sensors rotate with the robot.
    motion: Literal["ideal", "differential"] = "ideal"
    #: The maximum change of a wheel's speed per step, as a fraction of the maximum speed.
    wheel_acceleration: Positive = 0.25
    #: The distance between the wheels, in units of one step at maximum speed.
    wheel_base: Annotated[float, Field(ge=0.1, le=1e6)] = 4.0
    #: The standard deviation of each reading's relative error.
    sensor_noise: NonNegative = 0.0
    #: The standard deviation of the Gaussian noise added to each action.
    actuator_noise: NonNegative = 0.0
    #: The maximum distance at which an agent senses anything. `None` is unlimited.
    sensing_range: Positive | None = None
    #: The sensor model. `"sectors"` is the domain's standard one. With `"entities"`, an agent senses the offsets to the
    #: nearest members of each group, the domain declares an `EntityLayout`, and `CCEA` uses `Attention`.
    sensors: Literal["sectors", "entities"] = "sectors"
    #: With `sensors="entities"`, the maximum number of entities that an agent senses per group.
    max_entities: Annotated[Count, Field(le=1000)] = 8
    #: The number of sectors in each sensor ring, which covers 360° around the agent.
    sectors: Annotated[Count, Field(le=360)] = 4
    #: Discs, each (x, y, radius), that block all bodies. Agents sense them in an additional ring or group.
    obstacles: tuple[tuple[Number, Number, Positive], ...] = ()

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect, each mapped to the condition that disables it."""
        names = ("wheel_acceleration", "wheel_base") if self.motion == "ideal" else ()
        reasons = dict.fromkeys(names, "with ideal motion")
        return reasons | {"max_entities" if self.sensors == "sectors" else "sectors": f"with sensors={self.sensors!r}"}

    def compute_sight_lines(self, agents: Floats, offsets: Floats) -> Floats:
        """Rotate `offsets` by the agents' headings, if sensors turn with them. See `Domain.compute_sight_lines`."""
        world: Any = self.world(0)
        if world.sensors.uses_body_frame:
            cosine, sine = np.cos(agents[:, None, HEADING]), np.sin(agents[:, None, HEADING])
            x, y = offsets[..., 0], offsets[..., 1]
            offsets = np.stack([x * cosine - y * sine, x * sine + y * cosine], -1)
        return super().compute_sight_lines(agents, offsets)

    @property
    def _has_noise(self) -> bool:
        return bool(self.sensor_noise or self.actuator_noise)

    def _make_sensors(self, uses_body_frame: bool) -> Sensors:
        squared_range = UNLIMITED if self.sensing_range is None else self.sensing_range**2
        return Sensors(self.sectors, squared_range, uses_body_frame or self.motion == "differential", self.sensor_noise)

    def _make_entity_sensors(self, uses_body_frame: bool) -> EntitySensors:
        self._check_added_inputs()
        sensors = self._make_sensors(uses_body_frame)
        return EntitySensors(self.max_entities, sensors.squared_range, sensors.uses_body_frame)

    def _check_added_inputs(self) -> None:
        """Raise `DomainError` if a subclass appends inputs that its layout omits, which `Attention` would ignore."""
        spec = self.spec
        read_count = spec.entities.count_required_inputs() if isinstance(spec.entities, EntityLayout) else spec.inputs
        if read_count < spec.inputs:
            raise DomainError(
                f"{type(self).__name__} has {spec.inputs} inputs, but its EntityLayout reads only the first "
                f"{read_count}. In spec, take layout = super().spec.entities and add the others, as in "
                f"entities=layout.replace(scalars=(*layout.scalars, {read_count})); or set entities=None"
            )

    def _allocate_entity_buffers(self, agent_count: int, groups: list[SensedGroup]) -> Any:
        """Return `EntityBuffers`, or one empty array with sector sensors: each array adds to the cost of a call."""
        return (
            allocate_entity_buffers(agent_count, groups, self.max_entities) if self.sensors == "entities" else zeros(0)
        )

    def _describe_entities(
        self, groups: list[SensedGroup], ideal_drive: Drive, scale: float, vector_count: int, messages: int = 0
    ) -> dict[str, Any]:
        """Return the `Spec` fields of `sensors="entities"`.

        A robot that must turn first observes its forward axis and its speed. Then come `vector_count` further vectors,
        and then `groups`. `messages` outputs follow the two that move the robot.
        """
        mode = self._make_drive(ideal_drive).mode
        must_turn = mode in (UNICYCLE, DIFFERENTIAL)
        start = 3 * must_turn
        group_layouts, input_count = lay_out_groups(groups, self.max_entities, start + 2 * vector_count)
        layout = EntityLayout(
            groups=tuple(group_layouts),
            scalars=(2,) * must_turn,
            vectors=(0,) * must_turn + tuple(range(start, start + 2 * vector_count, 2)),
            scale=scale,
            directions=_ACTION_DIRECTIONS[mode] + ((0, 0),) * messages,
        )
        encoding = self._describe_encoding(f"entities: {', '.join(group.name for group in groups)}", ideal_drive)
        return {"inputs": input_count, "entities": layout, "observation_encoding": encoding, "wide_inputs": False}

    def _make_drive(self, ideal_drive: Drive) -> Drive:
        """Return `ideal_drive`, or a differential drive of the same maximum speed, with the actuator noise."""
        if self.motion == "ideal":
            return ideal_drive._replace(noise=self.actuator_noise)
        speed = ideal_drive.max_speed
        return Drive(DIFFERENTIAL, speed, self.wheel_acceleration * speed, 2 / self.wheel_base, self.actuator_noise)

    def _make_terrain(self, bounds: Any) -> Terrain:
        return Terrain(np.array(bounds, np.float32), np.array(self.obstacles, np.float32).reshape(-1, 3))

    def _describe_encoding(self, inputs: str, ideal_drive: Drive) -> str:
        """Return a `Spec.observation_encoding`: the description `inputs`, and the meaning of the actions."""
        return f"{inputs}; actions: {_ACTION_ENCODINGS[self._make_drive(ideal_drive).mode]}"

    def _check_start_ranges(self, start_ranges: Floats) -> None:
        """Raise `ValueError` if obstacles cover a fixed start position, or more than half of a start region."""
        if not self.obstacles:
            return
        check_coordinates("obstacles", self.obstacles)
        grid = np.linspace(0, 1, 16)
        for (left, right), (bottom, top) in np.unique(start_ranges[:, :2], axis=0):
            x, y = np.meshgrid(left + (right - left) * grid, bottom + (top - bottom) * grid)
            if np.any([np.hypot(x - ox, y - oy) < radius for ox, oy, radius in self.obstacles], 0).mean() > 0.5:
                corner = f"({left:g}, {bottom:g})"
                is_point = (left, bottom) == (right, top)
                area = corner if is_point else f"over half of the region from {corner} to ({right:g}, {top:g})"
                raise ValueError(f"bodies must not start inside obstacles; got obstacles that cover {area}")


def make_start_ranges(
    body_count: int, region: Any, heading_range: tuple[float, float] = (-np.pi, np.pi), positions: Any = None
) -> Floats:
    """Return the (low, high) of x, y and heading, (body_count, 3, 2), for starts in `region` or at `positions`."""
    ranges = np.empty((body_count, 3, 2), np.float32)
    ranges[:, :2] = region if positions is None else np.reshape(positions, (body_count, 2, 1))
    ranges[:, 2] = heading_range
    return ranges
