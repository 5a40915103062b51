"""Split the classes of a whole scan, and measure its objects. Both stream the scan."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.progress import track_progress
from fewpoint.instances.config import CONFIG, MethodName, SplitSettings
from fewpoint.instances.identifiers import NO_OBJECT
from fewpoint.instances.measurement import ObjectAccumulator
from fewpoint.instances.metric_scan import MetricScan
from fewpoint.instances.selection import plan_split
from fewpoint.instances.tiles import Probes, VoxelStore, find_links, number_objects, split_tile
from fewpoint.scans.point_buffer import PointBuffer, open_point_buffer
from fewpoint.scans.tiling import TileRunner
from fewpoint.terrain.model import Terrain

# From a run of a scan's points, and the index of its first point, to their (point_count,) identifiers.
ReadIdentifiers = Callable[[PointCloud, int], np.ndarray]

# Columns of the point buffer. Only the point that represents a voxel gets an object, which the others look up.
_OFFSET_COLUMN = 0  # from a point to its representative, which is in the same chunk
_PART_COLUMN = 1  # an index among the objects of all tiles, before they are joined; part 0 is no object
_COLUMN_COUNT = 2


@dataclass(frozen=True)
class ScanObjects:
    terrain: Terrain
    methods: dict[int, MethodName]  # of each class that has points
    chunk_sizes: list[int]
    buffer: PointBuffer
    part_identifiers: np.ndarray

    def read_identifiers(self, cloud: PointCloud, start: int) -> np.ndarray:
        """A ReadIdentifiers."""
        return self.read_range(start, len(cloud))

    def read_range(self, start: int, count: int) -> np.ndarray:
        """Return the (count,) uint32 identifiers of a run of whole chunks."""
        rows = self.buffer.read_rows(start, count)
        return self.part_identifiers[rows[np.arange(count) + rows[:, _OFFSET_COLUMN], _PART_COLUMN]]


class _Parts(NamedTuple):
    """The objects of one tile."""

    point_counts: np.ndarray
    sort_keys: np.ndarray  # (part_count, 4) the class code and the first cell
    probes: Probes  # with indices among the parts of all tiles


@contextmanager
def open_objects(scan: MetricScan, settings: Mapping[int, SplitSettings], runner: TileRunner) -> Iterator[ScanObjects]:
    """Split each class in `settings`. Objects are numbered from 1, by class and then from west to east."""
    terrain, samples = scan.sample_classes(list(settings))
    plans = {code: plan_split(sample, settings[code]) for code, sample in samples.items()}
    del samples
    with open_point_buffer(scan.scan, _COLUMN_COUNT, np.int32, runner.scratch_directory) as buffer:
        with ExitStack() as stack:
            directory = None
            if scan.scan.is_streamed:
                directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=runner.scratch_directory)))
            stores = {
                code: VoxelStore(plan, terrain, directory and directory / str(code)) for code, plan in plans.items()
            }
            chunk_sizes = _store_voxels(scan, stores, buffer)
            parts = _split_tiles(stores, buffer, runner if scan.scan.is_streamed else TileRunner())
        del stores
        methods = {code: plan.method for code, plan in plans.items()}
        yield ScanObjects(terrain, methods, chunk_sizes, buffer, _join_parts(parts, buffer))


def _store_voxels(scan: MetricScan, stores: Mapping[int, VoxelStore], buffer: PointBuffer) -> list[int]:
    """Fill the stores and the buffer's offsets. Return the point count of each chunk."""
    chunk_sizes = []
    for chunk in scan.iter_chunks():
        values = np.zeros((len(chunk.cloud), _COLUMN_COUNT), np.int32)
        for code, store in stores.items():
            if (is_selected := chunk.labels == code).any():
                rows = chunk.rows[is_selected]
                representatives = store.add_points(chunk.xyz[is_selected], chunk.start + rows)
                values[rows, _OFFSET_COLUMN] = representatives - chunk.start - rows
            if store.plan.needs_support:
                store.add_support(chunk.xyz[~np.isin(chunk.labels, list(stores))])
        buffer.write_rows(slice(chunk.start, chunk.start + len(values)), values)
        chunk_sizes.append(len(values))
    return chunk_sizes


def _split_tiles(stores: Mapping[int, VoxelStore], buffer: PointBuffer, runner: TileRunner) -> list[_Parts]:
    """Write the part of each representative point to the buffer."""
    no_probes = np.empty(0, np.int64)
    parts = [_Parts(np.zeros(1), np.zeros((1, 4)), Probes(no_probes, no_probes, no_probes))]
    part_count = 1
    for code, store in stores.items():
        loaders = store.make_loaders()
        for tile in track_progress(runner.map_tiles(partial(split_tile, store.plan), loaders), "Tiles", len(loaders)):
            values = np.zeros((len(tile.objects), _COLUMN_COUNT), np.int32)
            values[:, _PART_COLUMN] = part_count + tile.objects
            buffer.write_rows(tile.point_indices, values)
            sort_keys = np.insert(tile.first_cells, 0, code, axis=1)
            probes = tile.probes._replace(objects=part_count + tile.probes.objects)
            parts.append(_Parts(tile.point_counts, sort_keys, probes))
            part_count += len(sort_keys)
    return parts


def _join_parts(parts: list[_Parts], buffer: PointBuffer) -> np.ndarray:
    """Return the identifier of each part."""
    links = [np.empty((0, 2), np.int64)]
    for probes in (tile.probes for tile in parts if len(tile.probes.objects)):
        owners = [buffer.read_rows(index, 1)[0, _PART_COLUMN] for index in probes.point_indices]
        links.append(find_links(probes, np.array(owners)))
    point_counts = np.concatenate([tile.point_counts for tile in parts])
    sort_keys = np.concatenate([tile.sort_keys for tile in parts])
    return number_objects(np.concatenate(links), point_counts, sort_keys, CONFIG.min_point_count)


def measure_objects(scan: MetricScan, terrain: Terrain, read_identifiers: ReadIdentifiers) -> np.ndarray:
    """Return a measurement.OBJECT_RECORD for each object."""
    accumulator = ObjectAccumulator(terrain, scan.to_meters)
    for chunk in scan.iter_chunks():
        identifiers = read_identifiers(chunk.cloud, chunk.start)[chunk.rows].astype(np.int64)
        in_object = identifiers != NO_OBJECT
        rows = chunk.rows[in_object]
        accumulator.add_points(
            chunk.cloud.xyz[rows], identifiers[in_object], chunk.labels[in_object], chunk.start + rows
        )
    return accumulator.compute_table()
