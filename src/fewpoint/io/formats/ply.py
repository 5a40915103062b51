"""PLY, in ASCII and both byte orders. Elements other than the vertices are written back byte for byte."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud, check_vertex_indices
from fewpoint.core.errors import FewpointError
from fewpoint.io.field_names import LABEL_NAMES, RGB, find_fields
from fewpoint.io.field_rules import FieldRules
from fewpoint.io.formats.ply_elements import (
    ASCII,
    BIG_ENDIAN,
    LENGTH_SUFFIX,
    TYPE_CODES,
    TYPE_NAMES,
    Element,
    PlyHeader,
    Property,
    decode_runs,
    infer_row_type,
    parse_header,
)
from fewpoint.io.name_comments import format_name_comments, is_name_comment, parse_name_comments
from fewpoint.io.options import ReadOptions
from fewpoint.io.output_schema import OutputSchema
from fewpoint.io.row_count import count_binary_rows, is_padding, make_count_error, reconcile_row_count
from fewpoint.io.table import Table
from fewpoint.io.table_export import are_equal, build_table, cast_if_exact, to_8_bit_colors
from fewpoint.io.triangulation import to_vertex_indices, triangulate_polygons

VERTEX = "vertex"
FACE = "face"
INDEXING_ELEMENTS = (FACE, "edge", "tristrips", "range_grid")  # their rows refer to vertex indices
LABEL_FIELD = "classification"  # the name under which PDAL reads classes
COLOR_COPY_FIELDS = ("diffuse_red", "diffuse_green", "diffuse_blue")  # PCL reads only 8-bit color


@dataclass(frozen=True)
class PlyLayout:
    header: PlyHeader  # with the data of every element but the vertices
    faces: np.ndarray | None = None  # as read, to detect whether they were replaced
    has_color_copy: bool = False  # 16-bit color is repeated in COLOR_COPY_FIELDS


def _find_vertex_element(header: PlyHeader) -> Element:
    vertex = next((element for element in header.elements if element.name == VERTEX), None)
    if vertex is None or vertex.has_lists or not vertex.properties:
        raise FewpointError("expected a 'vertex' element whose properties are all scalars.")
    return vertex


def _has_only_vertices(header: PlyHeader) -> bool:
    """Return whether surplus data can only be vertices that the header does not count."""
    return not any(element.count and element.name != VERTEX for element in header.elements)


def _read_binary(path: Path, header: PlyHeader, data: memoryview) -> tuple[Table, list[np.ndarray]]:
    """Return the vertices and the runs of faces, and store the other elements' data in `header`."""
    vertex = _find_vertex_element(header)
    vertex_type = infer_row_type(vertex, data, header.encoding)
    if _has_only_vertices(header):
        vertex.count = count_binary_rows(path, vertex.count, data, vertex_type.itemsize, "vertices")
    runs = {}
    for element in header.elements:
        runs[element.name] = decode_runs(element, data, header.encoding)
        byte_count = sum(run.nbytes for run in runs[element.name])
        element.data = b"" if element is vertex else bytes(data[:byte_count])
        data = data[byte_count:]
    if not _has_only_vertices(header) and not is_padding(data):
        raise make_count_error(vertex.count, f"{len(data):,} bytes after the last element", "vertices")
    records = runs[VERTEX][0] if vertex.count else np.empty(0, vertex_type)
    columns = {name: records[name].astype(vertex_type[name].newbyteorder("=")) for name in vertex.list_field_names()}
    return Table(columns), runs.get(FACE, [])


def _read_ascii(path: Path, header: PlyHeader, data: bytes) -> tuple[Table, list[np.ndarray]]:
    """The counterpart of `_read_binary`."""
    from fewpoint.io.delimited import find_line_offsets, parse_typed_column, remove_blank_lines, split_rows

    vertex = _find_vertex_element(header)
    table = Table({})
    data = remove_blank_lines(data.rstrip(b"\0\x1a \t\r\n") + b"\n")
    line_offsets = find_line_offsets(data)
    line_count = len(line_offsets) - 1
    elements = [element for element in header.elements if element.properties]
    declared_line_count = sum(element.count for element in elements)
    if _has_only_vertices(header):
        vertex.count = reconcile_row_count(path, vertex.count, line_count, "vertices")
    elif line_count != declared_line_count:
        raise make_count_error(declared_line_count, line_count, "rows")
    face_runs = []
    line_index = 0
    for element in elements:
        element.data = data[line_offsets[line_index] : line_offsets[line_index + element.count]]
        line_index += element.count
        if element.name == FACE and element.count:
            numbers = np.array(element.data.split(), float)
            face_runs = decode_runs(element, numbers.view(np.uint8).data, ASCII)
            if sum(run.nbytes for run in face_runs) != numbers.nbytes:
                raise make_count_error(element.count, "more values than their lengths declare", "faces")
    cell_columns = split_rows(vertex.data, column_count=len(vertex.properties))
    vertex.data = b""
    for name, entry, cells in zip(vertex.list_field_names(), vertex.properties, cell_columns, strict=True):
        table.text_columns[name] = parse_typed_column(name, cells, np.dtype(TYPE_CODES[entry.type_name]))
        table.columns[name] = table.text_columns[name].values.copy()
    if len(table) != vertex.count:
        raise make_count_error(vertex.count, len(table), "vertices")
    return table, face_runs


def _add_faces(table: Table, face_runs: list[np.ndarray]) -> None:
    """Triangulate the faces. If only they have labels, each vertex takes the label of one of its faces."""
    names = (face_runs[0].dtype.names or ()) if face_runs else ()
    index_field = next(
        (name for name in names if name.startswith("vertex_ind") and name + LENGTH_SUFFIX in names), None
    )
    if index_field is None:
        return
    corner_counts = to_vertex_indices(np.concatenate([run[index_field + LENGTH_SUFFIX] for run in face_runs]))
    vertex_indices = to_vertex_indices(np.concatenate([run[index_field].ravel() for run in face_runs]))
    check_vertex_indices(vertex_indices, len(table))
    table.faces = triangulate_polygons(vertex_indices, corner_counts)
    if not table.find_roles().label:
        for label_field in find_fields(names, LABEL_NAMES):
            face_labels = np.concatenate([run[label_field] for run in face_runs])
            table.columns[label_field] = np.full(len(table), UNLABELLED, np.int32)
            table.columns[label_field][vertex_indices] = np.repeat(face_labels, corner_counts)


def _remove_color_copy(table: Table) -> bool:
    """Remove the fields that only repeat 16-bit color in 8 bits, and return whether there were any."""
    if not table.columns.keys() >= {*RGB, *COLOR_COPY_FIELDS} or table.columns["red"].dtype != np.uint16:
        return False
    if not are_equal(to_8_bit_colors(table.stack_columns(RGB)), table.stack_columns(COLOR_COPY_FIELDS)):
        return False
    for name in COLOR_COPY_FIELDS:
        del table.columns[name]
    return True


def read_table(path: Path, _read_options: ReadOptions) -> Table:
    data = path.read_bytes()
    header, header_size = parse_header(data)
    if header.encoding == ASCII:
        table, face_runs = _read_ascii(path, header, data[header_size:])
    else:
        table, face_runs = _read_binary(path, header, memoryview(data)[header_size:])
    _add_faces(table, face_runs)
    table.class_names = parse_name_comments(header.comments)
    header.comments = [line for line in header.comments if not is_name_comment(line)]
    table.layout = PlyLayout(header, table.faces, _remove_color_copy(table))
    other_elements = (element for element in header.elements if element.count and element.name not in (VERTEX, FACE))
    table.native_records = [f"the element {element.name!r}" for element in other_elements]
    if header.comments:
        table.native_records.append("header comments")
    return table


def _narrow_integers(values: np.ndarray) -> np.ndarray:
    """Convert 64-bit integers, which standard PLY lacks, to 32 bits if they fit, and otherwise to float64."""
    for code in ("i4", "u4"):
        if values.dtype.str[1:] not in TYPE_NAMES:
            values = cast_if_exact(values, np.dtype(code))
    return values if values.dtype.str[1:] in TYPE_NAMES else values.astype(np.float64)


def get_field_rules(cloud: PointCloud) -> FieldRules:
    content = cloud.source.content if cloud.source else None
    own_fields = content.columns if isinstance(content, Table) and isinstance(content.layout, PlyLayout) else {}
    losses = []
    for name, values in cloud.attributes.items():
        is_64_bit_integer = values.dtype.kind in "iu" and values.dtype.str[1:] not in TYPE_NAMES
        if is_64_bit_integer and name not in own_fields and cast_if_exact(values, np.dtype(np.float64)) is values:
            losses.append(f"the last digits of the 64-bit integers in {name!r}")
    return FieldRules(label_field=LABEL_FIELD, stores_faces=True, stores_class_names=True, losses=tuple(losses))


def _encode_rows(table: Table, encoding: str) -> bytes:
    if encoding == ASCII:
        from fewpoint.io.delimited import format_columns, join_rows

        return join_rows(format_columns(table))
    return table.to_records(">" if encoding == BIG_ENDIAN else "<").tobytes()


def _build_vertex_element(table: Table, header: PlyHeader) -> Element:
    original = next(element for element in header.elements if element.name == VERTEX)
    declared_types = dict(
        zip(original.list_field_names(), (entry.type_name for entry in original.properties), strict=True)
    )
    properties = []
    for name, values in table.columns.items():
        type_name = declared_types.get(name, "")
        type_code = TYPE_CODES.get(type_name, "")
        is_ascii_float = header.encoding == ASCII and type_code.startswith("f") and values.dtype.kind == "f"
        if type_code != values.dtype.str[1:] and not is_ascii_float:
            table.columns[name] = values = _narrow_integers(values)
            type_name = TYPE_NAMES[values.dtype.str[1:]]
        properties.append(Property(name, type_name))
    return Element(VERTEX, len(table), properties, _encode_rows(table, header.encoding))


def _build_face_element(faces: np.ndarray, encoding: str) -> Element:
    rows = Table({"length": np.full(len(faces), 3, np.uint8), "indices": faces.astype(np.int32)})
    return Element(FACE, len(faces), [Property("vertex_indices", "int", "uchar")], _encode_rows(rows, encoding))


def _insert_color_copy(table: Table) -> None:
    """Insert 8-bit color before the 16-bit fields. PDAL reads both into one dimension, and keeps the later value."""
    columns: dict[str, np.ndarray] = {}
    for name, values in table.columns.items():
        if name == "red":
            columns |= dict(zip(COLOR_COPY_FIELDS, to_8_bit_colors(table.stack_columns(RGB)).T, strict=True))
        columns[name] = values
    table.columns = columns


def write_cloud(file: BinaryIO, chunks: Iterable[PointCloud], schema: OutputSchema) -> None:
    (cloud,) = chunks
    table = build_table(cloud, schema)
    new_layout = PlyLayout(PlyHeader(elements=[Element(VERTEX, 0)]), has_color_copy=True)
    layout = table.layout if isinstance(table.layout, PlyLayout) else new_layout
    has_16_bit_color = schema.roles.color == RGB and table.columns["red"].dtype == np.uint16
    if layout.has_color_copy and has_16_bit_color and not table.columns.keys() & set(COLOR_COPY_FIELDS):
        _insert_color_copy(table)

    vertex = _build_vertex_element(table, layout.header)
    elements = [vertex if element.name == VERTEX else element for element in layout.header.elements]
    if table.is_subset:
        elements = [element for element in elements if element.name not in INDEXING_ELEMENTS]
    if table.faces is not None and (
        layout.faces is None or table.is_subset or not are_equal(table.faces, layout.faces)
    ):
        elements = [element for element in elements if element.name != FACE]
        elements.append(_build_face_element(table.faces, layout.header.encoding))
    comments = layout.header.comments + format_name_comments("comment", schema.class_names)
    file.write(replace(layout.header, comments=comments, elements=elements).to_bytes())
    file.writelines(element.data for element in elements)
