"""Active learning: which points to label next. A pool of unsure and of unfamiliar points, thinned for coverage."""

from dataclasses import replace

import numpy as np

from fewpoint.core.linalg import compute_squared_distances
from fewpoint.core.parallel import limit_blas_threads
from fewpoint.features import position
from fewpoint.methods.fused.head import select_columns
from fewpoint.methods.fused.interactive import InteractiveSegmenter

UNSURE_POOL_SIZE, UNFAMILIAR_POOL_SIZE = 120, 30
FIRST_POOL_SIZE = 400  # before there are two classes
MAX_LABELLED_COUNT = 1000  # of the labelled supervoxels that the pool is compared with
UNCERTAINTY_EXPONENT = 5
MIN_UNCERTAINTY = 0.001
CLASS_SIZE_OFFSET = 50  # keeps a class of a few supervoxels from taking every draw
LABEL_COUNT_EXPONENT = 2
MAX_COUNTED_LABELS = 30  # of a class; a painted patch says little more than this many clicks
NOVELTY_EXPONENT = 4
NOVELTY_CANDIDATE_COUNT = 4000
SCAN_REFERENCE_COUNT, SCAN_NEIGHBOR_RANK = 128, 2
MIN_SQUARED_DISTANCE, MAX_SQUARED_DISTANCE = 0.01, 4.0  # as means over the standardized features
SIMILARITY_BANDWIDTH = 1.5
_MIN_VARIANCE = 1e-9


def suggest_points(segmenter: InteractiveSegmenter, labels: np.ndarray | None, count: int) -> np.ndarray:
    """Return the indices of `count` points to label next, given the (point_count,) `labels`, negative where unknown."""
    labels = np.empty(0, np.int32) if labels is None else labels
    labelled = np.flatnonzero(labels >= 0)
    known = segmenter.find_known_classes(labelled, labels[labelled])
    ranking = rank_supervoxels(segmenter, segmenter.predict_probabilities(known), known.classes >= 0, count)
    return segmenter.supervoxels.point_indices[ranking]


def rank_supervoxels(
    segmenter: InteractiveSegmenter, probabilities: np.ndarray, is_labelled: np.ndarray, count: int
) -> np.ndarray:
    """Return up to `count` unlabelled supervoxels, the most informative first."""
    candidates = segmenter.sample_indices[~is_labelled[segmenter.sample_indices]]
    if len(candidates) < count:
        candidates = np.flatnonzero(~is_labelled)
    if not len(candidates) or count < 1:
        return np.empty(0, np.int64)
    rng = np.random.default_rng(segmenter.method.config.seed)
    labelled = np.flatnonzero(is_labelled)
    labelled = labelled[:: 1 + len(labelled) // MAX_LABELLED_COUNT]
    if probabilities.shape[1] > 1:
        class_weights = _compute_class_weights(probabilities[candidates], probabilities[labelled])
        ranking = candidates[_draw_rows(_weigh_by_uncertainty(probabilities[candidates], class_weights), rng)]
        candidates = candidates[:NOVELTY_CANDIDATE_COUNT]
        novelty_weights = _weigh_by_novelty(segmenter, probabilities, candidates, labelled, class_weights, rng)
        unfamiliar = candidates[_draw_rows(novelty_weights, rng)[:UNFAMILIAR_POOL_SIZE]]
        pool = np.union1d(ranking[:UNSURE_POOL_SIZE], unfamiliar)
    else:
        ranking = candidates[_draw_rows(np.ones(len(candidates)), rng)]
        pool = ranking[:FIRST_POOL_SIZE]
    descriptors = _compute_descriptors(segmenter, probabilities, np.append(pool, labelled), len(pool))
    selected = pool[_select_informative(descriptors, len(pool), count)]
    return np.append(selected, ranking[~np.isin(ranking, pool)])[:count]


def _draw_rows(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the order in which draws without replacement take the rows."""
    return np.argsort(rng.exponential(size=len(weights)) / weights)


def _compute_class_weights(probabilities: np.ndarray, labelled_probabilities: np.ndarray) -> np.ndarray:
    """Return (class_count,) weights. An error costs a small class more IoU, and a class with few labels gains more."""
    class_count = probabilities.shape[1]
    sizes = np.bincount(probabilities.argmax(axis=1), minlength=class_count) + CLASS_SIZE_OFFSET
    label_counts = np.bincount(labelled_probabilities.argmax(axis=1), minlength=class_count)
    return 1 / (sizes * (np.minimum(label_counts, MAX_COUNTED_LABELS) + 1.0) ** LABEL_COUNT_EXPONENT)


def _weigh_by_uncertainty(probabilities: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    rivals = np.argsort(probabilities, axis=1)[:, -2:]
    second, best = np.take_along_axis(probabilities, rivals, axis=1).astype(float).T
    return (MIN_UNCERTAINTY + second / best) ** UNCERTAINTY_EXPONENT * class_weights[rivals].max(axis=1)


def _weigh_by_novelty(
    segmenter: InteractiveSegmenter,
    probabilities: np.ndarray,
    candidates: np.ndarray,
    labelled: np.ndarray,
    class_weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Favor the candidates that are far from the labels of their predicted class, though close to other candidates.

    The forest may be sure of those and wrong, so uncertainty alone would never ask about them.
    """
    classes, labelled_classes = probabilities[candidates].argmax(axis=1), probabilities[labelled].argmax(axis=1)
    features = _get_features(segmenter, np.append(candidates, labelled))
    features = (features - features.mean(axis=0)) / np.float32(features.shape[1] ** 0.5)
    features, labelled_features = features[: len(candidates)], features[len(candidates) :]
    references = features[_draw_rows(np.bincount(classes)[classes] ** -0.5, rng)[:SCAN_REFERENCE_COUNT]]
    with limit_blas_threads():
        label_distances = compute_squared_distances(features, labelled_features)
        scan_distances = compute_squared_distances(features, references)
    nearest_label = label_distances.min(
        axis=1, where=classes[:, None] == labelled_classes, initial=MAX_SQUARED_DISTANCE
    )
    rank = min(SCAN_NEIGHBOR_RANK, len(references) - 1)
    nearest_candidate = np.partition(scan_distances, rank, axis=1)[:, rank]
    novelty = (nearest_label + MIN_SQUARED_DISTANCE) / np.sqrt(nearest_candidate + MIN_SQUARED_DISTANCE)
    return novelty**NOVELTY_EXPONENT * class_weights[classes]


def _get_features(segmenter: InteractiveSegmenter, indices: np.ndarray) -> np.ndarray:
    """Return the standardized features of these supervoxels, without their positions."""
    method = segmenter.method
    config = replace(method.config, excluded_groups=method.config.excluded_groups | {position.GROUP})
    return segmenter.get_standardized_features(
        indices, select_columns(method.columns, segmenter.attribute_groups, config)
    )


def _compute_descriptors(
    segmenter: InteractiveSegmenter, probabilities: np.ndarray, indices: np.ndarray, pool_size: int
) -> np.ndarray:
    """Return features, position and probabilities side by side, each with unit variance over the first rows."""
    descriptors = []
    for values in (_get_features(segmenter, indices), segmenter.supervoxels.xyz[indices], probabilities[indices]):
        pool_values = values[:pool_size]
        descriptors.append((values - pool_values.mean(axis=0)) / np.sqrt(pool_values.var(axis=0).sum() + _MIN_VARIANCE))
    return np.hstack(descriptors)


def _select_informative(descriptors: np.ndarray, pool_size: int, count: int) -> list[int]:
    """Greedy facility location: each choice covers the most of the pool that no label or earlier choice covers."""
    with limit_blas_threads():
        squared_distances = compute_squared_distances(descriptors[:pool_size], descriptors)
    similarities = np.exp(-squared_distances / SIMILARITY_BANDWIDTH).astype(np.float32)
    coverage = similarities[:, pool_size:].max(axis=1, keepdims=True, initial=0)
    gains = np.maximum(similarities[:, :pool_size] - coverage, 0)
    selected: list[int] = []
    for _ in range(min(count, pool_size)):
        total_gains = gains.sum(axis=0)
        total_gains[selected] = -1
        selected.append(int(total_gains.argmax()))
        gains = np.maximum(gains - gains[:, selected[-1], None], 0)
    return selected
