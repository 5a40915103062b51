"""Detection of the separator, the header line and the first data row of a delimited text file."""

import codecs
import csv
import re
from dataclasses import dataclass
from typing import NamedTuple

from fewpoint.core.cloud import normalize_field_name
from fewpoint.core.errors import FewpointError
from fewpoint.io.delimited import COMMENT_PREFIXES, MISSING_VALUES, SPREADSHEET_ERRORS
from fewpoint.io.field_names import POSITION_NAMES, find_fields

SEPARATORS = ";\t|, "  # in order of precedence
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
NUMERIC_CHARACTERS = re.compile(r"[-+.,\deE]*")
COMMENT_CANDIDATE = re.compile(rb"\n([ \t]*(?:#|//)[^\n]*)")
MAX_SNIFFED_BYTES = 1 << 18
MAX_SNIFFED_LINES = 4000
MAX_SNIFFED_ROWS = 200
COORDINATE_COUNT = 3


class Comment(NamedTuple):
    row_index: int  # of the data row that follows it
    line: bytes


@dataclass(frozen=True)
class TextLayout:
    """How a text file is formatted.

    preamble: the lines before the first data row, with their line breaks.
    header_index: the index in `preamble` of the line that names the columns, if any.
    column_names: the unique names under which the columns were read.
    comments: the comment lines after the first data row.
    """

    separator: str
    extension: str = ""
    newline: str = "\n"
    decimal_mark: str = "."
    preamble: tuple[bytes, ...] = ()
    header_index: int | None = None
    column_names: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()


def _split_cells(line: bytes, separator: str) -> list[str]:
    text = line.decode("utf-8-sig", "replace").strip("\r\n")
    text = " ".join(text.split()) if separator == " " else text
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _has_comment_prefix(line: bytes) -> bool:
    text = line.decode("utf-8-sig", "replace").lstrip()
    return text.startswith(COMMENT_PREFIXES) and not text.startswith(SPREADSHEET_ERRORS)


def parse_header_names(line: bytes, separator: str) -> list[str]:
    """Split a header line, which may be a comment, and may use spaces whatever the rows' separator."""
    text = line.removeprefix(codecs.BOM_UTF8).lstrip(b"#/% ")
    names = _split_cells(text, separator if separator.encode() in text else " ")
    if separator != " " and line.removeprefix(codecs.BOM_UTF8).startswith(f"#{separator}".encode()):
        names[0] = "#"  # the name of a column of row numbers
    return names


def starts_with_free_text(column_names: list[str]) -> bool:
    """Return whether the first column is not a coordinate, so that a data row may start with '#', as IDs do."""
    coordinate_names = {name for names in POSITION_NAMES for name in names}
    return bool(column_names) and normalize_field_name(column_names[0]) not in coordinate_names


def _choose_separator(rows: list[bytes]) -> str:
    def score_separator(separator: str) -> tuple[int, int]:
        """Return the number of rows that could be points, and the number of those that are entirely numeric."""
        split_rows = (_split_cells(row, separator) for row in rows)
        point_rows = [cells for cells in split_rows if _count_numbers(cells) >= COORDINATE_COUNT]
        return len(point_rows), sum(_count_numbers(cells) == sum(map(bool, cells)) for cells in point_rows)

    return max(
        (separator for separator in SEPARATORS if separator.encode() in b"".join(rows)),
        key=score_separator,
        default=" ",
    )


def _is_header(line: bytes, separator: str, column_count: int) -> bool:
    names = parse_header_names(line, separator)
    fits_rows = len(names) <= column_count + 1 and sum(map(bool, names)) <= column_count
    return fits_rows and bool(find_fields(names, POSITION_NAMES))


def _is_data_row(line: bytes, separator: str, column_count: int, names: list[str], follows_header: bool) -> bool:
    """Return whether a line before the first known point is a point, or a malformed one that must not be skipped."""
    cells = _split_cells(line, separator)
    number_count = _count_numbers(cells)
    if _has_comment_prefix(line):
        has_coordinates = _count_numbers(cells[1:]) >= COORDINATE_COUNT
        return starts_with_free_text(names) and len(cells) == column_count and has_coordinates
    if len(cells) < 2:  # a title, or a point count
        return False
    if follows_header:  # only a row of units may come between the header and the points
        return number_count > 0 or any(cell in MISSING_VALUES for cell in cells if cell)
    if len(cells) == column_count:
        return number_count >= 2 or cells[0] in SPREADSHEET_ERRORS
    is_grid_size = len(cells) == 2 and all(map(str.isdigit, cells))
    is_numeric = all(NUMERIC_CHARACTERS.fullmatch(cell) for cell in cells) and number_count > 0
    starts_like_point = bool(NUMBER.fullmatch(cells[0])) and number_count >= max(len(cells) - 1, 2)
    starts_like_header = [cell.lower() for cell in cells[:2]] == ["x", "y"] and number_count >= 2
    return (is_numeric or starts_like_point or starts_like_header) and not is_grid_size


def detect_layout(data: bytes, given_names: list[str]) -> tuple[TextLayout, int]:
    """Return the layout and the column count, from the first lines. `given_names` are those of the `columns` option."""
    lines = data[:MAX_SNIFFED_BYTES].splitlines(keepends=True)
    lines = (lines[:-1] if len(data) > MAX_SNIFFED_BYTES else lines)[:MAX_SNIFFED_LINES]
    rows = [line for line in lines if re.search(rb"\d|nan", line, re.IGNORECASE)]
    rows = ([row for row in rows if not _has_comment_prefix(row)] or rows)[:MAX_SNIFFED_ROWS]
    separator = _choose_separator(rows)
    split_rows = (_split_cells(row, separator) for row in rows)
    widths = [len(cells) for cells in split_rows if _count_numbers(cells) >= COORDINATE_COUNT]
    if not widths:
        return _detect_header_only_layout(lines)
    column_count = max(widths, key=widths.count)

    header_index = None
    names = given_names
    for index, line in enumerate(lines):
        if _is_header(line, separator, column_count):
            header_index = index
            names = given_names or parse_header_names(line, separator)
        elif _is_data_row(line, separator, column_count, names, follows_header=header_index is not None):
            newline = "\r\n" if line.endswith(b"\r\n") else "\n"
            layout = TextLayout(separator, newline=newline, preamble=tuple(lines[:index]), header_index=header_index)
            return layout, column_count
    return _detect_header_only_layout(lines)


def _detect_header_only_layout(lines: list[bytes]) -> tuple[TextLayout, int]:
    """Return the layout of a file with a header line and no points, or raise if it is not one."""
    for separator in SEPARATORS:
        if len(lines) == 1 and separator.encode() in lines[0] and lines[0].endswith(b"\n"):
            column_count = len(parse_header_names(lines[0], separator))
            if _is_header(lines[0], separator, column_count):
                return TextLayout(separator, preamble=tuple(lines), header_index=0), column_count
    raise FewpointError(
        "expected rows with x, y and z as plain numbers, without digit grouping, got no rows like that."
    )


def find_comments(body: bytes, separator: str, column_count: int, names: list[str]) -> tuple[Comment, ...]:
    """Return the comment lines in `body`, which starts with the first data row."""
    if not any(prefix.encode() in body for prefix in COMMENT_PREFIXES):
        return ()
    nonempty_row = re.compile(rb"^[\s%b]*?[^\s%b]" % ((re.escape(separator.encode()),) * 2), re.MULTILINE)
    comments = []
    row_count = offset = 0
    for match in COMMENT_CANDIDATE.finditer(body):
        is_complete_row = len(_split_cells(match[1], separator)) == column_count
        if not (is_complete_row and _is_data_row(match[1], separator, column_count, names, follows_header=True)):
            row_count += len(nonempty_row.findall(body[offset : match.start()]))
            offset = match.end()
            comments.append(Comment(row_count, match[1] + b"\n"))
    return tuple(comments)
