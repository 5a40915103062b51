"""An octree over point records of any number. Each node keeps an even sample of its cube, and passes the rest on.

Records wait in temporary files while they exceed MAX_BUFFERED_BYTES, so memory does not grow with the point count.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

GRID_BITS = 7
GRID_SIDE = 1 << GRID_BITS  # a node keeps one point in each cell of this grid over its cube
MAX_LEAF_POINT_COUNT = 100_000
MAX_LEVEL = 30  # node coordinates are int32; only coincident points reach it
MAX_BUFFERED_BYTES = 1 << 25  # for each of the up to eight children on each level
_CHILD_COUNT = 8
_NO_POINT = -1


class NodeKey(NamedTuple):
    """A cube among the 2**level along each axis."""

    level: int
    x: int
    y: int
    z: int

    def get_child(self, octant: int) -> "NodeKey":
        """The bits of `octant` select the upper half of x, y and z, from the least significant."""
        return NodeKey(
            self.level + 1, 2 * self.x + (octant & 1), 2 * self.y + (octant >> 1 & 1), 2 * self.z + (octant >> 2)
        )


class Node(NamedTuple):
    key: NodeKey
    records: np.ndarray


def to_opaque_records(buffer: np.ndarray, record_size: int) -> np.ndarray:
    """View a flat uint8 array as (point_count,) records without fields, which NumPy copies fastest."""
    return buffer.view(f"V{record_size}")


def get_raw_coordinates(records: np.ndarray) -> np.ndarray:
    """Return a (point_count, 3) int32 view of X, Y and Z, with which every LAS point record starts."""
    view_type = np.dtype({"names": ["xyz"], "formats": [("<i4", 3)], "itemsize": records.itemsize})
    return records.view(view_type)["xyz"]


class RecordQueue:
    """Records that are appended, and then consumed once, in the same order."""

    def __init__(self, scratch_directory: Path) -> None:
        self.scratch_directory = scratch_directory
        self.point_count = 0
        self._blocks: list[np.ndarray] = []
        self._file: BinaryIO | None = None
        self._record_type = np.dtype("u1")

    def append(self, records: np.ndarray) -> None:
        self.point_count += len(records)
        self._record_type = records.dtype
        self._blocks.append(records)
        if self.point_count * records.itemsize > MAX_BUFFERED_BYTES:
            self._file = self._file or tempfile.TemporaryFile(dir=self.scratch_directory)  # noqa: SIM115
            self._file.writelines(block.view(np.uint8).data for block in self._blocks)
            self._blocks = []

    def consume_blocks(self) -> Iterator[np.ndarray]:
        while self._blocks:
            yield self._blocks.pop(0)
        if self._file:
            block_size = max(1, MAX_BUFFERED_BYTES // self._record_type.itemsize) * self._record_type.itemsize
            with self._file as file:
                file.seek(0)
                while data := file.read(block_size):
                    yield np.frombuffer(data, self._record_type)


@dataclass(frozen=True)
class Octree:
    """The root cube, and the scales and offsets that convert raw coordinates to its unit. Arrays are (3,)."""

    center: np.ndarray
    half_size: float
    scales: np.ndarray
    offsets: np.ndarray

    @property
    def spacing(self) -> float:
        """The distance between the points of the root node."""
        return 2 * self.half_size / GRID_SIDE

    def iter_nodes(self, queue: RecordQueue, key: NodeKey = NodeKey(0, 0, 0, 0)) -> Iterator[Node]:  # noqa: B008
        """Consume the records of the cube `key`, and yield its nodes, each before its descendants."""
        if not queue.point_count:
            return
        if queue.point_count <= MAX_LEAF_POINT_COUNT or key.level == MAX_LEVEL:
            yield Node(key, np.concatenate(list(queue.consume_blocks())))
            return
        children = [RecordQueue(queue.scratch_directory) for _ in range(_CHILD_COUNT)]
        yield Node(key, self._sample_and_distribute(queue, key, children))
        for octant, child in enumerate(children):
            yield from self.iter_nodes(child, key.get_child(octant))

    def _sample_and_distribute(self, queue: RecordQueue, key: NodeKey, children: list[RecordQueue]) -> np.ndarray:
        """Return the first record of each grid cell, and append the others to the queues of their octants."""
        is_cell_free = np.ones(GRID_SIDE**3, bool)
        samples = []
        for records in queue.consume_blocks():
            x, y, z = self._compute_cells(records, key)
            cells = (z << GRID_BITS | y) << GRID_BITS | x
            candidates = np.flatnonzero(is_cell_free[cells])
            sampled = np.sort(candidates[np.unique(cells[candidates], return_index=True)[1]])
            is_cell_free[cells[sampled]] = False
            samples.append(records[sampled])
            octants = (x >> GRID_BITS - 1) | (y >> GRID_BITS - 1) << 1 | (z >> GRID_BITS - 1) << 2
            octants[sampled] = _NO_POINT
            for octant, child in enumerate(children):
                child.append(records[np.flatnonzero(octants == octant)])
        return np.concatenate(samples)

    def _compute_cells(self, records: np.ndarray, key: NodeKey) -> Iterator[np.ndarray]:
        """Yield the (point_count,) int32 cell coordinates along each axis, in 0..GRID_SIDE - 1."""
        node_size = 2 * self.half_size / 2**key.level
        corner = self.center - self.half_size + node_size * np.array(key[1:])
        for axis, raw_values in enumerate(get_raw_coordinates(records).T):
            local_values = raw_values * self.scales[axis] + (self.offsets[axis] - corner[axis])
            yield (local_values * (GRID_SIDE / node_size)).clip(0, GRID_SIDE - 1).astype(np.int32)
