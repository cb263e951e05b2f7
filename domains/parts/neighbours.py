"""Kernels for neighbour search."""

from domains.contract import Record, X, Y
from domains.lanes import (
    Integers,
    LaneArray,
    Mask,
    any_lane,
    kernel,
    ordered_distances,
    spread,
    squared_length,
    unsigned,
)

INFINITY = float("inf")


@kernel(inline=False)
def find_neighbours(bodies: LaneArray, body: int, start: int, squared_radius: float, out: Integers) -> int:
    """Write into `out` the indices in [`start`, `body`) that are in range of `body` in any lane; return their count."""
    x, y, count = bodies[body, X], bodies[body, Y], 0
    for other in range(max(start, 0), body):
        out[unsigned(count)] = other
        count += any_lane(squared_length(bodies[other, X] - x, bodies[other, Y] - y) < squared_radius)
    return count


@kernel(inline=True)
def sort_smallest(values: LaneArray, value_count: int, rank_count: int, scratch: LaneArray, out: LaneArray) -> None:
    """Write the `rank_count` smallest of `values[:value_count]` into `out`, in ascending order.

    Each pass keeps four ranks in registers, so `out` needs `rank_count + 3` entries.
    """
    for rank in range(0, rank_count, 4):
        a = b = c = d = spread(INFINITY)
        for index in range(value_count):
            a, displaced = ordered_distances(a, values[index])
            if rank_count - rank > 1:
                b, displaced = ordered_distances(b, displaced)
                c, displaced = ordered_distances(c, displaced)
            if rank_count - rank > 3:
                d, displaced = ordered_distances(d, displaced)
            if rank_count - rank > 4:
                scratch[index] = displaced
        out[rank], out[rank + 1], out[rank + 2], out[rank + 3] = a, b, c, d
        values = scratch


@kernel(inline=True)
def within(record: Record, row: int, a: int, b: int, reach: float) -> Mask:
    """Test whether two bodies are at most `reach` apart. For use in kernels.

    Args:
        record: The episode record.
        row: The row of `record.path`; 0 is the initial state.
        a: The index of the first body.
        b: The index of the second body.
        reach: The maximum Euclidean distance, inclusive.

    Returns:
        A mask with one result per lane.
    """
    path = record.path
    return squared_length(path[row, a, X] - path[row, b, X], path[row, a, Y] - path[row, b, Y]) <= reach * reach
