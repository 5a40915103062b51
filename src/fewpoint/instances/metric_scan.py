"""A scan in meters, with its terrain and a sample of each class to split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.instances.identifiers import read_identifiers
from fewpoint.instances.sampling import ClassSample, PatchSampler
from fewpoint.scans.chunk import Chunk
from fewpoint.scans.scan import Scan
from fewpoint.scans.strays import is_in_box
from fewpoint.terrain.config import METRIC_CONFIG
from fewpoint.terrain.model import Terrain, build_terrain

_TERRAIN_CONFIG = replace(METRIC_CONFIG, is_surface_only=True)
_POSITION_BOX = np.array([[-1e9] * 3, [1e9] * 3])  # beyond it, a coordinate is a nodata value
# Beyond either, a scan that declares no unit is taken to be in another unit than meters.
_MAX_SPACING, _MAX_HEIGHT = 8.0, 200.0
_MIN_CHECKED_POINT_COUNT = 1000  # a few poles or wires have no meaningful spacing


class MetricChunk(NamedTuple):
    cloud: PointCloud  # all points of the chunk, as they are stored
    start: int  # the index in the scan of the cloud's first point
    rows: np.ndarray  # (point_count,) the indices in `cloud` of the points that have a position
    xyz: np.ndarray  # (point_count, 3) in meters, with z up
    labels: np.ndarray  # (point_count,)


class ScanSamples(NamedTuple):
    terrain: Terrain
    classes: dict[int, ClassSample]  # of those that have points


@dataclass(frozen=True)
class MetricScan:
    scan: Scan
    meters_per_unit: float
    is_unit_known: bool

    def to_meters(self, file_xyz: np.ndarray) -> np.ndarray:
        return self.scan.frame.transform(file_xyz) * self.meters_per_unit

    def iter_chunks(self) -> Iterator[MetricChunk]:
        for chunk in self.scan.iter_chunks():
            yield self._convert_chunk(chunk.select(is_in_box(chunk.xyz, _POSITION_BOX)))

    def build_terrain(self) -> Terrain:
        return build_terrain(lambda: (chunk.xyz for chunk in self.iter_chunks()), 1.0, _TERRAIN_CONFIG)

    def sample_classes(self, codes: Sequence[int], instance_field: str | None = None) -> ScanSamples:
        """Read the scan once, for its terrain and the samples. Those of an example have its `instance_field` too."""
        samplers = {code: PatchSampler() for code in codes}
        other_sampler = PatchSampler()

        def iter_sampled_xyz() -> Iterator[np.ndarray]:
            for chunk in self.iter_chunks():
                instances = read_identifiers(chunk.cloud, instance_field)[chunk.rows] if instance_field else None
                for code, sampler in samplers.items():
                    if len(rows := np.flatnonzero(chunk.labels == code)):
                        sampler.add_points(chunk.xyz[rows], None if instances is None else instances[rows])
                other_sampler.add_points(chunk.xyz[~np.isin(chunk.labels, codes)])
                yield chunk.xyz

        terrain = build_terrain(iter_sampled_xyz, 1.0, _TERRAIN_CONFIG)
        samples = {
            code: ClassSample(sampler.xyz, sampler.instances, other_sampler.xyz, terrain)
            for code, sampler in samplers.items()
            if len(sampler.xyz)
        }
        for sample in samples.values() if not self.is_unit_known else ():
            _check_meters(sample)
        return ScanSamples(terrain, samples)

    def _convert_chunk(self, chunk: Chunk) -> MetricChunk:
        assert chunk.start is not None
        xyz = chunk.xyz if self.meters_per_unit == 1 else chunk.xyz * self.meters_per_unit
        labels = np.full(len(chunk), UNLABELLED) if chunk.labels is None else chunk.labels
        return MetricChunk(chunk.cloud, chunk.start, chunk.get_point_indices() - chunk.start, xyz, labels)


def _check_meters(sample: ClassSample) -> None:
    if len(sample.xyz) >= _MIN_CHECKED_POINT_COUNT and (
        sample.spacing > _MAX_SPACING or sample.top_height > _MAX_HEIGHT
    ):
        raise FewpointError(
            f"expected a point spacing of at most {_MAX_SPACING:g} m and heights of at most {_MAX_HEIGHT:g} m, got "
            f"{sample.spacing:.3g} and {sample.top_height:.4g} in no declared unit; pass `scale=0.001` if it is "
            "millimetres, or `scale=1` if it is metres."
        )
