import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fewpoint.classifiers.memory_bank import MemoryBank


def test_probabilities_follow_the_formula_of_the_papers():
    rng = np.random.default_rng(0)
    examples, queries = rng.random((9, 20), np.float32), rng.random((4, 20), np.float32)
    classes = np.arange(9) % 3
    head = MemoryBank.fit(examples, classes)
    expected = np.exp(-head.gamma.item() * cdist(queries, examples, "cosine")) @ np.eye(3)[classes]
    assert head.predict_probabilities(queries) == pytest.approx(expected / expected.sum(1, keepdims=True), abs=1e-3)
    assert head.to_arrays().keys() == {"memory", "classes", "gamma"}
