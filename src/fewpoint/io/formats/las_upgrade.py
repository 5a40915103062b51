"""Conversion of any LAS header and point format to LAS 1.4 with point format 6, 7 or 8, which COPC requires."""

from dataclasses import replace

import laspy
import numpy as np

from fewpoint.io.formats.las_container import (
    EXTERNAL_WAVEFORMS_BIT,
    HEADER_SIZES,
    INTERNAL_WAVEFORMS_BIT,
    PROJECTION_USER_ID,
    WAVEFORM_DATA_RECORD,
    Container,
    RecordKey,
    get_record_key,
)
from fewpoint.io.formats.las_crs import WKT_RECORD_IDS, read_crs, read_declared_units
from fewpoint.io.formats.las_records import LasMetadata

# Each format becomes the one with the same color channels. Waveform packets have no equivalent.
UPGRADED_POINT_FORMATS = {0: 6, 1: 6, 2: 7, 3: 7, 4: 6, 5: 7, 6: 6, 7: 7, 8: 8, 9: 6, 10: 8}
WKT_RECORD = RecordKey(PROJECTION_USER_ID, 2112)
_WKT_BIT = 0x10  # of global_encoding
_TIME_OFFSET_BIT = 0x40  # from LAS 1.5
_SCAN_ANGLE_STEP = 0.006  # degrees


def upgrade_records(buffer: np.ndarray, point_format: int, extra_byte_count: int) -> np.ndarray:
    """Convert a flat uint8 array of point records. Extra bytes are copied."""
    if UPGRADED_POINT_FORMATS[point_format] == point_format:
        return buffer
    source_format, target_format = map(laspy.PointFormat, (point_format, UPGRADED_POINT_FORMATS[point_format]))
    rows = buffer.reshape(-1, source_format.size + extra_byte_count)
    source = laspy.PackedPointRecord(rows[:, : source_format.size].ravel().view(source_format.dtype()), source_format)
    target = laspy.PackedPointRecord.zeros(len(rows), target_format)
    for name in set(source_format.dimension_names) & set(target_format.dimension_names):
        target[name] = np.asarray(source[name])
    if "scan_angle_rank" in source_format.dimension_names:
        target["scan_angle"] = np.round(source["scan_angle_rank"] / _SCAN_ANGLE_STEP).astype(np.int16)
    return np.hstack(
        [target.array.view(np.uint8).reshape(-1, target_format.size), rows[:, source_format.size :]]
    ).ravel()


def upgrade_container(container: Container) -> Container:
    """Return a LAS 1.4 container without waveforms. Its counts and its record size are still the source's."""
    wkt_container = convert_crs_to_wkt(container)
    container = wkt_container or container
    header = container.parse_header()
    header_bytes = header.to_bytes()[: HEADER_SIZES[min(max(int(header.fields["minor_version"]), 2), 4)]]
    container = replace(container, header_bytes=header_bytes.ljust(HEADER_SIZES[4], b"\0"))
    header = container.parse_header()
    fields = header.fields
    fields["minor_version"], fields["header_size"], fields["waveform_offset"] = 4, HEADER_SIZES[4], 0
    fields["point_format"] = UPGRADED_POINT_FORMATS[header.point_format]
    encoding = int(fields["global_encoding"]) & ~(INTERNAL_WAVEFORMS_BIT | EXTERNAL_WAVEFORMS_BIT | _TIME_OFFSET_BIT)
    fields["global_encoding"] = encoding | _WKT_BIT if wkt_container else encoding & ~_WKT_BIT
    evlrs = tuple(record for record in container.evlrs if get_record_key(record) != WAVEFORM_DATA_RECORD)
    return replace(container, header_bytes=header.to_bytes(), evlrs=evlrs)


def convert_crs_to_wkt(container: Container) -> Container | None:
    """Replace GeoTIFF keys with WKT, as the newer point formats require. Return None if that would lose anything."""
    keys = map(get_record_key, (*container.vlrs, *container.evlrs))
    record_ids = {key.record_id for key in keys if key.user_id == PROJECTION_USER_ID}
    if not record_ids or record_ids.intersection(WKT_RECORD_IDS):
        return container
    header = LasMetadata(container).header
    crs = read_crs(header)
    wkt = crs and crs.to_wkt("WKT1_GDAL")
    if not wkt:
        return None
    vlrs = tuple(record for record in container.vlrs if get_record_key(record).user_id != PROJECTION_USER_ID)
    converted = replace(container, vlrs=vlrs).with_vlr(WKT_RECORD, wkt.encode() + b"\0")
    units, converted_units = read_declared_units(header), LasMetadata(converted).units
    if units is None or converted_units is None:
        return None
    before, after = ([entry.horizontal or 0, entry.vertical] for entry in (units, converted_units))
    return converted if np.allclose(before, after, rtol=1e-9, atol=0) else None
