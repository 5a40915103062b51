"""OFF meshes. The cloud is the vertices, in the file's order."""

import re
from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.io.delimited import (
    find_line_offsets,
    parse_number_rows,
    parse_ragged_rows,
    read_text_bytes,
    remove_blank_lines,
)
from fewpoint.io.field_names import NORMAL, RGB, XYZ
from fewpoint.io.options import ReadOptions
from fewpoint.io.row_count import make_count_error, reconcile_row_count
from fewpoint.io.table import Table
from fewpoint.io.triangulation import to_vertex_indices, triangulate_polygons

HEADER = re.compile(rb"(?:ST)?(?P<color>C?)(?P<normal>N?)OFF\s*(?P<vertices>\d+)\s+(?P<faces>\d+)[^\n]*\n?")


def _parse_faces(data: bytes) -> np.ndarray:
    """Triangulate rows that hold a corner count, that many vertex indices, and optionally a color."""
    numbers, row_lengths = parse_ragged_rows(data)
    row_starts = np.cumsum(row_lengths) - row_lengths
    corner_counts = to_vertex_indices(numbers[row_starts])
    is_invalid = (corner_counts >= row_lengths) | (corner_counts < 1)
    if is_invalid.any():
        index = is_invalid.argmax()
        raise FewpointError(
            f"expected {corner_counts[index]} corners in face {index + 1}, got {row_lengths[index] - 1}; "
            "the file is truncated or the header's counts are wrong."
        )
    column_indices = np.arange(len(numbers)) - np.repeat(row_starts, row_lengths)
    is_corner = (column_indices > 0) & (column_indices <= np.repeat(corner_counts, row_lengths))
    return triangulate_polygons(to_vertex_indices(numbers[is_corner]), corner_counts)


def read_table(path: Path, _read_options: ReadOptions) -> Table:
    data = remove_blank_lines(re.sub(rb"#[^\n]*", b"", read_text_bytes(path))).rstrip()
    header = HEADER.match(data)
    if not header:
        raise FewpointError("expected a header of 'OFF' followed by the vertex count and the face count.")
    body = data[header.end() :]
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])
    line_offsets = find_line_offsets(body)
    line_count = len(line_offsets) - 1
    if not face_count:
        vertex_count = reconcile_row_count(path, vertex_count, line_count, "vertices")
    elif line_count != vertex_count + face_count:
        raise make_count_error(vertex_count + face_count, line_count, "vertices and faces")

    face_offset = line_offsets[vertex_count]
    columns = parse_number_rows(body[:face_offset], 0 if vertex_count else len(XYZ))
    names = [*XYZ, *(NORMAL if header["normal"] else ()), *((*RGB, "alpha") if header["color"] else ())]
    names += [f"field_{number}" for number in range(len(names) + 1, len(columns) + 1)]
    faces = _parse_faces(body[face_offset:]) if face_count else None
    return Table(dict(zip(names, columns, strict=False)), faces=faces)
