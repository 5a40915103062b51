"""Matching of a query, in each of its poses, to the examples in the common frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.classifiers.alignment import Landmarks, compute_alignment_cost
from fewpoint.classifiers.transport import match_landmarks
from fewpoint.features.intrinsic import IntrinsicFeatures
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.description import extract_frame_features, make_landmark_descriptors
from fewpoint.methods.shapes.fused_parts.head import FrameModel, FusedPartHead, MatchableShape
from fewpoint.methods.shapes.fused_parts.orientation import Pose
from fewpoint.methods.shapes.fused_parts.scores import normalize_rows
from fewpoint.methods.shapes.fused_parts.transfer import MatchedExample


class PosedQuery(NamedTuple):
    pose: Pose
    forest_probabilities: np.ndarray  # (point_count, class_count)
    landmarks: Landmarks  # unrotated, with the descriptors of the common frame


class _Candidate(NamedTuple):
    cost: float
    posed_query: PosedQuery
    example: MatchableShape
    example_landmarks: Landmarks
    rotation: np.ndarray  # (3, 3), of the query onto the example


def classify_in_pose(
    frame: FrameModel, shape: IntrinsicFeatures, query: MatchableShape, pose: Pose, config: FusedPartConfig
) -> PosedQuery:
    features = extract_frame_features(shape, pose.rotation)
    probabilities = frame.classifier.predict_probabilities(features)
    if pose.cost_factor > config.mirror_cost_factor:
        probabilities += config.rotated_intrinsic_weight * (query.part_probabilities - probabilities)
    priors = (frame.part_sizes.mean(0) + config.size_floor) ** config.prior_exponent
    probabilities = normalize_rows(probabilities * priors.astype(np.float32))
    landmark_features = features[: shape.landmark_count]
    descriptors = make_landmark_descriptors(landmark_features, frame.classifier.scaler, probabilities, config)
    return PosedQuery(pose, probabilities, query.landmarks._replace(descriptors=descriptors))


def match_examples(
    head: FusedPartHead, frame: FrameModel, posed_queries: Sequence[PosedQuery], config: FusedPartConfig
) -> list[tuple[PosedQuery, MatchedExample]]:
    """Rank all pairs of a pose and an example by their rigid cost, and solve the transport of the cheapest."""
    candidates = []
    for example, frame_example in zip(head.examples, frame.examples, strict=True):
        landmarks = example.landmarks._replace(descriptors=frame_example.landmark_descriptors)
        for posed in posed_queries:
            rotation = posed.pose.rotation @ frame_example.rotation.T
            cost = posed.pose.cost_factor * compute_alignment_cost(posed.landmarks, landmarks, rotation)
            candidates.append(_Candidate(cost, posed, example, landmarks, rotation))
    candidates.sort(key=lambda candidate: candidate.cost)

    matches = []
    for _, posed, example, landmarks, rotation in candidates[: config.matching_count]:
        cost, plan = match_landmarks(posed.landmarks, landmarks, rotation, config.column_balance)
        matches.append((posed, MatchedExample(example, rotation, plan, posed.pose.cost_factor * cost)))
    return matches
