"""The settings of the leader-follower domain."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from domains import lanes
from domains.contract import Potential
from domains.leader_follower.boids import allocate_boid_state
from domains.leader_follower.kernels import BOID_DRIVE, NAVIGATION_INPUT_COUNT, SwarmState, SwarmWorld
from domains.leader_follower.observers import ENTITY_SCALE, EntityObserver, SectorObserver, list_sensed_groups
from domains.leader_follower.potentials import EscortPotential, FollowerPotential
from domains.parts.pois.scoring import allocate_poi_state
from domains.parts.pois.settings import PoiDomain
from domains.parts.robots.motion import TURN_RATE
from domains.parts.robots.settings import make_start_ranges
from domains.scene import Scene
from domains.settings import Count, Positive
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LANE_WIDTH = 10.0
#: The coordinates in this module are for a map of this side, and are scaled to the domain's `size`.
_DEFAULT_SIZE = 100.0
_NORTH_HEADING_RANGE = (np.pi / 2, np.pi / 2)


class LeaderFollower(PoiDomain):
    """Learning leaders steer followers, which are boids, to POIs. Only followers score, by the rover domain's rules.

    A leader senses POIs and boids in sectors that rotate with it. Its action is a turn rate and a speed.

    Raises:
        ValueError: If a setting is invalid, conflicts with another or has no effect.

    Example:
        >>> from domains import LeaderFollower
        >>> domain = LeaderFollower(layout="lanes", leaders=3)
        >>> domain.followers, domain.pois, domain.sides
        (3, 3, (40.0, 40.0))
    """

    #: `"scattered"`: the swarm starts spread along the south of the map, and the POIs are in the northern half.
    #: `"lanes"`: each leader has its own follower and POI on a straight line; the default is then 50 steps.
    #: `"clustered"`: all start at the centre, and must split among four surrounding POIs of coupling 3.
    layout: Literal["scattered", "lanes", "clustered"] = "scattered"
    #: The number of leaders, which are the agents.
    leaders: Annotated[Count, Field(le=10_000)] = 5
    #: The number of followers. The lanes layout has one per leader.
    followers: Annotated[Count, Field(le=10_000)] = 15
    #: The side of the square map. It does not apply to the lanes layout.
    size: Annotated[float, Field(ge=10, le=10_000)] = _DEFAULT_SIZE
    #: The number of steps per episode.
    steps: Count = 200
    #: The observation radius: one value, or one per POI. `None` is unlimited.
    radius: Positive | tuple[Positive, ...] | None = None
    #: Whether a POI contributes its best step, the final step, or the sum over steps.
    timing: Literal["best", "final", "sum"] = "final"
    #: The followers' maximum speed, as a fraction of the leaders'.
    follower_speed: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: The approximate initial distance between neighbouring bodies in the clustered layout.
    spacing: Positive = 3.0
    #: Whether leader k also observes the offset to POI k mod `pois`, its own speed, and the offsets to the nearest
    #: follower and to the nearest one that has no nearer leader within `influence_radius`.
    navigation: bool = False
    #: Whether entity sensors report each follower's velocity: along the leader's heading, and away from the leader.
    sense_velocity: bool = False

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, settings: dict[str, Any]) -> dict[str, Any]:
        leaders, layout = settings.get("leaders", 5), settings.get("layout")
        defaults: dict[str, Any] = {"pois": 5}
        if layout == "lanes":
            defaults = {"followers": leaders, "pois": leaders, "steps": 50}
        elif layout == "clustered":
            defaults = {"pois": 4, "coupling": 3}
        return defaults | cls._infer_poi_count(settings)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.layout == "lanes" and not self.leaders == self.followers == self.pois:
            raise ValueError(
                f"followers and pois must equal leaders={self.leaders} in the lanes layout; "
                f"got followers={self.followers}, pois={self.pois}"
            )
        if self.navigation and self.sensors == "entities":
            raise ValueError("navigation must be False with sensors='entities', which assigns no POIs; got True")
        self._check_coupling(self.followers, "followers")
        self._check_positions(self.sides, "poi_positions")
        self._check_start_ranges(self._make_start_ranges())
        return self

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect, each mapped to the condition that disables it."""
        unused = super().unused()
        if self.layout == "lanes":
            unused |= {"randomize": "in the lanes layout, which is deterministic", "size": "in the lanes layout"}
        if self.layout != "clustered":
            unused["spacing"] = f"in the {self.layout} layout"
        if self.sensors == "sectors":
            unused["sense_velocity"] = "with sensors='sectors'"
        return unused

    @property
    def sides(self) -> tuple[float, float]:
        """The width and height of the map."""
        if self.layout == "lanes":
            return _LANE_WIDTH * (self.leaders + 1), 4 * _LANE_WIDTH
        return self.size, self.size

    def _make_lane_positions(self, row: int) -> Any:
        """Return (leaders, 2): one position per lane, at a height of `row` lane widths."""
        return _LANE_WIDTH * np.column_stack([np.arange(1, self.leaders + 1), np.full(self.leaders, row)])

    def _make_start_ranges(self) -> lanes.Floats:
        body_count = self.leaders + self.followers
        if self.layout == "lanes":
            positions = [self._make_lane_positions(1), self._make_lane_positions(2)]
            return make_start_ranges(body_count, None, _NORTH_HEADING_RANGE, positions)
        if self.layout == "scattered":
            region = np.multiply([(10, 90), (10, 30)], self.size / _DEFAULT_SIZE)
            return make_start_ranges(body_count, region, _NORTH_HEADING_RANGE)
        half_side = min(self.spacing / 2 * np.sqrt(body_count), self.size / 2)
        return make_start_ranges(body_count, [self.size / 2 - half_side, self.size / 2 + half_side])

    def _make_poi_region(self) -> Any:
        if self.layout == "lanes":
            return self._make_lane_positions(3)[..., None]
        if self.layout == "scattered":
            return np.multiply([(10, 90), (48, 88)], self.size / _DEFAULT_SIZE)
        angles = 2 * np.pi * (np.arange(self.pois) + 0.5) / self.pois
        centres = _DEFAULT_SIZE / 2 + 30 * np.column_stack([np.cos(angles), np.sin(angles)])
        return (centres[..., None] + [-5, 5]) * (self.size / _DEFAULT_SIZE)

    @property
    def spec(self) -> Spec:
        """The domain's sizes and traits."""
        rings = ("POI", "boid", "obstacle") if self.obstacles else ("POI", "boid")
        inputs = f"{self.sectors} sectors of scaled inverse-square density in the body frame; rings: {', '.join(rings)}"
        if self.navigation:
            inputs += "; navigation inputs"
        spec = Spec(
            agents=self.leaders,
            steps=self.steps,
            inputs=self.sectors * len(rings) + NAVIGATION_INPUT_COUNT * self.navigation,
            outputs=2,
            stochastic=self._has_noise or (self.randomize and self.layout != "lanes"),
            varied=self.randomize,
            wide_inputs=True,
            direct=False,
            sensed=rings,
            observation_encoding=self._describe_encoding(inputs, BOID_DRIVE),
            influencers=range(self.leaders),
            influenced=range(self.leaders, self.leaders + self.followers),
            metrics=("share", "served") if self.last_steps else ("share",),
        )
        if self.sensors == "sectors":
            return spec
        return dataclasses.replace(
            spec, **self._describe_entities(list_sensed_groups(self), BOID_DRIVE, ENTITY_SCALE, 0)
        )

    def world(self, seed: int) -> SwarmWorld:
        """Build the domain's kernels.

        Args:
            seed: The trial's seed, which determines the layout if `layout_seed` is `"trial"`.

        Returns:
            The world.
        """
        return SwarmWorld(
            leaders=self.leaders,
            influence_radius=self.influence_radius,
            navigation=self.navigation,
            starts=self._make_start_ranges(),
            layout=self._make_layout(seed, self._make_poi_region(), exclusion_radius=0.0, value_range=(1.0, 1.0)),
            rules=self._make_poi_rules(first_body=self.leaders),
            sensors=self._make_sensors(uses_body_frame=True),
            drive=self._make_drive(BOID_DRIVE),
            follower_drive=BOID_DRIVE._replace(max_speed=self.follower_speed * BOID_DRIVE.max_speed),
            terrain=self._make_terrain([(0, side) for side in self.sides]),
            observer=SectorObserver()
            if self.sensors == "sectors"
            else EntityObserver(self._make_entity_sensors(True), self.sense_velocity),
        )

    def state(self) -> SwarmState:
        """Return new zero-filled state arrays."""
        body_count = self.leaders + self.followers
        return SwarmState(
            bodies=lanes.zeros(body_count, TURN_RATE + 1),
            pois=allocate_poi_state(self.pois, self.followers, self.largest_coupling, self.steps),
            boids=allocate_boid_state(body_count),
            leader_distances=lanes.zeros(body_count),
            entity_buffers=self._allocate_entity_buffers(self.leaders, list_sensed_groups(self)),
        )

    def potentials(self, seed: int) -> dict[str, Callable[[], Potential]]:
        """List the named potentials for `PBRS`.

        Args:
            seed: The trial's seed. These potentials do not depend on it.

        Returns:
            A factory for each of "follower" (the default) and "escort".
        """
        return {
            "follower": lambda: FollowerPotential(self._make_sensors(uses_body_frame=True).squared_range),
            "escort": lambda: EscortPotential(self.sides[1] / 2),
        }

    def draw(self, axes: "Axes", scene: Scene) -> None:
        """Draw the POIs, the obstacles, the bodies' paths and the leaders' current influence.

        Args:
            axes: The Matplotlib axes to draw on.
            scene: The episode up to the current step.
        """
        from domains.leader_follower.drawing import draw_swarm

        draw_swarm(self, axes, scene, self.sides)
