"""Maximal empty tangent spheres, which measure the thickness of a solid and the free space in front of it."""

import numpy as np

from fewpoint.core.jit import kernel

FRONT, BACK = range(2)  # output columns: the side that the normal points to, and the opposite side


@kernel
def compute_tangent_sphere_curvatures(
    coordinates: np.ndarray, normals: np.ndarray, regularization: float, out: np.ndarray
) -> None:
    """Fill `out` (point_count, 2) with 1 / radius of the largest empty sphere tangent to each point, on each side.

    `coordinates` is (3, point_count) and `normals` is (point_count, 3), both float32. The tangent sphere through a
    second point at offset d has curvature 2 d·n / |d|². `regularization` is added to |d|² to suppress sampling noise.
    """
    for i in range(coordinates.shape[1]):
        x, y, z = coordinates[0, i], coordinates[1, i], coordinates[2, i]
        normal_x, normal_y, normal_z = normals[i, 0], normals[i, 1], normals[i, 2]
        front_bits = back_bits = np.int32(0)
        for j in range(coordinates.shape[1]):
            dx, dy, dz = coordinates[0, j] - x, coordinates[1, j] - y, coordinates[2, j] - z
            numerator = np.float32(2) * (dx * normal_x + dy * normal_y + dz * normal_z)
            curvature = numerator / (dx * dx + dy * dy + dz * dz + np.float32(regularization))
            # Positive floats have the same order as their bits, and an integer maximum is vectorized.
            front_bits = max(front_bits, np.float32(curvature).view(np.int32))
            back_bits = max(back_bits, np.float32(-curvature).view(np.int32))
        out[i, FRONT] = np.int32(front_bits).view(np.float32)
        out[i, BACK] = np.int32(back_bits).view(np.float32)
