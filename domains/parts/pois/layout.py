"""Sampling the positions and values of POIs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.contract import Tick, X, Y
from domains.lanes import Floats, Lanes, any_lane, kernel, spread, squared_length, uniform, where
from domains.parts.pois.scoring import PoiState

#: The row after X and Y in `PoiLayout.ranges[poi]`.
VALUE_ROW = 2
#: Random streams of the layout key. The bodies' start positions use stream 0.
_VALUE_STREAM, _FIRST_POSITION_STREAM = 1, 2


@kernel
def sample_poi_value(key: Lanes, poi: Any, low: Lanes, high: Lanes) -> Lanes:
    """Return the value of `poi`, uniform between `low` and `high`."""
    return low + (high - low) * uniform(key, _VALUE_STREAM, poi, 0)


class PoiLayout(NamedTuple):
    """The distribution of the POIs' positions and values."""

    ranges: Floats  # (pois, 3, 2) the low and high limit of x, y and value; equal for explicit ones
    exclusion_radii: NDArray[np.float64]  # (pois,) the minimum distance from the region's centre, in region sides
    varies_by_episode: bool
    key: np.float32  # the random key of a layout that does not vary

    def get_key(self, tick: Tick) -> Lanes:
        """Return the random key of the layout, which also determines the bodies' start positions."""
        return tick.key if self.varies_by_episode else spread(self.key)

    @kernel(inline=False)
    def sample_pois(self, pois: PoiState, tick: Tick) -> None:
        """Fill `pois.positions`, by rejection sampling outside the exclusion radius, and `pois.values`."""
        key = self.get_key(tick)
        for poi in range(len(self.ranges)):
            x, y = spread(0.5), spread(0.5)
            stream = _FIRST_POSITION_STREAM
            ranges = self.ranges[poi]
            is_rejected = x > 0.0
            while any_lane(is_rejected):
                x = where(is_rejected, uniform(key, stream, poi, X), x)
                y = where(is_rejected, uniform(key, stream, poi, Y), y)
                is_rejected = squared_length(x - 0.5, y - 0.5) < self.exclusion_radii[poi] ** 2
                stream += 1
            pois.positions[poi, X] = ranges[X, 0] + (ranges[X, 1] - ranges[X, 0]) * x
            pois.positions[poi, Y] = ranges[Y, 0] + (ranges[Y, 1] - ranges[Y, 0]) * y
            pois.values[poi] = sample_poi_value(key, poi, ranges[VALUE_ROW, 0], ranges[VALUE_ROW, 1])
