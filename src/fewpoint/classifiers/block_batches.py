"""Conversion between lists of blocks on the host and padded batches on a device."""

from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

import numpy as np

from fewpoint.backends.dense_features import make_consecutive_slices
from fewpoint.backends.protocol import Backend, CloudBatch, DeviceArray
from fewpoint.classifiers.blocks import Block, make_class_masks
from fewpoint.core.errors import FewpointError
from fewpoint.features.encoders.base import Encoder
from fewpoint.features.encoders.inputs import check_finite

Item = TypeVar("Item")


def stack_padded(arrays: Sequence[np.ndarray], dtype: type = np.float32) -> np.ndarray:
    """Stack arrays whose first axes differ in length, with zeros after the shorter ones."""
    stacked: np.ndarray = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), dtype)
    for index, array in enumerate(arrays):
        stacked[index, : len(array)] = array
    return stacked


def upload_blocks(backend: Backend, blocks: Sequence[Block]) -> CloudBatch:
    xyz = stack_padded([block.xyz for block in blocks])
    check_finite("xyz", xyz)
    colors = [block.rgb for block in blocks if block.rgb is not None]
    if 0 < len(colors) < len(blocks):
        raise FewpointError(f"rgb: expected colors in all of {len(blocks)} blocks or in none, got {len(colors)}.")
    return CloudBatch(
        backend.to_device(xyz),
        backend.to_device(stack_padded(colors)) if colors else None,
        backend.to_device(np.array([len(block.xyz) for block in blocks], np.int32)),
    )


def upload_class_masks(backend: Backend, blocks: Sequence[Block], class_count: int) -> DeviceArray:
    """Return (B, class_count, N) masks, which are 0 for padding."""
    masks = stack_padded([make_class_masks(block, class_count).T for block in blocks])
    return backend.to_device(np.ascontiguousarray(masks.mT))


def download_point_values(backend: Backend, values: DeviceArray, blocks: Sequence[Block]) -> list[np.ndarray]:
    """Return each block's rows of a (B, N, ...) array, without the padding."""
    return [rows[: len(block.xyz)] for rows, block in zip(backend.to_numpy(values), blocks, strict=True)]


def project_block_features(encoder: Encoder, blocks: Sequence[Block], matrix: np.ndarray) -> list[np.ndarray]:
    """Return each block's (point_count, k) features times an (output_width, k) float32 `matrix`."""
    backend = encoder.backend
    vectors = backend.to_device(matrix.T[None])
    products = encoder.map_features(
        lambda features, _: features.compute_dot_products(vectors), upload_blocks(backend, blocks)
    )
    return download_point_values(backend, products, blocks)


def flatten_episodes(episodes: Sequence[Sequence[Item]]) -> list[Item]:
    return list(chain.from_iterable(episodes))


def make_episode_indices(episodes: Sequence[Sequence[Block]]) -> np.ndarray:
    """Return the index of the episode of each block."""
    return np.repeat(np.arange(len(episodes)), [len(blocks) for blocks in episodes])


def make_episode_slices(episodes: Sequence[Sequence[Block]]) -> list[slice]:
    """Return the slice of the flattened blocks that each episode has."""
    return make_consecutive_slices([len(blocks) for blocks in episodes])
