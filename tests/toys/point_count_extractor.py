"""A feature extractor: the number of points in each voxel."""

from types import SimpleNamespace

import numpy as np

COLUMNS = [("occupancy", "point count", -1)]


def extract_point_counts(tile, multiscale):
    point_counts = np.diff(tile.voxels.offsets).clip(0, 255).astype(np.uint8)
    return SimpleNamespace(extract_rows=lambda voxel_indices: point_counts[voxel_indices, None])
