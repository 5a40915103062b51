"""Whole encoders and heads on the batched back ends: equal to the CPU, at a cost that does not grow with the batch."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fewpoint import FewpointError, PointNNEncoder, SegNNEncoder
from fewpoint.backends.cuda.factored_features import FactoredFeatures
from fewpoint.classifiers.blocks import Block, predict_episode_scores
from fewpoint.classifiers.prototypes import PrototypeMemoryMethod, SegNNMethod
from fewpoint.networks.seg_pn import SegPNConfig

SMALL = {"width": 6, "stages": 2, "neighbours": 4, "upsampling": 3}
CLASS_COUNT = 3


def make_blocks(point_counts, seed=0):
    rng = np.random.default_rng(seed)
    return [Block(*rng.random((2, count, 3), np.float32), np.arange(count) % CLASS_COUNT) for count in point_counts]


def create_method(name, device):
    if name == "seg-nn":
        return SegNNMethod(SegNNEncoder(device=device, **SMALL))
    if name == "point-nn":
        return PrototypeMemoryMethod(PointNNEncoder(device=device, **SMALL))
    torch.manual_seed(0)
    network = SegPNConfig(name, encoder=SMALL).create_network(device).eval()
    if name == "correction":  # the correction starts at zero, which would hide its inputs
        network.last.weight.data.fill_(0.5)
    return network


class OperationCounter(TorchDispatchMode):
    """Counts PyTorch operations by name, which includes copies to and from a GPU and reads of a scalar."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.counts[str(function)] += 1
        return function(*args, **(kwargs or {}))

    def wrap(self, name, function):
        def counted_function(*arguments, **options):
            self.counts[name] += 1
            return function(*arguments, **options)

        return counted_function


@pytest.mark.parametrize("encoder_type", [SegNNEncoder, PointNNEncoder])
def test_encoder_equals_the_cpu(backend, use_backend, device_name, encoder_type):
    use_backend(backend)
    xyz, rgb = np.random.default_rng(0).random((2, 2, 27, 3), np.float32)
    expected_encoder, actual_encoder = (encoder_type(device=device, **SMALL) for device in ("cpu", device_name))
    np.testing.assert_allclose(actual_encoder.encode(xyz, rgb), expected_encoder.encode(xyz, rgb), atol=1e-3)
    np.testing.assert_allclose(actual_encoder.pool(xyz[0]), expected_encoder.pool(xyz[0]), atol=1e-3)


@pytest.mark.parametrize(("point_count", "stages"), [(1, 2), (3, 2), (9, 0)])
def test_tiny_clouds_equal_the_cpu(backend, use_backend, device_name, point_count, stages):
    use_backend(backend)
    xyz = np.random.default_rng(0).random((2, point_count, 3), np.float32)
    expected, actual = (
        PointNNEncoder(device=device, **SMALL | {"stages": stages}).encode(xyz) for device in ("cpu", device_name)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["seg-nn", "point-nn", "correction", "quest"])
def test_episodes_of_unequal_blocks_equal_the_cpu(device_name, name):
    supports = [make_blocks([31, 20], seed=1), make_blocks([17], seed=2)]
    queries = [make_blocks([25], seed=3), make_blocks([9, 40], seed=4)]
    actual = predict_episode_scores(create_method(name, device_name), supports, queries, CLASS_COUNT)
    cpu_method = create_method(name, "cpu")
    for support, blocks, block_scores in zip(supports, queries, actual, strict=True):
        head = cpu_method.fit(support, CLASS_COUNT)
        for block, scores in zip(blocks, block_scores, strict=True):
            np.testing.assert_allclose(scores, cpu_method.predict_scores(head, [block])[0], atol=0.02)


def test_launches_and_transfers_do_not_grow_with_the_batch(backend, use_backend, device_name, monkeypatch):
    use_backend(backend)
    monkeypatch.setattr(backend, "get_memory_budget", lambda: 1 << 40)
    settings = SMALL | {"stages": 1, "device": device_name}
    methods = [SegNNMethod(SegNNEncoder(**settings)), PrototypeMemoryMethod(PointNNEncoder(**settings))]
    if not hasattr(backend, "launch"):  # the correction adds only PyTorch operations, and the interpreter is slow
        methods.append(create_method("correction", device_name))

    def count_operations(block_count):
        counter = OperationCounter()
        blocks = make_blocks(range(8, 8 - block_count, -1))
        with monkeypatch.context() as context, counter:
            for name in filter(lambda name: hasattr(backend, name), ("launch", "to_device", "to_numpy")):
                context.setattr(backend, name, counter.wrap(name, getattr(backend, name)))
            for method in methods:
                method.predict_scores(method.fit(blocks, CLASS_COUNT), blocks)
        return counter.counts

    for method in methods[:2]:
        method.encoder.pool(np.eye(3))  # uploads the constants, which are then cached
    methods[-1].fit(make_blocks([3]), CLASS_COUNT)
    small_batch_counts = count_operations(2)
    assert count_operations(4) == small_batch_counts
    assert small_batch_counts["to_numpy"] <= 2 * len(methods)  # once for the prototypes, and once for the scores
    assert "aten._local_scalar_dense.default" not in small_batch_counts
    assert small_batch_counts["launch"] > 0 or not hasattr(backend, "launch")


@pytest.mark.parametrize("name", ["seg-nn", "point-nn", "correction"])
def test_heads_never_form_the_features_of_all_points(device_name, name, monkeypatch):
    dense_point_counts = set()
    to_dense = FactoredFeatures.to_dense

    def record_dense(features):
        dense_point_counts.add(features.point_count)
        return to_dense(features)

    monkeypatch.setattr(FactoredFeatures, "to_dense", record_dense)
    method, blocks = create_method(name, device_name), make_blocks([40, 40])
    method.predict_scores(method.fit(blocks, CLASS_COUNT), blocks)
    assert dense_point_counts == {20}


def test_batches_are_split_to_fit_the_memory(device_name, monkeypatch):
    method, blocks = create_method("seg-nn", device_name), make_blocks([30, 21, 12])
    backend = method.encoder.backend
    head = method.fit(blocks, CLASS_COUNT)
    expected = method.predict_scores(head, blocks)
    monkeypatch.setattr(backend, "get_memory_budget", lambda: 0)
    assert backend.get_batch_size(bytes_per_cloud=1) == 1
    np.testing.assert_allclose(np.concatenate(method.predict_scores(head, blocks)), np.concatenate(expected), atol=1e-3)


def test_tensors_stay_on_the_device(device_name, monkeypatch):
    encoder = SegNNEncoder(device=device_name, **SMALL)
    xyz, rgb = np.random.default_rng(0).random((2, 2, 30, 3), np.float32)
    rgb = np.round(255 * rgb).astype(np.uint8)
    expected = encoder.encode(xyz, rgb)
    xyz_tensor, rgb_tensor = map(encoder.backend.to_device, (xyz, rgb))

    sampled_pointers = []
    sample = encoder.backend.sample_farthest_points

    def record_sampling(clouds, sample_count):
        sampled_pointers.append(clouds.xyz.data_ptr())
        return sample(clouds, sample_count)

    monkeypatch.setattr(encoder.backend, "sample_farthest_points", record_sampling)
    monkeypatch.setattr(encoder.backend, "to_numpy", lambda _: pytest.fail("an array went to the host"))
    with torch.autocast(xyz_tensor.device.type):
        actual = encoder.encode(xyz_tensor, rgb_tensor)
    assert sampled_pointers == [xyz_tensor.data_ptr()]
    assert (actual.device, actual.dtype) == (xyz_tensor.device, torch.float32)
    np.testing.assert_allclose(actual.cpu(), expected, atol=1e-3)
    assert encoder.pool(xyz_tensor[0, ::2].double().requires_grad_()).shape == (2, encoder.output_width)
    with pytest.raises(FewpointError, match="xyz: expected finite values"):
        encoder.encode(xyz_tensor * torch.nan)


def test_clouds_too_large_for_the_registers_take_the_pytorch_operations(
    triton_backend, use_backend, device_name, monkeypatch
):
    use_backend(triton_backend)
    monkeypatch.setattr("fewpoint.backends.cuda.triton_backend.MAX_REGISTER_POINT_COUNT", 8)
    monkeypatch.setattr("fewpoint.backends.cuda.torch_backend.CHUNK_VALUE_COUNT", 100)
    xyz = np.random.default_rng(0).random((29, 3), np.float32)
    expected, actual = (SegNNEncoder(device=device, **SMALL).encode(xyz) for device in ("cpu", device_name))
    np.testing.assert_allclose(actual, expected, atol=1e-3)
