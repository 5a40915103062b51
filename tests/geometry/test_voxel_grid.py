import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fewpoint.geometry.voxel_grid import COORDINATE_BITS, MAX_GRID_COORDINATE, VoxelGrid, compute_morton_keys

seeds = st.integers(0, 1000)


def generate_points(seed, count, extent):
    return ((np.random.default_rng(seed).random((count, 3)) - 1 / 3) * extent).astype(np.float32)


@given(seeds, st.sampled_from([10, 1e5, 1e7]))
def test_morton_keys_interleave_the_bits_of_clipped_coordinates(seed, extent):
    xyz = generate_points(seed, 20, extent)
    cells = np.floor(xyz).clip(-MAX_GRID_COORDINATE, MAX_GRID_COORDINATE - 1).astype(np.int64) + MAX_GRID_COORDINATE
    expected = sum((cells[:, axis] >> bit & 1) << 3 * bit + axis for bit in range(COORDINATE_BITS) for axis in range(3))
    np.testing.assert_array_equal(compute_morton_keys(xyz), expected)


@given(seeds, st.integers(1, 300), st.sampled_from([1, 6, 3000]))
def test_voxels_average_their_points_and_list_their_neighbors_by_direction(seed, count, extent):
    xyz = generate_points(seed, count, extent)
    grid = VoxelGrid.from_points(xyz)
    cells = np.floor(xyz[grid.order[grid.offsets[:-1]]]).astype(int)
    np.testing.assert_array_equal(cells[grid.voxel_index], np.floor(xyz))
    assert len(grid) == len(np.unique(np.floor(xyz), axis=0))
    np.testing.assert_allclose(grid.means, [xyz[grid.voxel_index == i].mean(0) for i in range(len(grid))], atol=1e-3)
    voxels, neighbors = np.nonzero(cdist(cells, cells, "chebyshev") <= 1)
    expected = np.full((len(grid), 27), -1)
    expected[voxels, (cells[neighbors] - cells[voxels] + 1) @ [1, 3, 9]] = neighbors
    np.testing.assert_array_equal(grid.neighbor_indices, expected)


@given(seeds, st.integers(0, 4))
def test_ancestor_offsets_bound_the_runs_of_equal_key_prefixes(seed, level_count):
    grid = VoxelGrid.from_points(generate_points(seed, 200, 30))
    _, starts = np.unique(grid.keys >> 3 * level_count, return_index=True)
    np.testing.assert_array_equal(grid.get_ancestor_offsets(level_count), [*starts, len(grid)])


def test_an_empty_grid_has_no_neighbors():
    assert VoxelGrid.from_points(np.empty((0, 3))).neighbor_indices.shape == (0, 27)


@pytest.mark.parametrize("low", [0, -40], ids=["packed keys", "keys too wide to pack"])
def test_a_large_grid_groups_exactly_the_points_of_each_voxel(low):
    xyz = np.random.default_rng(0).uniform(low, 40, (50_000, 3)).astype(np.float32)
    grid = VoxelGrid.from_points(xyz)
    assert np.array_equal(np.sort(grid.order), np.arange(len(xyz))) and (np.diff(grid.keys) > 0).all()
    assert np.array_equal(np.floor(grid.means[grid.voxel_index]), np.floor(xyz))
