"""The ceiling: a raster above every structure of a scan. Points above it are high outliers."""

import itertools

import numpy as np

from fewpoint.geometry.edges import find_component_roots
from fewpoint.terrain.cells import ROW_STRIDE, compute_cell_keys, decode_cell_keys, find_run_starts
from fewpoint.terrain.config import TerrainConfig
from fewpoint.terrain.kernels import BLOCK_SIZE
from fewpoint.terrain.raster import SparseRaster, find_block_keys

_MAX_LAYER = 1 << 20
_LAYER_STRIDE = 4 * _MAX_LAYER
_FORWARD_COLUMN_OFFSETS = (1, ROW_STRIDE - 1, ROW_STRIDE, ROW_STRIDE + 1)
_NODE_VOXEL_COUNT = 2
_NODE_OFFSETS = np.array(list(itertools.product(range(-1, 3), repeat=2)))  # the corners of 3 × 3 cells
_NO_CEILING = -1e6


def build_ceiling(
    points: np.ndarray, heights: np.ndarray, voxel_width: float, voxel_height: float, config: TerrainConfig
) -> SparseRaster:
    """Build the ceiling from one (n, 3) point of each occupied voxel, and its (n,) height above the ground."""
    layers = np.floor(np.clip(points[:, 2] / voxel_height, -_MAX_LAYER, _MAX_LAYER)).astype(np.int64)
    column_keys = compute_cell_keys(points, voxel_width)
    components = _label_connected_voxels(column_keys, layers)
    is_structure = _find_structures(components, [*decode_cell_keys(column_keys).T, layers], heights, config)
    tops = points[is_structure] + [0, 0, voxel_height + config.high_outlier_clearance]
    return _rasterize_maximum(tops, _NODE_VOXEL_COUNT * voxel_width)


def _label_connected_voxels(column_keys: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """Return an (n,) label, below n, for each set of voxels that touch by a face, an edge or a corner."""
    columns, column_indices = np.unique(column_keys, return_inverse=True)
    keys = column_indices * _LAYER_STRIDE + layers
    order = np.argsort(keys)
    keys, column_indices, layers = keys[order], column_indices[order], layers[order]
    stacked = np.flatnonzero(np.diff(keys) <= 1)
    edges = [(stacked, stacked + 1)]
    for offset in _FORWARD_COLUMN_OFFSETS:
        neighbors = np.searchsorted(columns, columns + offset).clip(max=len(columns) - 1)
        sources = np.flatnonzero((columns[neighbors] == columns + offset)[column_indices])
        target_keys = neighbors[column_indices[sources]] * _LAYER_STRIDE + layers[sources]
        first_targets = np.searchsorted(keys, target_keys - 1)
        for candidates in (first_targets, first_targets + 1):  # a third target would be stacked on the second
            targets = candidates.clip(max=len(keys) - 1)
            is_adjacent = np.abs(keys[targets] - target_keys) <= 1
            edges.append((sources[is_adjacent].astype(np.int32), targets[is_adjacent].astype(np.int32)))
    components = np.empty(len(keys), np.int32)
    components[order] = find_component_roots(len(keys), edges)
    return components


def _find_structures(
    components: np.ndarray, coordinates: list[np.ndarray], heights: np.ndarray, config: TerrainConfig
) -> np.ndarray:
    """Return an (n,) mask of the voxels in components that are low, solid, or long and shallow as wires are."""
    counts = np.bincount(components)
    base_heights = _reduce_by_label(np.minimum, heights, components)
    width, length, depth = (
        _reduce_by_label(np.maximum, values, components) - _reduce_by_label(np.minimum, values, components) + 1.0
        for values in coordinates
    )
    span = np.maximum(width, length)
    is_fragment = base_heights < config.max_fragment_height
    is_crown = (base_heights < config.max_crown_height) & (counts >= config.min_crown_voxel_count)
    is_solid = (counts >= config.min_solid_voxel_count) & (counts >= config.min_solid_fill * width * length * depth)
    is_wire = (span >= config.min_wire_voxel_span) & (2 * depth <= span)
    return (is_fragment | is_crown | is_solid | is_wire)[components]


def _reduce_by_label(operation: np.ufunc, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the minimum or maximum of `values` for each label, and 0 for labels that do not occur."""
    result = np.zeros(labels.max(initial=-1) + 1, values.dtype)
    result[labels] = values
    operation.at(result, labels, values)
    return result


def _rasterize_maximum(points: np.ndarray, node_spacing: float) -> SparseRaster:
    """Return a raster that is at least as high as each of the (n, 3) points, in its cell and the 8 around that."""
    keys = compute_cell_keys(points, node_spacing)
    order = np.argsort(keys)
    starts = find_run_starts(keys[order])
    maxima = np.maximum.reduceat(points[order, 2], starts).astype(np.float32)
    nodes = (decode_cell_keys(keys[order[starts]])[:, None] + _NODE_OFFSETS).reshape(-1, 2)
    block_keys = find_block_keys(nodes, 1.0)
    blocks = np.full((len(block_keys), BLOCK_SIZE, BLOCK_SIZE), _NO_CEILING, np.float32)
    block_indices = np.searchsorted(block_keys, compute_cell_keys(nodes, BLOCK_SIZE))
    columns, rows = (nodes % BLOCK_SIZE).T
    flat_indices = (block_indices * BLOCK_SIZE + rows) * BLOCK_SIZE + columns
    np.maximum.at(blocks.reshape(-1), flat_indices, np.repeat(maxima, len(_NODE_OFFSETS)))
    return SparseRaster.from_blocks(block_keys, blocks, node_spacing, _NO_CEILING)
