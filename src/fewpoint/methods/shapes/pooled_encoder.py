"""Shape classification as in the Point-NN and Seg-NN papers: pooled encoder features and a memory bank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fewpoint.classifiers.memory_bank import CANDIDATE_GAMMAS, MemoryBank
from fewpoint.features.encoders.base import Encoder
from fewpoint.geometry.normalization import normalize_to_unit_ball
from fewpoint.geometry.surface_sampling import CLASSIFICATION_POINT_COUNT

# Combines the maximum and the mean over the points of the last level, each (shape_count, width).
PoolingRule = Callable[[np.ndarray, np.ndarray], np.ndarray]


def pool_max(maximum: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return maximum


def pool_mean(maximum: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return mean


def pool_max_plus_mean(maximum: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return maximum + mean


@dataclass(frozen=True)
class PooledEncoderMethod:
    encoder: Encoder
    pooling_rule: PoolingRule
    candidate_gammas: Sequence[float] = CANDIDATE_GAMMAS

    head_type = MemoryBank

    def extract_features(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        # Smaller samples repeat their points, because all clouds of a batch must have one size.
        batch = np.array([np.resize(normalize_to_unit_ball(xyz), (CLASSIFICATION_POINT_COUNT, 3)) for xyz in samples])
        last_level_width = self.encoder.width * 2**self.encoder.stages
        maximum, mean = self.encoder.pool(batch)[:, :, -last_level_width:].swapaxes(0, 1)
        return np.ascontiguousarray(self.pooling_rule(maximum, mean))

    def fit(self, features: np.ndarray, classes: np.ndarray) -> MemoryBank:
        return MemoryBank.fit(features, classes, self.candidate_gammas)

    def predict_probabilities(self, head: MemoryBank, features: np.ndarray) -> np.ndarray:
        return head.predict_probabilities(features)
