from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from fewpoint.annotation.octree import VERTEX, Octree
from fewpoint.annotation.selection import RegionSelector, Viewport, rasterize_region

NO_PLANES = np.empty((0, 4))
WALL_POINT_COUNT = 20_000
WALL_SPACING = 0.07


def generate_wall(distance, point_count=WALL_POINT_COUNT, seed=0):
    """Return a 10 m square at y = `distance`, sampled at random and so with gaps, with 1 cm of noise."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-5, 5, (2, point_count))
    return np.column_stack([x, distance + rng.normal(0, 0.01, point_count), z])


def create_viewport(yaw_degrees, zoom):
    cos, sin = np.cos(np.radians(yaw_degrees)), np.sin(np.radians(yaw_degrees))
    rotation = np.array([[cos, sin, 0], [0, 0, -1], [-sin, cos, 0]])
    return Viewport(np.column_stack([zoom * rotation, [400, 400, 0]]), 800, 800)


def select_box(positions, viewport, half_size, include_occluded=False, planes=NO_PLANES):
    """Return the masks of the selected points, and of all points in a box about the middle of the view."""
    vertices = np.zeros(len(positions), VERTEX)
    vertices["position"] = positions
    corners = 400 + half_size * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    region = rasterize_region(viewport, corners, None)
    with closing(Octree(Path())) as octree:
        octree.add_chunk(vertices, np.arange(len(vertices)), 1000)
        selector = RegionSelector(octree, viewport, planes, lambda indices: np.ones(len(indices), bool), WALL_SPACING)
        is_selected = np.isin(np.arange(len(positions)), selector.select_points(region, include_occluded))
    return is_selected, (np.abs(viewport.project_positions(positions)[:2] - 400) < half_size).all(axis=0)


@pytest.mark.parametrize("zoom", [8, 60, 200])
@pytest.mark.parametrize("yaw_degrees", [0, 40, 65])
@pytest.mark.parametrize("front_point_count", [WALL_POINT_COUNT, WALL_POINT_COUNT // 5])
def test_box_takes_the_whole_front_wall_and_nothing_behind(zoom, yaw_degrees, front_point_count):
    positions = np.vstack([generate_wall(0, front_point_count), generate_wall(0.8, seed=1)])
    is_selected, is_inside = select_box(positions, create_viewport(yaw_degrees, zoom), half_size=1.5 * zoom)
    is_front = np.arange(len(positions)) < front_point_count
    assert is_selected[is_inside & is_front].mean() > 0.995
    assert is_selected[is_inside & ~is_front].mean() < 0.01


def test_surface_is_selected_through_a_window():
    front = generate_wall(0)
    front = front[np.abs(front).max(axis=1) > 1]
    positions = np.vstack([front, generate_wall(3, seed=1)])
    is_selected, _ = select_box(positions, create_viewport(0, 60), half_size=180)
    offsets = np.abs(positions[len(front) :, ::2]).max(axis=1)
    assert is_selected[len(front) :][offsets < 0.85].all()
    assert not is_selected[len(front) :][offsets > 1.3].any()


def test_clipped_points_neither_occlude_nor_are_selected():
    positions = np.vstack([generate_wall(0), generate_wall(1, seed=1), generate_wall(2, seed=2)])
    wall_indices = np.arange(len(positions)) // WALL_POINT_COUNT
    planes = np.array([[0, 1, 0, -0.5]])
    for include_occluded, expected_walls in ((False, [1]), (True, [1, 2])):
        is_selected, is_inside = select_box(positions, create_viewport(0, 60), 60, include_occluded, planes)
        assert is_selected[is_inside & np.isin(wall_indices, expected_walls)].all()
        assert not is_selected[~np.isin(wall_indices, expected_walls)].any()
