"""The fitted curves from a classifier's scores to probabilities and to IoU.

Each is a logistic curve. docs/quality.md names the sites that they were fitted on, and those that were held out.
"""

import numpy as np

CONFIDENCE_NOVELTY_WEIGHT, CONFIDENCE_BIAS = -1.0, 0.9
IOU_NOVELTY_WEIGHT, IOU_BIAS = -0.7, -0.2
SUSPECT_WEIGHT, SUSPECT_BIAS = 1.2, -4.4
# A voxel is unfamiliar if its novelty exceeds the typical one of its tile by the margin. A scan that differs from the
# examples throughout is mostly labelled well, and a part that differs much more is mostly another thing.
UNFAMILIAR_MARGIN, UNFAMILIAR_STEEPNESS = 0.8, 10
MAX_TYPICAL_NOVELTY = 1.0  # so that a tile that shows nothing but an unknown thing is unfamiliar too

# Added to shares before a logarithm, since a forest of a few dozen trees cannot resolve smaller ones.
_SHARE_OFFSET, _IOU_OFFSET, _SUSPECT_OFFSET = 0.01, 0.02, 0.003
_MIN_MARGIN = 1e-3  # of the best class over a uniform distribution


def compute_novelty_limit(typical_novelty: float) -> float:
    """Return the novelty above which a voxel is unfamiliar."""
    return min(typical_novelty, MAX_TYPICAL_NOVELTY) + UNFAMILIAR_MARGIN


def calibrate_confidence(best_shares: np.ndarray, novelty: np.ndarray, novelty_limit: float) -> np.ndarray:
    """Return the probability that the best class is right, from its share of the scores.

    It is a product with the probability of being familiar, so that unanimous votes cannot outweigh that.
    """
    log_odds = _to_log_odds(best_shares, _SHARE_OFFSET) + CONFIDENCE_NOVELTY_WEIGHT * novelty + CONFIDENCE_BIAS
    return _to_probability(log_odds) * _to_probability(UNFAMILIAR_STEEPNESS * (novelty_limit - novelty))


def calibrate_iou(expected_iou: np.ndarray, mean_novelty: np.ndarray) -> np.ndarray:
    """Return each class's IoU in 0..1, from the one that its scores imply."""
    return _to_probability(_to_log_odds(expected_iou, _IOU_OFFSET) + IOU_NOVELTY_WEIGHT * mean_novelty + IOU_BIAS)


def calibrate_suspect(label_shares: np.ndarray, rival_shares: np.ndarray) -> np.ndarray:
    """Return the probability that a label is wrong if 1 % are, from the held-out shares of it and of its best rival."""
    log_ratio = np.log((rival_shares + _SUSPECT_OFFSET) / (label_shares + _SUSPECT_OFFSET))
    return _to_probability(SUSPECT_WEIGHT * log_ratio + SUSPECT_BIAS)


def rescale_probabilities(shares: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return (row_count, class_count) rows that sum to 1 and whose best class has the `confidence`.

    Rows are mixed with a uniform or with a one-hot one, so the order of the classes stays, and the best class keeps
    more than a uniform share.
    """
    uniform = np.float32(1 / shares.shape[1])
    best = shares.max(axis=1, keepdims=True)
    target = np.maximum(confidence[:, None], uniform + np.float32(_MIN_MARGIN))
    is_best = np.arange(shares.shape[1]) == shares.argmax(axis=1, keepdims=True)
    end = np.where(target < best, uniform, is_best)
    gap = end.max(axis=1, keepdims=True) - best
    return shares + (end - shares) * np.divide(target - best, gap, out=np.zeros_like(gap), where=gap != 0)


def _to_log_odds(shares: np.ndarray, offset: float) -> np.ndarray:
    return np.log((shares + offset) / (1 - shares + offset))


def _to_probability(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2  # the logistic function, in a form that cannot overflow
