"""The protocol of the methods that classify whole shapes."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from fewpoint.core.records import ArrayRecord

Head = TypeVar("Head", bound=ArrayRecord)


class ShapeMethod(Protocol[Head]):
    """Maps each shape to one feature vector, and classifies those vectors."""

    @property
    def head_type(self) -> type[Head]:
        """The record that `fit` returns and a model file stores."""

    def extract_features(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        """Return (shape_count, width) features of surface samples, each (point_count, 3) at any position and scale."""

    def fit(self, features: np.ndarray, classes: np.ndarray) -> Head:
        """Return a head from the examples' features and their (shape_count,) class indices."""

    def predict_probabilities(self, head: Head, features: np.ndarray) -> np.ndarray:
        """Return (shape_count, class_count) probabilities."""
