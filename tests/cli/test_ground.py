"""fewpoint ground, and fewpoint segment --preset aerial."""

import json
from pathlib import Path

import numpy as np
import pytest

import fewpoint

import landscapes
from support import read_labels, run_command, run_failing_command

WATER = 9
COMMANDS = ["ground", "segment --preset aerial"]


@pytest.fixture(scope="module")
def scene():
    return landscapes.add_noise(landscapes.make_village(density=3), -20, -3, landscapes.LOW_NOISE)


@pytest.fixture(autouse=True)
def _write_scan(scene, tmp_path):
    fewpoint.write(tmp_path / "scan.laz", fewpoint.PointCloud(scene.xyz))


def read_stored_codes(path):
    return fewpoint.read(path).source.codes


def test_ground_writes_what_python_returns():
    (report,) = json.loads(run_command("ground scan.laz --height --json -o out.laz").stdout)
    expected, output = fewpoint.find_ground(fewpoint.read("scan.laz")), fewpoint.read("out.laz")
    np.testing.assert_array_equal(read_stored_codes("out.laz"), expected.labels)
    np.testing.assert_array_equal(output.attributes["HeightAboveGround"], expected.height)
    np.testing.assert_array_equal(output.xyz, fewpoint.read("scan.laz").xyz)
    assert report["labels"] == {str(code): np.sum(expected.labels == code) for code in (1, 2, 7)}


def test_preset_writes_what_python_returns():
    run_command("segment scan.laz --preset aerial --confidence -o out.laz")
    np.testing.assert_array_equal(read_labels("out.laz"), fewpoint.classify_aerial(fewpoint.read("scan.laz")))
    confidence = fewpoint.read("out.laz").attributes["confidence"]
    assert 0 <= confidence.min() < confidence.max() <= 1


@pytest.mark.parametrize("command", COMMANDS)
def test_codes_that_the_run_does_not_assign_stay(scene, command):
    is_water = scene.xyz[:, 0] < 20
    fewpoint.write("old.laz", fewpoint.PointCloud(scene.xyz, labels=np.where(is_water, WATER, 2)))
    assert "Kept 9" in run_command(command, "old.laz", "-o", "out.laz").stdout
    codes = read_stored_codes("out.laz")
    np.testing.assert_array_equal(codes == WATER, is_water)
    assert np.mean((codes == 2)[~is_water] == (scene.codes == 2)[~is_water]) > 0.995
    run_command(command, "old.laz", "--only", "all", "-o", "all.laz")
    assert WATER not in read_stored_codes("all.laz")


@pytest.mark.parametrize("command", COMMANDS)
def test_run_that_may_change_nothing_stops(scene, command):
    fewpoint.write("old.laz", fewpoint.PointCloud(scene.xyz, labels=np.full(len(scene.xyz), WATER)))
    assert "--only all" in run_failing_command(command, "old.laz", "-o", "out.laz")


@pytest.mark.parametrize("command", COMMANDS)
def test_streamed_file_gives_the_same_codes(command, monkeypatch):
    run_command(command, "scan.laz", "-o", "whole.laz")
    monkeypatch.setattr("fewpoint.io.cloud_file.MAX_IN_MEMORY_POINT_COUNT", 20_000)
    monkeypatch.setattr("fewpoint.io.cloud_file.CHUNK_POINT_COUNT", 17_000)
    run_command(command, "scan.laz", "-o", "streamed.laz")
    agreement = np.mean(read_stored_codes("streamed.laz") == read_stored_codes("whole.laz"))
    assert agreement >= (1 if command == "ground" else 0.998)


def test_tiles_that_cut_a_large_roof_have_no_seam():
    warehouse = landscapes.make_warehouse()
    tile_indices = (warehouse.xyz[:, :2] >= [130, 110]) @ [1, 2]
    Path("tiles").mkdir()
    for index in range(4):
        fewpoint.write(f"tiles/{index}.laz", fewpoint.PointCloud(warehouse.xyz[tile_indices == index]))
    run_command("ground tiles --height -o out/")
    for index in range(4):
        tile = warehouse.select(tile_indices == index)
        np.testing.assert_array_equal(read_stored_codes(f"out/{index}.laz") == 2, tile.codes == 2)
        heights = fewpoint.read(f"out/{index}.laz").attributes["HeightAboveGround"]
        assert np.abs(heights - (tile.xyz[:, 2] - tile.elevation)).max() < 0.5


@pytest.mark.parametrize("command", COMMANDS)
def test_resume_skips_an_output_that_is_up_to_date(command):
    for expected in ("written", "skipped"):
        (report,) = json.loads(run_command(command, "scan.laz", "--resume", "--json", "-o", "out.laz").stdout)
        assert report["status"] == expected


def test_named_cut_out_adds_a_class():
    corridor = landscapes.make_power_line(0.5)
    is_wire = corridor.codes == landscapes.WIRE
    fewpoint.write("corridor.laz", fewpoint.PointCloud(corridor.xyz))
    fewpoint.write("wire.laz", fewpoint.read("corridor.laz")[is_wire & (corridor.xyz[:, 0] % 50 < 10)])
    result = run_command("segment corridor.laz --preset aerial --examples wire=wire.laz --names 14=wire -o out.laz")
    assert "14 wire" in result.stdout
    assert np.mean(read_labels("out.laz")[is_wire] == landscapes.WIRE) > 0.9
    assert np.mean(read_labels("out.laz") == corridor.codes) > 0.99


def test_preset_takes_no_model():
    assert "--preset" in run_failing_command("segment scan.laz --preset aerial --model a.model -o out.laz")


@pytest.mark.parametrize("command", ["ground", "segment --preset aerial --examples roof=roof.laz"])
def test_cluster_gives_the_same_codes(scene, command, dask_cluster):
    fewpoint.write("roof.laz", fewpoint.read("scan.laz")[(scene.codes == 6) & (scene.xyz[:, 0] < 25)])
    run_command(command, "scan.laz", "-o", "local.laz")
    run_command(command, "scan.laz", "--scheduler", dask_cluster[0].scheduler.address, "-o", "remote.laz")
    np.testing.assert_array_equal(read_stored_codes("remote.laz"), read_stored_codes("local.laz"))
