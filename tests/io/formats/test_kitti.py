from pathlib import Path

import numpy as np
import pytest

import fewpoint


def make_sweep(point_count, field_count):
    rng = np.random.default_rng(0)
    position = rng.normal([0, 0, -1], [15, 15, 0.7], (point_count, 3))
    further_fields = [rng.integers(256, size=point_count), np.arange(point_count) % 32, rng.random(point_count)]
    return np.column_stack([position, *further_fields])[:, :field_count].astype("<f4")


@pytest.mark.parametrize("field_count", [3, 4, 5])
@pytest.mark.parametrize("point_count", [120, 601, 30_000])
def test_field_count_is_detected_even_if_the_size_fits_several(field_count, point_count):
    sweep = make_sweep(point_count, field_count)
    sweep.tofile("sweep.bin")
    np.testing.assert_array_equal(fewpoint.read("sweep.bin").xyz, sweep[:, :3])


def test_nuscenes_name_decides_for_a_tiny_file():
    make_sweep(4, 5).tofile("sweep.pcd.bin")
    assert fewpoint.read("sweep.pcd.bin").attributes["ring"].tolist() == [0, 1, 2, 3]


def test_unknown_field_count_needs_column_names():
    make_sweep(600, 6).tofile("sweep.bin")
    with pytest.raises(fewpoint.FewpointError, match="got 6; pass `columns=`"):
        fewpoint.read("sweep.bin")
    assert len(fewpoint.read("sweep.bin", columns="x,y,z,intensity,ring,time")) == 600


def test_truncated_sweep_is_not_read_with_another_field_count():
    Path("sweep.bin").write_bytes(make_sweep(600, 5).tobytes()[:-16])
    with pytest.raises(fewpoint.FewpointError, match="multiple of 20 bytes"):
        fewpoint.read("sweep.bin")
