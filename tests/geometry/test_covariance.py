import inspect
import zlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fewpoint.geometry import eigen
from fewpoint.geometry.covariance import (
    EIGEN_SOURCE_CHECKSUM,
    SHAPE_FEATURE_NAMES,
    SIZE_COLUMN,
    compute_covariance_features,
)
from fewpoint.geometry.voxel_grid import VoxelGrid

seeds = st.integers(0, 1000)


def generate_rows(seed, count, extent):
    return np.random.default_rng(seed).random((count, 9)) * [*extent, 1, 1, 1, 1, 1, 1]


def compute_reference_neighborhood(means, voxel, radius):
    """Return the centroid, the normal, and the features in 0..1 except the voxel count."""
    offsets = (means[:, :3].astype(float) - means[voxel, :3]) / radius
    weights = (2 - 2 * (offsets**2).sum(1)).clip(0, 1)
    covariance = np.cov(offsets.T, aweights=weights, bias=True)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    sigma3, sigma2, sigma1 = np.sqrt(eigenvalues.clip(0))
    linearity = (sigma1 - sigma2) / sigma1
    attributes = means[:, 3:].astype(float)
    deviations = np.sqrt(np.diag(np.cov(attributes.T, aweights=weights, bias=True)))
    features = [
        linearity,
        (sigma2 - sigma3) / sigma1,
        sigma3 / sigma1,
        abs(eigenvectors[2, 0]),
        abs(eigenvectors[2, 2]) * linearity,
        1.4 * np.sqrt(covariance[2, 2]),
        np.sqrt(weights.sum()) / 6,
        *np.average(attributes, 0, weights),
        *np.sqrt(2 * deviations[[0, 3]]),
    ]
    return np.average(means[:, :3], 0, weights), eigenvectors[:, 0], np.minimum(features, 1)


@settings(max_examples=10)
@given(seeds)
def test_every_feature_matches_the_reference_at_two_scales(seed):
    grid = VoxelGrid.from_points(generate_rows(seed, 900, (13, 13, 2)))  # more voxels than one batch holds
    scales = compute_covariance_features(grid, 2).scales
    for level, features, radius in zip(grid.build_pyramid(2), scales, (2, 4), strict=True):
        sizes = (cdist(level.means[:, :3], level.means[:, :3]) < radius).sum(1)
        np.testing.assert_array_equal(features.quantized_features[:, SIZE_COLUMN], sizes)
        for voxel in np.flatnonzero(sizes >= 3):
            centroid, normal, expected = compute_reference_neighborhood(level.means, voxel, radius)
            np.testing.assert_allclose(features.planes[voxel, :3], centroid, atol=1e-3)
            assert abs(features.normals[voxel] @ normal) > 0.999
            np.testing.assert_allclose(features.quantized_features[voxel, :SIZE_COLUMN] / 255, expected, atol=0.01)


@given(seeds)
def test_neighbor_indices_are_the_nearest_voxels_within_the_radius(seed):
    grid = VoxelGrid.from_points(generate_rows(seed, 200, (8, 8, 4)))
    neighbor_indices = compute_covariance_features(grid, 1).neighbor_indices
    for distances, indices in zip(cdist(grid.means[:, :3], grid.means[:, :3]), neighbor_indices, strict=True):
        expected = np.sort(distances[distances < 2])[1:7]
        np.testing.assert_allclose(distances[indices[: len(expected)]], expected, atol=1e-4)


def test_small_neighborhoods_inherit_all_but_density_and_size_from_their_parent():
    grid = VoxelGrid.from_points(generate_rows(0, 150, (20, 20, 4)))
    fine, coarse = compute_covariance_features(grid, 2).scales
    voxels = np.flatnonzero(fine.quantized_features[:, SIZE_COLUMN] < 3)
    parents = grid.parent_grid.voxel_index[voxels]
    columns = np.delete(np.arange(SIZE_COLUMN), SHAPE_FEATURE_NAMES.index("density"))
    assert len(voxels) > 10
    np.testing.assert_array_equal(fine.planes[voxels], coarse.planes[parents])
    np.testing.assert_array_equal(
        fine.quantized_features[np.ix_(voxels, columns)], coarse.quantized_features[np.ix_(parents, columns)]
    )


def test_a_change_to_the_inlined_eigen_solver_invalidates_the_kernel_cache():
    checksum = zlib.crc32(inspect.getsource(eigen).encode())
    assert checksum == EIGEN_SOURCE_CHECKSUM, f"set EIGEN_SOURCE_CHECKSUM = 0x{checksum:08X} in covariance.py"
