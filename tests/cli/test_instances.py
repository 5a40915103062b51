import csv
import json
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from instances.scenes import OBJECT, compute_quality, generate_canopy

import fewpoint
from fewpoint.io import cloud_file

from support import invoke_command, run_command, run_failing_command

ORIGIN = np.array([500_000, 5_000_000, 100])


@pytest.fixture
def forest():
    """forest.laz, its four parts in tiles/, and truth.laz with the true objects."""
    cloud = generate_canopy(0, slope=0.1)
    cloud = replace(cloud, xyz=cloud.xyz + ORIGIN)
    fewpoint.write("truth.laz", cloud)
    write_with_crs("forest.laz", 32632)
    las = laspy.read("forest.laz")
    Path("tiles").mkdir()
    for index in range(4):
        las[find_quadrants(las.xyz) == index].write(f"tiles/{index}.laz")
    return cloud


def write_with_crs(path, code):
    las = laspy.read("truth.laz")
    las.remove_extra_dim("instance")
    las.header.add_crs(pyproj.CRS.from_epsg(code))
    las.write(path)


def find_quadrants(xyz):
    return (xyz[:, :2] > ORIGIN[:2] + [5.3, 10.7]) @ [1, 2]


def read_instances(path):
    return fewpoint.read(path).attributes["instance"]


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_numbers(path):
    return np.array([[float(row[name] or 0) for name in list(row)[4:]] for row in read_rows(path)])


def test_the_output_has_the_objects_and_the_table_has_their_rows(forest):
    (report,) = json.loads(run_command("instances forest.laz --classes 5 -o out.laz --table t.csv --json").stdout)
    output, rows = fewpoint.read("out.laz"), read_rows("t.csv")
    assert (report["objects"], report["methods"]) == ({"5": 16}, {"5": "crowns"})
    assert compute_quality(forest, output.attributes["instance"]) > 0.8
    assert np.array_equal(output.labels, forest.labels)
    assert [int(row["point_count"]) for row in rows] == np.bincount(output.attributes["instance"])[1:].tolist()
    assert {(row["file"], row["class"], row["diameter"]) for row in rows} == {("out.laz", "5", "")}


def test_adjoining_and_streamed_files_give_the_objects_of_the_whole_scan(forest, monkeypatch):
    run_command("instances forest.laz --classes 5 -o whole.laz --table whole.csv")
    run_command("instances tiles --classes 5 -o parts --table parts.csv")
    monkeypatch.setattr(cloud_file, "MAX_IN_MEMORY_POINT_COUNT", 1000)
    monkeypatch.setattr(cloud_file, "CHUNK_POINT_COUNT", 700)
    run_command("instances forest.laz --classes 5 -o streamed.laz --table streamed.csv")
    expected, quadrants = read_instances("whole.laz"), find_quadrants(laspy.read("forest.laz").xyz)
    assert np.array_equal(read_instances("streamed.laz"), expected)
    for index in range(4):
        assert np.array_equal(read_instances(f"parts/{index}.laz"), expected[quadrants == index])
    for name in ("parts.csv", "streamed.csv"):
        np.testing.assert_allclose(read_numbers(name), read_numbers("whole.csv"), atol=0.01, rtol=0)


@pytest.mark.parametrize("adjoining", ["--adjoining", "--no-adjoining"])
def test_a_resumed_run_writes_the_missing_output_and_the_whole_table(forest, adjoining):
    line = f"instances tiles --classes 5 -o out --table t.csv --resume --json {adjoining}"
    run_command(line)
    expected = read_rows("t.csv")
    for expected_statuses in (["skipped"] * 4, ["written"] + ["skipped"] * 3):
        assert [entry["status"] for entry in json.loads(run_command(line).stdout)] == expected_statuses
        assert read_rows("t.csv") == expected
        Path("out/0.laz").unlink()
    Path("t.csv").write_text("the user's notes")
    assert "--force" in run_failing_command(line)


def test_a_corrupt_tile_costs_no_other(forest):
    content = Path("tiles/3.laz").read_bytes()
    Path("tiles/3.laz").write_bytes(content[: len(content) // 2])
    result = invoke_command("instances tiles --classes 5 -o out --adjoining --table t.csv")
    assert result.exit_code == 1 and "1 of 4 files failed" in result.stderr
    assert {row["file"] for row in read_rows("t.csv")} == {f"out/{index}.laz" for index in range(3)}


def test_a_cluster_gives_the_same_objects(forest, dask_cluster):
    run_command("instances tiles --classes 5 -o local")
    run_command("instances tiles --classes 5 -o remote --scheduler", dask_cluster[0].scheduler.address)
    assert np.array_equal(read_instances("remote/1.laz"), read_instances("local/1.laz"))


def test_geojson_declares_the_coordinate_system(forest):
    run_command("instances forest.laz --classes 5 --examples truth.laz -o out.laz --table t.geojson --names 5=Föhre")
    table = json.loads(Path("t.geojson").read_text())
    assert pyproj.CRS(table["crs"]["properties"]["name"]).to_epsg() == 32632
    centers = np.array([forest.xyz[forest.attributes["instance"] == index].mean(axis=0) for index in range(1, 17)])
    for feature in table["features"]:
        assert np.linalg.norm(centers[:, :2] - feature["geometry"]["coordinates"][:2], axis=1).min() < 0.5
        assert (feature["properties"]["class_name"], feature["properties"]["diameter"]) == ("Föhre", None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("=1+1", "'=1+1"), ("@SUM(A1)", "'@SUM(A1)"), ("1-2", "'1-2"), ("a;=1", "a;'=1"), ('"oak" 2', '"oak" 2')],
)
def test_class_names_stay_text(forest, name, expected):
    run_command("instances tiles/0.laz --classes 5 -o out.laz --table t.csv --names", f"5={name}")
    assert read_rows("t.csv")[0]["class_name"] == expected


def test_an_existing_instance_field_is_kept(forest):
    run_command("instances truth.laz --classes 5 -o out.laz")
    attributes = fewpoint.read("out.laz").attributes
    assert np.array_equal(attributes["instance"], forest.attributes["instance"])
    assert attributes["fewpoint_instance"][forest.labels == OBJECT].all()


def test_invalid_arguments_are_refused_before_any_output(forest):
    write_with_crs("other.laz", 32633)
    messages = {
        "forest.laz --classes 6 -o out.laz": "expected points of the classes 6, got 2, 5",
        "forest.laz --classes 5 -o out.laz --table t.xlsx": ".csv or .geojson",
        "forest.laz --classes 5 -o out.csv --table out.csv": "differ from the outputs",
        "forest.laz --classes 5 -o out.laz --examples other.laz": "--instance-field",
        "forest.laz other.laz --classes 5 -o out --table t.geojson": "one coordinate system",
    }
    for arguments, message in messages.items():
        assert message in run_failing_command(f"instances {arguments}")


def test_evaluate_reports_the_panoptic_quality_and_the_counts(forest):
    run_command("instances forest.laz --classes 5 -o out.laz")
    scores = json.loads(run_command("evaluate out.laz truth.laz --json").stdout)["instances"]
    assert scores["pq"] == pytest.approx(100 * compute_quality(forest, read_instances("out.laz")))
    assert (scores["true"], scores["predicted"], scores["matched"]) == (16, 16, 16)
    assert "Matched" in run_command("evaluate out.laz truth.laz").stdout
