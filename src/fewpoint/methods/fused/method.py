"""The default method for scans: multiscale features, extremely randomized trees, and smoothing over surfaces.

Transfer, which labels other scans, and fill-in, which labels the examples' own scan, compose the same steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewpoint.core.parallel import parallel_map
from fewpoint.features import position
from fewpoint.features.tile_features import TileExtractor, TileFeatures
from fewpoint.methods.fused.augmentation import add_feature_noise, augment_tile
from fewpoint.methods.fused.balancing import (
    balance_for_fill_in,
    balance_for_transfer,
    find_classes_with_role,
    is_clicked,
)
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.confinement import add_pseudo_labels, find_confined_classes, is_confined, resample_positions
from fewpoint.methods.fused.examples import (
    ExampleSet,
    LabelledPoints,
    extract_examples,
    get_grid_positions,
    merge_examples,
    sample_unlabelled,
)
from fewpoint.methods.fused.head import (
    OTHER_DENSITY,
    FusedHead,
    add_class_priors,
    add_discriminant,
    add_object_votes,
    build_block_graph,
    estimate_prior_weight,
    fit_forest,
    predict_block_scores,
    select_columns,
    select_voters,
)
from fewpoint.methods.fused.patches import ExampleRole, sample_key_examples_first
from fewpoint.scans.tile import Tile

MAX_CONCURRENT_VIEW_POINT_COUNT = 1_000_000  # a larger tile's views take turns, to bound the memory


@dataclass(frozen=True)
class _FusedMethod:
    extractors: tuple[TileExtractor, ...]
    config: FusedConfig

    examples_type = ExampleSet
    head_type = FusedHead

    @property
    def columns(self) -> list[tuple[str, str, int]]:
        return [column for extractor in self.extractors for column in extractor.columns]

    def adapt_groups(self, attribute_groups: frozenset[str], spacing_ratio: float) -> frozenset[str]:
        is_other_density = max(spacing_ratio, 1 / spacing_ratio) > self.config.max_spacing_ratio
        return attribute_groups | {OTHER_DENSITY} if is_other_density else attribute_groups

    def extract_features(self, tile: Tile) -> TileFeatures:
        return TileFeatures.from_tile(tile, self.extractors)

    def merge_training_data(self, parts: Sequence[ExampleSet]) -> ExampleSet:
        return merge_examples(parts, self.config)

    def predict_scores(
        self,
        features: TileFeatures,
        head: FusedHead,
        class_count: int,
        attribute_groups: frozenset[str],
        point_classes: np.ndarray | None,
    ) -> np.ndarray:
        tile = features.tile
        scores = np.zeros((len(tile.voxels), class_count), np.float32)
        voxel_classes = None if point_classes is None else tile.to_voxel_classes(point_classes)

        def predict_block(block: slice) -> None:
            graph = build_block_graph(features, block, self.config)
            voters, voxel_rows = select_voters(features, block, graph, self.config)
            rows = features.extract_rows(voters)
            known_classes = None if voxel_classes is None else voxel_classes[block]
            scores[block] = predict_block_scores(head, rows, graph, known_classes, self.config, voxel_rows)

        # The largest blocks go first, so that the threads finish together.
        parallel_map(predict_block, sorted(tile.get_core_blocks(), key=lambda block: block.start - block.stop))
        return scores


@dataclass(frozen=True)
class TransferMethod(_FusedMethod):
    """Other scans differ from the examples, so the examples are augmented, and position is no feature."""

    def for_fill_in(self, bounds: np.ndarray) -> "FillInMethod":
        return FillInMethod((*self.extractors, position.make_position_extractor(bounds)), self.config)

    def sample_training_data(self, features: TileFeatures, point_classes: np.ndarray) -> ExampleSet:
        config = self.config
        labelled = LabelledPoints.from_tile(features.tile, point_classes)
        count_per_class = config.max_examples_per_class // (1 + len(config.augmentations))
        original = extract_examples(features, labelled.sample(count_per_class, 0, config.seed))

        def sample_view(view_index: int) -> ExampleSet:
            sample = labelled.sample(count_per_class, view_index, config.seed)
            positions = get_grid_positions(features.tile, features.tile.voxels.voxel_index[sample.indices])
            tile, sample = augment_tile(features.tile, sample, config.augmentations[view_index - 1], config)
            return replace(extract_examples(self.extract_features(tile), sample), positions=positions)

        map_views = parallel_map if len(features.tile.points) <= MAX_CONCURRENT_VIEW_POINT_COUNT else map
        return ExampleSet.concatenate([original, *map_views(sample_view, range(1, 1 + len(config.augmentations)))])

    def fit(self, examples: ExampleSet, class_count: int, attribute_groups: frozenset[str]) -> FusedHead:
        config = self.config
        columns = select_columns(self.columns, attribute_groups, config)
        labelled = balance_for_transfer(examples.select_rows(examples.classes >= 0), config)
        noisy = add_feature_noise(
            labelled, self.columns, config, noise_level=config.transfer_noise, lighting_level=config.lighting_noise
        )
        forest_config = replace(config, split_candidate_count=config.transfer_candidate_count)
        head = FusedHead(fit_forest(noisy, class_count, columns, config.tree_count, forest_config))
        head = add_object_votes(head, self.columns, columns)
        # Only the examples of a fill-in include unlabelled voxels.
        return add_class_priors(head, examples.select_rows(examples.classes < 0), 1.0, config)


@dataclass(frozen=True)
class FillInMethod(_FusedMethod):
    """The examples lie in the scan, so position is a feature, and the unlabelled voxels give the class priors.

    They also show which classes have examples in only one part of the scan, where position must not confine them.
    """

    def for_fill_in(self, bounds: np.ndarray) -> "FillInMethod":
        return self

    def sample_training_data(self, features: TileFeatures, point_classes: np.ndarray) -> ExampleSet:
        config = self.config
        labelled = LabelledPoints.from_tile(features.tile, point_classes)
        examples = extract_examples(features, sample_key_examples_first(features, labelled, config))
        return ExampleSet.concatenate([examples, sample_unlabelled(features, config)])

    def fit(self, examples: ExampleSet, class_count: int, attribute_groups: frozenset[str]) -> FusedHead:
        config = self.config
        columns = select_columns(self.columns, attribute_groups, config)
        position_columns = [self.columns.index(column) for column in position.COLUMNS]
        labelled, unlabelled = examples.select_rows(examples.classes >= 0), examples.select_rows(examples.classes < 0)
        painted_classes = find_classes_with_role(labelled, ExampleRole.REDUNDANT)
        unclicked_classes = np.setdiff1d(painted_classes, find_classes_with_role(labelled, ExampleRole.CLICK))
        is_one_region = is_confined(labelled, unlabelled, self.columns, config)
        # Balancing thins patches to one example in each coarse cell of the scan, and one region has too few cells.
        if not is_one_region or len(painted_classes) < class_count:
            labelled = balance_for_fill_in(labelled, position_columns[:3], config)
        matches_by_class = {}
        if not is_one_region:
            matches_by_class = find_confined_classes(labelled, unlabelled, class_count, self.columns, columns, config)
        if is_one_region or len(matches_by_class) > config.max_confined_class_share * class_count:
            columns, matches_by_class = [index for index in columns if index not in position_columns], {}
        labelled = resample_positions(labelled, matches_by_class, self.columns)
        if is_clicked(labelled, config):
            columns += [index for index in position_columns if index in columns] * (config.clicked_position_repeats - 1)
            tree_count = config.clicked_tree_count
            prior_weight = estimate_prior_weight(labelled, unlabelled, class_count, columns, config)
            # One patch varies less than other classes' scattered clicks, which would claim the rest of its class.
            labelled = add_pseudo_labels(labelled, matches_by_class, unclicked_classes)
        else:
            labelled = add_feature_noise(labelled, self.columns, config, noise_level=config.fill_in_noise)
            tree_count = config.tree_count
            prior_weight = 1.0
        head = FusedHead(fit_forest(labelled, class_count, columns, tree_count, config))
        head = add_object_votes(head, self.columns, columns)
        head = add_discriminant(head, labelled, class_count, columns, config)
        return add_class_priors(head, unlabelled, prior_weight, config)
