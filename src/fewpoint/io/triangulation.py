"""Triangulation of polygonal faces."""

import numpy as np

from fewpoint.core.errors import FewpointError


def triangulate_polygons(vertex_indices: np.ndarray, corner_counts: np.ndarray) -> np.ndarray:
    """Return (triangle_count, 3) triangle fans.

    vertex_indices: the corners of all polygons, concatenated.
    corner_counts: (polygon_count,) the number of corners of each polygon.
    """
    triangle_counts = np.maximum(corner_counts - 2, 0)
    fan_centers = np.repeat(np.cumsum(corner_counts) - corner_counts, triangle_counts)
    fan_starts = np.repeat(np.cumsum(triangle_counts) - triangle_counts, triangle_counts)
    second_corners = fan_centers + np.arange(len(fan_centers)) - fan_starts + 1
    return vertex_indices[np.column_stack([fan_centers, second_corners, second_corners + 1])]


def to_vertex_indices(numbers: np.ndarray) -> np.ndarray:
    """Convert parsed numbers to int64, or raise if one is not an integer."""
    with np.errstate(invalid="ignore"):
        indices = numbers.astype(np.int64)
    if (indices != numbers).any():
        raise FewpointError(f"expected integers in a face, got {numbers[indices != numbers][0]}.")
    return indices
