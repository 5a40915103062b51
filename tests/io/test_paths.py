from pathlib import Path

import pytest

from fewpoint import FewpointError
from fewpoint.io.paths import check_output, list_input_files, parse_example_argument, plan_outputs


def create_files(*names):
    paths = [Path(name) for name in names]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("0 0 0\n1 1 1\n")
    return paths


def test_a_directory_yields_its_clouds_in_order():
    create_files("scans/b.LAZ", "scans/a.txt", "scans/.hidden.laz", "scans/photo.jpg")
    Path("scans/readme.txt").write_text("Flown in May 2024.")
    assert list_input_files(["scans", "other.ply"]) == [Path("scans/a.txt"), Path("scans/b.LAZ"), Path("other.ply")]


def test_an_existing_file_name_may_contain_an_equals_sign():
    create_files("x=1.laz")
    assert parse_example_argument("x=1.laz") == (None, "x=1.laz")
    assert parse_example_argument("leaf=x=1.laz") == ("leaf", "x=1.laz")


def test_read_only_formats_get_a_writable_suffix():
    inputs = create_files("a.e57", "b.laz")
    assert list(plan_outputs(inputs, "out", force=False).values()) == [Path("out/a.ply"), Path("out/b.laz")]


def test_names_that_differ_only_in_case_conflict():
    with pytest.raises(FewpointError, match="both be written"):
        plan_outputs(create_files("north/a.laz", "south/A.laz"), "out", force=True)


def test_force_replaces_no_file_that_the_run_reads():
    scan, example = create_files("scans/a.laz", "labelled/a.laz")
    for output in ("labelled", "labelled/../labelled/a.laz"):
        with pytest.raises(FewpointError, match="which this run reads"):
            plan_outputs([scan], output, force=True, protected=[example])
    with pytest.raises(FewpointError, match="which this run reads"):
        check_output(example, force=True, protected=[example.absolute()])


def test_force_replaces_no_other_input():
    scan, other = create_files("scans/a.laz", "out/a.laz")
    Path("scans/link.laz").symlink_to(other.absolute())
    with pytest.raises(FewpointError, match=r"would replace scans/link\.laz"):
        plan_outputs([scan, Path("scans/link.laz")], "out", force=True)


def test_force_replaces_a_scan_by_its_own_output():
    (scan,) = create_files("scans/a.laz")
    assert plan_outputs([scan], "scans", force=True, protected=[scan]) == {scan: scan}
