"""Parts that grow from another class, as leaves from a stalk: each tip is an object."""

import numpy as np

from fewpoint.geometry.edges import (
    connect_neighbors,
    find_nearest_seeds,
    label_basins,
    label_components,
    query_neighbors,
)
from fewpoint.geometry.groups import compute_group_minima
from fewpoint.instances.config import CONFIG, SplitSettings
from fewpoint.instances.fragments import attach_fragments
from fewpoint.instances.voxels import Voxels


def split_by_tips(voxels: Voxels, settings: SplitSettings) -> np.ndarray:
    """Return a (voxel_count,) object index: the basins of the path length from where each component is attached."""
    edges = connect_neighbors(voxels.xyz, CONFIG.neighbor_count, CONFIG.max_gap)
    components = label_components(edges)
    gaps = query_neighbors(voxels.support_xyz, voxels.xyz, 1, CONFIG.max_fragment_gap)[0][:, 0]
    # All voxels of a component with nothing nearby are attachments, so it has no tips and stays whole.
    attachments = np.flatnonzero(gaps <= compute_group_minima(components, gaps)[components] + CONFIG.attachment_depth)
    path_lengths = find_nearest_seeds(edges, edges.compute_lengths(voxels.xyz), attachments)[0]
    labels = label_basins(edges, path_lengths, np.full(len(voxels), CONFIG.min_leaf_length))
    return attach_fragments(voxels, labels, settings)
