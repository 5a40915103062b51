"""The small sample, free of strays, from which a scan's coordinate frame and object height are estimated."""

import numpy as np

from fewpoint.scans.strays import estimate_inlier_box, is_in_box

SMALL_SAMPLE_SIZE = 20_000
LARGE_SAMPLE_SIZE = 80_000


def get_sample_slice(point_count: int, sample_size: int) -> slice:
    """Return the slice that selects at most `sample_size` evenly strided points."""
    return slice(None, None, max(1, -(-point_count // sample_size)))


def draw_sample(xyz: np.ndarray, sample_size: int) -> np.ndarray:
    """Return at most `sample_size` of the finite (point_count, 3) points, without strays."""
    xyz = xyz[get_sample_slice(len(xyz), sample_size)]
    return xyz[is_in_box(xyz, estimate_inlier_box(xyz))]


def compute_center(xyz: np.ndarray) -> np.ndarray:
    """Return the (3,) lower median. A mean of two middle values could fall between two distant clusters."""
    return np.quantile(xyz, 0.5, axis=0, method="lower")
