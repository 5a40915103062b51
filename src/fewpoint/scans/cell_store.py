"""Points sorted into cubic cells, in memory or in scratch files, and their grouping into tiles.

A cell is as wide as a halo. Tiles are groups of occupied cells, so neither the order of the points nor the extent of
the scan costs time or memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import compute_bounds
from fewpoint.core.errors import error_context
from fewpoint.scans.tile import BLOCK_WIDTH, HALO_WIDTH, POINT_COLUMN_COUNT, Tile

MAX_TILE_POINT_COUNT = 5_500_000  # about 1 GB of working memory
MAX_TILE_WIDTH = 1 << 14  # voxels: float32 resolves a thousandth of a voxel across this width
CELL_WIDTH = HALO_WIDTH
_CELLS_PER_BLOCK = BLOCK_WIDTH // CELL_WIDTH
_HALO_OVERHEAD = 1.15  # the expected ratio of a tile's points to those of its core
_MAX_EXACT_INTEGER = 2**52  # in float64

# The records from `start` to `stop` of one chunk, which all lie in one cell.
_RUN = np.dtype(
    [("cell", "i8", 3), ("chunk", "i8"), ("start", "i8"), ("stop", "i8"), ("has_labels", "?"), ("has_own_points", "?")]
)


def make_record_type(column_count: int = POINT_COLUMN_COUNT) -> np.dtype:
    """`point` has x, y and z relative to the corner of its cell. `index` is the index in the scan."""
    return np.dtype([("point", "f4", column_count), ("label", "i4"), ("index", "i8")])


@dataclass(frozen=True)
class TileLoader:
    """Assembles one tile when called. If its chunks are files, it can be sent to another process."""

    record_type: np.dtype
    chunks: list[np.ndarray | Path]
    runs: np.ndarray  # of _RUN
    core_cells: np.ndarray  # (2, 2) the corners of the core, in cells

    def __call__(self) -> Tile:
        sizes = self.runs["stop"] - self.runs["start"]
        origin_cell = self.runs["cell"][sizes.argmax()] // _CELLS_PER_BLOCK * _CELLS_PER_BLOCK
        points = np.empty((sizes.sum(), *self.record_type["point"].shape), np.float32)
        labels = np.empty(len(points), np.int32)
        point_indices = np.empty(len(points), np.int64)
        for run, stop in zip(self.runs, np.cumsum(sizes), strict=True):
            records = self._read_run(run)
            target = slice(stop - len(records), stop)
            points[target] = records["point"]
            labels[target] = records["label"]
            point_indices[target] = records["index"]
            for axis, cell_offset in enumerate(run["cell"] - origin_cell):
                points[target, axis] += np.float32(cell_offset * CELL_WIDTH)
        core_box = (self.core_cells - origin_cell[:2]) * CELL_WIDTH
        return Tile(points, origin_cell * CELL_WIDTH, labels, point_indices, core_box)

    def _read_run(self, run: np.void) -> np.ndarray:
        chunk, start, stop = self.chunks[run["chunk"]], int(run["start"]), int(run["stop"])
        if isinstance(chunk, Path):
            return np.fromfile(chunk, self.record_type, stop - start, offset=start * self.record_type.itemsize)
        return chunk[start:stop]


class CellStore:
    """Holds records in files named `path_prefix` plus a number, or in memory if that is None."""

    def __init__(self, path_prefix: Path | None, column_count: int = POINT_COLUMN_COUNT) -> None:
        self.record_type = make_record_type(column_count)
        self._path_prefix = path_prefix
        self._chunks: list[np.ndarray | Path] = []
        self._runs = [np.empty(0, _RUN)]

    def add_records(self, records: np.ndarray, cells: np.ndarray) -> None:
        """Store `records` of `record_type`, whose (record_count, 3) cell coordinates are whole float64 values."""
        order, starts = sort_by_cell(cells)
        records = np.take(records.view(f"V{records.itemsize}"), order).view(records.dtype)  # faster as bytes
        runs = np.empty(len(starts), _RUN)
        runs["cell"] = cells[order[starts]].clip(-_MAX_EXACT_INTEGER, _MAX_EXACT_INTEGER)
        runs["chunk"] = len(self._chunks)
        runs["start"] = starts
        runs["stop"] = np.append(starts[1:], len(records))
        runs["has_labels"] = np.maximum.reduceat(records["label"], starts) >= 0
        runs["has_own_points"] = np.maximum.reduceat(records["index"], starts) >= 0
        self._runs.append(runs)
        self._chunks.append(records if self._path_prefix is None else self._write_chunk(self._path_prefix, records))

    def _write_chunk(self, path_prefix: Path, records: np.ndarray) -> Path:
        path = path_prefix.with_name(f"{path_prefix.name}-{len(self._chunks)}")
        with error_context(f"scratch directory {path.parent}"):
            path.write_bytes(records.view(np.uint8).data)
        return path

    def make_loaders(self, labelled_only: bool, record_cost: float = 1.0) -> list[TileLoader]:
        """Return tiles whose cores cover all of the scan's own points, or with `labelled_only` its labelled ones.

        `record_cost` is the working memory that a record needs, relative to a point whose features are extracted.
        """
        runs = np.concatenate(self._runs)
        is_required = runs["has_labels" if labelled_only else "has_own_points"]
        if not is_required.any():
            return []
        tiles = _partition_runs(runs, is_required, int(MAX_TILE_POINT_COUNT / record_cost))
        return [TileLoader(self.record_type, self._chunks, *tile) for tile in tiles]


def sort_by_cell(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that groups equal cells, and the start of each group in that order."""
    low, high = compute_bounds(cells)
    shape = high - low + 1
    if shape.prod() >= _MAX_EXACT_INTEGER:  # strays lie too far apart for one exact key
        order = np.lexsort(cells.T)
        return order, np.flatnonzero(np.diff(cells[order], axis=0, prepend=np.nan).any(1))
    keys = ((cells[:, 0] - low[0]) * shape[1] + cells[:, 1] - low[1]) * shape[2] + cells[:, 2] - low[2]
    order = np.argsort(keys.astype(np.uint16), kind="stable") if shape.prod() <= 1 << 16 else np.argsort(keys)
    return order, np.flatnonzero(np.diff(keys[order], prepend=-1))


def _partition_runs(
    runs: np.ndarray, is_required: np.ndarray, max_point_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Bisect the required runs at block borders until they fit a tile. Yield each tile's runs and core cells."""
    cells = runs["cell"][:, :2]
    blocks = cells[is_required] // _CELLS_PER_BLOCK
    core_cells = np.array([blocks.min(0), blocks.max(0) + 1]) * _CELLS_PER_BLOCK
    in_tile = ((cells >= core_cells[0] - 1) & (cells <= core_cells[1])).all(1)
    sizes = runs["stop"] - runs["start"]
    point_count = sizes[in_tile].sum()
    extent = core_cells[1] - core_cells[0]
    is_too_wide = extent.max() * CELL_WIDTH > MAX_TILE_WIDTH
    if extent.max() == _CELLS_PER_BLOCK or not (is_too_wide or point_count > max_point_count):
        yield runs[in_tile], core_cells
        return
    axis = extent.argmax()
    if is_too_wide:
        split_block = core_cells[:, axis].sum() // (2 * _CELLS_PER_BLOCK)
    else:
        tile_count = max(2, -(-int(point_count * _HALO_OVERHEAD) // max_point_count))
        order = np.argsort(blocks[:, axis])
        cumulative_sizes = np.cumsum(sizes[is_required][order])
        split_index = np.searchsorted(cumulative_sizes, cumulative_sizes[-1] * (tile_count // 2) / tile_count)
        split_block = max(blocks[order[split_index], axis], blocks[:, axis].min() + 1)
    is_lower = cells[:, axis] // _CELLS_PER_BLOCK < split_block
    for side in (is_lower, ~is_lower):
        yield from _partition_runs(runs[in_tile], (is_required & side)[in_tile], max_point_count)
