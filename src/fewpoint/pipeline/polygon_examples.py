"""Examples from polygons: the points of a scan that a polygon shows when it is seen from above.

A polygon around a tree also covers the ground under it, and one on a road covers the branches over it. So a polygon
labels only ground points if most of what is visible in it is ground, and otherwise only the other points.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.estimators.ground import GroundFilter
from fewpoint.io import CloudFile
from fewpoint.io.formats.las_crs import read_crs
from fewpoint.io.formats.las_records import LasRecords
from fewpoint.io.polygons import PolygonFile
from fewpoint.scans.context import SparseLabels
from fewpoint.scans.scan import Scan
from fewpoint.terrain.asprs import GROUND, UNCLASSIFIED

log = logging.getLogger(__name__)

MAX_EXAMPLE_POINT_COUNT = 2_000_000  # for each scan; beyond it, the points in large polygons are thinned
_VISIBILITY_CELL_SPACINGS = 2.0  # the width of a cell, whose highest point is the visible one
_NO_POLYGON = -1


@dataclass(frozen=True)
class _Polygons:
    """(polygon_count,) geometries in a scan's coordinates, from the largest to the smallest, and their codes."""

    geometries: np.ndarray
    codes: np.ndarray
    to_plan: pyproj.Transformer | None  # from geocentric coordinates to those of the geometries


class _CoveredPoints(NamedTuple):
    point_indices: np.ndarray  # in the scan
    polygon_indices: np.ndarray
    xyz: np.ndarray  # in file coordinates

    def select(self, rows: np.ndarray) -> "_CoveredPoints":
        return _CoveredPoints(*(values[rows] for values in self))


def add_polygon_labels(
    located: Sequence[Scan], files: Sequence[PolygonFile], codes: Mapping[str, int], scans: Iterable[Scan]
) -> list[Scan]:
    """Return `located`, and those of `scans` that lie under a polygon, with the polygons' labels in place of their own.

    located: scans with the labels of other examples, which take precedence.
    codes: the code of each of the polygons' classes.
    """
    labelled_scans = {scan.name: scan for scan in located}
    found_codes: set[int] = set()
    has_crs = True
    for scan in scans:
        crs = _read_scan_crs(scan)
        has_crs &= crs is not None
        labels = _label_points(scan, _project_polygons(files, codes, crs))
        if len(labels.labels):
            labelled_scans[scan.name] = scan.with_labels(_merge_labels(labels, labelled_scans.get(scan.name)))
            found_codes.update(np.unique(labels.labels).tolist())
            log.info("The polygons label %s points of %s.", f"{len(labels.labels):,}", scan.name)
    location = ", ".join(str(file.path) for file in files)
    if not found_codes:
        remedy = "give the scan that they were drawn on as `context=`"
        if not has_crs:
            remedy = f"a scan declares no coordinate system, so save them in the scan's coordinates, or {remedy}"
        raise FewpointError(f"{location}: expected polygons over the scans, got none that covers a point; {remedy}.")
    if missing := sorted({name for file in files for name in file.class_names if codes[name] not in found_codes}):
        log.warning("%s: no point lies in a polygon of %s, which is not learned.", location, ", ".join(missing))
    return list(labelled_scans.values())


def mark_polygon_examples(file: PolygonFile, scan: Scan) -> Scan:
    """Return `scan` with the label 0 at the points that the polygons make examples of, and no others."""
    polygons = _project_polygons([file], dict.fromkeys(file.class_names, 0), _read_scan_crs(scan))
    return scan.with_labels(_label_points(scan, polygons))


def _merge_labels(labels: SparseLabels, located_scan: Scan | None) -> SparseLabels:
    other = located_scan and located_scan.label_function
    if not isinstance(other, SparseLabels):
        return labels
    is_labelled = other.labels >= 0
    point_indices = np.concatenate([labels.point_indices, other.point_indices[is_labelled]])
    return SparseLabels(point_indices, np.concatenate([labels.labels, other.labels[is_labelled]]))


def _read_scan_crs(scan: Scan) -> pyproj.CRS | None:
    cloud = scan.source.read_sample() if isinstance(scan.source, CloudFile) else next(scan.iter_clouds())
    content = cloud.source.content if cloud.source else None
    return read_crs(content.header) if isinstance(content, LasRecords) and cloud.units else None


def _project_polygons(files: Sequence[PolygonFile], codes: Mapping[str, int], crs: pyproj.CRS | None) -> _Polygons:
    """Where either side declares no coordinate system, both are taken to have the same."""
    to_plan = None
    if crs and crs.is_geocentric:
        to_plan = pyproj.Transformer.from_crs(crs, "EPSG:4979", always_xy=True)
        crs = pyproj.CRS("EPSG:4326")
    layers = [layer for file in files for layer in file.layers]
    projected = []
    for layer in layers:
        geometries = layer.geometries
        if crs and layer.crs and not crs.is_engineering:
            transformer = pyproj.Transformer.from_crs(pyproj.CRS(layer.crs).to_2d(), crs.to_2d(), always_xy=True)
            geometries = shapely.transform(geometries, transformer.transform, interleaved=False)
        projected.append(geometries)
    geometries = np.concatenate(projected)
    polygon_codes = np.array([codes[name] for layer in layers for name in layer.classes], np.int32)
    with np.errstate(invalid="ignore"):  # a polygon outside a projection's domain has infinite coordinates
        areas = shapely.area(geometries)
    order = np.lexsort([polygon_codes, -areas])
    order = order[np.isfinite(areas[order])]
    shapely.prepare(geometries[order])
    return _Polygons(geometries[order], polygon_codes[order], to_plan)


def _label_points(scan: Scan, polygons: _Polygons) -> SparseLabels:
    covered = _CoveredPoints(np.empty(0, np.int64), np.empty(0, np.int32), np.empty((0, 3)))
    strides = np.ones(len(polygons.codes), np.int64)
    for chunk in _iter_covered_points(scan, polygons):
        covered = _CoveredPoints(*map(np.concatenate, zip(covered, chunk, strict=True)))
        covered = _thin_large_polygons(covered, strides)
    if len(covered.point_indices):
        covered = covered.select(_find_visible_kind(scan, covered))
    return SparseLabels(covered.point_indices, polygons.codes[covered.polygon_indices])


def _thin_large_polygons(covered: _CoveredPoints, strides: np.ndarray) -> _CoveredPoints:
    """Keep every `strides[polygon]`th point of the scan. Double the strides, in place, until the points fit."""
    while True:
        covered = covered.select(covered.point_indices % strides[covered.polygon_indices] == 0)
        if len(covered.point_indices) <= MAX_EXAMPLE_POINT_COUNT:
            return covered
        counts = np.bincount(covered.polygon_indices, minlength=len(strides))
        strides[counts >= counts[counts > 0].mean()] *= 2


def _iter_covered_points(scan: Scan, polygons: _Polygons) -> Iterator[_CoveredPoints]:
    if isinstance(scan.source, CloudFile) and polygons.to_plan is None:
        low, high = scan.source.read_bounds()[:, :2]
        if not shapely.intersects(polygons.geometries, shapely.box(*low, *high)).any():
            return
    if scan.frame.up not in ("z", "-z") and polygons.to_plan is None:
        raise FewpointError(f"{scan.name}: expected a scan with z up, for polygons as examples, got {scan.frame.up}.")
    start = 0
    for cloud in scan.iter_clouds():
        polygon_indices = _find_polygons(cloud, polygons)
        rows = np.flatnonzero((polygon_indices != _NO_POLYGON) & cloud.get_usable_mask())
        yield _CoveredPoints(rows + start, polygon_indices[rows], cloud.xyz[rows])
        start += len(cloud)


def _find_polygons(cloud: PointCloud, polygons: _Polygons) -> np.ndarray:
    """Return the (point_count,) index of the smallest polygon around each point, or _NO_POLYGON."""
    x, y, *_ = polygons.to_plan.transform(*cloud.xyz.T) if polygons.to_plan else cloud.xyz.T
    order = np.argsort(x)
    x, y = x[order], y[order]
    polygon_indices = np.full(len(cloud), _NO_POLYGON, np.int32)
    min_x, min_y, max_x, max_y = shapely.bounds(polygons.geometries).T
    starts, stops = np.searchsorted(x, min_x), np.searchsorted(x, max_x, "right")
    for index in np.flatnonzero(stops > starts):
        strip_y = y[starts[index] : stops[index]]
        rows = starts[index] + np.flatnonzero((strip_y >= min_y[index]) & (strip_y <= max_y[index]))
        polygon_indices[order[rows[shapely.contains_xy(polygons.geometries[index], x[rows], y[rows])]]] = index
    return polygon_indices


def _find_visible_kind(scan: Scan, covered: _CoveredPoints) -> np.ndarray:
    """Return a mask of the points that are of their polygon's kind: ground, or neither ground nor noise."""
    xyz = scan.frame.transform(covered.xyz)
    kinds = GroundFilter.from_scan(scan).label_points(xyz).labels
    cells = np.floor(xyz[:, :2] / (_VISIBILITY_CELL_SPACINGS * scan.statistics.spacing or 1))
    order = np.lexsort([-xyz[:, 2], *cells.T])
    visible = order[np.diff(cells[order], axis=0, prepend=np.nan).any(axis=1)]
    ground_votes = np.where(kinds[visible] == GROUND, 1, -1)
    is_ground = np.bincount(covered.polygon_indices[visible], ground_votes, covered.polygon_indices.max() + 1) > 0
    return kinds == np.where(is_ground, GROUND, UNCLASSIFIED)[covered.polygon_indices]
