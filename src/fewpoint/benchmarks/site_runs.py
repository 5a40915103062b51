"""The runs on labelled sites over which quality estimates are scored. A run labels one scan."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.benchmarks.conditions import CONDITIONS
from fewpoint.benchmarks.sites import CLICKS_PER_CLASS, get_scored_labels
from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.datasets.synthetic import sample_clicks
from fewpoint.io import read

TASKS = ("transfer", "clicks", "conditions", "scarce")
SCARCE_CLICKS_PER_CLASS = 2
PATCHES_PER_CLASS = 2
PATCH_POINT_COUNT = 150
OUTDOOR_CLASSES = {"ground", "building", "facade"}  # a site with two of these gets the conditions


class SiteRun(NamedTuple):
    name: str
    example: PointCloud | None  # None if the scan's own labels are the examples
    scan: PointCloud
    truth: np.ndarray  # (point_count,) codes; negative where unknown

    def get_example_codes(self) -> np.ndarray:
        labels = (self.scan if self.example is None else self.example).labels
        assert labels is not None
        return np.unique(labels[labels >= 0])

    def without_class(self, code: int) -> "SiteRun":
        """Return the run whose examples lack one class."""
        source = self.scan if self.example is None else self.example
        assert source.labels is not None
        source = source.with_labels(np.where(source.labels == code, UNLABELLED, source.labels))
        return self._replace(scan=source) if self.example is None else self._replace(example=source)


@dataclass(frozen=True)
class Site:
    directory: Path
    transfer: dict[str, list[str]]  # the names of the scans, by the name of their example
    clicks: list[str]
    codes_by_name: dict[str, int]

    def read_scan(self, name: str) -> PointCloud:
        """Classes that are too small to score are unlabelled."""
        cloud = read(self.directory / f"{name}.laz")
        return cloud.with_labels(get_scored_labels(cloud))

    def iter_runs(self, task: str) -> Iterator[SiteRun]:
        if task == "transfer":
            yield from self._iter_transfers()
        elif task == "clicks":
            for name in self.clicks:
                scan = self.read_scan(name)
                yield _make_fill_in(name, scan, sample_clicks(_get_labels(scan), CLICKS_PER_CLASS))
        elif task == "conditions":
            yield from self._iter_conditions()
        else:
            yield from self._iter_scarce_examples()

    def _iter_transfers(self) -> Iterator[SiteRun]:
        for example_name, scan_names in self.transfer.items():
            example = self.read_scan(example_name)
            yield from (_make_transfer(name, example, self.read_scan(name)) for name in scan_names)

    def _iter_conditions(self) -> Iterator[SiteRun]:
        """Change the first transfer of an outdoor site."""
        if len(OUTDOOR_CLASSES & self.codes_by_name.keys()) < 2 or not self.transfer:
            return
        example_name, (scan_name, *_) = next(iter(self.transfer.items()))
        example, scan = self.read_scan(example_name), self.read_scan(scan_name)
        for name, (transform, changes_example, required_classes) in CONDITIONS.items():
            if self.codes_by_name.keys() >= set(required_classes):
                changed = transform(example if changes_example else scan, self.codes_by_name, np.random.default_rng(0))
                yield _make_transfer(name, changed, scan) if changes_example else _make_transfer(name, example, changed)

    def _iter_scarce_examples(self) -> Iterator[SiteRun]:
        """Yield runs with very few clicks, with small patches, and with clicks in another scan."""
        for name in self.clicks[:2]:
            scan = self.read_scan(name)
            yield _make_fill_in(f"{name}, few clicks", scan, sample_clicks(_get_labels(scan), SCARCE_CLICKS_PER_CLASS))
            yield _make_fill_in(f"{name}, patches", scan, _sample_patches(scan))
        for example_name, (scan_name, *_) in self.transfer.items():
            example = self.read_scan(example_name)
            clicked = example.with_labels(sample_clicks(_get_labels(example), CLICKS_PER_CLASS))
            yield _make_transfer(f"{scan_name}, clicked example", clicked, self.read_scan(scan_name))


def list_sites(directories: Sequence[Path]) -> list[Site]:
    """Each directory is a site, or has sites as subdirectories."""
    sites = []
    for directory in directories:
        paths = sorted([*directory.glob("site.json"), *directory.glob("*/site.json")])
        if not paths:
            raise FewpointError(f"{directory}: expected a site.json here or in a subdirectory, got none.")
        for path in paths:
            content = json.loads(path.read_bytes())
            codes = {name: int(code) for code, name in content.get("classes", {}).items()}
            sites.append(Site(path.parent, content.get("transfer", {}), content.get("clicks", []), codes))
    return sites


def _get_labels(cloud: PointCloud) -> np.ndarray:
    assert cloud.labels is not None
    return cloud.labels


def _make_transfer(name: str, example: PointCloud, scan: PointCloud) -> SiteRun:
    return SiteRun(name, example, replace(scan, labels=None), _get_labels(scan))


def _make_fill_in(name: str, scan: PointCloud, labels: np.ndarray) -> SiteRun:
    return SiteRun(name, None, scan.with_labels(labels), _get_labels(scan))


def _sample_patches(scan: PointCloud) -> np.ndarray:
    """Return labels for a few compact patches of each class, with at most a quarter of the class in each."""
    truth, rng = _get_labels(scan), np.random.default_rng(0)
    labels = np.full(len(scan), UNLABELLED)
    for code in np.unique(truth[truth >= 0]):
        members = np.flatnonzero(truth == code)
        for center in rng.choice(scan.xyz[members], PATCHES_PER_CLASS):
            nearest_first = np.argsort(np.linalg.norm(scan.xyz[members] - center, axis=1))
            labels[members[nearest_first[: min(PATCH_POINT_COUNT, len(members) // 4)]]] = code
    return labels
