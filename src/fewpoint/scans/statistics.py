"""The statistics of a scan, accumulated over its chunks."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewpoint.core.cloud import compute_bounds, count_codes
from fewpoint.core.parallel import CACHE_SLICE_ROW_COUNT, make_slices, parallel_map
from fewpoint.geometry.hashing import hash_positions
from fewpoint.geometry.spacing import estimate_point_spacing
from fewpoint.scans.chunk import INTENSITY, Chunk
from fewpoint.scans.strays import estimate_inlier_box, is_in_box

INTENSITY_SAMPLE_COUNT = 1 << 16
_POSITION_SAMPLE_COUNT = 200_000
_STORED_SAMPLE_COUNT = 40_000
BODY_PERCENTILES = (0.2, 99.8)
_PATCH_POINT_COUNT = 1 << 20  # the number of points from which the spacing is estimated
_PATCHES_PER_SIDE = 48
_PATCH_TABLE_SIDE = 256


@dataclass(frozen=True)
class IntensityDistribution:
    """A sample of intensities, taken at evenly spaced ranks."""

    sample: np.ndarray

    @cached_property
    def _quantile_table(self) -> tuple[np.ndarray, np.ndarray]:
        values, counts = np.unique(self.sample, return_counts=True)
        return values, (np.cumsum(counts) - counts / 2) / counts.sum()

    @cached_property
    def _integer_ranks(self) -> np.ndarray:
        return np.interp(np.arange(1 << 16), *self._quantile_table).astype(np.float32)

    def compute_ranks(self, intensity: np.ndarray) -> np.ndarray:
        """Return ranks in 0..1, which are comparable between instruments."""
        if intensity.dtype in (np.uint8, np.uint16):
            return self._integer_ranks[intensity]
        return np.interp(intensity, *self._quantile_table)


@dataclass(frozen=True)
class ScanStatistics:
    """Lengths are in the unit of the scan's frame. Strays count only in `class_counts`."""

    point_count: int
    bounds: np.ndarray  # (2, 3)
    body_bounds: np.ndarray  # (2, 3) without the outermost 0.2 % on each side
    class_counts: Counter[int]
    attribute_groups: frozenset[str]  # the groups whose values vary
    intensities: IntensityDistribution
    spacing: float
    height: float  # the typical height of what stands on the ground
    distinct_count: int  # the number of distinct points on which `spacing` rests
    sample: np.ndarray  # (sample_count, 3) evenly strided points
    inlier_box: np.ndarray | None = None  # (2, 3); None if the scan has no strays


def compute_statistics(iter_chunks: Callable[[], Iterable[Chunk]], total_count: int) -> ScanStatistics:
    """Read the chunks of a scan of `total_count` points once, or twice if some of the points are strays."""
    with np.errstate(invalid="ignore", over="ignore"):  # nodata values overflow, and are excluded below
        accumulator = _Accumulator(iter_chunks(), total_count)
    if not accumulator.point_count:
        return accumulator.to_statistics()
    box = estimate_inlier_box(np.concatenate(accumulator.position_samples))
    if is_in_box(accumulator.bounds, box).all():
        return accumulator.to_statistics()
    inliers = _Accumulator((chunk.select(is_in_box(chunk.xyz, box)) for chunk in iter_chunks()), total_count)
    return replace(inliers.to_statistics(), class_counts=accumulator.class_counts, inlier_box=box)


class _Accumulator:
    def __init__(self, chunks: Iterable[Chunk], total_count: int) -> None:
        self.total_count = total_count
        self.point_count = 0
        self.bounds = compute_bounds(np.empty((0, 3)))
        self.class_counts: Counter[int] = Counter()
        self.first_values: dict[str, np.ndarray] = {}
        self.varying_groups: set[str] = set()
        self.intensity_samples: list[np.ndarray] = []
        self.position_samples: list[np.ndarray] = []
        self.patches = _PatchSample(total_count)
        for chunk in filter(len, chunks):
            self._add_chunk(chunk)

    def _add_chunk(self, chunk: Chunk) -> None:
        low, high = compute_bounds(chunk.xyz)
        self.bounds = np.array([np.minimum(self.bounds[0], low), np.maximum(self.bounds[1], high)])
        self.point_count += len(chunk)
        if chunk.labels is not None:
            self.class_counts.update(count_codes(chunk.labels[chunk.labels >= 0]))
        for group, values in chunk.get_attributes().items():
            if group not in self.varying_groups and (values != self.first_values.setdefault(group, values[0])).any():
                self.varying_groups.add(group)
            if group == INTENSITY:
                step = max(1, self.total_count // INTENSITY_SAMPLE_COUNT)
                sorted_values = np.sort(values, kind="stable" if values.itemsize <= 2 else None)  # a radix sort
                self.intensity_samples.append(sorted_values[step // 2 :: step].copy())
        self.position_samples.append(chunk.xyz[:: max(1, self.total_count // _POSITION_SAMPLE_COUNT)].copy())
        self.patches.add_points(chunk.xyz)

    def to_statistics(self) -> ScanStatistics:
        body_bounds = np.zeros((2, 3))
        if self.point_count:
            body_bounds = np.percentile(np.concatenate(self.position_samples), BODY_PERCENTILES, axis=0)
        intensities = np.concatenate(self.intensity_samples) if INTENSITY in self.varying_groups else np.zeros(1)
        spacing, height, distinct_count = estimate_point_spacing(self.patches.points)
        return ScanStatistics(
            self.point_count,
            self.bounds,
            body_bounds,
            self.class_counts,
            frozenset(self.varying_groups),
            IntensityDistribution(intensities),
            spacing,
            height,
            distinct_count,
            self.patches.points[:: 1 + len(self.patches.points) // _STORED_SAMPLE_COUNT].copy(),
        )


class _PatchSample:
    """All points of the ground cells whose hash is under a threshold: a sample that is as dense as the scan."""

    def __init__(self, total_count: int) -> None:
        self.total_count = total_count
        self.points = np.empty((0, 3))
        self.hashes = np.empty(0, np.uint32)
        self.threshold = 2.0**32 * min(1, _PATCH_POINT_COUNT / 2 / max(total_count, 1))
        self.origin = np.zeros(2)
        self.cell_size = 0.0

    def add_points(self, xyz: np.ndarray) -> None:
        if self.total_count <= _PATCH_POINT_COUNT:
            self.points = np.concatenate([self.points, xyz]) if len(self.points) else xyz
            return
        if not self.cell_size:
            low, high = np.percentile(xyz[:: max(1, len(xyz) // 10_000), :2], [1, 99], axis=0)
            self.origin = compute_bounds(xyz)[0, :2]
            self.cell_size = float((high - low).max()) / _PATCHES_PER_SIDE or 1.0
        hashes = self._hash_cells(xyz)
        threshold = self.threshold if len(self.points) else max(self.threshold, hashes.min())
        selected = np.flatnonzero(hashes <= threshold)[: 4 * _PATCH_POINT_COUNT]
        self.points = np.concatenate([self.points, xyz[selected]])
        self.hashes = np.append(self.hashes, hashes[selected])
        while len(self.points) > 2 * _PATCH_POINT_COUNT and self.threshold > self.hashes.min():
            self.threshold /= 2
            selected = np.flatnonzero(self.hashes <= max(self.threshold, self.hashes.min()))
            self.points, self.hashes = self.points[selected], self.hashes[selected]

    def _hash_cells(self, xyz: np.ndarray) -> np.ndarray:
        """Cells wrap around a small table, which is much faster than hashing each point."""
        table = hash_positions(np.arange(_PATCH_TABLE_SIDE**2)[:, None])

        def hash_slice(rows: slice) -> np.ndarray:
            column, row = (
                ((xyz[rows, axis] - self.origin[axis]) * (1 / self.cell_size)).astype(np.int64) & _PATCH_TABLE_SIDE - 1
                for axis in (0, 1)
            )
            return table[column * _PATCH_TABLE_SIDE + row]

        return np.concatenate(parallel_map(hash_slice, make_slices(len(xyz), CACHE_SLICE_ROW_COUNT)))
