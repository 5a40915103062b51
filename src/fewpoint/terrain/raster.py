"""A sparse, multi-resolution raster, and its fit to scattered points."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint.core.parallel import make_slices, run_in_chunks
from fewpoint.terrain.cells import ROW_STRIDE, compute_cell_keys, decode_cell_keys, find_run_starts, find_unique_keys
from fewpoint.terrain.kernels import BLOCK_SIZE, sample_raster
from fewpoint.terrain.planes import PlaneWeights, fit_local_planes

_LEVEL_COUNT = 9  # the coarsest level spans gaps of about 1000 nodes
_BUCKET_NODE_COUNT = 2
_PRIOR_WEIGHT = 0.003  # of the coarser level, against 1 for a point on the node
_BATCH_BLOCK_COUNT = 4096
_LOCAL_ORIGIN = np.zeros(2)


@dataclass(frozen=True)
class SparseRaster:
    """A continuous function of xy, stored in square blocks of nodes. Each level has twice the spacing of the last."""

    node_spacing: float  # of level 0
    level_offsets: np.ndarray  # (level_count + 1,) first block of each level
    block_keys: np.ndarray  # (block_count,) cell keys, sorted within a level
    blocks: np.ndarray  # (block_count, BLOCK_SIZE, BLOCK_SIZE) float32, by row and column
    default: float  # the value far from all blocks

    @classmethod
    def from_blocks(cls, block_keys: np.ndarray, blocks: np.ndarray, node_spacing: float, default: float) -> Self:
        """Return a raster of one level."""
        return cls(float(node_spacing), np.array([0, len(blocks)]), block_keys, np.asarray(blocks, np.float32), default)

    def add_finer_level(self, block_keys: np.ndarray, blocks: np.ndarray) -> "SparseRaster":
        return SparseRaster(
            self.node_spacing / 2,
            np.concatenate([[0], self.level_offsets + len(block_keys)]),
            np.concatenate([block_keys, self.block_keys]),
            np.concatenate([blocks, self.blocks], dtype=np.float32),
            self.default,
        )

    def sample(self, xy: np.ndarray, origin: np.ndarray = _LOCAL_ORIGIN, unit: float = 1.0) -> np.ndarray:
        """Return the (n,) values at `(xy - origin) / unit`, for `xy` of shape (n, 2 or more)."""
        values = np.empty(len(xy))
        xy = np.require(xy, np.float64, ["C", "W"])
        levels = self.node_spacing * unit, self.level_offsets, self.block_keys, self.blocks, self.default
        run_in_chunks(sample_raster, len(xy), xy, origin, *levels, values)
        return values


def find_block_keys(points: np.ndarray, node_spacing: float) -> np.ndarray:
    """Return the sorted keys of the blocks that hold the four nodes around each point."""
    cells = decode_cell_keys(compute_cell_keys(points, node_spacing))
    keys = []
    for offset in ([0, 0], [0, 1], [1, 0], [1, 1]):
        is_needed = ((cells[:, 0] + 1) % BLOCK_SIZE == 0) if offset[0] else np.ones(len(cells), bool)
        if offset[1]:
            is_needed &= (cells[:, 1] + 1) % BLOCK_SIZE == 0
        columns, rows = ((cells[is_needed] + offset) // BLOCK_SIZE).T
        keys.append(rows * ROW_STRIDE + columns)
    return find_unique_keys(np.concatenate(keys))


def compute_node_positions(block_keys: np.ndarray, node_spacing: float) -> np.ndarray:
    """Return the (block_count * BLOCK_SIZE², 3) positions of the blocks' nodes in storage order, with z = 0."""
    corners = decode_cell_keys(block_keys) * BLOCK_SIZE
    nodes = np.zeros((len(block_keys), BLOCK_SIZE, BLOCK_SIZE, 3))
    nodes[..., 0] = (corners[:, 0, None, None] + np.arange(BLOCK_SIZE)) * node_spacing
    nodes[..., 1] = (corners[:, 1, None, None] + np.arange(BLOCK_SIZE)[:, None]) * node_spacing
    return nodes.reshape(-1, 3)


def fit_raster(points: np.ndarray, node_spacing: float, softening: float) -> SparseRaster:
    """Interpolate the z of (n, 3) points, n > 0. From coarse to fine, each level fits what the last one left."""
    pyramid = []
    for level in range(_LEVEL_COUNT):
        keys = compute_cell_keys(points, node_spacing * 2**level * _BUCKET_NODE_COUNT)
        order = np.argsort(keys, kind="stable")
        points, keys = points.take(order, axis=0), keys[order]
        pyramid.append((points, keys))
        starts = find_run_starts(keys)
        points = np.add.reduceat(points, starts) / np.diff(starts, append=len(keys))[:, None]
        if len(points) == 1:  # every coarser level would equal the default
            break
    no_blocks = np.empty(0, np.int64), np.empty((0, BLOCK_SIZE, BLOCK_SIZE))
    raster = SparseRaster.from_blocks(*no_blocks, node_spacing * 2 ** len(pyramid), float(np.median(points[:, 2])))
    while pyramid:
        raster = _refine_raster(raster, *pyramid.pop(), softening)
    return raster


def _refine_raster(raster: SparseRaster, points: np.ndarray, bucket_keys: np.ndarray, softening: float) -> SparseRaster:
    node_spacing = raster.node_spacing / 2
    weights = PlaneWeights(softening * node_spacing, _PRIOR_WEIGHT)
    residuals = points.copy()
    residuals[:, 2] -= raster.sample(points)
    block_keys = find_block_keys(points, node_spacing)
    blocks = np.empty((len(block_keys), BLOCK_SIZE, BLOCK_SIZE), np.float32)
    for batch in make_slices(len(block_keys), _BATCH_BLOCK_COUNT):
        nodes = compute_node_positions(block_keys[batch], node_spacing)
        node_keys = compute_cell_keys(nodes, node_spacing * _BUCKET_NODE_COUNT)
        planes = fit_local_planes(nodes, node_keys, residuals, bucket_keys, weights)
        blocks[batch] = (raster.sample(nodes) + planes.height).reshape(-1, BLOCK_SIZE, BLOCK_SIZE)
    return raster.add_finer_level(block_keys, blocks)
