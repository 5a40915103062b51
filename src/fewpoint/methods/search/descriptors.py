"""Descriptors of objects that do not depend on their position or their rotation, and the cost of a match."""

from typing import NamedTuple

import numpy as np

from fewpoint.geometry.groups import average_rows, compute_group_maxima, compute_group_minima
from fewpoint.methods.search.cells import Cells
from fewpoint.methods.search.config import CONFIG, Tolerance
from fewpoint.methods.search.extents import measure_extents

_LENGTH_SLACK = 2.0  # cells: added to both sides of a ratio, since small lengths are imprecise
_ROBUST_SCALE = 4.0  # beyond this cost, one difference grows only logarithmically


class Descriptors(NamedTuple):
    """Each array has a row for each object. Lengths are in cells."""

    cell_counts: np.ndarray
    lengths: np.ndarray
    widths: np.ndarray
    tops: np.ndarray  # heights above the ground
    bases: np.ndarray
    tapers: np.ndarray  # the mean radius of the upper half over that of the lower
    shapes: np.ndarray  # (object_count, 4) the means of `Cells.shapes`
    attributes: np.ndarray  # (object_count, 4)


def describe_objects(cells: Cells, rows: np.ndarray, objects: np.ndarray) -> Descriptors:
    """Describe the cells `rows`, which `objects` groups with consecutive indices from 0."""
    xyz, heights = cells.xyz[rows], cells.heights[rows]
    cell_counts = np.bincount(objects)
    tops, bases = compute_group_maxima(objects, heights), compute_group_minima(objects, heights)
    radii = np.linalg.norm(xyz[:, :2] - average_rows(objects, xyz[:, :2])[objects], axis=1)
    is_upper = heights > (tops + bases)[objects] / 2
    upper, lower = (
        np.bincount(objects, radii * mask) / np.maximum(np.bincount(objects, mask), 1) for mask in (is_upper, ~is_upper)
    )
    return Descriptors(
        cell_counts,
        *measure_extents(objects, xyz),
        tops,
        bases,
        (upper + 1) / (lower + 1),
        average_rows(objects, cells.shapes[rows]),
        average_rows(objects, cells.attributes[rows]),
    )


def compute_slenderness(example: Descriptors) -> float:
    """Return the height over the length of the one object of `example`, and at least 1."""
    return max(1.0, example.tops[0] / (example.lengths[0] + _LENGTH_SLACK))


def compute_match_costs(objects: Descriptors, example: Descriptors, uses_attributes: np.ndarray) -> np.ndarray:
    """Return each object's cost against the one object of `example`. `uses_attributes` is a (4,) mask."""
    height_tolerance = compute_slenderness(example) ** CONFIG.slenderness_exponent
    differences = [
        _compare_sizes(objects.cell_counts, example.cell_counts, CONFIG.cell_count),
        _compare_sizes(objects.lengths + _LENGTH_SLACK, example.lengths + _LENGTH_SLACK, CONFIG.length),
        _compare_sizes(objects.widths + _LENGTH_SLACK, example.widths + _LENGTH_SLACK, CONFIG.width),
        _compare_sizes(objects.tops + 1, example.tops + 1, CONFIG.top) / height_tolerance,
        _scale_differences((objects.bases - example.bases) / example.tops, CONFIG.base),
        np.log(objects.tapers / example.tapers) / CONFIG.taper,
        *((objects.shapes - example.shapes) / CONFIG.shape).T,
    ]
    attribute_costs = to_robust_costs((objects.attributes - example.attributes) / CONFIG.attributes) @ uses_attributes
    return to_robust_costs(np.array(differences)).sum(axis=0) + np.minimum(attribute_costs, CONFIG.max_attribute_cost)


def to_robust_costs(differences: np.ndarray) -> np.ndarray:
    """Return about the squares of small `differences`, and less for large ones."""
    return _ROBUST_SCALE * np.log1p(differences**2 / _ROBUST_SCALE)


def _compare_sizes(sizes: np.ndarray, example_size: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    return _scale_differences(np.log(sizes / example_size), tolerance)


def _scale_differences(differences: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    return differences / np.where(differences < 0, tolerance.below, tolerance.above)
