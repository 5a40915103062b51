from dataclasses import replace

import numpy as np
import pytest
from instances.scenes import (
    OBJECT,
    assemble_scene,
    compute_quality,
    generate_canopy,
    generate_plant,
    generate_stand,
    rotate,
    sample_box,
    sample_car,
    sample_chair,
    sample_cylinder,
)

import fewpoint
from fewpoint.core.units import Units
from fewpoint.datasets.synthetic import generate_village
from fewpoint.estimators.instance_segmenter import InstanceSegmenter
from fewpoint.scans import cell_store


def generate_chair_row(seed, count, pitch, angle=0):
    rng = np.random.default_rng(seed)
    chairs = [rotate(sample_chair(rng) + [pitch * index, 0, 0], angle) for index in range(count)]
    return assemble_scene(rng, chairs, 300, margin=1)


def generate_stack(seed):
    """Two boxes on a third, without the faces that they hide."""
    rng = np.random.default_rng(seed)
    lower = sample_box(rng, (0.5, 0.3, 0.1), 4e4)
    is_hidden = (np.abs(np.abs(lower[:, 0]) - 0.12) < 0.06) & (np.abs(lower[:, 1]) < 0.06)
    uppers = [sample_box(rng, (0.12, 0.12, 0.15), 4e4, (x, 0), 0.1) for x in (-0.12, 0.12)]
    return assemble_scene(rng, [lower[~is_hidden], *uppers], 5000, margin=0.2)


SCENES = {
    "stems": lambda: generate_stand(0)[0],
    "crowns": lambda: generate_canopy(0, slope=0.3),
    "leaves": lambda: generate_plant(0),
    "chairs": lambda: generate_chair_row(0, 4, 0.7),
}


@pytest.mark.parametrize("name", SCENES)
def test_objects_are_split_without_an_example(name):
    cloud = SCENES[name]()
    predicted = InstanceSegmenter([OBJECT]).predict(cloud)
    assert compute_quality(cloud, predicted) > 0.8
    assert not predicted[cloud.labels != OBJECT].any()
    assert np.array_equal(np.unique(predicted), np.arange(predicted.max() + 1))


def test_chairs_that_touch_at_their_corners_are_split_without_an_example():
    rng = np.random.default_rng(0)
    chairs = [rotate(sample_chair(rng) + [0, 0.45, 0], 90 * index) for index in range(4)]
    cloud = assemble_scene(rng, chairs, 300, margin=1)
    assert compute_quality(cloud, InstanceSegmenter([OBJECT]).predict(cloud)) > 0.8


def test_small_houses_with_pitched_roofs_are_not_split_like_crowns():
    assert InstanceSegmenter([6]).predict(generate_village(2, 60, 5)).max() == 7


def test_an_example_gives_the_size_of_chairs_in_an_unbroken_row():
    row = generate_chair_row(1, 5, 0.46, angle=30)
    assert InstanceSegmenter([OBJECT]).predict(row).max() == 1
    assert compute_quality(row, InstanceSegmenter([OBJECT]).fit(generate_chair_row(0, 3, 1)).predict(row)) > 0.8


def test_an_example_shows_that_stacked_boxes_are_separate_objects():
    example, stack = generate_stack(0), generate_stack(1)
    assert InstanceSegmenter([OBJECT]).predict(stack).max() == 1
    segmenter = InstanceSegmenter([OBJECT]).fit(replace(example, attributes={}), example.attributes["instance"])
    assert compute_quality(stack, segmenter.predict(stack)) > 0.8


def test_an_example_with_stems_serves_a_scan_without():
    canopy = generate_canopy(1)
    assert compute_quality(canopy, InstanceSegmenter([OBJECT]).fit(generate_stand(0)[0]).predict(canopy)) > 0.8


@pytest.mark.parametrize("method", ["contact", "convex", "leaves", "stems", "crowns"])
def test_tiling_and_point_order_change_no_identifier(method, monkeypatch):
    rng = np.random.default_rng(0)
    if method == "crowns":
        cloud = generate_canopy(0, 60, 2)
    elif method == "stems":
        cloud = generate_stand(0)[0]
    else:
        cars = [rotate(sample_car(rng), 20 * index) + [7 * index, 0, 0] for index in range(-10, 20)]
        # The wall is longer than a tile with its halo, where its creases would depend on the tiling.
        wall = sample_box(rng, (20 if method == "convex" else 260, 0.2, 1), 40, (30, 6))
        cloud = assemble_scene(rng, [*cars, wall], 5)
    cloud = replace(cloud, xyz=cloud.xyz - [5, 5, 0])
    segmenter = InstanceSegmenter([OBJECT], method=method)
    expected = segmenter.predict(cloud)
    monkeypatch.setattr(cell_store, "MAX_TILE_POINT_COUNT", 30)
    order = rng.permutation(len(cloud))
    assert expected.max() > 8
    assert np.array_equal(segmenter.predict(cloud[order]), expected[order])


def test_unusable_points_and_strays_change_no_object():
    cloud = generate_canopy(0)
    extra = np.array([[np.nan, 0, 0], [-3.4e38] * 3, [4e6, 5e6, 0], [5, 5, -9999]])
    labels = np.append(cloud.labels, [OBJECT] * 3 + [7])
    predicted = InstanceSegmenter([OBJECT]).predict(fewpoint.PointCloud(np.vstack([cloud.xyz, extra]), labels=labels))
    assert np.array_equal(predicted, np.append(InstanceSegmenter([OBJECT]).predict(cloud), [0] * 4))


@pytest.mark.parametrize("method", [None, "contact", "convex", "leaves", "stems", "crowns"])
@pytest.mark.parametrize("point_count", [1, 2, 20])
def test_coincident_points_are_at_most_one_object(method, point_count):
    cloud = fewpoint.PointCloud(np.ones((point_count, 3)), labels=np.full(point_count, OBJECT))
    table = InstanceSegmenter([OBJECT], method=method).measure(cloud)
    assert table["point_count"].tolist() == ([20] if point_count == 20 else [])


def test_trees_on_a_slope_are_measured():
    cloud, sizes = generate_stand(3, slope=0.25)
    table = InstanceSegmenter([OBJECT]).measure(cloud)
    xy = np.column_stack([table["x"], table["y"]])
    table = table[np.linalg.norm(sizes[:, None, :2] - xy, axis=2).argmin(axis=1)]
    assert len(xy) == len(sizes)
    np.testing.assert_allclose(np.column_stack([table["x"], table["y"]]), sizes[:, :2], atol=0.01)
    np.testing.assert_allclose(table["z"], 0.25 * sizes[:, 0], atol=0.08)
    np.testing.assert_allclose(table["height"], sizes[:, 2], rtol=0.02)
    np.testing.assert_allclose(table["diameter"], sizes[:, 3], rtol=0.02)


@pytest.mark.parametrize("up", ["z", "y"])
def test_lengths_are_in_meters_and_positions_in_the_units_and_axes_of_the_file(up):
    rng = np.random.default_rng(0)
    objects = [rotate(sample_car(rng, 400), 30) + [10, 20, 0], sample_cylinder(rng, 0.1, 6, 3000) + [16, 20, 0]]
    cloud = assemble_scene(rng, objects, 30)
    to_file = (np.eye(3) if up == "z" else np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])) / 0.3048
    cloud = replace(cloud, xyz=cloud.xyz @ to_file, up=up, units=Units(0.3048, 0.3048))
    car, pole = InstanceSegmenter([OBJECT]).measure(cloud, cloud.attributes["instance"] * 10**12)
    assert (car["instance"], car["class"], car["point_count"]) == (10**12, OBJECT, len(objects[0]))
    columns = ["box_length", "box_width", "box_height", "box_azimuth", "footprint_area", "height"]
    np.testing.assert_allclose(car[columns].tolist(), [4.2, 1.8, 1.25, 60, 4.2 * 1.8, 1.45], rtol=0.01)
    np.testing.assert_allclose(car[["box_x", "box_y", "box_z"]].tolist(), [10, 20, 0.825] @ to_file, atol=0.05)
    assert np.isnan(car["diameter"])
    np.testing.assert_allclose(pole[["height", "diameter"]].tolist(), [6, 0.2], rtol=0.01)
    np.testing.assert_allclose(pole[["x", "y", "z"]].tolist(), [16, 20, 0] @ to_file, atol=0.05)


def test_invalid_input_is_refused_with_its_remedy():
    cloud = generate_canopy(0)
    millimeters = replace(cloud, xyz=1000 * cloud.xyz)
    calls = {
        "classes 9, got 2, 5": lambda: InstanceSegmenter([9]).predict(cloud),
        "got no labels": lambda: InstanceSegmenter([5]).predict(cloud.xyz),
        "non-negative class codes": lambda: InstanceSegmenter([]).predict(cloud),
        "one of contact": lambda: InstanceSegmenter([5], method="trees").predict(cloud),
        "expected a field 'instance'": lambda: InstanceSegmenter([5]).fit(replace(cloud, attributes={})),
        "objects of the classes 2": lambda: InstanceSegmenter([2]).fit(cloud),
        "whole numbers": lambda: InstanceSegmenter([5]).fit(cloud, np.full(len(cloud), 0.5)),
        "scale=0.001": lambda: InstanceSegmenter([5]).predict(millimeters),
    }
    for message, call in calls.items():
        with pytest.raises(fewpoint.FewpointError, match=message):
            call()
    assert compute_quality(cloud, InstanceSegmenter([5], scale=0.001).predict(millimeters)) > 0.8
