"""The horizontal size of groups of points, whatever their rotation."""

import numpy as np

from fewpoint.geometry.groups import compute_group_maxima, compute_group_minima

_ANGLE_COUNT = 12


def measure_extents(group_index: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the longer and the shorter side of each group's enclosing rectangle of least perimeter."""
    extents = []
    for angle in np.pi * np.arange(_ANGLE_COUNT) / _ANGLE_COUNT:
        positions = xyz[:, 0] * np.cos(angle) + xyz[:, 1] * np.sin(angle)
        extents.append(compute_group_maxima(group_index, positions) - compute_group_minima(group_index, positions))
    sides = np.reshape(extents, (2, _ANGLE_COUNT // 2, -1))
    best = np.take_along_axis(sides, sides.sum(axis=0).argmin(axis=0)[None, None], axis=1)[:, 0]
    return best.max(axis=0), best.min(axis=0)
