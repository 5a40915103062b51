from pathlib import Path

import laspy
import numpy as np
import pytest

import fewpoint
from fewpoint.io import CloudFile
from fewpoint.io.output_schema import plan_output
from fewpoint.io.point_order import align_files

from io_samples import UTM_EPSG_CODE, UTM_ORIGIN, make_cloud, make_las


@pytest.fixture(autouse=True)
def use_small_nodes(monkeypatch):
    monkeypatch.setattr("fewpoint.io.formats.copc_octree.MAX_LEAF_POINT_COUNT", 100)
    monkeypatch.setattr("fewpoint.io.formats.copc_octree.GRID_BITS", 2)
    monkeypatch.setattr("fewpoint.io.formats.copc_octree.GRID_SIDE", 4)


def convert_to_copc(las):
    las.write("scan.las")
    fewpoint.write("out.copc.laz", fewpoint.read("scan.las"))
    return laspy.read("out.copc.laz", laz_backend=laspy.LazBackend.Laszip)


@pytest.mark.parametrize(
    ("point_format", "version", "expected_format"),
    [(0, "1.2", 6), (3, "1.2", 7), (5, "1.3", 7), (6, "1.4", 6), (8, "1.4", 8), (10, "1.4", 8)],
)
def test_every_field_and_record_is_kept(point_format, version, expected_format, caplog):
    before = make_las(2000, point_format, version, [laspy.ExtraBytesParams("ndvi", "f4")])
    before["ndvi"] = np.arange(2000)
    before.withheld = np.arange(2000) % 3 == 0
    if point_format < 6:
        before.scan_angle_rank = np.full(2000, -30)
    after = convert_to_copc(before)
    order = np.argsort(after["ndvi"])
    for name in set(before.point_format.dimension_names) & set(after.point_format.dimension_names):
        np.testing.assert_array_equal(np.asarray(after[name])[order], before[name], name)
    assert point_format >= 6 or (after.scan_angle == -5000).all()
    assert (str(after.header.version), after.point_format.id) == ("1.4", expected_format)
    assert after.header.global_encoding.wkt and after.header.parse_crs().to_epsg() == UTM_EPSG_CODE
    assert after.vlrs.get_by_id("surveyor")[0].record_data == b"calibration"
    np.testing.assert_array_equal([after.header.mins, after.header.maxs], [before.xyz.min(0), before.xyz.max(0)])
    assert "order of the points" in caplog.text and ("waveforms" in caplog.text) == (point_format in (5, 10))


def test_a_spatial_query_returns_exactly_the_points_in_its_box():
    xyz = convert_to_copc(make_las(5000)).xyz
    with laspy.CopcReader.open("out.copc.laz") as reader:
        assert len(reader.query(level=0)) == 4**3
        assert (reader.copc_info.gps_min, reader.copc_info.gps_max) == (1000, 1000 + 4999 / 8)
        for low in np.random.default_rng(0).integers(40, size=(5, 3)) + UTM_ORIGIN:
            expected_count = ((xyz >= low) & (xyz <= low + 13)).all(axis=1).sum()
            assert len(reader.query(laspy.Bounds(low, low + 13))) == expected_count > 0


def test_streaming_scratch_files_and_threads_change_no_byte(monkeypatch):
    convert_to_copc(make_las(5000))
    monkeypatch.setattr("fewpoint.io.cloud_file.MAX_IN_MEMORY_POINT_COUNT", 100)
    monkeypatch.setattr("fewpoint.io.formats.copc_octree.MAX_BUFFERED_BYTES", 9000)
    for is_parallel in (False, True):
        monkeypatch.setattr("fewpoint.io.formats.laz.prepare_lazrs_thread_pool", lambda value=is_parallel: value)
        for name in ("scan.las", "out.copc.laz"):
            file = CloudFile(name)
            plan_output(file, "streamed.copc.laz").write(file.iter_chunks(700))
            assert Path("streamed.copc.laz").read_bytes() == Path("out.copc.laz").read_bytes()


@pytest.mark.parametrize("xyz", [np.empty((0, 3)), np.ones((1, 3)), np.ones((5000, 3))])
def test_degenerate_clouds(xyz):
    fewpoint.write("out.copc.laz", fewpoint.PointCloud(xyz))
    np.testing.assert_array_equal(fewpoint.read("out.copc.laz").xyz, xyz)
    with laspy.CopcReader.open("out.copc.laz") as reader:
        assert reader.header.point_count == len(xyz) and (not len(xyz) or len(reader.query()) == len(xyz))


def test_another_programs_file_keeps_its_order_and_its_index(shared_data, caplog):
    before = fewpoint.read(shared_data / "formats/laz/simple.copc.laz")
    fewpoint.write("out.copc.laz", before.with_attribute("index", np.arange(len(before), dtype="u4")))
    np.testing.assert_array_equal(fewpoint.read("out.copc.laz").xyz, before.xyz)
    assert not caplog.text
    fewpoint.write("subset.copc.laz", before[::2])
    for name, expected_count in {"out": len(before), "subset": len(before[::2])}.items():
        with laspy.CopcReader.open(f"{name}.copc.laz") as reader:
            assert len(reader.query()) == expected_count


@pytest.mark.parametrize("extension", ["laz", "ply"])
def test_reordered_points_are_matched_by_position(extension):
    fewpoint.write(f"truth.{extension}", make_cloud(2000))
    fewpoint.write("out.copc.laz", fewpoint.read(f"truth.{extension}"))
    files = CloudFile("out.copc.laz"), CloudFile(f"truth.{extension}")
    assert (files[0].read_all().labels != files[1].read_all().labels).any()
    np.testing.assert_array_equal(*(file.read_all().labels for file in align_files(*files)))
