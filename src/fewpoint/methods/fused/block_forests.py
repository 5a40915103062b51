"""Forests for the blocks of an episode, with the features and smoothing that the default method has for scans.

A block is one meter wide, so the coarse scales would describe only how it was cut. Heights within the block replace
them. Support and query are different objects in different rooms, so splits are chosen almost at random, which keeps
any one feature from deciding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewpoint.classifiers.blocks import Block
from fewpoint.classifiers.forest import Forest
from fewpoint.classifiers.smoothing import smooth_scores
from fewpoint.core.parallel import parallel_map
from fewpoint.core.records import ArrayRecord, NamedArrays, add_prefix, select_prefix
from fewpoint.features.multiscale import COLUMNS, MultiscaleFeatures
from fewpoint.geometry.graph import NeighborGraph
from fewpoint.geometry.hashing import hash_positions, sample_per_class
from fewpoint.geometry.normalization import shift_to_origin
from fewpoint.geometry.voxel_grid import VoxelGrid
from fewpoint.scans.chunk import ATTRIBUTE_GROUPS, COLOR
from fewpoint.scans.tile import COLOR_COLUMNS, POINT_COLUMN_COUNT, XYZ_COLUMNS, encode_colors
from fewpoint.scans.tiling import GRID_OFFSET

EXAMPLES_PER_CLASS = 500
TREE_COUNT = 48
SPLIT_CANDIDATE_COUNT = 2
FEATURE_NOISE = 0.15  # in standard deviations of each column
HEIGHT_REPEATS = 5  # heights are tried this many times as often as other features
_HEIGHT_COLUMNS = [len(COLUMNS) + offset for offset in range(3)]
_HEIGHT_STEPS_PER_METER = 64
_NOISE_ROW_COUNT = 251


class ForestView(NamedTuple):
    """The input of one forest of the ensemble."""

    voxel_size: float  # meters
    max_scale: int
    uses_color: bool


VIEWS = (ForestView(0.04, 1, True), ForestView(0.06, 0, False))


@dataclass(frozen=True)
class ViewHead:
    forest: Forest
    class_ranks: np.ndarray  # the forest's index of each class


@dataclass(frozen=True)
class BlockForests(ArrayRecord):
    """A forest for each of VIEWS, since their errors differ."""

    views: tuple[ViewHead, ...]

    def to_arrays(self) -> NamedArrays:
        arrays: NamedArrays = {}
        for index, view in enumerate(self.views):
            arrays |= add_prefix(str(index), view.forest.to_arrays() | {"ranks": view.class_ranks})
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "BlockForests":
        views = (select_prefix(str(index), arrays) for index in range(sum(key.endswith(".ranks") for key in arrays)))
        return cls(tuple(ViewHead(Forest.from_arrays(view), view["ranks"]) for view in views))

    @classmethod
    def fit(cls, blocks: Sequence[Block], class_count: int, seed: int) -> "BlockForests":
        return cls(tuple(parallel_map(lambda view: _fit_view(view, blocks, class_count, seed), VIEWS)))

    def predict_votes(self, block: Block) -> np.ndarray:
        """Return (point_count, class_count) shares of the votes."""
        votes = np.sum([_predict_view(*pair, block) for pair in zip(VIEWS, self.views, strict=True)], 0)
        return votes / votes.sum(1, keepdims=True)


class _BlockFeatures(NamedTuple):
    voxels: VoxelGrid
    multiscale: MultiscaleFeatures
    quantized_features: np.ndarray  # (voxel_count, len(COLUMNS) + 3)


def _extract_features(view: ForestView, block: Block) -> _BlockFeatures:
    points = np.zeros((len(block.xyz), POINT_COLUMN_COUNT), np.float32)
    points[:, XYZ_COLUMNS] = shift_to_origin(block.xyz) / view.voxel_size + GRID_OFFSET
    if block.rgb is not None:
        points[:, COLOR_COLUMNS] = encode_colors(block.rgb)
    voxels = VoxelGrid.from_points(points)
    multiscale = MultiscaleFeatures(voxels)
    z = (voxels.means[:, 2] - GRID_OFFSET) * view.voxel_size
    heights = [z * _HEIGHT_STEPS_PER_METER, (z.max() - z) * _HEIGHT_STEPS_PER_METER, z / max(z.max(), 1e-6) * 255]
    rows = np.hstack(
        [multiscale.extract_rows(np.arange(len(z))), np.column_stack(heights).clip(0, 255).astype(np.uint8)]
    )
    return _BlockFeatures(voxels, multiscale, rows)


def _fit_view(view: ForestView, blocks: Sequence[Block], class_count: int, seed: int) -> ViewHead:
    block_features = parallel_map(lambda block: _extract_features(view, block), blocks)
    rows = np.concatenate([features.quantized_features[features.voxels.voxel_index] for features in block_features])
    classes = np.concatenate([block.classes for block in blocks])
    # Examples, noise and the classes' order follow from positions, so that the order of shots and ways has no effect.
    priorities = hash_positions(np.concatenate([np.insert(block.xyz * 1e6, 3, seed, 1) for block in blocks]))
    selected = sample_per_class(classes, priorities, EXAMPLES_PER_CLASS)
    selected = selected[classes[selected] >= 0]
    class_priorities = [priorities[classes == index].min(initial=2**32 - 1) for index in range(class_count)]
    class_ranks = np.argsort(np.argsort(class_priorities))

    std = rows[np.argsort(priorities)[:EXAMPLES_PER_CLASS]].std(0, dtype=np.float32)
    noise = np.random.default_rng(seed).standard_normal((_NOISE_ROW_COUNT, len(std)), np.float32) * std * FEATURE_NOISE
    noisy_rows = (
        (rows[selected] + np.round(noise)[priorities[selected] % _NOISE_ROW_COUNT]).clip(0, 255).astype(np.uint8)
    )

    excluded_groups = ATTRIBUTE_GROUPS - {COLOR} if view.uses_color else ATTRIBUTE_GROUPS
    columns = [
        index
        for index, (group, _, scale) in enumerate(COLUMNS)
        if group not in excluded_groups and scale <= view.max_scale
    ]
    forest = Forest.fit(
        noisy_rows,
        class_ranks[classes[selected]],
        class_count,
        np.array(columns + _HEIGHT_COLUMNS * HEIGHT_REPEATS),
        tree_count=TREE_COUNT,
        candidate_count=SPLIT_CANDIDATE_COUNT,
        seed=seed,
    )
    return ViewHead(forest, class_ranks)


def _predict_view(view: ForestView, head: ViewHead, block: Block) -> np.ndarray:
    voxels, multiscale, rows = _extract_features(view, block)
    graph = NeighborGraph(voxels.means, multiscale.normals, multiscale.neighbor_indices)
    return smooth_scores(graph, head.forest.predict_scores(rows))[voxels.voxel_index][:, head.class_ranks]
