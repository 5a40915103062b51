import numpy as np
import pytest
import torch

from fewpoint.backends.selection import get_backend
from fewpoint.classifiers.blocks import Block
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.geometry.normalization import normalize_to_unit_ball
from fewpoint.networks.meta_3dseg import Meta3DSeg, Meta3DSegHead
from fewpoint.networks.pointnet import compute_activations, compute_statistics

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("preset", ["small", "medium"])
def test_shapes_of_a_batch_do_not_affect_each_other(preset, monkeypatch):
    monkeypatch.setattr("fewpoint.networks.meta_3dseg.MIN_TUNING_STEP_COUNT", 2)
    rng = np.random.default_rng(0)
    blocks = [Block(rng.random((count, 3), np.float32), None, np.arange(count) % 2) for count in (50, 31, 64)]
    network = Meta3DSeg("D", preset, training_part_count=2).to(DEVICE).eval()
    head = Meta3DSegHead.from_arrays(network.fit(blocks[:1], 2).to_arrays())
    expected = [network.predict_scores(head, [block])[0] for block in blocks]
    monkeypatch.setattr(get_backend(DEVICE), "get_batch_size", lambda _: len(blocks))
    np.testing.assert_allclose(
        np.concatenate(network.predict_scores(head, blocks)), np.concatenate(expected), atol=1e-3
    )


def test_fused_batch_normalization_equals_the_explicit_statistics():
    weights = dict(Meta3DSeg("A", "small", training_part_count=2).learner)
    xyz = torch.rand(3, 40, 3)
    expected = compute_activations(weights, xyz, compute_statistics(weights, xyz)).features
    torch.testing.assert_close(compute_activations(weights, xyz).features, expected, atol=1e-3, rtol=1e-3)


def test_augmented_fine_tuning_generalizes_from_one_example(monkeypatch):
    monkeypatch.setattr("fewpoint.networks.meta_3dseg.MIN_TUNING_STEP_COUNT", 20)
    example, query = (
        Block(normalize_to_unit_ball(shape.xyz), None, shape.labels - 1) for shape in map(generate_stool, (1, 2))
    )
    torch.manual_seed(0)
    network = Meta3DSeg("A", "medium", training_part_count=2).eval()
    (scores,) = network.predict_scores(network.fit([example], example.classes.max() + 1), [query])
    assert np.mean(scores.argmax(1) == query.classes) > 0.85
