"""STL meshes, ASCII and binary. The cloud is the distinct corners of the triangles, in lexicographic order."""

import re
from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.io.delimited import normalize_text, parse_number_rows
from fewpoint.io.field_names import XYZ
from fewpoint.io.options import ReadOptions
from fewpoint.io.row_count import count_binary_rows
from fewpoint.io.table import Table

COUNT_OFFSET = 80
HEADER_SIZE = 84
FACET_TYPE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("flags", "<u2")])
TRAILER_SIZE = 1024  # bytes that are searched for the end of an ASCII file
VERTEX_LINE = re.compile(rb"^[ \t]*vertex\b([^\n]*)", re.IGNORECASE | re.MULTILINE)


def _read_corners(path: Path) -> np.ndarray:
    """Return (3 * triangle_count, 3) coordinates."""
    data = path.read_bytes()
    declared_count = int.from_bytes(data[COUNT_OFFSET:HEADER_SIZE], "little")
    # Binary files may start with "solid" too, so only the end identifies an ASCII file.
    has_binary_size = len(data) == HEADER_SIZE + declared_count * FACET_TYPE.itemsize
    if b"endsolid" in data[-TRAILER_SIZE:].lower() and not has_binary_size:
        corners = np.column_stack(parse_number_rows(b"\n".join(VERTEX_LINE.findall(normalize_text(data))), len(XYZ)))
        if len(corners) % 3 or not len(corners):
            raise FewpointError(f"expected 3 vertices per facet, got {len(corners):,} in total; the file is corrupt.")
        return corners
    if len(data) < HEADER_SIZE or b"\0" not in data[:TRAILER_SIZE]:
        raise FewpointError("expected a binary STL header or a final 'endsolid' line; the file may be truncated.")
    body = memoryview(data)[HEADER_SIZE:]
    triangle_count = count_binary_rows(path, declared_count, body, FACET_TYPE.itemsize, "triangles")
    return np.frombuffer(body, FACET_TYPE, triangle_count)["corners"].reshape(-1, 3)


def read_table(path: Path, _read_options: ReadOptions) -> Table:
    corners = _read_corners(path)
    order = np.lexsort(corners.T[::-1])  # much faster than np.unique along an axis
    is_new_vertex = np.diff(corners[order], axis=0, prepend=np.nan).any(axis=1)
    vertex_indices = np.empty(len(corners), np.int64)
    vertex_indices[order] = np.cumsum(is_new_vertex) - 1
    vertices = corners[order[is_new_vertex]]
    return Table(dict(zip(XYZ, vertices.T, strict=True)), faces=vertex_indices.reshape(-1, 3))
