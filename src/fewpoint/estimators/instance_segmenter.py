"""Split classes into objects, and measure the objects."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.lib.recfunctions import repack_fields
from numpy.typing import ArrayLike

from fewpoint.core.cloud import PointCloud, count_codes
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.estimators.ground import get_meters_per_unit
from fewpoint.estimators.sklearn_protocol import SklearnProtocol
from fewpoint.instances.config import MethodName, SplitSettings
from fewpoint.instances.identifiers import INSTANCE_FIELD, NO_OBJECT, read_identifiers, to_identifiers
from fewpoint.instances.measurement import PUBLIC_COLUMNS
from fewpoint.instances.methods import METHODS
from fewpoint.instances.metric_scan import MetricScan
from fewpoint.instances.selection import learn_settings
from fewpoint.instances.splitting import ScanObjects, measure_objects, open_objects
from fewpoint.io.conversion import as_cloud
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TileRunner

log = logging.getLogger(__name__)

CloudLike = PointCloud | ArrayLike
_LOCAL_RUNNER = TileRunner()


@dataclass(eq=False)
class InstanceSegmenter(SklearnProtocol):
    """Gives each object of the chosen classes an identifier. Fitting is optional.

    classes: the codes of the classes to split.
    method: "contact", "convex", "leaves", "stems" or "crowns"; chosen by the example or from the points if None.
    scale: the factor that converts the scans to meters; from their declared unit, or else 1, if None.
    """

    classes: Sequence[int]
    method: MethodName | None = field(default=None, kw_only=True)
    scale: float | None = field(default=None, kw_only=True)
    _learned: dict[int, SplitSettings] = field(default_factory=dict, init=False, repr=False)

    def fit(self, example: CloudLike, instances: ArrayLike | None = None) -> Self:
        """Learn the size of each class's objects and how they touch, from a labelled cloud.

        `instances` is (point_count,), with 0 for no object. It defaults to the cloud's field `instance`.
        """
        cloud = as_cloud(example)
        if instances is not None:
            cloud = cloud.with_attribute(INSTANCE_FIELD, np.asarray(instances))
        return self.fit_scan(Scan(cloud))

    def predict(self, scan: CloudLike) -> np.ndarray:
        """Return a (point_count,) uint32 identifier from 1 for each object of a labelled cloud, and 0 elsewhere."""
        cloud = as_cloud(scan)
        self.check_classes([cloud])
        with self.open_objects(Scan(cloud)) as objects:
            return objects.read_identifiers(cloud, 0)

    def measure(self, scan: CloudLike, instances: ArrayLike | None = None) -> np.ndarray:
        """Return a structured array with a row for each object of `instances`, which default to `predict(scan)`."""
        cloud = as_cloud(scan)
        identifiers = self.predict(cloud) if instances is None else to_identifiers(np.asarray(instances), len(cloud))
        distinct, indices = np.unique(np.append(NO_OBJECT, identifiers), return_inverse=True)
        metric_scan = self.to_metric_scan(Scan(cloud))
        table = measure_objects(metric_scan, metric_scan.build_terrain(), lambda _cloud, _start: indices[1:])
        table["instance"] = distinct[table["instance"]]
        return repack_fields(table[PUBLIC_COLUMNS])

    def fit_scan(self, scan: Scan, instance_field: str = INSTANCE_FIELD) -> Self:
        """`fit` for a scan of any size."""
        codes = self._get_codes()
        with error_context(scan.name):
            read_identifiers(next(scan.iter_clouds()), instance_field)
            samples = self.to_metric_scan(scan).sample_classes(codes, instance_field).classes
            samples = {code: sample for code, sample in samples.items() if sample.instances.any()}
            if not samples:
                raise FewpointError(
                    f"expected objects of the classes {_join_codes(codes)} in the example, got no point of them with "
                    f"a positive {instance_field!r}."
                )
        learned = {}
        for code, sample in samples.items():
            learned[code], counts = learn_settings(sample, self.method)
            log.info("Class %d: %d example objects, PQ %.1f.", code, counts.true_count, 100 * counts.quality)
        self._learned = learned
        return self

    def open_objects(self, scan: Scan, runner: TileRunner = _LOCAL_RUNNER) -> AbstractContextManager[ScanObjects]:
        """`predict` for a scan of any size."""
        return open_objects(self.to_metric_scan(scan), self.get_settings(), runner)

    def get_settings(self) -> dict[int, SplitSettings]:
        """Return the settings of each class: the learned ones, or else the defaults."""
        return {code: self._learned.get(code, SplitSettings(self.method)) for code in self._get_codes()}

    def to_metric_scan(self, scan: Scan) -> MetricScan:
        return MetricScan(scan, get_meters_per_unit(scan, self.scale), bool(self.scale or scan.frame.meters_per_unit))

    def check_classes(self, clouds: Iterable[PointCloud]) -> None:
        """Raise if no point of `clouds` has one of the classes. They are consumed only up to the first that has."""
        codes = self._get_codes()
        found_codes: set[int] = set()
        cloud_count = 0
        for cloud in clouds:
            cloud_count += 1
            if cloud.labels is not None:
                if np.isin(cloud.labels, codes).any():
                    return
                found_codes.update(count_codes(cloud.labels[cloud.labels >= 0]))
        if cloud_count:
            raise FewpointError(
                f"expected points of the classes {_join_codes(codes)}, got {_join_codes(found_codes) or 'no labels'}. "
                "Label the scan first, or choose among its codes with `classes=`."
            )

    def _get_codes(self) -> list[int]:
        """Check the settings, and return the sorted class codes."""
        codes = np.atleast_1d(self.classes)
        if not codes.size or codes.dtype.kind not in "iu" or codes.min() < 0:
            raise FewpointError(f"expected `classes=` to be non-negative class codes, got {self.classes!r}.")
        if self.method is not None and self.method not in METHODS:
            raise FewpointError(f"expected `method=` to be one of {', '.join(METHODS)}, got {self.method!r}.")
        return np.unique(codes).tolist()


def _join_codes(codes: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(codes)))
