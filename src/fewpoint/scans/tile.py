"""A tile: points in voxel units about a local origin, with a halo that holds all that their features depend on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewpoint.geometry.hashing import hash_positions
from fewpoint.geometry.voxel_grid import VoxelGrid

HALO_WIDTH = 128  # voxels: no feature depends on a point that is farther away
BLOCK_LEVEL = 8
BLOCK_WIDTH = 1 << BLOCK_LEVEL  # voxels: a tile consists of whole blocks, and scores are smoothed within a block

# Columns of `Tile.points` and of its voxels' means. Attributes lie in 0..1, and are 0 where a group is not used.
XYZ_COLUMNS = slice(0, 3)
COLOR_COLUMNS = slice(3, 6)  # see `encode_colors`
INTENSITY_COLUMN = 6  # the rank in the scan
ECHO_COLUMNS = slice(7, 9)  # see `Chunk.get_attributes`
HEIGHT_COLUMN = 9  # voxels above the ground; 0 without a terrain
POINT_COLUMN_COUNT = 10  # the user's own fields, if there are any, follow these columns

_DARKNESS_OFFSET = 0.05  # keeps the chroma of nearly black points from being noise
_RED_GREEN_GAIN, _YELLOW_BLUE_GAIN = 1.5, 0.75


@dataclass(frozen=True, eq=False)
class Tile:
    points: np.ndarray  # (point_count, POINT_COLUMN_COUNT) float32
    origin: np.ndarray  # (3,) the local origin in the scan's voxel grid
    labels: np.ndarray | None = None  # (point_count,) class codes
    point_indices: np.ndarray | None = None  # in the scan, -1 for an adjoining scan's; None if all are here in order
    core_box: np.ndarray | None = None  # (2, 2) the local corners of the part inside the halo; None if there is none

    @cached_property
    def voxels(self) -> VoxelGrid:
        return VoxelGrid.from_points(self.points)

    def is_in_core(self, xyz: np.ndarray) -> np.ndarray:
        """Return a mask of the local positions that lie outside the halo."""
        if self.core_box is None:
            return np.ones(len(xyz), bool)
        (min_x, min_y), (max_x, max_y) = self.core_box
        return (xyz[:, 0] >= min_x) & (xyz[:, 0] < max_x) & (xyz[:, 1] >= min_y) & (xyz[:, 1] < max_y)

    def get_core_mask(self) -> np.ndarray:
        """Return a (point_count,) mask of the scan's own points outside the halo."""
        mask = self.is_in_core(self.points)
        return mask if self.point_indices is None else mask & (self.point_indices >= 0)

    def get_core_blocks(self) -> list[slice]:
        """Return the range of voxel indices of each block outside the halo."""
        offsets = self.voxels.get_ancestor_offsets(BLOCK_LEVEL)
        in_core = self.is_in_core(self.points[self.voxels.order[self.voxels.offsets[offsets[:-1]]]])
        return [slice(start, stop) for start, stop in zip(offsets[:-1][in_core], offsets[1:][in_core], strict=True)]

    def hash_voxels(self, voxel_indices: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return uint32 sampling priorities that depend on neither the order of the points nor the tiling."""
        return hash_positions(np.floor(self.voxels.means[voxel_indices, XYZ_COLUMNS]) + self.origin)

    def to_voxel_classes(self, point_classes: np.ndarray) -> np.ndarray:
        """Return the highest class among each voxel's points. Negative classes are unlabelled, and give -1."""
        voxel_classes = np.full(len(self.voxels), -1, np.int32)
        labelled = np.flatnonzero(point_classes >= 0)
        np.maximum.at(voxel_classes, self.voxels.voxel_index[labelled], point_classes[labelled].astype(np.int32))
        return voxel_classes


def encode_colors(rgb: np.ndarray) -> np.ndarray:
    """Return (point_count, 3) brightness, red-green chroma and yellow-blue chroma, each in 0..1."""
    red, green, blue = rgb.T
    total = red + green + blue + _DARKNESS_OFFSET
    red_green = 0.5 + _RED_GREEN_GAIN * (red - green) / total
    yellow_blue = 0.5 + _YELLOW_BLUE_GAIN * (red + green - 2 * blue) / total
    return np.array([(total - _DARKNESS_OFFSET) / 3, red_green, yellow_blue]).clip(0, 1).T


def decode_colors(encoded: np.ndarray) -> np.ndarray:
    """Return (point_count, 3) red, green and blue. The inverse of `encode_colors`."""
    brightness = encoded[:, 0]
    total = 3 * brightness + _DARKNESS_OFFSET
    red_green = (encoded[:, 1] - 0.5) * total / _RED_GREEN_GAIN
    yellow_blue = (encoded[:, 2] - 0.5) * total / _YELLOW_BLUE_GAIN
    yellow = brightness + yellow_blue / 6
    return np.column_stack([yellow + red_green / 2, yellow - red_green / 2, brightness - yellow_blue / 3]).clip(0, 1)
