import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.quality.calibration import calibrate_confidence, calibrate_suspect, rescale_probabilities


@given(st.integers(2, 12), st.integers(0, 1000))
def test_rescaled_probabilities_keep_the_order_of_the_classes(class_count, seed):
    rng = np.random.default_rng(seed)
    shares = np.vstack([rng.dirichlet(np.full(class_count, 0.5), 50), np.eye(class_count)]).astype(np.float32)
    confidence = rng.random(len(shares), np.float32)
    probabilities = rescale_probabilities(shares, confidence)
    assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-4) and probabilities.min() >= 0
    assert np.array_equal(probabilities.argmax(axis=1), shares.argmax(axis=1))
    assert np.allclose(probabilities.max(axis=1), np.maximum(confidence, 1 / class_count), atol=2e-3)


def test_confidence_rises_with_the_votes_and_falls_with_novelty():
    confidence = calibrate_confidence(np.linspace(0.2, 1, 9)[:, None], np.linspace(-1, 1.4, 9), novelty_limit=1)
    assert (np.diff(confidence, axis=0) > 0).all() and (np.diff(confidence, axis=1) < 0).all()
    assert confidence[-1, 0] > 0.98 and confidence[-1, -1] < 0.1


def test_only_a_clear_rival_makes_a_label_suspect():
    agreed, tied, refuted = calibrate_suspect(np.array([1, 0.5, 0]), np.array([0, 0.5, 1]))
    assert agreed < 0.001 and tied < 0.05 and refuted > 0.9
