from pathlib import Path

import numpy as np
import pytest

import fewpoint

from io_samples import UTM_ORIGIN, make_cloud


def write_ascii_pcd(path, fields, types, rows, height=1):
    sizes = " ".join("4" for _ in fields.split())
    header = f"# survey 7\nVERSION 0.7\nFIELDS {fields}\nSIZE {sizes}\nTYPE {types}\n"
    header += f"WIDTH {len(rows) // height}\nHEIGHT {height}\nPOINTS {len(rows)}\nDATA ascii\n"
    Path(path).write_text(header + "".join(f"{row}\n" for row in rows))


def test_ascii_keeps_its_digits_types_and_comments():
    write_ascii_pcd("scan.pcd", "x y z", "F F F", ["512345.678 6277565.730 12.5"])
    cloud = fewpoint.read("scan.pcd")
    assert cloud.xyz.tolist() == [[512345.678, 6277565.73, 12.5]]
    fewpoint.write("out.pcd", cloud.with_labels([2]))
    text = Path("out.pcd").read_text()
    assert text.startswith("# survey 7\n") and "SIZE 4 4 4 4\nTYPE F F F U\n" in text
    assert text.endswith("512345.678 6277565.730 12.5 2\n")


@pytest.mark.parametrize("packed_color", ["16744512", "2.3464059e-38", "4294934592"])
def test_packed_color_as_integer_or_float(packed_color):
    write_ascii_pcd("scan.pcd", "x y z rgb", "F F F F", [f"1e-3 2 3 {packed_color}"])
    fewpoint.write("out.pcd", fewpoint.read("scan.pcd"))
    for name in ("scan.pcd", "out.pcd"):
        assert np.round(fewpoint.read(name).rgb * 255).tolist() == [[255, 128, 64]]


@pytest.mark.parametrize(("origin", "sizes"), [((0, 0, 0), b"SIZE 4 4 4"), (UTM_ORIGIN, b"SIZE 8 8 8")])
def test_new_file_has_float32_coordinates_where_they_suffice(origin, sizes, caplog):
    cloud = make_cloud(origin=origin)
    fewpoint.write("out.pcd", cloud)
    assert sizes in Path("out.pcd").read_bytes()
    assert ("float64" in caplog.text) == (origin == UTM_ORIGIN)
    np.testing.assert_allclose(fewpoint.read("out.pcd").xyz, cloud.xyz, rtol=0, atol=1e-5)


def test_grid_is_kept_unless_rows_are_selected():
    write_ascii_pcd("scan.pcd", "x y z", "F F F", ["0 0 1", "nan nan nan", "0 1 1", "1 1 1"], height=2)
    fewpoint.write("out.pcd", fewpoint.read("scan.pcd"))
    assert "WIDTH 2\nHEIGHT 2\n" in Path("out.pcd").read_text()
    fewpoint.write("out.pcd", fewpoint.read("scan.pcd")[2:])
    assert "WIDTH 2\nHEIGHT 1\n" in Path("out.pcd").read_text()
