"""NumPy's .npy files: a structured array, or a plain one with a row per point."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.io.column_names import infer_column_names, parse_column_names, require_single_candidate
from fewpoint.io.field_names import NORMAL, RGB, XYZ, make_unique_names
from fewpoint.io.field_rules import FieldRules
from fewpoint.io.options import ReadOptions
from fewpoint.io.output_schema import OutputSchema
from fewpoint.io.row_count import count_binary_rows, is_padding, make_count_error
from fewpoint.io.table import Table
from fewpoint.io.table_export import are_equal, build_table, cast_if_exact


class PlainLayout(NamedTuple):
    """The layout of an array without field names."""

    dtype: np.dtype
    column_names: tuple[str, ...]


def _infer_names(columns: Sequence[np.ndarray]) -> list[list[str]]:
    """Return at most one candidate. Six or seven columns are x y z r g b and a label, as data sets store them."""
    candidates = infer_column_names(columns)
    if len(columns) == 7 and not any(NORMAL[0] in names for names in candidates):
        return [[*XYZ, *RGB, "label"]]
    if len(columns) == 6 and not candidates:
        return [[*XYZ, *RGB]]
    return candidates[:1]


def _load_array(path: Path) -> np.ndarray:
    mapped = np.lib.format.open_memmap(path, mode="r")  # checks the declared shape against the file size
    data = np.memmap(path, mode="r")[mapped.offset :]
    surplus = data[mapped.nbytes :]
    if is_padding(surplus) or not mapped.ndim:
        return np.array(mapped)
    if bytes(surplus[:6]) == np.lib.format.MAGIC_PREFIX:
        raise FewpointError("expected one array, got several; concatenate them and save them as one.")
    if not mapped.flags.c_contiguous:
        raise make_count_error(len(mapped), f"{len(surplus):,} more bytes")
    row_type = np.dtype((mapped.dtype, mapped.shape[1:]))
    return np.frombuffer(data, row_type, count_binary_rows(path, len(mapped), data, row_type.itemsize)).copy()


def read_table(path: Path, read_options: ReadOptions) -> Table:
    array = _load_array(path)
    if array.dtype.names:
        records = array.ravel()
        return Table({name: records[name] for name in array.dtype.names})
    if array.ndim != 2 or array.shape[1] < len(XYZ) or array.dtype.kind not in "iuf":
        raise FewpointError(
            f"expected a numeric array with a row per point and at least 3 columns, got {array.dtype} {array.shape}."
        )
    columns = list(array.T)
    if read_options.columns:
        names = make_unique_names(parse_column_names(read_options.columns, len(columns)))
    else:
        names = require_single_candidate(_infer_names(columns), len(columns))
    return Table(dict(zip(names, columns, strict=True)), PlainLayout(array.dtype, tuple(names)))


def get_field_rules(_cloud: PointCloud) -> FieldRules:
    return FieldRules(allows_spaces_in_names=True)


def write_cloud(file: BinaryIO, chunks: Iterable[PointCloud], schema: OutputSchema) -> None:
    """Write a plain array if that loses neither the meaning of a column nor a digit, and otherwise a structured one."""
    (cloud,) = chunks
    table = build_table(cloud, schema)
    layout = table.layout if isinstance(table.layout, PlainLayout) else PlainLayout(np.dtype(np.float64), ())
    columns = list(table.columns.values())
    is_numeric = all(values.ndim == 1 and values.dtype.kind in "iuf" for values in columns)
    if is_numeric and (tuple(table.columns) == layout.column_names or _infer_names(columns) == [list(table.columns)]):
        array = np.column_stack(columns)
        if all(
            are_equal(stacked.astype(values.dtype), values) for stacked, values in zip(array.T, columns, strict=True)
        ):
            np.save(file, cast_if_exact(array, layout.dtype))
            return
    np.save(file, table.to_records())
