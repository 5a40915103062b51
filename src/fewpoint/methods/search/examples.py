"""The example objects, from a cut-out, from a labelled object, or from clicks on objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewpoint.core.cloud import compute_bounds
from fewpoint.core.records import ArrayRecord
from fewpoint.geometry.edges import connect_neighbors, label_components, query_neighbors
from fewpoint.geometry.groups import compute_group_minima
from fewpoint.geometry.voxel_grid import VoxelGrid
from fewpoint.methods.search.cells import NO_CELL, Cells, add_heights
from fewpoint.methods.search.config import CONFIG
from fewpoint.methods.search.extents import measure_extents
from fewpoint.scans.strays import is_in_box
from fewpoint.scans.tile import HEIGHT_COLUMN, INTENSITY_COLUMN, XYZ_COLUMNS

_NEIGHBOR_COUNT = 26
_SPACING_SAMPLE_COUNT = 1000
_BORDER_DISTANCE = 1.5  # voxels
_DIAGONAL_STEPS = 2.0  # voxels: connects all adjacent ones


@dataclass(frozen=True)
class ExampleObjects(ArrayRecord):
    rows: np.ndarray  # (voxel_count, POINT_COLUMN_COUNT) as in `Tile.points`; an unknown intensity is NaN
    objects: np.ndarray  # (voxel_count,) indices from 0

    @classmethod
    def from_rows(cls, object_rows: Sequence[np.ndarray]) -> "ExampleObjects":
        """Keep the largest objects, without the fragments."""
        ranked = sorted(object_rows, key=len, reverse=True)[: CONFIG.max_example_count]
        min_size = max(CONFIG.min_example_voxel_count, CONFIG.min_example_share * len(ranked[0])) if ranked else 0
        kept = [rows for rows in ranked if len(rows) >= min_size]
        objects = np.repeat(np.arange(len(kept)), [len(rows) for rows in kept])
        return cls(np.concatenate([np.empty((0, HEIGHT_COLUMN + 1), np.float32), *kept]), objects)

    def list_rows(self) -> list[np.ndarray]:
        return [self.rows[self.objects == index] for index in np.unique(self.objects)]


def extract_example_objects(rows: np.ndarray, is_labelled: np.ndarray) -> ExampleObjects:
    """Return the objects that the labelled ones of a tile's voxel `rows` show or lie on."""
    if is_labelled.mean() >= CONFIG.min_cut_out_share:
        return ExampleObjects.from_rows([_place_on_ground(rows[part]) for part in _group_voxels(rows, is_labelled)])
    is_object = is_labelled if _has_whole_object(rows, is_labelled) else _grow_clicks(rows, is_labelled)
    parts = _group_voxels(rows, is_object)
    if parts:
        height = float(np.median([np.ptp(rows[part, 2]) for part in parts]))
        rows = add_heights(rows, compute_terrain_unit(height, CONFIG.min_cell_size))
    return ExampleObjects.from_rows([rows[part] for part in parts])


def compute_terrain_unit(object_height: float, cell_size: float) -> float:
    """Return a unit in voxels at which the terrain passes under objects of this height."""
    return max(object_height / CONFIG.terrain_units_per_height, CONFIG.min_terrain_unit * cell_size)


def _place_on_ground(rows: np.ndarray) -> np.ndarray:
    """A cut-out stands on its lowest point. Its intensities are ranks among its own, and so compare with none."""
    rows = rows[:, : HEIGHT_COLUMN + 1].copy()
    rows[:, HEIGHT_COLUMN] = rows[:, 2] - rows[:, 2].min()
    rows[:, INTENSITY_COLUMN] = np.nan
    return rows


def _group_voxels(rows: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each object's voxels in `mask`. The gap that separates objects grows with their size."""
    indices = np.flatnonzero(mask)
    if not len(indices):
        return []
    xyz = rows[indices, XYZ_COLUMNS]
    min_gap = _compute_example_gap(xyz)
    groups = _connect_voxels(xyz, min_gap)
    largest = xyz[groups == np.bincount(groups).argmax()]
    gap = CONFIG.relative_example_gap * np.ptp(largest, axis=0)[:2].max()
    # Objects of a similar size stay apart, and only their fragments join them.
    is_major = np.bincount(groups) >= CONFIG.min_major_share * len(largest)
    if not is_major.all():
        majors = np.flatnonzero(is_major[groups])
        distances, nearest = query_neighbors(xyz[majors] * [1, 1, 0], xyz * [1, 1, 0], 1)
        is_near = compute_group_minima(groups, distances[:, 0]) < max(gap, 2 * min_gap)
        groups = np.where((is_near & ~is_major)[groups], groups[majors[nearest[:, 0]]], groups)
    sizes = np.bincount(groups)
    return [indices[groups == group] for group in np.argsort(-sizes)[: CONFIG.max_example_count] if sizes[group]]


def estimate_spacing(xyz: np.ndarray, queries: np.ndarray, neighbor_count: int = CONFIG.shape_neighbor_count) -> float:
    """Return the spacing of the surface voxels `xyz` around `queries`. It exceeds 1 far from a scanner."""
    neighbor_count = min(neighbor_count, len(xyz))
    distances = query_neighbors(xyz, queries[:: 1 + len(queries) // _SPACING_SAMPLE_COUNT], neighbor_count)[0][:, -1]
    return float(np.median(distances) / np.sqrt(neighbor_count / np.pi))


def _compute_example_gap(xyz: np.ndarray) -> float:
    return CONFIG.example_gap * float(np.clip(estimate_spacing(xyz, xyz), 1, CONFIG.max_example_spacing))


def _connect_voxels(xyz: np.ndarray, gap: float) -> np.ndarray:
    grid = VoxelGrid.from_points(xyz, _DIAGONAL_STEPS / gap)
    return label_components(connect_neighbors(grid.means.astype(np.float64), _NEIGHBOR_COUNT, gap))[grid.voxel_index]


def _grow_clicks(rows: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """Return a mask of the voxels of the objects that the clicks and strokes `is_labelled` lie on."""
    spacing = estimate_spacing(rows[:, XYZ_COLUMNS], rows[is_labelled, XYZ_COLUMNS], CONFIG.click_neighbor_count)
    spacing_ratio = float(np.clip(spacing / CONFIG.reference_spacing, 1, CONFIG.max_example_spacing))
    cell_size = CONFIG.click_cell_size * spacing_ratio
    rows = add_heights(rows, CONFIG.click_terrain_unit)
    cells = Cells.from_voxels(rows, cell_size, (CONFIG.click_clearance, np.inf))
    seeds = np.setdiff1d(cells.cell_index[is_labelled], NO_CELL)
    is_grown = np.zeros(len(cells) + 1, bool)  # the last entry is that of NO_CELL
    for width in CONFIG.structure_widths if len(seeds) else ():
        is_structure = cells.find_large_planes(width / CONFIG.click_cell_size, np.inf)
        for is_removed in (None, is_structure):
            labels = cells.label_components(CONFIG.gaps[1], is_removed)
            is_whole = np.bincount(labels, is_structure) == 0
            is_whole &= measure_extents(labels, cells.xyz)[0] * cell_size < CONFIG.max_clicked_width
            is_grown[:-1] |= np.isin(labels, labels[seeds[is_whole[labels[seeds]]]])
            seeds = seeds[~is_grown[seeds]]
        if not len(seeds):
            break
    return is_grown[cells.cell_index]


def _has_whole_object(rows: np.ndarray, is_labelled: np.ndarray) -> bool:
    """Return False if every cluster of labelled voxels is too small, or borders on too many others, to be one."""
    xyz = rows[:, XYZ_COLUMNS]
    labelled = xyz[is_labelled]
    is_near = is_in_box(xyz, compute_bounds(labelled) + [[-_DIAGONAL_STEPS], [_DIAGONAL_STEPS]])
    is_border = np.isfinite(query_neighbors(xyz[is_near & ~is_labelled], labelled, 1, _BORDER_DISTANCE)[0][:, 0])
    clusters = _connect_voxels(labelled, CONFIG.example_gap)
    sizes = np.bincount(clusters)
    is_separate = np.bincount(clusters, is_border) <= CONFIG.max_border_share * sizes
    return bool((is_separate & (sizes >= CONFIG.min_example_voxel_count)).any())
