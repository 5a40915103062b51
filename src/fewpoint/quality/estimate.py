"""The estimated quality of a model or of a labelled scan. Scores and shares are in percent."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fewpoint.quality.assessment import Evidence, VoxelSample
from fewpoint.quality.calibration import calibrate_iou
from fewpoint.quality.regions import Position, round_position
from fewpoint.scans.scan import Scan

POOR_MIOU, GOOD_MIOU = 65, 80
# A class that has fewer points, and a smaller share of all votes, is taken as absent from the scan.
MIN_PRESENT_POINT_COUNT, MIN_PRESENT_VOTE_SHARE = 200, 0.01
MIN_CONFUSED_SHARE = 0.15  # of the smaller class of a pair
MAX_CONFUSED_PAIR_COUNT = 3
# A class that is not good is short of examples if they lie at few locations, or much of it is unlike them.
MIN_LOCATION_COUNT, MAX_UNFAMILIAR_CLASS_SHARE = 5, 0.15
MIN_LOCATED_SHARE = 0.005  # of the points, for a concentration of unfamiliar ones to be named
MAX_LOCATED_COUNT = 3
CONCENTRATION_RADIUS = 0.1  # of the scan's extent
_MAX_COMPARED_COUNT = 1000
_MIN_COUNT = 1e-9

Rating = Literal["poor", "fair", "good"]


class ConfusedPair(NamedTuple):
    first_code: int
    second_code: int


@dataclass(frozen=True)
class QualityEstimate:
    iou: dict[int, float]  # by code, for the classes that are present
    confused: list[ConfusedPair]  # the worst first
    short_of_examples: list[int]  # codes
    unfamiliar_share: float | None = None  # of the points; None without a scan
    unfamiliar_positions: tuple[Position, ...] = ()  # where most of them are, in the file's coordinates

    @property
    def miou(self) -> float:
        """0 if no class could be tested."""
        return sum(self.iou.values()) / max(len(self.iou), 1)

    @property
    def rating(self) -> Rating:
        return rate_iou(self.miou)

    def to_json(self) -> dict[str, object]:
        return {
            "miou": round(self.miou, 1),
            "rating": self.rating,
            "iou": {code: round(iou, 1) for code, iou in self.iou.items()},
            "confused": self.confused,
            "short_of_examples": self.short_of_examples,
            "unfamiliar_share": self.unfamiliar_share and round(self.unfamiliar_share, 1),
            "unfamiliar_positions": self.unfamiliar_positions,
        }


def rate_iou(iou: float) -> Rating:
    """Rate the score as it is printed, without decimals."""
    return "poor" if round(iou) < POOR_MIOU else "fair" if round(iou) < GOOD_MIOU else "good"


def compute_ious(confusion: np.ndarray) -> np.ndarray:
    """Return each class's IoU in 0..1, from a (class_count, class_count) matrix of point counts."""
    return confusion.diagonal() / np.maximum(_compute_unions(confusion), _MIN_COUNT)


def _compute_unions(confusion: np.ndarray) -> np.ndarray:
    return confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()


def estimate_from_confusion(
    confusion: np.ndarray, class_codes: np.ndarray, location_counts: np.ndarray | None, is_present: np.ndarray
) -> QualityEstimate:
    """Return the estimate that a cross-validation gives. `is_present` marks the classes that it could test."""
    ious = 100 * compute_ious(confusion)
    return QualityEstimate(
        dict(zip(class_codes[is_present].tolist(), ious[is_present].tolist(), strict=True)),
        _find_confused_pairs(confusion, class_codes, is_present),
        class_codes[~is_present | (_has_few_locations(location_counts) & (ious < GOOD_MIOU))].tolist(),
    )


def estimate_from_evidence(
    evidence: Evidence,
    sample_xyz: np.ndarray,
    scan: Scan,
    class_codes: np.ndarray,
    location_counts: np.ndarray | None,
    given_counts: np.ndarray,
) -> QualityEstimate:
    """Return the estimate for a scan.

    sample_xyz: (sample_count, 3) the file's coordinates of `evidence.sample`.
    given_counts: (class_count,) the scan's points that were examples. They keep their labels, so they count as right.
    """
    sample, class_count = evidence.sample, len(class_codes)
    sample_counts = np.maximum(np.bincount(sample.classes, sample.weights, class_count), _MIN_COUNT)
    mean_novelty = np.bincount(sample.classes, sample.weights * sample.novelty, class_count) / sample_counts
    unions = _compute_unions(evidence.confusion)
    intersections = calibrate_iou(compute_ious(evidence.confusion), mean_novelty) * unions
    ious = 100 * (intersections + given_counts) / np.maximum(unions + given_counts, _MIN_COUNT)

    is_present = (given_counts > 0) | (evidence.confusion.sum(axis=1) >= MIN_PRESENT_POINT_COUNT)
    is_present |= evidence.vote_counts >= min(MIN_PRESENT_VOTE_SHARE, 0.5 / class_count) * evidence.vote_counts.sum()
    unfamiliar_weights = sample.weights * sample.is_unfamiliar
    unfamiliar_shares = np.bincount(sample.classes, unfamiliar_weights, class_count) / sample_counts
    is_short = _has_few_locations(location_counts) | (unfamiliar_shares > MAX_UNFAMILIAR_CLASS_SHARE)
    point_count = evidence.vote_counts.sum() + given_counts.sum()
    centers = _locate_unfamiliar(sample, scan.frame.transform(sample_xyz), MIN_LOCATED_SHARE * point_count)
    return QualityEstimate(
        dict(zip(class_codes[is_present].tolist(), ious[is_present].tolist(), strict=True)),
        _find_confused_pairs(evidence.confusion + np.diag(given_counts), class_codes, is_present),
        class_codes[is_short & is_present & (ious < GOOD_MIOU)].tolist(),
        float(100 * unfamiliar_weights.sum() / point_count),
        tuple(round_position(sample_xyz[center], scan) for center in centers),
    )


def _has_few_locations(location_counts: np.ndarray | None) -> np.ndarray:
    return np.array(False) if location_counts is None else location_counts < MIN_LOCATION_COUNT


def _find_confused_pairs(confusion: np.ndarray, class_codes: np.ndarray, is_present: np.ndarray) -> list[ConfusedPair]:
    unions = np.maximum(_compute_unions(confusion), _MIN_COUNT)
    shares = np.triu(confusion + confusion.T, 1) / np.minimum.outer(unions, unions) * np.outer(is_present, is_present)
    pairs = np.argwhere(shares >= MIN_CONFUSED_SHARE)
    worst_first = pairs[np.argsort(-shares[tuple(pairs.T)], kind="stable")]
    return [ConfusedPair(*codes) for codes in class_codes[worst_first[:MAX_CONFUSED_PAIR_COUNT]].tolist()]


def _locate_unfamiliar(sample: VoxelSample, xyz: np.ndarray, min_count: float) -> list[int]:
    """Return the rows of the sample that have the most unfamiliar ones around them, apart from each other."""
    rows = np.flatnonzero(sample.is_unfamiliar & (sample.weights > 0))
    if sample.weights[rows].sum() < min_count:
        return []
    stride = 1 + len(rows) // _MAX_COMPARED_COUNT
    rows, weights = rows[::stride], sample.weights[rows[::stride]] * stride
    extent = np.ptp(np.percentile(xyz, [1, 99], axis=0), axis=0).max()
    distances = np.abs(xyz[rows, None] - xyz[rows]).max(axis=2) / max(extent, _MIN_COUNT)
    centers = []
    for _ in range(MAX_LOCATED_COUNT):
        counts = (weights * (distances <= CONCENTRATION_RADIUS)).sum(axis=1) * (weights > 0)
        center = counts.argmax()
        if counts[center] < min_count:
            break
        centers.append(int(rows[center]))
        weights = weights * (distances[center] > 2 * CONCENTRATION_RADIUS)
    return centers
