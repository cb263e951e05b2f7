"""Exact k-nearest-neighbour search among many points, for one team at a time.

The points are sorted along a Hilbert curve and cut into leaves of `WIDTH` points, each with a bounding box. The lanes
hold one leaf of query points. A leaf of source points is visited only if its box can improve the result of some lane.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains import lanes
from domains.contract import X, Y
from domains.lanes import (
    WIDTH,
    Floats,
    Integers,
    LaneArray,
    Lanes,
    any_lane,
    floats,
    kernel,
    ordered_distances,
    spread,
    squared_length,
    unsigned,
    where,
)
from domains.settings import ceil_div

#: In `NearestSearch.neighbours`, a rank for which no source is in range.
NO_NEIGHBOUR = -1
#: The Hilbert curve has 4 ** 8 cells, so a key is sorted in two passes of 8 bits.
_HILBERT_LEVELS, _RADIX = 8, 256
#: Beside X and Y: the row of `_Tree.points` with the original indices, and the offset of the maxima in `_Tree.boxes`.
_INDEX = _MAXIMUM = 2
_EXCLUDED, _MAX_SQUARED_DISTANCE = np.inf, 1e30


class _Tree(NamedTuple):
    """The leaves of one set of points, for one team at a time."""

    keys: LaneArray  # (points,) the position on the Hilbert curve, or -1 for an absent point
    order: Integers  # (2, points) scratch for sorting
    bucket_starts: Integers  # (2, _RADIX) scratch for sorting
    points: LaneArray  # (leaves, 3) X, Y and _INDEX of the sorted points
    boxes: LaneArray  # (4, leaves / WIDTH) the minimum X and Y of each leaf, and then the maximum

    @kernel(inline=False)
    def compute_keys(self, positions: LaneArray, present: LaneArray) -> None:
        """Write `keys` for all teams. If `present` is empty, all points are present."""
        left = bottom = spread(1e30)
        right = top = spread(-1e30)
        for index in range(len(positions)):
            x, y, is_present = positions[index, X], positions[index, Y], _get_presence(present, index) != 0.0
            left, right = where(is_present & (x < left), x, left), where(is_present & (x > right), x, right)
            bottom, top = where(is_present & (y < bottom), y, bottom), where(is_present & (y > top), y, top)
        inverse_side = 1.0 / max(max(right - left, top - bottom), 1e-20)
        for index in range(len(positions)):
            x, y = (positions[index, X] - left) * inverse_side, (positions[index, Y] - bottom) * inverse_side
            key = spread(0.0)
            for _level in range(_HILBERT_LEVELS):
                is_east, is_north = x >= 0.5, y >= 0.5
                key = 4.0 * key + where(is_east, where(is_north, 2.0, 3.0), where(is_north, 1.0, 0.0))
                x, y = where(is_east, 2.0 * x - 1.0, 2.0 * x), where(is_north, 2.0 * y - 1.0, 2.0 * y)
                # The curve is transposed in the south-west quadrant, and anti-transposed in the south-east one.
                x, y = where(is_north, x, where(is_east, 1.0 - y, y)), where(is_north, y, where(is_east, 1.0 - x, x))
            self.keys[index] = where(_get_presence(present, index) != 0.0, key, -1.0)

    @kernel(inline=False)
    def build(self, positions: LaneArray, lane: int) -> int:
        """Write `points` and `boxes` for the team in `lane`, and return the number of present points."""
        point_count = self._sort(len(positions), lane)
        order, points, boxes, source = self.order[0], floats(self.points), floats(self.boxes), floats(positions)
        lanes.fill(self.boxes, _EXCLUDED)
        for leaf in range((point_count + WIDTH - 1) // WIDTH):
            for slot in range(WIDTH):  # the last leaf is padded with copies of its last point
                index = unsigned(order[unsigned(min(leaf * WIDTH + slot, point_count - 1))])
                points[leaf, X, slot], points[leaf, Y, slot] = source[index, X, lane], source[index, Y, lane]
                points[leaf, _INDEX, slot] = index
            for axis in range(2):
                low = high = points[leaf, axis, 0]
                for slot in range(WIDTH):
                    value = points[leaf, axis, slot]
                    low, high = value if value < low else low, value if value > high else high
                boxes[axis, leaf // WIDTH, leaf % WIDTH] = low
                boxes[_MAXIMUM + axis, leaf // WIDTH, leaf % WIDTH] = high
        return point_count

    @kernel(inline=True)
    def _sort(self, total_count: int, lane: int) -> int:
        """Radix-sort the indices of the present points by key into `order[0]`, and return their number."""
        keys, starts, order, point_count = floats(self.keys), self.bucket_starts, self.order, 0
        for bucket in range(_RADIX):
            starts[0, bucket] = starts[1, bucket] = 0
        for index in range(total_count):
            key = int(keys[index, lane])
            if key >= 0:
                order[0, unsigned(point_count)] = (key << 32) | index
                starts[0, unsigned(key & 255)] += 1
                starts[1, unsigned(key >> 8)] += 1
                point_count += 1
        for digit in range(2):
            total, mask = 0, -1 if digit == 0 else 2**32 - 1
            for bucket in range(_RADIX):
                starts[digit, bucket], total = total, total + starts[digit, bucket]
            for index in range(point_count):
                entry = order[digit, index]
                bucket = unsigned((entry >> (32 + 8 * digit)) & 255)
                order[unsigned(1 - digit), unsigned(starts[digit, bucket])] = entry & mask
                starts[digit, bucket] += 1
        return point_count

    @kernel(inline=True)
    def get_box(self, leaf: int) -> tuple[float, float, float, float]:
        """Return the minimum x and y of a leaf, and then the maximum."""
        boxes, vector, slot = floats(self.boxes), unsigned(leaf) // unsigned(WIDTH), unsigned(leaf) % unsigned(WIDTH)
        return boxes[0, vector, slot], boxes[1, vector, slot], boxes[2, vector, slot], boxes[3, vector, slot]

    @kernel(inline=True)
    def compute_gaps(self, vector: int, left: float, bottom: float, right: float, top: float) -> Lanes:
        """Return the squared distances from a box to the boxes of the `WIDTH` leaves from `vector * WIDTH`."""
        dx = _compute_gap(self.boxes[X, vector], self.boxes[_MAXIMUM + X, vector], spread(left), spread(right))
        dy = _compute_gap(self.boxes[Y, vector], self.boxes[_MAXIMUM + Y, vector], spread(bottom), spread(top))
        return squared_length(dx, dy)


@kernel(inline=True)
def _get_presence(present: LaneArray, index: int) -> Lanes:
    return present[index] if len(present) else spread(1.0)


@kernel(inline=True)
def _compute_gap(low: Lanes, high: Lanes, other_low: Lanes, other_high: Lanes) -> Lanes:
    """Return the distance between two intervals."""
    return where(low > other_high, low - other_high, where(other_low > high, other_low - high, 0.0))


@kernel(inline=True)
def rank_nearest(squared_distances: LaneArray, count: int, k: int, threshold: Lanes) -> None:
    """Replace each of `squared_distances[:count]` by its index among the `k` smallest in list order, or else by -1.

    `threshold` is the kth smallest value. Of the values equal to it, the first ones are selected.
    """
    tie_count = spread(k)
    for index in range(count):
        tie_count -= where(squared_distances[index] < threshold, 1.0, 0.0)
    selected_count = spread(0.0)
    for index in range(count):
        is_selected_tie = where(squared_distances[index] == threshold, min(tie_count, 1.0), 0.0)
        is_selected = where(squared_distances[index] < threshold, 1.0, is_selected_tie)
        selected_count, tie_count = selected_count + is_selected, tie_count - is_selected_tie
        squared_distances[index] = is_selected * selected_count - 1.0


class NearestSearch(NamedTuple):
    """The buffers of a search. It belongs in a domain's state, since each thread needs its own."""

    neighbours: NDArray[np.int32]  # (queries, WIDTH, k) the result of `find`: source indices in no particular order
    best: LaneArray  # (k rounded up to a multiple of 4,) the smallest squared distances so far, in order
    candidates: LaneArray  # (sources + 1,) the squared distances of the sources that were near when they were visited
    candidate_points: Floats  # (sources + 1, 3) their X, Y and _INDEX
    buffer: LaneArray  # (WIDTH + 2,) scratch
    query_tree: _Tree
    source_tree: _Tree
    leaf_distances: LaneArray  # (leaves / WIDTH + 1,) from the centre of the queries to each source leaf; then scratch
    leaf_queue: Integers  # (leaves,) the source leaves to visit

    @kernel(inline=False)
    def find(
        self, queries: LaneArray, sources: LaneArray, present: LaneArray, self_offset: int, k: int, limit: float
    ) -> None:
        """Write the `k` nearest sources of each query into `neighbours`.

        Args:
            queries: Shape (queries, 2 or more), with X and Y first.
            sources: Shape (sources, 2 or more), with X and Y first.
            present: Shape (sources,). A source with the value 0 is ignored.
            self_offset: Query q ignores source `self_offset + q`, which is itself. Pass `len(sources)` to ignore none.
            k: The number of neighbours.
            limit: Only sources with a squared distance below this are neighbours.
        """
        self.query_tree.compute_keys(queries, present[:0])
        self.source_tree.compute_keys(sources, present)
        for lane in range(WIDTH):
            self.query_tree.build(queries, lane)
            source_count = self.source_tree.build(sources, lane)
            for leaf in range((len(queries) + WIDTH - 1) // WIDTH):
                count = self._collect_candidates(self.query_tree, leaf, source_count, self_offset, k, limit)
                self._store_neighbours(floats(self.query_tree.points)[leaf, _INDEX], lane, count, k, limit)

    @kernel(inline=False)
    def sum_offsets(self, points: LaneArray, k: int, out: LaneArray) -> None:
        """Write `out[point, axis]`: the sum of the offsets to the `k` nearest other points, and to any that tie."""
        tree = self.source_tree
        tree.compute_keys(points, self.best[:0])
        for lane in range(WIDTH):
            tree.build(points, lane)
            for leaf in range((len(points) + WIDTH - 1) // WIDTH):
                count = self._collect_candidates(tree, leaf, len(points), 0, k, _MAX_SQUARED_DISTANCE)
                x, y, threshold = tree.points[leaf, X], tree.points[leaf, Y], self.best[unsigned(k - 1)]
                sum_x = sum_y = spread(0.0)
                for index in range(count):
                    is_neighbour = self.candidates[index] <= threshold
                    sum_x += where(is_neighbour, self.candidate_points[index, X] - x, 0.0)
                    sum_y += where(is_neighbour, self.candidate_points[index, Y] - y, 0.0)
                self.buffer[X], self.buffer[Y] = sum_x, sum_y
                for slot, point in enumerate(floats(tree.points)[leaf, _INDEX]):
                    for axis in range(2):
                        floats(out)[unsigned(int(point)), axis, lane] = floats(self.buffer)[axis, slot]

    @kernel(inline=True)
    def _store_neighbours(self, query_indices: Floats, lane: int, count: int, k: int, limit: float) -> None:
        candidates, points, threshold, retained_count = self.candidates, self.candidate_points, self.best[k - 1], 0
        for index in range(count):
            squared_distance = where(candidates[index] < limit, candidates[index], _EXCLUDED)
            candidates[unsigned(retained_count)] = squared_distance
            points[unsigned(retained_count), _INDEX] = points[index, _INDEX]
            retained_count += any_lane(squared_distance <= threshold)
        rank_nearest(candidates, retained_count, k, threshold)
        results = floats(self.best)
        for rank in range(k):
            neighbour, rank_value = spread(NO_NEIGHBOUR), spread(rank)
            for index in range(rank, retained_count):
                neighbour = where(candidates[unsigned(index)] == rank_value, points[unsigned(index), _INDEX], neighbour)
            self.best[rank] = neighbour
        for slot in range(WIDTH):
            out = self.neighbours[unsigned(int(query_indices[slot])), lane]
            for rank in range(k):
                out[rank] = np.int32(results[rank, slot])

    @kernel(inline=False)
    def _collect_candidates(
        self, query_tree: _Tree, query_leaf: int, source_count: int, self_offset: int, k: int, limit: float
    ) -> int:
        """Write `best` and the candidates for one leaf of queries, and return the number of candidates.

        The source leaves nearest to the queries come first. They bound the distances, and so the other leaves to visit.
        """
        lanes.fill(self.best, limit)
        if not source_count:
            return 0
        queries, leaf_count = query_tree.points[query_leaf], (source_count + WIDTH - 1) // WIDTH
        x, y, excluded_index = queries[X], queries[Y], queries[_INDEX] + self_offset
        box = query_tree.get_box(query_leaf)
        initial_count, count = min(k // WIDTH + 1, leaf_count), 0
        first_initial = min(
            max(self._find_nearest_leaf(box, leaf_count) - initial_count // 2, 0), leaf_count - initial_count
        )
        for leaf in range(first_initial, first_initial + initial_count):
            count = self._visit_leaf(leaf, source_count, x, y, excluded_index, k, count)
        for index in range(self._queue_leaves(box, leaf_count, k)):
            leaf = self.leaf_queue[index]
            left, bottom, right, top = self.source_tree.get_box(leaf)
            dx, dy = _compute_gap(spread(left), spread(right), x, x), _compute_gap(spread(bottom), spread(top), y, y)
            is_initial = first_initial <= leaf < first_initial + initial_count
            if not is_initial and any_lane(squared_length(dx, dy) <= self.best[unsigned(k - 1)]):
                count = self._visit_leaf(leaf, source_count, x, y, excluded_index, k, count)
        return count

    @kernel(inline=True)
    def _find_nearest_leaf(self, box: tuple[float, ...], leaf_count: int) -> int:
        """Write `leaf_distances`, and return the index of the smallest."""
        left, bottom, right, top = box
        x, y = 0.5 * (left + right), 0.5 * (bottom + top)
        min_squared_distance, argmin = spread(_EXCLUDED), spread(0.0)
        for vector in range((leaf_count + WIDTH - 1) // WIDTH):
            self.leaf_distances[vector] = squared_distance = self.source_tree.compute_gaps(vector, x, y, x, y)
            min_squared_distance, argmin = (
                min(min_squared_distance, squared_distance),
                where(squared_distance < min_squared_distance, vector, argmin),
            )
        self.buffer[0], self.buffer[1] = min_squared_distance, argmin
        slot_minima, best_slot = floats(self.buffer), 0
        for slot in range(WIDTH):
            best_slot = slot if slot_minima[0, slot] < slot_minima[0, unsigned(best_slot)] else best_slot
        return int(slot_minima[1, best_slot]) * WIDTH + best_slot

    @kernel(inline=True)
    def _queue_leaves(self, box: tuple[float, ...], leaf_count: int, k: int) -> int:
        """List the source leaves within the current bound in `leaf_queue`, nearest first, and return their number."""
        left, bottom, right, top = box
        bounds, bound = floats(self.best)[unsigned(k - 1)], np.float32(0.0)
        for slot in range(WIDTH):
            bound = bounds[slot] if bounds[slot] > bound else bound
        queue, distances, length = self.leaf_queue, floats(self.leaf_distances), 0
        for vector in range((leaf_count + WIDTH - 1) // WIDTH):
            gaps = self.source_tree.compute_gaps(vector, left, bottom, right, top)
            if any_lane(gaps <= bound):
                self.leaf_distances[-1] = gaps
                for slot in range(min(WIDTH, leaf_count - vector * WIDTH)):
                    queue[unsigned(length)] = vector * WIDTH + slot
                    length += distances[-1, slot] <= bound
        flat_distances = distances.flat
        for end in range(1, length):
            leaf, index = queue[end], end
            while index and flat_distances[queue[unsigned(index - 1)]] > flat_distances[leaf]:
                queue[unsigned(index)], index = queue[unsigned(index - 1)], index - 1
            queue[unsigned(index)] = leaf
        return length

    @kernel(inline=True)
    def _visit_leaf(
        self, leaf: int, source_count: int, x: Lanes, y: Lanes, excluded_index: Lanes, k: int, count: int
    ) -> int:
        """Append the leaf's near sources to the `count` candidates, update `best`, and return the new count."""
        points, bound = floats(self.source_tree.points)[unsigned(leaf)], self.best[unsigned(k - 1)]
        candidates, candidate_points, buffer, first_row = self.candidates, self.candidate_points, self.buffer, count
        for slot in range(min(WIDTH, source_count - leaf * WIDTH)):
            source_x, source_y, index, row = points[X, slot], points[Y, slot], points[_INDEX, slot], unsigned(count)
            squared_distance = where(index == excluded_index, _EXCLUDED, squared_length(source_x - x, source_y - y))
            candidates[row] = buffer[unsigned(count - first_row)] = squared_distance
            candidate_points[row, X], candidate_points[row, Y] = source_x, source_y
            candidate_points[row, _INDEX] = index
            count += any_lane(squared_distance <= bound)
        for rank in range(0, k, 4):  # each pass keeps four ranks in registers, and passes the larger values on
            best = self.best[unsigned(rank) :]
            a, b, c, d = best[0], best[1], best[2], best[3]
            for row in range(count - first_row):
                a, larger = ordered_distances(a, buffer[row])
                b, larger = ordered_distances(b, larger)
                c, larger = ordered_distances(c, larger)
                d, buffer[row] = ordered_distances(d, larger)
            best[0], best[1], best[2], best[3] = a, b, c, d
        return count


def _allocate_tree(point_count: int) -> _Tree:
    leaf_count = ceil_div(point_count, WIDTH)
    return _Tree(
        keys=lanes.zeros(point_count),
        order=np.zeros((2, point_count), np.int64),
        bucket_starts=np.zeros((2, _RADIX if point_count else 0), np.int64),
        points=lanes.zeros(leaf_count, 3),
        boxes=lanes.zeros(4, ceil_div(leaf_count, WIDTH)),
    )


def allocate_search(query_count: int, source_count: int, k: int) -> NearestSearch:
    """Return buffers for at most these numbers of points and neighbours. `sum_offsets` needs no `query_count`."""
    leaf_count = ceil_div(source_count, WIDTH)
    return NearestSearch(
        neighbours=np.zeros((query_count, WIDTH, k), np.int32),
        best=lanes.zeros(4 * ceil_div(k, 4)),
        candidates=lanes.zeros(source_count + 1),
        candidate_points=np.zeros((source_count + 1, 3), np.float32),
        buffer=lanes.zeros(WIDTH + 2),
        query_tree=_allocate_tree(query_count),
        source_tree=_allocate_tree(source_count),
        leaf_distances=lanes.zeros(ceil_div(leaf_count, WIDTH) + 1),
        leaf_queue=np.zeros(leaf_count, np.int64),
    )
