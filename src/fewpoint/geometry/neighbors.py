"""Exact k-nearest-neighbor search, and weighted sums of the neighbors' values."""

from typing import NamedTuple

import numpy as np

from fewpoint.core.jit import kernel, min_float32
from fewpoint.core.parallel import run_in_chunks

MAX_BRUTE_FORCE_POINT_COUNT = 8192  # up to here, a vectorized scan of all points is faster than a k-d tree

_INFINITE_DISTANCE = 3e38  # near the float32 maximum
_PADDING_COORDINATE = 1e18  # farther than any point, with a finite square
_BISECTION_TOLERANCE = 1 << 19  # in units of a float32's last bit: a relative error of 1 / 16
_MIN_LANE_COUNT = 128
_LANE_ALIGNMENT = 64
_LANES_PER_NEIGHBOR = 3
_MIN_SQUARED_DISTANCE = 1e-8  # bounds the inverse-distance weight of a coincident point

_SUM, _SUM_OF_SQUARES = range(2)  # columns of `row_moments`


class Neighbors(NamedTuple):
    """Both arrays are (query_count, neighbor_count), nearest first."""

    indices: np.ndarray  # int32
    squared_distances: np.ndarray  # float32


@kernel
def _search_brute_force(
    start: int, stop: int, points: np.ndarray, queries: np.ndarray, indices: np.ndarray, squared_distances: np.ndarray
) -> None:
    """Fill `indices` and `squared_distances` (query_count, k) for the queries in start..stop.

    `points` is (3, row_count, lane_count), where point i is in row i // lane_count. The k-th smallest of the lanes'
    minimum distances is an upper bound on the k-th nearest distance, so only the few points within it are ranked.
    """
    _, row_count, lane_count = points.shape
    neighbor_count = indices.shape[1]
    distances = np.empty((row_count, lane_count), np.float32)
    lane_minima = np.empty(lane_count, np.float32)
    # These three are appended to without a branch, and so have one spare element.
    candidate_distances = np.empty(row_count * lane_count + 1, np.float32)
    candidate_indices = np.empty(row_count * lane_count + 1, np.int32)
    active_lanes = np.empty(lane_count + 1, np.uint32)
    for query in range(start, stop):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        for lane in range(lane_count):
            lane_minima[lane] = _INFINITE_DISTANCE
        for row in range(row_count):
            for lane in range(lane_count):
                dx, dy, dz = points[0, row, lane] - x, points[1, row, lane] - y, points[2, row, lane] - z
                distance = dx * dx + dy * dy + dz * dz
                distances[row, lane] = distance
                lane_minima[lane] = min_float32(lane_minima[lane], distance)

        # Find the bound by bisection. Positive floats have the same order as their bits.
        lower, upper = np.int32(0), np.float32(_INFINITE_DISTANCE).view(np.int32)
        minimum_bits = lane_minima.view(np.int32)
        while upper - lower > _BISECTION_TOLERANCE:
            middle = np.int32(lower + ((upper - lower) >> 1))
            count_below = np.int32(0)
            for lane in range(lane_count):
                count_below = np.int32(count_below + (minimum_bits[lane] <= middle))
            lower, upper = (lower, middle) if count_below >= neighbor_count else (middle, upper)
        bound = np.int32(upper).view(np.float32)

        active_lane_count = 0
        candidate_count = 0
        for lane in range(lane_count):
            active_lanes[active_lane_count] = lane
            active_lane_count += lane_minima[lane] <= bound
        for row in range(row_count):
            for i in range(active_lane_count):
                candidate_distances[np.uint64(candidate_count)] = distances[row, active_lanes[i]]
                candidate_indices[np.uint64(candidate_count)] = row * lane_count + active_lanes[i]
                candidate_count += distances[row, active_lanes[i]] <= bound

        # Rank each candidate by counting its predecessors, which has no branch to mispredict.
        output_count = 0
        for i in range(candidate_count):
            rank = np.int32(0)
            for j in range(candidate_count):
                is_nearer = candidate_distances[j] < candidate_distances[i]
                is_earlier_tie = (candidate_distances[j] == candidate_distances[i]) & (j < i)
                rank = np.int32(rank + (is_nearer | is_earlier_tie))
            if rank < neighbor_count:
                indices[query, rank], squared_distances[query, rank] = candidate_indices[i], candidate_distances[i]
                output_count += 1
                if output_count == neighbor_count:
                    break


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def find_nearest_neighbors(points: np.ndarray, queries: np.ndarray, count: int) -> Neighbors:
    """Find the min(`count`, point_count) nearest of `points` (point_count, 3) for `queries` (query_count, 3)."""
    count = min(count, len(points))
    indices = np.empty((len(queries), count), np.int32)
    squared_distances = np.empty((len(queries), count), np.float32)
    if len(points) > MAX_BRUTE_FORCE_POINT_COUNT:
        from scipy.spatial import KDTree  # slow to import

        tree = KDTree(points, balanced_tree=False)

        def search_tree(start: int, stop: int) -> None:
            distances, indices[start:stop] = tree.query(queries[start:stop], range(1, count + 1))
            squared_distances[start:stop] = distances**2

        run_in_chunks(search_tree, len(queries))
    else:
        lane_count = max(_MIN_LANE_COUNT, _round_up(_LANES_PER_NEIGHBOR * count, _LANE_ALIGNMENT))
        padded = np.full((3, _round_up(len(points), lane_count)), _PADDING_COORDINATE, np.float32)
        padded[:, : len(points)] = points.T
        arguments = padded.reshape(3, -1, lane_count), np.ascontiguousarray(queries, np.float32)
        run_in_chunks(_search_brute_force, len(queries), *arguments, indices, squared_distances, step=512)
    return Neighbors(indices, squared_distances)


@kernel
def _accumulate_weighted_rows(
    start: int,
    stop: int,
    values: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    first_column: int,
    row_moments: np.ndarray,
) -> None:
    """Fill the rows start..stop of `out` from `first_column` on, and of `row_moments` (row_count, 2)."""
    column_count, neighbor_count = values.shape[1], indices.shape[1]
    for row in range(start, stop):
        target = out[row, first_column : first_column + column_count]
        for column in range(column_count):
            target[column] = 0
        for j in range(0, neighbor_count - 3, 4):  # unrolled by 4, to store the sum less often
            i0, i1, i2, i3 = indices[row, j], indices[row, j + 1], indices[row, j + 2], indices[row, j + 3]
            w0, w1, w2, w3 = weights[row, j], weights[row, j + 1], weights[row, j + 2], weights[row, j + 3]
            for column in range(column_count):
                target[column] += (
                    w0 * values[i0, column]
                    + w1 * values[i1, column]
                    + w2 * values[i2, column]
                    + w3 * values[i3, column]
                )
        for j in range(neighbor_count - neighbor_count % 4, neighbor_count):
            i0, w0 = indices[row, j], weights[row, j]
            for column in range(column_count):
                target[column] += w0 * values[i0, column]
        total = sum_of_squares = np.float32(0)
        for column in range(column_count):
            total += target[column]
            sum_of_squares += target[column] * target[column]
        row_moments[row, _SUM], row_moments[row, _SUM_OF_SQUARES] = total, sum_of_squares


def write_weighted_sums(
    out: np.ndarray, first_column: int, values: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Write `compute_weighted_sums(values, indices, weights)` to `out` from `first_column` on. `indices` is int32.

    Return the (2,) sum and sum of squares of all elements written, which saves the caller a pass over them.
    """
    row_moments = np.empty((len(indices), 2))
    values, weights = np.ascontiguousarray(values, np.float32), np.ascontiguousarray(weights, np.float32)
    arguments = values, indices.view(np.uint32), weights, out, first_column, row_moments
    run_in_chunks(_accumulate_weighted_rows, len(indices), *arguments, step=512)
    return row_moments.sum(0)


def compute_weighted_sums(values: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (row_count, column_count) float32, whose row i is the sum of weights[i, j] × values[indices[i, j]]."""
    out = np.empty((len(indices), values.shape[1]), np.float32)
    write_weighted_sums(out, 0, values, np.ascontiguousarray(indices, np.int32), weights)
    return out


def interpolate_values(points: np.ndarray, values: np.ndarray, queries: np.ndarray, count: int = 3) -> np.ndarray:
    """Interpolate `values` at `queries` from the `count` nearest `points`, weighted by inverse squared distance."""
    indices, squared_distances = find_nearest_neighbors(points, queries, count)
    weights = 1 / (squared_distances + _MIN_SQUARED_DISTANCE)
    return compute_weighted_sums(values, indices, weights / weights.sum(1, keepdims=True))
