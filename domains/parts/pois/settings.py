"""The settings shared by all domains with POIs."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from domains.engine.streams import get_layout_key
from domains.lanes import Floats, LaneArray
from domains.parts.pois.layout import VALUE_ROW, PoiLayout, sample_poi_value
from domains.parts.pois.scoring import ALL_STEPS, RULES, TIMINGS, PoiRules
from domains.parts.robots.sensors import UNLIMITED
from domains.parts.robots.settings import RobotDomain, check_coordinates
from domains.settings import Count, Integer, NonNegative, Point, Positive
from domains.validation import format_mismatch

Coupling = Annotated[Count, Field(le=500)]


class PoiDomain(RobotDomain):
    """The base class of domains that are scored by observing points of interest (POIs).

    A POI counts in a step if its `coupling` nearest scoring bodies are all within `radius` of it.
    """

    #: The number of POIs. If omitted, it is the length of any setting that has one entry per POI.
    pois: Annotated[Count, Field(le=100_000)] = 10
    #: The number of bodies that must observe a POI simultaneously: one value, or one per POI.
    coupling: Coupling | tuple[Coupling, ...] = 1
    #: The observation radius: one value, or one per POI. `None` is unlimited.
    radius: Positive | tuple[Positive, ...] | None = 4.0
    #: The (x, y) of each POI. `None` samples them.
    poi_positions: tuple[Point, ...] | None = None
    #: The value of each POI. `None` uses the domain's default distribution.
    poi_values: tuple[NonNegative, ...] | None = None
    #: What a POI of value V and coupling c earns in a step, with the observers' distances dᵢ clamped to at least 1:
    #: V / mean(dᵢ), V / min(dᵢ)², c · V / Π dᵢ, or V.
    poi_score: Literal["mean_distance", "nearest_squared", "product", "binary"] = "mean_distance"
    #: Whether a POI contributes its best step, the final step, or the sum over steps.
    timing: Literal["best", "final", "sum"] = "best"
    #: The number of final steps that are scored. `None` scores all. With `"sum"`, bodies must then arrive and stay.
    last_steps: Count | None = None
    #: The seed of the layout. `"trial"` uses the trial's seed, so that each trial has its own layout.
    layout_seed: Annotated[Integer, Field(ge=0, lt=2**63)] | Literal["trial"] = 0
    #: Whether to sample a new layout for each episode.
    randomize: bool = False
    #: The distance within which a scout influences a rover, and a leader a follower.
    influence_radius: Positive = 5.0

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return cls._infer_poi_count(settings)

    @classmethod
    def _infer_poi_count(cls, settings: dict[str, Any]) -> dict[str, Any]:
        lists = [settings[name] for name in cls._get_per_poi_settings() if isinstance(settings.get(name), tuple)]
        return {"pois": len(lists[0]), **settings} if lists else settings

    @model_validator(mode="after")
    def _check_per_poi_settings(self) -> Self:
        for name in self._get_per_poi_settings():
            if isinstance(entries := getattr(self, name), tuple) and len(entries) != self.pois:
                raise ValueError(f"{name} must have {self.pois} entries, one per POI; got {len(entries)}")
        return self

    @classmethod
    def _get_per_poi_settings(cls) -> tuple[str, ...]:
        return "poi_positions", "poi_values", "coupling", "radius"

    def _check_coupling(self, body_count: int, count_setting: str) -> None:
        if self.largest_coupling > body_count:
            expected = f"at most {count_setting}={body_count}, or the POI can never count"
            raise ValueError(format_mismatch("coupling", expected, self.largest_coupling))

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect, each mapped to the condition that disables it."""
        unused = super().unused()
        if self.randomize and self.layout_seed != "trial":
            unused["layout_seed"] = "with randomize=True"
        if self.timing == "final":
            unused["last_steps"] = "with timing='final'"
        return unused

    def _check_positions(self, sides: tuple[float, float], *setting_names: str) -> None:
        check_coordinates("size", sides)
        for name in setting_names:
            for point in getattr(self, name) or ():
                if not (0 <= point[0] <= sides[0] and 0 <= point[1] <= sides[1]):
                    raise ValueError(format_mismatch(name, f"inside the {sides[0]:g} x {sides[1]:g} map", point))

    def global_state(self, state: Any) -> tuple[LaneArray, ...]:
        """Return the inputs of a centralised critic.

        Args:
            state: The domain's current state.

        Returns:
            The bodies, the POI positions and the POI values.
        """
        return state.bodies, state.pois.positions, state.pois.values

    @property
    def largest_coupling(self) -> int:
        """The largest number of simultaneous observers that any POI requires."""
        return max(self.coupling) if isinstance(self.coupling, tuple) else self.coupling

    def _make_layout(self, seed: int, region: Any, exclusion_radius: Any, value_range: Any) -> PoiLayout:
        """Return the layout distribution. `poi_positions` and `poi_values` take precedence over the arguments.

        `region` is (X and Y, low and high). It, `exclusion_radius` and `value_range` may have a leading POI axis.
        """
        ranges: Floats = np.empty((self.pois, 3, 2), np.float32)
        ranges[:, :2] = region if self.poi_positions is None else np.array(self.poi_positions)[..., None]
        ranges[:, VALUE_ROW] = value_range if self.poi_values is None else np.array(self.poi_values)[:, None]
        key = get_layout_key(seed if self.layout_seed == "trial" else self.layout_seed)
        exclusion_radii = np.full(self.pois, exclusion_radius if self.poi_positions is None else 0.0, float)
        return PoiLayout(ranges, exclusion_radii, self.randomize, key)

    def _make_poi_rules(self, first_body: int, objectives: Any = 0) -> PoiRules:
        squared_radius = UNLIMITED if self.radius is None else np.square(self.radius)
        return PoiRules(
            coupling=np.full(self.pois, self.coupling, np.int64),
            squared_radius=np.full(self.pois, squared_radius, np.float32),
            objective=np.full(self.pois, objectives, np.int64),
            rule=RULES.index(self.poi_score),
            timing=TIMINGS.index(self.timing),
            last_steps=self.last_steps or ALL_STEPS,
            first_body=first_body,
        )

    @property
    def max_score(self) -> float:
        """An upper bound on G: the score if every POI is observed from distance 1 in every scored step."""
        world: Any = self.world(0)
        low, high = world.layout.ranges[:, VALUE_ROW].T
        layout_varies = self.randomize or self.layout_seed == "trial"
        values = high if layout_varies else sample_poi_value(world.layout.key, np.arange(self.pois), low, high)
        step_scores = values * (world.rules.coupling if self.poi_score == "product" else 1)
        step_count = min(self.spec.steps, self.last_steps or self.spec.steps) if self.timing == "sum" else 1
        return self._compute_weighted_bound((step_count * np.bincount(world.rules.objective, step_scores)).tolist())
