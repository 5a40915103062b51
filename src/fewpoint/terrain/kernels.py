"""Kernels that search sorted cell keys. They share inline functions, which Numba's cache requires in the same file.

A window is the 3 × 3 buckets around a position. In points sorted by bucket key, it is one run for each bucket row.
"""

import numpy as np

from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.terrain.cells import MAX_CELL_INDEX, ROW_STRIDE

BLOCK_BITS = 3
BLOCK_SIZE = 1 << BLOCK_BITS  # nodes along a side of a raster block
_BLOCK_MASK = BLOCK_SIZE - 1
_MAX_LINEAR_STEPS = 24
_CACHE_SIZE, _CACHE_ROW_STRIDE = 1024, 37
_CACHED_KEY, _CACHED_LEVEL, _CACHED_BLOCK = range(3)

# Rows of the output of `fit_planes`
HEIGHT, SLOPE, ROUGHNESS, NEAREST_DISTANCE, WEIGHT, WIDTH = range(6)
NO_NEIGHBOR_DISTANCE = 1e9
_SLOPE_DAMPING = 0.01  # relative to the squared softening length; keeps collinear neighbors solvable


@inline_kernel
def _bisect_keys(keys: np.ndarray, key: int, low: int, high: int) -> int:
    """Return the first index from `low` to `high` whose key is at least `key`."""
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@inline_kernel
def _seek_key(keys: np.ndarray, key: int, hint: int) -> int:
    """Return the first index whose key is at least `key`, in constant time if that is shortly after `hint`."""
    if hint > 0 and keys[hint - 1] >= key:
        return _bisect_keys(keys, key, 0, hint)
    for index in range(hint, min(len(keys), hint + _MAX_LINEAR_STEPS)):
        if keys[index] >= key:
            return index
    return _bisect_keys(keys, key, hint, len(keys))


@inline_kernel
def _move_window(keys: np.ndarray, key: int, window: np.ndarray) -> None:
    """Set the (3, 2) start and stop indices of `window` to the buckets around `key`."""
    for row in range(3):
        center = key + (row - 1) * ROW_STRIDE
        window[row, 0] = _seek_key(keys, center - 1, window[row, 0])
        window[row, 1] = _seek_key(keys, center + 2, window[row, 1])


@kernel
def fit_planes(
    start: int,
    stop: int,
    queries: np.ndarray,
    query_keys: np.ndarray,
    points: np.ndarray,
    keys: np.ndarray,
    softening: float,
    prior_weight: float,
    min_distance: float,
    max_drop: float,
    max_drop_slope: float,
    planes: np.ndarray,
) -> None:
    """Fit a plane to the (m, 3) `points` in the window of each of the (n, 3) `queries`, into `planes` (6, n).

    `planes.PlaneWeights` describes the scalar arguments, and `planes.LocalPlanes` the rows.
    """
    window = np.zeros((3, 2), np.int64)
    inverse_softening = 1 / (softening * softening)
    for query in range(start, stop):
        if query == start or query_keys[query] != query_keys[query - 1]:
            _move_window(keys, query_keys[query], window)
        total = prior_weight + 1e-30
        sum_x = sum_y = sum_z = sum_xx = sum_xy = sum_yy = sum_xz = sum_yz = sum_zz = 0.0
        nearest = NO_NEIGHBOR_DISTANCE**2
        for row in range(3):
            for point in range(window[row, 0], window[row, 1]):
                x = points[point, 0] - queries[query, 0]
                y = points[point, 1] - queries[query, 1]
                z = points[point, 2] - queries[query, 2]
                squared_distance = x * x + y * y
                if squared_distance < min_distance * min_distance:
                    continue
                drop = -z - max_drop
                if drop > 0 and drop * drop > max_drop_slope * max_drop_slope * squared_distance:
                    continue
                nearest = min(nearest, squared_distance)
                weight = 1 / (1 + squared_distance * inverse_softening) ** 2
                total += weight
                sum_x += weight * x
                sum_y += weight * y
                sum_z += weight * z
                sum_xx += weight * x * x
                sum_xy += weight * x * y
                sum_yy += weight * y * y
                sum_xz += weight * x * z
                sum_yz += weight * y * z
                sum_zz += weight * z * z
        mean_x, mean_y, mean_z = sum_x / total, sum_y / total, sum_z / total
        damping = _SLOPE_DAMPING * softening * softening
        cov_xx = sum_xx / total - mean_x * mean_x + damping
        cov_yy = sum_yy / total - mean_y * mean_y + damping
        cov_xy = sum_xy / total - mean_x * mean_y
        cov_xz = sum_xz / total - mean_x * mean_z
        cov_yz = sum_yz / total - mean_y * mean_z
        determinant = cov_xx * cov_yy - cov_xy * cov_xy
        slope_x = (cov_xz * cov_yy - cov_yz * cov_xy) / determinant
        slope_y = (cov_yz * cov_xx - cov_xz * cov_xy) / determinant
        variance = sum_zz / total - mean_z * mean_z - slope_x * cov_xz - slope_y * cov_yz
        variance -= damping * (slope_x * slope_x + slope_y * slope_y)
        planes[HEIGHT, query] = mean_z - slope_x * mean_x - slope_y * mean_y
        planes[SLOPE, query] = np.sqrt(slope_x * slope_x + slope_y * slope_y)
        planes[ROUGHNESS, query] = np.sqrt(max(variance, 0.0))
        planes[NEAREST_DISTANCE, query] = np.sqrt(nearest)
        planes[WEIGHT, query] = total
        minor_variance = (cov_xx + cov_yy) / 2 - np.sqrt((cov_xx - cov_yy) ** 2 / 4 + cov_xy * cov_xy) - damping
        planes[WIDTH, query] = np.sqrt(max(minor_variance, 0.0))


@kernel
def mark_pits(
    start: int,
    stop: int,
    points: np.ndarray,
    keys: np.ndarray,
    segments: np.ndarray,
    is_surface: np.ndarray,
    depth: float,
    slope: float,
    peer_fraction: float,
    min_peer_count: int,
    is_pit: np.ndarray,
) -> None:
    """Mark the (n, 3) `points` outside surfaces that have too few peers in their window.

    A peer is a point of another segment within `depth + slope * distance` in z, or a surface point below that. A point
    needs `min_peer_count` peers, and `peer_fraction` more for each surface point above that.
    """
    window = np.zeros((3, 2), np.int64)
    window_key = keys[start] - 1
    for query in range(start, stop):
        if is_surface[query]:
            continue
        if keys[query] != window_key:
            window_key = keys[query]
            _move_window(keys, window_key, window)
        sufficient_count = min_peer_count
        for row in range(3):
            sufficient_count += int(peer_fraction * (window[row, 1] - window[row, 0]) + 1)
        peer_count = cover_count = 0
        for row in range(3):
            for point in range(window[row, 0], window[row, 1]):
                x = points[point, 0] - points[query, 0]
                y = points[point, 1] - points[query, 1]
                z = points[point, 2] - points[query, 2]
                excess = abs(z) - depth
                if excess <= 0 or excess * excess <= slope * slope * (x * x + y * y):
                    peer_count += segments[point] != segments[query]
                elif z > 0:
                    cover_count += is_surface[point]
                else:
                    peer_count += is_surface[point]
                if peer_count >= sufficient_count:
                    break
        is_pit[query] = peer_count < min_peer_count + peer_fraction * cover_count


@kernel
def sample_raster(
    start: int,
    stop: int,
    xy: np.ndarray,
    origin: np.ndarray,
    node_spacing: float,
    level_offsets: np.ndarray,
    block_keys: np.ndarray,
    blocks: np.ndarray,
    default: float,
    values: np.ndarray,
) -> None:
    """Interpolate a `SparseRaster` bilinearly at `xy` (n, 2 or more), into `values` (n,).

    The weight of a missing node passes to the next coarser level, and finally to `default`, which keeps continuity.
    """
    inverse_spacing = 1 / node_spacing
    # A direct-mapped cache of block indices. Consecutive queries are mostly near each other.
    cache = np.full((_CACHE_SIZE, 3), -1, np.int64)
    for query in range(start, stop):
        x = min(max((xy[query, 0] - origin[0]) * inverse_spacing, -2.0 * MAX_CELL_INDEX), 2.0 * MAX_CELL_INDEX)
        y = min(max((xy[query, 1] - origin[1]) * inverse_spacing, -2.0 * MAX_CELL_INDEX), 2.0 * MAX_CELL_INDEX)
        value, remaining_weight = 0.0, 1.0
        for level in range(len(level_offsets) - 1):
            column, row = np.int64(np.floor(x)), np.int64(np.floor(y))
            fraction_x, fraction_y = x - column, y - row
            missing_weight = 0.0
            for corner in range(4):
                node_column, node_row = column + (corner & 1), row + (corner >> 1)
                block_column, block_row = node_column >> BLOCK_BITS, node_row >> BLOCK_BITS
                key = block_row * ROW_STRIDE + block_column
                slot = np.uint64((block_column + block_row * _CACHE_ROW_STRIDE + level) & (_CACHE_SIZE - 1))
                if cache[slot, _CACHED_KEY] != key or cache[slot, _CACHED_LEVEL] != level:
                    index = _bisect_keys(block_keys, key, level_offsets[level], level_offsets[level + 1])
                    is_found = index < level_offsets[level + 1] and block_keys[index] == key
                    cache[slot, _CACHED_KEY], cache[slot, _CACHED_LEVEL] = key, level
                    cache[slot, _CACHED_BLOCK] = index if is_found else -1
                block = cache[slot, _CACHED_BLOCK]
                weight = (fraction_x if corner & 1 else 1 - fraction_x) * (
                    fraction_y if corner >> 1 else 1 - fraction_y
                )
                if block < 0:
                    missing_weight += weight
                    continue
                local_row, local_column = node_row & _BLOCK_MASK, node_column & _BLOCK_MASK
                if corner == 0 and local_row < _BLOCK_MASK and local_column < _BLOCK_MASK:  # all four in one block
                    near = blocks[block, local_row, local_column] * (1 - fraction_x)
                    near += blocks[block, local_row, local_column + 1] * fraction_x
                    far = blocks[block, local_row + 1, local_column] * (1 - fraction_x)
                    far += blocks[block, local_row + 1, local_column + 1] * fraction_x
                    value += remaining_weight * (near + (far - near) * fraction_y)
                    break
                value += remaining_weight * weight * blocks[block, local_row, local_column]
            remaining_weight *= missing_weight
            if remaining_weight == 0:
                break
            x, y = x / 2, y / 2
        values[query] = value + remaining_weight * default
