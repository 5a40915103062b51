"""Per-point features of a shape in one orientation: where a point lies, and how the surface around it is oriented.

They complement the intrinsic features once shapes are rotated into a common frame. Lengths are in RMS radii.
"""

import numpy as np

from fewpoint.core.jit import kernel
from fewpoint.core.linalg import compute_squared_distances
from fewpoint.features.intrinsic import IntrinsicFeatures
from fewpoint.features.local_shape import average_over_neighbors

BALL_RADII = (0.2, 0.5, 1.0)
BALL_POINT_STRIDE = 2
SLAB_HALF_THICKNESS = np.float32(0.075)

_BOX_PADDING = np.float32(0.02)  # keeps the noise of a flat shape from filling the box
_FRACTION_LOG_OFFSET = 0.002
_WIDTH_LOG_OFFSET = 0.05
_WIDTH_FLOOR = 0.01
_DEVIATION_FLOOR = 1e-3

# Columns of a slab's measurements: its point count, then its extents from the center along the two other axes.
_POINT_COUNT, _FIRST_UPPER, _SECOND_UPPER, _FIRST_LOWER, _SECOND_LOWER = range(5)

_POSITION_NAMES = ("position", "box", "box_offset", "rank", "above_min", "below_max", "axis_distance")
_NORMAL_NAMES = ("normal", "mean_squared_normal")
_SLAB_NAMES = tuple(
    f"slab_{name}" for name in ("fraction", "first_width", "second_width", "first_position", "second_position")
)
_BALL_NAMES = tuple(f"ball_{radius}_{name}" for radius in BALL_RADII for name in ("offset", "deviation", "normal"))
COLUMN_NAMES: tuple[str, ...] = tuple(
    f"{name}_{axis}" for name in (*_POSITION_NAMES, *_NORMAL_NAMES, *_SLAB_NAMES, *_BALL_NAMES) for axis in "xyz"
)


def extract_extrinsic_features(shape: IntrinsicFeatures, rotation: np.ndarray) -> np.ndarray:
    """Return (point_count, len(COLUMN_NAMES)) float32 features of `shape.xyz @ rotation`."""
    xyz, normals = shape.xyz @ rotation, shape.normals @ rotation
    landmark_xyz = xyz[: shape.landmark_count]
    columns = [
        *_compute_position_features(xyz),
        np.abs(normals),
        average_over_neighbors(normals**2, shape.neighbor_indices),
        shape.nearest_landmarks.interpolate_values(_compute_slab_features(xyz, landmark_xyz)),
    ]
    # All landmarks are in the subsample, so that no ball is empty.
    subsample = np.r_[: shape.landmark_count, shape.landmark_count : len(xyz) : BALL_POINT_STRIDE]
    moments = np.hstack([xyz, xyz**2, normals**2, np.ones((len(xyz), 1), np.float32)])[subsample]
    squared_distances = compute_squared_distances(landmark_xyz, xyz[subsample])
    for radius in BALL_RADII:
        sums = (radius**2 - squared_distances).clip(0) @ moments
        means = shape.nearest_landmarks.interpolate_values(sums[:, :-1] / sums[:, -1:])
        columns += _compute_ball_features(xyz, means, radius)
    return np.hstack(columns, dtype=np.float32)


def _compute_position_features(xyz: np.ndarray) -> list[np.ndarray]:
    """Return the (point_count, 3) arrays _POSITION_NAMES."""
    above_min = xyz - xyz.min(0)
    extent = above_min.max(0)
    box_xyz = above_min / (extent + _BOX_PADDING)
    squared_offsets = (above_min - extent / 2) ** 2
    axis_distances = np.sqrt(np.roll(squared_offsets, 1, 1) + np.roll(squared_offsets, 2, 1))
    ranks = np.empty_like(xyz)
    np.put_along_axis(ranks, np.argsort(xyz, 0), np.linspace(0, 1, len(xyz))[:, None], 0)
    return [xyz, box_xyz, np.abs(box_xyz - 0.5), ranks, above_min, extent - above_min, axis_distances]


def _compute_ball_features(xyz: np.ndarray, mean_moments: np.ndarray, radius: float) -> list[np.ndarray]:
    """Return the offset from the ball's centroid, its relative deviation by axis, and its mean squared normal."""
    centroids, mean_squares, squared_normals = np.hsplit(mean_moments, 3)
    deviations = np.sqrt(np.maximum(mean_squares - centroids**2, 0))
    relative_deviations = deviations / (deviations.sum(1, keepdims=True) + _DEVIATION_FLOOR)
    return [(xyz - centroids) / radius, relative_deviations, squared_normals]


def _compute_slab_features(xyz: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the columns _SLAB_NAMES of the cross sections through each center, perpendicular to each axis."""
    slabs = np.empty((len(centers), _SECOND_LOWER + 1, 3), np.float32)
    _measure_slabs(np.ascontiguousarray(xyz.T), np.ascontiguousarray(centers), slabs)
    upper_extents = slabs[:, [_FIRST_UPPER, _SECOND_UPPER]]
    widths = upper_extents + slabs[:, [_FIRST_LOWER, _SECOND_LOWER]]
    columns = [
        np.log(slabs[:, [_POINT_COUNT]] / len(xyz) + _FRACTION_LOG_OFFSET),
        np.log(widths + _WIDTH_LOG_OFFSET),
        upper_extents / (widths + _WIDTH_FLOOR),
    ]
    return np.concatenate(columns, 1).reshape(len(centers), -1)


@kernel
def _measure_slabs(coordinates: np.ndarray, centers: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (center_count, measurement_count, 3) from `coordinates` (3, point_count), for each axis."""
    for center in range(len(centers)):
        for axis in range(3):
            first_axis, second_axis = (axis + 1) % 3, (axis + 2) % 3
            point_count = first_upper = second_upper = first_lower = second_lower = np.int32(0)
            for point in range(coordinates.shape[1]):
                is_inside = abs(coordinates[axis, point] - centers[center, axis]) < SLAB_HALF_THICKNESS
                first = np.float32(is_inside) * (coordinates[first_axis, point] - centers[center, first_axis])
                second = np.float32(is_inside) * (coordinates[second_axis, point] - centers[center, second_axis])
                point_count = np.int32(point_count + is_inside)
                # Positive floats have the same order as their bits, and an integer maximum is vectorized.
                first_upper = max(first_upper, np.float32(first).view(np.int32))
                first_lower = max(first_lower, np.float32(-first).view(np.int32))
                second_upper = max(second_upper, np.float32(second).view(np.int32))
                second_lower = max(second_lower, np.float32(-second).view(np.int32))
            out[center, _POINT_COUNT, axis] = point_count
            out[center, _FIRST_UPPER, axis] = np.int32(first_upper).view(np.float32)
            out[center, _SECOND_UPPER, axis] = np.int32(second_upper).view(np.float32)
            out[center, _FIRST_LOWER, axis] = np.int32(first_lower).view(np.float32)
            out[center, _SECOND_LOWER, axis] = np.int32(second_lower).view(np.float32)
