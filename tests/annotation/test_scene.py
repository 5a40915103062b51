import numpy as np
import pytest

import fewpoint
from fewpoint.annotation.scene import find_room_cut_height
from fewpoint.datasets.synthetic import generate_room, generate_village

from support import SHARED_DATA


@pytest.mark.parametrize("seed", range(3))
def test_only_rooms_are_cut(seed):
    room = generate_room(seed, density=200).xyz
    assert 1.5 < find_room_cut_height(room) < room[:, 2].max() - 0.3
    assert find_room_cut_height(generate_village(seed, size=48, density=4).xyz) is None


def test_even_canopy_is_not_a_ceiling():
    rng = np.random.default_rng(0)
    ground = rng.uniform(0, 50, (10_000, 3)) * [1, 1, 0.004]
    canopy = np.column_stack([rng.uniform(0, 50, (30_000, 2)), rng.normal(18, 1.5, 30_000)])
    assert find_room_cut_height(np.vstack([ground, canopy])) is None


@pytest.mark.usefixtures("shared_data")
def test_only_real_rooms_are_cut():
    outdoor_patterns = ["sites/[dt]*/*.laz", "sites/street/*.laz", "domains/*-trees/*.laz"]
    for pattern in ["sites/offices/*.laz", *outdoor_patterns]:
        for path in SHARED_DATA.glob(pattern):
            xyz = fewpoint.read(path).xyz
            cut_height = find_room_cut_height(xyz[:: 1 + len(xyz) // 50_000])
            assert (cut_height is None) == (pattern in outdoor_patterns), path
