"""The terrain model, and the steps that build it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fewpoint.core.parallel import make_slices, parallel_map
from fewpoint.terrain.ceiling import build_ceiling
from fewpoint.terrain.cells import (
    MAX_CELL_INDEX,
    LowestPointAccumulator,
    compute_cell_keys,
    find_lowest_indices,
    select_slice_lowest,
    sort_by_cell,
)
from fewpoint.terrain.config import VOXEL_CONFIG, TerrainConfig
from fewpoint.terrain.densification import select_ground
from fewpoint.terrain.pits import find_pits
from fewpoint.terrain.profiles import build_profiles
from fewpoint.terrain.raster import SparseRaster, fit_raster
from fewpoint.terrain.roofs import find_roofs, find_spans
from fewpoint.terrain.segments import label_segments
from fewpoint.terrain.tolerance import PointSampler, build_tolerance, estimate_thickness, find_step_edges

_ORIGIN_STEPS = np.array([4096, 4096, 64])  # cells; a snapped origin keeps the grids of overlapping scans aligned
_SLICE_POINT_COUNT = 1 << 16
_DENSITY_BLOCK_SIZE = 8  # cells
_MAX_SPACING_CELL_COUNT = 4
_MAX_ISOLATED_POINT_COUNT = 1000
_SPACING_STEPS_PER_OCTAVE = 4


class Outlier(IntEnum):
    NONE = 0
    LOW = 1
    HIGH = 2


@dataclass(frozen=True)
class Terrain:
    """Arguments and results are in the scan's coordinates. The rasters are in terrain units about `origin`."""

    origin: np.ndarray  # (3,)
    unit: float
    spacing: float  # between the cells' lowest points; at most 8 cells
    surface: SparseRaster
    tolerance: SparseRaster  # how far above the surface a ground point may lie
    ceiling: SparseRaster | None  # above it, points are high outliers
    config: TerrainConfig

    def compute_elevation(self, xy: np.ndarray) -> np.ndarray:
        """Return the (n,) z of the ground at `xy` (n, 2 or 3). It is continuous, and defined everywhere."""
        elevation = self._sample(self.surface, xy)
        elevation += self.origin[2]
        return elevation

    def compute_height(self, xyz: np.ndarray) -> np.ndarray:
        """Return the (n,) height of (n, 3) points above the ground."""
        elevation = self.compute_elevation(xyz)
        return np.subtract(xyz[:, 2], elevation, out=elevation)

    def find_outliers(self, xyz: np.ndarray, height: np.ndarray | None = None) -> np.ndarray:
        """Return (n,) uint8 `Outlier` values. Pass the result of `compute_height` as `height` if it is at hand."""
        outliers = np.empty(len(xyz), np.uint8)

        def fill_slice(span: slice) -> None:
            heights = self.compute_height(xyz[span]) if height is None else height[span]
            outliers[span] = self._find_slice_outliers(xyz[span], heights)

        parallel_map(fill_slice, make_slices(len(xyz), _SLICE_POINT_COUNT))
        return outliers

    def find_ground(self, xyz: np.ndarray, height: np.ndarray) -> np.ndarray:
        """Return an (n,) mask of the points on or under the ground, given the result of `compute_height`."""
        tolerance = self._sample(self.tolerance, xyz)
        is_ground = height < tolerance
        steep = np.flatnonzero(~is_ground & (tolerance > 2 * self.tolerance.default * self.unit))
        is_ground[steep] = find_step_edges((xyz[steep] - self.origin) / self.unit, self.surface, self.tolerance)
        return is_ground

    def _find_slice_outliers(self, xyz: np.ndarray, height: np.ndarray) -> np.ndarray:
        outliers = np.zeros(len(xyz), np.uint8)
        depth = self.config.low_outlier_depth * self.unit
        below = np.flatnonzero(height < -depth)
        outliers[below[height[below] < -depth - 2 * self._sample(self.tolerance, xyz[below])]] = Outlier.LOW
        if self.ceiling is None:
            return outliers
        above = np.flatnonzero(height > self.config.max_fragment_height * self.unit)
        raised = xyz.take(above, axis=0)
        outliers[above[raised[:, 2] > self._sample(self.ceiling, raised) + self.origin[2]]] = Outlier.HIGH
        return outliers

    def _sample(self, raster: SparseRaster, xy: np.ndarray) -> np.ndarray:
        values = raster.sample(xy, self.origin[:2], self.unit)
        values *= self.unit
        return values


def build_terrain(
    iter_xyz: Callable[[], Iterable[np.ndarray]], length_scale: float, config: TerrainConfig = VOXEL_CONFIG
) -> Terrain:
    """Build the terrain of the (n, 3) z-up chunks that `iter_xyz()` yields, whatever their order and sizes.

    `length_scale` is in the scan's unit: the voxel size for `VOXEL_CONFIG`, and 1 m for `METRIC_CONFIG`.
    """
    unit = length_scale * config.length_unit
    cells = LowestPointAccumulator(config.cell_size * unit, np.inf, config.max_cell_count)
    voxel_width = config.voxel_cell_count * cells.width
    voxels = LowestPointAccumulator(voxel_width, config.voxel_height * unit, config.max_cell_count)
    sampler = PointSampler(unit)
    for xyz in iter_xyz():
        if config.is_surface_only:
            cells.add_points(xyz)
            continue
        points = select_slice_lowest(xyz, config.cell_size * unit, config.voxel_height * unit)  # nests in both grids
        cells.add_points(points)
        voxels.add_points(points)
        sampler.add_points(xyz)
    points = cells.pop_points()
    if not len(points):
        points = np.zeros((1, 3))
    origin = _choose_origin(points, cells.width)
    cell_size = cells.width / unit
    points = sort_by_cell(_convert_to_local(points, origin, unit, cell_size), cell_size)
    spacing = _estimate_spacing(points, cell_size)
    # Each isolated point would need a raster block of its own.
    while spacing > _MAX_SPACING_CELL_COUNT * cell_size and len(points) > _MAX_ISOLATED_POINT_COUNT:
        cell_size *= 2
        points = sort_by_cell(points[find_lowest_indices(points, cell_size)], cell_size)
        spacing = _estimate_spacing(points, cell_size)

    points = _select_candidates(points, spacing, config)
    points = _remove_points(points, ~select_ground(points, spacing, config))
    surface = fit_raster(points, cell_size, config.surface_softening)

    points = _convert_to_local(sampler.points, origin, unit, cell_size)
    thickness = estimate_thickness(points[:, 2] - surface.sample(points), config)
    tolerance = build_tolerance(surface, spacing, thickness, config)
    if config.is_surface_only:
        return Terrain(origin, unit, spacing, surface, tolerance, None, config)

    points = _convert_to_local(voxels.pop_points(), origin, unit, cell_size)
    voxel_shape = max(voxels.width / unit, config.voxel_cell_count * cell_size), voxels.height / unit
    ceiling = build_ceiling(points, points[:, 2] - surface.sample(points), *voxel_shape, config)
    return Terrain(origin, unit, spacing, surface, tolerance, ceiling, config)


def _choose_origin(points: np.ndarray, cell_width: float) -> np.ndarray:
    """Return a (3,) grid position near the point that is nearest to the median, which far strays do not move."""
    distances = sum(np.abs(values - np.median(values)) for values in points.T)
    nearest = points[distances == np.min(distances)]
    steps = cell_width * _ORIGIN_STEPS
    return np.round(nearest[np.lexsort(nearest.T)[0]] / steps) * steps


def _convert_to_local(points: np.ndarray, origin: np.ndarray, unit: float, cell_size: float) -> np.ndarray:
    """Return the points in terrain units, without those too far away to have a cell key."""
    points = (points - origin) / unit
    is_near = np.abs(points) < MAX_CELL_INDEX * cell_size
    return points.compress(is_near[:, 0] & is_near[:, 1] & is_near[:, 2], axis=0)


def _estimate_spacing(points: np.ndarray, cell_size: float) -> float:
    """Return the mean distance between points around a typical point. It is rounded, so that outliers leave it."""
    counts = np.unique(compute_cell_keys(points, _DENSITY_BLOCK_SIZE * cell_size), return_counts=True)[1]
    octaves = np.log2(_DENSITY_BLOCK_SIZE / np.sqrt(np.median(np.repeat(counts, counts))))
    return cell_size * 2 ** (round(octaves * _SPACING_STEPS_PER_OCTAVE) / _SPACING_STEPS_PER_OCTAVE)


def _select_candidates(points: np.ndarray, spacing: float, config: TerrainConfig) -> np.ndarray:
    """Return the points that may be ground: those that are not low noise, roofs or bridge decks."""
    profiles = build_profiles(points, spacing, config.has_diagonal_profiles)
    is_pit = find_pits(points, label_segments(profiles, spacing, config.steep_link_slope, config), spacing, config)
    if is_pit.all():
        return points
    points = _remove_points(points, is_pit)
    profiles = parallel_map(lambda profile: profile.remove_points(is_pit), profiles)

    def find_linked_roofs(link_slope: float, is_cut: np.ndarray | None = None) -> np.ndarray:
        return find_roofs(profiles, label_segments(profiles, spacing, link_slope, config, is_cut), spacing, config)

    def find_spans_and_level_roofs() -> np.ndarray:
        is_span = find_spans(profiles, config)  # cutting them separates a roof from the ground that a ramp joins it to
        return is_span | find_linked_roofs(config.level_link_slope, is_span)

    steps = (find_spans_and_level_roofs, lambda: find_linked_roofs(config.steep_link_slope))
    return _remove_points(points, np.logical_or(*parallel_map(lambda step: step(), steps)))


def _remove_points(points: np.ndarray, is_removed: np.ndarray) -> np.ndarray:
    """Return the other points, or all if none would remain."""
    return points if is_removed.all() else points.compress(~is_removed, axis=0)
