"""Spreads a few corrections of an existing prediction to similar points, and leaves the other points as they are.

A head is fitted to the corrections and to confident pseudo-labels from the prediction. It may change a class only in
a direction that some correction has shown, and only by outvoting the prediction's confidence.
"""

from dataclasses import dataclass, replace

import numpy as np

from fewpoint.core.linalg import compute_squared_distances
from fewpoint.core.parallel import limit_blas_threads
from fewpoint.geometry.hashing import sample_per_class
from fewpoint.methods.fused.augmentation import add_feature_noise
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.methods.fused.head import FusedHead, add_discriminant, fit_forest, select_columns
from fewpoint.methods.fused.interactive import InteractiveSegmenter, KnownClasses


@dataclass(frozen=True)
class CorrectionConfig:
    pseudo_label_count: int = 800  # shared equally by the predicted classes
    min_confidence_quantile: float = 0.2  # of a pseudo-label, within its class
    contradicted_share: float = 0.3  # of a class's pseudo-labels, those nearest to a correction can be dropped
    max_correction_count: int = 30  # per pair of initial and corrected class, so that a stroke counts as a few clicks
    correction_repeat_count: int = 10
    noise_level: float = 0.25
    tree_count: int = 48
    initial_weight: float = 0.2  # of the initial confidence, beside the square roots of the head's probabilities
    confirmation_weight: float = 0.5  # added to it, times the share of a class's labels that confirm the class


def correct_prediction(
    segmenter: InteractiveSegmenter,
    initial_classes: np.ndarray,
    initial_confidences: np.ndarray,
    known: KnownClasses,
    config: CorrectionConfig | None = None,
) -> np.ndarray:
    """Return (supervoxel_count, class_count) probabilities.

    `initial_classes` (supervoxel_count,) indexes `known.class_labels`, or is -1; `initial_confidences` lie in 0..1.
    """
    config = config or CorrectionConfig()
    class_count = len(known.class_labels)
    if class_count < 2:
        return np.ones((len(initial_classes), class_count), np.float32)
    corrected = _sample_corrections(segmenter, initial_classes, known, config)
    # The last row, for the initial class -1, allows every class.
    is_allowed = np.eye(class_count + 1, class_count, dtype=bool)
    is_allowed[initial_classes[corrected], known.classes[corrected]] = True
    is_allowed[-1] = (initial_classes < 0).any()
    is_open = is_allowed.sum(axis=1) > 1  # per initial class: whether a correction leads away from it

    scores = np.zeros((len(initial_classes), class_count), np.float32)
    if is_open.any():
        head = _fit_head(segmenter, initial_classes, initial_confidences, known, corrected, config)
        scores = np.sqrt(segmenter.apply_head(head, known.classes, class_count))
        scores /= scores.sum(axis=1, keepdims=True)
        scores *= is_allowed[initial_classes]
    rows = np.flatnonzero(initial_classes >= 0)
    weights = _compute_initial_weights(initial_classes[corrected], known.classes[corrected], class_count, config)
    scores[rows, initial_classes[rows]] += weights[initial_classes[rows]] * initial_confidences[rows]
    scores /= np.maximum(scores.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)

    # Suggestions rank by uncertainty, so an uncorrected class keeps its initial confidence.
    rows = rows[~is_open[initial_classes[rows]]]
    scores[rows] = ((1 - initial_confidences[rows]) / (class_count - 1))[:, None]
    scores[rows, initial_classes[rows]] = np.maximum(initial_confidences[rows], np.nextafter(scores[rows, 0], 1))
    return scores


def _compute_initial_weights(
    previous_classes: np.ndarray, corrected_classes: np.ndarray, class_count: int, config: CorrectionConfig
) -> np.ndarray:
    """Return (class_count,) weights. A label that confirms the initial class shows that corrections spread too far."""
    label_counts = np.bincount(previous_classes[previous_classes >= 0], minlength=class_count)
    confirmation_counts = np.bincount(previous_classes[previous_classes == corrected_classes], minlength=class_count)
    return config.initial_weight + config.confirmation_weight * confirmation_counts / (label_counts + 2)


def _sample_corrections(
    segmenter: InteractiveSegmenter, initial_classes: np.ndarray, known: KnownClasses, config: CorrectionConfig
) -> np.ndarray:
    labelled = np.flatnonzero(known.classes >= 0)
    if not len(labelled):
        return labelled
    transitions = (initial_classes[labelled] + 1) * len(known.class_labels) + known.classes[labelled]
    transition_ranks = np.unique(transitions, return_inverse=True)[1]
    return labelled[sample_per_class(transition_ranks, segmenter.priorities[labelled], config.max_correction_count)]


def _sample_pseudo_labels(
    segmenter: InteractiveSegmenter, initial_classes: np.ndarray, confidences: np.ndarray, config: CorrectionConfig
) -> np.ndarray:
    sample = segmenter.sample_indices
    selected = [np.empty(0, np.intp)]
    class_indices = np.unique(initial_classes[sample][initial_classes[sample] >= 0])
    for class_index in class_indices:
        members = sample[initial_classes[sample] == class_index]
        threshold = np.quantile(confidences[members], config.min_confidence_quantile)
        selected.append(members[confidences[members] >= threshold][: config.pseudo_label_count // len(class_indices)])
    return np.concatenate(selected)


def _find_contradicted(
    distances: np.ndarray,
    pseudo_classes: np.ndarray,
    previous_classes: np.ndarray,
    corrected_classes: np.ndarray,
    config: CorrectionConfig,
) -> np.ndarray:
    """Return a mask of the pseudo-labels that resemble a correction of their class, and no label that confirms them.

    `distances` is (pseudo_label_count, correction_count).
    """
    is_near_correction = np.zeros(len(pseudo_classes), bool)
    if not len(corrected_classes):
        return is_near_correction
    for correction in np.flatnonzero(previous_classes != corrected_classes):
        rows = np.flatnonzero(pseudo_classes == previous_classes[correction])
        nearest_count = int(np.ceil(config.contradicted_share * len(rows)))
        is_near_correction[rows[np.argsort(distances[rows, correction])[:nearest_count]]] = True
    return is_near_correction & (corrected_classes[distances.argmin(axis=1)] != pseudo_classes)


def _fit_head(
    segmenter: InteractiveSegmenter,
    initial_classes: np.ndarray,
    initial_confidences: np.ndarray,
    known: KnownClasses,
    corrected: np.ndarray,
    config: CorrectionConfig,
) -> FusedHead:
    method, class_count = segmenter.method, len(known.class_labels)
    columns = select_columns(method.columns, segmenter.attribute_groups, method.config)
    pseudo = _sample_pseudo_labels(segmenter, initial_classes, initial_confidences, config)
    with limit_blas_threads():
        distances = compute_squared_distances(
            segmenter.get_standardized_features(pseudo, columns),
            segmenter.get_standardized_features(corrected, columns),
        )
    is_contradicted = _find_contradicted(
        distances, initial_classes[pseudo], initial_classes[corrected], known.classes[corrected], config
    )
    pseudo = pseudo[~is_contradicted]
    repeated = np.repeat(corrected, config.correction_repeat_count)
    indices = np.append(pseudo, repeated)
    examples = ExampleSet(
        segmenter.supervoxels.get_features(indices),
        np.append(initial_classes[pseudo], known.classes[repeated]),
        segmenter.priorities[indices] + np.arange(len(indices), dtype=np.uint32),  # each repeat gets its own noise
    )
    noise_config = replace(method.config, max_repeat_count=1)
    examples = add_feature_noise(examples, method.columns, noise_config, noise_level=config.noise_level)
    head = FusedHead(fit_forest(examples, class_count, columns, config.tree_count, method.config))
    return add_discriminant(head, examples, class_count, columns, method.config)
