"""Transfer of part labels from the examples to a query shape, through optimal transport."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.core.linalg import softmax
from fewpoint.features.intrinsic import IntrinsicFeatures
from fewpoint.geometry.neighbors import compute_weighted_sums, find_nearest_neighbors
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.head import MatchableShape


class MatchedExample(NamedTuple):
    example: MatchableShape
    rotation: np.ndarray  # (3, 3), of the query onto the example
    plan: np.ndarray  # (query_landmark_count, example_landmark_count)
    cost: float


def compute_matching_weights(matched_examples: Sequence[MatchedExample], config: FusedPartConfig) -> list[float]:
    costs = np.array([matched.cost for matched in matched_examples])
    return softmax(-costs / costs.min() / config.matching_temperature).tolist()


def transfer_labels(
    shape: IntrinsicFeatures, query: MatchableShape, matched_examples: Sequence[MatchedExample], config: FusedPartConfig
) -> np.ndarray:
    """Return (point_count, class_count) part probabilities: the weighted sum over the matched examples."""
    probabilities = np.zeros_like(query.part_probabilities)
    for matched, weight in zip(matched_examples, compute_matching_weights(matched_examples, config), strict=True):
        if weight > config.min_matching_weight:
            from_landmarks = _transfer_from_landmarks(shape, matched)
            from_points = _transfer_from_points(shape, query, matched, config)
            probabilities += weight * ((from_landmarks + from_points) / 2)
    return probabilities


def _transfer_from_landmarks(shape: IntrinsicFeatures, matched: MatchedExample) -> np.ndarray:
    example_probabilities = matched.example.part_probabilities[: matched.plan.shape[1]]
    return shape.nearest_landmarks.interpolate_values(matched.plan @ example_probabilities)


def _transfer_from_points(
    shape: IntrinsicFeatures, query: MatchableShape, matched: MatchedExample, config: FusedPartConfig
) -> np.ndarray:
    """Deform the query onto the example, and average the nearby labels. This resolves details between landmarks."""
    example = matched.example
    rotated = query.xyz @ matched.rotation
    landmark_displacements = matched.plan @ example.landmarks.xyz - rotated[: len(matched.plan)]
    deformed = rotated + shape.nearest_landmarks.interpolate_values(landmark_displacements)
    neighbor_indices, squared_distances = find_nearest_neighbors(example.xyz, deformed, config.transfer_neighbor_count)
    neighbor_normals = np.take(example.normals, neighbor_indices, 0)
    normal_cosines = np.einsum("ik,ijk->ij", query.normals @ matched.rotation, neighbor_normals)
    feature_differences = np.take(example.local_features, neighbor_indices, 0) - query.local_features[:, None]
    feature_weight = config.local_feature_weight / query.local_features.shape[1]
    logits = (
        config.normal_agreement_weight * normal_cosines**2
        - config.squared_distance_weight * squared_distances
        - feature_weight * np.vecdot(feature_differences, feature_differences)
    )
    return compute_weighted_sums(example.part_probabilities, neighbor_indices, softmax(logits))
