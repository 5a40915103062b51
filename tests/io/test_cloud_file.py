import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fewpoint
from fewpoint import FewpointError
from fewpoint.io import CloudFile, ReadOptions

from io_samples import WRITABLE_EXTENSIONS, assert_same_points, make_cloud, make_las, patch_file
from support import run_failing_command

for_each_extension = pytest.mark.parametrize("extension", WRITABLE_EXTENSIONS)


@for_each_extension
@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 60), st.booleans())
def test_round_trip(tmp_path_factory, extension, seed, point_count, has_attributes):
    path = tmp_path_factory.mktemp("round_trip") / f"scan.{extension}"
    expected = make_cloud(point_count, seed)
    expected.labels[0] = -1
    if has_attributes:
        expected = expected.with_attribute("moisture", expected.xyz[:, 2] / 7)
        expected.intensity = np.arange(point_count, dtype=np.uint16) * 1000
    fewpoint.write(path, expected)
    actual = fewpoint.read(path)
    assert_same_points(actual, expected)
    if has_attributes:
        np.testing.assert_array_equal(actual.get_attribute("moisture"), expected.get_attribute("moisture"))
        np.testing.assert_array_equal(actual.intensity, expected.intensity)


@for_each_extension
def test_16_bit_colors_and_64_bit_integers_are_exact(extension, caplog):
    rgb = np.array([[1, 30000, 65535], [256, 513, 40001]], np.uint16)
    timestamps = np.array([1_700_000_000_123_456_789, 5])
    cloud = fewpoint.PointCloud(np.eye(3)[:2], rgb, attributes={"timestamp": timestamps})
    fewpoint.write(f"scan.{extension}", cloud)
    fewpoint.write(f"copy.{extension}", fewpoint.read(f"scan.{extension}"))
    actual = fewpoint.read(f"copy.{extension}")
    np.testing.assert_array_equal(np.round(actual.rgb * 65535), rgb)
    expected = timestamps.astype(float) if extension == "ply" else timestamps
    assert actual.attributes["timestamp"].tolist() == expected.tolist()
    assert ("64-bit integers in 'timestamp'" in caplog.text) == (extension == "ply")


@for_each_extension
def test_rewriting_a_file_changes_no_byte(extension):
    fewpoint.write(f"scan.{extension}", make_cloud())
    fewpoint.write(f"copy.{extension}", fewpoint.read(f"scan.{extension}"))
    assert Path(f"copy.{extension}").read_bytes() == Path(f"scan.{extension}").read_bytes()


@for_each_extension
@pytest.mark.parametrize("rows", [np.arange(40) % 3 == 0, slice(None, None, -1), [5, 5, 1], slice(0)])
def test_subset_is_written(extension, rows):
    fewpoint.write(f"scan.{extension}", make_cloud())
    subset = fewpoint.read(f"scan.{extension}")[rows]
    fewpoint.write(f"subset.{extension}", subset)
    assert_same_points(fewpoint.read(f"subset.{extension}"), subset)


@for_each_extension
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda cloud: pickle.loads(pickle.dumps(cloud))])
def test_copied_cloud_writes_the_same_file(extension, duplicate):
    fewpoint.write(f"scan.{extension}", make_cloud())
    fewpoint.write(f"copy.{extension}", duplicate(fewpoint.read(f"scan.{extension}")))
    assert Path(f"copy.{extension}").read_bytes() == Path(f"scan.{extension}").read_bytes()


@for_each_extension
def test_attribute_modified_in_place_is_written(extension):
    fewpoint.write(f"scan.{extension}", make_cloud().with_attribute("moisture", np.zeros(40)))
    cloud = fewpoint.read(f"scan.{extension}")
    cloud.attributes["moisture"][3] = 0.5
    fewpoint.write(f"copy.{extension}", cloud)
    assert fewpoint.read(f"copy.{extension}").attributes["moisture"][3] == 0.5


@for_each_extension
def test_missing_label_field_is_an_error_unless_optional(extension):
    path = f"scan.{extension}"
    fewpoint.write(path, make_cloud())
    with pytest.raises(FewpointError, match=f"{path}: found no field 'kind'"):
        CloudFile(path, ReadOptions(label_field="kind")).read_sample()
    assert "--label-field" in run_failing_command(f"info {path} --label-field kind")
    cloud = CloudFile(path, ReadOptions(label_field="kind", is_label_field_optional=True)).read_all()
    np.testing.assert_array_equal(cloud.labels, make_cloud().labels)


@for_each_extension
def test_bounds(extension):
    cloud = make_cloud()
    fewpoint.write(f"scan.{extension}", cloud)
    expected = [cloud.xyz.min(axis=0), cloud.xyz.max(axis=0)]
    np.testing.assert_allclose(CloudFile(f"scan.{extension}").read_bounds(), expected, rtol=0, atol=1e-6)


def test_coordinate_cannot_be_the_label_field():
    Path("scan.csv").write_text("x,y,z\n1,2,3\n")
    with pytest.raises(FewpointError, match="the coordinate 'z'"):
        fewpoint.read("scan.csv", label_field="Z")


def test_missing_header_bounds_are_computed():
    las = make_las()
    las.write("scan.las")
    patch_file("scan.las", 179, "<6d", *[0] * 6)
    np.testing.assert_allclose(CloudFile("scan.las").read_bounds(), [las.xyz.min(axis=0), las.xyz.max(axis=0)])


@pytest.mark.parametrize("extension", ["las", "laz"])
def test_streamed_passes_equal_the_whole_file(extension, monkeypatch):
    make_las(1000).write(f"scan.{extension}")
    expected = fewpoint.read(f"scan.{extension}")
    monkeypatch.setattr("fewpoint.io.cloud_file.MAX_IN_MEMORY_POINT_COUNT", 100)
    file = CloudFile(f"scan.{extension}", scratch=Path())
    next(file.iter_chunks(300))  # an abandoned pass must not leave a partial scratch copy in use
    for chunk_size in (300, 170):
        np.testing.assert_array_equal(np.vstack([chunk.xyz for chunk in file.iter_chunks(chunk_size)]), expected.xyz)


def test_file_beyond_memory_is_refused(monkeypatch):
    fewpoint.write("scan.ply", make_cloud())
    monkeypatch.setattr("fewpoint.io.cloud_file.MEMORY_PER_FILE_BYTE", 1 << 42)
    assert "LAS and LAZ files of any size" in run_failing_command("info scan.ply")
