"""What a file declares about the meaning of its coordinates."""

from typing import NamedTuple

METERS_PER_FOOT = 0.3048
METERS_PER_US_SURVEY_FOOT = 1200 / 3937


class Units(NamedTuple):
    """The units and axes of a coordinate system.

    horizontal: meters per horizontal unit, or None for longitude and latitude.
    vertical: meters per vertical unit.
    up: the axis that points up, such as "-z" for depths, or None if the file gives units but no direction.
    is_geocentric: whether x, y and z are Earth-centered, Earth-fixed.
    degrees_per_unit: the unit of longitude and latitude, such as 0.9 for grads.
    """

    horizontal: float | None
    vertical: float
    up: str | None = None
    is_geocentric: bool = False
    degrees_per_unit: float = 1.0
