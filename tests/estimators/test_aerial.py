import numpy as np
import pytest

import fewpoint

import landscapes

VEGETATION_CODES = [3, 4, 5]


def compute_iou(found, truth):
    return np.sum(found & truth) / np.sum(found | truth)


def make_cloud(scene, labels=None):
    return fewpoint.PointCloud(scene.xyz, labels=labels, up="z")


def click_class(scene, code, count=10):
    labels = np.full(len(scene.xyz), -1)
    labels[np.random.default_rng(0).choice(np.flatnonzero(scene.codes == code), count)] = code
    return labels


@pytest.mark.parametrize("name", ["hills", "slope", "warehouse", "low noise", "high noise"])
def test_generated_surveys_are_classified(name):
    scene = landscapes.LANDSCAPES[name]()
    codes = fewpoint.classify_aerial(make_cloud(scene))
    for code in np.unique(scene.codes):
        assert compute_iou(codes == code, scene.codes == code) > 0.9, code


@pytest.mark.parametrize("name", ["steep forest", "power line"])
def test_forests_and_wires_are_no_buildings(name):
    scene = landscapes.LANDSCAPES[name]()
    codes = fewpoint.classify_aerial(make_cloud(scene))
    assert landscapes.BUILDING not in codes
    assert np.mean(codes == scene.codes) > 0.99


def test_vegetation_is_split_by_height():
    scene = landscapes.make_ground(lambda x, y: 0.0, (30, 30))
    bases = np.arange(300)
    scene = scene.add_points(bases, np.outer(np.repeat([0.35, 1.2, 4], 100), [0, 0, 1]), landscapes.HIGH_VEGETATION)
    codes = fewpoint.classify_aerial(make_cloud(scene))[-300:]
    assert np.mean(codes == np.repeat(VEGETATION_CODES, 100)) > 0.9


@pytest.mark.parametrize("point_count", [0, 1, 5])
def test_tiny_clouds_are_ground(point_count):
    assert (
        fewpoint.classify_aerial(fewpoint.PointCloud(np.ones((point_count, 3)), up="z")).tolist() == [2] * point_count
    )


@pytest.mark.parametrize("source", ["own labels", "examples in the scan", "another scan"])
def test_examples_add_a_class(source):
    scene = landscapes.make_power_line(0.5)
    clicks = click_class(scene, landscapes.WIRE)
    if source == "own labels":
        codes = fewpoint.classify_aerial(make_cloud(scene, clicks))
    elif source == "examples in the scan":
        codes = fewpoint.classify_aerial(make_cloud(scene), make_cloud(scene, clicks))
    else:
        other = landscapes.make_power_line(0.6)
        labels = np.where(other.codes == landscapes.WIRE, other.codes, -1)
        codes = fewpoint.classify_aerial(make_cloud(scene), fewpoint.PointCloud(other.xyz + 500, labels=labels, up="z"))
    for code in (landscapes.GROUND, landscapes.HIGH_VEGETATION, landscapes.WIRE):
        assert compute_iou(codes == code, scene.codes == code) > 0.9, code


def test_clicks_correct_a_building_that_the_rules_miss():
    scene = landscapes.make_village()
    is_dome = np.hypot(*(scene.xyz[:, :2] - [60, 60]).T) < 7
    ribs = np.random.default_rng(0).uniform(0, 0.8, len(is_dome))
    scene = scene.raise_points(is_dome, scene.elevation + 5 + ribs, landscapes.BUILDING)
    clicks = np.where(is_dome & (np.arange(len(is_dome)) % 40 == 0), landscapes.BUILDING, -1)
    assert np.mean(fewpoint.classify_aerial(make_cloud(scene))[is_dome] == landscapes.BUILDING) < 0.5
    assert np.mean(fewpoint.classify_aerial(make_cloud(scene, clicks))[is_dome] == landscapes.BUILDING) > 0.9


@pytest.mark.parametrize("pattern", [[5], [2, 7] + [1] * 98], ids=["complete", "ground filter"])
def test_earlier_classification_is_not_taken_for_clicks(pattern):
    scene = landscapes.make_village(density=2)
    codes = fewpoint.classify_aerial(make_cloud(scene, np.resize(pattern, len(scene.xyz))))
    np.testing.assert_array_equal(codes, fewpoint.classify_aerial(make_cloud(scene)))


def test_accuracy_on_a_real_town(shared_data):
    clouds = [fewpoint.read(path) for path in sorted((shared_data / "sites/town").glob("*.laz"))[:3]]
    truth = np.concatenate([cloud.labels for cloud in clouds])
    codes = np.concatenate([fewpoint.classify_aerial(cloud) for cloud in clouds])
    assert compute_iou(codes == 2, truth == 3) > 0.97
    assert compute_iou(np.isin(codes, VEGETATION_CODES), truth == 4) > 0.78
    assert compute_iou(codes == 6, truth == 5) > 0.9
