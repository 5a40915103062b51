"""The training data of the default method, sampled from labelled tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewpoint.core.records import ArrayRecord
from fewpoint.features.tile_features import TileFeatures
from fewpoint.geometry.hashing import hash_positions, sample_per_class
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.scans.tile import XYZ_COLUMNS, Tile

_TIE_BREAK_WEIGHTS = (0.5, 0.3, 0.19)  # of a point's offset in its voxel; they sum to less than 1
_VIEWS_PER_SEED = 8
_MAX_GRID_POSITION = 1 << 29


@dataclass(frozen=True)
class ExampleSet(ArrayRecord):
    quantized_features: np.ndarray = field(metadata={"key": "codes"})  # (example_count, column_count) uint8
    classes: np.ndarray  # (example_count,) indices from 0; -1 for a sample of the unlabelled voxels
    priorities: np.ndarray = field(metadata={"key": "draws"})  # (example_count,) uint32; the lowest are kept
    positions: np.ndarray | None = None  # (example_count, 3) int32 in their scan's voxel grid, for spatial folds


@dataclass(frozen=True)
class LabelledPoints:
    """One point for each class in each voxel, chosen by its position and never by its index."""

    indices: np.ndarray  # in the tile
    classes: np.ndarray
    voxel_hashes: np.ndarray

    @classmethod
    def from_tile(cls, tile: Tile, point_classes: np.ndarray) -> "LabelledPoints":
        indices = np.flatnonzero(point_classes >= 0)
        keys = tile.voxels.voxel_index[indices].astype(np.int64) * (point_classes.max() + 1) + point_classes[indices]
        order = np.argsort(keys + (tile.points[indices, XYZ_COLUMNS] % 1) @ _TIE_BREAK_WEIGHTS)
        indices = indices[order[np.flatnonzero(np.diff(keys[order], prepend=-1))]]
        return cls(indices, point_classes[indices], tile.hash_voxels(tile.voxels.voxel_index[indices]))

    def compute_priorities(self, view_index: int, seed: int) -> np.ndarray:
        salts = np.full(len(self.indices), view_index + _VIEWS_PER_SEED * seed)
        return hash_positions(np.column_stack([self.voxel_hashes, salts]))

    def sample(self, count_per_class: int, view_index: int, seed: int) -> "LabelledPoints":
        """Return an independent sample for each view. Its hashes are its priorities."""
        priorities = self.compute_priorities(view_index, seed)
        selected = sample_per_class(self.classes, priorities, count_per_class)
        return LabelledPoints(self.indices[selected], self.classes[selected], priorities[selected])


def extract_examples(features: TileFeatures, points: LabelledPoints) -> ExampleSet:
    voxel_indices = features.tile.voxels.voxel_index[points.indices]
    positions = get_grid_positions(features.tile, voxel_indices)
    return ExampleSet(features.extract_rows(voxel_indices), points.classes, points.voxel_hashes, positions)


def get_grid_positions(tile: Tile, voxel_indices: np.ndarray) -> np.ndarray:
    """Return the (n, 3) int32 positions of these voxels in their scan's grid. Those of far strays are clipped."""
    positions = np.floor(tile.voxels.means[voxel_indices, XYZ_COLUMNS]) + tile.origin
    return positions.clip(-_MAX_GRID_POSITION, _MAX_GRID_POSITION).astype(np.int32)


def sample_unlabelled(features: TileFeatures, config: FusedConfig) -> ExampleSet:
    """Return a uniform sample of the voxels outside the halo, with class -1."""
    tile = features.tile
    voxel_indices = np.flatnonzero(tile.is_in_core(tile.voxels.means))
    priorities = tile.hash_voxels(voxel_indices)
    selected = sample_per_class(np.zeros(len(priorities), int), priorities, config.max_examples_per_class)
    classes = np.full(len(selected), -1, np.int32)
    positions = get_grid_positions(tile, voxel_indices[selected])
    return ExampleSet(features.extract_rows(voxel_indices[selected]), classes, priorities[selected], positions)


def merge_examples(parts: Sequence[ExampleSet], config: FusedConfig) -> ExampleSet:
    """Return each class's examples of lowest priority, sorted by class and then by priority."""
    merged = ExampleSet.concatenate(parts)
    return merged.select_rows(sample_per_class(merged.classes, merged.priorities, config.max_examples_per_class))
