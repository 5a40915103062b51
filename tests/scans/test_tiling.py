"""Tiles cover each point once, and their halos hold all of its surroundings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewpoint import PointCloud
from fewpoint.scans.scan import Scan
from fewpoint.scans.tile import HALO_WIDTH, decode_colors, encode_colors
from fewpoint.scans.tiling import GRID_OFFSET, TiledScan


def load_tiles(xyz, voxel_size, max_point_count, labels=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fewpoint.scans.cell_store.MAX_TILE_POINT_COUNT", max_point_count)
        tiled_scan = TiledScan(Scan(PointCloud(xyz, labels=labels, up="z")), voxel_size, frozenset())
        return [load_tile() for load_tile in tiled_scan.make_loaders(labelled_only=labels is not None)]


def get_core_indices(tiles):
    return np.sort(np.concatenate([tile.point_indices[tile.get_core_mask()] for tile in tiles]))


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.integers(300, 1500))
def test_tiles_partition_the_points_and_hold_their_halos(seed, max_point_count):
    xyz = np.random.default_rng(seed).random((2000, 3)) * [1500, 900, 200]
    grid_xyz = xyz - xyz.min(0) + GRID_OFFSET
    tiles = load_tiles(xyz, 1.0, max_point_count)
    assert np.array_equal(get_core_indices(tiles), np.arange(len(xyz)))
    for tile in tiles:
        np.testing.assert_allclose(tile.points[:, :3] + tile.origin, grid_xyz[tile.point_indices], atol=1e-3)
        low, high = tile.core_box + tile.origin[:2] + [[-HALO_WIDTH], [HALO_WIDTH]]
        in_halo = ((grid_xyz[:, :2] >= low) & (grid_xyz[:, :2] < high)).all(1)
        assert set(np.flatnonzero(in_halo)) <= set(tile.point_indices)


def test_a_corridor_and_a_stray_load_little_more_than_their_points(truth):
    xyz = np.concatenate([truth.xyz + [48 * index, 48 * index, 0] for index in range(40)] + [[[1e5, 0, 0]]])
    tiles = load_tiles(xyz, 0.1, 60_000)
    assert np.array_equal(get_core_indices(tiles), np.arange(len(xyz)))
    assert sum(len(tile.points) for tile in tiles) < 1.5 * len(xyz)


def test_labelled_only_loads_the_surroundings_of_the_labels():
    xyz = np.random.default_rng(0).random((5000, 3)) * [3000, 3000, 10]
    (tile,) = load_tiles(xyz, 1.0, 1000, labels=np.where(np.arange(len(xyz)) == 7, 2, -1))
    assert 7 in get_core_indices([tile]) and len(tile.points) < 300


@given(st.integers(0, 2**31))
def test_moderate_colors_survive_encoding(seed):
    rgb = np.random.default_rng(seed).uniform(0.4, 0.7, (20, 3))
    np.testing.assert_allclose(decode_colors(encode_colors(rgb)), rgb, atol=1e-6)
