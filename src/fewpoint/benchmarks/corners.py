"""Score fill-ins whose examples of one class, or of all classes, lie in one corner of the scan."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from fewpoint.benchmarks.site_runs import list_sites
from fewpoint.benchmarks.sites import CLICKS_PER_CLASS, SEED_COUNT, get_scored_labels
from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import evaluate
from fewpoint.core.progress import track_progress
from fewpoint.estimators.segmenter import Segmenter

CORNER_SHARE = 1 / 6  # of a class's points: those farthest along a diagonal
PATCH_POINT_COUNT = 300


def sample_corner(
    xyz: np.ndarray, members: np.ndarray, diagonal: np.ndarray, is_patch: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return the indices of clicks, or of one patch, among those `members` that are farthest along `diagonal` (2,)."""
    corner = members[np.argsort(-xyz[members, :2] @ diagonal)[: int(CORNER_SHARE * len(members))]]
    if not is_patch:
        return rng.choice(corner, CLICKS_PER_CLASS, replace=False)
    return corner[np.argsort(np.linalg.norm(xyz[corner] - xyz[rng.choice(corner)], axis=1))[:PATCH_POINT_COUNT]]


def _score_corner(scan: PointCloud, confines_all: bool, is_patch: bool, seed: int) -> float:
    """Return the mean IoU of the confined classes. The other classes get random clicks."""
    truth, rng = get_scored_labels(scan), np.random.default_rng([seed, len(scan)])
    codes = np.unique(truth[truth >= 0])
    confined_codes, diagonal = codes if confines_all else rng.choice(codes, 1), rng.choice([-1, 1], 2)
    labels = np.full(len(scan), UNLABELLED)
    for code in codes:
        members = np.flatnonzero(truth == code)
        if code in confined_codes:
            labels[sample_corner(scan.xyz, members, diagonal, is_patch, rng)] = code
        else:
            labels[rng.choice(members, CLICKS_PER_CLASS, replace=False)] = code
    class_scores = evaluate(Segmenter().fill(scan.with_labels(labels)), truth)["classes"]
    return float(np.mean([class_scores[code]["iou"] for code in confined_codes]))


def iter_corner_rows(directory: Path) -> Iterator[dict[str, Any]]:
    """Yield a table row for each protocol, with the mean over the sites."""
    sites = [[site.read_scan(name) for name in site.clicks] for site in list_sites([directory]) if site.clicks]
    if not sites:
        raise FewpointError(f"{directory}: expected a site.json that lists scans under 'clicks', got none.")
    for confines_all, is_patch in track_progress(list(product((False, True), repeat=2)), "Protocols"):
        site_scores = [
            np.mean([_score_corner(scan, confines_all, is_patch, seed) for scan in scans for seed in range(SEED_COUNT)])
            for scans in sites
        ]
        name = f"{'All classes' if confines_all else 'One class'}, {'a patch' if is_patch else 'clicks'}"
        yield {"In a corner": name, "IoU": float(np.mean(site_scores))}
