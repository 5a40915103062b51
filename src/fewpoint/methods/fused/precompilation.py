"""Steps that compile the default method's later kernels, by calling them with the types that a real run has."""

import numpy as np

from fewpoint.classifiers.forest import Forest
from fewpoint.classifiers.smoothing import blend_within_groups, smooth_scores
from fewpoint.geometry.graph import NeighborGraph, find_components, group_by_segment
from fewpoint.terrain.model import build_terrain

_POINT_COUNT = 400
_CLASS_COUNT = 2


def compile_terrain() -> None:
    xyz = np.random.default_rng(0).random((_POINT_COUNT, 3)) * [20, 20, 1]
    build_terrain(lambda: [xyz], 1.0).compute_height(xyz)


def compile_forest() -> None:
    classes = np.arange(_POINT_COUNT) % _CLASS_COUNT
    features = classes[:, None].repeat(2, 1).astype(np.uint8)
    forest = Forest.fit(features, classes, _CLASS_COUNT, np.arange(2), tree_count=1, candidate_count=1, seed=0)
    forest.predict_scores(features)


def compile_smoothing() -> None:
    planes = np.ones((_POINT_COUNT, 6), np.float32)
    neighbor_indices = np.zeros((_POINT_COUNT, 6), np.int32)
    graph = NeighborGraph(np.ones((_POINT_COUNT, 10), np.float32), planes[:, 3:], neighbor_indices, 0)
    group_by_segment(np.arange(_POINT_COUNT, dtype=np.int64), graph.segments[0])
    scores = smooth_scores(graph, np.ones((_POINT_COUNT, _CLASS_COUNT), np.float32))
    blend_within_groups(
        scores, find_components(graph.edge_targets, np.ones(_POINT_COUNT, np.uint8)), scores[:, 0].copy()
    )
