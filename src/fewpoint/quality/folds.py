"""Spatial folds. Neighboring voxels have nearly the same features, so a random split would test on training data."""

import numpy as np

from fewpoint.geometry.hashing import hash_positions
from fewpoint.geometry.voxel_grid import compute_morton_keys

FOLD_COUNT = 3
BLOCKS_PER_FOLD = 2
CELL_WIDTH = 4  # voxels; the examples of a class in one cell share their fold


def assign_spatial_folds(classes: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
    """Return the (example_count,) fold of each example. Each class is cut into compact blocks of equal size.

    positions: (example_count, 3) in voxels. A model of version 1 has none, and is split in the examples' order.
    """
    keys = np.arange(len(classes))
    if positions is not None:
        cells = positions // CELL_WIDTH
        keys = compute_morton_keys(cells - np.median(cells, axis=0).round())
    folds = np.empty(len(classes), np.int64)
    for class_index in np.unique(classes):
        rows = np.flatnonzero(classes == class_index)
        ranks = np.searchsorted(np.sort(keys[rows]), keys[rows])
        blocks = np.unique(ranks * FOLD_COUNT * BLOCKS_PER_FOLD // len(rows), return_inverse=True)[1]
        folds[rows] = blocks % FOLD_COUNT
    return folds


def count_locations(classes: np.ndarray, positions: np.ndarray, class_count: int, cell_width: int) -> np.ndarray:
    """Return the (class_count,) number of cells of `cell_width` voxels that hold an example of each class."""
    hashes = hash_positions(np.column_stack([classes, positions // cell_width]))
    return np.bincount(classes[np.unique(hashes, return_index=True)[1]], minlength=class_count)
