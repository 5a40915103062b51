"""Cross-validation of small forests over a model's examples."""

from dataclasses import replace

import numpy as np

from fewpoint.classifiers.forest import Forest
from fewpoint.geometry.hashing import sample_per_class
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.methods.fused.head import fit_forest
from fewpoint.quality.folds import FOLD_COUNT, assign_spatial_folds

MAX_EXAMPLES_PER_CLASS = 600
TREE_COUNT = 16


def fit_fold_forests(
    examples: ExampleSet, folds: np.ndarray, fold_count: int, class_count: int, columns: list[int], config: FusedConfig
) -> list[Forest]:
    """Return a forest for each fold, fitted to the other folds.

    A class that lies in a single fold stays in that fold's forest too, which could otherwise never predict it.
    """
    is_confined = find_confined_classes(examples.classes, folds, class_count)[examples.classes]
    config = replace(config, split_candidate_count=config.transfer_candidate_count)
    return [
        fit_forest(examples.select_rows((folds != fold) | is_confined), class_count, columns, TREE_COUNT, config)
        for fold in range(fold_count)
    ]


def find_confined_classes(classes: np.ndarray, folds: np.ndarray, class_count: int) -> np.ndarray:
    """Return a (class_count,) mask of the classes that lie in at most one fold, and so cannot be validated."""
    is_in_fold = np.zeros((class_count, folds.max() + 1), bool)
    is_in_fold[classes, folds] = True
    return is_in_fold.sum(axis=1) < 2


def predict_held_out(forests: list[Forest], quantized_features: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the (row_count, class_count) votes of the forest of each row's fold."""
    votes = np.empty((len(folds), len(forests[0].weights)), np.float32)
    for fold, forest in enumerate(forests):
        rows = np.flatnonzero(folds == fold)
        votes[rows] = forest.predict_scores(quantized_features[rows])
    return votes


def cross_validate(
    examples: ExampleSet, class_counts: np.ndarray, columns: list[int], config: FusedConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (class_count, class_count) confusion in a scan with `class_counts`, and the classes that it tests."""
    class_count = len(class_counts)
    examples = examples.select_rows(examples.classes >= 0)
    examples = examples.select_rows(sample_per_class(examples.classes, examples.priorities, MAX_EXAMPLES_PER_CLASS))
    folds = assign_spatial_folds(examples.classes, examples.positions)
    forests = fit_fold_forests(examples, folds, FOLD_COUNT, class_count, columns, config)
    predicted = predict_held_out(forests, examples.quantized_features, folds).argmax(axis=1)
    weights = class_counts / np.maximum(np.bincount(examples.classes, minlength=class_count), 1)
    confusion = np.zeros((class_count, class_count))
    np.add.at(confusion, (predicted, examples.classes), weights[examples.classes])
    return confusion, ~find_confined_classes(examples.classes, folds, class_count)
