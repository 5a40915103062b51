"""A descriptor of a whole shape: groups of histograms, each invariant to a different set of rotations.

Lengths are in units of the shape's RMS radius.
"""

import math

import numpy as np

from fewpoint.core.jit import kernel
from fewpoint.features.local_shape import ShapeSurface

BinCounts = tuple[int, int, int]

GRID_BINS = (7, 7, 7)  # x, y, z in the bounding box
PROFILE_BINS = (24, 2, 2)  # fine along one axis of the bounding box, and coarse along the other two
POINT_PAIR_BINS = (12, 5, 4)  # distance, cosine of the line to a normal, cosine between the normals
RADIAL_BINS = (10, 5, 4)  # radius, cosine of the radius to the normal, thickness
CYLINDRICAL_BINS = (14, 7, 3)  # height, distance from the vertical axis, squared vertical component of the normal
PRINCIPAL_AXIS_BINS = (6, 6, 6)  # absolute coordinates along the principal axes
ORIENTATION_CHANNEL_COUNT = 4  # planar and facing x, y or z; not planar

# A descriptor is its groups in this order.
GROUP_WIDTHS = {
    "extent": 6,
    "point_pairs": math.prod(POINT_PAIR_BINS),
    "radial": math.prod(RADIAL_BINS),
    "cylindrical_z": math.prod(CYLINDRICAL_BINS),
    "cylindrical_y": math.prod(CYLINDRICAL_BINS),
    "principal_axes": math.prod(PRINCIPAL_AXIS_BINS),
}
COLUMN_NAMES: tuple[str, ...] = tuple(GROUP_WIDTHS)
VERSION_1_GROUP_WIDTHS = {
    "grid": math.prod(GRID_BINS) * ORIENTATION_CHANNEL_COUNT,
    "profiles": 3 * math.prod(PROFILE_BINS) * ORIENTATION_CHANNEL_COUNT,
    **GROUP_WIDTHS,
}
VERSION_1_COLUMN_NAMES: tuple[str, ...] = tuple(VERSION_1_GROUP_WIDTHS)

PLANARITY_DECAY = 4  # planarity is exp(−PLANARITY_DECAY × thickness²)
PAIR_SOURCE_COUNT = 128
PAIR_TARGET_COUNT = 64
# The upper ends of the histograms' ranges.
MAX_PAIR_DISTANCE = 3
MAX_RADIUS = 2
MAX_AXIS_DISTANCE = 1.8

_BOX_PADDING = np.float32(0.02)  # keeps the noise of a flat shape from filling the box
_EXTENT_LOG_OFFSET = np.float32(0.05)
_EPSILON = np.float32(1e-6)
_MAX_COORDINATE = 0.9999  # below 1, so that the upper corner of a coordinate's cell is inside the histogram


def extract_histogram_descriptor(surface: ShapeSurface) -> np.ndarray:
    """Return the (sum of GROUP_WIDTHS,) float32 descriptor of a surface sample of about 1,000 points."""
    xyz, local_shape = surface.xyz, surface.local_shape
    normals = local_shape.normals
    thickness = local_shape.get_column("minor_to_middle")
    box_xyz, extent = _scale_to_box(xyz)
    radii = np.sqrt(np.vecdot(xyz, xyz)) + _EPSILON
    radial_cosines = np.abs(np.vecdot(xyz, normals)) / radii
    principal_xyz = xyz @ np.linalg.eigh(xyz.T @ xyz).eigenvectors

    def compute_cylindrical_histogram(axis: int) -> np.ndarray:
        axis_distances = np.sqrt(np.maximum(radii**2 - xyz[:, axis] ** 2, 0))
        coordinates = np.column_stack([box_xyz[:, axis], axis_distances / MAX_AXIS_DISTANCE, normals[:, axis] ** 2])
        return _compute_histogram(coordinates, CYLINDRICAL_BINS)

    groups = {
        "extent": np.log(np.concatenate([extent, xyz.std(0)]) + _EXTENT_LOG_OFFSET),
        "point_pairs": _compute_point_pair_histogram(xyz, normals),
        "radial": _compute_histogram(np.column_stack([radii / MAX_RADIUS, radial_cosines, thickness]), RADIAL_BINS),
        "cylindrical_z": compute_cylindrical_histogram(2),
        "cylindrical_y": compute_cylindrical_histogram(1),
        "principal_axes": _compute_histogram(np.abs(principal_xyz) / MAX_RADIUS, PRINCIPAL_AXIS_BINS),
    }
    return np.concatenate([groups[name] for name in COLUMN_NAMES])


def extract_version_1_descriptor(surface: ShapeSurface) -> np.ndarray:
    """Return the (sum of VERSION_1_GROUP_WIDTHS,) descriptor, which starts with histograms over the bounding box."""
    planarity = np.exp(-PLANARITY_DECAY * surface.local_shape.get_column("minor_to_middle")[:, None] ** 2)
    orientations = np.hstack([surface.local_shape.normals**2 * planarity, 1 - planarity])
    box_xyz, _ = _scale_to_box(surface.xyz)
    grid = _compute_histogram(box_xyz, GRID_BINS, orientations)
    profiles = [_compute_histogram(np.roll(box_xyz, -axis, 1), PROFILE_BINS, orientations) for axis in range(3)]
    return np.concatenate([grid, *profiles, extract_histogram_descriptor(surface)])


def _scale_to_box(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (point_count, 3) coordinates in 0..1 of the bounding box, and its (3,) extent."""
    xyz = np.asfortranarray(xyz)  # in which reductions over the points are several times faster
    extent = np.ptp(xyz, axis=0)
    return (xyz - xyz.min(0)) / (extent + _BOX_PADDING), extent


def _compute_point_pair_histogram(xyz: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Pair the first points with those that follow. A surface sample is in random order, so the pairs are random."""
    sources = np.arange(min(len(xyz), PAIR_SOURCE_COUNT))
    targets = (sources[:PAIR_TARGET_COUNT] + PAIR_SOURCE_COUNT) % len(xyz)
    # These are (3, target_count, source_count), so that each operation runs along the sources.
    source_normals = np.ascontiguousarray(normals[sources].T)[:, None]
    offsets = np.ascontiguousarray(xyz[sources].T)[:, None] - np.ascontiguousarray(xyz[targets].T)[:, :, None]
    distances = np.sqrt(np.square(offsets).sum(0)) + _EPSILON
    coordinates = [
        distances / MAX_PAIR_DISTANCE,
        np.abs((offsets * source_normals).sum(0)) / distances,
        np.abs(normals[targets] @ normals[sources].T),
    ]
    return _compute_histogram(np.stack(coordinates, -1).reshape(-1, 3), POINT_PAIR_BINS)


def _compute_histogram(coordinates: np.ndarray, bins: BinCounts, weights: np.ndarray | None = None) -> np.ndarray:
    """Return a flat trilinear histogram of (count, 3) coordinates in 0..1, with (count, channel_count) weights.

    The values are square roots of frequencies, so that the Euclidean distance between histograms is Hellinger's.
    """
    if weights is None:
        weights = np.ones((len(coordinates), 1), np.float32)
    histogram = np.zeros((*bins, weights.shape[1]), np.float32)
    _accumulate_trilinear(
        np.ascontiguousarray(coordinates.clip(0, _MAX_COORDINATE), np.float32),
        np.ascontiguousarray(weights, np.float32),
        histogram,
    )
    return np.sqrt(histogram.ravel() / max(histogram.sum(), np.float32(1e-9)))


@kernel
def _accumulate_trilinear(coordinates: np.ndarray, weights: np.ndarray, histogram: np.ndarray) -> None:
    """Add each row of `weights` to the 8 bins around its coordinates, in an (x, y, z, channel) `histogram`."""
    for row in range(len(coordinates)):
        x = coordinates[row, 0] * (histogram.shape[0] - 1)
        y = coordinates[row, 1] * (histogram.shape[1] - 1)
        z = coordinates[row, 2] * (histogram.shape[2] - 1)
        x_bin, y_bin, z_bin = int(x), int(y), int(z)
        x_fractions = 1 - (x - x_bin), x - x_bin
        y_fractions = 1 - (y - y_bin), y - y_bin
        z_fractions = 1 - (z - z_bin), z - z_bin
        for channel in range(weights.shape[1]):
            for i in range(2):
                for j in range(2):
                    for k in range(2):
                        # Unsigned indices need no test for a negative value.
                        index = np.uint64(x_bin + i), np.uint64(y_bin + j), np.uint64(z_bin + k), channel
                        histogram[index] += x_fractions[i] * y_fractions[j] * z_fractions[k] * weights[row, channel]
