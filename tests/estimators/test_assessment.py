"""Confidence and estimates through the Python interface."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint import Segmenter
from fewpoint.datasets.synthetic import generate_room, sample_clicks

from support import compute_miou, strip_labels

STORED = Path(__file__).parents[1] / "stored" / "version_1"
GROUND, TREE, BUILDING = 2, 5, 6


def test_confidence_is_the_probability_of_the_predicted_class(model, truth):
    predicted, confidence = model.predict(truth), model.predict_confidence(truth)
    probabilities = model.predict_proba(truth)
    assert np.array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)
    assert np.allclose(probabilities.max(axis=1), np.maximum(confidence, 1 / 5), atol=2e-3)
    is_right = predicted == truth.labels
    assert abs(confidence.mean() - is_right.mean()) < 0.04
    assert confidence[~is_right].mean() < confidence[is_right].mean() - 0.1


@pytest.mark.parametrize("code", [TREE, BUILDING])
def test_a_class_that_the_examples_lack_is_rejected_and_located(example, truth, code):
    model = Segmenter().fit(example.with_labels(np.where(example.labels == code, -1, example.labels)))
    is_rejected, is_unseen = model.predict_confidence(truth) < 0.6, truth.labels == code
    assert is_rejected[is_unseen].mean() > 0.6 and is_rejected[~is_unseen].mean() < 0.1
    estimate = model.estimate_quality(truth)
    assert estimate.unfamiliar_share == pytest.approx(100 * is_unseen.mean(), abs=8) and estimate.unfamiliar_positions
    for position in estimate.unfamiliar_positions:
        assert is_unseen[np.linalg.norm(truth.xyz - position, axis=1).argmin()]


def test_flat_water_is_not_confidently_ground(model, truth):
    is_pond = (np.linalg.norm(truth.xyz[:, :2] - 24, axis=1) < 7) & (truth.labels == GROUND)
    xyz, rgb = truth.xyz.copy(), truth.rgb.copy()
    xyz[is_pond, 2], rgb[is_pond] = xyz[is_pond, 2].min(), (0.05, 0.15, 0.3)
    confidence = model.predict_confidence(fewpoint.PointCloud(xyz, rgb))
    assert np.mean(confidence[is_pond] < 0.6) > 0.6


def test_the_estimate_follows_the_truth(model, truth):
    good = model.estimate_quality(truth)
    assert good.rating == "good" and abs(good.miou - compute_miou(model.predict(truth), truth.labels)) < 8
    assert list(good.iou) == model.classes_.tolist() and not good.short_of_examples and good.unfamiliar_share < 2
    room = generate_room(0, 100)
    assert model.estimate_quality(replace(room, xyz=room.xyz * 4)).rating == "poor"


def test_the_estimate_does_not_depend_on_the_order_of_the_points(model, truth):
    shuffled = truth[np.random.default_rng(0).permutation(len(truth))]
    assert model.estimate_quality(shuffled).iou == pytest.approx(model.estimate_quality(truth).iou, abs=1)


def test_classes_that_look_alike_are_named(example, truth):
    is_renamed = (example.labels == TREE) & (np.random.default_rng(0).random(len(example)) < 0.5)
    model = Segmenter().fit(example.with_labels(np.where(is_renamed, 20, example.labels)))
    for estimate in (model.estimate_quality(), model.estimate_quality(truth)):
        assert estimate.confused[0] == (TREE, 20) and max(estimate.iou[TREE], estimate.iou[20]) < 50
        assert estimate.iou[GROUND] > 90


def test_before_a_fit_the_estimate_is_for_filling_in(truth):
    clicks = sample_clicks(truth.labels, 10)
    clicks[np.flatnonzero(clicks == 3)[1:]] = -1
    segmenter = Segmenter()
    estimate = segmenter.estimate_quality(truth.with_labels(clicks))
    assert not segmenter.is_fitted and 3 in estimate.short_of_examples and GROUND not in estimate.short_of_examples
    assert abs(estimate.miou - compute_miou(segmenter.fill(truth.with_labels(clicks)), truth.labels)) < 15
    assert 3 not in segmenter.estimate_quality().iou  # one example cannot be cross-validated
    with pytest.raises(fewpoint.FewpointError, match="no example"):
        Segmenter().estimate_quality(truth)


def test_a_class_with_complete_labels_counts_as_right(truth):
    labels = np.where(truth.labels == GROUND, GROUND, sample_clicks(truth.labels, 20))
    assert Segmenter().estimate_quality(truth.with_labels(labels)).iou[GROUND] > 95


def test_stored_models_keep_their_confidence():
    scan = strip_labels(fewpoint.read(STORED / "scan.laz"))
    model = fewpoint.load(STORED / "scans-fused.model")
    assert np.array_equal(model.predict_confidence(scan), model.predict_proba(scan).max(axis=1))
    assert model.estimate_quality(scan).miou > 50 and model.estimate_quality().miou > 50
    with pytest.raises(fewpoint.FewpointError, match="seg-nn"):
        fewpoint.load(STORED / "scans-seg-nn.model").estimate_quality()
