"""The classifier of the default method: a forest, optionally with a linear discriminant and class priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewpoint.classifiers.discriminant import fit_discriminant, predict_discriminant_scores
from fewpoint.classifiers.forest import Forest
from fewpoint.classifiers.smoothing import blend_within_groups, smooth_scores
from fewpoint.core.records import ArrayRecord, NamedArrays
from fewpoint.features import user_fields
from fewpoint.features.terrain import OBJECT_SIZE_COLUMN, OBJECT_SIZE_STEPS_PER_OCTAVE
from fewpoint.features.tile_features import TileFeatures
from fewpoint.geometry.graph import NeighborGraph, find_components, group_by_segment
from fewpoint.geometry.voxel_grid import OCTANT_BITS
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.scans.chunk import ATTRIBUTE_GROUPS

OTHER_DENSITY = "other density"  # stands among the attribute groups of a scan that is much denser or sparser


@dataclass(frozen=True)
class FusedHead(ArrayRecord):
    forest: Forest
    discriminant: np.ndarray | None = None  # (column_count + 1, class_count)
    class_priors: np.ndarray | None = None  # (class_count,) factors on the smoothed scores
    object_column: np.ndarray | None = None  # (1,) the index of the object size, if objects vote

    def to_arrays(self) -> NamedArrays:
        optional = {"discriminant": self.discriminant, "shares": self.class_priors, "object_column": self.object_column}
        return self.forest.to_arrays() | {key: array for key, array in optional.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FusedHead":
        return cls(
            Forest.from_arrays(arrays), arrays.get("discriminant"), arrays.get("shares"), arrays.get("object_column")
        )


def select_columns(
    columns: Sequence[tuple[str, str, int]], attribute_groups: frozenset[str], config: FusedConfig
) -> list[int]:
    """Return the indices of the columns that the head may use, for a scan that has `attribute_groups`."""
    excluded_groups = config.excluded_groups | (ATTRIBUTE_GROUPS - attribute_groups)
    excluded_names = config.density_features if OTHER_DENSITY in attribute_groups else ()
    return [
        index
        for index, (group, name, scale) in enumerate(columns)
        if group not in excluded_groups
        and name not in excluded_names
        and scale not in config.unused_scales.get(name, ())
    ]


def fit_forest(
    examples: ExampleSet, class_count: int, columns: list[int], tree_count: int, config: FusedConfig
) -> Forest:
    """A column that is listed twice is tried twice as often."""
    return Forest.fit(
        examples.quantized_features,
        examples.classes,
        class_count,
        np.array(columns),
        tree_count=tree_count,
        candidate_count=config.split_candidate_count,
        seed=config.seed,
        max_rows_per_tree=config.max_rows_per_tree,
    )


def add_discriminant(
    head: FusedHead, examples: ExampleSet, class_count: int, columns: list[int], config: FusedConfig
) -> FusedHead:
    if not config.discriminant_weight:
        return head
    discriminant = fit_discriminant(
        examples.quantized_features,
        examples.classes,
        class_count,
        np.unique(columns),
        shrinkage=config.discriminant_shrinkage,
        temperature=config.discriminant_temperature,
    )
    return replace(head, discriminant=discriminant)


def add_object_votes(head: FusedHead, columns: Sequence[tuple[str, str, int]], used_columns: list[int]) -> FusedHead:
    indices = [index for index in used_columns if columns[index] == OBJECT_SIZE_COLUMN]
    return replace(head, object_column=np.array(indices[:1])) if indices else head


def add_class_priors(head: FusedHead, unlabelled: ExampleSet, weight: float, config: FusedConfig) -> FusedHead:
    """Examples are balanced and scans are not, so without priors a rare class would claim too many points."""
    if not len(unlabelled.classes):
        return head
    votes = predict_votes(head, unlabelled.quantized_features, config)
    class_sizes = np.bincount(votes.argmax(1), minlength=votes.shape[1])
    priors = (class_sizes / class_sizes.sum() + config.prior_floor).astype(np.float32)
    return replace(head, class_priors=priors ** np.float32(config.prior_exponent * weight))


def estimate_prior_weight(
    clicks: ExampleSet, unlabelled: ExampleSet, class_count: int, columns: list[int], config: FusedConfig
) -> float:
    """Return 1 if the clicks are as easy as the rest of their classes, falling to 0 if they lie on hard cases.

    Suggestions and corrections lie where classes meet, so they already show how far each class extends.
    """
    fold_count = config.prior_fold_count
    if len(clicks.classes) < fold_count * class_count:
        return 1.0
    folds = np.argsort(np.argsort(clicks.classes, kind="stable")) % fold_count
    click_confidence = other_confidence = 0.0
    for fold in range(fold_count):
        training, held_out = clicks.select_rows(folds != fold), clicks.select_rows(folds == fold)
        forest = fit_forest(training, class_count, columns, config.prior_tree_count, replace(config, seed=fold))
        scores = forest.predict_scores(held_out.quantized_features)
        click_confidence += scores[np.arange(len(scores)), held_out.classes].sum() / len(clicks.classes)
        scores = forest.predict_scores(unlabelled.quantized_features[: config.prior_sample_count])
        class_sizes = np.bincount(scores.argmax(1))
        confidence_sums = np.bincount(scores.argmax(1), scores.max(1))
        other_confidence += np.mean(confidence_sums[class_sizes > 0] / class_sizes[class_sizes > 0]) / fold_count
    ramp_start, ramp_length = config.prior_confidence_ramp
    return float(np.clip((click_confidence / other_confidence - ramp_start) / ramp_length, 0, 1))


def predict_votes(head: FusedHead, quantized_features: np.ndarray, config: FusedConfig) -> np.ndarray:
    """Return (row_count, class_count) scores that sum to 1, before smoothing."""
    votes = head.forest.predict_scores(quantized_features)
    if head.discriminant is not None:
        linear_scores = predict_discriminant_scores(head.discriminant, quantized_features)
        votes = (1 - config.discriminant_weight) * votes + config.discriminant_weight * linear_scores
    return np.ascontiguousarray(votes)


def build_block_graph(features: TileFeatures, block: slice, config: FusedConfig) -> NeighborGraph:
    multiscale = features.multiscale
    means = features.tile.voxels.means[block]
    graph = NeighborGraph(
        means,
        multiscale.normals[block],
        multiscale.neighbor_indices[block],
        block.start,
        segment_scales=config.segment_scales,
    )
    for source in features.sources:
        if isinstance(source, user_fields.FieldFeatures):
            graph.segments = source.split_segments(graph.segments, block)
    return graph


def select_voters(
    features: TileFeatures, block: slice, graph: NeighborGraph, config: FusedConfig
) -> tuple[np.ndarray, np.ndarray | slice]:
    """Return the voxels of the tile that vote for a block, and each block voxel's index among them.

    Smoothing averages the votes within a segment anyway, so about a third of them give the same accuracy.
    """
    voxel_indices = np.arange(block.start, block.stop, dtype=np.int32)
    if not (config.voting_cell_level and config.segment_scales):
        return voxel_indices, slice(None)
    cells = features.tile.voxels.keys[block] >> OCTANT_BITS * config.voting_cell_level
    groups, representatives = group_by_segment(cells, graph.segments[0])
    return voxel_indices[representatives], groups


def predict_block_scores(
    head: FusedHead,
    quantized_features: np.ndarray,
    graph: NeighborGraph,
    known_classes: np.ndarray | None,
    config: FusedConfig,
    voxel_rows: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """Return the (voxel_count, class_count) scores of a block: its votes, smoothed and weighted by the priors.

    `voxel_rows` gives each voxel's row of `quantized_features`.
    """
    scores = predict_votes(head, quantized_features, config)
    if isinstance(voxel_rows, np.ndarray):
        scores = scores.take(voxel_rows, axis=0)  # several times faster than indexing
    if config.segment_scales:
        # Square roots keep a large surface from outweighing a thin object on it.
        scores = smooth_scores(graph, np.sqrt(scores), known_classes, diffusion_steps=config.diffusion_steps) ** 2
    if head.class_priors is not None:
        scores = scores * head.class_priors
    if head.object_column is not None and config.object_vote_weight:
        quantized_sizes = quantized_features[:, head.object_column.item()][voxel_rows]
        scores = _vote_within_objects(scores, quantized_sizes, graph, config)
    return scores


def _vote_within_objects(
    scores: np.ndarray, quantized_sizes: np.ndarray, graph: NeighborGraph, config: FusedConfig
) -> np.ndarray:
    """A small object, such as a car or a pole, mostly has one class. A large one may join several."""
    sizes = 2 ** (np.arange(256, dtype=np.float32) / OBJECT_SIZE_STEPS_PER_OCTAVE)
    weights = config.object_vote_weight * np.maximum(1 - sizes / config.max_voting_object_size, 0)
    return blend_within_groups(scores, find_components(graph.edge_targets, quantized_sizes), weights[quantized_sizes])
