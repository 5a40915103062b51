"""Part segmentation of shapes from a few labelled shapes of the same category."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fewpoint.classifiers.blocks import Block
from fewpoint.core.cloud import UNLABELLED, PointCloud, count_codes, to_class_indices
from fewpoint.core.errors import FewpointError
from fewpoint.core.linalg import softmax
from fewpoint.core.parallel import make_slices, parallel_map
from fewpoint.core.progress import track_progress
from fewpoint.estimators.base import ClassTable, Estimator, FittedModel
from fewpoint.estimators.shape_sampling import SampledShape, sample_shape
from fewpoint.estimators.sklearn_protocol import as_labelled_clouds
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.geometry.neighbors import interpolate_values
from fewpoint.geometry.normalization import normalize_to_unit_ball
from fewpoint.io.conversion import as_clouds, is_single_cloud

PART_POINT_COUNT = 2048  # the sample that a method sees of each shape
SHAPE_BATCH_SIZE = 128  # enough to fill a GPU


@dataclass(eq=False)
class PartSegmenter(Estimator):
    """Labels the parts of point clouds and meshes. A mesh's labels are those of its vertices.

    method: "fused", which takes shapes in any orientation; or "seg-nn", "point-nn", or "meta-3dseg" with `weights`.

    `shapes` is a PointCloud or an array, which gives one result, or a sequence of them, which gives a list.
    """

    task = "parts"
    kind = "a model for parts"

    def fit(self, shapes: Any, y: Any = None) -> Self:
        """Fit to one labelled shape or several. `y` gives the (point_count,) codes of each, in place of its labels."""
        spec = self._resolve_method()
        examples = [sample_shape(shape, PART_POINT_COUNT) for shape in as_labelled_clouds(shapes, y)]
        counts: Counter[int] = Counter()
        for number, example in enumerate(examples, 1):
            counts.update(_count_part_points(example, number))
            check_unlabelled([example.shape])
        classes = ClassTable.from_counts(counts)
        blocks = [_make_block(example, classes.codes) for example in examples]
        head = self._create_method(spec).fit(blocks, len(classes.codes))
        self._fitted = FittedModel(spec, classes, head.to_arrays())
        return self

    def predict(self, shapes: Any) -> Any:
        """Return (point_count,) part codes. Withheld and non-finite points and strays keep their labels."""
        labels = self._predict_labels(_iter_sampled_batches(as_clouds(shapes)))
        return labels[0] if is_single_cloud(shapes) else labels

    def predict_sampled(self, shapes: Sequence[SampledShape]) -> list[np.ndarray]:
        """As `predict`, for a batch of shapes that are already sampled at PART_POINT_COUNT."""
        return self._predict_labels([shapes])

    def predict_proba(self, shapes: Any) -> Any:
        """Return (point_count, part_count) probabilities, in the order of `classes_`."""
        results = self._iter_probabilities(self._get_fitted(), _iter_sampled_batches(as_clouds(shapes)))
        probabilities = [shape_probabilities for _, shape_probabilities in results]
        return probabilities[0] if is_single_cloud(shapes) else probabilities

    def _predict_labels(self, batches: Iterable[Sequence[SampledShape]]) -> list[np.ndarray]:
        fitted = self._get_fitted()
        labels = []
        for (shape, is_usable, _), probabilities in self._iter_probabilities(fitted, batches):
            existing_labels = UNLABELLED if shape.labels is None else shape.labels
            labels.append(np.where(is_usable, fitted.classes.codes[probabilities.argmax(1)], existing_labels))
        return labels

    def _iter_probabilities(
        self, fitted: FittedModel, batches: Iterable[Sequence[SampledShape]]
    ) -> Iterator[tuple[SampledShape, np.ndarray]]:
        method = self._create_method(fitted.method)
        head = method.head_type.from_arrays(fitted.arrays)
        for batch in batches:
            scores = method.predict_scores(head, [_make_block(shape) for shape in batch])
            pairs = zip(batch, scores, strict=True)
            yield from zip(batch, parallel_map(lambda pair: _interpolate_probabilities(*pair), pairs), strict=True)


def _iter_sampled_batches(shapes: list[PointCloud]) -> Iterator[list[SampledShape]]:
    for batch in track_progress(make_slices(len(shapes), SHAPE_BATCH_SIZE), "Batches of shapes"):
        yield parallel_map(lambda shape: sample_shape(shape, PART_POINT_COUNT), shapes[batch])


def _count_part_points(example: SampledShape, example_number: int) -> dict[int, int]:
    shape = example.shape
    counts = {} if shape.labels is None else count_codes(shape.labels[example.is_usable & (shape.labels >= 0)])
    if not counts:
        name = shape.source.name if shape.source else f"example {example_number}"
        raise FewpointError(
            f"{name}: expected labelled parts, got no labelled points. Label them, or name their field with "
            "`label_field=`."
        )
    return counts


def _make_block(shape: SampledShape, codes: np.ndarray | None = None) -> Block:
    """Return the normalized sample, with the indices of its labels in `codes` if those are given."""
    xyz, labels = shape.sample
    classes = None if codes is None or labels is None else to_class_indices(codes, labels)
    return Block(normalize_to_unit_ball(xyz), classes=classes)


def _interpolate_probabilities(sampled: SampledShape, sample_scores: np.ndarray) -> np.ndarray:
    """Return probabilities for all points from the sample's log-scores. They are uniform at unusable points."""
    shape, is_usable, sample = sampled
    class_count = sample_scores.shape[1]
    probabilities = np.full((len(shape), class_count), 1 / class_count, np.float32)
    # The neighbor search is in float32, so it needs local coordinates of order 1.
    origin = sample.xyz[0]
    extent = np.ptp(sample.xyz, axis=0).max() or 1
    probabilities[is_usable] = interpolate_values(
        (sample.xyz - origin) / extent, softmax(sample_scores), (shape.xyz[is_usable] - origin) / extent
    )
    return probabilities
