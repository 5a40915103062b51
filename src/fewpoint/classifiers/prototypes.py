"""Classification of points by the cosine between their features and class prototypes, as in Seg-NN and Point-NN.

Features stay on the encoder's device, and only prototypes and scores return to the host.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType

import numpy as np

from fewpoint.backends.protocol import DeviceArray, PointFeatures
from fewpoint.classifiers.block_batches import (
    download_point_values,
    flatten_episodes,
    make_episode_indices,
    make_episode_slices,
    stack_padded,
    upload_blocks,
    upload_class_masks,
)
from fewpoint.classifiers.blocks import BatchedBlockMethod, Block, Head
from fewpoint.core.linalg import compute_row_norms
from fewpoint.core.records import ArrayRecord
from fewpoint.features.encoders.base import Encoder
from fewpoint.features.encoders.point_nn import PointNNEncoder
from fewpoint.features.encoders.seg_nn import SegNNEncoder
from fewpoint.geometry.normalization import normalize_to_unit_box, shift_to_origin

# Seg-NN encodes each block twice. The clouds of a batch alternate between these passes.
UNIT_BOX_PASS, METRIC_PASS = 0, 1
PASS_COUNT = 2

MIN_NORM = 1e-12
MIN_SCORE_SUM = 1e-300  # keeps the logarithm finite for a class whose every match underflows
BYTES_PER_MATCH = 32  # for the float32 and float64 temporaries of one point and one prototype


def compute_feature_norms(encoder: Encoder, features: PointFeatures) -> DeviceArray:
    """Return the (B, N, 1) lengths of the rows, bounded away from 0."""
    return encoder.backend.array_module.sqrt(features.compute_squared_norms()).clip(MIN_NORM)


class PrototypeMethod(BatchedBlockMethod[Head]):
    """A head depends only on the sums of each class's features, so episodes can share the encoding of a block.

    These steps take host arrays. `fit_episodes` and `predict_episodes` give the same results on the device.
    """

    encoder: Encoder
    unit_sum_passes: tuple[int, ...] = ()  # the passes whose features are made unit length before they are summed

    @abstractmethod
    def make_passes(self, blocks: Sequence[Block]) -> list[Block]:
        """Return the clouds to encode: the normalized forms of each block in turn."""

    @abstractmethod
    def create_head(self, class_sums: np.ndarray) -> Head:
        """class_sums: (block_count, pass_count, class_count, output_width), and 0 where a block lacks the class."""

    @abstractmethod
    def score_features(self, head: Head, unit_features: np.ndarray) -> np.ndarray:
        """Map (pass_count, point_count, output_width) unit-length features to (point_count, class_count) scores."""


@dataclass(frozen=True)
class SegNNHead(ArrayRecord):
    prototypes: np.ndarray  # (PASS_COUNT, class_count, output_width), of unit length


@dataclass
class SegNNMethod(PrototypeMethod[SegNNHead]):
    """One prototype for each class and pass. A score is the sum over the passes of exp(-gamma * (1 - cosine))."""

    encoder: SegNNEncoder = field(default_factory=SegNNEncoder)
    gamma: float = 100.0

    head_type = SegNNHead
    unit_sum_passes = (UNIT_BOX_PASS,)  # as in the release

    def make_passes(self, blocks: Sequence[Block]) -> list[Block]:
        """Return each block with its axes scaled to 0..1, and then at its true size."""
        return [
            block._replace(xyz=normalize(block.xyz))
            for block in blocks
            for normalize in (normalize_to_unit_box, shift_to_origin)
        ]

    def create_head(self, class_sums: np.ndarray) -> SegNNHead:
        total = class_sums.sum(0, np.float64)
        return SegNNHead((total / compute_row_norms(total)).astype(np.float32))

    def score_features(self, head: SegNNHead, unit_features: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.gamma * (unit_features @ head.prototypes.mT - 1))

    def fit_episodes(self, supports: Sequence[Sequence[Block]], class_count: int) -> list[SegNNHead]:
        backend = self.encoder.backend
        passes = self.make_passes(flatten_episodes(supports))
        class_masks = upload_class_masks(backend, passes, class_count)
        pass_indices = np.arange(len(passes))[:, None, None] % PASS_COUNT
        is_unit_sum = backend.to_device(np.isin(pass_indices, self.unit_sum_passes))

        def sum_classes(features: PointFeatures, cloud_slice: slice) -> DeviceArray:
            norms = compute_feature_norms(self.encoder, features).mT
            divisors = backend.array_module.where(is_unit_sum[cloud_slice], norms, 1)
            return features.sum_rows(class_masks[cloud_slice, :, : features.point_count] / divisors)

        sums = backend.to_numpy(self.encoder.map_features(sum_classes, upload_blocks(backend, passes)))
        block_sums = sums.reshape(-1, PASS_COUNT, *sums.shape[1:])
        return [self.create_head(block_sums[block_slice]) for block_slice in make_episode_slices(supports)]

    def predict_episodes(
        self, heads: Sequence[SegNNHead], queries: Sequence[Sequence[Block]]
    ) -> list[list[np.ndarray]]:
        def compute_logits(features: PointFeatures, prototypes: DeviceArray) -> DeviceArray:
            cosines = features.compute_dot_products(prototypes) / compute_feature_norms(self.encoder, features)
            return self.gamma * (cosines - 1)

        backend = self.encoder.backend
        # The sum is taken in log space, because the exponentials underflow.
        scores = backend.array_module.logaddexp(*self.map_passes(compute_logits, heads, queries))
        block_scores = download_point_values(backend, scores, flatten_episodes(queries))
        return [block_scores[block_slice] for block_slice in make_episode_slices(queries)]

    def map_passes(
        self,
        function: Callable[[PointFeatures, DeviceArray], DeviceArray],
        heads: Sequence[SegNNHead],
        queries: Sequence[Sequence[Block]],
    ) -> tuple[DeviceArray, DeviceArray]:
        """Apply function(features, their (B, class_count, output_width) prototypes) to the query blocks of episodes.

        Return its (block_count, N, ...) outputs for the unit box pass and for the metric pass, on the device.
        """
        backend = self.encoder.backend
        prototypes = backend.to_device(np.concatenate([head.prototypes for head in heads]))
        first_rows = PASS_COUNT * make_episode_indices(queries)
        prototype_rows = backend.to_device((first_rows[:, None] + np.arange(PASS_COUNT)).ravel())
        outputs = self.encoder.map_features(
            lambda features, cloud_slice: function(features, prototypes[prototype_rows[cloud_slice]]),
            upload_blocks(backend, self.make_passes(flatten_episodes(queries))),
        )
        return outputs[UNIT_BOX_PASS::PASS_COUNT], outputs[METRIC_PASS::PASS_COUNT]


@dataclass(frozen=True)
class PrototypeMemoryHead(ArrayRecord):
    prototypes: np.ndarray  # (prototype_count, output_width), of unit length
    class_masks: np.ndarray = field(metadata={"key": "owners"})  # (prototype_count, class_count) bool


@dataclass
class PrototypeMemoryMethod(PrototypeMethod[PrototypeMemoryHead]):
    """Point-NN's head: one prototype for each class of each example.

    A class's score is the sum over its prototypes of exp(-gamma * (1 - cosine)).
    """

    encoder: Encoder = field(default_factory=PointNNEncoder)
    normalize: Callable[[np.ndarray], np.ndarray] = normalize_to_unit_box
    gamma: float = 300.0

    head_type = PrototypeMemoryHead

    def make_passes(self, blocks: Sequence[Block]) -> list[Block]:
        return [block._replace(xyz=self.normalize(block.xyz)) for block in blocks]

    def create_head(self, class_sums: np.ndarray) -> PrototypeMemoryHead:
        sums = class_sums[:, 0]  # the only pass
        block_indices, classes = np.nonzero(sums.any(2))
        present_sums = sums[block_indices, classes]
        one_hot_classes = classes[:, None] == np.arange(sums.shape[1])
        return PrototypeMemoryHead(present_sums / compute_row_norms(present_sums), one_hot_classes)

    def score_features(self, head: PrototypeMemoryHead, unit_features: np.ndarray) -> np.ndarray:
        return self._sum_matches(np, unit_features[0] @ head.prototypes.T, head.class_masks)

    def fit_episodes(self, supports: Sequence[Sequence[Block]], class_count: int) -> list[PrototypeMemoryHead]:
        backend = self.encoder.backend
        blocks = flatten_episodes(supports)
        class_masks = upload_class_masks(backend, blocks, class_count)

        def sum_classes(features: PointFeatures, cloud_slice: slice) -> DeviceArray:
            return features.sum_rows(class_masks[cloud_slice, :, : features.point_count])

        clouds = upload_blocks(backend, self.make_passes(blocks))
        sums = backend.to_numpy(self.encoder.map_features(sum_classes, clouds))
        return [self.create_head(sums[block_slice, None]) for block_slice in make_episode_slices(supports)]

    def predict_episodes(
        self, heads: Sequence[PrototypeMemoryHead], queries: Sequence[Sequence[Block]]
    ) -> list[list[np.ndarray]]:
        backend = self.encoder.backend
        # Heads with fewer prototypes are padded with ones that belong to no class.
        prototypes = backend.to_device(stack_padded([head.prototypes for head in heads]))
        class_masks = backend.to_device(stack_padded([head.class_masks for head in heads], np.float64))
        head_indices = backend.to_device(make_episode_indices(queries))

        def compute_scores(features: PointFeatures, cloud_slice: slice) -> DeviceArray:
            # A single head can be large, so it is broadcast and not copied for each cloud.
            rows = head_indices[cloud_slice] if len(heads) > 1 else slice(None)
            cosines = features.compute_dot_products(prototypes[rows]) / compute_feature_norms(self.encoder, features)
            return self._sum_matches(backend.array_module, cosines, class_masks[rows])

        blocks = flatten_episodes(queries)
        clouds = upload_blocks(backend, self.make_passes(blocks))
        scores = self.encoder.map_features(compute_scores, clouds, BYTES_PER_MATCH * prototypes.shape[1])
        block_scores = download_point_values(backend, scores, blocks)
        return [block_scores[block_slice] for block_slice in make_episode_slices(queries)]

    def _sum_matches(self, array_module: ModuleType, cosines: DeviceArray, class_masks: DeviceArray) -> DeviceArray:
        """Map (..., point_count, prototype_count) cosines to (..., point_count, class_count) log-scores."""
        logits = array_module.asarray(self.gamma * (cosines - 1), dtype=array_module.float64)
        maxima = array_module.amax(logits, axis=-1, keepdims=True)
        scores = maxima + array_module.log(array_module.exp(logits - maxima) @ class_masks + MIN_SCORE_SUM)
        return array_module.asarray(scores, dtype=array_module.float32)
