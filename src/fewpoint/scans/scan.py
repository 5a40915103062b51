"""A scan as the methods see it: chunks of points with z up and one unit on all axes, and their statistics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import error_context
from fewpoint.scans.chunk import Chunk
from fewpoint.scans.coordinate_frame import CoordinateFrame, resolve_frame
from fewpoint.scans.statistics import IntensityDistribution, ScanStatistics, compute_statistics
from fewpoint.scans.strays import MAX_COORDINATE, is_in_box

# From a run of a scan's points, and the index of its first point, to the labels of that run.
LabelFunction = Callable[[PointCloud, int], np.ndarray | None]


class CloudSource(Protocol):
    """Points that can be read in chunks several times, such as those of an io.CloudFile."""

    @property
    def path(self) -> Path: ...

    @property
    def is_streamed(self) -> bool:
        """Whether `iter_chunks` may yield more than one chunk."""

    def __len__(self) -> int: ...

    def iter_chunks(self) -> Iterator[PointCloud]: ...


@dataclass(frozen=True)
class SurveyContext:
    """What a scan shares with the adjoining scans of its survey, so that their labels have no seam."""

    grid_origin: np.ndarray  # (3,) in the shared coordinate frame
    intensities: IntensityDistribution
    halo_loaders: tuple[Callable[[], PointCloud], ...] = ()  # nearby points of the others, in file coordinates


@dataclass(frozen=True, eq=False)
class Scan:
    """A cloud or a file. It is immutable, and every cached value is a function of its fields."""

    source: PointCloud | CloudSource
    label_function: LabelFunction | None = None  # replaces the source's labels
    up_hint: str | None = None  # the up axis that the user gave for other files
    given_frame: CoordinateFrame | None = None
    survey: SurveyContext | None = None

    def __len__(self) -> int:
        return len(self.source)

    @property
    def name(self) -> str:
        """The file's path, or an empty string for a cloud that was not read from a file."""
        if not isinstance(self.source, PointCloud):
            return str(self.source.path)
        return self.source.source.name if self.source.source else ""

    @property
    def is_streamed(self) -> bool:
        return not isinstance(self.source, PointCloud) and self.source.is_streamed

    @cached_property
    def frame(self) -> CoordinateFrame:
        if self.given_frame:
            return self.given_frame
        for cloud in self.iter_clouds():
            if not self.is_streamed or cloud.get_usable_mask().any():
                break
        with error_context(self.name):
            return resolve_frame(cloud, self.name, self.up_hint)

    @cached_property
    def statistics(self) -> ScanStatistics:
        return compute_statistics(self.iter_chunks, len(self))

    @property
    def grid_origin(self) -> np.ndarray:
        """The (3,) corner of the voxel grid."""
        return self.survey.grid_origin if self.survey else self.statistics.bounds[0]

    @property
    def intensities(self) -> IntensityDistribution:
        return self.survey.intensities if self.survey else self.statistics.intensities

    def with_labels(self, label_function: LabelFunction) -> "Scan":
        return replace(self, label_function=label_function, given_frame=self.frame)

    def get_labels(self, cloud: PointCloud, start: int) -> np.ndarray | None:
        """Return the labels of `cloud`, the run of this scan's points from index `start`."""
        return self.label_function(cloud, start) if self.label_function else cloud.labels

    def iter_clouds(self) -> Iterator[PointCloud]:
        """Yield all points in order, as they are stored."""
        return self.source.iter_chunks() if not isinstance(self.source, PointCloud) else iter([self.source])

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield the usable points in order, in the scan's frame."""
        return self._read_chunks() if self.is_streamed else iter([self._only_chunk])

    def iter_inlier_chunks(self) -> Iterator[Chunk]:
        """Yield the usable points that are no strays."""
        box = self.statistics.inlier_box
        for chunk in self.iter_chunks():
            yield chunk if box is None else chunk.select(is_in_box(chunk.xyz, box))

    def iter_stray_chunks(self) -> Iterator[Chunk]:
        """Yield the points far from the body of the scan, but for nodata values."""
        box = self.statistics.inlier_box
        if box is None:
            return
        for chunk in self.iter_chunks():
            strays = chunk.select(~is_in_box(chunk.xyz, box))
            yield strays.select((np.abs(strays.xyz) <= MAX_COORDINATE).all(1))

    def iter_halo_chunks(self) -> Iterator[Chunk]:
        """Yield the nearby points of adjoining scans."""
        for load_cloud in self.survey.halo_loaders if self.survey else ():
            yield Chunk.from_cloud(load_cloud(), None, self.frame, None)

    @cached_property
    def _only_chunk(self) -> Chunk:
        return next(self._read_chunks())

    def _read_chunks(self) -> Iterator[Chunk]:
        start = 0
        for cloud in self.iter_clouds():
            with error_context(self.name):
                chunk = Chunk.from_cloud(cloud, start, self.frame, self.get_labels(cloud, start))
            yield chunk
            start += len(cloud)
