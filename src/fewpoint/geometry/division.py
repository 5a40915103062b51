"""Divide groups of touching objects of a known size, as seen from above. Lengths are in cells."""

import numpy as np

from fewpoint.geometry.columns import Columns
from fewpoint.geometry.groups import average_rows

MIN_MULTIPLE = 1.6  # of one object's footprint, for a component to be several objects
_ITERATION_COUNT = 20


def compute_footprint_sizes(xyz: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the number of columns that each object covers."""
    columns = Columns.from_positions(xyz, labels)
    column_labels = np.empty(len(columns), np.int64)
    column_labels[columns.column_index] = labels
    return np.bincount(column_labels)


def divide_multiples(xyz: np.ndarray, labels: np.ndarray, footprint_size: float) -> np.ndarray:
    """Divide each component that covers several times `footprint_size` columns. Return new (point_count,) labels."""
    multiples = compute_footprint_sizes(xyz, labels) / footprint_size
    order = np.argsort(labels, kind="stable")
    offsets = np.searchsorted(labels[order], np.arange(len(multiples) + 1))
    divided, label_count = labels.copy(), len(multiples)
    for label in np.flatnonzero(multiples >= MIN_MULTIPLE):
        members = order[offsets[label] : offsets[label + 1]]
        part_count = round(multiples[label])
        divided[members] = label_count + _cluster_footprint(xyz[members], part_count)
        label_count += part_count
    return divided


def _cluster_footprint(xyz: np.ndarray, part_count: int) -> np.ndarray:
    """Return each voxel's part, by k-means on the columns. It starts from a bisection into parts of equal area."""
    from scipy.cluster.vq import vq

    columns = Columns.from_positions(xyz)
    xy = average_rows(columns.column_index, xyz[:, :2] - xyz[0, :2])
    parts = _bisect_evenly(xy, min(part_count, len(xy)))
    for _ in range(_ITERATION_COUNT):
        parts = np.unique(parts, return_inverse=True)[1]
        parts = vq(xy, average_rows(parts, xy))[0]
    return parts[columns.column_index]


def _bisect_evenly(xy: np.ndarray, part_count: int) -> np.ndarray:
    parts = np.zeros(len(xy), np.int64)
    if part_count > 1:
        major_axis = np.linalg.eigh(np.cov(xy.T))[1][:, -1]
        lower_count = part_count // 2
        lower, upper = np.split(np.argsort(xy @ major_axis, kind="stable"), [len(xy) * lower_count // part_count])
        parts[lower] = _bisect_evenly(xy[lower], lower_count)
        parts[upper] = lower_count + _bisect_evenly(xy[upper], part_count - lower_count)
    return parts
