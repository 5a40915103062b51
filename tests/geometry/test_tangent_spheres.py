import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.geometry.tangent_spheres import BACK, FRONT, compute_tangent_sphere_curvatures


def compute_curvatures(xyz, normals, regularization):
    out = np.empty((len(xyz), 2), np.float32)
    compute_tangent_sphere_curvatures(xyz.T.copy(), normals, regularization, out)
    return out


def generate_unit_vectors(seed, count):
    vectors = np.random.default_rng(seed).standard_normal((count, 3), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@given(st.integers(0, 1000), st.integers(1, 70))
def test_curvatures_match_the_maximum_over_all_pairs(seed, count):
    xyz, normals = np.random.default_rng(seed).random((count, 3), np.float32), generate_unit_vectors(seed, count)
    offsets = xyz[None] - xyz[:, None]
    curvatures = 2 * np.vecdot(offsets, normals[:, None]) / (np.vecdot(offsets, offsets) + 0.01)
    expected = np.column_stack([curvatures.max(1), -curvatures.min(1)])
    np.testing.assert_allclose(compute_curvatures(xyz, normals, 0.01), expected, atol=1e-4)


def test_a_sphere_has_its_own_curvature_inside_and_none_outside():
    normals = generate_unit_vectors(0, 200)
    curvatures = compute_curvatures(4 * normals, normals, 1e-3)
    np.testing.assert_allclose(curvatures[:, FRONT], 0, atol=1e-3)
    np.testing.assert_allclose(curvatures[:, BACK], 1 / 4, atol=1e-3)
