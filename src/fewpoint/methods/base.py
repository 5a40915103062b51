"""The protocol of a method for whole scans. Classes are indices from 0, and -1 is unlabelled."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from fewpoint.core.records import ArrayRecord
from fewpoint.scans.tile import Tile

Features = TypeVar("Features")
Examples = TypeVar("Examples", bound=ArrayRecord)
Head = TypeVar("Head", bound=ArrayRecord)


class ScanMethod(Protocol[Features, Examples, Head]):
    """The steps are stateless. A model stores the examples, and a head for all of their attribute groups."""

    @property
    def examples_type(self) -> type[Examples]: ...

    @property
    def head_type(self) -> type[Head]: ...

    def for_fill_in(self, bounds: np.ndarray) -> "ScanMethod[Features, Examples, Head]":
        """Return the variant for examples that lie in the scan to label, whose (2, 3) `bounds` are in voxels."""

    def adapt_groups(self, attribute_groups: frozenset[str], spacing_ratio: float) -> frozenset[str]:
        """Return the groups to fit a head for, given a scan's point spacing over the examples'."""

    def extract_features(self, tile: Tile) -> Features:
        """Return what the other steps need of a tile. No example affects it."""

    def sample_training_data(self, features: Features, point_classes: np.ndarray) -> Examples:
        """Return the examples of a tile that has at least one labelled point."""

    def merge_training_data(self, parts: Sequence[Examples]) -> Examples:
        """Return a bounded sample of the examples of several tiles."""

    def fit(self, examples: Examples, class_count: int, attribute_groups: frozenset[str]) -> Head:
        """Return a head that uses no attribute group but these."""

    def predict_scores(
        self,
        features: Features,
        head: Head,
        class_count: int,
        attribute_groups: frozenset[str],
        point_classes: np.ndarray | None,
    ) -> np.ndarray:
        """Return (voxel_count, class_count) non-negative scores, valid outside the halo.

        `point_classes` are the examples' classes when filling in, and else None.
        """
