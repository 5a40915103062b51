"""Scores against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpoint import evaluate
from fewpoint.core.metrics import ConfusionMatrix


@given(st.integers(0, 2**31), st.integers(0, 200))
def test_chunked_scores_equal_their_definitions(seed, split_index):
    predicted, truth = np.random.default_rng(seed).choice([-3, -1, 0, 2, 70_000], (2, 200))
    matrix = ConfusionMatrix()
    for rows in (slice(split_index), slice(split_index, None)):
        matrix.add(predicted[rows], truth[rows])
    predicted, truth = predicted[truth >= 0], truth[truth >= 0]
    ious = [np.sum((predicted == c) & (truth == c)) / np.sum((predicted == c) | (truth == c)) for c in set(truth)]
    report = matrix.compute_report()
    assert report["miou"] == pytest.approx(100 * np.mean(ious)) == evaluate(predicted, truth)["miou"]
    assert report["accuracy"] == pytest.approx(100 * np.mean(predicted == truth))
