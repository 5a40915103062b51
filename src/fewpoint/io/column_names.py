"""Names for the columns of files that have none: given by the user, or inferred from the values."""

from collections.abc import Sequence

import numpy as np

from fewpoint.core.cloud import MAX_16_BIT_COLOR
from fewpoint.core.errors import FewpointError
from fewpoint.io.field_names import NORMAL, RGB, XYZ

MAX_INFERRED_CLASS_COUNT = 64  # an unnamed column with more distinct values is not a label column
MAX_SAMPLE_ROW_COUNT = 100_000
NORMAL_LENGTH_TOLERANCE = 0.01
MIN_UNIT_NORMAL_FRACTION = 0.9

LABEL = ("label",)
INTENSITY = ("intensity",)
# The column groups that commonly follow x, y and z. Of two layouts of equal width, the one with labels comes first.
COMMON_LAYOUTS: list[tuple[tuple[str, ...], ...]] = [
    (),
    (LABEL,),
    (INTENSITY,),
    (INTENSITY, LABEL),
    (RGB,),
    (NORMAL,),
    (RGB, LABEL),
    (NORMAL, LABEL),
    (INTENSITY, RGB),
    (RGB, INTENSITY),
    (NORMAL, INTENSITY),
    (INTENSITY, RGB, LABEL),
    (RGB, NORMAL),
    (NORMAL, RGB),
    (RGB, NORMAL, LABEL),
]


def _are_unit_vectors(values: np.ndarray) -> bool:
    if not len(values):
        return False
    has_unit_length = np.abs(np.hypot.reduce(values, axis=1) - 1) < NORMAL_LENGTH_TOLERANCE
    return bool(has_unit_length.mean() > MIN_UNIT_NORMAL_FRACTION)


def _matches_group(group: tuple[str, ...], values: np.ndarray) -> bool:
    """Return whether (row_count, len(group)) values are plausible for the column group."""
    values = values[np.isfinite(values).all(axis=1)]
    are_integers = bool((values == np.round(values)).all())
    if group == RGB:
        color_max = MAX_16_BIT_COLOR if are_integers else 1
        return values.min(initial=0) >= 0 and values.max(initial=0) <= color_max and not _are_unit_vectors(values)
    if group == LABEL:
        return are_integers and len(np.unique(values)) <= MAX_INFERRED_CLASS_COUNT
    return _are_unit_vectors(values) if group == NORMAL else True


def infer_column_names(columns: Sequence[np.ndarray]) -> list[list[str]]:
    """Return the names of every common layout that is consistent with the values."""
    stride = max(1, len(columns[0]) // MAX_SAMPLE_ROW_COUNT)
    sample = np.column_stack([column[::stride] for column in columns]).astype(float)
    candidates = []
    for layout in COMMON_LAYOUTS:
        group_ends = np.cumsum([len(XYZ), *map(len, layout)])
        group_values = np.split(sample, group_ends, axis=1)[1:]
        if group_ends[-1] == len(columns) and all(map(_matches_group, layout, group_values)):
            candidates.append([*XYZ, *(name for group in layout for name in group)])
    return candidates


def require_single_candidate(candidates: list[list[str]], column_count: int) -> list[str]:
    """Return the only candidate, or raise an error that lists the alternatives."""
    if len(candidates) == 1:
        return candidates[0]
    alternatives = " or ".join(f"`columns='{','.join(names)}'`" for names in candidates)
    remedy = alternatives or "`columns=` with a name for each, such as x,y,z,intensity,label"
    raise FewpointError(f"the {column_count} columns have no names, and their meaning is ambiguous; pass {remedy}.")


def parse_column_names(columns: str, column_count: int | None = None) -> list[str]:
    """Split the `columns` read option, and check that it has `column_count` names."""
    names = columns.replace(",", " ").split()
    if column_count is not None and len(names) != column_count:
        raise FewpointError(f"expected {column_count} names in `columns=`, one per column, got {len(names)}.")
    return names
