"""Predictions for a labelled scan in which no voxel's own label, nor that of its neighbors, has a vote.

The scan is cut into small cells, and each is classified by a forest that was fitted to other cells. An object that
is wrongly labelled as a whole spans several cells, and would vouch for itself. So a first pass holds out whole
objects, and drops the examples that it clearly refutes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewpoint.classifiers.forest import Forest
from fewpoint.classifiers.smoothing import smooth_scores
from fewpoint.core.parallel import parallel_map
from fewpoint.core.records import ArrayRecord
from fewpoint.features.tile_features import TileFeatures
from fewpoint.geometry.graph import find_components
from fewpoint.geometry.hashing import hash_positions, sample_per_class
from fewpoint.methods.fused.examples import ExampleSet, LabelledPoints, get_grid_positions
from fewpoint.methods.fused.head import build_block_graph, select_columns
from fewpoint.methods.fused.method import TransferMethod
from fewpoint.quality.cross_validation import find_confined_classes, fit_fold_forests, predict_held_out
from fewpoint.scans.tile import Tile

FOLD_COUNT = 4
CELL_WIDTH = 16  # voxels
MAX_EXAMPLES_PER_CLASS = 1000
# A connected run of one label is held out as a whole up to this many voxels, and this share of its class.
MAX_OBJECT_SIZE, MAX_OBJECT_SHARE = 3000, 0.2
REFUTING_RATIO = 10  # of the votes for the best class to those for the label
MAX_REFUTED_SHARE = 0.5  # a class that would lose more is merely hard to recognize, and loses none
_MAX_COMPONENT_KEY = 255


@dataclass(frozen=True)
class GroupedExamples(ArrayRecord):
    """The arrays of an ExampleSet, and two (example_count,) uint32 hashes."""

    quantized_features: np.ndarray
    classes: np.ndarray
    priorities: np.ndarray
    cells: np.ndarray
    objects: np.ndarray  # the cell's hash where the object is large

    def to_example_set(self) -> ExampleSet:
        return ExampleSet(self.quantized_features, self.classes, self.priorities)


@dataclass(frozen=True)
class HeldOutHead(ArrayRecord):
    forests: list[Forest]
    is_checkable: np.ndarray  # (class_count,) False for a class that lies in a single fold


@dataclass(frozen=True)
class HeldOutMethod:
    """The steps of a ScanMethod, over the features and the smoothing of the default one. Its head is never stored."""

    base: TransferMethod

    def extract_features(self, tile: Tile) -> TileFeatures:
        return self.base.extract_features(tile)

    def sample_training_data(self, features: TileFeatures, point_classes: np.ndarray) -> GroupedExamples:
        tile = features.tile
        points = LabelledPoints.from_tile(tile, point_classes).sample(MAX_EXAMPLES_PER_CLASS, 0, self.base.config.seed)
        voxel_indices = tile.voxels.voxel_index[points.indices]
        cells = _hash_cells(tile, voxel_indices)

        voxel_classes = tile.to_voxel_classes(point_classes)
        keys = np.where(voxel_classes < 0, 0, voxel_classes % _MAX_COMPONENT_KEY + 1).astype(np.uint8)
        components = find_components(features.multiscale.neighbor_indices, keys)
        _, first_voxels, inverse, sizes = np.unique(
            components, return_index=True, return_inverse=True, return_counts=True
        )
        objects = inverse[voxel_indices]
        class_sizes = np.bincount(voxel_classes[voxel_classes >= 0])[voxel_classes[voxel_indices]]
        is_small = sizes[objects] < np.minimum(MAX_OBJECT_SIZE, MAX_OBJECT_SHARE * class_sizes)
        object_hashes = np.where(is_small, tile.hash_voxels(first_voxels[objects]), cells)
        rows = features.extract_rows(voxel_indices)
        return GroupedExamples(rows, points.classes, points.voxel_hashes, cells, object_hashes)

    def merge_training_data(self, parts: Sequence[GroupedExamples]) -> GroupedExamples:
        merged = GroupedExamples.concatenate(parts)
        return merged.select_rows(sample_per_class(merged.classes, merged.priorities, MAX_EXAMPLES_PER_CLASS))

    def fit(self, examples: GroupedExamples, class_count: int, attribute_groups: frozenset[str]) -> HeldOutHead:
        config = self.base.config
        columns = select_columns(self.base.columns, attribute_groups, config)

        def fit_forests(examples: GroupedExamples, folds: np.ndarray) -> list[Forest]:
            return fit_fold_forests(examples.to_example_set(), folds, FOLD_COUNT, class_count, columns, config)

        object_folds = examples.objects % FOLD_COUNT
        votes = predict_held_out(fit_forests(examples, object_folds), examples.quantized_features, object_folds)
        examples = examples.select_rows(~_find_refuted(examples, votes))
        cell_folds = examples.cells % FOLD_COUNT
        is_checkable = ~find_confined_classes(examples.classes, cell_folds, class_count)
        return HeldOutHead(fit_forests(examples, cell_folds), is_checkable)

    def predict_scores(self, features: TileFeatures, head: HeldOutHead) -> np.ndarray:
        """Return (voxel_count, class_count) non-negative scores, valid outside the halo."""
        tile, config = features.tile, self.base.config
        scores = np.zeros((len(tile.voxels), len(head.is_checkable)), np.float32)

        def predict_block(block: slice) -> None:
            voxel_indices = np.arange(block.start, block.stop)
            folds = _hash_cells(tile, voxel_indices) % FOLD_COUNT
            votes = predict_held_out(head.forests, features.extract_rows(voxel_indices), folds)
            scores[block] = smooth_scores(build_block_graph(features, block, config), np.sqrt(votes)) ** 2

        parallel_map(predict_block, sorted(tile.get_core_blocks(), key=lambda block: block.start - block.stop))
        return scores


def _hash_cells(tile: Tile, voxel_indices: np.ndarray) -> np.ndarray:
    return hash_positions(get_grid_positions(tile, voxel_indices) // CELL_WIDTH)


def _find_refuted(examples: GroupedExamples, votes: np.ndarray) -> np.ndarray:
    """Return a mask of the examples whose object's (example_count, class_count) held-out `votes` refute its label."""
    classes = examples.classes
    groups = np.unique(examples.objects.astype(np.int64) * votes.shape[1] + classes, return_inverse=True)[1]
    group_votes = np.zeros((groups.max() + 1, votes.shape[1]))
    np.add.at(group_votes, groups, np.sqrt(votes))
    is_refuted = REFUTING_RATIO * group_votes[groups, classes] ** 2 < group_votes.max(axis=1)[groups] ** 2
    return is_refuted & (np.bincount(classes, is_refuted) <= MAX_REFUTED_SHARE * np.bincount(classes))[classes]
