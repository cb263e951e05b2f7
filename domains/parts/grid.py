"""A spatial grid that sums pairwise interactions in time linear in the number of bodies.

Body positions differ between the rollouts of a block, so the grid is built for one rollout at a time. The SIMD lanes
then hold a tile: 16 nearby bodies of that rollout.
"""

from typing import NamedTuple, Protocol

import numpy as np

from domains import lanes
from domains.contract import X, Y
from domains.lanes import WIDTH, Floats, Integers, LaneArray, Lanes, floats, kernel, spread, unsigned, where

#: The body count from which the grid is faster than testing all pairs.
MIN_GRID_BODIES = 256
_CELLS_PER_BODY = 2


class Interaction(Protocol):
    """A named tuple with one kernel, which defines a pairwise interaction."""

    def compute_effect(self, dx: Lanes, dy: Lanes, other: Floats) -> tuple[Lanes, Lanes]:
        """Return the effect of the body with channels `other` at offset (dx, dy): 0 out of range and at offset 0."""


class CellLayout(NamedTuple):
    """Rows of narrow cells. The row height is such that a tile of 16 bodies covers roughly a square."""

    left: float
    bottom: float
    inverse_cell_width: float
    inverse_cell_height: float
    column_count: int
    row_count: int

    @kernel(inline=True)
    def get_cell_index(self, x: float, y: float) -> int:
        """Return the row-major index of the cell nearest to (x, y)."""
        column = min(max(int((x - self.left) * self.inverse_cell_width), 0), self.column_count - 1)
        row = min(max(int((y - self.bottom) * self.inverse_cell_height), 0), self.row_count - 1)
        return row * self.column_count + column


class Grid(NamedTuple):
    """The grid's scratch arrays. They are empty if there are fewer than `MIN_GRID_BODIES` bodies."""

    bounding_box: LaneArray  # (minimum and maximum, X and Y)
    body_cells: Integers  # (bodies,) the cell index of each body
    cell_offsets: Integers  # (cells + 2,) where each cell starts in `order`
    order: Integers  # (bodies,) body indices sorted by cell
    sorted_bodies: Floats  # (bodies, channels) in that order
    candidates: Integers  # (bodies,) indices into `sorted_bodies`
    tile: LaneArray  # (2,) on input the positions of 16 bodies, on output their sums

    @kernel(inline=False)
    def sum_effects(
        self, interaction: Interaction, radius: float, bodies: LaneArray, present: LaneArray, out: LaneArray
    ) -> None:
        """Write `out[body, axis]`: the sum of the effects of all `bodies`, (bodies, channels), within `radius`.

        The bounding box covers only the `present` bodies, so an absent body cannot change the order of summation.
        """
        for axis in (X, Y):
            low = high = bodies[-1, axis]
            for body in range(len(bodies)):
                position = where(present[body] > 0.0, bodies[body, axis], low)
                low, high = min(low, position), max(high, position)
            self.bounding_box[0, axis], self.bounding_box[1, axis] = low, high
        for lane in range(WIDTH):
            cells = self._make_cell_layout(lane, radius)
            self._sort_by_cell(cells, floats(bodies), lane)
            for row in range(cells.row_count):
                end = self.cell_offsets[(row + 1) * cells.column_count]
                for start in range(self.cell_offsets[row * cells.column_count], end, WIDTH):
                    count = min(WIDTH, end - start)
                    self._sum_tile(interaction, radius, cells, row, start, count)
                    for index in range(count):
                        for axis in (X, Y):
                            floats(out)[self.order[start + index], axis, lane] = floats(self.tile)[axis, index]

    @kernel(inline=True)
    def _make_cell_layout(self, lane: int, radius: float) -> CellLayout:
        box, body_count = floats(self.bounding_box), len(self.order)
        left, bottom = box[0, X, lane], box[0, Y, lane]
        width, height = box[1, X, lane] - left + radius, box[1, Y, lane] - bottom + radius
        row_height = max(1.01 * radius, (16 * width * height / body_count) ** 0.5)
        row_count = min(max(int(height / row_height), 1), body_count)
        column_count = _CELLS_PER_BODY * body_count // row_count
        return CellLayout(left, bottom, column_count / width, row_count / height, column_count, row_count)

    @kernel(inline=True)
    def _sort_by_cell(self, cells: CellLayout, bodies: Floats, lane: int) -> None:
        """Fill `order`, `sorted_bodies` and `cell_offsets` by a counting sort."""
        offsets = self.cell_offsets
        for cell in range(len(offsets)):
            offsets[cell] = 0
        for body in range(len(bodies)):
            self.body_cells[body] = cell = cells.get_cell_index(bodies[body, X, lane], bodies[body, Y, lane])
            offsets[unsigned(cell + 2)] += 1
        total = 0
        for cell in range(len(offsets)):
            offsets[cell] = total = total + offsets[cell]
        for body in range(len(bodies)):
            next_cell = unsigned(self.body_cells[body] + 1)
            index = unsigned(offsets[next_cell])
            offsets[next_cell] += 1
            self.order[index] = body
            for channel in range(bodies.shape[1]):
                self.sorted_bodies[index, channel] = bodies[body, channel, lane]

    @kernel(inline=True)
    def _sum_tile(
        self, interaction: Interaction, radius: float, cells: CellLayout, row: int, start: int, count: int
    ) -> None:
        """Write into `tile` the sums for `sorted_bodies[start : start + count]`, which lie in grid row `row`."""
        for lane in range(WIDTH):
            for axis in (X, Y):
                floats(self.tile)[axis, lane] = self.sorted_bodies[unsigned(start + min(lane, count - 1)), axis]
        x, y = self.tile[X], self.tile[Y]
        sum_x = sum_y = spread(0.0)
        for index in range(self._find_candidates(radius, cells, row, start, count)):
            other = self.sorted_bodies[unsigned(self.candidates[index])]
            effect_x, effect_y = interaction.compute_effect(other[X] - x, other[Y] - y, other)
            sum_x, sum_y = sum_x + effect_x, sum_y + effect_y
        self.tile[X], self.tile[Y] = sum_x, sum_y

    @kernel(inline=True)
    def _find_candidates(self, radius: float, cells: CellLayout, row: int, start: int, count: int) -> int:
        """Write into `candidates` the bodies that may be within `radius` of the tile, and return their count."""
        margin, row_start = int(radius * cells.inverse_cell_width) + 2, row * cells.column_count
        first_column = max(self.body_cells[self.order[start]] - row_start - margin, 0)
        end_column = min(self.body_cells[self.order[start + count - 1]] - row_start + margin + 1, cells.column_count)
        tile_y = floats(self.tile)[Y]
        min_y = max_y = tile_y[0]
        for lane in range(count):
            min_y, max_y = min(min_y, tile_y[lane]), max(max_y, tile_y[lane])
        bottom, top, candidate_count = np.float32(min_y - 1.01 * radius), np.float32(max_y + 1.01 * radius), 0
        for adjacent_row in range(max(row - 1, 0), min(row + 2, cells.row_count)):
            offsets = self.cell_offsets[adjacent_row * cells.column_count :]
            for index in range(offsets[first_column], offsets[end_column]):
                y = self.sorted_bodies[unsigned(index), Y]
                self.candidates[unsigned(candidate_count)] = index
                candidate_count += (y >= bottom) & (y <= top)
        return candidate_count


def allocate_grid(body_count: int, channel_count: int) -> Grid:
    """Allocate a grid for `body_count` bodies, or an empty one below `MIN_GRID_BODIES`."""
    size = body_count if body_count >= MIN_GRID_BODIES else 0
    return Grid(
        bounding_box=lanes.zeros(2, 2),
        body_cells=np.zeros(size, np.int64),
        cell_offsets=np.zeros(_CELLS_PER_BODY * size + 2, np.int64),
        order=np.zeros(size, np.int64),
        sorted_bodies=np.zeros((size, channel_count), np.float32),
        candidates=np.zeros(size, np.int64),
        tile=lanes.zeros(2),
    )
