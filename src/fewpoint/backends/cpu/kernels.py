"""Numba kernels over the edges of one cloud.

Shapes: N points, M centers, K neighbors, C channels. Neighbor indices are uint32, so that Numba omits its check for
negative indices. `row_sums` is (M, 2) float64, and receives each center's sum and sum of squares.
"""

import numpy as np

from fewpoint.core.jit import inline_kernel, kernel, max_float32

SUM, SQUARE_SUM = 0, 1  # the columns of `row_sums`
LOWEST_FLOAT32 = -3e38
# Abramowitz and Stegun 7.1.28: erfc(x) is this polynomial to the power -16, within 3e-7. The highest degree is first.
_ERFC_COEFFICIENTS = tuple(
    map(np.float32, (4.30638e-5, 2.765672e-4, 1.520143e-4, 9.2705272e-3, 4.22820123e-2, 7.05230784e-2, 1))
)


@kernel
def write_edge_maxima(
    start: int,
    stop: int,
    neighbor_terms: np.ndarray,
    center_terms: np.ndarray,
    neighbor_indices: np.ndarray,
    waves: np.ndarray,
    wave_matrix: np.ndarray,
    row_sums: np.ndarray,
) -> None:
    """Replace center_terms[i] by the maximum over j of neighbor_terms[j] + center_terms[i] + waves[i, j] @ wave_matrix.

    neighbor_terms is (N, C), center_terms (M, C), neighbor_indices (M, K), waves (M, K, 6) and wave_matrix (6, C).
    """
    width = neighbor_terms.shape[1]
    maxima = np.empty(width, np.float32)
    for center in range(start, stop):
        total = square_total = np.float32(0)
        for column in range(width):
            maxima[column] = LOWEST_FLOAT32
        for slot in range(neighbor_indices.shape[1]):
            neighbor = neighbor_indices[center, slot]
            wave = waves[center, slot]
            sin_x, cos_x, sin_y, cos_y, sin_z, cos_z = wave[0], wave[1], wave[2], wave[3], wave[4], wave[5]
            for column in range(width):
                edge = (
                    neighbor_terms[neighbor, column]
                    + center_terms[center, column]
                    + sin_x * wave_matrix[0, column]
                    + cos_x * wave_matrix[1, column]
                    + sin_y * wave_matrix[2, column]
                )
                edge += cos_y * wave_matrix[3, column] + sin_z * wave_matrix[4, column] + cos_z * wave_matrix[5, column]
                maxima[column] = max_float32(maxima[column], edge)
                total += edge
                square_total += edge * edge
        for column in range(width):
            center_terms[center, column] = maxima[column]
        row_sums[center, SUM] = total
        row_sums[center, SQUARE_SUM] = square_total


@kernel
def write_difference_sums(
    start: int,
    stop: int,
    values: np.ndarray,
    center_values: np.ndarray,
    neighbor_indices: np.ndarray,
    row_sums: np.ndarray,
) -> None:
    """Sum values[j] - center_values[i] over each center's neighbors. values is (N, C), and center_values (M, C)."""
    for center in range(start, stop):
        total = square_total = np.float32(0)
        for neighbor in neighbor_indices[center]:
            for column in range(values.shape[1]):
                difference = values[neighbor, column] - center_values[center, column]
                total += difference
                square_total += difference * difference
        row_sums[center, SUM] = total
        row_sums[center, SQUARE_SUM] = square_total


@kernel
def standardize_rows(
    start: int, stop: int, values: np.ndarray, first_column: int, mean: float, scale: float, negative_slope: float
) -> None:
    """Replace values[start:stop, first_column:] by the leaky ReLU of (value - mean) * scale."""
    for row in range(start, stop):
        row_values = values[row, first_column:]
        for column in range(len(row_values)):
            value = (row_values[column] - np.float32(mean)) * np.float32(scale)
            row_values[column] = max(value, value * np.float32(negative_slope))


@inline_kernel
def _apply_gelu(value: np.float32) -> np.float32:
    """Unlike a call of erf, this vectorizes."""
    x = abs(value) * np.float32(0.5**0.5)
    polynomial = np.float32(0)
    for coefficient in _ERFC_COEFFICIENTS:
        polynomial = polynomial * x + coefficient
    erfc = np.float32(1) / polynomial
    for _ in range(4):
        erfc *= erfc
    return max_float32(value, np.float32(0)) - np.float32(0.5) * abs(value) * erfc


@kernel
def write_gated_pooling(
    start: int,
    stop: int,
    features: np.ndarray,
    waves: np.ndarray,
    center_indices: np.ndarray,
    neighbor_indices: np.ndarray,
    difference_scale: float,
    output_scale: float,
    out: np.ndarray,
) -> None:
    """Write the GELU of the scaled maximum + mean of ([scaled difference, own features] + gate) * gate over the edges.

    A gate is the sine or cosine of the difference of two points' angles, and follows from their own sines and cosines.
    Channels alternate between the two, so the inputs have their even channels in row 0 and their odd ones in row 1:
    features is (N, 2, C / 2) and waves (N, 2, C). center_indices is (M,), neighbor_indices (M, K) and out (M, 2C).
    """
    half_width = features.shape[2]
    neighbor_count = neighbor_indices.shape[1]
    maxima = np.empty(half_width, np.float32)
    sums = np.empty(half_width, np.float32)
    for center in range(start, stop):
        own = center_indices[center]
        for part in range(4):
            parity, first = part % 2, part // 2 * half_width
            # sin(a - b) = sin a cos b - cos a sin b, and cos(a - b) = cos a cos b + sin a sin b.
            sign = np.float32(2 * parity - 1)
            own_sines, own_cosines, own_features = waves[own, 0, first:], waves[own, 1, first:], features[own, parity]
            scale, own_weight = np.float32(0 if first else difference_scale), np.float32(1 if first else 0)
            for column in range(half_width):
                maxima[column], sums[column] = LOWEST_FLOAT32, 0
            for slot in range(neighbor_count):
                neighbor = neighbor_indices[center, slot]
                same, other = waves[neighbor, parity, first:], waves[neighbor, 1 - parity, first:]
                for column in range(half_width):
                    gate = same[column] * own_cosines[column] + sign * other[column] * own_sines[column]
                    difference = features[neighbor, parity, column] - own_features[column]
                    edge = (scale * difference + own_weight * own_features[column] + gate) * gate
                    maxima[column] = max_float32(maxima[column], edge)
                    sums[column] += edge
            for column in range(half_width):
                pooled = maxima[column] + sums[column] / np.float32(neighbor_count)
                sums[column] = _apply_gelu(pooled * np.float32(output_scale))
            for column in range(half_width):
                out[center, 2 * (first + column) + parity] = sums[column]
