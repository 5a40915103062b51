"""Fill-in for a scan whose labels keep changing. Its features are extracted once."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.parallel import parallel_map
from fewpoint.features.registry import get_default_schema
from fewpoint.features.tile_features import load_tile_extractors
from fewpoint.geometry.hashing import hash_positions, sample_per_class
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.methods.fused.head import FusedHead, predict_block_scores
from fewpoint.methods.fused.method import FillInMethod, TransferMethod
from fewpoint.methods.fused.patches import prioritize_key_examples
from fewpoint.methods.fused.supervoxels import SupervoxelBlock, Supervoxels, build_supervoxels
from fewpoint.scans.chunk import TERRAIN
from fewpoint.scans.resolution import choose_resolution
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TileRunner
from fewpoint.terrain.frame import estimate_terrain_frame

TARGET_SUPERVOXEL_COUNT = 1_000_000
SUGGESTION_SUPERVOXEL_COUNT = 400_000  # suggestions need no exact class boundaries
SAMPLE_COUNT = 20_000
MAX_EXAMPLES_PER_CLASS = 1000  # fewer than a batch run keeps, since the user waits for each fit
FEATURE_SPREAD_OFFSET = 8  # quantization steps; keeps nearly constant columns from dominating
_MIN_SCORE = np.float32(1e-12)


class KnownClasses(NamedTuple):
    class_labels: np.ndarray  # (class_count,) the distinct labels, ascending
    classes: np.ndarray  # (supervoxel_count,) int32 indices into `class_labels`; -1 where there is no label


@dataclass(frozen=True)
class InteractiveSegmenter:
    method: FillInMethod
    attribute_groups: frozenset[str]
    supervoxels: Supervoxels
    is_cancelled: Callable[[], bool] | None = (
        None  # polled before each block; if true, a prediction raises CancelledError
    )

    @classmethod
    def from_scan(
        cls,
        scan: Scan,
        resolution: float | None = None,
        seed: int = 0,
        runner: TileRunner | None = None,
        report_progress: Callable[[float], None] | None = None,
        supervoxel_count: int = TARGET_SUPERVOXEL_COUNT,
    ) -> "InteractiveSegmenter":
        if not scan.statistics.point_count:
            with error_context(scan.name):
                raise FewpointError("expected at least 1 point with a position, got 0.")
        attribute_groups = scan.statistics.attribute_groups
        example_scale = choose_resolution([scan], resolution)
        voxel_size = example_scale.resolution
        if ground := estimate_terrain_frame(scan, voxel_size, example_scale):
            attribute_groups |= {TERRAIN}
        transfer = TransferMethod(load_tile_extractors(get_default_schema("fused", "scans")), FusedConfig(seed=seed))
        with (runner or TileRunner()).open_tiles(scan, voxel_size, attribute_groups, ground) as tiles:
            method = transfer.for_fill_in(tiles.body_bounds)
            return cls(method, attribute_groups, build_supervoxels(tiles, method, supervoxel_count, report_progress))

    @classmethod
    def from_cloud(cls, cloud: PointCloud, resolution: float | None = None, seed: int = 0) -> "InteractiveSegmenter":
        return cls.from_scan(
            Scan(replace(cloud, labels=None)), resolution, seed, supervoxel_count=SUGGESTION_SUPERVOXEL_COUNT
        )

    @cached_property
    def priorities(self) -> np.ndarray:
        """The (supervoxel_count,) uint32 sampling priorities, which do not depend on the order of the points."""
        return hash_positions(np.floor(self.supervoxels.xyz))

    @cached_property
    def sample_indices(self) -> np.ndarray:
        """A uniform sample of the supervoxels, of which every prefix is uniform too."""
        return np.argsort(self.priorities)[:SAMPLE_COUNT]

    @cached_property
    def sample_features(self) -> np.ndarray:
        return self.supervoxels.get_features(self.sample_indices)

    @cached_property
    def _feature_spreads(self) -> np.ndarray:
        return self.sample_features.std(axis=0, dtype=np.float32) + FEATURE_SPREAD_OFFSET

    def get_standardized_features(self, supervoxel_indices: np.ndarray, columns: list[int]) -> np.ndarray:
        """Return (n, len(columns)) float32 features in which distances are comparable between columns."""
        return self.supervoxels.get_features(supervoxel_indices)[:, columns] / self._feature_spreads[columns]

    def find_known_classes(self, point_indices: np.ndarray, labels: np.ndarray) -> KnownClasses:
        """Give each supervoxel the most frequent of the non-negative `labels` of its points in `point_indices`."""
        supervoxel_indices = self.supervoxels.point_supervoxels[point_indices]
        label_range = int(labels.max(initial=0)) + 1
        is_usable = supervoxel_indices >= 0
        keys = supervoxel_indices[is_usable].astype(np.int64) * label_range + labels[is_usable]
        keys, counts = np.unique(keys, return_counts=True)
        supervoxel_indices, labels = np.divmod(keys[np.argsort(-counts, kind="stable")], label_range)
        supervoxel_indices, majority_rows = np.unique(supervoxel_indices, return_index=True)
        classes = np.full(len(self.supervoxels), -1, np.int32)
        class_labels, classes[supervoxel_indices] = np.unique(labels[majority_rows], return_inverse=True)
        return KnownClasses(class_labels, classes)

    def predict_probabilities(self, known: KnownClasses) -> np.ndarray:
        """Return (supervoxel_count, class_count) probabilities, learned from the known classes."""
        class_count = len(known.class_labels)
        if class_count < 2:
            return np.ones((len(self.supervoxels), class_count), np.float32)
        sample_count = min(self.method.config.max_examples_per_class, len(self.sample_indices))
        unlabelled = ExampleSet(
            self.sample_features[:sample_count],
            np.full(sample_count, -1, np.int32),
            self.priorities[self.sample_indices[:sample_count]],
        )
        examples = ExampleSet.concatenate([self._sample_examples(known.classes), unlabelled])
        return self.apply_head(
            self.method.fit(examples, class_count, self.attribute_groups), known.classes, class_count
        )

    def _sample_examples(self, known_classes: np.ndarray) -> ExampleSet:
        supervoxels, labelled = self.supervoxels, np.flatnonzero(known_classes >= 0)
        priorities = prioritize_key_examples(
            supervoxels.xyz[labelled] / supervoxels.group_size**0.5,
            known_classes[labelled],
            self.priorities[labelled],
            lambda rows: supervoxels.get_features(labelled[rows]),
            self.method.config,
        )
        rows = sample_per_class(known_classes[labelled], priorities, MAX_EXAMPLES_PER_CLASS)
        return ExampleSet(supervoxels.get_features(labelled[rows]), known_classes[labelled[rows]], priorities[rows])

    def apply_head(self, head: FusedHead, known_classes: np.ndarray, class_count: int) -> np.ndarray:
        """Return the (supervoxel_count, class_count) smoothed probabilities that `head` gives."""
        probabilities = np.empty((len(self.supervoxels), class_count), np.float32)

        def predict_block(block: SupervoxelBlock) -> None:
            if self.is_cancelled and self.is_cancelled():
                raise CancelledError
            scores = _MIN_SCORE + predict_block_scores(
                head, block.quantized_features, block.graph, known_classes[block.rows], self.method.config
            )
            # A product with ones is several times faster than a sum over a short axis.
            probabilities[block.rows] = scores / (scores @ np.ones((class_count, 1), np.float32))

        # The largest blocks go first, so that the threads finish together.
        parallel_map(predict_block, sorted(self.supervoxels.blocks, key=lambda block: -len(block.quantized_features)))
        return probabilities
