"""The segment that one click selects: a connected, nearly planar surface, or else a small object."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fewpoint.geometry.graph import COST_STEPS_PER_UNIT
from fewpoint.methods.fused.supervoxels import Supervoxels
from fewpoint.scans.tile import BLOCK_WIDTH

MIN_NORMAL_COSINE = 0.94  # to the seed's normal: 20 degrees
MAX_EDGE_COST = 1.0
SEAM_EDGE_LENGTH = 1.8  # supervoxel spacings
MAX_SEAM_STEP = 0.5  # voxels along the normal
MIN_SURFACE_VOXEL_COUNT = 100
MAX_OBJECT_VOXEL_COUNT = 2000


def grow_segment(supervoxels: Supervoxels, seed_index: int) -> np.ndarray:
    """Return the (supervoxel_count,) mask of the segment that holds the supervoxel `seed_index`."""
    block = supervoxels.blocks[int(supervoxels.get_block_indices(np.array(seed_index)))]
    segments = block.graph.segments
    is_in_patch, *_, is_in_object = segments == segments[:, seed_index - block.rows.start, None]
    patch_normals = supervoxels.normals[block.rows][is_in_patch]
    normal = np.sign(patch_normals @ supervoxels.normals[seed_index]) @ patch_normals
    is_parallel = np.abs(supervoxels.normals @ normal) > MIN_NORMAL_COSINE * np.linalg.norm(normal)

    edges = np.hstack([_find_block_edges(supervoxels, is_parallel), _find_seam_edges(supervoxels, is_parallel)])
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(len(supervoxels), len(supervoxels)))
    _, components = connected_components(graph, directed=False)
    is_selected = np.isin(components, components[block.rows][is_in_patch], kind="table")

    is_rough = is_selected.sum() * supervoxels.group_size < MIN_SURFACE_VOXEL_COUNT
    if is_rough and is_in_object.sum() * supervoxels.group_size <= MAX_OBJECT_VOXEL_COUNT:
        is_selected[block.rows] |= is_in_object
    return is_selected


def _find_block_edges(supervoxels: Supervoxels, is_candidate: np.ndarray) -> np.ndarray:
    """Return the (2, edge_count) graph edges of low cost between candidates."""
    edges = []
    for block in supervoxels.blocks:
        graph, is_block_candidate = block.graph, is_candidate[block.rows]
        is_smooth = graph.edge_costs < MAX_EDGE_COST * COST_STEPS_PER_UNIT
        sources, slots = np.nonzero(is_smooth & is_block_candidate[:, None] & is_block_candidate[graph.edge_targets])
        edges.append(np.array([sources, graph.edge_targets[sources, slots]], np.int32) + block.rows.start)
    return np.hstack(edges)


def _find_seam_edges(supervoxels: Supervoxels, is_candidate: np.ndarray) -> np.ndarray:
    """Return (2, edge_count) edges between coplanar candidates of different blocks, which the graphs do not link."""
    xyz = supervoxels.xyz
    radius = SEAM_EDGE_LENGTH * supervoxels.group_size**0.5
    indices = np.flatnonzero(is_candidate & ((xyz + radius) % BLOCK_WIDTH < 2 * radius).any(axis=1))
    sources, targets = edges = indices[KDTree(xyz[indices]).query_pairs(radius, output_type="ndarray")].T
    is_seam = supervoxels.get_block_indices(sources) != supervoxels.get_block_indices(targets)
    steps = np.abs(np.vecdot(supervoxels.normals[sources], xyz[targets] - xyz[sources]))
    return edges[:, is_seam & (steps < MAX_SEAM_STEP)]
