"""The classification head of Point-NN and Seg-NN: a class scores exp(−γ (1 − cosine)), summed over its examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fewpoint.classifiers.targets import encode_one_hot, select_validation_indices
from fewpoint.core.linalg import compute_row_norms, softmax
from fewpoint.core.parallel import parallel_matmul
from fewpoint.core.records import ArrayRecord

CANDIDATE_GAMMAS = (100, 10, 30, 300, 1000, 3000)  # a tie goes to the first, which is the papers' value


@dataclass(frozen=True)
class MemoryBank(ArrayRecord):
    examples: np.ndarray = field(metadata={"key": "memory"})  # (example_count, width) unit vectors
    classes: np.ndarray  # (example_count,) class indices
    gamma: np.ndarray  # (1,) float32

    @classmethod
    def fit(
        cls, features: np.ndarray, classes: np.ndarray, candidate_gammas: Sequence[float] = CANDIDATE_GAMMAS
    ) -> Self:
        """Store (example_count, width) features, with the γ of highest leave-one-out accuracy."""
        examples = features / compute_row_norms(features)
        validation = select_validation_indices(classes)
        cosines = parallel_matmul(examples[validation], examples.T)
        cosines[np.arange(len(validation)), validation] = -1  # an example does not vote for itself

        def count_correct(gamma: float) -> int:
            return int(np.sum(_sum_votes(cosines, gamma, classes).argmax(1) == classes[validation]))

        return cls(examples, classes, np.array([max(candidate_gammas, key=count_correct)], np.float32))

    def predict_probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return (row_count, class_count) probabilities for (row_count, width) features."""
        cosines = parallel_matmul(features / compute_row_norms(features), self.examples.T)
        return _sum_votes(cosines, self.gamma.item(), self.classes)


def _sum_votes(cosines: np.ndarray, gamma: float, classes: np.ndarray) -> np.ndarray:
    return parallel_matmul(softmax(gamma * cosines), encode_one_hot(classes))
