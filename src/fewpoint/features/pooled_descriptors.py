"""A descriptor of a whole shape: covariances of its points' features, and gradients of its depth views.

Each group is invariant to a different set of rotations. Per-point features are rows of (point_count,) float32, scaled
to vary by about 1. Lengths are in units of the shape's RMS radius.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.features.depth_views import (
    GRADIENT_HISTOGRAM_WIDTH,
    compute_gradient_histograms,
    compute_soft_bins,
    measure_hidden_depths,
    render_depth_views,
)
from fewpoint.features.local_shape import LocalShape, ShapeSurface, average_over_neighbors, compute_local_shape
from fewpoint.features.symmetry import measure_symmetry_distances
from fewpoint.geometry.tangent_spheres import compute_tangent_sphere_curvatures

INVARIANT_FEATURE_COUNT = 14
FRAME_FEATURE_COUNT = 15
UPRIGHT_FEATURE_COUNT = 19
AXIS_DISTANCE_BIN_COUNT = 4
SYMMETRY_QUANTILES = (0.5, 0.8, 0.95)


def _count_pooled_values(feature_count: int) -> int:
    """The upper triangle of a covariance matrix, and the means."""
    return feature_count * (feature_count + 1) // 2 + feature_count


# The descriptor is these groups in this order.
GROUP_WIDTHS = {
    # For a common orientation.
    "box_views": GRADIENT_HISTOGRAM_WIDTH,
    "proportional_views": GRADIENT_HISTOGRAM_WIDTH,
    "box_covariance": _count_pooled_values(INVARIANT_FEATURE_COUNT + FRAME_FEATURE_COUNT + 3),
    # For any orientation.
    "principal_views": GRADIENT_HISTOGRAM_WIDTH,
    "principal_covariance": _count_pooled_values(INVARIANT_FEATURE_COUNT + FRAME_FEATURE_COUNT),
    # For any rotation about a vertical axis.
    "covariance_z": _count_pooled_values(INVARIANT_FEATURE_COUNT + UPRIGHT_FEATURE_COUNT + 1),
    "symmetry_z": 2 * len(SYMMETRY_QUANTILES),
    "covariance_y": _count_pooled_values(INVARIANT_FEATURE_COUNT + UPRIGHT_FEATURE_COUNT + 1),
    "symmetry_y": 2 * len(SYMMETRY_QUANTILES),
}
COLUMN_NAMES: tuple[str, ...] = tuple(GROUP_WIDTHS)

EIGENVALUE_FLOOR = 0.01  # variances under this are sampling noise, which the matrix logarithm would amplify
MEAN_WEIGHT = 0.5  # of the features' means, beside the logarithm of their covariance

_VERTICAL_AXES = {"z": 2, "y": 1}
_SCALE_FREE_COLUMNS = ("middle_to_major", "minor_to_middle", "normal_offset", "centroid_offset")
_MIRRORS = np.array([np.diag(signs) for signs in 1 - 2 * np.eye(3, dtype=np.float32)])
_BOX_PADDING = 0.02  # keeps the noise of a flat shape from filling the box
_RADIUS_SOFTENING = 0.1  # added to a distance from the center, where the direction is undefined
_RADIUS_SCALE = 0.7
_CURVATURE_REGULARIZATION = 0.01
_CURVATURE_LOG_OFFSET = 0.3
_CURVATURE_SCALE = 0.3
_SYMMETRY_GAIN = 3  # the inverse of the distance at which a point counts as asymmetric
_SYMMETRY_LOG_OFFSET = 0.05


class _Box(NamedTuple):
    """A shape in its bounding box, along the axes of some frame."""

    centered_xyz: np.ndarray  # (point_count, 3) about the center of the box
    box_xyz: np.ndarray  # (point_count, 3) in 0..1
    extent: np.ndarray  # (3,)
    views: np.ndarray
    hidden_depths: np.ndarray  # (2, 3, point_count) square roots, seen from above and from below on each axis


def extract_pooled_descriptor(surface: ShapeSurface) -> np.ndarray:
    """Return the (sum of GROUP_WIDTHS,) float32 descriptor of a surface sample of about 1,000 points."""
    xyz, fine = surface.xyz, surface.local_shape
    coarse = _compute_coarse_shape(surface)
    invariant_features = _compute_invariant_features(xyz, fine, coarse)
    principal_axes = _find_principal_axes(xyz)
    box, principal_box = _fit_box(xyz), _fit_box(xyz @ principal_axes)
    # Halfway between filling the box and keeping the proportions, so that a thin shape still has visible detail.
    proportional_xyz = _scale_to_box(box.centered_xyz, np.sqrt(box.extent * box.extent.max()))
    groups = {
        "box_views": compute_gradient_histograms(box.views),
        "proportional_views": compute_gradient_histograms(render_depth_views(proportional_xyz)),
        "box_covariance": pool_features(
            [*invariant_features, *_compute_frame_features(box, fine.normals), *(2 * box.box_xyz.T)]
        ),
        "principal_views": compute_gradient_histograms(principal_box.views),
        "principal_covariance": pool_features(
            [*invariant_features, *_compute_frame_features(principal_box, fine.normals @ principal_axes)]
        ),
    }
    for name, axis in _VERTICAL_AXES.items():
        rotation_distances = measure_symmetry_distances(xyz, _make_axis_rotations(axis))
        upright_features = _compute_upright_features(xyz, fine, coarse, box, axis)
        asymmetry = np.tanh(_SYMMETRY_GAIN * rotation_distances[0])
        groups[f"covariance_{name}"] = pool_features([*invariant_features, *upright_features, asymmetry])
        ranks = (len(xyz) * np.array(SYMMETRY_QUANTILES)).astype(int)
        groups[f"symmetry_{name}"] = np.log(np.sort(rotation_distances)[:, ranks] + _SYMMETRY_LOG_OFFSET)
    return np.concatenate([groups[name].ravel() for name in COLUMN_NAMES], dtype=np.float32)


def pool_features(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Return the upper triangle of the logarithm of the rows' covariance matrix, and then their weighted means."""
    features = np.array(rows, np.float32)
    means = features.mean(1)
    features -= means[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(features @ features.T / features.shape[1])
    logarithm = eigenvectors * np.log(eigenvalues + EIGENVALUE_FLOOR) @ eigenvectors.T
    return np.concatenate([logarithm[np.tri(len(means), dtype=bool).T], MEAN_WEIGHT * means])


def _compute_coarse_shape(surface: ShapeSurface) -> LocalShape:
    """Widen the neighborhoods by averaging their moments twice, which is faster than a search for more neighbors."""
    indices = surface.neighbor_indices
    outer_indices = indices[:, indices.shape[1] // 2 :]
    moments = average_over_neighbors(average_over_neighbors(surface.mean_moments, indices), outer_indices)
    return compute_local_shape(surface.xyz, moments)


def _find_principal_axes(xyz: np.ndarray) -> np.ndarray:
    """Return the axes as the columns of a (3, 3) matrix, each directed so that the skewness along it is positive."""
    axes = np.linalg.eigh(xyz.T @ xyz).eigenvectors
    coordinates = axes.T @ xyz.T
    return np.where(np.vecdot(coordinates, np.square(coordinates)) < 0, -axes, axes)


def _make_axis_rotations(axis: int) -> np.ndarray:
    """Return the (2, 3, 3) rotations by 90° and by 180° about a coordinate axis."""
    first_axis, second_axis = (axis + 1) % 3, (axis + 2) % 3
    rotation = np.zeros((3, 3), np.float32)
    rotation[[axis, first_axis, second_axis], [axis, second_axis, first_axis]] = 1, 1, -1
    return np.array([rotation, rotation @ rotation])


def _scale_to_box(centered_xyz: np.ndarray, extent: np.ndarray) -> np.ndarray:
    return centered_xyz / (extent + _BOX_PADDING) + 0.5


def _fit_box(xyz: np.ndarray) -> _Box:
    xyz = np.asfortranarray(xyz)  # in which reductions over the points are several times faster
    lower, upper = xyz.min(0), xyz.max(0)
    centered_xyz = xyz - (lower + upper) / 2
    box_xyz = _scale_to_box(centered_xyz, upper - lower)
    views = render_depth_views(box_xyz)
    return _Box(
        centered_xyz, box_xyz, upper - lower, views, np.sqrt(measure_hidden_depths(box_xyz, views)).reshape(2, 3, -1)
    )


def _compute_invariant_features(xyz: np.ndarray, fine: LocalShape, coarse: LocalShape) -> list[np.ndarray]:
    """Return INVARIANT_FEATURE_COUNT rows, which no rotation changes."""
    radii = np.sqrt(np.vecdot(xyz, xyz))
    directions = xyz / (radii[:, None] + _RADIUS_SOFTENING)
    curvatures = np.empty((len(xyz), 2), np.float32)
    compute_tangent_sphere_curvatures(np.ascontiguousarray(xyz.T), fine.normals, _CURVATURE_REGULARIZATION, curvatures)
    front, back = _CURVATURE_SCALE * np.log(curvatures.T + _CURVATURE_LOG_OFFSET)
    return [
        *(shape.get_column(name) for shape in (fine, coarse) for name in _SCALE_FREE_COLUMNS),
        np.abs(np.vecdot(fine.normals, coarse.normals)),
        _RADIUS_SCALE * radii,
        np.abs(np.vecdot(fine.normals, directions)),
        np.vecdot(coarse.relative_offsets, directions),
        np.minimum(front, back),
        np.maximum(front, back),
    ]


def _compute_frame_features(box: _Box, normals: np.ndarray) -> list[np.ndarray]:
    """Return FRAME_FEATURE_COUNT rows, which the reversal of an axis does not change."""
    return [
        *np.abs(2 * box.box_xyz.T - 1),
        *np.abs(normals.T),
        *box.hidden_depths.min(0),
        *box.hidden_depths.max(0),
        *np.tanh(_SYMMETRY_GAIN * measure_symmetry_distances(box.centered_xyz, _MIRRORS)),
    ]


def _compute_upright_features(
    xyz: np.ndarray, fine: LocalShape, coarse: LocalShape, box: _Box, axis: int
) -> list[np.ndarray]:
    """Return UPRIGHT_FEATURE_COUNT rows for a vertical `axis`, which a rotation about it hardly changes."""
    first_axis, second_axis = (axis + 1) % 3, (axis + 2) % 3
    axis_distances = np.hypot(xyz[:, first_axis], xyz[:, second_axis])
    outward = xyz / (axis_distances[:, None] + _RADIUS_SOFTENING)
    outward[:, axis] = 0
    normals = fine.normals
    outward_normals = np.vecdot(normals, outward)
    rows = [
        2 * box.box_xyz[:, axis],
        *box.hidden_depths[:, axis],
        axis_distances,
        *compute_soft_bins(axis_distances / (axis_distances.max() or 1), AXIS_DISTANCE_BIN_COUNT).T,
        np.abs(outward_normals),
        2 * outward_normals * normals[:, axis],  # positive where the shape narrows upward
        np.abs(normals[:, first_axis] * outward[:, second_axis] - normals[:, second_axis] * outward[:, first_axis]),
    ]
    for shape in (fine, coarse):
        linearity = 1 - shape.get_column("middle_to_major")
        rows += [
            np.abs(shape.normals[:, axis]),
            2 * linearity * np.abs(shape.major_axes[:, axis]),
            shape.relative_offsets[:, axis],
            np.vecdot(shape.relative_offsets, outward),
        ]
    return rows
