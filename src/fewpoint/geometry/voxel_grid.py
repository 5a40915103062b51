"""Voxel grids at doubling sizes, with their adjacency, from one sort.

Voxels are in Morton order, so the descendants of a voxel are contiguous, and its neighbors are children of its parent's
neighbors. No tree or hash table is needed, and time and memory depend on the point count, not on the extent.

A Morton key is an int64 that interleaves three 21-bit coordinates, with x in the lowest bit. Its low 3 bits are the
voxel's octant within its parent. A direction indexes a 3 × 3 × 3 block: (dx + 1) + 3 (dy + 1) + 9 (dz + 1).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.core.parallel import parallel_map, run_in_chunks

COORDINATE_BITS = 21
MAX_GRID_COORDINATE = 1 << (COORDINATE_BITS - 1)
OCTANT_BITS = 3
CHILD_COUNT = 1 << OCTANT_BITS
OCTANT_MASK = CHILD_COUNT - 1
DIRECTION_COUNT = 27
CENTER_DIRECTION = 13
NO_NEIGHBOR = -1

_MIN_PACKED_SORT_COUNT = 1 << 14
_PARENT_DIRECTION, _TARGET_OCTANT = range(2)  # the last axis of `_NEIGHBOR_TABLE`

AxisScale = float | tuple[float, float, float]


@inline_kernel
def _encode_coordinate(coordinate: float) -> np.int64:
    """Floor and clip `coordinate`, shift it to be non-negative, and move its bit i to bit 3i."""
    clipped = min(max(coordinate, -MAX_GRID_COORDINATE), MAX_GRID_COORDINATE - 1)
    bits = np.int64(np.floor(clipped)) + MAX_GRID_COORDINATE
    # Each step halves the groups of adjacent bits: 16, 8, 4, 2, 1.
    bits = (bits | bits << 32) & 0x1F00000000FFFF
    bits = (bits | bits << 16) & 0x1F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249


@kernel
def _encode_positions(start: int, stop: int, rows: np.ndarray, scale: np.ndarray, keys: np.ndarray) -> None:
    for i in range(start, stop):
        x, y, z = rows[i, 0] * scale[0], rows[i, 1] * scale[1], rows[i, 2] * scale[2]
        keys[i] = _encode_coordinate(x) | _encode_coordinate(y) << 1 | _encode_coordinate(z) << 2


def compute_morton_keys(rows: np.ndarray, scale: AxisScale = 1.0) -> np.ndarray:
    """Return the (row_count,) Morton keys of floor(rows[:, :3] × scale), clipped to ±`MAX_GRID_COORDINATE`."""
    keys = np.empty(len(rows), np.int64)
    rows = np.ascontiguousarray(rows, np.float32)
    run_in_chunks(_encode_positions, len(rows), rows, np.full(3, scale), keys, step=1 << 18)
    return keys


def _argsort_keys(keys: np.ndarray) -> np.ndarray:
    """Return the int32 order of `keys`. If a key and its index fit into one integer, a plain sort is much faster."""
    index_bits = len(keys).bit_length()
    if len(keys) < _MIN_PACKED_SORT_COUNT or int(np.ptp(keys)).bit_length() + index_bits > 64:
        return np.argsort(keys).astype(np.int32)
    packed = (keys - keys.min()).view(np.uint64)
    packed <<= np.uint64(index_bits)
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.partition(len(keys) // 2)
    parallel_map(np.ndarray.sort, np.split(packed, [len(keys) // 2]))
    return packed.astype(np.int32) & ((1 << index_bits) - 1)


@kernel
def _group_equal_keys(keys: np.ndarray, order: np.ndarray, offsets: np.ndarray, voxel_index: np.ndarray) -> int:
    """Fill `offsets` and `voxel_index` from the runs of equal keys in keys[order]. Return the number of runs."""
    voxel_count = 0
    previous_key = -1
    for i in range(len(order)):
        key = keys[order[i]]
        offsets[voxel_count] = i  # overwritten unless a run starts here, which avoids a branch
        voxel_count += key != previous_key
        voxel_index[order[i]] = voxel_count - 1
        previous_key = key
    offsets[voxel_count] = len(order)
    return voxel_count


@kernel
def _average_members(
    start: int, stop: int, rows: np.ndarray, order: np.ndarray, offsets: np.ndarray, means: np.ndarray
) -> None:
    for voxel in range(start, stop):
        inverse_count = 1.0 / (offsets[voxel + 1] - offsets[voxel])
        for column in range(rows.shape[1]):
            total = 0.0
            for i in range(offsets[voxel], offsets[voxel + 1]):
                total += rows[order[i], column]
            means[voxel, column] = total * inverse_count


def _build_neighbor_table() -> np.ndarray:
    """Return (octant, direction, 2) uint8: the direction of the neighbor's parent, and the neighbor's octant."""
    binary_digits, ternary_digits = 2 ** np.arange(3), 3 ** np.arange(3)
    positions = np.arange(CHILD_COUNT)[:, None, None] // binary_digits % 2
    steps = np.arange(DIRECTION_COUNT)[:, None] // ternary_digits % 3 - 1
    parent_steps, target_positions = np.divmod(positions + steps, 2)
    return np.stack([(parent_steps + 1) @ ternary_digits, target_positions @ binary_digits], -1).astype(np.uint8)


_NEIGHBOR_TABLE = _build_neighbor_table()


@kernel
def _find_adjacent_voxels(
    start: int,
    stop: int,
    keys: np.ndarray,
    child_offsets: np.ndarray,
    parent_neighbors: np.ndarray,
    neighbor_table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (voxel_count, DIRECTION_COUNT) for the children of the parent voxels in start..stop."""
    candidates = np.empty(DIRECTION_COUNT * CHILD_COUNT, np.int32)  # indexed by parent direction, then by octant
    for parent in range(start, stop):
        for slot in range(DIRECTION_COUNT * CHILD_COUNT):
            candidates[slot] = NO_NEIGHBOR
        for direction in range(DIRECTION_COUNT):
            adjacent = parent_neighbors[parent, direction]
            if adjacent >= 0:
                for child in range(child_offsets[adjacent], child_offsets[adjacent + 1]):
                    candidates[direction * CHILD_COUNT + (keys[child] & OCTANT_MASK)] = child
        for child in range(child_offsets[parent], child_offsets[parent + 1]):
            octant = keys[child] & OCTANT_MASK
            for direction in range(DIRECTION_COUNT):
                parent_direction = neighbor_table[octant, direction, _PARENT_DIRECTION]
                target_octant = neighbor_table[octant, direction, _TARGET_OCTANT]
                out[child, direction] = candidates[parent_direction * CHILD_COUNT + target_octant]


@dataclass(frozen=True)
class VoxelGrid:
    """The occupied voxels of one size. Their members are points, or the voxels of half that size."""

    keys: np.ndarray  # (voxel_count,) int64 Morton keys, ascending
    means: np.ndarray  # (voxel_count, column_count) float32: the members' mean x, y, z and further columns
    offsets: np.ndarray  # (voxel_count + 1,) int32: voxel i has the members order[offsets[i] : offsets[i + 1]]
    order: np.ndarray  # (member_count,) int32 member indices, sorted by voxel
    voxel_index: np.ndarray  # (member_count,) int32: the voxel of each member

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def from_points(cls, rows: np.ndarray, scale: AxisScale = 1.0) -> "VoxelGrid":
        """Average `rows`, which start with x, y and z, in voxels of size 1 / `scale`. A scale of 0 ignores an axis."""
        keys = compute_morton_keys(rows, scale)
        return cls._from_keys(keys, _argsort_keys(keys), np.ascontiguousarray(rows, np.float32))

    @classmethod
    def _from_keys(cls, keys: np.ndarray, order: np.ndarray, rows: np.ndarray) -> "VoxelGrid":
        """Group `rows` by `keys`, which `order` sorts."""
        offsets = np.empty(len(keys) + 1, np.int32)
        voxel_index = np.empty(len(keys), np.int32)
        voxel_count = _group_equal_keys(keys, order, offsets, voxel_index)
        offsets = offsets[: voxel_count + 1]
        means = np.empty((voxel_count, rows.shape[1]), np.float32)
        run_in_chunks(_average_members, voxel_count, rows, order, offsets, means, step=1 << 16)
        return cls(keys[order[offsets[:-1]]], means, offsets, order, voxel_index)

    @cached_property
    def parent_grid(self) -> "VoxelGrid":
        """The grid of twice the voxel size. Each child has equal weight in the means, whatever its point count."""
        return self._from_keys(self.keys >> OCTANT_BITS, np.arange(len(self), dtype=np.int32), self.means)

    @cached_property
    def neighbor_indices(self) -> np.ndarray:
        """(voxel_count, DIRECTION_COUNT) int32: the adjacent voxel in each direction, or `NO_NEIGHBOR`."""
        out = np.empty((len(self), DIRECTION_COUNT), np.int32)
        if len(self) <= 1:
            out[:] = NO_NEIGHBOR
            out[:, CENTER_DIRECTION] = 0
        else:
            parents = self.parent_grid
            arguments = self.keys, parents.offsets, parents.neighbor_indices, _NEIGHBOR_TABLE, out
            run_in_chunks(_find_adjacent_voxels, len(parents), *arguments)
        return out

    def get_ancestor_offsets(self, level_count: int) -> np.ndarray:
        """Return the (ancestor_count + 1,) bounds of the runs of voxels that share an ancestor `level_count` up."""
        if level_count == 0:
            return np.arange(len(self) + 1)
        return self.parent_grid.offsets[self.parent_grid.get_ancestor_offsets(level_count - 1)]

    def build_pyramid(self, level_count: int) -> list["VoxelGrid"]:
        """Return this grid and the next coarser ones, `level_count` in all."""
        return [self, *self.parent_grid.build_pyramid(level_count - 1)] if level_count else []
