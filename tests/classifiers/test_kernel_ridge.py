import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from fewpoint.classifiers.kernel_ridge import (
    BALANCE_EXPONENT,
    RIDGE_PENALTY,
    SLICE_ROW_COUNT,
    SOFTMAX_GAIN,
    VARIANCE_FLOOR,
    KernelRidge,
    _compute_leave_one_out_error,
)


def test_the_closed_form_error_equals_that_of_refitting():
    rng = np.random.default_rng(0)
    features, targets = rng.random((12, 4)), rng.random((12, 3))
    gram = np.exp(-cdist(features, features, "sqeuclidean"))
    expected = 0
    for index in range(len(features)):
        others = np.delete(np.arange(len(features)), index)
        regularized = gram[np.ix_(others, others)] + RIDGE_PENALTY * np.eye(len(others))
        expected += ((gram[index, others] @ np.linalg.solve(regularized, targets[others]) - targets[index]) ** 2).sum()
    assert _compute_leave_one_out_error(gram, targets) == pytest.approx(expected)


def test_validation_selects_the_informative_group():
    rng = np.random.default_rng(0)
    classes = np.arange(30) % 3
    signal = np.eye(3, dtype=np.float32)[classes] + 0.1 * rng.random((30, 3), np.float32)
    groups = {"noise": rng.random((30, 2), np.float32), "signal": signal}
    head = KernelRidge.fit(groups, classes, [{"noise": 1}, {"signal": 1}])
    assert (head.feature_scale > 0).tolist() == [False, False, True, True, True]
    assert np.array_equal(head.predict_probabilities(np.hstack(list(groups.values()))).argmax(1), classes)
    assert head.to_arrays().keys() == {"mean", "scale", "memory", "weights", "group_starts", "group_weights"}


def test_probabilities_equal_the_literal_form():
    rng = np.random.default_rng(0)
    example_count = SLICE_ROW_COUNT + 44
    groups = {
        name: rng.random((2 * example_count, width), np.float32) for name, width in zip("abc", (4, 2, 7), strict=True)
    }
    classes = rng.choice(3, example_count, p=[0.7, 0.2, 0.1])
    weights = {"c": 3, "a": 1}
    kernel = 0
    for name, weight in weights.items():
        examples = groups[name][:example_count]
        squared_width = 2 * examples.var(0).sum() + VARIANCE_FLOOR
        kernel = kernel + weight / 4 * np.exp(-cdist(groups[name], examples, "sqeuclidean") / squared_width)
    targets = np.eye(3)[classes] / np.bincount(classes) ** BALANCE_EXPONENT
    outputs = kernel @ np.linalg.solve(kernel[:example_count] + RIDGE_PENALTY * np.eye(example_count), targets)
    expected = softmax(SOFTMAX_GAIN * outputs / np.abs(outputs).sum(1, keepdims=True), 1)

    head = KernelRidge.fit({name: group[:example_count] for name, group in groups.items()}, classes, [weights])
    assert head.predict_probabilities(np.hstack(list(groups.values()))) == pytest.approx(expected, abs=0.01)
