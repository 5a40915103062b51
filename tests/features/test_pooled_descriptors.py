import numpy as np
import pytest
from scipy.linalg import logm
from scipy.spatial.distance import cdist

from fewpoint.datasets.synthetic import generate_stool
from fewpoint.features.local_shape import ShapeSurface
from fewpoint.features.pooled_descriptors import (
    COLUMN_NAMES,
    EIGENVALUE_FLOOR,
    GROUP_WIDTHS,
    MEAN_WEIGHT,
    extract_pooled_descriptor,
    pool_features,
)
from fewpoint.features.symmetry import measure_symmetry_distances
from fewpoint.geometry.rotation import make_z_rotation

from shape_support import generate_rotation

XYZ = generate_stool(0, 1024).xyz * [1, 1.5, 1]  # stretched, so that the principal axes are distinct
PRINCIPAL_GROUPS = {"principal_views", "principal_covariance"}


def extract_groups(xyz):
    descriptor = extract_pooled_descriptor(ShapeSurface.from_points(xyz))
    *groups, remainder = np.split(descriptor, np.cumsum(list(GROUP_WIDTHS.values())))
    assert not len(remainder)
    assert list(map(len, groups)) == list(GROUP_WIDTHS.values())
    return dict(zip(COLUMN_NAMES, groups, strict=True))


def compute_relative_difference(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("rotation", "expected"),
    [
        (np.eye(3), set(COLUMN_NAMES)),
        (make_z_rotation(1.0), PRINCIPAL_GROUPS | {"covariance_z", "symmetry_z"}),
        (generate_rotation(0), PRINCIPAL_GROUPS),
    ],
)
def test_each_group_has_its_invariance(rotation, expected):
    original, transformed = extract_groups(XYZ), extract_groups(XYZ @ rotation * 7 + 100)
    differences = {name: compute_relative_difference(transformed[name], original[name]) for name in COLUMN_NAMES}
    assert {name for name, difference in differences.items() if difference < 0.03} == expected


def test_y_up_is_described_as_z_up():
    z_up, y_up = extract_groups(XYZ), extract_groups(XYZ[:, [1, 2, 0]])
    assert y_up["covariance_y"] == pytest.approx(z_up["covariance_z"], abs=0.01)
    assert y_up["symmetry_y"] == pytest.approx(z_up["symmetry_z"], abs=0.01)


def test_pooling_equals_the_matrix_logarithm():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5, 5)) @ rng.random((5, 200))
    logarithm = logm(np.cov(rows, bias=True) + EIGENVALUE_FLOOR * np.eye(5))
    expected = [*logarithm[np.triu_indices(5)], *MEAN_WEIGHT * rows.mean(1)]
    assert pool_features(rows) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("point_count", [1, 2, 7, 100])
def test_symmetry_distances_equal_the_literal_form(point_count):
    xyz = np.random.default_rng(0).normal(size=(point_count, 3))
    transforms = np.array([generate_rotation(0), np.diag([-1, 1, 1])])
    expected = np.array([cdist(xyz @ transform, xyz).min(1) for transform in transforms])
    assert measure_symmetry_distances(xyz, transforms) == pytest.approx(expected, abs=1e-5)
