"""The names of a file's class codes: those that it stores, and ASPRS's where its codes are seen to be ASPRS's."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from fewpoint.core.cloud import PointCloud, normalize_class_name
from fewpoint.io.asprs import ASPRS_NAMES, BUILDING, GROUND, LOW_VEGETATION, NOISE_CODES, find_asprs_codes

if TYPE_CHECKING:
    from fewpoint.io.cloud_file import CloudFile

_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 1000, 10_000
_POINTS_PER_CELL = 30
_MAX_LOW_VEGETATION_METERS = 2.0
_MAX_LOW_VEGETATION_HEIGHT = 0.05  # of the horizontal extent; a room's walls are higher
_MAX_LOW_VEGETATION_DEPTH = 0.02  # of the highest class; on a slope, grass may lie under its cell's mean
_CODES_OF_ANY_HEIGHT = (0, 1, *NOISE_CODES)


def find_codes_by_name(name: str, names: Mapping[int, str]) -> list[int]:
    """Return the codes with this name. Codes that have their ASPRS names also answer to synonyms, such as "roof"."""
    key = normalize_class_name(name)
    codes = [code for code, known_name in names.items() if normalize_class_name(known_name) == key]
    return codes or [code for code in find_asprs_codes(name) if _is_asprs_name(code, names.get(code, ""))]


def _is_asprs_name(code: int, name: str) -> bool:
    return code in find_asprs_codes(name)


def find_class_names(cloud: PointCloud, given: Mapping[int, str] | None = None) -> dict[int, str]:
    """Return names for the codes of `cloud`, a file or its first chunk. `given` names take precedence."""
    names = {**(cloud.names or {}), **(given or {})}
    is_contradicted = any(code in ASPRS_NAMES and not _is_asprs_name(code, name) for code, name in names.items())
    return names if is_contradicted or not has_asprs_meaning(cloud) else ASPRS_NAMES | names


def read_class_names(file: "CloudFile", given: Mapping[int, str] | None = None) -> dict[int, str]:
    """As `find_class_names`, for a file of any size."""
    return find_class_names(next(file.iter_chunks()), given)


def merge_class_names(name_tables: Iterable[Mapping[int, str]]) -> dict[int, str]:
    """Join the names of several files. The first name of a code stays, unless it is only ASPRS's default."""
    merged: dict[int, str] = {}
    for names in name_tables:
        merged |= {code: name for code, name in names.items() if merged.get(code) in (None, ASPRS_NAMES.get(code))}
    return merged


def has_asprs_meaning(cloud: PointCloud) -> bool:
    """Return whether the codes of a LAS classification mean what the standard says.

    Users also store their own codes there, such as 2 for a ceiling. So code 2 must lie under the other classes, and
    low vegetation must be low. A file without code 2 is trusted if it has a coordinate system.
    """
    source = cloud.source
    if source is None or source.codes is None or not source.has_asprs_codes:
        return False
    rows = _sample_evidence(source.codes)
    rows = rows[np.isfinite(cloud.xyz[rows]).all(axis=1)]
    xyz, codes = cloud.xyz[rows], source.codes[rows]
    if not (codes == GROUND).any():
        return cloud.units is not None or not len(codes)
    if cloud.units and (cloud.units.is_geocentric or not cloud.units.horizontal):
        return True  # z is no height, or has no common unit with x and y; only surveys have such coordinates
    meters_per_unit = cloud.units.vertical if cloud.units else 1.0
    return _has_asprs_heights(xyz * meters_per_unit, codes)


def _sample_evidence(codes: np.ndarray) -> np.ndarray:
    """Return the indices of a sample of the points whose class says something about their height."""
    step = 1 + len(codes) // _MAX_SAMPLE_COUNT
    rows = np.flatnonzero(~np.isin(codes[::step], _CODES_OF_ANY_HEIGHT)) * step
    if len(rows) < _MIN_SAMPLE_COUNT:  # the stride misses most of a few clicks
        rows = np.flatnonzero(~np.isin(codes, _CODES_OF_ANY_HEIGHT))
    return rows[:: 1 + len(rows) // _MAX_SAMPLE_COUNT]


def _has_asprs_heights(xyz: np.ndarray, codes: np.ndarray) -> bool:
    """Compare each class with the points of code 2 in the same cells of a coarse grid."""
    low, high = np.percentile(xyz[:, :2], [1, 99], axis=0)
    extent = float((high - low).max()) or 1.0
    side = max(1, int(np.sqrt(len(xyz) / _POINTS_PER_CELL)))
    columns, rows = ((xyz[:, :2] - low) * (side / extent)).clip(0, side - 1).astype(int).T
    cells, is_ground = columns * side + rows, codes == GROUND
    ground_counts = np.bincount(cells[is_ground], minlength=side**2)
    ground_z = np.bincount(cells[is_ground], xyz[is_ground, 2], side**2) / np.maximum(ground_counts, 1)
    is_compared = ~is_ground & (ground_counts[cells] > 0)
    heights, codes = (xyz[:, 2] - ground_z[cells])[is_compared], codes[is_compared]

    standing_codes = [code for code in range(LOW_VEGETATION, BUILDING + 1) if (codes == code).any()]
    medians = {code: float(np.median(heights[codes == code])) for code in standing_codes}
    vegetation = [height for code, height in medians.items() if code != BUILDING]
    max_low_height = min(_MAX_LOW_VEGETATION_METERS, _MAX_LOW_VEGETATION_HEIGHT * extent)
    min_low_height = -_MAX_LOW_VEGETATION_DEPTH * max([0, *medians.values()])
    return (
        all(height > 0 for code, height in medians.items() if code != LOW_VEGETATION)
        and min_low_height <= medians.get(LOW_VEGETATION, 0) < max_low_height
        and vegetation == sorted(vegetation)
    )
