"""Objects that stand apart or side by side: connected components, cut at necks and into objects of a known size."""

import numpy as np

from fewpoint.geometry.columns import Columns
from fewpoint.geometry.division import divide_multiples
from fewpoint.geometry.edges import connect_neighbors, find_nearest_seeds, label_basins, label_components
from fewpoint.instances.config import CONFIG, SplitSettings
from fewpoint.instances.fragments import attach_fragments
from fewpoint.instances.voxels import Voxels

_DIAGONAL = 1.5  # connects a column to its 8 neighbors
_MAX_BORDER_DEGREE = 5  # a column beside a single empty cell is not at the border


def split_by_contact(voxels: Voxels, settings: SplitSettings) -> np.ndarray:
    """Return a (voxel_count,) object index."""
    labels = label_components(connect_neighbors(voxels.xyz, CONFIG.neighbor_count, CONFIG.max_gap))
    labels = _cut_necks(voxels, labels)
    labels = attach_fragments(voxels, labels, settings)
    if settings.footprint_area:
        labels = divide_multiples(voxels.xyz, labels, settings.footprint_area / voxels.size_meters**2)
    return labels


def _cut_necks(voxels: Voxels, labels: np.ndarray) -> np.ndarray:
    """Apply a watershed to the distance from the border of each component's footprint."""
    columns = Columns.from_positions(voxels.xyz, labels)
    edges = columns.connect(_DIAGONAL)
    degrees = np.bincount(np.concatenate([edges.sources, edges.targets]), minlength=len(columns))
    centers = np.empty((len(columns), 2))
    centers[columns.column_index] = np.floor(voxels.xyz[:, :2])
    border = np.flatnonzero(degrees <= _MAX_BORDER_DEGREE)
    radii = find_nearest_seeds(edges, edges.compute_lengths(centers), border)[0] + 1
    min_prominences = np.where(radii < CONFIG.min_part_radius, np.inf, (1 - CONFIG.max_neck_ratio) * radii)
    column_basins = label_basins(edges, radii, min_prominences)
    basins = column_basins[columns.column_index]
    # Narrow basins are islands that gaps separate from the rest of the footprint. They join the widest part.
    is_part = np.isfinite(min_prominences[basins])
    is_irregular = np.bincount(column_basins)[basins] > CONFIG.max_part_area_ratio * np.pi * radii[basins] ** 2
    is_part &= np.bincount(labels, is_part & is_irregular)[labels] == 0
    largest = np.full(labels.max() + 1, -1)
    by_radius = np.argsort(radii[basins], kind="stable")
    largest[labels[by_radius]] = basins[by_radius]
    return np.unique(np.where(is_part, basins, largest[labels]), return_inverse=True)[1]
