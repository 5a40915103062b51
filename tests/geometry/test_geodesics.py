import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from fewpoint.geometry.geodesics import OFF_SURFACE_COST, compute_geodesic_distances
from fewpoint.geometry.neighbors import find_nearest_neighbors


def test_geodesic_distances_approximate_dijkstra_on_an_open_cylinder():
    point_count, source_count, neighbor_count = 1500, 20, 8
    angle, height = (np.random.default_rng(0).random((point_count, 2)) * [5, 1]).astype(np.float32).T
    xyz = np.column_stack([np.cos(angle), np.sin(angle), height])
    indices, squared_distances = find_nearest_neighbors(xyz, xyz, neighbor_count)
    edge_lengths = np.sqrt(squared_distances)
    graph = csr_array((edge_lengths.ravel(), (np.arange(point_count).repeat(neighbor_count), indices.ravel())))
    euclidean_distances = cdist(xyz, xyz[:source_count]).astype(np.float32)
    expected = np.minimum(dijkstra(graph, False, range(source_count)).T, OFF_SURFACE_COST * euclidean_distances)
    actual = compute_geodesic_distances(xyz, euclidean_distances, indices, edge_lengths)
    assert np.median(np.abs(actual - expected)) < 0.02
