from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from fewpoint.annotation.octree import MAX_LEAF_POINT_COUNT, VERTEX, Octree

RNG = np.random.default_rng(0)
POSITIONS = {
    "terrain": RNG.uniform(0, 100, (200_000, 3)) * [1, 1, 0.05],
    "coincident": np.ones((150_000, 3)),
    "with a far stray": np.vstack([RNG.uniform(0, 1, (150_000, 3)), [[1e9, 0, 0]]]),
    "one point": np.zeros((1, 3)),
}


@pytest.mark.parametrize("name", POSITIONS)
def test_each_point_is_in_one_node_and_inside_its_ancestors(name):
    vertices = np.zeros(len(POSITIONS[name]), VERTEX)
    vertices["position"] = POSITIONS[name]
    with closing(Octree(Path())) as octree:
        octree.add_chunk(vertices, 2 * np.arange(len(vertices)), root_point_count=1000)
        all_indices = np.concatenate([node.point_indices for node in octree.nodes])
        assert np.array_equal(np.sort(all_indices), 2 * np.arange(len(vertices)))
        for node in octree.nodes:
            positions = octree.read_vertices(node)["position"]
            assert 0 < len(positions) <= MAX_LEAF_POINT_COUNT
            assert np.array_equal(positions, vertices["position"][node.point_indices // 2])
            bounds = octree.nodes[node.parent or 0].bounds
            assert ((positions >= bounds[0]) & (positions <= bounds[1])).all()
        first_position, missing_position = octree.read_positions(np.array([0, 1]))
        assert np.array_equal(first_position, vertices["position"][0])
        assert np.isnan(missing_position).all()
