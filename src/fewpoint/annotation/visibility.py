"""Hidden-point removal for surfaces that have gaps between their points. All lengths are in pixels."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

MIN_CELL_SIZE = 1.0
CLOSING_CELL_COUNT = 7  # gaps narrower than this many point spacings do not reveal what is behind them
SURFACE_THICKNESS = 2.5  # point spacings
SLOPE_TOLERANCE = 2.0  # times the change of depth across a cell
MAX_MEASURED_POINT_COUNT = 200_000
PROBE_COUNT = 500
NEIGHBOR_COUNT = 8
NEIGHBOR_DISTANCE_RATIO = 1.6  # on a surface, the 8th neighbor is this many point spacings away
MAX_SPACING_RATIO = 4.0  # of a region's spacing to the scan's
PROBE_CELL_RATIO = 6.0  # of the cells whose nearest points are probed, to the scan's spacing
EMPTY_DEPTH = np.float32(1e12)


def _compute_cells(coordinates: np.ndarray, window: np.ndarray, cell_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n,) rows and columns of the cells that hold the (3, n) `coordinates`."""
    columns, rows = ((coordinates[:2] - window[0, :, None]) / cell_size).astype(np.intp)
    return rows, columns


def _render_depths(batches: list[np.ndarray], window: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the (rows, columns) smallest depth in each cell of `window`."""
    column_count, row_count = ((window[1] - window[0]) / cell_size).astype(int) + 2
    depths = np.full(row_count * column_count, EMPTY_DEPTH)
    for coordinates in batches:
        rows, columns = _compute_cells(coordinates, window, cell_size)
        np.minimum.at(depths, rows * column_count + columns, coordinates[2])
    return depths.reshape(row_count, column_count)


def estimate_surface_spacing(batches: list[np.ndarray], window: np.ndarray, scan_spacing: float) -> float:
    """Return the point spacing of the nearest surface in `window`, which varies with the range from the scanner."""
    point_count = sum(coordinates.shape[1] for coordinates in batches)
    if not NEIGHBOR_COUNT < point_count <= MAX_MEASURED_POINT_COUNT:
        return max(scan_spacing, MIN_CELL_SIZE)
    coordinates = np.hstack(batches)
    cell_size = max(PROBE_CELL_RATIO * scan_spacing, MIN_CELL_SIZE)
    nearest_depths = _render_depths([coordinates], window, cell_size)[_compute_cells(coordinates, window, cell_size)]
    probes = coordinates.T[coordinates[2] == nearest_depths]
    tree = KDTree(coordinates.T, balanced_tree=False, compact_nodes=False)
    distances, _ = tree.query(probes[:: 1 + len(probes) // PROBE_COUNT], [NEIGHBOR_COUNT + 1])
    spacing = float(np.median(distances)) / NEIGHBOR_DISTANCE_RATIO
    return max(
        float(np.clip(spacing, scan_spacing / MAX_SPACING_RATIO, scan_spacing * MAX_SPACING_RATIO)), MIN_CELL_SIZE
    )


def _compute_slopes(depths: np.ndarray, axis: int) -> np.ndarray:
    """Return the depth change per cell: the smaller of the two one-sided differences, so that edges add none."""
    padded = np.pad(np.moveaxis(depths, axis, 0), ((2, 2), (0, 0)), constant_values=4 * EMPTY_DEPTH)
    center = padded[2:-2]
    # Differences span two cells, because the closing leaves steps on a slope that is sampled at random.
    slopes = np.minimum(np.abs(center - padded[:-4]), np.abs(center - padded[4:])) / 2
    return np.moveaxis(np.where(slopes < EMPTY_DEPTH / 4, slopes, 0), 0, axis)


class DepthBuffer:
    """The greatest depth, per cell, at which a point still belongs to the nearest surface."""

    def __init__(self, batches: list[np.ndarray], window: np.ndarray, spacing: float) -> None:
        """`batches` are (3, n) arrays of x, y and depth, between the (2, 2) corners `window`."""
        self._window = window
        self._cell_size = spacing
        # A grayscale opening of depth fills narrow gaps, and leaves planes of any slope and their edges in place.
        surface = ndimage.grey_opening(_render_depths(batches, window, spacing), CLOSING_CELL_COUNT)
        slopes = _compute_slopes(surface, 0) + _compute_slopes(surface, 1)
        slopes = ndimage.median_filter(slopes, 3)
        self._max_depths = surface + SLOPE_TOLERANCE * slopes + SURFACE_THICKNESS * spacing

    def compute_visible_mask(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates[2] <= self._max_depths[_compute_cells(coordinates, self._window, self._cell_size)]
