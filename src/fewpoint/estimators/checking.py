"""Find wrong labels in a labelled scan."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud, count_codes, to_class_indices
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.estimators.scan_labeler import (
    ScoredTile,
    TileResult,
    map_tiles,
    sample_training_data,
    to_probabilities,
)
from fewpoint.estimators.segmenter import CloudLike, Segmenter
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.io.conversion import as_cloud
from fewpoint.methods.fused.method import TransferMethod
from fewpoint.quality.calibration import calibrate_suspect
from fewpoint.quality.estimate import compute_ious
from fewpoint.quality.held_out import HeldOutHead, HeldOutMethod
from fewpoint.quality.regions import MIN_DOUBT, Region, RegionFinder
from fewpoint.scans.scan import Scan
from fewpoint.scans.tile import Tile
from fewpoint.scans.tiling import LoadTile, TiledScan, TileRunner

MIN_REGION_SUSPECT = 0.1  # an object that is wrong as a whole is often less suspect than a patch on a surface
# Columns of a point's uint16 result. Both are 0 for a point that is not checked.
RESULT_COLUMN_COUNT = 2
_CLASS_COLUMN = 0  # 1 + the index of the class that the point looks like
_SUSPECT_COLUMN = 1  # in units of 1 / _FULL_SUSPECT
_FULL_SUSPECT = np.iinfo(np.uint16).max


@dataclass(frozen=True)
class CheckSummary:
    """Scores are in percent, and dictionaries are by class code."""

    class_counts: Counter[int]  # of the labels, with the unlabelled points
    suspect_counts: Counter[int]  # the points whose label is more likely wrong than right
    iou: dict[int, float]  # between the labels and a prediction that did not see them
    unchecked: list[int]  # classes that the model lacks, or that lie at a single location
    regions: list[Region]  # the worst first

    @property
    def miou(self) -> float:
        return float(np.mean(list(self.iou.values())))

    def to_json(self) -> dict[str, object]:
        return {
            "points": self.class_counts.total(),
            "labels": dict(sorted(self.class_counts.items())),
            "suspect": dict(sorted(self.suspect_counts.items())),
            "miou": round(self.miou, 1),
            "iou": {code: round(iou, 1) for code, iou in self.iou.items()},
            "unchecked": self.unchecked,
            "regions": [region.to_json() for region in self.regions],
        }


@dataclass(frozen=True)
class LabelCheck(CheckSummary):
    suspect: np.ndarray = field(repr=False)  # (point_count,) float32: the probability that the label is wrong
    likely: np.ndarray = field(repr=False)  # (point_count,) the code that a point looks like; -1 if it is not checked


class CheckedChunk(NamedTuple):
    suspect: np.ndarray
    likely: np.ndarray


class ScanChecker:
    """Call `check_tiles`, then `decode_chunk` for each run of the scan's points, and then `summarize`."""

    def __init__(
        self,
        tiles: TiledScan,
        runner: TileRunner,
        score_tile: Callable[[LoadTile], ScoredTile],
        class_codes: np.ndarray,
        is_checkable: np.ndarray,
    ) -> None:
        self._check_tiles = partial(
            map_tiles, partial(_check_tile, score_tile, class_codes, is_checkable), tiles, runner
        )
        self._scan = tiles.scan
        self._class_codes = class_codes
        self._checked_codes = class_codes[is_checkable]
        if not self._scan.statistics.class_counts.keys() & set(self._checked_codes.tolist()):
            raise FewpointError("expected a class whose labels lie at several locations, got none. Pass `model=`.")
        self._class_counts: Counter[int] = Counter()
        self._suspect_counts: Counter[int] = Counter()
        self._confusion = np.zeros((len(class_codes), len(class_codes)), np.int64)
        self._region_finder = RegionFinder(self._scan, MIN_REGION_SUSPECT)

    def check_tiles(self) -> Iterator[TileResult]:
        """Yield a (point_count, RESULT_COLUMN_COUNT) uint16 result for each tile's points."""
        return self._check_tiles()

    def decode_chunk(self, cloud: PointCloud, start: int, results: np.ndarray) -> CheckedChunk:
        labels = self._scan.get_labels(cloud, start)
        assert labels is not None
        likely = np.take(np.array([UNLABELLED, *self._class_codes], np.int32), results[:, _CLASS_COLUMN])
        suspect = results[:, _SUSPECT_COLUMN] / np.float32(_FULL_SUSPECT)
        is_checked = likely >= 0
        pairs = np.searchsorted(self._class_codes, labels[is_checked]) * len(self._class_codes)
        pairs += results[is_checked, _CLASS_COLUMN] - 1
        self._confusion += np.bincount(pairs, minlength=self._confusion.size).reshape(self._confusion.shape)
        self._class_counts.update(count_codes(labels))
        self._suspect_counts.update(count_codes(labels[suspect >= MIN_DOUBT]))
        self._region_finder.add_points(start, cloud.xyz, labels, suspect, likely)
        return CheckedChunk(suspect, likely)

    def summarize(self) -> CheckSummary:
        ious = dict(zip(self._class_codes.tolist(), (100 * compute_ious(self._confusion)).tolist(), strict=True))
        codes = sorted(code for code in self._class_counts if code >= 0)
        return CheckSummary(
            self._class_counts,
            self._suspect_counts,
            {code: ious[code] for code in codes if code in self._checked_codes},
            [code for code in codes if code not in self._checked_codes],
            self._region_finder.find_regions(),
        )


@contextmanager
def open_checker(
    scan: Scan, segmenter: Segmenter, runner: TileRunner, scale: float | None = None
) -> Iterator[ScanChecker]:
    """A fitted `segmenter` is the second opinion. An unfitted one gives the settings for cross-validation."""
    codes = sorted(scan.statistics.class_counts)
    if not codes:
        raise FewpointError("expected labels to check, got no labelled points. Name their field with `label_field=`.")
    if segmenter.is_fitted:
        class_codes = segmenter.classes_
        if not np.isin(codes, class_codes).any():
            raise FewpointError(f"expected labels among the model's classes {class_codes.tolist()}, got {codes}.")
        with segmenter.open_transfer(scan, scale, runner) as labeler:
            is_checkable = np.ones(len(class_codes), bool)
            yield ScanChecker(labeler.tiles, runner, labeler.classifier.score_tile, class_codes, is_checkable)
        return
    if len(codes) == 1:
        raise FewpointError(f"expected labels of at least 2 classes, got only {codes[0]}. Pass `model=` to check one.")
    check_unlabelled(scan.iter_clouds())
    with segmenter.open_labelled_tiles(scan, runner) as (model, base_method, tiles):
        if not isinstance(base_method, TransferMethod):
            raise FewpointError(f"expected a fitted model or `method='fused'`, got an unfitted {segmenter.method!r}.")
        method, class_codes = HeldOutMethod(base_method), model.classes.codes
        examples, features = sample_training_data(method, tiles, class_codes, None)
        head = method.fit(examples, len(class_codes), tiles.attribute_groups)
        yield ScanChecker(
            tiles, runner, partial(_score_held_out, method, head, features), class_codes, head.is_checkable
        )


def check_labels(scan: CloudLike, model: Segmenter | None = None, scale: float | None = None) -> LabelCheck:
    """Find the labels of `scan` that are probably wrong.

    model: a fitted Segmenter to compare them with. Without it, each part of the scan is compared with the others.
    scale: converts the scan to the unit of the model's examples.
    """
    cloud = as_cloud(scan)
    target = Scan(cloud)
    results = np.zeros((len(cloud), RESULT_COLUMN_COUNT), np.uint16)
    with error_context(target.name), open_checker(target, model or Segmenter(), TileRunner(), scale) as checker:
        for point_indices, values in checker.check_tiles():
            results[point_indices] = values
        suspect, likely = checker.decode_chunk(cloud, 0, results)
        return LabelCheck(**vars(checker.summarize()), suspect=suspect, likely=likely)


def _score_held_out(
    method: HeldOutMethod, head: HeldOutHead, precomputed_features: dict[Tile, Any], load_tile: LoadTile
) -> ScoredTile:
    tile = load_tile()
    features = precomputed_features.get(tile) or method.extract_features(tile)
    return ScoredTile(tile, features, method.predict_scores(features, head))


def _check_tile(
    score_tile: Callable[[LoadTile], ScoredTile], class_codes: np.ndarray, is_checkable: np.ndarray, load_tile: LoadTile
) -> TileResult:
    tile, _, scores = score_tile(load_tile)
    assert tile.labels is not None
    rows = np.flatnonzero(tile.get_core_mask() & np.isin(tile.labels, class_codes[is_checkable]))
    classes, voxel_indices = to_class_indices(class_codes, tile.labels[rows]), tile.voxels.voxel_index[rows]
    shares = to_probabilities(scores)
    best_classes = shares.argmax(axis=1)[voxel_indices]
    second_shares, best_shares = np.sort(shares, axis=1)[:, -2:][voxel_indices].T
    rival_shares = np.where(classes == best_classes, second_shares, best_shares)
    results = np.empty((len(rows), RESULT_COLUMN_COUNT), np.uint16)
    results[:, _CLASS_COLUMN] = best_classes + 1
    results[:, _SUSPECT_COLUMN] = np.round(
        _FULL_SUSPECT * calibrate_suspect(shares[voxel_indices, classes], rival_shares)
    )
    return TileResult(rows if tile.point_indices is None else tile.point_indices[rows], results)
