"""Small generated clouds and files for the tests of `fewpoint.io`."""

import json
import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj

from fewpoint import PointCloud

WRITABLE_EXTENSIONS = ["las", "laz", "ply", "pcd", "npy", "txt", "csv", "tsv"]
UTM_ORIGIN = (5e5, 6e6, 0)
UTM_EPSG_CODE = 32632
LEGACY_COUNT_OFFSET = 107
EXTENDED_COUNT_OFFSET = 247


def make_cloud(point_count=40, seed=0, origin=UTM_ORIGIN):
    """Return a cloud with millimeter coordinates, 8-bit color and class codes in 2..8."""
    rng = np.random.default_rng(seed)
    xyz = np.round(rng.random((point_count, 3)) * 50 + origin, 3)
    rgb = rng.integers(256, size=(point_count, 3), dtype=np.uint8)
    return PointCloud(xyz, rgb, rng.integers(2, 9, point_count))


def make_las(point_count=40, point_format=7, version="1.4", extra_fields=()):
    """Return laspy data with a coordinate system, a private VLR and varied standard fields."""
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales = np.full(3, 0.001)
    header.offsets = np.array(UTM_ORIGIN)
    header.add_crs(pyproj.CRS.from_epsg(UTM_EPSG_CODE))
    header.vlrs.append(laspy.VLR("surveyor", 7, "private", b"calibration"))
    header.add_extra_dims(list(extra_fields))
    cloud = make_cloud(point_count)
    las = laspy.LasData(header)
    las.x, las.y, las.z = cloud.xyz.T
    las.classification = cloud.labels
    las.intensity = np.arange(point_count) * 7 % 65536
    las.return_number = np.arange(point_count) % 2 + 1
    las.number_of_returns = np.full(point_count, 2)
    if "gps_time" in header.point_format.dimension_names:
        las.gps_time = 1000 + np.arange(point_count) / 8
    return las


def patch_file(path, offset, value_format, *values):
    data = bytearray(Path(path).read_bytes())
    struct.pack_into(value_format, data, offset, *values)
    Path(path).write_bytes(data)


def replace_in_file(path, old, new):
    data = Path(path).read_bytes()
    assert old in data
    Path(path).write_bytes(data.replace(old, new, 1))


def write_ascii_ply(path, properties, rows, further_header="", further_rows=""):
    """Write vertices with `properties` such as "float x"."""
    header = f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n"
    header += "".join(f"property {entry}\n" for entry in properties) + further_header + "end_header\n"
    Path(path).write_text(header + "".join(f"{row}\n" for row in rows) + further_rows)


def make_ptx_header(column_count, row_count, translation="0 0 0"):
    axes = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n"
    return f"{column_count}\n{row_count}\n{axes}1 0 0 0\n0 1 0 0\n0 0 1 0\n{translation} 1\n"


def assert_same_points(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual.xyz, expected.xyz, rtol=0, atol=tolerance)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    if expected.rgb is not None:
        np.testing.assert_allclose(actual.rgb, expected.rgb, rtol=0, atol=1e-6)


def write_geojson(path, geometries, classes, field_name="class"):
    """Write Shapely geometries without a `crs` member, which implies longitude and latitude."""
    features = [
        {"type": "Feature", "properties": {field_name: value}, "geometry": geometry and geometry.__geo_interface__}
        for geometry, value in zip(geometries, classes, strict=True)
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
