"""The Point Cloud Library's PCD, in the ascii, binary and binary_compressed encodings."""

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np

from fewpoint.core.cloud import MAX_8_BIT_COLOR, PointCloud, compute_bounds
from fewpoint.core.errors import FewpointError
from fewpoint.io.field_names import RGB, XYZ, make_unique_names
from fewpoint.io.field_rules import FieldRules
from fewpoint.io.label_codes import UNSIGNED_UNLABELLED
from fewpoint.io.name_comments import format_name_comments, is_name_comment, parse_name_comments
from fewpoint.io.options import ReadOptions, check_memory
from fewpoint.io.output_schema import OutputSchema
from fewpoint.io.row_count import count_binary_rows, make_count_error, reconcile_row_count
from fewpoint.io.table import Table
from fewpoint.io.table_export import build_table, cast_if_exact, to_8_bit_colors

DATA_LINE = re.compile(rb"^[ \t]*DATA[ \t]+(ascii|binary_compressed|binary)[ \t]*\r?\n", re.MULTILINE | re.IGNORECASE)
MAX_HEADER_SIZE = 1 << 18
COMPRESSED_SIZES = struct.Struct("<II")  # compressed, uncompressed
PADDING_FIELD = re.compile(r"_[_\d]*")
IDENTITY_VIEWPOINT = "0 0 0 1 0 0 0"
PACKED_COLOR_FIELDS = ("rgb", "rgba")
PACKED_CHANNELS = ("blue", "green", "red", "alpha")  # the bytes of a packed color, least significant first
LABEL_FIELD = "label"

# float32 suffices if it rounds no coordinate by more than both of these, or by half the source's quantization step.
MAX_FLOAT32_ERROR = 5e-4  # coordinate units
MAX_RELATIVE_FLOAT32_ERROR = 1e-6  # of the extent


@dataclass(frozen=True)
class PcdLayout:
    """The header of a PCD file, apart from its fields. The defaults are those of a new file.

    packed_field, packed_type: the field that holds 8-bit color in 4 bytes, which is the only form that PCL reads.
    has_channel_fields: there are also red, green and blue fields, which PDAL reads and which may have 16 bits.
    declared_types: the type of each field in an ascii file, whose floats are parsed as float64.
    """

    encoding: str = "binary"
    height: int = 1
    viewpoint: str = IDENTITY_VIEWPOINT
    comments: tuple[str, ...] = ()
    packed_field: str | None = "rgba"
    packed_type: str = "<u4"
    has_channel_fields: bool = True
    declared_types: dict[str, np.dtype] = field(default_factory=dict)


def _parse_row_type(header: dict[str, list[str]]) -> np.dtype:
    names = make_unique_names(header.get("FIELDS") or header["COLUMNS"])
    fields = zip(names, header["TYPE"], header["SIZE"], header.get("COUNT", ["1"] * len(names)), strict=True)
    row_type = np.dtype(
        [(name, f"<{kind.lower()}{size}", () if count == "1" else (int(count),)) for name, kind, size, count in fields]
    )
    if not set("".join(header["TYPE"]).upper()) <= set("IUF"):
        raise FewpointError(f"expected each TYPE to be I, U or F, got {' '.join(header['TYPE'])}.")
    return row_type


def _decode_ascii(path: Path, body: bytes, row_type: np.dtype, declared_count: int) -> Table:
    from fewpoint.io.delimited import parse_typed_column, split_rows

    widths = {name: int(np.prod(row_type[name].shape)) for name in row_type.names or ()}
    if sum(widths.values()) > max(len(body), MAX_HEADER_SIZE):
        raise make_count_error(declared_count, "no complete row")
    cell_columns = iter(split_rows(body, column_count=sum(widths.values())))
    table = Table({})
    for name, width in widths.items():
        components = [parse_typed_column(name, next(cell_columns), row_type[name].base) for _ in range(width)]
        if row_type[name].shape:
            table.columns[name] = np.column_stack([component.values for component in components])
        elif name in PACKED_COLOR_FIELDS and row_type[name].itemsize == 4:
            table.columns[name] = _parse_packed_colors(components[0].values, row_type[name])
        else:
            table.columns[name] = components[0].values.copy()
            table.text_columns[name] = components[0]
    reconcile_row_count(path, declared_count, len(table))
    return table


def _parse_packed_colors(numbers: np.ndarray, declared_type: np.dtype) -> np.ndarray:
    """PCL prints a packed color as an integer even if it is declared as a float. Older versions print the float."""
    are_integers = bool(((numbers == np.round(numbers)) & (np.abs(numbers) < 2**32)).all())
    if are_integers:
        return numbers.astype(np.int64).astype("<u4").view(declared_type)
    return numbers.astype("<f4").view(declared_type)


def _decode_binary(path: Path, body: memoryview, row_type: np.dtype, declared_count: int) -> Table:
    records = np.frombuffer(body, row_type, count_binary_rows(path, declared_count, body, row_type.itemsize))
    return Table({name: records[name].copy() for name in row_type.names or ()})


def _decode_compressed(path: Path, body: memoryview, row_type: np.dtype, declared_count: int) -> Table:
    """Decode LZF-compressed data, which stores one field after another."""
    compressed_size, size = COMPRESSED_SIZES.unpack_from(body) if len(body) or declared_count else (0, 0)
    check_memory(3 * size)
    compressed = bytes(body[COMPRESSED_SIZES.size :][:compressed_size])
    data = lzf.decompress(compressed, size) if size else b""
    if data is None or len(data) != size or size % row_type.itemsize:
        raise make_count_error(declared_count, "an incomplete compressed block")
    point_count = reconcile_row_count(path, declared_count, size // row_type.itemsize)
    columns = {}
    offset = 0
    for name in row_type.names or ():
        columns[name] = np.frombuffer(data, row_type[name], point_count, offset).copy()
        offset += columns[name].nbytes
    return Table(columns)


def read_table(path: Path, _read_options: ReadOptions) -> Table:
    data = path.read_bytes()
    data_line = DATA_LINE.search(data[:MAX_HEADER_SIZE])
    if not data_line:
        raise FewpointError(
            "expected a PCD header that ends with a DATA line and LF or CRLF; the file may be truncated."
        )
    header_text = data[: data_line.start()].decode(errors="surrogateescape").removeprefix("\ufeff")
    lines = [line.strip() for line in header_text.split("\n") if line.strip()]
    header = {keyword.upper(): values for keyword, *values in map(str.split, lines)}
    row_type = _parse_row_type(header)
    height = int(header.get("HEIGHT", ["1"])[0])
    declared_count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * height
    if declared_count < 0:
        raise FewpointError(f"expected a non-negative POINTS, got {declared_count}.")
    encoding = data_line[1].decode().lower()
    body = memoryview(data)[data_line.end() :]
    if encoding == "ascii":
        table = _decode_ascii(path, bytes(body), row_type, declared_count)
    else:
        table = (_decode_binary if encoding == "binary" else _decode_compressed)(path, body, row_type, declared_count)

    packed_fields = (name for name in PACKED_COLOR_FIELDS if name in table.columns and row_type[name].itemsize == 4)
    packed_field = next(packed_fields, None)
    table.layout = layout = PcdLayout(
        encoding,
        height if len(table) == declared_count else 1,
        " ".join(header.get("VIEWPOINT", [IDENTITY_VIEWPOINT])),
        tuple(line for line in lines if line.startswith("#") and not is_name_comment(line)),
        packed_field,
        row_type[packed_field].str if packed_field else PcdLayout.packed_type,
        has_channel_fields=table.columns.keys() >= set(RGB),
        declared_types={name: row_type[name].base for name in table.columns} if encoding == "ascii" else {},
    )
    table.columns = _unpack_columns(table.columns, layout)
    table.class_names = parse_name_comments(lines)
    if layout.viewpoint != IDENTITY_VIEWPOINT:
        table.native_records.append("the viewpoint")
    if layout.height > 1:
        table.native_records.append("the grid of an organized cloud")
    return table


def _unpack_columns(stored_columns: dict[str, np.ndarray], layout: PcdLayout) -> dict[str, np.ndarray]:
    """Split the packed color into channels, and remove padding."""
    columns: dict[str, np.ndarray] = {}
    for name, values in stored_columns.items():
        if name == layout.packed_field:
            channels = dict(zip(PACKED_CHANNELS, values.view(np.uint8).reshape(-1, 4).T, strict=True))
            if layout.has_channel_fields and (channels["alpha"] == MAX_8_BIT_COLOR).all():
                continue  # a copy of the channel fields
            columns |= {channel: channels[channel] for channel in channels if channel not in stored_columns}
        elif not PADDING_FIELD.fullmatch(name):
            columns[name] = values
    return columns


def _pack_colors(table: Table, layout: PcdLayout) -> dict[str, np.ndarray]:
    """Return the table's columns with the packed color field, before the channel fields or in their place."""
    if not layout.packed_field or not table.columns.keys() >= set(RGB):
        return table.columns
    alpha = table.columns.get("alpha")
    channels = np.full((len(table), 4), MAX_8_BIT_COLOR, np.uint8)
    channels[:, :3] = to_8_bit_colors(table.stack_columns(PACKED_CHANNELS[:3]))
    packed_names = set()
    if alpha is not None and alpha.dtype == np.uint8:
        packed_names.add("alpha")
        channels[:, 3] = alpha
    if not layout.has_channel_fields and table.columns["red"].dtype == np.uint8:
        packed_names.update(RGB)
    packed_type = "<u4" if layout.encoding == "ascii" else layout.packed_type  # as a float, it may be NaN
    columns = {}
    for name, values in table.columns.items():
        if name in RGB:
            columns[layout.packed_field] = channels.view(packed_type)[:, 0]
        if name not in packed_names:
            columns[name] = values
    return columns


def _fits_float32(cloud: PointCloud) -> bool:
    """Return whether float32, which PCL's point types need, stores the coordinates to their own precision."""
    xyz = cloud.xyz[cloud.get_finite_mask()]
    if not len(xyz):
        return True
    with np.errstate(over="ignore"):
        max_error = np.abs(xyz.astype(np.float32) - xyz).max()
    extent = np.ptp(compute_bounds(xyz), axis=0).max()
    half_step = cloud.source.coordinate_step / 2 if cloud.source else 0
    return bool(max_error <= min(MAX_FLOAT32_ERROR, MAX_RELATIVE_FLOAT32_ERROR * extent) or max_error < half_step)


def get_field_rules(cloud: PointCloud) -> FieldRules:
    content = cloud.source.content if cloud.source else None
    layout = content.layout if isinstance(content, Table) and isinstance(content.layout, PcdLayout) else None
    losses = []
    if layout is None and not _fits_float32(cloud):
        losses.append(
            "these coordinates as float32, so they are float64, which PCL loads only into a PCLPointCloud2 "
            "(shift them near the origin for its other point types)"
        )
    return FieldRules(
        label_field=LABEL_FIELD,
        stores_vectors=True,
        stores_class_names=True,
        reserved_names=PACKED_COLOR_FIELDS if layout is None or layout.packed_field else (),
        losses=tuple(losses),
    )


def _convert_to_pcl_types(table: Table, cloud: PointCloud, schema: OutputSchema) -> None:
    """Give new fields the types of PCL's point structures, in place. PCL skips a field of another type."""
    if not schema.is_source_format:
        if _fits_float32(cloud):
            table.columns |= {name: table.columns[name].astype(np.float32) for name in XYZ}
        if schema.roles.intensity:
            intensity = table.columns[schema.roles.intensity]
            table.columns[schema.roles.intensity] = cast_if_exact(intensity, np.dtype(np.float32))
    if schema.label_field == LABEL_FIELD and cloud.labels is not None:
        content = cloud.source.content if cloud.source and schema.is_source_format else None
        original_codes = content.columns.get(LABEL_FIELD) if isinstance(content, Table) else None
        if original_codes is None or original_codes.dtype == np.uint32:
            codes = table.columns[LABEL_FIELD]
            table.columns[LABEL_FIELD] = np.where(codes >= 0, codes, np.int64(UNSIGNED_UNLABELLED)).astype(np.uint32)


def write_cloud(file: BinaryIO, chunks: Iterable[PointCloud], schema: OutputSchema) -> None:
    (cloud,) = chunks
    table = build_table(cloud, schema)
    layout = table.layout if isinstance(table.layout, PcdLayout) else PcdLayout()
    _convert_to_pcl_types(table, cloud, schema)
    table = replace(table, columns=_pack_colors(table, layout))
    field_types = [
        layout.declared_types[name] if name in table.text_columns and values.dtype.kind == "f" else values.dtype
        for name, values in table.columns.items()
    ]
    is_organized = layout.height > 1 and not table.is_subset and len(table) % layout.height == 0
    height = layout.height if is_organized else 1
    header = {
        "VERSION": ["0.7"],
        "FIELDS": list(table.columns),
        "SIZE": [str(field_type.itemsize) for field_type in field_types],
        "TYPE": [field_type.kind.upper() for field_type in field_types],
        "COUNT": [str(int(np.prod(values.shape[1:]))) for values in table.columns.values()],
        "WIDTH": [str(len(table) // height)],
        "HEIGHT": [str(height)],
        "VIEWPOINT": [layout.viewpoint],
        "POINTS": [str(len(table))],
        "DATA": [layout.encoding],
    }
    lines = [*layout.comments, *format_name_comments("#", schema.class_names)]
    lines += [" ".join([keyword, *values]) for keyword, values in header.items()]
    file.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    if layout.encoding == "ascii":
        from fewpoint.io.delimited import format_columns, join_rows

        file.write(join_rows(format_columns(table)))
    elif layout.encoding == "binary":
        file.write(table.to_records().tobytes())
    else:
        data = b"".join(values.astype(values.dtype.newbyteorder("<")).tobytes() for values in table.columns.values())
        compressed = lzf.compress(data, 2 * len(data) + 16) if data else b""  # LZF may expand its input
        file.writelines([COMPRESSED_SIZES.pack(len(compressed), len(data)), compressed])
