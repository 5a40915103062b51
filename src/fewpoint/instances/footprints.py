"""Footprints: the convex outline of each object from above, accumulated over chunks, and its least rectangle."""

from typing import NamedTuple

import numpy as np

from fewpoint.core.jit import kernel

DIRECTION_COUNT = 48  # the outline of a circle then lacks 0.3 % of its area
_ANGLES = 2 * np.pi * (np.arange(DIRECTION_COUNT) + 0.37) / DIRECTION_COUNT  # off the axes, where corners would tie
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Rectangles(NamedTuple):
    centers: np.ndarray  # (object_count, 2)
    lengths: np.ndarray  # (object_count,) the longer sides
    widths: np.ndarray
    azimuths: np.ndarray  # of the longer sides, in degrees clockwise from the y axis, in 0..180


@kernel
def _extend_outlines(objects: np.ndarray, xy: np.ndarray, directions: np.ndarray, outlines: np.ndarray) -> None:
    for point in range(len(objects)):
        outline, x, y = outlines[objects[point]], xy[point, 0], xy[point, 1]
        for corner in range(len(directions)):
            if (x - outline[corner, 0]) * directions[corner, 0] + (y - outline[corner, 1]) * directions[corner, 1] > 0:
                outline[corner, 0], outline[corner, 1] = x, y


def extend_outlines(outlines: np.ndarray, objects: np.ndarray, xy: np.ndarray) -> None:
    """Update `outlines` (object_count, DIRECTION_COUNT, 2) float32: each object's farthest point in each direction.

    `xy` (point_count, 2) is relative to a point of each one's object, so that zeros are valid initial outlines.
    """
    _extend_outlines(objects, np.ascontiguousarray(xy, np.float32), _DIRECTIONS.astype(np.float32), outlines)


def compute_areas(outlines: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis(outlines.astype(np.float64), 2, 0)
    return np.abs((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)) / 2


def fit_rectangles(outlines: np.ndarray) -> Rectangles:
    """Return the enclosing rectangles of least perimeter, which unlike the area is unambiguous for an L shape."""
    corners = outlines[..., 0] + 1j * outlines[..., 1]
    best_perimeters = np.full(len(corners), np.inf)
    centers, sizes, axes = np.zeros((3, len(corners)), complex)
    for side in (np.roll(corners, -1, axis=1) - corners).T:  # one side of the best rectangle lies on the outline
        axis = np.exp(1j * np.angle(side))
        rotated = corners * axis.conj()[:, None]
        low = rotated.real.min(axis=1) + 1j * rotated.imag.min(axis=1)
        size = rotated.real.max(axis=1) + 1j * rotated.imag.max(axis=1) - low
        is_better = size.real + size.imag < best_perimeters
        best_perimeters[is_better] = (size.real + size.imag)[is_better]
        centers[is_better] = ((low + size / 2) * axis)[is_better]
        sizes[is_better], axes[is_better] = size[is_better], axis[is_better]
    major_axes = np.where(sizes.real >= sizes.imag, axes, axes * 1j)
    return Rectangles(
        np.column_stack([centers.real, centers.imag]),
        np.maximum(sizes.real, sizes.imag),
        np.minimum(sizes.real, sizes.imag),
        (90 - np.angle(major_axes, deg=True)) % 180,
    )
