"""Predictions for the points that have no label."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewpoint.annotation.initial_prediction import MAX_CONFIDENCE, InitialPrediction
from fewpoint.annotation.label_state import CLASS_ID_COUNT, NO_CLASS, LabelSource, LabelState
from fewpoint.methods.fused.correction import correct_prediction
from fewpoint.methods.fused.interactive import InteractiveSegmenter, KnownClasses
from fewpoint.methods.fused.region_growing import grow_segment
from fewpoint.methods.fused.suggestion import rank_supervoxels


class TrainingInput(NamedTuple):
    """A copy of what a prediction depends on, so that edits can continue while it is computed."""

    point_indices: np.ndarray
    class_ids: np.ndarray
    is_assignable: np.ndarray  # (CLASS_ID_COUNT,) whether the class exists and is unlocked


@dataclass(frozen=True)
class Prediction:
    """Arrays per supervoxel have one more entry at the end, which the index -1 of an unusable point selects."""

    point_supervoxels: np.ndarray
    class_ids: np.ndarray
    confidences: np.ndarray  # uint8, up to MAX_CONFIDENCE
    is_corrected: np.ndarray  # whether `class_ids` replaces the initial prediction
    initial: InitialPrediction | None
    is_assignable: np.ndarray  # per class id
    probabilities: np.ndarray  # (supervoxel_count, class_count)
    is_labelled: np.ndarray  # (supervoxel_count,)

    def get_class_ids(self, points: np.ndarray | slice) -> np.ndarray:
        return self._look_up(points, self.class_ids, self.initial.class_ids if self.initial else None)

    def get_confidences(self, points: np.ndarray | slice) -> np.ndarray:
        return self._look_up(points, self.confidences, self.initial.confidences if self.initial else None)

    def _look_up(self, points: np.ndarray | slice, values: np.ndarray, initial_values: np.ndarray | None) -> np.ndarray:
        supervoxel_indices = self.point_supervoxels[points].astype(np.intp)
        if self.initial is None or initial_values is None:
            return values[supervoxel_indices]
        # Uncorrected points keep the initial prediction at its full resolution.
        keeps_initial = ~self.is_corrected[supervoxel_indices] & self.is_assignable[self.initial.class_ids[points]]
        return np.where(keeps_initial, initial_values[points], values[supervoxel_indices])


@dataclass(frozen=True)
class Predictor:
    """Corrects the `initial` prediction or, without one, fills in the scan from its labels."""

    segmenter: InteractiveSegmenter
    initial: InitialPrediction | None

    def copy_training_input(self, state: LabelState) -> TrainingInput:
        # Beside an initial prediction, the file's labels are classes that the model lacks, and must not spread.
        point_indices = np.flatnonzero(state.sources >= (LabelSource.PAINTED if self.initial else LabelSource.FILE))
        is_assignable = np.zeros(CLASS_ID_COUNT, bool)
        is_assignable[list(state.classes)] = [not entry.is_locked for entry in state.classes.values()]
        return TrainingInput(point_indices, state.class_ids[point_indices], is_assignable)

    def predict(self, training: TrainingInput) -> Prediction:
        supervoxels = self.segmenter.supervoxels
        known = self.segmenter.find_known_classes(training.point_indices, training.class_ids)
        initial_ids = np.full(len(supervoxels), NO_CLASS, np.uint8)
        if self.initial is None:
            probabilities = self.segmenter.predict_probabilities(known)
        else:
            initial_ids = self.initial.class_ids[supervoxels.point_indices]
            initial_ids[~training.is_assignable[initial_ids]] = NO_CLASS  # the class is removed or locked
            initial_confidences = self.initial.confidences[supervoxels.point_indices] / np.float32(MAX_CONFIDENCE)
            known, initial_classes = _add_initial_classes(known, initial_ids)
            probabilities = correct_prediction(self.segmenter, initial_classes, initial_confidences, known)

        class_ids = np.full(len(supervoxels) + 1, NO_CLASS, np.uint8)
        confidences = np.zeros(len(supervoxels) + 1, np.uint8)
        is_assignable = training.is_assignable[known.class_labels]
        if is_assignable.any() and (self.initial or len(known.class_labels) > 1):
            best = (probabilities if is_assignable.all() else np.where(is_assignable, probabilities, -1)).argmax(axis=1)
            class_ids[:-1] = known.class_labels[best]
            confidences[:-1] = MAX_CONFIDENCE * probabilities[np.arange(len(best)), best]
        is_corrected = np.append((class_ids[:-1] != initial_ids) & (initial_ids != NO_CLASS), False)
        return Prediction(
            supervoxels.point_supervoxels,
            class_ids,
            confidences,
            is_corrected,
            self.initial,
            training.is_assignable,
            probabilities,
            known.classes >= 0,
        )

    def suggest_points(self, prediction: Prediction, has_label: np.ndarray, count: int) -> np.ndarray:
        """Return up to `count` point indices, the most informative first, outside the (point_count,) `has_label`."""
        point_indices = self.segmenter.supervoxels.point_indices
        is_labelled = prediction.is_labelled | has_label[point_indices]
        return point_indices[rank_supervoxels(self.segmenter, prediction.probabilities, is_labelled, count)]

    def compute_segment_mask(self, point_index: int) -> np.ndarray:
        """Return the (point_count,) mask of the surface or small object that holds `point_index`."""
        supervoxels = self.segmenter.supervoxels
        is_in_segment = np.zeros(len(supervoxels) + 1, bool)
        if (seed_index := int(supervoxels.point_supervoxels[point_index])) >= 0:
            is_in_segment[:-1] = grow_segment(supervoxels, seed_index)
        return is_in_segment[supervoxels.point_supervoxels]


def _add_initial_classes(known: KnownClasses, initial_ids: np.ndarray) -> tuple[KnownClasses, np.ndarray]:
    """Return `known` and the initial classes, both as indices into the union of their class ids."""
    is_used = np.bincount(np.append(initial_ids, known.class_labels), minlength=CLASS_ID_COUNT) > 0
    class_ids = np.flatnonzero(is_used[:NO_CLASS])
    class_indices = np.full(CLASS_ID_COUNT, -1, np.int32)
    class_indices[class_ids] = np.arange(len(class_ids))
    known_classes = class_indices[np.append(known.class_labels, NO_CLASS)[known.classes]]
    return KnownClasses(class_ids, known_classes), class_indices[initial_ids]
