"""Writing COPC 1.0 (copc.io): LAZ 1.4 in which each compressed chunk is a node of an octree."""

import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import laspy
import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.io.field_rules import FieldRules
from fewpoint.io.formats import las_writer, laz
from fewpoint.io.formats.copc_octree import Node, NodeKey, Octree, RecordQueue, to_opaque_records
from fewpoint.io.formats.las_container import (
    COPC_USER_ID,
    EVLR_HEADER,
    HEADER_SIZES,
    VLR_HEADER,
    Container,
    RecordKey,
    get_record_key,
    make_evlr,
    make_vlr,
)
from fewpoint.io.formats.las_upgrade import (
    UPGRADED_POINT_FORMATS,
    convert_crs_to_wkt,
    upgrade_container,
    upgrade_records,
)
from fewpoint.io.formats.las_writer import EncodedFile, HeaderStatistics
from fewpoint.io.output_schema import OutputSchema

INFO_RECORD = RecordKey(COPC_USER_ID, 1)
HIERARCHY_RECORD = RecordKey(COPC_USER_ID, 1000)
INFO = struct.Struct("<3d2d2Q2d88x")
HIERARCHY_ENTRY = np.dtype([("key", "<i4", 4), ("offset", "<u8"), ("byte_count", "<i4"), ("point_count", "<i4")])


class CopcInfo(NamedTuple):
    """The fields of the info record."""

    center_x: float
    center_y: float
    center_z: float
    half_size: float
    spacing: float  # between the points of the root node
    hierarchy_offset: int = 0
    hierarchy_size: int = 0
    min_gps_time: float = 0.0
    max_gps_time: float = 0.0


def get_field_rules(cloud: PointCloud) -> FieldRules:
    rules = las_writer.get_field_rules(cloud)
    losses = [loss for loss in rules.losses if loss != las_writer.COPC_INDEX_LOSS]
    records = las_writer.get_source_records(cloud)
    if records is None or records.has_stale_header or not records.metadata.container.get_payload(INFO_RECORD):
        losses.append("the order of the points, which COPC sorts into an octree")
    if records:
        header = records.metadata.container.parse_header()
        if header.point_format in laz.WAVEFORM_POINT_FORMATS:
            losses.append("waveforms")
        if header.has_fields_of(5) and header.fields["time_offset"]:
            losses.append("the header's GPS time offset")
        if convert_crs_to_wkt(records.metadata.container) is None:
            losses.append("this coordinate system as WKT, so its GeoTIFF keys stay, which some COPC readers ignore")
    return replace(rules, losses=tuple(losses), sidecar_path=None)


def _read_source_entries(container: Container) -> np.ndarray | None:
    """Return the hierarchy entries of a COPC source in the order of their chunks, if they cover all its points."""
    pages = [record[EVLR_HEADER.size :] for record in container.evlrs if get_record_key(record) == HIERARCHY_RECORD]
    payload = b"".join(pages) or container.get_payload(HIERARCHY_RECORD)
    if len(container.get_payload(INFO_RECORD)) != INFO.size or len(payload) % HIERARCHY_ENTRY.itemsize:
        return None
    entries = np.frombuffer(payload, HIERARCHY_ENTRY)
    entries = entries[entries["point_count"] > 0]
    is_complete = entries["point_count"].sum() == container.parse_header().point_count
    return entries[np.argsort(entries["offset"])] if is_complete else None


def _split_into_source_nodes(blocks: Iterator[np.ndarray], entries: np.ndarray) -> Iterator[Node]:
    pending = next(blocks)
    for key, point_count in zip(entries["key"].tolist(), entries["point_count"].tolist(), strict=True):
        while len(pending) < point_count:
            pending = np.concatenate([pending, next(blocks)])
        yield Node(NodeKey(*key), pending[:point_count])
        pending = pending[point_count:]
    next(blocks, None)  # lets the source finish


def _build_octree(
    blocks: Iterator[np.ndarray], encoded: EncodedFile, statistics: HeaderStatistics, scratch_directory: Path
) -> tuple[CopcInfo, Iterator[Node]]:
    """Consume `blocks`, which completes `statistics`. The root is the smallest cube around the points."""
    queue = RecordQueue(scratch_directory)
    for block in blocks:
        queue.append(block)
    header = encoded.metadata.header
    corners = np.array(statistics.bounds or [header.offsets])
    low, high = corners.min(axis=0), corners.max(axis=0)
    half_size = float((high - low).max() / 2 + np.abs(header.scales).max())  # no point lies on an upper face
    octree = Octree((low + high) / 2, half_size, header.scales, header.offsets)
    gps_times = statistics.gps_times or [0.0]
    x, y, z = octree.center.tolist()
    info = CopcInfo(x, y, z, half_size, octree.spacing)
    return info._replace(min_gps_time=min(gps_times), max_gps_time=max(gps_times)), octree.iter_nodes(queue)


def _make_hierarchy(keys: list[NodeKey], chunks: list[laz.Chunk], first_offset: int) -> bytes:
    """Return one page. Readers descend from the root, so an ancestor without points gets an empty entry."""
    entries = {NodeKey(0, 0, 0, 0): (0, 0, 0)}
    offset = first_offset
    for key, chunk in zip(keys, chunks, strict=False):  # an empty file may have one empty chunk
        for shift in range(1, key.level):
            entries.setdefault(NodeKey(key.level - shift, *(value >> shift for value in key[1:])), (0, 0, 0))
        entries[key] = (offset, chunk.byte_count, chunk.point_count)
        offset += chunk.byte_count
    return np.array([(key, *entries[key]) for key in sorted(entries)], HIERARCHY_ENTRY).tobytes()


def write_chunks(file: BinaryIO, chunks: Iterable[PointCloud], schema: OutputSchema) -> None:
    """Write one cloud, or all the chunks of one LAS file. A COPC source keeps its octree, and so its point order."""
    encoded = las_writer.encode_file(chunks, schema, counts_points=True)
    statistics, source = encoded.statistics, encoded.metadata.container
    assert statistics is not None
    point_format = source.parse_header().point_format
    record_size = laspy.PointFormat(UPGRADED_POINT_FORMATS[point_format]).size + encoded.extra_byte_count
    blocks = (
        to_opaque_records(upgrade_records(buffer, point_format, encoded.extra_byte_count), record_size)
        for buffer in encoded.buffers
    )
    source_entries = None if encoded.has_stale_header else _read_source_entries(source)
    if source_entries is None:
        info, nodes = _build_octree(blocks, encoded, statistics, schema.path.parent)
    else:
        info = CopcInfo(*INFO.unpack(source.get_payload(INFO_RECORD)))
        nodes = _split_into_source_nodes(blocks, source_entries)

    container = upgrade_container(encoded.container)
    container = replace(container, vlrs=(make_vlr(INFO_RECORD, INFO.pack(*info)), *container.vlrs))
    keys: list[NodeKey] = []

    def iter_buffers() -> Iterator[np.ndarray]:
        for key, records in nodes:
            keys.append(key)
            yield records.view(np.uint8)

    first_offset, table = laz.write_variable_chunks(
        file, container, iter_buffers(), record_size, encoded.extra_byte_count
    )
    hierarchy = _make_hierarchy(keys, table, first_offset)
    info = info._replace(hierarchy_offset=file.seek(0, io.SEEK_END) + EVLR_HEADER.size, hierarchy_size=len(hierarchy))
    container = replace(container, evlrs=(make_evlr(HIERARCHY_RECORD, hierarchy), *container.evlrs))
    las_writer.finish_file(file, container, statistics)
    file.seek(HEADER_SIZES[4] + VLR_HEADER.size)
    file.write(INFO.pack(*info))
