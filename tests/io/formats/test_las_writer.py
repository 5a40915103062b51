from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest

import fewpoint
from fewpoint import FewpointError

from io_samples import UTM_EPSG_CODE, make_cloud, make_las, make_ptx_header, patch_file

GLOBAL_ENCODING_OFFSET = 6
LAS_1_5_FIELDS = slice(375, 393)
MODIFICATIONS = {
    "relabeled": lambda cloud: cloud.with_labels(cloud.labels + 1),
    "subset": lambda cloud: cloud[cloud.labels > 4],
    "moved": lambda cloud: replace(cloud, xyz=cloud.xyz + 1 / 3),
    "moved subset": lambda cloud: replace(cloud, xyz=cloud.xyz + 10)[::2],
}


@pytest.mark.parametrize("modification", MODIFICATIONS)
@pytest.mark.parametrize(("point_format", "version"), [(1, "1.2"), (3, "1.4"), (7, "1.4"), (6, "1.5")])
def test_modified_cloud_keeps_its_records_and_gets_a_correct_header(modification, point_format, version):
    make_las(40, point_format, version).write("scan.laz")
    expected = MODIFICATIONS[modification](fewpoint.read("scan.laz"))
    fewpoint.write("out.laz", expected)
    actual = laspy.read("out.laz")
    header = actual.header
    assert (header.parse_crs().to_epsg(), header.version, header.point_format.id) == (
        UTM_EPSG_CODE,
        version,
        point_format,
    )
    assert header.vlrs.get_by_id("surveyor")[0].record_data == b"calibration"
    np.testing.assert_allclose(actual.xyz, expected.xyz, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(actual.classification, expected.labels)
    np.testing.assert_array_equal(actual.gps_time, expected.attributes["gps_time"])
    np.testing.assert_allclose([header.mins, header.maxs], [actual.xyz.min(0), actual.xyz.max(0)], rtol=0, atol=1e-9)
    assert header.number_of_points_by_return[:2].tolist() == np.bincount(actual.return_number, minlength=3)[1:].tolist()


@pytest.mark.parametrize("modification", ["relabeled", "moved"])
def test_las_1_5_header_fields_are_kept(modification):
    make_las(40, 6, "1.5").write("scan.las")
    patch_file("scan.las", LAS_1_5_FIELDS.start, "<ddH", 1000 + 39 / 8, 1000, 1400)
    fewpoint.write("out.laz", MODIFICATIONS[modification](fewpoint.read("scan.las")))
    assert Path("out.laz").read_bytes()[LAS_1_5_FIELDS] == Path("scan.las").read_bytes()[LAS_1_5_FIELDS]


def test_new_file_has_the_wkt_bit():
    fewpoint.write("out.laz", make_cloud())
    assert laspy.read("out.laz").header.global_encoding.wkt


@pytest.mark.parametrize("modification", MODIFICATIONS)
def test_no_data_value_is_read_as_missing_and_written_back(modification):
    depth = laspy.ExtraBytesParams("depth", "i2", scales=[0.01], offsets=[5], no_data=[-9999])
    las = make_las(extra_fields=[depth, laspy.ExtraBytesParams("kind", "u1", no_data=[255])])
    las.points.array["depth"] = np.where(np.arange(40) % 3, 150, -9999)
    las["kind"] = np.where(np.arange(40) % 4, 3, 255)
    las.write("scan.las")
    cloud = fewpoint.read("scan.las")
    np.testing.assert_array_equal(cloud.attributes["depth"], np.where(np.arange(40) % 3, 6.5, np.nan))
    expected = MODIFICATIONS[modification](cloud.with_attribute("depth", cloud.attributes["depth"][::-1] + 1))
    fewpoint.write("out.laz", expected)
    np.testing.assert_array_equal(fewpoint.read("out.laz").attributes["depth"], expected.attributes["depth"])
    assert set(laspy.read("out.laz").points.array["depth"]) == {250, -9999}

    cloud = fewpoint.read("scan.las", label_field="kind")
    assert cloud.labels[:2].tolist() == [-1, 3]
    fewpoint.write("out.laz", cloud.with_labels(np.roll(cloud.labels, 1)))
    assert laspy.read("out.laz")["kind"][:2].tolist() == [3, 255]


@pytest.mark.parametrize(("minimum", "maximum"), [(0, 1), (-2048, 2047), (-25.5, 3.2), (0, 1e6)])
def test_any_intensity_is_rescaled_and_also_kept_exactly(minimum, maximum):
    intensity = np.linspace(minimum, maximum, 40).astype(np.float32)
    fewpoint.write("out.laz", replace(make_cloud(), intensity=intensity))
    actual = laspy.read("out.laz")
    np.testing.assert_allclose(actual.intensity, np.linspace(0, 65535, 40), atol=1)
    np.testing.assert_array_equal(actual["original_intensity"], intensity)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("value", [np.nan, np.inf, -3.4028235e38, 1e20, -(2.0**31), -999999, -9999])
def test_point_without_a_position_is_withheld_and_does_not_coarsen_the_scale(axis, value, caplog):
    cloud = make_cloud()
    fewpoint.write("clean.laz", cloud)
    cloud.xyz[7, axis] = value
    fewpoint.write("out.laz", cloud)
    actual = laspy.read("out.laz")
    assert np.flatnonzero(actual.withheld).tolist() == [7]
    np.testing.assert_array_equal(actual.header.scales, laspy.read("clean.laz").header.scales)
    np.testing.assert_allclose(np.delete(actual.xyz, 7, 0), np.delete(cloud.xyz, 7, 0), rtol=0, atol=1e-6)
    np.testing.assert_array_equal(actual.classification, cloud.labels)
    assert "coordinates of 1 points" in caplog.text


def test_distant_points_keep_their_positions():
    cloud = make_cloud()
    cloud.xyz[7, 0] += 300_000
    fewpoint.write("out.laz", cloud)
    np.testing.assert_allclose(laspy.read("out.laz").xyz, cloud.xyz, rtol=0, atol=1e-4)


def test_beams_without_a_return_keep_their_order_and_count():
    Path("scan.ptx").write_text(make_ptx_header(2, 2) + "0 0 0 0.5\n1 2 3 0.25\n0 0 0 0.5\n4 5 6 1\n")
    fewpoint.write("out.laz", fewpoint.read("scan.ptx"))
    actual = fewpoint.read("out.laz")
    assert actual.get_usable_mask().tolist() == [False, True, False, True]
    np.testing.assert_allclose(actual.xyz[1::2], [[1, 2, 3], [4, 5, 6]])


def test_external_waveform_file_is_copied_and_never_replaces_another():
    make_las(40, 4, "1.3").write("scan.las")
    patch_file("scan.las", GLOBAL_ENCODING_OFFSET, "<H", 4)
    Path("scan.wdp").write_bytes(b"waveform packets")
    for name in ("out.laz", "scan.laz"):
        fewpoint.write(name, fewpoint.read("scan.las"))
        assert Path(name).with_suffix(".wdp").read_bytes() == b"waveform packets"
    Path("other.wdp").write_bytes(b"other packets")
    with pytest.raises(FewpointError, match=r"other\.wdp exists"):
        fewpoint.write("other.laz", fewpoint.read("scan.las"))
    assert Path("other.wdp").read_bytes() == b"other packets" and not Path("other.laz").exists()


def test_value_that_a_standard_field_cannot_store_is_refused():
    make_las().write("scan.las")
    with pytest.raises(FewpointError, match=r"0\.\.255 for the field 'user_data', got 300"):
        fewpoint.write("out.las", fewpoint.read("scan.las").with_attribute("user_data", np.full(40, 300)))
