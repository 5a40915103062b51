"""Cutaway views of rooms, whose ceiling and near walls would hide the interior. Coordinates have z up."""

import numpy as np

GRID_SIZE = 48  # cells across the extent of the points
EXTENT_PERCENTILES = (0.5, 99.5)
MAX_SAMPLE_SIZE = 200_000

# A ceiling is a layer in the top third that covers this fraction of the columns more than a multiple of the median.
_MIN_CEILING_COVERAGE = 0.12
_MEDIAN_COVERAGE_FACTOR = 1.5
_CEILING_CLEARANCE = 3  # layers below the ceiling that are cut too, for lamps and beams
_NEAR_WALL_DEPTH = 4.5  # cells
_WALL_BASE_FRACTION = 0.12  # of the room's height, below which the near walls remain
_GRID_MARGIN = 8  # cells around the footprint; more than _NEAR_WALL_DEPTH


def subsample_rows(rows: np.ndarray) -> np.ndarray:
    """Return evenly strided rows, enough to estimate percentiles."""
    return rows[:: 1 + len(rows) // MAX_SAMPLE_SIZE]


def detect_ceiling_height(xyz: np.ndarray) -> float | None:
    """Return a z just below the ceiling, or None. Unlike a roof in an aerial scan, it has points far below it."""
    xyz = subsample_rows(xyz)
    low, high = np.percentile(xyz, EXTENT_PERCENTILES, axis=0)
    if (high <= low).any():
        return None
    x, y, z = ((xyz - low) / (high - low) * GRID_SIZE).clip(0, GRID_SIZE - 1).astype(int).T
    is_occupied = np.zeros((GRID_SIZE // 2, GRID_SIZE // 2, GRID_SIZE), bool)  # columns are 2 cells wide
    is_occupied[x // 2, y // 2, z] = True
    middle_layer, first_top_layer = GRID_SIZE // 2, 2 * GRID_SIZE // 3
    has_low_points = is_occupied[:, :, :middle_layer].any(2)
    layer_coverage = is_occupied[has_low_points].sum(0) / is_occupied.any(2).sum()
    threshold = _MIN_CEILING_COVERAGE + _MEDIAN_COVERAGE_FACTOR * np.median(layer_coverage[middle_layer:])
    ceiling_layers = first_top_layer + np.flatnonzero(layer_coverage[first_top_layer:] > threshold)
    if not len(ceiling_layers):
        return None
    return float(low[2] + (high[2] - low[2]) * (ceiling_layers[0] - _CEILING_CLEARANCE) / GRID_SIZE)


def find_near_walls(xyz: np.ndarray, ceiling_height: float, camera_direction: np.ndarray) -> np.ndarray:
    """Return a (point_count,) mask of the points on the footprint edge that faces the (2,) `camera_direction`."""
    low, high = np.percentile(subsample_rows(xyz), EXTENT_PERCENTILES, axis=0)
    cells = (xyz[:, :2] - low[:2]) / (high - low)[:2].max() * GRID_SIZE + _GRID_MARGIN
    last_cell = GRID_SIZE + 2 * _GRID_MARGIN
    footprint = np.zeros((last_cell + 1, last_cell + 1), bool)
    footprint[tuple(cells.clip(1, last_cell - 1).astype(int).T)] = True  # the border cells stay empty
    cells_toward_camera = (cells + _NEAR_WALL_DEPTH * camera_direction).clip(0, last_cell).astype(int)
    is_at_edge = ~footprint[tuple(cells_toward_camera.T)]
    return is_at_edge & (xyz[:, 2] >= low[2] + _WALL_BASE_FRACTION * (ceiling_height - low[2]))
