"""Whole scans, from Python."""

from dataclasses import replace

import numpy as np
import pytest

from fewpoint import FewpointError, PointCloud, Segmenter, read
from fewpoint.datasets.synthetic import generate_village, sample_clicks
from fewpoint.geometry.rotation import make_z_rotation

from support import compute_miou, strip_labels

RNG = np.random.default_rng(0)
RANDOM_XYZ = RNG.random((3000, 3)) * [30, 30, 2]
DEGENERATE_SCANS = {
    "one point": RANDOM_XYZ[:1],
    "fifteen": RANDOM_XYZ[:15],
    "all equal": RANDOM_XYZ * 0 + 7,
    "a line": RANDOM_XYZ * [20, 0, 0],
    "a plane": RANDOM_XYZ * [1, 1, 0],
    "half at the origin": np.concatenate([RANDOM_XYZ + 100, RANDOM_XYZ * 0]),
    "UTM": RANDOM_XYZ + [5e5, 6e6, 300],
    "a far stray": np.concatenate([RANDOM_XYZ, [[1e12, -1e15, 1e9]]]),
}


@pytest.fixture(scope="module", params=["fused", "seg-nn"])
def model_of_each_method(request, example):
    return Segmenter(request.param).fit(example)


@pytest.mark.parametrize("name", DEGENERATE_SCANS)
def test_degenerate_scans_get_labels(model_of_each_method, name):
    assert np.isin(model_of_each_method.predict(DEGENERATE_SCANS[name]), model_of_each_method.classes_).all()


@pytest.mark.parametrize("method", ["fused", "seg-nn"])
@pytest.mark.parametrize("name", list(DEGENERATE_SCANS)[1:])
def test_degenerate_scans_serve_as_examples(method, name):
    sparse_labels = np.full(len(DEGENERATE_SCANS[name]), -1)
    sparse_labels[:2] = 4, 9
    predicted = Segmenter(method).fill(PointCloud(DEGENERATE_SCANS[name], labels=sparse_labels))
    assert set(predicted) == {4, 9}


def test_points_with_no_position_pass_through_and_change_nothing(model_of_each_method, truth):
    has_no_position = np.arange(len(truth)) % 7 == 0
    predicted = model_of_each_method.predict(
        PointCloud(np.where(has_no_position[:, None], np.nan, truth.xyz), truth.rgb)
    )
    assert (predicted[has_no_position] == -1).all()
    assert np.array_equal(predicted[~has_no_position], model_of_each_method.predict(truth[~has_no_position]))


def test_withheld_points_pass_through(model, truth):
    is_withheld = np.arange(len(truth)) % 5 == 0
    predicted = model.predict(truth.with_labels(np.full(len(truth), 18)).with_attribute("withheld", is_withheld))
    assert (predicted[is_withheld] == 18).all()
    assert np.array_equal(predicted[~is_withheld], model.predict(truth[~is_withheld]))


def test_a_scan_is_labelled_well(model_of_each_method, truth):
    predicted, probabilities = model_of_each_method.predict(truth), model_of_each_method.predict_proba(truth)
    assert compute_miou(predicted, truth.labels) > {"fused": 85, "seg-nn": 40}[model_of_each_method.method]
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-4)
    assert np.array_equal(model_of_each_method.classes_[probabilities.argmax(1)], predicted)


def test_fill_keeps_the_given_labels(truth):
    sparse_labels = sample_clicks(truth.labels, 10)
    sparse_labels[0] = 8  # wrong, and still the user's
    predicted = Segmenter().fill(truth.with_labels(sparse_labels))
    assert np.array_equal(predicted[sparse_labels >= 0], sparse_labels[sparse_labels >= 0])
    assert compute_miou(predicted, truth.labels) > 85


def test_a_fully_labelled_class_does_not_dominate_clicked_ones(shared_data):
    scan = read(shared_data / "sites/offices/office_12.laz")
    clicks = sample_clicks(scan.labels, 10)
    largest = np.bincount(scan.labels[scan.labels >= 0]).argmax()
    mixed = scan.with_labels(np.where(scan.labels == largest, largest, clicks))
    clicks = scan.with_labels(clicks)
    assert compute_miou(Segmenter().fill(mixed), scan.labels) > compute_miou(Segmenter().fill(clicks), scan.labels) - 3
    assert (
        compute_miou(Segmenter().fit(mixed).predict(scan), scan.labels)
        > compute_miou(Segmenter().fit(clicks).predict(scan), scan.labels) - 5
    )


def test_color_on_one_side_only(model, example, truth, caplog):
    assert compute_miou(model.predict(truth.xyz), truth.labels) > 85
    assert "has no colour" in caplog.text
    geometry_model = Segmenter().fit(replace(example, rgb=None))
    assert np.array_equal(geometry_model.predict(truth), geometry_model.predict(truth.xyz))


def test_examples_that_each_hold_some_classes(example, truth):
    other = generate_village(3, size=48, density=6)
    first = example.with_labels(np.where(np.isin(example.labels, [2, 3, 5]), example.labels, -1))
    second = other.with_labels(np.where(np.isin(other.labels, [6, 8]), other.labels, -1))
    assert compute_miou(Segmenter().fit([first, second]).predict(truth), truth.labels) > 75


def test_a_scan_that_lacks_classes(model, truth):
    scan = truth[np.isin(truth.labels, [2, 5])]
    assert np.mean(model.predict(scan) == scan.labels) > 0.98


def test_very_unequal_classes(example, truth):
    sparse_labels = np.where(np.isin(example.labels, [2, 5]), example.labels, sample_clicks(example.labels, 15))
    assert compute_miou(Segmenter().fit(example.with_labels(sparse_labels)).predict(truth), truth.labels) > 75


@pytest.mark.parametrize("density", [2, 30])
def test_examples_of_another_density(truth, density):
    assert (
        compute_miou(Segmenter().fit(generate_village(1, size=48, density=density)).predict(truth), truth.labels) > 75
    )


def test_stray_points_far_below_the_ground(model, truth):
    xyz = truth.xyz.copy()
    xyz[::1500, 2] -= RNG.uniform(20, 200, len(xyz[::1500]))
    assert (
        compute_miou(model.predict(replace(truth, xyz=xyz)), truth.labels)
        > compute_miou(model.predict(truth), truth.labels) - 2
    )


def test_many_classes(truth):
    codes = truth.labels * 1000 + (truth.xyz[:, 0] // 10).clip(0, 4).astype(int)
    assert compute_miou(Segmenter().fill(truth.with_labels(sample_clicks(codes, 20))), codes) > 70


TRANSFORMS = {
    "feet": lambda cloud: replace(cloud, xyz=cloud.xyz / 0.3048),
    "origin": lambda cloud: replace(cloud, xyz=cloud.xyz + [412_345.678, 5_712_345.21, 812.3]),
    "order": lambda cloud: cloud[::-1],
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("names", [("offices/office_2", "offices/office_12"), ("street/ac", "street/ag")])
def test_units_origin_and_order_hardly_matter(shared_data, names, transform):
    clouds = [read(shared_data / "sites" / f"{name}.laz") for name in names]
    example, scan = (TRANSFORMS[transform](cloud[:]) for cloud in clouds)
    predicted = Segmenter().fit(example).predict(scan)[:: -1 if transform == "order" else 1]
    assert np.mean(predicted != Segmenter().fit(clouds[0]).predict(clouds[1])) < 0.03


def test_rotating_a_scan_costs_little(model, truth):
    def compute_rotated_miou(angle):
        rotation = make_z_rotation(angle)
        return compute_miou(model.predict(replace(truth, xyz=truth.xyz @ rotation)), truth.labels)

    assert np.mean([compute_rotated_miou(angle) for angle in (0.5, 1.3, 2.9, 4)]) > compute_rotated_miou(0) - 1


def test_cut_outs_are_described_in_their_context(truth):
    sparse_labels = sample_clicks(truth.labels, 30)
    expected = Segmenter().fit(truth.with_labels(sparse_labels)).predict(truth)
    assert np.array_equal(
        Segmenter().fit(truth[sparse_labels >= 0], context=strip_labels(truth)).predict(truth), expected
    )


def test_suggestions_beat_random_clicks(truth):
    def score_labels(labels):
        return compute_miou(Segmenter().fill(truth.with_labels(labels)), truth.labels)

    gains = []
    for seed in range(3):
        sparse_labels = sample_clicks(truth.labels, 1, seed)
        for _ in range(4):
            point_indices = Segmenter().suggest(truth.with_labels(sparse_labels), 5)
            assert len(set(point_indices)) == 5 and (sparse_labels[point_indices] < 0).all()
            sparse_labels[point_indices] = truth.labels[point_indices]
        gains.append(score_labels(sparse_labels) - score_labels(sample_clicks(truth.labels, 5, seed)))
    assert np.mean(gains) > 0


def test_first_suggestions_spread_over_the_kinds_of_surface(truth):
    point_indices = Segmenter().suggest(strip_labels(truth), 20)
    assert np.array_equal(Segmenter().suggest(strip_labels(truth), 7), point_indices[:7])
    assert {2, 5, 6} <= set(truth.labels[point_indices])


@pytest.mark.parametrize("name", DEGENERATE_SCANS)
def test_degenerate_scans_get_suggestions(name):
    assert 1 <= len(Segmenter().suggest(DEGENERATE_SCANS[name], 3)) <= 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Segmenter().fit(RANDOM_XYZ), "no labelled points"),
        (lambda: Segmenter().fit([]), "no labelled points"),
        (lambda: Segmenter().fit(PointCloud(RANDOM_XYZ * [1, 1, 0], labels=np.ones(3000))), "only one class"),
        (lambda: Segmenter().fit(PointCloud(RANDOM_XYZ, labels=np.arange(3000))), "at most 1,000"),
        (lambda: Segmenter().fit("scan.laz"), "fewpoint.read"),
        (lambda: Segmenter("other").fit(RANDOM_XYZ), "to be one of"),
        (lambda: Segmenter("seg-pn").fit(RANDOM_XYZ), "needs `weights=`"),
        (lambda: Segmenter().predict(RANDOM_XYZ), "not fitted"),
        (lambda: PointCloud(RANDOM_XYZ, labels=[1, 2]), "to have the shape"),
        (lambda: PointCloud(RANDOM_XYZ, labels=RANDOM_XYZ[:, 0]), "whole numbers"),
    ],
)
def test_invalid_input_is_refused(call, message):
    with pytest.raises(FewpointError, match=message):
        call()
