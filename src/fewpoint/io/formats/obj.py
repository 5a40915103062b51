"""Wavefront OBJ meshes. The cloud is the vertices, in the file's order."""

import re
from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.io.delimited import parse_number_rows, parse_ragged_rows, read_text_bytes
from fewpoint.io.field_names import RGB, XYZ
from fewpoint.io.options import ReadOptions
from fewpoint.io.table import Table
from fewpoint.io.triangulation import to_vertex_indices, triangulate_polygons

LINE_CONTINUATION = re.compile(rb"\\\r?\n")
VERTEX_OR_FACE = re.compile(rb"^[ \t]*([vf])[ \t]+([^\n#]*)", re.MULTILINE)
TEXTURE_AND_NORMAL_INDICES = re.compile(rb"/\S*")
OTHER_STATEMENTS = re.compile(rb"^(v[nt]|usemtl|g) ", re.MULTILINE)


def read_table(path: Path, _read_options: ReadOptions) -> Table:
    data = LINE_CONTINUATION.sub(b" ", read_text_bytes(path))
    statements = VERTEX_OR_FACE.findall(data)
    is_vertex = np.array([keyword == b"v" for keyword, _ in statements], bool)
    if not is_vertex.any():
        raise FewpointError("expected lines of the form 'v x y z', got none.")
    columns = parse_number_rows(b"\n".join(values for keyword, values in statements if keyword == b"v"))
    if len(columns) < len(XYZ) or len(columns[0]) != is_vertex.sum():
        raise FewpointError("expected 3 coordinates in every 'v' line, got fewer.")
    names = (*XYZ, *RGB, "alpha") if len(columns) >= len(XYZ + RGB) else (*XYZ, "w")
    table = Table(dict(zip(names, columns, strict=False)))
    if not is_vertex.all():
        face_rows = b"".join(values + b"\n" for keyword, values in statements if keyword == b"f")
        numbers, corner_counts = parse_ragged_rows(TEXTURE_AND_NORMAL_INDICES.sub(b"", face_rows))
        # Indices start at 1, and negative ones count back from the last vertex before the face.
        preceding_vertex_counts = np.repeat(np.cumsum(is_vertex)[~is_vertex], corner_counts)
        indices = np.where(numbers < 0, preceding_vertex_counts + numbers, numbers - 1)
        table.faces = triangulate_polygons(to_vertex_indices(indices), corner_counts)
    if OTHER_STATEMENTS.search(data):
        table.native_records.append("normals, textures and groups")
    return table
