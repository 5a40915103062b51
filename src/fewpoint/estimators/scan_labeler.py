"""A fitted method applied to the tiles of one scan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fewpoint.core.cloud import to_class_indices
from fewpoint.core.progress import track_progress
from fewpoint.core.records import ArrayRecord
from fewpoint.estimators.base import FittedModel
from fewpoint.methods.base import Examples, ScanMethod
from fewpoint.scans.tile import Tile
from fewpoint.scans.tiling import LoadTile, TiledScan, TileRunner

# From (voxel_count, class_count) non-negative scores to one row of results for each voxel.
ReduceScores = Callable[[np.ndarray], np.ndarray]
Result = TypeVar("Result")


class ExampleSampler(Protocol[Examples]):
    """The steps of a ScanMethod that draw its examples."""

    def extract_features(self, tile: Tile) -> Any: ...

    def sample_training_data(self, features: Any, point_classes: np.ndarray) -> Examples: ...

    def merge_training_data(self, parts: Sequence[Examples]) -> Examples: ...


class TileResult(NamedTuple):
    point_indices: np.ndarray | slice  # in the scan
    values: np.ndarray  # a row of reduced scores for each of those points

    @classmethod
    def from_voxel_values(cls, tile: Tile, values: np.ndarray) -> "TileResult":
        """Give each of the scan's own points outside the halo the row of its voxel."""
        if tile.point_indices is None:
            return cls(slice(None), np.take(values, tile.voxels.voxel_index, 0))
        in_core = slice(None) if (mask := tile.get_core_mask()).all() else mask
        return cls(tile.point_indices[in_core], np.take(values, tile.voxels.voxel_index[in_core], 0))


class ScoredTile(NamedTuple):
    tile: Tile
    features: Any
    scores: np.ndarray  # (voxel_count, class_count), valid outside the halo


@dataclass(frozen=True)
class TileClassifier:
    """What a worker needs to label a tile."""

    method: ScanMethod
    head: ArrayRecord
    class_codes: np.ndarray
    attribute_groups: frozenset[str]
    transductive: bool  # whether the tiles' own labels are the examples
    precomputed_features: dict[Tile, Any] = field(default_factory=dict)

    def score_tile(self, load_tile: LoadTile) -> ScoredTile:
        tile = load_tile()
        features = self.precomputed_features.get(tile) or self.method.extract_features(tile)
        point_classes = None
        if self.transductive and tile.labels is not None:
            point_classes = to_class_indices(self.class_codes, tile.labels)
        scores = self.method.predict_scores(
            features, self.head, len(self.class_codes), self.attribute_groups, point_classes
        )
        return ScoredTile(tile, features, scores)

    def label_tile(self, reduce_scores: ReduceScores, load_tile: LoadTile) -> TileResult:
        tile, _, scores = self.score_tile(load_tile)
        return TileResult.from_voxel_values(tile, reduce_scores(scores))


@dataclass(frozen=True)
class ScanLabeler:
    tiles: TiledScan
    classifier: TileClassifier
    runner: TileRunner
    model: FittedModel | None = None  # without it, the result cannot be assessed

    def label_tiles(self, reduce_scores: ReduceScores) -> Iterator[TileResult]:
        """Yield the results of each tile, in any order. A point that is withheld or has no position is in none."""
        return map_tiles(partial(self.classifier.label_tile, reduce_scores), self.tiles, self.runner)


def map_tiles(function: Callable[[LoadTile], Result], tiles: TiledScan, runner: TileRunner) -> Iterator[Result]:
    """Yield the result for each tile, in any order. `function` must be picklable, for a cluster."""
    loaders = tiles.make_loaders()
    results = runner.map_tiles(function, loaders) if tiles.scan.is_streamed else map(function, loaders)
    return track_progress(results, "Tiles", len(loaders))


def sample_training_data(
    method: ExampleSampler[Examples], tiles: TiledScan, class_codes: np.ndarray, examples: Examples | None
) -> tuple[Examples, dict[Tile, Any]]:
    """Merge the examples of `tiles` into `examples`. Also return the features of a tile that is the whole scan."""
    reusable_features = {}
    for load_tile in track_progress(tiles.make_loaders(labelled_only=True), "Tiles"):
        tile = load_tile()
        assert tile.labels is not None
        point_classes = np.where(tile.get_core_mask(), to_class_indices(class_codes, tile.labels), -1)
        if point_classes.max() < 0:
            continue
        features = method.extract_features(tile)
        tile_examples = method.sample_training_data(features, point_classes)
        examples = method.merge_training_data([tile_examples] if examples is None else [examples, tile_examples])
        if tile.core_box is None:
            reusable_features[tile] = features
        del features  # before the next tile's are allocated
    assert examples is not None
    return examples, reusable_features


def to_probabilities(scores: np.ndarray) -> np.ndarray:
    """Return rows that sum to 1."""
    scores = scores + np.float32(1e-12)
    return scores / scores.sum(1, keepdims=True)
