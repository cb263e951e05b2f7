"""Sector sensors. Each reads the density Σ value / max(d², 1) over the sources in its sector, at distances d.

A ring is one full circle of sectors. They are numbered counter-clockwise from +x, or from the agent's heading: with
four, north-east, north-west, south-west and south-east.
"""

from typing import NamedTuple

from domains.contract import Tick, X, Y
from domains.lanes import (
    PI,
    LaneArray,
    Lanes,
    any_lane,
    atan2,
    cos,
    floor,
    fma,
    formula,
    kernel,
    length,
    sin,
    spread,
    squared_length,
    unsigned,
    where,
)
from domains.parts.robots.motion import HEADING, RADIUS, SENSOR_NOISE_COUNTER, Terrain, rotate

#: The squared range that represents no limit.
UNLIMITED = 1e30


@formula
def _compute_density(dx: Lanes, dy: Lanes, value: Lanes) -> Lanes:
    squared_distance = squared_length(dx, dy)
    return value / where(squared_distance > 1.0, squared_distance, 1.0)


@formula
def _split_by_direction(dx: Lanes, dy: Lanes, density: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the factors (north, south, east, west). A quadrant receives the product of its two factors."""
    south, west = dy < 0.0, dx < 0.0
    return where(south, 0.0, density), where(south, density, 0.0), where(west, 0.0, 1.0), where(west, 1.0, 0.0)


@kernel(inline=True)
def _add_to_quadrants(
    totals: tuple[Lanes, ...], north: Lanes, south: Lanes, east: Lanes, west: Lanes
) -> tuple[Lanes, ...]:
    return (
        fma(north, east, totals[0]),
        fma(north, west, totals[1]),
        fma(south, west, totals[2]),
        fma(south, east, totals[3]),
    )


@kernel(inline=True)
def _store_quadrants(out: LaneArray, agent: int, column: int, totals: tuple[Lanes, ...]) -> None:
    out[agent, column], out[agent, column + 1], out[agent, column + 2], out[agent, column + 3] = totals


@kernel(inline=True)
def _add_to_pair(density: Lanes, factor: Lanes, total: Lanes, other_readings: LaneArray, opposite: int) -> Lanes:
    """Add `density * factor` to the `opposite` quadrant of the other agent, and return `total` plus the same."""
    other_readings[opposite] = fma(density, factor, other_readings[opposite])
    return fma(density, factor, total)


@kernel(inline=True)
def _read_pairs(agents: LaneArray, present: LaneArray, all_present: bool, out: LaneArray, column: int) -> None:
    """Compute each pair's density once, for both agents.

    The loop is short of registers. A constant `all_present`, loading the agent's position in each iteration, and
    updating one quadrant at a time each avoid spills.
    """
    for agent in range(len(agents)):
        north_east = north_west = south_west = south_east = spread(0.0)
        for other in range(agent):
            dx, dy = agents[other, X] - agents[agent, X], agents[other, Y] - agents[agent, Y]
            both_present = spread(1.0) if all_present else present[agent] * present[other]
            north, south, east, west = _split_by_direction(dx, dy, _compute_density(dx, dy, both_present))
            ring, first = out[other], unsigned(column)
            north_east = _add_to_pair(north, east, north_east, ring, first + unsigned(2))
            south_east = _add_to_pair(south, east, south_east, ring, first + unsigned(1))
            north_west = _add_to_pair(north, west, north_west, ring, first + unsigned(3))
            south_west = _add_to_pair(south, west, south_west, ring, first)
        _store_quadrants(out, agent, column, (north_east, north_west, south_west, south_east))


class Sensors(NamedTuple):
    """A sensor model. Each `read_` method writes one ring, `out[agent, column : column + sectors]`."""

    sectors: int
    squared_range: float
    uses_body_frame: bool  # whether the sectors rotate with the agent's heading
    noise: float  # the standard deviation of each reading's relative error

    @kernel(inline=True)
    def _has_fast_path(self) -> bool:
        return self.sectors == 4 and self.squared_range >= UNLIMITED and not self.uses_body_frame

    @kernel(inline=False)
    def read_sources(
        self, agents: LaneArray, sources: LaneArray, values: LaneArray, out: LaneArray, column: int
    ) -> None:
        """Write each agent's readings of `sources`, (sources, channels), weighted by `values`, (sources,)."""
        if not self._has_fast_path():
            self.read_scaled_sources(agents, sources, values, out, column, len(sources), 1.0)
            return
        zero = spread(0.0)
        for agent in range(len(agents)):
            x, y = agents[agent, X], agents[agent, Y]
            totals = (zero, zero, zero, zero)
            for source in range(len(sources)):
                dx, dy = sources[source, X] - x, sources[source, Y] - y
                north, south, east, west = _split_by_direction(dx, dy, _compute_density(dx, dy, values[source]))
                totals = _add_to_quadrants(totals, north, south, east, west)
            _store_quadrants(out, agent, column, totals)

    @kernel(inline=False)
    def read_teammates(self, agents: LaneArray, present: LaneArray, out: LaneArray, column: int) -> None:
        """Like `read_sources`, with the other `agents` as sources."""
        min_presence = spread(1.0)
        for agent in range(len(agents)):
            min_presence = min(min_presence, present[agent])
        if not self._has_fast_path():
            self.read_scaled_sources(agents, agents, present, out, column, 0, 1.0)
        elif any_lane(min_presence < 1.0):
            _read_pairs(agents, present, False, out, column)
        else:
            _read_pairs(agents, present, True, out, column)

    @kernel(inline=False)
    def read_scaled_sources(
        self,
        agents: LaneArray,
        sources: LaneArray,
        values: LaneArray,
        out: LaneArray,
        column: int,
        self_offset: int,
        distance_unit: float,
    ) -> None:
        """Like `read_sources`, with distances divided by `distance_unit`.

        Agent k skips source `self_offset + k`, which is itself. Pass `len(sources)` to skip none.
        """
        zero, squared_range = spread(0.0), self.squared_range / distance_unit**2
        for agent in range(len(agents)):
            x, y = agents[agent, X], agents[agent, Y]
            totals = (zero, zero, zero, zero)
            cosine, sine = self._start_ring(agents, agent, out, column)
            cosine, sine = cosine / distance_unit, sine / -distance_unit
            for source in range(len(sources)):
                if source != self_offset + agent:
                    dx, dy = rotate(sources[source, X] - x, sources[source, Y] - y, cosine, sine)
                    is_in_range = squared_length(dx, dy) <= squared_range
                    density = where(is_in_range, _compute_density(dx, dy, values[source]), 0.0)
                    if self.sectors == 4:
                        north, south, east, west = _split_by_direction(dx, dy, density)
                        totals = _add_to_quadrants(totals, north, south, east, west)
                    elif any_lane(density != 0.0):
                        self._add_to_sector(dx, dy, density, out[agent, column:])
            if self.sectors == 4:
                _store_quadrants(out, agent, column, totals)

    @kernel(inline=False)
    def read_obstacles(
        self, agents: LaneArray, terrain: Terrain, out: LaneArray, column: int, distance_unit: float
    ) -> None:
        """Write the obstacle ring. Each obstacle is a source of value 1 at the nearest point of its edge."""
        for agent in range(len(agents)):
            cosine, sine = self._start_ring(agents, agent, out, column)
            for obstacle in terrain.obstacles:
                dx, dy = rotate(obstacle[X] - agents[agent, X], obstacle[Y] - agents[agent, Y], cosine, -sine)
                distance = length(dx, dy) - obstacle[RADIUS]
                is_in_range = distance * distance <= self.squared_range
                density = where(is_in_range, _compute_density(distance / distance_unit, 0.0, 1.0), 0.0)
                self._add_to_sector(dx, dy, density, out[agent, column:])

    def _start_ring(self, agents: LaneArray, agent: int, out: LaneArray, column: int) -> tuple[Lanes, Lanes]:
        """Zero the ring, and return the cosine and sine of the angle at which sector 0 starts."""
        for sector in range(self.sectors):
            out[agent, column + sector] = 0.0
        if self.uses_body_frame:
            return cos(agents[agent, HEADING]), sin(agents[agent, HEADING])
        return spread(1.0), spread(0.0)

    def _add_to_sector(self, dx: Lanes, dy: Lanes, density: Lanes, ring: LaneArray) -> None:
        revolutions = atan2(dy, dx) * (0.5 / PI)
        index = min(floor((revolutions - floor(revolutions)) * self.sectors), self.sectors - 1)
        for sector in range(self.sectors):
            ring[sector] += where(index == sector, density, 0.0)

    def apply_noise(self, readings: LaneArray, tick: Tick, counter_offset: int) -> None:
        """Multiply each of `readings`, (agents, columns), by 1 + N(0, noise²)."""
        if self.noise:
            for agent in range(readings.shape[0]):
                for column in range(readings.shape[1]):
                    counter = SENSOR_NOISE_COUNTER + counter_offset + column
                    readings[agent, column] *= 1.0 + self.noise * tick.normal(agent, counter)
