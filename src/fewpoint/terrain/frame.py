"""The terrain-following frame, in which a scan on a hillside looks like one on level ground."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from fewpoint.core.parallel import make_slices
from fewpoint.scans.chunk import Chunk
from fewpoint.scans.resolution import ExampleScale
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import GRID_OFFSET, GroundOffsets
from fewpoint.terrain.config import VOXEL_CONFIG
from fewpoint.terrain.model import Outlier, Terrain, build_terrain
from fewpoint.terrain.raster import SparseRaster, compute_node_positions, fit_raster

# The terrain's parameters are meant for 1 m, beside trees and buildings about this many times as tall.
UNITS_PER_OBJECT_HEIGHT = 24
# In voxels. The unit is snapped to one of these, so that rounding or reordering the points leaves the cells in place.
UNIT_CHOICES = np.array([1, 1.5, 2, 3, 4, 6, 8])
TREND_NODE_SPACING = 16.0  # voxels: slopes and hills are wider, while curbs and terrace walls stay in the points
TREND_SOFTENING = 1.0
GROUND_THICKNESS = 1.5  # voxels on either side of the surface
# A scan has ground if the ground's area reaches either multiple of its squared height or width. A single plant, a tree
# and a facade reach neither. Once the examples have ground, a fraction of that area is enough for a scan.
MIN_AREA_PER_SQUARED_HEIGHT, MIN_AREA_PER_SQUARED_WIDTH = 0.6, 0.3
EXPECTED_GROUND_FRACTION = 0.1
CELLS_PER_EXTENT = 32
# Ground is a thin layer with fewer points in the layer above it, unlike the underside of a crown. The required area is
# scaled by the ratio of the two counts times this factor, within these bounds. Only a thin layer may use the width.
LAYER_RATIO_FACTOR, LAYER_RATIO_BOUNDS = 1.5, (0.3, 2.0)
MAX_UNDERGROUND_SHARE = 0.1  # with more points under it, the surface is a table top or a canopy

_CONFIG = replace(VOXEL_CONFIG, length_unit=1.0, is_surface_only=True)
_SLICE_POINT_COUNT = 1 << 18


@dataclass(frozen=True)
class TerrainFrame:
    """The rasters are in voxels about `origin`, so that they depend on neither the scan's unit nor its position."""

    origin: np.ndarray  # (3,) in the scan's frame
    voxel_size: float
    terrain: Terrain
    trend: SparseRaster
    stray_ground: "TerrainFrame | None" = None  # strays, such as a small distant plot, have a terrain of their own

    def compute_offsets(self, xyz: np.ndarray) -> GroundOffsets:
        local = _to_voxels(xyz, self.origin, self.voxel_size)
        height = self.terrain.compute_height(local)
        is_low_outlier = self.terrain.find_outliers(local, height) == Outlier.LOW
        return GroundOffsets(local[:, 2] - self.trend.sample(local), height, is_low_outlier)


def estimate_terrain_frame(
    scan: Scan, voxel_size: float, examples: ExampleScale, *, expects_ground: bool = False
) -> TerrainFrame | None:
    """Return the frame of `scan`, or None if it shows no ground. `voxel_size` is in the scan's unit."""
    statistics = scan.statistics
    if not statistics.spacing:
        return None
    ideal_unit = examples.object_height / examples.resolution / UNITS_PER_OBJECT_HEIGHT
    unit = float(UNIT_CHOICES[np.abs(UNIT_CHOICES - ideal_unit).argmin()])
    origin = scan.grid_origin - GRID_OFFSET * voxel_size
    terrain = build_terrain(
        lambda: _iter_voxels(chain(scan.iter_inlier_chunks(), scan.iter_halo_chunks()), origin, voxel_size),
        unit,
        _CONFIG,
    )

    sample = _to_voxels(statistics.sample, origin, voxel_size)
    heights = terrain.compute_height(sample)
    if np.mean(terrain.find_outliers(sample, heights) == Outlier.LOW) > MAX_UNDERGROUND_SHARE:
        return None
    point_area = (statistics.spacing / voxel_size) ** 2
    width = np.ptp(statistics.body_bounds[:, :2], axis=0).max() / voxel_size
    ground_extent = _measure_ground_extent(sample, heights, statistics.point_count * point_area, width)
    if ground_extent <= (EXPECTED_GROUND_FRACTION if expects_ground else 1):
        return None
    stray_frame = None
    if statistics.inlier_box is not None:
        stray_terrain = build_terrain(lambda: _iter_voxels(scan.iter_stray_chunks(), origin, voxel_size), unit, _CONFIG)
        stray_frame = TerrainFrame(origin, voxel_size, stray_terrain, _fit_trend(stray_terrain))
    return TerrainFrame(origin, voxel_size, terrain, _fit_trend(terrain), stray_frame)


def _measure_ground_extent(sample: np.ndarray, heights: np.ndarray, surface_area: float, width: float) -> float:
    """Return the ground's area as a multiple of the least that counts as ground. Lengths are in voxels."""
    is_ground, is_above = (np.abs(heights / GROUND_THICKNESS - center) < 1 for center in (0, 2))
    height = max(np.ptp(np.percentile(heights, [1, 99])), GROUND_THICKNESS)
    # The share of the points underestimates ground that is sparser than the stems on it, and the cells a small sample.
    cell_size = max(min(width, height) / CELLS_PER_EXTENT, 1)
    cell_count = len(np.unique(np.floor(sample[is_ground, :2] / cell_size) @ [1, 2**26]))
    area = max(is_ground.mean() * surface_area, cell_count * cell_size**2)
    layer_ratio = is_above.sum() / max(is_ground.sum(), 1)
    min_area = MIN_AREA_PER_SQUARED_HEIGHT * height**2
    if layer_ratio < 1:
        min_area = min(min_area, MIN_AREA_PER_SQUARED_WIDTH * max(width, 1) ** 2)
    return area / (min_area * np.clip(LAYER_RATIO_FACTOR * layer_ratio, *LAYER_RATIO_BOUNDS))


def _to_voxels(xyz: np.ndarray, origin: np.ndarray, voxel_size: float) -> np.ndarray:
    local = np.empty(xyz.shape)
    for axis in range(3):  # several times faster than broadcasting over a short last axis
        local[:, axis] = (xyz[:, axis] - origin[axis]) / voxel_size
    return local


def _iter_voxels(chunks: Iterable[Chunk], origin: np.ndarray, voxel_size: float) -> Iterator[np.ndarray]:
    for chunk in chunks:
        for rows in make_slices(len(chunk), _SLICE_POINT_COUNT):
            yield _to_voxels(chunk.xyz[rows], origin, voxel_size)


def _fit_trend(terrain: Terrain) -> SparseRaster:
    """Return the ground's elevation without its detail, fitted to a grid of about four points a node."""
    surface = terrain.surface
    stride = 2 ** int(np.log2(max(1, TREND_NODE_SPACING / 2 / (surface.node_spacing * terrain.unit))))
    block_count = surface.level_offsets[1]
    nodes = compute_node_positions(surface.block_keys[:block_count], surface.node_spacing)
    nodes = nodes.reshape(*surface.blocks[:block_count].shape, 3)
    nodes[..., 2] = surface.blocks[:block_count]
    points = nodes[:, ::stride, ::stride].reshape(-1, 3) * terrain.unit + terrain.origin
    return fit_raster(points, TREND_NODE_SPACING, TREND_SOFTENING)
