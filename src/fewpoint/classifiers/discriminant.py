"""Linear discriminant analysis, which sums weak evidence from many features where trees on few examples cannot.

A discriminant is a (column_count + 1, class_count) float32 array: a row of weights for each column of the quantized
features, then a row of biases.
"""

import numpy as np

from fewpoint.core.parallel import limit_blas_threads, make_slices

SHRINKAGE = 0.5
TEMPERATURE = 2.5

_DEVIATION_OFFSET = 8  # in quantization steps; keeps standardization from amplifying a nearly constant feature
_MIN_LOGIT = -30  # relative to the largest; avoids denormal numbers, which are slow
_BATCH_SIZE = 1024  # rows whose float32 copy fits the CPU cache


def fit_discriminant(
    quantized_features: np.ndarray,
    classes: np.ndarray,
    class_count: int,
    columns: np.ndarray,
    *,
    shrinkage: float = SHRINKAGE,
    temperature: float = TEMPERATURE,
) -> np.ndarray:
    """Fit a discriminant with equal class priors to the distinct `columns` of `quantized_features` (uint8).

    `shrinkage` is added to the diagonal of the pooled covariance of the standardized features. `temperature` divides
    the logits.
    """
    values = quantized_features[:, columns].astype(float)
    mean = values.mean(0)
    deviation = values.std(0) + _DEVIATION_OFFSET
    values = (values - mean) / deviation
    one_hot = np.eye(class_count)[classes]
    with limit_blas_threads():
        class_means = one_hot.T @ values / np.maximum(one_hot.sum(0), 1)[:, None]
        values -= class_means[classes]
        covariance = values.T @ values / len(values) + shrinkage * np.eye(len(columns))
        weights = np.linalg.solve(covariance, class_means.T)
    # Fold the standardization into the weights and biases, so that prediction takes the bytes as they are.
    discriminant = np.zeros((quantized_features.shape[1] + 1, class_count), np.float32)
    discriminant[columns] = weights / deviation[:, None]
    discriminant[-1] = -0.5 * (class_means * weights.T).sum(1) - mean / deviation @ weights
    return discriminant / temperature


def predict_discriminant_scores(discriminant: np.ndarray, quantized_features: np.ndarray) -> np.ndarray:
    """Return (row_count, class_count) float32 probabilities."""
    weights, biases = discriminant[:-1], discriminant[-1]
    # Class-major, so that the reductions over classes are vectorized.
    logits = np.empty((len(biases), len(quantized_features)), np.float32)
    with limit_blas_threads():
        for batch in make_slices(len(quantized_features), _BATCH_SIZE):
            logits[:, batch] = (quantized_features[batch].astype(np.float32) @ weights).T
    logits += biases[:, None]
    np.maximum(logits - logits.max(0), _MIN_LOGIT, out=logits)
    exponentials = np.exp(logits, out=logits)
    return (exponentials / exponentials.sum(0)).T
