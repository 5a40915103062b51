"""Score whole scans. A site is a directory of labelled LAZ files, with a site.json that lists its tasks."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fewpoint.benchmarks.encoded import ENCODER_EXTRACTOR
from fewpoint.core.cloud import UNLABELLED, PointCloud, count_codes
from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import evaluate
from fewpoint.core.progress import track_progress
from fewpoint.estimators.base import MethodSpec
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.features.tile_features import TileExtractor, load_tile_extractors
from fewpoint.io import read
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.interactive import InteractiveSegmenter
from fewpoint.methods.fused.method import TransferMethod
from fewpoint.methods.fused.suggestion import suggest_points

MIN_CLASS_POINT_COUNT = 200  # for a class to be scored
CLICKS_PER_CLASS = 10
SEED_COUNT = 2
INITIAL_CLICKS_PER_CLASS = 3
SUGGESTION_ROUND_COUNT = 7
MEAN_ROW = "Mean"


@dataclass(eq=False)
class ConfiguredSegmenter(Segmenter):
    """The default method with another config, or with further extractors."""

    config: FusedConfig = field(default_factory=FusedConfig)
    extra_extractors: tuple[TileExtractor, ...] = ()

    def _create_method(self, spec: MethodSpec) -> TransferMethod:
        return TransferMethod((*load_tile_extractors(spec.feature_schema), *self.extra_extractors), self.config)


def make_ablations() -> dict[str, ConfiguredSegmenter]:
    default = FusedConfig()
    groups = ("shape", "offsets", "heights", "colour", "intensity", "echoes", "position", "terrain")
    configs = {f"Without {group}": replace(default, excluded_groups=frozenset({group})) for group in groups}
    configs |= {
        "Without augmentation": replace(default, augmentations=()),
        "Without feature noise": replace(
            default, transfer_noise=0, fill_in_noise=0, lighting_noise=0, max_repeat_count=1
        ),
        "Without the discriminant": replace(default, discriminant_weight=0),
        "Without class priors": replace(default, prior_exponent=0),
        "Without object votes": replace(default, object_vote_weight=0),
        "With a vote for every voxel": replace(default, voting_cell_level=0),
        "Without smoothing": replace(default, segment_scales=()),
    }
    return {
        "Default": ConfiguredSegmenter(),
        **{title: ConfiguredSegmenter(config=config) for title, config in configs.items()},
        "With Seg-NN's features": ConfiguredSegmenter(extra_extractors=(ENCODER_EXTRACTOR,)),
    }


def site_rows(directory: Path, tasks: Sequence[str], method: str) -> Iterator[dict[str, Any]]:
    """Yield a table row for each site, and one for their mean."""
    scores = {task: score_sites(directory, task, Segmenter(method)) for task in tasks}
    sites = {site for task_scores in scores.values() for site in task_scores}
    for site in sorted(sites, key=lambda site: (site == MEAN_ROW, site)):
        yield {"Site": site} | {task: task_scores[site] for task, task_scores in scores.items() if site in task_scores}


def feature_rows(directory: Path) -> Iterator[dict[str, Any]]:
    """Yield a table row for each ablation of the default method."""
    for title, model in make_ablations().items():
        start = time.perf_counter()
        scores = {task: score_sites(directory, task, model)[MEAN_ROW] for task in ("transfer", "clicks")}
        yield {"fused": title, **scores, "Seconds": time.perf_counter() - start}


def score_sites(directory: Path, task: str, model: Segmenter) -> dict[str, float]:
    """Return the mIoU of each site that has `task`, and their mean."""
    paths = sorted(directory.glob("*/site.json"))
    if not paths:
        raise FewpointError(f"{directory}: expected subdirectories with a site.json, got none.")
    scores = {}
    for path in track_progress(paths, "Sites"):
        if run_scores := list(_score_runs(path, task, model)):
            scores[path.parent.name] = float(np.mean(run_scores))
    return scores | {MEAN_ROW: float(np.mean(list(scores.values())))}


def _score_runs(site_path: Path, task: str, model: Segmenter) -> Iterator[float]:
    site = json.loads(site_path.read_bytes())

    def read_scan(name: str) -> PointCloud:
        return read(site_path.with_name(f"{name}.laz"))

    if task == "transfer":
        for example_name, scan_names in site["transfer"].items():
            yield _score_transfer(model, read_scan(example_name), list(map(read_scan, scan_names)))
    else:
        for scan in map(read_scan, site["clicks"]):
            for seed in range(SEED_COUNT):
                yield _score_clicks(model, scan, seed, is_suggested=task == "suggested")


def get_scored_labels(*clouds: PointCloud) -> np.ndarray:
    """Return the clouds' labels end to end, without the classes that are too small to score."""
    labels = np.concatenate(
        [np.full(len(cloud), UNLABELLED) if cloud.labels is None else cloud.labels for cloud in clouds]
    )
    codes = [code for code, count in count_codes(labels).items() if count >= MIN_CLASS_POINT_COUNT]
    return np.where(np.isin(labels, codes), labels, UNLABELLED)


def _score_transfer(model: Segmenter, example: PointCloud, scans: list[PointCloud]) -> float:
    model.fit(example.with_labels(get_scored_labels(example)))
    truth = get_scored_labels(*scans)
    predicted = np.concatenate([model.predict(scan) for scan in scans])
    return evaluate(predicted, np.where(np.isin(truth, model.classes_), truth, UNLABELLED))["miou"]


def _score_clicks(model: Segmenter, scan: PointCloud, seed: int, is_suggested: bool) -> float:
    truth, rng = get_scored_labels(scan), np.random.default_rng(seed)
    class_codes = np.unique(truth[truth >= 0])
    clicks = np.full(len(scan), UNLABELLED)
    for code in class_codes:
        click_count = INITIAL_CLICKS_PER_CLASS if is_suggested else CLICKS_PER_CLASS
        clicks[rng.choice(np.flatnonzero(truth == code), click_count, replace=False)] = code
    if is_suggested:
        segmenter = InteractiveSegmenter.from_cloud(scan)
        for _ in range(SUGGESTION_ROUND_COUNT):
            indices = suggest_points(segmenter, clicks, 10 * len(class_codes))
            # Like the random clicks, these fall only on points that have a true label.
            indices = indices[truth[indices] >= 0][: len(class_codes)]
            clicks[indices] = truth[indices]
    return evaluate(model.fill(scan.with_labels(clicks)), truth)["miou"]
