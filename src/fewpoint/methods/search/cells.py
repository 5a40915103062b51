"""The part of a tile that stands above the ground, in cells, with the local shape of each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewpoint.geometry.edges import Edges, compute_local_axes, connect_neighbors, label_components
from fewpoint.geometry.eigen import PrincipalAxes
from fewpoint.geometry.groups import compute_group_maxima
from fewpoint.geometry.voxel_grid import VoxelGrid
from fewpoint.methods.search.config import CONFIG
from fewpoint.methods.search.extents import measure_extents
from fewpoint.scans.tile import COLOR_COLUMNS, HEIGHT_COLUMN, INTENSITY_COLUMN, XYZ_COLUMNS
from fewpoint.terrain.config import VOXEL_CONFIG
from fewpoint.terrain.model import build_terrain

ATTRIBUTE_COLUMNS = slice(COLOR_COLUMNS.start, INTENSITY_COLUMN + 1)
NO_CELL = -1
SCATTER, BREADTH, NORMAL_Z, MAJOR_AXIS_Z = range(4)  # the columns of `Cells.shapes`
_TERRAIN_CONFIG = replace(VOXEL_CONFIG, length_unit=1.0, is_surface_only=True)
_MIN_DEVIATION = 1e-6


def add_heights(rows: np.ndarray, terrain_unit: float) -> np.ndarray:
    """Return the columns of `Tile.points` of `rows`, with their heights above their own terrain, in voxels."""
    xyz = rows[:, XYZ_COLUMNS].astype(np.float64)
    heights = build_terrain(lambda: [xyz], terrain_unit, _TERRAIN_CONFIG).compute_height(xyz)
    return np.column_stack([rows[:, :HEIGHT_COLUMN], heights.astype(np.float32)])


@dataclass(frozen=True)
class Cells:
    """Lengths are in cells."""

    xyz: np.ndarray  # (cell_count, 3)
    heights: np.ndarray  # (cell_count,) above the ground
    attributes: np.ndarray  # (cell_count, 4) color and intensity
    cell_index: np.ndarray  # (voxel_count,) or NO_CELL

    @classmethod
    def from_voxels(cls, rows: np.ndarray, cell_size: float, height_range: tuple[float, float]) -> "Cells":
        """Group `rows`, as `add_heights` returns them, and keep the cells in `height_range`. Both are in voxels."""
        grid = VoxelGrid.from_points(rows, 1 / cell_size)
        heights = grid.means[:, HEIGHT_COLUMN]
        is_kept = (heights > height_range[0]) & (heights < height_range[1])
        means = grid.means[is_kept].astype(np.float64)
        cell_index = np.where(is_kept, np.cumsum(is_kept) - 1, NO_CELL)[grid.voxel_index]
        xyz, heights = means[:, XYZ_COLUMNS] / cell_size, means[:, HEIGHT_COLUMN] / cell_size
        return cls(xyz, heights, means[:, ATTRIBUTE_COLUMNS], cell_index)

    def __len__(self) -> int:
        return len(self.xyz)

    @cached_property
    def _axes(self) -> PrincipalAxes:
        return compute_local_axes(self.xyz, CONFIG.shape_neighbor_count)

    @cached_property
    def shapes(self) -> np.ndarray:
        """(cell_count, 4) the scatter, the breadth, and the z of the normal and of the major axis, all in 0..1."""
        first, second, third = self._axes.standard_deviations.T + _MIN_DEVIATION
        return np.column_stack([third / first, second / first, self._axes.normals[:, 2], self._axes.major_axes[:, 2]])

    @cached_property
    def edges(self) -> Edges:
        return connect_neighbors(self.xyz, CONFIG.neighbor_count, max(CONFIG.gaps))

    @cached_property
    def edge_lengths(self) -> np.ndarray:
        return self.edges.compute_lengths(self.xyz)

    def label_components(self, max_gap: float, is_removed: np.ndarray | None = None) -> np.ndarray:
        """Return each cell's component. A removed cell is one of its own."""
        is_kept = self.edge_lengths < max_gap
        if is_removed is not None:
            is_kept &= ~(is_removed[self.edges.sources] | is_removed[self.edges.targets])
        return label_components(self.edges.select(is_kept))

    def smooth_values(self, values: np.ndarray) -> np.ndarray:
        """Return the (cell_count,) `values`, averaged with those of the neighbors several times."""
        edges = self.edges.select(self.edge_lengths < CONFIG.gaps[1])
        matrix = edges.to_matrix(np.ones(len(edges.sources)))
        neighborhood_sizes = 1 + matrix.sum(axis=0) + matrix.sum(axis=1)
        for _ in range(CONFIG.smoothing_steps):
            values = (values + matrix @ values + matrix.T @ values) / neighborhood_sizes
        return values

    def find_borders(self, labels: np.ndarray) -> np.ndarray:
        """Return a mask of the cells that touch one with another label."""
        is_cut = (self.edge_lengths < CONFIG.border_distance) & (self.edges.compute_differences(labels) != 0)
        is_border = np.zeros(len(self), bool)
        is_border[self.edges.sources[is_cut]] = is_border[self.edges.targets[is_cut]] = True
        return is_border

    def find_large_planes(self, max_length: float, max_height: float) -> np.ndarray:
        """Return a mask of the cells on or next to a smooth surface that is longer or higher than these."""
        _, sources, targets = self.edges
        normals, is_flat = self._axes.normals, self.shapes[:, SCATTER] < CONFIG.max_plane_scatter
        is_parallel = np.abs(np.einsum("ij,ij->i", normals[sources], normals[targets])) > CONFIG.min_plane_cosine
        is_smooth = is_parallel & is_flat[sources] & is_flat[targets] & (self.edge_lengths < CONFIG.gaps[1])
        planes = label_components(self.edges.select(is_smooth))
        rows = np.flatnonzero(np.bincount(planes)[planes] > CONFIG.min_plane_size)
        is_large = np.zeros(len(self), bool)
        if len(rows):
            groups = np.unique(planes[rows], return_inverse=True)[1]
            lengths, tops = measure_extents(groups, self.xyz[rows])[0], compute_group_maxima(groups, self.heights[rows])
            is_large[rows] = ((lengths > max_length) | (tops > max_height))[groups]
        return is_large | self.find_borders(is_large.astype(np.int8))
