import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.classifiers.smoothing import smooth_scores
from fewpoint.geometry.graph import COST_STEPS_PER_UNIT, NO_EDGE_COST, NeighborGraph
from fewpoint.geometry.neighbors import find_nearest_neighbors


def build_corner_graph(node_count, **options):
    """Return the graph of a floor and a wall that meet at an edge, and the surface index of each node."""
    surfaces = np.arange(node_count) % 2
    rows = np.zeros((node_count, 7), np.float32)
    rows[:, :2] = np.random.default_rng(0).random((node_count, 2)) * np.sqrt(node_count / 2)
    rows[surfaces == 1, :3] = rows[surfaces == 1][:, [2, 1, 0]]
    neighbor_indices = find_nearest_neighbors(rows[:, :3], rows[:, :3], 7).indices[:, 1:]
    return NeighborGraph(rows, np.eye(3)[2 - 2 * surfaces], neighbor_indices, **options), surfaces


def smooth_reference_scores(graph, scores, known_classes, diffusion_steps):
    same_segment = graph.segments[:, :, None] == graph.segments[:, None, :]
    votes = 0.75 * same_segment[0] @ (known_classes[:, None] == np.arange(scores.shape[1]))
    scores = (scores + votes) / (1 + votes.sum(1, keepdims=True))
    segment_means = same_segment @ scores / same_segment.sum(2, keepdims=True)
    blended = scores / 3 + segment_means.mean(0) * 2 / 3
    weights = np.where(graph.edge_costs == NO_EDGE_COST, 0, np.exp(graph.edge_costs / -COST_STEPS_PER_UNIT))[..., None]
    current = blended
    for _ in range(diffusion_steps):
        current = (0.15 * blended + (weights * current[graph.edge_targets]).sum(1)) / (0.15 + weights.sum(1))
    return current


@pytest.mark.parametrize("segment_scales", [(2.0, 10.0), (0.3,)])
@given(st.integers(0, 1000), st.integers(1, 9), st.integers(0, 4), st.sampled_from([0, 0.05]))
def test_smoothing_matches_the_reference(segment_scales, seed, class_count, diffusion_steps, known_fraction):
    graph, _ = build_corner_graph(100, segment_scales=segment_scales)
    rng = np.random.default_rng(seed)
    scores = rng.random((100, class_count), np.float32)
    known_classes = np.where(rng.random(100) < known_fraction, rng.integers(class_count, size=100), -1)
    actual = smooth_scores(graph, scores, known_classes, diffusion_steps=diffusion_steps)
    np.testing.assert_allclose(
        actual, smooth_reference_scores(graph, scores, known_classes, diffusion_steps), atol=1e-5
    )


def test_smoothing_removes_noise_and_preserves_edges():
    graph, surfaces = build_corner_graph(4000)
    noisy_classes = np.where(np.arange(4000) % 10 < 2, 1 - surfaces, surfaces)
    smoothed = smooth_scores(graph, np.eye(2, dtype=np.float32)[noisy_classes])
    assert np.mean(smoothed.argmax(1) == surfaces) > 0.98
    np.testing.assert_allclose(smoothed.sum(1), 1, atol=1e-4)
