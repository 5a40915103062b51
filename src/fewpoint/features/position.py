"""Position within a scan as a feature. It serves only to fill in the scan that the examples lie in."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fewpoint.features.multiscale import MultiscaleFeatures
from fewpoint.features.tile_features import TileExtractor
from fewpoint.scans.tile import XYZ_COLUMNS, Tile

GROUP = "position"
# The diagonals let trees, whose splits follow one column, cut at 45 degrees.
COLUMNS = [(GROUP, name, -1) for name in ("x", "y", "z", "x + y", "x - y")]
HORIZONTAL_COLUMNS = [column for column in COLUMNS if column[1] != "z"]


@dataclass(frozen=True)
class _PositionFeatures:
    tile: Tile
    local_bounds: np.ndarray

    def extract_rows(self, voxel_indices: np.ndarray) -> np.ndarray:
        low, high = self.local_bounds
        xyz = self.tile.voxels.means[voxel_indices, XYZ_COLUMNS]
        x, y, z = ((xyz - low) * (255 / np.maximum(high - low, 1))).astype(np.float32).T
        return np.array([x, y, z, (x + y) / 2, (x - y + 255) / 2]).T.clip(0, 255).astype(np.uint8)


def _extract_positions(bounds: np.ndarray, tile: Tile, _: MultiscaleFeatures) -> _PositionFeatures:
    return _PositionFeatures(tile, bounds - tile.origin)


def make_position_extractor(bounds: np.ndarray) -> TileExtractor:
    """Return the extractor that maps the (2, 3) `bounds`, in the scan's voxel grid, to 0..255."""
    return TileExtractor(COLUMNS, partial(_extract_positions, bounds))
