"""Evaluation of part segmentation and shape classification. Report keys are those of `--json`; scores are in %."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import compute_part_miou
from fewpoint.core.progress import track_progress
from fewpoint.datasets.shape_classes import ClassificationSplit
from fewpoint.datasets.shapes import DEFAULT_TRAINING_COUNT, Category
from fewpoint.estimators.part_segmenter import PartSegmenter
from fewpoint.estimators.shape_classifier import ShapeClassifier
from fewpoint.methods.registry import load_weights

log = logging.getLogger(__name__)

QUERIES_PER_CLASS = 20  # in a classification episode


class CategoryReport(TypedDict):
    miou: float
    accuracy: float
    shapes: int


class PartReport(TypedDict):
    miou: float  # the mean over categories
    instance_miou: float  # the mean over shapes
    accuracy: float
    categories: dict[str, CategoryReport]
    shapes_per_second: float


class ClassificationReport(TypedDict):
    accuracy: float
    deviation: float  # the standard deviation of the accuracy between episodes
    classes: dict[str, float]  # accuracy by class name
    shapes_per_second: float


class _ClassificationEpisode(NamedTuple):
    example_indices: np.ndarray  # into the training split
    query_indices: np.ndarray  # into the test split


def score_parts(
    model: PartSegmenter,
    categories: Sequence[Category],
    shots: int | None,
    point_count: int,
    support_seed: int | None = None,
) -> PartReport:
    """Fit to `shots` training shapes of each category, or to all, and score all its test shapes.

    The examples are the first training shapes, or with a `support_seed` a random draw that every method shares.
    """
    weights = load_weights(model.method, model.task, model.weights)
    seen_names = [
        category.name for category in categories if weights and category.name in weights.metadata["categories"]
    ]
    if seen_names:
        log.warning(
            "These categories were seen in training, so their scores are not few-shot: %s.", ", ".join(seen_names)
        )
    reports: dict[str, CategoryReport] = {}
    total_seconds = 0.0
    for category in track_progress(categories, "Categories"):
        if len(category.training_paths) < (shots or 1) or not category.test_paths:
            counts = len(category.training_paths), len(category.test_paths)
            log.warning("Skipping %s, which has %d training and %d test shapes.", category.name, *counts)
            continue
        example_paths = category.select_examples(shots, support_seed)
        reports[category.name], seconds = _score_category(model, category, example_paths, point_count)
        total_seconds += seconds
    if not reports:
        raise FewpointError(
            f"expected a category with {shots or 1} training shapes and a test shape, got none. "
            f"In a directory without a split, the first {DEFAULT_TRAINING_COUNT} shapes are for training."
        )
    mious = [report["miou"] for report in reports.values()]
    shape_counts = [report["shapes"] for report in reports.values()]
    return PartReport(
        miou=float(np.mean(mious)),
        instance_miou=float(np.average(mious, weights=shape_counts)),
        accuracy=float(np.mean([report["accuracy"] for report in reports.values()])),
        categories=reports,
        shapes_per_second=sum(shape_counts) / total_seconds,
    )


def _score_category(
    model: PartSegmenter, category: Category, example_paths: Sequence[Path], point_count: int
) -> tuple[CategoryReport, float]:
    """Return the scores, and the seconds that prediction took."""
    model.fit([category.load_sample(path, point_count) for path in example_paths])
    queries = [category.load_sample(path, point_count) for path in category.test_paths]
    start_time = time.perf_counter()
    predictions = model.predict([query.xyz for query in queries])
    seconds = time.perf_counter() - start_time

    truths = [np.asarray(query.labels) for query in queries]
    predictions = [predicted[truth >= 0] for predicted, truth in zip(predictions, truths, strict=True)]
    truths = [truth[truth >= 0] for truth in truths]
    parts = np.union1d(np.concatenate(truths), model.classes_)
    mious = [compute_part_miou(predicted, truth, parts) for predicted, truth in zip(predictions, truths, strict=True)]
    accuracy = 100 * float(np.mean(np.concatenate(predictions) == np.concatenate(truths)))
    return CategoryReport(miou=float(np.mean(mious)), accuracy=accuracy, shapes=len(queries)), seconds


def score_classes(
    model: ShapeClassifier,
    train: ClassificationSplit,
    test: ClassificationSplit,
    ways: int | None,
    shots: int | None,
    episode_count: int,
) -> ClassificationReport:
    """Score episodes of `ways` classes, or the whole splits if `ways` is None."""
    if ways:
        episodes = _sample_episodes(train, test, ways, shots, episode_count, model.seed)
    else:
        episodes = [_ClassificationEpisode(np.arange(len(train.shapes)), np.arange(len(test.shapes)))]
    episode_scores = []  # 100 for each correct query, and 0 for the others
    total_seconds = 0.0
    for example_indices, query_indices in track_progress(episodes, "Episodes"):
        model.fit([train.shapes[index] for index in example_indices.tolist()], train.class_names[example_indices])
        start_time = time.perf_counter()
        predicted = model.predict([test.shapes[index] for index in query_indices.tolist()])
        total_seconds += time.perf_counter() - start_time
        episode_scores.append(100.0 * (predicted == test.class_names[query_indices]))
    scores = np.concatenate(episode_scores)
    truth = np.concatenate([test.class_names[episode.query_indices] for episode in episodes])
    return ClassificationReport(
        accuracy=float(scores.mean()),
        deviation=float(np.std([query_scores.mean() for query_scores in episode_scores])),
        classes={str(name): float(scores[truth == name].mean()) for name in np.unique(truth)},
        shapes_per_second=len(scores) / total_seconds,
    )


def _sample_episodes(
    train: ClassificationSplit, test: ClassificationSplit, ways: int, shots: int | None, episode_count: int, seed: int
) -> list[_ClassificationEpisode]:
    rng = np.random.default_rng(seed)
    min_example_count = shots or 1
    eligible_names = [
        name for name in np.unique(test.class_names) if np.count_nonzero(train.class_names == name) >= min_example_count
    ]
    if len(eligible_names) < ways:
        raise FewpointError(
            f"expected {ways} classes with {min_example_count} training shapes and a test shape for `ways={ways}`, "
            f"got {len(eligible_names)}."
        )

    def sample_indices(split: ClassificationSplit, names: np.ndarray, count: int | None) -> np.ndarray:
        return np.concatenate([rng.permutation(np.flatnonzero(split.class_names == name))[:count] for name in names])

    episode_names = [rng.choice(eligible_names, ways, replace=False) for _ in range(episode_count)]
    return [
        _ClassificationEpisode(sample_indices(train, names, shots), sample_indices(test, names, QUERIES_PER_CLASS))
        for names in episode_names
    ]
