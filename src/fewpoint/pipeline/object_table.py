"""Write the table of objects as CSV or GeoJSON."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.instances.measurement import PUBLIC_COLUMNS
from fewpoint.io.atomic import atomic_write

COLUMNS = ["file", *PUBLIC_COLUMNS[:2], "class_name", *PUBLIC_COLUMNS[2:]]
_GEOJSON_SUFFIXES = (".geojson", ".json")
_POSITION_COLUMNS = ("x", "y", "z", "box_x", "box_y", "box_z")
_METRIC_DECIMALS = 5
_ANGULAR_DECIMALS = 9  # of a degree: 0.1 mm
# Text that a spreadsheet would take for a formula, a number, a date or a Boolean.
_INTERPRETED_TEXT = re.compile(r"\s*[=+\-@].*|[\t\r\n].*|[\s.$]*\d[\d\s.,:/%eE+\-]*|true|false", re.DOTALL | re.I)
_SEPARATED_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=\s*[=+\-@])")  # where a locale splits cells at semicolons

Row = dict[str, object]


class ObjectTable(NamedTuple):
    """The objects of one file, or of adjoining files."""

    records: np.ndarray  # of instances.measurement.OBJECT_RECORD
    paths: Sequence[Path]  # the output file that has each object's first point
    names: Mapping[int, str]
    crs: str | None  # a URN or WKT
    is_angular: bool


def check_table_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", *_GEOJSON_SUFFIXES):
        raise FewpointError(f"expected `table=` to end in .csv or .geojson, got {path}.")


def check_single_crs(path: Path, crs_by_file: Iterable[tuple[Path, str | None]]) -> None:
    """Raise if the table at `path` is GeoJSON, which has one coordinate system, and the files declare several."""
    if path.suffix.lower() in _GEOJSON_SUFFIXES:
        files = list({crs: file for file, crs in crs_by_file if crs}.values())
        if len(files) > 1:
            raise FewpointError(
                f"expected one coordinate system for {path}, got different ones in {files[0]} and {files[1]}; write "
                "a CSV table, or one table for each system."
            )


def write_object_table(path: Path, tables: Sequence[ObjectTable]) -> None:
    rows = (row for table in tables for row in _iter_rows(table))
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        if path.suffix.lower() in _GEOJSON_SUFFIXES:
            _write_geojson(text, rows, next((table.crs for table in tables if table.crs), None))
        else:
            _write_csv(text, rows)
        text.detach()


def _iter_rows(table: ObjectTable) -> Iterator[Row]:
    for record, path in zip(table.records, table.paths, strict=True):
        row: Row = {"file": str(path), "class_name": table.names.get(int(record["class"]), "")}
        for name in PUBLIC_COLUMNS:
            value = record[name].item()
            decimals = _ANGULAR_DECIMALS if table.is_angular and name in _POSITION_COLUMNS else _METRIC_DECIMALS
            row[name] = round(value, decimals) if math.isfinite(value) else None
        yield {name: row[name] for name in COLUMNS}


def _write_csv(file: TextIO, rows: Iterable[Row]) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    writer.writerows(
        [_escape_text(value) if isinstance(value, str) else value for value in row.values()] for row in rows
    )


def _escape_text(text: str) -> str:
    """A leading apostrophe keeps a cell text."""
    return _SEPARATED_FORMULA.sub("'", f"'{text}" if _INTERPRETED_TEXT.fullmatch(text) else text)


def _write_geojson(file: TextIO, rows: Iterable[Row], crs: str | None) -> None:
    """The member `crs` is that of the 2008 specification, which GDAL and QGIS read."""
    file.write('{"type": "FeatureCollection",\n')
    if crs:
        file.write(f'"crs": {json.dumps({"type": "name", "properties": {"name": crs}})},\n')
    file.write('"features": [')
    for index, row in enumerate(rows):
        geometry = {"type": "Point", "coordinates": [row["x"], row["y"], row["z"]]}
        feature = {"type": "Feature", "geometry": geometry, "properties": row}
        file.write(f"{',' if index else ''}\n{json.dumps(feature)}")
    file.write("\n]}\n")
