"""Seg-PN as the paper defines it: a projection of the encoder's features, and QUEST to adjust the prototypes.

The released QUEST mixes the queries of a batch, and so learns that query k holds class k. Here one query is
correlated with one support cloud at a time, as in the paper's equations.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewpoint.backends.dense_features import DenseFeatures
from fewpoint.backends.protocol import DeviceArray, PointFeatures
from fewpoint.classifiers.block_batches import flatten_episodes, make_episode_slices, upload_blocks, upload_class_masks
from fewpoint.classifiers.blocks import BatchedBlockMethod, Block
from fewpoint.classifiers.prototypes import compute_feature_norms
from fewpoint.core.parallel import make_slices
from fewpoint.core.records import ArrayRecord
from fewpoint.features.encoders.base import Encoder
from fewpoint.geometry.normalization import normalize_to_unit_box

HIDDEN_WIDTH = 196
WIDTH = 128
POOLED_POINT_COUNT = 2048
STATISTIC_COUNT = 72
COSINE_SHARPNESS = 10  # the paper's gamma of 1000 saturates the softmax in training; it changes no prediction
MIN_BATCH_SIZE = 16  # blocks encoded in one call, so that the CPU's threads have a block each


@dataclass(frozen=True)
class QuestHead(ArrayRecord):
    prototypes: np.ndarray  # (class_count, WIDTH)
    statistics: np.ndarray  # (support_count, STATISTIC_COUNT, WIDTH)
    has_class: np.ndarray = field(metadata={"key": "holds"})  # (support_count, class_count), 0 or 1


class SupportSummary(NamedTuple):
    """The arrays of a QuestHead, as tensors that can carry gradients."""

    prototypes: Tensor
    statistics: Tensor
    has_class: Tensor


class QueryPrototypes(NamedTuple):
    features: np.ndarray  # (point_count, WIDTH), of the query
    original: np.ndarray  # (class_count, WIDTH)
    adjusted: np.ndarray  # (class_count, WIDTH)


class Quest(nn.Module, BatchedBlockMethod[QuestHead]):
    """The names of the layers are keys in stored weights.

    terms: "both", "self", "cross", "none", "linear" for a plain projection in place of QUEST, or "paper" for both
    terms as equations 8 to 11 have them, without the release's further layers.
    pooling_size: the number of consecutive points that one maximum covers.
    """

    head_type = QuestHead

    def __init__(self, encoder: Encoder, terms: str = "both", pooling_size: int = 32) -> None:
        super().__init__()
        self.encoder = encoder
        self.terms = terms
        self.pooling_size = pooling_size
        layers: list[nn.Module] = [nn.BatchNorm1d(encoder.output_width), nn.ReLU()]
        for input_width, output_width in pairwise((encoder.output_width, HIDDEN_WIDTH, WIDTH)):
            layers += [nn.Linear(input_width, output_width), nn.BatchNorm1d(output_width), nn.ReLU()]
        self.project = nn.Sequential(*layers)
        self.summarise = nn.Linear(POOLED_POINT_COUNT // pooling_size, STATISTIC_COUNT, bias=False)
        self.prototype_map = nn.Linear(WIDTH, WIDTH)
        self.gate = nn.Linear(WIDTH, 1, bias=False)
        self.mix = nn.Linear(WIDTH, WIDTH, bias=False)
        self.norm = nn.LayerNorm(WIDTH)
        # Batch normalization or the softmax cancels these biases, so their gradients are rounding errors. Adam would
        # scale those up to full steps, and a run would then depend on the thread count.
        for layer in (*(layer for layer in layers if isinstance(layer, nn.Linear)), self.norm):
            layer.bias.requires_grad_(False)

    def encode_blocks(self, blocks: Sequence[Block]) -> list[Tensor]:
        """Return the encoder's (point_count, output_width) features of each block, at unit length, on the device."""

        def normalize_features(features: PointFeatures, _: slice) -> DeviceArray:
            dense = features.to_dense()  # the batch normalization that follows is not linear
            dense /= compute_feature_norms(self.encoder, DenseFeatures(dense, self.encoder.backend.array_module))
            return dense

        normalized_blocks = [block._replace(xyz=normalize_to_unit_box(block.xyz)) for block in blocks]
        padded = self.encoder.map_features(normalize_features, upload_blocks(self.encoder.backend, normalized_blocks))
        return [rows[: len(block.xyz)] for rows, block in zip(torch.as_tensor(padded), blocks, strict=True)]

    def forward(self, encoded: Sequence[Tensor], support: Sequence[Block], class_count: int) -> Tensor:
        """Return the (query point count, class_count) logits of a training episode.

        encoded: `encode_blocks` of the support blocks and then of the queries. Batch normalization sees all of them.
        """
        features = self._project(encoded)
        summary = self._summarize_support(features[: len(support)], support, class_count)
        return torch.cat([self._compute_logits(summary, query) for query in features[len(support) :]])

    @torch.no_grad()
    def fit_episodes(self, supports: Sequence[Sequence[Block]], class_count: int) -> list[QuestHead]:
        features = self._iter_features(flatten_episodes(supports))
        summaries = (
            self._summarize_support(list(islice(features, len(blocks))), blocks, class_count) for blocks in supports
        )
        return [QuestHead(*(values.cpu().numpy() for values in summary)) for summary in summaries]

    @torch.no_grad()
    def predict_episodes(
        self, heads: Sequence[QuestHead], queries: Sequence[Sequence[Block]]
    ) -> list[list[np.ndarray]]:
        features = self._iter_features(flatten_episodes(queries))
        logits = []
        for head, blocks in zip(heads, queries, strict=True):
            summary = SupportSummary(
                *map(self.mix.weight.new_tensor, (head.prototypes, head.statistics, head.has_class))
            )
            logits += [self._compute_logits(summary, query) for query in islice(features, len(blocks))]
        block_scores = np.split(
            torch.cat(logits).cpu().numpy(), np.cumsum([len(rows) for rows in logits[:-1]], dtype=int)
        )
        return [block_scores[block_slice] for block_slice in make_episode_slices(queries)]

    @torch.no_grad()
    def compute_query_prototypes(self, support: Sequence[Block], query: Block, class_count: int) -> QueryPrototypes:
        *support_features, query_features = self._iter_features([*support, query])
        summary = self._summarize_support(support_features, support, class_count)
        tensors = query_features, summary.prototypes, self._adjust_prototypes(summary, query_features)
        return QueryPrototypes(*(values.cpu().numpy() for values in tensors))

    def get_batch_size(self) -> int:
        """Return the number of blocks whose encoded features fit the device, with two further copies."""
        return self.encoder.backend.get_batch_size(2 * self.encoder.estimate_memory(POOLED_POINT_COUNT))

    def _iter_features(self, blocks: Sequence[Block]) -> Iterator[Tensor]:
        """Yield each block's (point_count, WIDTH) projected features."""
        for batch in make_slices(len(blocks), max(MIN_BATCH_SIZE, self.get_batch_size())):
            yield from self._project(self.encode_blocks(blocks[batch]))

    def _project(self, encoded: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.project(torch.cat(list(encoded))).split([len(rows) for rows in encoded])

    def _compute_statistics(self, features: Tensor) -> Tensor:
        """Return (STATISTIC_COUNT, WIDTH). The points of a smaller cloud are repeated."""
        window_count = POOLED_POINT_COUNT // self.pooling_size
        period = min(window_count, math.lcm(len(features), self.pooling_size) // self.pooling_size)  # in windows
        windows = _repeat_rows(features, period * self.pooling_size).view(period, self.pooling_size, WIDTH)
        maxima = _repeat_rows(windows.amax(1), window_count)
        return self.summarise(maxima.T).T

    def _summarize_support(
        self, features: Sequence[Tensor], blocks: Sequence[Block], class_count: int
    ) -> SupportSummary:
        class_masks = torch.as_tensor(upload_class_masks(self.encoder.backend, blocks, class_count))
        sums = torch.stack([masks[:, : len(rows)] @ rows for masks, rows in zip(class_masks, features, strict=True)])
        means = sums / class_masks.sum(2, keepdim=True).clamp(min=1)
        return SupportSummary(
            prototypes=functional.normalize(means.sum(0)),
            statistics=torch.stack([self._compute_statistics(rows) for rows in features]),
            has_class=class_masks.amax(2),
        )

    def _compute_logits(self, support: SupportSummary, query: Tensor) -> Tensor:
        """Return (point_count, class_count) logits for a query's (point_count, WIDTH) features."""
        prototypes = self._adjust_prototypes(support, query)
        if self.terms == "paper":
            return COSINE_SHARPNESS * functional.normalize(query) @ functional.normalize(prototypes).T
        return query @ prototypes.T

    def _adjust_prototypes(self, support: SupportSummary, query: Tensor) -> Tensor:
        """Return the (class_count, WIDTH) prototypes for one query."""
        if self.terms == "none":
            return support.prototypes
        if self.terms == "linear":
            return self.norm(self.prototype_map(support.prototypes))
        apply_terms = self._apply_paper_terms if self.terms == "paper" else self._apply_released_terms
        # A prototype is adjusted against each support cloud that has its class, and the results are averaged.
        adjusted = apply_terms(support, self._compute_statistics(query)) * support.has_class[..., None]
        return adjusted.sum(0) / support.has_class.sum(0).clamp(min=1)[:, None]

    def _apply_released_terms(self, support: SupportSummary, query_statistics: Tensor) -> Tensor:
        """Return (support_count, class_count, WIDTH) prototypes."""
        mapped_prototypes = self.prototype_map(support.prototypes)
        adjustments = mapped_prototypes.new_zeros(len(support.statistics), *mapped_prototypes.shape)
        if self.terms != "cross":
            gates = self._project_gram_differences(support.statistics, query_statistics)
            adjustments = adjustments + torch.sigmoid(gates / WIDTH**0.5) * mapped_prototypes
        if self.terms != "self":
            attention = torch.softmax(query_statistics.T @ support.statistics / WIDTH**0.5, -1)
            adjustments = adjustments + mapped_prototypes @ attention.mT
        return self.norm(support.prototypes + self.mix(adjustments))

    def _apply_paper_terms(self, support: SupportSummary, query_statistics: Tensor) -> Tensor:
        """Return (support_count, class_count, WIDTH) prototypes."""
        gates = self._project_gram_differences(support.statistics, query_statistics)
        attention = torch.softmax(query_statistics.T @ support.statistics, -1)
        return support.prototypes * (1 + gates) + support.prototypes @ attention.mT

    def _project_gram_differences(self, support_statistics: Tensor, query_statistics: Tensor) -> Tensor:
        """Return the (support_count, 1, WIDTH) gate of G_query - G_support, without forming the Gram matrices."""
        return self.gate(query_statistics).T @ query_statistics - self.gate(support_statistics).mT @ support_statistics


def _repeat_rows(rows: Tensor, row_count: int) -> Tensor:
    """Return the first `row_count` rows of the endless repetition of `rows`."""
    return (rows if len(rows) >= row_count else rows.repeat(math.ceil(row_count / len(rows)), 1))[:row_count]
