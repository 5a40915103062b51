"""Part segmentation in any orientation: forests on point features, fused with labels transferred from examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewpoint.classifiers.alignment import IDENTITY
from fewpoint.classifiers.blocks import Block
from fewpoint.classifiers.forest import Forest
from fewpoint.core.parallel import parallel_map
from fewpoint.features.intrinsic import COLUMN_NAMES as INTRINSIC_COLUMN_NAMES
from fewpoint.features.intrinsic import IntrinsicFeatures
from fewpoint.methods.shapes.fused_parts import version_1
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.description import (
    extract_frame_features,
    make_landmark_descriptors,
    make_matchable_shape,
)
from fewpoint.methods.shapes.fused_parts.head import (
    FeatureScaler,
    FrameExample,
    FrameModel,
    FusedPartHead,
    MatchableShape,
    PointClassifier,
    quantize_features,
)
from fewpoint.methods.shapes.fused_parts.matching import classify_in_pose, match_examples
from fewpoint.methods.shapes.fused_parts.orientation import (
    align_examples,
    find_mirror_planes,
    find_poses,
    has_common_orientation,
)
from fewpoint.methods.shapes.fused_parts.scores import (
    compute_part_sizes,
    favor_small_parts,
    fuse_probabilities,
    smooth_scores,
    suppress_absent_parts,
)
from fewpoint.methods.shapes.fused_parts.selection import select_examples
from fewpoint.methods.shapes.fused_parts.transfer import compute_matching_weights, transfer_labels


@dataclass(frozen=True)
class FusedPartMethod:
    """A BlockMethod whose blocks are whole shapes."""

    seed: int = 0
    config: FusedPartConfig = field(default_factory=FusedPartConfig)

    head_type = FusedPartHead

    def fit(self, blocks: Sequence[Block], class_count: int) -> FusedPartHead:
        config = self.config
        blocks = select_examples(blocks, class_count, config)
        shapes = parallel_map(IntrinsicFeatures.from_points, [block.xyz for block in blocks])
        classes = [np.asarray(block.classes)[shape.input_indices] for block, shape in zip(blocks, shapes, strict=True)]
        features = [shape.features for shape in shapes]
        classifier = self._fit_classifier(features, classes, class_count, config.intrinsic_tree_count)
        examples = tuple(
            make_matchable_shape(shape, classifier.scaler, _complete_labels(shape, shape_classes, classifier), config)
            for shape, shape_classes in zip(shapes, classes, strict=True)
        )
        summaries = np.array([shape.compute_summary() for shape in shapes])
        is_oriented = has_common_orientation(examples, config)
        rotations = [IDENTITY] * len(examples) if is_oriented else list(align_examples(examples, summaries, config))
        frame = self._fit_frame(shapes, classes, examples, rotations)
        return FusedPartHead(
            intrinsic_classifier=classifier,
            examples=examples,
            example_summaries=summaries,
            typical_part_sizes=frame.part_sizes.sum(0) / np.maximum(np.count_nonzero(frame.part_sizes, 0), 1),
            identity_cost_factor=np.array(config.oriented_cost_factor if is_oriented else config.default_cost_factor),
            frame=frame,
        )

    def predict_scores(self, head: FusedPartHead, blocks: Sequence[Block]) -> list[np.ndarray]:
        return parallel_map(lambda block: self._predict_shape(head, block.xyz), blocks)

    def _predict_shape(self, head: FusedPartHead, xyz: np.ndarray) -> np.ndarray:
        """Return (point_count, class_count) log-scores, in the order of `xyz`."""
        shape = IntrinsicFeatures.from_points(xyz)
        classifier = head.intrinsic_classifier
        probabilities = classifier.predict_probabilities(shape.features)
        query = make_matchable_shape(shape, classifier.scaler, probabilities, self.config)
        if head.frame is None:
            scores = version_1.predict_scores(head, shape, query)
        else:
            scores = self._predict_in_frame(head, head.frame, shape, query)
        return np.log(scores)[np.argsort(shape.input_indices)]

    def _predict_in_frame(
        self, head: FusedPartHead, frame: FrameModel, shape: IntrinsicFeatures, query: MatchableShape
    ) -> np.ndarray:
        config = self.config
        poses = find_poses(head, frame, query, shape.compute_summary(), config)
        posed_queries = [classify_in_pose(frame, shape, query, pose, config) for pose in poses]
        matched_queries, matched_examples = zip(*match_examples(head, frame, posed_queries, config), strict=True)
        from_forest = np.average(
            [posed.forest_probabilities for posed in matched_queries],
            axis=0,
            weights=np.array(compute_matching_weights(matched_examples, config), np.float32),
        )
        scores = fuse_probabilities(transfer_labels(shape, query, matched_examples, config), from_forest, config)
        scores = smooth_scores(scores, query, shape.neighbor_indices, config)
        is_optional = (frame.part_sizes == 0).any(0)
        size_fractions = np.where(is_optional, config.optional_absent_size_fraction, config.absent_size_fraction)
        scores = suppress_absent_parts(scores, size_fractions * head.typical_part_sizes, config)
        return favor_small_parts(scores, config)

    def _fit_frame(
        self,
        shapes: Sequence[IntrinsicFeatures],
        classes: Sequence[np.ndarray],
        examples: Sequence[MatchableShape],
        rotations: Sequence[np.ndarray],
    ) -> FrameModel:
        """Fit to the examples, each under its rotation into the common frame."""
        config = self.config
        part_sizes = np.array([compute_part_sizes(example.part_probabilities) for example in examples])
        features = parallel_map(lambda pair: extract_frame_features(*pair), zip(shapes, rotations, strict=True))
        classifier = self._fit_classifier(features, classes, part_sizes.shape[1], config.frame_tree_count)

        def describe_example(index: int) -> FrameExample:
            example, landmark_features = examples[index], features[index][: shapes[index].landmark_count]
            return FrameExample(
                rotations[index],
                make_landmark_descriptors(landmark_features, classifier.scaler, example.part_probabilities, config),
                find_mirror_planes(example.xyz, config),
            )

        return FrameModel(classifier, tuple(parallel_map(describe_example, range(len(examples)))), part_sizes)

    def _fit_classifier(
        self,
        shape_features: Sequence[np.ndarray],
        shape_classes: Sequence[np.ndarray],
        class_count: int,
        tree_count: int,
    ) -> PointClassifier:
        """Fit to a balanced sample of the shapes' points, with noise that simulates variation between shapes."""
        config = self.config
        rng = np.random.default_rng(self.seed)
        features, classes = np.concatenate(shape_features), np.concatenate(shape_classes)
        scaler = FeatureScaler(features.mean(0), features.std(0) + config.feature_scale_floor)
        rows_per_part = round(config.rows_per_part * len(shape_features) ** 0.5)
        parts = np.unique(classes[classes >= 0])
        rows = np.concatenate([rng.choice(np.flatnonzero(classes == part), rows_per_part) for part in parts])
        noise_deviation = config.feature_noise / len(shape_features) ** (1 / 3)
        noise = noise_deviation * rng.standard_normal((len(rows), features.shape[1]), np.float32)
        columns = np.arange(features.shape[1])
        forest = Forest.fit(
            quantize_features(scaler.standardize_features(features[rows]) + noise),
            classes[rows],
            class_count,
            columns.repeat(np.where(columns < len(INTRINSIC_COLUMN_NAMES), 1, config.extrinsic_column_weight)),
            tree_count=tree_count,
            candidate_count=config.split_candidate_count,
            seed=self.seed,
        )
        return PointClassifier(scaler, forest)


def _complete_labels(shape: IntrinsicFeatures, classes: np.ndarray, classifier: PointClassifier) -> np.ndarray:
    """Return one-hot rows for labelled points, and the forest's probabilities for the others."""
    probabilities = np.eye(len(classifier.forest.weights), dtype=np.float32)[classes]
    probabilities[classes < 0] = classifier.predict_probabilities(shape.features[classes < 0])
    return probabilities
