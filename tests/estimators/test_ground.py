import json

import numpy as np
import pytest

import fewpoint
from fewpoint.core.units import METERS_PER_FOOT, Units

import landscapes


@pytest.fixture(scope="module")
def village():
    return landscapes.add_noise(landscapes.make_village(density=2), -20, -3, landscapes.LOW_NOISE)


def assert_matches(result, scene, meters_per_height_unit=1.0):
    expected = np.where(np.isin(scene.codes, [2, 7]), scene.codes, 1)
    assert np.mean(result.labels == expected) > 0.998
    errors = result.height * meters_per_height_unit - (scene.xyz[:, 2] - scene.elevation)
    assert np.percentile(np.abs(errors), 90) < 0.2


def test_array_gets_codes_and_heights(village):
    assert_matches(fewpoint.find_ground(village.xyz), village)


@pytest.mark.parametrize("units", [(METERS_PER_FOOT, METERS_PER_FOOT), (1, METERS_PER_FOOT), (METERS_PER_FOOT, 1)])
def test_heights_are_in_the_declared_vertical_unit(village, units):
    cloud = fewpoint.PointCloud(village.xyz / [units[0], *units], units=Units(*units), up="z")
    assert_matches(fewpoint.find_ground(cloud), village, units[1])


def test_up_axis_is_honored(village):
    assert_matches(fewpoint.find_ground(fewpoint.PointCloud(village.xyz[:, [1, 2, 0]], up="y")), village)


def test_millimeters_need_a_scale(village):
    cloud = fewpoint.PointCloud(village.xyz * 1000, up="z")
    with pytest.raises(fewpoint.FewpointError, match=r"`scale=0\.001`"):
        fewpoint.find_ground(cloud)
    assert_matches(fewpoint.find_ground(cloud, scale=0.001), village, 0.001)


@pytest.mark.parametrize("scale", [0, -1, np.inf, np.nan])
def test_invalid_scale_is_refused(village, scale):
    with pytest.raises(fewpoint.FewpointError, match="`scale=` to be a positive factor"):
        fewpoint.find_ground(village.xyz, scale)


def test_unusable_points_have_no_label_or_height(village):
    xyz = village.xyz.copy()
    xyz[0] = np.nan
    result = fewpoint.find_ground(fewpoint.PointCloud(xyz, attributes={"withheld": np.arange(len(xyz)) == 1}, up="z"))
    assert result.labels[:2].tolist() == [-1, -1]
    assert np.isnan(result.height[:2]).all()
    assert (result.labels[2:] > 0).all()


@pytest.mark.parametrize("point_count", [0, 1, 3])
def test_tiny_clouds_are_ground(point_count):
    result = fewpoint.find_ground(fewpoint.PointCloud(np.ones((point_count, 3)), up="z"))
    assert result.labels.tolist() == [2] * point_count
    assert result.height == pytest.approx(np.zeros(point_count), abs=1e-4)


@pytest.mark.parametrize(
    ("site", "min_kappa", "max_error"),
    [("domains/isprs-ground", 89, 3.3), ("sites/town", 96.5, 1.5), ("sites/delft", 96, 1.7)],
)
def test_accuracy_on_real_surveys(shared_data, site, min_kappa, max_error):
    classes = json.loads((shared_data / site / "site.json").read_text())["classes"]
    (ground_code,) = (int(code) for code, name in classes.items() if name == "ground")
    scores = []
    for path in sorted((shared_data / site).glob("*.laz")):
        cloud = fewpoint.read(path)
        is_scored = cloud.labels > 0
        truth, found = cloud.labels[is_scored] == ground_code, fewpoint.find_ground(cloud).labels[is_scored] == 2
        error = np.mean(truth != found)
        chance = truth.mean() * (1 - found.mean()) + found.mean() * (1 - truth.mean())
        scores.append([100 * (1 - error / chance), 100 * error])
    kappa, error = np.mean(scores, axis=0)
    assert kappa > min_kappa
    assert error < max_error
