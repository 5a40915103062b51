"""Heights above the ground and object features, against their definitions."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from fewpoint.classifiers.smoothing import blend_within_groups
from fewpoint.features.multiscale import MultiscaleFeatures
from fewpoint.features.terrain import COLUMNS, extract_terrain_features
from fewpoint.geometry.graph import find_components
from fewpoint.scans.tile import HEIGHT_COLUMN, POINT_COLUMN_COUNT, Tile

SEEDS = st.integers(0, 2**31)


def make_box(corner, shape):
    return np.indices(shape).reshape(3, -1).T + np.add(corner, 0.5)


def extract_columns(xyz):
    """Return each column's value for each point, by name and scale, for ground at z = 0.5."""
    points = np.zeros((len(xyz), POINT_COLUMN_COUNT), np.float32)
    points[:, :3], points[:, HEIGHT_COLUMN] = xyz, xyz[:, 2] - 0.5
    tile = Tile(points, np.zeros(3, int))
    rows = extract_terrain_features(tile, MultiscaleFeatures(tile.voxels)).extract_rows(tile.voxels.voxel_index)
    return {column.name: values.astype(int) for column, values in zip(COLUMNS, rows.T, strict=True)}


@settings(max_examples=10)
@given(st.integers(2, 12), st.integers(2, 9), st.integers(2, 30))
def test_a_box_above_the_ground_is_one_object(length, base, height):
    ground, box = make_box((0, 0, 0), (30, 30, 1)), make_box((5, 5, base), (length, 2, height))
    columns = extract_columns(np.concatenate([ground, box]))
    expected = {
        "object size": 18 * np.log2(len(box)),
        "object base": 26 * np.log2(1 + base),
        "object top": 26 * np.log2(base + height),
        "object length": 40 * np.log2(1 + box[:, 0].std()),
        "object width": 40 * np.log2(1.5),
    }
    for name, value in expected.items():
        assert not columns[name][: len(ground)].any()
        np.testing.assert_allclose(columns[name][len(ground) :], value, atol=1)


def test_heights_rise_and_then_saturate():
    heights = extract_columns(make_box((0, 0, 0), (1, 1, 40)))["height"]
    np.testing.assert_allclose(heights, 32 + 26 * np.log2(1 + np.arange(40).clip(0, 7)), atol=3.5)


@given(SEEDS, st.integers(1, 60), st.booleans())
def test_components_equal_those_of_scipy(seed, node_count, limits_length):
    rng = np.random.default_rng(seed)
    neighbors = rng.integers(-1, node_count + 1, (node_count, 2), np.int32)
    keys, xyz = rng.integers(0, 3, node_count, np.uint8), rng.random((node_count, 3), np.float32)
    sources, targets = np.repeat(np.arange(node_count), 2), neighbors.ravel()
    is_edge = (targets >= 0) & (targets < node_count)
    sources, targets = sources[is_edge], targets[is_edge]
    is_short = np.linalg.norm(xyz[sources] - xyz[targets], axis=1) < (0.7 if limits_length else np.inf)
    is_edge = (keys[sources] == keys[targets]) & is_short
    graph = csr_array((np.ones(is_edge.sum()), (sources[is_edge], targets[is_edge])), (node_count, node_count))
    expected = connected_components(graph, directed=False)[1][keys > 0]
    actual = find_components(neighbors, keys, xyz if limits_length else None, 0.7)
    assert (actual[keys == 0] == -1).all()
    assert np.array_equal(actual[keys > 0, None] == actual[keys > 0], expected[:, None] == expected)


@given(SEEDS)
def test_group_blend_equals_its_definition(seed):
    rng = np.random.default_rng(seed)
    scores, groups, weights = rng.random((30, 3)) + 0.1, rng.integers(-1, 4, 30, np.int32), rng.random(30)
    shares, expected = scores / scores.sum(1, keepdims=True), scores.copy()
    for node in np.flatnonzero(groups >= 0):
        expected[node] = shares[node] + weights[node] * shares[groups == groups[node]].mean(0)
    np.testing.assert_allclose(blend_within_groups(scores, groups, weights), expected, rtol=1e-5)
