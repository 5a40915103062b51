"""The steps from the two sources of part probabilities to the final scores. All are (point_count, class_count)."""

import numpy as np

from fewpoint.core.linalg import softmax
from fewpoint.geometry.neighbors import compute_weighted_sums
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.head import MatchableShape


def normalize_rows(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(1, keepdims=True)


def compute_part_sizes(scores: np.ndarray) -> np.ndarray:
    """Return the (class_count,) fractions of the points at which each part has the highest score."""
    return np.bincount(scores.argmax(1), minlength=scores.shape[1]) / len(scores)


def fuse_probabilities(transferred: np.ndarray, from_forest: np.ndarray, config: FusedPartConfig) -> np.ndarray:
    """Return the normalized product, in which the forest has half the exponent of the transfer."""
    return normalize_rows((transferred + config.probability_floor) * np.sqrt(from_forest + config.probability_floor))


def smooth_scores(
    scores: np.ndarray, shape: MatchableShape, neighbor_indices: np.ndarray, config: FusedPartConfig
) -> np.ndarray:
    """Diffuse the scores over the neighbor graph, whose edges are weaker where the surface changes."""
    cosines = np.einsum("ik,ijk->ij", shape.normals, np.take(shape.normals, neighbor_indices, 0))
    differences = np.take(shape.local_features, neighbor_indices, 0) - shape.local_features[:, None]
    mean_squared_differences = np.vecdot(differences, differences) / differences.shape[2]
    weights = softmax(config.edge_normal_weight * cosines**2 - config.edge_feature_weight * mean_squared_differences)
    for _ in range(config.smoothing_step_count):
        scores = compute_weighted_sums(scores, neighbor_indices, weights)
    return scores


def suppress_absent_parts(scores: np.ndarray, min_part_sizes: np.ndarray, config: FusedPartConfig) -> np.ndarray:
    is_present = compute_part_sizes(scores) > min_part_sizes
    return scores * np.where(is_present, 1, config.absent_score_factor).astype(np.float32)


def favor_small_parts(scores: np.ndarray, config: FusedPartConfig) -> np.ndarray:
    return scores / (scores.mean(0) + config.size_floor) ** config.size_exponent
