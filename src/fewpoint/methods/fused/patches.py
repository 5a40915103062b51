"""Tells clicks from painted patches, and marks the examples that balancing must keep.

A patch of a thousand neighboring voxels says little more about its class than one click. So the key examples are the
clicks and the most typical voxel of each patch. They get the lowest priorities, and so survive every sampling step.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from fewpoint.features.tile_features import TileFeatures
from fewpoint.geometry.graph import find_components
from fewpoint.geometry.hashing import sample_per_class
from fewpoint.geometry.neighbors import find_nearest_neighbors
from fewpoint.geometry.voxel_grid import VoxelGrid
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.examples import LabelledPoints
from fewpoint.scans.tile import XYZ_COLUMNS

_ROLE_SHIFT = 30  # a priority's two high bits are its ExampleRole
_MAX_CANDIDATE_COUNT = 32  # per patch, for its most typical voxel


class ExampleRole(IntEnum):
    CLICK = 0  # far from every patch
    KEY = 1  # the most typical voxel of a patch, or a single voxel beside another class's patch
    REDUNDANT = 2


def get_example_roles(priorities: np.ndarray) -> np.ndarray:
    return priorities >> _ROLE_SHIFT


def sample_key_examples_first(features: TileFeatures, labelled: LabelledPoints, config: FusedConfig) -> LabelledPoints:
    """Return at most `config.max_examples_per_class` points of each class. Their hashes are their priorities."""
    tile = features.tile
    priorities = prioritize_key_examples(
        tile.points[labelled.indices, XYZ_COLUMNS],
        labelled.classes,
        labelled.compute_priorities(0, config.seed),
        lambda rows: features.extract_rows(tile.voxels.voxel_index[labelled.indices[rows]]),
        config,
    )
    rows = sample_per_class(labelled.classes, priorities, config.max_examples_per_class)
    return LabelledPoints(labelled.indices[rows], labelled.classes[rows], priorities[rows])


def prioritize_key_examples(
    xyz: np.ndarray,
    classes: np.ndarray,
    priorities: np.ndarray,
    get_features: Callable[[np.ndarray], np.ndarray],
    config: FusedConfig,
) -> np.ndarray:
    """Return new uint32 `priorities`, ordered by role and then as before.

    `xyz` is (example_count, 3), in units of the examples' spacing. `get_features` takes row indices.
    """
    roles = np.full(len(classes), ExampleRole.CLICK, np.uint32)
    for class_index in np.unique(classes):
        rows = np.flatnonzero(classes == class_index)
        clusters = _find_clusters(xyz[rows], config)
        is_painted = _find_patches(xyz[rows], clusters, config)[clusters]
        if is_painted.any():
            rows, patches = rows[is_painted], np.unique(clusters[is_painted], return_inverse=True)[1]
            candidates = sample_per_class(patches, priorities[rows], _MAX_CANDIDATE_COUNT)
            typical = candidates[_find_typical_rows(get_features(rows[candidates]), patches[candidates])]
            roles[rows] = ExampleRole.REDUNDANT
            roles[rows[typical]] = ExampleRole.KEY
    is_single = roles == ExampleRole.CLICK
    if is_single.any() and not is_single.all():
        clusters = _find_clusters(xyz, config)
        roles[is_single & np.isin(clusters, clusters[~is_single])] = ExampleRole.KEY
    return roles << _ROLE_SHIFT | priorities >> (32 - _ROLE_SHIFT)


def _find_clusters(xyz: np.ndarray, config: FusedConfig) -> np.ndarray:
    """Return each position's connected component among the occupied cells."""
    cells = np.floor(xyz / config.patch_cell_size)
    grid = VoxelGrid.from_points((cells - cells.min(axis=0) + 0.5).astype(np.float32))
    return find_components(grid.neighbor_indices, np.ones(len(grid), np.uint8))[grid.voxel_index]


def _find_patches(xyz: np.ndarray, clusters: np.ndarray, config: FusedConfig) -> np.ndarray:
    """Return a mask of the clusters that are too large, or too dense, to consist of clicks."""
    sizes = np.bincount(clusters)
    is_large = sizes > config.max_cluster_click_count
    rows = np.flatnonzero(~is_large[clusters])
    if len(rows) < config.patch_core_count:
        return is_large
    squared_distances = find_nearest_neighbors(xyz[rows], xyz[rows], config.patch_core_count).squared_distances
    is_core = squared_distances[:, -1] <= config.patch_core_radius**2
    return is_large | (np.bincount(clusters[rows[is_core]], minlength=len(sizes)) > 0)


def _find_typical_rows(quantized_features: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Return, for each run of the ascending `patches`, the row whose features are nearest to the run's mean."""
    starts = np.flatnonzero(np.diff(patches, prepend=-1))
    features = quantized_features.astype(np.float32)
    means = np.add.reduceat(features, starts) / np.bincount(patches)[:, None]
    return np.lexsort((((features - means[patches]) ** 2).sum(axis=1), patches))[starts]
