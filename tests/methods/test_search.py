from dataclasses import replace

import numpy as np
import pytest
from instances.scenes import assemble_scene, rotate, sample_box, sample_car, sample_chair, sample_cylinder

import fewpoint
from fewpoint.methods.search.alignment import Aligner
from fewpoint.methods.search.cells import Cells
from fewpoint.methods.search.novelty import count_layer_neighbors

from support import read_labels, run_command

CAR, OTHER = 9, 6


def generate_street(seed):
    """Four cars at any rotation, a pole and a house. The first car is object 1."""
    rng = np.random.default_rng(seed)
    cars = [rotate(sample_car(rng), rng.uniform(0, 360)) + [7 * index, 0, 0] for index in range(4)]
    others = [sample_cylinder(rng, 0.1, 6, 400) + [3, 5, 0], sample_box(rng, (8, 5, 5), 60, (15, 8))]
    return assemble_scene(rng, cars + others, 60, slope=0.03, labels=[CAR] * 4 + [OTHER] * 2)


def compute_iou(labels, street):
    return np.sum((labels == CAR) & (street.labels == CAR)) / np.sum((labels == CAR) | (street.labels == CAR))


@pytest.mark.parametrize("is_clicked", [False, True])
def test_one_labelled_or_clicked_car_finds_the_others(is_clicked):
    street = generate_street(0)
    labels = np.full(len(street), -1)
    labels[np.flatnonzero(street.attributes["instance"] == 1)[: 1 if is_clicked else None]] = CAR
    filled = fewpoint.Segmenter().fill(street.with_labels(labels))
    assert compute_iou(filled, street) > 0.9
    assert set(filled) == {-1, CAR}


def test_a_cut_out_finds_cars_in_another_scan_and_changes_nothing_else():
    source, street = generate_street(0), generate_street(1)
    fewpoint.write("car.laz", source[source.attributes["instance"] == 1])
    fewpoint.write("scan.laz", replace(street, labels=np.where(street.labels == CAR, 1, street.labels)))
    run_command("fit 9=car.laz -o car.model")
    for option in ("--examples 9=car.laz", "--model car.model"):
        run_command(f"segment scan.laz {option} -o out.laz --force --confidence")
        labels = read_labels("out.laz")
        assert compute_iou(labels, street) > 0.9
        assert np.array_equal(labels[street.labels != CAR], street.labels[street.labels != CAR])


def search_from_first_object(scene):
    return fewpoint.Segmenter().fill(scene.with_labels(np.where(scene.attributes["instance"] == 1, CAR, -1)))


@pytest.mark.parametrize("is_clicked", [False, True])
def test_a_sparse_distant_car_finds_the_dense_ones(is_clicked):
    street, rng = generate_street(0), np.random.default_rng(0)
    street = street[(street.xyz[:, 0] > 4) | (rng.random(len(street)) < 0.12)]
    labels = np.full(len(street), -1)
    members = np.flatnonzero(street.attributes["instance"] == 1)
    labels[members[street.xyz[members, 2].argmax()] if is_clicked else members] = CAR
    assert compute_iou(fewpoint.Segmenter().fill(street.with_labels(labels)), street) > 0.85


def test_chairs_are_found_with_their_detached_legs_and_rank_above_boxes_of_their_size():
    rng = np.random.default_rng(0)
    chairs = [rotate(sample_chair(rng), 70 * index) + [1.5 * index, 0, 0] for index in range(4)]
    chairs[1:] = [chair[np.abs(chair[:, 2] - 0.34) > 0.085] for chair in chairs[1:]]
    boxes = [sample_box(rng, (0.46, 0.46, height), 1500, (1.5 * index, 1.5)) for index, height in enumerate((0.5, 0.9))]
    room = assemble_scene(rng, chairs + boxes, 1500, margin=0.6, labels=[CAR] * 4 + [OTHER] * 2)
    model = fewpoint.Segmenter().fit(room.with_labels(np.where(room.attributes["instance"] == 1, CAR, -1)))
    scores = model.predict_proba(room)[:, 0]
    assert np.percentile(scores[(room.labels == CAR) & (room.xyz[:, 2] > 0.1)], 1) > scores[room.labels == OTHER].max()


def test_a_short_pole_finds_the_whole_of_taller_ones():
    rng = np.random.default_rng(0)
    poles = [sample_cylinder(rng, 0.1, height, 60 * height) + [3 * height, 0, 0] for height in (3, 5, 9)]
    street = assemble_scene(rng, [*poles, sample_car(rng) + [20, 3, 0]], 60, labels=[CAR] * 3 + [OTHER])
    assert compute_iou(search_from_first_object(street), street) > 0.9


def test_layer_neighbor_counts_equal_the_literal_form():
    rng = np.random.default_rng(0)
    columns, layers = rng.integers(-8, 8, (300, 2)), rng.integers(3, size=300)
    occupied = np.unique(np.column_stack([columns, layers]), axis=0)
    distances = np.linalg.norm(columns[:, None] - occupied[:, :2], axis=2)
    expected = [np.sum((distances <= radius) & (layers[:, None] == occupied[:, 2]), axis=1) for radius in (2, 5)]
    assert np.array_equal(count_layer_neighbors(columns + 0.5, layers, (2, 5)).T, expected)


def align_chair(transform):
    """Return the forward and backward distances of a transformed chair to the original, in cells of 5 cm."""

    def to_cells(xyz):
        rows = np.column_stack([xyz, np.zeros((len(xyz), 6)), xyz[:, 2]]).astype(np.float32) * 20
        return Cells.from_voxels(rows + np.float32([50, 50] + [0] * 8), 1.0, (0, np.inf))

    chair = sample_chair(np.random.default_rng(0))
    cells = to_cells(transform(chair))
    aligner = Aligner.from_cells(to_cells(chair))
    return aligner.compute_distances(cells, np.arange(len(cells)), np.zeros(len(cells), np.int64))[0]


@pytest.mark.parametrize("degrees", [0, 50, 200])
def test_alignment_finds_the_rotation_and_tolerates_a_partial_view(degrees):
    forward, backward = align_chair(lambda chair: rotate(chair, degrees) + [1, 2, 0])
    assert forward < 1
    partial_forward, partial_backward = align_chair(lambda chair: rotate(chair[chair[:, 0] > 0], degrees))
    assert partial_forward < 1.1
    assert partial_backward > backward
    assert align_chair(lambda chair: chair * [1, 1, -1] + [0, 0, 0.92])[0] > 1.5
