"""Deterministic point samples of an object, which is a mesh or a point cloud of any size."""

from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud, count_codes
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.geometry.hashing import hash_positions
from fewpoint.geometry.neighbors import find_nearest_neighbors

CLASSIFICATION_POINT_COUNT = 1024
MIN_SAMPLES_PER_CLASS = 16

_MIN_RELATIVE_AREA = 1e-12  # of the squared extent
_HASH_GRID_EXTENT = 2**20  # cells along the longest axis; points in one cell are duplicates


class SurfaceSample(NamedTuple):
    xyz: np.ndarray  # (sample_count, 3)
    labels: np.ndarray | None  # (sample_count,), or None for a shape without labels


def is_mesh(shape: PointCloud) -> bool:
    return shape.faces is not None and len(shape.faces) > 0


def _sample_faces(shape: PointCloud, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (count, 3) points, uniform by area, and for each the vertex with the largest barycentric coordinate."""
    assert shape.faces is not None
    faces = shape.faces[shape.get_finite_mask()[shape.faces].all(1)]
    a, b, c = shape.xyz[faces.T]
    cumulative_areas = np.cumsum(np.linalg.norm(np.cross(b - a, c - a), axis=1))
    if not len(faces) or cumulative_areas[-1] <= _MIN_RELATIVE_AREA * np.ptp(a, axis=0).max() ** 2:
        raise FewpointError(
            f"expected a mesh with a positive surface area, got no area in {len(shape.faces):,} face(s); "
            "export the mesh again."
        )
    rng = np.random.default_rng(0)
    sampled_faces = faces[np.searchsorted(cumulative_areas, rng.uniform(0, cumulative_areas[-1], count))]
    barycentric = rng.dirichlet([1, 1, 1], count)
    xyz = np.einsum("ij,ijk->ik", barycentric, shape.xyz[sampled_faces])
    return xyz, sampled_faces[np.arange(count), barycentric.argmax(1)]


def _sample_points(shape: PointCloud, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` distinct points and their indices, selected by position so that order has no effect."""
    usable_indices = np.flatnonzero(shape.get_usable_mask())
    if not len(usable_indices):
        raise FewpointError(f"expected at least 1 usable point, got 0 of {len(shape.xyz):,}.")
    shifted = shape.xyz[usable_indices] - shape.xyz[usable_indices].min(0)
    priorities = hash_positions(shifted * (_HASH_GRID_EXTENT / (shifted.max() or 1)))
    _, priority_order = np.unique(priorities, return_index=True)
    indices = usable_indices[priority_order[:count]]
    return shape.xyz[indices], indices


def sample_surface(shape: PointCloud, count: int) -> SurfaceSample:
    """Sample at most `count` points with their labels.

    Where the sample underrepresents a class, the samples nearest to that class's omitted points take its label.
    """
    with error_context(shape.source and shape.source.name):
        xyz, source_indices = _sample_faces(shape, count) if is_mesh(shape) else _sample_points(shape, count)
    if shape.labels is None:
        return SurfaceSample(xyz, None)
    labels = np.maximum(shape.labels[source_indices], UNLABELLED)
    labeled_indices = np.flatnonzero((shape.labels >= 0) & shape.get_usable_mask())
    for code, class_size in count_codes(shape.labels[labeled_indices]).items():
        if np.count_nonzero(labels == code) >= min(class_size, MIN_SAMPLES_PER_CLASS):
            continue
        omitted_indices = np.setdiff1d(labeled_indices[shape.labels[labeled_indices] == code], source_indices)
        queries = shape.xyz[omitted_indices[:: 1 + len(omitted_indices) // MIN_SAMPLES_PER_CLASS]]
        origin = xyz[0]  # the search is in float32
        labels[find_nearest_neighbors(xyz - origin, queries - origin, 1).indices[:, 0]] = code
    return SurfaceSample(xyz, labels)
