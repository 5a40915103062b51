"""A fast, coarse prediction, which shows the effect of an edit on a large scan while the exact one is computed."""

from dataclasses import replace

import numpy as np

from fewpoint.annotation.initial_prediction import InitialPrediction
from fewpoint.annotation.prediction import Prediction, Predictor, TrainingInput
from fewpoint.methods.fused.supervoxels import coarsen_supervoxels

PREVIEW_SUPERVOXEL_COUNT = 50_000
MIN_COARSENING_RATIO = 3.0  # a smaller scan is predicted fast enough without a preview


def needs_preview(predictor: Predictor) -> bool:
    return len(predictor.segmenter.supervoxels) >= MIN_COARSENING_RATIO * PREVIEW_SUPERVOXEL_COUNT


class Previewer:
    """Predicts for groups of the exact predictor's supervoxels, which take the role of the points."""

    def __init__(self, exact_predictor: Predictor) -> None:
        segmenter, initial = exact_predictor.segmenter, exact_predictor.initial
        self._supervoxels = supervoxels = segmenter.supervoxels
        groups = coarsen_supervoxels(supervoxels, PREVIEW_SUPERVOXEL_COUNT, segmenter.method.config)
        if initial is not None:
            initial = InitialPrediction(*(values[supervoxels.point_indices] for values in initial))
        self._predictor = Predictor(replace(segmenter, supervoxels=groups, is_cancelled=None), initial)
        self._coarse_prediction: Prediction | None = None

    def update_prediction(self, displayed: Prediction | None, training: TrainingInput) -> Prediction | None:
        """Return `displayed`, changed only where the coarse prediction has changed, so that the rest cannot flicker."""
        supervoxel_indices = self._supervoxels.point_supervoxels[training.point_indices]
        is_usable = supervoxel_indices >= 0
        previous = self._coarse_prediction
        self._coarse_prediction = current = self._predictor.predict(
            TrainingInput(supervoxel_indices[is_usable], training.class_ids[is_usable], training.is_assignable)
        )
        if displayed is None or previous is None:
            return displayed
        is_changed = np.append((current.class_ids != previous.class_ids).take(current.point_supervoxels), False)
        changed = np.flatnonzero(is_changed)
        class_ids, confidences = displayed.class_ids.copy(), displayed.confidences.copy()
        class_ids[changed] = current.get_class_ids(changed)
        confidences[changed] = current.get_confidences(changed)
        is_corrected = displayed.is_corrected | is_changed
        return replace(displayed, class_ids=class_ids, confidences=confidences, is_corrected=is_corrected)

    def suggest_points(self, has_label: np.ndarray, count: int) -> np.ndarray:
        assert self._coarse_prediction is not None
        point_indices = self._supervoxels.point_indices
        return point_indices[self._predictor.suggest_points(self._coarse_prediction, has_label[point_indices], count)]
