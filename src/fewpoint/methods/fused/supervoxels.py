"""Supervoxels: small groups of voxels on one surface, each classified through one representative voxel.

They bound the memory and the work per edit on the labelling page, while class boundaries still follow the segments
of the full-resolution scan. Unless the scan is large, every voxel is its own supervoxel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fewpoint.core.parallel import parallel_map
from fewpoint.features.tile_features import TileFeatures
from fewpoint.geometry.graph import NeighborGraph
from fewpoint.geometry.neighbors import find_nearest_neighbors
from fewpoint.geometry.voxel_grid import VoxelGrid
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.head import build_block_graph
from fewpoint.methods.fused.method import FillInMethod
from fewpoint.scans.tile import HEIGHT_COLUMN, XYZ_COLUMNS, Tile
from fewpoint.scans.tiling import TiledScan

MIN_GROUP_SIZE = 2.0  # mean voxels per supervoxel; below this, grouping saves too little
MAX_GROUP_SIZE = 32.0  # beyond this, a scan gets more supervoxels than the target instead
PIECES_PER_CELL = 1.6  # typical, after cells are split along segment boundaries
MIN_PIECE_SHARE = 0.2  # of the mean cell; the smaller pieces of a cell form one supervoxel
CELL_SCALE_EXPONENT = 0.55  # the count of occupied cells grows about with the square of their inverse size
CELL_SCALE_ITERATIONS = 2
MAX_GROUP_EXCESS = 1.25  # of a block's group count over its target
NEIGHBOR_COUNT = 6
GRAPH_COLUMNS = slice(0, HEIGHT_COLUMN + 1)  # of a voxel's means: all that the edge costs depend on


@dataclass(frozen=True)
class SupervoxelBlock:
    rows: slice  # of the block's supervoxels among all
    quantized_features: np.ndarray  # (block_supervoxel_count, column_count) uint8
    graph: NeighborGraph


@dataclass(frozen=True)
class Supervoxels:
    """Arrays have a row for each supervoxel, unless stated otherwise."""

    point_supervoxels: np.ndarray  # (point_count,) int32; -1 for an unusable point
    point_indices: np.ndarray  # a point of the representative voxel
    means: np.ndarray  # float32 GRAPH_COLUMNS of the representative voxel, with positions in the scan's voxel grid
    normals: np.ndarray
    blocks: list[SupervoxelBlock]
    group_size: float  # mean voxels per supervoxel

    def __len__(self) -> int:
        return len(self.point_indices)

    @property
    def xyz(self) -> np.ndarray:
        return self.means[:, XYZ_COLUMNS]

    def get_block_indices(self, supervoxel_indices: np.ndarray) -> np.ndarray:
        return np.searchsorted([block.rows.stop for block in self.blocks], supervoxel_indices, side="right")

    def get_features(self, supervoxel_indices: np.ndarray) -> np.ndarray:
        """Return the (n, column_count) uint8 features of these supervoxels."""
        features = np.empty((len(supervoxel_indices), self.blocks[0].quantized_features.shape[1]), np.uint8)
        block_indices = self.get_block_indices(supervoxel_indices)
        for block_index in np.unique(block_indices):
            block = self.blocks[block_index]
            rows = np.flatnonzero(block_indices == block_index)
            features[rows] = block.quantized_features[supervoxel_indices[rows] - block.rows.start]
        return features


class _Grouping(NamedTuple):
    """The groups of one block's nodes, which are voxels or finer supervoxels."""

    node_groups: np.ndarray  # (node_count,) from 0
    representatives: np.ndarray  # (group_count,) node indices in the block
    graph: NeighborGraph  # over the groups


class _SupervoxelBuilder:
    def __init__(self, point_count: int) -> None:
        self.point_supervoxels = np.full(point_count, -1, np.int32)
        self._blocks: list[SupervoxelBlock] = []
        self._representatives: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add_block(
        self,
        grouping: _Grouping,
        features: np.ndarray,
        point_indices: np.ndarray,
        means: np.ndarray,
        normals: np.ndarray,
    ) -> np.ndarray:
        """The arrays describe the representatives. Return the supervoxel of each of the block's nodes."""
        start = self._blocks[-1].rows.stop if self._blocks else 0
        self._blocks.append(SupervoxelBlock(slice(start, start + len(features)), features, grouping.graph))
        self._representatives.append((point_indices, means, normals))
        return start + grouping.node_groups

    def finish(self, group_size: float) -> Supervoxels:
        point_indices, means, normals = map(np.concatenate, zip(*self._representatives, strict=True))
        return Supervoxels(self.point_supervoxels, point_indices, means, normals, self._blocks, group_size)


def build_supervoxels(
    tiles: TiledScan, method: FillInMethod, target_count: int, report_progress: Callable[[float], None] | None = None
) -> Supervoxels:
    """Extract the features of each tile in turn, and keep only those of about `target_count` representative voxels."""
    builder = _SupervoxelBuilder(len(tiles.scan))
    group_size = 0.0
    loaders = tiles.make_loaders()
    for tile_count, load_tile in enumerate(loaders, start=1):
        tile = load_tile()
        group_size = group_size or _choose_group_size(tile, tiles.scan.statistics.point_count, target_count)
        _add_tile(builder, method.extract_features(tile), group_size, method.config)
        del tile  # before the next one is loaded
        if report_progress:
            report_progress(tile_count / len(loaders))
    return builder.finish(group_size)


def coarsen_supervoxels(supervoxels: Supervoxels, target_count: int, config: FusedConfig) -> Supervoxels:
    """Return about `target_count` groups of `supervoxels`, which take the role of the points."""
    ratio = len(supervoxels) / target_count

    def group_block(block: SupervoxelBlock) -> _Grouping:
        means, normals = supervoxels.means[block.rows], supervoxels.normals[block.rows]
        return _group_nodes(means, normals, block.graph, supervoxels.group_size, ratio, config)

    builder = _SupervoxelBuilder(len(supervoxels))
    for block, grouping in zip(supervoxels.blocks, parallel_map(group_block, supervoxels.blocks), strict=True):
        indices = block.rows.start + grouping.representatives
        features = block.quantized_features[grouping.representatives]
        builder.point_supervoxels[block.rows] = builder.add_block(
            grouping, features, indices, supervoxels.means[indices], supervoxels.normals[indices]
        )
    return builder.finish(supervoxels.group_size * ratio)


def _choose_group_size(tile: Tile, scan_point_count: int, target_count: int) -> float:
    group_size = scan_point_count * len(tile.voxels) / len(tile.points) / target_count
    return min(group_size, MAX_GROUP_SIZE) if group_size >= MIN_GROUP_SIZE else 1.0


def _add_tile(builder: _SupervoxelBuilder, features: TileFeatures, group_size: float, config: FusedConfig) -> None:
    tile, voxels = features.tile, features.tile.voxels
    scan_indices = np.arange(len(tile.points)) if tile.point_indices is None else tile.point_indices
    voxel_supervoxels = np.full(len(voxels), -1, np.int32)
    blocks = tile.get_core_blocks()
    groupings = parallel_map(partial(_group_voxels, features, group_size, config), blocks)
    for block, grouping in zip(blocks, groupings, strict=True):
        indices = block.start + grouping.representatives
        means = voxels.means[indices, GRAPH_COLUMNS]
        means[:, XYZ_COLUMNS] += tile.origin
        point_indices = scan_indices[voxels.order[voxels.offsets[indices]]]
        voxel_supervoxels[block] = builder.add_block(
            grouping, features.extract_rows(indices), point_indices, means, features.multiscale.normals[indices]
        )
    is_core = tile.get_core_mask()
    builder.point_supervoxels[scan_indices[is_core]] = voxel_supervoxels[voxels.voxel_index[is_core]]


def _group_voxels(features: TileFeatures, group_size: float, config: FusedConfig, block: slice) -> _Grouping:
    graph = build_block_graph(features, block, config)
    if group_size == 1:
        indices = np.arange(block.stop - block.start)
        return _Grouping(indices, indices, graph)
    return _group_nodes(
        features.tile.voxels.means[block], features.multiscale.normals[block], graph, 1, group_size, config
    )


def _group_nodes(
    means: np.ndarray, normals: np.ndarray, graph: NeighborGraph, node_size: float, ratio: float, config: FusedConfig
) -> _Grouping:
    """Form groups of about `ratio` nodes, each of which holds about `node_size` voxels."""
    xyz = means[:, XYZ_COLUMNS]
    node_groups = _form_groups((xyz - xyz[0]) / node_size**0.5, graph.segments[0], ratio)
    representatives = _find_central_members(xyz, node_groups)
    spacing = (node_size * ratio) ** 0.5
    rows = means[representatives]
    rows[:, XYZ_COLUMNS] = (rows[:, XYZ_COLUMNS] - xyz[0]) / spacing
    positions = np.ascontiguousarray(rows[:, XYZ_COLUMNS])
    nearest = find_nearest_neighbors(positions, positions, NEIGHBOR_COUNT + 1).indices
    neighbors = nearest[:, 1:] if len(rows) > 1 else nearest
    # Smaller scales keep the segments near their extent at full resolution.
    segment_scales = [scale / spacing for scale in config.segment_scales]
    graph = NeighborGraph(rows, normals[representatives], neighbors, segment_scales=segment_scales)
    return _Grouping(node_groups, representatives, graph)


def _form_groups(xyz: np.ndarray, segments: np.ndarray, group_size: float) -> np.ndarray:
    """Return each node's group, from 0. The cell size is adjusted until groups have about `group_size` nodes."""
    cell_node_count = group_size * PIECES_PER_CELL

    def adjust_scale(scale: float, count_ratio: float) -> float:
        return float(np.clip(scale * count_ratio**CELL_SCALE_EXPONENT, 1 / cell_node_count, 1))

    scale = cell_node_count**-0.5
    for _ in range(CELL_SCALE_ITERATIONS):
        scale = adjust_scale(scale, len(xyz) / cell_node_count / len(VoxelGrid.from_points(xyz, scale)))
    min_piece_size = max(MIN_PIECE_SHARE * cell_node_count, 2)
    groups = _split_cells_by_segment(xyz, segments, scale, min_piece_size)
    count_ratio = len(xyz) / group_size / (groups.max() + 1)
    if count_ratio * MAX_GROUP_EXCESS < 1:  # the segments are smaller than usual
        groups = _split_cells_by_segment(xyz, segments, adjust_scale(scale, count_ratio), min_piece_size)
    return groups


def _split_cells_by_segment(xyz: np.ndarray, segments: np.ndarray, scale: float, min_piece_size: float) -> np.ndarray:
    """Return each node's group, from 0: the part of a cell of size 1 / `scale` that lies in one of `segments`."""
    key_stride = len(xyz) + 1  # a key's remainder is 1 + the segment, or 0 for the small pieces
    cell_keys = VoxelGrid.from_points(xyz, scale).voxel_index.astype(np.int64) * key_stride
    piece_keys, node_pieces, piece_sizes = np.unique(cell_keys + segments + 1, return_inverse=True, return_counts=True)
    is_small = piece_sizes < min_piece_size
    piece_keys[is_small] -= piece_keys[is_small] % key_stride
    return np.unique(piece_keys, return_inverse=True)[1][node_pieces]


def _find_central_members(xyz: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each group, the index of the member that is nearest to its centroid."""
    sizes = np.bincount(groups)
    squared_distances = np.zeros(len(xyz))
    for column in xyz.T:
        squared_distances += (column - (np.bincount(groups, column) / sizes)[groups]) ** 2
    smallest = np.full(len(sizes), np.inf)
    np.minimum.at(smallest, groups, squared_distances)
    candidates = np.flatnonzero(squared_distances == smallest[groups])
    return candidates[np.unique(groups[candidates], return_index=True)[1]]
