"""Score the objects of files against those of reference files."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from fewpoint.core.cloud import UNLABELLED, find_field_name
from fewpoint.core.parallel import make_slices
from fewpoint.instances.identifiers import INSTANCE_FIELD, NO_OBJECT, find_written_field, read_identifiers
from fewpoint.instances.panoptic import Overlaps, PanopticCounts, count_overlaps, match_objects
from fewpoint.io import CloudFile, ReadOptions

_BLOCK_POINT_COUNT = 1 << 20


class ObjectScores(TypedDict):
    pq: float  # panoptic quality, in percent
    f1: float
    true: int  # object counts
    predicted: int
    matched: int


class InstanceReport(ObjectScores):
    """The scores over all objects, and for each class."""

    classes: dict[int, ObjectScores]


class _Block(NamedTuple):
    labels: np.ndarray
    identifiers: np.ndarray


def compare_instance_files(
    pairs: Mapping[Path, Path], predicted_options: ReadOptions, truth_options: ReadOptions
) -> InstanceReport | None:
    """Return the scores of the classes that the predictions have objects of, or None if no pair has identifiers.

    `pairs` maps predicted files to true ones with the same points in the same order.
    """
    totals: defaultdict[int, PanopticCounts] = defaultdict(PanopticCounts)
    split_codes: set[int] = set()
    for predicted_path, true_path in pairs.items():
        predicted, truth = CloudFile(predicted_path, predicted_options), CloudFile(true_path, truth_options)
        predicted_field = find_written_field(predicted.read_sample())
        true_field = predicted_field and find_field_name(truth.read_sample().attributes, INSTANCE_FIELD)
        if not (predicted_field and true_field):
            continue
        overlaps: defaultdict[int, Overlaps] = defaultdict(Counter)
        for blocks in zip(_iter_blocks(predicted, predicted_field), _iter_blocks(truth, true_field), strict=True):
            split_codes.update(np.unique(blocks[0].labels[blocks[0].identifiers > NO_OBJECT]).tolist())
            _add_overlaps(overlaps, *blocks)
        for code, class_overlaps in overlaps.items():
            totals[code] = totals[code].add(match_objects(class_overlaps, min_point_count=1))
    if not totals:
        return None
    counts = {code: totals[code] for code in sorted(split_codes or totals)}
    overall = _to_scores(PanopticCounts._make(map(sum, zip(*counts.values(), strict=True))))
    return {**overall, "classes": {code: _to_scores(class_counts) for code, class_counts in counts.items()}}


def _iter_blocks(file: CloudFile, field_name: str) -> Iterator[_Block]:
    for cloud in file.iter_chunks(_BLOCK_POINT_COUNT):
        labels = np.full(len(cloud), UNLABELLED) if cloud.labels is None else cloud.labels
        labels = np.where(cloud.get_usable_mask(), labels, UNLABELLED)
        identifiers = read_identifiers(cloud, field_name)
        for rows in make_slices(len(cloud), _BLOCK_POINT_COUNT):
            yield _Block(labels[rows], identifiers[rows])


def _add_overlaps(overlaps: defaultdict[int, Overlaps], predicted: _Block, truth: _Block) -> None:
    """A point is not scored if it has no true label, or has the true label of the class and is in no true object."""
    codes = np.union1d(*(block.labels[block.identifiers > NO_OBJECT] for block in (predicted, truth)))
    for code in codes[codes >= 0].tolist():
        true_ids, predicted_ids = (np.where(side.labels == code, side.identifiers, 0) for side in (truth, predicted))
        is_false = (predicted_ids > NO_OBJECT) & (truth.labels >= 0) & (truth.labels != code)
        is_scored = (true_ids > NO_OBJECT) | is_false
        overlaps[code].update(count_overlaps(true_ids[is_scored], predicted_ids[is_scored]))


def _to_scores(counts: PanopticCounts) -> ObjectScores:
    return {
        "pq": 100 * counts.quality,
        "f1": 200 * counts.match_count / max(counts.true_count + counts.predicted_count, 1),
        "true": counts.true_count,
        "predicted": counts.predicted_count,
        "matched": counts.match_count,
    }
