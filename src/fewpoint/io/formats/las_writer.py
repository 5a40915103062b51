"""Writing LAS and LAZ. A cloud that was read from LAS keeps its header, its records and every unmodified byte."""

import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import BinaryIO, NamedTuple

import laspy
import numpy as np

from fewpoint.core.cloud import MAX_16_BIT_COLOR, Attributes, PointCloud, compute_bounds
from fewpoint.core.errors import FewpointError
from fewpoint.io.field_rules import FieldRules
from fewpoint.io.formats import laz
from fewpoint.io.formats.las_class_names import CLASSIFICATION_FIELD, with_class_names
from fewpoint.io.formats.las_container import COPC_USER_ID, EXTRA_BYTES_RECORD, Container, Header, get_record_key
from fewpoint.io.formats.las_extra_bytes import MAX_NAME_BYTES, append_descriptors
from fewpoint.io.formats.las_quantization import Quantization, choose_quantization, find_positioned_points
from fewpoint.io.formats.las_records import RAW_COORDINATE_FIELDS, LasMetadata, LasRecords
from fewpoint.io.label_codes import UNSIGNED_UNLABELLED, encode_labels
from fewpoint.io.output_schema import OutputSchema, check_class_codes
from fewpoint.io.table_export import are_equal, quantize_colors

PLAIN_POINT_FORMAT = 6
COLOR_POINT_FORMAT = 7
FIRST_EXTENDED_POINT_FORMAT = 6  # from here on, the legacy counts must be 0
MAX_LEGACY_POINT_COUNT = 2**32 - 1
MAX_RETURN_NUMBER = 15
MAX_INTENSITY = 65535
COPC_INDEX_LOSS = "the COPC index"


def get_source_records(cloud: PointCloud) -> LasRecords | None:
    content = cloud.source.content if cloud.source else None
    return content if isinstance(content, LasRecords) else None


def _create_metadata(cloud: PointCloud) -> LasMetadata:
    """Return a LAS 1.4 header for a cloud from another format."""
    header = laspy.LasHeader(
        version="1.4", point_format=PLAIN_POINT_FORMAT if cloud.rgb is None else COLOR_POINT_FORMAT
    )
    header.generating_software = "fewpoint"
    header.global_encoding.wkt = True  # mandatory for point formats 6 to 10
    file = io.BytesIO()
    header.write_to(file)
    return LasMetadata(Container.read(file))


def _make_field_rules(metadata: LasMetadata) -> FieldRules:
    return FieldRules(
        label_field=CLASSIFICATION_FIELD,
        stores_class_names=True,
        max_name_bytes=MAX_NAME_BYTES,
        fixed_fields=metadata.value_ranges,
        class_codes=metadata.value_ranges[CLASSIFICATION_FIELD]._replace(minimum=1),
    )


def get_field_rules(cloud: PointCloud) -> FieldRules:
    source_records = get_source_records(cloud)
    metadata = source_records.metadata if source_records else _create_metadata(cloud)
    losses = []
    if any(get_record_key(record).user_id == COPC_USER_ID for record in metadata.container.vlrs):
        losses.append(COPC_INDEX_LOSS)
    if source_records is None or not _has_original_positions(cloud, source_records):
        unpositioned_count = np.count_nonzero(~find_positioned_points(cloud))
        if unpositioned_count:
            losses.append(f"the missing or nodata coordinates of {unpositioned_count:,} points, which become withheld")
    return replace(_make_field_rules(metadata), losses=tuple(losses), sidecar_path=metadata.find_waveform_file())


def _has_original_positions(cloud: PointCloud, records: LasRecords) -> bool:
    if records.is_chunk:  # chunks cannot be quantized separately
        return True
    return all(records.map_slices(lambda part, rows: np.array_equal(cloud.xyz[rows], part.compute_positions())))


def _create_records(cloud: PointCloud) -> LasRecords:
    metadata = _create_metadata(cloud)
    records = LasRecords(metadata, np.zeros(len(cloud), metadata.record_type))
    for name in ("return_number", "number_of_returns"):
        records.set_field(name, np.ones(len(cloud), np.uint8))
    return records


def _store_positions(records: LasRecords, cloud: PointCloud, keeps_grid: bool) -> LasRecords:
    """Quantize the coordinates into `records`, and return them with a header that has the scales and offsets.

    A point without a position is flagged as withheld and placed on another point, so that the bounds do not grow.
    keeps_grid: prefer the header's scales and offsets, if they represent the coordinates exactly.
    """
    xyz = cloud.xyz
    is_positioned = find_positioned_points(cloud)
    if not is_positioned.all():
        xyz = np.where(is_positioned[:, None], xyz, xyz[is_positioned.argmax()] if is_positioned.any() else 0)
        records.set_field("withheld", records.get_field("withheld") | ~is_positioned)
    header = records.metadata.container.parse_header()
    quantization = Quantization(header.fields["scales"].copy(), header.fields["offsets"].copy())
    if not (keeps_grid and quantization.is_exact_for(xyz)):
        quantization = choose_quantization(xyz)
    header.fields["scales"], header.fields["offsets"] = quantization
    for name, raw_values in zip(RAW_COORDINATE_FIELDS, quantization.quantize(xyz).T, strict=True):
        records.array[name] = raw_values
    container = replace(records.metadata.container, header_bytes=header.to_bytes())
    return replace(records, metadata=LasMetadata(container, records.metadata.path), has_stale_header=True)


def _rescale_intensity(intensity: np.ndarray) -> np.ndarray:
    """Map intensities linearly to uint16. Values within 0..1 use that range, so that tiles stay comparable."""
    values = intensity.astype(np.float64)
    finite_values = values[np.isfinite(values)]
    minimum, maximum = finite_values.min(initial=0), finite_values.max(initial=1)
    fractions = np.nan_to_num((values - minimum) / (maximum - minimum)).clip(0, 1)
    return np.round(fractions * MAX_INTENSITY).astype(np.uint16)


def _encode_label_field(cloud: PointCloud, records: LasRecords, name: str) -> np.ndarray:
    assert cloud.labels is not None
    check_class_codes(cloud.labels, name, _make_field_rules(records.metadata))
    if name == CLASSIFICATION_FIELD:
        return encode_labels(cloud, is_asprs=True).astype(np.uint8)
    codes = encode_labels(cloud)
    if records.get_no_data_value(name) is not None:
        return np.where(codes < 0, np.nan, codes)
    if name in (records.array.dtype.names or ()):
        stored_values = records.array[name]
        if stored_values.dtype == np.uint32:
            return np.where(codes < 0, np.int64(UNSIGNED_UNLABELLED), codes)
        if stored_values.dtype.kind == "f":
            return np.where(np.isnan(stored_values) & (codes < 0), np.nan, codes)
    return codes


def _iter_columns(cloud: PointCloud, records: LasRecords, schema: OutputSchema) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the (field name, values) pairs of everything but the coordinates and attributes that were never read."""
    names = list(cloud.attributes)
    if schema.is_source_format and isinstance(cloud.attributes, Attributes):
        names = list(filter(cloud.attributes.is_evaluated, names))
    yield from schema.iter_attribute_columns(cloud, names)
    if cloud.rgb is not None:
        colors = quantize_colors(cloud.rgb, records.color_max or MAX_16_BIT_COLOR)
        yield from zip(schema.roles.color, colors.T, strict=True)
    if cloud.intensity is not None and schema.roles.intensity:
        yield schema.roles.intensity, cloud.intensity
        if schema.roles.intensity != "intensity":
            yield "intensity", _rescale_intensity(cloud.intensity)
    if cloud.labels is not None and schema.label_field:
        yield schema.label_field, _encode_label_field(cloud, records, schema.label_field)


class _EncodedChunk(NamedTuple):
    records: LasRecords
    new_columns: dict[str, np.ndarray]  # appended to each record as extra bytes

    def to_buffer(self, new_field_type: np.dtype) -> np.ndarray:
        """Return the complete point records as a flat uint8 array."""
        if not self.new_columns:
            return self.records.array.view(np.uint8)
        parts = [self.records.array]
        parts += [np.ascontiguousarray(values, new_field_type[name]) for name, values in self.new_columns.items()]
        return np.hstack([part.view(np.uint8).reshape(-1, part.itemsize) for part in parts]).ravel()


def _encode_chunk(cloud: PointCloud, schema: OutputSchema) -> _EncodedChunk:
    source_records = get_source_records(cloud)
    records = source_records.copy() if source_records else _create_records(cloud)
    new_columns = {}
    for name, values in _iter_columns(cloud, records, schema):
        if name not in records.metadata.value_ranges:
            new_columns[name] = values
        elif not are_equal(values, records.get_field(name)):
            if not records.can_store(name, values):
                value_range = records.metadata.value_ranges[name]
                raise FewpointError(
                    f"expected {'integers' if value_range.is_integer else 'values'} in {value_range.minimum}.."
                    f"{value_range.maximum} for the field {name!r}, got {values.min()}..{values.max()}; "
                    "write them to a new field."
                )
            records.set_field(name, values)
    if source_records is None or not _has_original_positions(cloud, source_records):
        records = _store_positions(records, cloud, keeps_grid=source_records is not None)
    return _EncodedChunk(records, new_columns)


@dataclass
class HeaderStatistics:
    """The header fields that summarize the points, accumulated over chunks."""

    point_count: int = 0
    return_counts: np.ndarray = field(default_factory=lambda: np.zeros(MAX_RETURN_NUMBER, np.int64))
    bounds: list[np.ndarray] = field(default_factory=list)
    gps_times: list[float] = field(default_factory=list)

    def add_records(self, records: LasRecords) -> None:
        if not len(records.array):
            return
        self.point_count += len(records.array)
        self.return_counts += np.bincount(records.get_field("return_number"), minlength=MAX_RETURN_NUMBER + 1)[1:]
        for bounds in records.map_slices(lambda part, _: compute_bounds(part.compute_positions())):
            self.bounds.extend(bounds)
        if "gps_time" in records.metadata.value_ranges:
            self.gps_times += [records.array["gps_time"].min(), records.array["gps_time"].max()]

    def update_header(self, header: Header) -> None:
        fields = header.fields
        fields["max_min"] = compute_bounds(np.array(self.bounds))[::-1].T if self.bounds else 0
        has_legacy_counts = not header.has_fields_of(4) or (
            header.point_format < FIRST_EXTENDED_POINT_FORMAT and self.point_count <= MAX_LEGACY_POINT_COUNT
        )
        fields["legacy_point_count"] = self.point_count if has_legacy_counts else 0
        legacy_return_count = len(fields["legacy_return_counts"])
        fields["legacy_return_counts"] = self.return_counts[:legacy_return_count] if has_legacy_counts else 0
        if header.has_fields_of(4):
            fields["point_count"] = self.point_count
            fields["return_counts"] = self.return_counts
        if header.has_fields_of(5) and self.gps_times:
            fields["gps_time_max_min"] = max(self.gps_times), min(self.gps_times)


class EncodedFile(NamedTuple):
    """An output's header and records, and its point records, which are encoded as they are consumed.

    metadata: of the points without their new fields.
    statistics: of the buffers that were consumed so far; None if they are not needed.
    has_stale_header: the header's counts and bounds are those of other points.
    """

    container: Container
    metadata: LasMetadata
    buffers: Iterator[np.ndarray]  # flat uint8 arrays of whole records
    record_size: int
    extra_byte_count: int
    statistics: HeaderStatistics | None
    has_stale_header: bool


def encode_file(chunks: Iterable[PointCloud], schema: OutputSchema, counts_points: bool = False) -> EncodedFile:
    """Encode one cloud, or all the chunks of one LAS file. `counts_points` collects statistics for any header."""
    encoded_chunks: Iterator[_EncodedChunk] = (_encode_chunk(cloud, schema) for cloud in chunks)
    first_chunk = next(encoded_chunks)
    metadata = first_chunk.records.metadata
    has_stale_header = first_chunk.records.has_stale_header
    statistics = HeaderStatistics() if has_stale_header or counts_points else None
    new_field_type = np.dtype(
        [(name, array.dtype.newbyteorder("<")) for name, array in first_chunk.new_columns.items()]
    )
    encoded_chunks = itertools.chain([first_chunk], encoded_chunks)

    container = with_class_names(metadata.container.without_compression_records(), schema.class_names)
    extra_byte_count = metadata.header.point_format.num_extra_bytes
    if new_field_type.names:
        descriptors = append_descriptors(container.get_payload(EXTRA_BYTES_RECORD), extra_byte_count, new_field_type)
        container = container.with_vlr(EXTRA_BYTES_RECORD, descriptors)

    def iter_buffers() -> Iterator[np.ndarray]:
        for chunk in encoded_chunks:
            if statistics:
                statistics.add_records(chunk.records)
            yield chunk.to_buffer(new_field_type)

    record_size = metadata.record_type.itemsize + new_field_type.itemsize
    extra_byte_count += new_field_type.itemsize
    return EncodedFile(container, metadata, iter_buffers(), record_size, extra_byte_count, statistics, has_stale_header)


def finish_file(file: BinaryIO, container: Container, statistics: HeaderStatistics | None) -> None:
    """Append the EVLRs to a file that has its points, and rewrite its header."""
    header = container.append_evlrs(file)
    if statistics:
        statistics.update_header(header)
    file.seek(0)
    file.write(header.to_bytes())


def write_chunks(file: BinaryIO, chunks: Iterable[PointCloud], schema: OutputSchema) -> None:
    container, _, buffers, record_size, extra_byte_count, statistics, _ = encode_file(chunks, schema)
    if schema.path.suffix.lower() == ".laz":
        laz.write_compressed(file, container, buffers, record_size, extra_byte_count)
    else:
        file.write(container.serialize_prefix(record_size, is_compressed=False))
        file.writelines(buffer.data for buffer in buffers)
    finish_file(file, container, statistics)
