"""Each kernel against its literal form."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree, distance_matrix

from fewpoint.geometry.columns import Columns
from fewpoint.geometry.edges import connect_neighbors, label_basins, label_components, query_neighbors
from fewpoint.instances.convex import orient_normals
from fewpoint.instances.footprints import DIRECTION_COUNT, compute_areas, extend_outlines

seeds = st.integers(0, 1000)


def label_basins_literally(edges, values, min_prominences):
    neighbors = [[] for _ in values]
    for source, target in zip(edges.sources, edges.targets, strict=True):
        neighbors[source].append(target)
        neighbors[target].append(source)
    peaks = np.arange(len(values))
    for node in np.argsort(-values):
        for neighbor in sorted(neighbors[node], key=lambda index: -values[index]):
            lower, higher = sorted([peaks[node], peaks[neighbor]], key=lambda index: values[index])
            is_minor = lower == node or values[lower] - values[node] < min_prominences[lower]
            if values[neighbor] > values[node] and is_minor:
                peaks[peaks == lower] = higher
    return peaks


@given(seeds)
def test_basins(seed):
    rng = np.random.default_rng(seed)
    edges, values, prominences = connect_neighbors(rng.random((60, 3)), 3, 0.3), rng.random(60), rng.random(60) / 2
    assert np.array_equal(label_basins(edges, values, prominences), label_basins_literally(edges, values, prominences))


@given(seeds, st.integers(0, 40), st.integers(2, 4), st.sampled_from([0.3, np.inf]))
def test_brute_force_neighbors(seed, point_count, dimension, max_distance):
    points, queries = np.split(np.random.default_rng(seed).random((point_count + 20, dimension)), [point_count])
    distances, indices = query_neighbors(points, queries, 5, max_distance)
    expected_distances, expected_indices = KDTree(points).query(queries, 5, distance_upper_bound=max_distance)
    assert np.allclose(distances, expected_distances)
    assert np.array_equal(indices, expected_indices)


@given(seeds)
def test_components(seed):
    edges = connect_neighbors(np.random.default_rng(seed).random((100, 3)), 3, 0.2)
    expected = connected_components(edges.to_matrix(np.ones(len(edges.sources))), directed=False)[1]
    assert np.array_equal(label_components(edges), expected)


@given(seeds)
def test_each_neighbor_edge_is_listed_once(seed):
    xyz = np.random.default_rng(seed).random((40, 3))
    distances = distance_matrix(xyz, xyz)
    nearest = np.argsort(distances)[:, 1:5]
    expected = {(min(i, j), max(i, j)) for i in range(40) for j in nearest[i] if distances[i, j] < 0.3}
    _, sources, targets = connect_neighbors(xyz, 4, 0.3)
    assert sorted(zip(np.minimum(sources, targets), np.maximum(sources, targets), strict=True)) == sorted(expected)


@given(seeds, st.floats(0.4, 2))
def test_smoothing(seed, sigma):
    rng = np.random.default_rng(seed)
    raster = rng.random((12, 9)) * (rng.random((12, 9)) < 0.6)
    cells = np.argwhere(raster)
    smoothed = Columns.from_positions(cells - 4.5).smooth(raster[raster > 0], np.full(len(cells), sigma))
    np.testing.assert_allclose(smoothed, gaussian_filter(raster, sigma, mode="constant", truncate=2.5)[raster > 0])


@given(seeds)
def test_outlines(seed):
    xy = np.random.default_rng(seed).normal(size=(200, 2))
    outlines = np.zeros((1, DIRECTION_COUNT, 2), np.float32)
    for chunk in np.split(xy - xy[0], 4):
        extend_outlines(outlines, np.zeros(len(chunk), np.int64), chunk)
    np.testing.assert_allclose(compute_areas(outlines), ConvexHull(xy).volume, rtol=0.02)


@given(seeds)
def test_the_normals_of_a_dome_point_outwards(seed):
    rng = np.random.default_rng(seed)
    xyz = rng.normal(size=(400, 3))
    xyz[:, 2] = np.abs(xyz[:, 2])
    xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
    assert np.array_equal(orient_normals(xyz * rng.choice([-1, 1], (400, 1)), connect_neighbors(xyz, 8, 1)), xyz)
