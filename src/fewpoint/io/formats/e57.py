"""E57: all the scans of a file, each transformed by its pose into the file's coordinate system."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fewpoint.core.cloud import MAX_8_BIT_COLOR, MAX_16_BIT_COLOR, infer_color_max
from fewpoint.core.errors import FewpointError
from fewpoint.core.units import Units
from fewpoint.io.field_names import RGB, XYZ
from fewpoint.io.options import MEMORY_PER_POINT, ReadOptions, check_memory
from fewpoint.io.output_schema import ORIGINAL_INTENSITY_FIELD
from fewpoint.io.row_count import make_count_error
from fewpoint.io.table import Table

try:
    from pye57 import libe57
except ModuleNotFoundError as error:
    raise FewpointError(
        "reading E57 needs pye57, which is not installed, since it has no wheel for ARM Linux or Intel Macs. Run "
        "pip install pye57 with a C++ compiler and Xerces-C, or convert the file to LAZ with PDAL or CloudCompare."
    ) from error

COLOR_FIELDS = ("colorRed", "colorGreen", "colorBlue")
NUMERIC_NODE_TYPES = (libe57.NodeType.E57_INTEGER, libe57.NodeType.E57_SCALED_INTEGER, libe57.NodeType.E57_FLOAT)

Columns = dict[str, np.ndarray]


class Limits(NamedTuple):
    minimum: float
    maximum: float


class StationScan(NamedTuple):
    """One scan: its (point_count,) float64 columns, and the range of intensities that its sensor produces."""

    columns: Columns
    intensity_limits: Limits | None


def _read_fields(file: libe57.ImageFile, points: libe57.CompressedVectorNode) -> Columns:
    prototype = libe57.StructureNode(points.prototype())
    point_count = points.childCount()
    nodes = [prototype.get(index) for index in range(prototype.childCount())]
    fields = {node.elementName(): np.empty(point_count) for node in nodes if node.type() in NUMERIC_NODE_TYPES}
    if not point_count:
        return fields
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file, name, values, point_count, doConversion=True, doScaling=True))
    reader = points.reader(buffers)
    try:
        read_count = reader.read()
    finally:
        reader.close()
    if read_count != point_count:
        raise make_count_error(point_count, read_count)
    return fields


def _get_number(scan: libe57.StructureNode, node_path: str) -> float:
    node = scan
    for name in node_path.split("/"):
        node = node[name]
    return float(node.scaledValue() if hasattr(node, "scaledValue") else node.value())


def _extract_positions(scan: libe57.StructureNode, fields: Columns) -> np.ndarray:
    """Remove the coordinate fields from `fields`. Return (point_count, 3) positions, with NaN for invalid points."""
    if "cartesianX" in fields:
        xyz = np.column_stack([fields.pop(f"cartesian{axis}") for axis in "XYZ"])
        invalid_states = fields.pop("cartesianInvalidState", np.zeros(len(xyz)))
    else:
        ranges, azimuths, elevations = (fields.pop(f"spherical{name}") for name in ("Range", "Azimuth", "Elevation"))
        directions = [np.cos(elevations) * np.cos(azimuths), np.cos(elevations) * np.sin(azimuths), np.sin(elevations)]
        xyz = ranges[:, None] * np.column_stack(directions)
        invalid_states = fields.pop("sphericalInvalidState", np.zeros(len(xyz)))
    if scan.isDefined("pose/rotation") and len(xyz):
        quaternion = [_get_number(scan, f"pose/rotation/{component}") for component in "xyzw"]
        xyz = Rotation.from_quat(quaternion).apply(xyz) if any(quaternion) else xyz
    if scan.isDefined("pose/translation"):
        xyz += [_get_number(scan, f"pose/translation/{axis}") for axis in XYZ]
    xyz[invalid_states != 0] = np.nan
    return xyz


def _extract_colors(scan: libe57.StructureNode, fields: Columns) -> np.ndarray:
    """Remove the color fields from `fields`. Return (point_count, 3) colors in 0..1."""
    colors = np.column_stack([fields.pop(name) for name in COLOR_FIELDS])
    limit_paths = [f"colorLimits/{name}Maximum" for name in COLOR_FIELDS]
    if all(map(scan.isDefined, limit_paths)):
        limits = np.array([_get_number(scan, limit_path) for limit_path in limit_paths])
        brightest = colors.max(initial=0)
        is_8_bit_in_16_bits = limits.max() >= MAX_16_BIT_COLOR and brightest <= MAX_8_BIT_COLOR
        if limits.min() > 0 and brightest <= limits.max() and not is_8_bit_in_16_bits:
            return colors / limits
    return colors / infer_color_max(colors)


def _find_intensity_limits(scan: libe57.StructureNode) -> Limits | None:
    """Return the declared limits, or else the range of an integer field's type."""
    limit_paths = ["intensityLimits/intensityMinimum", "intensityLimits/intensityMaximum"]
    prototype = libe57.StructureNode(scan["points"].prototype())
    if not prototype.isDefined("intensity"):
        return None
    if all(map(scan.isDefined, limit_paths)):
        limits = Limits(*(_get_number(scan, limit_path) for limit_path in limit_paths))
        if limits.minimum < limits.maximum:
            return limits
    node = prototype["intensity"]
    return Limits(node.minimum(), node.maximum()) if isinstance(node, libe57.IntegerNode) else None


def _read_scan(file: libe57.ImageFile, scan: libe57.StructureNode) -> StationScan:
    fields = _read_fields(file, scan["points"])
    columns = dict(zip(XYZ, _extract_positions(scan, fields).T, strict=True))
    if fields.keys() >= set(COLOR_FIELDS):
        columns |= dict(zip(RGB, _extract_colors(scan, fields).T, strict=True))
    columns |= {name.split(":")[-1]: values for name, values in fields.items()}  # without a namespace prefix
    return StationScan(columns, _find_intensity_limits(scan))


def _unify_intensities(scans: list[StationScan]) -> None:
    """If the scans' intensity ranges differ, map each to 0..1 in place, and keep the stored values separately."""
    scans = [scan for scan in scans if len(scan.columns.get("intensity", ()))]
    if len({scan.intensity_limits for scan in scans}) < 2:
        return
    for scan in scans:
        intensity = scan.columns["intensity"]
        minimum, maximum = scan.intensity_limits or (min(np.nanmin(intensity), 0), max(np.nanmax(intensity), 1))
        scan.columns[ORIGINAL_INTENSITY_FIELD] = intensity
        scan.columns["intensity"] = (intensity - minimum) / (maximum - minimum)


def read_table(path: Path, _read_options: ReadOptions) -> Table:
    try:
        file = libe57.ImageFile(str(path), "r")
        try:
            scan_nodes = [file.root()["data3D"][index] for index in range(len(file.root()["data3D"]))]
            check_memory(2 * MEMORY_PER_POINT * sum(node["points"].childCount() for node in scan_nodes))
            scans = [_read_scan(file, node) for node in scan_nodes]
        finally:
            file.close()
    except libe57.E57Exception as error:
        detail = str(error).strip().splitlines()[0]
        raise FewpointError(f"expected a valid E57 file, but it is truncated or corrupt ({detail}).") from error
    _unify_intensities(scans)
    scans = scans or [StationScan(dict.fromkeys(XYZ, np.empty(0)), None)]
    columns = {
        name: np.concatenate([scan.columns.get(name, np.zeros(len(scan.columns["x"]))) for scan in scans])
        for name in dict.fromkeys(name for scan in scans for name in scan.columns)
    }
    if len(scans) > 1:
        columns["scan"] = np.repeat(np.arange(len(scans), dtype=np.int32), [len(scan.columns["x"]) for scan in scans])
    return Table(columns, units=Units(1, 1), up="z", native_records=["scanner poses, images and metadata"])
