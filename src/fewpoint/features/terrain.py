"""Features from the terrain: a voxel's height above the ground, and the size of the object that it belongs to.

An object is a connected component of the voxels above the ground. Every column saturates. Large heights would let the
forest memorize those of the examples' wires and roofs, and an object that leaves its tile's halo must look as it does
in a larger tile.
"""

from dataclasses import dataclass

import numpy as np
from numpy import float32

from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.core.parallel import run_in_chunks
from fewpoint.features.multiscale import VOXEL_SCALE, FeatureColumn, MultiscaleFeatures
from fewpoint.geometry.covariance import RADIUS_IN_VOXELS
from fewpoint.geometry.graph import find_components
from fewpoint.scans.chunk import TERRAIN
from fewpoint.scans.tile import HEIGHT_COLUMN, Tile

MIN_OBJECT_HEIGHT = 1.5  # voxels above the ground
MIN_OBJECT_SIZE = 3  # voxels; a smaller component is no object, and its columns are 0
OBJECT_SIZE_STEPS_PER_OCTAVE = 18

OBJECT_SIZE_COLUMN = FeatureColumn(TERRAIN, "object size", VOXEL_SCALE)
COLUMNS = [
    FeatureColumn(TERRAIN, "height", VOXEL_SCALE),
    FeatureColumn(TERRAIN, "fine height", VOXEL_SCALE),
    *(FeatureColumn(TERRAIN, "mean height", level) for level in (1, 2, 3)),
    OBJECT_SIZE_COLUMN,
    *(FeatureColumn(TERRAIN, f"object {name}", VOXEL_SCALE) for name in ("base", "top", "length", "width")),
]
_HEIGHT, _FINE_HEIGHT, _FIRST_MEAN_HEIGHT = 0, 1, 2
_MEAN_HEIGHT_COUNT = 3
_FIRST_OBJECT_COLUMN = COLUMNS.index(OBJECT_SIZE_COLUMN)
_OBJECT_COLUMN_COUNT = len(COLUMNS) - _FIRST_OBJECT_COLUMN

# Columns of an object's moments. Positions are relative to its first voxel.
_MOMENT_COUNT = 8
_COUNT, _SUM_X, _SUM_Y, _SUM_XX, _SUM_YY, _SUM_XY, _MIN_HEIGHT, _MAX_HEIGHT = range(_MOMENT_COUNT)

# Quantization: byte = zero + gain × sign(v) × log2(1 + |v|), where v is the scaled value, clipped to the limit.
_HEIGHT_ZERO, _HEIGHT_GAIN = 32, 26
_HEIGHT_LIMIT = 7  # voxels
_FINE_HEIGHT_SCALE, _FINE_HEIGHT_LIMIT = 8, 31
_MEAN_HEIGHT_SCALE, _MEAN_HEIGHT_LIMIT = 2, 15
_OBJECT_SIZE_LIMIT = 2200
_OBJECT_BASE_LIMIT, _OBJECT_TOP_LIMIT = 40, 128
_OBJECT_EXTENT_GAIN, _OBJECT_EXTENT_LIMIT = 40, 18  # standard deviations, in voxels
_FLOAT32_ONE_BITS = 0x3F800000
_FLOAT32_MANTISSA_STEP = 2**-23


@inline_kernel
def _quantize_height(value: float, limit: float32) -> np.int32:
    """A float's bits are a piecewise linear logarithm."""
    bits = float32(float32(1) + min(abs(float32(value)), limit)).view(np.int32) - _FLOAT32_ONE_BITS
    offset = np.int32(float32(bits) * float32(_FLOAT32_MANTISSA_STEP * _HEIGHT_GAIN))
    return np.int32(max(0, _HEIGHT_ZERO + int(offset if value >= 0 else -offset)))


@kernel
def _accumulate_moments(means: np.ndarray, object_indices: np.ndarray, moments: np.ndarray) -> None:
    """Fill `moments` (object_count, _MOMENT_COUNT), which starts as zeros. A voxel of no object has index -1."""
    first_voxels = np.empty(len(moments), np.int32)
    for voxel in range(len(object_indices)):
        index, height = object_indices[voxel], means[voxel, HEIGHT_COLUMN]
        if index < 0:
            continue
        if moments[index, _COUNT] == 0:
            first_voxels[index] = voxel
            moments[index, _MIN_HEIGHT] = height
        x = means[voxel, 0] - means[first_voxels[index], 0]
        y = means[voxel, 1] - means[first_voxels[index], 1]
        moments[index, _COUNT] += 1
        moments[index, _SUM_X] += x
        moments[index, _SUM_Y] += y
        moments[index, _SUM_XX] += x * x
        moments[index, _SUM_YY] += y * y
        moments[index, _SUM_XY] += x * y
        moments[index, _MIN_HEIGHT] = min(moments[index, _MIN_HEIGHT], height)
        moments[index, _MAX_HEIGHT] = max(moments[index, _MAX_HEIGHT], height)


@kernel
def _assemble_rows(
    start: int,
    stop: int,
    voxel_indices: np.ndarray,
    level_means: tuple[np.ndarray, ...],
    parent_indices: tuple[np.ndarray, ...],
    object_indices: np.ndarray,
    object_rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the rows start..stop of `out`. The last row of `object_rows`, which index -1 selects, is zeros."""
    for i in range(start, stop):
        voxel = voxel_indices[i]
        height = level_means[0][voxel, HEIGHT_COLUMN]
        out[i, _HEIGHT] = _quantize_height(height, float32(_HEIGHT_LIMIT))
        out[i, _FINE_HEIGHT] = _quantize_height(height * float32(_FINE_HEIGHT_SCALE), float32(_FINE_HEIGHT_LIMIT))
        for column in range(_OBJECT_COLUMN_COUNT):
            out[i, _FIRST_OBJECT_COLUMN + column] = object_rows[object_indices[voxel], column]
        for level in range(_MEAN_HEIGHT_COUNT):
            voxel = parent_indices[level][voxel]
            mean_height = level_means[level + 1][voxel, HEIGHT_COLUMN] * float32(_MEAN_HEIGHT_SCALE)
            out[i, _FIRST_MEAN_HEIGHT + level] = _quantize_height(mean_height, float32(_MEAN_HEIGHT_LIMIT))


def _quantize_objects(moments: np.ndarray) -> np.ndarray:
    """Return (object_count + 1, _OBJECT_COLUMN_COUNT) uint8 rows. The last is for the voxels of no object."""
    rows = np.zeros((len(moments) + 1, _OBJECT_COLUMN_COUNT), np.uint8)
    indices = np.flatnonzero(moments[:, _COUNT] >= MIN_OBJECT_SIZE)
    moments = moments[indices]
    x, y, xx, yy, xy = moments[:, _SUM_X : _SUM_XY + 1].T / moments[:, _COUNT]
    xx, yy, xy = xx - x * x, yy - y * y, xy - x * y
    eigenvalues = (xx + yy) / 2 + np.outer([1, -1], np.hypot((xx - yy) / 2, xy))
    extents = np.sqrt(eigenvalues.clip(0, _OBJECT_EXTENT_LIMIT**2))
    rows[indices] = np.column_stack(
        [
            OBJECT_SIZE_STEPS_PER_OCTAVE * np.log2(np.minimum(moments[:, _COUNT], _OBJECT_SIZE_LIMIT)),
            _HEIGHT_GAIN * np.log2(1 + np.minimum(moments[:, _MIN_HEIGHT], _OBJECT_BASE_LIMIT)),
            _HEIGHT_GAIN * np.log2(1 + np.minimum(moments[:, _MAX_HEIGHT], _OBJECT_TOP_LIMIT)),
            *(_OBJECT_EXTENT_GAIN * np.log2(1 + extents)),
        ]
    )
    return rows


@dataclass(frozen=True)
class TerrainFeatures:
    level_means: tuple[np.ndarray, ...]  # of the voxels and three coarser levels
    parent_indices: tuple[np.ndarray, ...]  # from each level to the next
    object_indices: np.ndarray  # (voxel_count,)
    object_rows: np.ndarray

    def extract_rows(self, voxel_indices: np.ndarray) -> np.ndarray:
        rows = np.empty((len(voxel_indices), len(COLUMNS)), np.uint8)
        tables = self.level_means, self.parent_indices, self.object_indices, self.object_rows
        run_in_chunks(_assemble_rows, len(rows), voxel_indices.astype(np.int32), *tables, rows)
        return rows


def extract_terrain_features(tile: Tile, multiscale: MultiscaleFeatures) -> TerrainFeatures:
    means = tile.voxels.means
    is_elevated = (means[:, HEIGHT_COLUMN] > MIN_OBJECT_HEIGHT).view(np.uint8)
    object_indices = find_components(multiscale.neighbor_indices, is_elevated, means, RADIUS_IN_VOXELS)
    moments = np.zeros((object_indices.max(initial=-1) + 1, _MOMENT_COUNT))
    _accumulate_moments(means, object_indices, moments)
    grids = tile.voxels.build_pyramid(_MEAN_HEIGHT_COUNT + 1)
    level_means = tuple(grid.means for grid in grids)
    return TerrainFeatures(
        level_means, tuple(grid.voxel_index for grid in grids[1:]), object_indices, _quantize_objects(moments)
    )
