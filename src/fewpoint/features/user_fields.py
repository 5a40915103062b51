"""Features from the user's own fields: each voxel's value, and the mean and the spread around it at several scales.

A tile has the fields in the columns that follow its standard ones, already scaled to 0..1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewpoint.core.jit import kernel
from fewpoint.core.parallel import run_in_chunks
from fewpoint.features.schema import ExtractorSchema
from fewpoint.scans.tile import POINT_COLUMN_COUNT, Tile

EXTRACTOR_NAME = GROUP = "fields"
VERSION = 1
VOXEL_SCALE = -1
SCALE_COUNT = 3  # the neighborhood at scale s is the 3 × 3 × 3 block of voxels of size 2 ** (s + 1)

_MEAN, _SPREAD = range(2)
_SEGMENT_BIN_COUNT = 4
_MAX_BYTE = 255
_SPREAD_GAIN = 2 * _MAX_BYTE  # values in 0..1 have a standard deviation of at most 0.5


def make_schema(field_names: Sequence[str]) -> ExtractorSchema:
    columns = [f"{GROUP}/value of {name}/{VOXEL_SCALE}" for name in field_names]
    for scale in range(SCALE_COUNT):
        columns += [f"{GROUP}/{kind} of {name}/{scale}" for name in field_names for kind in ("mean", "deviation")]
    return ExtractorSchema(EXTRACTOR_NAME, VERSION, tuple(columns))


@kernel
def _describe_neighborhoods(
    start: int, stop: int, values: np.ndarray, neighbor_indices: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (voxel_count, field_count, 2) with the _MEAN and _SPREAD of `values` (voxel_count, field_count)."""
    for voxel in range(start, stop):
        for field in range(values.shape[1]):
            count, total, square_total = 0, 0.0, 0.0
            for neighbor in neighbor_indices[voxel]:
                if neighbor >= 0:
                    count += 1
                    total += values[neighbor, field]
                    square_total += values[neighbor, field] ** 2
            mean = total / count
            out[voxel, field, _MEAN] = int(mean * _MAX_BYTE + 0.5)
            out[voxel, field, _SPREAD] = int(np.sqrt(max(square_total / count - mean**2, 0.0)) * _SPREAD_GAIN)


@dataclass(frozen=True)
class FieldFeatures:
    values: np.ndarray  # (voxel_count, field_count) in 0..1
    parent_indices: list[np.ndarray]  # for each scale, the voxel of that scale around each voxel of the next finer one
    neighborhoods: list[np.ndarray]  # for each scale, (voxel_count, 2 * field_count) uint8

    def extract_rows(self, voxel_indices: np.ndarray) -> np.ndarray:
        columns = [(self.values[voxel_indices] * _MAX_BYTE + 0.5).astype(np.uint8)]
        for parent_indices, neighborhoods in zip(self.parent_indices, self.neighborhoods, strict=True):
            voxel_indices = parent_indices[voxel_indices]
            columns.append(np.take(neighborhoods, voxel_indices, axis=0))
        return np.hstack(columns)

    def split_segments(self, segments: np.ndarray, block: slice) -> np.ndarray:
        """Divide (level_count, voxel_count) uint32 segments by the fields' local means. Ids stay below voxel_count.

        Scores are averaged within a segment. Classes that differ only in a field, such as grass beside a road, lie on
        one surface, so they would otherwise merge.
        """
        means = self.neighborhoods[0][self.parent_indices[0][block], _MEAN::2]
        bin_codes = (means // (256 // _SEGMENT_BIN_COUNT)) @ _SEGMENT_BIN_COUNT ** np.arange(means.shape[1])
        bin_indices = np.unique(bin_codes, return_inverse=True)[1]
        keys = segments.astype(np.int64) * len(means) + bin_indices
        return np.array([np.unique(level, return_inverse=True)[1] for level in keys], np.uint32).reshape(segments.shape)


def extract_field_features(tile: Tile, _multiscale: object) -> FieldFeatures:
    grids = tile.voxels.build_pyramid(1 + SCALE_COUNT)[1:]
    neighborhoods = []
    for grid in grids:
        values = np.ascontiguousarray(grid.means[:, POINT_COLUMN_COUNT:])
        statistics = np.empty((*values.shape, 2), np.uint8)
        run_in_chunks(_describe_neighborhoods, len(grid), values, grid.neighbor_indices, statistics)
        neighborhoods.append(statistics.reshape(len(grid), 2 * values.shape[1]))
    return FieldFeatures(tile.voxels.means[:, POINT_COLUMN_COUNT:], [grid.voxel_index for grid in grids], neighborhoods)
