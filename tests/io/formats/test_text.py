from pathlib import Path

import numpy as np
import pytest

import fewpoint

from io_samples import assert_same_points, make_cloud
from support import run_failing_command


def format_cloud(separator=",", decimal_mark=".", newline="\n", header="x,y,z,red,green,blue,label", title="", gap=""):
    cloud = make_cloud()
    rows = np.column_stack([cloud.xyz, np.round(cloud.rgb * 255), cloud.labels]).tolist()
    lines = [separator.join(f"{value:.12g}" for value in row).replace(".", decimal_mark) for row in rows]
    lines[5] += gap
    return title + newline.join([header.replace(",", separator), *lines]) + gap


VARIANTS = {
    "plain": format_cloud(),
    "semicolons and decimal commas": format_cloud(";", ","),
    "tabs": format_cloud("\t"),
    "tabs and decimal commas": format_cloud("\t", ","),
    "aligned": format_cloud("   "),
    "spaces after commas": format_cloud(", "),
    "BOM and CRLF": format_cloud(newline="\r\n", title="\ufeff"),
    "CR": format_cloud(newline="\r"),
    "title": format_cloud(title="Plot 7, scanned 2024-05-01\n\n"),
    "CloudCompare": format_cloud(" ", header="//X,Y,Z,R,G,B,Classification"),
    "CloudCompare with a count": format_cloud(" ", header="//X,Y,Z,R,G,B,scalar_Label\n40"),
    "empty rows": format_cloud(gap="\n\n,,,,,,\n"),
    "comments": format_cloud(gap="\n# checked\n#1,2,3,4,5,6,7\n"),
    "quoted names": format_cloud(header='"X","Y","Z","Red","Green","Blue","CLASS"'),
    "units in names": format_cloud(header="X (m),Y (m),Z [m],R,G,B,Class"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_is_read_and_keeps_its_layout(variant):
    Path("scan.TXT").write_text(VARIANTS[variant], encoding="utf-8", newline="")
    cloud = fewpoint.read("scan.TXT")
    assert_same_points(cloud, make_cloud(), tolerance=0)
    relabeled = cloud.with_labels(cloud.labels + 1)
    for name in ("out.txt", "out.csv", "out.tsv"):
        fewpoint.write(name, relabeled)
        assert_same_points(fewpoint.read(name), relabeled, tolerance=0)
    assert Path("out.txt").read_bytes()[:26] == Path("scan.TXT").read_bytes()[:26]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3 4\n5 6 7 8\n", "--columns x,y,z,label or --columns x,y,z,intensity"),
        ("x;y;z\n1,5;2;3\n1.5;2;3\n", "decimal mark"),
        ("x y z\n1 2 3\n4 5 6\n7 8\n", "expected 3 values per row, got 2"),
        ("x y z\n7 8\n1 2 3\n4 5 6\n", "expected 3 values per row, got 2"),
        ("x y z\n1 2 3\n4 five 6\n", "column 'y': expected a number, got 'five'"),
        ("x y z label\n1 2 3 1.5\n", "whole numbers"),
        ("x y z class\n1 2 3 tree\n", "got 'tree'"),
        ("id,x,y,z\nP1,1,2,3\nP2,1,2,3\nTotal,2,4,6\n", "a row of 'Total' values"),
        ('x,y,z,note\n1,2,3,"oak\n4,5,6,ash\n', "closing quote after 'oak'"),
        ('x y z note\n1 2 3 "oak\n4 5 6 ash"\n7 8 9 elm\n', "closing quote after 'oak'"),
        ("Some notes.\n", "no rows"),
    ],
)
def test_ambiguous_or_invalid_text_is_named(text, message):
    Path("scan.txt").write_text(text)
    assert message in run_failing_command("info scan.txt")


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("ids", [["P1", "#3", "#N/A"], ["#1", "#2", "#3"], ["//a", "7", "#REF!"]])
def test_rows_that_start_like_a_comment_are_points(separator, ids):
    rows = ["id x y z", *(f"{point_id} {index} 2 3" for index, point_id in enumerate(ids))]
    text = "".join(f"{row.replace(' ', separator)}\n" for row in rows)
    Path("scan.txt").write_text(text + "# checked by Ann\n")
    cloud = fewpoint.read("scan.txt")
    assert cloud.xyz[:, 0].tolist() == [0, 1, 2]
    fewpoint.write("out.txt", cloud)
    assert Path("out.txt").read_text() == Path("scan.txt").read_text()


def test_spreadsheet_errors_are_missing_values():
    Path("scan.csv").write_text("x,y,z,label\n#N/A,#N/A,#N/A,#N/A\n1,2,3,4\n#VALUE!,2,3,5\n")
    cloud = fewpoint.read("scan.csv")
    assert cloud.get_finite_mask().tolist() == [False, True, False]
    assert cloud.labels.tolist() == [-1, 4, 5]


@pytest.mark.parametrize(
    ("name", "text", "output_name", "expected"),
    [
        ("scan.txt", "x y z\n1.50 2 3\n", "out.csv", "x,y,z\n1.50,2,3\n"),
        ("scan.csv", "x y z\n1.50 2 3\n", "out.csv", "x,y,z\n1.50,2,3\n"),
        ("scan.xyz", "1.50 2 3\n", "out.csv", "x,y,z\n1.50,2,3\n"),
        ("scan.txt", "# plot 7\nx;y;z\n1,50;2;3\n", "out.csv", "# plot 7\nx,y,z\n1.50,2,3\n"),
        ("scan.csv", "x;y;z\n1,50;2;3\n", "out.csv", "x;y;z\n1,50;2;3\n"),
        ("scan.csv", "x,y,z\n1.50,2,3\n", "out.tsv", "x\ty\tz\n1.50\t2\t3\n"),
    ],
)
def test_extension_decides_the_separator(name, text, output_name, expected):
    Path(name).write_text(text)
    fewpoint.write(output_name, fewpoint.read(name))
    assert Path(output_name).read_text() == expected


def test_comments_stay_between_their_rows():
    Path("scan.csv").write_text("x,y,z\n1,2,3\n\n,,\n#4,5,6\n// moved\n7,8,9\n# end")
    fewpoint.write("out.csv", fewpoint.read("scan.csv").with_labels([4, 5]))
    assert Path("out.csv").read_text() == "x,y,z,label\n1,2,3,4\n#4,5,6\n// moved\n7,8,9,5\n# end\n"


def test_unchanged_cells_keep_their_text():
    Path("scan.csv").write_text('x,y,z,note\n1.50,2,3,"oak, old"\n4,5,6,007\n7,8,9,"two\nlines"\n')
    fewpoint.write("out.csv", fewpoint.read("scan.csv").with_labels([4, 5, 6]))
    assert Path("out.csv").read_text() == 'x,y,z,note,label\n1.50,2,3,"oak, old",4\n4,5,6,007,5\n7,8,9,"two\nlines",6\n'


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_keeps_its_encoding(encoding):
    Path("scan.csv").write_text("x,y,z,note\n1,2,3,chêne\n4,5,6,oak\n", encoding)
    fewpoint.write("out.csv", fewpoint.read("scan.csv").with_labels([4, 5])[::-1])
    assert Path("out.csv").read_text(encoding) == "x,y,z,note,label\n4,5,6,oak,5\n1,2,3,chêne,4\n"
