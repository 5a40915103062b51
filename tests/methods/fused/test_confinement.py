import numpy as np
import pytest
from instances.scenes import GROUND, assemble_scene, rotate, sample_box, sample_car, sample_tree

import fewpoint
from fewpoint.benchmarks.corners import sample_corner
from fewpoint.datasets.synthetic import sample_clicks
from fewpoint.methods.fused.interactive import InteractiveSegmenter

CAR, TREE, HOUSE = 9, 5, 6


@pytest.fixture(scope="module")
def street():
    """Six groups of a car, a tree and a house along x. The first car is object 1."""
    rng, objects = np.random.default_rng(0), []
    for index in range(6):
        car = rotate(sample_car(rng), rng.uniform(0, 360))
        tree = sample_tree(rng, 6, 0.3, 2, crown_count=800)[3700:] + [5, 0, 0]
        objects += [points + [12 * index, 0, 0] for points in (car, tree, sample_box(rng, (6, 4, 4), 30, (2, 7)))]
    return assemble_scene(rng, objects, 30, noise=0.02, labels=[CAR, TREE, HOUSE] * 6)


def fill_in_batch(scan, labels):
    return fewpoint.Segmenter().fill(scan.with_labels(labels))


def fill_on_page(scan, labels):
    segmenter = InteractiveSegmenter.from_cloud(scan)
    known = segmenter.find_known_classes(np.flatnonzero(labels >= 0), labels[labels >= 0])
    predicted = known.class_labels[segmenter.predict_probabilities(known).argmax(axis=1)]
    return predicted[segmenter.supervoxels.point_supervoxels]


def get_iou(predicted, truth, code):
    return fewpoint.evaluate(predicted, truth)["classes"][code]["iou"]


@pytest.mark.parametrize("fill", [fill_in_batch, fill_on_page])
@pytest.mark.parametrize(("code", "is_patch"), [(CAR, False), (CAR, True), (HOUSE, True)])
def test_a_class_labelled_in_one_corner_is_found_everywhere(street, fill, code, is_patch):
    labels = sample_clicks(street.labels, 40)
    labels[labels == code] = -1
    members, rng = np.flatnonzero(street.labels == code), np.random.default_rng(0)
    labels[sample_corner(street.xyz, members, np.array([-1, 0]), is_patch, rng)] = code
    assert get_iou(fill(street, labels), street.labels, code) > 90


@pytest.mark.parametrize("fill", [fill_in_batch, fill_on_page])
def test_one_car_with_its_background_finds_the_other_cars(street, fill):
    truth = np.where(street.labels == CAR, CAR, GROUND)
    assert get_iou(fill(street, np.where(street.xyz[:, 0] < 8, truth, -1)), truth, CAR) > 90


def test_position_separates_classes_that_look_alike(street):
    truth = np.where((street.labels == GROUND) & (street.xyz[:, 0] > 30), 11, street.labels)
    assert get_iou(fill_in_batch(street, sample_clicks(truth, 20)), truth, 11) > 80


def test_clicks_on_one_end_of_a_real_street_find_the_other_vehicles(shared_data):
    scan, vehicle = fewpoint.read(shared_data / "sites/street/ah.laz"), 5
    labels = sample_clicks(scan.labels, 10)
    labels[labels == vehicle] = -1
    vehicles, rng = np.flatnonzero(scan.labels == vehicle), np.random.default_rng(0)
    labels[sample_corner(scan.xyz, vehicles, np.array([1, 1]), False, rng)] = vehicle
    assert get_iou(fill_in_batch(scan, labels), scan.labels, vehicle) > 75
