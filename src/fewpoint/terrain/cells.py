"""Sparse grids: the lowest point of each occupied cell, and sortable cell keys."""

import numpy as np

from fewpoint.core.jit import kernel
from fewpoint.core.parallel import make_slices, parallel_map

# A key is row * ROW_STRIDE + column, both signed. Sorted keys are in row-major order.
ROW_STRIDE = 1 << 32
MAX_CELL_INDEX = 1 << 29
_SLICE_POINT_COUNT = (1 << 15) - 1  # the hash table of one slice stays in the L2 cache
_EMPTY_SLOT = -1
_MAX_HASHED_INDEX = 2.0**60
_HASH_X, _HASH_Y, _HASH_Z = 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9
_HASH_SHIFT = 30


def compute_cell_keys(points: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the (n,) int64 keys of the square cells that contain the (n, 2 or 3) points."""
    columns = np.floor(points[:, 0] / cell_size).astype(np.int64)
    rows = np.floor(points[:, 1] / cell_size).astype(np.int64)
    return rows * ROW_STRIDE + columns


def decode_cell_keys(keys: np.ndarray) -> np.ndarray:
    """Return the (n, 2) column and row of each key."""
    rows = (keys + ROW_STRIDE // 2) // ROW_STRIDE
    return np.column_stack([keys - rows * ROW_STRIDE, rows])


def sort_by_cell(points: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the points in row-major order, so that nothing depends on the order in which they were read."""
    keys = compute_cell_keys(points, cell_size)
    order = np.argsort(keys)
    # Rounding can move a point on a cell's border into the next cell.
    ties = np.flatnonzero(np.diff(keys[order]) == 0)
    tied = np.union1d(ties, ties + 1)
    order[tied] = order[tied][np.lexsort([*points[order[tied]].T, keys[order[tied]]])]
    return points.take(order, axis=0)


def find_run_starts(sorted_keys: np.ndarray) -> np.ndarray:
    """Return the index of the first of each run of equal keys."""
    is_start = np.ones(len(sorted_keys), bool)
    is_start[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return np.flatnonzero(is_start)


def find_unique_keys(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys. Sorting is several times faster than the hash table of `np.unique`."""
    sorted_keys = np.sort(keys)
    return sorted_keys[find_run_starts(sorted_keys)]


@kernel
def _select_lowest(
    xyz: np.ndarray, inverse_size: np.ndarray, slots: np.ndarray, cells: np.ndarray, lowest: np.ndarray
) -> int:
    """Fill `lowest` with one point index for each cell, and return the cell count.

    `slots` is an open-addressing hash table of rows of `cells` (n, 3) and `lowest` (n,); its length is a power of 2.
    """
    cell_count = 0
    mask = len(slots) - 1
    for point in range(len(xyz)):
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        column = np.int64(np.floor(min(max(x * inverse_size[0], -_MAX_HASHED_INDEX), _MAX_HASHED_INDEX)))
        row = np.int64(np.floor(min(max(y * inverse_size[1], -_MAX_HASHED_INDEX), _MAX_HASHED_INDEX)))
        layer = np.int64(np.floor(min(max(z * inverse_size[2], -_MAX_HASHED_INDEX), _MAX_HASHED_INDEX)))
        slot = (column * _HASH_X + row * _HASH_Y + layer * _HASH_Z) >> _HASH_SHIFT & mask
        cell = slots[slot]
        while cell != _EMPTY_SLOT and (cells[cell, 0] != column or cells[cell, 1] != row or cells[cell, 2] != layer):
            slot = (slot + 1) & mask
            cell = slots[slot]
        if cell == _EMPTY_SLOT:
            slots[slot] = cell_count
            cells[cell_count, 0], cells[cell_count, 1], cells[cell_count, 2] = column, row, layer
            lowest[cell_count] = point
            cell_count += 1
            continue
        other = lowest[cell]
        # Ties are broken by position, so that the point order does not matter.
        if z < xyz[other, 2] or (
            z == xyz[other, 2] and (x < xyz[other, 0] or (x == xyz[other, 0] and y < xyz[other, 1]))
        ):
            lowest[cell] = point
    return cell_count


def find_lowest_indices(xyz: np.ndarray, width: float, height: float = np.inf) -> np.ndarray:
    """Return the index of the lowest of the (n, 3) points in each cell. With a finite `height`, cells are voxels."""
    slots = np.full(1 << (2 * len(xyz)).bit_length(), _EMPTY_SLOT, np.int32)
    cells = np.empty((len(xyz), 3), np.int64)
    lowest = np.empty(len(xyz), np.int64)
    inverse_size = 1 / np.array([width, width, height])
    cell_count = _select_lowest(np.require(xyz, np.float64, ["C", "W"]), inverse_size, slots, cells, lowest)
    return lowest[:cell_count].copy()


def select_slice_lowest(xyz: np.ndarray, width: float, height: float) -> np.ndarray:
    """Return (m, 3) points that include the lowest of each cell. Slices are reduced in parallel, and not merged."""

    def reduce_slice(span: slice) -> np.ndarray:
        return xyz[span].take(find_lowest_indices(xyz[span], width, height), axis=0)

    return np.concatenate([np.empty((0, 3)), *parallel_map(reduce_slice, make_slices(len(xyz), _SLICE_POINT_COUNT))])


class LowestPointAccumulator:
    """Keeps the lowest point of each cell of a stream of chunks, whatever their order.

    Cells double in width while there are more than `max_cell_count`. Doubled cells nest, so nothing is read again.
    """

    def __init__(self, width: float, height: float, max_cell_count: int) -> None:
        self.width = width
        self.height = height
        self.max_cell_count = max_cell_count
        self._merged = np.empty((0, 3))
        self._pending: list[np.ndarray] = []

    def add_points(self, xyz: np.ndarray) -> None:
        self._pending.append(select_slice_lowest(xyz, self.width, self.height))
        if sum(map(len, self._pending)) > self.max_cell_count // 2:
            self._merge_pending()

    def pop_points(self) -> np.ndarray:
        """Return the (cell_count, 3) lowest points, in arbitrary order, and release them."""
        self._merge_pending()
        points, self._merged = self._merged, np.empty((0, 3))
        return points

    def _merge_pending(self) -> None:
        self._merged = np.concatenate([self._merged, *self._pending])
        self._pending = []
        self._merged = self._reduce(self._merged)
        while len(self._merged) > self.max_cell_count:
            self.width *= 2
            self.height *= 2
            self._merged = self._reduce(self._merged)

    def _reduce(self, xyz: np.ndarray) -> np.ndarray:
        return xyz.take(find_lowest_indices(xyz, self.width, self.height), axis=0)
