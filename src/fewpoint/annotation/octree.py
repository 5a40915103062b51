"""Level-of-detail storage of the points that the page draws and selects.

Each point is in exactly one node. A node holds a uniform random sample of its cell, and its children hold the rest, so
drawing a node with all its descendants gives full detail. Every chunk of the input gets its own tree, so the page can
draw a chunk as soon as it has been read.
"""

import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import compute_bounds
from fewpoint.core.errors import error_context

NODE_POINT_COUNT = 16_384
MAX_LEAF_POINT_COUNT = 3 * NODE_POINT_COUNT
MIN_SPLIT_EXTENT_RATIO = 0.5  # a cell is not split along an axis this much shorter than its longest
VERTEX = np.dtype([("position", "<f4", 3), ("color", "u1", 3), ("intensity", "u1")])  # the page's vertex layout


@dataclass(frozen=True)
class OctreeNode:
    parent: int | None
    bounds: np.ndarray  # (2, 3), of the node and its descendants
    subtree_point_count: int
    point_indices: np.ndarray  # (node_point_count,) uint32 indices in the scan, ascending
    file_offset: int


class Octree:
    """The vertices are kept in a temporary file, and only the point indices in memory."""

    def __init__(self, scratch_directory: Path) -> None:
        self.nodes: list[OctreeNode] = []
        self._scratch_directory = scratch_directory
        self._file = tempfile.TemporaryFile(dir=scratch_directory)  # noqa: SIM115
        self._file_lock = threading.Lock()

    def close(self) -> None:
        with self._file_lock:
            self._file.close()

    def add_chunk(self, vertices: np.ndarray, point_indices: np.ndarray, root_point_count: int) -> None:
        """Add a tree of the (n,) VERTEX records `vertices`, which have the ascending `point_indices` in the scan."""
        coordinates = np.ascontiguousarray(vertices["position"].T)
        priorities = np.random.default_rng(0).random(len(vertices), np.float32)
        new_nodes: list[OctreeNode] = []
        pending: list[tuple[int | None, np.ndarray]] = [(None, np.arange(len(vertices)))]
        while pending:
            parent, rows = pending.pop()
            cell_coordinates = coordinates.take(rows, axis=1)
            bounds = compute_bounds(cell_coordinates.T).astype(np.float64)
            capacity = root_point_count if parent is None else NODE_POINT_COUNT
            is_sampled = np.ones(len(rows), bool)
            if len(rows) > capacity * MAX_LEAF_POINT_COUNT // NODE_POINT_COUNT:
                cell_priorities = priorities[rows]
                lowest_priority = cell_priorities.min()
                is_sampled = cell_priorities <= lowest_priority + (1 - lowest_priority) * capacity / len(rows)
                octants = _compute_octants(cell_coordinates, bounds)
                node_index = len(self.nodes) + len(new_nodes)
                pending += [(node_index, child) for child in _group_rows(rows[~is_sampled], octants[~is_sampled])]
            sampled_rows = rows[is_sampled]
            file_offset = self._append_vertices(vertices.view(f"V{VERTEX.itemsize}").take(sampled_rows))
            node_point_indices = point_indices[sampled_rows].astype(np.uint32)
            new_nodes.append(OctreeNode(parent, bounds, len(rows), node_point_indices, file_offset))
        self.nodes = self.nodes + new_nodes  # readers on other threads see whole trees only

    def read_vertices(self, node: OctreeNode) -> np.ndarray:
        """Return the (node_point_count,) VERTEX records of `node`."""
        with self._file_lock:
            self._file.seek(node.file_offset)
            return np.frombuffer(self._file.read(len(node.point_indices) * VERTEX.itemsize), VERTEX)

    def read_positions(self, point_indices: np.ndarray) -> np.ndarray:
        """Return the (n, 3) float32 positions of a few points, with NaN for those that no node holds."""
        point_indices = point_indices.astype(np.uint32)
        positions = np.full((len(point_indices), 3), np.nan, np.float32)
        for node in self.nodes:
            offsets = np.searchsorted(node.point_indices, point_indices).clip(max=len(node.point_indices) - 1)
            is_in_node = node.point_indices[offsets] == point_indices
            if is_in_node.any():
                positions[is_in_node] = self.read_vertices(node)["position"][offsets[is_in_node]]
        return positions

    def _append_vertices(self, vertices: np.ndarray) -> int:
        with self._file_lock, error_context(f"scratch directory {self._scratch_directory}"):
            file_offset = self._file.seek(0, 2)
            self._file.write(vertices.tobytes())
        return file_offset


def _compute_octants(coordinates: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the (n,) uint8 octant of each column of the (3, n) `coordinates`."""
    extents = bounds[1] - bounds[0]
    octants = np.zeros(coordinates.shape[1], np.uint8)
    for axis in np.flatnonzero(extents >= MIN_SPLIT_EXTENT_RATIO * extents.max()).tolist():
        octants |= (coordinates[axis] > np.float32(bounds[:, axis].mean())).view(np.uint8) << axis
    return octants


def _group_rows(rows: np.ndarray, octants: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the `rows` of each non-empty octant, in their order."""
    boundaries = np.cumsum(np.bincount(octants))[:-1]
    groups = [group for group in np.split(rows[np.argsort(octants, kind="stable")], boundaries) if len(group)]
    # Coincident points fall into one octant at every depth, so they are halved by index.
    yield from np.array_split(groups[0], 2) if len(groups) == 1 and len(groups[0]) > 1 else groups
