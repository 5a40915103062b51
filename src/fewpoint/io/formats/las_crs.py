"""The units and axes that a LAS file declares, in a WKT record or in GeoTIFF keys."""

import math
from collections.abc import Iterator
from enum import IntEnum

import laspy
import pyproj
from laspy.vlrs.known import GeoDoubleParamsVlr, GeoKeyDirectoryVlr
from laspy.vlrs.vlr import BaseVLR
from pyproj.database import get_units_map

from fewpoint.core.units import METERS_PER_FOOT, METERS_PER_US_SURVEY_FOOT, Units

PROJECTION_USER_ID = "LASF_Projection"
WKT_RECORD_IDS = (4224, 2112)  # WKT2 (LAS 1.5 and PDAL), then WKT1
MAX_ANGLE = 400  # a full circle in grads


class GeoKey(IntEnum):
    MODEL_TYPE = 1024
    GEOGRAPHIC_CRS = 2048
    ANGULAR_UNIT = 2054
    PROJECTED_CRS = 3072
    LINEAR_UNIT = 3076
    LINEAR_UNIT_SIZE = 3077
    VERTICAL_CRS = 4096
    VERTICAL_UNIT = 4099


PROJECTED_MODEL, GEOGRAPHIC_MODEL, GEOCENTRIC_MODEL = 1, 2, 3
USER_DEFINED_CODE = 32767
EPSG_CODES = range(1024, USER_DEFINED_CODE)
DEGREES_BY_ANGULAR_UNIT = {9101: math.degrees(1), 9105: 0.9}
METERS_BY_LINEAR_UNIT = {9001: 1.0, 9002: METERS_PER_FOOT, 9003: METERS_PER_US_SURVEY_FOOT}
GEOTIFF_HEIGHT_CODES = range(5001, 5107)  # the ellipsoids and datums of GeoTIFF 1.0, which have no unit


def read_declared_units(header: laspy.LasHeader) -> Units | None:
    """Return the units from the WKT record, or else from the GeoTIFF keys, or None if neither gives any."""
    records = [*header.vlrs, *(header.evlrs or [])]
    units = _read_wkt_units(records) or _read_geotiff_units(records)
    if units is not None and units.horizontal is None:
        # Projected coordinates are sometimes filed under their geographic system.
        is_off_globe = (header.mins[:2] > MAX_ANGLE) | (header.maxs[:2] < -MAX_ANGLE)
        return None if is_off_globe.any() else units
    return units


def read_crs(header: laspy.LasHeader) -> pyproj.CRS | None:
    """Return the coordinate system of the WKT record, or else of the EPSG codes in the GeoTIFF keys, or None."""
    records = [*header.vlrs, *(header.evlrs or [])]
    if crs := next(filter(None, map(_parse_crs, _iter_wkt(records))), None):
        return crs
    keys = _get_geotiff_keys(records)
    is_projected = keys.get(GeoKey.MODEL_TYPE) == PROJECTED_MODEL or GeoKey.PROJECTED_CRS in keys
    code = keys.get(GeoKey.PROJECTED_CRS if is_projected else GeoKey.GEOGRAPHIC_CRS, 0)
    horizontal = _parse_crs(code) if code in EPSG_CODES else None
    vertical_code = keys.get(GeoKey.VERTICAL_CRS, 0)
    vertical = _parse_crs(vertical_code) if _look_up_vertical_crs(vertical_code) else None
    return (horizontal and vertical and _parse_crs(f"EPSG:{code}+{vertical_code}")) or horizontal


def _parse_crs(definition: int | str) -> pyproj.CRS | None:
    try:
        return pyproj.CRS.from_user_input(definition)
    except pyproj.exceptions.CRSError:
        return None


def _get_geotiff_keys(records: list[BaseVLR]) -> dict[int, int]:
    directories = [record for record in records if isinstance(record, GeoKeyDirectoryVlr)]
    return {key.id: key.value_offset for directory in directories for key in directory.geo_keys}


def _read_wkt_units(records: list[BaseVLR]) -> Units | None:
    return next(filter(None, map(_look_up_crs, _iter_wkt(records))), None)


def _iter_wkt(records: list[BaseVLR]) -> Iterator[str]:
    for record_id in WKT_RECORD_IDS:
        for record in records:
            if (record.user_id, record.record_id) == (PROJECTION_USER_ID, record_id):
                yield record.record_data_bytes().decode(errors="replace").strip("\0 ")


def _look_up_crs(definition: int | str) -> Units | None:
    """Return the units of an EPSG code or a WKT string. A vertical system gives its unit for all axes."""
    crs = _parse_crs(definition)
    if crs is None or not (axes := crs.axis_info):
        return None
    vertical_index = next((index for index, axis in enumerate(axes) if axis.direction in ("up", "down")), None)
    horizontal = next((axis for index, axis in enumerate(axes) if index != vertical_index), axes[0])
    horizontal_size = horizontal.unit_conversion_factor
    if crs.is_geocentric:
        return Units(horizontal_size, horizontal_size, is_geocentric=True)
    vertical_size, up = None, "z"
    if vertical_index is not None:
        vertical = axes[vertical_index]
        vertical_size = vertical.unit_conversion_factor
        up = ("-" if vertical.direction == "down" else "") + ("xyz"[vertical_index] if len(axes) == 3 else "z")
    if crs.is_geographic:
        return Units(None, vertical_size or 1.0, up, degrees_per_unit=round(math.degrees(horizontal_size), 9))
    return Units(horizontal_size, vertical_size or horizontal_size, up)


def _look_up_linear_unit(code: int) -> float | None:
    """Return the meters in the unit with this EPSG code."""
    if code in METERS_BY_LINEAR_UNIT or code not in EPSG_CODES:
        return METERS_BY_LINEAR_UNIT.get(code)
    units = get_units_map("EPSG", "linear").values()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


def _look_up_vertical_crs(code: int) -> Units | None:
    return _look_up_crs(code) if code in EPSG_CODES and code not in GEOTIFF_HEIGHT_CODES else None


def _read_geotiff_units(records: list[BaseVLR]) -> Units | None:
    """Return the units in the GeoTIFF keys. A unit's key takes precedence over the unit of a system's key."""
    keys = _get_geotiff_keys(records)
    model_type = keys.get(GeoKey.MODEL_TYPE)
    if model_type == GEOCENTRIC_MODEL:
        return Units(1.0, 1.0, is_geocentric=True)

    vertical_crs = _look_up_vertical_crs(keys.get(GeoKey.VERTICAL_CRS, 0))
    vertical = _look_up_linear_unit(keys.get(GeoKey.VERTICAL_UNIT, 0)) or (vertical_crs and vertical_crs.vertical)
    up = vertical_crs.up if vertical_crs else "z"
    has_only_geographic_crs = model_type is None and GeoKey.GEOGRAPHIC_CRS in keys and GeoKey.PROJECTED_CRS not in keys
    if model_type == GEOGRAPHIC_MODEL or has_only_geographic_crs:
        degrees_per_unit = DEGREES_BY_ANGULAR_UNIT.get(keys.get(GeoKey.ANGULAR_UNIT, 0), 1.0)
        return Units(None, vertical or 1.0, up, degrees_per_unit=degrees_per_unit)

    horizontal = _look_up_linear_unit(keys.get(GeoKey.LINEAR_UNIT, 0))
    if keys.get(GeoKey.LINEAR_UNIT) == USER_DEFINED_CODE:
        horizontal = _read_linear_unit_size(records, keys)
    if horizontal is None and keys.get(GeoKey.PROJECTED_CRS, 0) in EPSG_CODES:
        projected_crs = _look_up_crs(keys[GeoKey.PROJECTED_CRS])
        horizontal = projected_crs.horizontal if projected_crs else None
    return Units(horizontal, vertical or horizontal, up) if horizontal else None


def _read_linear_unit_size(records: list[BaseVLR], keys: dict[int, int]) -> float | None:
    """Return the meters in a user-defined unit. The key holds an index into the record of doubles."""
    doubles = [value.value for record in records if isinstance(record, GeoDoubleParamsVlr) for value in record.doubles]
    index = keys.get(GeoKey.LINEAR_UNIT_SIZE, len(doubles))
    return doubles[index] if index < len(doubles) and 0 < doubles[index] < math.inf else None
