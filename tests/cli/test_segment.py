import json
import os
import resource
import subprocess
from pathlib import Path

import laspy
import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.synthetic import sample_clicks

from support import (
    compute_miou,
    invoke_command,
    read_labels,
    run_command,
    run_failing_command,
    start_command,
    strip_labels,
)

SEGMENT = "segment scan.laz --examples example.laz"
MODEL = "--model village.model"


@pytest.fixture(autouse=True)
def model_file(village_files, model):
    model.save("village.model")


def read_contents(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.name != ".cache"}


def test_only_all_replaces_codes_that_the_run_cannot_assign(truth):
    fewpoint.write("water.laz", truth.with_labels(np.full(len(truth), 9)))
    assert "--only all" in run_failing_command(f"segment water.laz {MODEL} -o out.laz")
    result = run_command(f"segment water.laz {MODEL} --only all --names 2=ground,6=roof -o out.laz")
    assert "Classes: 2 ground (" in result.stderr
    assert f"{len(truth):,} existing labels changed" in result.stdout
    assert compute_miou(read_labels("out.laz"), truth.labels) > 85


def test_codes_that_the_examples_lack_are_kept_and_counted(truth):
    is_water = np.arange(len(truth)) < 300
    fewpoint.write("shore.laz", truth.with_labels(np.where(is_water, 9, 1)))
    fewpoint.write("lake.laz", truth.with_labels(np.full(len(truth), 9)))
    assert "Kept 9 (300)" in run_command(f"segment lake.laz shore.laz {MODEL} -o out").stdout
    assert np.array_equal(read_labels("out/shore.laz") == 9, is_water)
    assert 1 not in read_labels("out/shore.laz") and set(read_labels("out/lake.laz")) == {9}


def test_classes_filters_the_prediction(truth):
    fewpoint.write("old.laz", truth.with_labels(np.where(truth.labels == 2, 2, 1)))
    run_command(f"segment scan.laz {MODEL} -o all.laz")
    run_command(f"segment old.laz {MODEL} --classes 6 -o roofs.laz")
    expected = np.where(truth.labels == 2, 2, np.where(read_labels("all.laz") == 6, 6, 1))
    assert np.array_equal(read_labels("roofs.laz"), expected)


def test_min_confidence_keeps_the_old_label(truth):
    run_command(f"segment truth.laz {MODEL} --confidence --min-confidence 0.8 -o out.laz")
    output = fewpoint.read("out.laz")
    is_unsure = output.get_attribute("confidence") < 0.7999
    assert is_unsure.any() and np.array_equal(output.labels[is_unsure], truth.labels[is_unsure])


@pytest.mark.parametrize("output_name", ["out.laz", "out.ply", "out.csv", "out.pcd", "out.npy"])
def test_confidence_is_written_in_every_format(output_name):
    run_command(f"segment scan.laz {MODEL} --confidence --min-confidence 0.8 -o {output_name}")
    output = fewpoint.read(output_name)
    is_unsure, confidence = output.labels < 0, output.get_attribute("confidence")
    assert 0 < is_unsure.mean() < 0.3
    assert confidence[is_unsure].max() <= 0.8001 and confidence[~is_unsure].min() >= 0.7999 and confidence.max() <= 1


def test_an_existing_confidence_field_survives(truth):
    fewpoint.write("own.laz", strip_labels(truth).with_attribute("confidence", np.full(len(truth), 0.125, "f4")))
    run_command(f"segment own.laz {MODEL} --confidence -o out.laz")
    attributes = fewpoint.read("out.laz").attributes
    assert set(attributes["confidence"]) == {0.125} and attributes["fewpoint_confidence"].mean() > 0.5


def test_output_field_predicts_every_point_and_keeps_the_labels(truth):
    fewpoint.write("water.laz", truth.with_labels(np.full(len(truth), 9)))
    run_command(f"segment water.laz {MODEL} --output-field guess -o out.laz")
    assert set(read_labels("out.laz")) == {9}
    assert json.loads(run_command("evaluate out.laz truth.laz --predicted-field guess --json").stdout)["miou"] > 85


def test_a_scan_needs_no_label_field_of_its_examples(example, truth):
    fewpoint.write("kinds.ply", strip_labels(example).with_attribute("kind", example.labels))
    fewpoint.write("bare.ply", strip_labels(truth))
    run_command("segment bare.ply --examples kinds.ply --label-field kind -o out.ply")
    assert compute_miou(read_labels("out.ply"), truth.labels) > 85


@pytest.mark.parametrize("source", ["", "--examples tile.laz"])
def test_a_tile_with_ground_and_noise_classified(truth, source):
    scan = truth[np.isin(truth.labels, [2, 5, 6])]
    clicks = sample_clicks(scan.labels, 15)
    codes = np.where(scan.labels == 2, 2, np.where(clicks < 0, 1, clicks))
    codes[::900] = 7
    fewpoint.write("tile.laz", scan.with_labels(codes))
    assert "--unlabelled 1" in run_failing_command(f"segment tile.laz {source} -o out.laz")
    run_command(f"segment tile.laz {source} --unlabelled 1 --classes 5,6 -o out.laz")
    labels, is_unclassified = read_labels("out.laz"), codes == 1
    assert np.array_equal(labels[~is_unclassified], codes[~is_unclassified])
    assert set(labels[is_unclassified]) <= {1, 5, 6}
    assert np.mean(labels[is_unclassified] == scan.labels[is_unclassified]) > 0.97


def test_codes_that_the_output_cannot_store_are_refused(example, truth):
    fewpoint.write("zero.ply", example.with_labels(np.where(example.labels == 8, 0, example.labels)))
    assert "got 0, which means unlabelled" in run_failing_command("segment scan.laz --examples zero.ply -o out.laz")
    fewpoint.write("kept.ply", truth.with_labels(np.where(truth.labels == 8, 300, truth.labels)))
    assert "got 300" in run_failing_command(f"segment kept.ply {MODEL} -o out.laz")
    run_command(f"segment kept.ply {MODEL} --only all -o out.laz")
    fewpoint.write("high.ply", example.with_labels(example.labels + 40))
    laspy.convert(laspy.read("scan.laz"), point_format_id=3, file_version="1.2").write("legacy.las")
    assert "in 1..31" in run_failing_command("segment legacy.las --examples high.ply -o out.las")
    run_command("segment legacy.las --examples high.ply --output-field label -o out.las")
    assert read_labels("out.las", label_field="label").min() == 42


def test_a_majority_of_zeros_is_ambiguous(truth):
    fewpoint.write("clicks.ply", truth.with_labels(sample_clicks(truth.labels, 10).clip(0)))
    assert "--unlabelled 0" in run_failing_command("segment clicks.ply -o out.ply")
    run_command("segment clicks.ply --unlabelled 0 -o out.ply")
    assert compute_miou(read_labels("out.ply"), truth.labels) > 85


def test_json_reports_every_file():
    run_command(f"segment truth.laz {MODEL} -o out/")
    Path("corrupt.laz").write_bytes(b"LASF")
    result = invoke_command(f"segment corrupt.laz scan.laz truth.laz {MODEL} --resume --json -o out")
    failed, written, skipped = json.loads(result.stdout)
    assert (failed["status"], written["status"], skipped["status"]) == ("failed", "written", "skipped")
    assert written["output"] == "out/scan.laz" and sum(written["labels"].values()) == written["points"]
    assert result.exit_code == 1 and failed["error"] in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "change", ["--seed 1", "--classes 5", "--confidence", "--examples truth.laz", "--names 6=roof"]
)
def test_resume_redoes_the_output_of_other_settings(change):
    run_command(f"{SEGMENT} -o out.laz")
    assert run_command(f"{SEGMENT} {change} --resume -o out.laz").stdout
    assert not run_command(f"{SEGMENT} {change} --resume -o out.laz").stdout


def test_resume_finishes_after_a_kill():
    Path("scans").mkdir()
    for index in range(8):
        Path(f"scans/{index}.laz").write_bytes(Path("scan.laz").read_bytes())
    run_command(f"segment scans {MODEL} -o unbroken")
    with start_command(f"segment scans {MODEL} -o out", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    write_times = {path: path.stat().st_mtime_ns for path in Path("out").glob("*.laz")}
    assert 0 < len(write_times) < 8
    run_command(f"segment scans {MODEL} -o out --resume")
    assert read_contents("out") == read_contents("unbroken")
    assert {path: path.stat().st_mtime_ns for path in write_times} == write_times


def test_thread_count_and_overlapping_scans_change_nothing():
    run_command(f"{SEGMENT} --confidence -o alone.laz")
    thread_count = "3" if os.environ.get("NUMBA_NUM_THREADS") == "1" else "1"
    command = "segment truth.laz scan.laz --examples example.laz --confidence -o out"
    assert start_command(command, env=os.environ | {"NUMBA_NUM_THREADS": thread_count}).wait() == 0
    assert Path("alone.laz").read_bytes() == Path("out/scan.laz").read_bytes()


@pytest.mark.parametrize("output_name", ["out.laz", "out.las", "out.ply", "out.csv"])
def test_a_full_disk_leaves_the_earlier_output(output_name):
    run_command(f"segment scan.laz {MODEL} -o {output_name}")
    expected = read_contents(".")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        result = invoke_command(f"segment scan.laz {MODEL} --confidence --force -o {output_name}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 1 and f"Error: {output_name}: " in result.stderr
    assert read_contents(".") == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("segment missing.laz --examples example.laz -o out.laz", "missing.laz: No such file"),
        ("segment scan.laz --examples missing.laz -o out.laz", "missing.laz: No such file"),
        ("segment empty.laz --examples example.laz -o out.laz", "empty.laz: the file is empty"),
        (f"segment truncated.laz {MODEL} -o out.laz", "truncated.laz: "),
        ("segment truth.laz --examples scan.laz -o out.laz", "scan.laz: expected an example"),
        ("segment scan.laz -o out.laz", "got no labelled points"),
        ("segment scan.laz --examples ground.laz -o out.laz", "only one class"),
        ("segment ground.laz truth.laz -o out", "--examples"),
        ("segment scan.laz scan.laz --examples example.laz -o out", "both be written"),
        ("segment scan.laz truth.laz --examples example.laz -o out.laz", "output directory"),
        ("segment scan.laz --model example.laz -o out.laz", "damaged or not from fewpoint"),
        (f"segment truth.laz {MODEL} --label-field typo --only 1 -o out.laz", "typo"),
        (f"segment scan.laz {MODEL} --output-field z -o out.ply", "--output-field"),
        (f"segment scan.laz {MODEL} --only 1 -o out.laz", "--only all"),
        (f"segment scan.laz {MODEL} --resolution 2 -o out.laz", "takes no --resolution"),
        (f"segment scan.laz {MODEL} --scratch nowhere -o out.laz", "scratch directory nowhere"),
        (f"{SEGMENT} {MODEL} -o out.laz", "takes no --examples"),
        (f"{SEGMENT} -o truth.laz", "--force"),
        (f"{SEGMENT} --force -o example.laz", "which this run reads"),
        (f"{SEGMENT} -o nowhere/out.laz", "does not exist"),
        (f"{SEGMENT} -o scan.laz/out.laz", "does not exist"),
        (f"{SEGMENT} -o out.docx", ".docx"),
        (f"{SEGMENT} --classes 5,99 -o out.laz", "got 99"),
        (f"{SEGMENT} --only every -o out.laz", "'every'"),
        (f"{SEGMENT} --resolution -1 -o out.laz", "positive"),
        (f"{SEGMENT} --label-field kind -o out.laz", "example.laz"),
        (f"{SEGMENT} --method seg-nn --device cuda:99 -o out.laz", "GPU"),
        (f"{SEGMENT} --device cdua -o out.laz", "device"),
    ],
)
def test_mistakes_get_a_one_line_message(command, expected, truth):
    Path("empty.laz").touch()
    Path("truncated.laz").write_bytes(Path("scan.laz").read_bytes()[:20_000])
    fewpoint.write("ground.laz", truth[truth.labels == 2][::10])
    message = run_failing_command(command).split("Error: ")[1]
    assert expected in message and len(message.splitlines()) == 1
