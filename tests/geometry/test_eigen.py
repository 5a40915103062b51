import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.geometry.eigen import compute_principal_axes


@given(st.integers(0, 1000), st.sampled_from([1e-3, 1, 1e6]))
def test_principal_axes_match_lapack(seed, scale):
    rng = np.random.default_rng(seed)
    rotation, _ = np.linalg.qr(rng.normal(size=(3, 3)))
    covariance = np.cov((rng.random((50, 3)) * [5, 2, 0.3] @ rotation * scale).T)
    axes = compute_principal_axes(covariance[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]][None])
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    np.testing.assert_allclose(axes.standard_deviations[0], np.sqrt(eigenvalues[::-1]), atol=2e-3 * scale)
    assert abs(axes.normals[0] @ eigenvectors[:, 0]) > 0.999
    assert abs(axes.major_axes[0] @ eigenvectors[:, 2]) > 0.999
    assert min(axes.normals[0, 2], axes.major_axes[0, 2]) >= 0


@pytest.mark.parametrize("diagonal", [(0, 0, 0), (1, 1, 1), (1, 1, 0), (1, 0, 0)])
def test_repeated_eigenvalues_give_finite_results(diagonal):
    axes = compute_principal_axes(np.array([[*diagonal, 0, 0, 0]], np.float32))
    assert np.isfinite(axes).all()
    np.testing.assert_allclose(axes.standard_deviations[0] ** 2, diagonal, atol=2e-3)
