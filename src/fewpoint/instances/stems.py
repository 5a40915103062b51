"""Trees and poles from below: each voxel belongs to the stem that the shortest path through the branches leads to."""

import numpy as np

from fewpoint.geometry.edges import (
    compute_local_axes,
    connect_neighbors,
    find_nearest_seeds,
    label_components,
    query_neighbors,
)
from fewpoint.geometry.groups import compute_group_maxima, compute_group_minima, sum_rows
from fewpoint.instances.config import CONFIG, SplitSettings
from fewpoint.instances.crowns import split_crowns
from fewpoint.instances.voxels import Voxels

NO_STEM = -1
_AXIS_NEIGHBOR_COUNT = 20
_MIN_ELONGATION = 1.25  # of the first standard deviation over the second, for a thin stem's axis to be reliable
_MAX_BARK_SCATTER = 0.5  # of the third standard deviation over the second, for a thick stem's normal to be reliable


def split_by_stems(voxels: Voxels, settings: SplitSettings) -> np.ndarray:
    """Return a (voxel_count,) object index. Vegetation that is far from all stems is split from above."""
    labels = _grow_stems(voxels, find_stems(voxels))
    labels = _attach_detached(voxels, labels)
    if (is_left := labels == NO_STEM).any():
        canopy = voxels.select(is_left).rescale(CONFIG.crown_cell_meters)
        labels[is_left] = labels.max() + 1 + split_crowns(canopy, SplitSettings())
    return labels


def find_stems(voxels: Voxels) -> np.ndarray:
    """Return each voxel's stem index, or NO_STEM. A stem is a thin, upright component around breast height."""
    stems = np.full(len(voxels), NO_STEM)
    heights = voxels.heights * voxels.size_meters
    low, high = CONFIG.stem_band_meters
    band = np.flatnonzero((heights > low) & (heights < high))
    if not len(band):
        return stems
    band = band[_is_upright(voxels.xyz[band])]
    if not len(band):
        return stems
    xyz = voxels.xyz[band]
    components = label_components(connect_neighbors(xyz, CONFIG.neighbor_count, CONFIG.max_gap))
    bases, tops = compute_group_minima(components, heights[band]), compute_group_maxima(components, heights[band])
    sizes = np.bincount(components)
    offsets = xyz[:, :2] - (sum_rows(components, xyz[:, :2]) / sizes[:, None])[components]
    radii = np.sqrt(np.bincount(components, (offsets**2).sum(axis=1)) / sizes) * voxels.size_meters
    is_stem = (bases < CONFIG.max_stem_base_meters) & (tops - bases > CONFIG.min_stem_length_meters)
    is_stem &= radii < CONFIG.max_stem_radius_meters
    stems[band] = np.where(is_stem[components], components, NO_STEM)
    return stems


def _is_upright(xyz: np.ndarray) -> np.ndarray:
    """Return a mask of the voxels on a vertical line or a vertical surface, which excludes most undergrowth."""
    deviations, normals, major_axes = compute_local_axes(xyz, _AXIS_NEIGHBOR_COUNT)
    first, second, third = deviations.T
    is_line = (first > _MIN_ELONGATION * second) & (major_axes[:, 2] > CONFIG.min_stem_verticality)
    is_surface = (third < _MAX_BARK_SCATTER * second) & (normals[:, 2] < 1 - CONFIG.min_stem_verticality)
    return is_line | is_surface


def _grow_stems(voxels: Voxels, stems: np.ndarray) -> np.ndarray:
    seeds = np.flatnonzero(stems != NO_STEM)
    if not len(seeds):
        return stems
    edges = connect_neighbors(voxels.xyz, CONFIG.neighbor_count, CONFIG.max_branch_gap_meters / voxels.size_meters)
    # Squared lengths make a path follow the wood rather than jump between twigs.
    costs = edges.compute_lengths(voxels.xyz) * edges.compute_lengths(voxels.xyz * [1, 1, CONFIG.vertical_path_weight])
    nearest = find_nearest_seeds(edges, costs, seeds)[1]
    return np.where(nearest >= 0, stems[nearest.clip(0)], NO_STEM)


def _attach_detached(voxels: Voxels, labels: np.ndarray) -> np.ndarray:
    """Give each voxel that no path reaches, as in a crown above an occluded stem, the nearest tree beside or below."""
    is_reached = labels != NO_STEM
    if is_reached.all() or not is_reached.any():
        return labels
    scaled = voxels.xyz * [1, 1, CONFIG.vertical_path_weight**2] * voxels.size_meters
    nearest = query_neighbors(scaled[is_reached], scaled[~is_reached], 1, CONFIG.max_detached_gap_meters)[1]
    labels = labels.copy()
    labels[~is_reached] = np.append(labels[is_reached], NO_STEM)[nearest[:, 0]]
    return labels
