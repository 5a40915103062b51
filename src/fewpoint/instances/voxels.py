"""Voxels on a grid that is fixed in space, with positions that depend on neither the point order nor the tiling."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fewpoint.geometry.groups import sum_rows
from fewpoint.geometry.hashing import hash_positions
from fewpoint.scans.cell_store import sort_by_cell
from fewpoint.terrain.model import Terrain

_OFFSET_STEP_COUNT = 16  # offsets within a voxel are whole steps, so that their sums are exact in any order
_GRID_OFFSET = 0.37  # keeps the points of a regular grid off the voxel faces
_JITTER = 0.01  # breaks ties between the distances to neighbors
_JITTER_FACTORS = (1, 2**10, 2**20)  # each axis takes other bits of one hash
_HASH_RANGE = 2.0**32


class VoxelSums(NamedTuple):
    """Partial sums over the points of each voxel, in lexicographic order of the cells."""

    cells: np.ndarray  # (voxel_count, 3) whole float64 values
    offset_sums: np.ndarray  # (voxel_count, 3)
    point_counts: np.ndarray  # (voxel_count,)

    def compute_heights(self, terrain: Terrain, voxel_size: float) -> np.ndarray:
        """Return the (voxel_count,) float32 heights of the cells' centers above the ground, in voxels."""
        centers = (self.cells + (0.5 - _GRID_OFFSET)) * voxel_size
        return (terrain.compute_height(centers) / voxel_size).astype(np.float32)

    def compute_means(self) -> np.ndarray:
        """Return (voxel_count, 3) positions in voxels."""
        xyz = self.cells + (self.offset_sums / self.point_counts[:, None] + 0.5) / _OFFSET_STEP_COUNT
        fractions = hash_positions(self.cells) / _HASH_RANGE
        for axis, factor in enumerate(_JITTER_FACTORS):
            xyz[:, axis] += _JITTER * (np.modf(fractions * factor)[0] - 0.5)
        return xyz


def group_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a row index for each distinct row of `cells` (row_count, 3), and each row's index among those."""
    order, starts = sort_by_cell(cells)
    group_index = np.empty(len(cells), np.int64)
    group_index[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(cells)))
    return order[starts], group_index


def sum_points(xyz: np.ndarray, voxel_size: float) -> tuple[VoxelSums, np.ndarray, np.ndarray]:
    """Return the voxels of `xyz` (point_count > 0, 3), a point index for each voxel, and each point's voxel index."""
    positions = xyz / voxel_size + _GRID_OFFSET
    cells = np.floor(positions)
    first_points, voxel_index = group_cells(cells)
    positions -= cells
    positions *= _OFFSET_STEP_COUNT
    offset_sums = sum_rows(voxel_index, np.floor(positions, out=positions))
    return VoxelSums(cells[first_points], offset_sums, np.bincount(voxel_index)), first_points, voxel_index


@dataclass(frozen=True)
class Voxels:
    """The voxels of one class, in lexicographic order of their cells. Lengths are in voxels."""

    xyz: np.ndarray  # (voxel_count, 3) float64 mean positions
    ground_z: np.ndarray  # (voxel_count,) the elevation of the ground under each
    size_meters: float
    support_xyz: np.ndarray  # (support_count, 3) the voxels of other classes, if the method needs them

    @classmethod
    def from_sums(cls, sums: VoxelSums, heights: np.ndarray, size_meters: float, support: VoxelSums | None) -> Self:
        """`heights` is the result of `sums.compute_heights`."""
        support_xyz = np.empty((0, 3)) if support is None else support.compute_means()
        return cls(sums.compute_means(), sums.cells[:, 2] + 0.5 - heights, size_meters, support_xyz)

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def heights(self) -> np.ndarray:
        return self.xyz[:, 2] - self.ground_z

    def select(self, mask: np.ndarray) -> "Voxels":
        return Voxels(self.xyz[mask], self.ground_z[mask], self.size_meters, self.support_xyz)

    def rescale(self, size_meters: float) -> "Voxels":
        """Return the same voxels, with their positions in units of `size_meters`."""
        factor = self.size_meters / size_meters
        return Voxels(self.xyz * factor, self.ground_z * factor, size_meters, self.support_xyz * factor)
