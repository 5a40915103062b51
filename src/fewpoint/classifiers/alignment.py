"""Rigid alignment of two shapes' landmarks: a search over axis permutations, refined by iterative closest points.

A rotation is a (3, 3) orthogonal matrix applied as `xyz @ rotation`. Reflections count as rotations, because left and
right parts seldom have different labels.
"""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from fewpoint.core.jit import kernel
from fewpoint.core.linalg import compute_squared_distances

# The kernel packs a match in an int32: the bits of its float32 cost, with the lowest replaced by the partner's index.
# Non-negative floats order as their bits do, so one integer minimum finds both the cost and the partner.
_INDEX_BIT_COUNT = 6
_INDEX_MASK = (1 << _INDEX_BIT_COUNT) - 1
_COST_MASK = ~_INDEX_MASK
_NO_MATCH = 0x7F000000  # a float32 of about 1.7e38

ALIGNMENT_LANDMARK_COUNT = 1 << _INDEX_BIT_COUNT
DESCRIPTOR_COST_WEIGHT = 0.4
REFINED_CANDIDATE_COUNT = 6  # besides the identity
ICP_ITERATION_COUNT = 4
MIN_SIMILAR_TRACE = 2.4  # the trace of a rotation by about 45 degrees

IDENTITY = np.eye(3, dtype=np.float32)
# (48, 3, 3), starting with the identity.
_SIGNED_PERMUTATIONS = np.array(
    [
        IDENTITY[list(permutation)] * signs
        for permutation in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ],
    np.float32,
)


class Landmarks(NamedTuple):
    xyz: np.ndarray  # (landmark_count, 3), in farthest point order, so that any prefix covers the shape
    principal_axes: np.ndarray  # (3, 3), as columns
    descriptors: np.ndarray  # (landmark_count, width), scaled so that squared distances are matching costs
    geodesics: np.ndarray  # (landmark_count, landmark_count)


class Alignment(NamedTuple):
    cost: float
    rotation: np.ndarray


class _Correspondences(NamedTuple):
    costs: np.ndarray  # (rotation_count,) the mean matching cost, summed over both directions
    nearest_targets: np.ndarray  # (rotation_count, source_count)
    nearest_sources: np.ndarray  # (rotation_count, target_count)


def find_alignments(source: Landmarks, target: Landmarks, identity_cost_factor: float = 1.0) -> list[Alignment]:
    """Return distinct rotations of `source` onto `target`, by increasing cost.

    An `identity_cost_factor` below 1 favors the rotation near the identity, for shapes with a common orientation.
    """
    source_xyz, target_xyz = source.xyz[:ALIGNMENT_LANDMARK_COUNT], target.xyz[:ALIGNMENT_LANDMARK_COUNT]
    find_correspondences = partial(
        _find_correspondences, source_xyz, target_xyz, _compute_descriptor_costs(source, target)
    )
    axis_alignments = source.principal_axes @ _SIGNED_PERMUTATIONS @ target.principal_axes.T
    candidates = np.concatenate([axis_alignments, _SIGNED_PERMUTATIONS[1:]])
    cheapest = np.argsort(find_correspondences(candidates).costs)[:REFINED_CANDIDATE_COUNT]
    rotations = np.concatenate([IDENTITY[None], candidates[cheapest]])
    for _ in range(ICP_ITERATION_COUNT):
        matches = find_correspondences(rotations)
        forward_covariances = source_xyz.T @ target_xyz[matches.nearest_targets]
        backward_covariances = source_xyz[matches.nearest_sources].swapaxes(1, 2) @ target_xyz
        left_vectors, _, right_vectors = np.linalg.svd(forward_covariances + backward_covariances)
        rotations = left_vectors @ right_vectors

    costs = find_correspondences(rotations).costs
    if is_near_identity(rotations[0]):
        costs[0] *= identity_cost_factor
    alignments: list[Alignment] = []
    for index in np.argsort(costs):
        if not any(are_similar_rotations(rotations[index], cheaper.rotation) for cheaper in alignments):
            alignments.append(Alignment(float(costs[index]), rotations[index]))
    return alignments


def compute_alignment_cost(source: Landmarks, target: Landmarks, rotation: np.ndarray) -> float:
    """Return the cost that `find_alignments` would give to `rotation`, without refinement."""
    source_xyz, target_xyz = source.xyz[:ALIGNMENT_LANDMARK_COUNT], target.xyz[:ALIGNMENT_LANDMARK_COUNT]
    descriptor_costs = _compute_descriptor_costs(source, target)
    return float(_find_correspondences(source_xyz, target_xyz, descriptor_costs, rotation[None]).costs[0])


def is_near_identity(rotation: np.ndarray) -> bool:
    return are_similar_rotations(rotation, IDENTITY)


def are_similar_rotations(first_rotation: np.ndarray, second_rotation: np.ndarray) -> bool:
    return bool((first_rotation * second_rotation).sum() > MIN_SIMILAR_TRACE)


def _compute_descriptor_costs(source: Landmarks, target: Landmarks) -> np.ndarray:
    count = ALIGNMENT_LANDMARK_COUNT
    squared_distances = compute_squared_distances(source.descriptors[:count], target.descriptors[:count])
    return np.maximum(DESCRIPTOR_COST_WEIGHT * squared_distances, 0)


def _find_correspondences(
    source_xyz: np.ndarray, target_xyz: np.ndarray, descriptor_costs: np.ndarray, rotations: np.ndarray
) -> _Correspondences:
    forward = np.empty((len(rotations), len(source_xyz)), np.int32)
    backward = np.empty((len(rotations), len(target_xyz)), np.int32)
    _find_cheapest_matches(source_xyz @ rotations, target_xyz.T.copy(), descriptor_costs, forward, backward)
    costs = forward.view(np.float32).mean(1) + backward.view(np.float32).mean(1)
    return _Correspondences(costs, forward & _INDEX_MASK, backward & _INDEX_MASK)


@kernel
def _find_cheapest_matches(
    rotated_sources: np.ndarray,  # (rotation_count, source_count, 3)
    target_columns: np.ndarray,  # (3, target_count)
    descriptor_costs: np.ndarray,  # (source_count, target_count)
    forward: np.ndarray,  # output: (rotation_count, source_count) packed matches
    backward: np.ndarray,  # output: (rotation_count, target_count) packed matches
) -> None:
    for rotation in range(len(rotated_sources)):
        for target in range(backward.shape[1]):
            backward[rotation, target] = _NO_MATCH
        for source in range(forward.shape[1]):
            x = rotated_sources[rotation, source, 0]
            y = rotated_sources[rotation, source, 1]
            z = rotated_sources[rotation, source, 2]
            cheapest = np.int32(_NO_MATCH)
            for target in range(backward.shape[1]):
                dx = target_columns[0, target] - x
                dy = target_columns[1, target] - y
                dz = target_columns[2, target] - z
                cost = np.float32(dx * dx + dy * dy + dz * dz + descriptor_costs[source, target])
                cost_bits = cost.view(np.int32) & _COST_MASK
                cheapest = min(cheapest, np.int32(cost_bits | target))
                backward[rotation, target] = min(backward[rotation, target], np.int32(cost_bits | source))
            forward[rotation, source] = cheapest
