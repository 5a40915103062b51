"""Leica's PTX: gridded scans, each with a header that gives its size and its pose."""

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
from fewpoint.io.formats.pts import name_columns
from fewpoint.io.options import ReadOptions
from fewpoint.io.row_count import make_count_error
from fewpoint.io.table import Table

# Values per header line: grid columns, grid rows, the scanner's position and three axes, and a 4 × 4 matrix.
HEADER_ROW_LENGTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
MATRIX_SIZE = 16


def read_table(path: Path, read_options: ReadOptions) -> Table:
    data = remove_blank_lines(read_text_bytes(path)).rstrip()
    line_offsets = find_line_offsets(data)
    line_count = len(line_offsets) - 1
    scans: list[np.ndarray] = []
    line_index = 0
    while line_index < line_count:
        first_row = min(line_index + len(HEADER_ROW_LENGTHS), line_count)
        header, row_lengths = parse_ragged_rows(data[line_offsets[line_index] : line_offsets[first_row]])
        if row_lengths.tolist() != HEADER_ROW_LENGTHS or header[:2].min() < 0:
            if scans:
                raise make_count_error(len(scans[-1]), "further rows that are not a scan header")
            raise FewpointError(f"expected header lines of {HEADER_ROW_LENGTHS} values, got {row_lengths.tolist()}.")
        point_count = int(header[0] * header[1])
        line_index = first_row + point_count
        if line_index > line_count:
            raise make_count_error(point_count, line_count - first_row)
        if point_count:
            rows = np.column_stack(parse_number_rows(data[line_offsets[first_row] : line_offsets[line_index]]))
            if len(rows) != point_count:
                raise make_count_error(point_count, len(rows))
            pose = header[-MATRIX_SIZE:].reshape(4, 4)  # for row vectors
            rows[~rows[:, :3].any(axis=1), :3] = np.nan  # a beam with no return is stored at the origin
            rows[:, :3] = rows[:, :3] @ pose[:3, :3] + pose[3, :3]
            scans.append(rows)
    column_count = max((rows.shape[1] for rows in scans), default=3)  # some scans may lack color
    padded_scans = [np.pad(rows, [(0, 0), (0, column_count - rows.shape[1])]) for rows in scans]
    columns = np.concatenate([np.empty((0, column_count)), *padded_scans]).T
    return Table(name_columns(list(columns), read_options), native_records=["scanner poses and grid sizes"])
