"""Named columns: the intermediate form of every format that is not streamed."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from fewpoint.core.cloud import Attributes, FieldClassNames, PointCloud, RowSelector, SourceFile
from fewpoint.core.errors import FewpointError
from fewpoint.core.units import Units
from fewpoint.io.field_names import (
    COLOR_NAMES,
    INTENSITY_NAMES,
    LABEL_NAMES,
    POSITION_NAMES,
    SPLAT_COLOR_NAMES,
    find_fields,
    find_label_field,
)
from fewpoint.io.label_codes import decode_labels, parse_codes
from fewpoint.io.options import ReadOptions

if TYPE_CHECKING:
    from fewpoint.io.delimited import StringColumn

SPHERICAL_HARMONIC_DC = 0.28209479177387814  # the degree-0 basis function, 1 / (2 sqrt(pi))


class FieldRoles(NamedTuple):
    """The names of the fields that store a cloud's `xyz`, `rgb`, `intensity` and `labels`."""

    position: tuple[str, ...] = ()
    color: tuple[str, ...] = ()
    intensity: str | None = None
    label: str | None = None

    def list_fields(self) -> list[str]:
        return [name for name in (*self.position, *self.color, self.intensity, self.label) if name]


class TextColumn(NamedTuple):
    """A column as a text file spells it, with a private copy of its values, which shows whether they were modified."""

    values: np.ndarray
    cells: "StringColumn"


@dataclass
class Table:
    """The columns of a file.

    columns: arrays of shape (point_count,) or (point_count, component_count), in the file's order.
    layout: whatever else the format's writer needs to reproduce the file.
    native_records: descriptions of the data that only the file's own format can store.
    text_columns: the original text of each column, for text encodings.
    is_subset: rows were selected, so that anything in `layout` that refers to row indices is invalid.
    """

    columns: dict[str, np.ndarray]
    layout: object = None
    faces: np.ndarray | None = None
    units: Units | None = None
    up: str | None = None
    native_records: list[str] = field(default_factory=list)
    text_columns: dict[str, TextColumn] = field(default_factory=dict)
    is_subset: bool = False
    class_names: FieldClassNames = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def list_scalar_fields(self) -> list[str]:
        return [name for name, values in self.columns.items() if values.ndim == 1]

    def find_roles(self) -> FieldRoles:
        """Recognize the columns with a standard meaning by their names."""
        names = self.list_scalar_fields()
        return FieldRoles(
            position=find_fields(names, POSITION_NAMES),
            color=find_fields(names, COLOR_NAMES),
            intensity=next(iter(find_fields(names, INTENSITY_NAMES)), None),
            label=next(iter(find_fields(names, LABEL_NAMES)), None),
        )

    def stack_columns(self, names: tuple[str, ...]) -> np.ndarray:
        return np.column_stack([self.columns[name] for name in names])

    def compute_splat_colors(self) -> np.ndarray | None:
        """Return the (point_count, 3) view-independent colors of Gaussian splats in 0..1, or None for other data."""
        names = find_fields(self.list_scalar_fields(), SPLAT_COLOR_NAMES)
        if not names:
            return None
        return np.clip(0.5 + SPHERICAL_HARMONIC_DC * self.stack_columns(names), 0, 1).astype(np.float32)

    def to_records(self, byte_order: Literal["<", ">"] = "<") -> np.ndarray:
        """Return the columns as one packed structured array."""
        row_type = [
            (name, values.dtype.newbyteorder(byte_order), values.shape[1:]) for name, values in self.columns.items()
        ]
        records = np.empty(len(self), row_type)
        for name, values in self.columns.items():
            records[name] = values
        return records

    def select_rows(self, rows: RowSelector) -> Self:
        indices = np.arange(len(self))[rows]
        columns = {name: values[indices] for name, values in self.columns.items()}
        text_columns = {
            name: TextColumn(column.values[indices], column.cells.take(indices))
            for name, column in self.text_columns.items()
        }
        return replace(self, columns=columns, text_columns=text_columns, faces=None, is_subset=True)


def build_cloud(table: Table, file_name: str, format_name: str, read_options: ReadOptions) -> PointCloud:
    """Convert a file's columns to a cloud that refers back to them."""
    roles = table.find_roles()
    if not roles.position:
        raise FewpointError(
            f"expected fields named x, y and z, got {', '.join(table.columns)}; pass `columns=` to name them."
        )
    roles = roles._replace(label=find_label_field(table.list_scalar_fields(), read_options, roles.label))
    if roles.label in roles.position:
        raise FewpointError(
            f"expected `label_field=` to name a field of class codes, got the coordinate {roles.label!r}."
        )
    source = SourceFile(file_name, format_name, table, roles.label, unlabelled=read_options.unlabelled)
    source.class_names = table.class_names
    if roles.label:
        source.codes = parse_codes(table.columns[roles.label])
        source.labels = decode_labels(source.codes, read_options.unlabelled)
    has_intensity = roles.intensity != roles.label
    return PointCloud(
        xyz=table.stack_columns(roles.position),
        rgb=table.stack_columns(roles.color) if roles.color else table.compute_splat_colors(),
        labels=source.labels,
        intensity=table.columns[roles.intensity].copy() if roles.intensity and has_intensity else None,
        attributes=Attributes({key: values for key, values in table.columns.items() if key not in roles.list_fields()}),
        faces=table.faces,
        up=read_options.up or table.up,
        units=table.units,
        source=source,
        names=table.class_names.get(roles.label or ""),
    )
