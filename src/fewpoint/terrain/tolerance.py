"""How far above the surface a ground point may lie."""

import itertools

import numpy as np

from fewpoint.core.parallel import make_slices, parallel_map
from fewpoint.terrain.config import TerrainConfig
from fewpoint.terrain.raster import SparseRaster

_PROBE_DIRECTIONS = [direction for direction in itertools.product((-1, 0, 1), repeat=2) if any(direction)]
_PROBE_DISTANCE = 2.0  # node spacings
_MAX_LEVEL_TOLERANCE_RATIO = 0.5
_SAMPLING_FREQUENCIES = np.array([1234.5678901, 2718.2818284])  # cycles a unit; no survey grid aliases with them
_INITIAL_SAMPLE_FRACTION = 1 / 32
_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 50, 200_000
_THICKNESS_STEP = 0.05  # adjoining tiles then mostly agree
_SLICE_POINT_COUNT = 1 << 16


class PointSampler:
    """Keeps a bounded sample of a stream of chunks. It depends on the positions, and not on their order."""

    def __init__(self, unit: float) -> None:
        self._frequencies = _SAMPLING_FREQUENCIES / unit
        self._fraction = _INITIAL_SAMPLE_FRACTION
        self.points = np.empty((0, 3))

    def add_points(self, xyz: np.ndarray) -> None:
        parts = parallel_map(lambda rows: self._select(xyz[rows]), make_slices(len(xyz), _SLICE_POINT_COUNT))
        self.points = np.concatenate([self.points, *parts])
        while len(self.points) > _MAX_SAMPLE_COUNT and self._fraction:  # duplicates can have the phase 0
            self._fraction /= 2
            self.points = self._select(self.points)

    def _select(self, xyz: np.ndarray) -> np.ndarray:
        phases = xyz[:, 0] * self._frequencies[0] + xyz[:, 1] * self._frequencies[1]
        return xyz.compress(phases - np.floor(phases) < self._fraction, axis=0)


def estimate_thickness(heights: np.ndarray, config: TerrainConfig) -> float:
    """Return how far range noise lifts ground points above the lowest ones, from the heights of a sample."""
    near_ground = heights[np.abs(heights) < config.max_thickness]
    if len(near_ground) < _MIN_SAMPLE_COUNT:
        return 0.0
    thickness = config.thickness_gain * float(np.quantile(near_ground, 0.25))
    return min(round(thickness / _THICKNESS_STEP) * _THICKNESS_STEP, config.max_thickness)


def build_tolerance(surface: SparseRaster, spacing: float, thickness: float, config: TerrainConfig) -> SparseRaster:
    """Return a raster of tolerances, which grow with the surface's slope and roughness."""
    block_count = surface.level_offsets[1]
    blocks = surface.blocks[:block_count]
    row_slopes, column_slopes = np.gradient(blocks, np.float32(surface.node_spacing), axis=(1, 2))
    slopes = np.sqrt(row_slopes**2 + column_slopes**2)
    laplacians = np.diff(blocks, 2, axis=1)[:, :, 1:-1] + np.diff(blocks, 2, axis=2)[:, 1:-1]
    magnitudes = np.sort(np.abs(laplacians).reshape(block_count, -1))
    roughness = magnitudes[:, magnitudes.shape[1] // 2, None, None]  # the median of a block ignores its break lines
    base = max(config.base_tolerance + config.tolerance_spacing_gain * spacing, thickness)
    tolerances = base + config.tolerance_slope_gain * slopes + config.tolerance_roughness_gain * roughness
    return SparseRaster.from_blocks(surface.block_keys[:block_count], tolerances, surface.node_spacing, base)


def find_step_edges(points: np.ndarray, surface: SparseRaster, tolerance: SparseRaster) -> np.ndarray:
    """Return an (n,) mask of the (n, 3) points that continue level ground up to the edge of a step.

    A continuous surface cuts under the top of a retaining wall or cliff.
    """
    is_edge = np.zeros(len(points), bool)
    max_tolerances = _MAX_LEVEL_TOLERANCE_RATIO * tolerance.sample(points)
    for direction in _PROBE_DIRECTIONS:
        probes = points[:, :2] + np.multiply(direction, _PROBE_DISTANCE * surface.node_spacing)
        level = np.flatnonzero(np.abs(points[:, 2] - surface.sample(probes)) < tolerance.default)
        is_edge[level] |= tolerance.sample(probes[level]) < max_tolerances[level]
    return is_edge
