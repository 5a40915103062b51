"""The bytes of a LAS file that surround its point records: the header, the VLRs and the EVLRs.

laspy rebuilds the records that it knows, and writes neither LAS 1.0 nor COPC. An output's header and records are
therefore copied from its input as bytes, and only the fields that describe the point data are updated.
"""

import io
import struct
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

import numpy as np

from fewpoint.core.errors import FewpointError

# The public header block of LAS 1.5. Each earlier version has a prefix of it.
HEADER_TYPE = np.dtype(
    [
        ("signature", "S4"),
        ("file_source_id", "<u2"),
        ("global_encoding", "<u2"),
        ("project_id", "V16"),
        ("major_version", "u1"),
        ("minor_version", "u1"),
        ("system_and_software", "V64"),
        ("creation_date", "V4"),
        ("header_size", "<u2"),
        ("point_data_offset", "<u4"),
        ("vlr_count", "<u4"),
        ("point_format", "u1"),
        ("record_size", "<u2"),
        ("legacy_point_count", "<u4"),
        ("legacy_return_counts", "<u4", 5),
        ("scales", "<f8", 3),
        ("offsets", "<f8", 3),
        ("max_min", "<f8", (3, 2)),
        ("waveform_offset", "<u8"),  # from LAS 1.3
        ("evlr_offset", "<u8"),  # from LAS 1.4
        ("evlr_count", "<u4"),
        ("point_count", "<u8"),
        ("return_counts", "<u8", 15),
        ("gps_time_max_min", "<f8", 2),  # from LAS 1.5
        ("time_offset", "<u2"),
    ]
)
HEADER_SIZES = {2: 227, 3: 235, 4: 375, 5: 393}  # by minor version
POINT_FORMAT_MASK = 0x3F
COMPRESSED_FLAG = 0x80
INTERNAL_WAVEFORMS_BIT = 0x02  # of global_encoding
EXTERNAL_WAVEFORMS_BIT = 0x04

VLR_HEADER = struct.Struct("<H16sHH32s")  # reserved, user ID, record ID, payload size, description
EVLR_HEADER = struct.Struct("<H16sHQ32s")


class RecordKey(NamedTuple):
    user_id: bytes
    record_id: int


LASZIP_RECORD = RecordKey(b"laszip encoded", 22204)
EXTRA_BYTES_RECORD = RecordKey(b"LASF_Spec", 4)
WAVEFORM_DATA_RECORD = RecordKey(b"LASF_Spec", 65535)
COPC_USER_ID = b"copc"
PROJECTION_USER_ID = b"LASF_Projection"


def get_record_key(record: bytes) -> RecordKey:
    """Return the key of a VLR or an EVLR."""
    _, user_id, record_id, _, _ = VLR_HEADER.unpack_from(record)
    return RecordKey(user_id.split(b"\0")[0], record_id)


def make_vlr(key: RecordKey, payload: bytes) -> bytes:
    return VLR_HEADER.pack(0, *key, len(payload), b"") + payload


def make_evlr(key: RecordKey, payload: bytes) -> bytes:
    return EVLR_HEADER.pack(0, *key, len(payload), b"") + payload


def _read_record(file: BinaryIO, record_header: struct.Struct, end_offset: int) -> bytes:
    header_bytes = file.read(record_header.size)
    if len(header_bytes) == record_header.size:
        _, _, _, payload_size, _ = record_header.unpack(header_bytes)
        if file.tell() + payload_size <= end_offset:
            return header_bytes + file.read(payload_size)
    raise FewpointError(f"a variable-length record extends past byte {end_offset:,}; the file is truncated or corrupt.")


class Header:
    """A mutable public header block. `fields` is a structured view of its bytes."""

    def __init__(self, data: bytes) -> None:
        self._size = len(data)
        self._buffer = bytearray(data.ljust(HEADER_TYPE.itemsize, b"\0"))
        self.fields = np.frombuffer(self._buffer, HEADER_TYPE, count=1)[0]

    def has_fields_of(self, minor_version: int) -> bool:
        """Return whether the header has the fields that LAS 1.`minor_version` introduced."""
        return bool(self.fields["minor_version"] >= minor_version) and self._size >= HEADER_SIZES[minor_version]

    @property
    def point_count(self) -> int:
        extended_count = self.fields["point_count"] if self.has_fields_of(4) else 0
        return int(extended_count or self.fields["legacy_point_count"])

    @property
    def point_format(self) -> int:
        return int(self.fields["point_format"]) & POINT_FORMAT_MASK

    @property
    def is_compressed(self) -> bool:
        return int(self.fields["point_format"]) != self.point_format

    def to_bytes(self) -> bytes:
        return bytes(self._buffer[: self._size])


@dataclass(frozen=True)
class Container:
    """Everything in a LAS file but its point records. Each VLR and EVLR includes its own header."""

    header_bytes: bytes
    vlrs: tuple[bytes, ...] = ()
    user_bytes: bytes = b""  # between the VLRs and the point data
    evlrs: tuple[bytes, ...] = ()
    point_data_end: int = 0  # the offset in the source file at which the point data ends

    @classmethod
    def read(cls, file: BinaryIO) -> "Container":
        file_size = file.seek(0, io.SEEK_END)
        file.seek(0)
        fields = Header(file.read(HEADER_TYPE.itemsize)).fields
        if fields["signature"] != b"LASF" or file_size < HEADER_SIZES[2]:
            raise FewpointError(f"expected a LAS header of at least {HEADER_SIZES[2]} bytes that starts with 'LASF'.")
        point_data_offset = int(fields["point_data_offset"])
        if not HEADER_SIZES[2] <= fields["header_size"] <= point_data_offset <= file_size:
            raise FewpointError(
                f"the header declares {fields['header_size']} bytes of header and points from byte "
                f"{point_data_offset:,}, in a file of {file_size:,} bytes; the file is truncated or corrupt."
            )
        file.seek(0)
        header_bytes = file.read(fields["header_size"])
        vlrs = tuple(_read_record(file, VLR_HEADER, point_data_offset) for _ in range(fields["vlr_count"]))
        user_bytes = file.read(point_data_offset - file.tell())

        header = Header(header_bytes)
        evlr_offset, evlr_count = file_size, 0
        if header.has_fields_of(4) and fields["evlr_count"]:
            evlr_offset, evlr_count = int(fields["evlr_offset"]), int(fields["evlr_count"])
        elif header.has_fields_of(3) and point_data_offset < fields["waveform_offset"] < file_size:
            has_waveform_record = fields["global_encoding"] & INTERNAL_WAVEFORMS_BIT
            if has_waveform_record:  # the only EVLR of LAS 1.3
                evlr_offset, evlr_count = int(fields["waveform_offset"]), 1
        file.seek(min(evlr_offset, file_size))
        evlrs = tuple(_read_record(file, EVLR_HEADER, file_size) for _ in range(evlr_count))
        return cls(header_bytes, vlrs, user_bytes, evlrs, evlr_offset)

    def parse_header(self) -> Header:
        """Return a new mutable copy of the header."""
        return Header(self.header_bytes)

    def get_payload(self, key: RecordKey) -> bytes:
        """Return the concatenated payloads of the VLRs with this key."""
        return b"".join(record[VLR_HEADER.size :] for record in self.vlrs if get_record_key(record) == key)

    def with_vlr(self, key: RecordKey, payload: bytes) -> "Container":
        """Return a copy in which one VLR replaces all those with this key."""
        other_vlrs = (record for record in self.vlrs if get_record_key(record) != key)
        return replace(self, vlrs=(*other_vlrs, make_vlr(key, payload)))

    def without_compression_records(self) -> "Container":
        """Return a copy without the LASzip and COPC records, which describe the source's compressed chunks."""

        def is_kept(record: bytes) -> bool:
            key = get_record_key(record)
            return key != LASZIP_RECORD and key.user_id != COPC_USER_ID

        return replace(self, vlrs=tuple(filter(is_kept, self.vlrs)), evlrs=tuple(filter(is_kept, self.evlrs)))

    def serialize_prefix(self, record_size: int, is_compressed: bool) -> bytes:
        """Return the bytes that precede the point data."""
        records = b"".join([*self.vlrs, self.user_bytes])
        header = self.parse_header()
        header.fields["point_data_offset"] = len(self.header_bytes) + len(records)
        header.fields["vlr_count"] = len(self.vlrs)
        header.fields["point_format"] = header.point_format | (COMPRESSED_FLAG if is_compressed else 0)
        header.fields["record_size"] = record_size
        return header.to_bytes() + records

    def append_evlrs(self, file: BinaryIO) -> Header:
        """Append the EVLRs to a file that has its prefix and points. Return its header, updated to locate them."""
        file.seek(0)
        header = Header(file.read(len(self.header_bytes)))
        written_fields = header.fields
        header = self.parse_header()  # LASzip rewrites other header fields too, so take only those that it must set
        for name in ("header_size", "point_data_offset", "vlr_count", "point_format", "record_size"):
            header.fields[name] = written_fields[name]
        end_offset = file.seek(0, io.SEEK_END)
        if header.has_fields_of(4):
            header.fields["evlr_offset"] = end_offset if self.evlrs else 0
            header.fields["evlr_count"] = len(self.evlrs)
        for record in self.evlrs:
            if get_record_key(record) == WAVEFORM_DATA_RECORD:
                header.fields["waveform_offset"] = file.tell()
            file.write(record)
        return header
