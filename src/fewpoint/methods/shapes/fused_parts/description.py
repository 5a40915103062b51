"""Conversion of a shape's features to what alignment and matching compare."""

import numpy as np

from fewpoint.features.extrinsic import extract_extrinsic_features
from fewpoint.features.intrinsic import LOCAL_COLUMN_COUNT, IntrinsicFeatures
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.head import FeatureScaler, MatchableShape


def extract_frame_features(shape: IntrinsicFeatures, rotation: np.ndarray) -> np.ndarray:
    """Return the intrinsic features, and then the extrinsic features under `rotation`."""
    return np.hstack([shape.features, extract_extrinsic_features(shape, rotation)])


def make_landmark_descriptors(
    landmark_features: np.ndarray, scaler: FeatureScaler, part_probabilities: np.ndarray, config: FusedPartConfig
) -> np.ndarray:
    """Return (landmark_count, width + class_count) descriptors. The landmarks are the first points."""
    features = scaler.standardize_features(landmark_features).clip(-config.feature_clip, config.feature_clip)
    probabilities = part_probabilities[: len(features)]
    return np.hstack([features / features.shape[1] ** 0.5, config.probability_weight * probabilities])


def make_matchable_shape(
    shape: IntrinsicFeatures, scaler: FeatureScaler, part_probabilities: np.ndarray, config: FusedPartConfig
) -> MatchableShape:
    local_features = scaler.standardize_features(shape.features)[:, :LOCAL_COLUMN_COUNT]
    landmark_features = shape.features[: shape.landmark_count]
    return MatchableShape(
        xyz=shape.xyz,
        normals=shape.normals,
        local_features=local_features.clip(-config.feature_clip, config.feature_clip),
        part_probabilities=part_probabilities,
        principal_axes=np.linalg.eigh(shape.xyz.T @ shape.xyz).eigenvectors,
        landmark_descriptors=make_landmark_descriptors(landmark_features, scaler, part_probabilities, config),
        landmark_geodesics=shape.landmark_geodesics,
    )
