"""Point spacing and object height of a scan, estimated from one sort and independent of the point order."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewpoint.geometry.voxel_grid import MAX_GRID_COORDINATE, VoxelGrid

MIN_POINT_COUNT = 100  # distinct points that a reliable estimate needs

_EXTENT_SAMPLE_COUNT = 50_000
_EXTENT_PERCENTILES = (0.2, 99.8)  # exclude outliers
_EXTENT_MARGIN = 4  # the grid reaches this many extents from the center
_PROBE_COUNT = 1000
_WINDOW_RADIUS = 128  # points on each side of a probe, in Morton order, that are searched for its neighbors
_NEIGHBOR_RANK = 8
_NEIGHBOR_DISTANCE_IN_SPACINGS = 1.6  # for rank 8: √(8 / π), at one point per unit area
_CELL_SIZE_IN_SPACINGS = 32
_HEIGHT_PERCENTILE = 60


class SpacingEstimate(NamedTuple):
    """Lengths are in the units of the coordinates, and are 0 for fewer than 2 distinct points."""

    spacing: float  # about the step of a square grid of the same density
    object_height: float  # the typical z range within a horizontal cell
    distinct_point_count: int


def _estimate_spacing(points: np.ndarray, probes: np.ndarray) -> float:
    """Derive the spacing from the probes' median distance to their 8th neighbor. `points` are in Morton order."""
    window_size = min(2 * _WINDOW_RADIUS, len(points))
    window_starts = np.clip(probes - _WINDOW_RADIUS, 0, len(points) - window_size)
    squared_distances = np.zeros((len(probes), window_size), points.dtype)
    for values in np.ascontiguousarray(points.T):  # several times faster than strided windows
        offsets = sliding_window_view(values, window_size)[window_starts]
        offsets -= values[probes, None]
        squared_distances += np.square(offsets, out=offsets)
    rank = min(_NEIGHBOR_RANK, window_size - 1)
    median = float(np.median(np.partition(squared_distances, rank, axis=1)[:, rank]))
    return median**0.5 / _NEIGHBOR_DISTANCE_IN_SPACINGS


def _estimate_object_height(points: np.ndarray, probes: np.ndarray, spacing: float) -> float:
    """Return a percentile of the z ranges of the horizontal cells that contain the probes."""
    scale = 1 / (_CELL_SIZE_IN_SPACINGS * spacing)
    cells = VoxelGrid.from_points(points, (scale, scale, 0))
    z, starts = points[cells.order, 2], cells.offsets[:-1]
    z_ranges = np.maximum.reduceat(z, starts) - np.minimum.reduceat(z, starts)
    return float(np.percentile(z_ranges[cells.voxel_index[probes]], _HEIGHT_PERCENTILE))


def estimate_point_spacing(xyz: np.ndarray) -> SpacingEstimate:
    """Estimate the spacing and the object height of the finite points `xyz` (point_count, 3)."""
    if len(xyz) < 2:
        return SpacingEstimate(0.0, 0.0, len(xyz))
    lower, upper = np.percentile(xyz[:: max(1, len(xyz) // _EXTENT_SAMPLE_COUNT)], _EXTENT_PERCENTILES, axis=0)
    extent = float((upper - lower).max()) or float(np.ptp(xyz, axis=0).max()) or 1.0
    voxel_size = _EXTENT_MARGIN * extent / MAX_GRID_COORDINATE
    # The finest possible grid removes duplicates, and sorts the points in Morton order.
    points = VoxelGrid.from_points((xyz - (lower + upper) / 2) / voxel_size).means
    if len(points) < 2:
        return SpacingEstimate(0.0, 0.0, 1)
    probes = np.unique(np.linspace(0, len(points) - 1, _PROBE_COUNT).astype(int))
    spacing = _estimate_spacing(points, probes)
    object_height = _estimate_object_height(points, probes, spacing)
    return SpacingEstimate(spacing * voxel_size, object_height * voxel_size, len(points))
