"""Recognize geocentric and angular coordinates, and project them to local Cartesian ones in meters."""

import math
from dataclasses import dataclass

import numpy as np

from fewpoint.scans.object_height import compute_cell_relief
from fewpoint.scans.strays import MAX_COORDINATE

# WGS 84. Other ellipsoids differ too little to affect shapes.
SEMI_MAJOR_AXIS = 6_378_137.0
SEMI_MINOR_AXIS = 6_356_752.314245
METERS_PER_DEGREE = math.radians(SEMI_MAJOR_AXIS)
MAX_ELEVATION = 11_000.0  # meters above or below the ellipsoid: the highest summit and the deepest trench
ORIGIN_DECIMALS = 2  # of a degree; rounding makes the frame insensitive to which points were sampled

# The ratio of the z extent to the horizontal extent, which is near 10,000 for a survey tile in degrees
MIN_ANGULAR_RATIO = 20
CERTAIN_ANGULAR_RATIO = 500  # no pole or wire is this slender
MIN_ANGULAR_EXTENT = 1e-6  # degrees; less is a vertical line
MAX_FLAT_ANGULAR_EXTENT = 0.1  # degrees; a wider scan would have relief
MIN_POINT_COUNT = 10
POINTS_PER_CELL = 8
MIN_OCCUPIED_FRACTION = 0.4
MAX_CELL_RELIEF_FRACTION = 0.15


@dataclass(frozen=True)
class TangentPlane:
    """East, north and up at a point of the ellipsoid, for geocentric coordinates."""

    longitude: float  # degrees
    latitude: float
    meters_per_unit: float = 1.0

    @classmethod
    def from_position(cls, position: np.ndarray, meters_per_unit: float = 1.0) -> "TangentPlane":
        """Return the plane below a (3,) geocentric position near the surface."""
        x, y, z = position
        latitude = math.atan2(z * (SEMI_MAJOR_AXIS / SEMI_MINOR_AXIS) ** 2, math.hypot(x, y))
        longitude = math.atan2(y, x)
        return cls(
            round(math.degrees(longitude), ORIGIN_DECIMALS),
            round(math.degrees(latitude), ORIGIN_DECIMALS),
            meters_per_unit,
        )

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """Return (point_count, 3) east, north and up in meters."""
        longitude, latitude = math.radians(self.longitude), math.radians(self.latitude)
        east = np.array([-math.sin(longitude), math.cos(longitude), 0])
        up = np.array([math.cos(latitude) * east[1], -math.cos(latitude) * east[0], math.sin(latitude)])
        squared_axes = np.array([SEMI_MAJOR_AXIS, SEMI_MAJOR_AXIS, SEMI_MINOR_AXIS]) ** 2
        origin = squared_axes * up / math.sqrt(squared_axes @ up**2)
        x, y, z = (xyz.clip(-MAX_COORDINATE, MAX_COORDINATE) * self.meters_per_unit - origin).T
        # Not a matrix product, whose rounding depends on the chunk size and the thread count.
        return np.column_stack([x * axis[0] + y * axis[1] + z * axis[2] for axis in (east, np.cross(up, east), up)])


@dataclass(frozen=True)
class TransverseMercator:
    """A projection of longitude and latitude about a nearby meridian."""

    meridian: float  # degrees
    is_latitude_first: bool = False
    degrees_per_unit: float = 1.0

    @classmethod
    def from_position(cls, position: np.ndarray, degrees_per_unit: float = 1.0) -> "TransverseMercator | None":
        """Return the projection for a (3,) position, or None if its x and y cannot be angles."""
        x, y = position[:2] * degrees_per_unit
        if abs(x) <= 360 and abs(y) <= 90:
            return cls(float(np.round(x)), False, degrees_per_unit)
        if abs(x) <= 90 and abs(y) <= 360:
            return cls(float(np.round(y)), True, degrees_per_unit)
        return None

    def to_degrees(self, xyz: np.ndarray) -> np.ndarray:
        """Return (point_count, 2) longitudes and latitudes."""
        return (xyz[:, 1::-1] if self.is_latitude_first else xyz[:, :2]) * self.degrees_per_unit

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """Return (point_count, 3) east and north in meters, and z as it is."""
        import pyproj

        angles = self.to_degrees(xyz)
        projection = pyproj.Proj(proj="tmerc", lon_0=self.meridian, ellps="WGS84")
        projected = np.column_stack([*projection(angles[:, 0], angles[:, 1]), xyz[:, 2]])
        # A nodata value has no projection. It stays a far outlier, as in any other file.
        projected[~np.isfinite(projected)] = 360 * METERS_PER_DEGREE
        return projected


def is_on_ellipsoid(position: np.ndarray) -> bool:
    """Return whether a (3,) position in meters, taken as geocentric, lies near the Earth's surface."""
    x, y, z = position
    relative_radius = math.hypot(x / SEMI_MAJOR_AXIS, y / SEMI_MAJOR_AXIS, z / SEMI_MINOR_AXIS)
    return abs(relative_radius - 1) * SEMI_MAJOR_AXIS < MAX_ELEVATION


def has_angular_proportions(sample: np.ndarray, projection: TransverseMercator, is_declared: bool) -> bool:
    """Return whether x and y of a (point_count, 3) sample are so compressed, relative to z, that they are angles."""
    if len(sample) < MIN_POINT_COUNT:
        return is_declared
    longitude, latitude = projection.to_degrees(sample).T
    relative_longitude = (longitude - projection.meridian + 180) % 360 - 180  # continuous across the antimeridian
    sample = np.column_stack([relative_longitude, latitude, sample[:, 2]])
    low, high = np.percentile(sample, [1, 99], axis=0)
    width, height = (high - low)[:2].max(), (high - low)[2]
    if is_declared:
        return bool(width < MAX_FLAT_ANGULAR_EXTENT or height > MIN_ANGULAR_RATIO * width)
    if width < MIN_ANGULAR_EXTENT or height < MIN_ANGULAR_RATIO * width:
        return False
    return bool(height > CERTAIN_ANGULAR_RATIO * width) or _is_height_field(sample, low, high)


def _is_height_field(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Return whether x and y fill an area and determine z, as they do in terrain and do not in a pole."""
    cells_per_axis = math.isqrt(len(sample) // POINTS_PER_CELL)
    if not (high > low).all() or cells_per_axis < 1 / MAX_CELL_RELIEF_FRACTION:
        return False
    x, y, z = ((sample - low) / (high - low)).clip(0, 1).T
    rows, columns = (np.minimum(values * cells_per_axis, cells_per_axis - 1).astype(np.int64) for values in (x, y))
    cell_index = rows * cells_per_axis + columns
    relief = compute_cell_relief(cell_index, z)
    occupied_fraction = len(np.unique(cell_index)) / cells_per_axis**2
    return bool(occupied_fraction > MIN_OCCUPIED_FRACTION and np.median(relief) < MAX_CELL_RELIEF_FRACTION)
