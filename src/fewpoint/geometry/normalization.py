"""Translation and scaling of a block or a shape to a canonical range. All results are (point_count, 3) float32."""

import numpy as np

_MIN_EXTENT = np.float32(1e-12)


def shift_to_origin(xyz: np.ndarray) -> np.ndarray:
    """Move the minimum corner of the bounding box to the origin."""
    return (xyz - xyz.min(0)).astype(np.float32)


def normalize_to_unit_box(xyz: np.ndarray) -> np.ndarray:
    """Scale each axis to 0..1. An axis with no extent becomes 0."""
    shifted = shift_to_origin(xyz)
    return shifted / np.maximum(shifted.max(0), _MIN_EXTENT)


def normalize_to_unit_ball(xyz: np.ndarray) -> np.ndarray:
    """Move the centroid to the origin and scale the farthest point to distance 1, as the shape benchmarks do."""
    centered = xyz - xyz.mean(0)
    radius = np.sqrt(np.vecdot(centered, centered).max())
    return (centered / (radius or 1)).astype(np.float32)
