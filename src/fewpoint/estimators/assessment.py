"""Calibrated confidence and estimated quality, while a fitted model labels a scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.core.records import select_prefix
from fewpoint.estimators.base import FittedModel
from fewpoint.estimators.scan_labeler import ScanLabeler, TileClassifier, TileResult, map_tiles, to_probabilities
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.methods.fused.head import select_columns
from fewpoint.methods.fused.method import FillInMethod, TransferMethod
from fewpoint.quality.assessment import Evidence, ExampleProfile, TileAssessment
from fewpoint.quality.calibration import rescale_probabilities
from fewpoint.quality.cross_validation import cross_validate
from fewpoint.quality.estimate import QualityEstimate, estimate_from_confusion, estimate_from_evidence
from fewpoint.quality.novelty import NoveltyModel
from fewpoint.scans.tiling import LoadTile

ASSESSED_METHOD = "fused"
FIRST_CALIBRATED_VERSION = 2  # a stored model of an earlier version keeps its probabilities

# From (voxel_count, class_count) scores, and the confidence if it was asked for, to a row for each voxel.
ReduceAssessed = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
# A memo for each set of attribute groups. It is no part of a model, which predicting never changes.
_PROFILE_CACHE: WeakKeyDictionary[FittedModel, dict[frozenset[str], ExampleProfile]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _TileTask:
    classifier: TileClassifier
    reduce_scores: ReduceAssessed
    novelty_model: NoveltyModel | None
    needs_confidence: bool
    is_calibrated: bool

    def __call__(self, load_tile: LoadTile) -> tuple[TileResult, Evidence | None]:
        tile, features, scores = self.classifier.score_tile(load_tile)
        confidence = evidence = None
        if self.novelty_model:
            assessment = TileAssessment(self.novelty_model, features, scores)
            example_labels = tile.labels if self.classifier.transductive else None
            evidence = assessment.collect_evidence(None if example_labels is None else example_labels >= 0)
            if self.needs_confidence and self.is_calibrated:
                confidence = assessment.compute_confidence()
        if self.needs_confidence and confidence is None:
            confidence = to_probabilities(scores).max(axis=1)
        return TileResult.from_voxel_values(tile, self.reduce_scores(scores, confidence)), evidence


class ScanAssessor:
    """Call `label_tiles`, then `add_chunk` for each run of the scan's points, and then `compute_estimate`."""

    def __init__(self, labeler: ScanLabeler) -> None:
        self.labeler = labeler
        model, classifier = labeler.model, labeler.classifier
        self._profile = model and _get_profile(model, classifier.method, classifier.attribute_groups)
        self.is_calibrated = bool(self._profile and model and model.method.version >= FIRST_CALIBRATED_VERSION)
        self._evidence: Evidence | None = None
        self._sample_xyz = np.empty((0, 3))

    def label_tiles(self, reduce_scores: ReduceAssessed, needs_confidence: bool) -> Iterator[TileResult]:
        """As `ScanLabeler.label_tiles`. Without a calibration, the confidence is the best class's share."""
        labeler, novelty_model = self.labeler, self._profile.novelty_model if self._profile else None
        task = _TileTask(labeler.classifier, reduce_scores, novelty_model, needs_confidence, self.is_calibrated)
        parts = []
        for result, evidence in map_tiles(task, labeler.tiles, labeler.runner):
            parts += [evidence] if evidence else []
            yield result
        if parts:  # sorted, so that the order in which a cluster's workers finish changes no sum
            self._evidence = Evidence.merge(sorted(parts, key=lambda part: part.sample.point_indices[0]))
            self._sample_xyz = np.zeros((len(self._evidence.sample.classes), 3))

    def add_chunk(self, cloud: PointCloud, start: int) -> None:
        if self._evidence:
            indices = self._evidence.sample.point_indices - start
            is_in_chunk = (indices >= 0) & (indices < len(cloud))
            self._sample_xyz[is_in_chunk] = cloud.xyz[indices[is_in_chunk]]

    def compute_estimate(self) -> QualityEstimate | None:
        """Return None if the method has no assessment, or if no point was predicted."""
        model = self.labeler.model
        if not (self._evidence and self._profile and model):
            return None
        return estimate_from_evidence(
            self._evidence,
            self._sample_xyz,
            self.labeler.tiles.scan,
            model.classes.codes,
            self._profile.location_counts,
            model.classes.counts * self.labeler.classifier.transductive,
        )


def predict_probabilities(labeler: ScanLabeler) -> np.ndarray:
    """Return (point_count, class_count) float32 probabilities; uniform for unusable points."""
    assessor = ScanAssessor(labeler)
    class_count = len(labeler.classifier.class_codes)
    probabilities = np.full((len(labeler.tiles.scan), class_count), 1 / class_count, np.float32)
    for point_indices, values in assessor.label_tiles(_to_calibrated_probabilities, assessor.is_calibrated):
        probabilities[point_indices] = values[:, :class_count]  # a search has a last column for no class
    return probabilities


def predict_confidence(labeler: ScanLabeler) -> np.ndarray:
    """Return the (point_count,) float32 confidence; 0 for unusable points."""
    confidence = np.zeros(len(labeler.tiles.scan), np.float32)
    for point_indices, values in ScanAssessor(labeler).label_tiles(lambda _, values: np.asarray(values), True):
        confidence[point_indices] = values
    return confidence


def estimate_scan_quality(labeler: ScanLabeler, cloud: PointCloud) -> QualityEstimate:
    """`cloud` has all the points of the labeler's scan."""
    assert labeler.model is not None
    _check_assessed(labeler.model)
    assessor = ScanAssessor(labeler)
    for _ in assessor.label_tiles(lambda scores, _: scores[:, :0], False):
        pass
    assessor.add_chunk(cloud, 0)
    if estimate := assessor.compute_estimate():
        return estimate
    raise FewpointError("expected at least 1 usable point that is no example, got 0. See fewpoint.check_labels.")


def estimate_model_quality(model: FittedModel, method: TransferMethod, groups: frozenset[str]) -> QualityEstimate:
    """Return the estimate for scans like the examples, from spatially blocked cross-validation."""
    _check_assessed(model)
    profile = _get_profile(model, method, groups)
    assert profile is not None
    columns = select_columns(method.columns, groups, method.config)
    confusion, is_tested = cross_validate(_read_examples(model), model.classes.counts, columns, method.config)
    return estimate_from_confusion(confusion, model.classes.codes, profile.location_counts, is_tested)


def is_assessed(model: FittedModel) -> bool:
    return model.method.name == ASSESSED_METHOD


def _check_assessed(model: FittedModel) -> None:
    if not is_assessed(model):
        raise FewpointError(f"expected `method={ASSESSED_METHOD!r}` for an estimate, got {model.method.name!r}.")


def _read_examples(model: FittedModel) -> ExampleSet:
    return ExampleSet.from_arrays(select_prefix("examples", model.arrays))


def _get_profile(model: FittedModel, method: object, groups: frozenset[str]) -> ExampleProfile | None:
    if not isinstance(method, TransferMethod | FillInMethod):
        return None
    profiles = _PROFILE_CACHE.setdefault(model, {})
    if groups not in profiles:
        profiles[groups] = ExampleProfile.from_examples(method, _read_examples(model), len(model.classes.codes), groups)
    return profiles[groups]


def _to_calibrated_probabilities(scores: np.ndarray, confidence: np.ndarray | None) -> np.ndarray:
    shares = to_probabilities(scores)
    return shares if confidence is None else rescale_probabilities(shares, confidence)
