"""Conversion of other libraries' point containers to clouds. None of those libraries is imported here."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.io.field_names import NORMAL, POSITION_NAMES, RGB, XYZ, find_fields
from fewpoint.io.label_codes import decode_labels
from fewpoint.io.options import ReadOptions
from fewpoint.io.table import Table, build_cloud

_DEFAULT_OPTIONS = ReadOptions()
_PDAL_FIELDS = frozenset({"X", "Y", "Z", "Classification"})
_OPEN3D_VECTOR_FIELDS = {"positions": XYZ, "colors": RGB, "normals": NORMAL}


def _get_library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _is_library_cloud(value: object) -> bool:
    return _get_library(value) in ("laspy", "open3d")


def as_cloud(value: object, read_options: ReadOptions = _DEFAULT_OPTIONS) -> PointCloud:
    """Return a cloud unchanged, or convert another container.

    That is a laspy.LasData; an Open3D cloud or mesh; a structured array, such as PDAL's, a dict or a data frame,
    with fields x, y and z; or an array with the columns x y z, x y z r g b, or x y z r g b label.
    """
    if isinstance(value, PointCloud):
        return value
    if _get_library(value) == "laspy" and hasattr(value, "header"):
        return _convert_las_data(value, read_options)
    if _get_library(value) == "open3d":
        return build_cloud(_read_open3d_table(value), "", "memory", read_options)
    if columns := _get_named_columns(value):
        return _convert_columns(columns, read_options)
    return _convert_plain_array(value)


def is_single_cloud(value: object) -> bool:
    """Return whether `value` is one cloud, as opposed to a collection of clouds."""
    if isinstance(value, PointCloud | str | Mapping) or _is_library_cloud(value) or not np.iterable(value):
        return True
    return getattr(value, "ndim", 0) == 2 or (isinstance(value, np.ndarray) and value.dtype.names is not None)


def as_clouds(value: object) -> list[PointCloud]:
    """Convert one cloud, or a collection of clouds, to a list."""
    if isinstance(value, Iterable) and not is_single_cloud(value):
        return [as_cloud(item) for item in value]
    return [as_cloud(value)]


def _convert_plain_array(value: object) -> PointCloud:
    array = np.asarray(None if _is_library_cloud(value) else value)
    if array.ndim != 2 or array.shape[1] not in (3, 6, 7):
        actual = f"shape {array.shape}" if array.ndim else type(value).__name__
        remedy = "; fewpoint.read opens a file" if isinstance(value, str | PathLike) else ""
        raise FewpointError(
            "expected a PointCloud, a laspy.LasData, an Open3D cloud, a structured array, or an array of 3, 6 or 7 "
            f"columns, got {actual}{remedy}."
        )
    column_count = array.shape[1]
    rgb = array[:, 3:6] if column_count >= 6 else None
    labels = array[:, 6] if column_count == 7 else None
    return PointCloud(array[:, :3], rgb, labels)


def _convert_las_data(las: Any, read_options: ReadOptions) -> PointCloud:
    """The cloud has the header and the records of `las`, exactly as if it had been written and read."""
    from fewpoint.io.formats.las import build_las_cloud
    from fewpoint.io.formats.las_records import LasRecords

    return build_las_cloud(LasRecords.from_laspy(las), "", read_options)


def _get_named_columns(value: Any) -> dict[str, np.ndarray]:
    """Return the columns of a structured array, or of a dict or a data frame that has coordinates."""
    if isinstance(value, np.ndarray):
        return {name: value[name].ravel() if value.ndim > 1 else value[name] for name in value.dtype.names or ()}
    keys = value if isinstance(value, Mapping) else getattr(value, "columns", ())
    names = [name for name in keys if isinstance(name, str)]
    return {name: np.asarray(value[name]) for name in names} if find_fields(names, POSITION_NAMES) else {}


def _convert_columns(columns: dict[str, np.ndarray], read_options: ReadOptions) -> PointCloud:
    if not find_fields(columns, POSITION_NAMES):
        raise FewpointError(f"expected an array with fields named x, y and z, got {', '.join(columns)}.")
    cloud = build_cloud(Table(columns), "", "memory", read_options)
    source = cloud.source
    if (
        source
        and source.codes is not None
        and source.label_field == "Classification"
        and columns.keys() >= _PDAL_FIELDS
    ):
        # PDAL's dimension has the meaning of the LAS field, in which 0 is unlabelled.
        cloud.labels = decode_labels(decode_labels(source.codes, 0), read_options.unlabelled)
        cloud.source = replace(source, labels=cloud.labels, has_asprs_codes=True)
    return cloud


def _read_open3d_table(geometry: Any) -> Table:
    """Convert a point cloud or a triangle mesh, of Open3D's legacy API or its tensor API."""
    faces = None
    if hasattr(geometry, "points"):
        arrays = {"positions": geometry.points, "colors": geometry.colors, "normals": geometry.normals}
    elif hasattr(geometry, "vertices"):
        arrays = {"positions": geometry.vertices, "colors": geometry.vertex_colors, "normals": geometry.vertex_normals}
        faces = np.asarray(geometry.triangles)
    elif hasattr(geometry, "point") or hasattr(geometry, "vertex"):
        tensors = geometry.point if hasattr(geometry, "point") else geometry.vertex
        arrays = {"positions": np.empty((0, 3))} | {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        if hasattr(geometry, "triangle") and "indices" in geometry.triangle:
            faces = geometry.triangle.indices.cpu().numpy()
    else:
        raise FewpointError(f"expected an Open3D PointCloud or TriangleMesh, got {type(geometry).__name__}.")
    columns: dict[str, np.ndarray] = {}
    for name, values in zip(arrays, map(np.asarray, arrays.values()), strict=True):
        if name not in _OPEN3D_VECTOR_FIELDS:
            columns[name] = values[:, 0] if values.shape[1:] == (1,) else values
        elif len(values) or name == "positions":  # the legacy API has an empty array for an absent attribute
            columns |= dict(zip(_OPEN3D_VECTOR_FIELDS[name], values.T, strict=True))
    return Table(columns, faces=faces)
