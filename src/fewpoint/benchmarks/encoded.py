"""The Seg-NN encoder as an extractor for the default method, to measure what its features would add."""

from dataclasses import dataclass

import numpy as np

from fewpoint.classifiers.block_batches import project_block_features
from fewpoint.features.encoders.seg_nn import SegNNEncoder
from fewpoint.features.multiscale import MultiscaleFeatures
from fewpoint.features.tile_features import TileExtractor
from fewpoint.geometry.neighbors import interpolate_values
from fewpoint.geometry.normalization import shift_to_origin
from fewpoint.methods.sliding_window import BLOCK_POINT_COUNT, cut_windows, make_block
from fewpoint.scans.chunk import COLOR
from fewpoint.scans.tile import COLOR_COLUMNS, XYZ_COLUMNS, Tile

COLUMN_COUNT = 32
_BYTES_PER_UNIT = 40


@dataclass(frozen=True)
class _EncodedFeatures:
    quantized_features: np.ndarray  # (voxel_count, COLUMN_COUNT)

    def extract_rows(self, voxel_indices: np.ndarray) -> np.ndarray:
        return self.quantized_features[voxel_indices]


def _extract_encoded(tile: Tile, _: MultiscaleFeatures) -> _EncodedFeatures:
    """Project the features of all stages at random, and average them over overlapping windows."""
    encoder, means, windows = SegNNEncoder(), tile.voxels.means, cut_windows(tile)
    stage_width = encoder.output_width - encoder.width
    projection = np.zeros((encoder.output_width, COLUMN_COUNT), np.float32)
    projection[encoder.width :] = (
        np.random.default_rng(0).standard_normal((stage_width, COLUMN_COUNT)) / stage_width**0.5
    )
    attribute_groups = frozenset({COLOR} if means[:, COLOR_COLUMNS].any() else ())
    blocks = [make_block(means[indices[:BLOCK_POINT_COUNT]], attribute_groups) for _, indices in windows]
    blocks = [block._replace(xyz=shift_to_origin(block.xyz)) for block in blocks]
    projected = project_block_features(encoder, blocks, projection)
    sums = np.zeros((len(means), COLUMN_COUNT), np.float32)
    counts = np.zeros((len(means), 1), np.float32)
    for (_center, indices), values in zip(windows, projected, strict=True):
        xyz = means[indices, XYZ_COLUMNS]
        sums[indices] += interpolate_values(xyz[:BLOCK_POINT_COUNT], values, xyz)
        counts[indices] += 1
    return _EncodedFeatures((128 + _BYTES_PER_UNIT * sums / np.maximum(counts, 1)).clip(0, 255).astype(np.uint8))


ENCODER_EXTRACTOR = TileExtractor([("encoder", str(index), -1) for index in range(COLUMN_COUNT)], _extract_encoded)
