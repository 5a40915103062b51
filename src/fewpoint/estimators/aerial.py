"""The aerial preset: rules label the confident points of a survey, and the default method learns the rest from them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, Self

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.estimators.ground import GroundFilter, expand_to_cloud
from fewpoint.estimators.scan_labeler import ScanLabeler, ScoredTile, TileClassifier
from fewpoint.estimators.segmenter import CloudLike, Segmenter
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.geometry.hashing import hash_positions
from fewpoint.io.conversion import as_cloud, as_clouds
from fewpoint.methods.aerial.config import AerialConfig
from fewpoint.methods.aerial.rules import VEGETATION, AerialRules
from fewpoint.scans.chunk import Chunk
from fewpoint.scans.context import locate_examples
from fewpoint.scans.scan import LabelFunction, Scan
from fewpoint.scans.tiling import LoadTile, TileRunner
from fewpoint.terrain import asprs

if TYPE_CHECKING:
    from scipy.spatial import KDTree

AERIAL_CODES = tuple(code for code in asprs.CLASS_NAMES if code != asprs.UNCLASSIFIED)
DEFAULT_CONFIG = AerialConfig()
_UNCLICKED_CODES = (asprs.UNCLASSIFIED, asprs.LOW_NOISE, asprs.HIGH_NOISE)
_HASH_RANGE = 2**32
_HASH_STEPS_PER_METER = 100


@dataclass(frozen=True)
class UserExamples:
    """What a user adds to the preset for one scan."""

    own_labels: LabelFunction | None = None  # examples among the scan's own points
    other_scans: Sequence[Scan] = ()


@dataclass(frozen=True)
class _ExampleLabels:
    """The LabelFunction of the scan to fit: the user's labels, and the rules' where those leave room."""

    rules: AerialRules
    scan: Scan
    own_labels: LabelFunction | None = None
    own_tree: "KDTree | None" = None  # of the points that `own_labels` labels, in the scan's frame
    keep_probabilities: Mapping[int, float] = field(default_factory=dict)  # of the rules' labels, by code

    def __call__(self, cloud: PointCloud, start: int) -> np.ndarray:
        chunk = Chunk.from_cloud(cloud, start, self.scan.frame, None)
        codes = self.rules.label_examples(chunk)
        unit = self.rules.terrain.unit
        if self.keep_probabilities:
            priorities = hash_positions(np.fmod(chunk.xyz * (_HASH_STEPS_PER_METER / unit), _HASH_RANGE))
            for code, probability in self.keep_probabilities.items():
                codes[(codes == code) & (priorities >= probability * _HASH_RANGE)] = UNLABELLED
        if self.own_tree is not None:
            labelled = np.flatnonzero(codes >= 0)
            radius = self.rules.config.override_radius * unit
            distances = self.own_tree.query(chunk.xyz[labelled], distance_upper_bound=radius)[0]
            codes[labelled[np.isfinite(distances)]] = UNLABELLED
        codes = expand_to_cloud(chunk, codes, UNLABELLED)
        own_codes = _merge_vegetation(self.own_labels(cloud, start)) if self.own_labels else None
        return codes if own_codes is None else np.where(own_codes >= 0, own_codes, codes)


@dataclass(frozen=True, kw_only=True)
class _WeightedClassifier(TileClassifier):
    class_weights: np.ndarray  # (class_count,) factors of the scores

    def score_tile(self, load_tile: LoadTile) -> ScoredTile:
        scored = super().score_tile(load_tile)
        return scored._replace(scores=scored.scores * self.class_weights)


@dataclass(frozen=True)
class AerialPreset:
    """The preset for one scan. `open_labeler` runs the default method, and `combine_codes` finishes its result."""

    scan: Scan
    ground_filter: GroundFilter
    rules: AerialRules
    examples: UserExamples

    @classmethod
    def from_scan(
        cls, scan: Scan, examples: UserExamples, scale: float | None = None, config: AerialConfig = DEFAULT_CONFIG
    ) -> Self:
        """`scale` converts the scan to meters."""
        ground_filter = GroundFilter.from_scan(scan, scale)

        def iter_chunks() -> Iterator[Chunk]:
            return itertools.chain(scan.iter_chunks(), scan.iter_halo_chunks())

        rules = AerialRules.from_chunks(iter_chunks, ground_filter.terrain, scan.statistics.spacing, config)
        return cls(scan, ground_filter, rules, examples)

    @cached_property
    def user_class_counts(self) -> Counter[int]:
        """The number of the user's examples of each class, with all vegetation as one."""
        scans = [*self.examples.other_scans]
        if self.examples.own_labels:
            scans.append(self.scan.with_labels(self.examples.own_labels))
        counts: Counter[int] = Counter()
        for scan in scans:
            for code, count in scan.statistics.class_counts.items():
                counts[VEGETATION if code in asprs.VEGETATION_CODES else code] += count
        return counts

    @contextmanager
    def open_labeler(self, segmenter: Segmenter, runner: TileRunner) -> Iterator[ScanLabeler | None]:
        """Fit a copy of `segmenter`. Yield None if there is nothing to learn, as in a forest with no roofs."""
        if not len(self.rules.roofs.points) and not self.user_class_counts:
            yield None
            return
        labelled_scan = self._label_examples()
        scans = [labelled_scan, *map(_merge_scan_vegetation, self.examples.other_scans)]
        segmenter = copy(segmenter)
        if len({code for scan in scans for code in scan.statistics.class_counts}) < 2:
            yield None
        elif self.user_class_counts:  # filling in uses position, which would confine a class to where its examples lie
            own_labels = self.examples.own_labels
            clicked_scan = _merge_scan_vegetation(self.scan.with_labels(own_labels)) if own_labels else self.scan
            with segmenter.fit_scans(scans, runner).open_transfer(clicked_scan, None, runner) as labeler:
                yield self._adapt_labeler(labeler)
        else:
            with segmenter.open_fill_in(labelled_scan, runner) as labeler:
                yield self._adapt_labeler(labeler)

    def combine_codes(self, cloud: PointCloud, start: int, predicted: np.ndarray | None) -> np.ndarray:
        """Return the final codes of a run of points, given the labeler's (point_count,) codes if there is one.

        The terrain decides noise. It decides ground too, except against a class that the user gave examples of.
        """
        chunk = Chunk.from_cloud(cloud, start, self.scan.frame, None)
        ground_codes, height = self.ground_filter.label_points(chunk.xyz)
        codes = np.where(ground_codes == asprs.UNCLASSIFIED, VEGETATION, ground_codes)
        if predicted is not None:
            predicted = predicted if chunk.mask is None else predicted[chunk.mask]
            is_raised = ground_codes == asprs.UNCLASSIFIED
            is_user_class = np.isin(predicted, list(self.user_class_counts))
            is_accepted = is_raised & (predicted == asprs.BUILDING)
            is_accepted |= is_user_class & (is_raised | (ground_codes == asprs.GROUND))
            codes[is_accepted] = predicted[is_accepted]
        codes = expand_to_cloud(chunk, self.rules.split_vegetation(codes, height), UNLABELLED)
        own_codes = self.examples.own_labels(cloud, start) if self.examples.own_labels else None
        return codes if own_codes is None else np.where(own_codes >= 0, own_codes, codes)

    def _adapt_labeler(self, labeler: ScanLabeler) -> ScanLabeler:
        """The rules' examples may be wrong, so only the user's keep their labels, and added classes are favored."""
        weights = np.where(
            np.isin(labeler.classifier.class_codes, AERIAL_CODES), 1, self.rules.config.added_class_weight
        )
        classifier = replace(labeler.classifier, transductive=self.examples.own_labels is not None)
        # An assessment would take the rules' examples for true, so the labeler has no model to assess.
        return replace(labeler, classifier=_WeightedClassifier(**vars(classifier), class_weights=weights), model=None)

    def _label_examples(self) -> Scan:
        """Return the scan with the labels to learn from."""
        labels = _ExampleLabels(self.rules, self.scan)
        if self.user_class_counts:
            # The user's examples show where the rules are wrong, so those must not outnumber them by much.
            config = self.rules.config
            quota = max(config.min_rule_example_count, config.rule_example_ratio * min(self.user_class_counts.values()))
            rule_counts = self.scan.with_labels(labels).statistics.class_counts
            labels = replace(labels, keep_probabilities={code: quota / count for code, count in rule_counts.items()})
        if own_labels := self.examples.own_labels:
            from scipy.spatial import KDTree  # slow to import

            chunks = self.scan.with_labels(own_labels).iter_chunks()
            positions = [chunk.xyz[chunk.labels >= 0] for chunk in chunks if chunk.labels is not None]
            labels = replace(labels, own_labels=own_labels, own_tree=KDTree(np.concatenate(positions)))
        return self.scan.with_labels(labels)


def _merge_scan_vegetation(scan: Scan) -> Scan:
    """Return the scan with all vegetation as one class."""
    return scan.with_labels(lambda cloud, start: _merge_vegetation(scan.get_labels(cloud, start)))


def _merge_vegetation(labels: np.ndarray | None) -> np.ndarray | None:
    return None if labels is None else np.where(np.isin(labels, asprs.VEGETATION_CODES), VEGETATION, labels)


def get_clicks(scan: Scan, config: AerialConfig = DEFAULT_CONFIG) -> LabelFunction | None:
    """Return the scan's own labels if they are clicks: sparse, and not merely the result of a ground filter."""
    counts = {code: count for code, count in scan.statistics.class_counts.items() if code not in _UNCLICKED_CODES}
    is_sparse = sum(counts.values()) <= config.max_clicked_fraction * len(scan)
    return _read_clicks if is_sparse and counts.keys() - {asprs.GROUND} else None


def _read_clicks(cloud: PointCloud, start: int) -> np.ndarray | None:
    return None if cloud.labels is None else np.where(np.isin(cloud.labels, _UNCLICKED_CODES), UNLABELLED, cloud.labels)


def classify_aerial(
    scan: CloudLike, examples: CloudLike | Iterable[CloudLike] | None = None, scale: float | None = None
) -> np.ndarray:
    """Return (point_count,) ASPRS codes: 2 ground, 3 to 5 vegetation, 6 building, 7 and 18 noise.

    examples: labelled clouds, which refine these classes or add others. Without them, labels on a few of the scan's
        own points serve as examples.
    scale: converts the scan to meters, which are assumed if it declares no unit.
    """
    cloud = as_cloud(scan)
    target = Scan(cloud)
    if examples is None:
        user_examples = UserExamples(get_clicks(target))
    else:
        scans = [Scan(example) for example in as_clouds(examples)]
        for example in scans:
            check_unlabelled(example.iter_clouds())
        located, others = locate_examples(scans, [lambda *_: target])
        user_examples = UserExamples(located[0].label_function if located else None, others)
    preset = AerialPreset.from_scan(target, user_examples, scale)
    with preset.open_labeler(Segmenter(), TileRunner()) as labeler:
        return preset.combine_codes(cloud, 0, _predict_cloud(labeler, cloud) if labeler else None)


def _predict_cloud(labeler: ScanLabeler, cloud: PointCloud) -> np.ndarray:
    codes = np.full(len(cloud), UNLABELLED, np.int32)
    for point_indices, class_indices in labeler.label_tiles(methodcaller("argmax", 1)):
        codes[point_indices] = labeler.classifier.class_codes[class_indices]
    return codes
