"""The confidence of a tile's voxels, and the evidence that a tile gives of the quality of its labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fewpoint.core.parallel import make_slices, parallel_map
from fewpoint.core.records import ArrayRecord
from fewpoint.features import position
from fewpoint.features.tile_features import TileFeatures
from fewpoint.geometry.hashing import sample_per_class
from fewpoint.geometry.voxel_grid import OCTANT_BITS
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.methods.fused.head import select_columns
from fewpoint.methods.fused.method import FillInMethod, TransferMethod
from fewpoint.quality.calibration import calibrate_confidence, compute_novelty_limit
from fewpoint.quality.folds import count_locations
from fewpoint.quality.novelty import NoveltyModel

MAX_REFERENCES_PER_CLASS = 256  # of the examples
MAX_CANDIDATE_COUNT = 16384  # voxels of a tile whose scores enter the estimate
SAMPLE_COUNT = 1024  # of those, the ones whose novelty enters it
SCAN_REFERENCE_COUNT = 128
NOVELTY_CELL_LEVEL = 2  # consecutive voxels of one class in a cell of 2 ** level voxels share their novelty
LOCATION_CELL_WIDTH = 16  # voxels; examples in one such cell count as one location
_SLICE_VOXEL_COUNT = 16384
_MIN_SCORE = np.float32(1e-12)


@dataclass(frozen=True)
class VoxelSample(ArrayRecord):
    """Each array has a row for each sampled voxel."""

    point_indices: np.ndarray  # in the scan, of one of the voxel's points; -1 for an adjoining scan's
    classes: np.ndarray  # as predicted
    novelty: np.ndarray
    is_unfamiliar: np.ndarray
    weights: np.ndarray  # the number of points that the voxel stands for


@dataclass(frozen=True)
class Evidence:
    """All that an estimate needs of one tile, or of several."""

    confusion: np.ndarray  # (class_count, class_count) expected point counts, by predicted and then by true class
    vote_counts: np.ndarray  # (class_count,) the sum of each class's share over the points
    sample: VoxelSample

    @classmethod
    def merge(cls, parts: Sequence["Evidence"]) -> "Evidence":
        return cls(
            np.sum([part.confusion for part in parts], axis=0),
            np.sum([part.vote_counts for part in parts], axis=0),
            VoxelSample.concatenate([part.sample for part in parts]),
        )


@dataclass(frozen=True)
class ExampleProfile:
    """What an assessment needs of a model's examples."""

    novelty_model: NoveltyModel
    location_counts: np.ndarray | None  # (class_count,); None for a model of version 1

    @classmethod
    def from_examples(
        cls, method: TransferMethod | FillInMethod, examples: ExampleSet, class_count: int, groups: frozenset[str]
    ) -> "ExampleProfile":
        rows = sample_per_class(examples.classes, examples.priorities, MAX_REFERENCES_PER_CLASS)
        examples = examples.select_rows(rows[examples.classes[rows] >= 0])
        columns = select_columns(method.columns, groups, method.config)
        columns = [index for index in columns if method.columns[index][0] != position.GROUP]
        location_counts = None
        if examples.positions is not None:
            location_counts = count_locations(examples.classes, examples.positions, class_count, LOCATION_CELL_WIDTH)
        return cls(NoveltyModel.fit(examples, class_count, columns), location_counts)


@dataclass(frozen=True)
class TileAssessment:
    """scores: (voxel_count, class_count), of which the rows in the halo are 0."""

    novelty_model: NoveltyModel
    features: TileFeatures
    scores: np.ndarray

    def compute_confidence(self) -> np.ndarray:
        """Return the (voxel_count,) float32 probability that each voxel's best class is right."""
        confidence = np.zeros(len(self.scores), np.float32)
        if len(self._candidates):
            fill_rows = partial(self._fill_confidence, self._novelty_limit, confidence)
            parallel_map(fill_rows, make_slices(len(confidence), _SLICE_VOXEL_COUNT))
        return confidence

    def collect_evidence(self, is_example: np.ndarray | None) -> Evidence | None:
        """`is_example` (point_count,) marks the points whose labels were given. Return None if no others remain."""
        predicted_shares = self._compute_predicted_shares(is_example)
        if not predicted_shares.any():
            return None
        weights = self._candidate_weights * predicted_shares
        shares = _to_shares(self.scores[self._candidates])
        # Smoothing leaves every class a little of each voxel's score. Squares remove most of that.
        probabilities = _to_shares(shares**2) * weights[:, None]
        classes, class_count = self._candidate_classes, shares.shape[1]
        confusion = np.array([np.bincount(classes, column, class_count) for column in probabilities.T]).T

        rows, sample_weights = self._sample
        is_unfamiliar = self._sample_novelty > self._novelty_limit
        sample_weights = sample_weights * predicted_shares[rows]
        sample = VoxelSample(
            self._candidate_points[rows], classes[rows], self._sample_novelty, is_unfamiliar, sample_weights
        )
        return Evidence(confusion, (weights[:, None] * shares).sum(axis=0), sample)

    @cached_property
    def _stride(self) -> int:
        core_count = sum(block.stop - block.start for block in self.features.tile.get_core_blocks())
        return 1 + core_count // MAX_CANDIDATE_COUNT

    @cached_property
    def _candidates(self) -> np.ndarray:
        """Evenly spaced voxels outside the halo. Their order is spatial, and does not depend on that of the points."""
        tile = self.features.tile
        indices = np.arange(0, len(self.scores), self._stride)
        return indices[tile.is_in_core(tile.voxels.means[indices])]

    @cached_property
    def _candidate_classes(self) -> np.ndarray:
        return self.scores[self._candidates].argmax(axis=1)

    @cached_property
    def _candidate_sizes(self) -> np.ndarray:
        offsets = self.features.tile.voxels.offsets
        return offsets[self._candidates + 1] - offsets[self._candidates]

    @cached_property
    def _candidate_weights(self) -> np.ndarray:
        """The number of points that each candidate stands for."""
        return self._candidate_sizes * float(self._stride)

    @cached_property
    def _candidate_points(self) -> np.ndarray:
        """The index in the scan of one point of each candidate; -1 for an adjoining scan's."""
        tile = self.features.tile
        indices = tile.voxels.order[tile.voxels.offsets[self._candidates]]
        return (indices if tile.point_indices is None else tile.point_indices[indices]).astype(np.int64)

    @cached_property
    def _scan_references(self) -> np.ndarray:
        rows = _draw_sample(self._candidate_classes, self._candidate_weights, SCAN_REFERENCE_COUNT)[0]
        return self.novelty_model.standardize_features(self.features.extract_rows(self._candidates[rows]))

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        return _draw_sample(self._candidate_classes, self._candidate_weights, SAMPLE_COUNT)

    @cached_property
    def _sample_novelty(self) -> np.ndarray:
        rows = self._sample[0]
        return self._compute_novelty(self._candidates[rows], self._candidate_classes[rows])

    @cached_property
    def _novelty_limit(self) -> float:
        return compute_novelty_limit(float(np.median(self._sample_novelty)))

    def _compute_predicted_shares(self, is_example: np.ndarray | None) -> np.ndarray:
        """Return the share of each candidate's points that are the scan's own, and no examples."""
        shares = (self._candidate_points >= 0).astype(float)
        if is_example is not None:
            voxels = self.features.tile.voxels
            example_counts = np.bincount(voxels.voxel_index[is_example], minlength=len(voxels))
            shares *= 1 - example_counts[self._candidates] / self._candidate_sizes
        return shares

    def _compute_novelty(self, voxel_indices: np.ndarray, classes: np.ndarray) -> np.ndarray:
        features = self.novelty_model.standardize_features(self.features.extract_rows(voxel_indices))
        return self.novelty_model.compute_novelty(features, classes, self._scan_references)

    def _fill_confidence(self, novelty_limit: float, confidence: np.ndarray, rows: slice) -> None:
        tile = self.features.tile
        voxel_indices = rows.start + np.flatnonzero(tile.is_in_core(tile.voxels.means[rows]))
        if not len(voxel_indices):
            return
        shares = _to_shares(self.scores[voxel_indices])
        classes = shares.argmax(axis=1)
        cells = tile.voxels.keys[voxel_indices] >> NOVELTY_CELL_LEVEL * OCTANT_BITS
        starts = np.flatnonzero(np.diff(cells, prepend=-1) | np.diff(classes, prepend=-1))
        lengths = np.diff(starts, append=len(classes))
        middles = starts + lengths // 2
        novelty = self._compute_novelty(voxel_indices[middles], classes[middles]).repeat(lengths)
        confidence[voxel_indices] = calibrate_confidence(
            shares[np.arange(len(classes)), classes], novelty, novelty_limit
        )


def _to_shares(scores: np.ndarray) -> np.ndarray:
    scores = scores + _MIN_SCORE
    return scores / np.einsum("ij->i", scores)[:, None]  # several times faster than a sum over a short axis


def _draw_sample(classes: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of a systematic sample, and the weight that each stands for.

    Each class gets draws by the square root of its weight, so that rare classes are measured too.
    """
    class_scales = np.sqrt(np.maximum(np.bincount(classes, weights), _MIN_SCORE))
    order = np.argsort(classes, kind="stable")
    cumulative = np.cumsum((weights / class_scales[classes])[order])
    step = cumulative[-1] / count
    rows, draw_counts = np.unique(order[cumulative.searchsorted((np.arange(count) + 0.5) * step)], return_counts=True)
    return rows, draw_counts * step * class_scales[classes[rows]]
