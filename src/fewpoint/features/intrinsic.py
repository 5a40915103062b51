"""Per-point features of a shape that are invariant to its position, scale and orientation.

Lengths are in units of the shape's RMS radius. Long-range features are measured to landmarks: a farthest point
sample, which `IntrinsicFeatures` stores first.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fewpoint.core.linalg import compute_squared_distances
from fewpoint.features.local_shape import (
    COVARIANCE_COLUMN_NAMES,
    MOMENT_COUNT,
    average_over_neighbors,
    compute_local_shape,
    compute_moments,
    normalize_to_unit_rms,
)
from fewpoint.geometry.geodesics import compute_geodesic_distances
from fewpoint.geometry.neighbors import compute_weighted_sums, find_nearest_neighbors
from fewpoint.geometry.sampling import sample_farthest_points
from fewpoint.geometry.tangent_spheres import compute_tangent_sphere_curvatures

LANDMARK_COUNT = 256
NEAREST_LANDMARK_COUNT = 4  # from which a point interpolates the landmarks' values
GRAPH_NEIGHBOR_COUNT = 8  # edges of a point in the graph that approximates the surface
FINE_NEIGHBOR_COUNT = 12
COARSE_NEIGHBOR_COUNT = 32
FINE_COLUMN_COUNT = 4  # the leading covariance columns, which are kept for the fine neighborhood
PATCH_RADII = (0.15, 0.35, 0.8)
PATCH_RADIUS_FRACTION = 0.6  # a patch's radius, as a fraction of the geodesic distance at which its weight reaches 0
DISTANCE_QUANTILES = (0.15, 0.3, 0.5, 0.75)
QUANTILE_LANDMARK_COUNT = 64

_CURVATURE_LOG_OFFSET = 0.3
_LANDMARK_SOFTENING = 2e-3  # added to the squared distance in inverse distance weights
_RADIUS_SOFTENING = 1e-3  # added to the squared radius, whose direction is undefined at the centroid
_EPSILON = 1e-6

_CURVATURE_NAMES = ("log_max_curvature", "log_min_curvature")
_LOCAL_NAMES = (
    *(f"fine_{name}" for name in COVARIANCE_COLUMN_NAMES[:FINE_COLUMN_COUNT]),
    *(f"coarse_{name}" for name in COVARIANCE_COLUMN_NAMES),
    "normal_agreement",
    "radial_cosine",
    *_CURVATURE_NAMES,
    *(f"coarse_{name}" for name in _CURVATURE_NAMES),
)
_DISTANCE_NAMES = (
    *("mean", "deviation", "max", "mean_rank", "normalized_mean", "variation"),
    *(f"quantile_{quantile}" for quantile in DISTANCE_QUANTILES),
)
_PATCH_NAMES = (*COVARIANCE_COLUMN_NAMES, *_CURVATURE_NAMES, "roughness", "log_area", "normal_agreement")
COLUMN_NAMES: tuple[str, ...] = (
    *_LOCAL_NAMES,
    *(f"{metric}_{name}" for metric in ("geodesic", "euclidean") for name in _DISTANCE_NAMES),
    "log_geodesic_to_euclidean",
    *(f"patch_{radius}_{name}" for radius in PATCH_RADII for name in _PATCH_NAMES),
)
# The leading columns that label transfer compares between nearby points. Model files store this many.
LOCAL_COLUMN_COUNT = 18


@dataclass(frozen=True)
class IntrinsicFeatures:
    """A surface sample of a few thousand points, reordered so that the landmarks come first."""

    input_indices: np.ndarray  # (point_count,) the index of each point in the input
    xyz: np.ndarray  # (point_count, 3) about the centroid, with an RMS radius of 1
    normals: np.ndarray  # (point_count, 3), of arbitrary sign
    neighbor_indices: np.ndarray  # (point_count, GRAPH_NEIGHBOR_COUNT), starting with the point itself
    features: np.ndarray  # (point_count, len(COLUMN_NAMES)) float32
    landmark_geodesics: np.ndarray  # (landmark_count, landmark_count), symmetric, with a mean of 1
    nearest_landmarks: "LandmarkWeights"

    @classmethod
    def from_points(cls, points: np.ndarray) -> Self:
        xyz = normalize_to_unit_rms(points)
        input_indices, landmark_count = _order_landmarks_first(xyz)
        xyz = xyz[input_indices]
        neighbor_indices, squared_distances = find_nearest_neighbors(xyz, xyz, COARSE_NEIGHBOR_COUNT)
        local = _compute_local_features(xyz, neighbor_indices, squared_distances)

        edge_targets = neighbor_indices[:, :GRAPH_NEIGHBOR_COUNT]
        edge_lengths = np.sqrt(squared_distances[:, :GRAPH_NEIGHBOR_COUNT])
        euclidean = np.sqrt(np.maximum(compute_squared_distances(xyz, xyz[:landmark_count]), 0))
        geodesic = compute_geodesic_distances(xyz, euclidean, edge_targets, edge_lengths)
        nearest_landmarks = _find_nearest_landmarks(geodesic)
        landmark_areas = nearest_landmarks.compute_area_fractions(landmark_count)
        between_landmarks = geodesic[:landmark_count]
        mean_geodesic = max(float(landmark_areas @ between_landmarks @ landmark_areas), _EPSILON)

        columns = [
            local.features,
            *_compute_distance_statistics(geodesic / mean_geodesic, landmark_areas),
            *_compute_distance_statistics(euclidean, landmark_areas),
            np.log((geodesic @ landmark_areas + _EPSILON) / (euclidean @ landmark_areas + _EPSILON)),
        ]
        for radius in PATCH_RADII:
            columns += _compute_patch_features(xyz, local, geodesic, nearest_landmarks, radius)
        return cls(
            input_indices=input_indices,
            xyz=xyz,
            normals=local.fine_normals,
            neighbor_indices=edge_targets,
            features=np.column_stack(columns).astype(np.float32),
            landmark_geodesics=(between_landmarks + between_landmarks.T) / (2 * mean_geodesic),
            nearest_landmarks=nearest_landmarks,
        )

    @property
    def landmark_count(self) -> int:
        return len(self.landmark_geodesics)

    def compute_summary(self) -> np.ndarray:
        """Return the mean and then the standard deviation of each column, to compare whole shapes."""
        return np.concatenate([self.features.mean(0), self.features.std(0)])


class LandmarkWeights(NamedTuple):
    """Each point's geodesically nearest landmarks."""

    indices: np.ndarray  # (point_count, NEAREST_LANDMARK_COUNT)
    weights: np.ndarray  # (point_count, NEAREST_LANDMARK_COUNT), with rows that sum to 1

    def interpolate_values(self, landmark_values: np.ndarray) -> np.ndarray:
        """Return (point_count, width) values from (landmark_count, width) values."""
        return compute_weighted_sums(landmark_values, self.indices, self.weights)

    def compute_area_fractions(self, landmark_count: int) -> np.ndarray:
        """Return the (landmark_count,) fractions of the points that the landmarks represent."""
        totals = np.bincount(self.indices.ravel(), self.weights.ravel(), landmark_count)
        return totals.astype(np.float32) / len(self.indices)


class _LocalFeatures(NamedTuple):
    features: np.ndarray  # (point_count, len(_LOCAL_NAMES))
    fine_normals: np.ndarray
    coarse_normals: np.ndarray
    patch_inputs: np.ndarray  # (point_count, MOMENT_COUNT + 4): moments, two log curvatures, roughness, and 1


def _order_landmarks_first(xyz: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a permutation that starts with the landmarks, and their count."""
    # Sampling starts at the outermost point, so that it depends on neither the order nor the orientation.
    by_radius = np.argsort(-np.vecdot(xyz, xyz), kind="stable")
    sampled = sample_farthest_points(xyz[by_radius], min(LANDMARK_COUNT, len(xyz)))
    landmarks = list(dict.fromkeys(sampled.tolist()))  # coincident points make the sampling repeat an index
    return np.concatenate([by_radius[landmarks], np.delete(by_radius, landmarks)]), len(landmarks)


def _compute_local_features(
    xyz: np.ndarray, neighbor_indices: np.ndarray, squared_distances: np.ndarray
) -> _LocalFeatures:
    moments = compute_moments(xyz)
    fine = compute_local_shape(xyz, average_over_neighbors(moments, neighbor_indices[:, :FINE_NEIGHBOR_COUNT]))
    coarse = compute_local_shape(xyz, average_over_neighbors(moments, neighbor_indices))
    log_curvatures = _compute_log_curvatures(xyz, fine.normals, squared_distances)
    columns = [
        fine.features[:, :FINE_COLUMN_COUNT],
        coarse.features,
        np.abs(np.vecdot(fine.normals, coarse.normals)),
        np.abs(np.vecdot(coarse.normals, xyz)) / np.sqrt(np.vecdot(xyz, xyz) + _RADIUS_SOFTENING),
        log_curvatures,
        average_over_neighbors(log_curvatures, neighbor_indices),
    ]
    roughness = coarse.get_column("minor_to_major")
    patch_inputs = np.column_stack([moments, log_curvatures, roughness, np.ones(len(xyz), np.float32)])
    return _LocalFeatures(np.column_stack(columns), fine.normals, coarse.normals, patch_inputs)


def _compute_log_curvatures(xyz: np.ndarray, normals: np.ndarray, squared_distances: np.ndarray) -> np.ndarray:
    """Return (point_count, 2) log curvatures of the largest empty spheres on both sides, the higher first."""
    # Points within the local spacing would turn noise into high curvature, so that spacing softens the distances.
    squared_spacing = float(np.median(squared_distances[:, squared_distances.shape[1] // 4])) + _EPSILON
    curvatures = np.empty((len(xyz), 2), np.float32)
    compute_tangent_sphere_curvatures(np.ascontiguousarray(xyz.T), normals, squared_spacing, curvatures)
    return np.log(np.column_stack([curvatures.max(1), curvatures.min(1)]) + _CURVATURE_LOG_OFFSET)


def _find_nearest_landmarks(geodesic: np.ndarray) -> LandmarkWeights:
    # For so few landmarks, repeated argmin is faster than a partition of each row.
    remaining = geodesic.copy()
    rows = np.arange(len(geodesic))
    indices = np.empty((len(geodesic), min(NEAREST_LANDMARK_COUNT, geodesic.shape[1])), np.intp)
    for rank in range(indices.shape[1]):
        indices[:, rank] = remaining.argmin(1)
        remaining[rows, indices[:, rank]] = np.inf
    weights = 1 / (geodesic[rows[:, None], indices] ** 2 + _LANDMARK_SOFTENING)
    return LandmarkWeights(indices, weights / weights.sum(1, keepdims=True))


def _compute_distance_statistics(distances: np.ndarray, landmark_areas: np.ndarray) -> list[np.ndarray]:
    """Return the columns _DISTANCE_NAMES of (point_count, landmark_count) distances."""
    mean = distances @ landmark_areas
    deviation = np.sqrt(np.maximum(distances**2 @ landmark_areas - mean**2, 0))
    sorted_distances = np.sort(distances[:, :QUANTILE_LANDMARK_COUNT], 1)
    quantile_indices = (np.array(DISTANCE_QUANTILES) * sorted_distances.shape[1]).astype(int)
    return [
        mean,
        deviation,
        distances.max(1),
        np.argsort(np.argsort(mean)).astype(np.float32) / len(mean),
        (mean - mean.min()) / (np.ptp(mean) + _EPSILON),
        deviation / (mean + _EPSILON),
        sorted_distances[:, quantile_indices],
    ]


def _compute_patch_features(
    xyz: np.ndarray, local: _LocalFeatures, geodesic: np.ndarray, nearest_landmarks: LandmarkWeights, radius: float
) -> list[np.ndarray]:
    """Return the columns _PATCH_NAMES: means over a geodesic patch around each landmark, interpolated to the points."""
    patch_weights = np.maximum(1 - (geodesic * (PATCH_RADIUS_FRACTION / radius)) ** 2, 0) ** 2
    sums = patch_weights.T @ local.patch_inputs
    total_weights = sums[:, -1:]
    landmark_means = np.hstack([sums[:, :-1] / total_weights, np.log(total_weights / len(xyz))])
    means = nearest_landmarks.interpolate_values(landmark_means)
    patch = compute_local_shape(xyz, means[:, :MOMENT_COUNT])
    return [patch.features, means[:, MOMENT_COUNT:], np.abs(np.vecdot(patch.normals, local.coarse_normals))]
