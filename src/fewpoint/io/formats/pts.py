"""Leica's PTS: blocks of rows, each block preceded by a line with its point count."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.io.column_names import parse_column_names
from fewpoint.io.delimited import parse_numbers, read_text_bytes, split_rows
from fewpoint.io.field_names import NORMAL, RGB, XYZ, make_unique_names
from fewpoint.io.formats import text
from fewpoint.io.options import ReadOptions
from fewpoint.io.row_count import reconcile_row_count
from fewpoint.io.table import Table

NAMES_BY_COLUMN_COUNT = {
    3: XYZ,
    4: (*XYZ, "intensity"),
    6: (*XYZ, *RGB),
    7: (*XYZ, "intensity", *RGB),
    10: (*XYZ, "intensity", *RGB, *NORMAL),
}
COUNT_LINE = re.compile(rb"\s*(\d+)[ \t\r]*(?:\n|$)\s*")


def name_columns(columns: Sequence[np.ndarray], read_options: ReadOptions) -> dict[str, np.ndarray]:
    """Name the columns of PTS or PTX rows."""
    if read_options.columns:
        names = make_unique_names(parse_column_names(read_options.columns, len(columns)))
    elif len(columns) in NAMES_BY_COLUMN_COUNT:
        names = list(NAMES_BY_COLUMN_COUNT[len(columns)])
    else:
        raise FewpointError(f"expected 3, 4, 6, 7 or 10 values per row, got {len(columns)}; pass `columns=`.")
    return dict(zip(names, columns, strict=True))


def read_table(path: Path, read_options: ReadOptions) -> Table:
    data = read_text_bytes(path)
    count_line = COUNT_LINE.match(data)
    if not count_line:  # other programs use this extension for plain text
        return replace(text.read_table(path, read_options), layout=None)
    body = data[count_line.end() :]
    cells = split_rows(body, column_count=0 if body else len(XYZ), skip_pattern=r"\d+")
    declared_count = int(count_line[1])
    if len(cells[0]) != declared_count:  # there may be further blocks
        declared_count += sum(map(int, re.findall(rb"\n[ \t]*(\d+)[ \t\r]*(?=\n|$)", body)))
    reconcile_row_count(path, declared_count, len(cells[0]))
    return Table(name_columns([parse_numbers(column) for column in cells], read_options))
