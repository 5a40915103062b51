from dataclasses import replace

import numpy as np
import pytest

from fewpoint import FewpointError, PointCloud, Segmenter, load
from fewpoint.core.units import Units
from fewpoint.datasets.synthetic import generate_room, generate_village
from fewpoint.scans.object_height import estimate_object_height
from fewpoint.scans.resolution import ExampleScale, choose_resolution, compute_voxel_size
from fewpoint.scans.scan import Scan

METER, FOOT = 1.0, 0.3048
MAP_OFFSET = np.array([500_000, 5_400_000, 300])
VILLAGES = [generate_village(seed, size=60, density=10).xyz for seed in (1, 2)]
ROOMS = [generate_room(seed, density=400).xyz for seed in (1, 2)]


def make_scan(xyz, unit=METER, is_declared=False):
    return Scan(PointCloud(xyz / unit, up="z", units=Units(unit, unit) if is_declared else None))


def compute_scale(example, scan):
    """Return the factor that was applied to convert the scan to the example's unit."""
    example_scale = choose_resolution([example], None)
    return example_scale.resolution / compute_voxel_size(scan, example_scale)


def test_object_height_scales_with_the_unit_and_not_with_density():
    height = estimate_object_height(VILLAGES[0])
    assert 5 < height < 20
    assert estimate_object_height(VILLAGES[0] / FOOT) == pytest.approx(height / FOOT)
    assert estimate_object_height(VILLAGES[0][::10]) == pytest.approx(height, rel=0.1)


@pytest.mark.parametrize("declared", ["example", "scan", "both"])
@pytest.mark.parametrize("example_unit", [METER, FOOT])
@pytest.mark.parametrize("scan_unit", [METER, FOOT])
@pytest.mark.parametrize("pair", [VILLAGES, ROOMS], ids=["villages", "rooms"])
def test_feet_and_meters_are_told_apart(pair, example_unit, scan_unit, declared):
    example = make_scan(pair[0], example_unit, declared != "scan")
    scan = make_scan(pair[1], scan_unit, declared != "example")
    assert compute_scale(example, scan) == pytest.approx(scan_unit / example_unit)


@pytest.mark.parametrize("step", [3, 10, 20])
@pytest.mark.parametrize("pair", [VILLAGES, ROOMS], ids=["villages", "rooms"])
def test_a_different_density_is_not_taken_as_feet(pair, step):
    for dense_is_declared in (False, True):
        dense = make_scan(pair[0], is_declared=dense_is_declared)
        sparse = make_scan(pair[1][::step], is_declared=not dense_is_declared)
        assert compute_scale(dense, sparse) == compute_scale(sparse, dense) == 1


@pytest.mark.parametrize("unit", [METER, FOOT])
def test_map_position_decides_whatever_the_sizes(unit):
    taller_and_sparser = VILLAGES[1][::10] * [1, 1, 3] + MAP_OFFSET + [2000, 0, 0]
    example = make_scan(VILLAGES[0] + MAP_OFFSET, is_declared=True)
    assert compute_scale(example, make_scan(taller_and_sparser, unit)) == pytest.approx(unit)


def test_sizes_that_fit_both_units_need_a_scale():
    example_scale = choose_resolution([make_scan(ROOMS[0], is_declared=True)], None)
    scan = make_scan(ROOMS[1][::8], FOOT)
    with pytest.raises(FewpointError, match=r"`scale=1`.*`scale=0.3048`"):
        compute_voxel_size(scan, example_scale)
    assert compute_voxel_size(scan, example_scale, FOOT) == example_scale.resolution / FOOT


def test_an_undeclared_example_in_feet_is_converted():
    declared, undeclared = make_scan(VILLAGES[0], is_declared=True), make_scan(VILLAGES[1], FOOT)
    example_scale = choose_resolution([undeclared, declared], None)
    assert example_scale.unit == METER
    assert example_scale.resolution == pytest.approx(choose_resolution([declared], None).resolution, rel=0.3)
    assert compute_voxel_size(undeclared, example_scale) == pytest.approx(example_scale.resolution / FOOT)


def test_a_model_without_an_object_height_accepts_a_sparser_scan():
    resolution, spacing, unit, *_ = choose_resolution([make_scan(VILLAGES[0], is_declared=True)], None)
    assert compute_voxel_size(make_scan(VILLAGES[1][::10]), ExampleScale(resolution, spacing, unit)) == resolution


def test_a_saved_model_converts_an_undeclared_scan_in_feet(example, truth):
    Segmenter().fit(replace(example, units=Units(1, 1))).save("village.model")
    model = load("village.model")
    assert np.mean(model.predict(replace(truth, xyz=truth.xyz / FOOT)) == model.predict(truth)) > 0.99


def test_undeclared_millimeters_need_a_scale(model, truth):
    millimeters = replace(truth, xyz=truth.xyz * 1000)
    with pytest.raises(FewpointError, match=r"`scale=0.001`"):
        model.predict(millimeters)
    assert np.mean(model.predict(millimeters, scale=0.001) == model.predict(truth)) > 0.99


def test_millimeters_declared_as_meters_need_a_scale():
    with pytest.raises(FewpointError, match=r"declared units.*`scale=0.001`"):
        compute_scale(make_scan(ROOMS[0], is_declared=True), make_scan(ROOMS[1] * 1000, is_declared=True))


@pytest.mark.parametrize("value", [0, -1, np.inf, np.nan])
def test_resolution_and_scale_must_be_positive(value):
    scan = make_scan(ROOMS[0])
    with pytest.raises(FewpointError, match="`resolution=`"):
        choose_resolution([scan], value)
    with pytest.raises(FewpointError, match="`scale=`"):
        compute_voxel_size(scan, ExampleScale(1, 1, None), value)
