"""Reading LAS and LAZ, including COPC, in chunks."""

import contextlib
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fewpoint.core.cloud import UNLABELLED, Attributes, PointCloud, SourceFile, infer_color_max, normalize_colors
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io.field_names import RGB, find_label_field
from fewpoint.io.formats import laz
from fewpoint.io.formats.las_class_names import CLASSIFICATION_FIELD
from fewpoint.io.formats.las_container import Container
from fewpoint.io.formats.las_records import LasMetadata, LasRecords, LazyField
from fewpoint.io.label_codes import decode_labels, parse_codes
from fewpoint.io.options import ReadOptions
from fewpoint.io.row_count import count_binary_rows, reconcile_row_count

NEVER_CLASSIFIED_CODE = 0


class LasReader:
    """The `ChunkReader` for LAS and LAZ. Opening a file reads only its header and records."""

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        self.path = path
        self.read_options = read_options
        with path.open("rb") as file:
            self.container = Container.read(file)
        self.header = self.container.parse_header()
        self.metadata = LasMetadata(self.container, path.absolute())
        record_size = self.header.fields["record_size"]
        if self.metadata.record_type.itemsize != record_size:
            raise FewpointError(
                f"expected point records of {self.metadata.record_type.itemsize} bytes for the declared fields, "
                f"got {record_size}; the header is corrupt."
            )
        scales, offsets = self.header.fields["scales"], self.header.fields["offsets"]
        if not (np.isfinite([scales, offsets]).all() and scales.all()):
            raise FewpointError(f"expected finite, non-zero scales and finite offsets, got {scales} and {offsets}.")
        find_label_field(self.metadata.value_ranges, read_options, CLASSIFICATION_FIELD)  # fails before any work
        self._decompressed_copy: BinaryIO | None = None

    @cached_property
    def point_count(self) -> int:
        """The number of points that the file holds, even if its header declares fewer."""
        if self.header.is_compressed:
            with self.path.open("rb") as file:
                return reconcile_row_count(self.path, self.header.point_count, laz.count_points(file, self.container))
        point_data = np.memmap(self.path, mode="r")[self.header.fields["point_data_offset"] :]
        point_data = point_data[: self.container.point_data_end - int(self.header.fields["point_data_offset"])]
        return count_binary_rows(self.path, self.header.point_count, point_data, self.metadata.record_type.itemsize)

    def get_declared_bounds(self) -> np.ndarray | None:
        maximum, minimum = self.header.fields["max_min"].T
        bounds = np.array([minimum, maximum])
        is_valid = self.header.point_count and np.isfinite(bounds).all() and bounds.any() and (minimum <= maximum).all()
        return bounds if is_valid else None

    def read_empty_chunk(self) -> PointCloud:
        return self._build_cloud(LasRecords(self.metadata, np.empty(0, self.metadata.record_type)))

    def iter_chunks(self, chunk_size: int, scratch_directory: Path | None = None) -> Iterator[PointCloud]:
        color_max = 0
        for array in self._iter_record_arrays(chunk_size, scratch_directory):
            records = LasRecords(
                self.metadata,
                array,
                color_max,
                is_chunk=chunk_size < self.point_count,
                has_stale_header=self.point_count != self.header.point_count,
            )
            cloud = self._build_cloud(records)
            assert cloud.source is not None and isinstance(cloud.source.content, LasRecords)
            color_max = cloud.source.content.color_max  # a dark chunk of a 16-bit file must not be read as 8-bit
            yield cloud

    def _iter_record_arrays(self, chunk_size: int, scratch_directory: Path | None) -> Iterator[np.ndarray]:
        record_type = self.metadata.record_type
        if not self.point_count:
            yield np.empty(0, record_type)
        elif not self.header.is_compressed:
            with self.path.open("rb") as file:
                yield from self._read_uncompressed(file, int(self.header.fields["point_data_offset"]), chunk_size)
        elif self._decompressed_copy:
            yield from self._read_uncompressed(self._decompressed_copy, 0, chunk_size)
        elif scratch_directory:
            yield from self._decompress_and_copy(chunk_size, scratch_directory)
        else:
            yield from self._decompress(chunk_size)

    def _read_uncompressed(self, file: BinaryIO, data_offset: int, chunk_size: int) -> Iterator[np.ndarray]:
        record_type = self.metadata.record_type
        for start in range(0, self.point_count, chunk_size):
            file.seek(data_offset + start * record_type.itemsize)
            yield np.fromfile(file, record_type, min(chunk_size, self.point_count - start))

    def _decompress(self, chunk_size: int) -> Iterator[np.ndarray]:
        with self.path.open("rb") as file:
            decompress_into = laz.open_decompressor(file, self.container, self.point_count)
            for start in range(0, self.point_count, chunk_size):
                array = np.empty(min(chunk_size, self.point_count - start), self.metadata.record_type)
                decompress_into(array.view(np.uint8))
                yield array

    def _decompress_and_copy(self, chunk_size: int, scratch_directory: Path) -> Iterator[np.ndarray]:
        """Also store the records in a temporary file, which later passes read instead once it is complete."""
        with error_context(scratch_directory):
            copy = tempfile.TemporaryFile(dir=scratch_directory)  # noqa: SIM115
        close_copy = weakref.finalize(self, _close_quietly, copy)
        try:
            for array in self._decompress(chunk_size):
                with error_context(scratch_directory):
                    copy.write(array.view(np.uint8).data)
                    copy.flush()
                yield array
            self._decompressed_copy = copy
        finally:
            if self._decompressed_copy is not copy:
                close_copy()

    def _build_cloud(self, records: LasRecords) -> PointCloud:
        return build_las_cloud(records, str(self.path), self.read_options)


def build_las_cloud(records: LasRecords, file_name: str, read_options: ReadOptions) -> PointCloud:
    """Convert point records to a cloud that refers back to them."""
    metadata = records.metadata
    colors = records.get_colors()
    if colors is not None:
        records = replace(records, color_max=max(records.color_max, infer_color_max(colors)))
    label_field = find_label_field(metadata.value_ranges, read_options, CLASSIFICATION_FIELD)
    assert label_field is not None
    codes = parse_codes(records.get_field(label_field))
    labels = decode_labels(codes, read_options.unlabelled)
    has_asprs_codes = label_field == CLASSIFICATION_FIELD
    if has_asprs_codes:
        labels[codes == NEVER_CLASSIFIED_CODE] = UNLABELLED
    role_fields = {"intensity", label_field, *(() if colors is None else RGB)}
    return PointCloud(
        xyz=records.compute_positions(),
        rgb=None if colors is None else normalize_colors(colors, records.color_max),
        labels=labels,
        intensity=records.array["intensity"],
        attributes=Attributes(
            {name: LazyField(records, name) for name in metadata.value_ranges if name not in role_fields}
        ),
        up=read_options.up,
        units=metadata.units,
        source=SourceFile(
            file_name,
            "las",
            records,
            label_field,
            codes,
            labels,
            read_options.unlabelled,
            has_asprs_codes,
            coordinate_step=float(np.abs(metadata.header.scales).min()),
            class_names=metadata.class_names,
        ),
        names=metadata.class_names.get(label_field),
    )


def _close_quietly(file: BinaryIO) -> None:
    """Close a temporary file. Flushing fails again on a full disk, and that error has been reported already."""
    with contextlib.suppress(OSError):
        file.close()
