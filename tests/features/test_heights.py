import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fewpoint.features.heights import EDGE_OFFSET, MAX_Z, MEAN_Z, MIN_Z, OCCUPANCY, OPENED_Z, compute_height_statistics
from fewpoint.geometry.voxel_grid import VoxelGrid


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_statistics_match_the_voxels_of_adjacent_cells_at_every_level(seed):
    rng = np.random.default_rng(seed)
    grid = VoxelGrid.from_points(rng.random((200, 3)) * [40, 20, 20])
    outlier_mask = rng.random(len(grid.parent_grid)) < 0.1
    pyramid = compute_height_statistics(grid, outlier_mask)
    cell_of_voxel, z = grid.parent_grid.voxel_index, grid.means[:, 2]
    is_inlier = ~outlier_mask[cell_of_voxel]
    for level, (statistics, cell_indices) in enumerate(zip(*pyramid, strict=True)):
        cell_size = 2 << level
        cell_of_voxel = cell_indices[cell_of_voxel]
        cells = grid.means[:, :2] // cell_size
        is_adjacent = cdist(cells, cells, "chebyshev") <= 1
        valid = (is_adjacent & is_inlier).any(1)
        min_z = np.where(is_adjacent & is_inlier, z, np.inf).min(1)
        expected = {
            MIN_Z: min_z,
            MAX_Z: np.where(is_adjacent & is_inlier, z, -np.inf).max(1),
            MEAN_Z: is_adjacent @ z / is_adjacent.sum(1),
            OCCUPANCY: 60 * (is_adjacent.sum(1) / cell_size**2) ** 0.25,
            OPENED_Z: np.where(is_adjacent & valid, min_z, -np.inf).max(1),
        }
        for column, values in expected.items():
            np.testing.assert_allclose(statistics[cell_of_voxel[valid], column], values[valid], rtol=1e-5)


def test_the_edge_offset_is_half_a_cell_on_the_boundary_and_zero_inside():
    grid = VoxelGrid.from_points(np.mgrid[:10, :10, :1].reshape(3, -1).T + 0.5)
    pyramid = compute_height_statistics(grid, np.zeros(len(grid.parent_grid), bool))
    boundary_axis_count = np.isin(grid.parent_grid.means[:, :2] // 2, [0, 4]).sum(1)
    actual = pyramid.statistics[0][pyramid.cell_indices[0], EDGE_OFFSET]
    np.testing.assert_allclose(actual, 255 * 0.5 * np.sqrt(boundary_axis_count), atol=1e-3)
