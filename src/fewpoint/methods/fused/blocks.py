"""The default method for the blocks of an episode: a density ratio over supervoxels, plus the votes of forests.

Class 0 is the background, which is open: a query has things that no support block shows, and one class's support may
have another class among its background. Forests cannot express either, and kernel densities can. The forests in turn
find which features tell this episode's classes apart.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fewpoint.classifiers.blocks import Block, make_class_masks
from fewpoint.core.linalg import compute_squared_distances
from fewpoint.core.parallel import parallel_map
from fewpoint.core.records import ArrayRecord, NamedArrays, add_prefix, select_prefix
from fewpoint.features.block_supervoxels import BlockSupervoxels, extract_supervoxels, make_weighted_averages
from fewpoint.methods.fused.block_forests import BlockForests

SQUARED_DISTANCE_OFFSET = 0.21  # flattens the kernel's peak, so that no single near match decides
BACKGROUND_SHARE_OFFSET = 0.05  # of a block: a smaller background than this is a poor sample, and weighs less
VOTE_OFFSET = 0.05
PEAK_SHARPNESS = 1.5  # of the soft maximum over a query
LOGIT_SCALE = 2
MIN_DENSITY = 1e-12


@dataclass(frozen=True, kw_only=True)
class FusedBlockConfig:
    """The defaults lie midway between the settings that are best on each fold's classes (see `ablation_tables`)."""

    # Of the distances within each of FeatureGroups: height, orientation, column, depth, extent, color, texture.
    group_weights: tuple[float, ...] = (0.42, 0.25, 0.74, 0.8, 0.43, 0.19, 0.4)

    # A class's rival density is that of the background in its own blocks, plus these.
    other_class_weight: float = 0.05
    other_background_weight: float = 0.09  # it may hold the class, unlabelled
    density_floor: float = 0.001  # stands for all that the support does not show

    # A class's logit, against the background's 0.
    class_exponent: float = 1.57
    rival_exponent: float = 1.37
    vote_exponent: float = 0.75
    bias: float = 1.4

    # Of SupervoxelPairs in smoothing: distance, plane distance, color distance, squared sine.
    smoothing_weights: tuple[float, ...] = (1.2, 10.0, 3.4, 0.43)

    # Some supports resemble a whole query, and others no part of it. So a logit is lowered by these shares of its
    # class's peak in the query, and of the highest peak of another class.
    own_peak_weight: float = 0.43
    other_peak_weight: float = 0.22


@dataclass(frozen=True)
class SupportDensities(ArrayRecord):
    """The support's supervoxels as the kernel's centers, and their weights for each class but the background."""

    features: np.ndarray  # (supervoxel_count, feature_count)
    class_weights: np.ndarray  # (supervoxel_count, class_count - 1)
    rival_weights: np.ndarray  # (supervoxel_count, class_count - 1)


@dataclass(frozen=True)
class FusedBlockHead(ArrayRecord):
    densities: SupportDensities
    forests: BlockForests

    def to_arrays(self) -> NamedArrays:
        return self.densities.to_arrays() | add_prefix("forests", self.forests.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FusedBlockHead":
        return cls(SupportDensities.from_arrays(arrays), BlockForests.from_arrays(select_prefix("forests", arrays)))


@dataclass(frozen=True)
class FusedBlockMethod:
    seed: int = 0
    config: FusedBlockConfig = field(default_factory=FusedBlockConfig)

    head_type = FusedBlockHead

    def fit(self, blocks: Sequence[Block], class_count: int) -> FusedBlockHead:
        return FusedBlockHead(
            self._fit_densities(blocks, class_count), BlockForests.fit(blocks, class_count, self.seed)
        )

    def predict_scores(self, head: FusedBlockHead, blocks: Sequence[Block]) -> list[np.ndarray]:
        return parallel_map(lambda block: self._predict_block(head, block), blocks)

    def _fit_densities(self, blocks: Sequence[Block], class_count: int) -> SupportDensities:
        def measure_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
            """Return the features, and the (supervoxel_count, class_count) shares of the block's points."""
            supervoxels = extract_supervoxels(block.xyz, block.rgb)
            class_shares = supervoxels.average_points(make_class_masks(block, class_count).T)
            return np.hstack(supervoxels.features), class_shares * supervoxels.shares[:, None]

        features, block_shares = zip(*parallel_map(measure_block, blocks), strict=True)
        class_weights = np.concatenate(block_shares)[:, 1:]
        class_weights /= np.maximum(class_weights.sum(0), MIN_DENSITY)
        # For each class, the background of the blocks that have it.
        background_weights = np.concatenate([shares[:, :1] * shares[:, 1:].any(0) for shares in block_shares])
        background_weights /= background_weights.sum(0) + BACKGROUND_SHARE_OFFSET
        other_weights = (
            self.config.other_class_weight * class_weights + self.config.other_background_weight * background_weights
        )
        rival_weights = background_weights + other_weights.sum(1, keepdims=True) - other_weights
        return SupportDensities(np.concatenate(features), class_weights, rival_weights)

    def _predict_block(self, head: FusedBlockHead, block: Block) -> np.ndarray:
        config = self.config
        supervoxels = extract_supervoxels(block.xyz, block.rgb)
        log_votes = np.log(supervoxels.average_points(head.forests.predict_votes(block)) + VOTE_OFFSET)
        logits = self._compute_log_ratios(head.densities, supervoxels) + config.bias
        logits += config.vote_exponent * (log_votes[:, 1:] - log_votes[:, :1])
        costs = np.tensordot(np.array(config.smoothing_weights, np.float32), supervoxels.pairs, 1)
        logits = make_weighted_averages(costs, supervoxels.shares) @ logits
        logits -= self._compute_peak_offsets(logits, supervoxels.shares)
        return np.insert(LOGIT_SCALE * logits, 0, 0, 1)[supervoxels.supervoxel_index]

    def _compute_log_ratios(self, support: SupportDensities, query: BlockSupervoxels) -> np.ndarray:
        """Return (supervoxel_count, class_count - 1). Summing over groups keeps any one from deciding."""
        config = self.config
        group_starts = np.cumsum([group.shape[1] for group in query.features[:-1]])
        groups = zip(config.group_weights, query.features, np.split(support.features, group_starts, 1), strict=True)
        distances = [
            weight * np.sqrt(compute_squared_distances(query_rows, support_rows) + SQUARED_DISTANCE_OFFSET)
            for weight, query_rows, support_rows in groups
        ]
        kernel = np.exp(-np.sum(distances, 0))
        log_densities = np.log(kernel @ support.class_weights + MIN_DENSITY)
        log_rival_densities = np.log(kernel @ support.rival_weights + config.density_floor)
        return config.class_exponent * log_densities - config.rival_exponent * log_rival_densities

    def _compute_peak_offsets(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return the (class_count - 1,) amounts by which to lower one query's logits."""
        peaks = np.logaddexp.reduce(PEAK_SHARPNESS * logits + np.log(shares)[:, None]) / PEAK_SHARPNESS
        other_peaks = [max(np.delete(peaks, index), default=0) for index in range(len(peaks))]
        return self.config.own_peak_weight * peaks + self.config.other_peak_weight * np.array(other_peaks)
