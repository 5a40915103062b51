"""Edge-preserving smoothing of class scores: averaging over segments, then diffusion along a neighbor graph."""

import numpy as np
from numpy import float32

from fewpoint.core.jit import kernel
from fewpoint.geometry.graph import COST_STEPS_PER_UNIT, NO_EDGE_COST, NeighborGraph

DIFFUSION_STEPS = 3

_POINT_SCORE_DIVISOR = float32(3)  # a point's own scores have weight 1 / 3
_SEGMENT_WEIGHT = 2 / 3  # shared equally by the levels of segments
_ANCHOR_WEIGHT = float32(0.15)  # of a point's initial scores in each diffusion step; an edge weighs up to 1
_KNOWN_LABEL_WEIGHT = float32(0.75)  # of each known label in its segment, where the predicted scores weigh 1
_EDGE_WEIGHT_BY_COST = np.append(np.exp(-np.arange(NO_EDGE_COST) / COST_STEPS_PER_UNIT), 0).astype(float32)

_CLASS_LANES = 4  # classes per pass, which fill a 128-bit vector
# Slices of the (3, node_count, _CLASS_LANES) work buffer. Diffusion then alternates between the last two.
_BLENDED, _INPUT, _SEGMENT_SUMS = range(3)


@kernel
def _blend_and_diffuse(
    scores: np.ndarray,
    segments: np.ndarray,
    edge_targets: np.ndarray,
    edge_costs: np.ndarray,
    edge_weight_by_cost: np.ndarray,
    diffusion_steps: int,
    out: np.ndarray,
) -> None:
    """Fill `out` with the smoothed `scores` (node_count, class_count). `NeighborGraph` has the other layouts."""
    node_count, class_count = scores.shape
    degree = edge_targets.shape[1]
    level_count = len(segments)
    buffers = np.empty((3, node_count, _CLASS_LANES), float32)
    segment_sizes = np.empty(node_count, float32)
    blended = buffers[_BLENDED]
    for first_class in range(0, class_count, _CLASS_LANES):
        lane_count = min(_CLASS_LANES, class_count - first_class)
        for i in range(node_count):
            for lane in range(_CLASS_LANES):
                buffers[_INPUT, i, lane] = scores[i, first_class + lane] if lane < lane_count else float32(0)
                blended[i, lane] = buffers[_INPUT, i, lane] / _POINT_SCORE_DIVISOR

        for level in range(level_count):
            for i in range(node_count):
                segment_sizes[i] = 0
                buffers[_SEGMENT_SUMS, i, 0] = buffers[_SEGMENT_SUMS, i, 1] = 0
                buffers[_SEGMENT_SUMS, i, 2] = buffers[_SEGMENT_SUMS, i, 3] = 0
            for i in range(node_count):
                segment_sizes[segments[level, i]] += 1
                for lane in range(_CLASS_LANES):
                    buffers[_SEGMENT_SUMS, segments[level, i], lane] += buffers[_INPUT, i, lane]
            for i in range(node_count):
                sum_weight = float32(_SEGMENT_WEIGHT / level_count) / segment_sizes[segments[level, i]]
                for lane in range(_CLASS_LANES):
                    blended[i, lane] += buffers[_SEGMENT_SUMS, segments[level, i], lane] * sum_weight

        current = blended
        for step in range(diffusion_steps):
            updated = buffers[_INPUT + step % 2]
            for i in range(node_count):
                total_weight = _ANCHOR_WEIGHT
                sum0, sum1 = total_weight * blended[i, 0], total_weight * blended[i, 1]
                sum2, sum3 = total_weight * blended[i, 2], total_weight * blended[i, 3]
                for slot in range(degree):
                    j, weight = edge_targets[i, slot], edge_weight_by_cost[edge_costs[i, slot]]
                    total_weight = total_weight + weight
                    sum0 = sum0 + weight * current[j, 0]
                    sum1 = sum1 + weight * current[j, 1]
                    sum2 = sum2 + weight * current[j, 2]
                    sum3 = sum3 + weight * current[j, 3]
                means = sum0 / total_weight, sum1 / total_weight, sum2 / total_weight, sum3 / total_weight
                updated[i, 0], updated[i, 1], updated[i, 2], updated[i, 3] = means
            current = updated

        for i in range(node_count):
            for lane in range(lane_count):
                out[i, first_class + lane] = current[i, lane]


def _add_known_labels(scores: np.ndarray, segments: np.ndarray, known_classes: np.ndarray) -> np.ndarray:
    """Return `scores` with each known class added to all nodes of its segment, as a weighted mean."""
    labeled_nodes = np.flatnonzero(known_classes >= 0)
    if not len(labeled_nodes):
        return scores
    segment_votes = np.zeros_like(scores)
    np.add.at(segment_votes, (segments[labeled_nodes], known_classes[labeled_nodes]), _KNOWN_LABEL_WEIGHT)
    affected_nodes = np.flatnonzero(np.isin(segments, segments[labeled_nodes], kind="table"))
    votes = segment_votes[segments[affected_nodes]]
    scores = scores.copy()
    scores[affected_nodes] = (scores[affected_nodes] + votes) / (1 + votes.sum(1, keepdims=True))
    return scores


def smooth_scores(
    graph: NeighborGraph,
    scores: np.ndarray,
    known_classes: np.ndarray | None = None,
    *,
    diffusion_steps: int = DIFFUSION_STEPS,
) -> np.ndarray:
    """Return a smoothed copy of `scores` (node_count, class_count) float32. `graph` needs at least 1 segment level.

    `known_classes` (node_count,) has class indices, or negative values where the class is unknown. A known class
    raises its score throughout the node's finest segment.
    """
    if known_classes is not None:
        scores = _add_known_labels(scores, graph.segments[0], known_classes)
    out = np.empty_like(scores)
    _blend_and_diffuse(
        scores, graph.segments, graph.edge_targets, graph.edge_costs, _EDGE_WEIGHT_BY_COST, diffusion_steps, out
    )
    return out


@kernel
def _add_group_means(scores: np.ndarray, groups: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """`sums` (group_count, class_count + 1) starts as zeros. Its last column counts the members."""
    node_count, class_count = scores.shape
    for i in range(node_count):
        if groups[i] >= 0:
            total = float32(1e-12)
            for column in range(class_count):
                total += scores[i, column]
            for column in range(class_count):
                scores[i, column] /= total
                sums[groups[i], column] += scores[i, column]
            sums[groups[i], class_count] += 1
    for i in range(node_count):
        if groups[i] >= 0:
            factor = weights[i] / sums[groups[i], class_count]
            for column in range(class_count):
                scores[i, column] += factor * sums[groups[i], column]


def blend_within_groups(scores: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row of `scores` as shares, plus its weight times its group's mean shares. Group -1 is left alone."""
    blended = np.array(scores, float32, order="C")
    sums = np.zeros((groups.max(initial=-1) + 1, scores.shape[1] + 1), float32)
    _add_group_means(blended, groups, np.asarray(weights, float32), sums)
    return blended
