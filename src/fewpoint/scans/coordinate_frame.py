"""The transform from a file's coordinates to Cartesian ones with z up and one unit on all axes."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.units import Units
from fewpoint.scans.axes import get_axis_index, negate_axis, rotate_to_z_up
from fewpoint.scans.axis_evidence import AxisComparison, AxisEvidence
from fewpoint.scans.geodesy import TangentPlane, TransverseMercator, has_angular_proportions, is_on_ellipsoid
from fewpoint.scans.sampling import LARGE_SAMPLE_SIZE, compute_center, draw_sample, get_sample_slice
from fewpoint.scans.up_axis import detect_up_axis, verify_depth_axis, verify_up_hint

log = logging.getLogger(__name__)

LOCATION_SAMPLE_SIZE = 5000
MIN_MAP_COORDINATE = 50_000  # eastings and northings exceed it, and no elevation in meters or feet does
MIN_MAP_OFFSET_RATIO = 10  # of a map coordinate to the scan's extent; a large scan in millimeters has less
MAX_ELEVATION_FRACTION = 0.25  # of the smaller map coordinate


@dataclass(frozen=True)
class CoordinateFrame:
    """A pure function of coordinates: the projection, then the rotation of `up` to z, then the scaling of z.

    meters_per_unit: the unit of the transformed coordinates, if it is known.
    vertical_scale: the factor that converts heights to the horizontal unit.
    """

    up: str = "z"
    meters_per_unit: float | None = None
    vertical_scale: float = 1.0
    projection: TangentPlane | TransverseMercator | None = None

    @property
    def is_angular(self) -> bool:
        """Whether the file's x and y are longitude and latitude."""
        return isinstance(self.projection, TransverseMercator)

    def transform(self, xyz: np.ndarray) -> np.ndarray:
        """Return (point_count, 3) float64 coordinates with z up. The identity returns `xyz` itself."""
        if self.projection is not None and len(xyz):
            xyz = self.projection.project(xyz)
        xyz = rotate_to_z_up(xyz, self.up)
        return xyz if self.vertical_scale == 1 else xyz * [1, 1, self.vertical_scale]


def resolve_frame(cloud: PointCloud, name: str = "", up_hint: str | None = None) -> CoordinateFrame:
    """Return the frame of the scan whose first chunk is `cloud`. Raise if the data cannot decide its up axis.

    `up_hint` is the up axis given for other files. It applies unless this file's data or declaration contradicts it.
    """
    xyz = _sample_usable_points(cloud)
    sample = draw_sample(xyz, LOCATION_SAMPLE_SIZE)
    if not len(sample):
        return CoordinateFrame(cloud.up or "z", (cloud.units.horizontal or 1.0) if cloud.units else None)
    with error_context(name):
        frame = (
            _resolve_geocentric_frame(cloud, xyz, sample)
            or _resolve_angular_frame(cloud, xyz, sample, up_hint)
            or _resolve_cartesian_frame(cloud, xyz, sample, up_hint)
        )
    if name:
        _log_inferences(name, frame, cloud, up_hint)
    return frame


def _sample_usable_points(cloud: PointCloud) -> np.ndarray:
    """Return at most `LARGE_SAMPLE_SIZE` usable points, with a pass over all coordinates only if most are unusable."""
    rows = get_sample_slice(len(cloud), LARGE_SAMPLE_SIZE)
    withheld = cloud.get_attribute("withheld")
    subset = PointCloud(cloud.xyz[rows], attributes={} if withheld is None else {"withheld": withheld[rows]})
    is_usable = subset.get_usable_mask()
    if 2 * is_usable.sum() >= len(subset):
        return subset.xyz[is_usable]
    indices = np.flatnonzero(cloud.get_usable_mask())
    return cloud.xyz[indices[get_sample_slice(len(indices), LARGE_SAMPLE_SIZE)]]


def _find_elevation_axis(sample: np.ndarray) -> str | None:
    """Return the only axis whose values can be elevations, if the other two hold map coordinates."""
    distances = np.abs(compute_center(sample))
    smallest, middle, _ = np.sort(distances)
    extent = np.ptp(np.percentile(sample, [5, 95], axis=0), axis=0).max()
    has_map_coordinates = middle > max(MIN_MAP_COORDINATE, MIN_MAP_OFFSET_RATIO * extent)
    has_elevation = smallest < min(MIN_MAP_COORDINATE, MAX_ELEVATION_FRACTION * middle)
    return "xyz"[distances.argmin()] if has_map_coordinates and has_elevation else None


def _resolve_geocentric_frame(cloud: PointCloud, xyz: np.ndarray, sample: np.ndarray) -> CoordinateFrame | None:
    """Return a tangent-plane frame if the points lie on the Earth's surface, whatever system the file names."""
    declared = cloud.units if cloud.units is not None and cloud.units.is_geocentric else None
    meters_per_unit = declared.vertical if declared else 1.0
    center = compute_center(sample)
    if not is_on_ellipsoid(center * meters_per_unit):
        return None
    frame = CoordinateFrame("z", 1.0, projection=TangentPlane.from_position(center, meters_per_unit))
    if declared or np.abs(center).min() > MIN_MAP_COORDINATE:
        return frame
    # Map coordinates with a northing near the Earth's radius look like a place near the equator or the prime meridian.
    elevation_axis = "xyz"[np.abs(center).argmin()]
    declared_up = cloud.up or (cloud.units.up if cloud.units and cloud.units.horizontal else None)
    if declared_up is not None and declared_up.endswith(elevation_axis):
        return None
    leveled = frame.transform(xyz)
    if elevation_axis == "z":
        return frame if _is_better_supported(leveled, "z", xyz, "z") else None
    return None if _is_better_supported(xyz, elevation_axis, leveled, "z") else frame


def _is_better_supported(xyz: np.ndarray, up: str, default_xyz: np.ndarray, default_up: str) -> bool:
    """Return whether `xyz` plainly rests on `up`, compared with the same points in their default interpretation."""
    candidate, default = AxisEvidence.from_points(xyz), AxisEvidence.from_points(default_xyz)
    if candidate is None or default is None:
        return False
    comparison = AxisComparison(
        candidate=candidate.measure_axis(up),
        opposite=candidate.measure_axis(negate_axis(up)),
        default=default.measure_axis(default_up),
        vegetation_fraction=candidate.vegetation_fraction,
    )
    return comparison.is_plainly_better


def _resolve_angular_frame(
    cloud: PointCloud, xyz: np.ndarray, sample: np.ndarray, up_hint: str | None
) -> CoordinateFrame | None:
    """Return a projected frame if x and y have the range and the proportions of angles."""
    declared = cloud.units if cloud.units is not None and cloud.units.horizontal is None else None
    degrees_per_unit = declared.degrees_per_unit if declared else 1.0
    projection = TransverseMercator.from_position(compute_center(sample), degrees_per_unit)
    if projection is None or not has_angular_proportions(sample, projection, declared is not None):
        return None
    if cloud.up is not None and get_axis_index(cloud.up) != 2 and not declared:
        return None
    up = cloud.up if cloud.up in ("z", "-z") else None
    if up is None:
        up = verify_depth_axis(projection.project(xyz), up_hint) if declared and declared.up == "-z" else "z"
    return CoordinateFrame(up, 1.0, cloud.units.vertical if cloud.units else 1.0, projection)


def _resolve_cartesian_frame(
    cloud: PointCloud, xyz: np.ndarray, sample: np.ndarray, up_hint: str | None
) -> CoordinateFrame:
    """Return the frame of projected or local coordinates."""
    # A geographic system says nothing of coordinates that are not angles.
    units = cloud.units if cloud.units is not None and cloud.units.horizontal is not None else None
    up = cloud.up or _resolve_up_axis(xyz, _find_elevation_axis(sample), units, up_hint, _is_las(cloud))
    if units is None or units.horizontal is None:
        return CoordinateFrame(up)
    has_one_unit = math.isclose(units.vertical, units.horizontal, rel_tol=1e-5)
    return CoordinateFrame(up, units.horizontal, 1.0 if has_one_unit else units.vertical / units.horizontal)


def _resolve_up_axis(
    xyz: np.ndarray, elevation_axis: str | None, units: Units | None, up_hint: str | None, is_las: bool
) -> str:
    """Return the up axis from map coordinates, a declaration, the hint or the geometry, in that order."""
    declared_up = units.up if units else None
    if declared_up == "-z" and elevation_axis in ("z", None):
        return verify_depth_axis(xyz, up_hint)
    if declared_up is not None and get_axis_index(declared_up) != 2:
        return declared_up
    if elevation_axis is not None:
        is_hinted = declared_up is None and up_hint is not None and up_hint.endswith(elevation_axis)
        return verify_up_hint(xyz, up_hint if up_hint and is_hinted else elevation_axis)
    if up_hint is not None and (declared_up is None or up_hint == "z"):
        return verify_up_hint(xyz, up_hint)
    if units is not None and units.is_geocentric:
        raise FewpointError(
            "expected coordinates on the Earth's surface, as they are declared geocentric, got a median of "
            f"{compute_center(xyz).round().tolist()}; if they are local coordinates, pass `up='z'` or their up axis."
        )
    return detect_up_axis(xyz, is_z_conventional=is_las or declared_up is not None, fallback=up_hint or declared_up)


def _is_las(cloud: PointCloud) -> bool:
    return cloud.source is not None and cloud.source.format == "las"


def _log_inferences(name: str, frame: CoordinateFrame, cloud: PointCloud, up_hint: str | None) -> None:
    """Report what was inferred from the data. Anything but the usual z is a warning."""
    declared_up = cloud.up or (cloud.units.up if cloud.units else None) or up_hint
    is_declared_angular = cloud.units is not None and cloud.units.horizontal is None
    is_declared_geocentric = cloud.units is not None and cloud.units.is_geocentric
    if isinstance(frame.projection, TangentPlane):
        log.log(logging.INFO if is_declared_geocentric else logging.WARNING, "%s: Coordinates are geocentric.", name)
    elif frame.is_angular != is_declared_angular:
        log.warning(
            "%s: x and y are %s.", name, "degrees" if frame.is_angular else "lengths, though declared as angles"
        )
    elif frame.up != (declared_up or "z"):
        log.warning("%s: Up is %s.", name, frame.up)
    elif frame.up != "z" or not (declared_up or _is_las(cloud)):
        log.info("%s: Up is %s.", name, frame.up)
