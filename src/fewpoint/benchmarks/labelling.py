"""Simulated labelling work on labelled sites: adding correct labels, and correcting a model's prediction."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewpoint.annotation.initial_prediction import ModelLabeler
from fewpoint.annotation.label_state import CLASS_ID_COUNT, NO_CLASS
from fewpoint.annotation.prediction import Predictor, TrainingInput
from fewpoint.benchmarks.sites import get_scored_labels
from fewpoint.core.cloud import UNLABELLED, PointCloud, to_class_indices
from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import evaluate
from fewpoint.core.progress import track_progress
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.io import read
from fewpoint.methods.fused.interactive import InteractiveSegmenter
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TileRunner

SEED_COUNT = 2
INITIAL_CLICKS_PER_CLASS = 5
ADDITION_COUNT = 9
ADDITION_KINDS = ("click", "stroke", "box")
MAX_ACCEPTABLE_LOSS = 2.0  # mIoU
# Fractions of the scan's longest side, like the page's tools on a view of the whole scan.
STROKE_RADIUS = 0.015
MAX_STROKE_LENGTH = 0.15
BOX_HALF_SIZES = (0.02, 0.08)
CORRECTION_COUNT = 20


class Addition(NamedTuple):
    kind: str
    point_indices: np.ndarray


def _list_sites(directory: Path) -> list[Path]:
    paths = sorted([*directory.glob("site.json"), *directory.glob("*/site.json")])
    if not paths:
        raise FewpointError(f"{directory}: expected a site.json here or in a subdirectory, got none.")
    return paths


def iter_additions(xyz: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> Iterator[Addition]:
    """Yield a few clicks of every class, then random clicks, strokes and boxes, each within one true class."""
    class_members = [np.flatnonzero(truth == code) for code in np.unique(truth[truth >= 0])]
    yield Addition(
        "start", np.concatenate([rng.choice(members, INITIAL_CLICKS_PER_CLASS) for members in class_members])
    )
    extent = np.ptp(np.percentile(xyz, [1, 99], axis=0), axis=0).max()
    for kind in rng.permutation(np.resize(ADDITION_KINDS, ADDITION_COUNT)).tolist():
        members = class_members[rng.integers(len(class_members))]
        start = rng.choice(members)
        offsets = (xyz[members] - xyz[start]) / extent
        if kind == "click":
            is_selected = members == start
        elif kind == "box":
            is_selected = np.abs(offsets).max(axis=1) <= rng.uniform(*BOX_HALF_SIZES)
        else:
            end = rng.choice(offsets[np.linalg.norm(offsets, axis=1) <= MAX_STROKE_LENGTH])
            fractions = (offsets @ end / max(end @ end, np.finfo(float).tiny)).clip(0, 1)
            is_selected = np.linalg.norm(offsets - fractions[:, None] * end, axis=1) <= STROKE_RADIUS
        yield Addition(kind, members[is_selected])


def _create_filler(scan: PointCloud, uses_page: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from partial labels to complete ones."""
    if not uses_page:
        return lambda labels: Segmenter().fill(scan.with_labels(labels))
    segmenter = InteractiveSegmenter.from_cloud(scan)

    def fill_labels(labels: np.ndarray) -> np.ndarray:
        known = segmenter.find_known_classes(np.flatnonzero(labels >= 0), labels[labels >= 0])
        predicted = known.class_labels[segmenter.predict_probabilities(known).argmax(axis=1)]
        return np.where(labels >= 0, labels, predicted[segmenter.supervoxels.point_supervoxels])

    return fill_labels


def _measure_additions(scan: PointCloud, uses_page: bool) -> Iterator[tuple[str, float]]:
    """Yield the kind of each addition, and the change in mIoU that it causes."""
    truth, fill_labels = get_scored_labels(scan), _create_filler(scan, uses_page)
    for seed in range(SEED_COUNT):
        labels, previous_score = np.full(len(scan), UNLABELLED), None
        for kind, point_indices in iter_additions(scan.xyz, truth, np.random.default_rng(seed)):
            labels[point_indices] = truth[point_indices]
            score = evaluate(fill_labels(labels), truth)["miou"]
            if previous_score is not None:
                yield kind, score - previous_score
            previous_score = score


def iter_addition_rows(directory: Path, uses_page: bool = True) -> Iterator[dict[str, Any]]:
    """Yield a table row for each kind of addition, and one for all. Without `uses_page`, `Segmenter.fill` labels."""
    scan_paths = [
        path.with_name(f"{name}.laz")
        for path in _list_sites(directory)
        for name in json.loads(path.read_bytes())["clicks"]
    ]
    if not scan_paths:
        raise FewpointError(f"{directory}: expected a site.json that lists scans under 'clicks', got none.")
    results = [
        result for path in track_progress(scan_paths, "Scans") for result in _measure_additions(read(path), uses_page)
    ]
    for row_kind in (*ADDITION_KINDS, "all"):
        changes = np.array([change for kind, change in results if row_kind in (kind, "all")])
        yield {
            "Addition": row_kind,
            "Count": len(changes),
            "Mean change": float(changes.mean()),
            "Worst change": float(changes.min()),
            f"Losses over {MAX_ACCEPTABLE_LOSS:.0f}": int(np.sum(changes < -MAX_ACCEPTABLE_LOSS)),
        }


def _measure_corrections(model: Segmenter, cloud: PointCloud) -> tuple[int, float, int]:
    """Return the counts of wrong points before and after the corrections, and that of the scored points."""
    truth = to_class_indices(model.classes_, get_scored_labels(cloud))
    scan = Scan(replace(cloud, labels=None))
    class_ids = np.arange(len(model.classes_), dtype=np.uint8)
    initial = ModelLabeler(model).predict(scan, class_ids, TileRunner(), lambda fraction: None)
    predictor = Predictor(InteractiveSegmenter.from_scan(scan), initial)
    is_assignable = np.arange(CLASS_ID_COUNT) != NO_CLASS
    initial_errors = np.flatnonzero((initial.class_ids != truth) & (truth >= 0))
    final_error_counts = []
    for seed in range(SEED_COUNT):
        rng, errors, clicks = np.random.default_rng(seed), initial_errors, np.empty(0, np.intp)
        while len(clicks) < CORRECTION_COUNT and len(errors):
            clicks = np.append(clicks, rng.choice(errors))
            prediction = predictor.predict(TrainingInput(clicks, truth[clicks], is_assignable))
            errors = np.flatnonzero((prediction.get_class_ids(slice(None)) != truth) & (truth >= 0))
            errors = np.setdiff1d(errors, clicks)
        final_error_counts.append(len(errors))
    return len(initial_errors), float(np.mean(final_error_counts)), int(np.sum(truth >= 0))


def iter_correction_rows(directory: Path) -> Iterator[dict[str, Any]]:
    """Yield a table row for each transfer example and its first scan. Each correction clicks a random wrong point."""
    for path in track_progress(_list_sites(directory), "Sites"):
        for example_name, (scan_name, *_) in json.loads(path.read_bytes())["transfer"].items():
            example = read(path.with_name(f"{example_name}.laz"))
            model = Segmenter().fit(example.with_labels(get_scored_labels(example)))
            before, after, scored_count = _measure_corrections(model, read(path.with_name(f"{scan_name}.laz")))
            yield {
                "Model and scan": f"{path.parent.name}: {example_name}, {scan_name}",
                "Errors before (%)": 100 * before / scored_count,
                "Errors after (%)": 100 * after / scored_count,
                "Errors removed (%)": 100 * (1 - after / before) if before else 0.0,
            }
