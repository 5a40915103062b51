"""The surface sample that stands for a shape in fitting and prediction."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.geometry.surface_sampling import SurfaceSample, is_mesh, sample_surface
from fewpoint.scans.inliers import find_inliers


class SampledShape(NamedTuple):
    shape: PointCloud
    is_usable: np.ndarray  # (point_count,) False for withheld and non-finite points, and for strays
    sample: SurfaceSample  # of the usable points, or of the faces between them


def sample_shape(shape: PointCloud, point_count: int) -> SampledShape:
    """Sample at most `point_count` points. One stray would otherwise change the normalization of all the others."""
    is_usable = shape.get_usable_mask()
    is_inlier = find_inliers(shape.xyz if is_usable.all() else shape.xyz[is_usable], is_mesh(shape))
    if is_inlier.all():
        return SampledShape(shape, is_usable, sample_surface(shape, point_count))
    xyz = shape.xyz.copy()
    xyz[np.flatnonzero(is_usable)[~is_inlier]] = np.nan
    without_strays = replace(shape, xyz=xyz)
    return SampledShape(shape, without_strays.get_usable_mask(), sample_surface(without_strays, point_count))
