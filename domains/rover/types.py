"""The settings of agent types and POI types."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from domains.settings import Count, NonNegative, Point, Positive, Settings
from domains.validation import format_mismatch

#: A rectangle: its lower left and upper right corner.
Region = tuple[Point, Point]
Name = Annotated[str, Field(min_length=1, max_length=100)]


def _check_region(name: str, region: Region | None) -> None:
    if region and (region[0][0] > region[1][0] or region[0][1] > region[1][1]):
        raise ValueError(format_mismatch(name, "(lower left corner, upper right corner)", region))


class AgentType(Settings):
    """A group of identical agents in a `RoverDomain`. Every agent has one sensor ring for each type.

    Raises:
        ValueError: If a setting is invalid.

    Example:
        >>> from domains import AgentType, RoverDomain
        >>> RoverDomain(agent_types=[AgentType("digger", 2), AgentType("drone", 1, speed=1.5)]).spec.types
        ('digger', 'digger', 'drone')
    """

    positional: ClassVar = ("name", "count")
    #: The type's name, which must be unique among the agent types.
    name: Name
    #: The number of agents.
    count: Annotated[Count, Field(le=10_000)]
    #: The maximum displacement per step along each axis.
    speed: Positive = 1.0
    #: The maximum sensing distance. `None` uses the domain's `sensing_range`.
    sensing_range: Positive | None = None
    #: The lower left and upper right corner of the start region. `None` is the 3 x 3 square at the map's centre.
    start: Region | None = None
    #: Whether these agents count as observers of POIs. Those that do not are scouts, which influence the others.
    scores: bool = True
    #: Whether these agents also sense the domain's `hidden_pois`.
    senses_hidden: bool = False

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        _check_region("start", self.start)
        return self


class PoiType(Settings):
    """A group of POIs with the same rules in a `RoverDomain`. Every agent has one sensor ring for each type.

    Raises:
        ValueError: If a setting is invalid.

    Example:
        >>> from domains import PoiType, RoverDomain
        >>> RoverDomain(poi_types=[PoiType("key", 1), PoiType("door", 2, after="key")]).poi_names
        ('key', 'door', 'door')
    """

    positional: ClassVar = ("name", "count")
    #: The type's name, which must be unique among the POI types.
    name: Name
    #: The number of POIs.
    count: Annotated[Count, Field(le=100_000)]
    #: The types of the agents that must observe a POI simultaneously, such as `("digger", "digger", "drone")`. If
    #: empty, any `coupling` scoring agents suffice.
    needs: Annotated[tuple[Name, ...], Field(max_length=500)] = ()
    #: The name of a preceding POI type. These POIs count only in the steps after a POI of that type has counted.
    after: Name | None = None
    #: The (low, high) of the uniform distribution of the POIs' values.
    values: tuple[NonNegative, NonNegative] = (1.0, 10.0)
    #: The lower left and upper right corner of the region in which positions are sampled. `None` is the map without a
    #: central disc of radius 0.27 · `size`.
    region: Region | None = None
    #: The distance that each POI moves per step, in a random direction. Walls reflect it.
    speed: NonNegative = 0.0
    #: The first and last step, counted from 1, in which these POIs are sensed and count. `None` is all steps.
    during: tuple[Count, Count] | None = None

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        _check_region("region", self.region)
        for name, limits in {"values": self.values, "during": self.during}.items():
            if limits and limits[0] > limits[1]:
                raise ValueError(format_mismatch(name, "(low, high) with low <= high", limits))
        return self
