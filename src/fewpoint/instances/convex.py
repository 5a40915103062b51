"""Solids that are stacked or lean on each other: surfaces are merged unless a concave crease lies between them."""

import numpy as np

from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.geometry.edges import Edges, compute_local_axes, connect_neighbors, label_components
from fewpoint.geometry.groups import find_group_minimizers
from fewpoint.instances.config import CONFIG, SplitSettings
from fewpoint.instances.fragments import attach_fragments
from fewpoint.instances.voxels import Voxels


def split_at_creases(voxels: Voxels, settings: SplitSettings) -> np.ndarray:
    """Return a (voxel_count,) object index."""
    edges = connect_neighbors(voxels.xyz, CONFIG.neighbor_count, CONFIG.max_gap)
    normals = orient_normals(compute_local_axes(voxels.xyz, CONFIG.normal_neighbor_count).normals, edges)
    labels = _merge_regions(edges, _compute_affinities(voxels.xyz, normals, edges))
    return attach_fragments(voxels, labels, settings)


@inline_kernel
def _find_root_and_sign(parents: np.ndarray, signs: np.ndarray, node: int) -> tuple[int, int]:
    sign = 1
    while parents[node] != node:
        sign *= signs[node]
        node = parents[node]
    return node, sign


@kernel
def _propagate_signs(
    sources: np.ndarray, targets: np.ndarray, cosines: np.ndarray, parents: np.ndarray, signs: np.ndarray
) -> None:
    """Kruskal's algorithm on sorted edges. Leave each node's root in `parents`, and its sign against it in `signs`."""
    sizes = signs.copy()
    for edge in range(len(sources)):
        larger, first_sign = _find_root_and_sign(parents, signs, sources[edge])
        smaller, second_sign = _find_root_and_sign(parents, signs, targets[edge])
        if larger != smaller:
            if sizes[larger] < sizes[smaller]:
                larger, smaller = smaller, larger
            parents[smaller] = larger
            sizes[larger] += sizes[smaller]
            signs[smaller] = first_sign * second_sign * (1 if cosines[edge] >= 0 else -1)
    for node in range(len(parents)):
        parents[node], signs[node] = _find_root_and_sign(parents, signs, node)


def orient_normals(normals: np.ndarray, edges: Edges) -> np.ndarray:
    """Flip (node_count, 3) `normals` to agree along a spanning tree (Hoppe et al. 1992), and to point up on average."""
    cosines = np.einsum("ij,ij->i", normals[edges.sources], normals[edges.targets])
    order = np.argsort(-np.abs(cosines), kind="stable")
    roots, signs = np.arange(len(normals)), np.ones(len(normals), np.int64)
    _propagate_signs(edges.sources[order], edges.targets[order], cosines[order], roots, signs)
    is_upwards = np.bincount(roots, signs * normals[:, 2]) >= 0
    return normals * np.where(is_upwards[roots], signs, -signs)[:, None]


def _compute_affinities(xyz: np.ndarray, normals: np.ndarray, edges: Edges) -> np.ndarray:
    """Return a value for each edge: 1 on flat and convex surfaces, falling to 0 in concave creases."""
    steps = edges.compute_differences(xyz)
    curvatures = np.einsum("ij,ij->i", edges.compute_differences(normals), steps) / np.einsum("ij,ij->i", steps, steps)
    ends = np.concatenate([edges.sources, edges.targets])
    sums = np.bincount(ends, np.tile(np.maximum(-curvatures, 0), 2), len(xyz))
    concavities = sums / np.maximum(np.bincount(ends, minlength=len(xyz)), 1)
    return np.exp(
        -((np.maximum(concavities[edges.sources], concavities[edges.targets]) / CONFIG.crease_curvature) ** 2)
    )


def _merge_regions(edges: Edges, affinities: np.ndarray) -> np.ndarray:
    """Merge regions with their best neighbors, smallest first, so that long borders decide between large regions."""
    labels = np.arange(edges.node_count)
    sizes: np.ndarray = np.ones(edges.node_count)
    edge_counts = np.ones(len(affinities))
    size_limit = 1.0
    while True:
        contacts = affinities / np.sqrt(np.minimum(sizes[edges.sources], sizes[edges.targets]))
        means = affinities / edge_counts
        is_mergeable = (contacts > CONFIG.min_relative_contact) & (means > CONFIG.min_mean_affinity)
        if not is_mergeable.any():
            return labels
        size_limit *= CONFIG.size_limit_growth
        _, sources, targets = edges.select(is_mergeable)
        regions, neighbors = np.concatenate([sources, targets]), np.concatenate([targets, sources])
        scores = np.tile((means * np.minimum(contacts, 1))[is_mergeable], 2)
        active = np.flatnonzero(sizes[regions] < size_limit)
        if len(active):
            best = active[find_group_minimizers(regions[active], -scores[active])]
            merged = label_components(Edges(len(sizes), regions[best], neighbors[best]))
            labels, sizes = merged[labels], np.bincount(merged, sizes)
            edges, (affinities, edge_counts) = _contract_edges(edges, merged, [affinities, edge_counts])


def _contract_edges(edges: Edges, merged: np.ndarray, values: list[np.ndarray]) -> tuple[Edges, list[np.ndarray]]:
    """Return the edges between the `merged` regions, and the sums of each of `values` over their parallel edges."""
    region_count = int(merged.max()) + 1
    ends = merged[edges.sources], merged[edges.targets]
    is_outer = ends[0] != ends[1]
    keys, index = np.unique((np.minimum(*ends) * region_count + np.maximum(*ends))[is_outer], return_inverse=True)
    return Edges(region_count, *np.divmod(keys, region_count)), [np.bincount(index, v[is_outer]) for v in values]
