import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from fewpoint.datasets.synthetic import generate_room
from fewpoint.terrain import asprs
from fewpoint.terrain.config import METRIC_CONFIG, VOXEL_CONFIG
from fewpoint.terrain.model import Outlier, build_terrain

import landscapes

RNG = np.random.default_rng(0)
DEGENERATE_INPUTS = {
    "empty": np.empty((0, 3)),
    "one point": np.array([[3.0, 4.0, 5.0]]),
    "two distant points": np.array([[0.0, 0.0, 0.0], [1e7, 1e7, 50.0]]),
    "duplicates": np.tile([1.0, 2.0, 3.0], (500, 1)),
    "horizontal line": np.outer(np.linspace(0, 100, 500), [1, 0, 0]),
    "diagonal line": np.outer(np.linspace(0, 100, 500), [1, 1, 1]),
    "vertical line": np.outer(np.linspace(0, 100, 500), [0, 0, 1]),
    "vertical plane": RNG.random((2000, 3)) * [30, 0, 30],
    "volume": RNG.random((2000, 3)) * 30,
    "scattered": RNG.random((200, 3)) * 1e6,
    "nodata": np.vstack([RNG.random((500, 3)) * [20, 20, 0], [[-3.4e38] * 3, [5, 5, -3.4e38], [3.4e38, 0, 0]]]),
}


@pytest.mark.parametrize("config", [METRIC_CONFIG, VOXEL_CONFIG], ids=["metric", "voxel"])
@pytest.mark.parametrize("length_scale", [1e-4, 0.3, 1e3])
@pytest.mark.parametrize("name", DEGENERATE_INPUTS)
def test_degenerate_input_has_finite_terrain(name, length_scale, config):
    xyz = DEGENERATE_INPUTS[name]
    terrain = pickle.loads(pickle.dumps(build_terrain(lambda: [xyz], length_scale, config)))
    assert np.isfinite(terrain.compute_elevation(np.vstack([xyz[:, :2], [[0, 0], [1e12, -1e12]]]))).all()
    outliers = terrain.find_outliers(xyz)
    assert outliers.shape == (len(xyz),)
    assert not len(xyz) or (outliers == Outlier.NONE).any()


def build_metric_terrain(xyz, **settings):
    return build_terrain(lambda: [xyz], 1.0, replace(METRIC_CONFIG, **settings))


def classify_points(xyz, terrain=None):
    terrain = terrain or build_metric_terrain(xyz)
    return asprs.classify_ground(terrain, xyz, terrain.compute_height(xyz))


@pytest.fixture(scope="module")
def village():
    return landscapes.make_village()


@pytest.mark.parametrize("name", landscapes.LANDSCAPES)
def test_ground_noise_and_elevation_match_the_generated_truth(name):
    scene = landscapes.LANDSCAPES[name]()
    terrain = build_metric_terrain(scene.xyz)
    codes = classify_points(scene.xyz, terrain)
    is_ground = scene.codes == asprs.GROUND
    assert np.mean(codes[is_ground] == asprs.GROUND) > 0.99
    assert np.mean(codes[~is_ground] == asprs.GROUND) < 0.01
    is_noise = np.isin(scene.codes, [asprs.LOW_NOISE, asprs.HIGH_NOISE])
    assert np.mean(np.isin(codes[~is_noise], [asprs.LOW_NOISE, asprs.HIGH_NOISE])) < 5e-4
    assert np.sum(codes[is_noise] == scene.codes[is_noise]) >= 0.95 * is_noise.sum()
    errors = np.abs(terrain.compute_elevation(scene.xyz) - scene.elevation)
    assert np.median(errors) < 0.15
    assert np.percentile(errors, 85) < 1


@pytest.mark.parametrize("name", ["hills", "slope", "steep forest", "warehouse", "low noise"])
def test_voxel_config_finds_the_same_surface(name):
    scene = landscapes.LANDSCAPES[name]()
    terrain = build_terrain(lambda: [scene.xyz], 0.4, VOXEL_CONFIG)
    assert np.percentile(np.abs(terrain.compute_elevation(scene.xyz) - scene.elevation), 90) < 0.5


@pytest.mark.parametrize("wire_spacing", [0.3, 3.5])
def test_wires_and_poles_are_not_outliers(wire_spacing):
    scene = landscapes.make_power_line(wire_spacing)
    assert (classify_points(scene.xyz)[scene.codes != asprs.GROUND] == asprs.UNCLASSIFIED).all()


@pytest.mark.parametrize("size", [12, 25, 40])
def test_small_tile_of_a_steep_slope_is_ground(size):
    scene = landscapes.make_ground(lambda x, y: 0.6 * x + 0.3 * y, (size, size), 10)
    assert np.mean(classify_points(scene.xyz) == asprs.GROUND) > 0.99


def test_dense_ground_with_large_range_noise_is_ground():
    xyz = np.random.default_rng(0).normal(0, 0.07, (100_000, 3))
    xyz[:, :2] = np.random.default_rng(1).uniform(0, 20, (len(xyz), 2))
    assert np.mean(classify_points(xyz) == asprs.GROUND) > 0.98


def test_floor_of_a_room_is_its_ground():
    room = generate_room(0, 400)
    terrain = build_terrain(lambda: [room.xyz], 0.04, VOXEL_CONFIG)
    assert np.percentile(np.abs(terrain.compute_elevation(room.xyz) - room.xyz[:, 2].min()), 99) < 0.08


@pytest.mark.parametrize("max_cell_count", [METRIC_CONFIG.max_cell_count, 5000])
def test_result_ignores_point_order_and_chunking(village, max_cell_count):
    xyz = village.xyz.round(1)  # ties in z, and points on the borders of cells
    config = replace(METRIC_CONFIG, max_cell_count=max_cell_count)
    expected = build_terrain(lambda: [xyz], 1.0, config)
    actual = build_terrain(lambda: np.array_split(np.random.default_rng(0).permutation(xyz), 13), 1.0, config)
    np.testing.assert_array_equal(actual.compute_elevation(xyz), expected.compute_elevation(xyz))
    np.testing.assert_array_equal(classify_points(xyz, actual), classify_points(xyz, expected))
    assert np.mean((classify_points(xyz, actual) == asprs.GROUND) == (village.codes == asprs.GROUND)) > 0.99


def test_result_ignores_thread_count(village, monkeypatch):
    elevations = []
    for thread_count in (1, 3):
        monkeypatch.setattr("fewpoint.core.parallel.get_thread_count", lambda count=thread_count: count)
        elevations.append(build_metric_terrain(village.xyz).compute_elevation(village.xyz))
    np.testing.assert_array_equal(*elevations)


def test_far_strays_and_nodata_change_nothing(village):
    xyz = village.xyz + [7e5, 6e6, 300]
    strays = np.vstack([np.zeros((200, 3)), [[-3.4e38] * 3, [xyz[0, 0], xyz[0, 1], -9999]]])
    clean, polluted = build_metric_terrain(xyz), build_metric_terrain(np.vstack([xyz, strays]))
    assert np.percentile(np.abs(polluted.compute_elevation(xyz) - clean.compute_elevation(xyz)), 99) < 1e-3
    np.testing.assert_array_equal(classify_points(xyz, polluted), classify_points(xyz, clean))
    assert polluted.find_outliers(strays)[-1] == Outlier.LOW


@pytest.mark.parametrize(("size", "density"), [((20_000, 8), 1), ((1e5, 1e5), 1e-5)], ids=["corridor", "scattered"])
def test_memory_follows_the_points_and_not_the_extent(size, density):
    corridor = landscapes.make_ground(lambda x, y: 20 * np.sin(x / size[0] * 60), size, density)
    xyz = corridor.xyz @ np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 2**0.5]]) / 2**0.5
    build_metric_terrain(xyz[:100])  # compiles outside the measurement
    tracemalloc.start()
    terrain = build_metric_terrain(xyz)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 500 * len(xyz)  # a float32 raster of the extent would take over 5000 bytes a point
    assert np.mean(classify_points(xyz, terrain) == asprs.GROUND) > 0.999


def test_surface_only_terrain_has_the_same_elevations_and_low_outliers(village):
    xyz = landscapes.add_noise(village, -20, -3, asprs.LOW_NOISE).xyz
    full, fast = build_metric_terrain(xyz), build_metric_terrain(xyz, is_surface_only=True)
    np.testing.assert_array_equal(fast.compute_elevation(xyz), full.compute_elevation(xyz))
    np.testing.assert_array_equal(fast.find_outliers(xyz), full.find_outliers(xyz))


@pytest.mark.parametrize("offset", [0, 7, 13, 21, 29])
def test_small_tile_with_a_retaining_wall_is_ground_at_any_grid_offset(offset):
    scene = landscapes.make_ground(lambda x, y: np.where(x < 8, 0.6 * x, 6.8 + 0.05 * x), (25, 20), 10)
    assert np.mean(classify_points(scene.xyz + [offset, offset, 0]) == asprs.GROUND) > 0.9
