"""Seeded corruption of every format that fewpoint parses itself: the result is the right values or a FewpointError."""

import struct
from pathlib import Path

import lzf
import numpy as np
import pytest

import fewpoint
from fewpoint import FewpointError

from io_samples import make_cloud, make_las, make_ptx_header

POINT_COUNT = 30
MUTATION_COUNT = 100
XYZ = make_cloud(POINT_COUNT, origin=(1, 100, 200)).xyz.round(1)
XYZ = XYZ[np.lexsort(XYZ.T[::-1])]  # the order in which STL vertices are read
ROWS = [f"{x} {y} {z}" for x, y, z in XYZ.tolist()]
BODY = "".join(f"{row}\n" for row in ROWS)
FACES = np.arange(POINT_COUNT).reshape(-1, 3)
FACE_ROWS = "".join(f"3 {first} {second} {third}\n" for first, second, third in FACES)
PLY_HEADER = "ply\nformat ascii 1.0\nelement vertex 30\nproperty float x\nproperty float y\nproperty float z\n"
PLY_FACE_HEADER = "element face 10\nproperty list uchar int vertex_indices\n"
PCD_HEADER = "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 30\nHEIGHT 1\nPOINTS 30\nDATA "
COMPRESSED = lzf.compress(XYZ.T.astype("<f4").tobytes(), 1000)
STL_FACETS = b"".join(bytes(12) + corners.tobytes() + bytes(2) for corners in XYZ.astype("<f4")[FACES])

TEXT_FILES = {
    "ascii.ply": f"{PLY_HEADER}end_header\n{BODY}",
    "ascii_mesh.ply": f"{PLY_HEADER}{PLY_FACE_HEADER}end_header\n{BODY}{FACE_ROWS}",
    "ascii.pcd": f"{PCD_HEADER}ascii\n{BODY}",
    "mesh.off": f"OFF\n30 10 0\n{BODY}{FACE_ROWS}",
    "mesh.obj": "".join(f"v {row}\n" for row in ROWS) + "f 1/1 2/1 3/1\nf -1 -2 -3\n",
    "ascii.stl": "solid\n" + "".join(f"vertex {row}\n" for row in ROWS) + "endsolid\n",
    "scan.pts": f"30\n{BODY}",
    "scan.ptx": make_ptx_header(5, 6) + BODY,
    "scan.xyz": BODY,
    "scan.csv": f"x y z\n{BODY}".replace(" ", ","),
}
BINARY_FILES = {
    "compressed.pcd": f"{PCD_HEADER}binary_compressed\n".encode()
    + struct.pack("<II", len(COMPRESSED), 360)
    + COMPRESSED,
    "binary.stl": bytes(80) + struct.pack("<I", 10) + STL_FACETS,
    "sweep.bin": np.column_stack([XYZ, np.zeros(POINT_COUNT)]).astype("<f4").tobytes(),
}
WRITTEN_FILES = ["scan.las", "scan.laz", "legacy.laz", "binary.ply", "binary_mesh.ply", "binary.pcd", "scan.npy"]
FILES_WITHOUT_A_COUNT = ["mesh.obj", "scan.xyz", "scan.csv", "sweep.bin"]
for_each_file = pytest.mark.parametrize("name", [*TEXT_FILES, *BINARY_FILES, *WRITTEN_FILES])


def create_file(name):
    """Write the intact file, and return its bytes and its coordinates as read."""
    if name == "legacy.laz":
        make_las(POINT_COUNT, 3, "1.2").write(name)
    elif name in WRITTEN_FILES:
        fewpoint.write(name, fewpoint.PointCloud(XYZ, faces=FACES if "mesh" in name else None))
    else:
        Path(name).write_bytes(BINARY_FILES.get(name) or TEXT_FILES[name].encode())
    xyz = fewpoint.read(name).xyz
    assert len(xyz) == POINT_COUNT
    return Path(name).read_bytes(), xyz


def read_or_refuse(name, shared_data):
    Path(name).write_bytes(shared_data)
    try:
        return fewpoint.read(name)
    except FewpointError as error:
        assert str(error).startswith(f"{name}: ")
        return None


@for_each_file
def test_truncated_file_is_refused_or_has_the_original_points(name):
    shared_data, expected = create_file(name)
    for size in [
        *np.random.default_rng(0).integers(len(shared_data), size=MUTATION_COUNT // 2),
        *range(len(shared_data) - 9, len(shared_data)),
    ]:
        cloud = read_or_refuse(name, shared_data[:size])
        if cloud is not None:
            assert len(cloud) == POINT_COUNT or name in FILES_WITHOUT_A_COUNT, size
            # Text that is cut inside its last number cannot be told from text without a final line break.
            checked_count = max(len(cloud) - 1, 0) if name in TEXT_FILES else len(cloud)
            np.testing.assert_array_equal(cloud.xyz[:checked_count], expected[:checked_count], str(size))


@for_each_file
def test_one_changed_byte_is_refused_or_loses_no_point(name):
    shared_data, expected = create_file(name)
    rng = np.random.default_rng(1)
    alphabet = b'0123456789-.e ,\nx"' if name in TEXT_FILES else bytes(range(256))
    for _ in range(MUTATION_COUNT):
        offset = int(rng.random() ** 2 * len(shared_data))  # biased toward the header
        replacement = bytes([alphabet[rng.integers(len(alphabet))]])
        cloud = read_or_refuse(name, shared_data[:offset] + replacement + shared_data[offset + 1 :])
        if cloud is None:
            continue
        changed_line = shared_data[shared_data.rfind(b"\n", 0, offset) + 1 : offset + 1]
        is_removed_statement = len(changed_line) <= len("v ") or shared_data[offset] == ord("\n")
        assert len(cloud) == POINT_COUNT or (name == "mesh.obj" and is_removed_statement), (offset, replacement)
        if name in TEXT_FILES and name not in ("scan.ptx", "mesh.obj"):  # a PTX pose moves every point
            missing_points = set(map(tuple, expected)) - set(map(tuple, cloud.xyz))
            assert len(missing_points) <= 1, (offset, replacement)
        fewpoint.write("out.npy", cloud)
