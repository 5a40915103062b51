"""Agreement between predicted and true labels. Scores are in percent."""

from collections import Counter
from collections.abc import Mapping
from typing import Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.core.cloud import UNLABELLED
from fewpoint.core.errors import FewpointError


class ClassScores(TypedDict):
    name: str
    points: int
    iou: float
    precision: float
    recall: float


class ConfusionEntry(TypedDict):
    truth: int
    predicted: int
    points: int


class EvaluationReport(TypedDict):
    miou: float  # over the true classes
    accuracy: float
    points: int
    classes: dict[int, ClassScores]
    confusions: list[ConfusionEntry]  # the largest first


class ConfusionMatrix:
    """Sparse counts of (true, predicted) pairs, accumulated over chunks. Points with no true label are not scored."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[int, int]] = Counter()

    def add(self, predicted: np.ndarray, truth: np.ndarray) -> Self:
        if len(predicted) != len(truth):
            raise FewpointError(
                f"expected {len(truth):,} predicted labels, one for each true one, got {len(predicted):,}."
            )
        is_scored = truth >= 0
        predicted_keys = np.maximum(predicted[is_scored].astype(np.int64), UNLABELLED) - UNLABELLED
        keys, counts = np.unique(truth[is_scored].astype(np.int64) << 32 | predicted_keys, return_counts=True)
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            true_code, predicted_key = divmod(key, 1 << 32)
            self.counts[true_code, predicted_key + UNLABELLED] += count
        return self

    def compute_report(self, names: Mapping[int, str] | None = None) -> EvaluationReport:
        if not self.counts:
            raise FewpointError("expected labelled points in the truth, got none, so there is nothing to score.")
        true_counts: Counter[int] = Counter()
        predicted_counts: Counter[int] = Counter()
        for (true_code, predicted_code), count in self.counts.items():
            true_counts[true_code] += count
            predicted_counts[predicted_code] += count
        classes = {}
        for code in sorted(true_counts):
            correct_count = self.counts[code, code]
            classes[code] = ClassScores(
                name=(names or {}).get(code, ""),
                points=true_counts[code],
                iou=100 * correct_count / (true_counts[code] + predicted_counts[code] - correct_count),
                precision=100 * correct_count / max(predicted_counts[code], 1),
                recall=100 * correct_count / true_counts[code],
            )
        return EvaluationReport(
            miou=float(np.mean([scores["iou"] for scores in classes.values()])),
            accuracy=100 * sum(self.counts[code, code] for code in true_counts) / true_counts.total(),
            points=true_counts.total(),
            classes=classes,
            confusions=[
                ConfusionEntry(truth=true_code, predicted=predicted_code, points=count)
                for (true_code, predicted_code), count in self.counts.most_common()
                if true_code != predicted_code
            ],
        )


def evaluate(predicted: ArrayLike, truth: ArrayLike, names: Mapping[int, str] | None = None) -> EvaluationReport:
    """Score labels against true ones: `miou`, `accuracy`, `points`, `classes` and `confusions`."""
    return ConfusionMatrix().add(np.asarray(predicted), np.asarray(truth)).compute_report(names)


def compute_part_miou(predicted: np.ndarray, truth: np.ndarray, parts: np.ndarray) -> float:
    """Return one shape's mean IoU over its category's `parts`. A part that is neither true nor predicted scores 100."""
    is_predicted, is_true = predicted == parts[:, None], truth == parts[:, None]
    intersections, unions = (is_predicted & is_true).sum(1), (is_predicted | is_true).sum(1)
    return 100 * float(np.where(unions, intersections / np.maximum(unions, 1), 1).mean())
