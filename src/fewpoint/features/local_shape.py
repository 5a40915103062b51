"""Covariance features of neighborhoods on a shape, which the point features and the shape descriptors share."""

from typing import NamedTuple, Self

import numpy as np

from fewpoint.geometry.eigen import compute_principal_axes
from fewpoint.geometry.neighbors import compute_weighted_sums, find_nearest_neighbors

SURFACE_NEIGHBOR_COUNT = 16

# Columns of a moment array: x, y, z, then the products xx, yy, zz, xy, xz, yz.
MOMENT_COUNT = 9
_LEFT_FACTORS = [0, 1, 2, 0, 0, 1]
_RIGHT_FACTORS = [0, 1, 2, 1, 2, 2]

# The deviations are standard deviations along the principal axes, in units of the shape's RMS radius.
_DEVIATION_FLOOR = np.float32(1e-3)
_MINOR_LOG_OFFSET = 0.01  # keeps sensor noise on flat surfaces from dominating the logarithm

COVARIANCE_COLUMN_NAMES = (
    "middle_to_major",
    "minor_to_middle",
    "minor_to_major",
    "normal_offset",
    "major_axis_offset",
    "centroid_offset",
    "log_major",
    "log_middle",
    "log_minor",
)


class LocalShape(NamedTuple):
    features: np.ndarray  # (point_count, len(COVARIANCE_COLUMN_NAMES))
    normals: np.ndarray  # (point_count, 3), of arbitrary sign
    major_axes: np.ndarray  # (point_count, 3), of arbitrary sign
    relative_offsets: np.ndarray  # (point_count, 3) from the neighborhood's centroid, in major deviations

    def get_column(self, name: str) -> np.ndarray:
        return self.features[:, COVARIANCE_COLUMN_NAMES.index(name)]


class ShapeSurface(NamedTuple):
    """A surface sample with its neighborhoods, which is the input of each descriptor of whole shapes."""

    xyz: np.ndarray  # (point_count, 3) about the centroid, with an RMS radius of 1
    neighbor_indices: np.ndarray  # (point_count, SURFACE_NEIGHBOR_COUNT), nearest first
    mean_moments: np.ndarray  # (point_count, MOMENT_COUNT)
    local_shape: LocalShape

    @classmethod
    def from_points(cls, points: np.ndarray) -> Self:
        xyz = normalize_to_unit_rms(points)
        neighbor_indices, _ = find_nearest_neighbors(xyz, xyz, SURFACE_NEIGHBOR_COUNT)
        mean_moments = average_over_neighbors(compute_moments(xyz), neighbor_indices)
        return cls(xyz, neighbor_indices, mean_moments, compute_local_shape(xyz, mean_moments))


def normalize_to_unit_rms(xyz: np.ndarray) -> np.ndarray:
    """Return float32 coordinates about their mean, with a root mean square radius of 1."""
    centered = xyz - xyz.mean(0)
    rms_radius = np.sqrt((centered**2).sum(1).mean())
    return (centered / (rms_radius or 1)).astype(np.float32)


def compute_moments(xyz: np.ndarray) -> np.ndarray:
    """Return (point_count, MOMENT_COUNT) values, whose means over a neighborhood determine its covariance."""
    return np.hstack([xyz, xyz[:, _LEFT_FACTORS] * xyz[:, _RIGHT_FACTORS]])


def average_over_neighbors(values: np.ndarray, neighbor_indices: np.ndarray) -> np.ndarray:
    """Return the mean of the rows of `values` that each row of (point_count, neighbor_count) indices selects."""
    weights = np.full(neighbor_indices.shape, 1 / neighbor_indices.shape[1], np.float32)
    return compute_weighted_sums(values, neighbor_indices, weights)


def compute_local_shape(xyz: np.ndarray, mean_moments: np.ndarray) -> LocalShape:
    """Return the features and normals of the neighborhoods whose mean moments are (point_count, MOMENT_COUNT)."""
    centroids = mean_moments[:, :3]
    covariances = mean_moments[:, 3:] - centroids[:, _LEFT_FACTORS] * centroids[:, _RIGHT_FACTORS]
    deviations, normals, major_axes = compute_principal_axes(covariances)
    major, middle, minor = deviations.T + _DEVIATION_FLOOR
    offsets = xyz - centroids
    columns = [
        middle / major,
        minor / middle,
        minor / major,
        np.abs(np.vecdot(offsets, normals)) / middle,
        np.abs(np.vecdot(offsets, major_axes)) / major,
        np.sqrt(np.vecdot(offsets, offsets)) / major,
        np.log(major),
        np.log(middle),
        np.log(minor + _MINOR_LOG_OFFSET),
    ]
    return LocalShape(np.column_stack(columns), normals, major_axes, offsets / major[:, None])
