"""How unlike the examples a voxel is. A forest cannot tell: far from all examples, its trees may still agree.

A voxel's novelty is the logarithm of a ratio of squared distances in feature space. The numerator is the distance to
the nearest example of its predicted class. The denominator is the geometric mean of two scales: how far examples lie
from those of their class in another spatial fold, and how far the voxel lies from other voxels of its own scan. The
second keeps rough surfaces, which are far from everything, familiar, and exposes smooth ones such as water.
"""

from dataclasses import dataclass

import numpy as np

from fewpoint.core.linalg import compute_squared_distances
from fewpoint.core.parallel import limit_blas_threads
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.quality.folds import assign_spatial_folds

SCAN_NEIGHBOR_RANK = 2  # from 0, among the scan's reference voxels, of which the voxel itself may be one
FEATURE_SPREAD_OFFSET = 8  # quantization steps; keeps nearly constant columns from dominating
# Squared distances are means over the columns, in units of the examples' variance.
DISTANCE_OFFSET = 0.01
DEFAULT_EXAMPLE_DISTANCE = 0.5  # where no class has examples in two folds


@dataclass(frozen=True)
class NoveltyModel:
    columns: np.ndarray  # the indices of the features in use
    means: np.ndarray  # (column_count,)
    scales: np.ndarray  # (column_count,) factors that standardize the features
    references: tuple[np.ndarray, ...]  # for each class, (reference_count, column_count) standardized examples
    log_example_distance: float

    @classmethod
    def fit(cls, examples: ExampleSet, class_count: int, columns: list[int]) -> "NoveltyModel":
        """`examples` are all labelled, and few enough to be compared with each other."""
        features = examples.quantized_features[:, columns].astype(np.float32)
        means = features.mean(axis=0)
        scales = np.float32(len(columns) ** -0.5) / (features.std(axis=0) + FEATURE_SPREAD_OFFSET)
        features = (features - means) * scales
        folds = assign_spatial_folds(examples.classes, examples.positions)
        masks = [examples.classes == class_index for class_index in range(class_count)]
        with limit_blas_threads():
            distances = [_measure_fold_distance(features[mask], folds[mask]) for mask in masks if folds[mask].any()]
        log_distance = float(_to_log(np.array(distances or [DEFAULT_EXAMPLE_DISTANCE])).mean())
        return cls(np.array(columns), means, scales, tuple(features[mask] for mask in masks), log_distance)

    def standardize_features(self, quantized_features: np.ndarray) -> np.ndarray:
        return (np.take(quantized_features, self.columns, axis=1) - self.means) * self.scales

    def compute_novelty(self, features: np.ndarray, classes: np.ndarray, scan_references: np.ndarray) -> np.ndarray:
        """Return the (row_count,) novelty of standardized `features`, given their predicted `classes`.

        scan_references: the standardized features of a small sample of the scan.
        """
        example_distances = np.ones(len(features), np.float32)  # stays for a class that has no usable example
        with limit_blas_threads():
            for class_index in np.unique(classes):
                rows, references = np.flatnonzero(classes == class_index), self.references[class_index]
                if len(references):
                    example_distances[rows] = compute_squared_distances(references, features[rows]).min(axis=0)
            scan_distances = compute_squared_distances(features, scan_references)
        rank = min(SCAN_NEIGHBOR_RANK, len(scan_references) - 1)
        scan_distances.partition(rank, axis=1)
        return _to_log(example_distances) - (_to_log(scan_distances[:, rank]) + self.log_example_distance) / 2


def _measure_fold_distance(features: np.ndarray, folds: np.ndarray) -> float:
    """Return the median squared distance from an example to the nearest one in another fold."""
    distances = compute_squared_distances(features, features)
    return float(np.median(np.where(folds[:, None] == folds, np.inf, distances).min(axis=0)))


def _to_log(squared_distances: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(squared_distances, 0) + np.float32(DISTANCE_OFFSET))
