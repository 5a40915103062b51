"""How far each point of a shape is from a symmetry."""

import numpy as np

from fewpoint.core.jit import inline_kernel, kernel, min_float32

Point = tuple[float, float, float]


def measure_symmetry_distances(xyz: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """Return the (transform_count, point_count) distances from `xyz @ transform` to the nearest point of `xyz`."""
    xyz = np.ascontiguousarray(xyz, np.float32)
    images = np.ascontiguousarray(transforms.swapaxes(1, 2) @ xyz.T, np.float32)
    squared_distances = np.full((len(transforms), len(xyz)), np.finfo(np.float32).max, np.float32)
    for image, out in zip(images, squared_distances, strict=True):
        _minimize_squared_distances(xyz, image, out)
    return np.sqrt(squared_distances)


@kernel
def _minimize_squared_distances(points: np.ndarray, queries: np.ndarray, out: np.ndarray) -> None:
    """Lower `out` (query_count,) to the squared distance from `queries` (3, query_count) to the nearest of `points`.

    Without indices to track, this is several times faster than `find_nearest_neighbors`.
    """
    last_point = len(points) - 1
    for point in range(0, len(points), 4):  # unrolled by 4, to load the queries and store the minimum less often
        a, b = _get_point(points, point), _get_point(points, min(point + 1, last_point))
        c, d = _get_point(points, min(point + 2, last_point)), _get_point(points, min(point + 3, last_point))
        for index in range(queries.shape[1]):
            query = queries[0, index], queries[1, index], queries[2, index]
            first = min_float32(_compute_squared_distance(query, a), _compute_squared_distance(query, b))
            second = min_float32(_compute_squared_distance(query, c), _compute_squared_distance(query, d))
            out[index] = min_float32(out[index], min_float32(first, second))


@inline_kernel
def _get_point(points: np.ndarray, index: int) -> Point:
    return points[index, 0], points[index, 1], points[index, 2]


@inline_kernel
def _compute_squared_distance(left: Point, right: Point) -> float:
    dx, dy, dz = left[0] - right[0], left[1] - right[1], left[2] - right[2]
    return dx * dx + dy * dy + dz * dz
