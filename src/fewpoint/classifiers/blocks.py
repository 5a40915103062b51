"""Blocks of points, and the protocol of the methods that label them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from fewpoint.core.records import ArrayRecord

Head = TypeVar("Head", bound=ArrayRecord)


class Block(NamedTuple):
    """A few thousand points: a part of a scene, or a whole shape."""

    xyz: np.ndarray  # (point_count, 3), in meters or in block widths
    rgb: np.ndarray | None = None  # (point_count, 3), in 0..1
    classes: np.ndarray | None = None  # (point_count,) class indices from 0, and -1 for unlabelled


class BlockMethod(Protocol[Head]):
    """Labels blocks from labelled ones. What it learns from them is its head, which a model stores."""

    @property
    def head_type(self) -> type[Head]: ...

    def fit(self, blocks: Sequence[Block], class_count: int) -> Head:
        """Return a head from labelled blocks."""

    def predict_scores(self, head: Head, blocks: Sequence[Block]) -> list[np.ndarray]:
        """Return (point_count, class_count) log-scores for each block, independent of the other blocks."""


class BatchedBlockMethod(ABC, Generic[Head]):
    """Base of the BlockMethods that encode the blocks of several episodes in one batch, so as to fill a GPU.

    An episode is a list of labelled support blocks, which give one head, and a list of query blocks to label with it.
    """

    @abstractmethod
    def fit_episodes(self, supports: Sequence[Sequence[Block]], class_count: int) -> list[Head]:
        """Return the head of each episode."""

    @abstractmethod
    def predict_episodes(self, heads: Sequence[Head], queries: Sequence[Sequence[Block]]) -> list[list[np.ndarray]]:
        """Return the scores of each query block of each episode, under that episode's head."""

    def fit(self, blocks: Sequence[Block], class_count: int) -> Head:
        return self.fit_episodes([blocks], class_count)[0]

    def predict_scores(self, head: Head, blocks: Sequence[Block]) -> list[np.ndarray]:
        return self.predict_episodes([head], [blocks])[0] if blocks else []


def predict_episode_scores(
    method: BlockMethod[Head], supports: Sequence[Sequence[Block]], queries: Sequence[Sequence[Block]], class_count: int
) -> list[list[np.ndarray]]:
    """Return the (point_count, class_count) scores of each query block of each episode."""
    if isinstance(method, BatchedBlockMethod):
        return method.predict_episodes(method.fit_episodes(supports, class_count), queries)
    return [
        method.predict_scores(method.fit(support, class_count), blocks)
        for support, blocks in zip(supports, queries, strict=True)
    ]


def get_classes(block: Block) -> np.ndarray:
    """Return the classes of a block that must be labelled."""
    assert block.classes is not None
    return block.classes


def make_class_masks(block: Block, class_count: int) -> np.ndarray:
    """Return a (class_count, point_count) float32 array that is 1 where the point has the class."""
    return np.asarray(block.classes == np.arange(class_count)[:, None], np.float32)
