"""The default method for shape classification: groups of descriptors, and kernel ridge regression."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewpoint.classifiers.kernel_ridge import GroupWeights, KernelRidge
from fewpoint.core.parallel import parallel_map
from fewpoint.features import descriptors, pooled_descriptors
from fewpoint.features.local_shape import ShapeSurface
from fewpoint.features.schema import FeatureSchema


class _ShapeExtractor(NamedTuple):
    group_widths: Mapping[str, int]
    extract_descriptor: Callable[[ShapeSurface], np.ndarray]


_EXTRACTORS = {
    "descriptors": _ShapeExtractor(descriptors.VERSION_1_GROUP_WIDTHS, descriptors.extract_version_1_descriptor),
    "histograms": _ShapeExtractor(descriptors.GROUP_WIDTHS, descriptors.extract_histogram_descriptor),
    "pooled": _ShapeExtractor(pooled_descriptors.GROUP_WIDTHS, pooled_descriptors.extract_pooled_descriptor),
}

_ANY_ORIENTATION: GroupWeights = {"principal_covariance": 2, "principal_views": 1, "point_pairs": 1}
_COMMON_ORIENTATION: GroupWeights = {"box_views": 3, "proportional_views": 2, "box_covariance": 2, "extent": 0.5}
_Z_UP: GroupWeights = {"covariance_z": 6, "cylindrical_z": 1.5, "symmetry_z": 0.7}
_Y_UP: GroupWeights = {"covariance_y": 6, "cylindrical_y": 1.5, "symmetry_y": 0.7}
# One weighting of the descriptor groups for each assumption about the shapes' orientation.
CANDIDATE_WEIGHTS: tuple[GroupWeights, ...] = (
    # No assumption. This is also used where the examples are too few for validation.
    {**_ANY_ORIENTATION, **_COMMON_ORIENTATION, **_Z_UP, **_Y_UP},
    {**_ANY_ORIENTATION, **_COMMON_ORIENTATION, **_Z_UP},
    {**_ANY_ORIENTATION, **_COMMON_ORIENTATION, **_Y_UP},
    {**_ANY_ORIENTATION, **_Z_UP},
    {**_ANY_ORIENTATION, **_Y_UP},
    {**_ANY_ORIENTATION, "principal_axes": 0.3, "radial": 0.3},
)


@dataclass(frozen=True)
class FusedShapeMethod:
    feature_schema: FeatureSchema

    head_type = KernelRidge

    def extract_features(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(parallel_map(self._describe_sample, samples))

    def fit(self, features: np.ndarray, classes: np.ndarray) -> KernelRidge:
        return KernelRidge.fit(self.split_groups(features), classes, CANDIDATE_WEIGHTS)

    def predict_probabilities(self, head: KernelRidge, features: np.ndarray) -> np.ndarray:
        return head.predict_probabilities(features)

    def split_groups(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Return a (shape_count, group_width) view of each group in (shape_count, width) features."""
        widths = {
            name: _EXTRACTORS[entry.extractor].group_widths[name]
            for entry in self.feature_schema
            for name in entry.columns
        }
        return dict(zip(widths, np.split(features, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))

    def _describe_sample(self, points: np.ndarray) -> np.ndarray:
        surface = ShapeSurface.from_points(points)
        return np.concatenate(
            [_EXTRACTORS[entry.extractor].extract_descriptor(surface) for entry in self.feature_schema]
        )
