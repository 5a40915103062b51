"""Planes fitted to the points around query positions."""

from typing import NamedTuple

import numpy as np

from fewpoint.core.parallel import run_in_chunks
from fewpoint.terrain import kernels

SELF_DISTANCE = 1e-9  # as `min_distance`, leaves a point out of its own plane


class PlaneWeights(NamedTuple):
    """A neighbor at the horizontal distance d has the weight (1 + d² / softening²)⁻²."""

    softening: float
    prior_weight: float = 0.0  # of a virtual neighbor at the query point itself
    min_distance: float = 0.0  # nearer neighbors are left out
    max_drop: float = 1e30  # so are those more than max_drop + max_drop_slope * d lower than the query
    max_drop_slope: float = 0.0


class LocalPlanes(NamedTuple):
    """Each field is (query_count,) float32."""

    height: np.ndarray  # of the plane above the query point
    slope: np.ndarray
    roughness: np.ndarray  # weighted RMS residual of the neighbors
    nearest_distance: np.ndarray  # horizontal; `kernels.NO_NEIGHBOR_DISTANCE` if there is no neighbor
    weight: np.ndarray  # the sum of the neighbors' weights
    width: np.ndarray  # their horizontal standard deviation along the minor axis; 0 if they are collinear


def fit_local_planes(
    queries: np.ndarray, query_keys: np.ndarray, points: np.ndarray, sorted_keys: np.ndarray, weights: PlaneWeights
) -> LocalPlanes:
    """Fit a plane to the (m, 3) `points` in the 3 × 3 buckets around each of the (n, 3) `queries`."""
    planes = np.empty((len(LocalPlanes._fields), len(queries)), np.float32)
    arrays = queries, query_keys, points, sorted_keys
    run_in_chunks(kernels.fit_planes, len(queries), *arrays, *map(float, weights), planes)
    return LocalPlanes(*planes)
