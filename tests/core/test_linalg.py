import numpy as np
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fewpoint.core.linalg import compute_row_norms, compute_squared_distances, softmax


@given(st.integers(0, 1000), st.integers(1, 9))
def test_squared_distances_match_scipy_for_each_batch_item(seed, dimension):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(2, 5, dimension)), rng.normal(size=(2, 7, dimension))
    expected = [cdist(a, b, "sqeuclidean") for a, b in zip(left, right, strict=True)]
    np.testing.assert_allclose(compute_squared_distances(left, right), expected, atol=1e-10)


def test_dividing_by_row_norms_keeps_a_zero_row_finite():
    rows = np.array([[3, 4], [0, 0]], np.float32)
    np.testing.assert_allclose(rows / compute_row_norms(rows), [[0.6, 0.8], [0, 0]])


def test_softmax_does_not_overflow():
    logits = np.array([[1000.0, 999, -1000], [0, 1, 2]])
    np.testing.assert_allclose(softmax(logits), scipy.special.softmax(logits, -1))
