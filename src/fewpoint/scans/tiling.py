"""From a scan of any size to tiles in voxel units."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from fewpoint.core.parallel import make_slices, parallel_map
from fewpoint.scans import cell_store
from fewpoint.scans.cell_store import CELL_WIDTH, MAX_TILE_WIDTH, CellStore
from fewpoint.scans.chunk import COLOR, ECHOES, INTENSITY, Chunk
from fewpoint.scans.scan import Scan
from fewpoint.scans.statistics import BODY_PERCENTILES
from fewpoint.scans.tile import (
    COLOR_COLUMNS,
    ECHO_COLUMNS,
    HEIGHT_COLUMN,
    INTENSITY_COLUMN,
    POINT_COLUMN_COUNT,
    Tile,
    encode_colors,
)
from fewpoint.scans.user_fields import FieldScaling

GRID_OFFSET = 0.37  # voxels: keeps the points of a regular grid off the voxel faces
_RECORD_COST = 1.25  # tiles from a store share the memory with the scan's terrain and the previous tile's results
_EXAMPLE_RECORD_COST = 2.0  # an example's features stay in memory while those of an augmented view are extracted
TREND_LEVEL = 42.13  # the z of the terrain's trend, far from the voxel faces of every scale (binary 101010)
_SLICE_POINT_COUNT = 1 << 15  # fits the L2 cache

LoadTile = Callable[[], Tile]


class GroundOffsets(NamedTuple):
    """The (point_count,) positions of points relative to the terrain, in voxels."""

    above_trend: np.ndarray  # the trend is the ground without its detail
    above_ground: np.ndarray
    is_low_outlier: np.ndarray

    def select(self, mask: np.ndarray) -> "GroundOffsets":
        return self if mask.all() else GroundOffsets(*parallel_map(lambda values: values[mask], self))


class GroundModel(Protocol):
    @property
    def stray_ground(self) -> "GroundModel | None":
        """The model for the scan's strays, if it has any."""

    def compute_offsets(self, xyz: np.ndarray) -> GroundOffsets:
        """`xyz` is (point_count, 3), in the scan's frame."""


class TiledScan:
    """The points of a scan in voxels of `voxel_size`, with only the attributes of `attribute_groups`.

    With `ground`, z is measured from the terrain's trend. Strays and low outliers get tiles of their own, so they
    change no feature of another point. With `scratch_directory`, points wait there instead of in memory.
    Each of `field_scalings` adds a column with one of the user's fields.
    """

    def __init__(
        self,
        scan: Scan,
        voxel_size: float,
        attribute_groups: frozenset[str],
        ground: GroundModel | None = None,
        scratch_directory: Path | None = None,
        field_scalings: Sequence[FieldScaling] = (),
    ) -> None:
        self.scan = scan
        self.voxel_size = voxel_size
        self.attribute_groups = attribute_groups
        self.ground = ground
        self.field_scalings = field_scalings
        self._column_count = POINT_COLUMN_COUNT + len(field_scalings)
        self._inlier_store = CellStore(scratch_directory and scratch_directory / "inliers", self._column_count)
        self._stray_store = CellStore(scratch_directory and scratch_directory / "strays", self._column_count)
        self._whole_tile: Tile | None = None
        for chunk in chain(scan.iter_inlier_chunks(), scan.iter_halo_chunks()):
            self._add_chunk(chunk)
        for chunk in scan.iter_stray_chunks():
            self._store_chunk(chunk, _compute_offsets(ground and ground.stray_ground, chunk), self._stray_store)

    @property
    def body_bounds(self) -> np.ndarray:
        """The (2, 3) corners of nearly all the points, in the voxel grid."""
        bounds = (self.scan.statistics.body_bounds - self.scan.grid_origin) / self.voxel_size
        if self.ground:
            above_trend = self.ground.compute_offsets(self.scan.statistics.sample).above_trend
            bounds[:, 2] = np.percentile(above_trend, BODY_PERCENTILES) + TREND_LEVEL
        return bounds

    def make_loaders(self, labelled_only: bool = False) -> list[LoadTile]:
        """Return a function for each tile that loads it. With `labelled_only`, cover only the labelled points."""
        loaders: list[LoadTile] = []
        if (whole_tile := self._whole_tile) is not None:
            loaders.append(lambda: whole_tile)
        for store in (self._inlier_store, self._stray_store):
            loaders += store.make_loaders(labelled_only, _EXAMPLE_RECORD_COST if labelled_only else _RECORD_COST)
        return loaders

    def _fits_one_tile(self) -> bool:
        scan = self.scan
        if scan.is_streamed or (scan.survey and scan.survey.halo_loaders):
            return False
        width = (scan.statistics.bounds[1] - scan.grid_origin).max() / self.voxel_size
        return scan.statistics.point_count <= cell_store.MAX_TILE_POINT_COUNT and width <= MAX_TILE_WIDTH

    def _add_chunk(self, chunk: Chunk) -> None:
        offsets = _compute_offsets(self.ground, chunk)
        is_low = np.zeros(len(chunk), bool) if offsets is None else offsets.is_low_outlier
        if offsets is not None and is_low.any():
            self._store_chunk(chunk.select(is_low), offsets.select(is_low), self._stray_store)
        if not is_low.all() and self._fits_one_tile():
            self._whole_tile = self._build_whole_tile(chunk, offsets, is_low)
        else:
            self._store_chunk(chunk.select(~is_low), offsets and offsets.select(~is_low), self._inlier_store)

    def _build_whole_tile(self, chunk: Chunk, offsets: GroundOffsets | None, is_omitted: np.ndarray) -> Tile:
        points = np.empty((len(chunk), self._column_count), np.float32)
        self._write_points(chunk, offsets, np.broadcast_to(np.zeros(3), chunk.xyz.shape), points)
        labels, point_indices = chunk.labels, None
        if chunk.mask is not None or is_omitted.any():
            points = _remove_rows(points, is_omitted)
            point_indices = _remove_rows(chunk.get_point_indices(), is_omitted)
            labels = None if labels is None else _remove_rows(labels.copy(), is_omitted)
        return Tile(points, np.zeros(3, np.int64), labels, point_indices)

    def _store_chunk(self, chunk: Chunk, offsets: GroundOffsets | None, store: CellStore) -> None:
        if not len(chunk):
            return
        cells = np.array(
            [np.floor(self._to_grid(chunk, offsets, slice(None), axis) / CELL_WIDTH) for axis in range(3)]
        ).T
        records = np.empty(len(chunk), store.record_type)
        self._write_points(chunk, offsets, cells * CELL_WIDTH, records["point"])
        records["label"] = -1 if chunk.labels is None else chunk.labels
        records["index"] = chunk.get_point_indices()
        store.add_records(records, cells)

    def _to_grid(self, chunk: Chunk, offsets: GroundOffsets | None, rows: slice, axis: int) -> np.ndarray:
        if axis == 2 and offsets is not None:
            return offsets.above_trend[rows].astype(np.float64) + (TREND_LEVEL + GRID_OFFSET)
        return (chunk.xyz[rows, axis] - self.scan.grid_origin[axis]) / self.voxel_size + GRID_OFFSET

    def _write_points(
        self, chunk: Chunk, offsets: GroundOffsets | None, origins: np.ndarray, points: np.ndarray
    ) -> None:
        """Fill `points` (point_count, column_count), each relative to its own origin in the voxel grid."""
        attributes = {
            group: values for group, values in chunk.get_attributes().items() if group in self.attribute_groups
        }

        def write_slice(rows: slice) -> None:
            points[rows] = 0
            for axis in range(3):
                points[rows, axis] = self._to_grid(chunk, offsets, rows, axis) - origins[rows, axis]
            if COLOR in attributes:
                points[rows, COLOR_COLUMNS] = encode_colors(attributes[COLOR][rows])
            if INTENSITY in attributes:
                points[rows, INTENSITY_COLUMN] = self.scan.intensities.compute_ranks(attributes[INTENSITY][rows])
            if ECHOES in attributes:
                points[rows, ECHO_COLUMNS] = attributes[ECHOES][rows]
            if offsets is not None:
                points[rows, HEIGHT_COLUMN] = offsets.above_ground[rows]

        parallel_map(write_slice, make_slices(len(points), _SLICE_POINT_COUNT))
        for column, scaling in enumerate(self.field_scalings, POINT_COLUMN_COUNT):
            points[:, column] = scaling.compute_levels(chunk)


def _remove_rows(values: np.ndarray, is_removed: np.ndarray) -> np.ndarray:
    """Move the last rows into the gaps, in place, and return the shorter view. That avoids a copy of all rows."""
    kept_count = len(values) - np.count_nonzero(is_removed)
    values[np.flatnonzero(is_removed[:kept_count])] = values[kept_count:][~is_removed[kept_count:]]
    return values[:kept_count]


def _compute_offsets(ground: GroundModel | None, chunk: Chunk) -> GroundOffsets | None:
    if ground is None:
        return None
    offsets = GroundOffsets(*(np.empty(len(chunk), dtype) for dtype in (np.float32, np.float32, bool)))

    def write_slice(rows: slice) -> None:
        for target, values in zip(offsets, ground.compute_offsets(chunk.xyz[rows]), strict=True):
            target[rows] = values

    parallel_map(write_slice, make_slices(len(chunk), _SLICE_POINT_COUNT))
    return offsets


@dataclass(frozen=True)
class TileRunner:
    """Where the tiles of streamed scans wait, and the `map` that labels them: the built-in one, or a cluster's."""

    scratch_directory: Path | None = None
    map_tiles: Callable[[Callable[[LoadTile], Any], Iterable[LoadTile]], Iterable[Any]] = map

    @contextmanager
    def open_tiles(
        self,
        scan: Scan,
        voxel_size: float,
        attribute_groups: frozenset[str],
        ground: GroundModel | None = None,
        field_scalings: Sequence[FieldScaling] = (),
    ) -> Iterator[TiledScan]:
        if not scan.is_streamed:
            yield TiledScan(scan, voxel_size, attribute_groups, ground, None, field_scalings)
            return
        with tempfile.TemporaryDirectory(prefix="fewpoint-", dir=self.scratch_directory) as directory:
            yield TiledScan(scan, voxel_size, attribute_groups, ground, Path(directory), field_scalings)
