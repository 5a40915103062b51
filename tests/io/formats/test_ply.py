from dataclasses import replace
from pathlib import Path

import numpy as np

import fewpoint

from io_samples import replace_in_file, write_ascii_ply

POSITION = ["float x", "float y", "float z"]
CORNERS = ["0 0 0", "1 0 0", "0 1 0", "0 0 1"]
FACE_HEADER = "element face 2\nproperty list uchar int vertex_indices\n"


def test_ascii_keeps_its_digits_and_types():
    rows = ["512345.678 6277565.730 1.250000e+01 9007199254740993 300", "0.10 -0.0 6000000000000 1 2"]
    write_ascii_ply("scan.ply", [*POSITION, "int64 id", "uchar ring"], rows)
    cloud = fewpoint.read("scan.ply")
    assert cloud.xyz[0].tolist() == [512345.678, 6277565.73, 12.5]
    assert (cloud.attributes["id"][0], cloud.attributes["ring"][0]) == (9007199254740993, 300)
    fewpoint.write("out.ply", cloud.with_labels([2, 3]))
    text = Path("out.ply").read_text()
    assert text.endswith(f"property int classification\nend_header\n{rows[0]} 2\n{rows[1]} 3\n")
    assert "property float x" in text


def test_unsigned_label_field_is_widened():
    write_ascii_ply("scan.ply", [*POSITION, "uchar Class"], ["0 0 0 1", "1 1 1 2"])
    fewpoint.write("out.ply", fewpoint.read("scan.ply").with_labels([-1, 300]))
    assert fewpoint.read("out.ply", label_field="Class").labels.tolist() == [-1, 300]


def test_splat_color_is_read_and_the_coefficients_are_kept():
    properties = [*POSITION, *(f"float f_dc_{index}" for index in range(3))]
    write_ascii_ply("splats.ply", properties, ["0 0 0 0 1.7724539 -9"])
    cloud = fewpoint.read("splats.ply")
    np.testing.assert_allclose(cloud.rgb, [[0.5, 1, 0]], atol=1e-6)
    fewpoint.write("out.ply", cloud)
    assert Path("out.ply").read_text() == Path("splats.ply").read_text()
    fewpoint.write("out.laz", cloud)
    np.testing.assert_allclose(fewpoint.read("out.laz").rgb, cloud.rgb, atol=1e-4)


def test_polygons_are_kept_unless_the_vertices_or_faces_change():
    write_ascii_ply("mesh.ply", POSITION, CORNERS, FACE_HEADER, "3 0 1 2\n4 0 1 2 3\n")
    mesh = fewpoint.read("mesh.ply")
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 1, 2], [0, 2, 3]]
    fewpoint.write("out.ply", mesh.with_labels([1, 2, 3, 4]))
    assert Path("out.ply").read_text().endswith("3 0 1 2\n4 0 1 2 3\n")
    fewpoint.write("out.ply", mesh[:2])
    assert fewpoint.read("out.ply").faces is None
    fewpoint.write("out.ply", replace(mesh, faces=[[3, 2, 1]]))
    assert fewpoint.read("out.ply").faces.tolist() == [[3, 2, 1]]


def test_face_labels_pass_to_the_vertices():
    write_ascii_ply("mesh.ply", POSITION, CORNERS, FACE_HEADER + "property int label\n", "3 0 1 2 5\n3 0 1 2 5\n")
    assert fewpoint.read("mesh.ply").labels.tolist() == [5, 5, 5, -1]


def test_property_name_that_is_not_utf8_is_kept():
    write_ascii_ply("scan.ply", [*POSITION, "float height"], ["0 0 0 7"])
    replace_in_file("scan.ply", b"height", "Höhe".encode("latin-1"))
    fewpoint.write("out.ply", fewpoint.read("scan.ply"))
    assert Path("out.ply").read_bytes() == Path("scan.ply").read_bytes()
    fewpoint.write("out.laz", fewpoint.read("scan.ply"))
    assert fewpoint.read("out.laz").attributes["H?he"].tolist() == [7]
