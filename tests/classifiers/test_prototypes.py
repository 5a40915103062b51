import numpy as np
import pytest
import torch

from fewpoint import FewpointError, PointNNEncoder, SegNNEncoder
from fewpoint.benchmarks import literal
from fewpoint.classifiers.block_batches import project_block_features
from fewpoint.classifiers.blocks import Block
from fewpoint.classifiers.prototypes import PrototypeMemoryMethod, SegNNMethod

DEVICES = ["cpu", "cuda" if torch.cuda.is_available() else "torch"]


def make_blocks(*point_counts):
    """Class 1 is the upper part of a block."""
    rng = np.random.default_rng(sum(point_counts))
    arrays = (rng.random((2, count, 3), np.float32) for count in point_counts)
    return [Block(2 * xyz, rgb, (xyz[:, 2] > 0.5).astype(int)) for xyz, rgb in arrays]


@pytest.mark.parametrize("device", DEVICES)
def test_seg_nn_scores_equal_the_release(shared_data, device):
    episode = np.load(shared_data / "reference/seg_nn_episode.npz")
    method = SegNNMethod(SegNNEncoder(frequencies=episode["v"], device=device))
    classes = episode["support_mask"] * np.array([[1], [2]])
    head = method.fit(list(map(Block, episode["support_xyz"], episode["support_rgb"], classes)), 3)
    scores = method.predict_scores(head, list(map(Block, episode["query_xyz"], episode["query_rgb"])))
    assert np.mean(np.argmax(scores, 2) == episode["scores"].argmax(2)) >= 0.995


@pytest.mark.parametrize("device", DEVICES)
def test_seg_nn_classes_equal_the_literal_form(device):
    support, queries = make_blocks(200, 151), make_blocks(180)
    method = SegNNMethod(SegNNEncoder(device=device))
    expected = literal.predict_seg_nn_episode(support, queries, torch.tensor(method.encoder.get_frequencies()))[0]
    actual = method.predict_scores(method.fit(support, 2), queries)[0].argmax(1)
    assert set(actual) == {0, 1}
    assert np.mean(actual == expected.numpy()) > 0.99


def test_prototype_memory_has_a_prototype_for_each_class_of_each_example():
    first, second = make_blocks(60, 50)
    method = PrototypeMemoryMethod(PointNNEncoder(width=12))
    head = method.fit([first, second._replace(classes=second.classes * 3 - 1)], 3)
    assert head.class_masks.argmax(1).tolist() == [0, 1, 2]
    assert head.to_arrays().keys() == {"prototypes", "owners"}
    assert method.predict_scores(head, []) == []


@pytest.mark.parametrize("device", DEVICES)
def test_projected_features_equal_the_product_with_the_dense_ones(device):
    blocks, encoder = make_blocks(60, 33), SegNNEncoder(width=12, device=device)
    matrix = np.random.default_rng(0).standard_normal((encoder.output_width, 5), np.float32)
    for block, actual in zip(blocks, project_block_features(encoder, blocks, matrix), strict=True):
        np.testing.assert_allclose(actual, encoder.encode(block.xyz, block.rgb) @ matrix, atol=2e-3)


def test_blocks_with_and_without_color_are_refused_together():
    first, second = make_blocks(20, 20)
    with pytest.raises(FewpointError, match="rgb: expected colors in all"):
        SegNNMethod().fit([first, second._replace(rgb=None)], 2)
