"""PDAL and PCL read fewpoint's outputs correctly. `scripts/setup-peers` installs them."""

import csv
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest

import fewpoint

from io_samples import UTM_EPSG_CODE, UTM_ORIGIN, make_cloud, make_las
from peers import run_peer

LOCAL_ORIGIN = (0, 0, 0)
for_each_color_depth = pytest.mark.parametrize("color_max", [255, 65535])


def make_colored_cloud(color_max, origin):
    rgb = np.random.default_rng(0).integers(color_max + 1, size=(40, 3))
    return replace(make_cloud(origin=origin), rgb=rgb, names={2: "forêt"})


def read_with_pdal(path, *options):
    """Return PDAL's dimensions by their lowercase names."""
    run_peer("pdal", "translate", path, "pdal.csv", "--writers.text.precision=6", *options)
    names, *rows = csv.reader(Path("pdal.csv").read_text().splitlines())
    return dict(zip(map(str.lower, names), np.array(rows, float).T, strict=True))


def parse_ascii_pcd(path):
    header_text, _, body = Path(path).read_text().partition("DATA ascii\n")
    header = {keyword: values for keyword, *values in map(str.split, header_text.splitlines())}
    return dict(zip(header["FIELDS"], np.loadtxt(body.splitlines(), ndmin=2).T, strict=True))


def stack_fields(fields, *names):
    return np.column_stack([fields[name] for name in names])


def unpack_colors(packed):
    return packed.astype(np.uint32)[:, None] >> np.array([16, 8, 0], np.uint32) & 255


@for_each_color_depth
@pytest.mark.parametrize("extension", ["las", "laz", "ply", "pcd"])
def test_pdal_reads_a_new_file(extension, color_max):
    expected = make_colored_cloud(color_max, UTM_ORIGIN if color_max > 255 else LOCAL_ORIGIN)
    fewpoint.write(f"out.{extension}", expected)
    fields = read_with_pdal(f"out.{extension}")
    np.testing.assert_allclose(stack_fields(fields, "x", "y", "z"), expected.xyz, rtol=0, atol=1e-5)
    stored_max = 65535 if extension in ("las", "laz") else color_max
    np.testing.assert_array_equal(stack_fields(fields, "red", "green", "blue"), np.round(expected.rgb * stored_max))
    np.testing.assert_array_equal(fields["label" if extension == "pcd" else "classification"], expected.labels)


def test_pdal_reads_a_subset_with_its_coordinate_system_and_new_fields():
    make_las().write("scan.laz")
    expected = fewpoint.read("scan.laz")[::2].with_attribute("confidence", np.full(20, 0.5, np.float32))
    fewpoint.write("out.laz", expected)
    run_peer("pdal", "translate", "out.laz", "pdal.las", "--writers.las.forward=all", "--writers.las.extra_dims=all")
    actual = laspy.read("pdal.las")
    assert actual.header.parse_crs().to_epsg() == UTM_EPSG_CODE
    np.testing.assert_array_equal(actual.xyz, expected.xyz)
    np.testing.assert_array_equal(actual.classification, expected.labels)
    assert (actual["confidence"] == 0.5).all()


def test_pdal_queries_copc_by_box_and_by_resolution(monkeypatch):
    monkeypatch.setattr("fewpoint.io.formats.copc_octree.MAX_LEAF_POINT_COUNT", 100)
    las = make_las(40_000, 3, "1.2")
    las.z = np.asarray(las.z) / 100  # flat, so that the root's grid cannot keep every point
    fewpoint.write("out.copc.laz", fewpoint.read(las))
    low = np.array(UTM_ORIGIN[:2]) + 20.0005
    fields = read_with_pdal("out.copc.laz", f"--readers.copc.bounds=([{low[0]},{low[0] + 9}],[{low[1]},{low[1] + 9}])")
    is_inside = ((las.xyz[:, :2] > low) & (las.xyz[:, :2] < low + 9)).all(axis=1)
    order = np.argsort(fields["gpstime"])
    np.testing.assert_allclose(stack_fields(fields, "x", "y", "z")[order], las.xyz[is_inside], rtol=0, atol=1e-5)
    np.testing.assert_array_equal(fields["classification"][order], np.asarray(las.classification)[is_inside])
    assert 10_000 < len(read_with_pdal("out.copc.laz", "--readers.copc.resolution=1")["x"]) < 30_000


@for_each_color_depth
@pytest.mark.parametrize("origin", [LOCAL_ORIGIN, UTM_ORIGIN])
@pytest.mark.parametrize("extension", ["ply", "pcd"])
def test_pcl_reads_a_new_file(extension, origin, color_max):
    expected = make_colored_cloud(color_max, origin)
    fewpoint.write(f"out.{extension}", expected)
    if extension == "ply":
        run_peer("pcl_ply2pcd", "-format", "1", "out.ply", "out.pcd")
    run_peer("pcl_convert_pcd_ascii_binary", "out.pcd", "pcl.pcd", "0", "15")
    fields = parse_ascii_pcd("pcl.pcd")
    np.testing.assert_allclose(stack_fields(fields, "x", "y", "z"), expected.xyz, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(unpack_colors(fields.get("rgba", fields.get("rgb"))), np.round(expected.rgb * 255))
    np.testing.assert_array_equal(fields["label" if extension == "pcd" else "classification"], expected.labels)


def test_pcl_loads_a_new_pcd_into_its_point_types():
    """The radius filter converts to PCL's typed points, which ignore fields that are not float32."""
    expected = make_cloud(origin=LOCAL_ORIGIN)
    fewpoint.write("out.pcd", expected)
    output = run_peer("pcl_radius_filter", "out.pcd", "filtered.pcd", "-radius", "1000", "-keep", "0")
    assert "Failed to find match" not in output
    np.testing.assert_allclose(fewpoint.read("filtered.pcd").xyz, expected.xyz, rtol=0, atol=1e-5)
