"""What the default method for part segmentation stores in a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fewpoint.classifiers.alignment import Landmarks
from fewpoint.classifiers.forest import Forest
from fewpoint.core.records import ArrayRecord, NamedArrays, add_prefix, select_prefix

# The forest splits on bytes, which cover ±4 standard deviations. Stored forests depend on both values.
_QUANTIZED_MEAN = 128
_QUANTIZED_DEVIATION = 32


@dataclass(frozen=True)
class FeatureScaler(ArrayRecord):
    mean: np.ndarray  # (width,)
    deviation: np.ndarray = field(metadata={"key": "spread"})  # (width,)

    def standardize_features(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.deviation


@dataclass(frozen=True)
class PointClassifier(ArrayRecord):
    """A forest on standardized features."""

    scaler: FeatureScaler
    forest: Forest

    def predict_probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return (point_count, class_count) vote fractions for (point_count, width) features."""
        return self.forest.predict_scores(quantize_features(self.scaler.standardize_features(features)))

    def to_arrays(self) -> NamedArrays:
        return self.scaler.to_arrays() | self.forest.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(FeatureScaler.from_arrays(arrays), Forest.from_arrays(arrays))


def quantize_features(standardized_features: np.ndarray) -> np.ndarray:
    return (_QUANTIZED_MEAN + _QUANTIZED_DEVIATION * standardized_features).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class MatchableShape(ArrayRecord):
    """An example or a query, with what alignment and label transfer need. The landmarks are the first points."""

    xyz: np.ndarray  # (point_count, 3)
    normals: np.ndarray  # (point_count, 3)
    local_features: np.ndarray = field(metadata={"key": "local"})  # (point_count, LOCAL_COLUMN_COUNT)
    part_probabilities: np.ndarray = field(metadata={"key": "parts"})  # (point_count, class_count)
    principal_axes: np.ndarray = field(metadata={"key": "axes"})  # (3, 3)
    landmark_descriptors: np.ndarray = field(metadata={"key": "traits"})  # (landmark_count, width + class_count)
    landmark_geodesics: np.ndarray = field(metadata={"key": "geodesics"})  # (landmark_count, landmark_count)

    @property
    def landmarks(self) -> Landmarks:
        landmark_xyz = self.xyz[: len(self.landmark_descriptors)]
        return Landmarks(landmark_xyz, self.principal_axes, self.landmark_descriptors, self.landmark_geodesics)


@dataclass(frozen=True)
class FrameExample(ArrayRecord):
    """An example in the common frame."""

    rotation: np.ndarray  # (3, 3), of the example into that frame
    landmark_descriptors: np.ndarray  # as in MatchableShape, from intrinsic and extrinsic features
    mirror_planes: np.ndarray  # (3,) bool: the axes whose reversal preserves the unrotated example


@dataclass(frozen=True)
class FrameModel(ArrayRecord):
    """What depends on the common frame."""

    classifier: PointClassifier  # on intrinsic and extrinsic features
    examples: tuple[FrameExample, ...]
    part_sizes: np.ndarray  # (example_count, class_count) fractions of the points

    def to_arrays(self) -> NamedArrays:
        return self.classifier.to_arrays() | _examples_to_arrays(self.examples) | {"part_sizes": self.part_sizes}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        examples = tuple(map(FrameExample.from_arrays, _split_example_arrays(arrays, len(arrays["part_sizes"]))))
        return cls(PointClassifier.from_arrays(arrays), examples, arrays["part_sizes"])


@dataclass(frozen=True)
class FusedPartHead(ArrayRecord):
    intrinsic_classifier: PointClassifier
    examples: tuple[MatchableShape, ...]
    example_summaries: np.ndarray  # (example_count, 2 × width), from IntrinsicFeatures.compute_summary
    typical_part_sizes: np.ndarray  # (class_count,) mean fraction of the points, over the examples that have the part
    identity_cost_factor: np.ndarray  # a scalar, lowest where the examples share an orientation
    frame: FrameModel | None  # None in version 1 of the method

    def find_similar_examples(self, summary: np.ndarray, count: int) -> list[int]:
        """Return the indices of the `count` examples whose summaries are nearest to `summary`."""
        differences = (self.example_summaries - summary) / np.tile(self.intrinsic_classifier.scaler.deviation, 2)
        return np.argsort((differences**2).sum(1))[:count].tolist()

    def to_arrays(self) -> NamedArrays:
        return {
            **self.intrinsic_classifier.to_arrays(),
            **_examples_to_arrays(self.examples),
            **add_prefix("frame", self.frame.to_arrays() if self.frame else {}),
            "usual": self.typical_part_sizes,
            "as given": self.identity_cost_factor,
            "summaries": self.example_summaries,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        frame_arrays = select_prefix("frame", arrays)
        return cls(
            intrinsic_classifier=PointClassifier.from_arrays(arrays),
            examples=tuple(map(MatchableShape.from_arrays, _split_example_arrays(arrays, len(arrays["summaries"])))),
            example_summaries=arrays["summaries"],
            typical_part_sizes=arrays["usual"],
            identity_cost_factor=arrays["as given"],
            frame=FrameModel.from_arrays(frame_arrays) if frame_arrays else None,
        )


def _examples_to_arrays(examples: Sequence[ArrayRecord]) -> NamedArrays:
    arrays: NamedArrays = {}
    for index, example in enumerate(examples):
        arrays |= add_prefix(f"example {index}", example.to_arrays())
    return arrays


def _split_example_arrays(arrays: Mapping[str, np.ndarray], example_count: int) -> list[NamedArrays]:
    return [select_prefix(f"example {index}", arrays) for index in range(example_count)]
