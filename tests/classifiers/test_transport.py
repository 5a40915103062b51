import numpy as np
import pytest

from fewpoint.classifiers.transport import match_landmarks

from shape_support import generate_landmarks, generate_rotation


def test_a_rotated_copy_matches_itself():
    rotation = generate_rotation(0).astype(np.float32)
    source, target = generate_landmarks(np.eye(3)), generate_landmarks(rotation)
    matching = match_landmarks(source, target, rotation, 0.85)
    assert matching.plan.sum(1) == pytest.approx(1, abs=1e-5)
    assert np.mean(matching.plan.argmax(1) == np.arange(len(source.xyz))) > 0.9
    assert matching.cost < match_landmarks(source, target, -rotation, 0.85).cost
