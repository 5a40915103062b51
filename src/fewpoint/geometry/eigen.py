"""Closed-form eigendecomposition of symmetric 3 × 3 matrices, in float32 (Smith 1961).

The scalar functions have no loops and no library calls, so a loop that inlines them is vectorized. They take the six
distinct entries of a matrix: xx, yy, zz, xy, xz, yz.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from fewpoint.core.jit import inline_kernel, kernel

# Slices of the (3, matrix_count, 3) output of `_decompose_matrices`.
_EIGENVALUES, _NORMALS, _MAJOR_AXES = range(3)
_MIN_TRACE = float32(1e-12)


class PrincipalAxes(NamedTuple):
    """The principal components of point sets. Each array is (set_count, 3) float32."""

    standard_deviations: np.ndarray  # along the three axes, in descending order
    normals: np.ndarray  # the unit axis of least variance, with z ≥ 0
    major_axes: np.ndarray  # the unit axis of greatest variance, with z ≥ 0


@inline_kernel
def compute_eigenvector(
    xx: float, yy: float, zz: float, xy: float, xz: float, yz: float, eigenvalue: float
) -> tuple[float, float, float]:
    """Return the unit eigenvector with z ≥ 0: the longest cross product of two rows of (matrix − eigenvalue × I)."""
    a, b, c = xx - eigenvalue, yy - eigenvalue, zz - eigenvalue  # the shifted diagonal
    x, y, z = xy * yz - xz * b, xz * xy - a * yz, a * b - xy * xy
    x1, y1, z1 = xy * c - xz * yz, xz * xz - a * c, a * yz - xy * xz
    x2, y2, z2 = b * c - yz * yz, yz * xz - xy * c, xy * yz - b * xz
    squared_norm = x * x + y * y + z * z
    squared_norm1 = x1 * x1 + y1 * y1 + z1 * z1
    squared_norm2 = x2 * x2 + y2 * y2 + z2 * z2
    if squared_norm1 > squared_norm:
        x, y, z, squared_norm = x1, y1, z1, squared_norm1
    if squared_norm2 > squared_norm:
        x, y, z, squared_norm = x2, y2, z2, squared_norm2
    scale = (float32(1) if z >= 0 else float32(-1)) / np.sqrt(squared_norm + float32(1e-30))
    return x * scale, y * scale, z * scale


@inline_kernel
def _trisect_angle(cosine: float) -> float:
    """Return cos(θ / 3) from cos(θ), to 1e-6, as a polynomial in t = cos(θ / 2)."""
    t = np.sqrt(max(float32(0), float32(0.5) + float32(0.5) * cosine))
    high_terms = float32(-0.02653981) + t * (float32(0.01062401) + t * float32(-0.00214365))
    middle_terms = float32(-0.11082346) + t * (float32(0.05154910) + t * high_terms)
    return float32(0.50000016) + t * (float32(0.57733352) + t * middle_terms)


@inline_kernel
def compute_eigenvalues(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> tuple[float, float, float]:
    """Return the eigenvalues in descending order, by the trigonometric solution of the characteristic cubic."""
    mean = (xx + yy + zz) / float32(3)
    a, b, c = xx - mean, yy - mean, zz - mean  # the shifted diagonal
    scale = np.sqrt((a * a + b * b + c * c + float32(2) * (xy * xy + xz * xz + yz * yz)) / float32(6) + float32(1e-16))
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    cosine = determinant / (float32(2) * scale * scale * scale)
    largest = mean + float32(2) * scale * _trisect_angle(cosine)
    smallest = mean - float32(2) * scale * _trisect_angle(-cosine)
    return largest, float32(3) * mean - largest - smallest, smallest


@kernel
def _decompose_matrices(matrices: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (3, matrix_count, 3) from `matrices` (matrix_count, 6)."""
    for i in range(len(matrices)):
        matrix = matrices[i]
        xx, yy, zz, xy, xz, yz = matrix[0], matrix[1], matrix[2], matrix[3], matrix[4], matrix[5]
        eigenvalues = compute_eigenvalues(xx, yy, zz, xy, xz, yz)
        out[_EIGENVALUES, i, 0], out[_EIGENVALUES, i, 1], out[_EIGENVALUES, i, 2] = eigenvalues
        for output in range(_NORMALS, _MAJOR_AXES + 1):  # a loop, so that the solver is compiled once
            eigenvalue = out[_EIGENVALUES, i, 2 * (_MAJOR_AXES - output)]  # the smallest, then the largest
            eigenvector = compute_eigenvector(xx, yy, zz, xy, xz, yz, eigenvalue)
            out[output, i, 0], out[output, i, 1], out[output, i, 2] = eigenvector


def compute_principal_axes(covariances: np.ndarray) -> PrincipalAxes:
    """Decompose `covariances` (set_count, 6), whose columns are xx, yy, zz, xy, xz, yz."""
    # The solver takes up to fourth powers of the entries, so scale them to a trace of 1 to stay within float32.
    traces = np.abs(covariances[:, :3]).sum(1, keepdims=True) + _MIN_TRACE
    out = np.empty((3, len(covariances), 3), float32)
    _decompose_matrices(np.ascontiguousarray(covariances / traces, float32), out)
    return PrincipalAxes(np.sqrt(np.maximum(out[_EIGENVALUES], 0) * traces), out[_NORMALS], out[_MAJOR_AXES])
