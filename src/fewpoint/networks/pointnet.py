"""A PointNet for part segmentation, as functions of its weights, so that a meta learner can change them for each task.

Layer i of the stack `name` has the weights `{name}{i}`, `{name}{i}_gain` and `{name}{i}_shift`, and the batch
normalization statistics `{name}{i}_mean` and `{name}{i}_scale`. These names are keys in stored weights and models.
"""

from collections.abc import Mapping, Sequence
from itertools import count, pairwise, takewhile
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fewpoint.networks.state import NamedTensors

BATCH_NORM_EPSILON = 1e-5


class Descriptors(NamedTuple):
    local: Tensor  # (B, N, C + 3): each point's embedding and position
    pooled: Tensor  # (B, 1, C): the maximum of the embeddings over the shape


class Activations(NamedTuple):
    features: Tensor  # (B, N, C): the input of the last layer
    descriptors: Descriptors


def initialize_layers(name: str, input_width: int, widths: Sequence[int]) -> NamedTensors:
    weights = {}
    for index, (fan_in, fan_out) in enumerate(pairwise((input_width, *widths))):
        weights[f"{name}{index}"] = torch.randn(fan_in, fan_out) / fan_in**0.5
        weights[f"{name}{index}_gain"] = torch.ones(fan_out)
        weights[f"{name}{index}_shift"] = torch.zeros(fan_out)
    return weights


def apply_layers(
    name: str,
    weights: Mapping[str, Tensor],
    values: Tensor,
    pooled: Tensor | None = None,
    statistics: NamedTensors | None = None,
) -> Tensor:
    """Apply linear layers with batch normalization and ReLU to (B, N, C) `values`.

    pooled: (B, 1, C'), further inputs of the first layer. They are projected once for a shape, and not for each point.
    statistics: of batch normalization. Those that it lacks are computed from `values`, and added to it. If None, they
    are computed and not kept, which is faster.
    """
    for layer in takewhile(weights.__contains__, (f"{name}{index}" for index in count())):
        matrix, gain, shift = weights[layer], weights[f"{layer}_gain"], weights[f"{layer}_shift"]
        width = values.shape[2]
        if pooled is not None and len(matrix) > width:
            values = (values @ matrix[:width]).add_(pooled @ matrix[width:])
        else:
            values = values @ matrix
        if statistics is None:
            # Unlike the function of torch.nn, this one also takes a batch of a single point.
            rows = torch.batch_norm(values.flatten(0, 1), gain, shift, None, None, True, 0, BATCH_NORM_EPSILON, False)
            values = rows.relu_().view_as(values)
            continue
        if f"{layer}_mean" not in statistics:
            mean = statistics[f"{layer}_mean"] = values.mean((0, 1))
            statistics[f"{layer}_scale"] = ((values - mean).square().mean((0, 1)) + BATCH_NORM_EPSILON).rsqrt()
        gain = gain * statistics[f"{layer}_scale"]
        values = torch.addcmul(shift - statistics[f"{layer}_mean"] * gain, values, gain).relu_()
    return values


def compute_activations(
    weights: Mapping[str, Tensor], xyz: Tensor, statistics: NamedTensors | None = None
) -> Activations:
    """Run all layers but the last on (B, N, 3) shapes. Given the support's `statistics`, no query affects another."""
    embeddings = apply_layers("embed", weights, xyz, statistics=statistics)
    # The backward pass of `max` scatters to its indices, where that of `amax` compares all points again.
    descriptors = Descriptors(torch.cat([embeddings, xyz], 2), embeddings.max(1, keepdim=True).values)
    return Activations(apply_layers("predict", weights, *descriptors, statistics=statistics), descriptors)


def compute_statistics(weights: Mapping[str, Tensor], xyz: Tensor) -> NamedTensors:
    """Return the batch normalization statistics of (B, N, 3) shapes."""
    statistics: NamedTensors = {}
    compute_activations(weights, xyz, statistics)
    return statistics


def compute_part_logits(weights: Mapping[str, Tensor], xyz: Tensor, statistics: NamedTensors | None = None) -> Tensor:
    """Return (B, N, part_count) logits."""
    return compute_activations(weights, xyz, statistics).features @ weights["last"] + weights["last_shift"]


def compute_point_losses(logits: Tensor, parts: Tensor) -> Tensor:
    """Return the (B × N,) cross entropies, which are 0 where the part is -1."""
    return functional.cross_entropy(logits.flatten(0, 1), parts.flatten(), ignore_index=-1, reduction="none")
