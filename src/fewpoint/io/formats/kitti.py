"""Headerless float32 sweeps: KITTI's x y z intensity, and nuScenes' x y z intensity ring."""

from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.core.units import Units
from fewpoint.io.column_names import parse_column_names
from fewpoint.io.field_names import XYZ, make_unique_names
from fewpoint.io.options import ReadOptions
from fewpoint.io.table import Table

VALUE_TYPE = np.dtype("<f4")
NAMES_BY_FIELD_COUNT = {3: XYZ, 4: (*XYZ, "intensity"), 5: (*XYZ, "intensity", "ring")}
KITTI_FIELD_COUNT = 4
NUSCENES_FIELD_COUNT = 5
NUSCENES_SUFFIX = ".pcd.bin"
MAX_PLAUSIBLE_VALUE = 1e9
MAX_IMPLAUSIBLE_FRACTION = 0.01  # allows for nodata values

CANDIDATE_FIELD_COUNTS = range(3, 8)
MAX_SAMPLE_COUNT = 42_000  # values; a multiple of every candidate
BIN_COUNT = 8
MIN_SIGNIFICANCE = 8  # standard deviations of the chi-squared statistic
MIN_RELATIVE_SCORE = 0.9  # a multiple of the true field count scores as high as that count


def _score_field_count(bin_indices: np.ndarray, field_count: int) -> float:
    """Return how much the columns' distributions differ, as chi-squared above its mean; 0 if that is insignificant."""
    field_indices = np.arange(len(bin_indices)) % field_count
    observed = np.bincount(field_indices * BIN_COUNT + bin_indices, minlength=field_count * BIN_COUNT)
    observed = observed.reshape(field_count, BIN_COUNT)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(bin_indices)
    chi_squared = ((observed - expected)[expected > 0] ** 2 / expected[expected > 0]).sum()
    degrees_of_freedom = (field_count - 1) * (BIN_COUNT - 1)
    excess = float(chi_squared - degrees_of_freedom)
    return excess if excess > MIN_SIGNIFICANCE * np.sqrt(2 * degrees_of_freedom) else 0.0


def detect_field_count(values: np.ndarray) -> int | None:
    """Return the period of a flat array of records, or None if its values do not show one.

    With a wrong period, every column is a mixture of the same fields, and so has the same distribution.
    """
    sample = np.nan_to_num(values[:MAX_SAMPLE_COUNT].astype(np.float64), posinf=0, neginf=0)
    if not len(sample):
        return None
    bin_indices = np.searchsorted(np.quantile(sample, np.arange(1, BIN_COUNT) / BIN_COUNT), sample)
    scores = {field_count: _score_field_count(bin_indices, field_count) for field_count in CANDIDATE_FIELD_COUNTS}
    min_score = MIN_RELATIVE_SCORE * max(scores.values())
    return next((field_count for field_count, score in scores.items() if score >= min_score > 0), None)


def read_table(path: Path, read_options: ReadOptions) -> Table:
    values = np.fromfile(path, VALUE_TYPE)
    if read_options.columns:
        names = make_unique_names(parse_column_names(read_options.columns))
    else:
        if np.count_nonzero(np.abs(values) > MAX_PLAUSIBLE_VALUE) > MAX_IMPLAUSIBLE_FRACTION * len(values):
            raise FewpointError(f"expected float32 coordinates below {MAX_PLAUSIBLE_VALUE:g}, got other binary data.")
        default_count = NUSCENES_FIELD_COUNT if path.name.lower().endswith(NUSCENES_SUFFIX) else KITTI_FIELD_COUNT
        field_count = detect_field_count(values) or default_count
        if field_count not in NAMES_BY_FIELD_COUNT:
            raise FewpointError(f"expected 3 to 5 values per point, got {field_count}; pass `columns=` to name them.")
        names = list(NAMES_BY_FIELD_COUNT[field_count])
    record_size = VALUE_TYPE.itemsize * len(names)
    if path.stat().st_size % record_size:
        raise FewpointError(
            f"expected a multiple of {record_size} bytes for the float32 fields {' '.join(names)}, got "
            f"{path.stat().st_size:,}; pass `columns=` if the file has other fields."
        )
    return Table(dict(zip(names, values.reshape(-1, len(names)).T, strict=True)), units=Units(1, 1), up="z")
