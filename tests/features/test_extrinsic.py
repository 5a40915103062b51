import numpy as np
import pytest

from fewpoint.classifiers.alignment import IDENTITY
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.features.extrinsic import COLUMN_NAMES, SLAB_HALF_THICKNESS, _measure_slabs, extract_extrinsic_features
from fewpoint.features.intrinsic import IntrinsicFeatures

from shape_support import generate_rotation


def test_the_slab_kernel_agrees_with_its_literal_form():
    xyz = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    actual = np.empty((10, 5, 3), np.float32)
    _measure_slabs(xyz.T.copy(), xyz[:10], actual)
    for center, axis in np.ndindex(10, 3):
        offsets = np.roll(xyz - xyz[center], -axis, 1)
        inside = offsets[np.abs(offsets[:, 0]) < SLAB_HALF_THICKNESS, 1:]
        assert actual[center, :, axis] == pytest.approx([len(inside), *inside.max(0), *-inside.min(0)])


def test_a_rotation_into_the_frame_restores_the_features():
    xyz, rotation = generate_stool(0, 600).xyz, generate_rotation(0).astype(np.float32)
    expected = extract_extrinsic_features(IntrinsicFeatures.from_points(xyz), IDENTITY)
    rotated = IntrinsicFeatures.from_points(xyz @ rotation * 7 + 100)
    assert expected.shape == (600, len(COLUMN_NAMES))
    assert np.abs(extract_extrinsic_features(rotated, rotation.T) - expected).mean() < 1e-3
    assert np.abs(extract_extrinsic_features(rotated, IDENTITY) - expected).mean() > 0.1
