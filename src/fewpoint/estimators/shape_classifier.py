"""Classification of whole shapes from a few examples of each class."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.core.batching import iter_batches
from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.core.progress import track_progress
from fewpoint.estimators.base import ClassTable, Estimator, FittedModel
from fewpoint.estimators.shape_sampling import sample_shape
from fewpoint.geometry.surface_sampling import CLASSIFICATION_POINT_COUNT
from fewpoint.io.conversion import as_clouds, is_single_cloud
from fewpoint.methods.shapes.base import ShapeMethod

MAX_EXAMPLE_COUNT = 20_000  # the kernel matrix of that many takes 1.6 GB
FEATURE_BATCH_SIZE = 256
PREDICTION_BATCH_SIZE = 2048  # larger, because a head converts all its examples for each batch


@dataclass(eq=False)
class ShapeClassifier(Estimator):
    """Assigns a class to each point cloud or mesh, whatever its position and size.

    method: "fused", "seg-nn" or "point-nn".

    `shapes` is a PointCloud or an array, or a sequence of them.
    """

    task = "classify"
    kind = "a model for classes of shapes"

    def fit(self, shapes: Any, names: ArrayLike) -> Self:
        """Fit to shapes and the class of each, which is a string or an integer."""
        clouds = as_clouds(shapes)
        if len(clouds) != np.size(names):
            raise FewpointError(f"names: expected {len(clouds):,} classes, one per shape, got {np.size(names):,}.")
        return self.fit_samples(_iter_samples(clouds), names)

    def fit_samples(self, samples: Iterable[np.ndarray], names: ArrayLike) -> Self:
        """As `fit`, for results of `sample_for_classification`. They are consumed only after `names` is validated."""
        spec = self._resolve_method()
        class_names = np.array(np.ravel(names).tolist())  # which converts an object array, such as pandas gives
        _check_class_names(class_names)
        classes = ClassTable.from_counts(Counter(class_names.tolist()))
        method: ShapeMethod = self._create_method(spec)
        head = method.fit(_extract_features(method, samples), np.searchsorted(classes.codes, class_names))
        self._fitted = FittedModel(spec, classes, head.to_arrays())
        return self

    def predict(self, shapes: Any) -> Any:
        """Return the (shape_count,) classes, or the class of a single shape."""
        fitted = self._get_fitted()
        probabilities = self._predict_probabilities(fitted, _iter_samples(as_clouds(shapes)))
        classes = fitted.classes.codes[probabilities.argmax(1)]
        return classes[0] if is_single_cloud(shapes) else classes

    def predict_proba(self, shapes: Any) -> np.ndarray:
        """Return (shape_count, class_count) probabilities in the order of `classes_`, or a single shape's row."""
        probabilities = self.predict_sample_proba(_iter_samples(as_clouds(shapes)))
        return probabilities[0] if is_single_cloud(shapes) else probabilities

    def predict_sample_proba(self, samples: Iterable[np.ndarray]) -> np.ndarray:
        """As `predict_proba`, for results of `sample_for_classification`."""
        return self._predict_probabilities(self._get_fitted(), samples)

    def _predict_probabilities(self, fitted: FittedModel, samples: Iterable[np.ndarray]) -> np.ndarray:
        method: ShapeMethod = self._create_method(fitted.method)
        head = method.head_type.from_arrays(fitted.arrays)
        batches = [
            method.predict_probabilities(head, _extract_features(method, batch))
            for batch in iter_batches(samples, PREDICTION_BATCH_SIZE)
        ]
        return np.concatenate(batches) if batches else np.empty((0, len(fitted.classes.codes)), np.float32)


def sample_for_classification(shape: PointCloud) -> np.ndarray:
    """Return the (point_count, 3) surface sample from which a shape is classified."""
    return sample_shape(shape, CLASSIFICATION_POINT_COUNT).sample.xyz


def _iter_samples(shapes: list[PointCloud]) -> Iterator[np.ndarray]:
    for shape in track_progress(shapes, "Shapes"):
        yield sample_for_classification(shape)


def _extract_features(method: ShapeMethod, samples: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([method.extract_features(batch) for batch in iter_batches(samples, FEATURE_BATCH_SIZE)])


def _check_class_names(class_names: np.ndarray) -> None:
    if len(class_names) > MAX_EXAMPLE_COUNT:
        raise FewpointError(f"expected at most {MAX_EXAMPLE_COUNT:,} examples, got {len(class_names):,}.")
    if len(class_names) and class_names.dtype.kind not in "iuUb":
        raise FewpointError(f"names: expected strings or integers, got values of type {class_names.dtype}.")
    distinct_names = np.unique(class_names).tolist()
    if len(distinct_names) < 2:
        raise FewpointError(f"expected examples of at least 2 classes, got {len(distinct_names)}: {distinct_names}.")
