"""LAS point records, and access to their fields."""

import copy
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import laspy
import numpy as np

from fewpoint.core.cloud import FieldClassNames, RowSelector
from fewpoint.core.parallel import CACHE_SLICE_ROW_COUNT, Result, make_slices, parallel_map, run_in_chunks
from fewpoint.core.units import Units
from fewpoint.io.field_names import RGB
from fewpoint.io.field_rules import ValueRange
from fewpoint.io.formats.las_class_names import NAME_RECORDS, read_class_names
from fewpoint.io.formats.las_container import (
    COPC_USER_ID,
    EXTERNAL_WAVEFORMS_BIT,
    EXTRA_BYTES_RECORD,
    PROJECTION_USER_ID,
    WAVEFORM_DATA_RECORD,
    Container,
    RecordKey,
    get_record_key,
    make_evlr,
)
from fewpoint.io.formats.las_crs import read_declared_units
from fewpoint.io.formats.las_extra_bytes import parse_no_data_values

RAW_COORDINATE_FIELDS = ("X", "Y", "Z")


def _get_value_range(dimension: laspy.DimensionInfo) -> ValueRange:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return ValueRange()
    value_count = 2 ** (dimension.num_bits // dimension.num_elements)
    minimum = -value_count // 2 if dimension.kind == laspy.DimensionKind.SignedInteger else 0
    maximum = minimum + value_count - 1
    if not dimension.is_scaled:
        return ValueRange(minimum, maximum, is_integer=True)
    limits = np.outer([float(minimum), float(maximum)], dimension.scales) + dimension.offsets
    return ValueRange(float(limits.min()), float(limits.max()))


def _serialize_evlr(record: laspy.VLR) -> bytes:
    return make_evlr(RecordKey(record.user_id.encode(), record.record_id), record.record_data_bytes())


@dataclass(frozen=True)
class LasMetadata:
    """A file's container, and what is parsed from it. All the chunks of a file share one instance."""

    container: Container
    path: Path | None = None

    def __reduce__(self) -> tuple[type, tuple[Container, Path | None]]:
        return LasMetadata, (self.container, self.path)  # laspy's objects cannot all be pickled

    @cached_property
    def header(self) -> laspy.LasHeader:
        """The header and the records as laspy parses them."""
        container = self.container.without_compression_records()
        descriptors = container.get_payload(EXTRA_BYTES_RECORD)
        if descriptors:  # laspy reads only the first of several such records
            container = container.with_vlr(EXTRA_BYTES_RECORD, descriptors)
        small_evlrs = (record for record in container.evlrs if get_record_key(record) != WAVEFORM_DATA_RECORD)
        container = replace(container, evlrs=tuple(small_evlrs))
        file = io.BytesIO(container.serialize_prefix(container.parse_header().fields["record_size"], False))
        header_bytes = container.append_evlrs(file).to_bytes()
        file.seek(0)
        file.write(header_bytes)
        file.seek(0)
        return laspy.LasHeader.read_from(file, read_evlrs=True)

    @cached_property
    def record_type(self) -> np.dtype:
        return self.header.point_format.dtype()

    @cached_property
    def units(self) -> Units | None:
        return read_declared_units(self.header)

    @cached_property
    def class_names(self) -> FieldClassNames:
        return read_class_names(self.container)

    @cached_property
    def no_data_values(self) -> dict[str, np.generic]:
        return parse_no_data_values(self.container.get_payload(EXTRA_BYTES_RECORD))

    @cached_property
    def value_ranges(self) -> dict[str, ValueRange]:
        """The values that each field can store, in the order of the fields, without the coordinates."""
        ranges = {}
        for dimension in self.header.point_format.dimensions:
            if dimension.name not in RAW_COORDINATE_FIELDS:
                ranges[dimension.name] = _get_value_range(dimension)
        return ranges

    def find_waveform_file(self) -> Path | None:
        """Return the external file of waveform packets, if the header declares one and it exists."""
        if self.path is None or not self.container.parse_header().fields["global_encoding"] & EXTERNAL_WAVEFORMS_BIT:
            return None
        candidates = (self.path.with_suffix(extension) for extension in (".wdp", ".WDP", ".wdz"))
        return next((path for path in candidates if path.is_file()), None)


@dataclass(frozen=True)
class LasRecords:
    """The point records of a file, or of one chunk of it: the `SourceContent` of a LAS cloud.

    array: (point_count,) structured records, exactly as stored.
    color_max: the value of full brightness in the color fields, or 0 if it is unknown.
    is_chunk: the records are one of several chunks, which share their header's scales and offsets.
    has_stale_header: the header's counts and bounds do not describe these records' file.
    """

    metadata: LasMetadata
    array: np.ndarray
    color_max: int = 0
    is_chunk: bool = False
    has_stale_header: bool = False

    @classmethod
    def from_laspy(cls, las: laspy.LasData) -> Self:
        """Share the point records of `las`, and serialize its header."""
        header = copy.deepcopy(las.header)
        header.vlrs = [record for record in header.vlrs if record.user_id != COPC_USER_ID.decode()]
        header.are_points_compressed, header.number_of_evlrs = False, 0
        file = io.BytesIO()
        header.write_to(file)
        evlrs = (record for record in header.evlrs or () if record.user_id != COPC_USER_ID.decode())
        container = replace(Container.read(file), evlrs=tuple(map(_serialize_evlr, evlrs)))
        return cls(LasMetadata(container), np.ascontiguousarray(las.points.array), has_stale_header=True)

    @property
    def header(self) -> laspy.LasHeader:
        return self.metadata.header

    @property
    def native_records(self) -> list[str]:
        container = self.metadata.container.without_compression_records()
        keys = {get_record_key(record) for record in (*container.vlrs, *container.evlrs)} - {EXTRA_BYTES_RECORD}
        keys -= NAME_RECORDS
        is_present = {
            "the coordinate system": any(key.user_id == PROJECTION_USER_ID for key in keys),
            "the LAS header records": any(key.user_id != PROJECTION_USER_ID for key in keys),
            "waveforms": WAVEFORM_DATA_RECORD in keys or self.metadata.find_waveform_file() is not None,
        }
        return [description for description in is_present if is_present[description]]

    def select_rows(self, rows: RowSelector) -> Self:
        opaque_records = self.array.view(f"V{self.array.itemsize}")  # much faster to index than field by field
        array = np.ascontiguousarray(opaque_records[rows]).view(self.array.dtype)
        return replace(self, array=array, is_chunk=False, has_stale_header=True)

    def copy(self) -> Self:
        return replace(self, array=self.array.view(np.uint8).copy().view(self.array.dtype))

    def _to_laspy(self) -> laspy.ScaleAwarePointRecord:
        header = self.header
        return laspy.ScaleAwarePointRecord(self.array, header.point_format, header.scales, header.offsets)

    def map_slices(self, function: Callable[[Self, slice], Result]) -> list[Result]:
        """Call function(records, their rows) for consecutive slices, on all cores."""
        slices = make_slices(len(self.array), CACHE_SLICE_ROW_COUNT)
        return parallel_map(lambda rows: function(replace(self, array=self.array[rows]), rows), slices)

    def compute_positions(self) -> np.ndarray:
        """Return (point_count, 3) float64 coordinates, in column-major order."""
        columns = np.empty((3, len(self.array)))
        scales, offsets = self.header.scales, self.header.offsets

        def write_slice(start: int, stop: int) -> None:
            for axis, name in enumerate(RAW_COORDINATE_FIELDS):
                columns[axis, start:stop] = self.array[name][start:stop] * scales[axis] + offsets[axis]

        run_in_chunks(write_slice, len(self.array), step=CACHE_SLICE_ROW_COUNT)
        return columns.T

    def get_colors(self) -> np.ndarray | None:
        """Return (point_count, 3) colors as stored, or None if the records have none."""
        if not set(RGB) <= self.metadata.value_ranges.keys():
            return None
        return np.array([self.array[name] for name in RGB]).T

    def get_no_data_value(self, name: str) -> np.generic | None:
        """Return the raw value that is read as NaN. 64-bit integers have none, since float64 would round them."""
        value = self.metadata.no_data_values.get(name)
        return None if isinstance(value, np.int64 | np.uint64) else value

    def get_field(self, name: str) -> np.ndarray:
        """Return a field's unpacked and scaled values, with NaN for its declared "no data" value."""
        values = np.asarray(self._to_laspy()[name])
        no_data_value = self.get_no_data_value(name)
        return values if no_data_value is None else np.where(self.array[name] == no_data_value, np.nan, values)

    def can_store(self, name: str, values: np.ndarray) -> bool:
        if values.dtype.kind == "f" and self.get_no_data_value(name) is not None:
            values = values[~np.isnan(values)]
        return self.metadata.value_ranges[name].can_store(values)

    def set_field(self, name: str, values: np.ndarray) -> None:
        """Store values in place. The inverse of `get_field`."""
        no_data_value = self.get_no_data_value(name)
        is_missing = np.isnan(values) if no_data_value is not None and values.dtype.kind == "f" else None
        value_range = self.metadata.value_ranges[name]
        if is_missing is not None:
            values = np.where(is_missing, max(value_range.minimum, min(value_range.maximum, 0)), values)
        if value_range.is_integer and values.dtype.kind == "f":
            values = values.astype(np.int64)
        self._to_laspy()[name] = values
        if is_missing is not None:
            self.array[name][is_missing] = no_data_value


@dataclass(frozen=True)
class LazyField:
    """A field that is unpacked on first access."""

    records: LasRecords
    name: str

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.records.get_field(self.name), dtype)
