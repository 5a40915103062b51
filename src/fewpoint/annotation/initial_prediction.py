"""The prediction that labelling work can start from: that of a model, or of a preset."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fewpoint.annotation.edit_log import StartOptions
from fewpoint.annotation.label_state import CLASS_ID_COUNT, NO_CLASS
from fewpoint.estimators.aerial import AERIAL_CODES, AerialPreset, UserExamples
from fewpoint.estimators.scan_labeler import ScanLabeler, to_probabilities
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TileRunner
from fewpoint.terrain.asprs import CLASS_NAMES, VEGETATION_CODES

MAX_CONFIDENCE = 255


class InitialPrediction(NamedTuple):
    class_ids: np.ndarray  # (point_count,) uint8
    confidences: np.ndarray  # (point_count,) uint8, up to MAX_CONFIDENCE

    @classmethod
    def create_empty(cls, point_count: int) -> "InitialPrediction":
        return cls(np.full(point_count, NO_CLASS, np.uint8), np.zeros(point_count, np.uint8))


class InitialLabeler(Protocol):
    @property
    def class_names(self) -> dict[int, str]:
        """The name of each code that it can assign, in ascending order of code. A name can be empty."""

    def predict(
        self, scan: Scan, class_ids: np.ndarray, runner: TileRunner, report_progress: Callable[[float], None]
    ) -> InitialPrediction:
        """`class_ids` has the id of each entry of `class_names`."""


@dataclass(frozen=True)
class ModelLabeler:
    model: Segmenter
    scale: float | None = None  # converts the scan to the examples' unit

    @property
    def class_names(self) -> dict[int, str]:
        return {code: (self.model.names or {}).get(code, "") for code in self.model.classes_.tolist()}

    def predict(
        self, scan: Scan, class_ids: np.ndarray, runner: TileRunner, report_progress: Callable[[float], None]
    ) -> InitialPrediction:
        with self.model.open_transfer(scan, self.scale, runner) as labeler:
            return _predict_tiles(labeler, class_ids, report_progress)


@dataclass(frozen=True)
class AerialLabeler:
    """The aerial preset of `segment`. Ground and noise come from the terrain, and so have full confidence."""

    scale: float | None = None  # converts the scan to meters

    @property
    def class_names(self) -> dict[int, str]:
        return {code: CLASS_NAMES[code] for code in sorted(AERIAL_CODES)}

    def predict(
        self, scan: Scan, class_ids: np.ndarray, runner: TileRunner, report_progress: Callable[[float], None]
    ) -> InitialPrediction:
        preset = AerialPreset.from_scan(scan, UserExamples(), self.scale)
        prediction = InitialPrediction.create_empty(len(scan))
        with preset.open_labeler(Segmenter(), runner) as labeler:
            if labeler is not None:  # its codes are ASPRS codes, which fit a byte
                prediction = _predict_tiles(labeler, labeler.classifier.class_codes, report_progress)
        ids_by_code = np.full(CLASS_ID_COUNT, NO_CLASS, np.uint8)
        ids_by_code[list(self.class_names)] = class_ids
        start = 0
        for cloud in scan.iter_clouds():
            rows = slice(start, start + len(cloud))
            codes = preset.combine_codes(cloud, start, prediction.class_ids[rows].astype(np.int32))
            is_learned = (codes == prediction.class_ids[rows]) | np.isin(codes, VEGETATION_CODES)
            prediction.confidences[rows][~is_learned | (prediction.class_ids[rows] == NO_CLASS)] = MAX_CONFIDENCE
            prediction.class_ids[rows] = ids_by_code[codes]  # the code -1 selects NO_CLASS
            start = rows.stop
        return prediction


def create_initial_labeler(options: StartOptions) -> InitialLabeler | None:
    if options.model:
        return ModelLabeler(Segmenter.load(options.model), options.scale)
    return AerialLabeler(options.scale) if options.preset else None


def _predict_tiles(
    labeler: ScanLabeler, class_ids: np.ndarray, report_progress: Callable[[float], None]
) -> InitialPrediction:
    """`class_ids` has the value to store for each of the labeler's classes."""
    prediction = InitialPrediction.create_empty(len(labeler.tiles.scan))
    point_count = 0
    for point_indices, decisions in labeler.label_tiles(_decide_classes):
        prediction.class_ids[point_indices] = class_ids[decisions[:, 0]]
        prediction.confidences[point_indices] = decisions[:, 1]
        point_count += len(decisions)
        report_progress(point_count / len(prediction.class_ids))
    return prediction


def _decide_classes(scores: np.ndarray) -> np.ndarray:
    """Return (row_count, 2) uint8: the best class index and its confidence."""
    return np.column_stack([scores.argmax(1), MAX_CONFIDENCE * to_probabilities(scores).max(1)]).astype(np.uint8)
