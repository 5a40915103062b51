"""A method: each point gets the class with the nearest mean color."""

from dataclasses import dataclass

import numpy as np

from fewpoint.core.records import ArrayRecord
from fewpoint.methods.sliding_window import SlidingWindowMethod


@dataclass(frozen=True)
class MeanColors(ArrayRecord):
    rgb: np.ndarray  # (class_count, 3)


class NearestColorMethod:
    head_type = MeanColors

    def fit(self, blocks, class_count):
        rgb = np.concatenate([block.rgb for block in blocks])
        classes = np.concatenate([block.classes for block in blocks])
        return MeanColors(np.array([rgb[classes == index].mean(0) for index in range(class_count)]))

    def predict_scores(self, head, blocks):
        return [-100 * ((block.rgb[:, None] - head.rgb) ** 2).sum(2) for block in blocks]


def create_scan_method(options):
    return SlidingWindowMethod(NearestColorMethod())
