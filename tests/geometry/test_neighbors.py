import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fewpoint.geometry.neighbors import (
    MAX_BRUTE_FORCE_POINT_COUNT,
    compute_weighted_sums,
    find_nearest_neighbors,
    interpolate_values,
    write_weighted_sums,
)

seeds = st.integers(0, 1000)


@given(seeds, st.sampled_from([1, 5, 130, 700, MAX_BRUTE_FORCE_POINT_COUNT + 1]), st.integers(1, 95), st.booleans())
def test_nearest_neighbors_match_a_full_sort(seed, point_count, neighbor_count, has_ties):
    rng = np.random.default_rng(seed)
    points, queries = 4 * rng.random((point_count, 3), np.float32), 4 * rng.random((40, 3), np.float32)
    if has_ties:
        points = np.round(points)
    indices, squared_distances = find_nearest_neighbors(points, queries, neighbor_count)
    all_distances = cdist(queries, points, "sqeuclidean")
    np.testing.assert_allclose(squared_distances, np.sort(all_distances, 1)[:, :neighbor_count], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(all_distances, indices, 1), squared_distances, atol=1e-4)
    assert all(len(set(row)) == len(row) for row in indices.tolist())


@given(seeds, st.integers(1, 11), st.integers(1, 40))
def test_weighted_sums_and_their_moments_match_numpy(seed, neighbor_count, column_count):
    rng = np.random.default_rng(seed)
    values, weights = rng.random((30, column_count)), rng.random((9, neighbor_count))
    indices = rng.integers(30, size=weights.shape)
    expected = (values[indices] * weights[..., None]).sum(1)
    np.testing.assert_allclose(compute_weighted_sums(values, indices, weights), expected, atol=1e-5)

    out = np.zeros((9, column_count + 3), np.float32)
    moments = write_weighted_sums(out, 2, values, indices.astype(np.int32), weights)
    np.testing.assert_allclose(out, np.pad(expected, [(0, 0), (2, 1)]), atol=1e-5)
    np.testing.assert_allclose(moments, [expected.sum(), (expected**2).sum()], rtol=1e-5)


def test_interpolation_weights_by_inverse_squared_distance():
    points, values = np.array([[0.0, 0, 0], [3, 0, 0]]), np.array([[10.0], [20]])
    interpolated = interpolate_values(points, values, np.array([[0.0, 0, 0], [1, 0, 0]]))
    np.testing.assert_allclose(interpolated, [[10], [12]], rtol=1e-5)
