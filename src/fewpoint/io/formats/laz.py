"""Compression and decompression of LAZ point data, and the point count that the compressed data implies."""

import bisect
import io
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import laszip
import lazrs
import numpy as np

from fewpoint.core.batching import iter_batches
from fewpoint.core.errors import FewpointError
from fewpoint.io.formats.las_container import LASZIP_RECORD, Container
from fewpoint.io.row_count import make_count_error
from fewpoint.io.threads import prepare_lazrs_thread_pool

WAVEFORM_POINT_FORMATS = (4, 5, 9, 10)  # lazrs alters their waveform fields, and LASzip does not
UNCHUNKED_COMPRESSOR = 1  # written by LASzip 1.2; lazrs panics on it
LAYERED_COMPRESSOR = 3  # for point formats 6 to 10; each chunk stores its point count after its first point
MAX_POINTS_PER_BYTE = 100  # a bound for data without a chunk table
MAX_PROBED_POINT_COUNT = 5_000_000
MAX_EMPTY_DATA_SIZE = 32  # bytes: a table offset and an empty chunk table
CHUNKS_PER_BATCH = 32  # variable-size chunks that are compressed in parallel

TABLE_OFFSET = struct.Struct("<q")
TABLE_HEADER = struct.Struct("<II")  # version, chunk count
DEFERRED_TABLE_OFFSET = -1  # the writer could not seek, and stored the offset in the file's last 8 bytes
MIN_CHUNK_SIZE = 20  # bytes: the first point of a chunk is not compressed

ITEM_COUNT_OFFSET = 32  # in the LASzip record
ITEMS_OFFSET = 34
ITEM = struct.Struct("<HHH")
LEGACY_WAVEFORM_ITEM = 9
LAYER_COUNTS = {10: 9, 11: 1, 12: 2, 13: 1}  # by item type: point, RGB, RGB and NIR, waveform. Extra bytes: 1 per byte


class Item(NamedTuple):
    """A group of fields in a point record that is compressed together."""

    type_code: int
    size: int
    version: int


class Chunk(NamedTuple):
    point_count: int  # the nominal count, if chunks have a fixed size
    byte_count: int


def _get_compressor_type(container: Container) -> int:
    settings = container.get_payload(LASZIP_RECORD)
    if not settings:
        raise FewpointError("the header declares compressed points, but the file has no LASzip record.")
    return settings[0]


def _parse_items(container: Container) -> list[Item]:
    payload = container.get_payload(LASZIP_RECORD)
    item_count = int.from_bytes(payload[ITEM_COUNT_OFFSET:ITEMS_OFFSET], "little")
    return [Item(*ITEM.unpack_from(payload, ITEMS_OFFSET + index * ITEM.size)) for index in range(item_count)]


def _needs_laszip(container: Container) -> bool:
    if any(item.type_code == LEGACY_WAVEFORM_ITEM and item.version > 1 for item in _parse_items(container)):
        return False  # only lazrs writes and reads this version
    is_unchunked = _get_compressor_type(container) == UNCHUNKED_COMPRESSOR
    return is_unchunked or container.parse_header().point_format in WAVEFORM_POINT_FORMATS


def _read_chunk_table(file: BinaryIO, data_offset: int, settings: lazrs.LazVlr) -> list[Chunk] | None:
    """Return the chunks, or None if the table is missing or invalid. Sizes are checked before lazrs allocates."""
    file_size = file.seek(0, io.SEEK_END)
    if file_size < data_offset + TABLE_OFFSET.size:
        return None
    file.seek(data_offset)
    (table_offset,) = TABLE_OFFSET.unpack(file.read(TABLE_OFFSET.size))
    if table_offset == DEFERRED_TABLE_OFFSET:
        file.seek(-TABLE_OFFSET.size, io.SEEK_END)
        (table_offset,) = TABLE_OFFSET.unpack(file.read(TABLE_OFFSET.size))
    if not data_offset < table_offset <= file_size - TABLE_HEADER.size:
        return None
    file.seek(table_offset)
    _, chunk_count = TABLE_HEADER.unpack(file.read(TABLE_HEADER.size))
    if chunk_count * MIN_CHUNK_SIZE > file_size:
        return None
    file.seek(data_offset)
    chunks = [Chunk(*entry) for entry in lazrs.read_chunk_table(file, settings)]
    return chunks if sum(chunk.byte_count for chunk in chunks) <= table_offset - data_offset else None


def _count_layered_chunks(file: BinaryIO, container: Container, chunks: list[Chunk]) -> int:
    """Sum the counts that the chunks store, and check their layer sizes, which the decompressor allocates blindly."""
    fields = container.parse_header().fields
    record_size = int(fields["record_size"])
    layer_count = sum(LAYER_COUNTS.get(item.type_code, item.size) for item in _parse_items(container))
    chunk_header = struct.Struct(f"<{record_size}xI{layer_count}I")  # first point, point count, layer sizes
    chunk_offset = int(fields["point_data_offset"]) + TABLE_OFFSET.size
    total_count = 0
    for chunk in chunks:
        if chunk.point_count and chunk.byte_count >= chunk_header.size:  # some writers end with an empty chunk
            file.seek(chunk_offset)
            point_count, *layer_sizes = chunk_header.unpack(file.read(chunk_header.size))
            if point_count > chunk.point_count or chunk_header.size + sum(layer_sizes) > chunk.byte_count:
                raise FewpointError(f"the compressed chunk at byte {chunk_offset:,} is corrupt.")
            total_count += point_count
        chunk_offset += chunk.byte_count
    return total_count


def _can_decode(chunk_data: bytes, settings: lazrs.LazVlr, point_count: int) -> bool:
    data_size = TABLE_OFFSET.size + len(chunk_data)
    stream = io.BytesIO(TABLE_OFFSET.pack(data_size) + chunk_data + bytes(MAX_EMPTY_DATA_SIZE))
    decompressor = lazrs.LasZipDecompressor(stream, settings.record_data())
    stream.truncate(data_size)  # the constructor needs a chunk table, but the decoder must not read it as points
    try:
        decompressor.decompress_many(np.empty(point_count * settings.item_size(), np.uint8))
    except lazrs.LazrsError:
        return False
    return True


def _count_pointwise_chunk(chunk_data: bytes, settings: lazrs.LazVlr, declared_count: int) -> int | None:
    """Return the point count of a chunk that does not store it, or None if it is ambiguous.

    The arithmetic decoder consumes a chunk's last byte only when it approaches the last point. If `declared_count`
    points can be decoded without that byte, the chunk therefore has more.
    """

    def needs_last_byte(point_count: int) -> bool:
        return not _can_decode(chunk_data[:-1], settings, point_count)

    if declared_count > 0 and needs_last_byte(declared_count):
        return declared_count
    max_count = min(settings.chunk_size(), MAX_PROBED_POINT_COUNT)
    point_count = bisect.bisect_left(range(max_count), True, max(declared_count, 1), key=needs_last_byte)
    is_ambiguous = point_count < settings.chunk_size() and _can_decode(chunk_data, settings, point_count + 1)
    return None if is_ambiguous or not _can_decode(chunk_data, settings, point_count) else point_count


def _count_fixed_size_chunks(file: BinaryIO, container: Container, settings: lazrs.LazVlr, chunks: list[Chunk]) -> int:
    """Count the points of formats 0 to 5, where every chunk but the last has the nominal point count."""
    header = container.parse_header()
    declared_count = header.point_count
    *full_chunks, last_chunk = chunks
    full_count = len(full_chunks) * settings.chunk_size()
    full_size = sum(chunk.byte_count for chunk in full_chunks)
    file.seek(int(header.fields["point_data_offset"]) + TABLE_OFFSET.size + full_size)
    chunk_data = file.read(last_chunk.byte_count)
    if len(chunk_data) < settings.item_size():  # some writers end with an empty chunk
        return full_count
    remaining_count = declared_count - full_count
    if remaining_count > settings.chunk_size():
        raise make_count_error(declared_count, "fewer")
    if remaining_count > MAX_PROBED_POINT_COUNT:
        return declared_count
    last_count = _count_pointwise_chunk(chunk_data, settings, remaining_count)
    if last_count is None:
        raise make_count_error(declared_count, "more")
    return full_count + last_count


def count_points(file: BinaryIO, container: Container) -> int:
    """Return the number of points in the compressed data, which may differ from the header's."""
    header = container.parse_header()
    declared_count = header.point_count
    data_offset = int(header.fields["point_data_offset"])
    record_size = int(header.fields["record_size"])
    data_size = container.point_data_end - data_offset
    if not declared_count and data_size <= MAX_EMPTY_DATA_SIZE:
        return 0
    compressor_type = _get_compressor_type(container)
    if compressor_type == UNCHUNKED_COMPRESSOR:
        if not 0 < declared_count <= MAX_POINTS_PER_BYTE * data_size:
            raise make_count_error(declared_count, f"{data_size:,} compressed bytes")
        return declared_count

    settings = lazrs.LazVlr(container.get_payload(LASZIP_RECORD))
    if settings.item_size() != record_size:
        raise FewpointError(f"expected a LASzip record for {record_size}-byte points, got {settings.item_size()}.")
    chunks = _read_chunk_table(file, data_offset, settings)
    if chunks is None:
        raise make_count_error(declared_count, "no valid chunk table")
    if compressor_type == LAYERED_COMPRESSOR:
        return _count_layered_chunks(file, container, chunks)
    if settings.uses_variable_size_chunks():  # also where the LASzip record gives a chunk size of 0
        return sum(chunk.point_count for chunk in chunks)
    return _count_fixed_size_chunks(file, container, settings, chunks) if chunks else 0


def open_decompressor(file: BinaryIO, container: Container, point_count: int) -> Callable[[np.ndarray], None]:
    """Return a function that fills a uint8 buffer with the next point records."""
    if _needs_laszip(container):
        file.seek(0)
        return laszip.LasUnZipper(file).decompress_into
    settings = lazrs.LazVlr(container.get_payload(LASZIP_RECORD))
    file.seek(int(container.parse_header().fields["point_data_offset"]))
    # The parallel decompressor allocates a buffer of the nominal chunk size, however few points there are.
    has_several_chunks = settings.uses_variable_size_chunks() or point_count > settings.chunk_size()
    is_parallel = prepare_lazrs_thread_pool() and has_several_chunks
    decompressor_type = lazrs.ParLasZipDecompressor if is_parallel else lazrs.LasZipDecompressor
    return decompressor_type(file, settings.record_data()).decompress_many


def write_compressed(
    file: BinaryIO, container: Container, buffers: Iterable[np.ndarray], record_size: int, extra_byte_count: int
) -> None:
    """Write the container's prefix, and then the uint8 `buffers` of point records, compressed."""
    point_format = container.parse_header().point_format
    with _translate_write_errors():
        if point_format in WAVEFORM_POINT_FORMATS:
            compressor = laszip.LasZipper(file, container.serialize_prefix(record_size, is_compressed=False))
            compress = compressor.compress
        else:
            settings = lazrs.LazVlr.new_for_compression(point_format, extra_byte_count)
            container = container.with_vlr(LASZIP_RECORD, bytes(settings.record_data()))
            file.write(container.serialize_prefix(record_size, is_compressed=True))
            compressor_type = lazrs.ParLasZipCompressor if prepare_lazrs_thread_pool() else lazrs.LasZipCompressor
            compressor = compressor_type(file, settings)
            compress = compressor.compress_many
        for buffer in buffers:
            compress(buffer)
        compressor.done()


def write_variable_chunks(
    file: BinaryIO, container: Container, buffers: Iterable[np.ndarray], record_size: int, extra_byte_count: int
) -> tuple[int, list[Chunk]]:
    """As `write_compressed`, with one chunk for each buffer. Return the first chunk's offset, and the chunk table."""
    point_format = container.parse_header().point_format
    settings = lazrs.LazVlr.new_for_compression(point_format, extra_byte_count, use_variable_size_chunks=True)
    container = container.with_vlr(LASZIP_RECORD, bytes(settings.record_data()))
    data_offset = file.write(container.serialize_prefix(record_size, is_compressed=True))
    with _translate_write_errors():
        if prepare_lazrs_thread_pool():
            compressor = lazrs.ParLasZipCompressor(file, settings)
            compressor.reserve_offset_to_chunk_table()
            for batch in iter_batches(buffers, CHUNKS_PER_BATCH):
                compressor.compress_chunks(batch)
        else:
            compressor = lazrs.LasZipCompressor(file, settings)
            for index, buffer in enumerate(buffers):
                if index:  # `done` finishes the last chunk
                    compressor.finish_current_chunk()
                compressor.compress_many(buffer)
        compressor.done()
    file.seek(data_offset)
    return data_offset + TABLE_OFFSET.size, [Chunk(*entry) for entry in lazrs.read_chunk_table(file, settings)]


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    try:
        yield
    except (lazrs.LazrsError, laszip.LaszipError) as error:  # both hide the operating system's error
        raise FewpointError(
            f"writing the compressed points failed ({error}); check that the disk is not full."
        ) from error
