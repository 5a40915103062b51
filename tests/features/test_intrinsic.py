import numpy as np
import pytest

from fewpoint.datasets.synthetic import generate_stool
from fewpoint.features.intrinsic import COLUMN_NAMES, LANDMARK_COUNT, IntrinsicFeatures

from shape_support import generate_rotation


@pytest.fixture(scope="module")
def shape():
    return IntrinsicFeatures.from_points(generate_stool(0).xyz)


def get_column(shape, name):
    return shape.features[:, COLUMN_NAMES.index(name)]


def test_there_is_one_distinct_name_per_column(shape):
    assert shape.features.shape[1] == len(COLUMN_NAMES) == len(set(COLUMN_NAMES))


def test_columns_have_the_values_that_their_names_give(shape):
    distances = np.linalg.norm(shape.xyz[:, None] - shape.xyz[:LANDMARK_COUNT], axis=2)
    assert get_column(shape, "euclidean_max") == pytest.approx(distances.max(1), abs=1e-3)
    for prefix in ("geodesic", "euclidean"):
        variation = get_column(shape, f"{prefix}_deviation") / get_column(shape, f"{prefix}_mean")
        assert get_column(shape, f"{prefix}_variation") == pytest.approx(variation, rel=1e-3)
    for prefix in ("fine", "coarse", "patch_0.15", "patch_0.35", "patch_0.8"):
        product = get_column(shape, f"{prefix}_minor_to_middle") * get_column(shape, f"{prefix}_middle_to_major")
        assert get_column(shape, f"{prefix}_minor_to_major") == pytest.approx(product, rel=1e-3)
    assert (get_column(shape, "log_max_curvature") >= get_column(shape, "log_min_curvature")).all()
    assert (get_column(shape, "patch_0.15_log_area") < get_column(shape, "patch_0.8_log_area")).all()


def test_features_do_not_depend_on_pose_or_point_order(shape):
    xyz = generate_stool(0).xyz
    order = np.random.default_rng(0).permutation(len(xyz))
    transformed = IntrinsicFeatures.from_points(xyz[order] @ generate_rotation(0) * 40 + 1e6)
    assert np.array_equal(order[transformed.input_indices][:LANDMARK_COUNT], shape.input_indices[:LANDMARK_COUNT])
    differences = np.abs(transformed.features - shape.features)[:LANDMARK_COUNT] / shape.features.std(0)
    assert differences.mean() < 0.02
