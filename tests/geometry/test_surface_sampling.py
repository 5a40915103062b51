import numpy as np
import pytest

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.geometry.surface_sampling import sample_surface


def test_a_mesh_is_sampled_in_proportion_to_area():
    triangle = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])
    mesh = PointCloud(np.vstack([triangle, 2 * triangle + [0, 0, 1]]), faces=np.arange(6).reshape(2, 3))
    assert np.mean(sample_surface(mesh, 4000).xyz[:, 2]) == pytest.approx(4 / 5, abs=0.03)


def test_a_cloud_sample_is_independent_of_the_point_order():
    xyz = np.random.default_rng(0).random((500, 3))
    np.testing.assert_array_equal(
        sample_surface(PointCloud(xyz), 50).xyz, sample_surface(PointCloud(xyz[::-1]), 50).xyz
    )


def test_a_class_of_one_point_is_kept():
    labels = np.zeros(5000, int)
    labels[123] = 7
    sample = sample_surface(PointCloud(np.random.default_rng(0).random((5000, 3)), labels=labels), 100)
    assert np.bincount(sample.labels)[[0, 7]].tolist() == [99, 1]


def test_a_mesh_without_area_is_refused():
    with pytest.raises(FewpointError, match="expected a mesh with a positive surface area"):
        sample_surface(PointCloud(np.outer(range(3), [1.0, 1, 1]), faces=np.array([[0, 1, 2]])), 10)
