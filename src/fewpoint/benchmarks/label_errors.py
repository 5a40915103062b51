"""Wrong labels in patches, and how many of them `check_labels` ranks first."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewpoint.benchmarks.site_runs import Site, list_sites
from fewpoint.core.progress import track_progress
from fewpoint.estimators.checking import check_labels
from fewpoint.quality.regions import MIN_DOUBT

CHANGED_SHARE = 0.01
PATCH_COUNT = 10
INSPECTED_SHARE = 0.02


def change_patches(xyz: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return labels in which compact patches, each within one class, have a random other class."""
    labelled = np.flatnonzero(labels >= 0)
    codes = np.unique(labels[labelled])
    patch_size = max(1, round(CHANGED_SHARE * len(labelled) / PATCH_COUNT))
    changed = labels.copy()
    for center in rng.choice(labelled, PATCH_COUNT):
        members = np.flatnonzero(labels == labels[center])
        nearest_first = np.argsort(np.linalg.norm(xyz[members] - xyz[center], axis=1))
        changed[members[nearest_first[:patch_size]]] = rng.choice(codes[codes != labels[center]])
    return changed


def compute_found_share(suspect: np.ndarray, is_changed: np.ndarray) -> float:
    """Return the percentage of the changed points among the most suspect ones. Tied points share their rank."""
    inspected_count = round(INSPECTED_SHARE * len(suspect))
    threshold = np.sort(suspect)[-inspected_count]
    is_above, is_tied = suspect > threshold, suspect == threshold
    tied_weight = (inspected_count - is_above.sum()) / is_tied.sum()
    return float(100 * (is_above[is_changed].mean() + tied_weight * is_tied[is_changed].mean()))


def _score_site(site: Site) -> Iterator[tuple[float, float, float]]:
    """Yield, for each scan, the percentages of changed labels in the top ranks and flagged, and of others flagged."""
    for name in site.clicks or list(site.transfer):
        scan = site.read_scan(name)
        assert scan.labels is not None
        labels = change_patches(scan.xyz, scan.labels, np.random.default_rng(0))
        suspect = check_labels(scan.with_labels(labels)).suspect[labels >= 0]
        is_changed, is_flagged = (labels != scan.labels)[labels >= 0], suspect >= MIN_DOUBT
        found_share = compute_found_share(suspect, is_changed)
        yield found_share, 100 * is_flagged[is_changed].mean(), 100 * is_flagged[~is_changed].mean()


def iter_check_rows(directories: Sequence[Path]) -> Iterator[dict[str, Any]]:
    """Yield a table row for each site, and one for their mean."""
    titles = ("In the top 2 %", "Changed, flagged (%)", "Others, flagged (%)")
    site_means = []
    for site in track_progress(list_sites(directories), "Sites"):
        if scores := list(_score_site(site)):
            site_means.append(np.mean(scores, axis=0))
            yield {"Site": site.directory.name} | dict(zip(titles, site_means[-1].tolist(), strict=True))
    if site_means:
        yield {"Site": "Mean"} | dict(zip(titles, np.mean(site_means, axis=0).tolist(), strict=True))
