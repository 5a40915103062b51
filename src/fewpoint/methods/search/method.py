"""The search as a method for scans. Its scores have one more column than there are classes: that of no class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewpoint.methods.registry import MethodOptions
from fewpoint.methods.search.config import CONFIG
from fewpoint.methods.search.examples import ExampleObjects, extract_example_objects
from fewpoint.methods.search.matching import Matcher
from fewpoint.scans.chunk import COLOR, INTENSITY
from fewpoint.scans.tile import Tile

_ATTRIBUTE_GROUPS = (COLOR, COLOR, COLOR, INTENSITY)  # of each of cells.ATTRIBUTE_COLUMNS


@dataclass(frozen=True)
class SearchMethod:
    examples_type = ExampleObjects
    head_type = ExampleObjects

    def for_fill_in(self, bounds: np.ndarray) -> "SearchMethod":
        return self

    def adapt_groups(self, attribute_groups: frozenset[str], spacing_ratio: float) -> frozenset[str]:
        return attribute_groups

    def extract_features(self, tile: Tile) -> Tile:
        return tile

    def sample_training_data(self, features: Tile, point_classes: np.ndarray) -> ExampleObjects:
        return extract_example_objects(features.voxels.means, features.to_voxel_classes(point_classes) >= 0)

    def merge_training_data(self, parts: Sequence[ExampleObjects]) -> ExampleObjects:
        return ExampleObjects.from_rows([rows for part in parts for rows in part.list_rows()])

    def fit(self, examples: ExampleObjects, class_count: int, attribute_groups: frozenset[str]) -> ExampleObjects:
        Matcher.from_examples(examples)  # raises if they show no object
        return examples

    def predict_scores(
        self,
        features: Tile,
        head: ExampleObjects,
        class_count: int,
        attribute_groups: frozenset[str],
        point_classes: np.ndarray | None,
    ) -> np.ndarray:
        is_known = None if point_classes is None else features.to_voxel_classes(point_classes) >= 0
        uses_attributes = np.array([group in attribute_groups for group in _ATTRIBUTE_GROUPS])
        return _to_scores(Matcher.from_examples(head).compute_costs(features.voxels.means, uses_attributes, is_known))


def _to_scores(costs: np.ndarray) -> np.ndarray:
    """Return (voxel_count, 2) float32 scores of the class and of no class: a logistic function of the cost."""
    shares = 0.5 + 0.5 * np.tanh((CONFIG.max_cost - costs) / (2 * CONFIG.cost_softness))
    return np.column_stack([shares, 1 - shares]).astype(np.float32)


def create_scan_method(options: MethodOptions) -> SearchMethod:
    return SearchMethod()
