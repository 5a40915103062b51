"""Polygons with a class each, from the vector formats of a GIS. They need the extra `gis`."""

import logging
import math
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewpoint.core.cloud import find_field_name
from fewpoint.core.errors import FewpointError, error_context, require_extra

log = logging.getLogger(__name__)

POLYGON_EXTENSIONS = (".geojson", ".json", ".gpkg", ".shp", ".zip", ".fgb", ".kml")
CLASS_FIELDS = ("class", "label", "classification", "class_name", "category")  # in order of precedence
_MAX_LONGITUDE, _MAX_LATITUDE = 360, 90


@dataclass(frozen=True)
class PolygonLayer:
    """geometries: (polygon_count,) Shapely polygons or multipolygons.
    classes: the class of each: a name, or a code in decimal digits.
    crs: the declared coordinate system, or None if the coordinates are those of the scans.
    """

    geometries: np.ndarray
    classes: list[str]
    crs: str | None


@dataclass(frozen=True)
class PolygonFile:
    path: Path
    layers: list[PolygonLayer]

    @property
    def class_names(self) -> list[str]:
        """The distinct classes, sorted, so that their codes do not depend on the order of the polygons."""
        return sorted({name for layer in self.layers for name in layer.classes}, key=lambda name: (name.lower(), name))


def is_polygon_file(path: Path) -> bool:
    return path.suffix.lower() in POLYGON_EXTENSIONS


def read_polygons(path: Path, class_field: str | None = None, class_name: str | None = None) -> PolygonFile:
    """Read the polygons of all layers.

    class_field: the attribute with each polygon's class; one of CLASS_FIELDS if None.
    class_name: the class of all polygons, in place of an attribute.
    """
    with error_context(path):
        path.open("rb").close()  # GDAL reports no errno
        layers = [layer for layer in _iter_layers(path, class_field, class_name) if layer.classes]
        if not layers:
            raise FewpointError("expected polygons with a class, got none.")
    return PolygonFile(path, layers)


def _iter_layers(path: Path, class_field: str | None, class_name: str | None) -> Iterator[PolygonLayer]:
    with require_extra("gis"):
        import pyogrio.errors
        import pyogrio.raw
        import shapely

    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL's, about what it repairs
            names = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
            layers = [pyogrio.raw.read(path, layer=name, force_2d=True) for name in names]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        raise FewpointError(f"expected a valid {path.suffix[1:]} file of polygons ({error}).") from error
    for metadata, _, wkb, columns in layers:
        with np.errstate(invalid="ignore"):  # NaN coordinates
            geometries = shapely.from_wkb(wkb, on_invalid="fix")
            geometries[~np.isfinite(shapely.area(geometries))] = None
        geometries = shapely.make_valid(geometries, method="structure", keep_collapsed=False)
        is_polygon = shapely.area(geometries) > 0
        if not is_polygon.any():
            continue
        fields = dict(zip(metadata["fields"], columns, strict=True))
        values = [class_name] * len(geometries) if class_name else _get_class_column(fields, class_field).tolist()
        classes = np.array([_format_class(value) for value in values], object)
        is_used = is_polygon & (classes != "")
        if not is_used.all():
            log.warning("%s: skipping %d features with no valid area or no class.", path, np.count_nonzero(~is_used))
        crs = _check_crs(metadata["crs"], shapely.total_bounds(geometries[is_polygon]))
        yield PolygonLayer(geometries[is_used], classes[is_used].tolist(), crs)


def _get_class_column(fields: dict[str, np.ndarray], class_field: str | None) -> np.ndarray:
    for candidate in [class_field] if class_field else CLASS_FIELDS:
        if name := find_field_name(fields, candidate):
            return fields[name]
    raise FewpointError(
        f"expected an attribute named {class_field or 'class'!r}, got {', '.join(fields) or 'no attributes'}. "
        "Name the attribute with `label_field=`, or give one file per class as CLASS=FILE."
    )


def _format_class(value: Any) -> str:
    """Return a name, a code in digits, or an empty string for no class. Attribute tables often store 2 as 2.0."""
    text = "" if value is None else " ".join(unicodedata.normalize("NFC", str(value)).split())
    try:
        number = float(text)
    except ValueError:
        return text
    if math.isnan(number) or number < 0:
        return ""
    if not number.is_integer():
        raise FewpointError(f"expected each polygon's class to be a name or a whole number, got {text}.")
    return str(int(number))


def _check_crs(crs: str | None, bounds: np.ndarray) -> str | None:
    """GeoJSON implies longitude and latitude, but programs also write projected coordinates without saying so."""
    import pyproj

    is_off_globe = np.abs(bounds[::2]).max() > _MAX_LONGITUDE or np.abs(bounds[1::2]).max() > _MAX_LATITUDE
    if crs is None or pyproj.CRS(crs).is_engineering or (is_off_globe and pyproj.CRS(crs).is_geographic):
        return None
    return crs
