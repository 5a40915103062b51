import numpy as np
import pytest
import torch

from fewpoint.classifiers.blocks import Block
from fewpoint.networks.correction import _compute_margins, _compute_upper_quantile
from fewpoint.networks.seg_pn import SegPNConfig


def test_untrained_correction_predicts_the_classes_of_seg_nn():
    rng = np.random.default_rng(0)
    support, query = (Block(*rng.random((2, 90, 3), np.float32), np.arange(90) % 3) for _ in range(2))
    network = SegPNConfig(encoder={"width": 12}).create_network("cpu").eval()
    head = network.fit([support], 3)
    assert head.to_arrays().keys() == {"prototypes", "mean", "spread"}
    (expected,) = network.seg_nn.predict_scores(head, [query])
    np.testing.assert_allclose(network.last.bias.item(), network.predict_scores(head, [query])[0].max(1), atol=1e-6)
    assert np.array_equal(network.predict_scores(head, [query])[0].argmax(1), expected.argmax(1))


@pytest.mark.parametrize("quantile", [0.9, 0.95])
def test_quantile_equals_numpy_and_ignores_padding(quantile):
    point_counts = [101, 1, 2, 21, 64]
    values = np.random.default_rng(0).standard_normal((len(point_counts), 101, 3, 2), np.float32)
    actual = _compute_upper_quantile(torch.tensor(values), torch.tensor(point_counts), quantile)
    expected = [np.quantile(rows[:count], quantile, axis=0) for rows, count in zip(values, point_counts, strict=True)]
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-6)


def test_margin_is_over_the_best_other_class():
    similarities = torch.tensor([[5.0, 3.0, 1.0], [2.0, 2.0, 0.0]])
    assert _compute_margins(similarities[None, ..., None])[0, ..., 0].tolist() == [[2, -2, -4], [0, 0, -2]]
