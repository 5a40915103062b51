"""Ground, noise and height above ground, with no examples."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.parallel import make_slices, parallel_map
from fewpoint.io.conversion import as_cloud
from fewpoint.scans.chunk import Chunk
from fewpoint.scans.coordinate_frame import CoordinateFrame
from fewpoint.scans.scan import Scan
from fewpoint.terrain.asprs import classify_ground
from fewpoint.terrain.config import METRIC_CONFIG
from fewpoint.terrain.model import Terrain, build_terrain

MAX_POINT_SPACING = 8.0  # meters; beyond it, a scan that declares no unit is taken to be in another unit
_MIN_CHECKED_POINT_COUNT = 100  # fewer points have no meaningful spacing
_SLICE_POINT_COUNT = 1 << 16


class GroundResult(NamedTuple):
    """Points that are withheld or have no position have the label -1 and the height NaN."""

    labels: np.ndarray  # (point_count,) int32 ASPRS codes: 2 ground, 7 low noise, 18 high noise, 1 for the rest
    height: np.ndarray  # (point_count,) float32, above the ground, in the unit of the scan's vertical axis


@dataclass(frozen=True)
class GroundFilter:
    """The terrain of one scan, which labels any of that scan's chunks."""

    terrain: Terrain
    frame: CoordinateFrame

    @classmethod
    def from_scan(cls, scan: Scan, scale: float | None = None) -> Self:
        """Read the scan once, with its halo. `scale` converts it to meters, and overrides a declared unit."""

        def iter_xyz() -> Iterator[np.ndarray]:
            return (chunk.xyz for chunk in itertools.chain(scan.iter_chunks(), scan.iter_halo_chunks()))

        terrain = build_terrain(iter_xyz, 1 / get_meters_per_unit(scan, scale), METRIC_CONFIG)
        if not (scale or scan.frame.meters_per_unit):
            with error_context(scan.name):
                _check_meters(scan, terrain)
        return cls(terrain, scan.frame)

    def label_cloud(self, cloud: PointCloud) -> GroundResult:
        """Label a run of the scan's points, in file coordinates."""
        chunk = Chunk.from_cloud(cloud, None, self.frame, None)
        labels, height = self.label_points(chunk.xyz)
        height /= self.frame.vertical_scale
        return GroundResult(expand_to_cloud(chunk, labels, UNLABELLED), expand_to_cloud(chunk, height, np.nan))

    def label_points(self, xyz: np.ndarray) -> GroundResult:
        """Label (point_count, 3) points in the scan's frame. Heights are in the frame's unit."""
        result = GroundResult(np.empty(len(xyz), np.int32), np.empty(len(xyz), np.float32))

        def label_slice(rows: slice) -> None:
            height = self.terrain.compute_height(xyz[rows])
            result.labels[rows] = classify_ground(self.terrain, xyz[rows], height)
            with np.errstate(over="ignore"):  # nodata values
                result.height[rows] = height

        parallel_map(label_slice, make_slices(len(xyz), _SLICE_POINT_COUNT))
        return result


def find_ground(scan: PointCloud | ArrayLike, scale: float | None = None) -> GroundResult:
    """Return the `labels` and `height` of every point, from geometry alone. Existing labels are ignored.

    A scan that declares no unit is taken to be in meters. `scale` converts it to meters, such as 0.3048 for feet.
    """
    cloud = as_cloud(scan)
    return GroundFilter.from_scan(Scan(cloud), scale).label_cloud(cloud)


def get_meters_per_unit(scan: Scan, scale: float | None) -> float:
    """Return `scale` if it is given, else the scan's declared unit, else 1."""
    if scale is not None and not 0 < scale < np.inf:
        raise FewpointError(f"expected `scale=` to be a positive factor, got {scale}.")
    return scale or scan.frame.meters_per_unit or 1.0


def expand_to_cloud(chunk: Chunk, values: np.ndarray, fill_value: float) -> np.ndarray:
    """Return a value for each point of the chunk's cloud: `values` for the selected points, else `fill_value`."""
    if chunk.mask is None:
        return values
    expanded = np.full(len(chunk.mask), fill_value, values.dtype)
    expanded[chunk.mask] = values
    return expanded


def _check_meters(scan: Scan, terrain: Terrain) -> None:
    # The terrain's estimate of the spacing spares most scans the pass that computes the statistics.
    if terrain.spacing < MAX_POINT_SPACING or scan.statistics.distinct_count < _MIN_CHECKED_POINT_COUNT:
        return
    if scan.statistics.spacing > MAX_POINT_SPACING:
        raise FewpointError(
            f"expected a point spacing of at most {MAX_POINT_SPACING:g} m, got {scan.statistics.spacing:.3g} in no "
            "declared unit; pass `scale=0.001` if it is millimetres, or `scale=1` if it is metres."
        )
