"""Approximate geodesic distances over a nearest-neighbor graph."""

import numpy as np

from fewpoint.core.jit import kernel, min_float32

OFF_SURFACE_COST = np.float32(4)  # per unit length of a straight path off the graph, which joins its components

# Nodes are relaxed in sorted order along each direction, forward and backward, so a few sweeps cover most paths.
_SWEEP_DIRECTIONS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1], [1, 0.1, 0]], np.float32)


@kernel
def _relax_edges(
    distances: np.ndarray, node_order: np.ndarray, neighbor_indices: np.ndarray, edge_lengths: np.ndarray
) -> None:
    """Run one Bellman-Ford sweep on `distances` (node_count, source_count), relaxing each edge in both directions."""
    node_distances = np.empty(distances.shape[1], np.float32)
    for node in node_order:
        for source in range(len(node_distances)):
            node_distances[source] = distances[node, source]
        for slot in range(neighbor_indices.shape[1]):
            neighbor, length = neighbor_indices[node, slot], edge_lengths[node, slot]
            for source in range(len(node_distances)):
                node_distances[source] = min_float32(node_distances[source], distances[neighbor, source] + length)
        for slot in range(neighbor_indices.shape[1]):
            neighbor, length = neighbor_indices[node, slot], edge_lengths[node, slot]
            for source in range(len(node_distances)):
                distances[neighbor, source] = min_float32(distances[neighbor, source], node_distances[source] + length)


def compute_geodesic_distances(
    xyz: np.ndarray, euclidean_distances: np.ndarray, neighbor_indices: np.ndarray, edge_lengths: np.ndarray
) -> np.ndarray:
    """Return (point_count, source_count) upper bounds on the shortest path lengths from the points to the sources.

    `euclidean_distances` is (point_count, source_count) float32. `neighbor_indices` and `edge_lengths` are
    (point_count, neighbor_count), and their first column must be the zero-length edge from each point to itself.
    """
    distances = euclidean_distances * OFF_SURFACE_COST
    neighbor_indices = np.ascontiguousarray(neighbor_indices, np.uint32)
    edge_lengths = np.ascontiguousarray(edge_lengths)
    for direction in _SWEEP_DIRECTIONS:
        forward_order = np.argsort(xyz @ direction).astype(np.uint32)
        for node_order in (forward_order, forward_order[::-1].copy()):
            _relax_edges(distances, node_order, neighbor_indices, edge_lengths)
    return distances
