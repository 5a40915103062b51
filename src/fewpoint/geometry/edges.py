"""Undirected graphs as edge lists: their components, their shortest paths, and the basins of a function on them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.core.parallel import get_thread_count
from fewpoint.geometry.eigen import PrincipalAxes, compute_principal_axes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_BRUTE_FORCE_PAIR_COUNT = 20_000_000  # comparing these takes a tenth of the time to import SciPy's k-d tree
_COVARIANCE_ENTRIES = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


class Edges(NamedTuple):
    """Each edge is listed once."""

    node_count: int
    sources: np.ndarray  # (edge_count,)
    targets: np.ndarray  # (edge_count,)

    def select(self, rows: np.ndarray) -> "Edges":
        return Edges(self.node_count, self.sources[rows], self.targets[rows])

    def compute_differences(self, values: np.ndarray) -> np.ndarray:
        """Return the target's row of `values` minus the source's, for each edge."""
        return values.take(self.targets, axis=0) - values.take(self.sources, axis=0)

    def compute_lengths(self, xyz: np.ndarray) -> np.ndarray:
        return np.sqrt(sum(self.compute_differences(np.ascontiguousarray(column)) ** 2 for column in xyz.T))

    def to_matrix(self, weights: np.ndarray) -> "csr_array":
        from scipy.sparse import csr_array  # slow to import

        indices = self.sources.astype(np.int32), self.targets.astype(np.int32)
        return csr_array((weights, indices), shape=(self.node_count, self.node_count))


@kernel
def _compare_all_pairs(points: np.ndarray, queries: np.ndarray, squared_distances: np.ndarray, out: np.ndarray) -> None:
    """Insert nearer `points` (dimension, point_count) into the sorted (query_count, count) distances and indices."""
    last = out.shape[1] - 1
    candidates = np.empty(points.shape[1])
    for query in range(len(queries)):
        for i in range(len(candidates)):
            candidates[i] = 0
        for axis in range(len(points)):
            coordinate = queries[query, axis]
            for i in range(len(candidates)):
                candidates[i] += (points[axis, i] - coordinate) ** 2
        nearest, indices = squared_distances[query], out[query]
        for i in range(len(candidates)):
            if candidates[i] < nearest[last]:
                slot = last
                while slot and nearest[slot - 1] > candidates[i]:
                    nearest[slot], indices[slot] = nearest[slot - 1], indices[slot - 1]
                    slot -= 1
                nearest[slot], indices[slot] = candidates[i], i


def query_neighbors(
    points: np.ndarray, queries: np.ndarray, count: int, max_distance: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Return (query_count, count) distances and indices, in float64. A missing neighbor has an infinite distance."""
    if len(points) * len(queries) <= MAX_BRUTE_FORCE_PAIR_COUNT:
        squared_distances = np.full((len(queries), count), float(max_distance) ** 2)
        indices = np.full((len(queries), count), len(points))
        arrays = (np.ascontiguousarray(array, np.float64) for array in (points.T, queries))
        _compare_all_pairs(*arrays, squared_distances, indices)
        return np.where(indices < len(points), np.sqrt(squared_distances), np.inf), indices
    from scipy.spatial import KDTree  # slow to import

    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    return tree.query(queries, range(1, count + 1), distance_upper_bound=max_distance, workers=get_thread_count())


def connect_neighbors(xyz: np.ndarray, count: int, max_distance: float) -> Edges:
    """Connect each of the points `xyz` to its `count` nearest neighbors within `max_distance`."""
    node_count = len(xyz)
    distances, indices = query_neighbors(xyz, xyz, count + 1, max_distance)
    sources, slots = np.nonzero(np.isfinite(distances[:, 1:]))
    targets = indices[sources, slots + 1]
    # An edge that both of its nodes list is taken from the lower one.
    is_listed_once = distances[sources, slots + 1] > distances[targets, -1]
    return Edges(node_count, sources, targets).select((sources < targets) | is_listed_once)


def compute_local_axes(xyz: np.ndarray, neighbor_count: int, queries: np.ndarray | None = None) -> PrincipalAxes:
    """Return the principal axes of the `neighbor_count` points of `xyz` nearest to each query, or to each point."""
    indices = query_neighbors(xyz, xyz if queries is None else queries, min(neighbor_count, len(xyz)))[1]
    offsets = [(column[indices] - column[indices[:, :1]]).astype(np.float32) for column in xyz.T]
    centered = [offset - offset.mean(axis=1, keepdims=True) for offset in offsets]
    entries = [np.einsum("ij,ij->i", centered[row], centered[column]) for row, column in _COVARIANCE_ENTRIES]
    return compute_principal_axes(np.column_stack(entries) / indices.shape[1])


@inline_kernel
def _find_root(parents: np.ndarray, node: int) -> int:
    """As in graph.py. A kernel may inline only functions of its own file, since Numba's cache tracks no other."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _merge_components(sources: np.ndarray, targets: np.ndarray, parents: np.ndarray) -> None:
    """Union-find with path halving. Afterwards `parents` holds the lowest index of each node's component."""
    for edge in range(len(sources)):
        first, second = _find_root(parents, sources[edge]), _find_root(parents, targets[edge])
        parents[max(first, second)] = min(first, second)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


def find_component_roots(node_count: int, edge_lists: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the lowest node index of each node's connected component. `edge_lists` holds (sources, targets) pairs."""
    parents = np.arange(node_count, dtype=np.int32)
    for edge_list in edge_lists:
        _merge_components(*(np.ascontiguousarray(nodes, np.int32) for nodes in edge_list), parents)
    return parents


def label_components(edges: Edges) -> np.ndarray:
    """Return each node's component index, in the order of the components' first nodes."""
    roots = find_component_roots(edges.node_count, [(edges.sources, edges.targets)])
    return (np.cumsum(roots == np.arange(len(roots))) - 1)[roots]


def find_nearest_seeds(edges: Edges, weights: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's path length to the nearest of the nodes `seeds`, and that seed, or inf and a negative."""
    from scipy.sparse import csgraph  # slow to import

    lengths, _, nearest = csgraph.dijkstra(
        edges.to_matrix(weights), directed=False, indices=seeds, min_only=True, return_predecessors=True
    )
    return lengths, nearest


@kernel
def _merge_basins(
    uppers: np.ndarray, lowers: np.ndarray, values: np.ndarray, min_prominences: np.ndarray, parents: np.ndarray
) -> None:
    """Nodes are ranks by descending value. Edges are sorted by their lower node, and then by their upper one."""
    for edge in range(len(uppers)):
        first, second = _find_root(parents, uppers[edge]), _find_root(parents, lowers[edge])
        higher, lower = min(first, second), max(first, second)
        if lower == lowers[edge] or values[lower] - values[lowers[edge]] < min_prominences[lower]:
            parents[lower] = higher
    for node in range(len(parents)):
        parents[node] = _find_root(parents, node)


def label_basins(edges: Edges, values: np.ndarray, min_prominences: np.ndarray) -> np.ndarray:
    """Return the peak of `values` that each node ascends to: a watershed with persistence (Chazal et al. 2013).

    A peak that rises less than its entry of `min_prominences` above a saddle joins the higher peak behind it.
    """
    order = np.argsort(-values, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    ends = ranks[edges.sources], ranks[edges.targets]
    lowers, uppers = np.divmod(np.sort(np.maximum(*ends) * len(order) + np.minimum(*ends)), len(order))
    peaks = np.arange(len(order))
    _merge_basins(uppers, lowers, values[order], min_prominences[order], peaks)
    return order[peaks[ranks]]
