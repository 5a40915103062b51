"""The class of every point, from its label or else from the prediction. The page and the export both use this."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewpoint.annotation.label_state import (
    BATCH_POINT_COUNT,
    NO_CLASS,
    LabelSource,
    LabelState,
    create_code_table,
)
from fewpoint.annotation.prediction import Prediction
from fewpoint.core.parallel import make_slices

# A displayed label is 16 bits. The low byte is the class id; page/protocol.js has the same constants.
SOURCE_SHIFT = 8  # 3 bits of LabelSource
CHANGED_SHIFT = 11  # 1 bit: the code differs from the input file's
CONFIDENCE_SHIFT = 12  # the 4 high bits of the confidence byte
_DROPPED_CONFIDENCE_BITS = 4
DETAIL_SHIFT = 8  # with the detail "objects" or "matches", the whole high byte is a color index or a similarity
OBJECT_COLOR_COUNT = 255

Detail = Literal["confidence", "objects", "matches"] | None


def to_object_colors(identifiers: np.ndarray) -> np.ndarray:
    """Return uint8 color indices, with 0 for the identifier 0, which is no object."""
    return np.where(identifiers > 0, 1 + identifiers % OBJECT_COLOR_COUNT, 0).astype(np.uint8)


@dataclass(frozen=True)
class Result:
    state: LabelState
    prediction: Prediction | None
    object_colors: np.ndarray | None  # (point_count,) from `to_object_colors`
    similarities: np.ndarray | None  # (point_count,) uint8, of the latest search

    def get_class_ids(self, points: np.ndarray | slice) -> np.ndarray:
        """Return the uint8 class ids of `points`, which are indices in the scan."""
        class_ids = self.state.class_ids[points]
        if self.prediction is None or not self.state.is_fill_enabled:
            return class_ids
        return np.where(class_ids == NO_CLASS, self.prediction.get_class_ids(points), class_ids)

    def compute_all_class_ids(self) -> np.ndarray:
        batches = make_slices(len(self.state.class_ids), BATCH_POINT_COUNT)
        return np.concatenate([self.get_class_ids(batch) for batch in batches])

    def find_predicted_points(self, class_id: int) -> np.ndarray:
        """Return the indices of the points that have `class_id` only by prediction."""
        is_predicted = (self.compute_all_class_ids() == class_id) & (self.state.sources == LabelSource.NONE)
        return np.flatnonzero(is_predicted).astype(np.uint32)

    def compute_change_table(self) -> np.ndarray:
        """Return the (file class id, class id) mask of the pairs whose codes differ."""
        return create_code_table(self.state.initial_classes)[:, None] != create_code_table(self.state.classes)

    def encode_labels(self, point_indices: np.ndarray, change_table: np.ndarray, detail: Detail) -> np.ndarray:
        """Return the (n,) uint16 displayed labels."""
        labels = self.get_class_ids(point_indices).astype(np.uint16)
        if detail in ("objects", "matches"):
            values = self.object_colors if detail == "objects" else self.similarities
            return labels if values is None else labels | values[point_indices].astype(np.uint16) << DETAIL_SHIFT
        is_changed = change_table.take(self.state.file_class_ids[point_indices].astype(np.uint16) << 8 | labels)
        labels |= is_changed.astype(np.uint16) << CHANGED_SHIFT
        labels |= self.state.sources[point_indices].astype(np.uint16) << SOURCE_SHIFT
        if detail == "confidence" and self.prediction is not None:
            confidences = self.prediction.get_confidences(point_indices) >> _DROPPED_CONFIDENCE_BITS
            labels |= confidences.astype(np.uint16) << CONFIDENCE_SHIFT
        return labels
