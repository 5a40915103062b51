import numpy as np
import pytest

from fewpoint.features import heights
from fewpoint.features.multiscale import COLUMNS, SCALE_COUNT, VOXEL_SCALE, MultiscaleFeatures
from fewpoint.geometry.covariance import ATTRIBUTE_NAMES, SHAPE_FEATURE_NAMES, SIZE_COLUMN, compute_covariance_features
from fewpoint.geometry.voxel_grid import VoxelGrid
from fewpoint.scans.tile import HALO_WIDTH

COVARIANCE_NAMES = (*SHAPE_FEATURE_NAMES, *ATTRIBUTE_NAMES, "spread of brightness", "spread of intensity", "count")


def generate_rows(seed):
    """Return a sloping slab of points with random attributes, and one outlier below it."""
    rows = np.random.default_rng(seed).random((3000, 9)) * [90, 40, 5, 1, 1, 1, 1, 1, 1]
    rows[:, 2] += 0.3 * rows[:, 0]
    rows[0, 2] = -40
    return rows


def compute_signed_log(values):
    """Return log2(1 + |values|) with their sign, interpolated linearly between powers of 2."""
    return np.sign(values) * np.interp(1 + abs(values), 2.0 ** np.arange(127), np.arange(127))


def compute_reference_columns(grid):
    """Return the unclipped value of each feature, by (name, scale). Height and offset names have a prefix."""
    grids = grid.build_pyramid(SCALE_COUNT + 1)
    scales = compute_covariance_features(grid, SCALE_COUNT).scales
    columns = {(name, VOXEL_SCALE): 255 * grid.means[:, 3 + i] + 0.5 for i, name in enumerate(ATTRIBUTE_NAMES)}
    ancestors = np.arange(len(grid))
    for scale, features in enumerate(scales):
        for name, values in zip(COVARIANCE_NAMES, features.quantized_features[ancestors].T, strict=True):
            columns[name, scale] = values.astype(float)
            columns[f"contrast of {name}", scale] = 128.5 + columns[name, 0] - values
        offsets = (grid.means[:, :3] - features.planes[ancestors, :3]) / (2 << scale)
        normals = features.normals[ancestors]
        columns["offsets.vertical", scale] = 128.5 + 160 * offsets[:, 2]
        columns["offsets.horizontal", scale] = 255 * np.linalg.norm(offsets[:, :2], axis=1)
        columns["offsets.normal", scale] = 255 * np.sqrt(abs(np.vecdot(offsets, normals)))
        columns["offsets.agreement", scale] = 254.5 * abs(np.vecdot(normals, scales[0].normals))
        ancestors = grids[scale + 1].voxel_index[ancestors]

    outlier_mask = scales[2].quantized_features[grids[2].voxel_index, SIZE_COLUMN] <= 2
    pyramid = heights.compute_height_statistics(grid, outlier_mask)
    cells, z = grids[1].voxel_index, grid.means[:, 2]
    for level, cell_indices in enumerate(pyramid.cell_indices):
        cells = cell_indices[cells]
        statistics = pyramid.statistics[level][cells].T
        columns["heights.above", level] = 30 * compute_signed_log(z - statistics[heights.MIN_Z])
        columns["heights.below", level] = 30 * compute_signed_log(statistics[heights.MAX_Z] - z)
        columns["heights.centred", level] = 128.5 + 18 * compute_signed_log(z - statistics[heights.MEAN_Z])
        columns["heights.opened", level] = 32 + 24 * compute_signed_log(2 * (z - statistics[heights.OPENED_Z]))
        columns["heights.fill", level] = statistics[heights.OCCUPANCY]
        columns["heights.edge", level] = statistics[heights.EDGE_OFFSET]
    return columns


@pytest.mark.parametrize("seed", range(3))
def test_every_column_has_the_value_that_its_name_states(seed):
    grid = VoxelGrid.from_points(generate_rows(seed))
    voxel_indices = np.concatenate([np.arange(len(grid)), np.random.default_rng(seed).integers(len(grid), size=100)])
    rows = MultiscaleFeatures(grid).extract_rows(voxel_indices)
    reference = compute_reference_columns(grid)
    for column, actual in zip(COLUMNS, rows.T, strict=True):
        name = f"{column.group}.{column.name}" if column.group in ("offsets", "heights") else column.name
        expected = reference[name, column.scale][voxel_indices].clip(0, 255)
        np.testing.assert_allclose(actual + 0.5, expected, atol=0.55, err_msg=str(column))


def test_points_beyond_the_halo_change_no_feature():
    rows = generate_rows(0)
    distant_rows = generate_rows(1)
    distant_rows[:, 0] += 128 + HALO_WIDTH  # the coarsest cells of `rows` end at x = 128
    extracted = []
    for grid in (VoxelGrid.from_points(rows), VoxelGrid.from_points(np.vstack([rows, distant_rows]))):
        extracted.append(MultiscaleFeatures(grid).extract_rows(grid.voxel_index[: len(rows)]))
    np.testing.assert_allclose(*np.array(extracted, int), atol=1)
