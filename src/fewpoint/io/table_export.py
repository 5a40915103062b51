"""Conversion of a cloud to the columns that an output schema names."""

import numpy as np

from fewpoint.core.cloud import MAX_8_BIT_COLOR, MAX_16_BIT_COLOR, PointCloud, infer_color_max, normalize_colors
from fewpoint.io.label_codes import encode_labels
from fewpoint.io.output_schema import OutputSchema
from fewpoint.io.table import Table

COLOR_DEPTH_RATIO = MAX_16_BIT_COLOR // MAX_8_BIT_COLOR  # 257


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare arrays of any type, with NaN equal to NaN."""
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")


def cast_if_exact(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `values` as `dtype` if that changes none of them, and otherwise unchanged."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype, copy=False)
        if converted is values:
            return values
        # Comparing int64 with float64 rounds the integers, so the values must also survive the way back.
        is_exact = are_equal(converted, values) and are_equal(converted.astype(values.dtype), values)
    return converted if is_exact else values


def quantize_colors(rgb: np.ndarray, color_max: int = MAX_16_BIT_COLOR) -> np.ndarray:
    """Convert colors in 0..1 to uint16 in 0..`color_max`."""
    return np.round(np.nan_to_num(rgb).clip(0, 1) * color_max).astype(np.uint16)


def to_8_bit_colors(values: np.ndarray) -> np.ndarray:
    """Convert colors on any of the usual scales to uint8."""
    return quantize_colors(normalize_colors(values), MAX_8_BIT_COLOR).astype(np.uint8)


def _encode_colors(rgb: np.ndarray) -> np.ndarray:
    """Return uint8 colors where that is exact, and otherwise uint16."""
    colors = quantize_colors(rgb)
    is_read_as_8_bit = infer_color_max(colors) == MAX_8_BIT_COLOR
    if is_read_as_8_bit or not (colors % COLOR_DEPTH_RATIO).any():
        return np.round(colors / COLOR_DEPTH_RATIO).astype(np.uint8)
    return colors


def build_table(cloud: PointCloud, schema: OutputSchema) -> Table:
    """Return the columns to write. In the source's own format, they keep their order, types and unchanged text."""
    content = cloud.source.content if cloud.source else None
    original = content if isinstance(content, Table) else Table({})
    original_roles = original.find_roles()
    columns: dict[str, np.ndarray] = {}

    def add_column(name: str, values: np.ndarray, original_name: str | None) -> None:
        original_values = original.columns.get(original_name or "")
        is_numeric = original_values is not None and original_values.dtype.kind in "iuf"
        columns[name] = cast_if_exact(values, original.columns[original_name or ""].dtype) if is_numeric else values

    for axis, name in enumerate(schema.roles.position):
        add_column(name, cloud.xyz[:, axis], original_roles.position[axis] if original_roles.position else None)
    if cloud.rgb is not None and schema.roles.color:
        colors = original.stack_columns(original_roles.color) if original_roles.color else None
        if schema.is_source_format and colors is not None and are_equal(normalize_colors(colors), cloud.rgb):
            columns |= {name: original.columns[name] for name in original_roles.color}
        else:
            columns |= dict(zip(schema.roles.color, _encode_colors(cloud.rgb).T, strict=True))
    if cloud.intensity is not None and schema.roles.intensity:
        add_column(schema.roles.intensity, cloud.intensity, original_roles.intensity)
    columns.update(schema.iter_attribute_columns(cloud, cloud.attributes))
    if cloud.labels is not None and schema.label_field:
        codes = encode_labels(cloud)
        original_name = cloud.source.label_field if cloud.source else None
        original_codes = original.columns.get(original_name or "")
        if original_codes is not None and original_codes.dtype.kind == "f":
            codes = np.where(np.isnan(original_codes) & (codes < 0), np.nan, codes)
        add_column(schema.label_field, codes, original_name)

    if not schema.is_source_format:
        return Table(columns, faces=cloud.faces)
    field_order = [name for name in original.columns if name in columns] + list(columns)
    unchanged_text = {
        name: column
        for name, column in original.text_columns.items()
        if name in columns and are_equal(column.values, columns[name])
    }
    return Table(
        {name: columns[name] for name in field_order},
        original.layout,
        cloud.faces,
        text_columns=unchanged_text,
        is_subset=original.is_subset,
    )
