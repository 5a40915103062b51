"""Conversion between named tensors and the named NumPy arrays that archives store."""

from collections.abc import Mapping

import torch

from fewpoint.core.records import NamedArrays

NamedTensors = dict[str, torch.Tensor]


def to_arrays(tensors: Mapping[str, torch.Tensor]) -> NamedArrays:
    """Return copies, which later training steps do not change."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: NamedArrays, device: torch.device | None = None) -> NamedTensors:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}
