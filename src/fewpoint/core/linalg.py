"""Small dense linear algebra on NumPy arrays."""

import numpy as np

MIN_ROW_NORM = np.float32(1e-12)


def compute_squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the (..., m, n) squared distances between the rows of `left` (..., m, d) and of `right` (..., n, d).

    One matrix product computes |a|² + |b|² − 2 a·b. Because of cancellation, the rows must be centered and of order
    1, and a result may be slightly negative.
    """
    left_norms = np.vecdot(left, left)[..., None]
    right_norms = np.vecdot(right, right)[..., None]
    augmented_left = np.concatenate([left, left_norms, np.ones_like(left[..., :1])], -1)
    augmented_right = np.concatenate([-2 * right, np.ones_like(right[..., :1]), right_norms], -1)
    return augmented_left @ augmented_right.swapaxes(-1, -2)


def compute_row_norms(rows: np.ndarray) -> np.ndarray:
    """Return the (..., 1) Euclidean norms of `rows` (..., d), at least `MIN_ROW_NORM` so that they can divide."""
    return np.maximum(np.sqrt(np.vecdot(rows, rows)), MIN_ROW_NORM)[..., None]


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return probabilities that sum to 1 over the last axis."""
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)
