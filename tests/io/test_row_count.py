"""A header that disagrees with its data, in every format that has a count."""

import struct
from pathlib import Path

import laspy
import lzf
import numpy as np
import pytest

import fewpoint
from fewpoint import FewpointError

from io_samples import (
    EXTENDED_COUNT_OFFSET,
    LEGACY_COUNT_OFFSET,
    make_cloud,
    make_las,
    make_ptx_header,
    patch_file,
    replace_in_file,
    write_ascii_ply,
)

POINT_COUNT = 40
XYZ = make_cloud(POINT_COUNT, origin=(1, 1, 1)).xyz.astype(np.float32)
ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in XYZ.tolist())
PLY_PROPERTIES = ["float x", "float y", "float z"]


def make_ply_header(encoding, count):
    properties = "".join(f"property {entry}\n" for entry in PLY_PROPERTIES)
    return f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{properties}end_header\n".encode()


def make_pcd_header(encoding, count):
    return f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA {encoding}\n".encode()


def make_compressed_pcd(count):
    compressed = lzf.compress(XYZ.T.tobytes(), 1000)
    return make_pcd_header("binary_compressed", count) + struct.pack("<II", len(compressed), XYZ.nbytes) + compressed


def make_npy(count):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({count}, 3)}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + XYZ.tobytes()


FILE_FACTORIES = {
    "ascii.ply": lambda count: make_ply_header("ascii", count) + ROWS.encode(),
    "binary.ply": lambda count: make_ply_header("binary_little_endian", count) + XYZ.tobytes(),
    "ascii.pcd": lambda count: make_pcd_header("ascii", count) + ROWS.encode(),
    "binary.pcd": lambda count: make_pcd_header("binary", count) + XYZ.tobytes(),
    "compressed.pcd": make_compressed_pcd,
    "scan.npy": make_npy,
    "scan.pts": lambda count: f"{count}\n{ROWS}".encode(),
    "scan.off": lambda count: f"OFF\n{count} 0 0\n{ROWS}".encode(),
}


@pytest.mark.parametrize("name", FILE_FACTORIES)
@pytest.mark.parametrize("declared_count", [0, 25, 39, 40])
def test_uncounted_points_are_read(name, declared_count, caplog):
    Path(name).write_bytes(FILE_FACTORIES[name](declared_count))
    np.testing.assert_array_equal(fewpoint.read(name).xyz, XYZ)
    assert ("reading all" in caplog.text) == (declared_count < POINT_COUNT)


@pytest.mark.parametrize("name", FILE_FACTORIES)
@pytest.mark.parametrize("declared_count", [41, 10**12])
def test_missing_points_are_refused(name, declared_count):
    Path(name).write_bytes(FILE_FACTORIES[name](declared_count))
    with pytest.raises(FewpointError, match="truncated"):
        fewpoint.read(name)


@pytest.mark.parametrize("name", ["binary.ply", "binary.pcd", "compressed.pcd", "scan.npy"])
def test_zero_padding_is_not_read_as_points(name):
    Path(name).write_bytes(FILE_FACTORIES[name](POINT_COUNT) + bytes(12 * 100))
    assert len(fewpoint.read(name)) == POINT_COUNT


@pytest.mark.parametrize("extension", ["las", "laz"])
@pytest.mark.parametrize(("point_format", "version"), [(3, "1.2"), (4, "1.3"), (7, "1.4")])
@pytest.mark.parametrize(("point_count", "declared_count"), [(40, 0), (40, 39), (50_100, 20_000), (50_100, 50_050)])
def test_uncounted_las_points_are_read_and_counted(extension, point_format, version, point_count, declared_count):
    las = make_las(point_count, point_format, version)
    if version == "1.4":
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("surveyor", 8, "trailer", b"x" * 300)])
    las.write(f"scan.{extension}")
    if point_format == 4 and declared_count:  # rewrite with LASzip, whose waveform encoding differs from lazrs's
        fewpoint.write(f"scan.{extension}", fewpoint.read(f"scan.{extension}"))
    count_field = (EXTENDED_COUNT_OFFSET, "<Q") if version == "1.4" else (LEGACY_COUNT_OFFSET, "<I")
    patch_file(f"scan.{extension}", *count_field, declared_count)
    fewpoint.write("out.las", fewpoint.read(f"scan.{extension}"))
    np.testing.assert_array_equal(laspy.read("out.las").xyz, las.xyz)


@pytest.mark.parametrize("extension", ["las", "laz"])
@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("declared_count", [41, 10**12])
def test_missing_las_points_are_refused(extension, point_format, declared_count):
    make_las(point_format=point_format).write(f"scan.{extension}")
    patch_file(f"scan.{extension}", EXTENDED_COUNT_OFFSET, "<Q", declared_count)
    with pytest.raises(FewpointError, match="truncated"):
        fewpoint.read(f"scan.{extension}")


def test_uncounted_stl_triangles_are_read():
    facets = b"".join(bytes(12) + corners.tobytes() + bytes(2) for corners in XYZ[:39].reshape(13, 3, 3))
    Path("mesh.stl").write_bytes(bytes(80) + struct.pack("<I", 5) + facets)
    mesh = fewpoint.read("mesh.stl")
    np.testing.assert_array_equal(mesh.xyz[mesh.faces].reshape(-1, 3), XYZ[:39])


def test_surplus_rows_of_unknown_meaning_are_refused():
    face_header = "element face 1\nproperty list uchar int vertex_indices\n"
    write_ascii_ply("ascii.ply", PLY_PROPERTIES, ROWS.splitlines(), face_header, "3 0 1 2\n")
    replace_in_file("ascii.ply", b"vertex 40", b"vertex 39")
    fewpoint.write("binary.ply", fewpoint.PointCloud(XYZ, faces=[[0, 1, 2], [1, 2, 3]]))
    replace_in_file("binary.ply", b"face 2", b"face 1")
    Path("mesh.off").write_text(f"OFF\n39 1 0\n{ROWS}3 0 1 2\n")
    Path("scan.ptx").write_text(make_ptx_header(5, 4) + ROWS)
    Path("scan.pcd").write_bytes(FILE_FACTORIES["binary.pcd"](30) + b"tail")
    for name in ("ascii.ply", "binary.ply", "mesh.off", "scan.ptx", "scan.pcd"):
        with pytest.raises(FewpointError, match="the header declares"):
            fewpoint.read(name)
