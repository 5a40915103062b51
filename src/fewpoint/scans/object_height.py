"""The height of a scan's taller objects: a length that scales with the unit, and barely with density or extent."""

import numpy as np

from fewpoint.scans.sampling import SMALL_SAMPLE_SIZE, draw_sample

MIN_POINT_COUNT = 500
BOUNDS_PERCENTILES = (0.5, 99.5)
HEIGHT_PERCENTILE = 85
ITERATION_COUNT = 3
MAX_CELLS_PER_AXIS = 512  # cell indices wrap here, which bounds the table


def compute_cell_relief(cell_index: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return, for each of the (point_count,) points, the z range of the points in its cell."""
    bottom, top = np.full(cell_index.max() + 1, np.inf), np.full(cell_index.max() + 1, -np.inf)
    np.minimum.at(bottom, cell_index, z)
    np.maximum.at(top, cell_index, z)
    return top[cell_index] - bottom[cell_index]


def estimate_object_height(xyz: np.ndarray) -> float:
    """Return the object height of z-up (point_count, 3) points, in their unit, or 0 if there are too few.

    The height is the z range within square cells as wide as that height, found by fixed-point iteration.
    """
    sample = draw_sample(xyz, SMALL_SAMPLE_SIZE)
    if len(sample) < MIN_POINT_COUNT:
        return 0.0
    low, high = np.percentile(sample, BOUNDS_PERCENTILES, axis=0)
    x, y, z = (sample[((sample >= low) & (sample <= high)).all(axis=1)] - low).T
    height = float(high[2] - low[2])
    for _ in range(ITERATION_COUNT):
        if height > 0:
            rows, columns = ((values / height % MAX_CELLS_PER_AXIS).astype(np.int64) for values in (x, y))
            relief = compute_cell_relief(rows * MAX_CELLS_PER_AXIS + columns, z)
            height = float(np.percentile(relief, HEIGHT_PERCENTILE))
    return height
