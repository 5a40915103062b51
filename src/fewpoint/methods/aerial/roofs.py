"""Roofs: planar patches among the last returns above the ground."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint.methods.aerial.config import AerialConfig
from fewpoint.terrain.cells import compute_cell_keys
from fewpoint.terrain.config import TerrainConfig
from fewpoint.terrain.planes import SELF_DISTANCE, LocalPlanes, PlaneWeights, fit_local_planes
from fewpoint.terrain.profiles import build_profiles
from fewpoint.terrain.segments import label_segments

_LINK_CONFIG = TerrainConfig(link_tolerance=0.15, max_link_spacings=2.5)
_GROWTH_BUCKET_CELL_COUNT = 2
_MIN_AREA_WEIGHT = 0.1


@dataclass(frozen=True)
class PointIndex:
    """Points sorted by bucket. A query sees at least those within `bucket_size` of it."""

    points: np.ndarray  # (n, 3)
    keys: np.ndarray  # (n,)
    bucket_size: float

    @classmethod
    def from_points(cls, points: np.ndarray, bucket_size: float) -> Self:
        keys = compute_cell_keys(points, bucket_size)
        order = np.argsort(keys, kind="stable")
        return cls(points.take(order, axis=0), keys[order], bucket_size)

    def fit_planes(self, queries: np.ndarray, weights: PlaneWeights) -> LocalPlanes:
        return fit_local_planes(queries, compute_cell_keys(queries, self.bucket_size), self.points, self.keys, weights)

    def compute_distances(self, queries: np.ndarray, max_rise: float = np.inf) -> np.ndarray:
        """Return the horizontal distance to the nearest point that is at most `max_rise` lower than each query."""
        weights = PlaneWeights(self.bucket_size)
        if max_rise < np.inf:
            weights = weights._replace(max_drop=max_rise)
        return self.fit_planes(queries, weights).nearest_distance


def select_roof_points(points: np.ndarray, heights: np.ndarray, cell_size: float, config: AerialConfig) -> np.ndarray:
    """Return those of the (n, 3) points, one for each cell, that lie on roofs. `heights` are above the ground."""
    is_roof = _find_planar_patches(points, heights, cell_size, config)
    for _ in range(config.growth_iteration_count):
        roofs = PointIndex.from_points(points[is_roof], _GROWTH_BUCKET_CELL_COUNT * cell_size)
        candidates = np.flatnonzero(~is_roof)
        planes = roofs.fit_planes(points.take(candidates, axis=0), PlaneWeights(cell_size))
        is_coplanar = np.abs(planes.height) < config.growth_residual
        is_roof[candidates] = is_coplanar & (planes.weight > config.min_growth_weight)
    return points[is_roof]


def _find_planar_patches(points: np.ndarray, heights: np.ndarray, cell_size: float, config: AerialConfig) -> np.ndarray:
    weights = PlaneWeights(cell_size, min_distance=SELF_DISTANCE)
    planes = PointIndex.from_points(points, cell_size).fit_planes(points, weights)
    is_planar = (planes.roughness < config.max_roughness) & (np.abs(planes.height) < config.max_residual)
    planar = np.flatnonzero(is_planar & (planes.width > config.min_width_cells * cell_size))
    is_patch = np.zeros(len(points), bool)
    if len(planar):
        profiles = build_profiles(points[planar], cell_size, has_diagonals=False)
        patches = label_segments(profiles, cell_size, config.max_roof_slope, _LINK_CONFIG)
        ramp = (heights[planar] - config.min_roof_height) / (config.full_weight_height - config.min_roof_height)
        cell_counts = np.bincount(patches, ramp.clip(_MIN_AREA_WEIGHT, 1))
        is_patch[planar] = cell_counts[patches] >= max(
            config.min_patch_area / cell_size**2, config.min_patch_cell_count
        )
    return is_patch
