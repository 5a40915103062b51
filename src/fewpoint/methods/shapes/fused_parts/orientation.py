"""The common frame of the examples, and the rotations of a query into it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.classifiers.alignment import (
    IDENTITY,
    Landmarks,
    are_similar_rotations,
    compute_alignment_cost,
    find_alignments,
)
from fewpoint.core.linalg import compute_squared_distances
from fewpoint.geometry.neighbors import find_nearest_neighbors
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.head import FrameModel, FusedPartHead, MatchableShape


class Pose(NamedTuple):
    rotation: np.ndarray  # (3, 3), of a query into the common frame
    cost: float  # of the alignment onto an example, multiplied by `cost_factor`
    cost_factor: float  # the prior: below 1 if the query is unrotated relative to that example


def has_common_orientation(examples: Sequence[MatchableShape], config: FusedPartConfig) -> bool:
    """Return whether the labels of several examples agree as well without alignment as with it."""
    gains = []
    for offset, index in itertools.product(range(1, len(examples)), range(len(examples))):
        source, target = examples[index], examples[index - offset]
        # A query has no labels, so an alignment that used them would overstate the gain.
        rotation = find_alignments(_remove_labels(source), _remove_labels(target))[0].rotation
        aligned, unaligned = (_measure_agreement(source, target, matrix, config) for matrix in (rotation, IDENTITY))
        gains.append(aligned - unaligned)
        if len(gains) == config.orientation_pair_count:
            break
    return bool(gains and np.mean(gains) < config.max_alignment_gain)


def align_examples(examples: Sequence[MatchableShape], summaries: np.ndarray, config: FusedPartConfig) -> np.ndarray:
    """Return (example_count, 3, 3) rotations onto the medoid of the examples' (example_count, width) summaries."""
    standardized = (summaries - summaries.mean(0)) / (summaries.std(0) + 1e-6)
    reference = examples[int(compute_squared_distances(standardized, standardized).sum(1).argmin())]
    return np.array(
        [
            IDENTITY
            if example is reference
            else find_alignments(example.landmarks, reference.landmarks, config.default_cost_factor)[0].rotation
            for example in examples
        ]
    )


def find_mirror_planes(xyz: np.ndarray, config: FusedPartConfig) -> np.ndarray:
    """Return a (3,) mask of the axes whose reversal preserves a centered shape whose first points are landmarks."""
    landmarks = xyz[: config.mirror_landmark_count]
    squared_spacing = find_nearest_neighbors(xyz, landmarks, 2).squared_distances[:, -1].mean()
    mirrored = landmarks * (1 - 2 * IDENTITY)[:, None]
    squared_distances = find_nearest_neighbors(xyz, mirrored.reshape(-1, 3), 1).squared_distances
    return squared_distances.reshape(3, -1).mean(1) < config.max_mirror_distance * squared_spacing


def find_poses(
    head: FusedPartHead, frame: FrameModel, query: MatchableShape, summary: np.ndarray, config: FusedPartConfig
) -> list[Pose]:
    """Return the distinct, plausible poses of the query, cheapest first.

    Nearly symmetric shapes such as laptops fit several rotations equally well, so that the prior must decide.
    """
    mirror_planes = find_mirror_planes(query.xyz, config)
    candidates = []
    for index in head.find_similar_examples(summary, config.aligned_example_count):
        landmarks, example = head.examples[index].landmarks, frame.examples[index]
        cost_factor = float(head.identity_cost_factor)
        if (mirror_planes & example.mirror_planes).any():
            cost_factor = min(cost_factor, config.mirror_cost_factor)
        unrotated_cost = compute_alignment_cost(query.landmarks, landmarks, IDENTITY)
        candidates.append(Pose(example.rotation, cost_factor * unrotated_cost, cost_factor))
        alignments = find_alignments(query.landmarks, landmarks)
        candidates += [Pose(rotation @ example.rotation, cost, 1.0) for cost, rotation in alignments]

    cheapest, *others = sorted(candidates, key=lambda pose: pose.cost)
    poses = [cheapest]
    for pose in itertools.takewhile(lambda pose: pose.cost < config.max_pose_cost_ratio * cheapest.cost, others):
        if not any(are_similar_rotations(pose.rotation, cheaper.rotation) for cheaper in poses):
            poses.append(pose)
    return poses[: config.max_pose_count]


def _remove_labels(shape: MatchableShape) -> Landmarks:
    class_count = shape.part_probabilities.shape[1]
    return shape.landmarks._replace(descriptors=shape.landmark_descriptors[:, :-class_count])


def _measure_agreement(
    source: MatchableShape, target: MatchableShape, rotation: np.ndarray, config: FusedPartConfig
) -> float:
    """Return the fraction of the rotated source's points whose nearest point in the target has the same label."""
    stride = config.overlap_stride
    nearest_indices = find_nearest_neighbors(target.xyz, source.xyz[::stride] @ rotation, 1).indices[:, 0]
    return float(np.vecdot(source.part_probabilities[::stride], target.part_probabilities[nearest_indices]).mean())
