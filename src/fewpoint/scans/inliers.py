"""Exclusion of strays from a cloud that is treated as one object: a shape, or the subject of a picture.

An object may consist of separate pieces, and a mesh may have few vertices on its largest faces. So a point outside the
inlier box is excluded only if such points are rare, or if it is very far away.
"""

import numpy as np

from fewpoint.core.cloud import compute_bounds
from fewpoint.scans.strays import MAX_COORDINATE, estimate_inlier_box, is_in_box

MAX_STRAY_FRACTION = 0.02  # of the points, counting coincident strays once
FAR_DISTANCE_RATIO = 30  # in widths of the inlier box, which is three times as wide as the object

_GAP_SAMPLE_SIZE = 1024


def find_inliers(xyz: np.ndarray, is_mesh: bool = False) -> np.ndarray:
    """Return a (point_count,) mask of the finite `xyz` that are neither nodata values nor far strays."""
    if not len(xyz) or not _has_wide_gap(xyz):
        return np.ones(len(xyz), bool)
    box = estimate_inlier_box(xyz)
    far_margin = FAR_DISTANCE_RATIO * np.ptp(box, axis=0).max()
    far_box = (box + np.array([[-far_margin], [far_margin]])).clip(-MAX_COORDINATE, MAX_COORDINATE)
    is_not_far = is_in_box(xyz, far_box)
    if is_mesh:
        return is_not_far
    is_inlier = is_in_box(xyz, box)
    stray_count = len(np.unique(xyz[is_not_far & ~is_inlier], axis=0))
    return is_inlier if stray_count <= MAX_STRAY_FRACTION * len(xyz) else is_not_far


def _has_wide_gap(xyz: np.ndarray) -> bool:
    """A fast test that most objects fail: whether an axis has a gap of half the interquartile width or more."""
    bounds = compute_bounds(xyz)
    if np.abs(bounds).max() > MAX_COORDINATE:
        return True
    columns = np.sort(np.concatenate([bounds, xyz[:: 1 + len(xyz) // _GAP_SAMPLE_SIZE]]).T)
    quartile_index = columns.shape[1] // 4
    interquartile_width = (columns[:, -1 - quartile_index] - columns[:, quartile_index]).max()
    # Where a quarter of the points are strays, the interquartile range itself spans the gap.
    return bool(np.diff(columns).max() >= interquartile_width / 2)
