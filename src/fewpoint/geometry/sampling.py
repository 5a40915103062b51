"""Exact farthest point sampling, accelerated by bounding boxes over blocks of points."""

import numpy as np

from fewpoint.core.jit import kernel, min_float32
from fewpoint.geometry.voxel_grid import compute_morton_keys

_INFINITE_DISTANCE = 3e38  # near the float32 maximum
_NO_INDEX = 1 << 62  # greater than every point index
_MIN_BLOCK_SIZE = 64
_SORT_GRID_EXTENT = 1023  # cells along the longest axis of the grid that sorts the points into compact blocks


@kernel
def _select_farthest_points(
    blocks: np.ndarray,
    point_indices: np.ndarray,
    box_min: np.ndarray,
    box_max: np.ndarray,
    first_position: int,
    out: np.ndarray,
) -> None:
    """Fill `out` with point indices, starting from point_indices.flat[first_position].

    `blocks` is (block_count, 3, block_size), `point_indices` is (block_count, block_size), and the bounding boxes are
    (3, block_count). A new sample updates a block only if its box is nearer than the block's largest distance. All
    distances are squared.
    """
    block_count, block_size = point_indices.shape
    distances = np.empty((block_count, block_size), np.float32)  # to the nearest sample
    block_maxima = np.empty(block_count, np.float32)
    box_distances = np.empty(block_count, np.float32)
    for block in range(block_count):
        block_maxima[block] = _INFINITE_DISTANCE
        for i in range(block_size):
            distances[block, i] = _INFINITE_DISTANCE
    # Positive floats have the same order as their bits, and an integer maximum is vectorized.
    distance_bits, block_maximum_bits = distances.view(np.int32), block_maxima.view(np.int32)
    best_block, best_slot = first_position // block_size, first_position % block_size
    zero = np.float32(0)
    for sample in range(len(out)):
        out[sample] = point_indices[best_block, best_slot]
        x, y, z = blocks[best_block, 0, best_slot], blocks[best_block, 1, best_slot], blocks[best_block, 2, best_slot]
        for block in range(block_count):
            dx = max(zero, box_min[0, block] - x, x - box_max[0, block])
            dy = max(zero, box_min[1, block] - y, y - box_max[1, block])
            dz = max(zero, box_min[2, block] - z, z - box_max[2, block])
            box_distances[block] = dx * dx + dy * dy + dz * dz
        for block in range(block_count):
            if box_distances[block] < block_maxima[block]:
                for i in range(block_size):
                    dx, dy, dz = blocks[block, 0, i] - x, blocks[block, 1, i] - y, blocks[block, 2, i] - z
                    distances[block, i] = min_float32(distances[block, i], dx * dx + dy * dy + dz * dz)
                maximum_bits = np.int32(0)
                for i in range(block_size):
                    maximum_bits = max(maximum_bits, distance_bits[block, i])
                block_maximum_bits[block] = maximum_bits
        maximum_bits = np.int32(0)
        best_index = _NO_INDEX
        for block in range(block_count):
            maximum_bits = max(maximum_bits, block_maximum_bits[block])
        for block in range(block_count):
            if block_maximum_bits[block] == maximum_bits:
                for i in range(block_size):
                    if distance_bits[block, i] == maximum_bits and point_indices[block, i] < best_index:
                        best_block, best_slot, best_index = block, i, point_indices[block, i]
                if not maximum_bits:  # every point coincides with a sample, so any will do
                    break


def sample_farthest_points(xyz: np.ndarray, count: int) -> np.ndarray:
    """Return `count` indices, starting with 0, each of the point farthest from all earlier ones (lowest on a tie)."""
    xyz = np.asarray(xyz, np.float32)
    shifted = xyz - xyz.min(0)
    order = np.argsort(compute_morton_keys(shifted, _SORT_GRID_EXTENT / max(float(shifted.max()), 1e-30)))
    block_size = max(_MIN_BLOCK_SIZE, 1 << (len(xyz).bit_length() // 2))  # about √point_count
    padding = np.full(-len(xyz) % block_size, order[-1])
    point_indices = np.append(order, padding).reshape(-1, block_size)
    blocks = np.ascontiguousarray(xyz[point_indices].transpose(0, 2, 1))
    box_min, box_max = blocks.min(2).T.copy(), blocks.max(2).T.copy()
    out = np.empty(count, np.int64)
    _select_farthest_points(blocks, point_indices, box_min, box_max, int(order.argmin()), out)
    return out
