"""The encoders against the releases' outputs and their literal forms, on the CPU and on a batched back end."""

import numpy as np
import pytest
import torch

from fewpoint import FewpointError, PointNNEncoder, SegNNEncoder
from fewpoint.benchmarks import literal
from fewpoint.features.encoders.inputs import prepare_input

DEVICES = ["cpu", "cuda" if torch.cuda.is_available() else "torch"]
RELEASE_SETTINGS = {
    "seg_nn": {},
    "seg_nn_scannet": {"stages": 2, "scale": 20},
    "seg_pn": {"width": 60, "upsampling": 10},
}
XYZ, RGB = np.random.default_rng(0).random((2, 400, 3), np.float32)
MAX_MEAN_ERROR = 1e-3


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", RELEASE_SETTINGS)
def test_seg_nn_equals_the_release(shared_data, name, device):
    reference = np.load(shared_data / "reference/seg_nn_encoder.npz")
    encoder = SegNNEncoder(frequencies=reference["v"], device=device, **RELEASE_SETTINGS[name])
    features = encoder.encode(reference["xyz"], reference["rgb"])
    assert np.abs(features[reference["rows"]] - reference[name]).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("device", DEVICES)
def test_sampling_equals_the_release(shared_data, device):
    reference = np.load(shared_data / "reference/seg_nn_encoder.npz")
    backend = SegNNEncoder(device=device).backend
    clouds, _ = prepare_input(backend, reference["xyz"], None)
    assert np.array_equal(backend.to_numpy(backend.sample_farthest_points(clouds, 1024))[0], reference["order"])


@pytest.mark.parametrize("device", DEVICES)
def test_point_nn_equals_the_release(shared_data, device):
    reference = np.load(shared_data / "reference/point_nn.npz")
    features = PointNNEncoder(device=device).encode(reference["xyz"])
    assert np.abs(features[reference["rows"]] - reference["features"]).mean() < MAX_MEAN_ERROR
    encoder = PointNNEncoder(width=72, device=device)
    descriptor = encoder.pool(reference["xyz"])[:, encoder.level_slices[-1]].sum(0)
    np.testing.assert_allclose(descriptor, reference["descriptor"], rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rgb", [RGB, None], ids=["color", "no color"])
@pytest.mark.parametrize("settings", [{}, {"width": 30, "stages": 4, "scale": 10}])
def test_seg_nn_equals_its_literal_form(rgb, settings, device):
    encoder = SegNNEncoder(device=device, **settings)
    tensors = [None if array is None else torch.tensor(array) for array in (XYZ, rgb, encoder.get_frequencies())]
    expected = literal.encode_seg_nn(*tensors, **settings).numpy()
    assert np.abs(encoder.encode(XYZ, rgb) - expected).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("device", DEVICES)
def test_point_nn_equals_its_literal_form(device):
    expected = literal.encode_point_nn(torch.tensor(XYZ), width=36).numpy()
    assert np.abs(PointNNEncoder(width=36, device=device).encode(XYZ) - expected).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("encoder_type", [SegNNEncoder, PointNNEncoder])
def test_clouds_of_a_batch_do_not_affect_each_other(encoder_type):
    xyz, rgb = np.stack([XYZ, RGB * 3]), np.stack([RGB, XYZ])
    encoder = encoder_type(width=36)
    assert np.array_equal(encoder.encode(xyz, rgb)[1], encoder.encode(xyz[1], rgb[1]))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("encoder_type", [SegNNEncoder, PointNNEncoder])
@pytest.mark.parametrize("xyz", [XYZ[:1], XYZ[:2], XYZ[:15], XYZ * 0, XYZ * [1, 0, 0], np.tile(XYZ[:50], (8, 1))])
def test_degenerate_cloud_has_finite_features(encoder_type, xyz, device):
    encoder = encoder_type(width=12, device=device)
    features = encoder.encode(xyz)
    assert features.shape == (len(xyz), encoder.output_width)
    assert np.isfinite(features).all()


def test_large_cloud_of_duplicates_has_finite_features():
    assert np.isfinite(SegNNEncoder(width=12).encode(np.tile(XYZ, (25, 1)))).all()


@pytest.mark.parametrize("distribution", ["gaussian", "laplace", "uniform"])
def test_frequencies_have_the_given_variance(distribution):
    encoder = SegNNEncoder(stages=7, distribution=distribution, variance=5)
    assert encoder.get_frequencies().var() == pytest.approx(5, rel=0.06)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("width", 7),
        ("stages", -1),
        ("neighbours", 0),
        ("upsampling", 0),
        ("distribution", "other"),
        ("variance", -1),
        ("frequencies", np.ones(3)),
        ("device", "cuda:99"),
    ],
)
def test_invalid_setting_is_named(name, value):
    with pytest.raises(FewpointError, match=f"^{name}: expected"):
        SegNNEncoder(**{name: value}).encode(XYZ)


@pytest.mark.parametrize(
    ("name", "xyz", "rgb"),
    [("xyz", XYZ[:, :2], None), ("xyz", XYZ[:0], None), ("xyz", XYZ * np.nan, None), ("rgb", XYZ, RGB[:5])],
)
def test_invalid_input_is_named(name, xyz, rgb):
    with pytest.raises(FewpointError, match=f"^{name}: expected"):
        SegNNEncoder().encode(xyz, rgb)
