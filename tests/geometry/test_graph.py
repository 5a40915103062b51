import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.geometry.graph import COST_STEPS_PER_UNIT, NO_EDGE_COST, NeighborGraph, group_by_segment

NODE_COUNT, DEGREE, FIRST_INDEX = 80, 6, 1000
seeds = st.integers(0, 1000)


def generate_graph_inputs(seed):
    """Return rows with one constant attribute, normals, and neighbor indices of which some are out of range."""
    rng = np.random.default_rng(seed)
    rows = rng.random((NODE_COUNT, 7)) * [3, 3, 1, 1, 1, 0, 1]
    normals = rng.normal([0, 0, 2], size=(NODE_COUNT, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return rows, normals, FIRST_INDEX + rng.integers(-5, NODE_COUNT + 5, (NODE_COUNT, DEGREE), dtype=np.int32)


def compute_reference_segments(graph, scales):
    """Return (level_count, node_count) segment labels by Felzenszwalb and Huttenlocher's merge rule."""
    labels, internal_costs, levels = np.arange(NODE_COUNT), np.zeros(NODE_COUNT), []
    for scale in scales:
        for edge in np.argsort(graph.edge_costs, axis=None, kind="stable"):
            a, b = labels[edge // DEGREE], labels[graph.edge_targets.flat[edge]]
            cost = graph.edge_costs.flat[edge] / COST_STEPS_PER_UNIT
            if a == b or graph.edge_costs.flat[edge] == NO_EDGE_COST:
                continue
            if all((cost - internal_costs[segment]) * np.sum(labels == segment) <= scale for segment in (a, b)):
                labels[labels == b] = a
                internal_costs[a] = max(cost, internal_costs[a], internal_costs[b])
        levels.append(labels.copy())
    return levels


@given(seeds)
def test_edge_costs_match_the_formula(seed):
    rows, normals, neighbor_indices = generate_graph_inputs(seed)
    graph = NeighborGraph(rows, normals, neighbor_indices, FIRST_INDEX)
    sources, targets = np.arange(NODE_COUNT)[:, None], neighbor_indices - FIRST_INDEX
    targets = np.where((targets >= 0) & (targets < NODE_COUNT), targets, sources)
    offsets = rows[targets, :3] - rows[sources, :3]
    squared_differences = (rows[targets] - rows[sources])[..., [3, 4, 6]] ** 2
    costs = (
        3.3 * (1 - abs(np.vecdot(normals[targets], normals[sources])))
        + 2 * abs(np.vecdot(offsets, normals[sources]))
        + 0.1 * np.linalg.norm(offsets, axis=2)
        + (squared_differences / squared_differences[:, DEGREE // 2].mean(0)).mean(2)
    )
    expected = np.where(targets == sources, NO_EDGE_COST, np.minimum(costs * COST_STEPS_PER_UNIT, NO_EDGE_COST))
    np.testing.assert_array_equal(graph.edge_targets, targets)
    np.testing.assert_allclose(graph.edge_costs + 0.5, expected, atol=0.501)


@given(seeds, st.sampled_from([(2.0, 10.0), (1,), (1.0, 1.5, 3.0)]))
def test_segments_match_the_reference(seed, scales):
    graph = NeighborGraph(*generate_graph_inputs(seed), FIRST_INDEX, segment_scales=scales)
    for actual, expected in zip(graph.segments, compute_reference_segments(graph, scales), strict=True):
        np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


@given(st.integers(0, 1000), st.integers(1, 200))
def test_a_group_is_the_nodes_of_one_cell_and_segment_and_its_middle_node_represents_it(seed, node_count):
    rng = np.random.default_rng(seed)
    cells = np.sort(rng.integers(0, 6, node_count))
    segments = rng.integers(0, min(4, node_count), node_count).astype(np.uint32)
    groups, representatives = group_by_segment(cells, segments)
    assert len(representatives) == len(set(zip(cells, segments, strict=True)))
    for group, node in enumerate(representatives):
        members = np.flatnonzero((cells == cells[node]) & (segments == segments[node]))
        assert np.array_equal(np.flatnonzero(groups == group), members) and node == members[len(members) // 2]
