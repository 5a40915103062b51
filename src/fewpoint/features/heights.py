"""Height statistics of the 3 × 3 horizontal cells around each cell, at doubling cell sizes.

Array layouts, all float32 with heights in voxels:

    summaries   (cell_count, 4): the minimum, maximum and sum of z, and the voxel count, of one cell
    statistics  (cell_count, STATISTIC_COUNT): the columns below, of a cell and its eight neighbors
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from fewpoint.core.jit import kernel
from fewpoint.core.parallel import parallel_map, run_in_chunks
from fewpoint.geometry.voxel_grid import CENTER_DIRECTION, VoxelGrid

LEVEL_COUNT = 6  # cells of 2 to 64 voxels
FINEST_CELL_SIZE = 2.0

# Columns of `statistics`.
MIN_Z = 0
MAX_Z = 1
MEAN_Z = 2
OCCUPANCY = 3  # the fourth root of the voxel count per unit area, scaled to a byte
EDGE_OFFSET = 4  # the distance to the occupied cells' centroid, scaled to a byte; large at the boundary of the scan
OPENED_Z = 5  # the morphological opening of the cell minima, which follows sloping ground where MIN_Z does not
STATISTIC_COUNT = 6

# Columns of `summaries`.
_SUMMARY_COLUMN_COUNT = 4
_CELL_MIN, _CELL_MAX, _CELL_SUM, _CELL_COUNT = range(_SUMMARY_COLUMN_COUNT)

_INFINITE_Z = 1e30  # the minimum of a cell that has only outliers; its maximum is the negative
_OCCUPANCY_GAIN = float32(60)
_EDGE_OFFSET_GAIN = float32(255)
_FIRST_DIRECTION, _STOP_DIRECTION = CENTER_DIRECTION - 4, CENTER_DIRECTION + 5  # the nine directions with dz = 0
_CHUNK_SIZE = 1 << 16


class HeightPyramid(NamedTuple):
    """One array for each cell size, finest first."""

    statistics: list[np.ndarray]
    cell_indices: list[np.ndarray]  # int32: the cell of each voxel of size 2, then of each cell of the previous level


@kernel
def _merge_summaries(
    start: int, stop: int, members: np.ndarray, order: np.ndarray, offsets: np.ndarray, summaries: np.ndarray
) -> None:
    """Fill the `summaries` of the cells in start..stop from the summaries of their `members`."""
    for cell in range(start, stop):
        min_z, max_z = float32(_INFINITE_Z), float32(-_INFINITE_Z)
        sum_z = voxel_count = float32(0)
        for i in range(offsets[cell], offsets[cell + 1]):
            member = order[i]
            min_z, max_z = min(min_z, members[member, _CELL_MIN]), max(max_z, members[member, _CELL_MAX])
            sum_z, voxel_count = sum_z + members[member, _CELL_SUM], voxel_count + members[member, _CELL_COUNT]
        summaries[cell, _CELL_MIN], summaries[cell, _CELL_MAX] = min_z, max_z
        summaries[cell, _CELL_SUM], summaries[cell, _CELL_COUNT] = sum_z, voxel_count


@kernel
def _aggregate_neighbors(
    start: int,
    stop: int,
    summaries: np.ndarray,
    centroids: np.ndarray,
    neighbor_indices: np.ndarray,
    cell_size: float,
    statistics: np.ndarray,
) -> None:
    """Fill all columns of `statistics` except OPENED_Z for the cells in start..stop."""
    for cell in range(start, stop):
        min_z, max_z = float32(_INFINITE_Z), float32(-_INFINITE_Z)
        sum_z = voxel_count = sum_dx = sum_dy = cell_count = float32(0)
        for direction in range(_FIRST_DIRECTION, _STOP_DIRECTION):
            neighbor = neighbor_indices[cell, direction]
            if neighbor >= 0:
                min_z, max_z = min(min_z, summaries[neighbor, _CELL_MIN]), max(max_z, summaries[neighbor, _CELL_MAX])
                sum_z = sum_z + summaries[neighbor, _CELL_SUM]
                voxel_count = voxel_count + summaries[neighbor, _CELL_COUNT]
                cell_count = cell_count + float32(1)
                sum_dx = sum_dx + centroids[neighbor, 0] - centroids[cell, 0]
                sum_dy = sum_dy + centroids[neighbor, 1] - centroids[cell, 1]
        statistics[cell, MIN_Z], statistics[cell, MAX_Z], statistics[cell, MEAN_Z] = min_z, max_z, sum_z / voxel_count
        statistics[cell, OCCUPANCY] = np.sqrt(np.sqrt(voxel_count / float32(cell_size * cell_size))) * _OCCUPANCY_GAIN
        offset_in_cells = np.sqrt(sum_dx * sum_dx + sum_dy * sum_dy) / (cell_count * float32(cell_size))
        statistics[cell, EDGE_OFFSET] = offset_in_cells * _EDGE_OFFSET_GAIN


@kernel
def _dilate_minima(start: int, stop: int, neighbor_indices: np.ndarray, statistics: np.ndarray) -> None:
    """Fill OPENED_Z with the maximum of MIN_Z over the neighbors. MIN_Z is the erosion, so this is the opening."""
    for cell in range(start, stop):
        opened_z = statistics[cell, MIN_Z]
        for direction in range(_FIRST_DIRECTION, _STOP_DIRECTION):
            neighbor = neighbor_indices[cell, direction]
            if neighbor >= 0 and statistics[neighbor, MIN_Z] < _INFINITE_Z:
                opened_z = max(opened_z, statistics[neighbor, MIN_Z])
        statistics[cell, OPENED_Z] = opened_z


def _summarize_parent_voxels(voxel_grid: VoxelGrid, outlier_mask: np.ndarray) -> np.ndarray:
    """Return the summaries of the voxels of size 2."""
    parent_grid = voxel_grid.parent_grid
    z = np.ascontiguousarray(voxel_grid.means[:, 2])
    summaries = np.empty((len(parent_grid), _SUMMARY_COLUMN_COUNT), float32)
    extrema = parallel_map(lambda ufunc: ufunc.reduceat(z, parent_grid.offsets[:-1]), (np.minimum, np.maximum))
    summaries[:, _CELL_MIN], summaries[:, _CELL_MAX] = extrema
    summaries[:, _CELL_COUNT] = np.diff(parent_grid.offsets)
    summaries[:, _CELL_SUM] = parent_grid.means[:, 2] * summaries[:, _CELL_COUNT]
    summaries[outlier_mask, _CELL_MIN] = _INFINITE_Z
    summaries[outlier_mask, _CELL_MAX] = -_INFINITE_Z
    return summaries


def compute_height_statistics(voxel_grid: VoxelGrid, outlier_mask: np.ndarray) -> HeightPyramid:
    """Compute the statistics at every cell size, for voxels of size 1.

    `outlier_mask` marks the voxels of `voxel_grid.parent_grid` that are excluded from the minima and maxima.
    """
    members = _summarize_parent_voxels(voxel_grid, outlier_mask)
    scale = 1 / FINEST_CELL_SIZE
    finest_cells = VoxelGrid.from_points(voxel_grid.parent_grid.means[:, :3], (scale, scale, 0))
    pyramid = HeightPyramid([], [])
    for level, cells in enumerate(finest_cells.build_pyramid(LEVEL_COUNT)):
        summaries = np.empty((len(cells), _SUMMARY_COLUMN_COUNT), float32)
        statistics = np.empty((len(cells), STATISTIC_COUNT), float32)
        run_in_chunks(_merge_summaries, len(cells), members, cells.order, cells.offsets, summaries, step=_CHUNK_SIZE)
        arguments = summaries, cells.means, cells.neighbor_indices, FINEST_CELL_SIZE * 2**level, statistics
        run_in_chunks(_aggregate_neighbors, len(cells), *arguments, step=_CHUNK_SIZE)
        run_in_chunks(_dilate_minima, len(cells), cells.neighbor_indices, statistics, step=_CHUNK_SIZE)
        pyramid.statistics.append(statistics)
        pyramid.cell_indices.append(cells.voxel_index)
        members = summaries
    return pyramid
