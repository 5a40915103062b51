"""Rotation matrices."""

import numpy as np


def make_z_rotation(angle: float) -> np.ndarray:
    """Return the (3, 3) float64 matrix for which `xyz @ matrix` rotates counterclockwise about z by `angle` radians."""
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
