"""Evidence that a scan rests on a floor or on the ground, if a given axis points up. Lengths are in voxels."""

from typing import NamedTuple

import numpy as np

from fewpoint.geometry.covariance import ATTRIBUTE_NAMES, SHAPE_FEATURE_NAMES, compute_covariance_features
from fewpoint.geometry.voxel_grid import VoxelGrid

MIN_POINT_COUNT = 1000
BOUNDS_PERCENTILES = (0.5, 99.5)
VOXELS_PER_ROOT_POINT = 0.6  # voxels along the diagonal over the root of the point count: a few points in each voxel
MAX_OVERHANG = 0.25  # points farther outside the percentile bounds, as a fraction of the diagonal, are ignored
CELL_WIDTH = 4

# Limits of the quantized scatter feature (0 to 255)
MAX_SMOOTH_SCATTER = 50
MAX_SURFACE_SCATTER = 90

# Floors
MIN_FLOOR_NORMAL_Z = 0.93
FLOOR_THICKNESS = 2.5
FLOOR_CLEARANCE_FRACTION = 0.17  # of the scan's height; there are few other level surfaces below it
WALL_MARGIN_FRACTION = 0.08
PRIOR_VOXEL_COUNT = 5  # smooths the fraction of interior voxels in the lower half

# Ground, which may slope
MIN_GROUND_NORMAL_Z = 0.8
GROUND_THICKNESS = 1.5
MAX_GROUND_STEP = 5  # above the lowest voxel of the 3 x 3 cells
MIN_OBJECT_HEIGHT = 3
MIN_COVER_HEIGHT = 8


class SurfaceSample(NamedTuple):
    """A coarse voxel grid of a scan."""

    positions: np.ndarray  # (voxel_count, 3)
    normals: np.ndarray  # (voxel_count, 3), unit vectors of either sign
    scatter: np.ndarray  # (voxel_count,) uint8: low on planes, high in vegetation

    @property
    def scattered_fraction(self) -> float:
        """The fraction of voxels that lie on no surface."""
        return float(np.mean(self.scatter > MAX_SURFACE_SCATTER))


class SupportEvidence(NamedTuple):
    """How well z works as the up axis. Scores and fractions are in 0..1."""

    floor_score: float  # the lowest surface is wide, level, clear of other level surfaces, and has objects on it
    ground_coverage: float  # the fraction of the footprint whose lowest voxels form a continuous, gentle surface
    open_coverage: float  # the fraction of the footprint that has such ground, with nothing tall above it
    object_fraction: float  # the fraction of voxels that stand above that surface
    level_fraction: float  # the fraction of voxels on smooth, level surfaces
    cell_count: int  # occupied cells of the footprint
    aspect_ratio: float  # the height over the shorter side of the footprint


def sample_surfaces(xyz: np.ndarray) -> SurfaceSample | None:
    """Voxelize finite (point_count, 3) points and estimate normals. Return None if there are too few points."""
    if len(xyz) < MIN_POINT_COUNT:
        return None
    low, high = np.percentile(xyz, BOUNDS_PERCENTILES, axis=0)
    diagonal = float(np.linalg.norm(high - low))
    if not 0 < diagonal < np.inf:
        return None
    xyz = xyz[((xyz >= low - MAX_OVERHANG * diagonal) & (xyz <= high + MAX_OVERHANG * diagonal)).all(axis=1)]
    voxel_size = diagonal / (VOXELS_PER_ROOT_POINT * len(xyz) ** 0.5)
    no_attributes = np.zeros((len(xyz), len(ATTRIBUTE_NAMES)))
    voxels = VoxelGrid.from_points(np.column_stack([(xyz - low) / voxel_size, no_attributes]))
    neighborhoods = compute_covariance_features(voxels, 1).scales[0]
    scatter = neighborhoods.quantized_features[:, SHAPE_FEATURE_NAMES.index("scatter")]
    return SurfaceSample(voxels.means[:, :3], neighborhoods.normals, scatter)


def measure_support(surfaces: SurfaceSample) -> SupportEvidence:
    """Return the evidence for z as the up axis."""
    z, normal_z = surfaces.positions[:, 2], np.abs(surfaces.normals[:, 2])
    # A border of empty cells lets every occupied cell have 3 x 3 neighbors.
    rows, columns = (((values - values.min()) / CELL_WIDTH).astype(np.int64) + 1 for values in surfaces.positions.T[:2])
    grid_width = columns.max() + 2
    cell_index = rows * grid_width + columns
    cell_bottom = np.full((rows.max() + 2) * grid_width, np.inf, z.dtype)
    np.minimum.at(cell_bottom, cell_index, z)
    cell_top = np.full_like(cell_bottom, -np.inf)
    np.maximum.at(cell_top, cell_index, z)
    occupied_count = np.isfinite(cell_bottom).sum()

    def compute_coverage(mask: np.ndarray) -> float:
        return float(np.count_nonzero(np.bincount(cell_index[mask])) / occupied_count)

    offsets = [row * grid_width + column for row in (-1, 0, 1) for column in (-1, 0, 1)]
    local_height = z - np.min([np.roll(cell_bottom, offset) for offset in offsets], axis=0)[cell_index]
    is_ground = (z - cell_bottom[cell_index] < GROUND_THICKNESS) & (local_height < MAX_GROUND_STEP)
    is_ground &= (normal_z > MIN_GROUND_NORMAL_Z) & (surfaces.scatter < MAX_SURFACE_SCATTER)

    low, high = np.percentile(surfaces.positions, BOUNDS_PERCENTILES, axis=0)
    extent, height = high - low, z - low[2]
    is_level = (normal_z > MIN_FLOOR_NORMAL_Z) & (surfaces.scatter < MAX_SMOOTH_SCATTER)
    is_floor = is_level & (height < FLOOR_THICKNESS)
    is_near_floor = is_level & (height < FLOOR_CLEARANCE_FRACTION * extent[2] + FLOOR_THICKNESS)
    clearance = (is_floor.sum() + 1) / (is_near_floor.sum() + 1)
    margin = WALL_MARGIN_FRACTION * extent
    is_interior = ((surfaces.positions > low + margin) & (surfaces.positions < high - margin)).all(axis=1)
    lower_count = (is_interior & (height < extent[2] / 2)).sum()
    lower_fraction = (lower_count + PRIOR_VOXEL_COUNT) / (is_interior.sum() + 2 * PRIOR_VOXEL_COUNT)
    return SupportEvidence(
        floor_score=float(compute_coverage(is_floor) ** 0.5 * is_level.mean() * clearance * lower_fraction),
        ground_coverage=compute_coverage(is_ground),
        open_coverage=compute_coverage(is_ground & (cell_top[cell_index] - z < MIN_COVER_HEIGHT)),
        object_fraction=float(np.mean((local_height > MIN_OBJECT_HEIGHT) & ~is_ground)),
        level_fraction=float(is_level.mean()),
        cell_count=int(occupied_count),
        aspect_ratio=float(extent[2] / max(extent[:2].min(), 1)),
    )
