"""Prediction with a head of version 1 of the method, which has no common frame."""

import numpy as np

from fewpoint.classifiers.alignment import find_alignments, is_near_identity
from fewpoint.classifiers.transport import match_landmarks
from fewpoint.features.intrinsic import IntrinsicFeatures
from fewpoint.geometry.neighbors import compute_weighted_sums
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.head import FusedPartHead, MatchableShape
from fewpoint.methods.shapes.fused_parts.scores import fuse_probabilities, suppress_absent_parts
from fewpoint.methods.shapes.fused_parts.transfer import MatchedExample, transfer_labels

CONFIG = FusedPartConfig(
    aligned_example_count=10,
    default_cost_factor=0.8,
    matching_count=4,
    column_balance=0.85,
    matching_temperature=0.12,
    min_matching_weight=0.02,
    transfer_neighbor_count=16,
    absent_size_fraction=0.1,
)
ROTATIONS_PER_SCARCE_EXAMPLE = 3  # used in place of 1 where the examples are fewer than `matching_count`


def predict_scores(head: FusedPartHead, shape: IntrinsicFeatures, query: MatchableShape) -> np.ndarray:
    """Return (point_count, class_count) positive scores, in the order of `shape.xyz`."""
    transferred = transfer_labels(shape, query, _match_examples(head, shape, query), CONFIG)
    scores = fuse_probabilities(transferred, query.part_probabilities, CONFIG)
    scores = compute_weighted_sums(scores, shape.neighbor_indices, np.ones(shape.neighbor_indices.shape, np.float32))
    return suppress_absent_parts(scores, CONFIG.absent_size_fraction * head.typical_part_sizes, CONFIG)


def _match_examples(head: FusedPartHead, shape: IntrinsicFeatures, query: MatchableShape) -> list[MatchedExample]:
    """Return the transport plans of the cheapest alignments onto the most similar examples."""
    identity_cost_factor = float(head.identity_cost_factor)
    search_cost_factor = min(CONFIG.default_cost_factor, identity_cost_factor)
    rotation_count = ROTATIONS_PER_SCARCE_EXAMPLE if len(head.examples) < CONFIG.matching_count else 1
    example_indices = head.find_similar_examples(shape.compute_summary(), CONFIG.aligned_example_count)
    candidates = [
        (alignment, example)
        for example in (head.examples[index] for index in example_indices)
        for alignment in find_alignments(query.landmarks, example.landmarks, search_cost_factor)[:rotation_count]
    ]
    matched_examples = []
    for (_, rotation), example in sorted(candidates, key=lambda pair: pair[0].cost)[: CONFIG.matching_count]:
        cost, plan = match_landmarks(query.landmarks, example.landmarks, rotation, CONFIG.column_balance)
        cost_factor = identity_cost_factor if is_near_identity(rotation) else 1
        matched_examples.append(MatchedExample(example, rotation, plan, cost_factor * cost))
    return matched_examples
