"""The supervoxels of an indoor block, and features that carry over from one room to another. Lengths are in meters.

Features come in groups. Each is divided by its typical spread in rooms, so that distances within a group make sense.
"""

from typing import NamedTuple

import numpy as np

from fewpoint.core.linalg import compute_squared_distances
from fewpoint.geometry.eigen import compute_principal_axes
from fewpoint.geometry.neighbors import compute_weighted_sums, find_nearest_neighbors
from fewpoint.geometry.normalization import shift_to_origin
from fewpoint.geometry.sampling import sample_farthest_points
from fewpoint.scans.tile import encode_colors

SUPERVOXEL_COUNT = 128
NEIGHBOR_COUNT = 12
KMEANS_STEP_COUNT = 3
KMEANS_LENGTH_UNIT, KMEANS_COLOR_UNIT = 0.1, 0.08

BALL_RADIUS = 0.35
PLANE_DISTANCE_UNIT, PLANE_ANGLE_UNIT, PLANE_COLOR_UNIT = 0.08, 0.3, 0.15
MIN_SIDE_DISTANCE = 0.06  # from a tangent plane, for a supervoxel to lie on one side of it

COLUMN_CELL_WIDTH, COLUMN_CELL_HEIGHT = 0.05, 0.15
MIN_WALL_CELL_COUNT = 9  # in an unbroken vertical run
MAX_WALL_DISTANCE = 1.0

# The factors of the products xx, yy, zz, xy, xz, yz.
_LEFT_FACTORS, _RIGHT_FACTORS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
_XX, _YY, _ZZ, _XY = range(4)
_FROBENIUS_WEIGHTS = np.sqrt(np.array([1, 1, 1, 2, 2, 2], np.float32))


class SupervoxelPairs(NamedTuple):
    """Symmetric (supervoxel_count, supervoxel_count) dissimilarities."""

    distances: np.ndarray
    plane_distances: np.ndarray  # of each from the other's tangent plane, summed
    color_distances: np.ndarray
    squared_sines: np.ndarray  # of the angle between the normals


class FeatureGroups(NamedTuple):
    """Each is (supervoxel_count, feature_count)."""

    height: np.ndarray
    orientation: np.ndarray
    column: np.ndarray  # what lies above and below
    depth: np.ndarray  # what lies behind the surface
    extent: np.ndarray
    color: np.ndarray
    texture: np.ndarray


class BlockSupervoxels(NamedTuple):
    supervoxel_index: np.ndarray  # (point_count,)
    shares: np.ndarray  # (supervoxel_count,) of the block's points
    pairs: SupervoxelPairs
    features: FeatureGroups

    def average_points(self, values: np.ndarray) -> np.ndarray:
        """Return each supervoxel's mean of (point_count, ...) `values`."""
        return _make_averaging_matrix(self.supervoxel_index) @ values


class _PointProperties(NamedTuple):
    """Values of each point, or their means over each supervoxel."""

    moments: np.ndarray  # x, y, z, and their six products
    covariances: np.ndarray  # of the nearest neighbors
    colors: np.ndarray
    texture: np.ndarray  # the deviation from the neighbors' color
    fine_levelness: np.ndarray  # the squared z of the normal
    coarse_levelness: np.ndarray
    thickness: np.ndarray  # the logarithm of the coarse neighborhood's smallest deviation
    column_profile: np.ndarray  # see `_compute_column_profile`


def extract_supervoxels(xyz: np.ndarray, rgb: np.ndarray | None) -> BlockSupervoxels:
    xyz = shift_to_origin(xyz).astype(np.float32)
    colors = np.zeros_like(xyz) if rgb is None else encode_colors(rgb).astype(np.float32)
    points, normals = _describe_points(xyz, colors)
    supervoxel_index = _cluster_points(xyz, normals, colors)
    averaging_matrix = _make_averaging_matrix(supervoxel_index)
    means = _PointProperties(*(averaging_matrix @ values for values in points))
    shares = (np.bincount(supervoxel_index) / len(xyz)).astype(np.float32)
    pairs, plane_offsets = _compare_supervoxels(means)
    features = _assemble_features(means, shares, pairs, plane_offsets, xyz[:, 2].max())
    return BlockSupervoxels(supervoxel_index, shares, pairs, features)


def make_weighted_averages(costs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return a matrix whose rows sum to 1, and weigh each supervoxel by its share times exp(-cost)."""
    weights = np.exp(-costs) * shares
    return weights / weights.sum(1, keepdims=True)


def _describe_points(xyz: np.ndarray, colors: np.ndarray) -> tuple[_PointProperties, np.ndarray]:
    """Also return the (point_count, 3) normals."""
    neighbor_indices, _ = find_nearest_neighbors(xyz, xyz, NEIGHBOR_COUNT)
    weights = np.full(neighbor_indices.shape, 1 / neighbor_indices.shape[1], np.float32)

    def average_neighbors(values: np.ndarray) -> np.ndarray:
        return compute_weighted_sums(values, neighbor_indices, weights)

    moments = np.hstack([xyz, _multiply_axes(xyz)])
    fine_moments = average_neighbors(moments)
    covariances = _compute_covariances(fine_moments)
    fine = compute_principal_axes(covariances)
    coarse = compute_principal_axes(_compute_covariances(average_neighbors(average_neighbors(fine_moments))))
    properties = _PointProperties(
        moments,
        covariances,
        colors,
        texture=np.sqrt(np.abs(colors - average_neighbors(colors)).sum(1)),
        fine_levelness=fine.normals[:, 2] ** 2,
        coarse_levelness=coarse.normals[:, 2] ** 2,
        thickness=np.log(coarse.standard_deviations[:, 2] + 0.006),
        column_profile=_compute_column_profile(xyz),
    )
    return properties, fine.normals


def _compute_column_profile(xyz: np.ndarray) -> np.ndarray:
    """Return five values for the column of 3 × 3 cells around each point.

    They are the occupied cells above and below it, the occupied share of those above, and the top and the length of
    its unbroken vertical run. All but the share are logarithms of cell counts.
    """
    x, y, z = (xyz // [COLUMN_CELL_WIDTH, COLUMN_CELL_WIDTH, COLUMN_CELL_HEIGHT]).astype(int).T
    is_occupied = np.zeros((x.max() + 3, y.max() + 3, z.max() + 1), bool)
    is_occupied[x + 1, y + 1, z] = True
    is_occupied = is_occupied[:-2] | is_occupied[1:-1] | is_occupied[2:]
    columns = (is_occupied[:, :-2] | is_occupied[:, 1:-1] | is_occupied[:, 2:])[x, y]
    levels = np.arange(columns.shape[1])
    is_above, is_below = levels > z[:, None], levels < z[:, None]
    above_counts, below_counts = (columns & is_above).sum(1), (columns & is_below).sum(1)
    run_stops = np.where(is_above & ~columns, levels, len(levels)).min(1)
    run_starts = np.where(is_below & ~columns, levels, -1).max(1) + 1
    counts = np.log1p(above_counts), np.log1p(below_counts), above_counts / (len(levels) - z)
    return np.column_stack([*counts, np.log1p(run_stops), np.log(run_stops - run_starts)]).astype(np.float32)


def _cluster_points(xyz: np.ndarray, normals: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return consecutive cluster indices from k-means. Products of a normal's entries do not depend on its sign."""
    rows = np.hstack(
        [xyz / KMEANS_LENGTH_UNIT, _multiply_axes(normals) * _FROBENIUS_WEIGHTS, colors / KMEANS_COLOR_UNIT]
    )
    rows -= rows.mean(0)

    def assign_points(centers: np.ndarray) -> np.ndarray:
        return np.unique(compute_squared_distances(rows, centers).argmin(1), return_inverse=True)[1]

    cluster_index = assign_points(rows[sample_farthest_points(xyz, min(SUPERVOXEL_COUNT, len(xyz)))])
    for _ in range(KMEANS_STEP_COUNT - 1):
        cluster_index = assign_points(_make_averaging_matrix(cluster_index) @ rows)
    return cluster_index


def _compare_supervoxels(means: _PointProperties) -> tuple[SupervoxelPairs, np.ndarray]:
    """Also return the signed distance of each supervoxel, by column, from the tangent plane of each, by row."""
    centroids, normals = means.moments[:, :3], compute_principal_axes(means.covariances).normals
    projections = normals @ centroids.T
    plane_offsets = projections - projections.diagonal()[:, None]
    pairs = SupervoxelPairs(
        distances=_compute_distances(centroids),
        plane_distances=np.abs(plane_offsets) + np.abs(plane_offsets.T),
        color_distances=_compute_distances(means.colors),
        squared_sines=1 - (normals @ normals.T) ** 2,
    )
    return pairs, plane_offsets


def _assemble_features(
    means: _PointProperties, shares: np.ndarray, pairs: SupervoxelPairs, plane_offsets: np.ndarray, top: float
) -> FeatureGroups:
    # Three soft neighborhoods: a ball, the tangent plane, and the part of that plane with a similar color.
    plane_costs = pairs.plane_distances / PLANE_DISTANCE_UNIT + pairs.squared_sines / PLANE_ANGLE_UNIT
    ball = make_weighted_averages((pairs.distances / BALL_RADIUS) ** 2, shares)
    plane = make_weighted_averages(plane_costs, shares)
    surface = make_weighted_averages(plane_costs + pairs.color_distances / PLANE_COLOR_UNIT, shares)

    z = means.moments[:, 2]
    above, below, filled_share, run_top, run_length = means.column_profile.T
    is_wall = run_length > np.log(MIN_WALL_CELL_COUNT)
    wall_distances = _compute_distances(means.moments[:, :2]).min(1, where=is_wall, initial=MAX_WALL_DISTANCE)
    # A normal has no sign, so the side with less on it counts as the back.
    sides = plane_offsets, -plane_offsets
    shares_behind = np.minimum(*((offsets > MIN_SIDE_DISTANCE) @ shares for offsets in sides))
    depths_behind = np.minimum(*(offsets.max(1) for offsets in sides))
    surface_length, _, surface_height = _compute_log_extents(surface @ means.moments)
    _, ball_width, _ = _compute_log_extents(ball @ means.moments)
    brightness, red_green, yellow_blue = means.colors.T
    levelness = means.fine_levelness

    def stack_scaled(*features: tuple[np.ndarray, float]) -> np.ndarray:
        return np.column_stack([values / spread for values, spread in features]).astype(np.float32)

    return FeatureGroups(
        height=stack_scaled(
            (z, 1.0), (np.log(z + 0.1), 1.0), (z / (top + 1e-3), 0.35), (top - z, 1.0), (surface @ z, 1.0)
        ),
        orientation=stack_scaled(
            (levelness, 0.4), (means.coarse_levelness, 0.4), (ball @ levelness, 0.4), (surface @ levelness, 0.4)
        ),
        column=stack_scaled(
            (above, 1.0), (below, 1.0), (filled_share, 0.3), (run_top, 0.8), (np.log(wall_distances + 0.1), 0.9)
        ),
        depth=stack_scaled((np.sqrt(shares_behind), 0.2), (np.log(depths_behind + 0.05), 0.9)),
        extent=stack_scaled((surface_height, 0.9), (surface_length, 0.3), (ball_width, 0.35), (means.thickness, 0.55)),
        color=stack_scaled(
            *((values, 0.2) for values in (brightness, ball @ brightness, surface @ brightness)),
            *((values, 0.1) for values in (yellow_blue, ball @ yellow_blue, surface @ yellow_blue)),
            (red_green, 0.1),
        ),
        texture=stack_scaled(
            (means.texture, 0.1),
            (ball @ means.texture, 0.07),
            (np.log((plane * pairs.color_distances).sum(1) + 0.02), 0.5),
        ),
    )


def _compute_log_extents(mean_moments: np.ndarray) -> np.ndarray:
    """Return (3, row_count) logarithms of the deviations along the long and the short horizontal axis, and along z."""
    covariances = _compute_covariances(mean_moments).T
    mean_variances = (covariances[_XX] + covariances[_YY]) / 2
    anisotropies = np.hypot((covariances[_XX] - covariances[_YY]) / 2, covariances[_XY])
    variances = np.array([mean_variances + anisotropies, mean_variances - anisotropies, covariances[_ZZ]])
    return np.log(np.sqrt(variances.clip(0)) + 0.03)


def _make_averaging_matrix(cluster_index: np.ndarray) -> np.ndarray:
    """Return the (cluster_count, point_count) matrix that takes each cluster's mean."""
    counts = np.bincount(cluster_index)
    matrix = np.zeros((len(counts), len(cluster_index)), np.float32)
    matrix[cluster_index, np.arange(len(cluster_index))] = 1 / counts[cluster_index]
    return matrix


def _multiply_axes(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, _LEFT_FACTORS] * vectors[:, _RIGHT_FACTORS]


def _compute_covariances(mean_moments: np.ndarray) -> np.ndarray:
    return mean_moments[:, 3:] - _multiply_axes(mean_moments[:, :3])


def _compute_distances(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(compute_squared_distances(rows, rows).clip(0))
