"""Depth images of a shape from the six sides of a box, and histograms of their gradients.

Box coordinates are in 0..1. Views 0 to 2 look down the x, y and z axes, and views 3 to 5 look up them. A pixel holds
BACKGROUND_OFFSET plus the height of the visible point above the opposite side of the box, or 0 where it shows none.
"""

import math

import numpy as np

from fewpoint.core.jit import kernel, max_float32

VIEW_COUNT = 6
RESOLUTION = 24  # pixels along a side; at more, the surface of 1,000 points has holes
BACKGROUND_OFFSET = np.float32(0.2)  # gives a silhouette its gradient even at the far side of the box
DIRECTION_COUNT = 8
CELL_COUNT = 4  # along a side
GRADIENT_HISTOGRAM_SHAPE = (DIRECTION_COUNT, VIEW_COUNT, CELL_COUNT, CELL_COUNT)
GRADIENT_HISTOGRAM_WIDTH = math.prod(GRADIENT_HISTOGRAM_SHAPE)

_MARGIN = 2  # pixels of background around a view, so that the gradients of its silhouette are complete
_MIN_MAGNITUDE = np.float32(1e-9)


def compute_soft_bins(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the (value_count, bin_count) weights of linear interpolation between bins, for `values` in 0..1."""
    return np.maximum(1 - np.abs(values[:, None] * (bin_count - 1) - np.arange(bin_count, dtype=np.float32)), 0)


_CELL_WEIGHTS = compute_soft_bins(np.linspace(0, 1, RESOLUTION + 2 * (_MARGIN - 1), dtype=np.float32), CELL_COUNT)
_ANGLES = np.linspace(0, 2 * np.pi, DIRECTION_COUNT, endpoint=False, dtype=np.float32)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def render_depth_views(box_xyz: np.ndarray) -> np.ndarray:
    """Return (VIEW_COUNT, RESOLUTION, RESOLUTION) views of (point_count, 3) float32 box coordinates."""
    views = np.zeros((VIEW_COUNT, RESOLUTION, RESOLUTION), np.float32)
    _draw_points(np.ascontiguousarray(box_xyz), views)
    return views


def measure_hidden_depths(box_xyz: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Return (VIEW_COUNT, point_count): how far each point lies behind the surface that each of its `views` shows."""
    coordinates = box_xyz.T
    pixels = np.rint(coordinates * (RESOLUTION - 1)).astype(np.intp)
    view_indices = np.arange(VIEW_COUNT)
    visible_heights = views[view_indices[:, None], pixels[(view_indices + 1) % 3], pixels[(view_indices + 2) % 3]]
    return np.maximum(visible_heights - BACKGROUND_OFFSET - np.vstack([coordinates, 1 - coordinates]), 0)


def compute_gradient_histograms(views: np.ndarray) -> np.ndarray:
    """Return the square roots of the views' histograms of oriented gradients, in GRADIENT_HISTOGRAM_SHAPE."""
    padded = np.zeros((VIEW_COUNT, RESOLUTION + 2 * _MARGIN, RESOLUTION + 2 * _MARGIN), np.float32)
    padded[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = views
    gradients = np.array([padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]])
    magnitudes = np.sqrt(np.square(gradients).sum(0)) + _MIN_MAGNITUDE
    cosines = np.maximum(np.tensordot(_DIRECTIONS, gradients / magnitudes, 1), 0)
    # The fourth power narrows each direction, and the fourth root lets gentle slopes count beside silhouettes.
    responses = np.square(np.square(cosines)) * np.sqrt(np.sqrt(magnitudes))
    return np.sqrt(_CELL_WEIGHTS.T @ responses @ _CELL_WEIGHTS)


@kernel
def _draw_points(box_xyz: np.ndarray, views: np.ndarray) -> None:
    """Draw each point into the 2 × 2 pixels around it, in every view."""
    last_pixel = views.shape[1] - 1
    for point in box_xyz:
        for axis in range(3):
            first_row = max(0, min(int(point[(axis + 1) % 3] * last_pixel), last_pixel - 1))
            first_column = max(0, min(int(point[(axis + 2) % 3] * last_pixel), last_pixel - 1))
            height = BACKGROUND_OFFSET + point[axis]
            reverse_height = BACKGROUND_OFFSET + np.float32(1) - point[axis]
            for row in range(first_row, first_row + 2):
                for column in range(first_column, first_column + 2):
                    views[axis, row, column] = max_float32(views[axis, row, column], height)
                    views[3 + axis, row, column] = max_float32(views[3 + axis, row, column], reverse_height)
