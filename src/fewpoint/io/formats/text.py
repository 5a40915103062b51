"""Delimited text, as programs and spreadsheets save it. Columns that do not change keep their text."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow.compute as pc

from fewpoint.core.cloud import PointCloud, find_field_name
from fewpoint.core.errors import FewpointError
from fewpoint.io.column_names import infer_column_names, parse_column_names, require_single_candidate
from fewpoint.io.delimited import (
    StringColumn,
    format_columns,
    format_values,
    join_rows,
    normalize_text,
    parse_column,
    parse_numbers,
    split_rows,
)
from fewpoint.io.field_names import XYZ, make_unique_names
from fewpoint.io.field_rules import FieldRules
from fewpoint.io.formats.text_layout import (
    Comment,
    TextLayout,
    detect_layout,
    find_comments,
    parse_header_names,
    starts_with_free_text,
)
from fewpoint.io.name_comments import format_name_comments, is_name_comment, parse_name_comments
from fewpoint.io.options import ReadOptions
from fewpoint.io.output_schema import OutputSchema
from fewpoint.io.table import Table, TextColumn
from fewpoint.io.table_export import build_table

SEPARATORS_BY_EXTENSION = {".csv": ",", ".tsv": "\t"}
SUMMARY_ROW_TITLE = re.compile(rb"\s*((grand )?totals?|sum|average|mean):?\s*", re.IGNORECASE)
DECIMAL_COMMA_NUMBER = r"^\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*$"
DECIMAL_POINT_NUMBER = r"^\s*[-+]?\d*\.\d+\s*$"


def _find_first_match(columns: list[StringColumn], pattern: str) -> str | None:
    matches = (cells.filter(pc.match_substring_regex(cells, pattern)) for cells in columns)
    return next((cells[0].as_py() for cells in matches if len(cells)), None)


def _detect_decimal_mark(columns: list[StringColumn]) -> str:
    columns_with_commas = [cells for cells in columns if pc.any(pc.match_substring(cells, ",")).as_py()]
    comma_number = _find_first_match(columns_with_commas, DECIMAL_COMMA_NUMBER)
    if comma_number is None:
        return "."
    point_number = _find_first_match(columns, DECIMAL_POINT_NUMBER)
    if point_number:
        raise FewpointError(
            f"expected one decimal mark, got both {comma_number} and {point_number}; "
            "save the file with one decimal mark and no digit grouping."
        )
    return ","


def _check_for_summary_row(first_cells: StringColumn) -> None:
    """Raise if the last row is a spreadsheet's totals, which would otherwise be read as a point."""
    last_cell = first_cells[-1].as_buffer().to_pybytes() if len(first_cells) else b""
    if SUMMARY_ROW_TITLE.fullmatch(last_cell):
        raise FewpointError(f"expected a point in the last row, got a row of {last_cell.decode()!r} values; remove it.")


def _infer_names(columns: list[StringColumn], decimal_mark: str) -> list[str]:
    """Name the columns by their values. Trailing empty columns, which spreadsheets leave, get no name."""
    try:
        values = [parse_numbers(cells, decimal_mark) for cells in columns]
    except FewpointError as error:
        raise FewpointError(f"{error} If the columns have no header line, pass `columns=` to name them.") from error
    while len(values) > len(XYZ) and np.isnan(values[-1]).all():
        values.pop()
    return require_single_candidate(infer_column_names(values), len(values))


def _remove_name_comments(layout: TextLayout) -> TextLayout:
    preamble = tuple(line for line in layout.preamble if not is_name_comment(line.decode(errors="replace")))
    header_index = None if layout.header_index is None else preamble.index(layout.preamble[layout.header_index])
    return replace(layout, preamble=preamble, header_index=header_index)


def read_table(path: Path, read_options: ReadOptions) -> Table:
    data = normalize_text(path.read_bytes())
    layout, column_count = detect_layout(data, parse_column_names(read_options.columns or ""))
    names = []
    if read_options.columns:
        names = parse_column_names(read_options.columns, column_count)
    elif layout.header_index is not None:
        names = parse_header_names(layout.preamble[layout.header_index], layout.separator)
    body = data[sum(map(len, layout.preamble)) :].removeprefix(codecs.BOM_UTF8)
    columns = split_rows(body, layout.separator, column_count, first_column_is_free_text=starts_with_free_text(names))
    _check_for_summary_row(columns[0])
    decimal_mark = _detect_decimal_mark(columns)
    layout = replace(layout, comments=find_comments(body, layout.separator, column_count, names))
    names = names or _infer_names(columns, decimal_mark)
    names = make_unique_names(names[index] if index < len(names) else "" for index in range(column_count))

    layout = replace(layout, extension=path.suffix.lower(), decimal_mark=decimal_mark, column_names=tuple(names))
    preamble = [line.decode(errors="replace") for line in layout.preamble]
    if class_names := parse_name_comments(preamble):
        layout = _remove_name_comments(layout)
    table = Table(dict.fromkeys(names, np.empty(0)), layout, class_names=class_names)
    roles = table.find_roles()
    if read_options.label_field:
        roles = roles._replace(label=find_field_name(names, read_options.label_field))
    for name, cells in zip(names, columns, strict=True):
        try:
            values = parse_column(cells, decimal_mark)
        except FewpointError as error:
            if name in roles.list_fields():
                raise FewpointError(f"column {name!r}: {error}") from error
            values = cells.cast("binary").to_numpy(zero_copy_only=False)
        table.text_columns[name] = TextColumn(values, cells)
        table.columns[name] = values.copy()
    return table


def get_field_rules(_cloud: PointCloud) -> FieldRules:
    return FieldRules(stores_text=True, stores_class_names=True, allows_spaces_in_names=True)


def get_spreadsheet_rules(cloud: PointCloud) -> FieldRules:
    """CSV and TSV have no comments."""
    return replace(get_field_rules(cloud), stores_class_names=False)


def _quote_cells(cells: StringColumn, separator: str) -> StringColumn:
    needs_quotes = pc.match_substring(cells, separator)
    for character in '"\n\r':
        needs_quotes = pc.or_(needs_quotes, pc.match_substring(cells, character))
    if separator == " ":  # an empty cell would otherwise vanish between its separators
        needs_quotes = pc.or_(needs_quotes, pc.equal(cells, ""))
    if not pc.any(needs_quotes).as_py():
        return cells
    quoted_cells = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted_cells, cells)


def _choose_layout(table: Table, extension: str) -> TextLayout:
    """Keep the source's layout, unless the extension calls for another separator.

    A .csv file with semicolons, as spreadsheets save it in many locales, keeps them when it is written as .csv.
    """
    separator = SEPARATORS_BY_EXTENSION.get(extension)
    original = table.layout
    if not isinstance(original, TextLayout):
        return TextLayout(separator or " ")
    if separator in (None, original.separator) or (extension == original.extension and original.separator != " "):
        return original
    titles = tuple(line for index, line in enumerate(original.preamble) if index != original.header_index)
    return TextLayout(separator or " ", newline=original.newline, preamble=titles, comments=original.comments)


def _build_preamble(table: Table, layout: TextLayout) -> list[bytes]:
    """Return the lines before the first row, with a header line that names any new columns."""
    lines = list(layout.preamble)
    if table.is_subset:  # CloudCompare writes the point count on a line of its own
        count_line = f"{len(table)}{layout.newline}".encode()
        lines = [count_line if line.strip().isdigit() else line for line in lines]
    names = tuple(table.columns)
    if names == layout.column_names:
        return lines
    header_index = layout.header_index
    prefix = b""
    if header_index is not None and names[: len(layout.column_names)] == layout.column_names:
        original_names = parse_header_names(lines[header_index], layout.separator)
        if len(original_names) == len(layout.column_names) and layout.separator.encode() in lines[header_index]:
            prefix = lines[header_index].rstrip(b"\r\n") + layout.separator.encode()
            names = names[len(original_names) :]
    titles = _quote_cells(format_values(np.array(names, object)), layout.separator).to_pylist()
    header_line = prefix + (layout.separator.join(titles) + layout.newline).encode()
    if header_index is not None:
        lines[header_index] = header_line
    elif layout.separator == " " or layout.column_names:  # as a comment, for programs that expect only numbers
        lines.append(b"# " + header_line)
    else:
        lines.append(header_line)
    return lines


def write_cloud(file: BinaryIO, chunks: Iterable[PointCloud], schema: OutputSchema) -> None:
    (cloud,) = chunks
    table = build_table(cloud, schema)
    layout = _choose_layout(table, schema.path.suffix.lower())
    original_mark = table.layout.decimal_mark if isinstance(table.layout, TextLayout) else layout.decimal_mark
    columns = []
    for (name, values), cells in zip(table.columns.items(), format_columns(table, layout.decimal_mark), strict=True):
        is_numeric = values.dtype.kind in "iuf"
        if is_numeric and original_mark != layout.decimal_mark:
            cells = pc.replace_substring(cells, original_mark, layout.decimal_mark)
        may_need_quotes = not is_numeric or name in table.text_columns or layout.decimal_mark == layout.separator
        columns.append(_quote_cells(cells, layout.separator) if may_need_quotes else cells)
    preamble = _build_preamble(table, layout)
    file.writelines(preamble)
    # A file that has no comment yet may be meant for a program that accepts none.
    has_comments = any(line.startswith(b"#") for line in preamble)
    if has_comments and len(table) and schema.path.suffix.lower() not in SEPARATORS_BY_EXTENSION:
        file.writelines(f"{line}{layout.newline}".encode() for line in format_name_comments("#", schema.class_names))
    start = 0
    for comment in (*(() if table.is_subset else layout.comments), Comment(len(table), b"")):
        rows = [cells[start : comment.row_index] for cells in columns]
        file.writelines([join_rows(rows, layout.separator, layout.newline), comment.line])
        start = comment.row_index
