import numpy as np

from fewpoint.features.user_fields import SCALE_COUNT, extract_field_features, make_schema
from fewpoint.scans.tile import POINT_COLUMN_COUNT, Tile


def test_features_equal_their_literal_form():
    points = np.random.default_rng(0).random((900, POINT_COLUMN_COUNT + 2), np.float32)
    points[:, :3] *= [40, 30, 4]
    tile = Tile(points, np.zeros(3))
    actual = extract_field_features(tile, None).extract_rows(np.arange(len(tile.voxels)))
    expected = [tile.voxels.means[:, -2:] * 255]
    for scale, grid in enumerate(tile.voxels.build_pyramid(1 + SCALE_COUNT)[1:], 1):
        offsets = tile.voxels.means[:, None, :3] // 2**scale - grid.means[:, :3] // 2**scale
        neighborhoods = [grid.means[mask, -2:] for mask in np.abs(offsets).max(axis=2) <= 1]
        expected.append([np.ravel([values.mean(0) * 255, values.std(0) * 510], "F") for values in neighborhoods])
    assert actual.shape[1] == len(make_schema(["a", "b"]).columns)
    np.testing.assert_allclose(actual, np.hstack(expected), atol=1.001)
