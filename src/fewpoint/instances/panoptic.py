"""Panoptic quality (Kirillov et al. 2019): how well predicted objects match true ones."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from fewpoint.instances.identifiers import NO_OBJECT

MIN_MATCH_IOU = 0.5

# The point count of each pair of a true and a predicted identifier.
Overlaps = Counter[tuple[int, int]]


class PanopticCounts(NamedTuple):
    """Counts that add up over scans."""

    iou_sum: float = 0.0  # over the matches
    match_count: int = 0
    true_count: int = 0
    predicted_count: int = 0

    def add(self, other: "PanopticCounts") -> "PanopticCounts":
        return PanopticCounts._make(first + second for first, second in zip(self, other, strict=True))

    @property
    def quality(self) -> float:
        """The summed IoU over the mean of the two object counts, in 0..1."""
        return 2 * self.iou_sum / max(self.true_count + self.predicted_count, 1)


def count_overlaps(truth: np.ndarray, predicted: np.ndarray) -> Overlaps:
    """Count the pairs of (point_count,) identifiers."""
    true_ids, rows = np.unique(truth, return_inverse=True)
    predicted_ids, columns = np.unique(predicted, return_inverse=True)
    keys, counts = np.unique(rows * len(predicted_ids) + columns, return_counts=True)
    rows, columns = np.divmod(keys, max(len(predicted_ids), 1))
    pairs = zip(true_ids[rows].tolist(), predicted_ids[columns].tolist(), strict=True)
    return Counter(dict(zip(pairs, counts.tolist(), strict=True)))


def match_objects(overlaps: Overlaps, min_point_count: int) -> PanopticCounts:
    """Match the objects that have at least `min_point_count` scored points."""
    true_sizes: Counter[int] = Counter()
    predicted_sizes: Counter[int] = Counter()
    for (true_id, predicted_id), count in overlaps.items():
        true_sizes[true_id] += count
        predicted_sizes[predicted_id] += count
    true_ids = {key for key, size in true_sizes.items() if size >= min_point_count and key > NO_OBJECT}
    predicted_ids = {key for key, size in predicted_sizes.items() if size >= min_point_count and key > NO_OBJECT}
    ious = [
        count / (true_sizes[true_id] + predicted_sizes[predicted_id] - count)
        for (true_id, predicted_id), count in overlaps.items()
        if true_id in true_ids and predicted_id in predicted_ids
    ]
    matches = [iou for iou in ious if iou > MIN_MATCH_IOU]
    return PanopticCounts(sum(matches), len(matches), len(true_ids), len(predicted_ids))
