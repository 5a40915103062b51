"""Conversion between rows of text and columns, using Arrow. Every text encoding shares it."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fewpoint.core.errors import FewpointError
from fewpoint.io.table import Table, TextColumn
from fewpoint.io.threads import limit_arrow_threads

limit_arrow_threads()

StringColumn: TypeAlias = pa.Array | pa.ChunkedArray

SPREADSHEET_ERRORS = ("#N/A", "#NV", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
MISSING_VALUES = ("", "NA", "N/A", "n/a", "null", "NULL", "None", *SPREADSHEET_ERRORS)
COMMENT_PREFIXES = ("#", "//")
COMMENT_PATTERN = r"\s*(#.*|//.*)?"
MAX_EXACT_FLOAT_INTEGER = 2**53
JOIN_ROW_COUNT = 1 << 18  # an Arrow string array holds at most 2 GB
MAX_QUOTED_LENGTH = 60  # characters of the input in an error message
SPACE = ord(" ")


def read_text_bytes(path: Path) -> bytes:
    """Return a text file's bytes, without a byte order mark and with LF or CRLF line breaks."""
    return normalize_text(path.read_bytes()).removeprefix(codecs.BOM_UTF8)


def normalize_text(data: bytes) -> bytes:
    """Reject text that is not ASCII-compatible, and convert bare CR line breaks to LF."""
    if b"\0" in data[:4096]:
        raise FewpointError("expected text in UTF-8 or another ASCII-compatible encoding, got binary data or UTF-16.")
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def remove_blank_lines(data: bytes) -> bytes:
    return re.sub(rb"\n\s*\n", b"\n", data.lstrip())


def find_line_offsets(data: bytes) -> np.ndarray:
    """Return (line_count + 1,) offsets, such that line i is data[offsets[i] : offsets[i + 1]]."""
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    if data and not data.endswith(b"\n"):
        line_ends = np.append(line_ends, len(data))
    return np.insert(line_ends, 0, 0)


def _collapse_whitespace(data: bytes) -> bytes:
    """Reduce each run of spaces and tabs to one space, and remove those at the start and the end of a line."""
    has_irregular_spacing = any(pattern in data for pattern in (b"\t", b"  ", b" \n", b" \r", b"\n "))
    if not has_irregular_spacing and not data.startswith(b" ") and not data.endswith(b" "):
        return data
    text = np.frombuffer(data.replace(b"\t", b" ") + b"\n", np.uint8)
    precedes_token = np.append(text[1:] > SPACE, True)
    text = text[(text != SPACE) | precedes_token]
    follows_token = np.insert(text[:-1] > SPACE, 0, False)
    return text[(text != SPACE) | follows_token].tobytes()


def _restore_original_bytes(column: StringColumn) -> StringColumn:
    """Undo Arrow's transcoding from Latin-1, so that cells are written back in the file's own encoding."""
    if pc.all(pc.string_is_ascii(column)).as_py():
        return column
    return pa.array([cell.encode("latin-1") for cell in column.to_pylist()], pa.binary()).view(pa.string())


def _find_data_rows(table: pa.Table, first_column_is_free_text: bool) -> StringColumn:
    """Return a boolean mask of the rows that are neither empty nor comments with as many cells as a data row."""
    first_cells = table.column(0)
    is_comment = pc.or_(*(pc.starts_with(first_cells, prefix) for prefix in COMMENT_PREFIXES))
    if pc.any(is_comment).as_py():
        is_data = pc.is_in(first_cells, pa.array(SPREADSHEET_ERRORS))
        if first_column_is_free_text:  # an ID such as #3 is followed by at least the three coordinates
            are_numbers = [pc.match_substring_regex(cells, r"^\s*[-+]?[.,]?\d") for cells in table.columns[1:]]
            number_counts = np.sum([mask.to_numpy() for mask in are_numbers], axis=0)
            is_data = pc.or_(is_data, pa.array(number_counts >= 3))
        is_comment = pc.and_not(is_comment, is_data)
    is_data_row = pc.invert(is_comment)
    if pc.any(pc.equal(first_cells, "")).as_py():
        is_data_row = pc.and_(is_data_row, pc.not_equal(pc.binary_join_element_wise(*table.columns, ""), ""))
    return is_data_row


def _check_quotes(table: pa.Table, separator: str) -> None:
    """Raise if an unbalanced quote has merged rows of points into one cell."""
    escaped = re.escape(separator)
    number = r" *[-+]?\d[\d.,eE+-]* *"
    merged_row_pattern = rf"\n(.*{escaped})?{number}{escaped}{number}{escaped}{number}"
    for cells in table.columns:
        if pc.any(pc.match_substring(cells, "\n")).as_py():
            merged_cells = cells.filter(pc.match_substring_regex(cells, merged_row_pattern))
            if len(merged_cells):
                start = merged_cells[0].as_py().splitlines()[0][:MAX_QUOTED_LENGTH]
                raise FewpointError(
                    f"expected a closing quote after {start!r}, got further rows; add or remove a quote."
                )


def split_rows(
    data: bytes,
    separator: str = " ",
    column_count: int = 0,
    skip_pattern: str = COMMENT_PATTERN,
    first_column_is_free_text: bool = False,
) -> list[StringColumn]:
    """Split rows into columns of strings, without empty rows and comments.

    column_count: taken from the first row if 0.
    skip_pattern: a row with another number of cells is skipped if it matches, and is an error otherwise.
    first_column_is_free_text: a data row may start like a comment.
    """
    data = _collapse_whitespace(data) if separator == " " else data
    column_count = column_count or len(data.lstrip().split(b"\n", 1)[0].split())
    if not data or data.isspace():
        return [pa.array([], pa.string())] * column_count
    names = [str(index) for index in range(column_count)]
    invalid_rows: list[csv.InvalidRow] = []
    is_ascii = data.isascii()  # Arrow cannot report an invalid row that is not UTF-8, so other bytes pass as Latin-1

    def handle_invalid_row(row: csv.InvalidRow) -> str:
        if re.fullmatch(skip_pattern, row.text) or not row.text.strip(separator + " "):
            return "skip"
        invalid_rows.append(row)
        return "error"

    try:
        table = csv.read_csv(
            pa.py_buffer(data if data.endswith(b"\n") else data + b"\n"),
            csv.ReadOptions(column_names=names, use_threads=False, encoding="utf8" if is_ascii else "latin-1"),
            csv.ParseOptions(delimiter=separator, invalid_row_handler=handle_invalid_row, newlines_in_values=True),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise
        row = invalid_rows[0]
        raise FewpointError(
            f"expected {column_count} values per row, got {row.actual_columns} in {row.text[:MAX_QUOTED_LENGTH]!r}; "
            "correct or remove that row. If it is the last row, the file may be truncated."
        ) from error
    if b'"' in data:
        _check_quotes(table, separator)
    is_data_row = _find_data_rows(table, first_column_is_free_text)
    columns = (table if pc.all(is_data_row).as_py() else table.filter(is_data_row)).columns
    return columns if is_ascii else [_restore_original_bytes(column) for column in columns]


def parse_numbers(cells: StringColumn, decimal_mark: str = ".") -> np.ndarray:
    """Convert strings to float64, with NaN for a missing value."""
    if decimal_mark != ".":
        cells = pc.replace_substring(cells, decimal_mark, ".")
    try:
        return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        cells = pc.ascii_trim_whitespace(cells)
    try:
        cells = pc.if_else(pc.is_in(cells, pa.array(MISSING_VALUES)), "nan", cells)
        return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid as error:
        match = re.search("'(.*)' as a scalar", str(error), re.DOTALL)
        raise FewpointError(f"expected a number, got {match[1][:MAX_QUOTED_LENGTH] if match else ''!r}.") from error


def parse_column(cells: StringColumn, decimal_mark: str = ".") -> np.ndarray:
    """Convert strings to float64, or to 64-bit integers where float64 would round them, as it does timestamps."""
    values = parse_numbers(cells, decimal_mark)
    if values.size and max(values.max(), -values.min()) >= MAX_EXACT_FLOAT_INTEGER:
        for integer_type in (pa.int64(), pa.uint64()):
            try:
                return pc.cast(cells, integer_type).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                continue
    return values


def parse_typed_column(name: str, cells: StringColumn, declared_type: np.dtype) -> TextColumn:
    """Parse a column whose type a header declares. Values that the type would alter keep a wider one.

    Floats stay float64, since text often has more digits than a declared float32.
    """
    try:
        values = parse_column(cells)
    except FewpointError as error:
        raise FewpointError(f"field {name!r}: {error}") from error
    if declared_type.kind != "f":
        with np.errstate(invalid="ignore"):
            converted = values.astype(declared_type)
        values = converted if np.array_equal(converted, values) else values
    return TextColumn(values, cells)


def parse_number_rows(data: bytes, column_count: int = 0) -> list[np.ndarray]:
    """Return float64 columns from rows of space-separated numbers."""
    return [parse_numbers(cells) for cells in split_rows(data, column_count=column_count)]


def parse_ragged_rows(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return all the numbers of rows of unequal length, concatenated, and the (row_count,) length of each row."""
    is_token = np.frombuffer(data, np.uint8) > SPACE
    token_offsets = np.flatnonzero(is_token & ~np.insert(is_token[:-1], 0, False))
    return np.array(data.split(), float), np.diff(np.searchsorted(token_offsets, find_line_offsets(data)))


def format_values(values: np.ndarray, decimal_mark: str = ".") -> StringColumn:
    """Return the shortest strings that parse to the same values."""
    if values.dtype.kind in "OS":  # text in its file's encoding, which need not be valid UTF-8
        cells = [cell if isinstance(cell, bytes) else str(cell).encode() for cell in values]
        return pa.array(cells, pa.binary()).view(pa.string())
    cells = pc.cast(pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("="))), pa.string())
    return pc.replace_substring(cells, ".", decimal_mark) if decimal_mark != "." and values.dtype.kind == "f" else cells


def format_columns(table: Table, decimal_mark: str = ".") -> list[StringColumn]:
    """Return the cells of every scalar column and vector component. Unchanged columns keep their original text."""
    columns = []
    for name, values in table.columns.items():
        if name in table.text_columns:
            columns.append(table.text_columns[name].cells)
        else:
            components = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
            columns.extend(format_values(component, decimal_mark) for component in components)
    return columns


def join_rows(columns: Sequence[StringColumn], separator: str = " ", newline: str = "\n") -> bytes:
    """Return rows of text, each followed by `newline`."""
    blocks = []
    for start in range(0, len(columns[0]), JOIN_ROW_COUNT):
        rows = pc.binary_join_element_wise(*(cells[start : start + JOIN_ROW_COUNT] for cells in columns), separator)
        rows = rows.combine_chunks() if isinstance(rows, pa.ChunkedArray) else rows
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), newline)
        blocks += [joined[0].as_buffer(), newline.encode()]
    return b"".join(blocks)
