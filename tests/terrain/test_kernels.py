"""Each kernel against its literal form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fewpoint.geometry.edges import find_component_roots
from fewpoint.terrain.cells import compute_cell_keys, decode_cell_keys, find_lowest_indices
from fewpoint.terrain.planes import PlaneWeights, fit_local_planes
from fewpoint.terrain.profiles import Profiles
from fewpoint.terrain.raster import fit_raster

SEEDS = st.integers(0, 1000)


@given(SEEDS, st.sampled_from([2.0, np.inf]))
def test_lowest_point_of_each_cell_is_selected(seed, height):
    xyz = np.random.default_rng(seed).integers(-20, 20, (300, 3)) / 4
    expected = {}
    for z, x, y in sorted(xyz[:, [2, 0, 1]].tolist()):
        expected.setdefault((x // 1.5, y // 1.5, np.floor(z / height)), [x, y, z])
    assert sorted(xyz[find_lowest_indices(xyz, 1.5, height)].tolist()) == sorted(expected.values())


@given(SEEDS)
def test_cell_keys_decode_to_signed_cells(seed):
    xy = np.random.default_rng(seed).uniform(-1e8, 1e8, (50, 2))
    np.testing.assert_array_equal(decode_cell_keys(compute_cell_keys(xy, 0.5)), np.floor(xy / 0.5))


@given(SEEDS)
def test_planes_equal_weighted_least_squares_in_the_window(seed):
    rng = np.random.default_rng(seed)
    points, queries = rng.uniform(-6, 6, (400, 3)), rng.uniform(-5, 5, (10, 3))
    keys = compute_cell_keys(points, 2)
    order = np.argsort(keys)
    weights = PlaneWeights(1.0, max_drop=3, max_drop_slope=0.5)
    planes = fit_local_planes(queries, compute_cell_keys(queries, 2), points[order], keys[order], weights)
    for index, query in enumerate(queries):
        offsets = (points - query)[(np.abs(points[:, :2] // 2 - query[:2] // 2) <= 1).all(1)]
        offsets = offsets[-offsets[:, 2] <= 3 + 0.5 * np.hypot(*offsets[:, :2].T)]
        distances = np.hypot(*offsets[:, :2].T)
        point_weights = (1 + distances**2) ** -2
        design = np.column_stack([np.ones(len(offsets)), offsets[:, :2]])
        weighted = design.T * point_weights / point_weights.sum()
        solution = np.linalg.solve(weighted @ design + np.diag([0, 0.01, 0.01]), weighted @ offsets[:, 2])
        roughness = np.average((design @ solution - offsets[:, 2]) ** 2, weights=point_weights) ** 0.5
        width = np.linalg.eigvalsh(np.cov(offsets[:, :2].T, aweights=point_weights, bias=True))[0] ** 0.5
        expected = [solution[0], np.hypot(*solution[1:]), roughness, distances.min(), point_weights.sum(), width]
        assert [values[index] for values in planes] == pytest.approx(expected, rel=1e-4, abs=1e-4)


@given(SEEDS)
def test_components_equal_scipys(seed):
    sources, targets = np.random.default_rng(seed).integers(60, size=(2, 45))
    expected = connected_components(coo_array((np.ones(45), (sources, targets)), shape=(60, 60)), directed=False)[1]
    labels = find_component_roots(60, [(sources[:20], targets[:20]), (sources[20:], targets[20:])])
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)


@given(SEEDS)
def test_removing_points_from_profiles_keeps_order_and_rises(seed):
    rng = np.random.default_rng(seed)
    points, is_removed = rng.uniform(-5, 5, (80, 3)), rng.random(80) < 0.4
    actual = Profiles.from_points(points, 1.0, (1, 0)).remove_points(is_removed)
    expected = Profiles.from_points(points[~is_removed], 1.0, (1, 0))
    np.testing.assert_array_equal(actual.order, expected.order)
    np.testing.assert_allclose(actual.rises, expected.rises, atol=1e-4)
    np.testing.assert_array_equal(np.isinf(actual.runs), np.isinf(expected.runs))


def test_raster_interpolates_a_plane_across_a_gap_and_is_continuous_outside():
    xy = np.random.default_rng(0).uniform(-60, 60, (8000, 2))
    points = np.column_stack([xy, xy @ [0.3, -0.2]])
    is_gap = np.hypot(*xy.T) < 30
    raster = fit_raster(points[~is_gap], 1.0, 0.3)
    assert np.abs(raster.sample(points) - points[:, 2]).max() < 0.4
    line = np.outer(np.arange(-5000, 5000, 0.02), [1, 0.37])
    assert np.abs(np.diff(raster.sample(line))).max() < 0.2
