"""Trees from above: a watershed of the smoothed canopy height, with wider smoothing for taller trees."""

import numpy as np

from fewpoint.geometry.columns import Columns
from fewpoint.geometry.edges import label_basins, query_neighbors
from fewpoint.geometry.groups import average_rows, compute_group_maxima, sum_rows
from fewpoint.instances.config import CONFIG, SplitSettings
from fewpoint.instances.voxels import Voxels

_CANDIDATE_COUNT = 4
_NEIGHBOR_DISTANCE = 2.1  # cells: bridges the empty cells of a sparse scan


def split_crowns(voxels: Voxels, settings: SplitSettings) -> np.ndarray:
    """Return a (voxel_count,) object index."""
    columns = Columns.from_positions(voxels.xyz)
    edges = columns.connect(_NEIGHBOR_DISTANCE)
    heights = np.maximum(compute_group_maxima(columns.column_index, voxels.heights), 0)
    nearby_heights = heights.copy()
    np.maximum.at(nearby_heights, edges.sources, heights[edges.targets])
    np.maximum.at(nearby_heights, edges.targets, heights[edges.sources])
    sigmas = settings.coarseness * (CONFIG.base_smoothing + CONFIG.smoothing_per_height * nearby_heights)
    canopy = columns.smooth(heights**CONFIG.canopy_exponent, sigmas) ** (1 / CONFIG.canopy_exponent)
    tops, crowns = np.unique(label_basins(edges, canopy, CONFIG.min_top_prominence * canopy), return_inverse=True)
    xy = average_rows(columns.column_index, voxels.xyz[:, :2])
    for _ in range(CONFIG.rounding_iteration_count):
        crowns = _round_crowns(xy, tops, crowns)
    return crowns[columns.column_index]


def _round_crowns(xy: np.ndarray, tops: np.ndarray, crowns: np.ndarray) -> np.ndarray:
    """Give each column to the nearest crown, relative to its size. A watershed favors the taller of two trees."""
    sizes = np.bincount(crowns, minlength=len(tops)) + 1.0
    centroids = sum_rows(np.append(crowns, np.arange(len(tops))), np.vstack([xy, xy[tops]])) / sizes[:, None]
    distances, candidates = query_neighbors((centroids + xy[tops]) / 2, xy, min(_CANDIDATE_COUNT, len(tops)))
    best = (distances / sizes[candidates] ** CONFIG.crown_size_exponent).argmin(axis=1)
    return candidates[np.arange(len(xy)), best]
