"""Strays: points far from the body of a scan, such as nodata values or missing returns stored at the origin."""

import numpy as np

from fewpoint.core.cloud import compute_bounds

MAX_COORDINATE = 1e18  # larger values are nodata markers, such as the lowest float32, and not positions
_SAMPLE_POINT_COUNT = 4096
_MIN_DISTINCT_COUNT = 100  # fewer points have no body to stray from


def estimate_inlier_box(sample: np.ndarray) -> np.ndarray:
    """Return the (2, 3) corners of the box outside which points are strays, from a (point_count, 3) sample.

    The box starts as the interquartile range of the distinct points, and absorbs every point within its own width
    until none is left. So a long tail stays inside, and only a gap as wide as the whole body separates a stray.
    """
    sample = sample[:: 1 + len(sample) // _SAMPLE_POINT_COUNT]
    sample = sample[(np.abs(sample) <= MAX_COORDINATE).all(1)]
    sample = sample[np.unique(sample @ [1, np.pi, np.e], return_index=True)[1]]
    if len(sample) < _MIN_DISTINCT_COUNT:
        return np.array([[-MAX_COORDINATE] * 3, [MAX_COORDINATE] * 3])
    body = np.percentile(sample, [25, 75], axis=0)
    while True:
        box = body + np.array([[-1], [1]]) * np.ptp(body, axis=0).max()
        grown_body = compute_bounds(np.concatenate([body, sample[is_in_box(sample, box)]]))
        if np.array_equal(grown_body, body):
            return box
        body = grown_body


def is_in_box(xyz: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return a (point_count,) mask of the points within the (2, dimension_count) corners, borders included."""
    mask = np.ones(len(xyz), bool)
    for column, low, high in zip(xyz.T, *box, strict=False):
        mask &= (column >= low) & (column <= high)
    return mask
