"""Multi-scale features of voxels, quantized to one byte each.

The quantization is fixed, so features can be computed before any example is known, and stored in models. A row has five
sections, and `COLUMNS` lists every column:

    covariance  for each scale, the features of the neighborhood (see geometry/covariance.py)
    offsets     for each scale, the voxel's offset from the neighborhood's centroid, and the agreement of the normals
    heights     for each cell size, the voxel's height relative to the cells around it (see heights.py)
    attributes  the voxel's own attributes
    contrasts   the finest neighborhood's color and intensity, minus those of two coarse neighborhoods
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.core.parallel import run_in_chunks
from fewpoint.features.heights import (
    EDGE_OFFSET,
    LEVEL_COUNT,
    MAX_Z,
    MEAN_Z,
    MIN_Z,
    OCCUPANCY,
    OPENED_Z,
    STATISTIC_COUNT,
    compute_height_statistics,
)
from fewpoint.geometry.covariance import (
    ATTRIBUTE_NAMES,
    CENTROID_X,
    CENTROID_Y,
    CENTROID_Z,
    DEVIATION_ATTRIBUTE_NAMES,
    FEATURE_COUNT,
    FIRST_ATTRIBUTE,
    FIRST_MEAN_COLUMN,
    MAX_BYTE,
    NORMAL_X,
    NORMAL_Y,
    NORMAL_Z,
    PLANE_COLUMN_COUNT,
    RADIUS_IN_VOXELS,
    SHAPE_FEATURE_NAMES,
    SIZE_COLUMN,
    compute_covariance_features,
)
from fewpoint.geometry.voxel_grid import VoxelGrid

SCALE_COUNT = 6
VOXEL_SCALE = -1  # the scale of a column that describes the voxel itself

# Group and column names are stored in models.
ATTRIBUTE_GROUPS = dict(zip(ATTRIBUTE_NAMES, ["colour"] * 3 + ["intensity"] + ["echoes"] * 2, strict=True))
_OFFSET_NAMES = ("vertical", "horizontal", "normal", "agreement")
_HEIGHT_NAMES = ("above", "below", "centred", "opened", "fill", "edge")
_CONTRAST_NAMES = ATTRIBUTE_NAMES[:4]
_MEDIUM_CONTRAST_SCALE, _COARSE_CONTRAST_SCALE = 3, 5

# A voxel is an outlier for the height features if its neighborhood at this scale has at most this many voxels.
_OUTLIER_SCALE = 2
_MAX_OUTLIER_NEIGHBORHOOD_SIZE = 2


class FeatureColumn(NamedTuple):
    group: str
    name: str
    scale: int  # the index of the neighborhood scale or of the cell size, or VOXEL_SCALE


def _list_columns() -> list[FeatureColumn]:
    columns = []
    for scale in range(SCALE_COUNT):
        columns += [FeatureColumn("shape", name, scale) for name in SHAPE_FEATURE_NAMES]
        columns += [FeatureColumn(ATTRIBUTE_GROUPS[name], name, scale) for name in ATTRIBUTE_NAMES]
        for name in DEVIATION_ATTRIBUTE_NAMES:
            columns.append(FeatureColumn(ATTRIBUTE_GROUPS[name], f"spread of {name}", scale))
        columns.append(FeatureColumn("shape", "count", scale))
    columns += [FeatureColumn("offsets", name, scale) for scale in range(SCALE_COUNT) for name in _OFFSET_NAMES]
    columns += [FeatureColumn("heights", name, level) for level in range(LEVEL_COUNT) for name in _HEIGHT_NAMES]
    columns += [FeatureColumn(ATTRIBUTE_GROUPS[name], name, VOXEL_SCALE) for name in ATTRIBUTE_NAMES]
    for scale in (_MEDIUM_CONTRAST_SCALE, _COARSE_CONTRAST_SCALE):
        columns += [FeatureColumn(ATTRIBUTE_GROUPS[name], f"contrast of {name}", scale) for name in _CONTRAST_NAMES]
    return columns


COLUMNS = _list_columns()
COLUMN_COUNT = len(COLUMNS)

# The covariance section is copied as bytes. The other sections are derived in a float32 buffer, at these offsets.
_COVARIANCE_COLUMN_COUNT = SCALE_COUNT * FEATURE_COUNT
_DERIVED_COLUMN_COUNT = COLUMN_COUNT - _COVARIANCE_COLUMN_COUNT
_OFFSET_COUNT, _HEIGHT_COUNT = len(_OFFSET_NAMES), len(_HEIGHT_NAMES)
_ATTRIBUTE_COUNT, _CONTRAST_COUNT = len(ATTRIBUTE_NAMES), len(_CONTRAST_NAMES)
_HEIGHTS_START = SCALE_COUNT * _OFFSET_COUNT
_ATTRIBUTES_START = _HEIGHTS_START + LEVEL_COUNT * _HEIGHT_COUNT
_MEDIUM_CONTRASTS_START = _ATTRIBUTES_START + _ATTRIBUTE_COUNT
_COARSE_CONTRASTS_START = _MEDIUM_CONTRASTS_START + _CONTRAST_COUNT
_VERTICAL_OFFSET, _HORIZONTAL_OFFSET, _NORMAL_OFFSET, _NORMAL_AGREEMENT = range(_OFFSET_COUNT)
_ABOVE_MIN, _BELOW_MAX, _ABOVE_MEAN, _ABOVE_OPENED, _OCCUPANCY, _EDGE_OFFSET = range(_HEIGHT_COUNT)
# The attribute means that the contrasts subtract, in the covariance section.
_MEDIUM_MEANS_START = _MEDIUM_CONTRAST_SCALE * FEATURE_COUNT + FIRST_MEAN_COLUMN
_COARSE_MEANS_START = _COARSE_CONTRAST_SCALE * FEATURE_COUNT + FIRST_MEAN_COLUMN

# Quantization: byte = zero + gain × value, truncated and clipped to 0..255.
_SIGNED_ZERO = float32(128.5)
_VERTICAL_OFFSET_GAIN = float32(160)
_AGREEMENT_GAIN = float32(254.5)
_EXTREME_HEIGHT_GAIN = float32(30)
_MEAN_HEIGHT_GAIN = float32(18)
_OPENED_HEIGHT_ZERO, _OPENED_HEIGHT_GAIN = float32(32), float32(24)
_INVERSE_FINEST_RADIUS = float32(1 / RADIUS_IN_VOXELS)

_FLOAT32_ONE_BITS = 0x3F800000
_FLOAT32_MANTISSA_STEP = float32(2**-23)


class _NeighborhoodTable(NamedTuple):
    """The covariance features of one or more scales, concatenated from fine to coarse."""

    parent_rows: np.ndarray  # uint32: the row of the next coarser neighborhood, in the table of the coarse scales
    planes: np.ndarray
    quantized_features: np.ndarray


class _HeightTable(NamedTuple):
    """The height statistics of all cell sizes, concatenated from fine to coarse."""

    finest_rows: np.ndarray  # uint32: the row of the finest cell of each voxel of size 2
    parent_rows: np.ndarray  # uint32: the row of the next coarser cell
    statistics: np.ndarray


@inline_kernel
def _compute_signed_log(value: np.float32) -> np.float32:
    """Approximate sign(value) × log2(1 + |value|). A float's bits are a piecewise linear logarithm."""
    magnitude = float32(float32(float32(1) + abs(value)).view(np.int32) - _FLOAT32_ONE_BITS) * _FLOAT32_MANTISSA_STEP
    return magnitude if value >= 0 else -magnitude


@kernel
def _assemble_rows(
    start: int,
    stop: int,
    voxel_indices: np.ndarray,
    means: np.ndarray,
    finest: _NeighborhoodTable,
    coarse: _NeighborhoodTable,
    heights: _HeightTable,
    out: np.ndarray,
) -> None:
    """Fill the rows start..stop of `out` (len(voxel_indices), COLUMN_COUNT)."""
    derived = np.empty(_DERIVED_COLUMN_COUNT, float32)
    # The table rows of the current voxel and its ancestors, concatenated from fine to coarse.
    planes = np.empty(SCALE_COUNT * PLANE_COLUMN_COUNT, float32)
    statistics = np.empty(LEVEL_COUNT * STATISTIC_COUNT, float32)
    covariance = np.empty(_COVARIANCE_COLUMN_COUNT, np.uint8)
    current_parent = -1
    for i in range(start, stop):
        voxel = voxel_indices[i]
        if finest.parent_rows[voxel] != current_parent:  # siblings share all but the finest scale
            current_parent = finest.parent_rows[voxel]
            ancestor = finest.parent_rows[voxel]
            cell = heights.finest_rows[current_parent]
            for scale in range(1, SCALE_COUNT):
                for column in range(PLANE_COLUMN_COUNT):
                    planes[scale * PLANE_COLUMN_COUNT + column] = coarse.planes[ancestor, column]
                for column in range(FEATURE_COUNT):
                    covariance[scale * FEATURE_COUNT + column] = coarse.quantized_features[ancestor, column]
                ancestor = coarse.parent_rows[ancestor]
            for level in range(LEVEL_COUNT):
                for column in range(STATISTIC_COUNT):
                    statistics[level * STATISTIC_COUNT + column] = heights.statistics[cell, column]
                cell = heights.parent_rows[cell]
        for column in range(PLANE_COLUMN_COUNT):
            planes[column] = finest.planes[voxel, column]
        for column in range(FEATURE_COUNT):
            covariance[column] = finest.quantized_features[voxel, column]

        x, y, z = means[voxel, 0], means[voxel, 1], means[voxel, 2]
        for scale in range(SCALE_COUNT):
            inverse_radius = _INVERSE_FINEST_RADIUS / float32(1 << scale)
            source, target = scale * PLANE_COLUMN_COUNT, scale * _OFFSET_COUNT
            dx = (x - planes[source + CENTROID_X]) * inverse_radius
            dy = (y - planes[source + CENTROID_Y]) * inverse_radius
            dz = (z - planes[source + CENTROID_Z]) * inverse_radius
            nx, ny, nz = planes[source + NORMAL_X], planes[source + NORMAL_Y], planes[source + NORMAL_Z]
            derived[target + _VERTICAL_OFFSET] = _SIGNED_ZERO + dz * _VERTICAL_OFFSET_GAIN
            derived[target + _HORIZONTAL_OFFSET] = np.sqrt(dx * dx + dy * dy) * MAX_BYTE
            derived[target + _NORMAL_OFFSET] = np.sqrt(abs(dx * nx + dy * ny + dz * nz)) * MAX_BYTE
            cosine = abs(nx * planes[NORMAL_X] + ny * planes[NORMAL_Y] + nz * planes[NORMAL_Z])
            derived[target + _NORMAL_AGREEMENT] = cosine * _AGREEMENT_GAIN

        for level in range(LEVEL_COUNT):
            source, target = level * STATISTIC_COUNT, _HEIGHTS_START + level * _HEIGHT_COUNT
            derived[target + _ABOVE_MIN] = _compute_signed_log(z - statistics[source + MIN_Z]) * _EXTREME_HEIGHT_GAIN
            derived[target + _BELOW_MAX] = _compute_signed_log(statistics[source + MAX_Z] - z) * _EXTREME_HEIGHT_GAIN
            above_mean = _compute_signed_log(z - statistics[source + MEAN_Z])
            derived[target + _ABOVE_MEAN] = _SIGNED_ZERO + above_mean * _MEAN_HEIGHT_GAIN
            above_opened = _compute_signed_log(float32(2) * (z - statistics[source + OPENED_Z]))  # in half voxels
            derived[target + _ABOVE_OPENED] = _OPENED_HEIGHT_ZERO + above_opened * _OPENED_HEIGHT_GAIN
            derived[target + _OCCUPANCY] = statistics[source + OCCUPANCY]
            derived[target + _EDGE_OFFSET] = statistics[source + EDGE_OFFSET]

        for column in range(_ATTRIBUTE_COUNT):
            derived[_ATTRIBUTES_START + column] = means[voxel, FIRST_ATTRIBUTE + column] * MAX_BYTE + float32(0.5)
        for column in range(_CONTRAST_COUNT):
            finest_mean = _SIGNED_ZERO + float32(covariance[FIRST_MEAN_COLUMN + column])
            derived[_MEDIUM_CONTRASTS_START + column] = finest_mean - float32(covariance[_MEDIUM_MEANS_START + column])
            derived[_COARSE_CONTRASTS_START + column] = finest_mean - float32(covariance[_COARSE_MEANS_START + column])

        for column in range(_COVARIANCE_COLUMN_COUNT):
            out[i, column] = covariance[column]
        for column in range(_DERIVED_COLUMN_COUNT):
            out[i, _COVARIANCE_COLUMN_COUNT + column] = np.int32(min(MAX_BYTE, max(float32(0), derived[column])))


def _concatenate_parent_indices(parent_indices: list[np.ndarray]) -> np.ndarray:
    """Convert each level's indices into the next level to uint32 rows of the concatenation of all levels."""
    next_level_starts = np.cumsum([len(indices) for indices in parent_indices])
    rows = [indices + start for indices, start in zip(parent_indices, next_level_starts, strict=True)]
    return np.concatenate(rows, dtype=np.uint32, casting="unsafe")


class MultiscaleFeatures:
    """The features of a grid of voxels of size 1, whose means are x, y, z and the attributes of `ATTRIBUTE_NAMES`.

    Each scale is stored once at its own resolution, and full rows are assembled on demand.

    Attributes:
        voxel_grid: the voxels.
        normals: (voxel_count, 3) float32, at the finest scale.
        neighbor_indices: (voxel_count, 6) int32: the nearest voxels. Indices may be out of range at either end.
    """

    def __init__(self, voxel_grid: VoxelGrid) -> None:
        grids = voxel_grid.build_pyramid(SCALE_COUNT + 1)
        scales, neighbor_indices = compute_covariance_features(voxel_grid, SCALE_COUNT)
        finest, *coarse = scales
        self.voxel_grid = voxel_grid
        self.normals = finest.normals
        self.neighbor_indices = neighbor_indices

        self._finest = _NeighborhoodTable(
            grids[1].voxel_index.view(np.uint32), finest.planes, finest.quantized_features
        )
        self._coarse = _NeighborhoodTable(
            _concatenate_parent_indices([grid.voxel_index for grid in grids[2:]]),
            np.concatenate([scale.planes for scale in coarse]),
            np.concatenate([scale.quantized_features for scale in coarse]),
        )

        is_isolated = scales[_OUTLIER_SCALE].quantized_features[:, SIZE_COLUMN] <= _MAX_OUTLIER_NEIGHBORHOOD_SIZE
        statistics, cell_indices = compute_height_statistics(voxel_grid, is_isolated[grids[_OUTLIER_SCALE].voxel_index])
        coarsest_parents = np.zeros(len(statistics[-1]), np.int32)  # read, but never followed
        self._heights = _HeightTable(
            cell_indices[0].view(np.uint32),
            _concatenate_parent_indices([*cell_indices[1:], coarsest_parents]),
            np.concatenate(statistics),
        )

    def extract_rows(self, voxel_indices: np.ndarray) -> np.ndarray:
        """Return the (len(voxel_indices), COLUMN_COUNT) uint8 features. Ascending indices are fastest."""
        out = np.empty((len(voxel_indices), COLUMN_COUNT), np.uint8)
        tables = self.voxel_grid.means, self._finest, self._coarse, self._heights
        run_in_chunks(_assemble_rows, len(voxel_indices), voxel_indices.astype(np.uint32), *tables, out)
        return out
