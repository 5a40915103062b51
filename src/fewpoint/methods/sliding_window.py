"""A block method on whole scans: overlapping vertical windows of voxels serve as its blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fewpoint.classifiers.blocks import Block, BlockMethod
from fewpoint.core.linalg import softmax
from fewpoint.core.parallel import make_slices
from fewpoint.core.records import ArrayRecord
from fewpoint.geometry.hashing import hash_positions, sample_per_class
from fewpoint.geometry.neighbors import interpolate_values
from fewpoint.scans.chunk import COLOR
from fewpoint.scans.tile import COLOR_COLUMNS, XYZ_COLUMNS, Tile, decode_colors

WINDOW_WIDTH = 48  # voxels
WINDOW_STRIDE = 32
BLOCK_POINT_COUNT = 2048
MAX_WINDOWS_PER_CLASS = 32  # in a model
_GUARANTEED_VOXELS_PER_CLASS = 8  # in a thinned window, so that no click is lost
_WINDOWS_PER_BATCH = 256
_PADDING_CLASS = -2
_STORED_COLUMN_COUNT = COLOR_COLUMNS.stop


class Window(NamedTuple):
    center: np.ndarray  # (2,) local x and y
    voxel_indices: np.ndarray  # in a pseudo-random order, so that a prefix is a uniform sample


@dataclass(frozen=True)
class WindowExamples(ArrayRecord):
    points: np.ndarray = field(metadata={"key": "rows"})  # (window_count, BLOCK_POINT_COUNT, 6) position and color
    classes: np.ndarray  # (window_count, BLOCK_POINT_COUNT)
    priorities: np.ndarray = field(metadata={"key": "draws"})  # (window_count,) uint32; the lowest are kept


def cut_windows(tile: Tile) -> list[Window]:
    """Return the windows that contain a voxel outside the halo. A voxel lies in up to 2 × 2 windows."""
    xyz = tile.voxels.means[:, XYZ_COLUMNS]
    overlap = (WINDOW_WIDTH - WINDOW_STRIDE) / 2
    first_cells = np.floor((xyz[:, :2] - overlap) / WINDOW_STRIDE).astype(np.int64)
    last_cells = np.floor((xyz[:, :2] + overlap) / WINDOW_STRIDE).astype(np.int64)
    steps = ((0, 0), (0, 1), (1, 0), (1, 1))
    members = [np.flatnonzero((last_cells - first_cells >= step).all(1)) for step in steps]
    cells = np.concatenate([first_cells[indices] + step for indices, step in zip(members, steps, strict=True)])
    voxel_indices = np.concatenate(members)
    order = np.lexsort([tile.hash_voxels()[voxel_indices], *cells.T])
    starts = np.flatnonzero(np.diff(cells[order], axis=0, prepend=np.nan).any(1))
    centers = (cells[order[starts]] + 0.5) * WINDOW_STRIDE
    in_core = tile.is_in_core(xyz)
    windows = map(Window, centers, np.split(voxel_indices[order], starts[1:]))
    return [window for window in windows if in_core[window.voxel_indices].any()]


def make_block(points: np.ndarray, attribute_groups: frozenset[str], classes: np.ndarray | None = None) -> Block:
    """Return rows in the layout of `Tile.points` as a block whose unit of length is the window width."""
    rgb = decode_colors(points[:, COLOR_COLUMNS]) if COLOR in attribute_groups else None
    return Block(points[:, XYZ_COLUMNS] / WINDOW_WIDTH, rgb, classes)


@dataclass(frozen=True)
class SlidingWindowMethod:
    block_method: BlockMethod

    examples_type = WindowExamples

    @property
    def head_type(self) -> type[ArrayRecord]:
        return self.block_method.head_type

    def for_fill_in(self, bounds: np.ndarray) -> "SlidingWindowMethod":
        return self

    def adapt_groups(self, attribute_groups: frozenset[str], spacing_ratio: float) -> frozenset[str]:
        return attribute_groups

    def extract_features(self, tile: Tile) -> Tile:
        return tile

    def sample_training_data(self, tile: Tile, point_classes: np.ndarray) -> WindowExamples:
        voxel_classes = tile.to_voxel_classes(point_classes)
        windows = [window for window in cut_windows(tile) if voxel_classes[window.voxel_indices].max() >= 0]
        points = np.zeros((len(windows), BLOCK_POINT_COUNT, _STORED_COLUMN_COUNT), np.float32)
        classes = np.full((len(windows), BLOCK_POINT_COUNT), _PADDING_CLASS, np.int32)
        for index, window in enumerate(windows):
            selected = window.voxel_indices[_thin_window(voxel_classes[window.voxel_indices])]
            points[index, : len(selected)] = tile.voxels.means[selected, :_STORED_COLUMN_COUNT]
            points[index, : len(selected), :2] -= window.center
            classes[index, : len(selected)] = voxel_classes[selected]
        priorities = hash_positions(np.array([window.center for window in windows]) + tile.origin[:2])
        return self.merge_training_data([WindowExamples(points, classes, priorities)])

    def merge_training_data(self, parts: Sequence[WindowExamples]) -> WindowExamples:
        merged = WindowExamples.concatenate(parts)
        window_classes = [np.unique(classes[classes >= 0]) for classes in merged.classes]
        window_indices = np.repeat(np.arange(len(window_classes)), list(map(len, window_classes)))
        selected = sample_per_class(
            np.concatenate(window_classes), merged.priorities[window_indices], MAX_WINDOWS_PER_CLASS
        )
        return merged.select_rows(np.unique(window_indices[selected]))

    def fit(self, examples: WindowExamples, class_count: int, attribute_groups: frozenset[str]) -> ArrayRecord:
        blocks = [
            make_block(points[classes != _PADDING_CLASS], attribute_groups, classes[classes != _PADDING_CLASS])
            for points, classes in zip(examples.points, examples.classes, strict=True)
        ]
        return self.block_method.fit(blocks, class_count)

    def predict_scores(
        self, tile: Tile, head: ArrayRecord, class_count: int, attribute_groups: frozenset[str], _: np.ndarray | None
    ) -> np.ndarray:
        means, windows = tile.voxels.means, cut_windows(tile)
        scores = np.zeros((len(means), class_count), np.float32)
        for batch in make_slices(len(windows), _WINDOWS_PER_BATCH):
            blocks = [make_block(means[indices[:BLOCK_POINT_COUNT]], attribute_groups) for _, indices in windows[batch]]
            all_logits = self.block_method.predict_scores(head, blocks)
            for window, logits in zip(windows[batch], all_logits, strict=True):
                scores[window.voxel_indices] += _weight_window_scores(window, means, softmax(logits))
        return scores


def _thin_window(classes: np.ndarray) -> np.ndarray:
    """Return the indices of at most BLOCK_POINT_COUNT of a window's voxels, with a few of every class among them."""
    labelled = np.flatnonzero(classes >= 0)
    guaranteed = labelled[sample_per_class(classes[labelled], labelled.astype(np.uint32), _GUARANTEED_VOXELS_PER_CLASS)]
    guaranteed = guaranteed[: BLOCK_POINT_COUNT // 2]
    others = np.setdiff1d(np.arange(len(classes)), guaranteed)
    return np.union1d(guaranteed, others[: BLOCK_POINT_COUNT - len(guaranteed)])


def _weight_window_scores(window: Window, voxel_means: np.ndarray, block_scores: np.ndarray) -> np.ndarray:
    """Return scores for all the window's voxels from those of its block, fading towards the window's border."""
    xyz = voxel_means[window.voxel_indices, XYZ_COLUMNS]
    scores = block_scores
    if len(xyz) > BLOCK_POINT_COUNT:
        remaining = interpolate_values(xyz[:BLOCK_POINT_COUNT], block_scores, xyz[BLOCK_POINT_COUNT:])
        scores = np.concatenate([block_scores, remaining])
    return scores * (WINDOW_WIDTH / 2 + 1 - np.abs(xyz[:, :2] - window.center)).prod(1, keepdims=True)
