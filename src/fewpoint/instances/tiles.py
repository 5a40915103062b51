"""Split one class of a scan of any size: store its voxels in cells, split each tile, and join objects across tiles."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.geometry.edges import Edges, label_components
from fewpoint.geometry.groups import sum_rows
from fewpoint.instances.methods import SplitPlan
from fewpoint.instances.voxels import Voxels, VoxelSums, group_cells, sum_points
from fewpoint.scans.cell_store import CELL_WIDTH, CellStore
from fewpoint.scans.tile import Tile
from fewpoint.scans.tiling import LoadTile
from fewpoint.terrain.model import Terrain

# Columns of a stored voxel, after the center of its cell. A voxel has one record for each chunk that has points in it.
_SUM_COLUMNS = slice(3, 7)  # the three sums of offsets, and the point count
_HEIGHT_COLUMN = 7
_COLUMN_COUNT = 8
_NO_POINT = -1  # the index of a voxel of another class
_RECORD_COST = 3.0  # the graph of a voxel needs this many times the memory of a point's features
_PROBE_COUNT = 8
_MAX_PROBE_DISTANCE = CELL_WIDTH / 2  # a tile's objects are unreliable near the outer border of its halo


class VoxelStore:
    """The voxels of one class, in files named `path_prefix` plus a number, or in memory if that is None."""

    def __init__(self, plan: SplitPlan, terrain: Terrain, path_prefix: Path | None) -> None:
        self.plan = plan
        self._terrain = terrain
        self._cells = CellStore(path_prefix, _COLUMN_COUNT)

    def add_points(self, xyz: np.ndarray, point_indices: np.ndarray) -> np.ndarray:
        """Store `xyz` (point_count > 0, 3) in meters. Return the index of the point that represents each one."""
        sums, first_points, voxel_index = sum_points(xyz, self.plan.voxel_size)
        representatives = point_indices[first_points]
        self._add_voxels(sums, sums.compute_heights(self._terrain, self.plan.voxel_size), representatives)
        return representatives[voxel_index]

    def add_support(self, xyz: np.ndarray) -> None:
        """Store points of the other classes, if the method needs them."""
        if self.plan.needs_support and len(xyz):
            self._add_voxels(sum_points(xyz, self.plan.voxel_size)[0], 0, _NO_POINT)

    def make_loaders(self) -> Sequence[LoadTile]:
        return self._cells.make_loaders(labelled_only=False, record_cost=_RECORD_COST)

    def _add_voxels(self, sums: VoxelSums, heights: np.ndarray | int, point_indices: np.ndarray | int) -> None:
        cells = np.floor(sums.cells / CELL_WIDTH)
        records = np.zeros(len(cells), self._cells.record_type)
        records["point"][:, :3] = sums.cells - cells * CELL_WIDTH + 0.5
        records["point"][:, _SUM_COLUMNS] = np.column_stack([sums.offset_sums, sums.point_counts])
        records["point"][:, _HEIGHT_COLUMN] = heights
        records["index"] = point_indices
        self._cells.add_records(records, cells)


class Probes(NamedTuple):
    """Points of a tile's objects that lie in its halo, and so show which objects of other tiles they are."""

    objects: np.ndarray  # (probe_count,)
    groups: np.ndarray  # (probe_count,) from 0; the probes of one object in one cell vote together
    point_indices: np.ndarray  # (probe_count,)


class TileObjects(NamedTuple):
    """The objects that have points in the core of a tile."""

    point_indices: np.ndarray  # the representative points of the core
    objects: np.ndarray  # the object index of each of those
    point_counts: np.ndarray  # (object_count,) in the core
    first_cells: np.ndarray  # (object_count, 3) each object's lexicographically first voxel in the core
    probes: Probes


def split_tile(plan: SplitPlan, load_tile: LoadTile) -> TileObjects:
    tile = load_tile()
    assert tile.point_indices is not None
    is_own = tile.point_indices != _NO_POINT
    point_indices, records = tile.point_indices[is_own], tile.points[is_own]
    sums, first_records, voxel_index = _merge_records(tile, records)
    support = None if is_own.all() else _merge_records(tile, tile.points[~is_own])[0]
    labels = plan.split(Voxels.from_sums(sums, records[first_records, _HEIGHT_COLUMN], plan.voxel_size, support))

    centers = records[first_records, :3]
    in_core = tile.is_in_core(centers)
    core_labels, first_voxels = np.unique(labels[in_core], return_index=True)
    object_indices = np.full(labels.max() + 1, -1)
    object_indices[core_labels] = np.arange(len(core_labels))
    objects = object_indices[labels]
    crossing = np.flatnonzero(~in_core & (objects >= 0))
    is_core_record = in_core[voxel_index]
    return TileObjects(
        point_indices[is_core_record],
        objects[voxel_index[is_core_record]],
        np.bincount(objects[in_core], sums.point_counts[in_core]),
        sums.cells[np.flatnonzero(in_core)[first_voxels]],
        _select_probes(tile, centers[crossing], objects[crossing], point_indices[first_records[crossing]]),
    )


def _merge_records(tile: Tile, records: np.ndarray) -> tuple[VoxelSums, np.ndarray, np.ndarray]:
    """Return the voxels of `records`, a record index for each voxel, and each record's voxel index."""
    cells = np.floor(records[:, :3]) + tile.origin.astype(np.float64)
    first_records, voxel_index = group_cells(cells)
    totals = sum_rows(voxel_index, records[:, _SUM_COLUMNS])
    return VoxelSums(cells[first_records], totals[:, :3], totals[:, 3]), first_records, voxel_index


def _select_probes(tile: Tile, centers: np.ndarray, objects: np.ndarray, point_indices: np.ndarray) -> Probes:
    """Return, of the voxels in the halo, those nearest to the core for each object and cell."""
    assert tile.core_box is not None
    low, high = tile.core_box
    distances = np.maximum(low - centers[:, :2], centers[:, :2] - high).max(axis=1)
    near = np.flatnonzero(distances < _MAX_PROBE_DISTANCE)
    if not len(near):
        return Probes(near, near, near)
    groups = group_cells(np.column_stack([objects[near], np.floor(centers[near, :2] / CELL_WIDTH)]))[1]
    order = np.lexsort([distances[near], groups])
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    selected = order[ranks < _PROBE_COUNT]
    return Probes(objects[near[selected]], groups[selected], point_indices[near[selected]])


def find_links(probes: Probes, owners: np.ndarray) -> np.ndarray:
    """Return (link_count, 2) pairs of an object and the owner that most of its probes in one cell have.

    `owners` is (probe_count,): the object of each probe's point, in the tile whose core has that point.
    """
    votes, first_probes, counts = np.unique(
        np.column_stack([probes.groups, owners]), axis=0, return_index=True, return_counts=True
    )
    winners = first_probes[2 * counts > np.bincount(probes.groups)[votes[:, 0]]]
    return np.column_stack([probes.objects[winners], owners[winners]])


def number_objects(
    links: np.ndarray, point_counts: np.ndarray, sort_keys: np.ndarray, min_point_count: int
) -> np.ndarray:
    """Return an identifier from 1 for each of the tiles' objects, or 0 if it is too small after the `links` join it.

    Identifiers ascend with each object's least row of `sort_keys` (object_count, key_count), whatever the tiling.
    """
    components = label_components(Edges(len(point_counts), links[:, 0], links[:, 1]))
    first_ranks = np.unique(components[np.lexsort(sort_keys.T[::-1])], return_index=True)[1]
    kept = np.flatnonzero(np.bincount(components, point_counts) >= min_point_count)
    identifiers = np.zeros(len(first_ranks), np.uint32)
    identifiers[kept[np.argsort(first_ranks[kept])]] = np.arange(1, len(kept) + 1)
    return identifiers[components]
