import numpy as np
import pytest
import torch

from fewpoint.benchmarks import literal
from fewpoint.classifiers.block_batches import project_block_features
from fewpoint.classifiers.blocks import Block
from fewpoint.classifiers.paper_forms import PAPER_FORMS, create_seg_nn_encoder

XYZ, RGB = np.random.default_rng(0).random((2, 100, 3), np.float32)
WIDTH = 12


def embed(values, width):
    """Equation 1."""
    angles = 2 * torch.pi * values[..., None] * 30 ** (torch.arange(1, width // 6 + 1) / (width // 6))
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


def encode_literally(xyz, rgb, frequencies):
    """Equations 2 to 4."""
    levels = [literal.Level(xyz, embed(xyz, WIDTH) + embed(rgb, WIDTH))]
    for width in (2 * WIDTH, 4 * WIDTH, 8 * WIDTH):
        xyz, features = levels[-1]
        centers, neighbors, _, _ = literal.group_points(levels[-1], 16)
        edges = torch.cat([features[centers, None].expand_as(features[neighbors]), features[neighbors]], 2)
        edges += embed(xyz[neighbors] - xyz[centers, None], width) + embed(rgb[neighbors], width)
        filters = torch.cos(2 * torch.pi * frequencies[:width, None] * torch.arange(1, width + 1))
        levels.append(literal.Level(xyz[centers], (edges @ filters.T).amax(1)))
        rgb = rgb[centers]
    return literal.upsample_levels(levels, 16, standardize=False).numpy()


@pytest.mark.parametrize("device", ["cpu", "cuda" if torch.cuda.is_available() else "torch"])
def test_paper_form_equals_the_equations_in_a_padded_batch(device):
    encoder = create_seg_nn_encoder(PAPER_FORMS, width=WIDTH, device=device)
    blocks = [Block(XYZ, RGB), Block(XYZ[:40], RGB[:40])]
    outputs = project_block_features(encoder, blocks, np.eye(encoder.output_width, dtype=np.float32))
    for block, actual in zip(blocks, outputs, strict=True):
        expected = encode_literally(*map(torch.tensor, (block.xyz, block.rgb, encoder.get_frequencies())))
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())
